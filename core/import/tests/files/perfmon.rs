use serde_json::{Value, json};
use truecount_core::event::CorePmu;
use truecount_import::{Encoding, Library};

use crate::{code, folder, load, x86};

fn metrics(records: Value) -> Library {
    x86(json!({"Header": {}, "Metrics": records}))
}

#[test]
fn aliases_and_constants_become_events_and_machine_facts() {
    let library = metrics(json!([{
        "MetricName": "m",
        "Events": [
            {"Name": "PERF_METRICS.RETIRING", "Alias": "a"},
            {"Name": "X.Y:c1:ocr_msr_val=0x3", "Alias": "e"},
            {"Name": "UNC_CHA_Z:one_unit", "Alias": "c"},
        ],
        "Constants": [
            {"Name": "HYPERTHREADING_ON", "Alias": "smt_on"},
            {"Name": "20", "Alias": "weight"},
            {"Name": "SYSTEM_TSC_FREQ", "Alias": "hz"},
        ],
        "Formula": "a[0] * 1e9 + e / c if smt_on else max(#NA, weight * hz / DURATIONTIMEINSECONDS)",
        "UnitOfMeasure": "per second",
    }]));
    let metric = library.metrics().next().unwrap();
    assert_eq!(
        metric.formula,
        "topdown\\-retiring * 1e9 + X.Y:c1:ocr_msr_val\\=0x3 / (UNC_CHA_Z / source_count(UNC_CHA_Z)) \
         if #smt_on else max(NaN, (20) * #SYSTEM_TSC_FREQ / duration_time)"
    );
    assert_eq!(metric.scale_and_unit(), (1.0, "per second"));
}

#[test]
fn the_top_down_model_takes_the_tscs_frequency_for_its_ticks_in_the_run() {
    let library = metrics(json!([{
        "MetricName": "CPUs_Utilized", "Category": "TMA", "Formula": "a / b",
        "Events": [{"Name": "REF", "Alias": "a"}],
        "Constants": [{"Name": "SYSTEM_TSC_FREQ", "Alias": "b"}],
    }]));
    assert_eq!(
        library.metrics().next().unwrap().formula,
        "REF / (#SYSTEM_TSC_FREQ * duration_time)"
    );
}

#[test]
fn thresholds_of_both_styles_the_tree_and_the_events_to_sample_carry_over() {
    let library = metrics(json!([
        {"MetricName": "Retiring", "LegacyName": "metric_TMA_Retiring(%)", "Level": 1,
         "UnitOfMeasure": "percent", "Formula": "80",
         "Threshold": {"Formula": "metric_TMA_Retiring(%) >0.75"}},
        {"MetricName": "4K_Child", "LegacyName": "metric_TMA_..4K(%)", "Level": 2, "Formula": "1",
         "ParentCategory": "Retiring", "MetricGroup": "Own", "LocateWith": " A.B;#NA ",
         "Threshold": {"Formula": "a > 5", "ThresholdMetrics": [{"Alias": "a", "Value": "metric_TMA_..4K(%)"}]}},
    ]));
    let [top, child] = library.metrics().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!((top.threshold, top.groups), ("(Retiring / 100) >0.75", "TopdownL1"));
    assert_eq!((child.threshold, child.groups), (r"\4K_Child > 5", "Own;TopdownL2"));
    assert_eq!((child.parent, child.sample_next), ("Retiring", "A.B"));
}

#[test]
fn extended_masks_and_filters_of_uncore_events_go_where_linux_wants_them() {
    let library = x86(json!({"Events": [
        {"EventName": "A", "Unit": "CHA", "EventCode": "0x35", "UMask": "0x01", "UMaskExt": "0xC8",
         "Filter": "Filter1", "FILTER_VALUE": "0x433"},
        {"EventName": "B", "Unit": "IIO", "EventCode": "0x83", "UMask": "0x04", "UMaskExt": "0x70010",
         "PortMask": "0x01", "FCMask": "0x07", "Filter": "fc, chnl"},
        {"EventName": "C", "Unit": "IIO", "EventCode": "0x00", "CounterType": "FREERUN"},
    ]}));
    let encodings: Vec<_> = library.events().iter().map(|event| event.encoding.clone()).collect();
    assert_eq!(
        encodings,
        [
            Encoding::Terms("event=0x35,umask=0xc801,config1=0x43300000000".into()),
            Encoding::Terms("event=0x83,umask=0x4,ch_mask=0x1,fc_mask=0x7".into()),
            Encoding::Unknown,
        ]
    );
}

#[test]
fn a_hybrid_cpus_files_go_to_their_kind_of_core_by_mapfile_or_by_name() {
    let events = |code, extension| json!({"Events": [{"EventName": "E.F", "EventCode": code, "UMask": "0x01,0x02", "UMaskExt": extension}]});
    let mapfile = "Family-model,Version,Filename,EventType,Core Type,Native Model ID,Core Role Name\n\
        GenuineIntel-6-97,V1,/ADL/events/a_smallmont_core.json,hybridcore,0x20,0x1,Atom\n\
        GenuineIntel-6-97,V1,/ADL/events/a_bigcove_core.json,hybridcore,0x40,0x1,Core\n\
        GenuineIntel-6-97,V1,/ADL/events/a_uncore.json,uncore,,,\n";
    let tree = folder(&[
        ("mapfile.csv", mapfile.into()),
        ("ADL/events/a_smallmont_core.json", events("0xB7", "0x00")),
        ("ADL/events/a_bigcove_core.json", events("0x2A", "0x01")),
    ]);
    let mapped = load(&tree, "", Some("alderlake"));
    assert!(mapped.omissions()[0].to_string().contains("a_uncore.json: mapfile.csv lists"));
    for library in [mapped, load(&tree, "ADL", None)] {
        assert_eq!(code(&library, "e.f", CorePmu::Atom), (0x01b7, 0));
        assert_eq!(code(&library, "e.f", CorePmu::Core), (0x100_0000_012a, 0));
    }
}
