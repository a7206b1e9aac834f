//! Which catalog a name comes from.

use super::*;

fn with_trees(factors: &[u32]) -> Home {
    let home = Home::new();
    for factor in factors {
        home.tree(&format!("source/v{factor}"), *factor);
        home.add(&format!("source/v{factor}"));
    }
    home
}

fn names(ran: &Assert) -> Value {
    column(&ran.json()["samples"][0]["metrics"], "name")
}

#[test]
fn a_command_of_built_in_names_prints_what_it_did_before() {
    let home = Home::new();
    home.tree("vendor", 2);
    home.write("vendor/haswell/tma.json", json!([metric("tma_retiring", "1"), metric("IPC", "1")]));
    let commands = [
        "eval counts.json --format json",
        "eval counts.json --format json --cpu haswell",
        "eval counts.json --cpu haswell -M Everyday,TopdownL1,ipc --expr x=IPC/UNKNOWN",
        "eval counts.json --cpu haswell --server",
        "plan --cpu haswell -e br_inst_retired.all_branches,sched:sched_switch -M TopdownL2",
        "generate --lang c --cpu haswell -M all",
        "generate --lang c --cpu haswell -M speed",
    ];
    let outputs = || commands.map(|args| home.run(args).get_output().clone());
    let before = outputs();
    home.add("vendor");
    assert_eq!(before, outputs());
    home.run("generate --lang c --cpu haswell -M speed").refused("does not use added catalogs");
}

#[test]
fn a_catalog_that_is_needed_only_for_an_event_changes_no_metric() {
    let home = with_trees(&[2]);
    let ran = home.eval("--cpu haswell -M page_faults_per_second --expr x=UNC_NEW.THING");
    assert_eq!(column(&ran.json()["samples"][0]["metrics"], "value"), json!([null, 50.0]));
    home.run("encode --cpu haswell unc_new.thing").success().stdout(contains("uncore_imc"));
    home.run("encode --cpu haswell unc_new.thin").refused("nearest known: UNC_NEW.THING");
    home.run("encode --cpu skylake unc_new.thing").refused("unknown event");
    home.eval("--cpu haswell -M sped").refused("nearest known: speed");
}

#[test]
fn a_built_in_group_keeps_a_member_whose_name_the_catalog_takes() {
    let home = with_trees(&[2]);
    let [alone, with_more] = ["Everyday", "Everyday,speed"].map(|words| {
        let names = names(&home.eval(&format!("--cpu haswell -M {words}")));
        names.as_array().unwrap().clone()
    });
    assert!(alone.iter().all(|name| with_more.contains(name)), "{with_more:?}");
}

#[test]
fn a_group_that_is_only_partly_built_in_comes_from_the_catalog() {
    let home = Home::new();
    home.tree("vendor", 2);
    let deep = json!({"MetricName": "deep", "MetricExpr": "1", "MetricGroup": "TopdownL3"});
    home.write("vendor/haswell/tma.json", json!([deep]));
    home.add("vendor");
    assert_eq!(names(&home.eval("--cpu haswell -M TopdownL3").stderr("")), json!(["deep"]));
    assert_eq!(names(&home.eval("--cpu haswell -M all")).as_array().unwrap().len(), 5);
}

#[test]
fn of_two_vendors_catalogs_the_last_one_that_has_the_names_is_used_alone() {
    let home = with_trees(&[2, 3]);
    assert_eq!(home.value("-M speed"), 9.0);
    assert_eq!(home.value("-M only_2"), 6.0);
    assert_eq!(home.value("-M speed,only_2"), 6.0);
    assert_eq!(home.value("--expr x=only_2+base"), 8.0);
    home.eval("--cpu haswell -M only_2,only_3").refused("are not mixed");
    home.add("source/v2").stdout(contains("Updated"));
    assert_eq!(home.value("-M speed"), 6.0);
}

#[test]
fn a_tree_on_the_command_line_replaces_the_added_ones_and_an_option_ignores_them() {
    let home = with_trees(&[2, 3]);
    home.tree("given", 5);
    assert_eq!(home.value("-M speed --catalog given"), 15.0);
    assert_eq!(home.value("-M speed --catalog v2 --no-added-catalogs"), 6.0);
    for option in ["--catalog given", "--catalog v2", "--no-added-catalogs"] {
        home.eval(&format!("--cpu haswell -M only_3 {option}")).refused("unknown metric");
    }
}

#[test]
fn own_metrics_may_use_a_vendors_but_never_redefine_what_those_rest_on() {
    let home = with_trees(&[2]);
    home.write("own.json", json!([metric("mine", "speed + 1")]));
    let ran = home.eval("--cpu haswell --catalog own.json -M all");
    assert_eq!(names(&ran), json!(["mine"]));
    assert_eq!(home.value("--catalog own.json -M all"), 7.0);

    home.write("clash.json", json!([metric("base", "100")]));
    let ran = home.eval("--cpu haswell --catalog clash.json -M speed");
    ran.refused("they use base, which another file defines too");

    home.add("own.json").stdout(contains("for any processor"));
    assert_eq!(home.value("-M mine"), 7.0);
    home.eval("-M mine").code(3);
    home.add("own.json --cpu haswell");
    assert_eq!(home.value("-M mine"), 7.0);
    home.eval("-M mine").refused("unknown metric");
}

#[test]
fn list_searches_descriptions_and_names_each_rows_catalog() {
    let home = with_trees(&[2, 3]);
    let list = |args: &str, keys: [&str; 2]| {
        let json = home.run(&format!("list {args} --cpu haswell --format json")).json();
        keys.map(|key| column(&json[args.split(' ').next().unwrap()], key))
    };
    let named = |args| list(args, ["name", "catalog"]);
    assert_eq!(named("events 'dram OPEN page'"), [json!(["UNC_NEW.THING"]), json!(["v3"])]);
    let described = list("events br_inst_retired.all_branches", ["description", "config"]);
    assert_eq!([&described[0][0], &described[1][0]], ["Every jump", "0xc4"]);
    assert_eq!(described[1].as_array().unwrap().iter().filter(|it| *it == "0xc4").count(), 1);
    assert_eq!(named("metrics only_"), [json!(["only_3", "only_2"]), json!(["v3", "v2"])]);
    assert_eq!(named("metrics 'starts with cold'")[0], json!(["migrations_per_second"]));
    assert_eq!(named("metrics page_faults_per")[1], json!([null]));
    assert!(!named("metrics topdownl1")[0].as_array().unwrap().contains(&json!("IPC")));
    assert_eq!(named("metrics only_ --no-added-catalogs")[0], json!([]));
}

#[test]
fn list_shows_both_codes_of_an_event_that_the_catalog_has_otherwise() {
    let home = Home::new();
    home.write("other.json", json!([{"EventName": "BACLEARS.ANY", "EventCode": "0x1"}]));
    home.add("other.json --cpu haswell");
    let events = &home.run("list events baclears.any --cpu haswell --format json").json()["events"];
    assert_eq!(column(events, "config"), json!(["0x1", "0x1fe6"]));
    assert_eq!(column(events, "catalog"), json!(["other", null]));
}

#[test]
fn survey_and_verify_take_an_added_event_only_when_it_is_named() {
    let home = Home::new();
    home.write("own.json", json!([{"EventName": "NOVEL.THING", "EventCode": "0x7f"}]));
    let survey = |args: &str| home.run(&format!("survey {args} --shrink 1000 --format json"));
    survey("'novel.*'").refused("no event matches");
    home.add("own.json");
    let found = survey("'novel.*'").json();
    assert_eq!(found["events"][0]["name"], "NOVEL.THING");
    assert_eq!(found["machine"]["vendor_source"], home.listed("source")[0]);
    assert!(survey("dummy").json()["machine"]["vendor_source"].is_null());

    let verify = |args: &str| home.run(&format!("verify -e novel.thing {args} -- true {{n}}"));
    assert_eq!(
        verify("--format json").json()["machine"]["vendor_source"],
        home.listed("source")[0]
    );
    verify("--no-added-catalogs").refused("unknown event");
}
