//! Reads `stat`'s words as perf would, before clap does: it spells out abbreviated options, and
//! refuses those that truecount lacks. clap would suggest another option with a similar name.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Error, Result, anyhow, ensure};
use clap::{Arg, Command};
use itertools::Itertools;

/// The long options that perf has too. A prefix of only one of perf's options stands for it.
const SUPPORTED: &str = "all-cpus all-kernel all-user append big-num cgroup control cpu cputype \
    delay detailed event field-separator for-each-cgroup hide-zero-events interval-count \
    interval-print json-output log-fd metric-no-threshold metric-only metrics no-aggr no-big-num \
    no-csv-summary no-inherit no-metric-only null output per-cache per-cluster per-core per-die \
    per-node per-socket per-thread pid post pre quiet repeat scale summary sync table td-level tid \
    timeout topdown";

const GROUPS: &str = "`truecount plan` shows the groups, and --no-multiplex runs each by itself";
const NO_BPF: &str = "counters are always read through perf_event, so leave it out";

/// The other options of perf's versions, each with its letter and any other way to the same end.
const UNSUPPORTED: [(&str, Option<char>, &str); 24] = [
    ("affinity", None, "counters are always read from one thread, so leave it out"),
    ("aggr-socket", None, "use --per-socket"),
    ("bpf-attr-map", None, NO_BPF),
    ("bpf-counters", None, NO_BPF),
    ("bpf-prog", Some('b'), ""),
    ("filter", None, ""),
    ("group", Some('g'), "put the events in braces, as in -e '{cycles,instructions}'"),
    (
        "hybrid-merge",
        None,
        r"add up the core types with --expr 'n=cpu_core@cycles@ + cpu_atom@cycles@'",
    ),
    ("inherit", None, "children are counted unless -i is given, so leave it out"),
    ("interval-clear", None, "-I prints each interval below the last"),
    (
        "iostat",
        None,
        "name the uncore_iio events with -e, or a vendor's metrics with -M and --catalog",
    ),
    ("metric-no-group", None, GROUPS),
    ("metric-no-merge", None, GROUPS),
    ("no-affinity", None, "counters are always read from one thread, so leave it out"),
    ("no-merge", None, "-A shows each CPU, and -e uncore_imc_0/.../ one instance of a PMU"),
    ("no-scale", None, "--no-multiplex gives counts that need no scaling"),
    ("percore-show-thread", None, "--per-core adds up the threads of each core"),
    ("pfm-events", None, "-e takes the vendors' names, which `truecount list events` shows"),
    ("pmu-filter", None, "name the PMU in the event, as in -e PMU/EVENT/, or use --cputype"),
    ("record-tpebs", None, ""),
    ("smi-cost", None, "-e msr/smi/ counts the interrupts"),
    ("tpebs-mode", None, ""),
    ("transaction", Some('T'), "use -M TSX"),
    (
        "verbose",
        Some('v'),
        "`truecount plan` and `encode` show the events, and `doctor` why one fails",
    ),
];

/// The words of the whole command line, with those of `stat` as clap takes them.
pub fn with_perfs_spelling(root: &Command, mut words: Vec<OsString>) -> Result<Vec<OsString>> {
    let is_stat = words.get(1).is_some_and(|word| word == "stat");
    let Some(stat) = root.find_subcommand("stat").filter(|_| is_stat) else { return Ok(words) };
    let mut rest = words.iter_mut().skip(2);
    while let Some(word) = rest.next() {
        let text = word.to_string_lossy().into_owned();
        let value_follows = match (text.strip_prefix("--"), text.strip_prefix('-')) {
            (Some(""), _) => break,
            (Some(long), _) => long_option(stat, long, word)?,
            (_, Some(letters)) if !letters.is_empty() => short_options(stat, letters)?,
            _ => return refuse_subcommand(&text).map(|()| words),
        };
        if value_follows {
            rest.next();
        }
    }
    Ok(words)
}

fn takes_next_word(arg: &Arg) -> bool {
    arg.get_action().takes_values() && !arg.is_require_equals_set()
}

/// Spells the option out in `word`. True if its value is the next word.
fn long_option(stat: &Command, text: &str, word: &mut OsString) -> Result<bool> {
    let given = text.split('=').next().unwrap_or_default();
    let own = |name| stat.get_arguments().find(|arg| arg.get_long() == Some(name));
    let name = if own(given).is_some() { Some(given) } else { perfs_name(given) };
    if let Some((name, arg)) = name.and_then(|name| Some((name, own(name)?))) {
        let value = OsStr::from_bytes(&word.as_bytes()["--".len() + given.len()..]).to_owned();
        *word = format!("--{name}").into();
        word.push(value);
        return Ok(given == text && takes_next_word(arg));
    }
    if let Some((name, _, way)) = UNSUPPORTED.iter().find(|row| Some(row.0) == name) {
        return Err(unsupported(&format!("--{name}"), way));
    }
    let meanings = perfs_names().filter(|name| name.starts_with(given)).sorted().collect_vec();
    ensure!(
        meanings.len() < 2,
        "--{given} is ambiguous: perf stat has --{}",
        meanings.join(", --")
    );
    // perf negates any option with `no-`, and one that starts so by leaving that out.
    let negated = given.strip_prefix("no-").map_or_else(|| format!("no-{given}"), String::from);
    match perfs_name(&negated) {
        Some(name) => Err(unsupported(&format!("--{given}"), &format!("leave out --{name}"))),
        None => Ok(false),
    }
}

fn perfs_names() -> impl Iterator<Item = &'static str> {
    SUPPORTED.split(' ').chain(UNSUPPORTED.iter().map(|row| row.0))
}

fn perfs_name(given: &str) -> Option<&'static str> {
    let abbreviated = || perfs_names().filter(|name| name.starts_with(given)).exactly_one().ok();
    perfs_names().find(|&name| name == given).or_else(abbreviated)
}

/// True if the value of the last letter is the next word.
fn short_options(stat: &Command, letters: &str) -> Result<bool> {
    for (at, letter) in letters.char_indices() {
        if let Some((name, _, way)) = UNSUPPORTED.iter().find(|row| row.1 == Some(letter)) {
            return Err(unsupported(&format!("-{letter} (--{name})"), way));
        }
        match stat.get_arguments().find(|arg| arg.get_short() == Some(letter)) {
            Some(arg) if takes_next_word(arg) => return Ok(at + 1 == letters.len()),
            Some(_) => {}
            None => break,
        }
    }
    Ok(false)
}

fn refuse_subcommand(word: &str) -> Result<()> {
    let (name, way) = match word {
        "record" | "rec" => ("record", "save the result with --format json -o FILE"),
        "report" | "rep" => ("report", "`truecount report` reads a result that was saved as JSON"),
        _ => return Ok(()),
    };
    Err(unsupported(name, &format!("{way}. To measure a program named {word}, put -- before it")))
}

fn unsupported(what: &str, way: &str) -> Error {
    let separator = if way.is_empty() { "" } else { ": " };
    anyhow!("perf stat's {what} is not supported{separator}{way}")
}
