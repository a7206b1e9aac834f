//! The commands that count a plan on a machine that has only perf, and evaluate the result.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use truecount_core::metric::{Fact, SlotKind};
use truecount_import::{CoreTypes, Environment};
use truecount_linux::{Machine, Plan, Resolver, Sources};

use super::perf_events;
use crate::output::Table;
use crate::sources::{CatalogArgs, MetricArgs};

const RECORDING: &str = "perf-stat.txt";

#[derive(Debug, Serialize)]
pub struct Commands {
    /// The argument of perf's `-e`, without a shell's quotes.
    events: String,
    stat: String,
    /// The same events in other groups, if one of the plan's needs the NMI watchdog's counter.
    stat_with_watchdog: Option<String>,
    eval: String,
    /// The `#literals` that only the counting machine can tell, and that `eval` needs with `--set`.
    unset: BTreeSet<String>,
    /// Whether a formula depends on the revision, so that `eval` needs that machine's identity.
    needs_identity: bool,
    #[serde(skip)]
    is_system_wide: bool,
}

/// What was planned, and for which machine.
pub struct Subject<'a> {
    pub metrics: &'a MetricArgs,
    pub catalogs: &'a CatalogArgs,
    pub machine: &'a Machine,
    pub sources: &'a Sources,
}

impl Commands {
    /// `None` if perf would have nothing to count.
    pub fn new(
        subject: &Subject<'_>,
        plan: &Plan,
        with_watchdog: Option<&Plan>,
    ) -> Result<Option<Self>> {
        let events = perf_events::list(plan, subject.sources);
        if events.is_empty() {
            return Ok(None);
        }
        let is_system_wide = perf_events::has_uncore(plan, subject.sources);
        let target = if is_system_wide { "-a " } else { "" };
        let stat = |events: &str| -> Result<String> {
            Ok(format!(
                "perf stat {target}-e {} -o {RECORDING} -- COMMAND",
                shlex::try_quote(events)?
            ))
        };
        let other_groups = with_watchdog.map(|plan| perf_events::list(plan, subject.sources));
        let (known, unset, needs_identity) = subject.constants()?;
        let words = subject.eval(&known);
        Ok(Some(Self {
            stat: stat(&events)?,
            stat_with_watchdog: other_groups.as_deref().map(stat).transpose()?,
            eval: shlex::try_join(words.iter().map(String::as_str))?,
            events,
            unset,
            needs_identity,
            is_system_wide,
        }))
    }

    /// Each command gets a line of its own, so that it can be copied.
    pub fn add_to(&self, table: &mut Table) {
        table.line("");
        table.line("On a machine that has only perf, count with:");
        table.line(&self.stat);
        if let Some(stat) = &self.stat_with_watchdog {
            table.line("If kernel.nmi_watchdog is 1 there, a group would never run. Then use:");
            table.line(stat);
        }
        if self.is_system_wide {
            table.line(
                "Uncore events need -a, so the cores' events then cover the whole machine too.",
            );
        }
        let options = self.unset.iter().map(|name| format!("--set {name}=VALUE")).join(" ");
        table.line(match options.is_empty() {
            true => "Read its result with:".into(),
            false => format!("Read its result with this, and with {options} for that machine:"),
        });
        table.line(&self.eval);
        if self.needs_identity {
            table.line(
                "A formula depends on the revision: give --cpu that machine's MIDR or identity.",
            );
        }
    }
}

impl Subject<'_> {
    /// The constants that the formulas took from the machine, those that it could not tell, and
    /// whether one asks which processor it is.
    fn constants(&self) -> Result<(BTreeMap<String, f64>, BTreeSet<String>, bool)> {
        let resolver = Resolver::new(self.machine, self.sources);
        let recorder = Recorder { resolver, known: RefCell::default() };
        let request = self.metrics.request();
        let set = request.select(self.sources, &[])?.compile(&recorder, true)?;
        let literals = set.program().slots().filter(|slot| slot.kind() == SlotKind::Literal);
        let unset = literals.map(|slot| slot.name().trim_start_matches('#').to_owned()).collect();
        let asks_identity = set.program().slots().any(|slot| slot.kind() == SlotKind::CpuMatch);
        Ok((recorder.known.take(), unset, asks_identity))
    }

    fn eval(&self, constants: &BTreeMap<String, f64>) -> Vec<String> {
        let MetricArgs { metrics, expr, set, server, .. } = self.metrics;
        let files = &self.catalogs.catalog;
        // One MIDR does not cover big.LITTLE, but a tree of files needs one.
        let arm = self.sources.cores()[0].arm_core().filter(|_| files.is_empty());
        let cpu = arm.map(|core| core.to_string()).or(self.sources.cpu().map(String::from));

        let mut options = Vec::from_iter(cpu.map(|cpu| ("--cpu", cpu)));
        options.extend(files.iter().map(|path| ("--catalog", path.display().to_string())));
        options.extend((!metrics.is_empty()).then(|| ("-M", metrics.join(","))));
        options.extend(expr.iter().map(|(name, formula)| ("--expr", format!("{name}={formula}"))));
        let all_set = set.iter().map(|(name, value)| (name, value)).chain(constants);
        options.extend(all_set.map(|(name, value)| ("--set", format!("{name}={value}"))));

        let mut words = Vec::from(["truecount", "eval", RECORDING].map(String::from));
        words.extend(options.into_iter().flat_map(|(option, value)| [option.into(), value]));
        words.extend(server.then(|| "--server".into()));
        words
    }
}

/// Answers as the machine does, and remembers the constants that it gave.
struct Recorder<'a> {
    resolver: Resolver<'a>,
    known: RefCell<BTreeMap<String, f64>>,
}

impl Environment for Recorder<'_> {
    fn knows_event(&self, event: &str, pmu: &str) -> bool {
        self.resolver.knows_event(event, pmu)
    }

    fn has_event(&self, event: &str, pmu: &str) -> bool {
        self.resolver.has_event(event, pmu)
    }

    fn constant(&self, name: &str) -> Fact {
        let fact = self.resolver.constant(name);
        if let Fact::Known(value) = fact {
            self.known.borrow_mut().insert(name.into(), value);
        }
        fact
    }

    fn core_types(&self) -> CoreTypes<'_> {
        self.resolver.core_types()
    }

    fn is_per_core_type(&self, event: &str) -> bool {
        self.resolver.is_per_core_type(event)
    }
}
