//! Events against the vendors' definitions.

use truecount_model::{
    Access, Arithmetic, Branch, BranchKind, Float, Instruction, Operation, Page,
};

use super::*;

/// What one event counts while `work` runs.
pub fn count(mut cpu: Processor, code: u64, work: impl Fn(&mut Processor)) -> u64 {
    let selector = if cpu.leaves().is_amd() { 0xc001_0200 } else { SELECT_0 };
    write(&mut cpu, &[(selector, ON | code)]);
    work(&mut cpu);
    cpu.read_pmc(0).unwrap()
}

fn assert_counts(name: &str, expected: &[(u64, u64)], work: impl Fn(&mut Processor)) {
    for &(code, expected) in expected {
        assert_eq!(count(cpu(name, &[]), code, &work), expected, "r{code:04x} on {name}");
    }
}

fn repeat(cpu: &mut Processor, times: u64, operation: Operation) {
    (0..times).for_each(|_| cpu.retire(Instruction { address: 0x10, operation }));
}

fn branch(kind: BranchKind, target: u64) -> Operation {
    Operation::Branch(Branch { kind, target: Some(target) })
}

fn touch(cpu: &mut Processor, access: Access, address: u64) {
    cpu.access(access, address, |physical| Some(Page { physical, huge: true }));
}

/// Each kind comes a different power of two times, so a count shows the kinds in it.
fn each_kind_of_branch(cpu: &mut Processor) {
    use BranchKind::*;
    repeat(cpu, 1, Operation::Branch(Branch { kind: Conditional, target: None }));
    let kinds = [Conditional, Jump, IndirectJump, Call, IndirectCall, Return, Far];
    (1..).zip(kinds).for_each(|(power, kind)| repeat(cpu, 1 << power, branch(kind, 0x15)));
}

#[test]
fn each_family_has_its_own_masks_for_the_kinds_of_branch() {
    for (name, expected) in [
        ("skylake", [(0x01c4, 3), (0x02c4, 48), (0x08c4, 64), (0x20c4, 126)]),
        ("sapphirerapids", [(0x01c4, 2), (0x11c4, 3), (0x10c4, 1), (0x40c4, 128)]),
        ("lunarlake-core", [(0x01c4, 0), (0x100_0000_01c4, 2), (0x100_0000_11c4, 3), (0xc4, 255)]),
        ("goldmont", [(0x7ec4, 3), (0xf9c4, 48), (0xebc4, 40), (0x80c4, 254)]),
        ("amdzen4", [(0xd1, 3), (0xc4, 254), (0xc8, 64), (0xcc, 40)]),
    ] {
        assert_counts(name, &expected, each_kind_of_branch);
    }
}

#[test]
fn a_return_is_predicted_only_to_just_after_its_call() {
    for (target, missed) in [(0x15, 0), (0x100, 10)] {
        assert_counts("sapphirerapids", &[(0x08c5, missed), (0xc5, missed)], |cpu| {
            repeat(cpu, 10, branch(BranchKind::Call, 0x10));
            repeat(cpu, 10, branch(BranchKind::Return, target));
        });
    }
}

#[test]
fn intel_counts_floating_point_instructions_and_amd_their_operations() {
    let work = |cpu: &mut Processor| {
        for (times, arithmetic, is_double, elements) in [
            (1, Arithmetic::Add, true, 1),
            (10, Arithmetic::Multiply, false, 4),
            (100, Arithmetic::Fused, true, 4),
        ] {
            repeat(cpu, times, Operation::Float(Float { arithmetic, is_double, elements }));
            cpu.stall(1000);
        }
    };
    assert_counts("skylake", &[(0x01c7, 1), (0x02c7, 0), (0x08c7, 10), (0x18c7, 210)], work);
    assert_counts("amdzen4", &[(0x0103, 1), (0x0203, 40), (0x0803, 800)], work);
}

#[test]
fn a_microcoded_instruction_is_several_uops_and_a_switch() {
    let expected = [(0xc0, 10), (0x02c2, 80), (0x01c2, 70), (0x2079, 80), (0x104_2079, 10)];
    assert_counts("sapphirerapids", &expected, |cpu| repeat(cpu, 10, Operation::Uops(8)));
}

#[test]
fn a_working_set_hits_the_first_level_that_holds_it() {
    for (name, kib, code) in [
        ("skylake", 32, 0x01d1),
        ("skylake", 48, 0x02d1),
        ("skylake", 1024, 0x04d1),
        ("sapphirerapids", 48, 0x01d1),
        ("sapphirerapids", 2048, 0x02d1),
        ("amdzen4", 1024, 0x0143),
        ("amdzen4", 2048, 0x0243),
    ] {
        assert_counts(name, &[(code, kib * 16)], |cpu| {
            let lines = (0..2).flat_map(|_| 0..kib * 16);
            lines.for_each(|line| touch(cpu, Access::Load, 64 * line));
        });
    }
}

#[test]
fn stalls_are_charged_to_the_level_that_supplies_the_line() {
    // A stride of seven lines escapes the prefetcher. Each line comes from memory the first time.
    let twice = |lines: u64| {
        move |cpu: &mut Processor| {
            (0..2).flat_map(|_| 0..lines).for_each(|line| touch(cpu, Access::Load, 448 * line));
        }
    };
    for (lines, l2, l3) in [(100, 0, 0), (2048, 8, 0), (98_304, 0, 30)] {
        let [l2, l3, dram] = [l2, l3, 150].map(|cycles| cycles * lines);
        assert_counts(
            "lunarlake-core",
            &[(0x0246, l2), (0x0446, l3), (0x0846, dram)],
            twice(lines),
        );
        let beyond = [l2 + l3 + dram, l3 + dram, dram];
        for (name, codes) in [
            ("skylake", [0xc00_0ca3, 0x500_05a3, 0x600_06a3]),
            ("sapphirerapids", [0x300_0347, 0x500_0547, 0x900_0947]),
        ] {
            assert_counts(name, &Vec::from_iter(codes.into_iter().zip(beyond)), twice(lines));
        }
    }
}

#[test]
fn a_chase_in_the_first_level_executes_one_uop_and_then_stalls() {
    let expected = [(0x02a6, 100), (0x04a6, 0), (0x0146, 300), (0x0246, 0)];
    assert_counts("lunarlake-core", &expected, |cpu| repeat(cpu, 100, Operation::Chase));
    assert_counts("skylake", &[(0x02a6, 0), (0x04a6, 100)], |cpu| {
        for operation in [Operation::Simple, Operation::Chase].repeat(100) {
            repeat(cpu, 1, operation);
        }
    });
}

#[test]
fn only_a_store_into_the_running_page_clears_the_machine() {
    assert_counts("skylake", &[(0x04c3, 1), (0x104_01c3, 1), (0x82d0, 3)], |cpu| {
        touch(cpu, Access::Fetch, 0x5000);
        touch(cpu, Access::Store, 0x5040);
        touch(cpu, Access::Store, 0x6000);
        cpu.access_stack(Access::Store);
    });
}

/// Loses slots in every way.
pub fn every_category(cpu: &mut Processor) {
    touch(cpu, Access::Fetch, 0);
    for round in 0..20 {
        cpu.run_loop(30);
        repeat(cpu, 10, Operation::Uops(8));
        repeat(cpu, 3, branch(BranchKind::Return, 0x100));
        touch(cpu, Access::Store, 0);
        touch(cpu, Access::Load, 0x10_0000 + 4096 * round);
        repeat(cpu, 2, Operation::Divide);
    }
}

#[test]
fn each_vendors_top_down_formulas_account_for_every_slot() {
    let sum = |name, terms: &[(u64, u64)]| -> u64 {
        terms.iter().map(|&(code, by)| by * count(cpu(name, &[]), code, every_category)).sum()
    };
    let golden_cove = [(0x02c2, 1), (0x04a4, 1), (0x019c, 1), (0x02a4, 1)];
    assert_eq!(sum("sapphirerapids", &golden_cove), sum("sapphirerapids", &[(0x01a4, 1)]));
    let ice_lake = [(0x010e, 1), (0x010d, 5), (0x019c, 1), (0x02a4, 1)];
    assert_eq!(sum("icelake", &ice_lake), sum("icelake", &[(0x01a4, 1)]));
    let zen_4 = [(0x07aa, 1), (0x1_0000_01a0, 1), (0x1_0000_1ea0, 1)];
    assert_eq!(sum("amdzen4", &zen_4), sum("amdzen4", &[(0x76, 6)]));
}

#[test]
fn each_byte_of_perf_metrics_agrees_with_its_general_event() {
    let count = |code| count(cpu("sapphirerapids", &[]), code, every_category);
    let mut cpu =
        cpu("sapphirerapids", &[(FIXED_CONTROL, 0x3000), (GLOBAL_CONTROL, 1 << 35 | 1 << 48)]);
    every_category(&mut cpu);
    let bytes = cpu.read_pmc(0x2000_0000).unwrap().to_le_bytes();
    let codes = [0x02c2, 0x04a4, 0x019c, 0x02a4, 0x01c2, 0x08a4, 0x600_019c, 0x10a4];
    for (byte, code) in bytes.into_iter().zip(codes) {
        let slots = count(code) * (code >> 24).max(1);
        let share = 255 * slots / count(0x01a4);
        assert!(share > 2 && share.abs_diff(byte.into()) <= 1, "r{code:x}: {share}, {byte}");
    }
}
