//! Adding from local git URLs, and the commits of checkouts.

use super::*;

impl Home {
    fn git(&self, repository: &str, args: &str) -> String {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        git.args(["-c", "user.name=A", "-c", "user.email=a@example.com"]);
        git.args(args.split(' ')).current_dir(self.path(repository));
        git.assert().success().out().trim().into()
    }

    /// Commits all that the folder holds, and gives the commit.
    fn commit(&self, repository: &str) -> String {
        for args in ["init -q", "config uploadpack.allowFilter true", "add -A", "commit -qm a"] {
            self.git(repository, args);
        }
        self.git(repository, "rev-parse HEAD")
    }

    fn url(&self, repository: &str) -> String {
        format!("file://{}", self.path(repository).display())
    }
}

#[test]
fn a_url_gives_its_latest_commit_or_a_tags_and_results_name_it() {
    let home = Home::new();
    home.tree("vendor.git", 2);
    let first = home.commit("vendor.git");
    home.git("vendor.git", "tag v1");
    home.tree("vendor.git", 3);
    let (second, url) = (home.commit("vendor.git"), home.url("vendor.git"));
    for (option, commit, speed) in [("", &second, 9.0), ("--branch v1", &first, 6.0)] {
        home.add(&format!("{url} {option}")).stdout(contains(&commit[..12]));
        assert_eq!(home.listed("name"), json!(["vendor"]));
        assert_eq!(home.value("-M speed"), speed);
        let machine = &home.eval("--cpu haswell -M speed").json()["machine"];
        assert_eq!([&machine["vendor_commit"], &machine["vendor_source"]], [commit, &url]);
    }
    home.run(&format!("catalog add {url} --branch v9")).refused("git cannot fetch");
    assert_eq!(home.listed("commit"), json!([first]));
}

#[test]
fn of_linuxs_repository_neither_history_nor_any_other_file_is_fetched() {
    let home = Home::new();
    home.write("linux/old.c", "old");
    let parent = home.commit("linux");
    home.tree("linux/tools/perf/pmu-events/arch/x86", 2);
    home.write("linux/kernel/other.json", "other");
    home.commit("linux");
    // Fetching any of these would now fail.
    let blob = home.git("linux", "rev-parse HEAD:kernel/other.json");
    let old_tree = home.git("linux", &format!("rev-parse {parent}^{{tree}}"));
    for object in [blob, old_tree] {
        let (folder, name) = object.split_at(2);
        fs::remove_file(home.path(&format!("linux/.git/objects/{folder}/{name}"))).unwrap();
    }
    home.add(&home.url("linux"));
    assert_eq!(home.value("-M speed"), 6.0);
}

#[test]
fn perfmons_and_arms_repositories_are_added_from_their_roots() {
    let home = Home::new();
    home.write("perfmon/mapfile.csv", "GenuineIntel-6-3C,V1,/HSW/metrics/m.json,metrics,,,");
    let record = json!({"MetricName": "Twice", "Formula": "2 * a",
        "Events": [{"Name": "cycles", "Alias": "a"}]});
    home.write("perfmon/HSW/metrics/m.json", json!({"Metrics": [record]}));
    let specification = json!({
        "product_configuration": {"product_name": "Example X1", "implementer": "0x41", "part_num": "0xabc"},
        "events": {"CPU_CYCLES": {"code": "0x11"}},
        "metrics": {"thrice": {"formula": "3 * cycles"}},
    });
    home.write("arm/data/pmu/cpu/specifications/example/x1.json", specification);
    home.write("arm/tools/package.json", "not JSON");
    for repository in ["perfmon", "arm"] {
        home.commit(repository);
        home.add(&home.url(repository));
    }
    assert_eq!(home.value("-M Twice"), 400.0);
    for cpu in ["0x00000000410fabc1", "example-x1"] {
        let ran = home.eval(&format!("--cpu {cpu} -M thrice")).success().stderr("");
        assert_eq!(ran.json()["samples"][0]["metrics"][0]["value"], 600.0);
    }
    home.eval("--cpu 0x410fabd0 -M thrice").refused("unknown metric");
    home.write("arm/data/pmu/cpu/specifications/example/x2.json", "{");
    home.run("catalog add arm").refused("x2.json: EOF");
}

#[test]
fn credentials_are_neither_stored_nor_printed() {
    let home = Home::new();
    home.tree("vendor", 2);
    home.commit("vendor");
    let url = |name| home.url(name).replace("file://", "file://me:s3cret@localhost");
    let runs = [
        home.add(&url("vendor")),
        home.run(&format!("catalog add {}", url("missing"))).refused("git cannot fetch"),
        home.run("catalog list"),
        home.eval("--cpu haswell -M speed").success(),
    ];
    assert!(runs.iter().all(|ran| !ran.out().contains("s3cret") && !ran.err().contains("s3cret")));
    for file in files_in(&home.path("store")) {
        assert!(!fs::read_to_string(home.path("store").join(file)).unwrap().contains("s3cret"));
    }
}

#[test]
fn a_source_is_never_an_option_of_gits_and_a_link_cannot_bring_in_a_local_file() {
    let home = Home::new();
    home.run("catalog add -- --config=a:b").refused("cannot start with -");
    home.tree("vendor", 2);
    std::os::unix::fs::symlink(home.path("counts.json"), home.path("vendor/first/a.json")).unwrap();
    home.commit("vendor");
    let url = home.url("vendor");
    home.run(&format!("catalog add {url}")).refused(&format!("{url}/first/a.json leads out"));
    let without_git = home.command(&format!("catalog add {url}")).env("PATH", "").assert();
    without_git.refused("git is not installed");
}

#[test]
fn a_checkouts_commit_is_named_only_for_files_that_it_tracks() {
    let home = Home::new();
    home.tree("repo/vendor", 2);
    let commit = home.commit("repo");
    let named = |path: &str| {
        let ran = home.eval(&format!("--cpu haswell -M speed --catalog {path}"));
        home.add(path);
        assert_eq!(ran.json()["machine"]["vendor_commit"], home.listed("commit")[0]);
        home.listed("commit")[0].clone()
    };
    home.tree("repo/untracked", 2);
    assert_eq!([named("repo/vendor"), named("repo/untracked")], [json!(commit), Value::Null]);
    home.tree("repo/vendor", 3);
    assert_eq!(named("repo/vendor"), format!("{commit}-dirty"));
}
