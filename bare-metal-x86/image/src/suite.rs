//! The command line's checks, and what a core needs to run one.

use truecount_core::adapter::Memory;
use truecount_core::catalog::Catalog;
use truecount_core::event::Ring;
use truecount_core::verdict::Report;
use truecount_image::options::{EVENTS, METRICS, Options};
use truecount_workloads::{Buffers, Check, Core, Session, Suite};
use truecount_x86::{Delivery, Driver};

use crate::bail_out;
use crate::events::{self, Choice};
use crate::facts::this_cpu;
use crate::metrics;
use crate::platform::cores::Cpu;
use crate::platform::registers::Guarded;
use crate::platform::traps::Ring3;

/// Runs the check of that name on the core that calls it.
pub fn run_check(
    name: &str,
    options: &Options<'_>,
    (cpu, core): (&'static Cpu, &mut Core),
    memory: Option<&mut dyn Memory>,
    report: &mut dyn Report,
) {
    // A survey takes minutes, and cores of one type count the same events.
    let surveyed = (core.leads() || options.names_cpus()).then(|| Catalog::for_cpu(&this_cpu()));
    with_own_checks(Choice { options, surveyed }, |own| {
        let (mut driver, mut ring_3, mut scratch) =
            (Driver::new(Guarded), Ring3, cpu.scratch.lock());
        driver.use_interrupt(cpu.overflow(), Delivery::Nmi);
        driver.use_extra_registers(events::LOADED.registers);
        let mut session =
            Session::new(&mut driver, report, Buffers::split(&mut scratch, &options.method))
                .with_options(options.method)
                .with_vector_registers()
                .with_user_mode(&mut ring_3);
        if let Some(memory) = memory {
            session = session.with_memory(memory);
        }
        core.run(Check::find(name, own).expect("the suite has the check"), &mut session);
    });
}

/// Each core makes its own, since a check is not `Send`.
fn with_own_checks<T>(events: Choice<'_>, then: impl FnOnce(&[Check<'_>]) -> T) -> T {
    let count_events = |session: &mut Session<'_>| {
        events.count(session);
        Ok(())
    };
    let evaluate = |session: &mut Session<'_>| metrics::evaluate(session, events.options.metrics);
    then(&[
        Check::new(EVENTS, "The command line's events", &count_events).once_per_package(),
        // A defined value says nothing about whether the counters are right.
        Check::new(METRICS, "Built-in metrics have values", &evaluate)
            .not_hardware()
            .once_per_package(),
    ])
}

/// Lends `then` the command line's suite. Ends the run if that names something that does not exist.
pub fn with_suite<T>(options: &Options<'_>, then: impl FnOnce(&Suite<'_>) -> T) -> T {
    with_own_checks(Choice { options, surveyed: None }, |own| {
        // `events=` and `metrics=` add their checks to those that `checks=` names.
        let added = [EVENTS].into_iter().chain((!options.metrics.is_empty()).then_some(METRICS));
        let names = options.checks.iter().chain(added.filter(|_| !options.checks.is_empty()));
        let skipped = options.skip.iter().chain(options.events.is_empty().then_some(EVENTS));
        let suite = Suite::new(Ring::Kernel, own, names).and_then(|suite| suite.without(skipped));
        let suite = suite.unwrap_or_else(|error| bail_out(&error));
        check_events_and_metrics(options);
        then(&suite)
    })
}

/// Whether `checks=` names the check.
pub fn is_named(options: &Options<'_>, check: &str) -> bool {
    options.checks.iter().any(|name| name.eq_ignore_ascii_case(check))
}

/// Whether the user has asked for the check on each core, and not only on one of each package.
pub fn is_for_every_core(options: &Options<'_>, check: &str) -> bool {
    match check {
        EVENTS => options.names_cpus() || events::has_specs(options.events),
        _ => is_named(options, check),
    }
}

fn check_events_and_metrics(options: &Options<'_>) {
    if (is_named(options, EVENTS) || options.workload.is_some()) && options.events.is_empty() {
        bail_out(&"`checks=events` and `workload=` need `events=`");
    }
    events::check(options.events, &this_cpu());
    if let Some(word) = options.metrics.iter().find(|word| !metrics::is_known(word)) {
        bail_out(&format_args!("there is no built-in metric or group `{word}`"));
    }
}
