//! The last pass: writes a scheduled graph as a program.

use core::mem;

use bytemuck::{Pod, Zeroable};

use super::Metric;
use super::format::{
    Constant, Header, MAGIC, OutputRecord, Run, SlotRecord, Span, Step, VERSION, Word,
};
use super::graph::{Expr, Graph};
use super::ident::Ident;
use super::parser::Roots;
use super::references::Bounds;
use super::schedule::Schedule;

/// The most bytes that a program can take.
pub(super) fn program_bound(bounds: &Bounds) -> usize {
    const LARGEST_NODE: usize = size_of::<SlotRecord>();
    const { assert!(size_of::<Step>() + size_of::<Run>() <= LARGEST_NODE) };
    let nodes = bounds.nodes() * LARGEST_NODE;
    let outputs = bounds.outputs.saturating_mul(size_of::<(Word, OutputRecord)>());
    size_of::<Header>().saturating_add(nodes).saturating_add(outputs).saturating_add(bounds.text())
}

/// Writes the program into `bytes`, which has [`program_bound`] of them, and gives its length.
/// Each output comes with the number of its definition.
pub(super) fn write<'o>(
    graph: &Graph<'_, '_>,
    schedule: &Schedule<'_, '_>,
    outputs: impl Iterator<Item = (usize, &'o Metric<'o>, Roots)> + Clone,
    mut bytes: &mut [u8],
) -> usize {
    let room = bytes.len();
    let header = table::<Header>(&mut bytes, 1);
    let slots = table::<SlotRecord>(&mut bytes, schedule.slots);
    let constants = table::<Constant>(&mut bytes, schedule.constants);
    let runs = table::<Run>(&mut bytes, schedule.runs);
    let steps = table::<Step>(&mut bytes, schedule.steps);
    let values = table::<Word>(&mut bytes, outputs.clone().count());
    let records = table::<OutputRecord>(&mut bytes, values.len());
    let tables = room - bytes.len();
    let mut text = Text { bytes, length: 0 };

    let register_of = |id| schedule.register(id).map_or(Word::NONE, Word::new);
    runs.fill(Run::zeroed());
    for (id, register) in schedule.registers() {
        match graph.expr(id) {
            Expr::Slot(kind, name, pmu) => {
                let (name, pmu) = (text.push(name), text.push(Ident::plain(pmu)));
                slots[register] = SlotRecord { kind: Word::new(kind as usize), name, pmu };
            }
            Expr::Constant(value) => constants[register - slots.len()] = value.to_le_bytes(),
            Expr::Step(operator, operands) => {
                steps[register - slots.len() - constants.len()] = operands.map(register_of);
                let run = &mut runs[schedule.run(id)];
                // The second step of a fusion comes after the first, so its code is the one left.
                run.code = Word::new(schedule.code(operator, operands));
                run.steps = Word::new(run.steps.get() + 1);
            }
        }
    }
    for (index, (definition, metric, roots)) in outputs.enumerate() {
        let (scale, unit) = metric.scale_and_unit();
        values[index] = register_of(roots.value);
        records[index] = OutputRecord {
            threshold: register_of(roots.threshold),
            scale: scale.to_le_bytes(),
            definition: Word::new(definition),
            name: text.push(Ident::plain(metric.name)),
            unit: text.push(Ident::plain(unit)),
            pmu: text.push(Ident::plain(metric.pmu)),
        };
    }
    header.fill(Header {
        magic: MAGIC,
        version: VERSION,
        slots: Word::new(slots.len()),
        constants: Word::new(constants.len()),
        runs: Word::new(runs.len()),
        steps: Word::new(steps.len()),
        outputs: Word::new(records.len()),
        text: Word::new(text.length),
    });
    tables + text.length
}

fn table<'b, T: Pod>(bytes: &mut &'b mut [u8], length: usize) -> &'b mut [T] {
    let (table, rest) = mem::take(bytes).split_at_mut(length * size_of::<T>());
    *bytes = rest;
    bytemuck::cast_slice_mut(table)
}

struct Text<'b> {
    bytes: &'b mut [u8],
    length: usize,
}

impl Text<'_> {
    fn push(&mut self, name: Ident<'_>) -> Span {
        let start = self.length;
        self.length += name.copy_to(&mut self.bytes[start..]);
        Span { start: Word::new(start), end: Word::new(self.length) }
    }
}
