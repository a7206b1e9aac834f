//! Finds a processor's core types among the vendor catalogs.
//!
//! A linker keeps all that a static points to, and the generated index points to every event
//! table. So the index is split at compile time into statics that do not point to each other, and a
//! program that only programs counters links none of the names.

use super::facts::{Facts, Quirk};
use super::table::Table;
use super::tables::CATALOGS;
use super::{Microarch, microarch};
use crate::cpu::{CoreType, Cpu, Identity, Vendor};
use crate::event::{CorePmu, Generic};

/// An entry of the generated index.
pub(super) struct VendorCatalog {
    pub name: &'static str,
    pub models: &'static [Models],
    /// The event table of each core type, or none if the catalog's feature is off.
    pub tables: &'static [&'static str],
    pub designs: &'static [Microarch],
    /// The first design's row, where these processors have one of their own.
    facts: Option<&'static Facts>,
}

/// A vendor, a family, a first and last model, and a bit for each stepping.
#[derive(Clone, Copy)]
pub(super) struct Models(pub Vendor, pub u8, pub u8, pub u8, pub u16);

impl VendorCatalog {
    pub const fn new(
        name: &'static str,
        models: &'static [Models],
        tables: &'static [&str],
    ) -> Self {
        let (designs, facts) = microarch::designs_of(name);
        Self { name, models, tables, designs, facts }
    }
}

/// One core type of one vendor catalog, with the facts that any driver needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Core {
    /// Its position in the statics below.
    position: u8,
    pub microarch: Microarch,
    pub pmu: CorePmu,
    /// Bit n for the quirk numbered n.
    quirks: u16,
    /// Bit n for row n of `GENERIC`.
    generic: u16,
}

/// Arrow Lake has two types of E-core. This native model ID is the low-power one.
const CRESTMONT_NATIVE_MODEL: u32 = 2;

/// The PMUs of a hybrid processor, in the order of its designs and tables.
const HYBRID_PMUS: [CorePmu; 3] = [CorePmu::Core, CorePmu::Atom, CorePmu::LowPower];

/// `for $index in 0..$end`, which constants cannot use.
macro_rules! each {
    ($index:ident < $end:expr => $body:expr) => {{
        let mut $index = 0;
        while $index < $end {
            $body;
            $index += 1;
        }
    }};
}

/// How many core types, and how many ranges of models, the index has.
const LENGTHS: (usize, usize) = {
    let (mut cores, mut models) = (0, 0);
    each!(at < CATALOGS.len() => {
        cores += CATALOGS[at].designs.len();
        models += CATALOGS[at].models.len();
    });
    assert!(cores <= u8::MAX as usize);
    (cores, models)
};

/// The catalog of each core type, and its position among that catalog's.
const PLACES: [(&VendorCatalog, usize); LENGTHS.0] = {
    let (mut places, mut next) = ([(&CATALOGS[0], 0); _], 0);
    each!(at < CATALOGS.len() => each!(core < CATALOGS[at].designs.len() => {
        places[next] = (&CATALOGS[at], core);
        next += 1;
    }));
    places
};

/// An array with that value for each core type.
macro_rules! for_each_core {
    (|$position:ident, $catalog:ident, $core:ident| $value:expr) => {{
        let mut values = [None; LENGTHS.0];
        each!($position < LENGTHS.0 => {
            let ($catalog, $core) = PLACES[$position];
            values[$position] = Some($value);
        });
        let mut all = [values[0].unwrap(); LENGTHS.0];
        each!(at < LENGTHS.0 => all[at] = values[at].unwrap());
        all
    }};
}

static NAMES: [&str; LENGTHS.0] = for_each_core!(|at, catalog, _core| catalog.name);

static MODELS_OF: [&[Models]; LENGTHS.0] = for_each_core!(|at, catalog, _core| catalog.models);

static TABLES: [&str; LENGTHS.0] = for_each_core!(|at, catalog, core| {
    if core < catalog.tables.len() { catalog.tables[core] } else { "" }
});

static FACTS: [&Facts; LENGTHS.0] = for_each_core!(|at, catalog, core| match catalog.facts {
    Some(facts) if core == 0 => facts,
    _ => catalog.designs[core].facts(),
});

/// Every code that some design has of its own for a generic event, once, and how many there are.
const OWN_CODES: ([(Generic, u64); u16::BITS as usize], usize) = {
    let (mut rows, mut length) = ([(Generic::Cycles, 0); _], 0);
    each!(at < FACTS.len() => each!(row < FACTS[at].generic.len() => {
        let row = FACTS[at].generic[row];
        if position_in(rows.split_at(length).0, row).is_none() {
            rows[length] = row;
            length += 1;
        }
    }));
    (rows, length)
};

static GENERIC: [(Generic, u64); OWN_CODES.1] = *OWN_CODES.0.first_chunk().unwrap();

const fn position_in(rows: &[(Generic, u64)], (event, code): (Generic, u64)) -> Option<usize> {
    each!(at < rows.len() => if rows[at].0 as u8 == event as u8 && rows[at].1 == code {
        return Some(at);
    });
    None
}

/// Whether some design gives the events with this umask and event select an extra MSR.
pub(crate) const fn may_use_extra_register(code: u16) -> bool {
    const LISTED: ([u16; 32], usize) = {
        let (mut codes, mut length) = ([0; _], 0);
        each!(at < FACTS.len() => each!(row < FACTS[at].extra_registers.len() => {
            let code = FACTS[at].extra_registers[row].code;
            if !holds(codes.split_at(length).0, code) {
                codes[length] = code;
                length += 1;
            }
        }));
        (codes, length)
    };
    const CODES: [u16; LISTED.1] = *LISTED.0.first_chunk().unwrap();
    holds(&CODES, code)
}

const fn holds(codes: &[u16], code: u16) -> bool {
    each!(at < codes.len() => if codes[at] == code { return true });
    false
}

static CORES: [Core; LENGTHS.0] = for_each_core!(|at, catalog, core| {
    let (facts, mut quirks, mut generic) = (FACTS[at], 0, 0);
    each!(quirk < facts.quirks.len() => quirks |= 1 << facts.quirks[quirk] as u8);
    each!(row < facts.generic.len() => {
        generic |= 1 << position_in(&GENERIC, facts.generic[row]).unwrap()
    });
    Core {
        position: at as u8,
        microarch: catalog.designs[core],
        pmu: if catalog.designs.len() == 1 { CorePmu::Cpu } else { HYBRID_PMUS[core] },
        quirks,
        generic,
    }
});

/// Each range of models, with the positions of its first and last core type.
static MODELS: [(Models, u8, u8); LENGTHS.1] = {
    let (mut rows, mut next, mut first) = ([(CATALOGS[0].models[0], 0, 0); _], 0, 0);
    each!(at < CATALOGS.len() => {
        let cores = CATALOGS[at].designs.len() as u8;
        each!(range < CATALOGS[at].models.len() => {
            rows[next] = (CATALOGS[at].models[range], first, first + cores - 1);
            next += 1;
        });
        first += cores;
    });
    rows
};

impl Core {
    pub(super) fn all() -> impl Iterator<Item = &'static Self> {
        CORES.iter()
    }

    /// The core type of a real core. A hybrid model that reports none has only P-cores.
    pub fn of(cpu: &Cpu) -> Option<&'static Self> {
        let core_type = match (cpu.core_type(), cpu.native_model()) {
            (Some(CoreType::Atom), CRESTMONT_NATIVE_MODEL) => 2,
            (Some(CoreType::Atom), _) => 1,
            (Some(CoreType::Core) | None, _) => 0,
        };
        Self::of_model(&cpu.identity(), core_type)
    }

    /// The core type at that position among a processor's, or else its last.
    pub(super) fn of_model(identity: &Identity, core_type: u8) -> Option<&'static Self> {
        let wanted = identity.stepping().map_or(u16::MAX, |stepping| 1 << (stepping & 15));
        let covers = |Models(vendor, family, first, last, steppings)| {
            (vendor, family.into()) == (identity.vendor(), identity.family())
                && (first..=last).contains(&identity.model())
                && steppings & wanted == wanted
        };
        let &(_, first, last) = MODELS.iter().find(|row| covers(row.0))?;
        CORES.get(usize::from(first.wrapping_add(core_type).min(last)))
    }

    pub fn has_quirk(&self, quirk: Quirk) -> bool {
        self.quirks >> quirk as u8 & 1 == 1
    }

    /// The design's own code for a generic event.
    pub(super) fn code_of(&self, event: Generic) -> Option<u64> {
        let mut rows = GENERIC.iter().zip(0..u16::BITS);
        rows.find(|&(row, bit)| row.0 == event && self.generic >> bit & 1 == 1)
            .map(|(row, _)| row.1)
    }

    pub(super) fn name(&self) -> &'static str {
        NAMES.get(usize::from(self.position)).unwrap_or(&"")
    }

    pub(super) fn models(&self) -> &'static [Models] {
        MODELS_OF.get(usize::from(self.position)).copied().unwrap_or_default()
    }

    pub(super) fn table(&self) -> Table {
        Table(TABLES.get(usize::from(self.position)).unwrap_or(&""))
    }

    pub fn facts(&self) -> Option<&'static Facts> {
        FACTS.get(usize::from(self.position)).copied()
    }
}
