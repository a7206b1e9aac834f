//! `truecount list`: looks up events, metrics, checks, workloads and CPUs.

mod search;

use std::collections::HashSet;

use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use truecount_core::catalog::{ArmCore, Catalog};
use truecount_core::event::{CorePmu, Spec};
use truecount_import::Sources;
use truecount_import::store::Wanted;
use truecount_linux::{Machine, Resolver};
use truecount_workloads::{Check, KnownWorkload};
use wildmatch::WildMatch;

use self::search::FoundMetric;
use crate::arm_rows;
use crate::event_row::{EventRow, cell, from_sysfs, hex};
use crate::output::{ListingArgs, Table};
use crate::sources::CatalogArgs;
use crate::status::Status;

/// Look up events, metrics, checks, workloads or CPUs
#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to list
    #[arg(value_enum, ignore_case = true)]
    subject: Subject,
    /// Part of a name, a metric's group or a description, in any case; * and ? are wildcards
    pattern: Option<String>,
    #[command(flatten)]
    catalogs: CatalogArgs,
    #[command(flatten)]
    output: ListingArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Subject {
    Events,
    Metrics,
    Checks,
    Workloads,
    Cpus,
}

pub fn run(args: Args) -> Result<Status> {
    let text = args.pattern.as_deref().unwrap_or_default();
    let pattern = WildMatch::new_case_insensitive(&format!("*{text}*"));
    let machine = Machine::this();
    let (json, table) = match args.subject {
        Subject::Events => {
            let (sources, added) = args.catalogs.load_each(Some(&machine))?;
            let live = args.catalogs.cpu.is_none().then_some(&machine);
            let unloaded = unloaded_events(&sources, live);
            let found = search::events(&pattern, text, &sources, &unloaded, &added);
            let rows = found.iter().map(|event| event.row(&sources));
            let table = event_table(rows.clone(), !added.is_empty());
            args.output.print(&Listing("events", rows), &table)?;
            return Ok(Status::Done);
        }
        Subject::Metrics => {
            let (sources, added) = args.catalogs.load_each(Some(&machine))?;
            let found = search::metrics(&pattern, text, &sources, &added);
            let listing = Listing("metrics", found.iter().map(metric_json));
            args.output.print(&listing, &metric_table(&found, !added.is_empty()))?;
            return Ok(Status::Done);
        }
        Subject::Checks => checks(&pattern),
        Subject::Workloads => workloads(&pattern),
        Subject::Cpus => cpus(&pattern),
    };
    // These subjects need no catalog, but a wrong --cpu or --catalog is still refused.
    args.catalogs.load(Some(&machine), &Wanted::default())?;
    args.output.print(&json, &table)?;
    Ok(Status::Done)
}

/// A key and its list. Each item is made as it is written, since a catalog may have a million.
struct Listing<I>(&'static str, I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Listing<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(self.0, Items(self.1.clone()))])
    }
}

struct Items<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Items<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// The built-in events that the files do not replace, then those of this machine's other PMUs.
fn unloaded_events(sources: &Sources, live: Option<&Machine>) -> Vec<EventRow> {
    let (library, mut rows) = (sources.library(), Vec::new());
    let mut seen = HashSet::new();
    let live_arm = live.filter(|machine| arm_rows::apply(machine, sources));
    if let Some(machine) = live_arm {
        rows = arm_rows::all(machine, sources);
        rows.retain(|row| library.core_event(&row.name, CorePmu::Cpu).is_none());
    }
    for core in sources.cores().iter().filter(|_| live_arm.is_none()) {
        let built_in = core.events().map(|(name, event)| EventRow::on_core(name, &event, core));
        rows.extend(built_in.filter(|row| {
            library.core_event(&row.name, core.pmu()).is_none()
                && seen.insert((row.name.clone(), row.pmu.clone()))
        }));
    }
    if let Some(machine) = live {
        for pmu in machine.pmus().filter(|pmu| !pmu.is_core()) {
            for text in pmu.events().iter().map(|name| format!("{}/{name}/", pmu.name())) {
                let spec = Spec::parse(&text).ok();
                let found =
                    spec.and_then(|spec| from_sysfs(&spec, Resolver::new(machine, sources)).ok());
                rows.extend(found.unwrap_or_default());
            }
        }
    }
    rows
}

/// A row's cells, with that of its added catalog before the last if the table has such a column.
fn with_catalog<T>(cells: impl IntoIterator<Item = T>, catalog: Option<T>) -> Vec<T> {
    let mut cells = Vec::from_iter(cells);
    let last = cells.pop();
    cells.extend(catalog.into_iter().chain(last));
    cells
}

fn event_table(rows: impl Iterator<Item = EventRow>, has_added: bool) -> Table {
    let headings = ["event", "pmu", "type", "config", "config1", "errata", "description"];
    let mut table = Table::new(&with_catalog(headings, has_added.then_some("catalog")));
    for row in rows {
        let cells = [
            row.name.clone(),
            row.pmu.clone(),
            cell(row.kind),
            cell(row.config.as_ref().or(row.terms.as_ref())),
            cell(row.config1.as_ref()),
            row.errata_cell(),
            first_sentence(row.description.as_deref().unwrap_or("")).into(),
        ];
        table.row(with_catalog(cells, has_added.then(|| cell(row.catalog))));
    }
    table
}

fn first_sentence(text: &str) -> &str {
    text.split_once(". ").map_or(text, |(first, _)| first)
}

fn metric_table(metrics: &[FoundMetric<'_>], has_added: bool) -> Table {
    let headings = ["metric", "pmu", "unit", "groups", "about"];
    let mut table = Table::new(&with_catalog(headings, has_added.then_some("catalog")));
    for FoundMetric { metric, catalog } in metrics {
        let groups = Vec::from_iter(metric.groups()).join(",");
        let about =
            if metric.title.is_empty() { first_sentence(metric.description) } else { metric.title };
        let cells = [metric.name, metric.pmu, metric.scale_and_unit().1, &groups, about];
        table.row(with_catalog(cells, has_added.then_some(catalog.unwrap_or("-"))));
    }
    table
}

fn metric_json(FoundMetric { metric, catalog }: &FoundMetric<'_>) -> Value {
    let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let (scale, unit) = metric.scale_and_unit();
    json!({
        "name": metric.name,
        "pmu": given(metric.pmu),
        "formula": metric.formula,
        "threshold": given(metric.threshold),
        "scale": scale,
        "unit": unit,
        "groups": Vec::from_iter(metric.groups()),
        "title": given(metric.title),
        "description": given(metric.description),
        "parent": given(metric.parent),
        "plot_group": given(metric.plot_group),
        "sample_next": metric.sample_next.split_terminator(';').collect::<Vec<_>>(),
        "server": metric.server,
        "catalog": catalog,
    })
}

fn checks(pattern: &WildMatch) -> (Value, Table) {
    let mut table = Table::new(&["check", "runs on", "needs a PMU", "about"]);
    let mut items = Vec::new();
    for check in Check::BUILT_IN.iter().filter(|check| pattern.matches(check.name())) {
        let places = [(check.runs_hosted(), "linux"), (check.runs_on_bare_metal(), "bare-metal")];
        let places: Vec<_> =
            places.iter().filter(|(runs, _)| *runs).map(|(_, place)| *place).collect();
        let needs_pmu = if check.is_hardware() { "yes" } else { "no" };
        table.row([check.name(), &places.join(","), needs_pmu, check.description()]);
        items.push(json!({
            "name": check.name(),
            "runs_on": places,
            "hardware": check.is_hardware(),
            "description": check.description(),
        }));
    }
    (json!({ "checks": items }), table)
}

fn workloads(pattern: &WildMatch) -> (Value, Table) {
    let (mut table, mut items) = (Table::new(&["workload", "one operation"]), Vec::new());
    for workload in KnownWorkload::ALL.iter().filter(|workload| pattern.matches(workload.name())) {
        table.row([workload.name(), workload.operation()]);
        items.push(json!({"name": workload.name(), "operation": workload.operation()}));
    }
    (json!({ "workloads": items }), table)
}

fn cpus(pattern: &WildMatch) -> (Value, Table) {
    let mut table = Table::new(&["catalog", "pmu", "design", "general", "fixed", "events"]);
    let mut items = Vec::new();
    for name in Catalog::names().chain(ArmCore::names()).filter(|name| pattern.matches(name)) {
        for core in Catalog::named(name).chain(Catalog::arm(name)) {
            let design = cell(core.microarch().map(|design| format!("{design:?}")));
            let (general, fixed) = (core.counters().general_mask(), core.counters().fixed_mask());
            let events = core.events().count();
            let numbers =
                [general.count_ones(), fixed.count_ones(), events as u32].map(|n| n.to_string());
            table.row(
                [name.into(), core.pmu().to_string(), design.clone()].into_iter().chain(numbers),
            );
            items.push(json!({
                "catalog": name,
                "pmu": core.pmu().name(),
                "design": design,
                "general_mask": hex(general.into()),
                "fixed_mask": hex(fixed.into()),
                "events": events,
            }));
        }
    }
    (json!({ "cpus": items }), table)
}
