//! The options of `perf stat` that need a PMU or a newer perf, with both tools in one guest.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::super::within;
use super::{Boot, Case, HYBRID, guest, named, perf};
use crate::guest::KernelVersion;

/// Metrics by their headings.
type Metrics = BTreeMap<String, f64>;

/// In percentage points. The PMU gives each share in steps of 1/255, a metric of level 2 may be the
/// difference of two, and perf rounds to one decimal.
const TOP_DOWN_TOLERANCE: f64 = 2.0 * 100.0 / 255.0 + 0.05;

/// Exact counts are of `workload`: perf adds to the environment, which other programs read.
pub fn cases() -> Vec<Case> {
    let [server, hybrid] = ["sapphirerapids", HYBRID].map(|cpu| {
        Boot::new(90, move || {
            let mut guest = guest(&named(cpu), KernelVersion::Stable)?;
            perf::equip(&mut guest).map(|()| guest)
        })
    });
    let mut cases = vec![
        beside_perf(&server, "-x ';' --topdown -D 20", "workload", |perfs, ours| {
            let (perfs, ours) = (metric_columns(perfs)?, metric_columns(ours)?);
            ensure!(ours.len() == 4 && ours.keys().eq(perfs.keys()), "the headings differ");
            top_down_agrees(&perfs, &ours)
        }),
        beside_perf(&server, "-j --topdown --td-level 2 -D 20", "workload", |perfs, ours| {
            let (perfs, ours) = (metric_object(perfs)?, metric_object(ours)?);
            ensure!(ours.len() == 12 && perfs.len() >= 8, "level 2 is not all there");
            top_down_agrees(&perfs, &ours)
        }),
        beside_perf(&server, "--topdown --td-level 0", "true", |perfs, ours| {
            let headings = |text: &str| {
                let line = text.lines().find(|line| line.contains("tma_")).unwrap_or_default();
                let mut words = Vec::from_iter(line.split_whitespace().map(String::from));
                words.sort();
                words
            };
            ensure!(headings(ours).len() == 8 && headings(ours) == headings(perfs));
            Ok(())
        }),
        beside_perf(
            &server,
            "-x ';' --all-user -e instructions,branches",
            "workload",
            counts_agree(0.001),
        ),
        // Each byte takes two system calls, which far outweigh each tool's own exec.
        beside_perf(
            &server,
            "-x ';' --all-kernel -e instructions,branches",
            "dd if=/dev/zero of=/dev/null bs=1 count=30000 2>/dev/null",
            counts_agree(0.05),
        ),
        beside_perf(
            &server,
            "-x ';' --metric-only -M tma_retiring -a --per-core -I 50 --interval-count 1 --summary",
            "sleep 0.2",
            same_forms,
        ),
        beside_perf(&server, "-x ';' -a --per-thread -e instructions", "true", |perfs, ours| {
            // Each tool runs while it counts, and so is among the threads.
            let own = |text: &str, name| forms(text).into_iter().find(|row| row.starts_with(name));
            let expected = own(perfs, "perf-").context("perf does not show itself")?;
            ensure!(own(ours, "truecount-") == Some(expected.replace("perf", "truecount")));
            ensure!(!ours.contains("<not"), "a thread that slept is shown");
            Ok(())
        }),
    ];
    for (cpu, core_type) in [(0, "core"), (1, "atom")] {
        let options = format!("-x ';' --cputype {core_type} -e instructions:u,branches:u");
        // The command starts on its CPU, so that all of it runs there.
        let script = format!("taskset -pc {cpu} $$ >/dev/null; {}", script(&options, "workload"));
        cases.push(case(&hybrid, &options, script, counts_agree(0.001)));
    }
    cases.push(beside_perf(
        &hybrid,
        "-x ';' --cputype atom --topdown -a",
        "true",
        |perfs, ours| {
            let ours = metric_columns(ours)?.into_keys().map(|it| it.replace(" [cpu_atom]", ""));
            ensure!(ours.eq(metric_columns(perfs)?.into_keys()), "the headings differ");
            Ok(())
        },
    ));
    for scope in ["--per-cache", "--per-cache=L1", "--per-cluster"] {
        let options = format!("-x ';' -a {scope} -e cpu-clock,page-faults");
        cases.push(beside_perf(&hybrid, &options, "true", |perfs, ours| {
            let scopes =
                |text| Vec::from_iter(rows(text).into_iter().map(|row| row[..2].join(";")));
            ensure!(scopes(ours) == scopes(perfs), "the scopes differ");
            same_forms(perfs, ours)
        }));
    }
    cases
}

fn script(options: &str, command: &str) -> String {
    format!(
        "sysctl -qw kernel.nmi_watchdog=0
        perf stat --log-fd 1 {options} {command}; echo =; truecount stat --log-fd 1 {options} {command}"
    )
}

/// Gives `check` perf's result and truecount's.
fn beside_perf(
    boot: &Boot,
    options: &str,
    command: &str,
    check: impl FnOnce(&str, &str) -> Result<()> + Send + 'static,
) -> Case {
    case(boot, options, script(options, command), check)
}

fn case(
    boot: &Boot,
    options: &str,
    script: String,
    check: impl FnOnce(&str, &str) -> Result<()> + Send + 'static,
) -> Case {
    boot.case(format!("perf's options: stat {options} agrees with perf"), script, |printed| {
        ensure!(printed.status == 0, "truecount failed");
        let (perfs, ours) = printed.stdout.split_once("=\n").context("a result is missing")?;
        check(perfs, ours)
    })
}

fn rows(text: &str) -> Vec<Vec<&str>> {
    text.lines().filter(|line| line.contains(';')).map(|line| line.split(';').collect()).collect()
}

/// Each row with every number as a 9.
fn forms(text: &str) -> Vec<String> {
    let form = |row: Vec<&str>| {
        let mut marks = Vec::from_iter(row.join(";").chars());
        marks.iter_mut().filter(|it| it.is_ascii_digit() || **it == '.').for_each(|it| *it = '9');
        marks.dedup_by(|a, b| (*a, *b) == ('9', '9'));
        String::from_iter(marks)
    };
    rows(text).into_iter().map(form).collect()
}

fn same_forms(perfs: &str, ours: &str) -> Result<()> {
    ensure!(!forms(ours).is_empty() && forms(ours) == forms(perfs), "the rows differ");
    Ok(())
}

fn counts_agree(tolerance: f64) -> impl FnOnce(&str, &str) -> Result<()> + Send + 'static {
    move |perfs, ours| {
        same_forms(perfs, ours)?;
        let mut pairs = rows(perfs).into_iter().zip(rows(ours));
        pairs.try_for_each(|(perfs, ours)| within(tolerance, ours[0].parse()?, perfs[0].parse()?))
    }
}

/// The headings and values of `-x ';' --metric-only`. An undefined value is not a number.
fn metric_columns(text: &str) -> Result<Metrics> {
    let [headings, values] = &rows(text)[..] else { anyhow::bail!("there are not two rows") };
    let columns = headings.iter().zip(values).filter(|(heading, _)| !heading.is_empty());
    Ok(columns.map(|(name, value)| (name.to_string(), value.parse().unwrap_or(f64::NAN))).collect())
}

fn metric_object(text: &str) -> Result<Metrics> {
    let object: BTreeMap<String, String> = serde_json::from_str(text)?;
    object.into_iter().map(|(heading, value)| Ok((heading, value.parse()?))).collect()
}

fn top_down_agrees(perfs: &Metrics, ours: &Metrics) -> Result<()> {
    for (heading, expected) in perfs {
        let seen = ours.get(heading).with_context(|| format!("`{heading}` is missing"))?;
        ensure!(
            (seen - expected).abs() <= TOP_DOWN_TOLERANCE,
            "{heading} is {seen}, not {expected}"
        );
    }
    Ok(())
}
