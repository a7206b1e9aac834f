//! Narrows all the events of a request to one mode, or to one core type.

use itertools::Itertools;
use truecount_core::Absence;
use truecount_core::event::{Code, Ring};

use crate::binding::Lack;
use crate::request::Options;
use crate::{Error, Machine, Pmu, ResolvedEvent, Resolver};

impl Options {
    /// Narrows the events that `spec` stands for. What the spec itself names is left as it is.
    pub fn restrict(
        &self,
        spec: &str,
        mut events: Vec<ResolvedEvent>,
        resolver: &Resolver<'_>,
    ) -> Vec<ResolvedEvent> {
        let names_its_pmu = |event: &ResolvedEvent| {
            let head = spec.split_once('/').map(|(head, _)| head);
            event.pmu().zip(head).is_some_and(|(pmu, head)| pmu.name().eq_ignore_ascii_case(head))
        };
        let was_found = !events.is_empty();
        events.retain(|event| !self.leaves_out(event.core_type()) || names_its_pmu(event));
        if was_found && events.is_empty() {
            events.push(ResolvedEvent::absent(spec, Absence::NotSupported));
        }
        if let Some(ring) = self.ring {
            events.iter_mut().for_each(|event| self.confine(event, ring, resolver));
        }
        events
    }

    /// Whether this is another core type than the chosen one.
    pub fn leaves_out(&self, core_type: Option<&str>) -> bool {
        core_type.is_some_and(|name| self.other_core_types.iter().any(|other| other == name))
    }

    fn confine(&self, event: &mut ResolvedEvent, ring: Ring, resolver: &Resolver<'_>) {
        let is_clock = ResolvedEvent::new("", event.event.in_ring(Ring::User)).ignores_mode;
        let is_time = is_clock || matches!(event.event.code, Code::Tool(_));
        if is_time || event.absence.is_some() || event.event.modifiers.names_a_ring() {
            return;
        }
        let letter = if ring == Ring::User { 'u' } else { 'k' };
        let spec = event.spec();
        let is_open = spec.ends_with('/') || event.event.modifiers != Default::default();
        let spec = format!("{spec}{}{letter}", if is_open { "" } else { ":" });
        // The resolver knows which events and tracepoints never fire in user mode.
        let mut absences = resolver.find(&spec, "").into_iter().filter_map(|it| it.absence);
        event.absence = absences.find(|&why| why == Absence::KernelOnly);
        (event.event, event.confined) = (event.event.in_ring(ring), true);
        match event.labelled.is_some() || self.keeps_names {
            true => event.labelled = Some(spec),
            false => event.name = spec,
        }
    }

    /// What a result says if events that name no mode were counted in only one.
    pub fn note_on_modes(&self) -> &'static str {
        match self.ring {
            None => "Events marked u were counted in user space only.",
            Some(Ring::User) => {
                "Events that name no mode were counted in user space only. Clocks cover both modes."
            }
            Some(Ring::Kernel) => {
                "Events that name no mode were counted in the kernel only. Clocks cover both modes."
            }
        }
    }

    /// Why a metric that tells modes apart then has no value.
    pub fn lack_of_other_modes(&self) -> Lack {
        match self.ring {
            None => (Absence::NotPermitted, Some("only user space is counted")),
            Some(Ring::User) => (Absence::NotCounted, Some("only user space is counted")),
            Some(Ring::Kernel) => (Absence::NotCounted, Some("only the kernel is counted")),
        }
    }
}

/// The machine's core PMUs but the one that is meant by `cpu_atom`, or by `atom` for short.
pub(crate) fn other_core_types(machine: &Machine, chosen: &str) -> Result<Vec<String>, Error> {
    let is_meant = |name: &&str| {
        [name, name.trim_start_matches("cpu_")].iter().any(|it| it.eq_ignore_ascii_case(chosen))
    };
    let (meant, others): (Vec<_>, Vec<_>) = machine.cores().map(Pmu::name).partition(is_meant);
    if meant.is_empty() {
        return Err(Error::Usage(match &others[..] {
            [] => format!("there is no core type `{chosen}`: this machine has no PMU"),
            _ => {
                format!("there is no core type `{chosen}`; these are: {}", others.iter().join(", "))
            }
        }));
    }
    Ok(others.into_iter().map(String::from).collect())
}
