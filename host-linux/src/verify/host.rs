//! Runs a check on one CPU, or with a thread for each on several at once.

use std::collections::HashMap;
use std::{io, thread};

use truecount_core::verdict::{Alike, Report};
use truecount_workloads::{Buffers, Check, Core, Options, Session};

use super::Collector;
use crate::{Adapter, Cpus, Machine, Obstacle, OsThreads, Pages};

pub struct Host<'a> {
    machine: &'a Machine,
    options: Options,
    /// Whether results name their CPU.
    names_cpus: bool,
    /// The CPUs, and how many checks on all of them are finished. Both are for the progress.
    cpus: &'a Cpus,
    finished: usize,
    pub collector: Collector<'a>,
    pub obstacles: Vec<Obstacle>,
    /// What each CPU found beside others, until that is accepted.
    held: HashMap<u32, Found>,
}

type Found = (Vec<truecount_results::Check>, Vec<Obstacle>);

pub fn out_of_reach(cpu: u32, error: &io::Error) -> String {
    format!("this process may not run on CPU {cpu}: {error}")
}

impl<'a> Host<'a> {
    pub fn new(
        machine: &'a Machine,
        options: Options,
        collector: Collector<'a>,
        cpus: &'a Cpus,
        names_cpus: bool,
    ) -> Self {
        Self {
            machine,
            options,
            names_cpus,
            cpus,
            finished: 0,
            collector,
            obstacles: Vec::new(),
            held: HashMap::new(),
        }
    }

    /// Where the outcomes of that CPU go.
    pub fn report_for(&mut self, cpu: u32) -> &mut dyn Report {
        self.collector.progress.cpu = self.names_cpus.then_some(cpu);
        let position = self.cpus.iter().take_while(|&other| other < cpu).count();
        self.collector.progress.checks.0 = self.finished + position + 1;
        &mut self.collector
    }
}

/// Moves the calling thread to the core for one check, and gives the obstacles that it met.
fn run(
    machine: &Machine,
    options: Options,
    check: &Check<'_>,
    core: &mut Core,
    report: &mut dyn Report,
) -> Vec<Obstacle> {
    let mut adapter = match Adapter::of_machine(machine.clone(), core.cpu()) {
        Ok(adapter) => adapter,
        Err(error) => {
            core.skip(check, report, out_of_reach(core.cpu(), &error));
            return Vec::new();
        }
    };
    let (mut scratch, mut pages, mut threads) =
        (vec![0; options.scratch_words()], Pages::new(), OsThreads::new());
    let session = Session::new(&mut adapter, report, Buffers::split(&mut scratch, &options));
    core.run(
        check,
        &mut session.with_options(options).with_memory(&mut pages).with_threads(&mut threads),
    );
    adapter.obstacles().to_vec()
}

impl truecount_workloads::Host for Host<'_> {
    fn begin(&mut self, position: usize) {
        self.finished = position * self.cpus.len();
    }

    fn run_alone(&mut self, check: &Check<'_>, core: &mut Core) {
        let obstacles = run(self.machine, self.options, check, core, self.report_for(core.cpu()));
        self.obstacles.extend(obstacles);
    }

    fn run_together(&mut self, name: &str, cores: &mut [Core]) {
        self.collector.progress.cpu = None;
        self.collector.progress.checks.0 = self.finished + self.cpus.len();
        self.collector.starting(name);
        let (machine, options) = (self.machine, self.options);
        let run_on = move |core: &mut Core| {
            let check = Check::find(name, &[]).expect("only built-in checks run together");
            let mut collector = Collector::new(0, None);
            collector.progress.cpu = Some(core.cpu());
            let obstacles = run(machine, options, check, core, &mut collector);
            (core.cpu(), (collector.checks, obstacles))
        };
        cores
            .iter()
            .filter(|core| core.is_due())
            .for_each(|core| _ = self.held.remove(&core.cpu()));
        thread::scope(|scope| {
            let due = cores.iter_mut().filter(|core| core.is_due());
            let spawn =
                |core| thread::Builder::new().spawn_scoped(scope, move || run_on(core)).ok();
            for thread in Vec::from_iter(due.filter_map(spawn)) {
                self.held
                    .extend([thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it))]);
            }
        });
        // A limit on threads leaves some CPUs to this one.
        for core in cores.iter_mut().filter(|core| core.is_due()) {
            self.held.entry(core.cpu()).or_insert_with(|| run_on(core).1);
        }
    }

    /// Memory is no limit here, so each CPU keeps its own figures.
    fn accept(&mut self, _: &Alike<'_>, cpus: impl Iterator<Item = u32> + Clone) {
        for (checks, obstacles) in cpus.filter_map(|cpu| self.held.remove(&cpu)) {
            self.collector.checks.extend(checks);
            self.obstacles.extend(obstacles);
        }
    }
}
