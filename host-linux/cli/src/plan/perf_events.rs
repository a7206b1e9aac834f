//! A plan's groups as the argument of perf's `-e`.
//!
//! It must work with a perf that has no vendor's names, so those events are written as codes.
//! `eval` finds each count by the label of a `name=` term, or else by its code.

use itertools::Itertools;
use truecount_core::event::{Code, Field, Format, Modifiers, Raw};
use truecount_import::Encoding;
use truecount_linux::{Catalog, Plan, ResolvedEvent, Sources, Spec};

/// The fields of x86's selector that sysfs names. perf refuses one that the kernel lacks, whereas
/// the kernel would drop those bits of a plain `config` and count another event.
const SELECTOR_FIELDS: [&str; 10] =
    ["event", "umask", "edge", "pc", "any", "inv", "cmask", "in_tx", "in_tx_cp", "eq"];

/// The words that perf's parser takes for a term, even after `name=`.
const RESERVED_WORDS: &str = "config config1 config2 config3 config4 name period freq branch_type \
    time call-graph stack-size max-stack nr inherit no-inherit overwrite no-overwrite percore \
    aux-output aux-action aux-sample-size metric-id cpu ratio-to-prev";

/// The modifiers that say what is counted, and which a label therefore repeats.
const MODES: &str = "ukhIGH";
/// Pinned and exclusive. The kernel takes them only from a group's leader.
const OF_THE_LEADER: &str = "De";

/// Each group in braces, then the events that only the other machine's sysfs can resolve. Times
/// such as `duration_time` are left out, since perf prints them anyway.
pub fn list(plan: &Plan, sources: &Sources) -> String {
    let groups = plan.groups().iter().map(|members| {
        let members = members.iter().map(|&at| &plan.events()[at]).enumerate();
        let mut specs = members.map(|(place, event)| spec(plan, sources, event, place == 0));
        format!("{{{}}}", specs.join(","))
    });
    let is_planned_blind = plan.is_assumed();
    let absent = plan.events().iter().filter(|it| is_planned_blind && it.absence().is_some());
    groups.chain(absent.filter_map(|event| outside_the_cores(event, sources)).unique()).join(",")
}

/// Whether an event belongs to a part of the machine, and so cannot be counted for a task.
pub fn has_uncore(plan: &Plan, sources: &Sources) -> bool {
    let is_uncore = |event: &ResolvedEvent| match event.pmu() {
        Some(pmu) => pmu.cpumask().is_some(),
        None => outside_the_cores(event, sources).is_some_and(|spec| {
            plan.is_assumed() && event.absence().is_some() && !spec.starts_with("msr/")
        }),
    };
    plan.events().iter().any(is_uncore)
}

fn spec(plan: &Plan, sources: &Sources, event: &ResolvedEvent, is_leader: bool) -> String {
    let (code, catalog) = (event.event().code, plan.catalog(event));
    let mut letters = event.event().modifiers.to_string();
    letters.retain(|letter| is_leader || !OF_THE_LEADER.contains(letter));
    let with_letters = |name: &str| match letters.is_empty() {
        true => name.to_owned(),
        false => format!("{name}:{letters}"),
    };
    // Linux 6.1 cannot aim a generic event at one of Arm's PMUs, nor its perf a cache event at any.
    let needs_a_code = event.core_type().is_some()
        && (catalog.arm_core().is_some() || matches!(code, Code::Cache(_)));
    let raw = match (code, event.attributes().next()) {
        // A scale comes from an alias in sysfs, which every perf reads.
        (Code::Raw(_), Some((_, [config, config1, ..]))) if event.scale() == 1.0 => {
            Some(Raw { config, config1 })
        }
        _ => catalog.raw(event.event()).filter(|_| needs_a_code),
    };
    // perf prints a label in place of the PMU's name, and the core type would be lost.
    let label = label(event).filter(|_| event.core_type().is_none());
    let label = label.map(|label| format!("name={label}"));
    let with_terms = |head: &str, terms: Vec<String>| match terms.into_iter().chain(label).join(",")
    {
        terms if terms.is_empty() => with_letters(head),
        terms => format!("{head}/{terms}/{letters}"),
    };
    match (raw, kernel_name(code), event.core_type()) {
        (Some(raw), _, Some(pmu)) => with_terms(pmu, terms(raw, catalog)),
        // The name of Arm's PMU differs between machines, and a raw code needs none.
        (Some(raw), _, None) if catalog.arm_core().is_some() || catalog.counters().is_empty() => {
            with_terms(&format!("r{:x}", raw.config), Vec::from_iter(config1(raw)))
        }
        (Some(raw), _, None) => with_terms("cpu", terms(raw, catalog)),
        (None, Some(name), Some(pmu)) => format!("{pmu}/{name}/{letters}"),
        (None, Some(name), None) => with_letters(&name),
        (None, None, _) => outside_the_cores(event, sources).unwrap_or(event.spec().into()),
    }
}

/// perf's own spelling of a generic, cache or software event.
fn kernel_name(code: Code) -> Option<String> {
    let mut named = Catalog::PORTABLE.events();
    named.find(|(_, event)| event.code == code).map(|(name, _)| name.to_string())
}

fn terms(raw: Raw, catalog: &Catalog) -> Vec<String> {
    let format = catalog.format(&|_| None);
    let (mut terms, mut unnamed) = (Vec::new(), raw.config);
    for name in SELECTOR_FIELDS {
        let Some(Field { mask, .. }) = format.field(name) else { continue };
        let bits = (0..u64::BITS).rev().filter(|bit| mask >> bit & 1 == 1);
        let value = bits.fold(0, |value, bit| value << 1 | raw.config >> bit & 1);
        if value != 0 || name == "event" {
            terms.push(format!("{name}={value:#x}"));
        }
        unnamed &= !mask;
    }
    if unnamed != 0 {
        terms = vec![format!("config={:#x}", raw.config)];
    }
    terms.extend(config1(raw));
    terms
}

fn config1(raw: Raw) -> Option<String> {
    (raw.config1 != 0).then(|| format!("config1={:#x}", raw.config1))
}

/// The event's name and its modes, if every perf takes that after `name=`. A name with one of
/// Intel's suffixes gets none: if perf falls back on user mode, it would turn `:c1` into `:c1u`.
fn label(event: &ResolvedEvent) -> Option<String> {
    let spec = Spec::parse(event.name()).ok().filter(|spec| !spec.has_terms())?;
    let name = spec.head();
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    let is_reserved =
        RESERVED_WORDS.split(' ').any(|word| word == name) || Catalog::PORTABLE.event(name).is_ok();
    spec.modifiers(spec.suffixes()).ok().filter(|_| is_plain && !is_reserved)?;
    Some(match modes(event.event().modifiers) {
        modes if modes.is_empty() => name.into(),
        modes => format!("{name}:{modes}"),
    })
}

fn modes(modifiers: Modifiers) -> String {
    modifiers.to_string().chars().filter(|&letter| MODES.contains(letter)).collect()
}

/// An event of another PMU: a vendor's by its terms, and any other as it was written.
fn outside_the_cores(event: &ResolvedEvent, sources: &Sources) -> Option<String> {
    let spec = Spec::parse(event.spec()).ok()?;
    let listed = sources.library().events_named(spec.text()).find_map(|it| match &it.encoding {
        Encoding::Terms(terms) => Some(format!("{}/{terms},name={}/", it.pmu, label(event)?)),
        _ => None,
    });
    let is_of_another_pmu = spec.has_terms()
        && sources.resolve(&spec).is_err_and(|error| error.unknown_name() == Some(spec.head()));
    listed.or(is_of_another_pmu.then(|| spec.to_string()))
}
