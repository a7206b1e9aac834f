//! A `Meter`'s read for as long as the kernel leaves its counters alone.
//!
//! The kernel writes an event's control page, and so changes its lock, whenever the event leaves
//! or takes a counter, or overflows. Between two reads under one value of the lock, the thread
//! has therefore run throughout with the event on one register. The count is then the difference
//! of the register's values, and the TSC gives the enabled, running and wall-clock times alike.
//!
//! Any other read is a full one, by [`Stat`]. Its interval reaches back to the last full read, so
//! [`FastPath::deduct`] takes out what has been read here since.
#![expect(unsafe_code, reason = "reads counter registers")]

use std::time::{Duration, Instant};

use truecount_core::Count;

use crate::sys::Snapshot;
use crate::user_read::{Register, cycles, forks};
use crate::{Plan, Reading, Stat};

/// No process has forked this often.
const DISARMED: u64 = u64::MAX;

#[derive(Debug)]
pub(crate) struct FastPath {
    /// The members of the meter's one group, or none if it has no fast path.
    members: Vec<Member>,
    /// The [`forks`] of the process that may read the members' registers, or [`DISARMED`].
    armed_in: u64,
    cycles: Values,
    /// A control page, for the rate of the cycles.
    clock: Snapshot,
    /// One moment since the last full read, by the wall clock and in cycles.
    epoch: (Instant, u64),
}

#[derive(Debug)]
struct Member {
    register: Register,
    values: Values,
    /// The position of its event in the plan.
    event: usize,
    /// The listed spec that stands for this event alone.
    spec: Option<Box<str>>,
}

/// What a register held at three reads.
#[derive(Clone, Copy, Debug, Default)]
struct Values {
    at_full_read: u64,
    previous: u64,
    latest: u64,
}

impl Values {
    fn new(value: u64) -> Self {
        Self { at_full_read: value, previous: value, latest: value }
    }

    #[inline]
    fn push(&mut self, value: u64) {
        (self.previous, self.latest) = (self.latest, value);
    }
}

impl Member {
    #[inline]
    fn counted(&self) -> u64 {
        self.register.counted(self.values.previous, self.values.latest)
    }
}

impl FastPath {
    /// It starts disarmed.
    pub fn new(stat: &Stat) -> Self {
        let member = |(event, register)| {
            let spec = spec_of(stat.plan(), event);
            Member { register, values: Values::default(), event, spec }
        };
        let group = stat.counters.only_group().into_iter();
        let members = group.flat_map(|(events, group)| events.zip(group.registers())).map(member);
        Self {
            members: members.collect(),
            armed_in: DISARMED,
            cycles: Values::default(),
            clock: Snapshot::default(),
            epoch: (Instant::now(), 0),
        }
    }

    /// Ends an interval, unless that takes a full read.
    #[inline(always)]
    pub fn read(&mut self) -> bool {
        if self.armed_in != forks() {
            return false;
        }
        // It comes first, so that the members' locks vouch for it too.
        let now = cycles();
        let mut members = self.members.iter_mut();
        while let Some(member) = members.next() {
            // SAFETY: `arm` followed a read in this process, and a `Meter` stays on its thread.
            let Some(value) = (unsafe { member.register.read() }) else {
                let unread = members.len() + 1;
                self.undo(unread);
                return false;
            };
            member.values.push(value);
        }
        self.cycles.push(now);
        true
    }

    /// Takes back a read that did not reach the last `unread` members.
    #[cold]
    fn undo(&mut self, unread: usize) {
        for Member { values, .. } in self.members.iter_mut().rev().skip(unread) {
            values.latest = values.previous;
        }
    }

    /// Makes the interval of a full read begin at the last read here. Call it straight after
    /// the counters' update, and then [`arm`](Self::arm).
    pub fn deduct(&self, stat: &mut Stat) {
        let Values { at_full_read, latest, .. } = self.cycles;
        if self.armed_in == DISARMED || latest == at_full_read {
            return;
        }
        let time = self.clock.nanoseconds_between(at_full_read, latest);
        stat.counters.deduct(self.members.iter().map(|Member { register, values, .. }| Reading {
            counted: register.counted(values.at_full_read, values.latest),
            enabled: time,
            running: time,
        }));
        stat.interval_start = Some(self.latest_instant((Instant::now(), cycles())));
    }

    /// When the last read here was. The cycles drift from the wall clock, and a suspend may reset
    /// them, so it is reckoned from the nearer of the two moments that both clocks have seen.
    fn latest_instant(&self, (now, cycles_now): (Instant, u64)) -> Instant {
        let ((epoch, cycles_then), latest) = (self.epoch, self.cycles.latest);
        let time = |from, to| Duration::from_nanos(self.clock.nanoseconds_between(from, to));
        if latest.wrapping_sub(cycles_then) <= cycles_now.wrapping_sub(latest) {
            epoch + time(cycles_then, latest)
        } else {
            now.checked_sub(time(latest, cycles_now)).unwrap_or(epoch)
        }
    }

    /// Carries on from a full read, if that came from the registers and they are still in place.
    pub fn arm(&mut self, stat: &Stat) {
        self.armed_in = DISARMED;
        let Some(marks) = stat.counters.only_group().and_then(|(_, group)| group.marks()) else {
            return;
        };
        // Only a full read settles a doubt about a 0.
        let zero = Count::Measured(0);
        if self.members.iter().any(|it| stat.last_interval().zeros.check(it.event, zero) != zero) {
            return;
        }
        self.epoch = (Instant::now(), cycles());
        for (member, mark) in self.members.iter_mut().zip(marks) {
            let Some(page) = member.register.follow(mark) else { return };
            member.values = Values::new(mark.counter);
            (self.cycles, self.clock) = (Values::new(mark.cycles), page);
        }
        self.armed_in = forks();
    }

    /// The length of the last interval.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds())
    }

    fn nanoseconds(&self) -> u64 {
        self.clock.nanoseconds_between(self.cycles.previous, self.cycles.latest)
    }

    /// The last interval's count of the event that was listed with exactly this spec.
    #[inline(always)]
    pub fn counted_by_spec(&self, spec: &str) -> Option<u64> {
        self.members.iter().find(|it| it.spec.as_deref() == Some(spec)).map(Member::counted)
    }

    /// The last interval's count of the event at that position in the plan, if it has a counter.
    #[inline]
    pub fn counted(&self, event: usize) -> Option<u64> {
        self.members.iter().find(|it| it.event == event).map(Member::counted)
    }

    /// Likewise, with its times.
    pub fn reading(&self, event: usize) -> Option<Reading> {
        // A coarse clock may not have ticked, and a time of 0 would say that the event never ran.
        let time = self.nanoseconds().max(1);
        Some(Reading { counted: self.counted(event)?, enabled: time, running: time })
    }
}

fn spec_of(plan: &Plan, event: usize) -> Option<Box<str>> {
    let alone = event..event + 1;
    let spec = &plan.listed.iter().find(|listed| listed.events == alone)?.spec;
    (plan.listed_as(spec)?.events == alone).then(|| spec.as_str().into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Request;

    #[test]
    fn the_wall_clock_of_a_read_is_reckoned_from_the_nearer_moment() {
        let mut path = FastPath::new(&Stat::new(Request::default().plan().unwrap()));
        let epoch = Instant::now();
        // A cycle is said to take 2 ns, but by the wall clock 1,000 of them take 2,100.
        (path.clock.time_mult, path.epoch) = (2, (epoch, 5000));
        let mut nanoseconds = |latest, cycles_now| {
            path.cycles.latest = latest;
            let now = epoch + Duration::from_nanos(2100);
            (path.latest_instant((now, cycles_now)) - epoch).as_nanos()
        };
        assert_eq!(nanoseconds(5010, 6000), 20);
        assert_eq!(nanoseconds(5990, 6000), 2080);
        assert_eq!(nanoseconds(5990, 7), 1980, "a suspend has reset the cycles");
    }
}
