//! `truecount stat`: counts and metrics of a command, a process, CPUs or cgroups.

mod args;
mod control;
mod drill;
mod layout;
mod perf_words;
mod run;
mod topdown;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use truecount_core::event::Code;
use truecount_import::store::Wanted;
use truecount_linux::{Absence, Machine, Plan, Stat, Target};
use truecount_results::write::Format;
use truecount_results::{MetricInfo, Number, Reason, Run, Sample};

pub use self::args::Args;
use self::control::Control;
pub use self::perf_words::with_perfs_spelling;
use self::run::Runner;
use crate::output::{Delivery, OutputArgs, SampleWriter, Stream};
use crate::process::Supervisor;
use crate::provenance::Provenance;
use crate::sources::{advise, warn_of};
use crate::status::{Status, say};

/// Progress is a line of its own, as the command writes to the same terminal.
const PROGRESS_PERIOD: Duration = Duration::from_secs(3);

pub fn run(args: Args) -> Result<Status> {
    let (mut args, machine) = (args.read_as_perf_does()?, Machine::this());
    if args.drill_down {
        return drill::run(&args, &machine);
    }
    let levels = args.topdown.levels();
    let metrics = levels.iter().fold(args.metrics.request(), |all, level| all.metrics(level));
    let wanted = Wanted::default().metrics(metrics).events(&args.events);
    let sources = args.catalogs.load(Some(&machine), &wanted)?;
    let provenance = Provenance::new(&sources, &wanted);
    args.metrics.metrics.extend(args.topdown.groups(&sources)?);
    let request = args.request(&machine)?.on(&machine, &sources);
    let mut distrust = args.trust.load(&sources)?;
    let plan =
        request.avoid(distrust.counters()).plan().map_err(|error| advise(&sources, error))?;
    warn_of(plan.mistakes());
    for event in plan.events().iter().filter(|event| event.name() != event.spec()) {
        distrust.label(event.name(), event.spec());
    }
    let (subject, target) = args.describe(plan.target());
    let stat = Stat::new(plan);
    let mut on_trust = distrust.notes_on_counts(machine.identity().as_deref());
    on_trust.extend(provenance.note());
    let notes = [stat.notes(), on_trust.clone()].concat();
    let mut run =
        Run { subject: Some(subject), target, machine: machine.info(), notes, ..Run::default() };
    provenance.add_facts(&mut run.machine);
    let supervisor = Supervisor::new(!args.command.is_empty())?;
    let control = Control::open(args.timing.control.as_ref()).context("--control")?;
    let mut runner = Runner::new(&args, stat, supervisor, control);

    let started = layout::local_time();
    let delivery @ Delivery { live, .. } = args.delivery(started.as_deref());
    // Opening the output first finds a wrong option or path before anything runs.
    let mut writer = args.output.samples(&run, delivery)?;
    let mut marked = |mut samples: Vec<Sample>| {
        for sample in &mut samples {
            distrust.mark(sample);
            if args.hides_zeros() {
                sample.counts.retain(|row| row.value.map(Number::as_f64) != Some(0.0));
            }
        }
        samples
    };
    let mut run_error = None;
    let writer = if live {
        runner.pass(&mut |stat| {
            writer.tell(&stat.warnings());
            writer.write(&marked(stat.interval()))
        })?;
        if !args.timing.summary {
            writer.add_to_page(&marked(runner.stat.samples()));
        }
        Ok(writer)
    } else {
        run.notes = on_trust;
        run_error = repeat(&mut runner, &mut run)?;
        run.failed_runs = runner.stat.failed_runs();
        run.notes.splice(..0, runner.stat.notes());
        args.output.samples(&run, delivery)
    };
    let (totals, warnings) = (runner.stat.samples(), runner.stat.warnings());
    let mut finish = |mut writer: SampleWriter, samples| {
        writer.tell(&warnings);
        writer.write(&marked(samples)).and_then(|()| writer.finish())
    };
    let last = if live && !args.timing.summary { Vec::new() } else { totals.clone() };
    if let Some(error) =
        runner.output_error.take().or_else(|| writer.and_then(|it| finish(it, last)).err())
    {
        // If only the HTML file failed, the totals are on standard error already.
        if args.is_redirected() || live {
            let delivery = Delivery { stream: Stream::Stderr, ..Delivery::default() };
            // If it is standard error that has failed, there is nowhere left to show them.
            let _ = OutputArgs::default().samples(&run, delivery).and_then(|it| finish(it, totals));
        }
        // A fresh error, since a closed pipe would otherwise end without a word.
        return Err(anyhow!("{error:#}. The counts so far are above."));
    }
    run_error.or(runner.late_error.take()).map_or_else(|| Ok(status(&runner, &run, &totals)), Err)
}

/// Makes every pass of every repeat. Gives the error that stopped them after some had been made.
fn repeat(runner: &mut Runner<'_>, run: &mut Run) -> Result<Option<anyhow::Error>> {
    let wanted = runner.args.timing.repeat.unwrap_or(1);
    let (passes, mut last_progress) = (runner.stat.plan().passes().len() as u64, Instant::now());
    for done in 0..wanted {
        for pass in 1..=passes {
            if last_progress.elapsed() > PROGRESS_PERIOD && io::stderr().is_terminal() {
                let number = u64::from(done) * passes + pass;
                say(format_args!("run {number} of {}", u64::from(wanted) * passes));
                last_progress = Instant::now();
            }
            match runner.pass(&mut |_| Ok(())) {
                Err(error) if done > 0 => {
                    return Ok(Some(error.context(format!("run {} failed", done + 1))));
                }
                ran => ran?,
            }
            runner.supervisor.wait(Some(Duration::ZERO), None)?;
            let is_interrupted = runner.supervisor.interruption.is_some();
            if is_interrupted || runner.late_error.is_some() {
                // Part of a run would drag the mean down, so it counts only if it is the first.
                if done == 0 || pass == passes && !is_interrupted {
                    run.repeats = Some(runner.stat.end_run()).filter(|&runs| runs > 1);
                } else if is_interrupted {
                    run.notes.push(format!("Interrupted after {done} of {wanted} runs."));
                }
                return Ok(None);
            }
        }
        run.repeats = Some(runner.stat.end_run()).filter(|&runs| runs > 1);
    }
    Ok(None)
}

fn status(runner: &Runner<'_>, run: &Run, totals: &[Sample]) -> Status {
    let plan = runner.stat.plan();
    if plan.target().has_ended() {
        say(format_args!("{} has ended", run.subject.as_deref().unwrap_or_default()));
    }
    let shortfall = shortfall(plan, totals, !runner.args.metrics.request().is_empty());
    if let Some(shortfall) = shortfall.filter(|_| runner.args.is_redirected()) {
        say(shortfall);
        // Formats that have no room for the notes have put them on standard error already.
        let Args { layout, output, .. } = runner.args;
        let are_said = layout.is_perfs()
            || layout.metric_only
            || matches!(output.format, Format::Keyval | Format::Prometheus);
        run.notes.iter().filter(|_| !are_said).for_each(say);
    }
    match (runner.status, shortfall) {
        (0, Some(_)) => Status::Unverified,
        (status, _) => Status::PassedOn(status),
    }
}

/// Says what is missing, if the result holds none of the counts or none of the metrics asked for.
fn shortfall(plan: &Plan, totals: &[Sample], has_chosen_metrics: bool) -> Option<&'static str> {
    // A process or cgroup may simply have slept.
    let may_have_slept = !matches!(plan.target(), Target::Command | Target::Cpus(_))
        && totals.iter().any(|sample| sample.duration > Some(0.0));
    let is_lacking = |why: &Option<Reason>| {
        let absence = why.as_ref().and_then(Reason::absence);
        absence.is_some_and(|absence| !(may_have_slept && absence == Absence::NotCounted))
    };
    let is_open = |&event: &usize| plan.events()[event].absence().is_none();
    let (tools, counters): (Vec<_>, Vec<_>) =
        plan.events().iter().partition(|event| matches!(event.event().code, Code::Tool(_)));
    // Times need no counter, so they do not make up for one.
    let is_wanted = |name: &str| counters.is_empty() || tools.iter().all(|it| it.name() != name);
    let mut rows = totals.iter().flat_map(|sample| &sample.counts).peekable();
    let has_rows = rows.peek().is_some();
    let has_count = rows.any(|row| is_wanted(&row.event) && !is_lacking(&row.why))
        && (counters.is_empty() || !plan.groups().is_empty());
    let has_metric = totals.iter().flat_map(|sample| &sample.metrics).any(|row| {
        let can_be_counted = |(info, events): (&MetricInfo, &[usize])| {
            *info == *row.info && events.iter().all(is_open)
        };
        row.value.is_some() || !is_lacking(&row.why) && plan.metrics().any(can_be_counted)
    });
    if !has_count && (has_rows || !counters.is_empty()) {
        let mut causes = totals.iter().flat_map(|it| &it.counts).flat_map(|row| &row.why);
        Some(match causes.any(|why| why.absence() == Some(Absence::Dropped)) {
            true => "no event could be counted to the end",
            false => "no event could be counted",
        })
    } else {
        (has_chosen_metrics && !has_metric).then_some("no selected metric had its counts")
    }
}
