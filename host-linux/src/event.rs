//! An event as one machine counts it.

use std::sync::Arc;

use truecount_core::Absence;
use truecount_core::catalog::Catalog;
use truecount_core::event::{Code, Event, Raw, Ring, Software};

use crate::pmu::Alias;
use crate::{Machine, Pmu};

/// One row of results: an event on one core type, or on every instance of another PMU.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedEvent {
    pub(crate) name: String,
    /// The event's spec, if the name is the user's own label, which is shown as it is.
    pub(crate) labelled: Option<String>,
    /// Whether the kernel's side was wanted too, but is forbidden.
    pub(crate) confined: bool,
    /// Whether it is absent because the kernel would drop a part of its code.
    pub(crate) lacks_a_field: bool,
    /// Whether nothing shows that the PMU has it, so that a count of 0 cannot be believed.
    pub(crate) is_unconfirmed: bool,
    pub(crate) event: Event,
    /// What the kernel is asked for in place of the event's own code, which it may not know.
    pub(crate) substitute: Option<Raw>,
    pub(crate) pmus: Pmus,
    pub(crate) scale: f64,
    /// Formulas take clocks in nanoseconds, and the raw count if the scale is only for display.
    pub(crate) scale_in_formulas: f64,
    pub(crate) unit: String,
    /// Set once it is known that there can be no count.
    pub(crate) absence: Option<Absence>,
    /// Whether the spec asks for the user mode alone of a clock, which cannot leave the kernel out.
    pub(crate) ignores_mode: bool,
}

/// Which PMUs count an event. Only events with the same PMUs can share a group.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Pmus {
    /// The kernel itself, or the cores where they are all alike.
    Common,
    /// One core type among several.
    CoreType(Arc<Pmu>),
    /// Every instance of some other PMU, each with its own `config` words.
    Instances(Vec<(Arc<Pmu>, [u64; 4])>),
}

impl Pmus {
    pub(crate) fn shares_groups_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Instances(these), Self::Instances(those)) => {
                these.iter().map(|(pmu, _)| pmu).eq(those.iter().map(|(pmu, _)| pmu))
            }
            _ => self == other,
        }
    }
}

/// The software event that a code stands for, also as `software/config=3/`, if its modes are special.
fn software(code: Code) -> Option<Software> {
    use Software::{CgroupSwitches, ContextSwitches, CpuClock, CpuMigrations, TaskClock};
    let special = [CpuClock, TaskClock, ContextSwitches, CpuMigrations, CgroupSwitches];
    special.into_iter().find(|&it| Code::Software(it).attributes() == code.attributes())
}

/// The kernel's clocks count in every mode, whichever are excluded.
fn is_clock(event: Software) -> bool {
    matches!(event, Software::CpuClock | Software::TaskClock)
}

fn is_kernel_only(event: Software) -> bool {
    matches!(event, Software::ContextSwitches | Software::CpuMigrations | Software::CgroupSwitches)
}

impl ResolvedEvent {
    /// An event on the core type at that position among [`Machine::cores`], which has `catalog`.
    pub(crate) fn on_core(event: Event, machine: &Machine, core: usize, catalog: &Catalog) -> Self {
        // With `config2` or `config3` it is a `Code::Other`, so only its `type` names its PMU.
        let is_on = |pmu: &&Arc<Pmu>| match event.code {
            Code::Other { kind, .. } => kind == pmu.pmu_type,
            _ => event.is_hardware(),
        };
        let core_type = machine.pmus.get(core).filter(is_on).filter(|_| machine.is_hybrid());
        let pmus = core_type.cloned().map_or(Pmus::Common, Pmus::CoreType);
        Self { pmus, substitute: catalog.architectural_equivalent(&event), ..Self::new("", event) }
    }

    /// An event that belongs to no core type.
    pub(crate) fn new(name: impl Into<String>, event: Event) -> Self {
        let (software, modifiers) = (software(event.code), event.modifiers);
        let is_clock = software.is_some_and(is_clock);
        let (scale, unit) = match event.code {
            Code::Software(_) if is_clock => (1e-6, "msec"),
            Code::Tool(_) => (1.0, "ns"),
            _ => (1.0, ""),
        };
        let [in_user, in_kernel] = [Ring::User, Ring::Kernel].map(|it| modifiers.counts_in(it));
        let absence = if modifiers.retire_latency() || is_clock && !in_user {
            Some(Absence::NotSupported)
        } else {
            (software.is_some_and(is_kernel_only) && !in_kernel).then_some(Absence::KernelOnly)
        };
        Self {
            name: name.into(),
            labelled: None,
            confined: false,
            lacks_a_field: false,
            is_unconfirmed: false,
            event,
            substitute: None,
            pmus: Pmus::Common,
            scale,
            scale_in_formulas: 1.0,
            unit: unit.into(),
            absence,
            ignores_mode: is_clock && !in_kernel,
        }
    }

    /// A row that says why it has no count.
    pub(crate) fn absent(name: impl Into<String>, why: Absence) -> Self {
        Self { absence: Some(why), ..Self::new(name, Event::new(Code::Software(Software::Dummy))) }
    }

    /// The name under which it is shown. It gains `:u` if only user space could be counted.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its event spec. That is its name, unless a `name=` term labels it.
    pub fn spec(&self) -> &str {
        self.labelled.as_ref().unwrap_or(&self.name)
    }

    /// What is counted; on a PMU with several instances, by the first.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// The PMU, where it is one of several core types, or outside them; the first instance.
    pub fn pmu(&self) -> Option<&Pmu> {
        self.instance_pmu(0)
    }

    /// The name of its core type, on a machine that has several.
    pub fn core_type(&self) -> Option<&str> {
        self.pmu().filter(|pmu| pmu.is_core()).map(Pmu::name)
    }

    /// How many PMUs are added up in its count: a formula's `source_count`.
    pub fn instances(&self) -> usize {
        match &self.pmus {
            Pmus::Instances(instances) => instances.len(),
            Pmus::Common | Pmus::CoreType(_) => 1,
        }
    }

    /// The factor from a count to a quantity in the [unit](Self::unit).
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// Takes on the scale and unit of the name that it was resolved by.
    pub(crate) fn scale_as(&mut self, alias: Alias) {
        self.scale_in_formulas = if alias.is_for_display { 1.0 } else { alias.scale };
        (self.scale, self.unit) = (alias.scale, alias.unit);
    }

    /// Such as `msec` or `Joules`. Empty for a number of events.
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// Whether it needs a hardware counter, for which other events may compete.
    pub fn takes_a_counter(&self) -> bool {
        self.event.is_hardware()
            || self.pmu().is_some_and(|pmu| pmu.is_core() || pmu.cpumask().is_some())
    }

    /// Whether it counts for a part of the machine, whatever runs there.
    pub(crate) fn is_uncore(&self) -> bool {
        self.pmu().and_then(Pmu::cpumask).is_some()
    }

    /// Why there can be no count, where that is known before counting.
    pub fn absence(&self) -> Option<Absence> {
        self.absence
    }

    /// perf_event's `type` and `config` words for each instance.
    pub fn attributes(&self) -> impl Iterator<Item = (u32, [u64; 4])> {
        (0..self.instances()).filter_map(|instance| self.for_kernel(instance).code.attributes())
    }

    pub(crate) fn instance_pmu(&self, instance: usize) -> Option<&Pmu> {
        match &self.pmus {
            Pmus::Common => None,
            Pmus::CoreType(pmu) => Some(pmu),
            Pmus::Instances(instances) => instances.get(instance).map(|(pmu, _)| pmu.as_ref()),
        }
    }

    /// The event with the type number of the PMU that is meant.
    pub(crate) fn for_kernel(&self, instance: usize) -> Event {
        let mut event = self.event;
        event.code = self.substitute.map_or(event.code, Code::Raw);
        match (&self.pmus, event.code.attributes()) {
            (Pmus::Instances(instances), _) => {
                let (pmu, config) = &instances[instance];
                event.code = Code::Other { kind: pmu.pmu_type, config: *config };
            }
            (Pmus::CoreType(pmu), Some((kind, mut config))) => {
                event.code = if matches!(event.code, Code::Generic(_) | Code::Cache(_)) {
                    config[0] |= u64::from(pmu.pmu_type) << 32;
                    Code::Other { kind, config }
                } else {
                    Code::Other { kind: pmu.pmu_type, config }
                };
            }
            _ => {}
        }
        event
    }

    /// Whether its spec chooses among user mode and the kernel, and the count follows that choice.
    pub(crate) fn names_a_mode(&self) -> bool {
        let is_clock = software(self.event.code).is_some_and(is_clock);
        self.event.modifiers.names_a_ring() && !self.confined && !is_clock
    }

    /// Whether counting in user space alone makes sense. Context switches and migrations happen in
    /// the kernel, so those events would always read 0.
    pub(crate) fn has_user_side(&self) -> bool {
        !matches!(self.event.code, Code::Other { .. })
            && !software(self.event.code).is_some_and(is_kernel_only)
    }

    /// Excludes the kernel. A clock loses nothing by that, so it keeps its name.
    pub(crate) fn confine_to_user_space(&mut self) {
        self.confined = !software(self.event.code).is_some_and(is_clock);
        if self.confined && self.labelled.is_none() {
            let has_letters = self.event.modifiers != Default::default();
            let name_is_open = self.name.ends_with('/') || has_letters;
            self.name.push_str(if name_is_open { "u" } else { ":u" });
        }
        self.event = self.event.in_ring(Ring::User);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Resolver;

    /// The `config` that the kernel is given on the last core type of that processor.
    fn config(cpu: &str, spec: &str) -> u64 {
        let machine = Machine::at("/no/sysfs");
        let catalog = Catalog::named(cpu).last().unwrap();
        let sources = truecount_import::Sources::with_cores(None, vec![catalog], &[""; 0]).unwrap();
        Resolver::new(&machine, &sources).find(spec, "")[0].attributes().next().unwrap().1[0]
    }

    #[test]
    fn the_fixed_top_down_events_reach_the_kernel_under_their_architectural_codes() {
        for cpu in ["lunarlake", "pantherlake", "clearwaterforest", "novalake"] {
            for event in ["BAD_SPECULATION", "FE_BOUND", "RETIRING"] {
                let fixed = config(cpu, &format!("TOPDOWN_{event}.ALL"));
                assert_eq!(fixed, config(cpu, &format!("TOPDOWN_{event}.ALL_P")), "{cpu} {event}");
            }
        }
        assert_eq!(config("lunarlake", "TOPDOWN_FE_BOUND.ALL:c1"), 0x100_019c);
    }

    #[test]
    fn a_raw_code_is_left_alone_where_it_stands_for_no_top_down_counter() {
        assert_eq!(["haswell", "amdzen1"].map(|cpu| config(cpu, "r600")), [0x600; 2]);
        assert_eq!(["r100", "r300"].map(|raw| config("lunarlake", raw)), [0x100, 0x300]);
    }
}
