//! Reads files and folders.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;

use crate::Error;

pub(crate) const MAX_MIB: u64 = 64;

pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    |source| Error::Read { path: path.into(), source }
}

/// A file's text, in the encoding that its byte order mark names, or else UTF-8.
pub(crate) fn text(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(unreadable(path))?;
    file.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes).map_err(unreadable(path))?;
    if bytes.len() as u64 > MAX_MIB << 20 {
        return Err(Error::TooLarge(path.into()));
    }
    io::read_to_string(DecodeReaderBytes::new(&bytes[..])).map_err(unreadable(path))
}

/// The JSON files directly in a folder, sorted by name, since of duplicates the first wins.
pub(crate) fn json_files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(unreadable(folder))? {
        let entry = entry.map_err(unreadable(folder))?;
        let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let path = entry.path();
        if !hidden && path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
