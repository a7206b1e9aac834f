//! Turns patterns into the events of each core type.

use itertools::Itertools;
use truecount_core::catalog::Catalog;
use truecount_core::event::{Code, Event, Raw, Ring, Software, Spec};
use truecount_import::Sources;
use wildmatch::WildMatch;

use crate::{Error, Machine, ResolvedEvent, Resolver};

/// Matching takes time for the product of a pattern's length and a name's.
const MAX_GLOB_BYTES: usize = 256;

/// An event that was asked for, on one core type.
pub(super) struct Chosen {
    pub name: String,
    /// The event, or why it cannot be surveyed there.
    pub event: Result<Event, String>,
    pub code: Option<String>,
    pub is_hardware: bool,
}

enum Pattern {
    All,
    Glob(WildMatch, String),
    Spec(String),
}

pub(super) struct Patterns(Vec<Pattern>);

impl Pattern {
    fn matches(&self, name: &str, is_hardware: bool) -> bool {
        match self {
            Self::All => is_hardware,
            Self::Glob(glob, _) => glob.matches(name),
            Self::Spec(spec) => spec.eq_ignore_ascii_case(name),
        }
    }
}

impl Patterns {
    pub fn parse(lists: &[&str]) -> Result<Self, Error> {
        let mut patterns = Vec::from_iter(lists.is_empty().then_some(Pattern::All));
        for spec in lists.iter().flat_map(|list| Spec::parse_list(list)) {
            let spec = spec?;
            let text = spec.to_string();
            patterns.push(if text.eq_ignore_ascii_case("all") {
                Pattern::All
            } else if spec.has_terms() || !text.contains(['*', '?']) {
                Pattern::Spec(text)
            } else if text.len() <= MAX_GLOB_BYTES {
                Pattern::Glob(WildMatch::new_case_insensitive(&text), text)
            } else {
                return Err(Error::Usage(format!("a pattern has at most {MAX_GLOB_BYTES} bytes")));
            });
        }
        Ok(Self(patterns))
    }

    pub fn asks_for(&self, name: &str, is_hardware: bool) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name, is_hardware))
    }

    /// The events of each core type, in the order of the patterns. With no PMU there is one type.
    pub fn choose(&self, machine: &Machine, sources: &Sources) -> Result<Vec<Vec<Chosen>>, Error> {
        let resolver = Resolver::new(machine, sources);
        let types = 0..machine.cores().count().max(1);
        let listed = Vec::from_iter(types.clone().map(|core| listed(machine, sources, core)));
        let mut names = vec![Vec::new(); listed.len()];
        for pattern in &self.0 {
            let mut is_matched = false;
            for (names, listed) in names.iter_mut().zip(&listed) {
                let matched =
                    listed.iter().filter(|(name, hardware)| pattern.matches(name, *hardware));
                let before = names.len();
                match pattern {
                    Pattern::Spec(spec) => names.push(&**spec),
                    _ => names.extend(matched.map(|(name, _)| &**name)),
                }
                is_matched |= names.len() > before;
            }
            match pattern {
                Pattern::Spec(spec) => drop(resolver.resolve_list(spec)?),
                Pattern::Glob(_, text) if !is_matched => return Err(sources.no_match(text).into()),
                _ => {}
            }
        }
        let of_type = |(core, names): (usize, Vec<&str>)| {
            let names = names.into_iter().unique_by(|name| name.to_lowercase());
            names.map(|name| chosen(machine, resolver, core, name)).collect()
        };
        Ok(types.zip(names).map(of_type).collect())
    }
}

/// The names that a pattern can match on one core type, and whether each is of a hardware event.
fn listed(machine: &Machine, sources: &Sources, core: usize) -> Vec<(String, bool)> {
    let (catalog, library) = (Resolver::new(machine, sources).catalog(core), sources.library());
    // A core whose PMU is hidden lists no `cycles`, and the user still has to learn why. The
    // portable names with a dot are those of Intel's architectural events.
    let is_portable =
        *catalog == Catalog::PORTABLE || catalog.arm_core().is_some_and(|core| !core.is_known());
    let needs_portable = is_portable || machine.missing_pmu().is_some();
    let portable =
        Catalog::PORTABLE.events().filter(|it| needs_portable && !it.0.as_str().contains('.'));
    let built_in =
        portable.chain(catalog.events().filter(|_| !is_portable)).filter(|(_, event)| {
            !matches!(
                event.code,
                Code::Tool(_) | Code::Software(Software::Dummy | Software::BpfOutput)
            )
        });
    let built_in = built_in.map(|(name, event)| (name.to_string(), event.is_hardware()));
    let loaded = library.events().iter().map(|event| event.name.clone());
    let loaded = loaded.filter(|name| library.core_event(name, catalog.pmu()).is_some());
    let unknown = machine.cores().nth(core).filter(|_| catalog.microarch().is_none());
    let of_driver = unknown.into_iter().flat_map(|pmu| pmu.events());
    built_in.chain(loaded.chain(of_driver).map(|name| (name, true))).collect()
}

fn chosen(machine: &Machine, resolver: Resolver<'_>, core: usize, name: &str) -> Chosen {
    let pmu = machine.cores().nth(core);
    let on_this_type = |spec: &str| {
        let is_here = |it: &ResolvedEvent| it.core_type().is_none() || it.pmu() == pmu;
        resolver.find(spec, "").into_iter().find(is_here)
    };
    let Some(resolved) = on_this_type(name) else {
        let event = Err("this core type has no such event".to_owned());
        return Chosen { name: name.to_owned(), event, code: None, is_hardware: true };
    };
    let event = *resolved.event();
    // Only the driver knows which of its events a generic name stands for on Arm.
    let of_driver = || {
        let terms = pmu?.alias_for(event.code)?.terms;
        Some(on_this_type(&format!("{}/{terms}/", pmu?.name()))?.event().code)
    };
    let code = match resolver.catalog(core).raw(&event).map(Code::Raw).or_else(of_driver) {
        Some(Code::Raw(raw)) => Some(raw.to_string()),
        Some(Code::Other { config: [config, config1, 0, 0], .. }) => {
            Some(Raw { config, config1 }.to_string())
        }
        _ => match event.code {
            Code::Software(Software::Dummy) => None,
            Code::Software(software) => Some(format!("software/config={}/", software as u64)),
            _ => None,
        },
    };
    let is_outside = resolved.pmu().is_some_and(|pmu| !pmu.is_core() && pmu.cpumask().is_some());
    Chosen {
        name: name.to_owned(),
        event: match resolved.absence() {
            Some(absence) => Err(absence.to_string()),
            None if resolved.is_unconfirmed => {
                Err("the kernel cannot confirm that this core has it".to_owned())
            }
            None if is_outside || matches!(event.code, Code::Tool(_)) => {
                Err("it cannot be counted for one thread".to_owned())
            }
            // Most users may not count the kernel, and the workloads do not run there.
            None if resolved.has_user_side() && !event.modifiers.names_a_ring() => {
                Ok(event.in_ring(Ring::User))
            }
            None => Ok(event),
        },
        code,
        // An absent event has no code of its own.
        is_hardware: event.is_hardware() || event.code == Code::Software(Software::Dummy),
    }
}
