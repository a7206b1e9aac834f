//! Replaces the aliases of a perfmon formula with events and machine facts.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use truecount_core::metric::{Cause, MAX_FORMULA_BYTES};

use crate::record::{Broken, Record, parse_number};

/// A number, which stays, or a word, which may be replaced. Thresholds' words end in `(%)`.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[0-9][0-9.]*([eE][-+]?[0-9]+)?|#?[A-Za-z_][\w.]*(\(%\)|\[0\])?")
        .expect("it is valid")
});

/// perfmon's names for what Linux names otherwise.
const LINUX_NAMES: [(&str, &str); 10] = [
    ("PERF_METRICS.RETIRING", "topdown-retiring"),
    ("PERF_METRICS.BAD_SPECULATION", "topdown-bad-spec"),
    ("PERF_METRICS.FRONTEND_BOUND", "topdown-fe-bound"),
    ("PERF_METRICS.BACKEND_BOUND", "topdown-be-bound"),
    ("PERF_METRICS.HEAVY_OPERATIONS", "topdown-heavy-ops"),
    ("PERF_METRICS.BRANCH_MISPREDICTS", "topdown-br-mispredict"),
    ("PERF_METRICS.FETCH_LATENCY", "topdown-fetch-lat"),
    ("PERF_METRICS.MEMORY_BOUND", "topdown-mem-bound"),
    ("TOPDOWN.SLOTS:perf_metrics", "TOPDOWN.SLOTS"),
    ("TSC", "msr/tsc/"),
];

const CONSTANTS: [(&str, &str); 8] = [
    ("HYPERTHREADING_ON", "#smt_on"),
    ("THREADS_PER_CORE", "(2 if #smt_on else 1)"),
    ("DURATIONTIMEINSECONDS", "duration_time"),
    ("DURATIONTIMEINMILLISECONDS", "(duration_time * 1000)"),
    ("SOCKET_COUNT", "#num_packages"),
    ("CORES_PER_SOCKET", "(#num_cores / #num_packages)"),
    ("system.sockets[0].cpus.count * system.socket_count", "#num_cpus_online"),
    ("#NA", "NaN"),
];

fn translated<'a>(table: &[(&str, &'a str)], name: &str) -> Option<&'a str> {
    table.iter().find(|(known, _)| *known == name).map(|&(_, translation)| translation)
}

/// A metric's formula in perf's language.
pub(super) fn value(metric: Record<'_>) -> Result<String, Broken> {
    let mut aliases = HashMap::new();
    let mut events = Vec::new();
    for event in metric.records("Events")? {
        let name = event.required("Name")?;
        aliases.insert(event.required("Alias")?, event_term(&name));
        events.push(name);
    }
    for constant in metric.records("Constants")? {
        let term = match constant.required("Name")? {
            // The top-down model's formulas take it for the ticks of the whole run, as perf's copies show.
            name if name == "SYSTEM_TSC_FREQ" && metric.text("Category")? == "TMA" => {
                "(#SYSTEM_TSC_FREQ * duration_time)".into()
            }
            name => constant_term(&name, &events)?,
        };
        aliases.insert(constant.required("Alias")?, term);
    }
    substitute(&metric.required("Formula")?, |word| {
        // Intel's own conversion for perf also reads `a[0]` as `a`.
        let alias = aliases.get(word.trim_end_matches("[0]")).map(String::as_str);
        Ok(alias.or_else(|| translated(&CONSTANTS, word)).map(String::from))
    })
}

pub(super) fn substitute(
    formula: &str,
    replacement: impl Fn(&str) -> Result<Option<String>, Broken>,
) -> Result<String, Broken> {
    let (mut result, mut copied) = (String::new(), 0);
    for token in TOKEN.find_iter(formula) {
        if let Some(replacement) = replacement(token.as_str())? {
            result.extend([&formula[copied..token.start()], &replacement]);
            copied = token.end();
        }
        // A long alias that is used often would otherwise take the square of the file's size.
        if result.len() > MAX_FORMULA_BYTES {
            return Err(format!("its formula is {}", Cause::FormulaTooLong));
        }
    }
    Ok(result + &formula[copied..])
}

/// A name or spec as a formula has to write it.
pub(super) fn escaped(spec: &str) -> String {
    let mut written = String::new();
    for (position, character) in spec.char_indices() {
        match character {
            '/' => written.push('@'),
            '0'..='9' | '.' | ':' if position > 0 => written.push(character),
            'a'..='z' | 'A'..='Z' | '_' => written.push(character),
            _ => written.extend(['\\', character]),
        }
    }
    written
}

/// Core events keep Intel's suffixes, which catalogs understand. Uncore ones become terms.
fn event_term(name: &str) -> String {
    let name = translated(&LINUX_NAMES, name).unwrap_or(name);
    let Some((event, suffixes)) = name.split_once(':').filter(|_| name.starts_with("UNC_")) else {
        return escaped(name);
    };
    let threshold = if event.starts_with("UNC_ARB") { "cmask" } else { "thresh" };
    let mut terms = Vec::new();
    for suffix in suffixes.split(':').filter(|&suffix| suffix != "one_unit") {
        let number_after = |prefix| suffix.strip_prefix(prefix).and_then(parse_number);
        terms.push(match (number_after("filter1="), number_after("c")) {
            (Some(filter), _) => format!("config1={:#x}", filter << 32),
            (_, Some(least)) => format!("{threshold}={least}"),
            _ => suffix.into(),
        });
    }
    let spec =
        if terms.is_empty() { event.into() } else { format!("{event}/{}/", terms.join(",")) };
    match escaped(&spec) {
        sum if suffixes.contains("one_unit") => format!("({sum} / source_count({sum}))"),
        sum => sum,
    }
}

fn constant_term(name: &str, events: &[String]) -> Result<String, Broken> {
    if let Some(term) = translated(&CONSTANTS, name) {
        return Ok(term.into());
    }
    let boxed_event = events.iter().find(|event| event.starts_with("UNC_C"));
    match boxed_event.and_then(|event| event.split(':').next()) {
        Some(event) if name == "CHAS_PER_SOCKET" => Ok(format!("source_count({})", escaped(event))),
        _ if name.parse::<f64>().is_ok() => Ok(format!("({name})")),
        _ if escaped(name) == name => Ok(format!("#{name}")),
        _ => Err(format!("its constant `{name}` is unknown")),
    }
}
