//! Packs many events into few groups, keeping each metric's events together.

use core::ops::Range;

use super::constraint::{SLOTS_CODE, SLOTS_COUNTER};
use super::matching::MAX_EVENTS;
use super::{Placement, ScheduleError, Scheduler};
use crate::CounterSet;
use crate::event::Event;

/// One event's assignment in one group of a [`Plan`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Assignment {
    /// The event's index in the list that was planned. `None` is a `slots` event that was added to
    /// lead top-down events, and takes their modifiers.
    pub event: Option<usize>,
    /// Its counter and encoding.
    pub placement: Placement,
    group: usize,
}

/// Groups of events, each of which fits on the counters. An event may be in several.
#[derive(Clone, Copy, Debug)]
pub struct Plan<'a> {
    assignments: &'a [Assignment],
}

impl<'a> Plan<'a> {
    /// A number of assignments that is always enough for [`Scheduler::plan`].
    pub fn assignments_needed(events: usize, together: &[&[usize]]) -> usize {
        // Each event alone and each set could open a group, and each group could need a leader.
        2 * events + together.iter().map(|set| set.len() + 1).sum::<usize>()
    }

    /// The groups. In one with top-down events, `slots` comes first.
    pub fn groups(&self) -> impl Iterator<Item = &'a [Assignment]> + use<'a> {
        groups(self.assignments)
    }
}

fn groups(assignments: &[Assignment]) -> impl Iterator<Item = &[Assignment]> {
    assignments.chunk_by(|left, right| left.group == right.group)
}

fn contains(group: &[Assignment], event: usize) -> bool {
    group.iter().any(|assignment| assignment.event == Some(event))
}

impl Scheduler {
    /// Packs events into groups. Each set in `together` lists the positions of one metric's
    /// events; they get one group if any can hold them, and share it with other sets.
    ///
    /// An event that cannot be scheduled even alone is left out, and [`Self::counters_for`] says
    /// why. The only error is that `assignments` is too short.
    pub fn plan<'a>(
        &self,
        events: &[Event],
        together: &[&[usize]],
        assignments: &'a mut [Assignment],
    ) -> Result<Plan<'a>, ScheduleError> {
        let mut planner = Planner { scheduler: self, events, table: assignments, used: 0 };
        let no_room =
            ScheduleError::NoRoom { needed: Plan::assignments_needed(events.len(), together) };
        planner.assign_all(together).ok_or(no_room)?;
        Ok(Plan { assignments: planner.table.get(..planner.used).unwrap_or_default() })
    }
}

/// Only this many of the newest groups take more events, which keeps planning time linear. No
/// vendor's whole catalog needs more.
const OPEN_GROUPS: usize = 512;

/// Indices of events. One more than a group can hold is enough to show that a set does not fit.
type Members = heapless::Vec<usize, { MAX_EVENTS + 1 }>;

/// The assignments so far, sorted by group. Its methods return `None` when the table is full.
struct Planner<'a, 't> {
    scheduler: &'a Scheduler,
    events: &'a [Event],
    table: &'t mut [Assignment],
    used: usize,
}

impl Planner<'_, '_> {
    fn assign_all(&mut self, together: &[&[usize]]) -> Option<()> {
        // Large sets go first, so that small ones fill the gaps or reuse the large ones' events.
        let mut below = usize::MAX;
        while let Some(size) = together.iter().map(|set| set.len()).filter(|&n| n < below).max() {
            for set in together.iter().filter(|set| set.len() == size) {
                self.assign_set(set)?;
            }
            below = size;
        }
        // Then single events follow, the most constrained first.
        for choices in 1..=self.scheduler.available.len() {
            for event in 0..self.events.len() {
                if self.choices(event).len() == choices
                    && !contains(self.table.get(..self.used)?, event)
                {
                    self.assign_together(&[event])?;
                }
            }
        }
        self.finish_groups()
    }

    /// The counters that the event can use alone.
    fn choices(&self, event: usize) -> CounterSet {
        let counters = self.events.get(event).map(|event| self.scheduler.counters_for(event));
        counters.and_then(Result::ok).unwrap_or_default()
    }

    fn assign_set(&mut self, set: &[usize]) -> Option<()> {
        let mut members = Members::new();
        for &event in set.iter().filter(|&&event| !self.choices(event).is_empty()) {
            if !members.contains(&event) && members.push(event).is_err() {
                break;
            }
        }
        if !self.fits(&[], &members) {
            // The set will be split, but top-down events are only meaningful together.
            members.retain(|&event| self.choices(event) == SLOTS_COUNTER.into());
        }
        self.assign_together(&members)
    }

    /// Adds the members to the group that lacks the fewest and has room, or to a new one.
    fn assign_together(&mut self, members: &[usize]) -> Option<()> {
        let missing_from = |group: &[Assignment]| -> Members {
            let missing = members.iter().copied().filter(|&event| !contains(group, event));
            missing.take(MAX_EVENTS + 1).collect()
        };
        let mut best: Option<(Range<usize>, usize)> = None;
        let table = self.table.get(..self.used)?;
        let group_count = table.last().map_or(0, |entry| entry.group + 1);
        let mut start = table.partition_point(|entry| entry.group + OPEN_GROUPS < group_count);
        for group in groups(table.get(start..)?) {
            let missing = missing_from(group);
            if missing.is_empty() {
                return Some(());
            }
            let better = best.as_ref().is_none_or(|&(_, fewest)| missing.len() < fewest);
            if better && self.fits(group, &missing) {
                best = Some((start..start + group.len(), missing.len()));
            }
            start += group.len();
        }

        let range = match best {
            Some((range, _)) => range,
            None if self.fits(&[], members) => self.used..self.used,
            None => return Some(()),
        };
        let existing = self.table.get(range.clone())?;
        let group = existing.first().map_or(group_count, |entry| entry.group);
        for (offset, event) in missing_from(existing).into_iter().enumerate() {
            let entry = Assignment { event: Some(event), group, ..Assignment::default() };
            self.insert(range.end + offset, entry)?;
        }
        Some(())
    }

    fn fits(&self, group: &[Assignment], added: &[usize]) -> bool {
        let event_at = |at: usize| match at.checked_sub(group.len()) {
            Some(past) => self.events.get(*added.get(past)?),
            None => self.events.get(group.get(at)?.event?),
        };
        self.scheduler.place_each(group.len() + added.len(), &event_at, &mut |_, _| {}).is_ok()
    }

    fn insert(&mut self, at: usize, entry: Assignment) -> Option<()> {
        let moved = self.table.get_mut(at..=self.used)?;
        moved.iter_mut().fold(entry, |carried, next| core::mem::replace(next, carried));
        self.used += 1;
        Some(())
    }

    /// Computes each group's placements, and makes `slots` the leader of those that need it.
    fn finish_groups(&mut self) -> Option<()> {
        let mut start = 0;
        while start < self.used {
            let length = groups(self.table.get(start..self.used)?).next()?.len();
            let group = self.table.get_mut(start..start + length)?;
            let members: Members = group.iter().filter_map(|s| s.event).take(MAX_EVENTS).collect();
            let event_at = |at: usize| self.events.get(*members.get(at)?);
            let mut emit = |at: usize, placement| {
                group.get_mut(at).into_iter().for_each(|entry| entry.placement = placement);
            };
            self.scheduler.place_each(length, &event_at, &mut emit).ok()?;

            let shares = group.iter().find(|entry| entry.placement.slot_share.is_some()).copied();
            let is_slots = |p: Placement| p.counter == SLOTS_COUNTER && p.slot_share.is_none();
            if let Some(slots) = group.iter().position(|entry| is_slots(entry.placement)) {
                group.get_mut(..=slots)?.rotate_right(1);
            } else if let Some(share) = shares {
                let placement =
                    Placement { config: SLOTS_CODE, slot_share: None, ..share.placement };
                self.insert(start, Assignment { event: None, placement, ..share })?;
                start += 1;
            }
            start += length;
        }
        Some(())
    }
}
