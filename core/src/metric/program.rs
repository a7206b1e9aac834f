//! A compiled program, with its inputs and outputs.

use core::fmt;

use bytemuck::Pod;

use super::format::{
    Constant, Header, MAGIC, OutputRecord, Run, SlotRecord, Span, Step, VERSION, Word,
};
use super::{EvaluateError, Operator};
use crate::counter::set_bits;
use crate::generated::packed;

/// Compiled metrics: a view of bytes that hold the steps and every name that they need.
///
/// The bytes can be copied, saved, or linked into firmware for another processor. Holding a
/// `Program` proves that its tables are as long as its header says. It does not prove that they
/// make sense: evaluation checks each register as it goes, and damaged bytes give no panic.
#[derive(Clone, Copy)]
pub struct Program<'p> {
    bytes: &'p [u8],
    pub(super) slots: &'p [SlotRecord],
    pub(super) constants: &'p [Constant],
    pub(super) runs: &'p [Run],
    pub(super) steps: &'p [Step],
    pub(super) values: &'p [Word],
    pub(super) outputs: &'p [OutputRecord],
    pub(super) text: &'p [u8],
}

impl<'p> Program<'p> {
    /// Views the bytes from [`as_bytes`](Self::as_bytes), in constant time.
    #[inline]
    pub fn from_bytes(bytes: &'p [u8]) -> Result<Self, EvaluateError> {
        let mut rest = bytes;
        let header = match table::<Header>(&mut rest, Word::ONE)? {
            [header] if header.magic == MAGIC && (1..=VERSION).contains(&header.version) => header,
            _ => return Err(EvaluateError::Malformed),
        };
        let program = Self {
            bytes,
            slots: table(&mut rest, header.slots)?,
            constants: table(&mut rest, header.constants)?,
            runs: table(&mut rest, header.runs)?,
            steps: table(&mut rest, header.steps)?,
            values: table(&mut rest, header.outputs)?,
            outputs: table(&mut rest, header.outputs)?,
            text: table(&mut rest, header.text)?,
        };
        // A table for C follows its program with the events' codes.
        let is_whole = rest.is_empty() || rest.last_chunk() == Some(&packed::MAGIC);
        if is_whole { Ok(program) } else { Err(EvaluateError::Malformed) }
    }

    /// The whole program.
    pub fn as_bytes(&self) -> &'p [u8] {
        self.bytes
    }

    /// The inputs of a sample, in order. Two different specs of one event are two slots.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot<'p>> + Clone + use<'p> {
        let text = self.text;
        self.slots.iter().map(move |record| Slot { record, text })
    }

    /// The slot at `index`.
    pub fn slot(&self, index: usize) -> Option<Slot<'p>> {
        self.slots.get(index).map(|record| Slot { record, text: self.text })
    }

    /// The selected metrics, in the order of their values.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = Output<'p>> + Clone + use<'p> {
        let (records, text) = (self.outputs.iter().zip(self.values), self.text);
        records.map(move |(record, &value)| Output { record, value, text })
    }

    /// The output at `index`.
    pub fn output(&self, index: usize) -> Option<Output<'p>> {
        let (record, &value) = self.outputs.get(index).zip(self.values.get(index))?;
        Some(Output { record, value, text: self.text })
    }

    /// The slots that an output's value is computed from, in order. Its threshold may need more.
    /// `scratch` is as for [`evaluate`](Self::evaluate).
    pub fn needs<'s>(
        &self,
        output: &Output<'_>,
        scratch: &'s mut [u8],
    ) -> Result<impl Iterator<Item = usize> + Clone + use<'s>, EvaluateError> {
        self.register_needs(output.value_register(), scratch)
    }

    /// The slots that a register is computed from, in order.
    pub fn register_needs<'s>(
        &self,
        register: usize,
        scratch: &'s mut [u8],
    ) -> Result<impl Iterator<Item = usize> + Clone + use<'s>, EvaluateError> {
        let too_little = EvaluateError::OutOfMemory { needed: self.scratch_bytes() };
        let (marks, _) = scratch.as_chunks_mut::<8>();
        let mut marks =
            Marks(marks.get_mut(..self.register_count().div_ceil(64)).ok_or(too_little)?);
        marks.0.fill([0; 8]);
        marks.set(register);
        // Operands come before their step, so one pass from the top finds them all.
        let first_step = self.slots.len() + self.constants.len();
        let mut top = register.saturating_add(1);
        while let Some(next) = marks.highest_below(top).filter(|&next| next >= first_step) {
            let operands = self.steps.get(next - first_step).ok_or(EvaluateError::Malformed)?;
            operands.iter().for_each(|operand| marks.set(operand.get()));
            top = next;
        }
        let slots = self.slots.len();
        Ok(marks.into_iter().take_while(move |&marked| marked < slots))
    }

    /// What each register holds, in the order of evaluation. This is for code generators.
    pub fn registers(&self) -> impl Iterator<Item = Register> + use<'p> {
        let constants = self.constants.iter().map(|&bytes| f64::from_le_bytes(bytes));
        let operators = self
            .runs
            .iter()
            .map_while(|run| Some(run.operators()?.into_iter().cycle().take(run.steps.get())));
        let steps = operators.flatten().zip(self.steps);
        (0..self.slots.len())
            .map(Register::Slot)
            .chain(constants.map(Register::Constant))
            .chain(steps.map(|(operator, [a, b])| Register::Step(operator, a.get(), b.get())))
    }

    #[inline]
    pub(super) fn register_count(&self) -> usize {
        self.slots.len() + self.constants.len() + self.steps.len()
    }
}

impl fmt::Debug for Program<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("slots", &self.slots.len())
            .field("steps", &self.steps.len())
            .field("outputs", &self.outputs.len())
            .finish_non_exhaustive()
    }
}

#[inline]
fn table<'p, T: Pod>(bytes: &mut &'p [u8], length: Word) -> Result<&'p [T], EvaluateError> {
    let size = length.get().checked_mul(size_of::<T>());
    let table = size.and_then(|size| bytes.split_off(..size));
    table.and_then(|table| bytemuck::try_cast_slice(table).ok()).ok_or(EvaluateError::Malformed)
}

fn text_of(span: Span, text: &[u8]) -> &str {
    let bytes = text.get(span.start.get()..span.end.get()).unwrap_or_default();
    str::from_utf8(bytes).unwrap_or_default()
}

/// One bit for each register.
struct Marks<'s>(&'s mut [[u8; 8]]);

impl<'s> Marks<'s> {
    fn set(&mut self, register: usize) {
        if let Some(word) = self.0.get_mut(register / 64) {
            *word = (u64::from_ne_bytes(*word) | 1 << (register % 64)).to_ne_bytes();
        }
    }

    fn highest_below(&self, top: usize) -> Option<usize> {
        self.0.iter().enumerate().take(top.div_ceil(64)).rev().find_map(|(index, &word)| {
            let wanted = u64::MAX >> (64 - (top - index * 64).min(64));
            Some(index * 64 + (u64::from_ne_bytes(word) & wanted).checked_ilog2()? as usize)
        })
    }

    fn into_iter(self) -> impl Iterator<Item = usize> + Clone + use<'s> {
        let words: &'s [[u8; 8]] = self.0;
        words.iter().enumerate().flat_map(|(index, &word)| {
            set_bits(u64::from_ne_bytes(word)).map(move |bit| index * 64 + usize::from(bit))
        })
    }
}

/// What one register of a program holds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Register {
    /// The sample's number for this slot.
    Slot(usize),
    /// A constant.
    Constant(f64),
    /// An operator applied to two earlier registers.
    Step(Operator, usize, usize),
}

/// What a slot holds. It is a count unless a [`Machine`](super::Machine) answered
/// [`PerSample`](super::Fact::PerSample).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SlotKind {
    /// The event's count. `duration_time`, `user_time` and `system_time` are in nanoseconds.
    Count,
    /// The event's `source_count`.
    SourceCount,
    /// The event's `aggr_nr`.
    AggrNr,
    /// The value of the `#literal`.
    Literal,
    /// The value of `strcmp_cpuid_str` for the pattern.
    CpuMatch,
}

impl SlotKind {
    /// Every kind, indexed by its code. Saved programs hold these codes, so only append.
    pub(super) const ALL: [Self; 5] =
        [Self::Count, Self::SourceCount, Self::AggrNr, Self::Literal, Self::CpuMatch];
}

/// One input of a sample. `Display` gives it as a formula would name it.
#[derive(Clone, Copy)]
pub struct Slot<'p> {
    record: &'p SlotRecord,
    text: &'p [u8],
}

impl<'p> Slot<'p> {
    /// What it holds.
    pub fn kind(&self) -> SlotKind {
        SlotKind::ALL.get(self.record.kind.get()).copied().unwrap_or(SlotKind::Count)
    }

    /// The event spec from the first formula that uses it, unescaped, or the literal's name.
    pub fn name(&self) -> &'p str {
        text_of(self.record.name, self.text)
    }

    /// The PMU of the metric that names it, which is usually empty. On a hybrid CPU, it is the core
    /// type of an event whose spec names no PMU.
    pub fn pmu(&self) -> &'p str {
        text_of(self.record.pmu, self.text)
    }
}

impl fmt::Display for Slot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name();
        match self.kind() {
            SlotKind::Count => f.write_str(name),
            SlotKind::SourceCount => write!(f, "source_count({name})"),
            SlotKind::AggrNr => write!(f, "aggr_nr({name})"),
            SlotKind::Literal => write!(f, "#{name}"),
            SlotKind::CpuMatch => write!(f, "strcmp_cpuid_str({name})"),
        }
    }
}

impl fmt::Debug for Slot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Slot").field(&self.kind()).field(&self.name()).field(&self.pmu()).finish()
    }
}

/// One selected metric.
#[derive(Clone, Copy)]
pub struct Output<'p> {
    record: &'p OutputRecord,
    value: Word,
    text: &'p [u8],
}

impl<'p> Output<'p> {
    /// Its name.
    pub fn name(&self) -> &'p str {
        text_of(self.record.name, self.text)
    }

    /// The unit of its scaled value.
    pub fn unit(&self) -> &'p str {
        text_of(self.record.unit, self.text)
    }

    /// Its PMU, which is usually empty.
    pub fn pmu(&self) -> &'p str {
        text_of(self.record.pmu, self.text)
    }

    /// The factor from its value to its scaled value.
    pub fn scale(&self) -> f64 {
        f64::from_le_bytes(self.record.scale)
    }

    /// Its index among the metrics that the compiler was given.
    pub fn definition(&self) -> usize {
        self.record.definition.get()
    }

    /// The register of its value.
    pub fn value_register(&self) -> usize {
        self.value.get()
    }

    /// The register of its threshold, if it has one.
    pub fn threshold_register(&self) -> Option<usize> {
        (self.record.threshold != Word::NONE).then(|| self.record.threshold.get())
    }
}

impl fmt::Debug for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Output").field(&self.name()).field(&self.pmu()).finish()
    }
}
