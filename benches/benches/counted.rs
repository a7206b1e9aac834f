//! Criterion's view of the figures that are counted and not timed, so that its baselines track
//! them. `cargo xtask bench` measures each once, since it is the same on every run.

use std::process::{Command, Stdio};
use std::time::Duration;

use criterion::measurement::{Measurement, ValueFormatter};
use criterion::{Criterion, SamplingMode, Throughput};
use serde_json::{Map, Value};

fn main() -> truecount_benches::Result<()> {
    let mut xtask = Command::new(env!("CARGO"));
    xtask.args(["xtask", "bench", "--no-times", "--format", "json"]);
    let output = xtask.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("`cargo xtask bench` ended with {}", output.status).into());
    }
    for (key, figure) in serde_json::from_slice::<Map<String, Value>>(&output.stdout)? {
        let figure = figure.as_f64().ok_or_else(|| format!("{key} is no number"))?;
        let unit = ["bytes", "instructions"].into_iter().find(|unit| key.ends_with(unit));
        let mut criterion = Criterion::default()
            .with_measurement(Unit(unit.unwrap_or("times")))
            // The figures have no noise, so a single byte is a change.
            .noise_threshold(1e-9)
            .sample_size(10)
            .warm_up_time(Duration::from_nanos(1))
            .measurement_time(Duration::from_millis(1))
            .configure_from_args();
        let mut group = criterion.benchmark_group("counted");
        group.sampling_mode(SamplingMode::Flat).bench_function(&key, |bencher| {
            bencher.iter_custom(|iterations| figure * iterations as f64)
        });
    }
    Ok(())
}

/// A measurement whose values come from `iter_custom`.
struct Unit(&'static str);

impl Measurement for Unit {
    type Intermediate = ();
    type Value = f64;

    fn start(&self) {}

    fn end(&self, (): ()) -> f64 {
        unreachable!("`iter_custom` gives the values")
    }

    fn add(&self, first: &f64, second: &f64) -> f64 {
        first + second
    }

    fn zero(&self) -> f64 {
        0.0
    }

    fn to_f64(&self, value: &f64) -> f64 {
        *value
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self
    }
}

impl ValueFormatter for Unit {
    fn scale_values(&self, _typical: f64, _values: &mut [f64]) -> &'static str {
        self.0
    }

    fn scale_throughputs(&self, _: f64, _: &Throughput, _values: &mut [f64]) -> &'static str {
        self.0
    }

    fn scale_for_machines(&self, _values: &mut [f64]) -> &'static str {
        self.0
    }
}
