//! Reads a recording as `eval` does, evaluates the built-in metrics, and writes the result.

#![no_main]

use std::cell::RefCell;
use std::io::sink;
use std::sync::{Arc, LazyLock};

use truecount_import::{MetricRequest, Sources};
use truecount_results::evaluation::Recorded;
use truecount_results::write::{Writer, html};
use truecount_results::{Error, History, Reader, RecordingOptions, Run, Sample};

static SOURCES: LazyLock<Sources> = LazyLock::new(|| Sources::built_in(None).unwrap());
static REQUEST: LazyLock<MetricRequest<'static>> = LazyLock::new(MetricRequest::default);

thread_local! {
    /// Kept between inputs, since compiling takes far longer than reading.
    static METRICS: RefCell<Recorded<'static>> = Recorded::new(&SOURCES, &REQUEST).unwrap().into();
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((run, mut samples)) = read(input) else { return };
    assert!(!samples.is_empty(), "a file without counts is refused");
    METRICS.with_borrow_mut(|metrics| metrics.fill(&mut samples)).unwrap();
    samples.iter().for_each(invents_no_number);

    // Only tables use this, and it is not saved.
    let metrics = samples.iter_mut().flat_map(|sample| &mut sample.metrics);
    metrics.for_each(|row| Arc::make_mut(&mut row.info).is_incidental = false);
    let saved = serde_json::json!({"schema": 1, "samples": samples}).to_string();
    assert_eq!(read(saved.as_bytes()).unwrap().1, samples, "a saved result loses nothing");

    let (format, with_page) = truecount_fuzz::output_for(input);
    let mut writer = Writer::new(sink(), format, &run, false);
    samples.iter().for_each(|sample| writer.write(sample).unwrap());
    writer.finish().unwrap();
    if with_page {
        let mut history = History::new(&run);
        samples.iter().for_each(|sample| history.add(sample));
        html::counts(sink(), &history, None).unwrap();
    }
});

fn read(bytes: &[u8]) -> Option<(Run, Vec<Sample>)> {
    let (mut heading, mut all) = (Run::default(), Vec::new());
    let reader = Reader::new(bytes, drop);
    let outcome = reader.recording::<Error>(&RecordingOptions::default(), |run, samples| {
        heading.clone_from(run);
        all.extend_from_slice(samples);
        Ok(())
    });
    outcome.ok().map(|()| (heading, all))
}

fn invents_no_number(sample: &Sample) {
    for count in &sample.counts {
        assert!(count.value.is_none_or(|value| value.as_f64().is_finite()), "{count:?}");
    }
    for metric in &sample.metrics {
        assert_eq!(metric.scaled.is_some_and(f64::is_finite), metric.why.is_none(), "{metric:?}");
    }
}
