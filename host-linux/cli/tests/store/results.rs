//! Results name the catalogs that they used.

use super::*;

#[test]
fn a_result_names_a_catalog_only_if_it_used_it() {
    let home = Home::new();
    home.tree("vendor", 2);
    home.add("vendor --name added");
    let named = |args: &str| {
        let ran = home.eval(&format!("--cpu haswell {args}"));
        ran.json()["machine"]["vendor_catalog"].as_str().map(String::from)
    };
    assert!(named("-M speed").unwrap().starts_with("added (added 2"));
    assert_eq!(named("-M speed --catalog added"), named("-M speed"));
    assert_eq!(named("-M speed --catalog vendor").unwrap(), "vendor");
    assert_eq!([named("-M IPC"), named("--catalog vendor")], [None, None]);
    for command in ["eval counts.json", "plan"] {
        let ran = home.run(&format!("{command} --cpu haswell -M speed"));
        ran.success().stdout(contains("Catalog: added (added 2"));
    }
}

#[test]
fn report_shows_a_change_of_catalog_and_eval_names_only_the_latest() {
    let home = Home::new();
    for (name, factor) in [("old", 2), ("new", 3)] {
        home.tree(&format!("source/{name}"), factor);
        home.add(&format!("source/{name}"));
        home.eval(&format!("--cpu haswell -M speed -o {name}.json")).success();
    }
    let ran = home.run("report new.json --against old.json").success();
    let line = ran.out().lines().find(|line| line.contains("vendor_catalog")).unwrap();
    assert!(line.contains("old (added") && line.contains("new (added"), "{line}");

    let again = home.run("eval old.json --cpu haswell -M speed").success();
    again.stdout(contains("Catalog: new").and(contains("Catalog: old").not()));
}

#[test]
fn stat_takes_an_added_metric_and_leaves_its_default_ones_alone() {
    let home = Home::new();
    let stat = |args: &str| home.run(&format!("stat --format json -o - {args} -- true")).json();
    let names = |result: &Value| column(&result["samples"][0]["metrics"], "name");
    let before = stat("");
    home.write("own.json", json!([metric("cpus_utilized", "1"), metric("mine", "40 + 2")]));
    home.add("own.json");
    let (after, chosen) = (stat(""), stat("-M mine"));
    assert_eq!((names(&after), &after["machine"]), (names(&before), &before["machine"]));
    assert_eq!(chosen["samples"][0]["metrics"][0]["value"], 42.0);
    assert_eq!(chosen["machine"]["vendor_source"], home.listed("source")[0]);
}

#[test]
fn a_gate_of_compare_finds_an_added_metric() {
    let home = Home::new();
    home.write("own.json", json!([metric("mine", "40 + 2")]));
    home.add("own.json");
    let result = home.run("compare -r 2 --fail-if 'mine>+1%' --format json true true").json();
    assert_eq!(result["comparisons"][0]["gates"][0]["verdict"], "pass");
    assert_eq!(result["machine"]["vendor_source"], home.listed("source")[0]);
}
