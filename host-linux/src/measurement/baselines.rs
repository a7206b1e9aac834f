//! Keeps Criterion's baselines apart for each event.
//!
//! Criterion keeps a baseline in `OUTPUT/BENCHMARK/NAME`, and compares with whatever is there: it
//! records no unit, and asks a measurement for none of the three parts. So each event gets its
//! [own folder](own_folder) as `OUTPUT`. A measurement that is handed straight to `with_measurement`
//! cannot set that, and takes turns in the [`SharedFolder`] instead.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, io};

use serde_json::Value;
use walkdir::WalkDir;

/// The file in a benchmark's folder that names the event whose baselines are in place.
const OWNER_FILE: &str = "truecount-event";
/// The owner of the baselines that no event has claimed.
const WALL_TIME: &str = "wall-time";
/// Criterion's folder for the latest run, which is no baseline.
const LATEST: &str = "new";
const SAMPLE_FILE: &str = "sample.json";

/// An event's name as a part of a file's name. Distinct names stay distinct.
pub(super) fn key(name: &str) -> String {
    let escape = |character: char| match character {
        '/' | '%' | '@' => format!("%{:02X}", character as u8),
        _ => character.to_string(),
    };
    name.chars().map(escape).collect()
}

/// Cargo's build folder, where Criterion looks for it.
fn target_folder() -> &'static Path {
    fn from_cargo() -> Option<PathBuf> {
        let arguments = ["metadata", "--format-version", "1", "--no-deps"];
        let output = Command::new(env::var_os("CARGO")?).args(arguments).output().ok()?;
        let metadata: Value = serde_json::from_slice(&output.stdout).ok()?;
        Some(metadata["target_directory"].as_str()?.into())
    }
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let set = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from);
        set.or_else(from_cargo).unwrap_or_else(|| "target".into())
    });
    &FOLDER
}

fn criterion_home() -> Option<PathBuf> {
    env::var_os("CRITERION_HOME").map(PathBuf::from)
}

/// Criterion's default output folder.
pub(super) fn shared_folder() -> PathBuf {
    criterion_home().unwrap_or_else(|| target_folder().join("criterion"))
}

/// It is beside Criterion's own if it may be, since tools take all that is inside for wall time.
pub(super) fn own_folder(key: &str) -> PathBuf {
    criterion_home().unwrap_or_else(|| target_folder().into()).join("criterion-events").join(key)
}

/// An event's turn in Criterion's default folder, which lasts until this is dropped.
///
/// Between turns the event's baselines are named `NAME@EVENT`. During one they have their plain
/// names, and those of wall time are `NAME@wall-time`. Only the benchmarks that the event has
/// measured are touched. A turn that was cut short is ended by the next one.
#[derive(Debug)]
pub(super) struct SharedFolder {
    root: PathBuf,
    key: String,
    /// The latest value of the benchmark that is being sampled.
    latest: Option<f64>,
}

impl SharedFolder {
    /// The turn begins at once, since `--baseline` looks for its folder before any sample.
    pub fn new(root: PathBuf, key: &str) -> Self {
        let folder = Self { root, key: key.into(), latest: None };
        complain(folder.take_turn());
        folder
    }

    /// Another measurement may have taken a turn since the last benchmark.
    pub fn sampled(&mut self, value: f64) {
        if self.latest.replace(value).is_none() {
            complain(self.take_turn());
        }
    }

    /// Claims the benchmark whose samples Criterion has just saved, unless the event has it.
    pub fn reported(&mut self) {
        let Some(latest) = self.latest.take() else { return };
        let Some(benchmark) = self.benchmark_that_ends_with(latest) else { return };
        if owner(&benchmark) == self.key {
            return;
        }
        if baselines(&benchmark).any(|(_, parked_for)| parked_for.is_none()) {
            eprintln!(
                "This is the event's first run of this benchmark, so any change below is against \
                 another measurement: ignore it. `EventMeasurement::criterion` avoids this."
            );
        }
        complain(hand_over(&benchmark, &self.key));
    }

    fn take_turn(&self) -> io::Result<()> {
        self.benchmarks().iter().try_for_each(|benchmark| {
            let is_ours =
                |(_, parked_for): (_, Option<String>)| parked_for.as_ref() == Some(&self.key);
            if baselines(benchmark).any(is_ours) {
                hand_over(benchmark, &self.key)
            } else if owner(benchmark) != self.key {
                hand_over(benchmark, WALL_TIME)
            } else {
                Ok(())
            }
        })
    }

    /// The folder of each benchmark that has run.
    fn benchmarks(&self) -> Vec<PathBuf> {
        let entries = WalkDir::new(&self.root).max_depth(3).into_iter().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_dir()).map(|it| it.into_path());
        folders.filter(|folder| folder.join(LATEST).join(SAMPLE_FILE).is_file()).collect()
    }

    /// Criterion tells a measurement no benchmark's name, but its saved values give it away.
    fn benchmark_that_ends_with(&self, value: f64) -> Option<PathBuf> {
        let sample_of = |benchmark: &Path| benchmark.join(LATEST).join(SAMPLE_FILE);
        let last_value = |benchmark: &Path| {
            let sample: Value =
                serde_json::from_slice(&fs::read(sample_of(benchmark)).ok()?).ok()?;
            sample["times"].as_array()?.last()?.as_f64()
        };
        let mut benchmarks = self.benchmarks();
        benchmarks
            .sort_by_cached_key(|it| sample_of(it).metadata().and_then(|it| it.modified()).ok());
        // With `--quick`, a single sample is saved twice, and the copy is the next number up.
        let is_value = |last| last == value || last == value.next_up();
        benchmarks.into_iter().rfind(|benchmark| last_value(benchmark).is_some_and(is_value))
    }
}

impl Drop for SharedFolder {
    fn drop(&mut self) {
        let mut own = self.benchmarks().into_iter().filter(|it| owner(it) == self.key);
        complain(own.try_for_each(|benchmark| hand_over(&benchmark, WALL_TIME)));
    }
}

/// Criterion gives a measurement no way to fail, and itself carries on after an error in its files.
fn complain(result: io::Result<()>) {
    if let Err(error) = result {
        eprintln!("The baselines of different events could not be kept apart: {error}");
    }
}

fn owner(benchmark: &Path) -> String {
    fs::read_to_string(benchmark.join(OWNER_FILE)).unwrap_or_else(|_| WALL_TIME.into())
}

/// The name of each baseline, and its owner if it is not in place.
fn baselines(benchmark: &Path) -> impl Iterator<Item = (String, Option<String>)> {
    let names = crate::pmu::file_names(benchmark).into_iter();
    let names =
        names.filter(|name| name != LATEST && benchmark.join(name).join(SAMPLE_FILE).is_file());
    names.map(|name| match name.rsplit_once('@') {
        Some((name, owner)) => (name.into(), Some(owner.into())),
        None => (name, None),
    })
}

/// Parks the baselines that are in place, and puts those of `next` there.
fn hand_over(benchmark: &Path, next: &str) -> io::Result<()> {
    let previous = owner(benchmark);
    if previous == next {
        return Ok(());
    }
    let (all, parked) = (Vec::from_iter(baselines(benchmark)), |name, owner| {
        benchmark.join(format!("{name}@{owner}"))
    });
    for (name, _) in all.iter().filter(|(_, owner)| owner.is_none()) {
        fs::rename(benchmark.join(name), parked(name, previous.as_str()))?;
    }
    match next {
        WALL_TIME => fs::remove_file(benchmark.join(OWNER_FILE))?,
        _ => fs::write(benchmark.join(OWNER_FILE), next)?,
    }
    let mut wanted = all.iter().filter(|(_, owner)| owner.as_deref() == Some(next));
    wanted.try_for_each(|(name, _)| fs::rename(parked(name, next), benchmark.join(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What Criterion does for one benchmark. It gives the value that was compared with.
    fn run(root: &Path, turn: Option<&mut SharedFolder>, value: f64) -> Option<String> {
        let file = |name: &str| root.join("group/sum/8").join(name).join(SAMPLE_FILE);
        let save = |name| {
            fs::create_dir_all(file(name).parent().unwrap()).unwrap();
            fs::write(file(name), format!("{{\"times\":[{value}]}}")).unwrap();
        };
        let mut turn = Vec::from_iter(turn);
        turn.iter_mut().for_each(|turn| turn.sampled(value));
        save(LATEST);
        let base = fs::read_to_string(file("base")).ok();
        turn.iter_mut().for_each(|turn| turn.reported());
        save("base");
        base.map(|text| text.chars().filter(char::is_ascii_digit).collect())
    }

    #[test]
    fn events_that_are_open_at_once_or_were_killed_keep_their_own_baselines() {
        let root = tempfile::tempdir().unwrap();
        let (root, turn) = (root.path(), |key| SharedFolder::new(root.path().into(), key));
        let (mut one, mut other) = (turn("one"), turn("other"));
        assert_eq!(run(root, Some(&mut one), 1.0), None);
        assert_eq!(run(root, Some(&mut other), 2.0), None);
        assert_eq!(run(root, Some(&mut one), 3.0).as_deref(), Some("1"));
        drop(other);
        std::mem::forget(one);
        assert_eq!(run(root, Some(&mut turn("other")), 4.0).as_deref(), Some("2"));
        assert_eq!(run(root, None, 5.0), None);
        assert_eq!(run(root, Some(&mut turn("one")), 6.0).as_deref(), Some("3"));
        assert_eq!(run(root, None, 7.0).as_deref(), Some("5"));
    }

    #[test]
    fn an_event_with_terms_is_one_name() {
        assert_eq!(key("cpu/event=0x3c/u"), "cpu%2Fevent=0x3c%2Fu");
        assert_ne!(key("a%2Fb"), key("a/b"));
    }
}
