//! Measures a rayon program as a whole, and by named regions:
//! `cargo run -p truecount-linux --example threads`.

use std::sync::LazyLock;

use rayon::prelude::*;
use truecount_linux::{Error, Meter, Regions, Request, Target};

static REGIONS: LazyLock<Regions> =
    LazyLock::new(|| request().regions().expect("the events and metrics are known"));

fn request() -> Request<'static> {
    let faults_per_ms = r"page\-faults / task\-clock * 1e6";
    Meter::builder().events("page-faults").formula("faults_per_ms", faults_per_ms)
}

fn fill_and_sum(byte: u8) -> u64 {
    let bytes = REGIONS.measure("fill", || vec![byte; 40 << 20]);
    let _sum = REGIONS.enter("sum");
    bytes.par_chunks(1 << 20).map(|chunk| REGIONS.measure("sum", || sum(chunk))).sum()
}

fn sum(bytes: &[u8]) -> u64 {
    bytes.iter().step_by(64).map(|&byte| u64::from(byte)).sum()
}

fn main() -> Result<(), Error> {
    let mut meter = request().target(Target::ThisProcess).open()?;
    let (_, region) = meter.measure(|| (1..=4).into_par_iter().map(fill_and_sum).sum::<u64>())?;
    println!("{region}\n\n{}", REGIONS.report());
    Ok(())
}
