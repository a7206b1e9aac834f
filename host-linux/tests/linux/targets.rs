//! Commands, processes and CPUs, through the public API.

use std::io::Write;
use std::process::{Command, Stdio};

use truecount_linux::{
    Aggregation, Cgroup, Error, Machine, Request, Sample, Sources, Stat, Target,
};

use crate::support::{can_count, machine, skip};

/// It takes a page fault for each page of its buffer, in the kernel, and others in user mode.
fn dd() -> Command {
    let mut command = Command::new("dd");
    command.args(["if=/dev/zero", "of=/dev/null", "bs=1M", "count=1", "status=none"]);
    command
}

fn first_count(sample: &Sample) -> f64 {
    sample.counts[0].value.unwrap_or_else(|| panic!("{sample:?}")).as_f64()
}

#[test]
fn repeated_runs_of_a_command_give_a_mean_with_its_spread_and_its_own_times() {
    if !can_count("page-faults:u") {
        return;
    }
    let request = Request::default().events("page-faults:u").formula("twice", "2 * faults:u");
    let mut stat = Stat::new(request.target(Target::Command).plan().unwrap());
    assert!(stat.run(dd).unwrap().success());
    let once = stat.samples().remove(0);
    assert!(first_count(&once) > 10.0 && once.counts[0].spread.is_none(), "{once:?}");
    assert!(once.user_time.zip(once.system_time).is_some(), "{once:?}");

    (0..3).for_each(|_| assert!(stat.run(dd).unwrap().success()));
    let mean = stat.samples().remove(0);
    assert!(first_count(&mean) < 2.0 * first_count(&once) && mean.counts[0].spread.is_some());
    assert_eq!(mean.metrics[0].value, Some(2.0 * first_count(&mean)));
    assert_eq!(stat.run(|| Command::new("false")).unwrap().code(), Some(1));
}

#[test]
fn only_whole_runs_of_a_command_enter_the_mean() {
    if !can_count("page-faults:u") {
        return;
    }
    let request = Request::default().events("page-faults:u");
    let of_this_thread = Stat::new(request.clone().plan().unwrap()).run(dd);
    assert!(matches!(of_this_thread, Err(Error::Usage(_))));

    let mut stat = Stat::new(request.target(Target::Command).plan().unwrap());
    assert!(stat.run(|| Command::new("/no/such/program")).is_err());
    stat.run(dd).unwrap();
    assert_eq!([stat.end_run(), stat.end_run()], [1, 1]);
}

#[test]
fn a_running_process_is_counted_with_the_children_that_it_starts_later() {
    if !can_count("page-faults:u") {
        return;
    }
    let script = "read line; /bin/true; /bin/true";
    let mut child = Command::new("sh").args(["-c", script]).stdin(Stdio::piped()).spawn().unwrap();
    let request = Request::default().events("faults:u").target(Target::Processes(vec![child.id()]));
    let mut stats = [false, true].map(|no_inherit| {
        let mut stat = Stat::new(request.clone().no_inherit(no_inherit).plan().unwrap());
        stat.attach(None).unwrap();
        stat.start().unwrap();
        stat
    });
    writeln!(child.stdin.take().unwrap()).unwrap();
    child.wait().unwrap();
    let [with_children, alone] = stats.each_mut().map(|stat| {
        stat.read().unwrap();
        first_count(&stat.samples()[0])
    });
    assert!(with_children > alone + 20.0, "{with_children} against {alone}");
    assert!(stats[0].plan().target().has_ended());
    assert!(matches!(request.plan(), Err(Error::NoTask(_))));
}

#[test]
fn each_cpu_gives_a_sample_for_each_interval_and_the_intervals_add_up() {
    let online = Machine::this().online().clone();
    let request = Request::default().events("cpu-clock").target(Target::Cpus(online.clone()));
    let mut stat = Stat::new(request.aggregation(Aggregation::Cpu).plan().unwrap());
    if stat.plan().groups().is_empty() {
        return skip("this user may not count whole CPUs");
    }
    stat.attach(None).unwrap();
    stat.start().unwrap();
    let intervals = [(); 2].map(|()| stat.read().map(|()| stat.interval()).unwrap());
    assert!(intervals.iter().all(|samples| samples.len() == online.len()));
    assert!(intervals[0][0].time < intervals[1][0].time);
    let sum = first_count(&intervals[0][0]) + first_count(&intervals[1][0]);
    assert!((first_count(&stat.samples()[0]) / sum - 1.0).abs() < 1e-9);
}

#[test]
fn a_cgroup_gives_a_sample_of_its_own_and_no_meter() {
    let Ok(root) = Cgroup::open("/") else { return skip("no cgroups are mounted") };
    let target = Target::Cgroups(vec![root], Machine::this().online().clone());
    let request = Request::default().events("page-faults").target(target);
    let mut stat = Stat::new(request.clone().plan().unwrap());
    if stat.plan().groups().is_empty() {
        return skip("this user may not count cgroups");
    }
    stat.run(dd).unwrap();
    let [sample] = &stat.samples()[..] else { panic!("{:?}", stat.samples()) };
    assert!(sample.cgroup.as_deref() == Some("/") && first_count(sample) > 10.0, "{sample:?}");
    assert!(matches!(request.open(), Err(Error::Usage(_))));
}

/// The PMUs have the software PMU's type, so `work` counts page faults on both core types.
#[test]
fn on_a_hybrid_a_meter_has_a_value_for_each_core_type_and_one_for_all() {
    let cpus = Vec::from_iter(Machine::this().online().iter());
    let (true, &[first, second, ..]) = (can_count("page-faults:u"), &cpus[..]) else {
        return skip("this needs two CPUs, and permission to count");
    };
    let pmu = |(name, cpu)| {
        format!(
            "{name}/type=1\n{name}/cpus={cpu}\n{name}/format/event=config:0-7\n{name}/events/work=event=2\n"
        )
    };
    let (_root, machine) = machine(&[("cpu_core", first), ("cpu_atom", second)].map(pmu).concat());
    let sources = Sources::built_in(None).unwrap();
    let mut meter =
        Request::default().on(&machine, &sources).formula("m", "work:u").open().unwrap();
    let (_, region) = meter.measure(|| vec![1_u8; 1 << 22]).unwrap();
    let each = Vec::from_iter(region.metrics().map(|(_, value)| value.get().unwrap()));
    assert!(each.len() == 2 && each[0] > 0.0, "{region}");
    assert_eq!(region.metric("m"), Some(Ok(each[0] + each[1])));
}
