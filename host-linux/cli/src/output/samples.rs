//! Sends samples to their destination, and to the page of `--html`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use truecount_import::{MetricRequest, Sources};
use truecount_results::write::{Format, Writer, html};
use truecount_results::{Doubts, History, Run, Sample};

use super::aside::Aside;
use super::destination::{Destination, Stream, Update};
use super::{NO_FAILURES, OutputArgs, write_with};

/// How samples reach the user.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delivery<'a> {
    /// Where they go without `-o`.
    pub stream: Stream,
    /// Whether intervals are being measured now, so that each must be readable once it ends.
    pub live: bool,
    /// The separator of `stat -x`, which asks for perf's own columns.
    pub separator: Option<&'a str>,
    /// The number of `stat -r`. It gives perf's columns their variance, however many runs are kept.
    pub repeats: Option<u32>,
}

/// A result that is being written. Dropping it unfinished leaves an earlier file as it was.
pub struct SampleWriter {
    writer: Writer<Destination>,
    aside: Aside,
    live: bool,
    page: Option<(PathBuf, History)>,
}

impl OutputArgs {
    /// Starts a result that takes its samples one at a time.
    pub fn samples(&self, run: &Run, delivery: Delivery) -> Result<SampleWriter> {
        ensure!(!self.failures, NO_FAILURES);
        self.check_writable()?;
        let update = match (delivery.live, self.format) {
            // XML is not well formed before its last line.
            (false, _) | (true, Format::Junit) => Update::Whole,
            (true, Format::Prometheus) => Update::EachInterval,
            (true, _) => Update::Appended,
        };
        let out = Destination::new(self.output.as_deref(), delivery.stream, update);
        let writer = match (self.format, delivery.separator) {
            (format, None) => Writer::new(out, format, run, delivery.live),
            (Format::Table, Some(text)) => {
                let run = Run { repeats: delivery.repeats, ..run.clone() };
                Writer::perf_columns(out, text, &run, delivery.live)
            }
            (_, Some(_)) => bail!("-x is a format of its own: leave out --format"),
        };
        let is_on_stderr = self.output.is_none() && delivery.stream == Stream::Stderr;
        let aside =
            Aside::new(delivery.separator.is_none().then_some(self.format), run, is_on_stderr);
        let page = self.html.clone().map(|path| (path, History::new(run)));
        Ok(SampleWriter { writer, aside, live: delivery.live, page })
    }
}

impl SampleWriter {
    /// Adds the samples of whole intervals. In a live result they become visible at once.
    pub fn write(&mut self, samples: &[Sample]) -> Result<()> {
        self.add_to_page(samples);
        for sample in samples {
            self.aside.add(sample);
            self.writer.write(sample)?;
        }
        self.writer.end_interval()?;
        if self.live {
            self.aside.write(Doubts::take_new);
        }
        Ok(())
    }

    /// Makes sure that the user gets these notes, even if they are late or the format leaves notes out.
    pub fn tell(&mut self, notes: &[String]) {
        for note in notes.iter().filter(|note| self.aside.note(note)) {
            self.writer.note(note);
            self.page.iter_mut().for_each(|(_, history)| history.note(note));
        }
    }

    /// Adds samples to the page of `--html` alone, such as totals that the result leaves out.
    pub fn add_to_page(&mut self, samples: &[Sample]) {
        if let Some((_, history)) = &mut self.page {
            samples.iter().for_each(|sample| history.add(sample));
        }
    }

    /// Ends the result and renames its files into place.
    pub fn finish(mut self) -> Result<()> {
        self.writer.finish()?.commit()?;
        self.aside.write(Doubts::take_rest);
        let Some((path, history)) = self.page else { return Ok(()) };
        write_with(Some(&path), |out| html::counts(out, &history, None))
    }
}

/// Writes samples that come from a file. It starts with the first, since only then is the run known.
pub struct Relay<'a> {
    args: &'a OutputArgs,
    notes: Vec<String>,
    live: bool,
    writer: Option<SampleWriter>,
}

impl<'a> Relay<'a> {
    /// Adds `notes` to the run's own. From a stream, intervals are live where the format allows.
    pub fn new(args: &'a OutputArgs, from_stream: bool, notes: Vec<String>) -> Result<Self> {
        args.check_writable()?;
        // JSON stays one object, and a file is always whole.
        let can_follow = match args.output {
            Some(_) => args.format == Format::Prometheus,
            None => !matches!(args.format, Format::Json | Format::Prometheus),
        };
        Ok(Self { args, notes, live: from_stream && can_follow, writer: None })
    }

    /// Adds more notes, before the first sample.
    pub fn add_notes(&mut self, notes: Vec<String>) {
        self.notes.extend(notes);
    }

    /// Adds the samples of whole intervals.
    pub fn write(&mut self, run: &Run, samples: &[Sample]) -> Result<()> {
        let delivery = Delivery { live: self.live, ..Delivery::default() };
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                let mut run = run.clone();
                self.notes.retain(|note| !run.notes.contains(note));
                run.notes.append(&mut self.notes);
                none.insert(self.args.samples(&run, delivery)?)
            }
        };
        // A later run in the file may have notes of its own.
        writer.tell(&run.notes);
        writer.write(samples)
    }

    /// Gives the page of `--html` the totals of metrics over intervals. Call it after the last sample.
    pub fn evaluate_totals(
        &mut self,
        sources: &Sources,
        request: &MetricRequest<'_>,
    ) -> Result<()> {
        if let Some((_, history)) = self.writer.as_mut().and_then(|writer| writer.page.as_mut()) {
            history.evaluate_built_in();
            history.evaluate(sources, request)?;
        }
        Ok(())
    }

    /// Ends the result and renames its files into place.
    pub fn finish(self) -> Result<()> {
        self.writer.map_or(Ok(()), SampleWriter::finish)
    }
}
