//! `cargo xtask bench`: what evaluation costs, as ratios from one run, beside the figures that
//! are counted in bytes and instructions.

use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::{Map, Value};
use xshell::cmd;

use crate::{bench_papi, size, tools};

#[derive(Clone, Copy)]
enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

/// Ten times the work should take about ten times as long.
const LINEAR: Bound = Bound::AtMost(12.0);

const RATIOS: [(&str, Bound); 8] = [
    ("interpreted_over_native", Bound::AtMost(2.1)),
    ("fasteval_over_interpreted", Bound::AtLeast(8.0)),
    ("batch_over_native", Bound::AtMost(0.7)),
    ("generated_over_handwritten", Bound::AtMost(1.05)),
    ("compile_over_native", Bound::AtMost(1500.0)),
    ("compile_growth", LINEAR),
    ("evaluate_growth", LINEAR),
    ("batch_growth", LINEAR),
];

/// Measures what compiling and evaluating metrics and reading counters cost
///
/// The bounds are for TRUECOUNT_BENCH_CATALOG=linux/tools/perf/pmu-events/arch/x86/sapphirerapids.
/// Without that variable the built-in metrics are measured.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How to print the figures
    #[arg(long, default_value = "table", value_parser = ["table", "json"])]
    format: String,
    /// Leave out the figures that need an emulator: the sizes, and Meter beside PAPI
    #[arg(long)]
    no_sizes: bool,
    /// Leave out the figures that are timed
    #[arg(long, conflicts_with = "no_sizes")]
    no_times: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut figures = if args.no_times { Map::new() } else { timed()? };
    if !args.no_sizes {
        figures
            .extend(size::measure()?.into_iter().map(|(key, figure)| (key.into(), figure.into())));
        let read = bench_papi::measure()?;
        let keys = bench_papi::KEYS.map(String::from);
        figures.extend(keys.into_iter().zip([read.meter, read.papi].map(Value::from)));
        figures.insert(bench_papi::BOUND.0.into(), read.ratio().into());
    }
    match args.format.as_str() {
        "json" => println!("{}", Value::Object(figures)),
        _ => print_table(&figures),
    }
    Ok(ExitCode::SUCCESS)
}

fn timed() -> Result<Map<String, Value>> {
    let sh = tools::shell()?;
    let ratios = cmd!(sh, "cargo run --quiet --release --package truecount-benches --bin ratios");
    serde_json::from_str(&ratios.quiet().read()?).context("the benchmark printed no figures")
}

fn print_times(figures: &Map<String, Value>, catalog: Option<&str>) {
    let (metrics, counts) = (&figures["metrics"], &figures["counts"]);
    println!(
        "{metrics} metrics on {counts} counts, from {}\n",
        catalog.unwrap_or("the built-in set")
    );
    for (case, time) in figures["nanoseconds"].as_object().into_iter().flatten() {
        println!("{case:<27} {:>11.1} ns", time.as_f64().unwrap_or(f64::NAN));
    }
    println!();
}

fn print_table(figures: &Map<String, Value>) {
    let catalog = figures.get("catalog").and_then(Value::as_str);
    if figures.contains_key("nanoseconds") {
        print_times(figures, catalog);
    }
    // With only a few metrics the fixed costs dominate, so the bounds do not apply.
    let ratios = RATIOS.map(|(key, bound)| (key, catalog.and(Some(bound)), 2));
    let sizes = size::BOUNDS.map(|(key, most)| (key, Some(Bound::AtMost(most as f64)), 0));
    let reads = bench_papi::KEYS.map(|key| (key, None, 0));
    let (key, most) = bench_papi::BOUND;
    let over_papi = [(key, Some(Bound::AtMost(most)), 2)];
    for (key, bound, decimals) in ratios.into_iter().chain(sizes).chain(reads).chain(over_papi) {
        let Some(figure) = figures.get(key).and_then(Value::as_f64) else { continue };
        let verdict = match bound {
            Some(Bound::AtMost(most)) if figure <= most => format!("at most {most}"),
            Some(Bound::AtMost(most)) => format!("OVER {most}"),
            Some(Bound::AtLeast(least)) if figure >= least => format!("at least {least}"),
            Some(Bound::AtLeast(least)) => format!("UNDER {least}"),
            None => String::new(),
        };
        println!("{}", format!("{key:<27} {figure:>11.decimals$}  {verdict}").trim_end());
    }
}
