//! `stat --drill-down`: runs each level that the library plans, and writes one result.

use std::io::{self, IsTerminal};
use std::slice;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use truecount_import::Sources;
use truecount_import::store::Wanted;
use truecount_linux::drill::{DrillDown, Stop};
use truecount_linux::{Machine, Stat};
use truecount_results::write::Format;
use truecount_results::{Run, Sample};

use super::control::Control;
use super::run::Runner;
use super::{Args, layout, repeat};
use crate::output::{Delivery, OutputArgs, Stream};
use crate::process::Supervisor;
use crate::provenance::Provenance;
use crate::sources::{MetricArgs, advise, warn_of};
use crate::status::{Status, say};

pub fn run(args: &Args, machine: &Machine) -> Result<Status> {
    ensure!(
        !args.command.is_empty() || args.timing.timeout.is_some(),
        "--drill-down counts once for each level, so it needs a command or --timeout"
    );
    // Which nodes it will need shows only on the way.
    let wanted = Wanted::everything();
    let sources = &args.catalogs.load(Some(machine), &wanted)?;
    let provenance = Provenance::new(sources, &wanted);
    let mut distrust = args.trust.load(sources)?;
    let constants = MetricArgs { set: args.metrics.set.clone(), ..MetricArgs::default() };
    let request = args.request(machine)?.with_metrics(constants.request());
    let mut drill = DrillDown::new(request.avoid(distrust.counters()), machine, sources)
        .starting_at(&args.metrics.metrics)
        .map_err(|error| advise(sources, error))?;
    let mut run = Run { machine: machine.info(), ..Run::default() };
    provenance.add_facts(&mut run.machine);
    let started = layout::local_time();
    let delivery = args.delivery(started.as_deref());
    // Opening the output first finds a wrong option or path before anything runs.
    args.output.samples(&run, delivery)?;

    let outcome = run_levels(args, sources, &mut drill, &mut run);
    if outcome.is_err() {
        drill.stop(Stop::Error);
    }
    let ending = drill.ending();
    let Some(mut sample) = drill.sample() else {
        let status = outcome?;
        say(ending);
        return Ok(if status == 0 { Status::Unverified } else { Status::PassedOn(status) });
    };
    warn_of(&drill.mistakes());
    distrust.mark(&mut sample);
    run.notes.splice(..0, drill.notes());
    run.notes.extend(distrust.notes_on_counts(machine.identity().as_deref()));
    run.notes.extend(provenance.note());
    write(args, delivery, &run, &sample, ending.to_string())?;
    Ok(match outcome? {
        0 if !ending.has_values() => Status::Unverified,
        status => Status::PassedOn(status),
    })
}

/// Gives the status of the command that failed, or else 0.
fn run_levels(
    args: &Args,
    sources: &Sources,
    drill: &mut DrillDown<'_>,
    run: &mut Run,
) -> Result<u8> {
    let mut supervisor = Supervisor::new(!args.command.is_empty())?;
    let mut control = Control::open(args.timing.control.as_ref()).context("--control")?;
    while let Some(plan) = drill.plan().map_err(|error| advise(sources, error))? {
        let (subject, target) = args.describe(plan.target());
        (run.subject, run.target) = (Some(subject), target);
        let stat = Stat::new(plan);
        // A Ctrl-C between two levels has reached no command.
        supervisor.wait(Some(Duration::ZERO), None)?;
        if supervisor.interruption.is_some() {
            drill.stop(Stop::Interrupted);
            break;
        }
        if !is_read_from_stderr(args) {
            let parents = drill.parents().join(", ");
            let under = if parents.is_empty() { "" } else { ", under " };
            say(format_args!("counting level {}{under}{parents}", drill.level()));
        }
        let mut runner = Runner::new(args, stat, supervisor, control);
        let mut level = Run::default();
        let error = repeat(&mut runner, &mut level)?.or(runner.late_error.take());
        run.notes.append(&mut level.notes);
        run.repeats = run.repeats.or(level.repeats);
        let stop = match &error {
            Some(_) => Stop::Error,
            None if runner.supervisor.interruption.is_some() || runner.was_stopped => {
                Stop::Interrupted
            }
            None if runner.status != 0 => Stop::FailedOnce,
            None => {
                drill.add(&runner.stat);
                (supervisor, control) = (runner.supervisor, runner.control);
                continue;
            }
        };
        drill.add_unfinished(&runner.stat, stop);
        return error.map_or(Ok(runner.status), Err);
    }
    Ok(0)
}

/// Whether a program may be parsing standard error, so that it must hold the result alone.
fn is_read_from_stderr(args: &Args) -> bool {
    let is_for_people = args.output.format == Format::Table && !args.layout.is_perfs();
    !is_for_people && !args.is_redirected() && !io::stderr().is_terminal()
}

/// Writes the result. The ending is one of its notes where it keeps notes, and is said last.
fn write(
    args: &Args,
    delivery: Delivery<'_>,
    run: &Run,
    sample: &Sample,
    ending: String,
) -> Result<()> {
    let is_a_note = match args.output.format {
        // Notes come first in a table.
        Format::Table => args.is_redirected() && !args.layout.is_perfs(),
        Format::Keyval | Format::Prometheus => false,
        _ => true,
    };
    let write_to = |output: &OutputArgs, delivery, is_a_note: bool| {
        let mut run = run.clone();
        run.notes.extend(is_a_note.then(|| ending.clone()));
        let mut writer = output.samples(&run, delivery)?;
        writer.tell(slice::from_ref(&ending));
        writer.write(slice::from_ref(sample)).and_then(|()| writer.finish())
    };
    if let Err(error) = write_to(&args.output, delivery, is_a_note) {
        if args.is_redirected() {
            let delivery = Delivery { stream: Stream::Stderr, ..Delivery::default() };
            // If it is standard error that has failed, there is nowhere left to show them.
            let _ = write_to(&OutputArgs::default(), delivery, false);
        }
        return Err(anyhow!("{error:#}. The counts so far are above."));
    }
    if is_a_note && !is_read_from_stderr(args) {
        say(ending);
    }
    Ok(())
}
