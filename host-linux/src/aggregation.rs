//! Which counts are added up in one sample.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;

use truecount_results::Text;

use crate::Machine;
use crate::target::Scope;

/// Which counts are added up in one sample, as with perf's `--per-core` and the like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregation {
    /// All of the target's.
    #[default]
    Whole,
    /// Each CPU's.
    Cpu,
    /// Each core's.
    Core,
    /// Each die's.
    Die,
    /// Each socket's.
    Socket,
    /// Each NUMA node's.
    Node,
    /// Each thread's.
    Thread,
    /// Each cluster's.
    Cluster,
    /// Those of the CPUs that share a cache of this level, or else of their last level.
    Cache(Option<u8>),
}

/// An aggregate's place in the topology, from the socket down.
type Numbers = [u32; 4];

/// Names an aggregate, and puts aggregates in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AggregateId {
    /// The cgroup's position on the command line.
    pub cgroup: Option<usize>,
    numbers: Numbers,
}

#[derive(Debug, Default)]
pub(crate) struct Aggregate {
    /// As perf prints it, such as `S0-D0-C1`.
    pub label: Option<Text>,
    pub cpus: BTreeSet<u32>,
}

/// The aggregates that have been met. Each scope is looked up in sysfs or procfs once.
#[derive(Debug)]
pub(crate) struct Aggregates {
    machine: Machine,
    aggregation: Aggregation,
    ids: HashMap<Scope, AggregateId>,
    aggregates: BTreeMap<AggregateId, Aggregate>,
}

impl Aggregates {
    pub fn new(machine: Machine, aggregation: Aggregation) -> Self {
        Self { machine, aggregation, ids: HashMap::new(), aggregates: BTreeMap::new() }
    }

    pub fn id(&mut self, mut scope: Scope) -> AggregateId {
        // Each run of a command is another process.
        scope.thread = scope.thread.filter(|_| self.aggregation == Aggregation::Thread);
        if let Some(&id) = self.ids.get(&scope) {
            return id;
        }
        let (numbers, label) = self.locate(scope).unzip();
        let id = AggregateId { cgroup: scope.cgroup, numbers: numbers.unwrap_or_default() };
        let aggregate = self.aggregates.entry(id).or_default();
        aggregate.label = label.map(Text::from);
        aggregate.cpus.extend(scope.cpu);
        self.ids.insert(scope, id);
        id
    }

    fn locate(&self, scope: Scope) -> Option<(Numbers, String)> {
        if let Some(thread) = scope.thread {
            let name = fs::read(format!("/proc/{thread}/comm")).unwrap_or_default();
            let name = String::from_utf8_lossy(name.trim_ascii_end());
            return Some(([thread, 0, 0, 0], format!("{name}-{thread}")));
        }
        let cpu = scope.cpu.filter(|_| self.aggregation != Aggregation::Whole)?;
        let at = self.machine.location(cpu);
        let (socket, die, core) = (at.package, at.die, at.core);
        // As in perf, -1 stands for a cluster or cache that a CPU does not have, and comes first.
        let numbered =
            |id: Option<u32>| id.map_or((0, -1), |id| (id.saturating_add(1), i64::from(id)));
        match self.aggregation {
            Aggregation::Cluster => {
                let (rank, id) = numbered(self.machine.cluster(cpu));
                Some(([socket, die, rank, 0], format!("S{socket}-D{die}-CLS{id}")))
            }
            Aggregation::Cache(level) => {
                let caches = self.machine.caches(cpu);
                let level = level.or(caches.keys().last().copied()).unwrap_or(0);
                let (rank, id) = numbered(caches.get(&level).copied());
                Some((
                    [socket, die, level.into(), rank],
                    format!("S{socket}-D{die}-L{level}-ID{id}"),
                ))
            }
            Aggregation::Whole | Aggregation::Thread => None,
            Aggregation::Cpu => Some(([cpu, 0, 0, 0], format!("CPU{cpu}"))),
            Aggregation::Core => {
                Some(([socket, die, core, 0], format!("S{socket}-D{die}-C{core}")))
            }
            Aggregation::Die => Some(([socket, die, 0, 0], format!("S{socket}-D{die}"))),
            Aggregation::Socket => Some(([socket, 0, 0, 0], format!("S{socket}"))),
            Aggregation::Node => Some(([at.node, 0, 0, 0], format!("N{}", at.node))),
        }
    }

    /// In order. If no counter was opened, there is still one aggregate to say so in.
    pub fn iter(&self) -> impl Iterator<Item = (AggregateId, &Aggregate)> {
        static NOWHERE: Aggregate = Aggregate { label: None, cpus: BTreeSet::new() };
        let fallback = self.aggregates.is_empty().then_some((AggregateId::default(), &NOWHERE));
        self.aggregates.iter().map(|(id, aggregate)| (*id, aggregate)).chain(fallback)
    }

    /// Whether perf shows how many CPUs an aggregate has.
    pub fn shows_cpu_count(&self) -> bool {
        !matches!(self.aggregation, Aggregation::Whole | Aggregation::Cpu | Aggregation::Thread)
    }
}
