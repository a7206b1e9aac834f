//! The events of this machine's Arm cores, for `list events` and `encode`. Only the kernel can say
//! which of a catalog's events each PMU has.

use itertools::Itertools;
use truecount_core::catalog::ArmCore;
use truecount_core::event::Code;
use truecount_linux::{Catalog, Error, Machine, ResolvedEvent, Resolver, Sources, Spec};

use crate::event_row::{EventRow, hex};

/// Whether the machine has a PMU, and `sources` are those of its Arm cores.
pub fn apply(machine: &Machine, sources: &Sources) -> bool {
    sources.cores()[0].arm_core().is_some() && machine.cores().next().is_some()
}

/// A row for each core type that knows the hardware event. One that lacks it gets no counters.
pub fn of_spec(
    spec: &Spec<'_>,
    resolver: Resolver<'_>,
    sources: &Sources,
) -> Result<Vec<EventRow>, Error> {
    let events = resolver.resolve(spec)?;
    let row = |event: &ResolvedEvent| {
        let catalog = resolver.catalog_of(event);
        let mut row = EventRow::on_core(spec, event.event(), catalog);
        // The kernel may have generic events that the core's own list leaves out.
        if let (None, Some(all)) = (&row.counters, Catalog::arm(ArmCore::ARCHITECTURE)) {
            row = EventRow::on_core(spec, event.event(), &all);
        }
        row.errata = sources.errata(catalog, spec.text());
        row.pmu = event.core_type().map_or(row.pmu, String::from);
        if let Some((kind, config)) = event.attributes().next() {
            (row.kind, row.config) = (Some(kind), Some(hex(config[0])));
        }
        if event.absence().is_some() {
            (row.counters, row.why) = (None, Some("the kernel does not list it".into()));
        }
        row
    };
    Ok(events.iter().filter(|event| event.event().is_hardware()).map(row).collect())
}

/// The kernel's own events, then each hardware event that some core type has.
pub fn all(machine: &Machine, sources: &Sources) -> Vec<EventRow> {
    let resolver = Resolver::new(machine, sources);
    let of_kernel = Catalog::PORTABLE.events().filter(|(_, event)| !event.is_hardware());
    let mut rows = Vec::from_iter(of_kernel.map(|(name, event)| EventRow::new(name, &event)));
    let catalogs = sources.cores().iter().chain(machine.cores().filter_map(|it| it.arm_catalog()));
    let generic = Catalog::PORTABLE.events().filter(|(name, _)| !name.as_str().contains('.'));
    let own = catalogs.flat_map(Catalog::events).filter(|(_, it)| matches!(it.code, Code::Raw(_)));
    let mut names = Vec::from_iter(generic.chain(own).map(|(name, _)| name.to_string()));
    names.extend(machine.cores().flat_map(|pmu| pmu.events()).map(|name| name.to_uppercase()));
    for name in names.iter().unique() {
        let specs = Spec::parse(name).into_iter();
        let found = specs.flat_map(|spec| of_spec(&spec, resolver, sources)).flatten();
        rows.extend(found.filter(|row| row.counters.is_some()));
    }
    rows
}
