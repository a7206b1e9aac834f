//! `truecount plan`: the groups and counters that a measurement would use.

mod commands;
mod perf_events;
mod preview;

use anyhow::{Result, ensure};
use truecount_linux::{Counter, CounterSet, Machine, Obstacle, Request, Target};

use self::commands::{Commands, Subject};
use self::preview::Preview;
use crate::output::ListingArgs;
use crate::provenance::Provenance;
use crate::sources::{CatalogArgs, MetricArgs, advise, warn_of};
use crate::status::Status;
use crate::trust::TrustArgs;

/// Show the groups and counters that stat would use for a command
///
/// With --cpu, or with no PMU, the catalog stands in for the kernel. Where only the machine could
/// tell a #literal, such as #smt_on, both branches of a condition on it are planned for.
///
/// It also prints a perf stat command with the same groups, for a machine that has only perf, and
/// the truecount eval command that reads perf's result.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Events, as perf's -e takes them; repeatable
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    /// Counters that are taken, such as pmc3,fixed1
    #[arg(long, value_name = "COUNTERS", value_delimiter = ',')]
    avoid: Vec<Counter>,
    #[command(flatten)]
    metrics: MetricArgs,
    #[command(flatten)]
    catalogs: CatalogArgs,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    output: ListingArgs,
}

pub fn run(args: Args) -> Result<Status> {
    let metrics = args.metrics.request();
    let has_work = !args.events.is_empty() || !metrics.is_empty();
    ensure!(has_work, "there is nothing to plan: give -e, -M or --expr");
    let this = Machine::this();
    let wanted = args.metrics.wanted().events(&args.events);
    let sources = args.catalogs.load(Some(&this), &wanted)?;
    let live = args.catalogs.cpu.is_none().then_some(&this);
    let machine = match live {
        Some(this) if this.missing_pmu().is_none() => this.clone(),
        Some(this) => this.clone().assuming(sources.cores()),
        None => Machine::of_cores(sources.cores()),
    };
    let mut distrust = args.trust.load(&sources)?;
    let avoided = distrust.counters() | CounterSet::from_iter(args.avoid);
    let request = args.events.iter().fold(Request::default(), |request, list| request.events(list));
    let request = request.with_metrics(metrics).on(&machine, &sources).target(Target::Command);
    let plan_without =
        |avoided| request.clone().avoid(avoided).plan().map_err(|error| advise(&sources, error));
    let plan = plan_without(avoided)?;
    let with_watchdog = plan
        .needs_watchdogs_counter()
        .map(|counter| plan_without(avoided | counter))
        .transpose()?;

    warn_of(plan.mistakes());
    let mut preview = Preview::new(&plan, &sources, &mut distrust);
    preview.notes =
        [plan.notes(), distrust.notes(live.and_then(Machine::identity).as_deref())].concat();
    if !avoided.is_empty() {
        preview.notes.push(format!("These counters are left out: {avoided}."));
    }
    preview.notes.extend(live.and_then(Machine::missing_pmu).iter().map(Obstacle::advice));
    if machine.has_watchdog() {
        preview.notes.push("One counter is left for the NMI watchdog.".into());
    }
    preview.notes.extend(Provenance::new(&sources, &wanted).note());
    let (metrics, catalogs) = (&args.metrics, &args.catalogs);
    let subject = Subject { metrics, catalogs, machine: &machine, sources: &sources };
    preview.perf = Commands::new(&subject, &plan, with_watchdog.as_ref())?;
    args.output.print(&preview, &preview.table())?;
    let nothing_fits = preview.groups.is_empty() && preview.elsewhere.iter().any(|row| row.blocked);
    Ok(if nothing_fits { Status::Unverified } else { Status::Done })
}
