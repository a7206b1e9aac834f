//! The binary format of a table for C. It has no pointers, needs no alignment and is little-endian.
//!
//! A table ends in a [`Footer`], whose spans lead to the rest. If one set of formulas serves all of
//! its processors, the table starts with their program, and is a [`Program`] too.

use bytemuck::{Pod, Zeroable};

use super::{Cores, Processor};
use crate::CounterSet;
use crate::event::{Code, Event, Generic, Raw, Ring};
use crate::metric::{Output, Program};

/// Ends a table. The last byte is the version of this format.
pub const MAGIC: [u8; 4] = *b"tcg\x01";

/// An index.
pub type Index = [u8; 4];

/// Stands for no index.
pub const NONE: Index = [0xff; 4];

/// Where some records start and end in the table.
pub type Span = [Index; 2];

/// The end of a table.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Footer {
    /// An [`EventRecord`] for each event.
    pub events: Span,
    /// A [`FormulasRecord`] for each set of formulas. Other processors take the first.
    pub formulas: Span,
    /// For each metric, 1 if its formula holds on every processor, and else 0.
    pub portable: Span,
    /// How many counts go in: the events', and then those that the firmware takes itself.
    pub counts: Index,
    /// [`MAGIC`].
    pub magic: [u8; 4],
}

/// One event.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct EventRecord {
    /// A generic event's number in `linux/perf_event.h`, or [`NONE`].
    pub generic: Index,
    /// `u` or `k` if it counts in that ring alone, and else 0.
    pub ring: u8,
    /// The [`EncodingRecord`]s of an event that is not generic.
    pub encodings: Span,
}

/// An [`Encoding`](super::Encoding).
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct EncodingRecord {
    /// Its [`Cores`].
    pub cores: Span,
    /// `config`, `config1` and the bits of its counters.
    pub code: [[u8; 8]; 3],
}

/// The formulas of some processors.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct FormulasRecord {
    /// Their [`Cores`].
    pub cores: Span,
    /// The bytes of a [`Program`].
    pub program: Span,
    /// For each slot of the program, the [`Index`] of its count.
    pub counts: Span,
    /// For each metric of the table, the [`Index`] of the program's output, or [`NONE`].
    pub outputs: Span,
}

/// A view of a table. A span that leads outside it is empty, so damage gives no panic.
#[derive(Clone, Copy, Debug)]
pub struct Table<'t> {
    bytes: &'t [u8],
    footer: &'t Footer,
}

/// The formulas that a [`Table`] has for one processor.
#[derive(Clone, Copy, Debug)]
pub struct Formulas<'t> {
    /// The compiled formulas.
    pub program: Program<'t>,
    counts: &'t [Index],
    outputs: &'t [Index],
    /// Which metrics hold, if the table was not made for this processor.
    portable: Option<&'t [u8]>,
}

/// The scratch memory for one of a table's programs: a number for each slot, and then its own.
pub fn scratch_bytes(program: &Program<'_>) -> usize {
    program.slots().len().saturating_mul(size_of::<f64>()).saturating_add(program.scratch_bytes())
}

fn number(index: Index) -> usize {
    u32::from_le_bytes(index) as usize
}

impl<'t> Table<'t> {
    /// Views the bytes, if they end as a table does.
    pub fn from_bytes(bytes: &'t [u8]) -> Option<Self> {
        let footer = bytes.get(bytes.len().checked_sub(size_of::<Footer>())?..)?;
        let footer: &Footer = bytemuck::try_from_bytes(footer).ok()?;
        (footer.magic == MAGIC).then_some(Self { bytes, footer })
    }

    fn records<T: Pod>(&self, [start, end]: Span) -> &'t [T] {
        let bytes = self.bytes.get(number(start)..number(end)).unwrap_or_default();
        bytemuck::try_cast_slice(bytes).unwrap_or_default()
    }

    /// How many counts the formulas take: the events', and then the firmware's own.
    pub fn counts(&self) -> usize {
        number(self.footer.counts)
    }

    /// How many metrics it has.
    pub fn metrics(&self) -> usize {
        self.records::<u8>(self.footer.portable).len()
    }

    /// The events, with that processor's codes.
    pub fn events(self, processor: Processor) -> impl ExactSizeIterator<Item = Event> + use<'t> {
        let records = self.records::<EventRecord>(self.footer.events).iter();
        records.map(move |record| match (self.event(record, &processor), record.ring) {
            (event, b'u') => event.in_ring(Ring::User),
            (event, b'k') => event.in_ring(Ring::Kernel),
            (event, _) => event,
        })
    }

    fn event(&self, record: &EventRecord, processor: &Processor) -> Event {
        if let Some(generic) = Generic::ALL.get(number(record.generic)) {
            return Event::new(Code::Generic(*generic));
        }
        let mut encodings = self.records::<EncodingRecord>(record.encodings).iter();
        match encodings.find(|encoding| processor.is_among(self.records(encoding.cores))) {
            Some(encoding) => {
                let [config, config1, counters] = encoding.code.map(u64::from_le_bytes);
                let event = Event::new(Code::Raw(Raw { config, config1 }));
                Event { counters: CounterSet::from_bits(counters), ..event }
            }
            None => Event::new(Code::Generated(&[])),
        }
    }

    /// The formulas for that processor, unless the table is damaged.
    pub fn formulas(&self, processor: &Processor) -> Option<Formulas<'t>> {
        let all = self.records::<FormulasRecord>(self.footer.formulas);
        let own = all.iter().find(|it| processor.is_among(self.records::<Cores>(it.cores)));
        let portable = own.is_none().then(|| self.records(self.footer.portable));
        Some(Formulas { portable, ..self.view(own.or(all.first())?)? })
    }

    fn view(&self, record: &FormulasRecord) -> Option<Formulas<'t>> {
        let program = Program::from_bytes(self.records(record.program)).ok()?;
        let (counts, outputs) = (self.records(record.counts), self.records(record.outputs));
        Some(Formulas { program, counts, outputs, portable: None })
    }

    /// A metric's name and unit, which are the same on every processor that has it.
    pub fn metric(&self, metric: usize) -> Option<Output<'t>> {
        let mut all = self.records(self.footer.formulas).iter().filter_map(|it| self.view(it));
        all.find_map(|formulas| formulas.program.output(formulas.output_of(metric)?))
    }
}

impl Formulas<'_> {
    /// The index of the count that goes in a slot of the program.
    pub fn count_of(&self, slot: usize) -> Option<usize> {
        self.counts.get(slot).copied().map(number)
    }

    /// The program's output for a metric of the table, if this processor has the metric.
    pub fn output_of(&self, metric: usize) -> Option<usize> {
        let holds = self.portable.is_none_or(|portable| portable.get(metric) == Some(&1));
        self.outputs.get(metric).copied().filter(|&output| holds && output != NONE).map(number)
    }
}
