//! Which core types of a hybrid CPU an event is meant for.

use truecount_core::event::{EventError, Spec};

/// The names of a CPU's core PMUs, such as `cpu_core` and `cpu_atom`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CoreTypes<'a>(pub Vec<&'a str>);

impl CoreTypes<'_> {
    /// The position of the core type that an event spec names, as `cpu_atom/cycles/` does.
    pub fn named_by(&self, spec: &str) -> Option<usize> {
        self.position(spec.split_once('/')?.0)
    }

    /// The position of the core type that the spec names, or else of that of the metric that uses it.
    pub fn meant_by(&self, spec: &str, metric_pmu: &str) -> Option<usize> {
        self.named_by(spec).or(self.position(metric_pmu))
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|known| known.eq_ignore_ascii_case(name))
    }

    /// Calls `resolve` for the core type that is [meant](Self::meant_by), or else for each. Equal
    /// results count once. It fails only if every call does.
    pub fn resolve<T: PartialEq>(
        &self,
        spec: &Spec<'_>,
        metric_pmu: &str,
        mut resolve: impl FnMut(usize) -> Result<T, EventError>,
    ) -> Result<Vec<T>, EventError> {
        let meant = self.meant_by(spec.text(), metric_pmu);
        let (mut found, mut errors) = (Vec::new(), Vec::new());
        for core in meant.map_or(0..self.0.len().max(1), |core| core..core + 1) {
            match resolve(core) {
                Ok(event) if found.contains(&event) => {}
                Ok(event) => found.push(event),
                Err(error) => errors.push(error),
            }
        }
        // Prefer an error in the terms to "unknown event" from another core type.
        let rank = |error: &EventError| (error.is_unsupported(), error.unknown_name().is_some());
        errors.into_iter().min_by_key(rank).filter(|_| found.is_empty()).map_or(Ok(found), Err)
    }
}
