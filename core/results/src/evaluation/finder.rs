//! Finds a formula's event among the rows of a recording: by name, then by what it encodes to.

use std::cell::RefCell;
use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use truecount_core::catalog::Catalog;
use truecount_core::event::{Code, CorePmu, Event};
use truecount_import::CoreTypes;

use super::event_name::{EventName, RINGS};
use crate::Sample;

/// Gives the canonical form of an event on a core type, if the catalogs know it.
pub type Encode<'a> = &'a dyn Fn(&str, CorePmu) -> Option<Event>;

/// The rows that hold an event's count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// One entry for each PMU or mode whose count is to be added. An entry's rows are the same
    /// event, recorded more than once.
    pub parts: Vec<Vec<usize>>,
    /// How many PMUs those are.
    pub boxes: usize,
    /// Whether the rows leave out guests, though that was not asked for.
    pub is_host_only: bool,
}

pub struct Finder<'a> {
    rows: Vec<EventName>,
    by_name: HashMap<String, Vec<usize>>,
    by_body: HashMap<String, Vec<usize>>,
    /// Filled for a core type when it is first asked for, since encoding scans a catalog.
    by_code: RefCell<HashMap<CorePmu, HashMap<Event, Vec<usize>>>>,
    encode: Encode<'a>,
    core_types: Vec<String>,
    modes: Vec<String>,
    is_measured: bool,
    /// Whether whole CPUs were counted, so that clocks ran while they were idle.
    pub has_idle_time: bool,
}

impl<'a> Finder<'a> {
    pub fn new(sample: &Sample, encode: Encode<'a>) -> Self {
        let names = sample.counts.iter().map(|row| &*row.event);
        let mut rows: Vec<_> = names.clone().map(EventName::new).collect();
        set_arm_core_types(&mut rows);
        let core_types = rows.iter().filter(|row| row.core_type.is_some());
        let core_types = core_types.sorted_by_key(|row| (row.core_pmu(), &row.core_type));
        // `:uH` and `:kH` add up to `:H`. Of the rest, user mode is the most often wanted.
        let modes =
            rows.iter().map(EventName::mode).flat_map(|mode| [mode.replace(RINGS, ""), mode]);
        let rank = |mode: &String| {
            (mode.contains('G'), mode.contains(RINGS), !mode.contains('u'), mode.len())
        };
        Self {
            by_name: index(names.map(|name| Some(name.to_ascii_lowercase()))),
            by_body: index(rows.iter().map(|row| Some(row.body.clone()))),
            by_code: RefCell::default(),
            encode,
            is_measured: sample.is_measured(),
            has_idle_time: false,
            core_types: core_types.filter_map(|row| row.core_type.clone()).dedup().collect(),
            modes: modes.chain([String::new()]).unique().sorted_by_key(rank).collect(),
            rows,
        }
    }

    /// The core types that the rows name.
    pub fn core_types(&self) -> &[String] {
        &self.core_types
    }

    pub fn encode(&self, spec: &str, core_type: CorePmu) -> Option<Event> {
        (self.encode)(spec, core_type)
    }

    pub fn has_core_type(&self, row: usize) -> bool {
        self.rows[row].core_type.is_some()
    }

    pub fn has_arm_cores(&self) -> bool {
        self.rows.iter().any(EventName::is_on_an_arm_core)
    }

    /// The modifiers that may stand in for none, best first. The first is the empty one.
    pub fn modes(&self) -> &[String] {
        &self.modes
    }

    /// Whether a metric in this mode needs no caveat: perf itself gives every event `:u` or `:H`
    /// where it may not count more.
    pub fn is_plain(&self, mode: &str) -> bool {
        let mut rows = self.rows.iter().filter(|row| has_modes(row));
        let is_perfs = mode.chars().all(|letter| "uH".contains(letter));
        mode.is_empty()
            || is_perfs
                && rows.all(|row| {
                    row.excludes_kernel() == mode.contains('u') && !row.modifiers.contains('G')
                })
    }

    /// The rows of events that happen only in the kernel, and were counted outside it.
    pub fn excluded(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().positions(|row| row.excludes_kernel() && row.is_kernel_only())
    }

    /// Whether the event was recorded for a core type, and not for the processor as a whole.
    pub fn splits(&self, event: &str) -> bool {
        let is_found_on = |core_type: &str| self.find(event, core_type).next().is_some();
        !is_found_on("") && self.core_types.iter().any(|core_type| is_found_on(core_type))
    }

    /// The rows for `event` in a metric for `pmu`, in each mode that has it.
    pub fn find(&self, event: &str, pmu: &str) -> impl Iterator<Item = Found> {
        self.modes.iter().filter_map(move |mode| self.find_in(mode, event, pmu))
    }

    /// Likewise, in one mode.
    pub fn find_in(&self, mode: &str, event: &str, pmu: &str) -> Option<Found> {
        let mut wanted = EventName::new(event);
        // Intel's names are core types even where no row has them.
        let intel = [CorePmu::Core, CorePmu::Atom, CorePmu::LowPower].map(CorePmu::name);
        let types = CoreTypes(self.core_types.iter().map(String::as_str).chain(intel).collect());
        wanted.core_type = types.meant_by(event, pmu).map(|meant| types.0[meant].into());

        let exact = |wanted: &EventName| {
            // A bare name in a metric for one core type is first that type's.
            let of_type =
                types.named_by(event).is_none().then(|| self.of_own_type(wanted)).flatten();
            // Every core type has the generic events, so a bare one is the total over them.
            let is_total =
                wanted.core_type.is_some() && self.core_types.len() > 1 && is_generic(event);
            let named = || self.named(&wanted.spec).filter(|_| !is_total);
            let mut parts = of_type.or_else(named).or_else(|| self.equivalent(wanted))?;
            // The copy in a metric's own group may be spelt in another way.
            if let ([copies], true) = (&mut parts[..], self.is_measured) {
                let same_code = self.encoded(wanted, |row| row.core_type == wanted.core_type);
                let others = [self.equivalent(wanted), same_code].into_iter().flatten();
                let others = others.filter(|parts| parts.len() == 1).flatten().flatten();
                *copies = copies.iter().copied().chain(others).unique().collect();
            }
            Some(parts)
        };
        let whole = |wanted: &EventName| {
            let part = |letter| exact(&wanted.with(letter)?);
            let sum = |first, second| Some(vec![part(first)?, part(second)?]);
            let parts = (exact(wanted).map(|all| vec![all]))
                .or_else(|| Some(sum("u", "k")?.into_iter().chain(part("h")).collect()))
                .or_else(|| sum("H", "G"))?;
            Some(Found { boxes: parts[0].len(), parts: parts.concat(), is_host_only: false })
        };
        // Many versions of perf leave guests out of every count, and do not print `:H` for it.
        let of_host = |wanted: &EventName| {
            let has_guests = self.modes.iter().any(|mode| mode.contains('G'));
            Some(Found { is_host_only: true, ..whole(&wanted.with("H").filter(|_| !has_guests)?)? })
        };
        let in_mode = wanted.with(mode).and_then(|it| whole(&it).or_else(|| of_host(&it)));
        in_mode.or_else(|| (!mode.is_empty() && !has_modes(&wanted)).then(|| whole(&wanted))?)
    }

    fn named(&self, name: &str) -> Option<Vec<Vec<usize>>> {
        Some(vec![self.by_name.get(&name.to_ascii_lowercase())?.clone()])
    }

    fn of_own_type(&self, wanted: &EventName) -> Option<Vec<Vec<usize>>> {
        wanted.core_type.as_ref()?;
        self.alike(wanted, |row| row.core_type == wanted.core_type)
    }

    fn equivalent(&self, wanted: &EventName) -> Option<Vec<Vec<usize>>> {
        // With its E-cores off, a hybrid processor's events are recorded with no core type.
        let bare_serves = wanted.core_pmu() == CorePmu::Core && self.core_types.is_empty();
        let has_type = |row: &EventName| {
            row.core_type == wanted.core_type || (row.core_type.is_none() && bare_serves)
        };
        let has_no_type = |row: &EventName| !has_modes(row) && wanted.pmu.is_empty();
        self.alike(wanted, |row| has_type(row) || has_no_type(row))
            .or_else(|| self.named(wanted.label.as_ref()?))
            .or_else(|| self.encoded(wanted, has_type))
    }

    /// Rows with the same name and modifiers, on the PMU that is wanted or on its boxes.
    fn alike(
        &self,
        wanted: &EventName,
        accept: impl Fn(&EventName) -> bool,
    ) -> Option<Vec<Vec<usize>>> {
        let is_on_wanted_pmu = |row: &EventName| match wanted.pmu.as_str() {
            // An interconnect's `cycles` are not the core's.
            "" => row.is_on_a_core() || self.code(wanted).is_none(),
            pmu => row.is_on(pmu),
        };
        let mut by_pmu = IndexMap::<&str, Vec<usize>>::new();
        for &number in self.by_body.get(&wanted.body)? {
            let row = &self.rows[number];
            if row.modifiers == wanted.modifiers && accept(row) && is_on_wanted_pmu(row) {
                by_pmu.entry(&row.pmu).or_default().push(number);
            }
        }
        // A row for no box in particular is the total already.
        match by_pmu.swap_remove(wanted.pmu.as_str()) {
            Some(total) => Some(vec![total]),
            None => (!by_pmu.is_empty()).then(|| by_pmu.into_values().collect()),
        }
    }

    fn encoded(
        &self,
        wanted: &EventName,
        has_type: impl Fn(&EventName) -> bool,
    ) -> Option<Vec<Vec<usize>>> {
        let code = self.code(wanted)?;
        let core_type = wanted.core_pmu();
        let mut by_code = self.by_code.borrow_mut();
        let codes = by_code.entry(core_type).or_insert_with(|| {
            index(self.rows.iter().map(|row| (self.encode)(&row.event, core_type)))
        });
        let serves = |&row: &usize| !code.is_hardware() || has_type(&self.rows[row]);
        let rows: Vec<_> = codes.get(&code)?.iter().copied().filter(serves).collect();
        (!rows.is_empty()).then(|| vec![rows])
    }

    fn code(&self, spec: &EventName) -> Option<Event> {
        (self.encode)(&spec.event, spec.core_pmu())
    }
}

/// Arm's core PMUs are core types if there are several. `armv8_pmuv3` beside `armv8_pmuv3_0` is
/// the same PMU without its number.
fn set_arm_core_types(rows: &mut [EventName]) {
    /// Far more than any CPU has. It bounds the work that a made-up recording can cause.
    const MAX_PMUS: usize = 64;
    let on_arm = rows.iter().filter(|row| row.is_on_an_arm_core()).unique_by(|row| &row.pmu);
    let on_arm = Vec::from_iter(on_arm.take(MAX_PMUS).cloned());
    let is_one_pmu = |pmu: &str| on_arm.iter().filter(|row| row.is_on(pmu)).count() == 1;
    if on_arm.iter().filter(|row| is_one_pmu(&row.pmu)).count() > 1 {
        for row in rows.iter_mut().filter(|row| row.is_on_an_arm_core() && is_one_pmu(&row.pmu)) {
            row.core_type = Some(row.pmu.clone());
        }
    }
}

/// Whether `:u` makes a difference to it. Clocks run in every mode, and other PMUs know of none.
fn has_modes(event: &EventName) -> bool {
    event.is_on_a_core() && !event.is_time() && !event.body.starts_with("unc_")
}

fn is_generic(event: &str) -> bool {
    Catalog::PORTABLE
        .event(event)
        .is_ok_and(|it| matches!(it.code, Code::Generic(_) | Code::Cache { .. }))
}

fn index<K: Eq + std::hash::Hash>(keys: impl Iterator<Item = Option<K>>) -> HashMap<K, Vec<usize>> {
    keys.enumerate().filter_map(|(row, key)| Some((key?, row))).into_group_map()
}
