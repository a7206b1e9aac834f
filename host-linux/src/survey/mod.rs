//! Runs events under every known workload, to show what each of them counts.
//!
//! ```
//! use truecount_linux::{survey, verify::Options};
//!
//! let mut options = Options::default();
//! options.set_shrink(1000)?;
//! let found = survey::Builder::default().patterns(["task-clock"]).options(options).run()?;
//! for event in &found.events {
//!     println!("{}: {} {:?}", event.name, event.verdict.as_str(), event.slopes);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod choice;

use std::collections::HashMap;

use itertools::Itertools;
use truecount_import::Sources;
pub use truecount_results::{EventVerdict, SurveyedEvent};
use truecount_workloads::{Buffers, Check, Finding, Options, Session};

use self::choice::{Chosen, Patterns};
use crate::verify::{Collector, Progress, Witness, advice, command};
use crate::{Adapter, Cpus, Error, Machine, Obstacle, Pages, Verdict, Verification};

/// Surveys every event of this machine's cores. [`Builder`] has the options. A machine that cannot
/// count is not an error: its events are skipped, with the cause.
pub fn survey() -> Result<Verification, Error> {
    Builder::default().run()
}

/// Says which events to survey, where, and how.
#[derive(Clone, Default, derive_more::Debug)]
#[must_use]
pub struct Builder<'a> {
    patterns: Vec<&'a str>,
    sources: Option<&'a Sources>,
    cpus: Option<Cpus>,
    options: Options,
    #[debug(skip)]
    on_progress: Option<&'a dyn Fn(&Progress)>,
    #[debug(skip)]
    should_stop: Option<&'a dyn Fn() -> bool>,
}

impl<'a> Builder<'a> {
    /// Surveys only these: event specs, names with `*` and `?` in any case, or `all` for every
    /// core event. Each may be a list with commas.
    pub fn patterns(self, patterns: impl IntoIterator<Item = &'a str>) -> Self {
        Self { patterns: patterns.into_iter().collect(), ..self }
    }

    /// Takes more events from vendors' files. See [`Machine::sources`].
    pub fn sources(self, sources: &'a Sources) -> Self {
        Self { sources: Some(sources), ..self }
    }

    /// Surveys each of these CPUs in turn, in place of one CPU of each core type.
    pub fn cpus(self, cpus: Cpus) -> Self {
        Self { cpus: Some(cpus), ..self }
    }

    /// Uses other sizes.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Calls `on_progress` between measurements, so that it does not disturb them.
    pub fn on_progress(self, on_progress: &'a dyn Fn(&Progress)) -> Self {
        Self { on_progress: Some(on_progress), ..self }
    }

    /// Asks `should_stop` between measurements. A run that stops keeps the events that it has
    /// finished, and is incomplete.
    pub fn until(self, should_stop: &'a dyn Fn() -> bool) -> Self {
        Self { should_stop: Some(should_stop), ..self }
    }

    /// Leaves in an earlier survey only the events that the patterns ask for, and none of its
    /// checks, so that the others do not show as missing when the two are compared.
    pub fn narrow(&self, earlier: &mut Verification) -> Result<(), Error> {
        let patterns = Patterns::parse(&self.patterns)?;
        earlier.events.retain(|event| patterns.asks_for(&event.name, event.hardware));
        earlier.checks.retain(|check| check.name == SurveyedEvent::CHECK);
        Ok(())
    }

    /// Runs the survey on the calling thread, and then restores its affinity.
    pub fn run(&self) -> Result<Verification, Error> {
        let machine = Machine::this();
        match self.sources {
            Some(sources) => self.run_on(&machine, sources),
            None => self.run_on(&machine, &machine.sources(&[])?),
        }
    }

    fn run_on(&self, machine: &Machine, sources: &Sources) -> Result<Verification, Error> {
        let should_stop = self.should_stop.unwrap_or(&|| false);
        let of_types = Patterns::parse(&self.patterns)?.choose(machine, sources)?;
        let cpus = self.cpus_on(machine)?;
        let core_of = |cpu: Option<u32>| cpu.and_then(|cpu| machine.core_of(cpu)).unwrap_or(0);
        let mut collector = Collector::new(cpus.len(), self.on_progress);
        let total = cpus.iter().map(|&cpu| of_types[core_of(cpu)].len()).sum();
        collector.progress.events = Some((0, total));
        let (mut notes, mut obstacles, mut witness) =
            (Vec::new(), Vec::new(), Witness::new(machine));

        for cpu in cpus.into_iter().take_while(|_| !should_stop()) {
            let (chosen, first) = (&of_types[core_of(cpu)], collector.events.len());
            collector.progress.cpu = cpu;
            collector.progress.checks.0 += 1;
            let adapter = match cpu {
                None => Ok(Adapter::new().map_err(Error::Affinity)?),
                Some(cpu) => Adapter::on_cpu(cpu)
                    .map_err(|error| format!("this process may not run on CPU {cpu}: {error}")),
            };
            for event in chosen {
                if let Some(why) = adapter.as_ref().err().or(event.event.as_ref().err()) {
                    collector.add_event(skipped(event, cpu, why));
                }
            }
            if let Ok(mut adapter) = adapter {
                let (first_check, number) = (collector.checks.len(), adapter.cpu_number());
                self.measure(chosen, &mut adapter, &mut collector);
                let checks =
                    collector.checks[first_check..].iter_mut().map(|it| (None, &mut it.evidence));
                let events = collector.events[first..]
                    .iter_mut()
                    .map(|it| (Some(&it.name), &mut it.evidence));
                for (name, evidence) in events.chain(checks) {
                    let Some(evidence) = evidence else { continue };
                    witness.complete(evidence, number);
                    let names = name.map_or_else(
                        || self.patterns.iter().map(|it| it.to_string()).collect(),
                        |name| vec![name.clone()],
                    );
                    evidence.repeat = Some(command("survey", number, &self.options, names));
                }
                obstacles.extend(adapter.obstacles().iter().cloned());
            }
            let pmu = machine.cores().nth(core_of(cpu)).filter(|_| machine.is_hybrid());
            describe(&mut collector.events[first..], chosen, pmu.map(|pmu| pmu.name()));
        }

        let mut found = Verification::new(machine.info(), collector.checks);
        found.events = collector.events;
        found.add_errata(sources);
        found.complete = !should_stop();
        if !found.complete {
            notes.push(format!("It was stopped after {} of {total} events.", found.events.len()));
        }
        // A survey tries to count cycles beside any event, and a software event does not need them.
        let has_hardware = found.events.iter().any(|event| event.hardware);
        obstacles
            .retain(|obstacle: &Obstacle| has_hardware || !obstacle.absence().is_unsupported());
        notes.extend(obstacles.iter().map(Obstacle::advice));
        notes.extend(advice(&found, machine));
        found.notes = notes.into_iter().unique().collect();
        Ok(found)
    }

    /// `None` stands for the CPU that the thread is on, where all are alike.
    fn cpus_on(&self, machine: &Machine) -> Result<Vec<Option<u32>>, Error> {
        if let Some(cpus) = &self.cpus {
            return machine.check_online(cpus).map(|()| cpus.iter().map(Some).collect());
        }
        if !machine.is_hybrid() {
            return Ok(vec![None]);
        }
        let allowed = Cpus::allowed().map_err(Error::Affinity)?;
        let one_each = machine.cores().filter_map(|pmu| {
            let of_type = || pmu.cpus().into_iter().flat_map(Cpus::iter);
            of_type().find(|&cpu| allowed.contains(cpu)).or(of_type().next())
        });
        Ok(one_each.map(Some).collect())
    }

    fn measure(&self, chosen: &[Chosen], adapter: &mut Adapter, collector: &mut Collector<'_>) {
        let events = || chosen.iter().filter_map(|it| Some((&it.name, *it.event.as_ref().ok()?)));
        if events().next().is_none() {
            return;
        }
        let run = |session: &mut Session<'_>| {
            let should_stop = self.should_stop.unwrap_or(&|| false);
            session.survey_events(events(), should_stop);
            if should_stop() { Err(Finding::skip("it was stopped")) } else { Ok(()) }
        };
        let (mut scratch, mut pages) = (vec![0; self.options.scratch_words()], Pages::new());
        Session::new(adapter, collector, Buffers::split(&mut scratch, &self.options))
            .with_options(self.options)
            .with_memory(&mut pages)
            .run(&Check::new(SurveyedEvent::CHECK, "The chosen events", &run));
    }
}

fn skipped(chosen: &Chosen, cpu: Option<u32>, why: &str) -> SurveyedEvent {
    let outcome = truecount_results::Check {
        cpu,
        event: Some(chosen.name.clone()),
        hardware: chosen.is_hardware,
        why: Some(why.to_owned()),
        ..truecount_results::Check::new(SurveyedEvent::CHECK, Verdict::Skip)
    };
    SurveyedEvent::new(&outcome, None, &[])
}

/// Puts one CPU's events in the order in which they were chosen, and adds what only Linux knows.
fn describe(events: &mut [SurveyedEvent], chosen: &[Chosen], pmu: Option<&str>) {
    let positions: HashMap<&str, usize> = chosen.iter().map(|it| &*it.name).zip(0..).collect();
    events.sort_by_key(|event| positions[&*event.name]);
    for event in events {
        event.code.clone_from(&chosen[positions[&*event.name]].code);
        event.pmu = pmu.map(str::to_owned);
    }
}
