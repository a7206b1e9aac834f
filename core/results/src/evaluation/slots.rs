//! Chooses the mode in which each metric takes its counts, and says what the metric then covers.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use truecount_core::builtin::{self, frequency::Mismatch};
use truecount_core::metric::Program;
use truecount_import::Sources;

use super::Energy;
use super::evaluator::Shown;
use super::event_name::EventName;
use super::finder::Finder;
use super::frequency::{self, Clock};
use super::origin::Origin;
use crate::{Absence, Caveat, Reason, Sample};

const LEVEL_1_ON_ARM: &str =
    "needs Arm's ll_cache_miss_rd, dtlb_walk or itlb_walk: the generic events count level 1";

/// A program's slots, as found in each mode of one shape of rows.
pub struct Slots<'a> {
    finder: &'a Finder<'a>,
    sample: &'a Sample,
    names: Vec<EventName>,
    by_mode: Vec<Vec<Origin>>,
    pub is_arm: bool,
}

/// How one metric is served.
pub struct Choice {
    pub mode: usize,
    /// The slots of corrections that were not recorded, and are taken as 0.
    pub omitted: Vec<usize>,
    pub energy: Energy,
    pub clock: Option<Clock>,
    /// Whether the machine had every count that the metric needs.
    pub is_complete: bool,
    /// Its caveats in every sample, or why it is undefined in all.
    pub remark: Result<Vec<Caveat>, Reason>,
}

impl<'a> Slots<'a> {
    pub fn new(
        program: &Program<'_>,
        finder: &'a Finder<'a>,
        sources: &Sources,
        sample: &'a Sample,
    ) -> Self {
        let in_mode = |mode: &String| {
            let slots = program.slots().map(|slot| Origin::of(slot, mode, finder, sample));
            let mut origins = slots.collect_vec();
            point_out_bare_hyphens(program, sample, &mut origins);
            origins
        };
        let mut by_mode = finder.modes().iter().map(in_mode).collect_vec();
        point_out_other_modes(finder.modes(), &mut by_mode);
        let is_arm = finder.has_arm_cores()
            || sources.cpu().is_some_and(|cpu| cpu.starts_with("0x"))
            || sources.cores()[0].arm_core().is_some()
            || sources.library().events_named("l1d_cache_refill").next().is_some();
        let names = program.slots().map(|slot| EventName::new(slot.name())).collect();
        Self { finder, sample, names, by_mode, is_arm }
    }

    pub fn choose(&self, metric: &Shown) -> Choice {
        let mode = self.best_mode(&metric.needs);
        let (origins, letters) = (&self.by_mode[mode], &self.finder.modes()[mode]);
        let is_omitted = |&slot: &usize| {
            origins[slot].is_missing()
                && builtin::is_correction(&metric.info.name, &self.names[slot].body)
        };
        let (omitted, needed): (Vec<usize>, Vec<usize>) =
            metric.needs.iter().partition(|slot| is_omitted(slot));
        let clock = metric.has_frequency.then(|| self.clock(&metric.needs, mode)).flatten();
        let is_complete = !needed.is_empty()
            && !matches!(clock, Some(Clock::Unfit(_)))
            && needed.iter().all(|&slot| origins[slot].is_available(self.sample));

        let mut notes = Vec::new();
        if !self.finder.is_plain(letters) {
            notes.push(format!("covers only what :{letters} counts"));
        }
        if !omitted.is_empty() {
            let events = omitted.iter().map(|&slot| &self.names[slot].event).join(" and ");
            notes.push(format!("lacks the correction by {events} (not recorded)"));
        }
        let misleads =
            |&slot: &usize| builtin::misleads_on_arm(&metric.info.name, &self.names[slot].body);
        let remark = match self.is_arm && metric.needs.iter().any(misleads) {
            true => Err(Reason::new(Some(Absence::NotRecorded), LEVEL_1_ON_ARM)),
            false => Ok(notes.into_iter().map(|text| Caveat::Note { text: text.into() }).collect()),
        };
        Choice { mode, omitted, energy: metric.energy, clock, is_complete, remark }
    }

    /// What stands for the clock in a frequency. `None` if the clock serves as it is.
    fn clock(&self, needs: &[usize], mode: usize) -> Option<Clock> {
        if self.finder.modes()[mode].contains(|letter| letter != 'H') {
            return Some(Clock::Unfit(Mismatch::Modes.cause()));
        } else if self.finder.has_idle_time {
            return Some(Clock::Unfit(Mismatch::IdleTime.cause()));
        }
        let is_of_a_core_type = |&slot: &usize| {
            let mut rows = self.by_mode[mode][slot].parts().iter().flatten();
            rows.any(|&row| self.finder.has_core_type(row))
        };
        needs.iter().copied().find(is_of_a_core_type).map(Clock::OfCoreType)
    }

    pub fn origins(&self, choice: &Choice) -> Vec<Origin> {
        let mut origins = self.by_mode[choice.mode].clone();
        choice.omitted.iter().for_each(|&slot| origins[slot] = Origin::Fixed(0.0));
        for origin in &mut origins {
            let Origin::Rows(found, factor) = origin else { continue };
            match (&*self.sample.counts[found.parts[0][0]].unit, choice.energy) {
                ("Joules", Energy::Raw) => *factor = Energy::RAW_IN_A_JOULE,
                ("Joules", Energy::Registers) => {
                    *origin = Origin::Missing(Reason::detailed(
                        Absence::NotSupported,
                        Energy::NOT_FOR_LINUX,
                    ));
                }
                _ => {}
            }
        }
        for slot in self.names.iter().positions(|name| name.body == builtin::frequency::CLOCK) {
            origins[slot] = match choice.clock.filter(|_| !origins[slot].is_missing()) {
                None => continue,
                Some(Clock::Unfit(cause)) => Origin::Missing(frequency::unfit(cause)),
                Some(Clock::OfCoreType(count)) => {
                    Origin::TimeOf(origins[slot].clone().into(), origins[count].parts()[0].clone())
                }
            };
        }
        origins
    }

    /// The first mode that has the most of a metric's counts.
    fn best_mode(&self, needs: &[usize]) -> usize {
        let modes = self.finder.modes().iter();
        // With `cycles:u` standing in for `cycles`, `cycles:u / cycles` would always be 1.
        let allowed =
            modes.positions(|mode| needs.iter().all(|&slot| self.names[slot].allows(mode)));
        let rank = |&mode: &usize| {
            let origins = needs.iter().map(|&slot| &self.by_mode[mode][slot]);
            let available = origins.clone().filter(|it| it.is_available(self.sample)).count();
            let found = origins.filter_map(Origin::found);
            Reverse((available, found.clone().count(), found.filter(|it| !it.is_host_only).count()))
        };
        allowed.min_by_key(rank).unwrap_or(0)
    }
}

/// Where a count is missing in one mode and found in another, says so.
fn point_out_other_modes(modes: &[String], by_mode: &mut [Vec<Origin>]) {
    for slot in 0..by_mode[0].len() {
        let Some(recorded) = by_mode.iter().position(|all| all[slot].found().is_some()) else {
            continue;
        };
        for origin in by_mode.iter_mut().map(|all| &mut all[slot]).filter(|it| it.is_missing()) {
            let text = match modes[recorded].as_str() {
                "" => "not recorded in the same mode as the other counts".into(),
                "u" => "recorded for user mode only".into(),
                mode => format!("recorded with :{mode} only"),
            };
            *origin = Origin::Missing(Reason::new(Some(Absence::NotRecorded), text));
        }
    }
}

/// A formula's `page-faults` is a subtraction, whose operands nobody recorded.
fn point_out_bare_hyphens(program: &Program<'_>, sample: &Sample, origins: &mut [Origin]) {
    let slots: HashMap<_, _> =
        program.slots().zip(0..).map(|(slot, at)| (EventName::new(slot.name()).body, at)).collect();
    for row in sample.counts.iter().filter(|row| row.event.contains('-')) {
        let event = EventName::new(&row.event).body;
        let parts: Option<Vec<usize>> =
            event.split('-').map(|part| slots.get(part).copied()).collect();
        let Some(parts) = parts.filter(|parts| parts.len() > 1) else { continue };
        let advice = format!("write {} for {event}", event.replace('-', r"\-"));
        let advice = Reason::detailed(Absence::NotRecorded, advice);
        for part in parts {
            if let Origin::Missing(why) = &mut origins[part] {
                why.clone_from(&advice);
            }
        }
    }
}
