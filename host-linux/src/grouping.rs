//! Puts events into groups, keeping each metric's together.

use std::cmp::Reverse;

use truecount_core::schedule::{self, Assignment};

use crate::Plan;

/// A read of a group is limited to 16 KiB.
const MAX_GROUP: usize = 256;

impl Plan {
    /// `together` holds each metric's events. On a PMU whose number of counters only the kernel
    /// knows, `by_metric` asks for groups that keep each metric together, and not one for all.
    pub(crate) fn wanted_groups(&self, together: &[&[usize]], by_metric: bool) -> Vec<Vec<usize>> {
        let Self { events, braces, .. } = self;
        let is_braced = |event: &usize| braces.iter().any(|group| group.contains(event));
        let (mut remaining, mut free): (Vec<usize>, Vec<usize>) = (0..events.len())
            .filter(|&event| events[event].absence.is_none())
            .partition(|&event| events[event].takes_a_counter());
        let mut groups = braces.clone();
        // What needs no counter stays out of multiplexed groups, so that it is never scaled.
        free.retain(|event| !is_braced(event));
        groups.extend(free.chunks(MAX_GROUP).map(<[usize]>::to_vec));

        while let Some(pmus) = remaining.first().map(|&event| &events[event].pmus) {
            let mut members: Vec<usize>;
            (members, remaining) = remaining
                .into_iter()
                .partition(|&event| events[event].pmus.shares_groups_with(pmus));
            let on_this_pmu = |set: &&[usize]| {
                set.iter().copied().filter(|event| members.contains(event)).collect()
            };
            let mut sets: Vec<Vec<usize>> = together.iter().map(on_this_pmu).collect();
            sets.retain(|set| !set.is_empty() && !braces.iter().any(|group| holds(group, set)));
            members.retain(|event| !is_braced(event) || sets.iter().any(|set| set.contains(event)));
            // Pinning one event must not pin its neighbours.
            let stands_alone = |event: &mut usize| {
                let modifiers = events[*event].event.modifiers;
                modifiers.pinned() || modifiers.exclusive()
            };
            groups.extend(members.extract_if(.., stands_alone).map(|event| vec![event]));
            sets.iter_mut().for_each(|set| set.retain(|event| members.contains(event)));
            let scheduled = self.scheduled(&members, &sets, by_metric);
            sets.retain(|_| by_metric);
            groups.extend(scheduled.unwrap_or_else(|| unscheduled(members, sets)));
        }
        groups
    }

    /// The scheduler's groups, where the catalog knows the counters.
    fn scheduled(
        &self,
        members: &[usize],
        sets: &[Vec<usize>],
        by_metric: bool,
    ) -> Option<Vec<Vec<usize>>> {
        let first = &self.events[*members.first()?];
        if !first.event.is_hardware() || self.catalog(first).counters().is_empty() {
            return None;
        }
        let scheduler = match self.catalog(first).arm_core().filter(|_| !self.is_assumed()) {
            None => self.scheduler(first),
            Some(_) if !by_metric && self.options.avoided.is_empty() => return None,
            Some(_) => {
                let wanted = members.len() + self.options.avoided.len();
                self.scheduler_for(&self.with_real_counters(first, wanted))
            }
        };
        let events = Vec::from_iter(members.iter().map(|&event| self.events[event].event));
        let among_members = |event| members.iter().position(|member| member == event);
        let sets: Vec<Vec<usize>> =
            sets.iter().map(|set| set.iter().filter_map(among_members).collect()).collect();
        let sets = Vec::from_iter(sets.iter().map(Vec::as_slice));
        let mut assignments =
            vec![Assignment::default(); schedule::Plan::assignments_needed(events.len(), &sets)];
        let schedule = scheduler.plan(&events, &sets, &mut assignments).ok()?;
        let assigned =
            |group: &[Assignment]| group.iter().filter_map(|it| Some(members[it.event?])).collect();
        let mut groups: Vec<Vec<usize>> = schedule.groups().map(assigned).collect();
        // The kernel may know a way where the catalog knows none.
        let left_out =
            members.iter().filter(|event| !groups.iter().any(|group| group.contains(event)));
        groups.extend(Vec::from_iter(left_out.map(|&event| vec![event])));
        Some(groups)
    }
}

/// A group for each set that no larger one holds, and one for the other members.
fn unscheduled(mut members: Vec<usize>, mut sets: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    sets.sort_by_key(|set| Reverse(set.len()));
    for set in sets {
        if !groups.iter().any(|group| holds(group, &set)) {
            members.retain(|member| !set.contains(member));
            groups.push(set);
        }
    }
    groups.push(members);
    groups
}

fn holds(group: &[usize], set: &[usize]) -> bool {
    set.iter().all(|event| group.contains(event))
}

#[cfg(test)]
mod tests {
    use truecount_core::Counter;
    use truecount_import::Sources;

    use crate::plan::watchdogs_counter;
    use crate::{Machine, Request};

    fn on_haswell(request: Request<'_>) -> Vec<Vec<usize>> {
        let sources = Sources::built_in(Some("haswell")).unwrap();
        let machine = Machine::of_cores(sources.cores());
        let mut groups = request.on(&machine, &sources).plan().unwrap().groups;
        groups.iter_mut().for_each(|group| group.sort_unstable());
        groups.sort();
        groups
    }

    #[test]
    fn the_watchdogs_counter_is_left_free() {
        let counter = |cpu| watchdogs_counter(&Sources::built_in(Some(cpu)).unwrap().cores()[0]);
        assert_eq!(counter("haswell"), Counter::Fixed(1).into());
        assert_eq!(counter("amdzen4").len(), 1);
        let five = Request::default().events("cycles,rc4,rc5,r1c2,r10e");
        assert_eq!(on_haswell(five.clone()).len(), 1);
        assert_eq!(on_haswell(five.avoid(counter("haswell"))).len(), 2);
    }

    #[test]
    fn braces_pinned_events_and_software_events_keep_to_themselves() {
        let request = Request::default().events("{rc4,faults},rc5:D,task-clock,r10e,cs,r1c2");
        assert_eq!(on_haswell(request), [vec![0, 1], vec![2], vec![3, 5], vec![4, 6]]);
    }

    #[test]
    fn an_event_that_two_full_metrics_need_is_in_the_group_of_each() {
        let request = Request::default().events("rc4").formula("a", "branches + rc5 + r1c2 + r10e");
        let request = request.formula("b", "rc4 + r185 + r108 + r149");
        assert_eq!(on_haswell(request), [[0, 1, 2, 3], [0, 4, 5, 6]]);
    }
}
