//! The machine that a result came from.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Named facts about a machine, in the order in which they are shown.
///
/// Both adapters use the same name for the same fact, so that two results can be compared:
/// `platform`, `id`, `brand`, `catalog`, `board`, `firmware`, `microcode`, `kernel`, and the PMU's
/// `version`, `general_mask`, `fixed_mask` and `general_width`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MachineInfo(IndexMap<String, Value>);

impl MachineInfo {
    /// Records a fact. `None` is saved as `null`.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// A fact, if it is known.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    /// The core type of a CPU, on a machine that has several.
    pub(crate) fn core_type(&self, cpu: Option<u32>) -> Option<&str> {
        let of_its_own = cpu.and_then(|cpu| self.get(&format!("cpu{cpu}.pmu")));
        of_its_own.or(self.get("pmu"))?.as_str()
    }

    /// The known facts as text.
    pub fn facts(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().filter_map(|(name, value)| match value {
            Value::Null => None,
            Value::String(text) => Some((name.as_str(), text.clone())),
            other => Some((name.as_str(), other.to_string())),
        })
    }
}

/// The CPU of a fact that is named `cpuN.NAME`, and that `NAME`.
pub(crate) fn split_fact(name: &str) -> (Option<u32>, &str) {
    let split = name.strip_prefix("cpu").and_then(|rest| rest.split_once('.'));
    let of_a_cpu = split.and_then(|(cpu, fact)| Some((Some(cpu.parse().ok()?), fact)));
    of_a_cpu.unwrap_or((None, name))
}
