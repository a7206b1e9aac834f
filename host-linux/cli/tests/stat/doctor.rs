//! What `doctor` says.

use std::fs;

use crate::common::*;
use crate::stat;

fn hybrid_core(number: u32, kind: u32) -> String {
    let leaves = [
        (0, [0x20, 0x756e_6547, 0x6c65_746e, 0x4965_6e69]),
        (1, [0x90672, 0, 0, 0]),
        (7, [0, 0, 0, 1 << 15]),
        (0xa, [0x0730_0605, 0, 7, 0x8603]),
        (0x1a, [kind << 24 | 1, 0, 0, 0]),
    ];
    let lines = leaves.map(|(leaf, [a, b, c, d])| {
        format!("   {leaf:#010x} 0x00: eax={a:#010x} ebx={b:#010x} ecx={c:#010x} edx={d:#010x}\n")
    });
    format!("CPU {number}:\n{}", lines.concat())
}

#[test]
fn a_dump_of_many_cpus_gives_each_core_type_once() {
    let dump = [hybrid_core(0, 0x40), hybrid_core(1, 0x40), hybrid_core(2, 0x20)].concat();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("\u{feff}{}", dump.replace('\n', "\r\n"))).unwrap();
    let report = truecount("doctor --format json --cpuid").arg(file.path()).assert().json();
    let field =
        |name| Vec::from_iter(report["cpus"].as_array().unwrap().iter().map(|cpu| &cpu[name]));
    assert_eq!(field("core_kind"), ["core", "atom"]);
    assert_eq!(field("cpus"), ["0-1", "2"]);
    assert_eq!(field("catalog"), ["alderlake"; 2]);
    assert_eq!(field("general_mask"), ["0x3f"; 2], "as CPUID has it");
}

#[test]
fn stat_explains_a_missing_count_in_doctors_words() {
    let report = truecount("doctor --format json").assert().json();
    let mut findings = report["findings"].as_array().unwrap().iter();
    let is_hardware =
        |finding: &&serde_json::Value| finding["subject"].as_str().unwrap().starts_with("Hardware");
    let hardware = findings.find(is_hardware).unwrap();
    let output = stat("-e instructions:u -- true").assert();
    if hardware["works"] == true {
        output.success();
    } else {
        // Without a PMU, `stat` leaves the long remedy to `doctor`.
        let says = |key: &str| output.out().contains(hardware[key].to_string().trim_matches('"'));
        let refers = says("detail") && output.out().contains("truecount doctor");
        assert!(says("remedy") != refers, "{hardware}");
    }
}
