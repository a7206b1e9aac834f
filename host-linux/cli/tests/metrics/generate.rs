//! What `generate` writes and refuses. `cargo xtask rigs generated` compiles and runs its output.

use truecount_core::metric::Program;

use crate::common::*;
use crate::refused;

const C: &str = "generate --lang c --cpu haswell";

#[test]
fn the_bytes_of_a_c_header_are_a_program() {
    let header = run(&format!("{C} -M IPC --prefix fw"), "").success();
    let (_, array) = header.out().split_once("fw_program[").unwrap();
    let digits = array.split_once("};").unwrap().0.split("0x").skip(1);
    let bytes: Vec<_> = digits.map(|byte| u8::from_str_radix(&byte[..2], 16).unwrap()).collect();
    let mut scratch = [0; 64];
    let values = Program::from_bytes(&bytes).unwrap().evaluate(&[3_u64, 2], &mut scratch).unwrap();
    assert_eq!(values.get(0).unwrap().millionths(), Ok(1_500_000));
    header.stdout(contains("#define FW_SLOT_CYCLES 1\n"));
}

#[test]
fn two_names_of_an_event_take_one_counter() {
    let args = format!("{C} -e r1085 --expr m=ITLB_MISSES.WALK_DURATION/duration_time");
    run(&args, "").success().stdout(contains("= {\n    {\"r1085\", 0x1085u, 0x0u},\n};"));
}

#[test]
fn a_prefix_is_only_for_c() {
    refused("generate --lang=rust --cpu=haswell -MIPC --prefix=fw", "--prefix is for C");
}

#[test]
fn a_wrong_name_is_refused() {
    refused(&format!("{C} --expr m=instructions/cycels"), "cycles");
    refused(&format!("{C} --expr 'm=#smt_on'"), "--set");
    let stepped = r"'m=strcmp_cpuid_str(GenuineIntel\-6\-3C\-1)' --set strcmp_cpuid_str=1";
    refused(&format!("{C} --expr {stepped}"), "full identity with --cpu");
    refused(&format!("{C} -M IPCC"), "IPC");
    refused(&format!("{C} -e page-faults"), "no counter of this CPU gives `page-faults`");
    refused(&format!("{C} -MIPC '--prefix=a b'"), "cannot start a C name");
}

#[test]
fn a_hybrid_alone_has_names_for_each_core_type_and_among_others_one_for_all() {
    let generate =
        |cpus| run(&format!("generate --lang c --cpu {cpus} -e LLC-load-misses -M IPC"), "");
    let alone = generate("alderlake").success().stdout(contains("0x1b7u, 0x3f84400001u}"));
    alone
        .stdout(contains("EVENT_LLC_LOAD_MISSES_CPU_ATOM 1\n"))
        .stdout(contains("IPC_CPU_ATOM 1\n"));
    let joined = generate("alderlake,amdzen4").success();
    joined.stdout(contains("_METRIC_IPC 0\n#define METRICS_METRICS 1\n"));
}
