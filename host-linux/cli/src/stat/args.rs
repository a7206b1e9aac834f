//! The options of `stat`. Those that `perf stat` has keep its letters and meaning.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{NonEmptyStringValueParser, TypedValueParser};
use clap::{ArgAction, value_parser};
use indexmap::IndexSet;
use itertools::Itertools;
use truecount_linux::{Aggregation, Cgroup, Cpus, Machine, Request, Target};

use crate::output::OutputArgs;
use crate::sources::{CatalogArgs, MetricArgs};
use crate::trust::TrustArgs;

/// Count events and evaluate metrics for a command, a process, CPUs or cgroups
///
/// With no -e, -M or --expr, it shows the everyday metrics that this machine can give.
#[derive(Debug, clap::Args)]
#[command(mut_arg("failures", |arg| arg.hide(true)))]
pub struct Args {
    /// Events to count, in perf's syntax; repeatable
    #[arg(short, long = "event", value_name = "EVENTS")]
    pub events: Vec<String>,
    /// Add cache and TLB metrics to the everyday ones, or to the events of -e
    #[arg(short, long, action = ArgAction::Count, conflicts_with_all = ["metrics", "expr", "server"])]
    pub detailed: u8,
    /// Count top-down level 1, or the nodes of -M, then run again for the children of each node
    /// that crosses its threshold
    #[arg(long, conflicts_with_all = ["events", "detailed", "expr", "server", "interval"])]
    pub drill_down: bool,
    #[command(flatten)]
    pub metrics: MetricArgs,
    #[command(flatten)]
    pub catalogs: CatalogArgs,
    #[command(flatten)]
    pub trust: TrustArgs,
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub aggregation: AggregationArgs,
    #[command(flatten)]
    pub timing: TimingArgs,
    /// Print perf's columns, separated by this
    #[arg(short = 'x', long, value_name = "TEXT", help_heading = "Output")]
    #[arg(value_parser = NonEmptyStringValueParser::new(), allow_hyphen_values = true)]
    pub field_separator: Option<String>,
    #[command(flatten)]
    pub output: OutputArgs,
    /// The command to run. With -p, -t, -a, -C or -G, counting lasts as long as it does
    #[arg(trailing_var_arg = true, help_heading = None::<&str>)]
    pub command: Vec<OsString>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What to count")]
pub struct TargetArgs {
    /// Running processes, with all their threads
    #[arg(short, long, value_delimiter = ',', value_parser = task_id(), conflicts_with = "wide")]
    pub pid: Vec<u32>,
    /// Running threads
    #[arg(short, long, value_delimiter = ',', value_parser = task_id())]
    #[arg(conflicts_with_all = ["wide", "pid"])]
    pub tid: Vec<u32>,
    #[command(flatten)]
    pub wide: WideArgs,
    /// Leave out the threads and processes that the target starts
    #[arg(short = 'i', long)]
    pub no_inherit: bool,
}

#[derive(Debug, clap::Args)]
#[group(id = "wide")]
pub struct WideArgs {
    /// All CPUs
    #[arg(short, long)]
    pub all_cpus: bool,
    /// These CPUs, as in 0,2-3. As in perf, --cpu takes such a list too
    #[arg(short = 'C', long = "cpus", value_name = "LIST")]
    pub cpu_list: Option<Cpus>,
    /// Cgroups: one for all events, or one for each event of -e
    #[arg(short = 'G', long, value_name = "NAMES", value_delimiter = ',')]
    pub cgroup: Vec<String>,
    /// Cgroups, in each of which every event is counted
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "cgroup")]
    pub for_each_cgroup: Vec<String>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Aggregation")]
#[group(multiple = false)]
pub struct AggregationArgs {
    /// Each CPU
    #[arg(short = 'A', long)]
    no_aggr: bool,
    /// Each core
    #[arg(long)]
    per_core: bool,
    /// Each die
    #[arg(long)]
    per_die: bool,
    /// Each socket
    #[arg(long)]
    per_socket: bool,
    /// Each NUMA node
    #[arg(long)]
    per_node: bool,
    /// Each thread of -p or -t
    #[arg(long)]
    per_thread: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "When to count")]
pub struct TimingArgs {
    /// Print the counts of each interval of this many milliseconds
    #[arg(short = 'I', long = "interval-print", value_name = "MS", value_parser = milliseconds(1))]
    pub interval: Option<Duration>,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", requires = "interval", value_parser = value_parser!(u64).range(1..))]
    pub interval_count: Option<u64>,
    /// After the intervals, print the counts of the whole run
    #[arg(long, requires = "interval")]
    pub summary: bool,
    /// Start counting after this many milliseconds
    #[arg(short = 'D', long, value_name = "MS", value_parser = milliseconds(0))]
    pub delay: Option<Duration>,
    /// Stop after this many milliseconds, and end the command
    #[arg(long, value_name = "MS", value_parser = milliseconds(1))]
    pub timeout: Option<Duration>,
    /// Run the command this many times, and show the mean and its standard error
    #[arg(short, long, value_name = "N", requires = "command", conflicts_with = "interval")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub repeat: Option<u32>,
    /// Run the command once for each group, so that no count is an estimate
    #[arg(long, requires = "command", conflicts_with = "interval")]
    pub no_multiplex: bool,
}

fn task_id() -> impl TypedValueParser<Value = u32> {
    value_parser!(u32).range(1..=i32::MAX.into())
}

fn milliseconds(least: i64) -> impl TypedValueParser<Value = Duration> {
    value_parser!(u32).range(least..).map(|count| Duration::from_millis(count.into()))
}

impl Args {
    /// Gives perf's meaning to what clap cannot: `--cpu LIST`, `-D 0` and an empty name in `-G`.
    pub fn read_as_perf_does(mut self) -> Result<Self> {
        let target = &mut self.target;
        // No catalog's name or identity is also a list of CPUs.
        if let Some(cpus) = self.catalogs.cpu.as_ref().and_then(|text| text.parse::<Cpus>().ok()) {
            ensure!(
                target.pid.is_empty() && target.tid.is_empty() && target.wide.cpu_list.is_none(),
                "--cpu with a list of CPUs cannot be used with -p, -t or -C"
            );
            (self.catalogs.cpu, target.wide.cpu_list) = (None, Some(cpus));
        }
        for name in target.wide.cgroup.iter_mut().filter(|name| name.is_empty()) {
            name.push('/');
        }
        self.timing.delay = self.timing.delay.filter(|delay| !delay.is_zero());
        Ok(self)
    }

    pub fn request(&self, machine: &Machine) -> Result<Request<'_>> {
        let wide = &self.target.wide;
        let named = wide.cgroup.iter().filter(|_| wide.cgroup.len() > 1);
        let positions = named.filter_map(|name| wide.cgroups().get_index_of(&**name));
        let lists = self.events.iter().map(String::as_str);
        let mut request = lists
            .fold(Request::default(), Request::events)
            .with_metrics(self.metrics.request())
            .target(self.target(machine)?)
            .aggregation(self.aggregation.chosen())
            .no_inherit(self.target.no_inherit)
            .delayed(self.timing.delay.is_some())
            .no_multiplex(self.timing.no_multiplex)
            .cgroup_of_each(positions.collect());
        if self.events.is_empty() {
            request = request.if_available("Everyday");
        }
        if self.detailed > 0 {
            request = request.if_available("Caches").if_available("TLB");
        }
        Ok(request)
    }

    fn target(&self, machine: &Machine) -> Result<Target> {
        let TargetArgs { pid, tid, wide, .. } = &self.target;
        let by_cpu = !matches!(self.aggregation.chosen(), Aggregation::Whole | Aggregation::Thread);
        // As in perf, watching over time or by CPU with nothing else named means all CPUs.
        let watches = by_cpu || self.timing.interval.or(self.timing.timeout).is_some();
        let cpus = wide.cpu_list.as_ref().unwrap_or(machine.online()).clone();
        let open =
            |name| Cgroup::open(name).with_context(|| format!("cannot open the cgroup {name}"));
        Ok(if !pid.is_empty() {
            Target::Processes(pid.clone())
        } else if !tid.is_empty() {
            Target::Threads(tid.clone())
        } else if !wide.cgroups().is_empty() {
            Target::Cgroups(wide.cgroups().into_iter().map(open).collect::<Result<_>>()?, cpus)
        } else if wide.all_cpus || wide.cpu_list.is_some() || self.command.is_empty() && watches {
            Target::Cpus(cpus)
        } else if self.command.is_empty() {
            bail!(
                "there is nothing to count: give a command after --, or one of -p, -t, -a, -C and -G"
            );
        } else {
            Target::Command
        })
    }

    /// What was counted, for a heading, and the words that say the same to `perf record`.
    pub fn describe(&self, target: &Target) -> (String, Vec<String>) {
        let ids = target.tasks().iter().join(",");
        let command = self.command.iter().map(|word| word.display().to_string()).collect_vec();
        let (heading, mut words) = match (target, &self.target.wide.cpu_list) {
            (Target::Command, _) => (command.join(" "), vec![]),
            (Target::Processes(_), _) => (format!("process {ids}"), vec!["-p".to_owned(), ids]),
            (Target::Threads(_), _) => (format!("thread {ids}"), vec!["-t".to_owned(), ids]),
            (_, Some(cpus)) => (format!("CPU {cpus}"), vec!["-C".to_owned(), cpus.to_string()]),
            (_, None) => ("all CPUs".to_owned(), vec!["-a".to_owned()]),
        };
        if let [cgroup] = Vec::from_iter(self.target.wide.cgroups())[..] {
            words.extend(["-G".to_owned(), cgroup.to_owned()]);
        }
        if !command.is_empty() {
            words.push("--".to_owned());
            words.extend(command);
        }
        (heading, words)
    }
}

impl WideArgs {
    /// Each once, in the order in which they were first named.
    pub fn cgroups(&self) -> IndexSet<&str> {
        self.cgroup.iter().chain(&self.for_each_cgroup).map(String::as_str).collect()
    }
}

impl AggregationArgs {
    fn chosen(&self) -> Aggregation {
        let flags = [
            (self.no_aggr, Aggregation::Cpu),
            (self.per_core, Aggregation::Core),
            (self.per_die, Aggregation::Die),
            (self.per_socket, Aggregation::Socket),
            (self.per_node, Aggregation::Node),
            (self.per_thread, Aggregation::Thread),
        ];
        let chosen = flags.into_iter().find(|(given, _)| *given);
        chosen.map_or(Aggregation::Whole, |(_, aggregation)| aggregation)
    }
}
