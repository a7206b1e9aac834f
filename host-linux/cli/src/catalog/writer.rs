//! Changes the store, so that each catalog is at every moment whole, in its old state or its new one.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use tempfile::TempDir;
use truecount_import::store::{Manifest, Store, VARIABLE};

use crate::status::say;

const LOCK: &str = ".truecount-lock";
const SCRATCH: &str = ".truecount-scratch-";

/// The right to change the store, which one process has at a time.
pub struct Writer {
    store: PathBuf,
    /// It is in the store, so that what is made there can be renamed into place.
    scratch: TempDir,
    _lock: File,
}

pub fn location() -> Result<PathBuf> {
    Store::location().with_context(|| {
        format!("there is no folder for catalogs: set {VARIABLE} to one, or unset it and set HOME")
    })
}

/// Deletes a folder with all that it holds, or a file. A symbolic link is never followed.
fn delete(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

/// Deletes the entries of a folder that pass the test. What cannot be deleted only takes up room.
fn sweep(folder: &Path, is_stale: impl Fn(&str) -> bool) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if is_stale(&entry.file_name().to_string_lossy()) {
            let _ = delete(&entry.path());
        }
    }
}

impl Writer {
    /// Waits for any other writer, and clears away what an interrupted one has left.
    pub fn open() -> Result<Self> {
        let store = std::path::absolute(location()?)?;
        let open = || -> io::Result<Self> {
            fs::create_dir_all(&store)?;
            let lock = File::options().create(true).append(true).open(store.join(LOCK))?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    say("waiting for another `truecount catalog` to end");
                    lock.lock()?;
                }
                locked => locked?,
            }
            sweep(&store, |name| name.starts_with(SCRATCH));
            let scratch = TempDir::with_prefix_in(SCRATCH, &store)?;
            Ok(Self { store: store.clone(), scratch, _lock: lock })
        };
        open().with_context(|| format!("cannot write to {}", store.display()))
    }

    /// The catalogs as they are now.
    pub fn store(&self) -> Store {
        Store::at(&self.store)
    }

    /// A folder for work in progress, which ends with this writer.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// A name for the new copies' folder, which differs from that of the old ones.
    pub fn new_folder(&self) -> String {
        let name = self.scratch().file_name().unwrap_or_default().to_string_lossy();
        name.replace(SCRATCH, "files-")
    }

    /// Waits for the commands that are reading the store, and keeps others out until it is dropped.
    /// NFS has no such lock on a folder. A reader there may then find the old copies missing.
    fn exclude_readers(&self) -> Option<File> {
        File::open(&self.store).ok().filter(|folder| folder.lock().is_ok())
    }

    /// Makes the copies in the folder `files` the catalog of that name, in one rename.
    pub fn install(&self, name: &str, files: &Path, manifest: &Manifest) -> Result<()> {
        let target = Store::folder_of(&self.store, name).context("the name is not valid")?;
        let draft = self.scratch().join("draft");
        let install = || -> io::Result<()> {
            fs::create_dir(&draft)?;
            fs::rename(files, draft.join(&manifest.folder))?;
            let mut file = File::create(draft.join(Manifest::FILE))?;
            file.write_all(&serde_json::to_vec_pretty(manifest)?)?;
            file.sync_all()?;

            let _alone = self.exclude_readers();
            if target.symlink_metadata().is_ok_and(|old| old.is_dir()) {
                for entry in [&manifest.folder, Manifest::FILE] {
                    fs::rename(draft.join(entry), target.join(entry))?;
                    File::open(&target)?.sync_all()?;
                }
                sweep(&target, |entry| entry != manifest.folder && entry != Manifest::FILE);
                return Ok(());
            }
            // A file or link in its place is no catalog. If it stays, the rename says so.
            let _ = fs::remove_file(&target);
            fs::rename(&draft, &target)?;
            File::open(&self.store)?.sync_all()
        };
        install().with_context(|| format!("cannot write to {}", target.display()))
    }

    /// Deletes a catalog, even a damaged one.
    pub fn remove(name: &str) -> Result<()> {
        let store = location()?;
        let target = Store::folder_of(&store, name).filter(|it| it.symlink_metadata().is_ok());
        let Some(target) = target else {
            match Store::at(&store).catalogs().iter().map(|it| &it.name).join(", ") {
                names if names.is_empty() => bail!("no catalog `{name}` has been added"),
                names => bail!("no catalog `{name}` has been added; there are: {names}"),
            }
        };
        let writer = Self::open()?;
        let _alone = writer.exclude_readers();
        // It leaves the store in one step, and is then deleted with the scratch folder.
        fs::rename(&target, writer.scratch().join("removed"))
            .with_context(|| format!("cannot remove {}", target.display()))
    }
}
