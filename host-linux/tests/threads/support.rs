//! What several tests need.

use std::hint::black_box;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};
use truecount_core::adapter::Memory;
pub use truecount_harness::skip;
use truecount_linux::{Meter, Pages};

/// It is set in a process that a test has started to run itself.
const ROLE: &str = "TRUECOUNT_TEST_ROLE";

/// A breakpoint that counts [`hit`] exactly, whatever else the threads do.
pub static HITS: LazyLock<String> =
    LazyLock::new(|| format!("mem:{:#x}:x:u", marked as fn() as usize));

#[inline(never)]
fn marked() {
    black_box(0x5eed_u32);
}

pub fn hit(times: u64) {
    (0..times).for_each(|_| black_box(marked as fn())());
}

/// Takes a page fault in user mode for each page.
pub fn touch(pages: usize) {
    let mut memory = Pages::new();
    let size = memory.page_size();
    memory.fresh(pages * size).unwrap().chunks_mut(size).for_each(|it| *black_box(&mut it[0]) = 1);
}

/// Whether the event counts here. If not, the test shows as ignored.
pub fn counts(event: &str) -> bool {
    let mut meter = Meter::builder().events(event).open().unwrap();
    let (_, region) = meter.measure(|| (hit(1), touch(1))).unwrap();
    let works = matches!(region.count(event), Some(Ok(1..)));
    if !works {
        skip(&format!("{region:?}"));
    }
    works
}

/// A pool all of whose threads have started.
pub fn pool(threads: usize) -> ThreadPool {
    let pool = ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    pool.broadcast(|_| ());
    pool
}

pub fn open_files() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

/// What [`again`] was given, if it started this process.
pub fn role() -> Option<String> {
    env::var(ROLE).ok()
}

/// Makes `launcher`, or else this program, run the current test and no other.
pub fn again(launcher: Option<Command>, role: &str) -> Command {
    let (program, test) = (env::current_exe().unwrap(), thread::current());
    let mut command = match launcher {
        Some(mut launcher) => {
            launcher.arg(program);
            launcher
        }
        None => Command::new(program),
    };
    command.args(["--exact", test.name().unwrap()]).env(ROLE, role);
    command
}

/// Both output streams of a command that runs one test, which must pass or be ignored.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() && text.contains("0 failed; 1 ignored") {
        skip(text.lines().find(|line| line.contains("ignored")).unwrap());
    } else {
        assert!(output.status.success() && text.contains("1 passed"), "{text}");
    }
    text
}

/// If the event counts here, runs the test in a process of its own, without other tests' threads.
pub fn alone(event: &str, test: impl FnOnce()) {
    if role().is_some() {
        test();
    } else if counts(event) {
        output_of(&mut again(None, "alone"));
    }
}
