//! Criterion itself, with one benchmark in several measurements.

use std::path::Path;
use std::time::Duration;

use criterion::measurement::Measurement;
use criterion::{Criterion, Throughput};
use truecount_linux::{EventMeasurement, Meter, Target};

use crate::support::{again, counts, output_of, pool, role, touch};

const FAULTS: &str = "page-faults:u";

/// Each iteration takes 2,000 page faults on the calling thread, and 1,000 on another.
fn benchmark<M: Measurement + 'static>(criterion: Criterion<M>) {
    let (brief, other) = (Duration::from_millis(1), pool(1));
    let criterion = criterion.sample_size(10).nresamples(1001).without_plots();
    let mut criterion = criterion.warm_up_time(brief).measurement_time(brief);
    let mut group = criterion.benchmark_group("group");
    group.throughput(Throughput::Elements(4000));
    group.bench_function("touch", |it| it.iter(|| (touch(2000), other.install(|| touch(1000)))));
}

/// Runs the benchmark if this process was started for that.
fn is_benchmark() -> bool {
    let Some(role) = role() else { return false };
    let measurement = |event| EventMeasurement::new(event).unwrap();
    match role.split_once(' ') {
        Some(("own", event)) => benchmark(measurement(event).criterion()),
        Some(("shared", event)) => {
            benchmark(Criterion::default().with_measurement(measurement(event)))
        }
        Some((_, event)) => {
            let request = Meter::builder().events(event).target(Target::ThisProcess);
            benchmark(EventMeasurement::from_request(request).unwrap().criterion());
        }
        None => benchmark(Criterion::default()),
    }
    true
}

/// What Criterion prints, and the change that it reports, in percent.
fn run(home: &Path, role: &str) -> (String, Option<f64>) {
    let text = output_of(again(None, role).env("CRITERION_HOME", home));
    let change = text.split_once("change:").map(|(_, rest)| {
        let middle = rest.split('%').nth(1).unwrap().trim();
        middle.replace('−', "-").parse().unwrap()
    });
    (text, change)
}

/// Clocks vary, so only the change in page faults shows which baseline was used.
fn keeps_baselines_apart(home: &Path, way: &str) {
    let [faults, clock] = [FAULTS, "task-clock"].map(|event| format!("{way} {event}"));
    let (text, change) = run(home, &clock);
    assert!(change.is_none() && text.contains("s task-clock]"), "{text}");
    assert_eq!(run(home, "wall-time").1, None);
    let of_wall_time = || std::fs::read(home.join("group/touch/base/sample.json")).unwrap();
    let saved = of_wall_time();
    let (text, change) = run(home, &faults);
    assert!(text.contains(" 2.00") && text.contains(" K page-faults:u]"), "{text}");
    assert!(text.contains("elem/page-faults:u]"), "{text}");
    // An event's first run in Criterion's own folder cannot know which baseline to set aside.
    assert_eq!([change.is_some(), text.contains("ignore it")], [way == "shared"; 2], "{text}");
    assert!(run(home, &clock).1.is_some() && of_wall_time() == saved);
    assert!(run(home, "wall-time").1.is_some());
    let (text, change) = run(home, &faults);
    assert!(
        change.is_some_and(|change| change.abs() < 1.0) && !text.contains("ignore it"),
        "{text}"
    );
}

#[test]
fn each_event_and_target_has_a_baseline_of_its_own() {
    if !is_benchmark() && counts(FAULTS) {
        let home = tempfile::tempdir().unwrap();
        keeps_baselines_apart(home.path(), "own");
        let (text, change) = run(home.path(), &format!("process {FAULTS}"));
        assert!(change.is_none() && text.contains(" 3.0"), "{text}");
    }
}

#[test]
fn a_measurement_that_is_given_to_with_measurement_keeps_them_apart_too() {
    if !is_benchmark() && counts(FAULTS) {
        keeps_baselines_apart(tempfile::tempdir().unwrap().path(), "shared");
    }
}
