//! The kernel's PMUs, as sysfs describes them.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use truecount_core::catalog::{ArmCore, Catalog};
use truecount_core::event::{Code, Field};

use crate::{Cpus, arm};

/// The scale that Linux gives a memory controller's counts of 64-byte lines.
const LINE_IN_MIB: f64 = 64.0 / (1 << 20) as f64;

/// One source of events under `/sys/bus/event_source/devices`.
///
/// Formats and aliases are read when asked for: a server has hundreds of PMUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pmu {
    name: String,
    folder: PathBuf,
    /// The `type` of its events' attributes.
    pub(crate) pmu_type: u32,
    cpus: Option<Cpus>,
    cpumask: Option<Cpus>,
    /// The CPUs to which a spec's `cpu=` terms confine it.
    pub(crate) only_on: Option<Cpus>,
    arm_catalog: Option<Catalog>,
}

/// What a name stands for on a PMU.
#[derive(Debug)]
pub(crate) struct Alias {
    /// Such as `event=0x04,umask=0x03`.
    pub terms: String,
    /// The factor from a count to a quantity in `unit`.
    pub scale: f64,
    pub unit: String,
    /// Whether formulas still take the raw count, as vendors' do of their own events and of a
    /// memory controller's lines.
    pub is_for_display: bool,
}

impl Pmu {
    pub(crate) fn read(folder: PathBuf) -> Option<Self> {
        let name = folder.file_name()?.to_str()?.to_owned();
        let cpus = read_value(&folder.join("cpus"));
        let of_arm = cpus.as_ref().filter(|_| ArmCore::is_pmu_name(&name));
        Some(Self {
            arm_catalog: of_arm.and_then(|cpus| arm_catalog(&folder, cpus)),
            name,
            pmu_type: read_value(&folder.join("type"))?,
            cpus,
            cpumask: read_value(&folder.join("cpumask")),
            only_on: None,
            folder,
        })
    }

    /// A core PMU that has no files.
    pub(crate) fn assumed(name: &str) -> Self {
        let (name, folder) = (name.into(), "/nonexistent".into());
        Self {
            name,
            folder,
            pmu_type: 4,
            cpus: Some(Cpus::default()),
            cpumask: None,
            only_on: None,
            arm_catalog: None,
        }
    }

    /// Its name, such as `cpu`, `cpu_atom` or `uncore_imc_0`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it counts in the processor's cores.
    pub fn is_core(&self) -> bool {
        self.name == "cpu" || self.cpus.is_some()
    }

    /// The CPUs that it serves, if it is a core PMU that names them.
    pub fn cpus(&self) -> Option<&Cpus> {
        self.cpus.as_ref()
    }

    /// The catalog of its cores, if they are Arm's and sysfs has their MIDR.
    pub fn arm_catalog(&self) -> Option<&Catalog> {
        self.arm_catalog.as_ref()
    }

    /// What `attempt` gives for the first of its [CPUs](Self::cpus) on which that succeeds.
    pub(crate) fn any_cpu<T>(&self, attempt: impl FnMut(u32) -> Option<T>) -> Option<T> {
        self.cpus()?.iter().find_map(attempt)
    }

    /// The CPUs through which it is read, if it counts for a whole core, die or package.
    /// Such a PMU cannot follow a process.
    pub fn cpumask(&self) -> Option<&Cpus> {
        self.cpumask.as_ref()
    }

    /// The events that the kernel names for it, sorted.
    pub fn events(&self) -> Vec<String> {
        let mut names = file_names(&self.folder.join("events"));
        let details = [".scale", ".unit", ".per-pkg", ".snapshot"];
        names.retain(|name| !details.iter().any(|detail| name.ends_with(detail)));
        names
    }

    /// One of the driver's `caps`, such as `branches` or `max_precise`.
    pub fn capability(&self, name: &str) -> Option<String> {
        read_text(&self.folder.join("caps").join(name))
    }

    /// The version of its device, by which vendors' files choose events for it.
    pub fn identifier(&self) -> Option<String> {
        read_text(&self.folder.join("identifier"))
    }

    /// Whether `wanted` names it. As in perf, `imc` and `uncore_imc` name each `uncore_imc_N`.
    pub fn answers_to(&self, wanted: &str) -> bool {
        let wanted = wanted.to_ascii_lowercase();
        let name = self.name.to_ascii_lowercase();
        let names = [name.as_str(), name.trim_start_matches("uncore_")];
        names.into_iter().any(|name| match wanted.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name.strip_prefix(&wanted).is_some_and(|rest| is_instance(&wanted, rest)),
        })
    }

    pub(crate) fn alias(&self, name: &str) -> Option<Alias> {
        let name = self.events().into_iter().find(|known| known.eq_ignore_ascii_case(name))?;
        let file = |suffix| self.folder.join("events").join(format!("{name}{suffix}"));
        let scale = read_value(&file(".scale")).unwrap_or(1.0);
        let unit = read_text(&file(".unit")).unwrap_or_default();
        let is_for_display = unit == "MiB" && scale == LINE_IN_MIB;
        Some(Alias { terms: read_text(&file(""))?, scale, unit, is_for_display })
    }

    /// The driver's own definition of a generic or cache event, if sysfs lists it.
    pub(crate) fn alias_for(&self, code: Code) -> Option<Alias> {
        let (Code::Generic(_) | Code::Cache(_)) = code else { return None };
        let is_meant =
            |name: &str| Catalog::PORTABLE.event(name).is_ok_and(|event| event.code == code);
        let on_arm = ArmCore::kernel_names(code).iter().map(|&name| name.to_owned());
        let perfs = self.events().into_iter().filter(|name| is_meant(name));
        on_arm.chain(perfs).find_map(|name| self.alias(&name))
    }

    pub(crate) fn field(&self, name: &str) -> Option<Field> {
        let whole_word = config_word(name).map(|word| Field { word, mask: u64::MAX });
        whole_word.or_else(|| parse_field(&read_text(&self.folder.join("format").join(name))?))
    }

    pub(crate) fn field_names(&self) -> Vec<String> {
        file_names(&self.folder.join("format"))
    }
}

/// Some device trees give one PMU to several clusters, so its last CPU is asked as well as its first.
fn arm_catalog(pmu: &Path, cpus: &Cpus) -> Option<Catalog> {
    let sysfs = pmu.ancestors().find(|folder| folder.ends_with("bus"))?.parent()?;
    let all_cpus = sysfs.join("devices/system/cpu");
    let of_cpu = |cpu: &u32| {
        Catalog::arm(&read_text(&all_cpus.join(format!("cpu{cpu}/regs/identification/midr_el1")))?)
    };
    let cpus = Vec::from_iter(cpus.iter());
    let ends = [cpus.iter().find_map(of_cpu), cpus.iter().rev().find_map(of_cpu)];
    arm::in_common(ends.into_iter().flatten())
}

/// Whether `rest` numbers an instance of `stem`: `_0` or `0`, or an address as on Arm.
fn is_instance(stem: &str, rest: &str) -> bool {
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit());
    let is_address = |hex: &str| hex.len() > 2 && hex.bytes().all(|b| b.is_ascii_hexdigit());
    match rest.strip_prefix('_') {
        Some(suffix) => is_number(suffix) || is_address(suffix),
        None => rest.is_empty() || is_number(rest) && !stem.ends_with(|c: char| c.is_ascii_digit()),
    }
}

fn config_word(name: &str) -> Option<usize> {
    ["config", "config1", "config2", "config3"].iter().position(|word| *word == name)
}

/// Reads `config:0-7,32-35`.
fn parse_field(text: &str) -> Option<Field> {
    let (word, bits) = text.split_once(':')?;
    // Bits are listed as CPUs are.
    let bits: Cpus = bits.parse().ok()?;
    let mask = bits.iter().try_fold(0, |mask, bit| Some(mask | 1_u64.checked_shl(bit)?))?;
    (mask != 0).then_some(Field { word: config_word(word)?, mask })
}

pub(crate) fn read_text(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

pub(crate) fn read_value<T: FromStr>(path: &Path) -> Option<T> {
    read_text(path)?.parse().ok()
}

/// Sorted, with shorter numbers first: `imc_2` before `imc_10`.
pub(crate) fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.flat_map(|entry| entry.file_name().into_string()).collect();
    names.sort_by_cached_key(|name| {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem.to_owned(), name.len(), name.clone())
    });
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_may_have_several_ranges() {
        assert_eq!(parse_field("config1:0-7,32-35"), Some(Field { word: 1, mask: 0xf_0000_00ff }));
    }

    #[test]
    fn a_field_outside_the_attributes_is_refused() {
        for bad in ["config:60-64", "config9:0", "config:", "config"] {
            assert_eq!(parse_field(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_stem_names_its_instances_and_nothing_else() {
        let named = |name, wanted| Pmu::assumed(name).answers_to(wanted);
        for wanted in ["imc", "iMC", "uncore_imc", "imc_10", "uncore_im*"] {
            assert!(named("uncore_imc_10", wanted), "{wanted}");
        }
        assert!(named("smmuv3_pmcg_ff88840", "smmuv3_pmcg"));
        assert!(!named("uncore_imc_10", "imc_1"));
        assert!(!named("uncore_imc_free_running_0", "imc"));
        assert!(!named("cpu_core", "cpu"));
    }
}
