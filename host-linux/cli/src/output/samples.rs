//! Sends samples to their destination, and to the page of `--html`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use truecount_import::{MetricRequest, Sources};
use truecount_results::write::{Format, PerfOptions, PerfSyntax, Writer, html};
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
    /// The options that `stat` shares with perf. They apply in place of the plain table.
    pub perf: PerfOptions<'a>,
    /// Whether a file keeps what it holds.
    pub append: bool,
    /// When counting began, in `ctime`'s words, for perf's heading of a file.
    pub started: Option<&'a str>,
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
        let Delivery { perf, append, .. } = delivery;
        ensure!(
            !append || matches!(self.format, Format::Table | Format::Json | Format::Csv),
            "--append takes the table, -x, -j, json or csv: in this format a file holds one result"
        );
        let update = match (delivery.live, self.format) {
            // XML is not well formed before its last line.
            (false, _) | (true, Format::Junit) => Update::Whole,
            (true, Format::Prometheus) => Update::EachInterval,
            (true, _) => Update::Growing,
        };
        // Scripts skip these two lines of perf's, or find each appended run by them.
        let has_heading = match perf.syntax {
            PerfSyntax::Separated(_) => true,
            PerfSyntax::Table => append && self.format == Format::Table,
            _ => false,
        };
        let heading = delivery.started.filter(|_| has_heading);
        let out = Destination::new(self.output.as_deref(), delivery.stream, update)
            .appending(append)
            .with_heading(&heading.map(|at| format!("# started on {at}\n\n")).unwrap_or_default());
        out.check()?;
        Self { output: None, ..self.clone() }.check_writable()?;
        let writer = match self.format {
            Format::Table => Writer::with_perf_options(out, perf, run, delivery.live),
            format => Writer::new(out, format, run, delivery.live),
        };
        let is_on_stderr = self.output.is_none() && delivery.stream == Stream::Stderr;
        let mut aside = Aside::new(self.format, perf, run, is_on_stderr);
        if delivery.live && perf.metric_only {
            // The notes would otherwise come between the first two intervals.
            aside.write(Doubts::take_new);
        }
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
