//! Loads vendors' event and metric files, and chooses and compiles metrics from them.
//!
//! | Step | Type |
//! |---|---|
//! | Read Linux's `pmu-events` JSON, Intel's `perfmon`, Arm's telemetry or `perf list -j` | [`Library`] |
//! | Lay those files over a CPU's built-in catalogs, and resolve event specs | [`Sources`] |
//! | Use the catalogs of `truecount catalog add` | [`Sources::with_added`], [`store`] |
//! | Choose metrics, as `-M`, `--expr` and `--set` do | [`MetricRequest`], [`Selection`] |
//! | Compile them for a machine, a recording or firmware | [`Environment`], [`MetricSet`] |
//! | Write them as Rust or C, perhaps from a `build.rs` | [`generate::Build`] |
//!
//! ```
//! use truecount_import::generate::Generator;
//! use truecount_import::{MetricRequest, Sources};
//!
//! // `Sources::new` also takes the paths of vendors' files.
//! let sources = Sources::built_in(Some("haswell"))?;
//! let request = MetricRequest::default().metrics("IPC").formula("CPI", "1 / IPC");
//! let tables = Generator::new(&sources, &request.select(&sources, &[])?).compile()?;
//! assert!(tables.program().slots().map(|slot| slot.name()).eq(["instructions", "cycles"]));
//! # Ok::<(), truecount_import::Error>(())
//! ```

mod compile;
mod core_types;
pub mod cpuid;
mod error;
mod event;
mod file;
pub mod generate;
mod json;
mod library;
mod metric;
mod mistake;
mod needs;
mod origin;
mod pattern;
mod perf_list;
mod perfmon;
mod record;
mod request;
mod selection;
mod sources;
mod standard;
pub mod store;
mod suggest;
mod telemetry;
mod tree;
mod uncore;

pub use compile::{CompiledMetric, Environment, MetricSet};
pub use core_types::CoreTypes;
pub use error::{Error, Omission};
pub use event::{Encoding, VendorEvent};
pub use library::Library;
pub use mistake::Mistake;
pub use origin::Origin;
pub use pattern::CpuPattern;
pub use request::MetricRequest;
pub use selection::Selection;
pub use sources::Sources;
pub use tree::Processors;
