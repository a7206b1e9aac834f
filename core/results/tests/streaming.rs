//! What a caller of `Reader` and `Writer` can rely on.
#![cfg(all(feature = "read", feature = "write"))]

use std::error::Error as StdError;
use std::io::{self, Read};

use truecount_results::write::{Format, Writer};
use truecount_results::{Absence, BadLine, Caveat, Error, Problem, ReadWarning, Reader};
use truecount_results::{RecordingOptions, Run, Sample, Saved};

fn intervals(count: u32, value: &str) -> String {
    (1..=count).map(|time| format!("{time}.000000000,{value},,cs,5,100.00\n")).collect()
}

fn read(reader: Reader<'_>, options: &RecordingOptions) -> (Vec<Sample>, Result<(), Error>) {
    let mut all = Vec::new();
    let outcome = reader.recording_in_batches(options, |_, samples| {
        all.extend_from_slice(samples);
        Ok(())
    });
    (all, outcome)
}

#[test]
fn a_damaged_line_is_a_typed_error_or_else_a_warning() {
    let text = intervals(100, "1") + "101.000000000,x,,cs,5,100.00\n";
    let mut options = RecordingOptions::default();
    let (samples, outcome) = read(Reader::new(text.as_bytes(), |_| panic!()), &options);
    let Err(Error::Line(line)) = outcome else { panic!("{outcome:?}") };
    assert!(matches!(line, BadLine { number: 101, problem: Problem::Unreadable(_), .. }));
    assert_eq!(samples.len(), 99, "each interval that the next one closed");

    options.skip_unreadable = true;
    let mut warnings = Vec::new();
    let (samples, outcome) = read(Reader::new(text.as_bytes(), |it| warnings.push(it)), &options);
    assert!(outcome.is_ok() && samples.len() == 100);
    assert_eq!(warnings, [ReadWarning::Skipped(line)]);
}

#[test]
fn absent_counts_share_one_typed_reason() {
    let text = intervals(2, "<not supported>");
    let (samples, _) = read(Reader::new(text.as_bytes(), drop), &RecordingOptions::default());
    let [first, second] = [0, 1].map(|at| samples[at].counts[0].why.as_ref().unwrap());
    assert_eq!(first.absence(), Some(Absence::NotSupported));
    assert_eq!(first.as_ptr(), second.as_ptr());
}

#[test]
fn the_consumers_error_stops_an_endless_recording_and_is_returned() {
    let saved = format!(r#"{{"schema": 1, "samples": [{}"#, "{},".repeat(50_000));
    for start in [intervals(5000, "1"), saved] {
        let reader = Reader::new(start.as_bytes().chain(io::repeat(b'\n')), drop);
        let stop = |_: &Run, _: &mut [Sample]| Err::<(), Box<dyn StdError>>(std::fmt::Error.into());
        let error = reader.recording_in_batches(&RecordingOptions::default(), stop).unwrap_err();
        assert!(error.is::<std::fmt::Error>(), "{error}");
    }
}

#[test]
fn written_json_loads_as_its_totals() {
    let text = intervals(3, "14");
    let (samples, _) = read(Reader::new(text.as_bytes(), drop), &RecordingOptions::default());
    let mut writer = Writer::new(Vec::new(), Format::Json, &Run::default(), false);
    samples.iter().for_each(|sample| writer.write(sample).unwrap());
    let json = writer.finish().unwrap();
    let Ok(Saved::Counts(history)) = Reader::new(&json[..], drop).load() else { panic!() };
    assert_eq!(history.totals()[0].counts[0].value.unwrap().as_f64(), 42.0);
    assert!(matches!(Reader::new(&json[..], drop).verification(), Err(Error::NotVerdicts)));
}

#[test]
fn a_sample_keeps_nothing_of_an_earlier_interval() {
    let rows = |time: u32| {
        let all = ["7,,cs,5,50.00", "<not counted>,,cs,0,0.00", "1.50,msec,task-clock,9,100.00"];
        let some = all.iter().cycle().skip(time as usize / 2).take(1 + time as usize % 3);
        some.map(|row| format!("{time}.000000000,{row}\n")).collect::<String>()
    };
    let text: String = (1..=300).map(rows).collect();
    let mut counts = Vec::new();
    let reader = Reader::new(text.as_bytes(), drop);
    let outcome =
        reader.recording_in_batches::<Error>(&RecordingOptions::default(), |_, samples| {
            for sample in samples {
                assert!(sample.metrics.is_empty());
                counts.push(sample.counts.clone());
                // The reader reuses the memory of what its consumer has changed.
                sample.metrics.push(Default::default());
                for row in &mut sample.counts {
                    (row.spread, row.trust) = (Some(0.5), Some(Default::default()));
                    row.runs.push(None);
                    row.caveats.push(Caveat::NoUnit);
                }
            }
            Ok(())
        });
    outcome.unwrap();
    let alone = |time| read(Reader::new(rows(time).as_bytes(), drop), &RecordingOptions::default());
    assert_eq!(counts, Vec::from_iter((1..=300).map(|time| alone(time).0.remove(0).counts)));
}
