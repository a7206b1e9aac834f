//! Benchmarks in any counter: `EVENT=instructions:u cargo run --release -p truecount-linux
//! --features criterion-0_8 --example criterion -- --bench`.

use criterion::Throughput;
use truecount_linux::EventMeasurement;

const BYTES: usize = 64 << 20;

fn main() -> Result<(), truecount_linux::Error> {
    let event = std::env::var("EVENT").unwrap_or("page-faults".to_owned());
    let mut criterion =
        EventMeasurement::new(&event)?.criterion().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("allocate");
    group.throughput(Throughput::Bytes(BYTES as u64));
    group.bench_function("filled", |bencher| bencher.iter(|| vec![1_u8; BYTES]));
    group.finish();
    Ok(())
}
