//! Events of PMUs outside the cores, whose bit layout is known only from sysfs.

use crate::event::Encoding;
use crate::record::{Broken, Record};

/// Units whose PMU is not simply `uncore_` and the unit's name.
const PMU_NAMES: [(&str, &str); 8] = [
    ("CBO", "uncore_cbox"),
    ("SBO", "uncore_sbox"),
    ("QPI LL", "uncore_qpi"),
    ("UPI LL", "uncore_upi"),
    ("iMPH-U", "uncore_arb"),
    ("L3PMC", "amd_l3"),
    ("DFPMC", "amd_df"),
    ("UMCPMC", "amd_umc"),
];

/// Keys, and the terms that take their values unchanged.
const TERMS: [(&str, &str); 12] = [
    ("AnyThread", "any"),
    ("CounterMask", "cmask"),
    ("EdgeDetect", "edge"),
    ("Invert", "inv"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("NodeType", "type"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
];

/// The code by which Linux reaches an uncore box's fixed counter.
const FIXED_COUNTER: &str = "event=0xff";

pub(crate) fn pmu_name(unit: &str, x86: bool) -> String {
    match PMU_NAMES.iter().find(|(known, _)| *known == unit) {
        Some((_, pmu)) => (*pmu).into(),
        None if x86 && !unit.starts_with("uncore_") => format!("uncore_{}", unit.to_lowercase()),
        None => unit.into(),
    }
}

pub(crate) fn encoding(record: Record<'_>) -> Result<Encoding, Broken> {
    let code = match &*record.text("CounterType")? {
        "FREERUN" => return Ok(Encoding::Unknown),
        _ if record.text("Counter")? == "FIXED" => {
            return Ok(Encoding::Terms(FIXED_COUNTER.into()));
        }
        _ if record.has("ConfigCode") => ("config", record.number("ConfigCode")?),
        _ if record.has("EventidCode") => ("eventid", record.number("EventidCode")?),
        _ => ("event", record.field("EventCode", 32)? | record.field("ExtSel", 1)? << 8),
    };

    let mut optional = vec![("umask", unit_mask(record)?)];
    for (key, term) in TERMS {
        optional.push((term, record.number(key)?));
    }
    // perfmon names the second filter register and gives its value apart; Linux has it in the
    // upper half of config1. Linux's own files hold ready terms instead.
    let filter = record.text("Filter")?;
    if filter.eq_ignore_ascii_case("Filter1") {
        optional.push(("config1", record.field("FILTER_VALUE", 32)? << 32));
    }

    let numbered = [code].into_iter().chain(optional.into_iter().filter(|&(_, value)| value != 0));
    let mut terms: Vec<_> = numbered.map(|(term, value)| format!("{term}={value:#x}")).collect();
    terms.extend(Some(filter).filter(|filter| filter.contains('=')));
    Ok(Encoding::Terms(terms.join(",")))
}

/// In perfmon's files, an I/O event's extended mask only repeats its port and class masks.
fn unit_mask(record: Record<'_>) -> Result<u64, Broken> {
    let repeats_masks = record.number("PortMask")? != 0 || record.number("FCMask")? != 0;
    let extension = if repeats_masks { 0 } else { record.field("UMaskExt", 56)? };
    Ok(record.number("UMask")? | extension << 8)
}
