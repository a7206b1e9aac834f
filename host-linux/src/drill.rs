//! Walks down a top-down tree, with one run for each level.
//!
//! ```no_run
//! use std::process::Command;
//! use truecount_linux::drill::DrillDown;
//! use truecount_linux::{Machine, Request, Stat, Target};
//!
//! let machine = Machine::this();
//! let sources = machine.sources(&[])?;
//! let mut drill = DrillDown::new(Request::default().target(Target::Command), &machine, &sources);
//! while let Some(plan) = drill.plan()? {
//!     let mut stat = Stat::new(plan);
//!     stat.run(|| Command::new("./bench"))?;
//!     drill.add(&stat);
//! }
//! println!("{}", drill.ending());
//! # Ok::<(), truecount_linux::Error>(())
//! ```

mod ending;
mod tree;

use itertools::Itertools;
use truecount_core::metric::Metric;
use truecount_import::{Mistake, Sources};
use truecount_results::{Caveat, Failure, MetricRow, Sample};

pub use self::ending::{Bottleneck, End, Ending, Stop};
use self::tree::Tree;
use crate::{Aggregation, Error, Machine, Obstacle, Plan, Request, Stat};

/// The group that selects one level's nodes, each on its own core type. No vendor has that name.
const LEVEL: &str = "the nodes of this level";

/// Counts level 1 of top-down, and then only the children of nodes that crossed their thresholds.
///
/// The tree is that of the sources' files if they have one with thresholds, or else the built-in
/// one. Each core type of a hybrid goes down its own.
#[derive(Debug)]
pub struct DrillDown<'a> {
    request: Request<'a>,
    machine: &'a Machine,
    tree: Tree<'a>,
    /// The nodes of the next run.
    pending: Vec<Metric<'a>>,
    levels: Vec<Level>,
    /// Why the pending nodes were not counted, or not to the end.
    halt: Option<Halt>,
}

/// What the runs of one level gave.
#[derive(Debug)]
struct Level {
    number: usize,
    sample: Sample,
    notes: Vec<String>,
    mistakes: Vec<Mistake>,
}

#[derive(Debug)]
enum Halt {
    /// The machine can count none of the nodes, for these reasons.
    Uncountable(Vec<String>),
    /// Nothing was counted for the nodes.
    Before(Stop),
    /// The last level is theirs, and may not be of the same work as the others.
    During(Stop),
}

impl<'a> DrillDown<'a> {
    /// `request` gives the target, the constants and how to count. It should select no metric.
    pub fn new(request: Request<'a>, machine: &'a Machine, sources: &'a Sources) -> Self {
        let (request, tree) = (request.on(machine, sources), Tree::new(machine, sources));
        Self { request, machine, pending: tree.level_1(), tree, levels: Vec::new(), halt: None }
    }

    /// Starts at these nodes, or at those of these groups. With none, it stays at level 1.
    pub fn starting_at(mut self, names: &[impl AsRef<str>]) -> Result<Self, Error> {
        if !names.is_empty() {
            self.pending = self.tree.named(names.iter().map(AsRef::as_ref))?;
        }
        Ok(self)
    }

    /// Plans the next level. `None` once the drill-down has ended.
    pub fn plan(&mut self) -> Result<Option<Plan>, Error> {
        if self.halt.is_some() || self.pending.is_empty() {
            return Ok(None);
        }
        let thresholds = self.pending.iter().map(|node| self.threshold(node)).collect_vec();
        let nodes = self.pending.iter().zip(&thresholds).map(|(node, threshold)| {
            let mut node: Metric<'_> = *node;
            (node.threshold, node.groups) = (threshold, LEVEL);
            node
        });
        let request = self.request.clone().define(nodes);
        let plan = match request.define(self.tree.context(&self.pending)).metrics(LEVEL).plan() {
            Err(Error::NoTask(_)) if !self.levels.is_empty() => {
                self.stop(Stop::TargetEnded);
                return Ok(None);
            }
            plan => plan?,
        };
        if plan.options.aggregation != Aggregation::Whole || plan.target().cgroups().len() > 1 {
            return Err(Error::Usage(
                "a drill-down follows one tree, so it cannot keep CPUs, threads or cgroups apart: \
                 choose which to count with -C, -t or -G"
                    .into(),
            ));
        }
        self.halt = why_uncountable(&plan).map(Halt::Uncountable);
        Ok(self.halt.is_none().then_some(plan))
    }

    /// The number of the next level, from 1.
    pub fn level(&self) -> usize {
        self.pending.iter().map(|node| self.tree.level_of(node)).min().unwrap_or(1)
    }

    /// The names of the nodes whose children the next level counts.
    pub fn parents(&self) -> impl Iterator<Item = &'a str> {
        self.pending.iter().map(|node| node.parent).filter(|name| !name.is_empty()).unique()
    }

    /// Takes in the runs of the last [plan](Self::plan). If the command failed, that ends the
    /// drill-down. Reaching a time limit does not.
    pub fn add(&mut self, stat: &Stat) {
        self.add_level(stat, None);
    }

    /// Takes in the runs of a level that was cut short, and ends the drill-down.
    pub fn add_unfinished(&mut self, stat: &Stat, stop: Stop) {
        self.add_level(stat, Some(stop));
    }

    /// Ends the drill-down before its next level.
    pub fn stop(&mut self, stop: Stop) {
        self.halt.get_or_insert(Halt::Before(stop));
    }

    fn add_level(&mut self, stat: &Stat, stop: Option<Stop>) {
        let mut sample = stat.samples().into_iter().next().unwrap_or_default();
        let failure = sample.failure.clone().filter(|failure| *failure != Failure::Timeout);
        if failure.is_some() && !self.levels.is_empty() {
            let caveat = Caveat::Note { text: "from a run that failed".into() };
            let counts = sample.counts.iter_mut().map(|row| &mut row.caveats);
            let all = counts.chain(sample.metrics.iter_mut().map(|row| &mut row.caveats));
            all.for_each(|caveats| caveats.push(caveat.clone()));
        }
        let (notes, mistakes) = (stat.notes(), stat.plan().mistakes().to_vec());
        self.levels.push(Level { number: self.level(), sample, notes, mistakes });
        self.halt = failure.map(Stop::Failed).or(stop).map(Halt::During);
        if self.halt.is_none() {
            let rows = self.levels.last().into_iter().flat_map(|level| &level.sample.metrics);
            let children = rows.filter(|row| is_over(row)).flat_map(|row| self.tree.children(row));
            // A file's parents may form a circle.
            let is_new = |node: &Metric<'_>| self.row(node.name, node.pmu).is_none();
            self.pending = children.filter(is_new).collect();
        }
    }

    /// The node's threshold, with the values of earlier levels in place of their names. So no
    /// ancestor is counted again, and the verdict agrees with the values that the result shows.
    fn threshold(&self, node: &Metric<'_>) -> String {
        tree::substitute(node.threshold, |name| self.row(name, node.pmu)?.value)
    }

    fn row(&self, name: &str, pmu: &str) -> Option<&MetricRow> {
        let mut rows = self.levels.iter().flat_map(|level| &level.sample.metrics);
        rows.find(|row| row.info.name == name && row.info.pmu.as_deref().unwrap_or("") == pmu)
    }

    /// Every level's counts and metrics, with the times of the first. `None` if nothing has run.
    pub fn sample(&self) -> Option<Sample> {
        self.levels.iter().map(|level| level.sample.clone()).reduce(|mut all, level| {
            all.counts.extend(level.counts);
            all.metrics.extend(level.metrics);
            all.failure = level.failure.or(all.failure);
            all
        })
    }

    /// The [notes](Stat::notes) of the runs. One that only some levels have names them.
    pub fn notes(&self) -> Vec<String> {
        let all = self.levels.len();
        let word = |note: &String| {
            let with_it = self.levels.iter().filter(|level| level.notes.contains(note));
            match &with_it.map(|level| level.number).collect_vec()[..] {
                numbers if numbers.len() == all => note.clone(),
                [number] => format!("Level {number}: {note}"),
                numbers => format!("Levels {}: {note}", numbers.iter().join(", ")),
            }
        };
        let apart = (all > 1).then(|| {
            format!(
                "The {all} levels were counted in separate runs. The counts are in that order, and \
                 the times are those of the first."
            )
        });
        let notes = self.levels.iter().flat_map(|level| &level.notes).unique().map(word);
        let uncounted = match &self.halt {
            Some(Halt::Uncountable(causes)) => {
                Some(format!("Level {} cannot be counted. {}", self.level(), causes.join(" ")))
            }
            _ => None,
        };
        apart.into_iter().chain(notes).chain(uncounted).collect()
    }

    /// What was wrong with the metrics. A constant is unused only if no level used it.
    pub fn mistakes(&self) -> Vec<Mistake> {
        let is_unused = |name: &String| {
            let names_it = |mistake: &Mistake| match mistake {
                Mistake::UnusedConstant { name: unused, .. } => unused == name,
                _ => false,
            };
            self.levels.iter().all(|level| level.mistakes.iter().any(names_it))
        };
        let all = self.levels.iter().flat_map(|level| &level.mistakes);
        let kept = all.filter(|mistake| match mistake {
            Mistake::UnusedConstant { name, .. } => is_unused(name),
            _ => true,
        });
        kept.unique_by(ToString::to_string).cloned().collect()
    }

    /// Where it ended, and why.
    pub fn ending(&self) -> Ending {
        let (levels, stop) = match (&self.halt, &self.levels[..]) {
            (Some(Halt::During(stop)), [whole @ .., _]) => (whole, Some(stop)),
            (Some(Halt::Before(stop)), all) => (all, Some(stop)),
            (Some(Halt::Uncountable(causes)), []) => return Ending::Uncountable(causes.clone()),
            (_, []) => {
                let no_pmu = self.machine.missing_pmu().map(|it| vec![it.advice()]);
                return no_pmu.map_or(Ending::NoTree, Ending::Uncountable);
            }
            (_, all) => (all, None),
        };
        let rows = levels.iter().map(|level| &level.sample.metrics[..]).collect_vec();
        let bottlenecks = ending::bottlenecks(&self.tree, &rows);
        match stop {
            Some(stop) => Ending::Stopped { level: self.level(), stop: stop.clone(), bottlenecks },
            None => Ending::Finished(bottlenecks),
        }
    }
}

/// Whether the node has a value, and that crosses its threshold.
fn is_over(row: &MetricRow) -> bool {
    row.threshold == Some(true) && row.value.is_some()
}

/// The causes, if the machine lacks an event of every metric. A run would then show nothing.
fn why_uncountable(plan: &Plan) -> Option<Vec<String>> {
    let is_open = |&event: &usize| plan.events()[event].absence().is_none();
    if plan.metrics().any(|(_, events)| events.iter().all(is_open)) {
        return None;
    }
    let obstacles =
        plan.machine.missing_pmu().map_or_else(|| plan.obstacles.clone(), |it| vec![it]);
    let mut causes = obstacles.iter().map(Obstacle::advice).collect_vec();
    if plan.machine.missing_pmu().is_none() {
        let absent = plan.events().iter().filter_map(|it| Some((it.absence()?, it.name())));
        let by_cause = absent.into_group_map_by(|(why, _)| why.to_string()).into_iter();
        let lacks = by_cause.map(|(why, events)| {
            format!("It needs {} ({why}).", events.iter().map(|(_, name)| name).join(", "))
        });
        causes.splice(..0, lacks.sorted());
    }
    Some(causes)
}
