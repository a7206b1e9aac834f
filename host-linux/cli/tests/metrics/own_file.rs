//! The example of a user's own metric file, and the mistakes that are easy to make with it.

use crate::common::*;
use crate::{refused, values};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/own-metrics");

#[test]
fn the_example_prints_what_its_page_shows() {
    let page = std::fs::read_to_string(format!("{EXAMPLE}/README.md")).unwrap();
    let session = page.split_once("$ truecount ").unwrap().1.split_once("```").unwrap().0;
    let (command, shown) = session.split_once('\n').unwrap();
    // With git at hand, the result would also name the commit of this checkout.
    truecount(command)
        .current_dir(EXAMPLE)
        .env("PATH", "")
        .assert()
        .success()
        .stdout(shown.to_owned());
}

#[test]
fn an_option_that_was_left_out_is_named() {
    let eval = |more| {
        truecount(&format!("eval recording.txt --catalog metrics.json {more}"))
            .current_dir(EXAMPLE)
            .assert()
    };
    eval("").stderr(contains("-M all"));
    eval("-M all").stderr(contains("--cpu"));
    eval("-M all --cpu haswell").stderr("");
}

#[test]
fn a_bare_hyphen_is_pointed_out() {
    let recording = r#"{"page-faults:u": 6, "ref-cycles:u": 4}"#;
    assert_eq!(
        values(recording, "--expr f=page-faults --expr c=cycles"),
        [
            r"f=needs page (not recorded: write page\-faults for page-faults)",
            "c=needs cycles (not recorded)"
        ]
    );
}

#[test]
fn a_file_that_gives_no_metric_is_refused_with_what_to_do() {
    for (text, advice) in [
        (r#"[{"MetricName": "f", "MetricExpr": "page\-faults"}]"#, r"write \\ for a backslash"),
        (r#"{"ipc": "instructions / cycles"}"#, "MetricName and a MetricExpr"),
    ] {
        let (_file, path) = file(text);
        refused(&format!("eval - -Mall --catalog {path}"), advice);
    }
}
