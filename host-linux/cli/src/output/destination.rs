//! Where output goes. A regular file never holds half a result.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::mem;
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};

use super::draft::Draft;
use crate::descriptor::{Access, inherited};

/// Where a result goes without `-o`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    #[default]
    Stdout,
    /// Standard error, which leaves standard output to a measured command.
    Stderr,
    /// Another descriptor that this process was started with.
    Descriptor(RawFd),
}

/// When a regular file changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Update {
    /// It is replaced once, at the end.
    Whole,
    /// It grows by each interval.
    Growing,
    /// It is replaced after each interval.
    EachInterval,
}

/// A stream or a file. Nothing is created before the first write.
pub(super) struct Destination {
    path: Option<PathBuf>,
    stream: Stream,
    update: Update,
    /// Whether the result follows what the file holds already.
    appends: bool,
    /// What is still to be written before the result.
    heading: Vec<u8>,
    file: Option<OpenFile>,
}

enum OpenFile {
    /// A device, a pipe or an inherited descriptor, which cannot be replaced.
    Special(File),
    /// Takes the place of the file's content once it is complete.
    Draft(Draft),
    /// Grows by whole intervals, so that it can be followed while the run lasts.
    Growing(File),
    /// Joins the end of the file once it is complete.
    Addition(File, Vec<u8>),
}

impl Destination {
    pub fn new(path: Option<&Path>, stream: Stream, update: Update) -> Self {
        let (path, stream) = match path {
            Some(path) if path == Path::new("-") => (None, Stream::Stdout),
            path => (path.map(Path::to_owned), stream),
        };
        Self { path, stream, update, appends: false, heading: Vec::new(), file: None }
    }

    /// Keeps what a file holds, and adds the result to its end.
    pub fn appending(self, appends: bool) -> Self {
        Self { appends, ..self }
    }

    /// Puts these lines before the result, if that goes to a named file.
    pub fn with_heading(self, heading: &str) -> Self {
        Self { heading: self.path.as_ref().map_or("", |_| heading).into(), ..self }
    }

    /// Fails if the result could not be written. It changes no content.
    pub fn check(&self) -> Result<()> {
        match (&self.path, self.stream) {
            (None, Stream::Descriptor(number)) => inherited(number, Access::Write).map(drop),
            (None, _) => Ok(()),
            // To append, one needs no right to the folder.
            (Some(path), _) if self.appends && !is_special(path) && path.exists() => {
                Ok(File::options()
                    .append(true)
                    .open(path)
                    .map(drop)
                    .map_err(|it| self.named(it))?)
            }
            (Some(path), _) => check_writable(path),
        }
    }

    /// Puts a draft in place. A later write starts a new one.
    pub fn commit(&mut self) -> io::Result<()> {
        self.file.take().map_or(Ok(()), OpenFile::commit).map_err(|error| self.named(error))
    }

    fn write_unnamed(&mut self, bytes: &[u8]) -> io::Result<()> {
        match (&self.path, &mut self.file, self.stream) {
            (_, Some(file), _) => file.write(bytes),
            (Some(path), none, _) => {
                let file = none.insert(OpenFile::open(path, self.update, self.appends)?);
                let separation = if self.appends && lacks_last_newline(path) { "\n" } else { "" };
                file.write(&[separation.as_bytes(), &mem::take(&mut self.heading), bytes].concat())
            }
            (None, none, Stream::Descriptor(number)) => {
                let file = inherited(number, Access::Write).map_err(io::Error::other)?;
                if self.appends {
                    fcntl_setfl(&file, fcntl_getfl(&file)? | OFlags::APPEND)?;
                }
                none.insert(OpenFile::Special(file)).write(bytes)
            }
            (None, _, Stream::Stdout) => io::stdout().write_all(bytes).and(io::stdout().flush()),
            (None, _, Stream::Stderr) => io::stderr().write_all(bytes),
        }
    }

    fn named(&self, error: io::Error) -> io::Error {
        let name = self.path.as_deref().map_or("the result".into(), Path::to_string_lossy);
        io::Error::new(error.kind(), format!("cannot write {name}: {error}"))
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_unnamed(bytes).map(|()| bytes.len()).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        match (self.update, &self.file) {
            (Update::EachInterval, Some(OpenFile::Draft(_))) => self.commit(),
            (Update::EachInterval, _) => Ok(()),
            // Even an empty result creates its file.
            _ => self.write(&[]).map(drop),
        }
    }
}

impl OpenFile {
    fn open(path: &Path, update: Update, appends: bool) -> io::Result<Self> {
        if is_special(path) {
            return File::options().append(true).open(path).map(Self::Special);
        }
        let at_end = || File::options().append(true).create(true).open(path);
        match (update, appends) {
            (Update::Growing, true) => at_end().map(Self::Growing),
            (Update::Growing, false) => File::create(path).map(Self::Growing),
            (_, true) => Ok(Self::Addition(at_end()?, Vec::new())),
            (_, false) => Draft::new(path).map(Self::Draft),
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Special(file) => file.write_all(bytes),
            Self::Draft(draft) => draft.write_all(bytes),
            Self::Growing(file) => grow(file, bytes),
            Self::Addition(_, addition) => addition.write_all(bytes),
        }
    }

    fn commit(self) -> io::Result<()> {
        match self {
            Self::Draft(draft) => draft.commit(),
            Self::Addition(mut file, addition) => grow(&mut file, &addition),
            Self::Special(_) | Self::Growing(_) => Ok(()),
        }
    }
}

/// Adds all of the bytes or none. They take one `write`, so two appending processes do not mix.
fn grow(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    let mut written = 0;
    let error = loop {
        match file.write(&bytes[written..]) {
            Ok(length) if written + length == bytes.len() => return Ok(()),
            Ok(0) => break io::ErrorKind::WriteZero.into(),
            Ok(length) => written += length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => break error,
        }
    };
    // What another process has added since is not this one's to remove.
    let end = file.stream_position()?;
    if written > 0 && file.metadata()?.len() == end {
        file.set_len(end.saturating_sub(written as u64))?;
    }
    Err(error)
}

fn lacks_last_newline(path: &Path) -> bool {
    let last_byte = || {
        let (length, mut byte) = (fs::metadata(path).ok()?.len(), [0]);
        let last = length.checked_sub(1).filter(|_| !is_special(path))?;
        File::open(path).ok()?.read_exact_at(&mut byte, last).ok().map(|()| byte[0])
    };
    last_byte().is_some_and(|byte| byte != b'\n')
}

fn is_special(path: &Path) -> bool {
    let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    descriptors.iter().any(|name| path.starts_with(name))
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

/// Fails if `path` could not be written. It changes nothing.
pub(super) fn check_writable(path: &Path) -> Result<()> {
    // Opening a named pipe would wait for its reader, and closing it would give that reader an end of file.
    if path == Path::new("-") || (is_special(path) && !path.is_dir()) {
        return Ok(());
    }
    Ok(Destination::new(Some(path), Stream::Stdout, Update::Whole).flush()?)
}

/// Replaces a file in one step, or writes to standard output if there is no path.
pub fn write_file(path: Option<&Path>, bytes: &[u8]) -> Result<()> {
    let mut destination = Destination::new(path, Stream::Stdout, Update::Whole);
    destination.write_all(bytes)?;
    Ok(destination.flush().and_then(|()| destination.commit())?)
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn an_abandoned_result_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result");
        fs::write(&path, "old").unwrap();
        let mut destination = Destination::new(Some(&path), Stream::Stdout, Update::Whole);
        destination.write_all(b"half of the new").unwrap();
        drop(destination);
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn replacing_a_file_keeps_its_permissions_and_the_link_to_it() {
        let folder = tempfile::tempdir().unwrap();
        let (path, link) = (folder.path().join("result"), folder.path().join("link"));
        fs::write(&path, "old").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink(&path, &link).unwrap();
        write_file(Some(&link), b"new").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    }

    #[test]
    fn a_full_device_is_an_error_that_names_it() {
        let error = write_file(Some(Path::new("/dev/full")), b"x").unwrap_err();
        assert!(format!("{error:#}").starts_with("cannot write /dev/full: No space"), "{error:#}");
    }
}
