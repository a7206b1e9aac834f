//! Refuses a command line whose output would replace a program, one of its inputs, or its other
//! output.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ArgMatches;
use regex_lite::Regex;
use walkdir::WalkDir;

const OUTPUT: &str = "output";
const PAGE: &str = "html";

/// Every path on the command line but those of `-o` and `--html` is treated as an input, and so is
/// every file that the measured command names, unless it is an earlier result.
pub fn check(subcommand: &str, args: &ArgMatches) -> Result<()> {
    let paths = |id| values::<PathBuf>(args, id);
    let (output, page) = (paths(OUTPUT).next(), paths(PAGE).next());

    let default = match values::<RawFd>(args, "log_fd").next() {
        Some(1) => "-".to_owned(),
        Some(number @ 3..) => format!("/dev/fd/{number}"),
        _ => if subcommand == "stat" { "/dev/stderr" } else { "-" }.to_owned(),
    };
    let result = canonical(output.map_or(default.as_ref(), PathBuf::as_path));
    let is_result = |page: &PathBuf| {
        canonical(page) == result || regular(page).is_some_and(|page| is_same(&page, &result))
    };
    let is_shared = page.is_some_and(is_result) && result != Path::new("/dev/null");
    ensure!(!is_shared, "the result and --html go to the same place: name another with -o");

    for path in output.into_iter().chain(page) {
        let Some(written) = regular(path) else { continue };
        let (name, is_written) = (path.display(), |read: PathBuf| is_same(&written, &read));
        let ids = args.ids().map(|id| id.as_str()).filter(|id| ![OUTPUT, PAGE].contains(id));
        let is_input = ids.flat_map(paths).flat_map(|input| files_read(input)).any(is_written);
        ensure!(!is_input, "{name} is an input: write to another file");
        ensure!(!is_program(path, &written), "{name} is a program: write to another file");
        // A command may well add its own lines to a log, and appending loses none.
        let is_appended =
            Some(path) == output && values(args, "append").any(|&append: &bool| append);
        ensure!(
            is_appended
                || !files_of_target(args).into_iter().any(is_written)
                || is_result_or_empty(path),
            "{name} is named in the command that is measured: write to another file"
        );
    }
    Ok(())
}

fn values<'a, T: Clone + Send + Sync + 'static>(
    args: &'a ArgMatches,
    id: &str,
) -> impl Iterator<Item = &'a T> + use<'a, T> {
    args.try_get_many::<T>(id).ok().flatten().into_iter().flatten()
}

fn regular(path: &Path) -> Option<Metadata> {
    fs::metadata(path).ok().filter(|file| file.is_file() && path != Path::new("-"))
}

/// It holds through symbolic and hard links.
fn is_same(file: &Metadata, path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|other| (file.dev(), file.ino()) == (other.dev(), other.ino()))
}

/// The input itself, and a catalog's files in it if it is a folder.
fn files_read(input: &Path) -> impl Iterator<Item = PathBuf> {
    let input = if input == Path::new("-") { "/dev/stdin".as_ref() } else { input };
    let is_read = |path: &PathBuf| {
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"))
            || path.ends_with("mapfile.csv")
    };
    let below = WalkDir::new(input).min_depth(1).follow_links(true).into_iter().flatten();
    [input.to_owned()].into_iter().chain(below.map(|entry| entry.into_path()).filter(is_read))
}

/// The command may run a program that it does not name, as `make` does, so none is replaced.
fn is_program(path: &Path, file: &Metadata) -> bool {
    let mut start = [0; 4];
    file.mode() & 0o111 != 0
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start == *b"\x7fELF" || start.starts_with(b"#!"))
}

/// A word such as the last of `make bench` may only happen to be the name of an earlier result.
fn is_result_or_empty(path: &Path) -> bool {
    let starts = [
        r"$|# started on |Counts for |A: .*\nB: |### Comparison with ",
        r"platform +linux\n|KTAP version |# HELP truecount_",
        r#"\{"schema":|schema,(time|complete|kind),|[^\s=]+\{perf\}="#,
        r#"<\?xml.*\n<testsuites name="truecount"|<!DOCTYPE html>.* · truecount</title>"#,
        // perf's objects hold a count, or end with a metric.
        r#"\{.*("counter-value" : |" : "(-?[\d.]+|none)"\}\n)"#,
        // perf's columns end with the share of time, and two empty ones.
        r".*\d[^\w\n]+\d+\.\d\d+[^\w\n.]{2,}\n",
    ];
    let pattern = Regex::new(&format!("^({})", starts.join("|"))).expect("the pattern is valid");
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start)).is_ok()
        && pattern.is_match(&String::from_utf8_lossy(&start))
}

/// The files that the measured command, or the processes of `-p` and `-t`, may run or read.
fn files_of_target(args: &ArgMatches) -> Vec<PathBuf> {
    let words = values::<OsString>(args, "command").chain(values(args, "program"));
    let mut files = files_named(words.map(|word| word.as_bytes()), Path::new("."));
    for script in values::<OsString>(args, "pre").chain(values(args, "post")) {
        files.extend(files_named([b"sh", script.as_bytes()].into_iter(), Path::new(".")));
    }
    files.extend(values::<OsString>(args, "command").next().map(|_| "/dev/stdin".into()));
    for line in values::<String>(args, "commands").chain(values(args, "prepare")) {
        files.extend(files_named([&b"sh"[..], line.as_bytes()].into_iter(), Path::new(".")));
    }
    for task in values::<u32>(args, "pid").chain(values(args, "tid")) {
        let folder = PathBuf::from(format!("/proc/{task}"));
        let words = fs::read(folder.join("cmdline")).unwrap_or_default();
        files.extend(files_named(words.split(|&byte| byte == 0), &folder.join("cwd")));
    }
    files
}

/// Each word as a path from `folder` and from `PATH`; also its parts, for `sh -c` and `--in=FILE`.
fn files_named<'a>(words: impl Iterator<Item = &'a [u8]>, folder: &Path) -> Vec<PathBuf> {
    let search_path = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let mut files = Vec::new();
    for (position, word) in words.enumerate() {
        let parts = word.split(|byte| b" \t\n'\"`;&|()<>=".contains(byte));
        let quoted = word.split(|byte| b"'\"".contains(byte));
        for name in parts.chain(quoted).chain([word]).filter(|name| !name.is_empty()) {
            let (is_bare, name) = (!name.contains(&b'/'), OsStr::from_bytes(name));
            files.extend(search_path.iter().filter(|_| is_bare).map(|place| place.join(name)));
            // The program itself is looked for only in PATH.
            files.extend((position > 0 || !is_bare).then(|| folder.join(name)));
            // As in `python -m NAME`.
            files.extend(name.to_str().map(|it| folder.join(it.replace('.', "/") + ".py")));
        }
    }
    files
}

/// The canonical path of a file, whether or not it exists.
fn canonical(path: &Path) -> PathBuf {
    let in_its_folder = || {
        let absolute = std::path::absolute(path).ok()?;
        Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?))
    };
    let resolved = path.canonicalize().ok().or_else(in_its_folder);
    resolved.filter(|_| path != Path::new("-")).unwrap_or_else(|| path.to_owned())
}
