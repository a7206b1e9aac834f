//! Evaluates metrics on samples of named counts.
//!
//! Names are looked at once for each shape of rows, and formulas are compiled once for each set of
//! answers to `has_event`. A long recording mostly has one of each.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use truecount_core::event::{Code, CorePmu, Event, Spec};
use truecount_core::metric::Fact;
use truecount_import::{CoreTypes, Environment, Error, MetricRequest, Mistake, Sources};

use super::binding::{Binding, RowShape};
use super::finder::Finder;
use super::origin::has_event;
use super::{Evaluator, frequency};
use crate::{Run, Sample};

/// Past this many of anything remembered, it is forgotten, so that memory stays bounded.
const MAX_REMEMBERED: usize = 4096;

/// The metrics that a request selects, or else each built-in one whose events were recorded.
#[derive(Debug)]
pub struct Recorded<'a> {
    sources: &'a Sources,
    request: &'a MetricRequest<'a>,
    codes: RefCell<HashMap<(String, CorePmu), Option<Event>>>,
    compiled: Vec<Compiled>,
    bindings: IndexMap<RowShape, Binding>,
    latest: usize,
    has_idle_time: bool,
}

/// Metrics, and all that their compiling asked of the recording.
#[derive(Debug)]
struct Compiled {
    mistakes: Vec<Mistake>,
    evaluator: Evaluator,
    core_types: Vec<String>,
    answers: BTreeMap<Question, bool>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Question {
    HasEvent { event: String, pmu: String },
    Splits { event: String },
    IsMeasured,
}

impl<'a> Recorded<'a> {
    /// Refuses a wrong selection or formula at once, before any count is read.
    pub fn new(sources: &'a Sources, request: &'a MetricRequest<'a>) -> Result<Self, Error> {
        let (codes, compiled, bindings) = Default::default();
        let mut recorded =
            Self { sources, request, codes, compiled, bindings, latest: 0, has_idle_time: false };
        recorded.binding_of(&Sample::default())?;
        Ok(recorded)
    }

    /// Says what the next samples are of. A clock of whole CPUs gives no clock frequency.
    pub fn set_run(&mut self, run: &Run) {
        if self.has_idle_time != frequency::run_has_idle_time(run) {
            self.has_idle_time = !self.has_idle_time;
            self.bindings.clear();
        }
    }

    /// Gives each sample its metrics.
    pub fn fill(&mut self, samples: &mut [Sample]) -> Result<(), Error> {
        if self.bindings.len().max(self.compiled.len()) > MAX_REMEMBERED {
            *self = Self {
                has_idle_time: self.has_idle_time,
                ..Self::new(self.sources, self.request)?
            };
        }
        let mut groups = BTreeMap::<usize, Vec<&mut Sample>>::new();
        for sample in samples {
            groups.entry(self.binding_of(sample)?).or_default().push(sample);
        }
        groups.iter_mut().for_each(|(&binding, samples)| self.bindings[binding].fill(samples));
        Ok(())
    }

    /// What is wrong with the metrics. Ask after [`fill`](Self::fill), as the rows give more names.
    pub fn mistakes(&self) -> &[Mistake] {
        self.compiled.last().map_or(&[], |compiled| &compiled.mistakes)
    }

    fn binding_of(&mut self, sample: &Sample) -> Result<usize, Error> {
        if self.bindings.get_index(self.latest).is_some_and(|(shape, _)| shape.fits(sample)) {
            return Ok(self.latest);
        }
        let shape = RowShape::of(sample);
        self.latest = match self.bindings.get_index_of(&shape) {
            Some(known) => known,
            None => {
                let binding = self.bind(sample)?;
                self.bindings.insert_full(shape, binding).0
            }
        };
        Ok(self.latest)
    }

    fn bind(&mut self, sample: &Sample) -> Result<Binding, Error> {
        let Self { sources, request, codes, compiled, has_idle_time, .. } = self;
        let encode = |spec: &str, core_type| {
            let mut codes = codes.borrow_mut();
            *codes
                .entry((spec.into(), core_type))
                .or_insert_with(|| encode(sources, spec, core_type))
        };
        let mut finder = Finder::new(sample, &encode);
        finder.has_idle_time = frequency::has_idle_time(sample).unwrap_or(*has_idle_time);
        let answers = RefCell::default();
        let recording = Recording { sources, request, finder: &finder, sample, answers };
        let index = compiled.iter().take_while(|known| !recording.agrees_with(known)).count();
        if index == compiled.len() {
            compiled.push(recording.compile()?);
        }
        let evaluator = compiled[index].evaluator.clone();
        Ok(Binding::new(evaluator, &finder, sources, sample, request.is_empty()))
    }
}

fn encode(sources: &Sources, spec: &str, core_type: CorePmu) -> Option<Event> {
    let core = sources.core(core_type);
    let mut code = core.canonical(&sources.resolve_on(core, &Spec::parse(spec).ok()?).ok()?);
    // A fixed top-down counter's event is recorded under either of its codes.
    code.code = core.architectural_equivalent(&code).map_or(code.code, Code::Raw);
    // The finder compares core types itself.
    code.pmu = CorePmu::Cpu;
    Some(code)
}

/// One shape of a recording, as the compiler sees it.
struct Recording<'a> {
    sources: &'a Sources,
    request: &'a MetricRequest<'a>,
    finder: &'a Finder<'a>,
    sample: &'a Sample,
    answers: RefCell<BTreeMap<Question, bool>>,
}

impl Recording<'_> {
    fn compile(self) -> Result<Compiled, Error> {
        let core_types = self.finder.core_types().to_vec();
        let of_intel = Vec::from_iter(core_types.iter().flat_map(|name| CorePmu::from_name(name)));
        let mut selection = self.request.select(self.sources, &of_intel)?;
        selection.choose_built_in(|_| self.request.is_empty());
        let set = selection.compile(&self, true)?;
        let (evaluator, mistakes) = (Evaluator::new(&set), set.mistakes);
        Ok(Compiled { mistakes, evaluator, core_types, answers: self.answers.into_inner() })
    }

    fn agrees_with(&self, compiled: &Compiled) -> bool {
        compiled.core_types == self.finder.core_types()
            && compiled.answers.iter().all(|(question, &answer)| self.answer(question) == answer)
    }

    fn ask(&self, question: Question) -> bool {
        *self.answers.borrow_mut().entry(question).or_insert_with_key(|new| self.answer(new))
    }

    fn answer(&self, question: &Question) -> bool {
        match question {
            Question::HasEvent { event, pmu } => has_event(event, pmu, self.finder, self.sample),
            Question::Splits { event } => self.finder.splits(event),
            Question::IsMeasured => self.sample.is_measured(),
        }
    }
}

impl Environment for Recording<'_> {
    fn knows_event(&self, event: &str, pmu: &str) -> bool {
        let core_type = CorePmu::from_name(pmu).unwrap_or(CorePmu::Cpu);
        self.sources.library().events_named(event).next().is_some()
            || encode(self.sources, event, core_type).is_some()
    }

    fn has_event(&self, event: &str, pmu: &str) -> bool {
        self.ask(Question::HasEvent { event: event.into(), pmu: pmu.into() })
            || (pmu.is_empty() && self.ask(Question::Splits { event: event.into() }))
    }

    fn constant(&self, name: &str) -> Fact {
        match name {
            // Typed counts come from no processor, so no pattern matches. A recording's is unknown.
            "strcmp_cpuid_str"
                if self.sources.cpu().is_none() && !self.ask(Question::IsMeasured) =>
            {
                Fact::Known(0.0)
            }
            _ => Fact::PerSample,
        }
    }

    fn core_types(&self) -> CoreTypes<'_> {
        CoreTypes(self.finder.core_types().iter().map(String::as_str).collect())
    }

    fn is_per_core_type(&self, event: &str) -> bool {
        self.ask(Question::Splits { event: event.into() })
    }
}
