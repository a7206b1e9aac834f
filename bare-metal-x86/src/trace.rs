//! Traces: sets up the counters, the interrupt and the branch records, and restores them.

use truecount_core::adapter::{Disturbances, Tracer};
use truecount_core::event::Ring;
use truecount_core::trace::{BranchKind, TraceBuffer, Traced};
use truecount_core::{Absence, Count, CounterSet};

use crate::handler::Summary;
use crate::lbr::{ALL_KINDS, Filter, Recorder};
use crate::msr::select;
use crate::sampler::{SamplePeriod, SamplePeriods, Sampler};
use crate::{Driver, Erratum, Registers};

/// A counter that is preset to one event can lose its interrupt.
const SHORTEST_PERIOD: u64 = 2;
const SHORTEST_PERIOD_WITH_ERRATUM: u64 = 32;
const PRECISE_INSTRUCTIONS: u64 = 0x01c0;
const SHORTEST_INSTRUCTION_PERIOD: u64 = 128;
const INSTRUCTION_PERIOD_STEP: u64 = 64;

impl<R: Registers> Tracer for Driver<R> {
    /// [`Absence::NotSupported`] also stands for what cannot be sampled correctly: a precise
    /// event (there is no PEBS), a checkpointed or merged one, a share of the slots, the slots
    /// beside such a share, a period under the core's shortest, and a timebase that has no period
    /// or is not the only one.
    fn trace(
        &mut self,
        events: &[Traced],
        counts: &mut [Count],
        records: &mut TraceBuffer<'_>,
        workload: &mut dyn FnMut(),
    ) -> Result<Disturbances, Absence> {
        let mut trace = || {
            self.begin();
            let periods = self.periods(events)?;
            self.interrupt_route()?;
            let requests = |at| events.get(at).map(|it: &Traced| (&it.event, it.period > 0));
            let mut group = self.open_requests(events.len(), &requests)?;
            group.driver.disable_freeze_on_pmi()?;

            let (driver, entries) = (&*group.driver, &mut group.entries);
            let lost_before = records.lost();
            let mut sampler = Sampler { map: &driver.map, events, entries, periods, records };
            let summary = match branch_filter(events) {
                Some(filter) => driver.sample_with_branches(&mut sampler, filter, workload)?,
                None => driver.sample(&mut sampler, None, workload)?,
            };
            group.write_counts(counts.iter_mut());
            let mut disturbances = group.disturbances();
            disturbances.throttled = summary.throttled;
            disturbances.records_lost = records.lost() > lost_before;
            Ok(disturbances)
        };
        trace().inspect_err(|&why| counts.fill(Count::Absent(why)))
    }

    fn can_filter_branches(&self, _kind: BranchKind) -> bool {
        Recorder::can_filter(self)
    }
}

impl<R: Registers> Driver<R> {
    /// Not inlined, so that only traces with branches pay for the recorder's stack.
    #[inline(never)]
    fn sample_with_branches(
        &self,
        sampler: &mut Sampler<'_, '_>,
        filter: Filter,
        workload: &mut dyn FnMut(),
    ) -> Result<Summary, Absence> {
        let mut recorder = Recorder::find(self)?;
        recorder.save(&self.registers)?;
        let started = recorder.start(&self.registers, filter).map_err(Absence::from);
        let summary = started.and_then(|()| self.sample(sampler, Some(&mut recorder), workload));
        recorder.restore(&self.registers);
        summary
    }

    fn sample(
        &self,
        sampler: &mut Sampler<'_, '_>,
        branches: Option<&mut Recorder>,
        workload: &mut dyn FnMut(),
    ) -> Result<Summary, Absence> {
        let sampled = sampler.preset_all(&self.registers)?;
        let summary = self.run_with_handler(sampled, Some(sampler), branches, workload)?;
        self.update(sampler.entries, CounterSet::ALL - sampled, false);
        if !sampler.events.iter().any(|traced| traced.timebase) {
            sampler.tally(&self.registers);
        }
        if summary.throttled {
            sampler.count_throttled();
        }
        Ok(summary)
    }

    fn periods(&self, events: &[Traced]) -> Result<SamplePeriods, Absence> {
        let mut timebases = events.iter().filter(|traced| traced.timebase);
        if timebases.next().is_some_and(|first| first.period == 0) || timebases.next().is_some() {
            return Err(Absence::NotSupported);
        }
        let mut periods = SamplePeriods::new();
        for traced in events {
            self.check_countable::<false>(&traced.event)?;
            periods.push(self.period(traced)?).map_err(|_| Absence::NoCounter)?;
        }
        Ok(periods)
    }

    fn period(&self, traced: &Traced) -> Result<SamplePeriod, Absence> {
        let config = self.catalog.raw(&traced.event).ok_or(Absence::NotSupported)?.config;
        let code = config & 0xffff;
        let (shortest, step) =
            if Erratum::InstructionPeriod.affects(&self.cpu) && code == PRECISE_INSTRUCTIONS {
                (SHORTEST_INSTRUCTION_PERIOD, INSTRUCTION_PERIOD_STEP)
            } else if Erratum::ShortPeriod.affects(&self.cpu) {
                (SHORTEST_PERIOD_WITH_ERRATUM, 1)
            } else {
                (SHORTEST_PERIOD, 1)
            };
        let checkpointed = !self.map.is_amd() && config & select::IN_TXCP != 0;
        let period = traced.period;
        if period > 0 && (period < shortest || checkpointed || traced.event.modifiers.precise() > 0)
        {
            return Err(Absence::NotSupported);
        }
        Ok(SamplePeriod { events: period, due: period, shortest, step })
    }
}

/// Admits every branch that some sampled event asks for, if any does.
fn branch_filter(events: &[Traced]) -> Option<Filter> {
    let asking = || events.iter().filter(|traced| traced.last_branches && traced.period > 0);
    let asks = |ring| {
        let own = |traced: &Traced| traced.event.modifiers.counts_in(ring);
        asking().any(|traced| traced.branch_ring.map_or(own(traced), |only| only == ring))
    };
    let kinds =
        asking().map(|traced| traced.only_branches().map_or(ALL_KINDS, |kind| 1 << kind as u8));
    let kinds = kinds.fold(0, |all, kinds| all | kinds);
    let filter = Filter { kernel: asks(Ring::Kernel), user: asks(Ring::User), kinds };
    (filter.kernel || filter.user).then_some(filter)
}
