//! Core's traits over perf_event, so that the checks run on Linux.

use std::time::Duration;
use std::{io, thread};

use nix::sys::resource::{Usage, UsageWho, getrusage};
use truecount_core::adapter::{self, Disturbances, Threads, Tracer};
use truecount_core::catalog::Catalog;
use truecount_core::cpu::Cpu;
use truecount_core::event::{Event, Ring};
use truecount_core::trace::{BranchKind, TraceBuffer, Traced};
use truecount_core::{Absence, Count, Counter};

use crate::counters::Counters;
use crate::cpus::Pinned;
use crate::obstacle::setting;
use crate::probe::absence_after;
use crate::trace::{RING_BYTES, Trace, branch_flag};
use crate::{Cpus, Error, Machine, Obstacle, Plan, ResolvedEvent, placement};

/// Core's [`Pmu`](adapter::Pmu) for the calling thread, which it keeps on one CPU until it is dropped.
///
/// Events that do not fit on the counters together are multiplexed: a workload runs once.
#[derive(Debug)]
pub struct Adapter {
    machine: Machine,
    cpu: u32,
    /// The position of that CPU's PMU among the machine's cores.
    core: usize,
    processor: Option<Cpu>,
    /// Where a helper thread can run without disturbing the workload.
    spare_cpus: Cpus,
    /// A check measures the same events many times over.
    last_plan: Option<(Vec<Event>, Plan)>,
    obstacles: Vec<Obstacle>,
    _pinned: Pinned,
}

impl Adapter {
    /// Stays on the CPU that the thread is on now.
    pub fn new() -> io::Result<Self> {
        Self::on_cpu(nix::sched::sched_getcpu()? as u32)
    }

    /// Moves to `cpu`. Fails if it is offline, or outside the process's cpuset.
    pub fn on_cpu(cpu: u32) -> io::Result<Self> {
        Self::of_machine(Machine::this(), cpu)
    }

    pub(crate) fn of_machine(machine: Machine, cpu: u32) -> io::Result<Self> {
        let (allowed, siblings) = (Cpus::allowed()?, machine.siblings(cpu).unwrap_or_default());
        let others = || allowed.iter().filter(|&other| other != cpu);
        let apart: Cpus = others().filter(|&other| !siblings.contains(other)).collect();
        let spare_cpus = if apart.is_empty() { others().collect() } else { apart };
        Ok(Self {
            _pinned: Pinned::to(cpu)?,
            cpu,
            core: machine.core_of(cpu).unwrap_or(0),
            processor: machine.processor(cpu),
            machine,
            spare_cpus,
            last_plan: None,
            obstacles: Vec::new(),
        })
    }

    /// The CPU that the thread is kept on.
    pub fn cpu_number(&self) -> u32 {
        self.cpu
    }

    /// Why events have been absent so far. Each cause is listed once.
    pub fn obstacles(&self) -> &[Obstacle] {
        &self.obstacles
    }

    /// The counter that the kernel gives each event of a group, if it says.
    pub(crate) fn counters_of(&self, events: &[Event]) -> Option<Vec<Counter>> {
        let for_kernel = |event| self.resolve(event).for_kernel(0);
        placement::counters_of(&Vec::from_iter(events.iter().map(for_kernel)))
    }

    /// Each event is counted in the rings that it names, or not at all: a check's known answer
    /// would not hold for part of them.
    fn plan(&mut self, events: &[Event]) -> Result<&Plan, Error> {
        if self.last_plan.as_ref().is_none_or(|(planned, _)| planned != events) {
            let plan =
                Plan::exact(&self.machine, events.iter().map(|it| self.resolve(it)).collect())?;
            plan.obstacles.iter().for_each(|obstacle| self.note(obstacle));
            self.last_plan = Some((events.to_vec(), plan));
        }
        Ok(&self.last_plan.as_ref().expect("just made").1)
    }

    fn resolve(&self, event: &Event) -> ResolvedEvent {
        let catalog = self.machine.catalog(self.core);
        match catalog.select(event) {
            Some(event) => ResolvedEvent::on_core(event, &self.machine, self.core, &catalog),
            None => ResolvedEvent::absent("", Absence::OtherProcessor),
        }
    }

    fn note(&mut self, obstacle: &Obstacle) {
        if !self.obstacles.contains(obstacle) {
            self.obstacles.push(obstacle.clone());
        }
    }

    fn absence(&mut self, error: &Error) -> Absence {
        match error {
            Error::Blocked(obstacle) => {
                self.note(obstacle);
                obstacle.absence()
            }
            _ => Absence::NotCounted,
        }
    }

    fn count(
        &mut self,
        events: &[Event],
        counts: &mut [Count],
        workload: &mut dyn FnMut(),
    ) -> Result<Disturbances, Error> {
        let plan = self.plan(events)?;
        let mut counters = Counters::open(plan, None, None)?;
        let (stopped, preempted) = noting_preemption(|| {
            counters.start()?;
            workload();
            counters.stop()
        });
        stopped?;
        counters.update()?;
        let mut disturbances = Disturbances::default();
        disturbances.preempted = preempted;
        // The times of a very short run may not show that a split group was multiplexed.
        disturbances.multiplexed = !plan.splits.is_empty();
        for (position, count) in (0..events.len()).zip(counts) {
            *count = counters.count(position);
            disturbances.multiplexed |= matches!(count, Count::Scaled { .. });
        }
        Ok(disturbances)
    }
}

impl adapter::Pmu for Adapter {
    fn catalog(&self) -> Catalog {
        self.machine.catalog(self.core)
    }

    fn cpu(&self) -> Option<&Cpu> {
        self.processor.as_ref()
    }

    fn workload_ring(&self) -> Ring {
        Ring::User
    }

    fn measure(
        &mut self,
        events: &[Event],
        counts: &mut [Count],
        workload: &mut dyn FnMut(),
    ) -> Disturbances {
        self.count(events, counts, workload).unwrap_or_else(|error| {
            counts.fill(Count::Absent(self.absence(&error)));
            Disturbances::default()
        })
    }

    /// An Arm PMU has the architectural events that sysfs lists. Any other would open and read 0.
    fn event(&self, name: &str) -> Option<Event> {
        let listed = || {
            let pmu = self.machine.cores().nth(self.core).filter(|_| self.processor.is_none())?;
            let code = pmu.alias(name)?.terms.strip_prefix("event=0x")?.to_owned();
            self.catalog().event(&format!("r{code}")).ok()
        };
        self.catalog().event(name).ok().or_else(listed)
    }

    fn counter_of(&self, group: &[Event], position: usize) -> Option<Counter> {
        self.counters_of(group)?.get(position).copied()
    }

    fn tracer(&mut self) -> Option<&mut dyn Tracer> {
        Some(self)
    }
}

impl Tracer for Adapter {
    fn trace(
        &mut self,
        events: &[Traced],
        counts: &mut [Count],
        records: &mut TraceBuffer<'_>,
        workload: &mut dyn FnMut(),
    ) -> Result<Disturbances, Absence> {
        let counted: Vec<Event> = events.iter().map(|traced| traced.event).collect();
        let plan = self.plan(&counted).cloned().map_err(|error| self.absence(&error))?;
        if let Some(absence) = plan.events().iter().find_map(ResolvedEvent::absence) {
            return Err(absence);
        }
        if !plan.splits.is_empty() {
            return Err(Absence::NoCounter);
        }
        let mut events = events.to_vec();
        for (traced, resolved) in events.iter_mut().zip(plan.events()) {
            traced.event = resolved.for_kernel(0);
        }

        // Other processes of this user may hold some of the memory that it may lock.
        let trace =
            Trace::open(&events, RING_BYTES).or_else(|_| Trace::open(&events, RING_BYTES / 16));
        let trace = trace.map_err(|error| absence_after(&error))?;
        trace
            .run(Some(&self.spare_cpus), counts, records, workload)
            .map_err(|_| Absence::NotCounted)
    }

    fn can_filter_branches(&self, kind: BranchKind) -> bool {
        branch_flag(Some(kind)).is_some()
    }

    fn sample_rate_limit(&self) -> Option<u32> {
        setting("perf_event_max_sample_rate")
    }
}

/// Implements core's [`Threads`] with short sleeps.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct OsThreads;

impl OsThreads {
    /// Uses the calling thread's scheduler.
    pub fn new() -> Self {
        Self
    }
}

impl Threads for OsThreads {
    fn switch_away(&mut self) {
        // `sched_yield` switches only if another thread is waiting, and a short sleep may be over
        // before it has begun.
        let before = switches(Usage::voluntary_context_switches);
        for microseconds in [20, 200, 2000, 20_000] {
            thread::sleep(Duration::from_micros(microseconds));
            if switches(Usage::voluntary_context_switches) != before {
                return;
            }
        }
    }
}

fn switches(kind: fn(&Usage) -> std::ffi::c_long) -> Option<std::ffi::c_long> {
    getrusage(UsageWho::RUSAGE_THREAD).ok().as_ref().map(kind)
}

/// Runs `work`, and tells whether another thread took the CPU meanwhile.
pub(crate) fn noting_preemption<T>(work: impl FnOnce() -> T) -> (T, bool) {
    let before = switches(Usage::involuntary_context_switches);
    (work(), switches(Usage::involuntary_context_switches) != before)
}
