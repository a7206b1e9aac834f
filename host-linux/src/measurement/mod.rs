//! Criterion benchmarks in any counter.

mod baselines;
mod units;

use std::cell::RefCell;
use std::time::Duration;

use criterion::measurement::{Measurement, ValueFormatter};
use criterion::{Criterion, Throughput};
use truecount_core::{Absence, Count};

use self::baselines::SharedFolder;
use self::units::Units;
use crate::{Error, Meter, Reading, Request, Target};

/// About how much of an event's latest time on a counter its [`Rate`] is taken from.
const RATE_WINDOW: Duration = Duration::from_millis(100);

/// A Criterion measurement that counts one event in place of time.
///
/// Criterion refuses a benchmark in which the event never happens.
///
/// ```no_run
/// use truecount_linux::EventMeasurement;
///
/// let mut criterion = EventMeasurement::new("instructions:u")?.criterion().configure_from_args();
/// criterion.bench_function("sum", |b| b.iter(|| (0..std::hint::black_box(100)).sum::<u64>()));
/// # Ok::<(), truecount_linux::Error>(())
/// ```
#[derive(Debug)]
pub struct EventMeasurement {
    counter: RefCell<Counter>,
    units: Units,
    /// The name under which its baselines are kept.
    key: String,
    /// `None` if it has a folder of its own.
    shared_folder: RefCell<Option<SharedFolder>>,
}

#[derive(Debug)]
struct Counter {
    meter: Meter,
    /// One for each event that the spec stands for.
    rates: Vec<Rate>,
    has_told_of_estimates: bool,
}

/// How fast an event has counted lately. Criterion may time each iteration apart, and a multiplexed
/// event is off its counter for the whole of many of them.
#[derive(Clone, Copy, Debug, Default)]
struct Rate {
    counted: f64,
    nanoseconds: f64,
}

impl Rate {
    /// The interval's count, scaled to its whole time, or why there is none.
    fn estimate(&mut self, count: Count, reading: Reading) -> Result<f64, Absence> {
        let kept = 1.0 / (1.0 + reading.running as f64 / RATE_WINDOW.as_nanos() as f64);
        self.counted = self.counted * kept + reading.counted as f64;
        self.nanoseconds = self.nanoseconds * kept + reading.running as f64;
        let missed_its_turn = reading.enabled > 0 && reading.running == 0;
        match count.value() {
            Err(Absence::NotCounted) if missed_its_turn && self.nanoseconds > 0.0 => {
                Ok(self.counted / self.nanoseconds * reading.enabled as f64)
            }
            value => value.map(|value| value as f64),
        }
    }
}

impl Counter {
    /// Ends an interval, and gives its count over all core types.
    fn stop(&mut self, scale: f64) -> Result<f64, Absence> {
        let region = self.meter.stop().map_err(|_| Absence::NotCounted)?;
        let (mut sum, mut is_estimate) = (Err(Absence::NotCounted), false);
        for ((count, reading), rate) in region.first_listed().zip(&mut self.rates) {
            // A core type on which nothing ran adds nothing.
            if reading == Reading::default() && count == Count::Absent(Absence::NotCounted) {
                continue;
            }
            is_estimate |= reading.running < reading.enabled;
            sum = Ok(sum.unwrap_or(0.0) + rate.estimate(count, reading)? * scale);
        }
        if is_estimate && !std::mem::replace(&mut self.has_told_of_estimates, true) {
            eprintln!("\nThe event shares its counter with others, so the values are estimates.");
        }
        sum
    }
}

impl EventMeasurement {
    /// Opens one event, as perf's `-e` takes it, on the calling thread. It is an error if it
    /// cannot be counted.
    pub fn new(event: &str) -> Result<Self, Error> {
        truecount_core::event::Spec::parse(event)?;
        Self::from_request(Meter::builder().events(event))
    }

    /// Likewise, for a request that lists one event. It may have a [catalog](Request::catalog), and
    /// [`Target::ThisProcess`] for code that uses several threads.
    pub fn from_request(request: Request<'_>) -> Result<Self, Error> {
        let plan = request.plan()?;
        if plan.listed.len() != 1 || plan.metrics().count() > 0 || !plan.target().is_caller() {
            return Err(Error::Usage(
                "a measurement takes one event and no metric, on ThisThread or ThisProcess".into(),
            ));
        }
        let (spec, events) = (plan.listed[0].spec.clone(), plan.listed[0].events.clone());
        let first = plan.events[events.start].clone();
        // The name tells if only user space is counted; a hybrid CPU's core types are added up.
        let name = if events.len() == 1 { first.name() } else { &spec };
        let confined = if first.confined { "+user" } else { "" };
        let process = if matches!(plan.target(), Target::ThisProcess) { "+process" } else { "" };
        let key = baselines::key(&format!("{spec}{confined}{process}"));

        let mut meter = Meter::new(plan)?;
        // One short interval may miss its turn on a counter, which says nothing of the event.
        let lasts = |why: &Absence| *why != Absence::NotCounted || !first.takes_a_counter();
        let absence = meter.stop()?.first_listed().find_map(|it| it.0.value().err().filter(lasts));
        if let Some(why) = absence {
            let obstacle = meter.obstacles().iter().find(|it| it.absence() == why).cloned();
            return Err(obstacle.map_or(Error::Absent { event: name.into(), why }, Error::Blocked));
        }
        let rates = vec![Rate::default(); events.len()];
        Ok(Self {
            counter: RefCell::new(Counter { meter, rates, has_told_of_estimates: false }),
            units: Units::new(name, &first),
            shared_folder: RefCell::new(Some(SharedFolder::new(baselines::shared_folder(), &key))),
            key,
        })
    }

    /// Criterion's default settings with this measurement, and a folder of its own for baselines
    /// and reports, `target/criterion-events/EVENT`. An event is then never compared with another,
    /// or with wall time.
    pub fn criterion(self) -> Criterion<Self> {
        self.shared_folder.take();
        let folder = baselines::own_folder(&self.key);
        Criterion::default().output_directory(&folder).with_measurement(self)
    }

    /// Criterion formats a benchmark's values after it has saved them, and before they become a
    /// baseline.
    fn reported(&self) -> &Units {
        self.shared_folder.borrow_mut().iter_mut().for_each(SharedFolder::reported);
        &self.units
    }
}

/// # Panics
/// If the counter is taken away during a sample: Criterion has no other way to hear of it.
impl Measurement for EventMeasurement {
    type Intermediate = ();
    type Value = f64;

    fn start(&self) {
        self.counter.borrow_mut().meter.start().expect("the counter can be read");
    }

    fn end(&self, (): ()) -> f64 {
        match self.counter.borrow_mut().stop(self.units.scale) {
            Ok(value) => value,
            // The warm-up may begin before the event's first turn, and its values are not used.
            Err(Absence::NotCounted) => f64::NAN,
            Err(why) => panic!("a sample has no count of {}: {why}", self.units.event),
        }
    }

    fn add(&self, first: &f64, second: &f64) -> f64 {
        first + second
    }

    fn zero(&self) -> f64 {
        0.0
    }

    fn to_f64(&self, &value: &f64) -> f64 {
        assert!(!value.is_nan(), "a sample has no count of {}", self.units.event);
        self.shared_folder.borrow_mut().iter_mut().for_each(|folder| folder.sampled(value));
        value
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self
    }
}

impl ValueFormatter for EventMeasurement {
    fn scale_values(&self, typical: f64, values: &mut [f64]) -> &'static str {
        self.reported().scale_values(typical, values)
    }

    fn scale_throughputs(
        &self,
        typical: f64,
        work: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        self.reported().scale_throughputs(typical, work, values)
    }

    fn scale_for_machines(&self, _values: &mut [f64]) -> &'static str {
        self.reported().unscaled()
    }
}

#[cfg(test)]
mod tests {
    use truecount_core::adapter::Memory;

    use super::*;
    use crate::Pages;

    #[test]
    fn a_sample_is_the_count_between_start_and_end() {
        let Ok(faults) = EventMeasurement::new("page-faults:u") else {
            return crate::skip("this user may not count");
        };
        let mut memory = Pages::new();
        let page_size = memory.page_size();
        let mut sample = |pages: usize| {
            let fresh = memory.fresh(pages * page_size).unwrap();
            faults.start();
            fresh.chunks_mut(page_size).for_each(|page| *std::hint::black_box(&mut page[0]) = 1);
            faults.end(())
        };
        sample(1);
        let mut values = [sample(50)];
        let unit =
            faults.formatter().scale_throughputs(50.0, &Throughput::Elements(100), &mut values);
        assert_eq!((values, unit), ([2.0], "elem/page-faults:u"));
    }

    #[test]
    fn what_cannot_be_measured_is_refused_at_once() {
        for event in ["mem:0x1/3:x:u", "user_time", "page-faults,task-clock", ""] {
            assert!(EventMeasurement::new(event).is_err(), "{event}");
        }
        let one = || Meter::builder().events("page-faults");
        for request in [Meter::builder(), one().events("cs"), one().formula("m", "cs")] {
            assert!(matches!(EventMeasurement::from_request(request), Err(Error::Usage(_))));
        }
    }

    #[test]
    fn a_multiplexed_interval_is_scaled_and_one_that_missed_its_turn_is_estimated() {
        let mut rate = Rate::default();
        let mut estimate = |counted, enabled, running| {
            let reading = Reading { counted, enabled, running };
            rate.estimate(reading.count(), reading)
        };
        assert_eq!(estimate(0, 100, 0), Err(Absence::NotCounted));
        assert_eq!(estimate(150, 100, 50), Ok(300.0));
        assert_eq!(estimate(0, 40, 0), Ok(120.0));
        assert_eq!(estimate(0, 0, 0), Err(Absence::NotCounted));
        // The rate follows a benchmark that counts faster than the last.
        (0..100).for_each(|_| _ = estimate(100_000_000, 10_000_000, 10_000_000));
        assert_eq!(estimate(0, 40, 0).map(f64::round), Ok(400.0));
    }
}
