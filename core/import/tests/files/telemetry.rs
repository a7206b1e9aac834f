//! Arm's telemetry specifications, for a made-up core.

use serde_json::json;
use truecount_core::metric::{Compiler, Metric};
use truecount_import::{Error, Sources};

use super::*;

/// Its metric `revision` tells the files apart.
fn specification(part: &str, major: u8, minor: u8) -> Value {
    json!({
        "$schema": "v1.0.schema.json",
        "product_configuration": {
            "product_name": format!("Example {part}"), "implementer": "0x41", "part_num": part,
            "major_revision": major.to_string(), "minor_revision": minor,
        },
        "events": {"CPU_CYCLES": {"code": "0x0011"}},
        "metrics": {"revision": {"formula": format!("{}", 10 * major + minor)}},
    })
}

fn with(fields: Value) -> Library {
    let mut whole = specification("0xabc", 0, 0);
    whole.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    load(&folder(&[("a.json", whole)]), "a.json", None)
}

#[test]
fn events_and_metrics_keep_their_texts_units_groups_and_places_in_the_tree() {
    let metric = |samples| {
        json!({"title": "T", "formula": "WIDE", "description": "One\ntwo.",
        "units": "percent of slots", "sample_events": samples})
    };
    let library = with(json!({
        "events": {
            "WIDE": {"code": "0x80C0", "title": "Short", "description": "Long\ntext", "accesses": ["PMU"]},
            "TRACED": {"code": "0x1", "accesses": ["ETE"]},
            "NO_CODE": {"title": "Broken"},
        },
        "metrics": {"top": metric(json!([])), "child": metric(json!(["WIDE"])), "apart": metric(json!(null))},
        "groups": {"function": {}, "metrics": {"First": {"metrics": ["top"]}, "Rest": {"metrics": ["apart"]}}},
        "methodologies": {"topdown_methodology": {"decision_tree": {"root_nodes": ["top"], "metrics": [
            {"name": "top", "next_items": ["child", "Rest"], "sample_events": ["OTHER"]},
            {"name": "child", "next_items": ["top"], "sample_events": ["WIDE"]},
        ]}}},
    }));
    let [event] = library.events() else { panic!("{:?}", library.events()) };
    assert_eq!([&event.summary, &event.description], ["Short", "Long text"]);
    assert_eq!(code(&library, "wide", CorePmu::Cpu), (0x80c0, 0));
    assert!(library.omissions()[0].to_string().ends_with("(NO_CODE) is left out: it has no code"));

    let named = |name| library.metrics().find(|metric| metric.name == name).unwrap();
    let place = |it: Metric<'_>| [it.groups, it.parent, it.sample_next].join("|");
    assert_eq!(place(named("top")), "First;TopdownL1||OTHER");
    assert_eq!(place(named("child")), "TopdownL2;top_group|top|WIDE");
    assert_eq!(place(named("apart")), "Rest||");
    assert_eq!(named("top").description, "One two. If it is high, look at -M Rest.");
    assert_eq!(
        (named("top").title, named("top").scale_and_unit()),
        ("T", (1.0, "percent of slots"))
    );
}

#[test]
fn shifts_and_numerals_have_the_values_that_the_schema_gives_them() {
    let cases = [
        ("3.9 << 2", 12.0),
        ("1 + 2 << 1 << 2", 24.0),
        ("100 / (7 >> 1) * 3", 100.0),
        ("-7 >> 1", -4.0),
        ("0x10 + 0o10 + 0b10 + 1_000 + .5 + 1. + 1e3", 2027.5),
    ];
    for (formula, expected) in cases {
        let library = with(json!({"metrics": {"m": {"formula": formula}}}));
        let (metrics, mut memory, mut scratch) =
            (Vec::from_iter(library.metrics()), [0; 8192], [0; 1024]);
        let program = Compiler::new(&metrics).compile("m", &mut memory).unwrap();
        let values = program.evaluate(&[0_u64; 0], &mut scratch).unwrap();
        assert_eq!(values.iter().next().unwrap().get(), Ok(expected), "{formula}");
    }
    for formula in ["A << B", "A << 2.0", "A << 1 + 1", "A <<", "1.2.3"] {
        let library = with(json!({"metrics": {"m": {"formula": formula}}}));
        assert_eq!((library.metrics().len(), library.omissions().len()), (0, 1), "{formula}");
    }
}

fn revision(folder: &TempDir, below: &str, cpu: &str) -> Result<String, Error> {
    let sources = Sources::new(Some(cpu), &[folder.path().join(below)])?;
    Ok(sources.library().metrics().map(|metric| metric.formula).collect())
}

#[test]
fn without_a_mapping_a_midr_gets_the_latest_revision_up_to_its_own() {
    let tree = folder(&[
        ("data/pmu/cpu/family/a.json", specification("0xabc", 0, 2)),
        ("data/pmu/cpu/family/b.json", specification("0xabc", 1, 1)),
        ("data/pmu/cpu/other/c.json", specification("0xdef", 4, 0)),
        ("data/pmu/cpu/schemas/s.json", json!({"properties": {"product_configuration": {}}})),
    ]);
    let cases = [
        ("0x410fabc0", "2"),
        ("0x411fabc0", "2"),
        ("0x412fabc0", "11"),
        ("example-0xabc-r1p1", "11"),
    ];
    for below in ["", "data/pmu", "data/pmu/cpu", "data/pmu/cpu/family"] {
        for (cpu, expected) in cases {
            assert_eq!(revision(&tree, below, cpu).unwrap(), expected, "{below} {cpu}");
        }
    }
    assert_eq!(revision(&tree, "", "Example-0xdef").unwrap(), "40");
    assert!(matches!(revision(&tree, "", "example-0xabc"), Err(Error::NoRevision { .. })));
    for cpu in ["0x420fabc0", "haswell"] {
        assert!(matches!(revision(&tree, "", cpu), Err(Error::NotInTree { .. })));
    }
}

#[test]
fn the_mapping_goes_first_and_a_file_that_it_lists_must_be_there() {
    let mapping = json!({
        "0x41abc": {"name": "f/early"}, "0x410fabc3": {"name": "f/fixed"},
        "0x6dabc": {"name": "f/early"}, "0x41def": {"name": "f/gone"},
    });
    let tree = folder(&[
        ("mapping.json", mapping),
        ("specifications/f/early.json", specification("0xabc", 0, 2)),
        ("specifications/f/fixed.json", specification("0xabc", 0, 3)),
    ]);
    let cases =
        [("0x410fabc0", "2"), ("0x410fabc3", "3"), ("0x411fabc0", "3"), ("0x6d0fabc0", "2")];
    for (cpu, expected) in cases {
        assert_eq!(revision(&tree, "", cpu).unwrap(), expected, "{cpu}");
    }
    let error = revision(&tree, "", "0x410fdef0").unwrap_err().to_string();
    assert!(error.contains("gone.json: mapping.json lists it"), "{error}");
}
