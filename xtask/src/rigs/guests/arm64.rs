//! An emulated Cortex-A57 and Neoverse N2: six general counters and one for cycles. They have the
//! MIDRs of those cores, but count little more than instructions and cycles.

use anyhow::{Result, ensure};

use super::{Boot, Case, Printed, STAT, all_pass, counts, number, perf_line, within};
use crate::emulate::ModelOptions;
use crate::guest::{Arch, Guest, KernelVersion, Program};

/// About 240 million instructions, which are as many nanoseconds and some 60 turns on the counters.
const LOOP: &str = "awk 'BEGIN { for (i = 0; i < 100000; i++); }'";
const SHORT_LOOP: &str = "awk 'BEGIN { for (i = 0; i < 10000; i++); }'";

/// A guest that also has perf, and the library's tests and example.
fn guest_with_tools() -> Result<Guest> {
    let mut guest = Guest::new(Arch::Arm64, KernelVersion::Stable)?;
    guest.add_perf()?;
    guest.add_built(Program::LibraryTests)?;
    guest.add_built(Program::Example)?;
    Ok(guest)
}

pub fn cases() -> Vec<Case> {
    let (plain, with_tools) = (
        Boot::new(150, || Guest::new(Arch::Arm64, KernelVersion::Stable)),
        Boot::new(200, guest_with_tools),
    );
    let cases = [
        counting(&plain, &with_tools),
        multiplexing(&plain, &with_tools),
        permissions(&plain),
        neoverse(),
    ];
    cases.into_iter().flatten().collect()
}

fn counting(plain: &Boot, with_tools: &Boot) -> Vec<Case> {
    vec![
        plain.case(
            "arm64: instructions, cycles and multiplexing pass",
            "truecount verify instructions cycles multiplexing --shrink 100 --format json",
            |printed| all_pass(printed, 3),
        )
        .quick(),
        plain.case(
            "arm64: the events that this PMU lists meet their known answers",
            "truecount verify known-events --shrink 100 --format json",
            |printed| {
                let result = printed.json(0)?;
                let checks = result["checks"].as_array().into_iter().flatten();
                let passed = checks.filter(|check| check["verdict"] == "pass");
                let passed = Vec::from_iter(passed.filter_map(|check| check["event"].as_str()));
                ensure!(passed == ["instructions", "cycles", "inst_retired", "cpu_cycles"]);
                Ok(())
            },
        )
        .quick(),
        with_tools.case(
            "arm64: IPC and its counts agree with perf within 0.1%",
            format!("{STAT} -M IPC -- {LOOP}; perf stat -x, -e instructions,cycles -- {LOOP}"),
            agrees_with_perf,
        ),
        plain.case(
            "arm64: an event that the PMU lacks is absent, and a code that reads 0 is doubted",
            format!("{STAT} -e branch-misses,r7f,inst_retired -- true"),
            |printed| {
                let rows = counts(printed, 0)?;
                ensure!(rows[0]["value"].is_null() && rows[0]["why"] == "not supported");
                ensure!(rows[1]["value"] == 0 && rows[1]["caveats"].is_array());
                ensure!(number(&rows[2]["value"])? > 1000.0 && rows[2]["caveats"].is_null());
                Ok(())
            },
        )
        .quick(),
        plain.case("arm64: doctor sees every counter of a full group move", "truecount doctor", |printed| {
            printed.says("yes  6 × instructions at once")
        }),
        plain.case(
            "arm64: a tracepoint counts each write",
            format!("{STAT} -e syscalls:sys_enter_write -- dd if=/dev/zero of=/dev/null count=321 status=none"),
            |printed| within(0.0, number(&counts(printed, 0)?[0]["value"])?, 321.0),
        ),
        plain.case(
            "arm64: a cgroup counts its own work and no other's",
            format!(
                "mkdir /sys/fs/cgroup/busy /sys/fs/cgroup/idle
                 truecount stat -G idle true 2>said || grep subtree_control said >&2 || exit
                 echo +pids >/sys/fs/cgroup/cgroup.subtree_control
                 cat >join <<'END'\n(echo 0 >/sys/fs/cgroup/busy/cgroup.procs; exec {SHORT_LOOP}); {SHORT_LOOP}\nEND
                 {STAT} -e instructions:u -- {SHORT_LOOP}
                 {STAT} -e instructions:u --for-each-cgroup busy,idle -- sh join"
            ),
            |printed| {
                let (alone, by_cgroup) = (counts(printed, 0)?, printed.json(1)?);
                let count = |sample: usize| &by_cgroup["samples"][sample]["counts"][0]["value"];
                ensure!(count(1).is_null(), "the idle cgroup has a count");
                within(0.01, number(count(0))?, number(&alone[0]["value"])?)
            },
        ),
        with_tools.case(
            "arm64: the library's hardware tests pass, with reads in user space",
            "sysctl kernel.perf_user_access=1 && library-tests --test-threads 1 hardware --skip between_cpus",
            |printed| {
                ensure!(printed.status == 0);
                printed.says("; 0 ignored;")?;
                printed.says("reads_in_user_space_agree_with_the_kernels")
            },
        ),
        with_tools.case("arm64: the example verifies the counters and gives an IPC", "example 100", |printed| {
            ensure!(printed.status == 0 && printed.says("No hardware counter").is_err());
            printed.says("instructions: pass\ncycles: pass").and(printed.says("IPC: 1.000"))
        }),
    ]
}

fn multiplexing(plain: &Boot, with_tools: &Boot) -> Vec<Case> {
    let copies = |count| vec!["instructions:u"; count].join(",");
    let after_alone =
        |command: String| format!("{STAT} -e instructions:u -- {LOOP}; {command} -- {LOOP}");
    vec![
        plain
            .case(
                "arm64: 12 events on 6 counters scale to within 1%",
                after_alone(format!("{STAT} -e {}", copies(12))),
                |printed| estimates(printed, 12, 0.4..=0.6, 0.01),
            )
            .quick(),
        plain.case(
            "arm64: an oversized group is split, not read as 0",
            after_alone(format!("{STAT} -e '{{{}}}'", copies(9))),
            |printed| printed.says("was split").and(estimates(printed, 9, 0.3..=0.99, 0.01)),
        ),
        with_tools.case(
            "arm64: a group that the kernel takes but never runs is split",
            // perf holds two counters, which the kernel's check of a new group does not see.
            after_alone(format!("perf stat -a -e r8:D,r8:D {STAT} -e '{{{}}}'", copies(6))),
            |printed| printed.says("was split").and(estimates(printed, 6, 0.3..=0.99, 0.01)),
        ),
        plain.case(
            "arm64: with --no-multiplex no count is an estimate",
            after_alone(format!("{STAT} --no-multiplex -e {}", copies(12))),
            |printed| estimates(printed, 12, 1.0..=1.0, 0.001),
        ),
        plain.case(
            "arm64: only a metric too large for one group says that it was not counted together",
            format!(
                "{STAT} --expr large=r8+r8:u+r8:k+r0+r0:u+r0:k+r7f+r7f:u \
                 --expr small=r8:u/r11:u -- {LOOP}"
            ),
            |printed| {
                let metrics = &printed.json(0)?["samples"][0]["metrics"];
                ensure!(metrics[0]["caveats"][0]["kind"] == "not_counted_together");
                // The two metrics' groups were multiplexed.
                let caveats = metrics[1]["caveats"].as_array().map(Vec::as_slice);
                ensure!(matches!(caveats, Some([only]) if only["kind"] == "estimate"));
                ensure!(number(&metrics[1]["caveats"][0]["running"])? < 1.0);
                // QEMU's core takes one cycle for each instruction.
                within(0.001, number(&metrics[1]["value"])?, 1.0)
            },
        ),
    ]
}

fn neoverse() -> Vec<Case> {
    let boot = Boot::new(150, || {
        let machine = ModelOptions { cpu: Some("neoverse-n2".into()), ..ModelOptions::default() };
        let mut guest = Guest::new(Arch::Arm64, KernelVersion::Stable)?.on(machine);
        guest.add_perf()?;
        Ok(guest)
    });
    // Ten events in all, which need two groups. The codes that QEMU lacks only fill the counters.
    let metrics = "--expr a=INST_RETIRED:u/CPU_CYCLES:u+r70+r71+r72+r73 \
        --expr b=3*inst_retired/cycles+r74+r75 -M IPC";
    let round_trip = |options: &str| {
        boot.case(
            format!("neoverse-n2: perf counts the line of `plan{options}`, and eval gives stat's metrics"),
            perf_line::script(options, metrics, perf_line::Line::First, &format!("-- {LOOP}")),
            |printed| perf_line::agrees_with_stat(printed, 3, 0.001),
        )
    };
    vec![
        boot.case(
            "neoverse-n2: a built-in name that QEMU lacks is never shown as 0",
            format!(
                "{STAT} -e INST_RETIRED,STALL_SLOT,LD_SPEC,LD_RETIRED -M TopdownL1,IPC -- true"
            ),
            lacking_names_have_no_value,
        ),
        boot.case(
            "neoverse-n2: list, encode and doctor know the core and what the kernel has of it",
            "truecount list events --format json; truecount encode LD_SPEC,OP_SPEC --format json
             truecount doctor --format json",
            |printed| {
                let listed = printed.json(0)?;
                let rows = listed["events"].as_array().into_iter().flatten();
                let names = Vec::from_iter(rows.filter_map(|row| row["name"].as_str()));
                ensure!(["cycles", "CPU_CYCLES", "LD_SPEC"].iter().all(|it| names.contains(it)));
                ensure!(!["branch-misses", "OP_SPEC"].iter().any(|it| names.contains(it)));
                let encoded = &printed.json(1)?["events"];
                ensure!(encoded[0]["config"] == "0x70" && encoded[0]["counters"].is_array());
                ensure!(encoded[1]["config"] == "0x3b" && encoded[1]["counters"].is_null());
                ensure!(printed.json(2)?["cpus"][0]["catalog"] == "neoverse-n2");
                Ok(())
            },
        ),
        boot.case(
            "neoverse-n2: plan packs metrics onto the counters that the kernel really has",
            // perf takes two of the six.
            format!(
                "truecount plan --format json {metrics}
                 perf stat -a -e r8:D,r8:D truecount plan --format json \
                 --expr a=r70+r71 --expr b=r72+r73 --expr c=r74+r75 --expr d=r76+r77"
            ),
            |printed| {
                let sizes = |position| -> Result<Vec<usize>> {
                    let plan = printed.json(position)?;
                    let mut metrics = plan["metrics"].as_array().into_iter().flatten();
                    ensure!(metrics.all(|row| row["group"].is_u64()), "a metric is split");
                    let groups = plan["groups"].as_array().into_iter().flatten();
                    Ok(groups.filter_map(|group| Some(group["events"].as_array()?.len())).collect())
                };
                ensure!(sizes(0)? == [6, 4] && sizes(1)? == [4, 4]);
                Ok(())
            },
        ),
        round_trip(""),
        round_trip(" --cpu neoverse-n2"),
    ]
}

fn lacking_names_have_no_value(printed: &Printed) -> Result<()> {
    let rows = counts(printed, 0)?;
    ensure!(number(&rows[0]["value"])? > 1000.0);
    ensure!(rows[1..4].iter().all(|row| row["value"].is_null()));
    ensure!(rows[1]["why"] == "not supported" && rows[3]["why"] == "not supported");
    printed.says("has not been seen to count")?;
    let metrics = printed.json(0)?["samples"][0]["metrics"].as_array().cloned().unwrap_or_default();
    let (topdown, others): (Vec<_>, Vec<_>) = metrics
        .iter()
        .partition(|row| row["name"].as_str().is_some_and(|it| it.starts_with("tma_")));
    ensure!(topdown.len() == 4 && topdown.iter().all(|row| row["value"].is_null()));
    within(0.001, number(&others[0]["value"])?, 1.0)
}

fn permissions(plain: &Boot) -> Vec<Case> {
    let at_level = |level, command: &str| {
        format!("sysctl -qw kernel.perf_event_paranoid={level}; su user -c '{command}'")
    };
    vec![
        plain.case(
            "arm64: a user who may count nothing is told how to fix it",
            at_level(3, "truecount doctor; truecount stat -- true"),
            |printed| {
                let advice = "is 3, which forbids all counting. Run `sudo sysctl kernel.perf_event_paranoid=2`";
                ensure!(printed.stdout.contains(advice) && printed.stderr.contains(advice));
                ensure!(printed.status == 3);
                Ok(())
            },
        ),
        plain.case(
            "arm64: a user who may not count the kernel gets user space, labelled so",
            at_level(2, &format!("{STAT} -e instructions,cs -M IPC -- true")),
            |printed| {
                let rows = counts(printed, 0)?;
                ensure!(rows[0]["event"] == "instructions:u" && number(&rows[0]["value"])? > 0.0);
                ensure!(rows[1]["why"] == "not permitted", "context switches would read 0");
                number(&printed.json(0)?["samples"][0]["metrics"][0]["value"])?;
                printed.says("kernel.perf_event_paranoid=1")
            },
        ),
        plain.case(
            "arm64: a user is refused all CPUs and root's process, each with its own advice",
            at_level(2, "truecount stat -a -- true; truecount stat -p 1 -- true"),
            |printed| {
                printed.says("perf_event_paranoid=0").and(printed.says("the process's owner"))
            },
        ),
    ]
}

fn agrees_with_perf(printed: &Printed) -> Result<()> {
    let perfs = printed.stderr.lines().filter_map(|line| line.split(',').next()?.parse().ok());
    let [instructions, cycles] = perfs.collect::<Vec<f64>>()[..] else {
        anyhow::bail!("perf failed")
    };
    let rows = counts(printed, 0)?;
    within(0.001, number(&rows[0]["value"])?, instructions)?;
    within(0.001, number(&rows[1]["value"])?, cycles)?;
    within(
        0.001,
        number(&printed.json(0)?["samples"][0]["metrics"][0]["value"])?,
        instructions / cycles,
    )
}

/// Holds the counts of the second result against the one unscaled count of the first.
fn estimates(
    printed: &Printed,
    events: usize,
    share: std::ops::RangeInclusive<f64>,
    tolerance: f64,
) -> Result<()> {
    let (exact, rows) = (number(&counts(printed, 0)?[0]["value"])?, counts(printed, 1)?);
    ensure!(rows.len() == events, "there are {} counts", rows.len());
    for row in rows {
        ensure!(share.contains(&number(&row["running"])?), "a share is outside {share:?}");
        within(tolerance, number(&row["value"])?, exact)?;
    }
    Ok(())
}
