//! Writes tables in the binary format that the C library reads.

use bytemuck::Pod;
use truecount_core::event::Ring;
use truecount_core::generated::packed::*;

use super::Tables;

fn index(number: usize) -> Index {
    (number as u32).to_le_bytes()
}

#[derive(Default)]
struct Packer(Vec<u8>);

impl Packer {
    fn add<T: Pod>(&mut self, records: &[T]) -> Span {
        let start = self.0.len();
        self.0.extend(bytemuck::cast_slice(records));
        [index(start), index(self.0.len())]
    }
}

pub(super) fn pack(tables: &Tables) -> Vec<u8> {
    let mut packer = Packer::default();
    if tables.is_joined {
        // No caller may take the first processor's program for that of all.
        packer.add(&MAGIC);
    }
    let programs = tables.formulas.iter().map(|it| packer.add(it.program().as_bytes()));
    let programs = Vec::from_iter(programs);

    // The firmware's own counts follow the events'.
    let mut own = tables.events.len()..;
    let counts = Vec::from_iter(tables.slots.values().filter_map(|it| it.or_else(|| own.next())));
    let formulas = Vec::from_iter(tables.formulas.iter().zip(programs).map(|(it, program)| {
        let outputs = it.outputs(tables.metrics.len()).into_iter();
        FormulasRecord {
            cores: packer.add(&it.cores),
            program,
            counts: packer.add(&Vec::from_iter(it.slots.iter().map(|&slot| index(counts[slot])))),
            outputs: packer.add(&Vec::from_iter(outputs.map(|output| output.map_or(NONE, index)))),
        }
    }));
    let events = Vec::from_iter(tables.events.iter().map(|(_, event)| {
        let written = event.written();
        let encodings = written.as_ref().err().into_iter().flatten().map(|it| EncodingRecord {
            cores: packer.add(&it.cores),
            code: [it.raw.config, it.raw.config1, it.counters.bits()].map(u64::to_le_bytes),
        });
        let encodings = Vec::from_iter(encodings);
        EventRecord {
            generic: written.map_or(NONE, |generic| index(generic as usize)),
            ring: event.ring.map_or(0, |ring| if ring == Ring::User { b'u' } else { b'k' }),
            encodings: packer.add(&encodings),
        }
    }));
    let portable = Vec::from_iter(tables.metrics.values().map(|&it| u8::from(it)));
    let footer = Footer {
        events: packer.add(&events),
        formulas: packer.add(&formulas),
        portable: packer.add(&portable),
        counts: index(own.start),
        magic: MAGIC,
    };
    packer.add(&[footer]);
    packer.0
}
