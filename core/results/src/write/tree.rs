//! Puts metrics in the order of their top-down tree, and says what to sample next.

use std::collections::HashMap;

use crate::evaluation::is_helper;
use crate::{MetricInfo, MetricRow, Run};

/// Deeper levels are indented no further. Published trees have six.
const MAX_DEPTH: usize = 16;

/// The top of every vendor's tree, which may be shown without its children.
const LEVEL_1: [&str; 5] =
    ["frontend_bound", "bad_speculation", "backend_bound", "retiring", "smt_contention"];

/// The parts of a list of metrics, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Block {
    /// Metrics that were chosen before any of the tree.
    Before,
    Tree,
    After,
}

/// One metric's place in an [`Outline`].
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// Its position in the sample.
    pub index: usize,
    pub depth: usize,
    pub block: Block,
}

/// The metrics of a sample as people get them: the tree is in one piece, with only its nodes.
#[derive(Debug)]
pub struct Outline {
    pub entries: Vec<Entry>,
    /// The positions of the helper metrics that nobody asked for.
    pub left_out: Vec<usize>,
}

impl Outline {
    pub fn new(metrics: &[MetricRow]) -> Self {
        let order = order(metrics);
        let is_node = |at: usize| {
            let info = &metrics[order[at].0].info;
            let name = info.name.strip_prefix("tma_").unwrap_or(&info.name);
            !info.parent.is_empty()
                || order.get(at + 1).is_some_and(|&(_, depth)| depth > 0)
                || LEVEL_1.iter().any(|known| known.eq_ignore_ascii_case(name))
        };
        let first_node = (0..order.len()).find(|&at| is_node(at));
        let (mut entries, mut left_out) = (Vec::new(), Vec::new());
        for (at, &(index, depth)) in order.iter().enumerate() {
            let info = &metrics[index].info;
            let block = match first_node {
                _ if is_node(at) => Block::Tree,
                _ if info.is_incidental => {
                    left_out.push(index);
                    continue;
                }
                Some(first) if first < at || is_helper(&info.name) => Block::After,
                _ => Block::Before,
            };
            entries.push(Entry { index, depth, block });
        }
        entries.sort_by_key(|entry| entry.block);
        Self { entries, left_out }
    }

    /// For each entry, whether it or a metric under it has a value. Without their parent's row,
    /// children would seem to belong to the metric above it.
    pub fn has_row(&self, has_value: impl Fn(usize) -> bool) -> Vec<bool> {
        let (mut has_row, mut depth_below) = (vec![false; self.entries.len()], 0);
        for (entry, has_row) in self.entries.iter().zip(&mut has_row).rev() {
            *has_row = has_value(entry.index) || entry.depth < depth_below;
            if *has_row {
                depth_below = entry.depth;
            }
        }
        has_row
    }
}

/// The index and depth of every metric, each after its parent and otherwise in the given order.
fn order(metrics: &[MetricRow]) -> Vec<(usize, usize)> {
    if metrics.iter().all(|row| row.info.parent.is_empty()) {
        return (0..metrics.len()).map(|index| (index, 0)).collect();
    }
    let by_name: HashMap<_, _> =
        metrics.iter().enumerate().map(|(at, row)| ((&row.info.name, &row.info.pmu), at)).collect();
    let mut roots = Vec::new();
    let mut children = vec![Vec::new(); metrics.len()];
    for (index, row) in metrics.iter().enumerate() {
        match by_name.get(&(&row.info.parent, &row.info.pmu)) {
            Some(&parent) => children[parent].push(index),
            None => roots.push(index),
        }
    }
    let mut placed = vec![false; metrics.len()];
    let mut order = Vec::new();
    // Metrics in a cycle of parents have no root, and come last.
    for start in roots.into_iter().chain(0..metrics.len()) {
        let mut stack = vec![(start, 0)];
        while let Some((index, depth)) = stack.pop() {
            if !std::mem::replace(&mut placed[index], true) {
                order.push((index, MAX_DEPTH.min(depth)));
                stack.extend(children[index].iter().rev().map(|&child| (child, depth + 1)));
            }
        }
    }
    order
}

/// The `perf record` command that samples the metric's suggested events.
pub fn perf_record(metric: &MetricInfo, run: &Run) -> Option<String> {
    if metric.sample_next.is_empty() {
        return None;
    }
    let mut words = vec!["perf", "record", "-g"];
    words.extend(metric.sample_next.iter().flat_map(|event| ["-e", event]));
    words.extend(run.target.iter().map(String::as_str));
    if run.target.is_empty() {
        words.extend(["--", "COMMAND"]);
    }
    shlex::try_join(words).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn metrics(parents: &[(&str, &str)]) -> Vec<MetricRow> {
        let row = |&(name, parent): &(&str, &str)| {
            let info =
                MetricInfo { name: name.into(), parent: parent.into(), ..Default::default() };
            MetricRow { info: info.into(), ..Default::default() }
        };
        parents.iter().map(row).collect()
    }

    #[test]
    fn children_follow_their_parent() {
        let rows = metrics(&[("icache", "fetch"), ("front", ""), ("back", ""), ("fetch", "front")]);
        assert_eq!(order(&rows), [(1, 0), (3, 1), (0, 2), (2, 0)]);
    }

    #[test]
    fn a_cycle_of_parents_loses_no_metric() {
        assert_eq!(order(&metrics(&[("a", "b"), ("b", "a")])), [(0, 0), (1, 1)]);
    }

    #[test]
    fn the_suggested_command_is_quoted_for_a_shell() {
        let metric = MetricInfo { sample_next: vec!["$(x)".into()], ..Default::default() };
        let run = Run { target: vec!["--".into(), "my prog".into()], ..Default::default() };
        assert_eq!(perf_record(&metric, &run).unwrap(), "perf record -g -e '$(x)' -- 'my prog'");
    }
}
