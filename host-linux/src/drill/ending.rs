//! Where a drill-down ended, and the sentence that says so.

use std::fmt;

use itertools::Itertools;
use truecount_results::{Caveat, Failure, MetricRow};

use super::is_over;
use super::tree::Tree;

/// How a drill-down ended. `Display` gives a sentence, or on a hybrid one for each core type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// It went as deep as it could, on each core type that the target ran on.
    Finished(Vec<Bottleneck>),
    /// It ended early.
    #[non_exhaustive]
    Stopped {
        /// The level that it did not finish.
        level: usize,
        /// Why.
        stop: Stop,
        /// What the levels above had shown.
        bottlenecks: Vec<Bottleneck>,
    },
    /// The machine can count no node of the first level. These sentences say why.
    Uncountable(Vec<String>),
    /// Neither the built-in metrics nor the files have a tree for this processor.
    NoTree,
}

/// Why a drill-down ended early.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[non_exhaustive]
pub enum Stop {
    /// The command failed in every run of a level.
    #[display("{_0}")]
    Failed(Failure),
    /// The command failed in some runs of a level.
    #[display("the command failed in one of its runs")]
    FailedOnce,
    /// The user asked for it to end.
    #[display("it was interrupted")]
    Interrupted,
    /// A process or thread that it counted has ended.
    #[display("the target has ended")]
    TargetEnded,
    /// A level could not be planned or run.
    #[display("that level could not be run")]
    Error,
}

/// The way down one core type's tree.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bottleneck {
    /// The core type, on a hybrid.
    pub pmu: Option<String>,
    /// From the top, the largest node among its siblings that crossed its threshold.
    pub path: Vec<MetricRow>,
    /// Why the path goes no further.
    pub end: End,
    /// The last node of each other path that crossed its thresholds.
    pub others: Vec<MetricRow>,
}

/// What is below the last node of a path, or at the top if the path is empty.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum End {
    /// Nothing, in the vendor's model or the file's tree.
    Leaf,
    /// Nothing that is built in. The vendor's model may go deeper.
    BuiltInLeaf,
    /// Nodes of which none crossed its threshold.
    NoneCrossed,
    /// Nodes that have no thresholds.
    NoThresholds,
    /// Nodes of which none crossed its threshold, but these have no value or no verdict.
    Undefined(Vec<String>),
    /// Nodes that were not counted.
    NotCounted,
    /// Nodes of which none has a value.
    NoValues,
}

/// One for each core type that has a value in the first of the levels, or else a single one.
pub(super) fn bottlenecks(tree: &Tree<'_>, levels: &[&[MetricRow]]) -> Vec<Bottleneck> {
    let Some(top) = levels.first() else { return Vec::new() };
    let with_values = top.iter().filter(|row| row.value.is_some()).map(|row| &row.info.pmu);
    let is_hybrid = !top.iter().map(|row| &row.info.pmu).all_equal();
    let on_core_type = |pmu: &Option<String>| {
        let (path, end) = descend(tree, levels, pmu);
        let crossed = levels.iter().copied().flatten().filter(|row| is_over(row));
        let crossed = crossed.filter(|row| !is_hybrid || row.info.pmu == *pmu).collect_vec();
        let is_last = |row: &&&MetricRow| crossed.iter().all(|it| it.info.parent != row.info.name);
        let others = crossed.iter().filter(is_last).filter(|row| !path.contains(row));
        let others = others.map(|&row| row.clone()).collect();
        Bottleneck { pmu: pmu.clone().filter(|_| is_hybrid), path, end, others }
    };
    let mut all = with_values.unique().map(on_core_type).collect_vec();
    if all.is_empty() {
        all.push(Bottleneck {
            pmu: None,
            path: Vec::new(),
            end: End::NoValues,
            others: Vec::new(),
        });
    }
    all
}

fn descend(
    tree: &Tree<'_>,
    levels: &[&[MetricRow]],
    pmu: &Option<String>,
) -> (Vec<MetricRow>, End) {
    let mut path = Vec::<MetricRow>::new();
    for level in levels {
        let is_next = |row: &&MetricRow| match path.last() {
            None => row.info.pmu == *pmu,
            Some(last) => {
                row.info.parent == last.info.name && (pmu.is_none() || row.info.pmu == *pmu)
            }
        };
        let rows = level.iter().filter(is_next).collect_vec();
        let size = |row: &MetricRow| row.scaled.unwrap_or(f64::MIN);
        match rows.iter().filter(|row| is_over(row)).max_by(|a, b| size(a).total_cmp(&size(b))) {
            Some(&largest) => path.push(largest.clone()),
            None if rows.is_empty() => break,
            None => return (path, why_none_crossed(tree, &rows)),
        }
    }
    let leaf = path.last().filter(|last| tree.children(last).is_empty());
    let end = leaf.map_or(End::NotCounted, |leaf| tree.end_at(&leaf.info.name));
    (path, end)
}

fn why_none_crossed(tree: &Tree<'_>, rows: &[&MetricRow]) -> End {
    let judged = rows.iter().filter(|row| tree.has_threshold(row)).collect_vec();
    let undefined = judged.iter().filter(|row| row.value.is_none() || row.threshold.is_none());
    let undefined = undefined.map(|row| row.info.name.clone()).collect_vec();
    if rows.iter().all(|row| row.value.is_none()) {
        End::NoValues
    } else if judged.is_empty() {
        End::NoThresholds
    } else if undefined.is_empty() {
        End::NoneCrossed
    } else {
        End::Undefined(undefined)
    }
}

impl Ending {
    /// Whether it finished or was stopped with a value for any node.
    pub fn has_values(&self) -> bool {
        let has_values = |it: &Bottleneck| !it.path.is_empty() || it.end != End::NoValues;
        match self {
            Self::Finished(bottlenecks) => bottlenecks.iter().any(has_values),
            Self::Stopped { .. } => true,
            Self::Uncountable(_) | Self::NoTree => false,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finished(bottlenecks) => write!(f, "{}", bottlenecks.iter().format(" ")),
            Self::Stopped { level, stop, bottlenecks } => {
                write!(f, "The drill-down stopped at level {level}, since {stop}")?;
                let reached = bottlenecks.iter().filter(|it| !it.path.is_empty());
                let reached = reached.map(|it| it.path_in_words() + &it.place()).join(", and ");
                match reached.as_str() {
                    "" => f.write_str("."),
                    _ => write!(f, "; it had reached {reached}."),
                }
            }
            Self::Uncountable(causes) => {
                write!(f, "Top-down cannot be counted here. {}", causes.iter().format(" "))
            }
            Self::NoTree => f.write_str(
                "No top-down tree is built in for this processor; `truecount catalog add` may get \
                 the vendor's.",
            ),
        }
    }
}

impl Bottleneck {
    fn place(&self) -> String {
        self.pmu.as_ref().map(|pmu| format!(" on {pmu}")).unwrap_or_default()
    }

    fn path_in_words(&self) -> String {
        self.path.iter().map(with_value).join(" > ")
    }
}

fn with_value(row: &MetricRow) -> String {
    let (name, unit) = (&row.info.name, &row.info.unit);
    let space = if unit.starts_with(char::is_alphabetic) { " " } else { "" };
    let doubt =
        if row.caveats.contains(&Caveat::ShareOutOfRange) { "out of range at " } else { "" };
    let in_words = |value| format!("{name} ({doubt}{value:.1}{space}{unit})");
    row.scaled.map_or_else(|| name.clone(), in_words)
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.place();
        if self.path.is_empty() {
            return match &self.end {
                End::NoValues => write!(f, "No top-down node has a value{place}."),
                End::NoThresholds => write!(f, "The nodes{place} have no thresholds to go by."),
                End::Undefined(names) => write!(
                    f,
                    "Nothing crossed its threshold{place}, but {} could not be judged.",
                    names.join(", ")
                ),
                _ => write!(f, "Nothing crossed its threshold{place}."),
            };
        }
        write!(f, "The bottleneck{place}")?;
        if !self.others.is_empty() {
            // Paths are ranked where they part. Their last nodes' values are not comparable.
            let names = self.others.iter().map(|row| &row.info.name);
            write!(f, ", ahead of {},", names.format(" and "))?;
        }
        write!(f, " is {}", self.path_in_words())?;
        match &self.end {
            End::Leaf => f.write_str(", where the tree has no deeper level."),
            End::BuiltInLeaf => f.write_str(
                ", where the built-in tree has no deeper level; `truecount catalog add` gets the \
                 vendor's whole tree.",
            ),
            End::NoneCrossed => f.write_str(", none of whose children crossed its threshold."),
            End::NoThresholds => f.write_str(", whose children have no thresholds to go by."),
            End::Undefined(names) => {
                write!(f, ", below which {} could not be judged.", names.join(", "))
            }
            End::NotCounted => f.write_str(", whose children cannot be counted here."),
            End::NoValues => f.write_str(", none of whose children has a value."),
        }
    }
}
