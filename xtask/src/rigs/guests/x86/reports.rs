//! What the command says of a healthy machine.

use anyhow::{Result, ensure};

use super::super::{all_pass, counts};
use super::{Case, HYBRID, Printed, boot, named};

pub fn cases() -> Vec<Case> {
    let (zen, hybrid) = (boot(40, named("amdzen4")), boot(60, named(HYBRID)));
    let busy = "awk 'BEGIN { for (i = 0; i < 10000; i++); }'";
    vec![
        zen.case(
            "amdzen4: groups that fit are not said to share the counters",
            format!(
                "truecount stat -e '{{branches,cycles}},{{instructions,branch-misses}}' -- {busy}"
            ),
            |printed| printed.says("branch-misses").and(omits(printed, "share the counters")),
        ),
        zen.case(
            "amdzen4: groups that multiplex are said to",
            format!("truecount stat -e r1,r2,r3,r4,r5,r6,r7 -- {busy}"),
            |printed| printed.says("share the counters"),
        ),
        zen.case(
            "amdzen4: top-down and the default counts do not contradict each other",
            format!(
                "slot=de_no_dispatch_per_slot
                lost=$slot.no_ops_from_frontend,$slot.backend_stalls,$slot.smt_contention
                truecount stat -e cycles,de_src_op_disp.all,$lost -- {busy}
                truecount stat -d -- {busy}; truecount stat -M TopdownL1,TopdownL2 -- {busy}"
            ),
            |printed| {
                ensure!(printed.stderr.matches("Counts for").count() == 3, "a run is missing");
                omits(printed, "contradictory")
            },
        ),
        hybrid.case(
            "hybrid: --trust verifies only the core type that was checked",
            "truecount verify -C 1 branches --shrink 300 -r 1 --format json -o /tmp/atom.json
            truecount stat -a -e branches --trust /tmp/atom.json --format json -o - -- true",
            |printed| {
                let rows = counts(printed, 0)?;
                let statuses = Vec::from_iter(rows.iter().map(|row| &row["trust"]["status"]));
                ensure!(statuses == ["unchecked", "verified"], "{rows:?}");
                Ok(())
            },
        ),
        zen.case(
            "amdzen4: doctor accuses no counter while another user holds one",
            "truecount stat -o /dev/null -a -e branches:D -- truecount doctor",
            |printed| printed.says("Working: pmc2, pmc3, pmc4, pmc5"),
        ),
        zen.case(
            "amdzen4: an ordinary user verifies the counters in user mode",
            "sysctl -qw kernel.perf_event_paranoid=2
             su user -c 'truecount verify instructions lbr --shrink 300 -r 1 --format json'",
            |printed| all_pass(printed, 2),
        ),
        hybrid.case(
            "hybrid: each CPU has only the metrics of its own core type",
            "truecount stat -a -A -M IPC -- true",
            |printed| printed.says("CPU1").and(omits(printed, "undefined")),
        ),
        hybrid.case("hybrid: doctor finds nothing wrong", "truecount doctor", |printed| {
            let findings = printed.stdout.lines().filter(|row| row.contains(" NO "));
            ensure!(findings.into_iter().all(|row| row.contains("watchdog")));
            printed.says("Working: fixed0, fixed2, fixed4, fixed5, fixed6")
        }),
        hybrid.case(
            "hybrid: verify -a names each event",
            "truecount verify -a --shrink 10000 llc",
            |printed| {
                printed.says("cpu0-1 cache-references").and(printed.says("cpu0-1 cache-misses"))
            },
        ),
        hybrid.case(
            "hybrid: a meter adds up a region that moves between core types",
            "library-tests hardware::a_region",
            |printed| printed.says("1 passed; 0 failed; 0 ignored"),
        ),
        hybrid.case(
            "hybrid: with every E-core offline, the P-cores count as usual",
            "echo 0 >/sys/devices/system/cpu/cpu1/online
             truecount stat --format json -o - -e instructions -- true; truecount doctor",
            |printed| {
                let rows = counts(printed, 0)?;
                ensure!(rows.len() == 1 && rows[0]["value"].as_u64() > Some(0), "{rows:?}");
                printed.says("Working: pmc0").and(omits(printed, "cpu_atom]"))
            },
        ),
    ]
}

fn omits(printed: &Printed, words: &str) -> Result<()> {
    ensure!(printed.says(words).is_err(), "`{words}` is said");
    Ok(())
}
