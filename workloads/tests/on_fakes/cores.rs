//! Which cores run a check, with which others, and whose outcomes count.

use truecount_core::cpu::Topology;
use truecount_core::event::Ring;
use truecount_core::verdict::{Alike, Verdict};
use truecount_workloads::{Buffers, Check, Core, Coverage, Finding, Host, Options, Session, Suite};

use super::fake::{Fake, Results};

/// One run of a check on one CPU.
#[derive(Clone, Copy)]
struct Turn {
    cpu: u32,
    is_reported: bool,
    has_company: bool,
    is_short: bool,
}

/// Eight CPUs: two packages of two cores, whose siblings are numbered next to each other.
struct Machine {
    /// The count that is wrong in that turn, if one is. A count of 0 is inconclusive.
    miss: fn(Turn) -> Option<u32>,
    alone: Vec<Turn>,
    together: Vec<Vec<u32>>,
    accepted: Vec<(u32, Vec<u32>)>,
}

impl Machine {
    fn take_turn(&self, core: &mut Core, is_reported: bool, has_company: bool) -> Turn {
        let (cpu, turn) = (core.cpu(), std::cell::Cell::new(None));
        let run = |session: &mut Session<'_>| {
            let is_short = session.options() != &Options::DEFAULT;
            turn.set(Some(Turn { cpu, is_reported, has_company, is_short }));
            let miss = turn.get().and_then(self.miss);
            session.conclude(
                miss.map_or(Ok(()), |count| {
                    Err(if count == 0 { Finding::inconclusive(0) } else { Finding::fail(count) })
                }),
                &[],
            );
            Ok(())
        };
        let (mut pmu, mut results) = (Fake::counting(|run| run.truth), Results::default());
        let buffers = Buffers::split(&mut [], &Options::DEFAULT);
        core.run(&Check::new("", "", &run), &mut Session::new(&mut pmu, &mut results, buffers));
        turn.get().unwrap()
    }

    fn alone(&self) -> Vec<u32> {
        self.alone.iter().map(|turn| turn.cpu).collect()
    }
}

impl Host for Machine {
    fn run_alone(&mut self, _: &Check<'_>, core: &mut Core) {
        self.alone.push(self.take_turn(core, true, false));
    }

    fn run_together(&mut self, _: &str, cores: &mut [Core]) {
        let has_company = cores.iter().filter(|core| core.is_due()).count() > 1;
        let due = cores.iter_mut().filter(|core| core.is_due());
        self.together.push(due.map(|core| self.take_turn(core, false, has_company).cpu).collect());
    }

    fn accept(&mut self, alike: &Alike<'_>, cpus: impl Iterator<Item = u32> + Clone) {
        self.accepted.push((alike.model, cpus.collect()));
    }
}

/// Gives the machine, and how many outcomes passed and failed.
fn run(check: &str, coverage: Coverage<'_>, miss: fn(Turn) -> Option<u32>) -> (Machine, [u32; 2]) {
    let core = |cpu| Core::new(cpu, Topology::new(cpu / 4, cpu / 2 % 2, cpu % 2), 0);
    let (alone, together, accepted) = Default::default();
    let mut machine = Machine { miss, alone, together, accepted };
    let own = [Check::new("own", "", &|_| Ok(()))];
    let suite = Suite::new(Ring::User, &own, [check]).unwrap();
    let tally = suite.run_on(&mut Vec::from_iter((0..8).map(core)), coverage, &mut machine);
    (machine, [Verdict::Pass, Verdict::Fail].map(|verdict| tally.count(verdict)))
}

#[test]
fn one_core_of_each_package_leads_and_no_siblings_run_together() {
    let (machine, counts) = run("branches", Coverage::default(), |_| None);
    assert_eq!((machine.alone(), counts), (vec![0, 4], [8, 0]));
    assert_eq!(machine.together, [vec![2, 6], vec![1, 3, 5, 7]]);
    assert_eq!(machine.accepted, [(0, vec![1, 2, 3, 5, 6, 7])]);
}

#[test]
fn a_check_of_shared_caches_runs_alone_and_on_every_core_only_when_asked() {
    let named = Coverage { is_for_every_core: &|check| check == "llc", ..Coverage::default() };
    let exhaustive = Coverage { is_exhaustive: true, ..Coverage::default() };
    for (check, coverage, cpus) in [
        ("llc", Coverage::default(), 2),
        ("llc", named, 8),
        ("branches", exhaustive, 8),
        ("own", Coverage::default(), 8),
    ] {
        let (machine, counts) = run(check, coverage, |_| None);
        assert_eq!((machine.alone.len() as u32, counts), (cpus, [cpus, 0]), "{check}");
        assert!(machine.together.is_empty() && machine.alone.iter().all(|turn| !turn.is_short));
    }
}

#[test]
fn a_miss_that_needs_other_cores_is_no_failure_and_costs_no_full_run() {
    let (machine, counts) =
        run("cycles", Coverage::default(), |turn| turn.has_company.then_some(1));
    assert_eq!((machine.alone(), counts), (vec![0, 4], [8, 0]));
}

#[test]
fn a_miss_in_short_runs_alone_is_no_failure() {
    assert_eq!(run("cycles", Coverage::default(), |turn| turn.is_short.then_some(1)).1, [8, 0]);
    // CPU 1 differs from its leader, and then misses only in the run that is reported.
    let flaky = |turn: Turn| match turn.cpu {
        0 | 4 => Some(0),
        cpu => (cpu == 1 && turn.is_reported).then_some(1),
    };
    assert_eq!(run("cycles", Coverage::default(), flaky).1, [5, 0]);
}

#[test]
fn a_faulty_leader_costs_one_more_run_alone() {
    let (machine, counts) =
        run("cycles", Coverage::default(), |turn| (turn.cpu % 4 == 0).then_some(1));
    assert_eq!((machine.alone(), counts), (vec![0, 4, 1], [6, 2]));
    assert_eq!(machine.accepted, [(1, vec![2, 3, 5, 6, 7])]);
}

#[test]
fn only_the_first_failure_is_confirmed_at_full_size() {
    let (machine, counts) =
        run("cycles", Coverage::default(), |turn| (turn.cpu > 4).then_some(turn.cpu));
    let odd = machine.alone[2..].iter().map(|turn| (turn.cpu, turn.is_short));
    assert_eq!((Vec::from_iter(odd), counts), (vec![(5, false), (6, true), (7, true)], [5, 3]));
}
