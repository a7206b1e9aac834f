//! The sentences that sum up a verification.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::diagnosis::MAX_DIAGNOSES;
use crate::locations::Locations;
use crate::survey::some_of;
use crate::{Check, Diagnosis, Verdict, Verification};

/// This many unmet requirements get a line, and the rest are counted.
const MAX_UNMET: usize = 8;
/// If the events of a check have a verdict in more sets of locations than this, none is named.
const MAX_SETS: usize = 3;

impl Verification {
    /// Sentences that say what was verified and what was not. Any diagnoses come first.
    pub fn summary(&self) -> Vec<String> {
        self.summary_with(&self.diagnoses())
    }

    /// Likewise, for a caller that has the diagnoses already.
    pub(crate) fn summary_with(&self, diagnoses: &[Diagnosis]) -> Vec<String> {
        let count = |verdict| self.with(verdict).count();
        let mut lines =
            Vec::from_iter(diagnoses.iter().take(MAX_DIAGNOSES).map(Diagnosis::to_string));
        if diagnoses.len() > MAX_DIAGNOSES {
            lines.push(format!(
                "These are the first {MAX_DIAGNOSES} of {} diagnoses.",
                diagnoses.len()
            ));
        }
        if !self.events.is_empty() {
            lines.extend(self.survey_summary());
        }
        if self.events.is_empty() || !self.checks.is_empty() {
            lines.push(format!(
                "{}{} passed, {} failed, {} inconclusive, {} skipped.",
                if self.events.is_empty() { "" } else { "Checks: " },
                count(Verdict::Pass),
                count(Verdict::Fail),
                count(Verdict::Inconclusive),
                count(Verdict::Skip)
            ));
        }
        for (verdict, heading) in [
            (Verdict::Fail, "Failed"),
            (Verdict::Inconclusive, "Not verified (inconclusive)"),
            (Verdict::Skip, "Not verified (skipped)"),
        ] {
            if count(verdict) > 0 {
                lines.push(format!("{heading}: {}.", self.names_with(verdict)));
            }
        }
        let withheld = self.checks.iter().filter(|check| check.withheld);
        let surveyed = self.events.iter().filter(|event| event.withheld).map(|event| &*event.name);
        let events = some_of(withheld.filter_map(|check| check.event.as_deref()).chain(surveyed));
        if !events.is_empty() {
            lines.push(format!("Withheld by the hypervisor, and distrusted: {events}."));
        }
        if !self.verifies_hardware() {
            lines.push("No hardware counter was verified.".to_owned());
        }
        if !self.complete {
            lines.push("The run did not finish: checks may be missing.".to_owned());
        }
        let unmet = self.unmet.iter().take(MAX_UNMET);
        lines.extend(unmet.map(|what| format!("Required but not verified: {what}.")));
        if let more @ 1.. = self.unmet.len().saturating_sub(MAX_UNMET) {
            lines
                .push(format!("Required but not verified: {more} more, which JSON and KTAP list."));
        }
        lines.extend(self.notes.iter().cloned());
        lines
    }

    /// Names each check once, with its locations unless it has this verdict everywhere. A check of
    /// many events names those in place of counters.
    fn names_with(&self, verdict: Verdict) -> String {
        let mut by_name = IndexMap::<&str, Vec<&Check>>::new();
        self.with(verdict).for_each(|check| by_name.entry(&check.name).or_default().push(check));
        let others = self.checks.iter().filter(|check| check.verdict != verdict);
        let ended_otherwise: HashSet<&str> = others.map(|check| &*check.name).dedup().collect();
        let events = self.checks.iter().filter_map(|it| Some((&*it.name, it.event.as_ref()?)));
        let events = events.dedup().unique().counts_by(|(name, _)| name);
        let is_one_cpu = self.checks.iter().map(|check| check.cpu).all_equal();

        let mut groups = IndexMap::<String, Vec<&str>>::new();
        for (name, checks) in by_name {
            let mut by_event = IndexMap::<_, Vec<&Check>>::new();
            for &check in &checks {
                let is_named = |event: &&str| {
                    let is_blamed = verdict == Verdict::Fail && *event != name;
                    check.counter.is_none() && (is_blamed || events[name] > 1)
                };
                by_event.entry(check.event.as_deref().filter(is_named)).or_default().push(check);
            }
            let is_several = by_event.len() > 1 || Locations::of(checks).len() > 1;
            let is_everywhere = is_several && !ended_otherwise.contains(name);
            let locations = if is_everywhere { String::new() } else { list(by_event, is_one_cpu) };
            groups.entry(locations).or_default().push(name);
        }
        let mut groups = groups.into_iter().map(|(locations, names)| match &*locations {
            "" => names.join(", "),
            _ => format!("{} ({locations})", names.join(", ")),
        });
        groups.join("; ")
    }
}

/// The locations of one check, each set of them followed by the events that it is about.
fn list(by_event: IndexMap<Option<&str>, Vec<&Check>>, is_one_cpu: bool) -> String {
    let mut sets = IndexMap::<_, Vec<&str>>::new();
    for (event, checks) in by_event {
        let is_implied = is_one_cpu && event.is_some();
        let locations = if is_implied { Locations::default() } else { Locations::of(checks) };
        sets.entry((locations, event.is_some())).or_default().extend(event);
    }
    if sets.len() > MAX_SETS {
        let events = some_of(sets.values().flatten().copied());
        return format!("{events}, each on some CPUs");
    }
    let named = sets.iter().map(|((locations, _), events)| {
        format!("{locations} {}", some_of(events.iter().copied())).trim().to_owned()
    });
    named.filter(|words| !words.is_empty()).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MachineInfo;

    fn of(checks: &[(&str, Verdict)]) -> Verification {
        let checks = checks.iter().map(|&(name, verdict)| Check::new(name, verdict));
        Verification::new(MachineInfo::default(), checks.collect())
    }

    #[test]
    fn software_passes_do_not_count_as_verified_hardware() {
        let warning = "No hardware counter was verified.".to_owned();
        let mut run = of(&[("page-faults", Verdict::Pass), ("cycles", Verdict::Skip)]);
        run.checks[1].hardware = true;
        assert!(run.summary().contains(&warning));
        assert!(run.summary().contains(&"Not verified (skipped): cycles.".to_owned()));
        run.checks[1].verdict = Verdict::Pass;
        assert!(!run.summary().contains(&warning));
    }

    #[test]
    fn a_broken_counter_is_named_once() {
        let mut run = of(&[("a", Verdict::Fail), ("b", Verdict::Fail), ("c", Verdict::Fail)]);
        run.checks[..2].iter_mut().for_each(|check| check.counter = Some("pmc2".into()));
        assert_eq!(run.summary().last_chunk::<2>().unwrap()[0], "Failed: a, b (pmc2); c.");
    }

    #[test]
    fn a_check_of_many_events_names_those_that_failed() {
        let mut run = of(&[("a", Verdict::Fail), ("a", Verdict::Pass), ("a", Verdict::Fail)]);
        for (check, event) in run.checks.iter_mut().zip(["X", "Y", "Z"]) {
            (check.cpu, check.event) = (Some(0), Some(event.into()));
        }
        assert_eq!(run.summary()[2], "Failed: a (X, Z).");
    }

    #[test]
    fn a_saved_list_of_unmet_requirements_is_cut_short_and_counted() {
        let mut run = of(&[("a", Verdict::Pass)]);
        run.unmet = (0..512).map(|cpu| format!("hardware on CPU {cpu}")).collect();
        let summary = run.summary();
        assert_eq!(summary.len(), 2 + MAX_UNMET + 1);
        assert!(summary.last().unwrap().contains(": 504 more"));
    }
}
