//! The output of `perf list -j`, in the forms of several versions.

use serde_json::json;
use truecount_import::Encoding;

use super::*;

fn event(unit: &str, name: &str, terms: &str) -> Value {
    json!({"Unit": unit, "Topic": "cache", "EventName": name, "EventType": "Kernel PMU event",
        "Encoding": format!("{unit}/{terms}/")})
}

fn list(cpu: &str, records: Value) -> Library {
    load(&folder(&[("list.json", records)]), "list.json", Some(cpu))
}

#[test]
fn terms_become_codes_and_only_vendors_events_are_kept() {
    let mut described = event("cpu", "a.errata", "event=1");
    described["BriefDescription"] = "Loads  Spec update: HSD76, HSD29 (Precise event)".into();
    let library = list(
        "haswell",
        json!([
            {"EventName": "rNNN", "EventType": "Raw event descriptor"},
            {"Unit": "cpu", "EventName": "slots", "Encoding": "cpu/event=0,umask=4/"},
            event("software", "cs", "config=3"),
            event("cpu", "cycles", "legacy-hardware-config=0"),
            event("cpu", "a.all", "event=0x1a0,period=3,umask=0x102,cmask=4,inv=1,edge=1,any=1"),
            event("default_core", "a.offcore", "event=0xb7,(null)=0x186a3,umask=1,offcore_rsp=0x10001"),
            event("cpu", "l1d_pend_miss.pending", "event=0x48,umask=1"),
            described,
            event("cpu", "a.future", "event=1,novel=1"),
            event("uncore_imc_0", "unc_a", "event=4,period=0,umask=3"),
            event("uncore_imc_1", "unc_a", "event=4,period=0,umask=3"),
        ]),
    );
    assert_eq!(library.events().len(), 5);
    assert_eq!(code(&library, "a.all", CorePmu::Cpu), (0x101_04a4_02a0, 0));
    assert_eq!(code(&library, "a.offcore", CorePmu::Cpu), (0x1b7, 0x10001));
    let pending = library.core_event("l1d_pend_miss.pending", CorePmu::Cpu).unwrap();
    assert_eq!(pending.counters.general_mask(), 1 << 2);
    assert_eq!(library.events()[3].errata, ["HSD76", "HSD29"]);
    let uncore = &library.events()[4];
    assert_eq!(uncore.pmu, "uncore_imc");
    assert_eq!(uncore.encoding, Encoding::Terms("event=4,umask=3".into()));
    let [omission] = library.omissions() else { panic!("{:?}", library.omissions()) };
    assert!(omission.to_string().ends_with("unknown term `novel`"));
}

#[test]
fn a_metric_that_is_listed_for_each_group_is_one_metric() {
    let metric = |group, name| json!({"MetricGroup": group, "MetricName": name, "MetricExpr": "1", "Unit": "default_core"});
    let first = event("armv8_pmuv3_0", "op_spec", "event=0x803b");
    let records = json!([first, metric("A", "m"), metric("top_group", "m"), metric("top", "top")]);
    let library = list("0x410fd4f0", records);
    let metrics = library.metrics().map(|it| (it.name, it.groups, it.parent, it.pmu));
    assert_eq!(Vec::from_iter(metrics), [("m", "A;top_group", "top", ""), ("top", "", "", "")]);
    assert_eq!(code(&library, "op_spec", CorePmu::Cpu), (0x803b, 0));
}

#[test]
fn a_hybrids_metrics_are_left_out_if_they_do_not_name_their_core_type() {
    let records = json!([
        event("cpu_core", "a", "event=1"),
        event("cpu_atom", "a", "event=2"),
        {"MetricName": "m", "MetricExpr": "cpu_atom@a@ / clocks"},
    ]);
    let library = list("alderlake", records);
    assert_eq!([CorePmu::Core, CorePmu::Atom].map(|pmu| code(&library, "a", pmu).0), [1, 2]);
    assert_eq!(library.metrics().len(), 0);
    assert!(library.omissions()[0].to_string().contains("its metrics are left out"));
}
