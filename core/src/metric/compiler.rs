//! Selects metrics and drives the passes over them.

use core::fmt;

use bytemuck::Zeroable;

use super::arena::Arena;
use super::emit::{self, program_bound};
use super::error::{Cause, CompileError, Field, OnBroken};
use super::graph::{Graph, Node, NodeId, Source};
use super::index::{Index, IndexEntry};
use super::parser::{Parser, Pending, Roots};
use super::references::{Bounds, List, Visit, Walk};
use super::schedule::{NodeInfo, OpenRun, Schedule};
use super::{Machine, Metric, NONE, Program};

/// Compiles some of a set of metrics into one [`Program`].
///
/// Only the selected metrics and their references are parsed, so a broken formula does not affect
/// the others. If two metrics have the same name and PMU, the later one is ignored.
#[derive(Clone, Copy)]
pub struct Compiler<'a> {
    metrics: &'a [Metric<'a>],
    machine: &'a dyn Machine,
    thresholds: bool,
}

impl<'a> Compiler<'a> {
    /// A compiler for these metrics, which knows nothing of the machine.
    pub fn new(metrics: &'a [Metric<'a>]) -> Self {
        Self { metrics, machine: &(), thresholds: true }
    }

    /// Takes `#literals`, `has_event` and the like from `machine`.
    #[must_use]
    pub fn machine(self, machine: &'a dyn Machine) -> Self {
        Self { machine, ..self }
    }

    /// Whether to compile thresholds, which may need more events. They are on by default.
    #[must_use]
    pub fn thresholds(self, thresholds: bool) -> Self {
        Self { thresholds, ..self }
    }

    /// An upper bound on the bytes needed for any selection. A small selection needs far less.
    pub fn enough_memory(&self) -> usize {
        let mut memory = Arena::new(&mut []);
        MetricTables::take(&mut memory, self.metrics);
        NodeTables::take(&mut memory, &Bounds::of_all(self.metrics));
        memory.needed()
    }

    /// Compiles what `selection` names, as `-M` does: metrics and groups in any case, or `all`,
    /// separated by commas. The outputs come in the order named, each once.
    ///
    /// The program is left in `memory`. If that is too small, the error says how much is enough.
    pub fn compile<'m>(
        &self,
        selection: &str,
        memory: &'m mut [u8],
    ) -> Result<Program<'m>, CompileError> {
        let words = selection.split(',').map(str::trim_ascii).filter(|word| !word.is_empty());
        if let Some(unknown) = words.clone().find(|word| self.selected_by(word).next().is_none()) {
            let mut error = CompileError::new(Cause::UnknownMetric);
            error.mention(unknown);
            return Err(error);
        }
        self.compile_indices(words.flat_map(|word| self.selected_by(word)), memory)
    }

    /// Like [`compile`](Self::compile), for the metrics at these indices.
    pub fn compile_indices<'m>(
        &self,
        indices: impl IntoIterator<Item = usize>,
        memory: &'m mut [u8],
    ) -> Result<Program<'m>, CompileError> {
        self.run(&mut indices.into_iter(), Arena::new(memory), &mut Err)
    }

    /// Like [`compile_indices`](Self::compile_indices), but leaves out each metric or threshold
    /// that is broken or needs a broken metric, and gives its errors to `report`. The first error
    /// for a formula is the most telling.
    pub fn compile_skipping_broken<'m>(
        &self,
        indices: impl IntoIterator<Item = usize>,
        memory: &'m mut [u8],
        mut report: impl FnMut(CompileError),
    ) -> Result<Program<'m>, CompileError> {
        self.run(&mut indices.into_iter(), Arena::new(memory), &mut |error| {
            report(error);
            Ok(())
        })
    }

    fn selected_by(&self, word: &str) -> impl Iterator<Item = usize> {
        let all = word.eq_ignore_ascii_case("all");
        (0..self.metrics.len())
            .filter(move |&index| all || self.metrics[index].is_selected_by(word))
    }

    fn run<'m>(
        &self,
        indices: &mut dyn Iterator<Item = usize>,
        mut memory: Arena<'m>,
        on_broken: OnBroken<'_>,
    ) -> Result<Program<'m>, CompileError> {
        let out_of_memory = |needed| CompileError::new(Cause::OutOfMemory { needed });
        let MetricTables { index, visits, ordered, selected, roots, buffer } =
            MetricTables::take(&mut memory, self.metrics);
        if !memory.has_room() {
            return Err(out_of_memory(self.enough_memory()));
        }
        visits.fill(Visit::zeroed());
        roots.fill(Roots { value: NONE, threshold: NONE });
        let mut walk = Walk {
            on_broken,
            index: Index::new(self.metrics, self.machine, index),
            visits,
            buffer,
            ordered: List::new(ordered),
            selected: List::new(selected),
            bounds: Bounds::default(),
        };
        for index in indices {
            if index >= self.metrics.len() {
                return Err(CompileError::new(Cause::UnknownMetric));
            }
            walk.select(index, self.thresholds)?;
        }

        if u32::try_from(program_bound(&walk.bounds)).is_err() {
            return Err(CompileError::new(Cause::ProgramTooLarge));
        }
        let NodeTables { nodes, buckets, stack, info, runs, program } =
            NodeTables::take(&mut memory, &walk.bounds);
        if !memory.has_room() {
            return Err(out_of_memory(memory.needed()));
        }

        let Walk { index, ordered, selected, on_broken, .. } = walk;
        let graph = Graph::new(self.metrics, nodes, buckets);
        let mut parser = Parser { index, graph, roots, stack };
        // Until the program is written, its memory is the buffer for unescaping names.
        let mut parse = |parser: &mut Parser<'_, '_>, metric, field| {
            let parsed = parser.parse(Source { metric, field }, program);
            if parser.graph.is_too_large() {
                return Err(CompileError::new(Cause::ProgramTooLarge));
            }
            parsed.or_else(|error| on_broken(error).map(|()| NONE))
        };
        for metric in ordered.iter() {
            parser.roots[metric].value = parse(&mut parser, metric, Field::Formula)?;
        }
        let has_threshold = |&at: &usize| !self.metrics[at].threshold.trim_ascii().is_empty();
        for metric in selected.iter().filter(|_| self.thresholds).filter(has_threshold) {
            if parser.roots[metric].value != NONE {
                parser.roots[metric].threshold = parse(&mut parser, metric, Field::Threshold)?;
            }
        }

        let Parser { graph, roots, .. } = parser;
        let sound = selected.iter().filter(|&metric| roots[metric].value != NONE);
        let outputs = sound.map(|metric| (metric, &self.metrics[metric], roots[metric]));
        let needed = outputs.clone().flat_map(|(.., roots)| [roots.value, roots.threshold]);
        let schedule = Schedule::new(&graph, needed.filter(|&id| id != NONE), info, runs);
        let length = emit::write(&graph, &schedule, outputs, program);
        Ok(Program::from_bytes(&program[..length]).expect("the emitter writes whole programs"))
    }
}

impl fmt::Debug for Compiler<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler")
            .field("metrics", &self.metrics.len())
            .field("thresholds", &self.thresholds)
            .finish_non_exhaustive()
    }
}

/// The tables whose size depends only on the number and names of the metrics.
struct MetricTables<'m> {
    index: &'m mut [IndexEntry],
    visits: &'m mut [Visit],
    ordered: &'m mut [u32],
    selected: &'m mut [u32],
    roots: &'m mut [Roots],
    buffer: &'m mut [u8],
}

impl<'m> MetricTables<'m> {
    fn take(memory: &mut Arena<'m>, metrics: &[Metric<'_>]) -> Self {
        let longest_name = metrics.iter().map(|metric| metric.name.len()).max();
        Self {
            index: memory.take(metrics.len()),
            visits: memory.take(metrics.len()),
            ordered: memory.take(metrics.len()),
            selected: memory.take(metrics.len()),
            roots: memory.take(metrics.len()),
            buffer: memory.take(longest_name.unwrap_or(0)),
        }
    }
}

/// The tables whose size depends on the selected formulas.
struct NodeTables<'m> {
    nodes: &'m mut [Node],
    buckets: &'m mut [NodeId],
    stack: &'m mut [Pending],
    info: &'m mut [NodeInfo],
    runs: &'m mut [OpenRun],
    program: &'m mut [u8],
}

impl<'m> NodeTables<'m> {
    fn take(memory: &mut Arena<'m>, bounds: &Bounds) -> Self {
        let nodes = bounds.nodes();
        Self {
            nodes: memory.take(nodes),
            buckets: memory.take(nodes),
            stack: memory.take(bounds.symbols),
            info: memory.take(nodes),
            runs: memory.take(nodes),
            program: memory.take(program_bound(bounds)),
        }
    }
}
