//! `truecount encode`: what an event's spec stands for.

use anyhow::Result;
use truecount_core::event::{Event, Spec};
use truecount_import::Sources;
use truecount_import::store::Wanted;
use truecount_linux::{Machine, Resolver};

use crate::arm_rows;
use crate::event_row::{EventRow, Events, cell, from_sysfs};
use crate::output::{ListingArgs, Table};
use crate::sources::{CatalogArgs, advise};
use crate::status::Status;

/// Show events' perf_event attributes, PERFEVTSEL values and allowed counters
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Events, as perf's -e takes them
    #[arg(required = true)]
    events: Vec<String>,
    #[command(flatten)]
    catalogs: CatalogArgs,
    #[command(flatten)]
    output: ListingArgs,
}

pub fn run(args: Args) -> Result<Status> {
    let machine = Machine::this();
    let sources = args.catalogs.load(Some(&machine), &Wanted::default().events(&args.events))?;
    let live = args.catalogs.cpu.is_none().then_some(&machine);

    let mut rows = Vec::new();
    for list in &args.events {
        for spec in Spec::parse_list(list) {
            let spec = spec.map_err(|error| advise(&sources, sources.explain(list, error)))?;
            rows.extend(encodings(&spec, list, &sources, live)?);
        }
    }
    args.output.print(&Events { events: &rows }, &table(&rows))?;
    Ok(Status::Done)
}

/// One row for each core type, or each other PMU, that has the event.
fn encodings(
    spec: &Spec<'_>,
    list: &str,
    sources: &Sources,
    live: Option<&Machine>,
) -> Result<Vec<EventRow>> {
    if let Some(machine) = live.filter(|machine| arm_rows::apply(machine, sources)) {
        match arm_rows::of_spec(spec, Resolver::new(machine, sources), sources) {
            Ok(rows) if rows.is_empty() => {}
            Err(truecount_linux::Error::Event(error)) => {
                return Err(advise(sources, sources.explain(list, error)));
            }
            rows => return Ok(rows?),
        }
    }
    let error = match sources.resolve(spec) {
        Ok(events) => {
            let row = |event: &Event| {
                let core = sources.core(event.pmu);
                let errata = sources.errata(core, spec.text());
                EventRow { errata, ..EventRow::on_core(spec, event, core) }
            };
            return Ok(events.iter().map(row).collect());
        }
        Err(error) => error,
    };
    let uncore = sources.library().events_named(spec.text()).filter(|e| e.core_event().is_none());
    let mut rows: Vec<_> =
        uncore.map(|event| EventRow::loaded(event, &sources.cores()[0])).collect();
    if let Some(machine) = live.filter(|_| rows.is_empty()) {
        match from_sysfs(spec, Resolver::new(machine, sources)) {
            // A name that the core lacks resolves to no code, and the catalogs say why.
            Ok(_) if error.is_unsupported() => {}
            Ok(found) => rows = found,
            // The catalogs' message has the nearest names.
            Err(truecount_linux::Error::Event(_)) => {}
            Err(other) => return Err(other.into()),
        }
    }
    if rows.is_empty() { Err(advise(sources, sources.explain(list, error))) } else { Ok(rows) }
}

fn table(rows: &[EventRow]) -> Table {
    let mut table = Table::new(&[
        "event",
        "pmu",
        "type",
        "config",
        "config1",
        "rings",
        "precise",
        "PERFEVTSEL",
        "extra MSR",
        "errata",
        "counters",
    ]);
    for row in rows {
        let rings = match (row.exclude_user, row.exclude_kernel) {
            (false, false) => "user,kernel",
            (false, true) => "user",
            (true, false) => "kernel",
            (true, true) => "neither",
        };
        table.row([
            row.name.clone(),
            row.pmu.clone(),
            cell(row.kind),
            cell(row.config.as_ref().or(row.terms.as_ref())),
            cell(row.config1.as_ref()),
            rings.into(),
            row.precise_ip.to_string(),
            cell(row.perfevtsel.as_ref()),
            cell(row.extra_msr.as_ref()),
            row.errata_cell(),
            row.counters_cell(),
        ]);
    }
    table
}
