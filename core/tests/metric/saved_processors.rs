//! Tables for several processors that users generated and kept must go on working. Never regenerate
//! the two files below. They are the Rust, and the bytes of the C, of:
//!
//! ```text
//! truecount generate --cpu haswell,alderlake -M IPC,itlb_walk_cycle_percent -e arch.topdown_slots:k
//! ```

use truecount_core::Count;
use truecount_core::catalog::Catalog;
use truecount_core::event::{Event, Ring};
use truecount_core::generated::packed::Table;

mod tables {
    include!("tables-of-processors.rs.in");
}

const PACKED: &[u8] = include_bytes!("tables-of-processors.bin");
const OTHER: &str = "not supported: generated for another processor";

/// A processor and core type, each event's code there, and the share of cycles in walks.
const CASES: [(&str, usize, [Option<u64>; 5], &str); 4] = [
    ("haswell", 0, [None, Some(0xc0), Some(0x3c), Some(0x1085), None], "10.000%"),
    ("alderlake", 0, [Some(0x1a4), Some(0xc0), Some(0x3c), None, Some(0x100_1011)], "20.000%"),
    ("alderlake", 1, [None, Some(0xc0), Some(0x3c), None, None], OTHER),
    ("amdzen4", 0, [None, Some(0xc0), Some(0x76), None, None], OTHER),
];
const COUNTS: [u64; 5] = [1, 300, 200, 20, 40];

#[test]
fn saved_events_keep_their_codes_and_their_processors() {
    for (name, index, codes, _) in CASES {
        let core = Catalog::named(name).nth(index).unwrap();
        let packed = Vec::from_iter(Table::from_bytes(PACKED).unwrap().events(core.processor()));
        for events in [&packed[..], tables::EVENT_SET.events()] {
            let code = |event: &Event| Some(core.raw(event)?.config);
            assert_eq!(Vec::from_iter(events.iter().map(code)), codes, "{name} {index}");
            assert!(!events[0].modifiers.counts_in(Ring::User));
        }
    }
}

#[test]
fn saved_formulas_keep_their_values_and_their_processors() {
    for (name, index, _, walks) in CASES {
        let processor = Catalog::named(name).nth(index).unwrap().processor();
        let values = tables::evaluate_on(processor, &tables::sample(&COUNTS.map(Count::Measured)));
        assert_eq!(values.map(|value| value.to_string()), ["1.500", walks], "{name} {index}");

        let formulas = Table::from_bytes(PACKED).unwrap().formulas(&processor).unwrap();
        let slots = 0..formulas.program.slots().len();
        let sample = Vec::from_iter(slots.map(|slot| COUNTS[formulas.count_of(slot).unwrap()]));
        let mut scratch = [0; 128];
        let values = formulas.program.evaluate(&sample, &mut scratch).unwrap();
        let shown = |metric| Some(values.get(formulas.output_of(metric)?)?.to_string());
        assert_eq!([0, 1].map(|metric| shown(metric).unwrap_or(OTHER.into())), ["1.500", walks]);
    }
}
