//! Which files of a source make up a catalog.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Scope;
use crate::json::Document;
use crate::telemetry::tree::{Product, Tree};
use crate::tree::{self, Processors};
use crate::{Error, file};

/// The files that loading a source may read, for any processor.
#[derive(Debug)]
#[non_exhaustive]
pub struct Contents {
    /// The folder that holds them all. It is above the source if that is part of a tree.
    pub root: PathBuf,
    /// Their paths below `root`.
    pub files: BTreeSet<PathBuf>,
    /// Where `root` must lie in a copy, for the copy to load as the source does.
    pub prefix: PathBuf,
    /// The processors that they are for, if their places say so.
    pub scope: Option<Scope>,
}

impl Contents {
    /// Of a JSON file, one CPU's folder, or a tree.
    pub fn of(source: &Path) -> Result<Self, Error> {
        let source = &source.canonicalize().map_err(file::unreadable(source))?;
        let mut root = source.parent().filter(|_| !source.is_dir()).unwrap_or(source).to_owned();
        let (mut prefix, mut scope) = (PathBuf::new(), Some(Scope::Tree));
        let mut files = tree::mapped_files(source)?;
        if files.is_empty() {
            files = Tree::at(source).map(|tree| tree.files()).transpose()?.unwrap_or_default();
        }
        if files.is_empty() {
            files.extend(tree::sources(source, None)?.into_iter().map(|source| source.path));
            let above = tree::architecture_of(&files[0]);
            let listed = above.as_deref().map(tree::mapped_files).transpose()?.unwrap_or_default();
            if let Some(above) = above.filter(|_| files.iter().any(|it| listed.contains(it))) {
                // The mapfile says whom they are for, and the files beside it complete their records.
                files.retain(|path| listed.contains(path));
                files.extend(listed.into_iter().filter(|path| path.parent() == Some(&above)));
                root = above;
            } else if files.len() == 1 && Product::read(&files[0])?.is_some() {
                prefix.push("specifications");
            } else {
                scope = Processors::of(&files[0]).map(|cpus| Scope::Only(vec![cpus.name().into()]));
            }
        }
        let below = |path: &PathBuf| path.strip_prefix(&root).unwrap_or(path).to_owned();
        Ok(Self { files: files.iter().map(below).collect(), root, prefix, scope })
    }

    /// Fails if a file is not well-formed JSON.
    pub fn check(&self) -> Result<(), Error> {
        let paths = self.files.iter().map(|below| self.root.join(below));
        paths
            .filter(|path| !path.ends_with(tree::MAPFILE))
            .try_for_each(|path| Document::parse(&file::text(&path)?, &path).map(drop))
    }
}
