//! Times the real command on large interval recordings, beside awk on the same files.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::tools;

const CPUS: u64 = 64;
const EVENTS: [&str; 8] = [
    "cpu-clock",
    "context-switches",
    "cpu-migrations",
    "page-faults",
    "cycles",
    "instructions",
    "branches",
    "branch-misses",
];
const MIN_MB_PER_SECOND: f64 = 50.0;
const MAX_MIB: f64 = 64.0;
/// The most CPU time that `eval` may take, as a multiple of awk's.
const MAX_OVER_AWK: f64 = 2.0;

/// Measures the speed and the memory of `eval` on large per-CPU interval recordings
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The size of each recording, in MB
    #[arg(long, default_value_t = 1000)]
    megabytes: u64,
    /// How often each command runs. Its least CPU time counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The perf formats to read
    #[arg(long, value_enum, value_delimiter = ',', default_value = "csv,text,json")]
    shapes: Vec<Shape>,
    /// The formats to write
    #[arg(long, value_delimiter = ',', default_value = "table,json,csv")]
    formats: Vec<String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Shape {
    Csv,
    Text,
    Json,
}

#[derive(Clone, Copy)]
struct Cost {
    elapsed: f64,
    cpu_seconds: f64,
    peak_mib: f64,
}

impl Cost {
    /// Keeps the least times, and the most memory.
    fn keep_best(&mut self, other: Self) {
        self.elapsed = self.elapsed.min(other.elapsed);
        self.cpu_seconds = self.cpu_seconds.min(other.cpu_seconds);
        self.peak_mib = self.peak_mib.max(other.peak_mib);
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    tools::need(&[("/usr/bin/time", "time")])?;
    let (sh, target_dir) = (tools::shell()?, tools::target_dir());
    cmd!(sh, "cargo build --quiet --release --package truecount").quiet().run()?;
    let truecount = target_dir.join("release/truecount");
    let recording = tools::cache("bench-recording")?.join("recording");
    let megabytes = args.megabytes as f64;
    let mut all_met = true;
    println!("reads  writes      MB/s  MB/CPU-s  peak MiB  CPU time / awk's");
    for shape in args.shapes {
        write_recording(&recording, shape, args.megabytes * 1_000_000)?;
        let sum_a_column = "{ sum += $3 } END { print sum }";
        let separator = if matches!(shape, Shape::Text) { " " } else { "," };
        let awk = || timed(&sh).args(["awk", "-F", separator, sum_a_column]).arg(&recording);
        let eval = |format| {
            timed(&sh).arg(&truecount).arg("eval").arg(&recording).arg("--format").arg(format)
        };
        // The commands alternate, so that a busy spell of the machine does not slow only one.
        let round = || -> Result<Vec<Cost>> {
            [awk()].into_iter().chain(args.formats.iter().map(eval)).map(cost).collect()
        };
        let mut best = round()?;
        for _ in 1..args.rounds {
            best.iter_mut().zip(round()?).for_each(|(best, cost)| best.keep_best(cost));
        }
        let awk_seconds = best[0].cpu_seconds;
        ensure!(awk_seconds >= 0.1, "awk ended too soon to be timed: give more --megabytes");
        for (format, &Cost { elapsed, cpu_seconds, peak_mib }) in
            args.formats.iter().zip(&best[1..])
        {
            let (speed, cpu_speed) = (megabytes / elapsed, megabytes / cpu_seconds);
            let (shape, ratio) = (format!("{shape:?}").to_lowercase(), cpu_seconds / awk_seconds);
            let is_met = speed >= MIN_MB_PER_SECOND && peak_mib < MAX_MIB && ratio <= MAX_OVER_AWK;
            let mark = if is_met { "" } else { "  NOT met" };
            println!(
                "{shape:<6} {format:<10} {speed:5.0} {cpu_speed:9.0} {peak_mib:9.1} {ratio:17.2}{mark}"
            );
            all_met &= is_met;
        }
    }
    sh.remove_path(recording)?;
    let verdict = if all_met { "met" } else { "NOT met" };
    println!(
        "The bound of {MAX_OVER_AWK} times awk's CPU time, at {MIN_MB_PER_SECOND} MB/s or more and \
         in under {MAX_MIB} MiB, is {verdict}."
    );
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn timed(sh: &Shell) -> Cmd<'_> {
    cmd!(sh, "/usr/bin/time --format '%e %U %S %M'")
}

fn cost(command: Cmd<'_>) -> Result<Cost> {
    let report = command.ignore_stdout().read_stderr()?;
    let figures = report.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>();
    let figures = figures.ok().and_then(|figures| <[f64; 4]>::try_from(figures).ok());
    let [elapsed, user, system, peak_kib] =
        figures.with_context(|| format!("unexpected: {report}"))?;
    Ok(Cost { elapsed, cpu_seconds: user + system, peak_mib: peak_kib / 1024.0 })
}

/// What `perf stat -a -A -I 1000` prints, with counts that differ from row to row.
fn write_recording(path: &Path, shape: Shape, bytes: u64) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let (mut written, mut second, mut noise) = (0, 0, 1_u64);
    while written < bytes {
        second += 1;
        for (event, cpu) in
            EVENTS.into_iter().flat_map(|event| (0..CPUS).map(move |cpu| (event, cpu)))
        {
            noise = noise.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let line = row(shape, &format!("{second}.000412345"), cpu, event, noise >> 32);
            file.write_all(line.as_bytes())?;
            written += line.len() as u64;
        }
    }
    Ok(file.flush()?)
}

fn row(shape: Shape, time: &str, cpu: u64, event: &str, noise: u64) -> String {
    let (value, unit) = match (event, shape) {
        ("cpu-clock", _) => (format!("999.{:02}", noise % 100), "msec"),
        // The counts vary, but do not contradict each other.
        (_, Shape::Text) => {
            let hundreds = match event {
                "branch-misses" => 1,
                "branches" => 2,
                _ => 3 + noise % 7,
            };
            (format!("{hundreds}{:02},{:03},{:03}", noise % 97, noise % 997, noise % 991), "")
        }
        ("cycles" | "instructions", _) => ((2_000_000_000 + noise).to_string(), ""),
        ("branches", _) => ((1_000_000_000 + noise / 5).to_string(), ""),
        _ => ((noise % 100_000).to_string(), ""),
    };
    match shape {
        Shape::Csv => {
            format!("{time:>16},CPU{cpu},{value},{unit},{event},1000412345,100.00,1.234,M/sec\n")
        }
        Shape::Text => {
            format!("{time:>16} CPU{cpu:<3} {value:>18} {unit:<4} {event:<32} #    1.234 M/sec\n")
        }
        Shape::Json => format!(
            "{{\"interval\" : {time}, \"cpu\" : \"{cpu}\", \"counter-value\" : \"{value}\", \
             \"unit\" : \"{unit}\", \"event\" : \"{event}\", \"event-runtime\" : 1000412345, \
             \"pcnt-running\" : 100.00, \"metric-value\" : \"1.234000\", \"metric-unit\" : \"M/sec\"}}\n"
        ),
    }
}
