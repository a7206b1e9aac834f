//! Where loaded events and metrics came from.

use std::path::{Path, PathBuf};

use crate::store::Added;

/// One of the catalogs of a [`Sources`](crate::Sources).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// A file or folder, as it was given.
    Path(PathBuf),
    /// A catalog in the store.
    Added(Box<Added>),
}

impl Origin {
    pub(crate) fn of(path: &Path) -> Self {
        Added::with_files_at(path).map_or_else(|| Self::Path(path.into()), Self::from)
    }
}

impl From<Added> for Origin {
    fn from(catalog: Added) -> Self {
        Self::Added(Box::new(catalog))
    }
}
