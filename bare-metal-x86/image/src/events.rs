//! The events that `events=` asks for, from the built-in catalog and from a vendor's file.

use truecount_core::CounterSet;
use truecount_core::catalog::{Catalog, ExtraRegister, Name};
use truecount_core::cpu::{Cpu, Feature};
use truecount_core::event::{Code, CorePmu, Event, EventError, Precision, Raw, Spec};
use truecount_image::options::Options;
use truecount_image::pattern::{is_pattern, matches};
use truecount_workloads::{Finding, Session};

use crate::bail_out;

/// What `cargo xtask image --catalog` built in.
pub static LOADED: Loaded = include!(concat!(env!("OUT_DIR"), "/catalog.rs"));

pub struct Loaded {
    events: &'static [Row],
    pub registers: &'static [ExtraRegister],
}

/// A name, its core type, `config`, `config1`, the general counters that it may use, and whether
/// it is precise.
type Row = (&'static str, CorePmu, u64, u64, u32, Precision);

/// The name of an event that a pattern can match.
enum Listed {
    BuiltIn(Name),
    Loaded(&'static str),
}

impl AsRef<str> for Listed {
    fn as_ref(&self) -> &str {
        match self {
            Self::BuiltIn(name) => name.as_str(),
            Self::Loaded(name) => name,
        }
    }
}

/// The file's events for one core type.
fn loaded(pmu: CorePmu) -> impl Iterator<Item = (&'static str, Event)> {
    let is_here = move |row: &&Row| row.1 == pmu || [row.1, pmu].contains(&CorePmu::Cpu);
    LOADED.events.iter().filter(is_here).map(
        move |&(name, _, config, config1, general, precision)| {
            let mut event = Event::new(Code::Raw(Raw { config, config1 }));
            event.counters = CounterSet::from_masks(general, u16::MAX);
            (event.pmu, event.precision) = (pmu, precision);
            (name, event)
        },
    )
}

fn find_loaded(pmu: CorePmu, name: &str) -> Option<Event> {
    loaded(pmu).find(|(listed, _)| listed.eq_ignore_ascii_case(name)).map(|(_, event)| event)
}

/// Every event of a core that has a name. The file's replace built-in ones.
fn listed(catalog: Catalog) -> impl Iterator<Item = (Listed, Event)> {
    let pmu = catalog.pmu();
    let is_kept = move |(name, event): &(Name, Event)| {
        event.is_hardware() && find_loaded(pmu, name.as_str()).is_none()
    };
    let built_in = catalog.events().filter(is_kept).map(|(name, it)| (Listed::BuiltIn(name), it));
    // The file is sorted, so two core types' events of one name are neighbours.
    let mut last = "";
    let is_new =
        move |&(name, _): &(_, _)| !core::mem::replace(&mut last, name).eq_ignore_ascii_case(name);
    built_in.chain(loaded(pmu).filter(is_new).map(|(name, event)| (Listed::Loaded(name), event)))
}

fn resolve(catalog: &Catalog, spec: Spec<'_>) -> Result<Event, EventError> {
    let find = |name: &str| find_loaded(catalog.pmu(), name);
    catalog.resolve(&spec.with_known_head(|name| find(name).is_some()), &find)
}

fn parse(list: &str) -> impl Iterator<Item = Result<Spec<'_>, EventError>> {
    (!list.is_empty()).then(|| Spec::parse_list(list)).into_iter().flatten()
}

fn specs(list: &str) -> impl Iterator<Item = Spec<'_>> {
    parse(list).flatten().filter(|spec| !is_pattern(spec.text()))
}

/// Whether the list names any event without a pattern.
pub fn has_specs(list: &str) -> bool {
    specs(list).next().is_some()
}

fn patterns(list: &str) -> impl Iterator<Item = &str> {
    parse(list).flatten().map(|spec| spec.text()).filter(|word| is_pattern(word))
}

/// The events that the list's patterns match, and that it does not also name.
fn matched(list: &str, catalog: Catalog) -> impl Iterator<Item = (Listed, Event)> {
    let all = patterns(list).next().into_iter().flat_map(move |_| listed(catalog));
    all.filter(move |(name, _)| {
        patterns(list).any(|pattern| matches(pattern, name.as_ref()))
            && !specs(list).any(|spec| spec.text().eq_ignore_ascii_case(name.as_ref()))
    })
}

/// Ends the run if the list is malformed, or asks for what no core of this processor knows. An
/// event that the core merely lacks is not an error.
pub fn check(list: &str, cpu: &Cpu) {
    let (catalog, is_hybrid) = (Catalog::for_cpu(cpu), cpu.has(Feature::Hybrid));
    let unknown = specs(list).filter_map(|spec| resolve(&catalog, spec).err());
    let unknown = unknown.filter(|error| !error.is_unsupported() && !is_hybrid);
    if let Some(error) = parse(list).filter_map(Result::err).chain(unknown).next() {
        bail_out(&format_args!("cannot use `events=`: {error}"));
    }
    let types = || catalog.name().into_iter().flat_map(Catalog::named).chain([catalog]);
    for pattern in patterns(list) {
        if !types()
            .flat_map(|core| core.events())
            .any(|(name, event)| event.is_hardware() && matches(pattern, name.as_str()))
            && !LOADED.events.iter().any(|row| matches(pattern, row.0))
        {
            bail_out(&format_args!("cannot use `events=`: no event matches `{pattern}`"));
        }
    }
}

/// What one core is to count.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub options: &'a Options<'a>,
    /// Its catalog, if it is a core on which patterns are surveyed.
    pub surveyed: Option<Catalog>,
}

impl Choice<'_> {
    fn matched(&self) -> impl Iterator<Item = (Listed, Event)> {
        self.surveyed.into_iter().flat_map(|catalog| matched(self.options.events, catalog))
    }

    /// Surveys the events, or judges each under the workload that `workload=` names.
    pub fn count(&self, session: &mut Session<'_>) {
        let catalog = session.pmu().catalog();
        let mut count = |name: &str, event: Result<Event, EventError>| {
            // On a hybrid processor, one core type may lack an event that another has.
            let outcome = match (event, self.options.workload) {
                (Err(error), _) => Err(Finding::skip(error)),
                (Ok(event), Some(workload)) => session.judge_under(workload, (name, event)),
                (Ok(event), None) => {
                    session.survey((name, event));
                    Ok(())
                }
            };
            if outcome.is_err() {
                session.conclude(outcome, &[]);
            }
        };
        specs(self.options.events).for_each(|spec| count(spec.text(), resolve(&catalog, spec)));
        match self.options.workload {
            Some(_) => self.matched().for_each(|(name, event)| count(name.as_ref(), Ok(event))),
            None => session.survey_events(self.matched(), &|| false),
        }
    }
}
