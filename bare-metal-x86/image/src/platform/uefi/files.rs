//! The files beside the application: its options, and a new log for each run.

use core::fmt::{self, Display, Write};

use heapless::{String, Vec};
use spin::Mutex;
use truecount_image::command_line::CommandLine;
use uefi::proto::device_path::media::FilePath;
use uefi::proto::loaded_image::LoadedImage;
use uefi::proto::media::file::{Directory, File, FileAttribute, FileMode, RegularFile};
use uefi::proto::media::fs::SimpleFileSystem;
use uefi::{CStr16, Status, cstr16};

use super::services::in_firmware;

const OPTIONS: &CStr16 = cstr16!("truecount.cfg");
const MAX_LOGS: u32 = 9999;
const BACKSLASH: u16 = b'\\' as u16;

/// A path without its final zero.
type Path = Vec<u16, 512>;

/// The log's file, and what has not been written to it yet.
struct Log {
    file: Option<RegularFile>,
    name: String<160>,
    error: Option<NoLog>,
    pending: Vec<u8, { 64 << 10 }>,
}

// SAFETY: the file is used only through `in_firmware`, and so only on the first core.
unsafe impl Send for Log {}

static LOG: Mutex<Log> =
    Mutex::new(Log { file: None, name: String::new(), error: None, pending: Vec::new() });

/// Why the log is missing or cut short.
#[derive(Clone, Copy, Debug)]
struct NoLog {
    status: Status,
    was_created: bool,
}

impl Display for NoLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.was_created { "The log is cut short: " } else { "No log is saved: " })?;
        match self.status {
            Status::WRITE_PROTECTED => f.write_str("the disk is read-only."),
            Status::VOLUME_FULL => f.write_str("the disk is full."),
            Status::UNSUPPORTED => f.write_str("the application did not come from a disk."),
            Status::ALREADY_STARTED => write!(f, "the folder has {MAX_LOGS} logs."),
            status => write!(f, "the firmware gave {status}."),
        }
    }
}

/// Adds the words of the options file, if there is one, and creates the log.
pub fn open(image: &LoadedImage, command_line: &mut CommandLine) {
    let mut log = LOG.lock();
    let created = own_folder(image).and_then(|(mut folder, path)| {
        read_options(&mut folder, command_line);
        let (file, number) = create(&mut folder)?;
        let letters = char::decode_utf16(path).map(|letter| letter.unwrap_or('?'));
        // Only the screen shows the name, so a long path may be cut.
        letters.take(32 * 4).for_each(|letter| _ = log.name.push(letter));
        let _ = write!(log.name, "{}", LogName(number));
        Ok(file)
    });
    log.error = created.as_ref().err().map(|it| NoLog { status: it.status(), was_created: false });
    log.file = created.ok();
}

/// The folder that the application was loaded from, and its path with a final backslash.
fn own_folder(image: &LoadedImage) -> uefi::Result<(Directory, Path)> {
    let (device, nodes) = image.device().zip(image.file_path()).ok_or(Status::UNSUPPORTED)?;
    let mut path = Path::new();
    for node in nodes.node_iter().filter_map(|node| <&FilePath>::try_from(node).ok()) {
        let name = node.path_name();
        for unit in [BACKSLASH].into_iter().chain(name.iter().take_while(|&unit| unit != 0)) {
            let unit = if unit == b'/'.into() { BACKSLASH } else { unit };
            if unit != BACKSLASH || path.last() != Some(&BACKSLASH) {
                path.push(unit).or(Err(Status::BAD_BUFFER_SIZE))?;
            }
        }
    }
    let last = path.iter().rposition(|&unit| unit == BACKSLASH).ok_or(Status::UNSUPPORTED)?;
    path.truncate(last + 1);
    let mut root = super::open::<SimpleFileSystem>(device)?.open_volume()?;
    if last == 0 {
        return Ok((root, path));
    }
    let mut name = path.clone();
    name[last] = 0;
    let name = CStr16::from_u16_with_nul(&name).or(Err(Status::INVALID_PARAMETER))?;
    // A file can be made only through a folder that was opened for writing, on some firmware.
    let mut open = |mode| root.open(name, mode, FileAttribute::empty());
    let folder = open(FileMode::ReadWrite).or_else(|_| open(FileMode::Read))?;
    Ok((folder.into_directory().ok_or(Status::NOT_FOUND)?, path))
}

fn read_options(folder: &mut Directory, command_line: &mut CommandLine) {
    // More than a command line holds, even in UTF-16, so that a longer file is refused.
    let mut bytes = [0; 4200];
    let file = folder.open(OPTIONS, FileMode::Read, FileAttribute::empty());
    let read = |file: uefi::proto::media::file::FileHandle| {
        file.into_regular_file().ok_or(Status::UNSUPPORTED)?.read(&mut bytes)
    };
    match file.and_then(read) {
        Ok(length) => command_line.add_file(&bytes[..length]),
        Err(error) if error.status() == Status::NOT_FOUND => {}
        Err(_) => *command_line = CommandLine::UNREADABLE,
    }
}

struct LogName(u32);

impl Display for LogName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "truecount-{:03}.log", self.0)
    }
}

/// Creates the first log whose name is free. UEFI cannot create a file only if it is new.
fn create(folder: &mut Directory) -> uefi::Result<(RegularFile, u32)> {
    for number in 1..=MAX_LOGS {
        let (name, mut units) = (heapless::format!(24; "{}", LogName(number)), [0; 25]);
        let name = name.ok().and_then(|name| CStr16::from_str_with_buf(&name, &mut units).ok());
        let name = name.expect("the name is short ASCII");
        match folder.open(name, FileMode::Read, FileAttribute::empty()) {
            Ok(_) => {}
            Err(error) if error.status() == Status::NOT_FOUND => {
                let file = folder.open(name, FileMode::CreateReadWrite, FileAttribute::empty())?;
                return Ok((file.into_regular_file().ok_or(Status::ACCESS_DENIED)?, number));
            }
            Err(error) => return Err(error),
        }
    }
    Err(Status::ALREADY_STARTED.into())
}

impl Log {
    fn sync(&mut self) {
        if let Some(file) =
            self.file.as_mut().filter(|_| !self.pending.is_empty() && self.error.is_none())
        {
            let written = in_firmware(|| {
                // What fitted on a full disk is worth keeping.
                let written = file.write(&self.pending).map_err(|error| error.status());
                written.and(file.flush().map_err(|error| error.status()))
            });
            self.error = written.err().map(|status| NoLog { status, was_created: true });
        }
        self.pending.clear();
    }
}

/// Adds to the log. It is on the disk after the next [`sync`].
pub fn save(bytes: &[u8]) {
    let mut log = LOG.lock();
    for piece in bytes.chunks(log.pending.capacity()) {
        while log.pending.extend_from_slice(piece).is_err() {
            log.sync();
        }
    }
}

/// Puts the log on the disk, so that it survives a hang.
pub fn sync() {
    LOG.lock().sync();
}

/// The log's path, or why it is not whole.
pub fn file_status() -> Option<Result<impl Display, impl Display>> {
    let log = LOG.lock();
    Some(log.error.map_or_else(|| Ok(log.name.clone()), Err))
}

/// The caller is the first core, and the firmware has it.
pub fn close() {
    LOG.lock().file = None;
}

pub fn seize() {
    // SAFETY: only one core logs at a time, and none does after a panic.
    unsafe { LOG.force_unlock() };
}
