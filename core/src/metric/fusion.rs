//! Two steps that the evaluator computes as one, without storing and loading the first's result.
//!
//! Each is still rounded on its own, so this is not the fusing of a fused multiply-add.

use super::Operator;

/// Two operators, of which the second is the only user of the first's result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fusion {
    /// What a run of these has in place of an operator's code. Saved programs hold it.
    pub code: usize,
    pub operators: [Operator; 2],
    /// Which operand of the second step is the first's result.
    pub side: usize,
}

impl Fusion {
    /// `a * b / c`
    pub const SCALED_RATIO: Self = Self::new(32, [Operator::Multiply, Operator::Divide], 0);
    /// `a + b + c`
    pub const SUM: Self = Self::new(33, [Operator::Add, Operator::Add], 0);
    /// `c + a * b`
    pub const WEIGHTED_SUM: Self = Self::new(34, [Operator::Multiply, Operator::Add], 1);
    /// `a if b else c`
    pub const CONDITIONAL: Self = Self::new(35, [Operator::If, Operator::Else], 0);

    /// A step that fits several takes the first. More kinds would make the runs too short to gain.
    pub const ALL: [Self; 4] =
        [Self::SCALED_RATIO, Self::SUM, Self::WEIGHTED_SUM, Self::CONDITIONAL];

    /// One more than the highest code of an operator or a fusion.
    pub const CODES: usize = Self::ALL[Self::ALL.len() - 1].code + 1;

    const fn new(code: usize, operators: [Operator; 2], side: usize) -> Self {
        Self { code, operators, side }
    }

    /// Computes both steps. `a` and `b` are the first's operands, and `c` is the second's other one.
    #[inline(always)]
    pub fn apply(self, a: f64, b: f64, c: f64) -> f64 {
        let [first, second] = self.operators;
        let passed = first.apply(a, b);
        if self.side == 0 { second.apply(passed, c) } else { second.apply(c, passed) }
    }
}
