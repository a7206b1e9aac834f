//! Compiles the chosen metrics for the machine or recording that gives the counts.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};

use truecount_core::metric::{
    Cause, CompileError, Compiler, Fact, Field, Machine, Metric, Program, Slot, SlotKind,
};

use crate::{CoreTypes, Error, Mistake, Selection, mistake, needs};

/// The constants that perf knows. A machine may lack one, but it is no mistake to ask for it.
pub(crate) const PERFS_LITERALS: [&str; 11] = [
    "core_wide",
    "has_pmem",
    "num_cores",
    "num_cpus",
    "num_cpus_online",
    "num_dies",
    "num_packages",
    "slots",
    "smt_on",
    "system_tsc_freq",
    "target_cpu",
];

/// More than the compiler's tables take for each definition, chosen or not.
const BYTES_PER_DEFINITION: usize = 128;

/// Where counts come from: a live machine, a recording, or firmware.
///
/// `event` is an event spec, and `pmu` is that of the metric that uses it, which is mostly empty.
pub trait Environment {
    /// Whether the name is an event's, even one that cannot be counted here.
    fn knows_event(&self, event: &str, pmu: &str) -> bool;
    /// `has_event(E)`.
    fn has_event(&self, event: &str, pmu: &str) -> bool;
    /// A `#literal` in lower case, `source_count`, `aggr_nr`, or a `strcmp_cpuid_str` that the
    /// CPU's name does not decide. [`Fact::PerSample`] leaves it to a slot.
    fn constant(&self, name: &str) -> Fact;
    /// The core types whose counts are kept apart. Empty if all cores are alike.
    fn core_types(&self) -> CoreTypes<'_>;
    /// Whether the event has a count for each of the core types.
    fn is_per_core_type(&self, event: &str) -> bool;
}

/// Compiled metrics.
#[derive(Clone, Debug)]
pub struct MetricSet<'a> {
    program: Vec<u8>,
    /// One for each output of the program.
    pub metrics: Vec<CompiledMetric<'a>>,
    /// What was wrong, but did not stop these metrics.
    pub mistakes: Vec<Mistake>,
}

/// One output of a [`MetricSet`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompiledMetric<'a> {
    /// Its definition, with the core type that it was compiled for.
    pub definition: Metric<'a>,
    /// The slots that its value is computed from. Its threshold may need more.
    pub needs: Vec<usize>,
    /// Whether it adds up the counts of core types that each have an output of their own.
    pub is_total: bool,
    /// Whether it was chosen only by default, or with a level of top-down.
    pub is_implied: bool,
}

impl MetricSet<'_> {
    /// The program, whose slots say what a sample must give.
    pub fn program(&self) -> Program<'_> {
        Program::from_bytes(&self.program).expect("these bytes came from the compiler")
    }
}

impl<'a> Selection<'a> {
    /// Compiles the chosen metrics. One whose counts differ between core types gives an output
    /// for each type, and a [total](CompiledMetric::is_total).
    ///
    /// A broken formula is an error if its metric was asked for by name, or if no other is left.
    /// Otherwise it is one of the [mistakes](MetricSet::mistakes).
    pub fn compile<'e>(
        &self,
        environment: &'e dyn Environment,
        thresholds: bool,
    ) -> Result<MetricSet<'e>, Error>
    where
        'a: 'e,
    {
        let answers = Answers { selection: self, environment, asked: RefCell::default() };
        let compile = |definitions: &[Metric<'e>], chosen: &[usize], broken| {
            let mut set = compile(definitions, chosen, &answers, thresholds, broken)?;
            let sources = Vec::from_iter(set.program().outputs().map(|it| it.definition()));
            for (metric, source) in set.metrics.iter_mut().zip(sources) {
                let at = source % self.definitions().len();
                metric.is_implied = !self.wanted.contains(&at) && !self.is_own_metric(at);
            }
            Ok::<_, Error>(set)
        };
        let (definitions, named) = (self.definitions(), self.named());
        let mut broken = Broken::Refuse;
        let mut whole = match compile(definitions, self.chosen(), broken) {
            Err(Error::Formula { cause, excerpt })
                if cause.metric().is_some() && named != self.chosen() =>
            {
                compile(definitions, &named, Broken::Refuse)?;
                broken = Broken::Skip;
                let rest = compile(definitions, self.chosen(), broken)?;
                Some(rest)
                    .filter(|rest| !rest.metrics.is_empty())
                    .ok_or(Error::Formula { cause, excerpt })?
            }
            whole => whole?,
        };
        let unknown = mistake::unknown_in_thresholds(self, &whole, environment);
        whole.mistakes.extend(unknown.into_iter().chain(self.partial_groups.iter().cloned()));
        whole.mistakes.extend(mistake::unused_constants(self, &answers.asked.borrow()));

        let core_types = environment.core_types();
        let to_split = definitions_to_split(&whole, environment);
        if to_split.is_empty() {
            return Ok(whole);
        }

        // Every definition gets its copies, so that references stay within one core type.
        let mut copies: Vec<Metric<'e>> = self.definitions().to_vec();
        for &core_type in &core_types.0 {
            copies.extend(self.definitions().iter().map(|&metric| {
                let mut copy = metric;
                copy.pmu = if copy.pmu.is_empty() { core_type } else { copy.pmu };
                copy
            }));
        }
        let copies_of = |&index: &usize| {
            let last = if to_split.contains(&index) { core_types.0.len() } else { 0 };
            (0..=last).map(move |copy| copy * self.definitions().len() + index)
        };
        let chosen = Vec::from_iter(self.chosen().iter().flat_map(copies_of));
        let mut split = compile(&copies, &chosen, broken)?;
        split.mistakes = whole.mistakes;
        let totals = Vec::from_iter(split.program().outputs().map(|output| output.definition()));
        for (metric, definition) in split.metrics.iter_mut().zip(totals) {
            metric.is_total = to_split.contains(&definition);
        }
        Ok(split)
    }
}

/// What to do about a broken formula.
#[derive(Clone, Copy)]
enum Broken {
    Refuse,
    Skip,
}

fn compile<'a>(
    definitions: &[Metric<'a>],
    chosen: &[usize],
    machine: &dyn Machine,
    thresholds: bool,
    broken: Broken,
) -> Result<MetricSet<'a>, Error> {
    let compiler = Compiler::new(definitions).machine(machine).thresholds(thresholds);
    // `Compiler::enough_memory` allows for every definition, which is gigabytes for the largest
    // catalogs. Given room for its tables, the compiler says what the chosen ones need.
    let mut bytes = definitions.iter().map(|metric| BYTES_PER_DEFINITION + metric.name.len()).sum();
    loop {
        let mut memory = vec![0; bytes];
        let (mut mistakes, mut reported) = (Vec::new(), HashSet::new());
        let report = |error: CompileError| {
            let in_threshold = matches!(error.position(), Some((Field::Threshold, _)));
            if reported.insert((error.metric(), in_threshold)) {
                mistakes.push(Mistake::Broken { cause: error.into() });
            }
        };
        let chosen = chosen.iter().copied();
        let compiled = match broken {
            Broken::Refuse => compiler.compile_indices(chosen, &mut memory),
            Broken::Skip => compiler.compile_skipping_broken(chosen, &mut memory, report),
        };
        let error = match compiled {
            Ok(program) => {
                let outputs = program.outputs().map(|output| definitions[output.definition()]);
                let metrics = outputs.zip(needs::of_all(&program)?).map(|(definition, needs)| {
                    CompiledMetric { definition, needs, is_total: false, is_implied: false }
                });
                return Ok(MetricSet {
                    metrics: metrics.collect(),
                    program: program.as_bytes().into(),
                    mistakes,
                });
            }
            Err(error) => error,
        };
        match error.cause() {
            Cause::OutOfMemory { needed } if needed > bytes => bytes = needed,
            _ => {
                let excerpt = excerpt(&error, definitions);
                return Err(Error::Formula { cause: error.into(), excerpt });
            }
        }
    }
}

fn definitions_to_split(set: &MetricSet<'_>, environment: &dyn Environment) -> HashSet<usize> {
    let (program, core_types) = (set.program(), environment.core_types());
    if core_types.0.is_empty() {
        return HashSet::new();
    }
    let is_per_type = |slot: Slot<'_>| match slot.pmu() {
        "" if slot.kind() != SlotKind::Count || core_types.named_by(slot.name()).is_some() => false,
        "" => environment.is_per_core_type(slot.name()),
        pmu => core_types.0.contains(&pmu),
    };
    let per_type = Vec::from_iter(program.slots().map(is_per_type));
    let splits = |metric: &CompiledMetric<'_>| {
        metric.definition.pmu.is_empty() && metric.needs.iter().any(|&slot| per_type[slot])
    };
    let outputs = program.outputs().zip(&set.metrics);
    outputs.filter(|(_, metric)| splits(metric)).map(|(output, _)| output.definition()).collect()
}

/// Two lines: the formula around the fault, and a mark under it.
fn excerpt(error: &CompileError, definitions: &[Metric<'_>]) -> String {
    const CONTEXT: usize = 36;
    let Some((metric, (field, position))) = error.metric().zip(error.position()) else {
        return String::new();
    };
    let text = field.of(&definitions[metric]);
    let column = text[..position].chars().count();
    let skipped = column.saturating_sub(CONTEXT + 1);
    let shown = text.chars().take(column + CONTEXT).skip(skipped);
    let shown: String = shown.map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("\n  {shown}\n  {}^", " ".repeat(column - skipped))
}

/// Answers the compiler: the user's constants first, and then the environment's.
struct Answers<'a> {
    selection: &'a Selection<'a>,
    environment: &'a dyn Environment,
    /// The constants that the formulas have asked for.
    asked: RefCell<BTreeSet<String>>,
}

impl Answers<'_> {
    fn constant(&self, name: &str) -> Fact {
        self.asked.borrow_mut().insert(name.into());
        let set = self.selection.constants.get(name).copied();
        let fact = set.map_or_else(|| self.environment.constant(name), Fact::Known);
        // A recording does not tell Arm's slots, and nor does sysfs in many virtual machines.
        let of_design = self.selection.sources.cores()[0].arm_core().and_then(|core| core.slots());
        match (name, fact, of_design) {
            ("slots", Fact::PerSample | Fact::Unknown, Some(slots)) => Fact::Known(slots.into()),
            _ => fact,
        }
    }
}

impl Machine for Answers<'_> {
    fn knows_event(&self, event: &str, pmu: &str) -> bool {
        self.environment.knows_event(event, pmu)
    }

    fn has_event(&self, event: &str, pmu: &str) -> bool {
        self.environment.has_event(event, pmu)
    }

    fn retire_latency(&self, event: &str, pmu: &str) -> Option<f64> {
        let mean = self.selection.sources.library().retire_latency(event, pmu);
        mean.filter(|_| !self.environment.has_event(event, pmu))
    }

    /// A literal without a value makes its metrics undefined, unless the user misspelt it.
    fn literal(&self, name: &str) -> Fact {
        let is_misspelt =
            || !PERFS_LITERALS.contains(&name) && self.selection.is_own(&format!("#{name}"));
        match self.constant(name) {
            Fact::PerSample if is_misspelt() => Fact::Unknown,
            fact => fact,
        }
    }

    fn source_count(&self, _event: &str, _pmu: &str) -> Fact {
        self.constant("source_count")
    }

    fn aggr_nr(&self, _event: &str, _pmu: &str) -> Fact {
        self.constant("aggr_nr")
    }

    fn is_cpu(&self, pattern: &str) -> Fact {
        let undecided = || self.environment.constant("strcmp_cpuid_str");
        self.selection.sources.is_cpu(pattern).map_or_else(undecided, |is| Fact::Known(is.into()))
    }
}
