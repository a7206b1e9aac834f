//! `Meter` beside Debian's PAPI. The model counts instructions exactly, so the bound is no race.

use anyhow::ensure;

use super::Case;
use crate::bench_papi;

pub fn cases() -> Vec<Case> {
    let case =
        Case::new("skylake on 6.12: Meter's read is within its bound against PAPI_read", || {
            let (read, (key, most)) = (bench_papi::measure()?, bench_papi::BOUND);
            ensure!(read.ratio() <= most, "{key} is {:.3}, over {most}: {read:?}", read.ratio());
            Ok(())
        });
    vec![case.takes_seconds(60)]
}
