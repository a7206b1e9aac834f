//! A failure's evidence in words. What is not known is left out.

use itertools::Itertools;

use super::columns::Table;
use crate::Evidence;

/// The names and values of the short fields: the core, and what it counted.
fn setting(evidence: &Evidence) -> impl Iterator<Item = (&'static str, String)> {
    let number = |field: Option<u32>| field.map(|number| number.to_string());
    let all = [
        ("APIC ID", number(evidence.apic_id)),
        ("package", number(evidence.package)),
        ("core", number(evidence.core)),
        ("thread", number(evidence.thread)),
        ("microcode", evidence.microcode.clone()),
        ("workload", evidence.workload.clone()),
        ("event code", evidence.code.clone()),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

/// Those fields as one line.
pub fn setting_line(evidence: &Evidence) -> Option<String> {
    let line = setting(evidence).map(|(name, value)| format!("{name} {value}")).join(", ");
    (!line.is_empty()).then_some(line)
}

/// Every field as `name = value`, for a test case.
pub fn details(evidence: &Evidence) -> impl Iterator<Item = String> {
    let setting = setting(evidence).map(|(name, value)| format!("{name} = {value}"));
    let writes = evidence.msrs.iter().map(|write| format!("wrote {write}"));
    setting.chain(writes).chain(evidence.repeat.iter().map(|line| format!("repeat = {line}")))
}

/// Adds the evidence as indented lines.
pub fn add_to(table: &mut Table, evidence: &Evidence) {
    setting_line(evidence).iter().for_each(|line| table.line(format!("  {line}")));
    if !evidence.msrs.is_empty() {
        table.list("  MSR writes:", ",", evidence.msrs.iter().map(ToString::to_string));
    }
    evidence.repeat.iter().for_each(|line| table.line(format!("  To repeat it: {line}")));
}
