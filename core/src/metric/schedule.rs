//! The third pass: drops what no output needs, sorts the steps into runs, and numbers the registers.
//!
//! This is list scheduling by the critical path. Tasks are taken from the longest path down, and
//! each joins a run of its kind that comes after its operands, or else starts one at the end.

use core::{iter, mem};

use bytemuck::{Pod, Zeroable};

use super::fusion::Fusion;
use super::graph::{Graph, NodeId};
use super::{NONE, Operator};

/// How many of the latest runs of its kind a task may join. The limit keeps scheduling linear.
const WINDOW: usize = 32;

/// The height of the first step of a fusion, which goes wherever the second goes.
const FUSED: u32 = NONE - 1;

/// What scheduling finds out about one node.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct NodeInfo {
    /// The longest path from here to an output, or [`NONE`] if no output needs the node.
    height: u32,
    /// For a step, the next one to be scheduled, and afterwards its run.
    link: u32,
    /// First the number of its uses, then its position in its run, and at last its register.
    number: u32,
}

/// A run that tasks may still join.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct OpenRun {
    steps: u32,
    /// The previous run of the same kind, and afterwards the run's first register.
    link: u32,
}

/// What is scheduled as a whole: one step, or a fusion.
struct Task {
    /// The code of its run.
    code: usize,
    /// The first step, if it is a fusion.
    fused: Option<NodeId>,
    /// A lone step repeats one.
    operands: [NodeId; 3],
}

/// The registers of a graph's nodes, and the runs of its steps.
pub(super) struct Schedule<'s, 'a> {
    graph: &'s Graph<'a, 's>,
    info: &'s mut [NodeInfo],
    pub slots: usize,
    pub constants: usize,
    pub steps: usize,
    pub runs: usize,
}

impl<'s, 'a> Schedule<'s, 'a> {
    /// Schedules every node that `roots` need. Both tables have room for every node.
    pub fn new(
        graph: &'s Graph<'a, 's>,
        roots: impl Iterator<Item = NodeId>,
        info: &'s mut [NodeInfo],
        runs: &mut [OpenRun],
    ) -> Self {
        let info = &mut info[..graph.len()];
        info.fill(NodeInfo { height: NONE, link: NONE, number: 0 });
        let mut schedule = Self { graph, info, slots: 0, constants: 0, steps: 0, runs: 0 };
        schedule.count_uses(roots);
        let highest = schedule.fuse_and_measure();
        // No node adds more than 2 to a height, and a run has two words.
        let first = schedule.sort_by_height(&mut bytemuck::cast_slice_mut(runs)[..=highest]);
        schedule.fill_runs(first, runs);
        schedule.number_registers(runs);
        schedule
    }

    /// Every node that is needed, with its register, in the graph's order.
    pub fn registers(&self) -> impl Iterator<Item = (NodeId, usize)> {
        let needed = (0..).zip(&*self.info).filter(|(_, info)| info.height != NONE);
        needed.map(|(id, info)| (id, info.number as usize))
    }

    /// The register of a node, or `None` for [`NONE`].
    pub fn register(&self, id: NodeId) -> Option<usize> {
        self.info.get(id as usize).map(|info| info.number as usize)
    }

    /// The index of a step's run.
    pub fn run(&self, step: NodeId) -> usize {
        self.info[step as usize].link as usize
    }

    /// The code of the run for a step that is not the first of a fusion.
    pub fn code(&self, operator: Operator, operands: [NodeId; 2]) -> usize {
        self.task(operator, operands).code
    }

    fn count_uses(&mut self, roots: impl Iterator<Item = NodeId>) {
        // An output's value must be stored, just as one with two users must.
        roots.for_each(|id| self.info[id as usize].number = 2);
        for id in (0..self.info.len()).rev() {
            if self.info[id].number == 0 {
                continue;
            }
            self.info[id].height = 0;
            if let Some((_, operands)) = self.graph.as_step(id as NodeId) {
                operands.into_iter().for_each(|operand| self.info[operand as usize].number += 1);
                self.steps += 1;
            } else if self.graph.value(id as NodeId).is_some() {
                self.constants += 1;
            } else {
                self.slots += 1;
            }
        }
    }

    /// Marks the first step of each fusion, gives every other node its height, and returns the
    /// greatest of a task.
    fn fuse_and_measure(&mut self) -> usize {
        let mut highest = 0;
        for id in (0..self.info.len() as NodeId).rev() {
            let height = self.info[id as usize].height;
            let Some((operator, operands)) = self.graph.as_step(id).filter(|_| height < FUSED)
            else {
                continue;
            };
            let is_used_once = |operand: NodeId| self.info[operand as usize].number == 1;
            if let Some(fusion) = self.fusion(operator, operands, is_used_once) {
                self.info[operands[fusion.side] as usize].height = FUSED;
            }
            // From load to store, a division takes about twice as long as any other common step.
            let above = height + if operator == Operator::Divide { 2 } else { 1 };
            for operand in self.task(operator, operands).operands {
                let height = &mut self.info[operand as usize].height;
                *height = above.max(*height);
            }
            highest = highest.max(height as usize);
        }
        highest
    }

    /// Links the tasks from the highest down, which puts each after its operands, and returns the
    /// first. `lists` has an entry for each height.
    fn sort_by_height(&mut self, lists: &mut [NodeId]) -> NodeId {
        lists.fill(NONE);
        for (id, info) in (0..).zip(self.info.iter_mut()) {
            if info.height < FUSED && self.graph.as_step(id).is_some() {
                info.link = mem::replace(&mut lists[info.height as usize], id);
            }
        }
        let mut first = NONE;
        for &mut mut id in lists {
            while id != NONE {
                let rest = mem::replace(&mut first, id);
                id = mem::replace(&mut self.info[id as usize].link, rest);
            }
        }
        first
    }

    /// Puts each task of the list that starts at `id` into a run.
    fn fill_runs(&mut self, mut id: NodeId, runs: &mut [OpenRun]) {
        let mut latest = [NONE; Fusion::CODES];
        while let Some((operator, operands)) = self.graph.as_step(id) {
            let task = self.task(operator, operands);
            // A slot or a constant is in the run `NONE`, which wraps around to allow any run.
            let after = |operand: NodeId| self.info[operand as usize].link.wrapping_add(1);
            let earliest = task.operands.into_iter().map(after).fold(0, u32::max);
            let allowed = |run: u32| (run != NONE && run >= earliest).then_some(run);
            let latest = &mut latest[task.code];
            let previous = |&run: &u32| allowed(runs[run as usize].link);
            let choices = iter::successors(allowed(*latest), previous).take(WINDOW);
            let NodeInfo { height, link: next, .. } = self.info[id as usize];
            let chosen = if height > 0 {
                choices.last()
            } else {
                // Nothing waits for this task. It completes a pair of divisions, or else it joins
                // a short run, in which the processor would be waiting for operands.
                let width = 1 + u32::from(task.fused.is_some());
                choices.min_by_key(|&run| {
                    let steps = runs[run as usize].steps;
                    (operator == Operator::Divide && steps & width == 0, steps)
                })
            };
            let run = chosen.unwrap_or_else(|| {
                runs[self.runs] = OpenRun { steps: 0, link: *latest };
                *latest = self.runs as u32;
                self.runs += 1;
                *latest
            });
            for step in task.fused.into_iter().chain([id]) {
                let (info, steps) = (&mut self.info[step as usize], &mut runs[run as usize].steps);
                (info.link, info.number) = (run, *steps);
                *steps += 1;
            }
            id = next;
        }
    }

    fn number_registers(&mut self, runs: &mut [OpenRun]) {
        let mut end = (self.slots + self.constants) as u32;
        for run in &mut runs[..self.runs] {
            run.link = end;
            end += run.steps;
        }
        let (mut slot, mut constant) = (0, self.slots as u32);
        for (id, info) in (0..).zip(self.info.iter_mut()).filter(|(_, info)| info.height != NONE) {
            if let Some(run) = runs.get(info.link as usize) {
                info.number += run.link;
            } else {
                let next = if self.graph.value(id).is_some() { &mut constant } else { &mut slot };
                info.number = mem::replace(next, *next + 1);
            }
        }
    }

    /// The task that ends in this step, once fusions are marked.
    #[inline]
    fn task(&self, operator: Operator, operands: [NodeId; 2]) -> Task {
        let is_marked = |operand: NodeId| self.info[operand as usize].height == FUSED;
        let fused =
            self.fusion(operator, operands, is_marked).and_then(|Fusion { code, side, .. }| {
                let (_, [a, b]) = self.graph.as_step(operands[side])?;
                Some(Task {
                    code,
                    fused: Some(operands[side]),
                    operands: [a, b, operands[1 - side]],
                })
            });
        let [a, b] = operands;
        fused.unwrap_or(Task { code: operator as usize, fused: None, operands: [a, b, b] })
    }

    /// The fusion that ends in this step, and starts with an operand that `may_start` accepts.
    #[inline]
    fn fusion(
        &self,
        operator: Operator,
        operands: [NodeId; 2],
        may_start: impl Fn(NodeId) -> bool,
    ) -> Option<Fusion> {
        Fusion::ALL.into_iter().find(|&Fusion { operators: [first, second], side, .. }| {
            second == operator
                && may_start(operands[side])
                && self.graph.as_step(operands[side]).is_some_and(|step| step.0 == first)
        })
    }
}
