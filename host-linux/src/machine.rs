//! What this machine has: PMUs, CPUs, and the facts that formulas ask for.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use truecount_core::catalog::Catalog;
use truecount_core::cpu::{Cpu, Feature};
use truecount_import::Sources;
use truecount_results::MachineInfo;

use crate::cpus::Pinned;
use crate::obstacle::setting;
use crate::pmu::{file_names, read_text, read_value};
use crate::{Cpus, Error, Obstacle, Pmu};

/// A Linux machine, as sysfs and CPUID describe it.
#[derive(Clone, Debug)]
pub struct Machine {
    sysfs: PathBuf,
    pub(crate) pmus: Vec<Arc<Pmu>>,
    /// Core PMUs that the kernel has registered, but whose CPUs are all offline.
    offline_cores: Vec<Pmu>,
    online: Cpus,
    /// For each core PMU, or one entry if there is none. CPUID is slow in a guest.
    processors: Arc<OnceLock<Vec<Option<Cpu>>>>,
    pub(crate) is_assumed: bool,
    core_ids_repeat: OnceLock<bool>,
}

/// Where a CPU sits. What the kernel does not tell is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Location {
    /// The socket.
    pub package: u32,
    /// The die in that socket.
    pub die: u32,
    /// The core, which SMT siblings share.
    pub core: u32,
    /// The NUMA node.
    pub node: u32,
}

impl Machine {
    /// This machine. As in perf, `SYSFS_PATH` can name another place than `/sys`.
    pub fn this() -> Self {
        Self::at(env::var_os("SYSFS_PATH").unwrap_or("/sys".into()))
    }

    /// The machine whose sysfs is, or was copied, at `sysfs`. CPUID still comes from this one.
    pub fn at(sysfs: impl Into<PathBuf>) -> Self {
        let sysfs = sysfs.into();
        let devices = sysfs.join("bus/event_source/devices");
        let pmus =
            file_names(&devices).into_iter().filter_map(|name| Pmu::read(devices.join(name)));
        let online: Option<Cpus> = read_value(&sysfs.join("devices/system/cpu/online"));
        // Intel's driver takes offline CPUs out of a PMU's list, and Arm's leaves them in.
        let is_online = |cpu| online.as_ref().is_none_or(|online| online.contains(cpu));
        let (offline_cores, pmus): (Vec<_>, Vec<_>) =
            pmus.partition(|pmu| pmu.cpus().is_some_and(|cpus| !cpus.iter().any(is_online)));
        let mut pmus: Vec<_> = pmus.into_iter().map(Arc::new).collect();
        pmus.sort_by_key(|pmu| (!pmu.is_core(), pmu.cpus().and_then(|cpus| cpus.iter().next())));
        let online = online.or_else(|| Cpus::allowed().ok()).unwrap_or_default();
        let (processors, is_assumed, core_ids_repeat) = Default::default();
        Self { sysfs, pmus, offline_cores, online, processors, is_assumed, core_ids_repeat }
    }

    /// A machine of which only the core types are known. It serves for planning, not counting.
    pub fn of_cores(cores: &[Catalog]) -> Self {
        Self { online: Cpus::default(), ..Self::at("/nonexistent") }.assuming(cores)
    }

    /// Whether it came from [`of_cores`](Self::of_cores).
    pub(crate) fn has_only_cores(&self) -> bool {
        self.online.is_empty()
    }

    /// This machine as if its kernel drove these core types' counters.
    #[must_use]
    pub fn assuming(mut self, cores: &[Catalog]) -> Self {
        let assumed = cores.iter().map(|core| Arc::new(Pmu::assumed(core.pmu().name())));
        self.pmus.splice(..self.cores().count(), assumed);
        Self { is_assumed: true, ..self }
    }

    /// The built-in events and metrics for its processor, under those of the vendors' `files`.
    pub fn sources(&self, files: &[PathBuf]) -> Result<Sources, truecount_import::Error> {
        let x86 = self.processors().iter().flatten().map(Catalog::for_cpu);
        let cores = self.arm_catalog().map_or_else(|| x86.collect(), |arm| vec![arm]);
        Sources::with_cores(self.identity().as_deref(), cores, files)
    }

    /// What a saved result says of it.
    pub fn info(&self) -> MachineInfo {
        let mut info = MachineInfo::default();
        info.set("platform", "linux");
        info.set("id", self.identity());
        if let Some(cpu) = self.processors().iter().flatten().next() {
            let core = crate::doctor::CoreType::new(cpu, Some(self));
            info.set("catalog", core.catalog);
            info.set("version", core.version);
            info.set("general_mask", core.general_mask);
            info.set("fixed_mask", core.fixed_mask);
            info.set("general_width", core.general_width);
        }
        let first_cpu = self.online.iter().next();
        info.set("board", self.board());
        info.set("firmware", read_text(&self.sysfs.join("class/dmi/id/bios_version")));
        info.set("microcode", first_cpu.and_then(|cpu| self.cpu_file(cpu, "microcode/version")));
        info.set("kernel", setting::<String>("osrelease"));
        info
    }

    /// Every PMU, the cores' first.
    pub fn pmus(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().map(Arc::as_ref)
    }

    /// One PMU for each core type that has a CPU online. In most virtual machines there is none.
    pub fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus().take_while(|pmu| pmu.is_core())
    }

    /// Whether it has more than one core type, as Alder Lake and big.LITTLE do. That holds
    /// when one type is offline, since the kernel must still be told which PMU is meant.
    pub fn is_hybrid(&self) -> bool {
        let online = self.cores().count();
        online > 0 && online + self.offline_cores.len() > 1
    }

    /// Whether `name` names a core type whose CPUs are all offline.
    pub(crate) fn is_offline(&self, name: &str) -> bool {
        self.offline_cores.iter().any(|pmu| pmu.answers_to(name))
    }

    /// The CPUs that are online.
    pub fn online(&self) -> &Cpus {
        &self.online
    }

    /// Refuses an empty set of CPUs, and one with a CPU that is not online.
    pub fn check_online(&self, cpus: &Cpus) -> Result<(), Error> {
        match cpus.iter().find(|&cpu| !self.online.contains(cpu)) {
            Some(cpu) => Err(Error::Offline { cpu, online: self.online.clone() }),
            None if cpus.is_empty() => Err(Error::Usage("the list names no CPU".into())),
            None => Ok(()),
        }
    }

    /// The position among the [cores](Self::cores) of the PMU that serves `cpu`.
    pub(crate) fn core_of(&self, cpu: u32) -> Option<usize> {
        self.cores().position(|pmu| pmu.cpus().is_none_or(|cpus| cpus.contains(cpu)))
    }

    /// What CPUID says on `cpu`, if this is an x86 machine and the thread may run there.
    pub fn processor(&self, cpu: u32) -> Option<Cpu> {
        let _pinned = Pinned::to(cpu).ok()?;
        cpuid()
    }

    /// What CPUID says on each core type, in the order of [`cores`](Self::cores).
    /// With no core PMU there is still one entry.
    pub fn processors(&self) -> &[Option<Cpu>] {
        self.processors.get_or_init(|| {
            if !self.is_hybrid() {
                return vec![cpuid()];
            }
            self.cores().map(|pmu| pmu.any_cpu(|cpu| self.processor(cpu))).collect()
        })
    }

    /// The built-in events of the core type at that position among the [cores](Self::cores).
    pub fn catalog(&self, core: usize) -> Catalog {
        let processor = self.processors().get(core).copied().flatten();
        processor.as_ref().map_or(Catalog::PORTABLE, Catalog::for_cpu)
    }

    /// The identity by which perf's `mapfile.csv` picks a catalog: CPUID's on x86, MIDR on Arm.
    pub fn identity(&self) -> Option<String> {
        let x86 = self.processors().iter().flatten().next().map(|cpu| cpu.identity().to_string());
        x86.or_else(|| self.cpu_file(self.online.iter().next()?, "regs/identification/midr_el1"))
    }

    /// Where `cpu` sits.
    pub fn location(&self, cpu: u32) -> Location {
        let first_thread = |cpu| self.siblings(cpu)?.iter().next();
        // A device tree numbers the cores of each cluster from 0. A core then goes by its first CPU.
        let core_ids_repeat = self.core_ids_repeat.get_or_init(|| {
            let cores = self.online.iter().filter_map(first_thread).unique();
            !cores
                .map(|cpu| self.location_by_ids(cpu))
                .map(|at| (at.package, at.die, at.core))
                .all_unique()
        });
        let at = self.location_by_ids(cpu);
        Location { core: first_thread(cpu).filter(|_| *core_ids_repeat).unwrap_or(at.core), ..at }
    }

    /// The number of `cpu`'s cluster, if the kernel tells it.
    pub(crate) fn cluster(&self, cpu: u32) -> Option<u32> {
        self.cpu_file(cpu, "topology/cluster_id")?.parse().ok()
    }

    /// For each level of `cpu`'s caches, the first CPU that shares it. perf names a cache by that.
    pub(crate) fn caches(&self, cpu: u32) -> BTreeMap<u8, u32> {
        let cache = |index| {
            let file = |name| self.cpu_file(cpu, &format!("cache/index{index}/{name}"));
            let level = file("level")?.parse().ok()?;
            let sharers = file("shared_cpu_list").and_then(|list| list.parse::<Cpus>().ok());
            Some((level, sharers.and_then(|cpus| cpus.iter().next()).unwrap_or(cpu)))
        };
        (0_u8..=u8::MAX).map_while(cache).collect()
    }

    pub(crate) fn siblings(&self, cpu: u32) -> Option<Cpus> {
        self.cpu_file(cpu, "topology/thread_siblings_list")?.parse().ok()
    }

    fn location_by_ids(&self, cpu: u32) -> Location {
        let id = |name| self.cpu_file(cpu, &format!("topology/{name}_id"))?.parse().ok();
        let links = file_names(&self.cpu_folder().join(format!("cpu{cpu}")));
        let node = links.iter().find_map(|name| name.strip_prefix("node")?.parse().ok());
        Location {
            package: id("physical_package").unwrap_or(0),
            die: id("die").unwrap_or(0),
            core: id("core").unwrap_or(cpu),
            node: node.unwrap_or(0),
        }
    }

    /// The value of a formula's `#name`, given in lower case, if it is a fact of the machine.
    pub fn literal(&self, name: &str) -> Option<f64> {
        let distinct = |key: fn(Location) -> [u32; 3]| {
            self.online.iter().map(|cpu| key(self.location(cpu))).unique().count() as f64
        };
        Some(match name {
            _ if self.has_only_cores() => return None,
            "smt_on" => f64::from(match read_value::<u8>(&self.cpu_folder().join("smt/active")) {
                Some(active) => active == 1,
                None => {
                    self.online.iter().filter_map(|cpu| self.siblings(cpu)).any(|it| it.len() > 1)
                }
            }),
            "num_cpus" => read_value::<Cpus>(&self.cpu_folder().join("present"))?.len() as f64,
            "num_cpus_online" => self.online.len() as f64,
            "num_packages" => distinct(|at| [at.package, 0, 0]),
            "num_dies" => distinct(|at| [at.package, at.die, 0]),
            "num_cores" => distinct(|at| [at.package, at.die, at.core]),
            "has_pmem" => f64::from(self.sysfs.join("firmware/acpi/tables/NFIT").exists()),
            "slots" => {
                let slots = self.cores().find_map(|pmu| pmu.capability("slots"))?;
                let slots = u32::from_str_radix(slots.trim_start_matches("0x"), 16).ok()?;
                f64::from(Some(slots).filter(|&slots| slots > 0)?)
            }
            "system_tsc_freq" => tsc_frequency()?,
            _ => return None,
        })
    }

    /// Whether counting on `cpus` sees every thread of each core that it touches: `#core_wide`.
    pub fn covers_whole_cores(&self, cpus: &Cpus) -> bool {
        let is_covered = |siblings: Cpus| siblings.iter().all(|cpu| cpus.contains(cpu));
        cpus.iter().filter_map(|cpu| self.siblings(cpu)).all(is_covered)
    }

    /// The board's name, from DMI.
    pub fn board(&self) -> Option<String> {
        read_text(&self.sysfs.join("class/dmi/id/board_name"))
    }

    /// Whether the NMI watchdog is on, and so may hold a counter.
    pub fn has_watchdog(&self) -> bool {
        !self.is_assumed && self.cores().next().is_some() && setting("nmi_watchdog") == Some(1)
    }

    /// Why there are no hardware counters, if there are none.
    pub fn missing_pmu(&self) -> Option<Obstacle> {
        self.cores().next().is_none().then(|| {
            match self.processors().iter().flatten().any(Cpu::promises_counters) {
                true => Obstacle::NoDriver,
                false => Obstacle::NoPmu { virtual_machine: self.is_guest() },
            }
        })
    }

    /// Whether CPUID shows a hypervisor.
    pub fn is_guest(&self) -> bool {
        self.processors().iter().flatten().any(|cpu| cpu.has(Feature::Hypervisor))
    }

    /// Where tracefs lists the tracepoints, if it can be read.
    pub(crate) fn tracepoints(&self) -> Option<PathBuf> {
        let places = ["kernel/tracing/events", "kernel/debug/tracing/events"];
        places.iter().map(|place| self.sysfs.join(place)).find(|place| place.read_dir().is_ok())
    }

    fn cpu_folder(&self) -> PathBuf {
        self.sysfs.join("devices/system/cpu")
    }

    pub(crate) fn cpu_file(&self, cpu: u32, name: &str) -> Option<String> {
        read_text(&self.cpu_folder().join(format!("cpu{cpu}")).join(name))
    }
}

#[cfg(test)]
impl Machine {
    /// A machine with these files, each given as `path=content`, in its PMUs' folder.
    pub(crate) fn made_up(files: &[&str]) -> (tempfile::TempDir, Self) {
        let sysfs = tempfile::tempdir().unwrap();
        for (path, content) in files.iter().filter_map(|file| file.split_once('=')) {
            let path = sysfs.path().join("bus/event_source/devices").join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        let machine = Self::at(sysfs.path());
        (sysfs, machine)
    }
}

#[cfg(target_arch = "x86_64")]
pub(crate) fn leaf(leaf: u32, subleaf: u32) -> [u32; 4] {
    #[allow(unsafe_code, unused_unsafe, reason = "the intrinsic is safe only in newer Rust")]
    // SAFETY: every x86-64 processor has the instruction.
    let registers = unsafe { std::arch::x86_64::__cpuid_count(leaf, subleaf) };
    [registers.eax, registers.ebx, registers.ecx, registers.edx]
}

#[cfg(target_arch = "x86_64")]
fn cpuid() -> Option<Cpu> {
    Some(Cpu::from_cpuid(leaf))
}

/// In hertz: from the crystal's ratio where CPUID gives both, else timed against the system clock.
#[cfg(target_arch = "x86_64")]
fn tsc_frequency() -> Option<f64> {
    use std::time::{Duration, Instant};

    use crate::user_read::cycles;

    static FREQUENCY: OnceLock<f64> = OnceLock::new();
    // Of several tries, the one that was interrupted least.
    let both_clocks = || {
        let tries = (0..5).map(|_| (cycles(), Instant::now(), cycles()));
        tries.min_by_key(|(before, _, after)| after.wrapping_sub(*before)).expect("five tries")
    };
    Some(*FREQUENCY.get_or_init(|| {
        let ratio = (leaf(0, 0)[0] >= 0x15).then(|| leaf(0x15, 0));
        if let Some([denominator @ (1..), numerator @ (1..), crystal @ (1..), _]) = ratio {
            return f64::from(crystal) * f64::from(numerator) / f64::from(denominator);
        }
        let (first, start, _) = both_clocks();
        std::thread::sleep(Duration::from_millis(10));
        let (last, end, _) = both_clocks();
        last.wrapping_sub(first) as f64 / (end - start).as_secs_f64()
    }))
}

#[cfg(not(target_arch = "x86_64"))]
fn cpuid() -> Option<Cpu> {
    None
}

#[cfg(not(target_arch = "x86_64"))]
fn tsc_frequency() -> Option<f64> {
    None
}

#[cfg(test)]
mod tests {
    use truecount_core::Absence;

    use super::*;
    use crate::Resolver;

    const ONLINE: &str = "../../../devices/system/cpu/online=0-1";

    fn assert_counts_only_on(machine: &Machine, catalog: Catalog, online: &str, offline: &str) {
        assert_eq!(Vec::from_iter(machine.pmus().map(Pmu::name)), [online]);
        let sources = Sources::with_cores(None, vec![catalog], &[""; 0]).unwrap();
        let resolver = Resolver::new(machine, &sources);
        let [cycles] = &resolver.find("cycles", "")[..] else { panic!("not one event") };
        assert_eq!(cycles.name(), format!("{online}/cycles/"));
        assert_eq!(cycles.attributes().next(), Some((0, [9 << 32, 0, 0, 0])));
        for found in
            [resolver.find(&format!("{offline}/cycles/"), ""), resolver.find("cycles", offline)]
        {
            assert_eq!(found[0].absence(), Some(Absence::NotCounted));
        }
    }

    #[test]
    fn an_intel_pmu_with_no_cpus_left_counts_nothing() {
        let files =
            ["cpu_core/type=9", "cpu_core/cpus=0-1", "cpu_atom/type=10", "cpu_atom/cpus=\n"];
        let (_sysfs, machine) = Machine::made_up(&files);
        let catalog = Catalog::named("alderlake").next().unwrap();
        assert_counts_only_on(&machine, catalog, "cpu_core", "cpu_atom");
    }

    #[test]
    fn cores_are_told_apart_by_their_threads_where_each_cluster_numbers_its_own() {
        let facts = |siblings: [&str; 2]| {
            let topology = |cpu| format!("../../../devices/system/cpu/cpu{cpu}/topology");
            let files = [0, 1].map(|cpu| {
                let list = format!("{}/thread_siblings_list={}", topology(cpu), siblings[cpu]);
                [format!("{}/core_id=0", topology(cpu)), list]
            });
            let files = files.iter().flatten().map(String::as_str).chain([ONLINE]);
            let (_sysfs, machine) = Machine::made_up(&Vec::from_iter(files));
            ["num_cores", "smt_on"].map(|name| machine.literal(name).unwrap())
        };
        assert_eq!([facts(["0", "1"]), facts(["0-1", "0-1"])], [[2.0, 0.0], [1.0, 1.0]]);
    }

    #[test]
    fn an_arm_pmu_that_lists_only_offline_cpus_counts_nothing() {
        let files = ["big/type=8", "big/cpus=2-3", "little/type=9", "little/cpus=0-1", ONLINE];
        let (_sysfs, machine) = Machine::made_up(&files);
        assert_counts_only_on(&machine, Catalog::PORTABLE, "little", "big");
    }
}
