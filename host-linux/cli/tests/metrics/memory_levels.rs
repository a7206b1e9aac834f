//! The children of memory bound.

use truecount_core::catalog::Catalog;
use truecount_import::Sources;
use truecount_linux::{Machine, Request};

use crate::values;

/// For each child, whether one group holds all its events.
fn children(cpu: &str) -> Vec<(String, bool)> {
    let sources = Sources::built_in(Some(cpu)).unwrap();
    let machine = Machine::of_cores(sources.cores());
    let request = Request::default().metrics("tma_memory_bound_group").on(&machine, &sources);
    let Ok(plan) = request.plan() else { return Vec::new() };
    let in_one_group = |events: &[usize]| {
        plan.groups().iter().any(|group| events.iter().all(|event| group.contains(event)))
    };
    plan.metrics().map(|(info, events)| (info.name.clone(), in_one_group(events))).collect()
}

#[test]
fn every_big_core_has_them_and_each_fits_in_a_group_but_two_from_skylake_to_tiger_lake() {
    use truecount_core::catalog::Microarch::*;
    for cpu in Catalog::names() {
        let design = Catalog::named(cpu).next().unwrap().microarch().unwrap();
        let (all, apart): (usize, &[&str]) = match design {
            SandyBridge => (3, &[]),
            Skylake | SunnyCove => (5, &["tma_l2_bound", "tma_dram_bound"]),
            IvyBridge | Haswell | Broadwell | GoldenCove | RedwoodCove | LionCove | CougarCove
            | CoyoteCove => (5, &[]),
            _ => (0, &[]),
        };
        let children = children(cpu);
        let split = children.iter().filter(|(_, fits)| !fits).map(|(name, _)| name);
        assert!(children.len() == all && split.eq(apart), "{cpu}: {children:?}");
    }
}

#[test]
fn dram_bound_has_a_value_when_no_load_hits_l2() {
    let counts = r#"{"cycles": 1024, "CYCLE_ACTIVITY.STALLS_L1D_MISS": 768,
        "CYCLE_ACTIVITY.STALLS_L2_MISS": 768, "CYCLE_ACTIVITY.STALLS_L3_MISS": 768,
        "MEM_LOAD_RETIRED.L2_HIT": 0, "MEM_LOAD_RETIRED.FB_HIT": 0, "MEM_LOAD_RETIRED.L1_MISS": 4,
        "L1D_PEND_MISS.FB_FULL_PERIODS": 0}"#;
    let asked = "--cpu icelake -M tma_l2_bound,tma_dram_bound";
    assert_eq!(values(counts, asked), ["tma_l2_bound=0", "tma_dram_bound=0.75"]);
}
