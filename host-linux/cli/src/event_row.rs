//! An event as `list events` and `encode` show it.

use serde::Serialize;
use truecount_core::catalog::Catalog;
use truecount_core::event::{Code, Event, Precision, Ring};
use truecount_core::schedule::{Placement, Scheduler};
use truecount_import::{Encoding, VendorEvent};
use truecount_linux::{Resolver, Spec};

const SELECTOR_USR: u64 = 1 << 16;
const SELECTOR_OS: u64 = 1 << 17;
const SELECTOR_ENABLE: u64 = 1 << 22;

/// The body of both commands' JSON.
#[derive(Debug, Serialize)]
pub struct Events<'a> {
    pub events: &'a [EventRow],
}

/// One event on one PMU. What is unknown or does not apply is `None`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct EventRow {
    pub name: String,
    pub pmu: String,
    #[serde(rename = "type")]
    pub kind: Option<u32>,
    pub config: Option<String>,
    pub config1: Option<String>,
    /// For a PMU whose bit layout is known only from sysfs.
    pub terms: Option<String>,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub precise_ip: u8,
    /// What a general counter's selector holds while it counts the event.
    pub perfevtsel: Option<String>,
    pub extra_msr: Option<ExtraMsr>,
    pub counters: Option<Vec<String>>,
    /// `able` or `required`, where the vendor says so.
    pub precise: Option<&'static str>,
    pub description: Option<String>,
    /// The added catalog that it is from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,
    /// The numbers of the vendor's errata for it.
    pub errata: Vec<String>,
    /// Why a hardware event has no counters, or another event no encoding.
    pub why: Option<String>,
}

#[derive(Clone, Debug, Serialize, derive_more::Display)]
#[display("{address}={value}")]
pub struct ExtraMsr {
    pub address: String,
    pub value: String,
}

impl ExtraMsr {
    pub fn of(placement: &Placement) -> Option<Self> {
        let (address, value) = placement.extra_register?;
        Some(Self { address: hex(address.into()), value: hex(value) })
    }
}

pub fn hex(value: u64) -> String {
    format!("{value:#x}")
}

impl EventRow {
    /// An event's perf_event attributes, which are the same on every CPU.
    pub fn new(name: impl ToString, event: &Event) -> Self {
        let attributes = event.code.attributes();
        let pmu = match event.code {
            Code::Software(_) => "software",
            Code::Breakpoint(_) => "breakpoint",
            Code::Tool(_) => "tool",
            _ => event.pmu.name(),
        };
        Self {
            name: name.to_string(),
            pmu: pmu.into(),
            kind: attributes.map(|(kind, _)| kind),
            config: attributes.map(|(_, config)| hex(config[0])),
            config1: attributes.map(|(_, config)| hex(config[1])),
            exclude_user: !event.modifiers.counts_in(Ring::User),
            exclude_kernel: !event.modifiers.counts_in(Ring::Kernel),
            precise_ip: event.modifiers.precise(),
            precise: match event.precision {
                Precision::Unstated => None,
                Precision::Able => Some("able"),
                Precision::Required => Some("required"),
            },
            why: attributes.is_none().then(|| "it is timed, not counted".into()),
            ..Self::default()
        }
    }

    /// The same, with a hardware event's registers and counters on that core.
    pub fn on_core(name: impl ToString, event: &Event, core: &Catalog) -> Self {
        let mut row = Self::new(name, event);
        if !event.is_hardware() {
            return row;
        }
        row.errata = core.errata(&row.name).map(String::from).collect();
        let scheduler = Scheduler::new(core);
        let mut placed = [Placement::default()];
        match scheduler.place(&[*event], &mut placed).and(scheduler.counters_for(event)) {
            Ok(counters) => {
                let user = if row.exclude_user { 0 } else { SELECTOR_USR };
                let kernel = if row.exclude_kernel { 0 } else { SELECTOR_OS };
                let selector = placed[0].config | user | kernel | SELECTOR_ENABLE;
                let has_selector = counters.general_mask() != 0 && core.arm_core().is_none();
                row.perfevtsel = has_selector.then(|| hex(selector));
                row.extra_msr = ExtraMsr::of(&placed[0]);
                row.counters = Some(counters.iter().map(|counter| counter.to_string()).collect());
            }
            Err(error) => row.why = Some(error.to_string()),
        }
        row
    }

    /// An event from a vendor's file.
    pub fn loaded(listed: &VendorEvent, core: &Catalog) -> Self {
        let mut row =
            Self { name: listed.name.clone(), pmu: listed.pmu.clone(), ..Self::default() };
        match &listed.encoding {
            Encoding::Core { event, .. } => row = Self::on_core(&listed.name, event, core),
            Encoding::Terms(terms) => {
                row.terms = Some(terms.clone());
                row.why = Some("the PMU's formats in sysfs turn its terms into a config".into());
            }
            _ => row.why = Some("its file does not say how Linux reaches it".into()),
        }
        row.errata.clone_from(&listed.errata);
        row.description = Some(listed.description.clone()).filter(|text| !text.is_empty());
        row
    }

    /// The errata in one cell.
    pub fn errata_cell(&self) -> String {
        cell(Some(self.errata.join(",")).filter(|numbers| !numbers.is_empty()))
    }

    /// The counters in one cell, or the reason why there are none.
    pub fn counters_cell(&self) -> String {
        match (&self.counters, &self.why) {
            (Some(counters), _) => counters.join(","),
            (None, Some(why)) => format!("none: {why}"),
            (None, None) => "-".into(),
        }
    }
}

/// Tracepoints, and the events of this machine's other PMUs.
pub fn from_sysfs(
    spec: &Spec<'_>,
    resolver: Resolver<'_>,
) -> Result<Vec<EventRow>, truecount_linux::Error> {
    let mut rows = Vec::new();
    for event in resolver.resolve(spec)? {
        rows.extend(event.attributes().map(|(kind, config)| EventRow {
            pmu: event.pmu().map_or(spec.head(), |pmu| pmu.name()).into(),
            kind: Some(kind),
            config: Some(hex(config[0])),
            config1: Some(hex(config[1])),
            ..EventRow::new(event.name(), event.event())
        }));
    }
    Ok(rows)
}

/// A table's cell for something that may be missing.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
