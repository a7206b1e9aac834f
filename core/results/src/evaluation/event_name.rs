//! An event's name taken apart, as far as that needs no catalog.

use itertools::Itertools;
use truecount_core::event::{CorePmu, Modifiers, Spec};

/// The parts of `cycles:u`, `cpu_core/cycles/u`, `cpu_core/cycles:u/` or `reads [uncore_imc_0]`.
#[derive(Clone, Debug, PartialEq)]
pub struct EventName {
    /// The core type, on a hybrid processor. Only a whole recording shows whether an Arm PMU is one.
    pub core_type: Option<String>,
    /// Any other PMU, in lower case and without `uncore_`.
    pub pmu: String,
    /// The event's name or its terms, in lower case.
    pub body: String,
    /// The modifiers that change what is counted, sorted.
    pub modifiers: String,
    /// The spec in a form that `-e` takes.
    pub event: String,
    /// The value of a `name=` term, which is what perf then prints.
    pub label: Option<String>,
}

impl EventName {
    pub fn new(name: &str) -> Self {
        let (name, instance) = match name.strip_suffix(']').and_then(|n| n.rsplit_once(" [")) {
            Some((name, instance)) => (name, Some(instance)),
            None => (name, None),
        };
        let slashed =
            name.split_once('/').and_then(|(pmu, rest)| Some((pmu, rest.rsplit_once('/')?)));
        let (pmu, (body, outer)) = slashed.unwrap_or(("", (name, "")));
        let (body, inner) =
            body.rsplit_once(':').filter(|(_, end)| are_modifiers(end)).unwrap_or((body, ""));
        let letters = [inner, outer.trim_start_matches(':')].concat();
        let event = if pmu.is_empty() { name.into() } else { format!("{pmu}/{body}/{letters}") };

        let pmu = instance.unwrap_or(pmu).to_ascii_lowercase();
        let core = CorePmu::from_name(&pmu);
        Self {
            core_type: core.filter(|&core| core != CorePmu::Cpu).map(|core| core.name().into()),
            pmu: if core.is_some() { "" } else { pmu.trim_start_matches("uncore_") }.into(),
            body: body.to_ascii_lowercase(),
            modifiers: counted(&letters),
            label: Spec::parse(name).ok().and_then(|spec| spec.label()).map(String::from),
            event,
        }
    }

    /// The same event, counted in user mode alone. None if it names a mode already.
    pub fn in_user_mode(&self) -> Option<Self> {
        let separator = if self.event.contains('/') { "" } else { ":" };
        (!self.names_a_mode()).then(|| Self {
            modifiers: counted(&format!("{}u", self.modifiers)),
            event: format!("{}{separator}u", self.event),
            label: self.label.as_ref().map(|label| format!("{label}:u")),
            ..self.clone()
        })
    }

    pub fn names_a_mode(&self) -> bool {
        self.modifiers.contains(['u', 'k', 'h'])
    }

    pub fn is_user_only(&self) -> bool {
        self.modifiers.contains('u') && !self.modifiers.contains('k')
    }

    /// Whether it is one of the kernel's clocks, perhaps with terms after its name.
    pub fn is_clock(&self) -> bool {
        matches!(self.body.split(',').next(), Some("task-clock" | "cpu-clock"))
    }

    /// Whether its PMU is `pmu` or one of its numbered boxes, as `imc_3` is of `imc`.
    pub fn is_on(&self, pmu: &str) -> bool {
        let is_box = |number: &str| {
            number.strip_prefix('_').is_some_and(|number| number.parse::<u32>().is_ok())
        };
        self.pmu.strip_prefix(pmu).is_some_and(|rest| rest.is_empty() || is_box(rest))
    }

    /// Whether it is counted by a core or by the kernel, where user mode can be told apart.
    pub fn is_on_a_core(&self) -> bool {
        self.pmu.is_empty() || self.pmu == "software" || self.is_on_an_arm_core()
    }

    pub fn is_on_an_arm_core(&self) -> bool {
        self.pmu.starts_with("armv") || self.pmu.starts_with("apple_")
    }

    /// The PMU whose catalog encodes it.
    pub fn core_pmu(&self) -> CorePmu {
        self.core_type.as_deref().and_then(CorePmu::from_name).unwrap_or(CorePmu::Cpu)
    }
}

/// Tells `:uk` from the second half of a tracepoint's name.
fn are_modifiers(letters: &str) -> bool {
    let read = |spec: Spec<'_>| spec.modifiers(spec.suffixes());
    Spec::parse(&format!("e:{letters}")).and_then(read).is_ok_and(|read| read != Modifiers::NONE)
}

/// Drops the letters that only say how to sample or schedule, and pairs that exclude nothing.
fn counted(letters: &str) -> String {
    let has_both = |pair: [char; 2]| pair.iter().all(|&letter| letters.contains(letter));
    letters
        .chars()
        .filter(|letter| !"pPSDWebX".contains(*letter))
        .filter(|letter| !("ukh".contains(*letter) && has_both(['u', 'k'])))
        .filter(|letter| !("GH".contains(*letter) && has_both(['G', 'H'])))
        .sorted()
        .collect()
}
