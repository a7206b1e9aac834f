//! `truecount compare`: whether one command is faster than another, and in which counts they differ.

mod rounds;
mod shell;

use anyhow::{Result, ensure};
use clap::value_parser;
use itertools::Itertools;
use truecount_import::Sources;
use truecount_import::store::Wanted;
use truecount_linux::{CounterSet, Machine, Plan, Request, Resolver, Spec, Target};
use truecount_results::{CommandComparison, Gate, Run, Sample};

use self::rounds::{Rounds, Stop};
use crate::fail_if::GateArgs;
use crate::output::OutputArgs;
use crate::provenance::Provenance;
use crate::sources::{CatalogArgs, MetricArgs, advise, warn_of};
use crate::status::{Status, say};
use crate::trust::TrustArgs;

/// These fit the counters together on every x86 core since Nehalem, beside the NMI watchdog.
const DEFAULT_EVENTS: &str =
    "task-clock,page-faults,context-switches,cycles,instructions,cache-misses,branch-misses";
const DEFAULT_METRICS: &str = "IPC";
const IN_A_SHELL: &str =
    "A command needs a shell, so each ran in /bin/sh, whose work is counted too.";

/// Run commands in turn, and say how their times, memory and counts differ from the first's
///
/// Each change comes with its confidence interval, and one that the noise explains is called noise.
/// A command that fails ends the comparison, with status 3.
#[derive(Debug, clap::Args)]
#[command(mut_arg("failures", |arg| arg.hide(true)))]
pub struct Args {
    /// Two or more command lines, each in quotes. The first is the baseline
    #[arg(value_name = "COMMAND", required = true)]
    commands: Vec<String>,
    /// Events to count, in perf's syntax; repeatable [default: time, faults, cycles, misses]
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    #[command(flatten)]
    gates: GateArgs,
    #[command(flatten)]
    runs: RunArgs,
    #[command(flatten)]
    metrics: MetricArgs,
    #[command(flatten)]
    catalogs: CatalogArgs,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Runs")]
struct RunArgs {
    /// Run each command this many times [default: 12, or as often as fits in 3 seconds]
    #[arg(short, long, alias = "runs", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(2..=100_000))]
    repeat: Option<u32>,
    /// Runs of each command that come first and are left out
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    warmup: u32,
    /// Run this in a shell before every run, without counting it
    #[arg(long, value_name = "COMMAND")]
    prepare: Option<String>,
    /// Let the commands write to standard error. By default their output is dropped
    #[arg(long)]
    show_output: bool,
}

pub fn run(args: Args) -> Result<Status> {
    let lines = args.commands.iter().map(String::as_str).collect_vec();
    ensure!(lines.len() > 1, "give two commands, each in quotes; `stat -r` repeats a single one");
    let most = CommandComparison::MAX_COMMANDS;
    ensure!(lines.len() <= most, "{} commands are past the limit of {most}", lines.len());
    let (words, has_shell) = shell::split(&lines)?;
    args.output.check_for_counts()?;

    let machine = Machine::this();
    let (sources, provenance) = args.sources(&machine)?;
    let mut distrust = args.trust.load(&sources)?;
    let plan = args.plan(&machine, &sources, distrust.counters())?;
    warn_of(plan.mistakes());
    for event in plan.events().iter().filter(|event| event.name() != event.spec()) {
        distrust.label(event.name(), event.spec());
    }

    let mut rounds = Rounds::new(&args.runs, lines.into_iter().zip(words).collect(), plan)?;
    let interruption = match rounds.run() {
        Ok(()) => None,
        Err(Stop::Interrupted(signal)) => Some(Status::PassedOn(128 + signal as u8)),
        Err(Stop::Error(error)) => return Err(error),
        Err(Stop::Failed(name, failure, messages)) => {
            let messages = messages.lines().map(|line| format!("\n  {line}")).join("");
            say(format_args!("nothing is compared, since {name} failed: {failure}{messages}"));
            return Ok(Status::Unverified);
        }
    };
    if let Some(status) = interruption.filter(|_| rounds.done < 2) {
        say("interrupted before each command had run twice, so nothing is compared");
        return Ok(status);
    }

    let mut notes = rounds.stats.iter().flat_map(|stat| stat.notes()).unique().collect_vec();
    notes.extend(distrust.notes_on_counts(machine.identity().as_deref()));
    notes.extend(provenance.note());
    notes.extend(has_shell.then(|| IN_A_SHELL.to_owned()));
    notes.extend(interruption.map(|_| format!("Interrupted after {} whole rounds.", rounds.done)));
    let (commands, fail_if, repeats) =
        (args.commands.clone(), args.gates.fail_if.clone(), Some(rounds.done));
    let mut run =
        Run { commands, fail_if, repeats, machine: machine.info(), notes, ..Run::default() };
    provenance.add_facts(&mut run.machine);
    let mut samples = rounds.stats.iter().flat_map(|stat| stat.samples()).collect_vec();
    samples.iter_mut().for_each(|sample| distrust.mark(sample));
    let has_counts = samples.iter().all(|sample| args.has_what_was_asked_for(sample));

    let result = CommandComparison::new(run, samples)?;
    args.output.fresh_commands(&result)?;
    Ok(match interruption.unwrap_or(result.verdict().into()) {
        Status::Done if !has_counts => Status::Unverified,
        status => status,
    })
}

impl Args {
    fn chooses_nothing(&self) -> bool {
        self.events.is_empty() && self.metrics.request().is_empty()
    }

    /// A gate's name may be that of an event or of a metric, so one that is unknown is looked for
    /// as both in the added catalogs.
    fn sources(&self, machine: &Machine) -> Result<(Sources, Provenance)> {
        let load = |names: &[&str]| {
            let metrics = names.iter().fold(self.metrics.request(), |all, name| all.metrics(name));
            let wanted = Wanted::default().metrics(metrics).events(&self.events).events(names);
            let sources = self.catalogs.load(Some(machine), &wanted)?;
            let provenance = Provenance::new(&sources, &wanted);
            Ok((sources, provenance))
        };
        let loaded: (Sources, _) = load(&[])?;
        let is_known = |gate: &Gate| {
            let resolves = |spec| Resolver::new(machine, &loaded.0).resolve(&spec).is_ok();
            gate.limits_usage()
                || self.limits_a_metric(gate, &loaded.0)
                || Spec::parse(gate.name()).is_ok_and(resolves)
        };
        let unknown = self.gates.fail_if.iter().filter(|gate| !is_known(gate));
        match &unknown.map(Gate::name).collect_vec()[..] {
            [] => Ok(loaded),
            names => load(names),
        }
    }

    fn limits_a_metric(&self, gate: &Gate, sources: &Sources) -> bool {
        self.metrics.expr.iter().any(|(name, _)| gate.limits_metric(name))
            || sources.metrics(&[]).definitions().iter().any(|it| gate.limits_metric(it.name))
    }

    /// Plans what was asked for, and whatever else a gate names.
    fn plan(&self, machine: &Machine, sources: &Sources, avoided: CounterSet) -> Result<Plan> {
        let mut request = Request::default().with_metrics(self.metrics.request());
        request = self.events.iter().map(String::as_str).fold(request, Request::events);
        if self.chooses_nothing() {
            request = request.events(DEFAULT_EVENTS).if_available(DEFAULT_METRICS);
        }
        // An estimate's error could hide a change, or pass for one.
        request = request.no_multiplex(true).target(Target::Command).avoid(avoided);
        let planned = |request: &Request<'_>| {
            request.clone().on(machine, sources).plan().map_err(|error| advise(sources, error))
        };
        let mut plan = planned(&request)?;
        for gate in &self.gates.fail_if {
            if !is_measured(gate, &plan) {
                request = match self.limits_a_metric(gate, sources) {
                    true => request.metrics(gate.name()),
                    false => request.events(gate.name()),
                };
                plan = planned(&request)
                    .map_err(|error| error.context(format!("--fail-if {gate}")))?;
            }
        }
        Ok(plan)
    }

    /// As in `stat`, one count of `-e` and one metric of `-M` are enough.
    fn has_what_was_asked_for(&self, sample: &Sample) -> bool {
        let has_count = sample.counts.iter().any(|row| row.value.is_some());
        let has_metric = sample.metrics.iter().any(|row| row.had_its_counts());
        (has_count || self.events.is_empty()) && (has_metric || self.metrics.request().is_empty())
    }
}

fn is_measured(gate: &Gate, plan: &Plan) -> bool {
    gate.limits_usage()
        || plan.metrics().any(|(info, _)| gate.limits_metric(&info.name))
        || plan
            .events()
            .iter()
            .any(|it| gate.limits_event(it.spec()) && gate.has_modes_of(it.spec()))
}
