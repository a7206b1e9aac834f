//! The options of `stat`. Those that `perf stat` has keep its letters and meaning.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::TypedValueParser;
use clap::{ArgAction, value_parser};
use indexmap::IndexSet;
use itertools::Itertools;
use truecount_core::event::Ring;
use truecount_linux::{Aggregation, Cgroup, Cpus, Machine, Request, Target};
use truecount_results::write::Format;

use super::control::Channels;
use super::layout::LayoutArgs;
use super::topdown::TopdownArgs;
use crate::output::{Delivery, OutputArgs, Stream};
use crate::sources::{CatalogArgs, MetricArgs};
use crate::trust::TrustArgs;

/// The events that perf counts by default after its clock, and those that each `-d` adds.
const PERFS_DEFAULTS: &str =
    "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";
const PERFS_DETAILS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

/// Count events and evaluate metrics for a command, a process, CPUs or cgroups
///
/// With no -e, -M or --expr, it shows the everyday metrics that this machine can give.
/// With no command or other target, it counts all CPUs until Ctrl-C.
#[derive(Debug, clap::Args)]
#[command(mut_arg("failures", |arg| arg.hide(true)), args_override_self = true)]
pub struct Args {
    /// Events to count, in perf's syntax; repeatable
    #[arg(short, long = "event", value_name = "EVENTS")]
    pub events: Vec<String>,
    /// Add cache and TLB metrics to the everyday ones, or to the events of -e
    #[arg(short, long, action = ArgAction::Count, conflicts_with_all = ["metrics", "expr", "server"])]
    pub detailed: u8,
    /// Count no default events, and so only time the command
    #[arg(short, long)]
    pub null: bool,
    /// Count the events that name no mode in user space only
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Count the events that name no mode in the kernel only
    #[arg(long)]
    all_kernel: bool,
    /// On a hybrid CPU, count only on this core type, such as core or atom
    #[arg(long, value_name = "TYPE")]
    cputype: Option<String>,
    /// Scale up multiplexed counts, which is always done
    #[arg(short = 'c', long, hide = true)]
    scale: bool,
    /// Count top-down level 1, or the nodes of -M, then run again for the children of each node
    /// that crosses its threshold
    #[arg(long, conflicts_with_all = ["events", "detailed", "expr", "server", "interval"])]
    #[arg(conflicts_with_all = ["null", "topdown", "td_level", "metric_no_threshold"])]
    pub drill_down: bool,
    #[command(flatten)]
    pub metrics: MetricArgs,
    #[command(flatten)]
    pub topdown: TopdownArgs,
    /// Leave out thresholds, and the events that only they need
    #[arg(long, help_heading = "Metrics")]
    metric_no_threshold: bool,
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
    #[command(flatten)]
    pub hooks: HookArgs,
    #[command(flatten)]
    pub layout: LayoutArgs,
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
    /// Each cache of this level, as in --per-cache=L2, or else of the last
    #[arg(long, value_name = "LEVEL", require_equals = true, value_parser = cache_level)]
    per_cache: Option<Option<u8>>,
    /// Each cluster
    #[arg(long)]
    per_cluster: bool,
    /// Each die
    #[arg(long)]
    per_die: bool,
    /// Each socket
    #[arg(long)]
    per_socket: bool,
    /// Each NUMA node
    #[arg(long)]
    per_node: bool,
    /// Each thread of -p or -t; with -a, each of the machine's threads that runs
    #[arg(long)]
    per_thread: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "When to count")]
pub struct TimingArgs {
    /// Print the counts of each interval of this many milliseconds
    #[arg(short = 'I', long = "interval-print", value_name = "MS", value_parser = milliseconds())]
    pub interval: Option<Duration>,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", requires = "interval", value_parser = value_parser!(u64).range(1..))]
    pub interval_count: Option<u64>,
    /// After the intervals, print the counts of the whole run
    #[arg(long)]
    pub summary: bool,
    /// Start counting after this many milliseconds; with -1, when --control says so
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true, value_parser = start())]
    #[arg(default_value = "0", hide_default_value = true)]
    pub delay: Start,
    /// Obey `enable`, `disable`, `ping` and `stop` from fd:CTL[,ACK] or fifo:CTL[,ACK]
    #[arg(long, value_name = "CHANNELS")]
    pub control: Option<Channels>,
    /// Stop after this many milliseconds, and end the command
    #[arg(long, value_name = "MS", value_parser = milliseconds())]
    pub timeout: Option<Duration>,
    /// Run the command this many times, and show the mean and its standard error
    #[arg(short, long, value_name = "N", requires = "command", conflicts_with = "interval")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub repeat: Option<u32>,
    /// Run the command once for each group, so that no count is an estimate
    #[arg(long, requires = "command", conflicts_with = "interval")]
    pub no_multiplex: bool,
}

/// When counting starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    AtOnce,
    After(Duration),
    WhenEnabled,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Around each run")]
pub struct HookArgs {
    /// Run this shell command before each run, without counting it
    #[arg(long, value_name = "SCRIPT")]
    pub pre: Option<OsString>,
    /// Run this shell command after each run, unless that exits with a status other than 0
    #[arg(long, value_name = "SCRIPT")]
    pub post: Option<OsString>,
    /// Write cached data to the disks before each run
    #[arg(short = 'S', long)]
    pub sync: bool,
}

fn task_id() -> impl TypedValueParser<Value = u32> {
    value_parser!(u32).range(1..=i32::MAX.into())
}

fn milliseconds() -> impl TypedValueParser<Value = Duration> {
    value_parser!(u32).range(1..).map(|count| Duration::from_millis(count.into()))
}

fn start() -> impl TypedValueParser<Value = Start> {
    value_parser!(i64).range(-1..=u32::MAX.into()).map(|count| match u64::try_from(count) {
        Ok(0) => Start::AtOnce,
        Ok(count) => Start::After(Duration::from_millis(count)),
        Err(_) => Start::WhenEnabled,
    })
}

fn cache_level(text: &str) -> Result<u8, &'static str> {
    let level = text.strip_prefix(['L', 'l']).and_then(|level| level.parse().ok());
    level.filter(|level| (1..=4).contains(level)).ok_or("the levels are L1 to L4")
}

impl Args {
    /// Gives perf's meaning to what clap cannot: `--cpu LIST`, an empty name in `-G`, and what
    /// `--topdown` and `--quiet` imply.
    pub fn read_as_perf_does(mut self) -> Result<Self> {
        let target = &mut self.target;
        // No catalog's name or identity is also a list of CPUs.
        if let Some(cpus) = self.catalogs.cpu.as_ref().and_then(|text| text.parse::<Cpus>().ok()) {
            ensure!(
                !target.names_tasks() && target.wide.cpu_list.is_none(),
                "--cpu with a list of CPUs cannot be used with -p, -t or -C"
            );
            (self.catalogs.cpu, target.wide.cpu_list) = (None, Some(cpus));
        }
        for name in target.wide.cgroup.iter_mut().filter(|name| name.is_empty()) {
            name.push('/');
        }
        let (layout, output) = (&mut self.layout, &mut self.output);
        layout.check(output.format)?;
        layout.metric_only |=
            self.topdown.topdown && !layout.no_metric_only && output.format == Format::Table;
        if layout.quiet {
            (output.output, output.format) = (Some("/dev/null".into()), Format::Table);
            (layout.field_separator, layout.json_output, layout.metric_only) = Default::default();
        }
        Ok(self)
    }

    /// How the result reaches the user. `started` is the time of day.
    pub fn delivery<'a>(&'a self, started: Option<&'a str>) -> Delivery<'a> {
        let Self { layout, timing, .. } = self;
        let mut perf = layout.perf_options();
        perf.repeated = timing.repeat > Some(1);
        perf.summary = timing.summary && !layout.no_csv_summary;
        let (stream, live) = (layout.stream(), timing.interval.is_some());
        Delivery { stream, live, perf, append: layout.append, started }
    }

    /// Whether the result goes elsewhere than to standard error.
    pub fn is_redirected(&self) -> bool {
        self.output.output.is_some() || self.layout.stream() != Stream::Stderr
    }

    /// Whether counts of 0 are left out. perf does that by itself for all the machine's threads.
    pub fn hides_zeros(&self) -> bool {
        self.layout.hide_zero_events
            || self.layout.is_perfs() && self.aggregation.per_thread && !self.target.names_tasks()
    }

    /// The events that perf would add, which its scripts expect a row for even if they are not supported.
    fn perfs_events(&self, target: &Target) -> Vec<&'static str> {
        let names_each_cgroup = self.target.wide.cgroup.len() > 1;
        let has_no_defaults = self.layout.metric_only || self.null || self.drill_down;
        if !self.layout.is_perfs() || has_no_defaults || names_each_cgroup {
            return Vec::new();
        }
        let is_on_cpus = target.cpus().is_some() && !self.aggregation.per_thread;
        let defaults = [if is_on_cpus { "cpu-clock" } else { "task-clock" }, PERFS_DEFAULTS];
        let is_default = self.events.is_empty() && self.metrics.request().is_empty();
        let details = PERFS_DETAILS.into_iter().take(self.detailed.into());
        defaults.into_iter().filter(|_| is_default).chain(details).collect()
    }

    pub fn request(&self, machine: &Machine) -> Result<Request<'_>> {
        let wide = &self.target.wide;
        let named = wide.cgroup.iter().filter(|_| wide.cgroup.len() > 1);
        let positions = named.filter_map(|name| wide.cgroups().get_index_of(&**name));
        let target = self.target(machine)?;
        let lists = self.events.iter().map(String::as_str).chain(self.perfs_events(&target));
        let ring = self.all_user.then_some(Ring::User).or(self.all_kernel.then_some(Ring::Kernel));
        let mut request = lists
            .fold(Request::default(), Request::events)
            .with_metrics(self.metrics.request())
            .no_thresholds(self.metric_no_threshold)
            .only_in(ring)
            .keep_names(self.layout.is_perfs())
            .core_type(self.cputype.as_deref())
            .target(target)
            .aggregation(self.aggregation.chosen())
            .no_inherit(self.target.no_inherit)
            .delayed(self.timing.delay != Start::AtOnce)
            .no_multiplex(self.timing.no_multiplex)
            .cgroup_of_each(positions.collect());
        // perf has metrics for any events, so a script may give --metric-only without -M.
        if (self.events.is_empty() || self.layout.metric_only) && !self.null {
            request = request.if_available("Everyday");
        }
        if self.detailed > 0 && !self.null {
            request = request.if_available("Caches").if_available("TLB");
        }
        Ok(request)
    }

    fn target(&self, machine: &Machine) -> Result<Target> {
        let TargetArgs { pid, tid, wide, .. } = &self.target;
        let cpus = wide.cpu_list.as_ref().unwrap_or(machine.online()).clone();
        let open =
            |name| Cgroup::open(name).with_context(|| format!("cannot open the cgroup {name}"));
        Ok(if !pid.is_empty() {
            Target::Processes(pid.clone())
        } else if !tid.is_empty() {
            Target::Threads(tid.clone())
        } else if !wide.cgroups().is_empty() {
            Target::Cgroups(wide.cgroups().into_iter().map(open).collect::<Result<_>>()?, cpus)
        } else if wide.all_cpus || wide.cpu_list.is_some() || self.command.is_empty() {
            Target::Cpus(cpus)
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
            (Target::Threads(_), _) if !self.target.names_tasks() => {
                ("all threads".to_owned(), vec!["-a".to_owned()])
            }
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

impl TargetArgs {
    /// Whether it has `-p` or `-t`.
    pub fn names_tasks(&self) -> bool {
        !(self.pid.is_empty() && self.tid.is_empty())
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
            (self.per_cache.is_some(), Aggregation::Cache(self.per_cache.flatten())),
            (self.per_cluster, Aggregation::Cluster),
            (self.per_die, Aggregation::Die),
            (self.per_socket, Aggregation::Socket),
            (self.per_node, Aggregation::Node),
            (self.per_thread, Aggregation::Thread),
        ];
        let chosen = flags.into_iter().find(|(given, _)| *given);
        chosen.map_or(Aggregation::Whole, |(_, aggregation)| aggregation)
    }
}
