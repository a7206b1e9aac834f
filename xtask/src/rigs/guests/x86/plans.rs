//! The `perf stat` line of `plan`, counted by perf and read back by `eval`.

use super::super::perf_line::{Line, agrees_with_stat, script};
use super::{Boot, Case};

/// Both tools skip the `exec`, as in the other comparisons with perf.
const RUN: &str = "-D 20 -- workload";

/// For the core at `index` of the processor `cpu`.
pub fn cases(boot: &Boot, title: &str, index: usize, cpu: &str) -> [Case; 2] {
    let catalog = cpu.split('-').next().unwrap_or(cpu);
    let case = |claim: &str, watchdog: u8, options: &str, line| {
        let metrics = "-M TopdownL1,TopdownL2,IPC,branch_miss_ratio --set smt_on=0";
        let prepare =
            format!("sysctl -qw kernel.nmi_watchdog={watchdog}; taskset -pc {index} $$ >/dev/null");
        boot.case(
            format!("{title}: perf counts the line of {claim}, and eval gives stat's metrics"),
            format!("{prepare}\n{}", script(options, metrics, line, RUN)),
            // The two tools multiplex at different moments.
            |printed| agrees_with_stat(printed, 6, 0.02),
        )
    };
    [
        case("this machine's plan", 0, "", Line::First),
        case("a named CPU's plan beside the watchdog", 1, &format!("--cpu {catalog}"), Line::Last),
    ]
}
