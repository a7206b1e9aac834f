//! Says which option would get more out of a recording.

use truecount_core::catalog::Catalog;
use truecount_core::event::Code;
use truecount_core::metric::Metric;
use truecount_import::Sources;
use truecount_results::evaluation::Recorded;
use truecount_results::{Absence, Sample};

use crate::sources::MetricArgs;
use crate::status::say;

/// Parts of the names that top-down's events have, in lower case.
const TOPDOWN: [&str; 5] = [
    "topdown-retiring",
    "topdown_retiring.",
    "idq_uops_not_delivered.core",
    "de_no_dispatch_per_slot.",
    "stall_slot",
];

/// Looks at the first samples, which have their metrics.
pub fn give(sources: &Sources, chosen: &MetricArgs, samples: &[Sample]) {
    let Some(sample) = samples.first() else { return };
    if sources.cpu().is_none() {
        if lacks_a_name_beside_raw_codes(sample) {
            say("a raw code is matched to an event name only if --cpu names the processor");
        }
        let asks_for_the_cpu = |metric: Metric<'_>| metric.formula.contains("strcmp_cpuid_str");
        if !sample.is_measured() && sources.library().metrics().any(asks_for_the_cpu) {
            say("typed counts match no CPU in strcmp_cpuid_str: give the MIDR with --cpu");
        }
    }
    if chosen.request().is_empty() {
        for_topdown(sources, chosen, sample).into_iter().for_each(say);
    }
}

fn lacks_a_name_beside_raw_codes(sample: &Sample) -> bool {
    let mut reasons = sample.metrics.iter().filter_map(|metric| metric.why.as_ref());
    let mut events = sample.counts.iter().flat_map(|row| Catalog::PORTABLE.event(&row.event));
    reasons.any(|why| why.absence() == Some(Absence::NotRecorded))
        && events.any(|event| matches!(event.code, Code::Raw(_)))
}

fn for_topdown(sources: &Sources, chosen: &MetricArgs, sample: &Sample) -> Option<String> {
    let has = |parts: &[&str]| {
        let mut names = sample.counts.iter().map(|row| row.event.to_lowercase());
        names.any(|name| parts.iter().any(|part| name.contains(part)))
    };
    let is_shown = sample.metrics.iter().any(|row| row.info.name == "tma_retiring");
    let advice = if is_shown || !has(&TOPDOWN) {
        return None;
    } else if sources.cpu().is_none() {
        "name the processor with --cpu (`truecount list cpus` shows the names)".into()
    } else {
        let (request, mut trial) = (chosen.request().metrics("tma_retiring"), [sample.clone()]);
        Recorded::new(sources, &request).ok()?.fill(&mut trial).ok()?;
        let whys = trial[0].metrics.iter().filter_map(|row| row.why.as_deref());
        format!("-M TopdownL1 also {}", whys.min_by_key(|why| why.len())?)
    };
    Some(format!("top-down's events were recorded: {advice}"))
}
