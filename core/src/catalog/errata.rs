//! The errata that vendors list beside their events.
//!
//! They are apart from the event tables, so that only a program that asks for them links them.
//! After a comment, the generated list has a line `CATALOG PMU EVENT ERRATA` for each such event.

use super::Catalog;
use crate::event::{Event, Spec};

const LIST: &str = include_str!("tables/errata.txt");
const ARM_LIST: &str = include_str!("tables/arm64/errata.txt");

impl Catalog {
    /// The numbers of the errata that the vendor lists for an event spec.
    ///
    /// A vendor's name has its own, with any modifiers and terms. Any other spec has those of the
    /// listed events with its code, unless one of those has none.
    ///
    /// ```
    /// use truecount_core::catalog::Catalog;
    ///
    /// # #[cfg(feature = "haswell")] {
    /// let haswell = Catalog::named("haswell").next().unwrap();
    /// assert!(haswell.errata("mem_uops_retired.all_loads:u").eq(["HSD29", "HSM30"]));
    /// assert!(haswell.errata("r81d0").eq(["HSD29", "HSM30"]));
    /// assert_eq!(haswell.errata("branches").count(), 0);
    /// # }
    /// ```
    pub fn errata(&self, spec: &str) -> impl Iterator<Item = &'static str> + Clone + use<> {
        let listed = Spec::parse(spec).ok().filter(|_| self.with_errata().next().is_some());
        listed.and_then(|spec| self.errata_of(&spec)).into_iter().flat_map(|list| list.split(','))
    }

    fn errata_of(&self, spec: &Spec<'_>) -> Option<&'static str> {
        let of_name = |name: &str| {
            let mut flawed = self.with_errata();
            flawed.find(|(listed, _)| listed.eq_ignore_ascii_case(name)).map(|(_, errata)| errata)
        };
        let mut names = spec.terms().map(|term| term.name).chain([spec.head()]);
        if let Some(name) = names.find(|name| self.table.find(name).is_some()) {
            return of_name(name);
        }
        let code = |event: &Event| self.canonical(event).code;
        let wanted = code(&self.resolve(spec, &|_| None).ok()?);
        let alike = self
            .table
            .entries()
            .filter(|(_, row)| row.event().is_some_and(|it| code(&it) == wanted));
        alike.map(|(name, _)| of_name(name.as_str())).reduce(|first, next| next.and(first))?
    }

    /// This core's events that have errata, each with their numbers.
    fn with_errata(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let (catalog, pmu) = (self.name(), self.pmu().name());
        let list = if self.arm_core().is_some() { ARM_LIST } else { LIST };
        list.lines().filter_map(move |line| {
            let rest = line.strip_prefix(catalog?)?.strip_prefix(' ')?;
            rest.strip_prefix(pmu)?.strip_prefix(' ')?.split_once(' ')
        })
    }
}
