//! `truecount catalog list`.

use anyhow::Result;
use serde_json::json;
use truecount_import::store::{Scope, Store};
use truecount_linux::Machine;

use crate::output::{ListingArgs, Table};
use crate::provenance;
use crate::sources::has_mixed_arm_cores;
use crate::status::{Status, say};

/// A damaged catalog is named on standard error, and gives status 2 after the others are listed.
pub fn run(output: &ListingArgs) -> Result<Status> {
    let (store, machine) = (Store::open(), Machine::this());
    let cpu = machine.identity().filter(|_| !has_mixed_arm_cores(&machine));
    let mut table = Table::new(&["name", "for", "this machine", "added", "revision", "source"]);
    let mut damage = Vec::from_iter(store.unreadable().iter().map(ToString::to_string));
    let mut items = Vec::new();
    for catalog in store.catalogs() {
        let manifest = &catalog.manifest;
        let covers = catalog.covers(cpu.as_deref());
        let covers = covers.inspect_err(|error| damage.push(error.to_string())).ok();
        let processors = match &manifest.scope {
            Scope::Only(cpus) => cpus.join(","),
            Scope::Any => "any processor".into(),
            _ => "the processors that it lists".into(),
        };
        let here = covers.map_or("damaged", |covers| if covers { "yes" } else { "no" });
        let revision = manifest.commit.as_ref().or(manifest.perf_version.as_ref());
        let revision = revision.map_or("-".into(), |_| provenance::revision(manifest));
        table.row([&catalog.name, &processors, here, &manifest.added, &revision, &manifest.source]);
        items.push(json!({
            "name": catalog.name,
            "source": manifest.source,
            "commit": manifest.commit,
            "perf_version": manifest.perf_version,
            "added": manifest.added,
            "scope": manifest.scope,
            "for_this_machine": covers,
            "bytes": manifest.files.values().copied().fold(0, u64::saturating_add),
            "path": catalog.path.display().to_string(),
        }));
    }
    drop(store);
    if items.is_empty() && damage.is_empty() {
        table = Table::new(&[]);
        table
            .line("No catalog has been added: `truecount catalog --help` gives the vendors' URLs.");
    }
    let folder = Store::location().map(|folder| folder.display().to_string());
    output.print(&json!({"store": folder, "catalogs": items, "damaged": damage}), &table)?;
    match damage.pop() {
        Some(last) => {
            damage.iter().for_each(say);
            Err(anyhow::anyhow!(last))
        }
        None => Ok(Status::Done),
    }
}
