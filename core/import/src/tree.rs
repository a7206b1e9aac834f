//! Finds one CPU's files in a folder, or through a tree's `mapfile.csv`.

use std::path::{Path, PathBuf};

use truecount_core::catalog::Catalog;
use truecount_core::cpu::Identity;
use truecount_core::event::CorePmu;

use crate::pattern::MIDR_VERSION;
use crate::telemetry::tree::{Product, Tree};
use crate::{CpuPattern, Error, file};

pub(crate) const MAPFILE: &str = "mapfile.csv";
/// Where the folders of architectures lie below a Linux checkout, or below a folder on the way.
const ARCH_FOLDERS: [&str; 4] = ["", "arch", "pmu-events/arch", "tools/perf/pmu-events/arch"];
const ARCHITECTURES: [&str; 2] = ["x86", "arm64"];
/// The kinds of file in perfmon's mapfile that hold events, metrics or latencies.
const PERFMON_KINDS: [&str; 6] =
    ["core", "hybridcore", "uncore", "uncore experimental", "metrics", "retire latency"];

/// A JSON file, and the PMU of the core events in it that name none.
pub(crate) struct Source {
    pub path: PathBuf,
    pub pmu: CorePmu,
}

impl Source {
    /// perfmon tells a hybrid part's files apart only by the core design in their names.
    fn by_name(path: PathBuf) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let design = name.strip_suffix("_core.json").and_then(|stem| stem.rsplit_once('_'));
        let pmu = match design {
            Some(("arrowlake", "crestmont")) => CorePmu::LowPower,
            Some((_, design)) if design.ends_with("cove") => CorePmu::Core,
            Some((_, design)) if design.ends_with("mont") || design.ends_with("wolf") => {
                CorePmu::Atom
            }
            _ => CorePmu::Cpu,
        };
        Self { path, pmu }
    }
}

fn roots(tree: &Path) -> impl Iterator<Item = PathBuf> {
    let below = ARCH_FOLDERS.map(|folder| ARCHITECTURES.map(|name| tree.join(folder).join(name)));
    let all = [tree.to_owned()].into_iter().chain(below.into_iter().flatten());
    all.filter(|root| root.join(MAPFILE).is_file())
}

pub(crate) fn is_tree(path: &Path) -> bool {
    roots(path).next().is_some() || Tree::at(path).is_some()
}

/// Every file that a tree with mapfiles has for any CPU, with the mapfiles and the files beside them.
pub(crate) fn mapped_files(tree: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for root in roots(tree) {
        files.push(root.join(MAPFILE));
        files.extend(file::json_files_in(&root)?);
        for row in mapfile(&root)? {
            let [target, kind] = [2, 3].map(|column| row.get(column).unwrap_or(""));
            let path = root.join(target.trim_start_matches('/'));
            if path.is_dir() && !target.is_empty() {
                files.extend(folder_sources(&path)?.into_iter().map(|source| source.path));
            } else if PERFMON_KINDS.contains(&kind) && path.symlink_metadata().is_ok() {
                files.push(path);
            }
        }
    }
    Ok(files)
}

/// The files to load. Some that a mapfile lists may be missing, but not all.
pub(crate) fn sources(path: &Path, cpu: Option<&str>) -> Result<Vec<Source>, Error> {
    if !path.is_dir() {
        return Ok(vec![Source::by_name(path.into())]);
    }
    let has_mapfile = roots(path).next().is_some();
    let of_arm = if has_mapfile { None } else { Tree::at(path) };
    if !has_mapfile && of_arm.is_none() {
        return folder_sources(path);
    }
    let cpu = cpu.ok_or_else(|| Error::NoCpu(path.into()))?;
    if let Some(path) = of_arm.map(|tree| tree.choose(cpu)).transpose()?.flatten() {
        return Ok(vec![Source { path, pmu: CorePmu::Cpu }]);
    }
    for root in roots(path) {
        let sources = mapped_sources(&root, cpu)?;
        if sources.iter().any(|source| source.path.exists()) {
            return Ok(sources);
        }
    }
    Err(Error::NotInTree { path: path.into(), cpu: cpu.into() })
}

pub(crate) fn folder_sources(folder: &Path) -> Result<Vec<Source>, Error> {
    let mut files = file::json_files_in(folder)?;
    for below in ["events", "metrics"].map(|name| folder.join(name)) {
        if below.is_dir() {
            files.extend(file::json_files_in(&below)?);
        }
    }
    if files.is_empty() {
        return Err(Error::Empty(folder.into()));
    }
    Ok(files.into_iter().map(Source::by_name).collect())
}

fn mapfile(root: &Path) -> Result<Vec<csv::StringRecord>, Error> {
    let path = root.join(MAPFILE);
    let text = file::text(&path)?;
    let mut settings = csv::ReaderBuilder::new();
    settings.has_headers(false).flexible(true).comment(Some(b'#')).trim(csv::Trim::All);
    let rows = settings.from_reader(text.as_bytes()).into_records().collect::<Result<_, _>>();
    rows.map_err(|cause| Error::Syntax { path, cause: cause.to_string() })
}

/// False if a file or folder is known to be for other processors only.
pub(crate) fn may_be_for(path: &Path, cpu: &str) -> bool {
    let first = sources(path, None).ok().and_then(|sources| sources.into_iter().next());
    let processors = first.and_then(|source| Processors::of(&source.path));
    processors
        .is_none_or(|processors| processors.include(&cpu.to_lowercase()) || processors.include(cpu))
}

/// The processors that a vendor's file is for.
#[derive(Debug, PartialEq)]
pub struct Processors {
    name: String,
    /// Those of the mapfile's rows that list the file.
    patterns: Vec<String>,
}

impl Processors {
    /// Goes by what Arm's specification says, by the mapfile above the file, or else by a folder
    /// with a built-in catalog's name.
    pub(crate) fn of(file: &Path) -> Option<Self> {
        let file = file.canonicalize().ok()?;
        let root = architecture_of(&file);
        if let Some(Product { name, midr, .. }) =
            root.is_none().then(|| Product::read(&file).ok()?).flatten()
        {
            return Some(Self { name, patterns: vec![format!("{:#x}", midr & !MIDR_VERSION)] });
        }
        let rows = root.iter().flat_map(|root| {
            let lists_it = |row: &csv::StringRecord| {
                let target = row.get(2).unwrap_or("").trim_start_matches('/');
                !target.is_empty() && file.starts_with(root.join(target))
            };
            mapfile(root).into_iter().flatten().filter(lists_it)
        });
        let patterns = Vec::from_iter(rows.filter_map(|row| row.get(0).map(String::from)));
        let folder = file.parent()?.file_name()?.to_str()?;
        let of_pattern = |pattern: &String| {
            let model = Vec::from_iter(pattern.split('-').take(3)).join("-");
            let cpus = CpuPattern::new(pattern)?;
            let identity = identities_of(&model).into_iter().find(|id| cpus.matches(id))?;
            Catalog::name_for(&identity.parse().ok()?)
        };
        let catalog = Catalog::named(folder).next().and_then(|catalog| catalog.name());
        let catalog = catalog.or_else(|| patterns.iter().find_map(of_pattern));
        let name = catalog.or(patterns.first().map(|_| folder))?.to_owned();
        Some(Self { name, patterns })
    }

    /// The name of their built-in catalog, or else of the file's folder.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn are_arm(&self) -> bool {
        self.patterns.first().is_some_and(|pattern| pattern.starts_with("0x"))
    }

    /// Whether an identity, an Arm MIDR or a catalog's name is one of them.
    pub fn include(&self, cpu: &str) -> bool {
        let catalog = cpu.parse().ok().and_then(|id| Catalog::name_for(&id));
        let mut patterns = self.patterns.iter().filter_map(|pattern| CpuPattern::new(pattern));
        catalog.unwrap_or(cpu) == self.name || patterns.any(|cpus| cpus.matches(cpu))
    }
}

/// Linux's mapfile gives a CPU one folder, by the first row that matches; perfmon's has a row for
/// each file.
fn mapped_sources(root: &Path, cpu: &str) -> Result<Vec<Source>, Error> {
    // perfmon has no names for CPUs, so a catalog's name stands for its first Intel model.
    let identity = identities_of(cpu).into_iter().next().unwrap_or_else(|| cpu.into());

    let mut sources = Vec::new();
    for row in mapfile(root)? {
        let [pattern, target, kind, role] =
            [0, 2, 3, 6].map(|column| row.get(column).unwrap_or(""));
        let names_folder = [target, target.rsplit('/').next().unwrap_or(target)]
            .iter()
            .any(|folder| folder.eq_ignore_ascii_case(cpu));
        if !names_folder && !CpuPattern::new(pattern).is_some_and(|cpus| cpus.matches(&identity)) {
            continue;
        }
        let target = root.join(target.trim_start_matches('/'));
        if target.is_dir() {
            return folder_sources(&target);
        }
        // The CPU's folder is missing. A later row with a wider pattern is for other CPUs.
        if target.extension().is_none() {
            break;
        }
        let pmu = match role {
            "Core" => CorePmu::Core,
            "Atom" => CorePmu::Atom,
            "LowPower_Atom" => CorePmu::LowPower,
            _ => CorePmu::Cpu,
        };
        if PERFMON_KINDS.contains(&kind) {
            sources.push(Source { path: target, pmu });
        }
    }
    Ok(sources)
}

/// The identities that an identity or a built-in catalog's name covers: x86's with their steppings,
/// and the first and last MIDRs of an Arm design.
pub(crate) fn identities_of(cpu: &str) -> Vec<String> {
    let arm = Catalog::arm(cpu).and_then(|catalog| catalog.arm_core());
    if let Some(core) = arm.filter(|core| core.revision().is_none()) {
        return core.midrs().map(|midr| format!("{midr:#x}")).collect();
    }
    let stepped = |model: String| (0..16).map(move |stepping| format!("{model}-{stepping:X}"));
    if let Ok(identity) = cpu.parse::<Identity>() {
        let text = identity.to_string();
        return if identity.stepping().is_some() { vec![text] } else { stepped(text).collect() };
    }
    let Some(name) = Catalog::named(cpu).next().and_then(|catalog| catalog.name()) else {
        return Vec::new();
    };
    let (vendor, families) = match name.starts_with("amd") {
        true => ("AuthenticAMD", [23, 25, 26]),
        false => ("GenuineIntel", [6, 18, 19]),
    };
    let models =
        families.map(|family| (0..=u8::MAX).map(move |m| format!("{vendor}-{family}-{m:X}")));
    let is_named =
        |text: &String| text.parse().is_ok_and(|id| Catalog::name_for(&id) == Some(name));
    models.into_iter().flatten().flat_map(stepped).filter(is_named).collect()
}

/// The built-in catalogs that a file is for: by the name of its folder, or else by the CPU.
pub(crate) fn catalogs_of(file: &Path, cpu: Option<&str>) -> Vec<Catalog> {
    let file = file.canonicalize().unwrap_or_default();
    let folder = file.parent().and_then(|folder| folder.file_name()?.to_str());
    let of_identity = cpu.and_then(|cpu| Catalog::name_for(&cpu.parse().ok()?));
    let named = [folder, cpu, of_identity].into_iter().flatten().map(Catalog::named);
    named.map(Vec::from_iter).find(|cores| !cores.is_empty()).unwrap_or_default()
}

/// Whether a file outside any tree is for x86. With no CPU given, it is for this machine.
pub(crate) fn is_x86(cpu: Option<&str>) -> bool {
    let is_x86 =
        |cpu: &str| cpu.parse::<Identity>().is_ok() || Catalog::named(cpu).next().is_some();
    cpu.map_or(cfg!(any(target_arch = "x86", target_arch = "x86_64")), is_x86)
}

/// The folder of the architecture that a file of Linux's tree belongs to, if it lies in one.
pub(crate) fn architecture_of(file: &Path) -> Option<PathBuf> {
    let file = file.canonicalize().ok()?;
    file.ancestors().skip(1).find(|folder| folder.join(MAPFILE).is_file()).map(Path::to_path_buf)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_catalog_has_identities() {
        let without =
            Vec::from_iter(Catalog::names().filter(|name| identities_of(name).is_empty()));
        assert_eq!(without, [""; 0]);
    }
}
