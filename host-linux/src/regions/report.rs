//! What named regions have added up to.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, slice};

use truecount_core::metric::{Undefined, Value};
use truecount_core::{Absence, Count};
use truecount_results::{Caveat, CountRow, Number, Run, Sample, Text};

use super::Setup;
use super::tally::Sum;
use crate::aggregation::AggregateId;
use crate::binding::Counted;
use crate::evaluated::{Buffers, Evaluated, describe};
use crate::zeros::Zeros;
use crate::{Obstacle, Target};

/// The sums of [`Regions`](crate::Regions) at one moment. `Display` gives each region's calls,
/// counts and metrics.
pub struct Report {
    setup: Arc<Setup>,
    zeros: Zeros,
    totals: Vec<Total>,
    obstacles: Vec<Obstacle>,
}

struct Total {
    name: Text,
    threads: u64,
    sum: Sum,
    values: Vec<Option<Value>>,
}

impl Report {
    /// Takes each region's name, number of threads and sum, and what threads have met.
    pub(super) fn new(
        setup: Arc<Setup>,
        regions: Vec<(Text, u64, Sum)>,
        met: Vec<Obstacle>,
    ) -> Self {
        let mut zeros = setup.zeros.clone();
        for event in 0..setup.plan.events().len() {
            let mut cells = regions
                .iter()
                .flat_map(|(.., sum)| sum.readings.copies(AggregateId::default(), event));
            if cells.any(|(_, cell)| cell.reading.counted > 0) {
                zeros.confirm(event);
            }
        }
        let (mut buffers, no_values) = Buffers::new(&setup.plan);
        let total = |(name, threads, sum)| {
            let mut values = no_values.clone();
            buffers.evaluate(&counted(&setup, &zeros, &sum), &mut values);
            Total { name, threads, sum, values }
        };
        let totals = regions.into_iter().map(total).collect();
        let planned = setup.plan.obstacles.iter().cloned();
        let obstacles = planned.chain(zeros.obstacle()).chain(met).collect();
        Self { setup, zeros, totals, obstacles }
    }

    /// The regions, in the order in which they were first entered.
    pub fn regions(&self) -> impl Iterator<Item = NamedRegion<'_>> {
        self.totals.iter().map(|total| NamedRegion { report: self, total })
    }

    /// The region of that name, or `None` if it was never entered.
    pub fn region(&self, name: &str) -> Option<NamedRegion<'_>> {
        self.regions().find(|region| region.name() == name)
    }

    /// What made events absent or confined them to user space, with the remedies.
    pub fn obstacles(&self) -> &[Obstacle] {
        &self.obstacles
    }

    /// Each region's [sample](NamedRegion::sample).
    pub fn samples(&self) -> Vec<Sample> {
        self.regions().map(|region| region.sample()).collect()
    }

    /// What a writer of the samples says of them all: the subject, machine and notes.
    pub fn describe(&self) -> Run {
        let mut run = describe(&self.setup.plan, self.subject(), &self.obstacles);
        run.notes.extend(self.regions().filter(|region| region.open_calls() > 0).map(|region| {
            let calls = Several(region.open_calls(), "open call");
            format!("The counts of {} leave out {calls}.", region.name())
        }));
        run
    }

    fn subject(&self) -> String {
        let options = &self.setup.plan.options;
        match options.target {
            Target::ThisThread => "each thread while it is in a region".into(),
            _ => format!("{}, while any thread is in a region", options.subject()),
        }
    }
}

/// A region none of whose calls has ended has no readings, and so no counts.
fn counted<'a>(setup: &'a Setup, zeros: &'a Zeros, sum: &'a Sum) -> Counted<'a> {
    let Setup { plan, passes, relations, .. } = setup;
    let readings = if sum.calls > 0 { slice::from_ref(&sum.readings) } else { &[] };
    let id = AggregateId::default();
    Counted { plan, zeros, relations, passes, readings, runs: 1, id, fast_path: None }
}

/// One region of a [`Report`]. Its counts are sums over its calls and threads, and its metrics are
/// evaluated on those sums.
#[derive(Clone, Copy)]
pub struct NamedRegion<'a> {
    report: &'a Report,
    total: &'a Total,
}

impl<'a> NamedRegion<'a> {
    fn evaluated(self) -> Evaluated<'a> {
        let counted = counted(&self.report.setup, &self.report.zeros, &self.total.sum);
        Evaluated { counted, values: &self.total.values }
    }

    /// The name under which it was entered.
    pub fn name(&self) -> &'a str {
        &self.total.name
    }

    /// How many calls its counts cover, with those that were nested in one another.
    pub fn calls(&self) -> u64 {
        self.total.sum.calls
    }

    /// How many calls its counts leave out, since they or a call around them have not ended.
    pub fn open_calls(&self) -> u64 {
        self.total.sum.open_calls
    }

    /// How many threads have entered it.
    pub fn threads(&self) -> u64 {
        self.total.threads
    }

    /// The wall-clock time during which at least one thread was inside, which formulas get as
    /// `duration_time`. `None` if no call has ended. For the sum over threads, count `task-clock`.
    pub fn duration(&self) -> Option<Duration> {
        self.evaluated().duration()
    }

    /// As [`Region::counts`](crate::Region::counts).
    pub fn counts(&self) -> impl Iterator<Item = (&'a str, Count)> + use<'a> {
        self.evaluated().counts()
    }

    /// As [`Region::count`](crate::Region::count). Each thread is scaled by its own share of the time.
    pub fn count(&self, event: &str) -> Option<Result<u64, Absence>> {
        self.evaluated().count(event)
    }

    /// As [`Region::metrics`](crate::Region::metrics).
    pub fn metrics(&self) -> impl Iterator<Item = (&'a str, Value)> + use<'a> {
        self.evaluated().metrics()
    }

    /// As [`Region::metric`](crate::Region::metric).
    pub fn metric(&self, name: &str) -> Option<Result<f64, Undefined>> {
        self.evaluated().metric(name)
    }

    /// Whether events were multiplexed, so that counts and metrics are estimates.
    pub fn is_estimate(&self) -> bool {
        self.total.sum.readings.has_estimate()
    }

    /// A caveat for each set of counts that cannot all be right, such as more misses than accesses.
    pub fn contradictions(&self) -> impl Iterator<Item = &'a Caveat> + use<'a> {
        self.evaluated().contradictions()
    }

    /// Its counts and metrics, for the writers of `truecount-results`. The scope is its name, and
    /// the last two counts are `region_calls` and `region_threads`.
    pub fn sample(&self) -> Sample {
        let mut sample = self.evaluated().sample();
        sample.scope = Some(self.total.name.clone());
        for (name, number) in [("region_calls", self.calls()), ("region_threads", self.threads())] {
            let value = Some(Number::Whole(number));
            sample.counts.push(CountRow { event: name.into(), value, ..CountRow::default() });
        }
        sample
    }
}

/// A number and its noun.
struct Several(u64, &'static str);

impl fmt::Display for Several {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

impl fmt::Display for NamedRegion<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (calls, threads) = (Several(self.calls(), "call"), Several(self.threads(), "thread"));
        write!(f, "{}: {calls} on {threads}", self.name())?;
        if self.open_calls() > 0 {
            write!(f, ", without {}", Several(self.open_calls(), "open call"))?;
        }
        self.evaluated().to_string().lines().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl fmt::Debug for NamedRegion<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = [("calls", self.calls()), ("threads", self.threads())];
        f.debug_map().entries(numbers).entries(self.counts()).entries(self.metrics()).finish()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.totals.is_empty() {
            return f.write_str("No region was entered.");
        }
        self.regions().try_for_each(|region| writeln!(f, "{region}"))?;
        write!(f, "counted: {}", self.subject())
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.regions().map(|region| (region.name(), region))).finish()
    }
}
