//! One run: finds the cores, starts them, and runs the suite on them.

use core::iter;

use truecount_core::cpu::Topology;
use truecount_core::event::Ring;
use truecount_core::log::START;
use truecount_core::verdict::{Outcome, Report, Verdict};
use truecount_image::command_line::CommandLine;
use truecount_image::options::Options;
use truecount_workloads::{Core, Coverage, Suite, Tally};
use truecount_x86::Registers;

use crate::facts::{self, Facts};
use crate::host::{Host, Output, Reporter};
use crate::platform::cores::{self, Cpu, MAX_CORES, NotStarted};
use crate::platform::firmware::Firmware;
use crate::platform::registers::Guarded;
use crate::platform::{BootInfo, apic, loader};
use crate::screen::{self, Tone};
use crate::{bail_out, output, suite};

/// APIC IDs. A core's number is its position, and as in Linux the first is the one that booted.
type ApicIds = heapless::Vec<u32, MAX_CORES>;

/// Logs the facts of the machine, checks each chosen core, and gives the verdict on them all.
pub fn check_every_core(
    command_line: &CommandLine,
    options: &Options<'_>,
    mut machine: BootInfo,
    mut log: Output,
) -> Verdict {
    facts::of_machine(&machine, &mut log);
    if !options.checks.is_empty() {
        log.fact("checks", options.checks);
    }
    let first_core = Facts::of_this_core();
    first_core.write(&mut log);
    let ids = find_cores(options, &machine, &mut log);
    screen::line(Tone::Plain, first_core.headline());

    suite::with_suite(options, |suite| {
        let (cpus, cores) = make_room(options, &ids, &mut machine);
        // If the firmware hangs in starting the cores, the log shows that.
        log.starting(START);
        output::sync();
        output::show_places();
        screen::line(Tone::Plain, "");
        let reporter = Reporter { log, command_line, cpu: 0, progress: (0, suite.checks().len()) };
        let mut run = Some((Host { options, cpus, arena: machine.arena, reporter }, cores));
        let mut verdict = Verdict::Inconclusive;
        loader::with_cores(cpus, &mut || {
            let (host, cores) = run.take().expect("there is one run");
            verdict = check(suite, host, cores, &first_core);
        });
        verdict
    })
}

/// Takes memory for each chosen core, or ends the run.
fn make_room(
    options: &Options<'_>,
    ids: &ApicIds,
    machine: &mut BootInfo,
) -> (&'static [Cpu], &'static mut [Core]) {
    let mut chosen = (0..).zip(ids).filter(|&(cpu, _)| options.wants_cpu(cpu));
    let (count, words) = (chosen.clone().count(), options.method.scratch_words());
    let cores = machine.arena.collect(count, |_| Some(Core::new(0, Topology::default(), 0)));
    let cpus = machine.arena.collect(count, |arena| {
        chosen.next().and_then(|(number, &id)| Cpu::new(number, id, words, arena))
    });
    match (cpus, cores) {
        (Some(cpus), Some(cores)) if cpus.len() == count => (cpus, cores),
        (cpus, _) => bail_out(&format_args!(
            "the free memory below 4 GiB is enough for {} of the {count} cores: use `cpus=`",
            cpus.map_or(0, |cpus| cpus.len())
        )),
    }
}

fn check(suite: &Suite<'_>, mut host: Host<'_>, cores: &mut [Core], first_core: &Facts) -> Verdict {
    let (mut tally, mut started, options) = (Tally::default(), 0, host.options);
    for cpu in host.cpus {
        let log = &mut host.reporter.log;
        if let Err(why) = cpu.has_started() {
            tally.record(report_missing(cpu, why, log));
            continue;
        }
        cores::run(iter::once((cpu, &mut (&mut cores[started], log))), |cpu, (core, log)| {
            let topology = Topology::from_cpuid(|leaf, subleaf| Guarded.cpuid(leaf, subleaf));
            log.topology(cpu.number, topology);
            Facts::of_this_core().write_changes(first_core, cpu.number, log);
            **core = Core::new(cpu.number, topology, facts::core_type());
        });
        started += 1;
    }
    let cores = &mut cores[..started];
    let coverage = Coverage {
        is_exhaustive: options.is_exhaustive,
        is_for_every_core: &|check| suite::is_for_every_core(options, check),
        is_required: &|check| suite::is_named(options, check),
    };
    tally += suite.run_on(cores, coverage, &mut host);

    let mut log = host.reporter.log;
    if let Some(note) = suite.coverage_note(cores, coverage, Ring::Kernel) {
        log.note(format_args!("{note} `exhaustive=yes` runs everything on every core."));
    }
    log.finish();
    output::sync();
    let is_short_of_cores = started < host.cpus.len() && tally.verdict() == Verdict::Pass;
    let verdict = if is_short_of_cores { Verdict::Inconclusive } else { tally.verdict() };
    screen::verdict(verdict, &tally, started);
    if let Some(Err(why)) = loader::file_status() {
        screen::line(Tone::Warning, why);
    }
    verdict
}

/// A core that does not answer fails. One that cannot be asked is skipped.
fn report_missing(cpu: &Cpu, why: NotStarted, log: &mut Output) -> Verdict {
    let verdict = if why == NotStarted::NoAnswer { Verdict::Fail } else { Verdict::Skip };
    let why = format_args!("the core with APIC ID {}: {why}", cpu.apic_id);
    let mut outcome = Outcome::new(START, verdict);
    outcome.why = Some(why);
    log.set_cpu(Some(cpu.number));
    log.outcome(&outcome);
    screen::finding(verdict, format_args!("{START} on cpu{}: {why}", cpu.number));
    verdict
}

fn find_cores(options: &Options<'_>, machine: &BootInfo, log: &mut Output) -> ApicIds {
    if options.x2apic && !apic::has_x2apic() {
        bail_out(&"cannot use `apic=x2apic`: this processor has no x2APIC");
    } else if options.x2apic && !apic::is_x2apic() && !loader::KEEPS_THE_MACHINE {
        bail_out(&"cannot use `apic=x2apic`: the firmware could not have its xAPIC back");
    }
    let own_id = apic::enable(options.x2apic).and_then(|()| apic::id());
    let mut cores = ApicIds::from_iter([own_id.unwrap_or_default()]);
    cores::set_first(cores[0]);
    match own_id.map(|_| listed_cores(machine, &mut cores)) {
        Ok(Ok(())) => {}
        Ok(Err(why)) => log.note(why),
        Err(_) => log.note("The local APIC faults, so only the core that booted was checked."),
    }
    log.fact("apic", if apic::is_x2apic() { "x2apic" } else { "xapic" });
    log.fact("cpus", cores.len());
    if let Some(cpu) = options.last_named_cpu().filter(|&cpu| cpu as usize >= cores.len()) {
        let last = cores.len() - 1;
        bail_out(&format_args!("cannot use `cpus=`: there is no core {cpu}; the last is {last}"));
    }
    cores
}

fn listed_cores(machine: &BootInfo, cores: &mut ApicIds) -> Result<(), &'static str> {
    let mut listed = Err("ACPI lists no cores, so only the one that booted was checked.");
    if let Some(firmware) = Firmware::find(machine.acpi) {
        firmware.each_core(|id| {
            let is_kept = cores.contains(&id) || cores.push(id).is_ok();
            listed = is_kept.then_some(()).ok_or("ACPI lists too many cores: some were left out.");
        });
    }
    listed
}
