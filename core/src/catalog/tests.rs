//! Compares the generated tables with the rows of facts.

use super::*;
use crate::schedule::{Placement, Scheduler};

fn every_core() -> impl Iterator<Item = Catalog> {
    Catalog::names().flat_map(Catalog::named)
}

#[test]
fn every_catalog_has_a_design_and_a_table_for_each_core_type() {
    for catalog in &tables::CATALOGS {
        assert_eq!(catalog.designs.len(), catalog.tables.len(), "{}", catalog.name);
    }
}

#[test]
fn a_table_costs_at_most_48_bytes_an_event() {
    for core in every_core() {
        let (bytes, events) = (core.table.0.len(), core.table.entries().count());
        assert_eq!(events + 1, core.table.0.lines().count(), "{core:?} has an unreadable line");
        assert!(bytes <= 48 * events, "{core:?}: {bytes} bytes for {events} events");
    }
}

#[test]
fn every_name_finds_its_own_row_in_any_case_and_a_near_miss_finds_none() {
    for core in every_core() {
        for (name, row) in core.table.entries() {
            let name = name.to_string();
            assert_eq!(core.table.find(&name.to_lowercase()), row.event(), "{core:?} {name}");
        }
        for (name, _) in core.table.entries().step_by(16) {
            assert_eq!(core.table.find(&format!("{name}_")), None, "{core:?} {name}");
        }
    }
}

#[test]
fn every_listed_event_can_be_placed_and_gets_the_msr_that_the_vendor_names() {
    for core in every_core() {
        let place = |event| {
            let mut placed = [Placement::default()];
            Scheduler::new(&core).place(&[event], &mut placed).map(|()| placed[0])
        };
        for (name, event) in core.events().filter(|(_, event)| event.is_hardware()) {
            assert_eq!(place(event).err(), None, "{core:?} {name}");
        }
        for (name, row) in core.table.entries() {
            let placed = place(row.event().unwrap()).unwrap().extra_register;
            if let Some((addresses, value)) = row.extra_register() {
                let (address, placed_value) = placed.unwrap();
                let is_listed = addresses.split(',').any(|listed| listed == format!("{address:x}"));
                assert!(is_listed, "{core:?} {name}: {address:#x} is not among {addresses}");
                assert_eq!(placed_value, value, "{core:?} {name}");
            }
        }
    }
}

#[test]
fn page_walk_codes_are_those_that_the_vendor_lists() {
    for core in every_core() {
        let Some(walks) = core.itlb_walks() else { continue };
        let listed = |suffixes: &[&str]| {
            let event = suffixes.iter().find_map(|suffix| core.lookup("itlb_misses", suffix));
            event.map(|event| event.code)
        };
        let cost = listed(&["walk_pending", "walk_duration", "walk_cycles"]);
        assert_eq!(Some(walks.walker_cycles.code), cost, "{core:?}");
        if let Some(share) = listed(&["walk_active", "walk_duration"]) {
            assert_eq!(walks.walking_cycles.code, share, "{core:?}");
        }
    }
}

/// The memory events are left out, since their limits are those of PEBS.
#[test]
fn without_the_vendors_table_no_named_event_gets_a_counter_that_it_rules_out() {
    for core in every_core() {
        let bare = Catalog { table: Table(""), ..core };
        for (name, event) in bare.events().filter(|(name, _)| !name.as_str().starts_with("mem-")) {
            let allowed = core.event(name.as_str()).unwrap().counters & core.counters();
            assert_eq!(event.counters & core.counters(), allowed, "{core:?} {name}");
        }
    }
}
