//! What the store records of an added catalog.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use truecount_core::catalog::Catalog;

use crate::{CpuPattern, Error, file, tree};

/// The file `manifest.json` in a catalog's folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// [`Self::VERSION`].
    pub version: u32,
    /// The absolute path, the git URL without credentials, or `perf`.
    pub source: String,
    /// The git commit, followed by `-dirty` if the files differed from it.
    pub commit: Option<String>,
    /// The version of the perf that listed it.
    pub perf_version: Option<String>,
    /// When it was added, as in RFC 3339.
    pub added: String,
    /// Of two catalogs, the one with the higher number was added later.
    pub sequence: u64,
    /// The processors that it is for.
    pub scope: Scope,
    /// Whether it is the user's own metrics, which may use those of a vendor's catalog.
    pub metrics_only: bool,
    /// The name of the folder beside the manifest that holds the copies.
    pub folder: String,
    /// The copies' paths in that folder, and their sizes.
    pub files: BTreeMap<PathBuf, u64>,
}

/// The processors that a catalog is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    /// Those that its own `mapfile.csv`, `mapping.json` or specifications name.
    #[default]
    Tree,
    /// These, each an identity, a MIDR or a built-in catalog's name.
    Only(Vec<String>),
    /// Every processor, even an unknown one. Such a catalog has metrics and no events.
    Any,
}

impl Manifest {
    /// The file's name.
    pub const FILE: &str = "manifest.json";
    /// The version of the store's layout that this library reads.
    pub const VERSION: u32 = 1;

    pub(super) fn read(folder: &Path) -> Result<Self, String> {
        let text = file::text(&folder.join(Self::FILE)).map_err(|error| error.with_causes())?;
        let invalid = |error| format!("{}: {error}", Self::FILE);
        let value: Value = serde_json::from_str(&text).map_err(invalid)?;
        if let Some(version) =
            value["version"].as_u64().filter(|&it| it != u64::from(Self::VERSION))
        {
            return Err(format!(
                "its manifest has version {version}, and this truecount reads version {}",
                Self::VERSION
            ));
        }
        let manifest: Self = serde_json::from_value(value).map_err(invalid)?;
        match super::is_name(&manifest.folder) {
            true => Ok(manifest),
            false => Err(format!("{} names a folder outside the catalog", Self::FILE)),
        }
    }
}

impl Scope {
    /// Whether a catalog with these files is for the CPU, which is `None` if it is unknown.
    pub fn covers(&self, files: &Path, cpu: Option<&str>) -> Result<bool, Error> {
        match (self, cpu) {
            (Self::Any, _) => Ok(true),
            (_, None) => Ok(false),
            (Self::Only(cpus), Some(cpu)) => Ok(cpus.iter().any(|known| is_same(known, cpu))),
            (Self::Tree, cpu) => match tree::sources(files, cpu) {
                Err(Error::NotInTree { .. }) => Ok(false),
                found => found.map(|_| true),
            },
        }
    }
}

/// A catalog's name stands for each of its models, but one model never stands for another.
fn is_same(known: &str, cpu: &str) -> bool {
    let catalog = cpu.parse().ok().and_then(|identity| Catalog::name_for(&identity));
    let matches = |pattern: CpuPattern| {
        pattern.matches(cpu) || tree::identities_of(cpu).iter().any(|it| pattern.matches(it))
    };
    known.eq_ignore_ascii_case(cpu)
        || catalog.is_some_and(|name| known.eq_ignore_ascii_case(name))
        || CpuPattern::new(known).is_some_and(matches)
}
