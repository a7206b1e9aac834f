//! Copies a catalog's files out of its source.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use truecount_import::store::Contents;

const MAX_MIB: u64 = 512;
const MAX_FILES: usize = 20_000;

/// Each file's size, once it is known to be a regular file inside the source and within the limits.
fn sizes(contents: &Contents) -> Result<Vec<u64>> {
    let root = contents.root.display();
    ensure!(contents.files.len() <= MAX_FILES, "{root} is past the limit of {MAX_FILES} files");
    let size = |below: &PathBuf| {
        let path = contents.root.join(below);
        let name = path.display();
        let real = path.canonicalize().with_context(|| format!("cannot read {name}"))?;
        let is_plain = below.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_plain && real.starts_with(&contents.root), "{name} leads out of the source");
        ensure!(below.to_str().is_some(), "the name of {name} is not UTF-8");
        let file = real.metadata()?;
        ensure!(file.is_file(), "{name} is not a regular file");
        Ok(file.len())
    };
    let sizes: Vec<_> = contents.files.iter().map(size).collect::<Result<_>>()?;
    let total = sizes.iter().copied().fold(0, u64::saturating_add);
    ensure!(total <= MAX_MIB << 20, "{root} is past the limit of {MAX_MIB} MiB for a catalog");
    Ok(sizes)
}

/// Checks the files and copies them into a new folder. Gives the copies' paths there, with their
/// sizes. A symbolic link within the source becomes a copy of its file.
pub fn copy(contents: &Contents, folder: &Path) -> Result<BTreeMap<PathBuf, u64>> {
    let sizes = sizes(contents)?;
    contents.check()?;
    let mut copies = BTreeMap::new();
    for (below, size) in contents.files.iter().zip(sizes) {
        let (original, name) = (contents.root.join(below), contents.prefix.join(below));
        let copy = || -> io::Result<u64> {
            let path = folder.join(&name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            let mut copy = File::create(path)?;
            let copied = io::copy(&mut File::open(&original)?.take(size + 1), &mut copy)?;
            copy.sync_all().and(Ok(copied))
        };
        let copied = copy().with_context(|| format!("cannot copy {}", original.display()))?;
        ensure!(copied == size, "{} changed while it was copied", original.display());
        copies.insert(name, size);
    }
    Ok(copies)
}
