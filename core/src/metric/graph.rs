//! The formulas of a program as one graph, in which equal subexpressions are one node and
//! constants are folded. A node's operands always come before it.

use bytemuck::{Pod, Zeroable};

use super::ident::{Ident, bucket, is_same_pmu, mix};
use super::operator::is_true;
use super::{Field, MAX_SLOT_TEXT, Metric, NONE, Operator, SlotKind};

pub(super) type NodeId = u32;

const STEP: u8 = 0;
const CONSTANT: u8 = 1;
const SLOT: u8 = 2;

/// An [`Expr`], packed for the caller's memory.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Node {
    class: u8,
    /// The operator or the kind of slot.
    code: u8,
    in_threshold: u8,
    plain: u8,
    /// The operands, the halves of a constant, or the metric, start and length of a slot's name.
    words: [u32; 3],
    hash: u32,
    /// The next node in the same bucket.
    next: NodeId,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Expr<'a> {
    Step(Operator, [NodeId; 2]),
    Constant(f64),
    Slot(SlotKind, Ident<'a>, &'a str),
}

/// The formula in which a name appears.
#[derive(Clone, Copy, Debug)]
pub(super) struct Source {
    pub metric: usize,
    pub field: Field,
}

pub(super) struct Graph<'a, 'm> {
    metrics: &'a [Metric<'a>],
    /// It has room for every node that the first pass counted, up to the limit.
    nodes: &'m mut [Node],
    length: usize,
    buckets: &'m mut [NodeId],
    /// Bytes in the names and PMUs of the slots.
    text: usize,
    lacks_nodes: bool,
}

impl<'a, 'm> Graph<'a, 'm> {
    /// Nodes that stand for no token: 0, -1 and 10^9.
    pub const IMPLIED_NODES: usize = 3;

    pub fn new(
        metrics: &'a [Metric<'a>],
        nodes: &'m mut [Node],
        buckets: &'m mut [NodeId],
    ) -> Self {
        buckets.fill(NONE);
        Self { metrics, nodes, length: 0, buckets, text: 0, lacks_nodes: false }
    }

    /// Whether a limit was passed. The graph is then meaningless.
    pub fn is_too_large(&self) -> bool {
        self.lacks_nodes || self.text > MAX_SLOT_TEXT
    }

    pub fn len(&self) -> usize {
        self.length
    }

    #[inline]
    pub fn expr(&self, id: NodeId) -> Expr<'a> {
        let node = &self.nodes[id as usize];
        let [first, second, third] = node.words;
        match node.class {
            STEP => Expr::Step(Operator::from_code(node.code.into()).unwrap(), [first, second]),
            CONSTANT => Expr::Constant(f64::from_bits(u64::from(second) << 32 | u64::from(first))),
            _ => {
                let metric = &self.metrics[first as usize];
                let text = if node.in_threshold == 0 { metric.formula } else { metric.threshold };
                let written = &text[second as usize..(second + third) as usize];
                let kind = SlotKind::ALL[usize::from(node.code)];
                Expr::Slot(kind, Ident { written, plain: node.plain != 0 }, pmu_of(kind, metric))
            }
        }
    }

    /// The operator and operands of a step, or `None` for any other node and for [`NONE`].
    #[inline]
    pub fn as_step(&self, id: NodeId) -> Option<(Operator, [NodeId; 2])> {
        let node = self.nodes.get(id as usize).filter(|node| node.class == STEP)?;
        Some((Operator::from_code(node.code.into())?, [node.words[0], node.words[1]]))
    }

    pub fn constant(&mut self, value: f64) -> NodeId {
        // NaN payloads depend on the processor, and compiled programs must not.
        let bits = if value.is_nan() { f64::NAN.to_bits() } else { value.to_bits() };
        self.plain_node(CONSTANT, 0, [bits as u32, (bits >> 32) as u32])
    }

    /// The slot for `name`, which is a part of the text of `source` and has this `hash`.
    pub fn slot(&mut self, kind: SlotKind, name: Ident<'_>, hash: u32, source: Source) -> NodeId {
        let metric = &self.metrics[source.metric];
        let start = name.written.as_ptr().addr() - source.field.of(metric).as_ptr().addr();
        let node = Node {
            class: SLOT,
            code: kind as u8,
            in_threshold: (source.field == Field::Threshold).into(),
            plain: name.plain.into(),
            words: [source.metric as u32, start as u32, name.written.len() as u32],
            hash,
            next: NONE,
        };
        let (pmu, known) = (pmu_of(kind, metric), self.length);
        let id = self.intern(node, |graph, id| match graph.expr(id) {
            Expr::Slot(its_kind, its_name, its_pmu) => {
                its_kind == kind && is_same_pmu(its_pmu, pmu) && its_name.eq_ignore_case(name)
            }
            _ => false,
        });
        if self.length > known {
            self.text = self.text.saturating_add(name.written.len() + pmu.len());
        }
        id
    }

    /// Applies `operator` to `a` and `b`. An operand that cannot affect the result is dropped
    /// exactly when perf drops it, so that a metric needs the same events as in perf.
    pub fn step(&mut self, operator: Operator, a: NodeId, b: NodeId) -> NodeId {
        let (left, right) = (self.value(a), self.value(b));
        let either = |test: fn(f64) -> bool| left.is_some_and(test) || right.is_some_and(test);
        let folded = match (operator, left, right) {
            (_, Some(left), Some(right)) => operator.apply(left, right),
            (Operator::Divide | Operator::Ratio, _, Some(0.0)) => operator.apply(1.0, 0.0),
            (Operator::And, ..) if either(|value| value == 0.0) => 0.0,
            (Operator::Or, ..) if either(is_true) => 1.0,
            _ => return self.plain_node(STEP, operator as u8, [a, b]),
        };
        self.constant(folded)
    }

    /// `yes if condition else no`
    pub fn conditional(&mut self, yes: NodeId, condition: NodeId, no: NodeId) -> NodeId {
        match self.value(condition) {
            Some(0.0) => no,
            Some(_) => yes,
            None if yes == no && self.value(yes).is_some() => yes,
            None => {
                let taken = self.plain_node(STEP, Operator::If as u8, [yes, condition]);
                self.plain_node(STEP, Operator::Else as u8, [taken, no])
            }
        }
    }

    /// The value of a constant, or `None` for any other node.
    pub fn value(&self, id: NodeId) -> Option<f64> {
        let node = &self.nodes[id as usize];
        let bits = u64::from(node.words[1]) << 32 | u64::from(node.words[0]);
        (node.class == CONSTANT).then(|| f64::from_bits(bits))
    }

    /// Interns a step or a constant, which is identified by its fields alone.
    fn plain_node(&mut self, class: u8, code: u8, [first, second]: [u32; 2]) -> NodeId {
        let hash = mix((u64::from(second) << 32 | u64::from(first)) ^ u64::from(code) << 56);
        let node = Node { class, code, words: [first, second, 0], hash, ..Node::zeroed() };
        self.intern(node, |graph, id| {
            let other = &graph.nodes[id as usize];
            (other.class, other.code, other.words) == (class, code, node.words)
        })
    }

    fn intern(&mut self, node: Node, is_same: impl Fn(&Self, NodeId) -> bool) -> NodeId {
        let bucket = bucket(node.hash, self.buckets.len());
        let mut id = self.buckets[bucket];
        while id != NONE {
            if self.nodes[id as usize].hash == node.hash && is_same(self, id) {
                return id;
            }
            id = self.nodes[id as usize].next;
        }
        if self.length == self.nodes.len() {
            self.lacks_nodes = true;
            return 0;
        }
        let id = self.length as NodeId;
        self.nodes[self.length] = Node { next: self.buckets[bucket], ..node };
        self.length += 1;
        self.buckets[bucket] = id;
        id
    }
}

/// The same event spec is a different count on another PMU, but a literal is machine-wide.
fn pmu_of<'a>(kind: SlotKind, metric: &Metric<'a>) -> &'a str {
    if kind == SlotKind::Literal { "" } else { metric.pmu }
}
