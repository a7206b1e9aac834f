//! A plan's groups, open on a target.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use nix::errno::Errno;
use truecount_core::event::{Code, Event, Ring, Software};
use truecount_core::{Absence, Count};

use crate::event::Pmus;
use crate::execs::{ExecWatch, Execs, kernel_drops_counters};
use crate::group::{Group, OpenTarget, Reading, Subject, errno};
use crate::obstacle::{Policy, Privilege};
use crate::probe::absence_after;
use crate::target::Scope;
use crate::{Error, Obstacle, Plan, Pmu, ResolvedEvent, Target};

/// Open counters. Each [`update`](Self::update) closes an interval. For the calling thread or
/// for CPUs, that allocates nothing.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    groups: Vec<OpenGroup>,
    clocks: Vec<CoreTypeClock>,
    /// For each event of the plan, why it has no counter.
    pub absences: Vec<Option<Absence>>,
    pub watch: Option<ExecWatch>,
    /// Whether the counters follow children, and the watch does not.
    pub has_unwatched_children: bool,
    /// What the tasks' execs have done to the counters, as of the last update.
    pub execs: Execs,
    /// Of all the machine's threads, those that this user may not count.
    pub forbidden_threads: BTreeSet<u32>,
    /// Whether they have been stopped, and not started again.
    pub is_stopped: bool,
}

/// What one counter saw in the last interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    /// The position of its event in the plan.
    pub event: usize,
    /// The position of its group in the plan.
    pub group: usize,
    /// Where it counts.
    pub scope: Scope,
    /// Its count and times.
    pub reading: Reading,
}

impl Interval {
    /// Adds its reading to the sum of other scopes' readings for the same interval.
    ///
    /// As in perf, each scope is scaled by its own share of the time: a busy CPU whose counters
    /// are contended must not be judged by an idle one's. The sum's `counted` is set to give that.
    pub fn added_to(&self, others: Reading) -> Reading {
        let mut sum = others + self.reading;
        let estimates = [others, self.reading].map(|reading| reading.count().value());
        if let (Count::Scaled { enabled, running, .. }, [Ok(one), Ok(other)]) =
            (sum.count(), estimates)
        {
            let share = running as f64 / enabled as f64;
            sum.counted = ((one as f64 + other as f64) * share).round() as u64;
        }
        sum
    }
}

/// One group on one instance of its PMU, in one scope.
#[derive(Debug)]
struct OpenGroup {
    group: Group,
    starts_on_exec: bool,
    /// Whether it follows a task on one CPU only. Its time on other CPUs must not be scaled for.
    is_confined: bool,
    clock: Option<usize>,
    /// For how long the kernel wanted it and it was on no counter, as of its last reading.
    time_off: u64,
    totals: Vec<Reading>,
    intervals: Vec<Interval>,
}

impl OpenGroup {
    /// Whether it is for another core type than the one that the thread stayed on.
    fn is_idle_during(&self, stay: Option<(usize, u64)>) -> bool {
        self.clock.zip(stay).is_some_and(|(own, (stayed, _))| own != stayed)
    }
}

/// How long a task has run on one core type.
///
/// The kernel's "enabled" time includes the time on other types, and scaling by it would make up
/// work that this type never did. An idle event on each of its CPUs tells the true time.
#[derive(Debug)]
struct CoreTypeClock {
    pmu: Arc<Pmu>,
    scope: Scope,
    starts_on_exec: bool,
    cpus: Vec<Group>,
    nanoseconds: u64,
}

impl Counters {
    /// Opens the plan's groups at these positions, or else all, stopped. `command` is the process
    /// of a held command.
    pub fn open(
        plan: &Plan,
        groups: Option<&[usize]>,
        command: Option<u32>,
    ) -> Result<Self, Error> {
        let absences = plan.events().iter().map(ResolvedEvent::absence).collect();
        let mut counters = Self { absences, ..Self::default() };
        for group in
            (0..plan.groups.len()).filter(|group| groups.is_none_or(|it| it.contains(group)))
        {
            let leader = &plan.events()[plan.groups()[group][0]];
            for instance in 0..leader.instances() {
                counters.open_instance(plan, group, instance, command)?;
            }
        }
        Ok(counters)
    }

    /// Takes over another scope's counters of the same plan.
    pub fn append(&mut self, mut other: Self) {
        let clocks = other.groups.iter_mut().filter_map(|open| open.clock.as_mut());
        clocks.for_each(|clock| *clock += self.clocks.len());
        self.groups.append(&mut other.groups);
        self.clocks.append(&mut other.clocks);
        self.absences.iter_mut().zip(other.absences).for_each(|(why, new)| *why = why.or(new));
    }

    /// Watches the counted tasks for an exec that drops their counters. Their children are watched
    /// only if the machine has at most `max_cpus`.
    pub fn watch_execs(&mut self, plan: &Plan, max_cpus: usize) {
        let tasks =
            self.intervals().filter_map(|it| it.scope.thread).sorted().dedup().collect_vec();
        if tasks.is_empty() || !kernel_drops_counters() {
            return;
        }
        let (cpus, inherit) = (plan.machine.online(), !plan.options.no_inherit);
        self.has_unwatched_children = inherit && cpus.len() > max_cpus;
        let watch = ExecWatch::open(&tasks, inherit && !self.has_unwatched_children, cpus);
        self.watch = watch.and_then(ExecWatch::drained_in_background).ok();
        self.execs.has_gaps = self.watch.is_none();
    }

    fn open_instance(
        &mut self,
        plan: &Plan,
        group: usize,
        instance: usize,
        command: Option<u32>,
    ) -> Result<(), Error> {
        let members = &plan.groups()[group];
        let leader = &plan.events()[members[0]];
        let for_kernel = |&member: &usize| plan.events()[member].for_kernel(instance);
        let events: Vec<Event> = members.iter().map(for_kernel).collect();
        for (scope, target) in plan.options.open_targets(leader.instance_pmu(instance), command) {
            let interval = |&event| Interval { event, group, scope, reading: Reading::default() };
            let opened = open_whole(&events, target).and_then(|opened| {
                Ok(OpenGroup {
                    group: opened,
                    starts_on_exec: target.on_exec,
                    is_confined: target.cpu != scope.cpu,
                    clock: self.clock_for(&leader.pmus, scope, target)?,
                    time_off: 0,
                    totals: vec![Reading::default(); members.len()],
                    intervals: members.iter().map(interval).collect(),
                })
            });
            let error = match opened.map(|open| self.groups.push(open)) {
                Err(error) if !has_ended(target, &error) => error,
                _ => continue,
            };
            // Each thread has its own sample, so no sum lacks it.
            if plan.options.is_every_thread
                && absence_after(&error) == Absence::NotPermitted
                && let Some(thread) = scope.thread
            {
                self.forbidden_threads.insert(thread);
                continue;
            }
            // The event itself opened during planning, so ENOENT here is about the cgroup.
            if scope.cgroup.is_some() && errno(&error) == Errno::ENOENT {
                return Err(Error::Blocked(Obstacle::InactiveCgroup));
            }
            let foreign = matches!(plan.target(), Target::Processes(_) | Target::Threads(_));
            let privilege = events.iter().map(|event| Privilege::needed(event, target)).min();
            let privilege = privilege.unwrap_or(Privilege::User);
            if let Some(obstacle) = Policy::now().explain(&error, privilege, foreign) {
                return Err(Error::Blocked(obstacle));
            }
            // A sum that lacks one CPU or thread would look like the total, so there is no count.
            members.iter().for_each(|&member| self.absences[member] = Some(absence_after(&error)));
        }
        Ok(())
    }

    fn clock_for(
        &mut self,
        pmus: &Pmus,
        scope: Scope,
        target: OpenTarget<'_>,
    ) -> io::Result<Option<usize>> {
        let (Pmus::CoreType(pmu), None) = (pmus, target.cpu) else { return Ok(None) };
        let known = self.clocks.iter().position(|clock| clock.scope == scope && clock.pmu == *pmu);
        if known.is_some() {
            return Ok(known);
        }
        let idle = [Event::new(Code::Software(Software::Dummy)).in_ring(Ring::User)];
        let cpus = pmu.cpus().into_iter().flat_map(|cpus| cpus.iter());
        let cpus = cpus.map(|cpu| Group::open_at(&idle, OpenTarget { cpu: Some(cpu), ..target }));
        self.clocks.push(CoreTypeClock {
            pmu: Arc::clone(pmu),
            scope,
            starts_on_exec: target.on_exec,
            cpus: cpus.collect::<io::Result<_>>()?,
            nanoseconds: 0,
        });
        Ok(Some(self.clocks.len() - 1))
    }

    /// Starts counting, but for what starts by itself at a command's `exec`.
    pub fn start(&mut self) -> io::Result<()> {
        self.is_stopped = false;
        // Clocks start last, stop first and are read first, so that a group that is never
        // multiplexed never seems to have missed any of their time.
        let groups = self.groups.iter_mut().filter(|open| !open.starts_on_exec);
        let clocks = self.clocks.iter_mut().filter(|clock| !clock.starts_on_exec);
        let groups = groups.map(|open| &mut open.group);
        groups.chain(clocks.flat_map(|clock| &mut clock.cpus)).try_for_each(Group::start)
    }

    /// Stops counting. The command has had its `exec` by then, so the next start is of every group.
    pub fn stop(&mut self) -> io::Result<()> {
        let clocks = self.clocks.iter_mut().flat_map(|clock| &mut clock.cpus);
        clocks
            .chain(self.groups.iter_mut().map(|open| &mut open.group))
            .try_for_each(Group::stop)?;
        self.groups.iter_mut().for_each(|open| open.starts_on_exec = false);
        self.clocks.iter_mut().for_each(|clock| clock.starts_on_exec = false);
        self.update_execs();
        self.is_stopped = true;
        Ok(())
    }

    /// A drop while the counters are stopped takes nothing from them, unless they start again.
    fn update_execs(&mut self) {
        if let Some(watch) = self.watch.as_ref().filter(|_| !self.is_stopped) {
            self.execs = watch.execs();
        }
    }

    /// Reads every counter. The [intervals](Self::intervals) are then those since the last update.
    pub fn update(&mut self) -> io::Result<()> {
        let stay = self.stay();
        if let Some((clock, nanoseconds)) = stay {
            self.clocks[clock].nanoseconds += nanoseconds;
        }
        for clock in self.clocks.iter_mut().filter(|_| stay.is_none()) {
            let times = clock.cpus.iter_mut().map(|cpu| Ok(cpu.read()?[0].running));
            clock.nanoseconds = times.sum::<io::Result<u64>>()?;
        }
        for open in &mut self.groups {
            if open.is_idle_during(stay) {
                open.intervals.iter_mut().for_each(|it| it.reading = Reading::default());
                continue;
            }
            let on_this_type = open.clock.map(|clock| self.clocks[clock].nanoseconds);
            let own_time = on_this_type.or(open.is_confined.then_some(0));
            let counters = open.totals.iter_mut().zip(&mut open.intervals);
            for (mut now, (total, interval)) in open.group.read()?.iter().copied().zip(counters) {
                open.time_off = now.enabled.saturating_sub(now.running);
                now.enabled = own_time.map_or(now.enabled, |time| time.max(now.running));
                interval.reading = now - *total;
                *total = now;
            }
            // What it counted until then, or what other CPUs count, would look like the total.
            if open.group.is_evicted {
                open.intervals
                    .iter()
                    .for_each(|it| self.absences[it.event] = Some(Absence::NoCounter));
            }
        }
        self.update_execs();
        Ok(())
    }

    /// The group, with its events' positions in the plan, if there is just one and the kernel's
    /// times for it need no correction.
    pub fn only_group(&self) -> Option<(impl Iterator<Item = usize>, &Group)> {
        let [open @ OpenGroup { clock: None, is_confined: false, .. }] = &self.groups[..] else {
            return None;
        };
        Some((open.intervals.iter().map(|interval| interval.event), &open.group))
    }

    /// Shortens each of the [intervals](Self::intervals) by a part that has been reported already.
    pub fn deduct(&mut self, parts: impl Iterator<Item = Reading>) {
        let intervals = self.groups.iter_mut().flat_map(|open| &mut open.intervals);
        intervals
            .zip(parts)
            .for_each(|(interval, part)| interval.reading = interval.reading - part);
    }

    /// On a hybrid, the clock of the core type that the thread has not left since the last update,
    /// and for how long it has run. A group that has been on its counters throughout proves that
    /// from its registers, and then no clock and no other type's group needs a system call.
    fn stay(&self) -> Option<(usize, u64)> {
        self.groups.iter().find_map(|open| {
            let (clock, now) = (open.clock?, open.group.leader_in_user_space()?);
            let has_stayed = now.enabled.saturating_sub(now.running) == open.time_off;
            has_stayed.then(|| (clock, now.running.saturating_sub(open.totals[0].running)))
        })
    }

    /// For how long the first task that has a counter has run, with the tasks that inherited it.
    pub fn time_of_first_task(&mut self) -> Option<Duration> {
        let open = self.groups.iter_mut().find(|open| open.intervals[0].scope.thread.is_some())?;
        Some(Duration::from_nanos(open.group.read().ok()?[0].enabled))
    }

    /// Each counter's last interval. The order is the same after every update.
    pub fn intervals(&self) -> impl Iterator<Item = &Interval> {
        self.groups.iter().flat_map(|open| &open.intervals)
    }

    /// An event's count in the last interval, over the whole target, from the first of its groups.
    pub fn count(&self, event: usize) -> Count {
        let mut own = self.intervals().filter(|interval| interval.event == event).peekable();
        let group = own.peek().map(|first| first.group);
        let dropped =
            self.intervals().any(|it| it.event == event && self.execs.has_dropped(it.scope));
        let in_group = own.filter(|interval| Some(interval.group) == group);
        let reading = in_group.fold(Reading::default(), |sum, interval| interval.added_to(sum));
        let absence = self.absences[event].or(dropped.then_some(Absence::Dropped));
        absence.map_or(reading.count(), Count::Absent)
    }

    /// Whether the counters would be read from their registers at this moment.
    pub fn reads_in_user_space(&self) -> bool {
        let stay = self.stay();
        let is_free =
            |open: &OpenGroup| open.is_idle_during(stay) || open.group.reads_in_user_space();
        let reads_no_clock = self.clocks.is_empty() || stay.is_some();
        reads_no_clock && self.groups.iter().all(is_free) && !self.groups.is_empty()
    }
}

/// A thread may end after it was listed (ESRCH), or after its group's leader was opened (ENODEV).
fn has_ended(target: OpenTarget<'_>, error: &io::Error) -> bool {
    matches!((target.subject, errno(error)), (Subject::Task(_), Errno::ESRCH | Errno::ENODEV))
}

/// A child that is forked while a group is being opened inherits only part of it, and the group
/// cannot be read for as long as that child lives. Opening it again leaves the child out.
fn open_whole(events: &[Event], target: OpenTarget<'_>) -> io::Result<Group> {
    if matches!(target.subject, Subject::ThisThread) {
        return Group::open(events);
    }
    let mut group = Group::open_at(events, target)?;
    if target.inherit && !target.on_exec && events.len() > 1 && group.read().is_err() {
        group = Group::open_at(events, target)?;
    }
    Ok(group)
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::cpus::Pinned;
    use crate::{Cpus, Machine};

    /// An event that is tied to one CPU behaves as one of a hybrid PMU does: it is enabled
    /// wherever the thread runs, and counts only there.
    #[test]
    fn time_on_another_core_type_is_not_scaled_up() {
        let cpus: Vec<u32> = Cpus::allowed().unwrap().iter().collect();
        let clock = [Event::new(Code::Software(Software::TaskClock)).in_ring(Ring::User)];
        let on_first =
            || Group::open_at(&clock, OpenTarget { cpu: Some(cpus[0]), ..OpenTarget::default() });
        let (Ok(group), &[first, second, ..]) = (on_first(), &cpus[..]) else {
            return crate::skip("this needs two CPUs, and permission to count");
        };
        let (_sysfs, machine) = Machine::made_up(&["big/type=4", &format!("big/cpus={first}")]);
        let pmus = Pmus::CoreType(Arc::clone(&machine.pmus[0]));

        let (scope, reading) = Default::default();
        let mut counters = Counters { absences: vec![None], ..Counters::default() };
        let clock = counters.clock_for(&pmus, scope, OpenTarget::default()).unwrap();
        let intervals = vec![Interval { event: 0, group: 0, scope, reading }];
        counters.groups.push(OpenGroup {
            group,
            starts_on_exec: false,
            is_confined: false,
            clock,
            time_off: 0,
            totals: vec![reading],
            intervals,
        });
        counters.start().unwrap();
        for cpu in [first, second] {
            let (_pinned, start) = (Pinned::to(cpu).unwrap(), Instant::now());
            while start.elapsed() < Duration::from_millis(5) {}
        }
        counters.stop().unwrap();
        counters.update().unwrap();

        let by_the_kernels_times = counters.groups[0].group.read().unwrap()[0].count();
        let Count::Scaled { counted, .. } = by_the_kernels_times else {
            panic!("{by_the_kernels_times:?}")
        };
        assert_eq!(counters.count(0), Count::Measured(counted));
    }

    #[test]
    fn a_pinned_group_that_was_evicted_has_no_count() {
        let plan = crate::Request::default().events("page-faults:uD").plan().unwrap();
        let mut counters = Counters::open(&plan, None, None).unwrap();
        if counters.groups.is_empty() {
            return crate::skip("this user may not count");
        }
        counters.start().unwrap();
        counters.update().unwrap();
        assert!(counters.count(0).value().is_ok());
        counters.groups[0].group.evict();
        counters.update().unwrap();
        assert_eq!(counters.count(0), Count::Absent(Absence::NoCounter));
    }

    #[test]
    fn each_place_is_scaled_by_its_own_share_of_the_time() {
        let sum = |scopes: &[(u64, u64)]| {
            let interval = |&(counted, running)| Interval {
                event: 0,
                group: 0,
                scope: Scope::default(),
                reading: Reading { counted, enabled: 100, running },
            };
            let sum =
                scopes.iter().map(interval).fold(Reading::default(), |sum, it| it.added_to(sum));
            sum.count()
        };
        // Scaling the sums would give 1,600.
        assert_eq!(sum(&[(1000, 25), (0, 100)]).value(), Ok(4000));
        assert_eq!(sum(&[(1000, 25), (0, 100)]).running(), Some(0.625));
        assert_eq!(sum(&[(u64::MAX - 9, 100), (2, 100)]), Count::Measured(u64::MAX - 7));
    }

    #[test]
    fn a_thread_that_ends_while_its_group_is_opened_takes_no_count_with_it() {
        let on = |subject| {
            has_ended(OpenTarget { subject, ..OpenTarget::default() }, &Errno::ENODEV.into())
        };
        assert!(on(Subject::Task(1)));
        assert!(!on(Subject::Everything), "an offline CPU leaves the sum short");
    }
}
