//! Runs the command under assert_cmd.
#![allow(dead_code, reason = "each test binary uses a part")]

pub mod user;

use std::fs;
use std::process::{Command, Stdio};

use assert_cmd::assert::Assert;
pub use assert_cmd::assert::OutputAssertExt;
pub use predicates::prelude::*;
pub use predicates::str::contains;
use serde_json::Value;
use tempfile::NamedTempFile;

pub const TRUECOUNT: &str = env!("CARGO_BIN_EXE_truecount");

/// The command with these arguments, which are split as a shell would split them.
pub fn truecount(args: &str) -> Command {
    let mut command = Command::new(TRUECOUNT);
    // The developer's own added catalogs must not change a result.
    command.args(shlex::split(args).unwrap()).env("TRUECOUNT_CATALOGS", "/dev/null");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs the command with a regular file as its standard input.
pub fn run(args: &str, input: impl AsRef<[u8]>) -> Assert {
    truecount(args).stdin(file(input).0.reopen().unwrap()).assert()
}

/// A temporary `.json` file, and its path as one word for [`truecount`].
pub fn file(content: impl AsRef<[u8]>) -> (NamedTempFile, String) {
    let file = NamedTempFile::with_suffix(".json").unwrap();
    fs::write(&file, content).unwrap();
    let path = shlex::try_quote(file.path().to_str().unwrap()).unwrap().into_owned();
    (file, path)
}

/// What the command printed.
pub trait Printed: Sized {
    fn out(&self) -> &str;
    fn err(&self) -> &str;
    /// Asserts status 2 and a message with this cause.
    fn refused(self, cause: &str) -> Self;

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(self.out()).unwrap_or_else(|_| panic!("{}{}", self.out(), self.err()))
    }

    /// The array under a key of the JSON output.
    #[track_caller]
    fn array(&self, key: &str) -> Vec<Value> {
        self.json()[key].as_array().unwrap().clone()
    }
}

impl Printed for Assert {
    fn out(&self) -> &str {
        str::from_utf8(&self.get_output().stdout).unwrap()
    }

    fn err(&self) -> &str {
        str::from_utf8(&self.get_output().stderr).unwrap()
    }

    #[track_caller]
    fn refused(self, cause: &str) -> Self {
        self.code(2).stderr(contains(cause))
    }
}
