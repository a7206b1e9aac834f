//! The catalogs that `truecount catalog add` has copied for this user.
//!
//! Nothing reads the store unless it is asked to, so generated code and tests do not depend on it.
//! [`Sources::with_added`] opts in.

mod contents;
mod manifest;
mod supply;

use std::cmp::Reverse;
use std::env;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub use self::contents::Contents;
pub use self::manifest::{Manifest, Scope};
pub use self::supply::Wanted;
#[cfg(doc)]
use crate::Sources;
use crate::{Error, Library};

/// The environment variable that moves the store. `/dev/null` turns it off.
pub const VARIABLE: &str = "TRUECOUNT_CATALOGS";

/// The ending of each catalog's folder. Whatever else is in the store is not touched.
const ENDING: &str = ".catalog";
const MAX_NAME_BYTES: usize = 64;

/// Whether a catalog may have this name: up to 64 letters, digits and `. _ -`, with a letter or
/// digit first.
pub fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// The added catalogs. While it exists, none of them is replaced or removed, so drop it soon.
#[derive(Debug, Default)]
pub struct Store {
    /// The last one added is first.
    catalogs: Vec<Added>,
    unreadable: Vec<Error>,
    /// The store's folder, with a shared lock.
    _lock: Option<File>,
}

/// A catalog in the store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Added {
    /// Its name.
    pub name: String,
    /// What the store records of it.
    pub manifest: Manifest,
    /// The folder of its files, which [`Library::load`] takes.
    pub path: PathBuf,
}

impl Store {
    /// The store's folder: `$TRUECOUNT_CATALOGS`, or `truecount/catalogs` in `$XDG_DATA_HOME` or in
    /// `~/.local/share`. `None` if the store is turned off, or there is no home folder.
    pub fn location() -> Option<PathBuf> {
        let given = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(folder) = given(VARIABLE) {
            return Some(folder).filter(|folder| folder != Path::new("/dev/null"));
        }
        // The XDG specification says to ignore a relative path.
        let data = given("XDG_DATA_HOME").filter(|folder| folder.is_absolute());
        let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
        Some(data.filter(|folder| folder.is_absolute())?.join("truecount/catalogs"))
    }

    /// The folder that a catalog of that name has in a store.
    pub fn folder_of(store: &Path, name: &str) -> Option<PathBuf> {
        is_name(name).then(|| store.join(format!("{name}{ENDING}")))
    }

    /// The user's store. One that does not exist is empty.
    pub fn open() -> Self {
        Self::location().map(|folder| Self::at(&folder)).unwrap_or_default()
    }

    /// The store in that folder.
    pub fn at(folder: &Path) -> Self {
        // A file system without locks is still read. An update under the reader then shows as damage.
        let lock = folder.is_dir().then(|| File::open(folder).ok()).flatten();
        let mut store =
            Self { _lock: lock.filter(|it| it.lock_shared().is_ok()), ..Self::default() };
        match folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>) {
            Ok(entries) => {
                let mut folders = Vec::from_iter(entries.iter().map(|entry| entry.path()));
                folders.sort();
                for found in folders.iter().filter_map(|folder| Added::read(folder)) {
                    match found {
                        Ok(catalog) => store.catalogs.push(catalog),
                        Err(error) => store.unreadable.push(error),
                    }
                }
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                store
                    .unreadable
                    .push(Error::Store { path: folder.into(), cause: error.to_string() });
            }
        }
        store.catalogs.sort_by_key(|catalog| Reverse(catalog.manifest.sequence));
        store
    }

    /// The catalogs, from the last one added to the first.
    pub fn catalogs(&self) -> &[Added] {
        &self.catalogs
    }

    /// Sets aside the catalogs that fail the test.
    pub fn retain(&mut self, test: impl Fn(&Added) -> bool) {
        self.catalogs.retain(test);
    }

    /// Why the store, or some of its manifests, could not be read.
    pub fn unreadable(&self) -> &[Error] {
        &self.unreadable
    }

    /// The catalog of that name, or why it is damaged. `None` if there is none.
    pub fn get(&self, name: &str) -> Option<Result<&Added, Error>> {
        let is_meant = |error: &Error| match error {
            Error::Damaged { name: damaged, cause } if damaged == name => {
                Some(Err(Error::Damaged { name: name.into(), cause: cause.clone() }))
            }
            _ => None,
        };
        let found = self.catalogs.iter().find(|catalog| catalog.name == name);
        found.map(Ok).or_else(|| self.unreadable.iter().find_map(is_meant))
    }
}

impl Added {
    /// `None` if the folder's name is not a catalog's.
    fn read(folder: &Path) -> Option<Result<Self, Error>> {
        let name = folder.file_name()?.to_str()?.strip_suffix(ENDING).filter(|it| is_name(it))?;
        Some(match Manifest::read(folder) {
            Ok(manifest) => {
                Ok(Self { name: name.into(), path: folder.join(&manifest.folder), manifest })
            }
            Err(cause) => Err(Error::Damaged { name: name.into(), cause }),
        })
    }

    /// The catalog whose files are at that path, if it is in a store.
    pub(crate) fn with_files_at(path: &Path) -> Option<Self> {
        Self::read(path.parent()?)?.ok().filter(|catalog| catalog.path == path)
    }

    fn damaged(&self, cause: String) -> Error {
        Error::Damaged { name: self.name.clone(), cause }
    }

    /// Fails if a file is missing or has changed its size, since a folder would load without it.
    pub fn check(&self) -> Result<(), Error> {
        for (below, &size) in &self.manifest.files {
            let state = match self.path.join(below).metadata() {
                Ok(file) if file.len() == size => continue,
                Ok(_) => "has changed".into(),
                Err(error) if error.kind() == ErrorKind::NotFound => "is missing".into(),
                Err(error) => format!("cannot be read: {error}"),
            };
            return Err(self.damaged(format!("its file {} {state}", below.display())));
        }
        Ok(())
    }

    /// Whether it is for that CPU, which is `None` if it is unknown. It fails if it is damaged.
    pub fn covers(&self, cpu: Option<&str>) -> Result<bool, Error> {
        self.check()?;
        self.manifest.scope.covers(&self.path, cpu)
    }

    /// Its events and metrics for that CPU, or `None` if it is not for it.
    pub fn load(&self, cpu: Option<&str>) -> Result<Option<Library>, Error> {
        let mut library = Library::default();
        let load = self.covers(cpu).and_then(|covers| match covers {
            true => library.load(&self.path, cpu).map(|()| Some(library)),
            false => Ok(None),
        });
        load.map_err(|error| match error {
            Error::Damaged { .. } | Error::NoRevision { .. } => error,
            _ => self.damaged(error.with_causes()),
        })
    }
}
