//! Adding folders, and keeping the store whole.

use std::os::unix::fs::symlink;

use super::*;

#[test]
fn an_added_tree_outlives_its_source_is_updated_by_adding_it_again_and_can_be_removed() {
    let home = Home::new();
    home.tree("vendor", 2);
    home.add("vendor --cpu haswell").stdout(contains("It has 2 events and 4 metrics for haswell."));
    fs::remove_dir_all(home.path("vendor")).unwrap();
    assert_eq!(home.value("-M speed"), 6.0);

    let before = files_in(&home.path("store")).len();
    home.tree("vendor", 3);
    home.add("vendor").stdout(contains("Updated vendor"));
    assert_eq!(home.value("-M speed"), 9.0);
    assert_eq!(files_in(&home.path("store")).len(), before);

    home.run("catalog remove vendor").success();
    home.eval("--cpu haswell -M speed").refused("`truecount catalog add`");
    assert_eq!(files_in(&home.path("store")), [".truecount-lock"]);
    assert!(home.path("vendor/mapfile.csv").exists());
}

#[test]
fn only_a_catalogs_files_are_copied_from_a_checkout() {
    let home = Home::new();
    home.tree("linux/tools/perf/pmu-events/arch/x86", 2);
    home.write("linux/tools/perf/pmu-events/arch/x86/unlisted/a.json", "[]");
    home.write("linux/other.json", "not JSON");
    home.add("linux");
    assert_eq!(files_in(&home.copies()).len(), 5);
    assert_eq!(home.value("-M speed"), 6.0);
    assert_eq!(home.value("-M speed --catalog ./linux"), 6.0);
}

#[test]
fn one_cpus_folder_is_used_only_for_that_cpu() {
    let home = Home::new();
    home.tree("tree", 2);
    home.add("tree/later");
    home.eval("--cpu AuthenticAMD-23-31-0 -M later").success();
    // The pattern of `later` covers this one too, but an earlier row claims it.
    home.eval("--cpu AuthenticAMD-23-1-1 -M later").refused("unknown metric");

    for folder in ["haswell", "copy"] {
        fs::create_dir(home.path(folder)).unwrap();
        for file in ["events.json", "metrics.json"] {
            fs::copy(home.path("tree/haswell").join(file), home.path(folder).join(file)).unwrap();
        }
    }
    for (source, name) in [("haswell", "haswell"), ("copy --cpu haswell", "copy")] {
        home.add(source);
        home.eval("--cpu GenuineIntel-6-45-1 -M speed").success();
        home.eval("--cpu skylake -M speed").refused("unknown metric");
        home.eval("-M speed").refused("unknown metric");
        home.run(&format!("catalog remove {name}")).success();
    }
}

#[test]
fn two_sources_of_one_name_are_both_kept() {
    let home = Home::new();
    for (source, factor) in [("a/vendor", 2), ("b/vendor", 3), ("a/vendor", 4)] {
        home.tree(source, factor);
        home.add(source);
    }
    assert_eq!(home.listed("name"), json!(["vendor", "vendor-2"]));
    assert_eq!([home.value("-M speed"), home.value("-M speed --catalog vendor-2")], [12.0, 9.0]);
}

#[test]
fn a_bad_source_is_refused_with_its_cause_and_the_earlier_copy_stays() {
    let home = Home::new();
    home.tree("vendor", 2);
    home.add("vendor");
    home.write("outside.json", json!([metric("secret", "1")]));
    let (before, extra) = (files_in(&home.path("store")), home.path("vendor/later/extra.json"));
    let refused = |cause| {
        home.run("catalog add vendor").refused(cause);
        assert_eq!(files_in(&home.path("store")), before);
        let _ = fs::remove_file(&extra);
    };
    fs::write(&extra, "[{").unwrap();
    refused("vendor/later/extra.json: EOF");
    symlink("../../outside.json", &extra).unwrap();
    refused("extra.json leads out of the source");
    symlink("nothing.json", &extra).unwrap();
    refused("cannot read");
    Command::new("mkfifo").arg(&extra).assert().success();
    refused("extra.json is not a regular file");
    fs::File::create(&extra).unwrap().set_len(513 << 20).unwrap();
    refused("past the limit of 512 MiB");
    home.write("vendor/mapfile.csv", "GenuineIntel-6-3C,v1,../outside.json,core");
    refused("outside.json leads out of the source");
    home.write("vendor/mapfile.csv", "GenuineIntel-6-3C,v1,gone,core");
    refused("has none of the files");
    assert_eq!(home.value("-M speed"), 6.0);

    home.write("project/package.json", json!({"name": "a"}));
    home.run("catalog add project").refused("holds no events or metrics");
    home.run("catalog add missing").refused("a source is a folder, a git URL or `perf`");
    home.run("catalog add outside.json --cpu haswel").refused("nearest known: haswell");
    assert_eq!(home.listed("name"), json!(["vendor"]));
}

#[test]
fn a_link_within_the_source_becomes_a_copy() {
    let home = Home::new();
    home.tree("vendor", 2);
    symlink("../first/metrics.json", home.path("vendor/haswell/more.json")).unwrap();
    home.add("vendor");
    assert!(!home.copies().join("haswell/more.json").is_symlink());
    assert_eq!(home.value("-M first"), 1.0);
}

#[test]
fn add_names_broken_records_and_formulas_once() {
    let home = Home::new();
    home.write("own.json", json!([metric("good", "1"), metric("bad", "1 +"), {"MetricName": "x"}]));
    home.add("own.json").stderr(contains("record 3 (x) is left out").and(contains("bad")));
    home.eval("-M good").success().stderr("");
}

#[test]
fn remove_deletes_nothing_but_a_catalog_in_the_store() {
    let home = Home::new();
    for file in ["store/notes/a", "kept.catalog/a", "kept/a"] {
        home.write(file, "");
    }
    for name in ["../kept", "..", "/", "''", "a/b"] {
        home.run(&format!("catalog remove {name}")).refused("a name has");
        home.run(&format!("catalog add kept --name {name}")).refused("a name has");
    }
    home.run("catalog remove notes").refused("no catalog `notes` has been added");
    symlink(home.path("kept"), home.path("store/link.catalog")).unwrap();
    home.run("catalog remove link").success();

    symlink(home.path("kept"), home.path("store/link.catalog")).unwrap();
    home.tree("vendor", 2);
    home.add("vendor --name link");
    assert_eq!(files_in(&home.path("kept")), ["a"]);
    assert!(home.path("store/notes/a").exists() && home.path("kept.catalog/a").exists());
}

#[test]
fn a_damaged_catalog_is_named_where_it_is_needed_and_adding_it_again_repairs_it() {
    let home = Home::new();
    home.tree("source/vendor", 2);
    let manifest = home.path("store/vendor.catalog/manifest.json");
    let edit = |old: &str, new: &str| {
        fs::write(&manifest, fs::read_to_string(&manifest).unwrap().replace(old, new)).unwrap();
    };
    let events = || home.copies().join("haswell/events.json");
    let damages: [(&dyn Fn(), &str); 5] = [
        (&|| fs::remove_file(events()).unwrap(), "its file haswell/events.json is missing"),
        (&|| fs::write(events(), "[]").unwrap(), "its file haswell/events.json has changed"),
        (&|| fs::write(&manifest, "{").unwrap(), "manifest.json: EOF"),
        (&|| edit("\"version\": 1", "\"version\": 2"), "its manifest has version 2"),
        (&|| edit("\"files-", "\"../files-"), "manifest.json names a folder outside"),
    ];
    for (damage, cause) in damages {
        home.add("source/vendor");
        assert_eq!(home.value("-M speed"), 6.0);
        damage();
        let message = format!("the added catalog `vendor` is damaged: {cause}");
        home.eval("--cpu haswell -M speed").refused(&message);
        home.eval("--cpu haswell -M speed --catalog vendor").refused(&message);
        home.run("catalog list").refused(&message);
        home.eval("--cpu haswell -M IPC").success().stderr("");
    }
    home.run("catalog remove vendor").success();
    home.run("catalog list").success();
}

#[test]
fn adds_at_the_same_time_all_land_and_a_reader_sees_only_whole_catalogs() {
    let home = Home::new();
    for factor in 2..6 {
        home.tree(&format!("v{factor}"), factor);
    }
    home.add("v2 --name shared");
    let start = |args: String| home.command(&format!("catalog add {args}")).spawn().unwrap();
    let args = (2..6).flat_map(|n| [format!("v{n} --name shared"), format!("v{n} --name n{n}")]);
    let mut adds = Vec::from_iter(args.map(start));
    while adds.iter_mut().any(|add| add.try_wait().unwrap().is_none()) {
        let speed = home.value("-M speed --catalog shared").as_f64().unwrap();
        assert!([6.0, 9.0, 12.0, 15.0].contains(&speed));
    }
    adds.into_iter().for_each(|add| _ = add.wait_with_output().unwrap().assert().success());
    assert_eq!(home.listed("name").as_array().unwrap().len(), 5);
    assert_eq!(files_in(&home.path("store")).len(), 1 + 5 * 6);
}

#[test]
fn the_store_is_under_the_data_folder_unless_it_is_moved_or_turned_off() {
    let home = Home::new();
    home.tree("vendor", 2);
    let cases = [(home.path("data"), "data"), ("relative".into(), "me/.local/share")];
    for (data, expected) in cases {
        let mut add = home.command("catalog add vendor");
        add.env_remove("TRUECOUNT_CATALOGS").env("HOME", home.path("me"));
        add.env("XDG_DATA_HOME", data).assert().success();
        assert!(home.path(expected).join("truecount/catalogs/vendor.catalog").is_dir());
    }
    truecount("catalog add").arg(home.path("vendor")).assert().refused("no folder for catalogs");
}
