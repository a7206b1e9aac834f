//! One run of checks on one CPU.

use core::fmt;

use truecount_core::adapter::{Memory, Pmu, Threads, UserMode};
use truecount_core::catalog::Catalog;
use truecount_core::event::{Event, Raw, Ring};
use truecount_core::trust::{FailedFeatures, Trust};
use truecount_core::verdict::{Figure, Outcome, Report, Response, Verdict};
use truecount_core::{Absence, Counter};

use crate::arch::kernels::{self, Kernel};
use crate::cores::Signature;
use crate::method::{Attempt, Each, count};
use crate::{Check, Finding, KnownWorkload, Options, Tally, workload};

/// The caller's memory for measurements. A check that needs more skips, and says how much.
#[derive(Debug)]
pub struct Buffers<'a> {
    pub(crate) points: &'a mut [(u64, u64)],
    pub(crate) trace: &'a mut [u64],
}

impl<'a> Buffers<'a> {
    /// Room for [`Options::points`] points, and for [`Options::trace_words`] words of records.
    pub fn new(points: &'a mut [(u64, u64)], trace: &'a mut [u64]) -> Self {
        Self { points, trace }
    }

    /// Divides one block of [`Options::scratch_words`] words between points and records.
    #[allow(unsafe_code, reason = "safe Rust cannot view words as tuples")]
    pub fn split(scratch: &'a mut [u64], options: &Options) -> Self {
        let (points, trace) = scratch.split_at_mut(scratch.len().min(2 * options.points()));
        // SAFETY: a pair of words has no padding, and any two words are a valid pair.
        let (_, points, _) = unsafe { points.align_to_mut() };
        Self { points, trace }
    }
}

/// Runs checks on an adapter. The caller keeps it on one CPU.
pub struct Session<'a> {
    pub(crate) pmu: &'a mut dyn Pmu,
    pub(crate) options: Options,
    pub(crate) buffers: Buffers<'a>,
    pub(crate) log: Log<'a>,
    pub(crate) memory: Option<&'a mut dyn Memory>,
    pub(crate) user_mode: Option<&'a mut dyn UserMode>,
    pub(crate) threads: Option<&'a mut dyn Threads>,
    /// Finds the kernels that use vector registers. A kernel that never sets it links none of them.
    pub(crate) floating_point: Option<fn(KnownWorkload) -> Option<Kernel>>,
    pub(crate) attempt: Attempt,
}

crate::debug_by_field!(Session, options);

impl<'a> Session<'a> {
    /// A session with the default options, on a platform that offers nothing but counters.
    pub fn new(pmu: &'a mut dyn Pmu, report: &'a mut dyn Report, buffers: Buffers<'a>) -> Self {
        let (log, options) = (Log { catalog: pmu.catalog(), ..Log::new(report) }, Options::DEFAULT);
        let uses_them_anyway = cfg!(any(target_feature = "sse2", target_feature = "neon"));
        let may_use_them = uses_them_anyway && pmu.workload_ring() == Ring::User;
        let floating_point = if may_use_them { Some(kernels::floating_point as _) } else { None };
        let (memory, user_mode, threads, attempt) = (None, None, None, Attempt::default());
        Self { pmu, options, buffers, log, memory, user_mode, threads, floating_point, attempt }
    }

    /// Uses other sizes or bounds.
    pub fn with_options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Offers memory, which the cache, TLB and page-fault checks need.
    pub fn with_memory(self, memory: &'a mut dyn Memory) -> Self {
        Self { memory: Some(memory), ..self }
    }

    /// Offers a way into ring 3, which `privilege` needs.
    pub fn with_user_mode(self, user_mode: &'a mut dyn UserMode) -> Self {
        Self { user_mode: Some(user_mode), ..self }
    }

    /// Offers a scheduler, which `context-switches` needs.
    pub fn with_threads(self, threads: &'a mut dyn Threads) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Lets workloads in ring 0 overwrite the vector registers, which floating-point events need.
    /// SSE must be enabled. AVX is used if XCR0 enables it.
    pub fn with_vector_registers(self) -> Self {
        Self { floating_point: Some(kernels::floating_point), ..self }
    }

    /// Runs one check, which gives at least one outcome. A [`Suite`](crate::Suite) runs many.
    pub fn run(&mut self, check: &Check<'a>) {
        if !check.runs_in(self.pmu.workload_ring()) {
            let platform =
                if check.runs_hosted() { "under an operating system" } else { "on bare metal" };
            return self.log.skip(check, Finding::skip(format_args!("runs only {platform}")));
        }
        if let (true, Err(finding)) = (check.needs_assembly, workload::require_assembly()) {
            return self.log.skip(check, finding);
        }
        self.log.start(check);
        let before = self.log.tally;
        match (check.run)(self) {
            Err(finding) => self.conclude(Err(finding), &[]),
            Ok(()) if self.log.tally != before => {}
            Ok(()) => self.conclude(Err(Finding::skip("there was nothing to judge")), &[]),
        }
    }

    /// The counters and events that have failed so far.
    pub fn trust(&self) -> &Trust {
        &self.log.trust
    }

    /// The sizes and bounds.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The adapter, for a check that measures in its own way.
    pub fn pmu(&mut self) -> &mut dyn Pmu {
        self.pmu
    }

    /// Gives an outcome of the running check, for one that judges in its own way.
    pub fn conclude(&mut self, result: Result<(), Finding>, values: &[Figure<'_>]) {
        self.log.conclude(Evidence::of(None, values), result);
    }

    /// The event of that name, counted in the ring that workloads run in.
    /// The check skips if this machine cannot count it.
    pub fn event(&mut self, name: &str) -> Result<Event, Finding> {
        let event = self.lookup(name);
        // A machine without a PMU may lack a catalog too. The missing PMU is the better reason.
        let probed = event.or_else(|| self.lookup("cycles"));
        match (event, probed.and_then(|event| self.why_absent(event))) {
            (_, Some(absence)) => Err(Finding::skip(format_args!("{name}: {absence}"))),
            (None, None) => Err(Finding::skip(format_args!("{name}: this core has no such event"))),
            (Some(event), None) => Ok(event),
        }
    }

    /// Runs `check` with the platform's memory. The check skips if there is none.
    pub fn using_memory(
        &mut self,
        check: impl FnOnce(&mut Self, &mut dyn Memory) -> Result<(), Finding>,
    ) -> Result<(), Finding> {
        let memory = self.memory.take().ok_or_else(|| Finding::skip("no memory was supplied"))?;
        let result = check(self, memory);
        self.memory = Some(memory);
        result
    }

    pub(crate) fn lookup(&self, name: &str) -> Option<Event> {
        lookup(self.pmu, name)
    }

    /// Why the event cannot be checked at all. A counter that faults can be checked, and fails.
    pub(crate) fn why_absent(&mut self, event: Event) -> Option<Absence> {
        let absence = count(self.pmu, &[event], &mut || {}).0[0].value().err();
        absence.filter(|absence| !matches!(absence, Absence::Faulted | Absence::NotCounted))
    }

    /// Keeps an event off the counters that have failed, unless that leaves it none.
    pub(crate) fn on_trusted_counters(&mut self, event: Event) -> Event {
        self.only_on_trusted_counters(event).unwrap_or(event)
    }

    /// `None` if every counter that can take the event has failed.
    pub(crate) fn only_on_trusted_counters(&mut self, event: Event) -> Option<Event> {
        let mut narrowed = event;
        narrowed.counters = event.counters - self.log.trust.distrusted_counters();
        (narrowed == event || self.why_absent(narrowed).is_none()).then_some(narrowed)
    }

    /// Whether checks choose the counters themselves, with no kernel to schedule them.
    pub(crate) fn owns_counters(&mut self) -> bool {
        self.pmu.single_counters().is_some()
    }
}

/// The event of that name, in the ring that workloads run in.
pub(crate) fn lookup(pmu: &dyn Pmu, name: &str) -> Option<Event> {
    Some(pmu.event(name)?.in_ring(pmu.workload_ring()))
}

/// What an outcome is based on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evidence<'a> {
    pub(crate) counter: Option<Counter>,
    pub(crate) event: Option<(&'a str, Event)>,
    pub(crate) values: &'a [Figure<'a>],
    pub(crate) points: &'a [(u64, u64)],
    pub(crate) expected_slope: Option<f64>,
    pub(crate) withheld: bool,
    pub(crate) responses: Option<&'a [Response<'a>]>,
    pub(crate) code: Option<Raw>,
    /// The workload, if it is not the one that the log has.
    pub(crate) workload: Option<&'a str>,
}

impl<'a> Evidence<'a> {
    pub(crate) fn of(event: Option<(&'a str, Event)>, values: &'a [Figure<'a>]) -> Self {
        Self { event, values, ..Self::default() }
    }
}

/// The figures about `event` that have a value.
pub(crate) fn known_figures<'a, const N: usize>(
    event: &'a str,
    figures: [(&'a str, Option<f64>); N],
) -> impl Iterator<Item = Figure<'a>> {
    figures.into_iter().filter_map(move |(name, value)| Some(Figure::new(event, name, value?)))
}

/// Where the running check's outcomes go.
pub(crate) struct Log<'a> {
    pub(crate) report: &'a mut dyn Report,
    check: &'a str,
    hardware: bool,
    /// What a failure names as its workload.
    pub(crate) workload: &'a str,
    /// It gives a failed event's code.
    catalog: Catalog,
    /// Set while counters are tried before the work that was asked for.
    pub(crate) reports_only_failures: bool,
    /// Set in a run that is too short to fail a machine on which nothing else has.
    pub(crate) cannot_fail: bool,
    /// While this is set, nothing is reported, and it notes whether each event passes.
    pub(crate) passes: Option<Each<bool>>,
    pub(crate) tally: Tally,
    pub(crate) trust: Trust,
    pub(crate) signature: Signature,
}

impl<'a> Log<'a> {
    pub(crate) fn new(report: &'a mut dyn Report) -> Self {
        Self {
            report,
            check: "",
            hardware: true,
            workload: "",
            catalog: Catalog::PORTABLE,
            reports_only_failures: false,
            cannot_fail: false,
            passes: None,
            tally: Tally::default(),
            trust: Trust::new(),
            signature: Signature::default(),
        }
    }

    /// Gives the only outcome of a check that is not run.
    pub(crate) fn skip(&mut self, check: &Check<'a>, why: Finding) {
        self.start(check);
        self.conclude(Evidence::default(), Err(why));
    }

    fn start(&mut self, check: &Check<'a>) {
        (self.check, self.hardware, self.workload) = (check.name, check.hardware, check.workload);
        self.report.starting(check.name);
    }

    /// Gives the skip for an event that a hypervisor withholds.
    pub(crate) fn withhold(&mut self, counter: Option<Counter>, named: (&str, Event)) {
        self.distrust_withheld(named.1);
        let evidence = Evidence { counter, withheld: true, ..Evidence::of(Some(named), &[]) };
        self.conclude(evidence, Err(Absence::Withheld.into()));
    }

    pub(crate) fn distrust_withheld(&mut self, event: Event) {
        self.trust.record_withheld(event);
    }

    pub(crate) fn conclude(&mut self, evidence: Evidence<'_>, result: Result<(), Finding>) {
        let finding = result.as_ref().err();
        let verdict = finding.map_or(Verdict::Pass, Finding::verdict);
        let is_spared = self.cannot_fail && verdict == Verdict::Fail;
        let verdict = if is_spared { Verdict::Inconclusive } else { verdict };
        let (name, event) = evidence.event.unzip();
        if let Some(passes) = &mut self.passes {
            if event.is_some() {
                passes.push(verdict == Verdict::Pass).ok();
            }
            return;
        }
        if !FailedFeatures::spares_the_counter(self.check) {
            self.trust.record(verdict, evidence.counter, event);
        }
        if (verdict, evidence.counter, event) == (Verdict::Fail, None, None) {
            self.trust.record_failed_feature(self.check);
        }
        if self.reports_only_failures && verdict != Verdict::Fail {
            return;
        }
        self.tally.record(verdict);
        let mut responses = evidence.responses.into_iter().flatten();
        if verdict == Verdict::Skip && responses.any(Response::is_significant) {
            self.tally.responded += 1;
        }

        let mut outcome = Outcome::new(self.check, verdict);
        outcome.counter = evidence.counter;
        outcome.event = name;
        outcome.hardware = event.map_or(self.hardware, |event| event.is_hardware());
        outcome.values = evidence.values;
        outcome.points = evidence.points;
        outcome.expected_slope = evidence.expected_slope;
        outcome.withheld = evidence.withheld;
        outcome.responses = evidence.responses;
        outcome.code = evidence.code;
        if verdict == Verdict::Fail {
            outcome.code = event.and_then(|event| self.catalog.raw(&event));
            outcome.workload = evidence.workload.or(Some(self.workload));
        }
        let subject: &dyn fmt::Display =
            evidence.counter.as_ref().map_or(name.as_ref().unwrap_or(&""), |it| it);
        let colon = if evidence.counter.is_some() || name.is_some() { ": " } else { "" };
        let cause: &dyn fmt::Display = finding.map_or(&"", |finding| finding);
        let doubt = if is_spared { ", but only in one short run" } else { "" };
        let why = format_args!("{subject}{colon}{cause}{doubt}");
        outcome.why = finding.map(|_| why);
        self.signature.add(&outcome);
        self.report.outcome(&outcome);
    }
}
