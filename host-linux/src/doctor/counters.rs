//! Names each counter that is broken, and says how.

use truecount_workloads::HAS_ASSEMBLY;
use truecount_workloads::diagnosis::{self, Diagnosis, Fault, Health};

use super::{Finding, State, Subject};
use crate::{Absence, Adapter, Counter, OsThreads, Warning};

/// A diagnosis, and the counter that the kernel gave its event, if the kernel says.
type Placed = (Diagnosis, Option<Counter>);

/// The findings on the counters of the adapter's CPU.
pub(super) fn examine(adapter: &mut Adapter, is_guest: bool) -> Vec<Finding> {
    let [general, fixed] = [
        diagnosis::general_counters(adapter, &mut OsThreads::default()),
        diagnosis::fixed_counters(adapter),
    ]
    .map(|diagnoses| {
        let counted = diagnoses.iter().filter(|one| !matches!(one.health, Health::Absent(_)));
        let events: Vec<_> = counted.map(|one| one.event).collect();
        let counters = adapter.counters_of(&events).unwrap_or_default();
        let placed = |(position, &one)| (one, counters.get(position).copied());
        diagnoses.iter().enumerate().map(placed).collect::<Vec<Placed>>()
    });
    let mut findings = vec![match general.first() {
        Some((first, _)) => {
            let at_once = format!("{} × {} at once", general.len(), first.name);
            Subject::Groups.is(if general.len() > 1 {
                State::Works(at_once)
            } else {
                State::Failed(at_once)
            })
        }
        None => {
            let why = if HAS_ASSEMBLY {
                "other events may hold them"
            } else {
                "this architecture has no workloads"
            };
            Subject::GeneralCounters.is(State::Failed(format!("None could be examined; {why}")))
        }
    }];
    for (subject, group) in [(Subject::GeneralCounters, general), (Subject::FixedCounters, fixed)] {
        findings.extend(of_group(&group, is_guest).into_iter().map(|state| subject.is(state)));
    }
    findings
}

/// One result for each broken counter, or else one for them all.
fn of_group(group: &[Placed], is_guest: bool) -> Vec<State> {
    let name = |position: usize| match group[position] {
        (_, Some(counter)) => counter.to_string(),
        (Diagnosis { fixed: Some(_), name, .. }, None) => format!("the counter of {name}"),
        _ => format!("counter {} of the {} in a full group", position + 1, group.len()),
    };
    let (mut broken, mut working, mut unexamined) = (Vec::new(), Vec::new(), Vec::new());
    for (position, (diagnosis, counter)) in group.iter().enumerate() {
        let intended = diagnosis.fixed.map_or_else(|| name(position), |fixed| fixed.to_string());
        let mut skip = |why: &str| unexamined.push(format!("{intended} {why}"));
        let is_displaced = diagnosis.fixed.zip(*counter).is_some_and(|(own, given)| own != given);
        match diagnosis.health {
            _ if is_displaced => skip("is in use or is not offered"),
            Health::Healthy(_) => working.push(name(position)),
            // KVM also offers a guest the counters that its host has pinned.
            Health::Faulty(Fault::Stuck) if is_guest => {
                broken.push(Warning::StuckInGuest(name(position)))
            }
            Health::Faulty(fault) => {
                let other = match fault {
                    Fault::Leaks(other) | Fault::ReadsAs(other) => Some(name(other)),
                    _ => None,
                };
                broken.push(Warning::Broken { counter: name(position), fault, other });
            }
            Health::Absent(Absence::NotCounted) => skip("is in use"),
            Health::Absent(absence) => skip(&format!("is {absence}")),
            Health::NoReference => skip("has nothing to be compared with"),
            Health::Disturbed => skip("was disturbed in every attempt"),
            Health::OffVirtualTsc => skip("is off the TSC, which a hypervisor may scale"),
        }
    }
    if !broken.is_empty() || group.is_empty() {
        return broken.into_iter().map(State::Degraded).collect();
    }
    let is_named = group.iter().any(|(diagnosis, at)| diagnosis.fixed.or(*at).is_some());
    let counted = match working.len() {
        0 => "None could be examined".to_owned(),
        _ if is_named => format!("Working: {}", working.join(", ")),
        working => format!("Working: {working} of {}", group.len()),
    };
    let detail = Vec::from_iter([counted].into_iter().chain(unexamined)).join("; ");
    vec![if working.is_empty() { State::Failed(detail) } else { State::Works(detail) }]
}

#[cfg(test)]
mod tests {
    use truecount_core::Counter::{Fixed, General};
    use truecount_core::catalog::Catalog;

    use super::*;

    const SOUND: Health = Health::Healthy(1.0);

    /// Each member is the fixed counter that it is meant for, the one that it got, and its health.
    fn describe(
        members: &[(Option<Counter>, Option<Counter>, Health)],
        is_guest: bool,
    ) -> Vec<String> {
        let event = Catalog::PORTABLE.event("cycles").unwrap();
        let placed =
            |&(fixed, at, health)| (Diagnosis { name: "cycles", event, fixed, health }, at);
        let states = of_group(&Vec::from_iter(members.iter().map(placed)), is_guest);
        let findings = states.into_iter().map(|state| Subject::GeneralCounters.is(state));
        findings.map(|finding| format!("{} {}", finding.works(), finding.detail())).collect()
    }

    #[test]
    fn a_broken_counter_is_named_by_the_kernels_number_or_else_by_its_position() {
        let leaks = Health::Faulty(Fault::Leaks(1));
        let named = [(None, Some(General(1)), leaks), (None, Some(General(2)), SOUND)];
        assert_eq!(describe(&named, false), ["false pmc1 leaks into pmc2"]);
        let unnamed = [(None, None, SOUND), (None, None, Health::Faulty(Fault::Double))];
        assert_eq!(
            describe(&unnamed, false),
            ["false counter 2 of the 2 in a full group counts double"]
        );
    }

    #[test]
    fn a_fixed_counter_that_is_in_use_gets_no_verdict() {
        for health in [SOUND, Health::Faulty(Fault::Double)] {
            let group = [
                (Some(Fixed(0)), Some(Fixed(0)), SOUND),
                (Some(Fixed(1)), Some(General(0)), health),
            ];
            assert_eq!(
                describe(&group, false),
                ["true Working: fixed0; fixed1 is in use or is not offered"]
            );
        }
    }

    #[test]
    fn in_a_guest_the_host_may_hold_a_counter_that_is_stuck() {
        let group = [(None, Some(General(3)), Health::Faulty(Fault::Stuck))];
        assert_eq!(describe(&group, false), ["false pmc3 is stuck: it does not advance"]);
        assert_eq!(describe(&group, true), ["false pmc3 is stuck, or the host holds it"]);
    }
}
