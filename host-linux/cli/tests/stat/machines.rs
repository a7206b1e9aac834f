//! CPUs, and PMUs from sysfs. The made-up PMUs have the software PMU's type, so they really count.

use std::fs;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;
use truecount_linux::Machine;

use crate::common::*;
use crate::{can_count, samples, skip, stat};

fn sysfs(files: &[(&str, &str)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = root.path().join("bus/event_source/devices").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    root
}

#[test]
fn each_cpu_is_a_sample_and_cores_and_sockets_add_them_up() {
    if !can_count("-a -e cpu-clock") {
        return;
    }
    let online = Machine::this().online().clone();
    let by_cpu = samples(&mut stat("-a -A -e cpu-clock -- true"));
    let names = by_cpu.iter().map(|sample| sample["scope"].as_str().unwrap().to_owned());
    assert!(names.eq(online.iter().map(|cpu| format!("CPU{cpu}"))));

    for (scope, letters) in [("socket", "S"), ("core", "S-D-C")] {
        let args = format!(r"-a --per-{scope} --expr 'n=aggr_nr(cpu\-clock)' -- true");
        let sums = samples(&mut stat(&args));
        let cpus = sums.iter().map(|sample| sample["metrics"][0]["value"].as_f64().unwrap());
        assert_eq!(cpus.sum::<f64>(), online.len() as f64);
        assert_eq!(sums[0]["scope"].as_str().unwrap().replace(char::is_numeric, ""), letters);
    }
}

#[test]
fn the_msr_pmu_counts_the_time_stamp_counter() {
    if !Path::new("/sys/bus/event_source/devices/msr").exists() {
        return skip("this machine has no msr PMU");
    }
    if can_count("-e msr/tsc/") {
        let specs = "-e msr/tsc/,tsc,msr/event=0x0/";
        let counts = samples(&mut stat(&format!("{specs} -- true")))[0]["counts"].clone();
        let ticks =
            Vec::from_iter(counts.as_array().unwrap().iter().map(|row| row["value"].as_u64()));
        assert!(ticks.len() == 3 && ticks.iter().all(|&ticks| ticks > Some(10_000)), "{ticks:?}");
    }
}

#[test]
fn an_uncore_metric_from_a_catalog_adds_up_the_instances() {
    if !can_count("-a -e cpu-clock") {
        return;
    }
    let cpu = Machine::this().online().iter().next().unwrap().to_string();
    let mut files = Vec::new();
    for pmu in ["uncore_imc_0", "uncore_imc_1", "uncore_imc_2"] {
        let contents = [("type", "1"), ("cpumask", &cpu), ("format/event", "config:0-7")];
        files.extend(contents.map(|(name, content)| (format!("{pmu}/{name}"), content)));
    }
    let root =
        sysfs(&Vec::from_iter(files.iter().map(|(name, content)| (name.as_str(), *content))));
    let catalog = root.path().join("memory.json");
    let records = json!([
        {"EventName": "UNC_M_CAS_COUNT.RD", "EventCode": "0x0", "Unit": "iMC"},
        {"MetricName": "bandwidth", "MetricExpr": "UNC_M_CAS_COUNT.RD * 64 / duration_time"},
        {"MetricName": "channels", "MetricExpr": "source_count(UNC_M_CAS_COUNT.RD)"},
    ]);
    fs::write(&catalog, records.to_string()).unwrap();

    let mut command = stat("-M bandwidth,channels --catalog");
    let sample =
        &samples(command.arg(catalog).args(["--", "true"]).env("SYSFS_PATH", root.path()))[0];
    let number = |value: &serde_json::Value| value.as_f64().unwrap();
    let (count, seconds) = (number(&sample["counts"][0]["value"]), number(&sample["duration"]));
    // Event 0 is the CPU's clock, so each instance counts the nanoseconds for which it ran.
    assert!((count / number(&sample["counts"][0]["running_ns"]) - 1.0).abs() < 0.5);
    assert!((number(&sample["metrics"][0]["value"]) / (count * 64.0 / seconds) - 1.0).abs() < 1e-9);
    assert_eq!(sample["metrics"][1]["value"], 3.0);
}

/// Two CPUs, each a core type of its own, whose event `work` counts page faults.
fn hybrid() -> Option<(TempDir, Vec<String>)> {
    let cpus: Vec<String> = Machine::this().online().iter().map(|cpu| cpu.to_string()).collect();
    if cpus.len() < 2 {
        skip("this needs two CPUs");
        return None;
    }
    let root = sysfs(&[
        ("cpu_core/type", "1"),
        ("cpu_core/cpus", &cpus[0]),
        ("cpu_core/format/event", "config:0-7"),
        ("cpu_core/events/work", "event=2"),
        ("cpu_atom/type", "1"),
        ("cpu_atom/cpus", &cpus[1]),
        ("cpu_atom/format/event", "config:0-7"),
        ("cpu_atom/events/work", "event=2"),
        ("cpu_atom/events/work.scale", "10"),
    ]);
    can_count("-e page-faults:u").then_some((root, cpus))
}

#[test]
fn a_cpu_has_the_metrics_of_its_own_core_type_alone() {
    let Some((root, cpus)) = hybrid().filter(|_| can_count("-a -e cpu-clock")) else { return };
    let pmus = |options: &str| {
        let mut command = stat(&format!("{options} --expr m=work:u -- true"));
        let of_sample = |sample: &serde_json::Value| {
            let metrics = sample["metrics"].as_array().unwrap();
            json!(Vec::from_iter(metrics.iter().map(|metric| &metric["pmu"])))
        };
        json!(Vec::from_iter(samples(command.env("SYSFS_PATH", root.path())).iter().map(of_sample)))
    };
    let both = format!("-C {},{}", cpus[0], cpus[1]);
    assert_eq!(pmus(&format!("{both} -A")), json!([["cpu_core"], ["cpu_atom"]]));
    assert_eq!(pmus(&both), json!([["cpu_core", "cpu_atom"]]));
    assert_eq!(pmus(&format!("-C {}", cpus[1])), json!([["cpu_atom"]]));
}

#[test]
fn groups_that_all_ran_the_whole_time_are_not_said_to_share_the_counters() {
    let Some((root, _)) = hybrid() else { return };
    let mut command = stat("-e {work:u},{work:u} -- true");
    let result = command.env("SYSFS_PATH", root.path()).assert().json();
    assert_eq!(result["samples"][0]["counts"].as_array().unwrap().len(), 4);
    assert!(result["notes"].is_null(), "{}", result["notes"]);
}

#[test]
fn each_core_type_has_its_own_count_and_metric() {
    let Some((root, _)) = hybrid() else { return };
    let sample = &samples(stat("--expr m=work:u -- true").env("SYSFS_PATH", root.path()))[0];
    for (kind, pmu) in ["cpu_core", "cpu_atom"].into_iter().enumerate() {
        let (count, metric) = (&sample["counts"][kind], &sample["metrics"][kind]);
        assert_eq!(count["event"], format!("{pmu}/work/u"));
        assert_eq!(metric["pmu"], pmu);
        assert_eq!(metric["value"].as_f64().unwrap(), count["value"].as_f64().unwrap());
    }
}

#[test]
fn cputype_keeps_one_core_types_events_and_metrics_and_those_that_name_another() {
    let Some((root, _)) = hybrid() else { return };
    let mut command = stat("--cputype atom -e work:u,cpu_core/work/u --expr m=work:u -- true");
    let sample = &samples(command.env("SYSFS_PATH", root.path()))[0];
    let all = |rows: &str, key: &str| {
        json!(Vec::from_iter(sample[rows].as_array().unwrap().iter().map(|row| &row[key])))
    };
    assert_eq!(all("counts", "event"), json!(["cpu_atom/work/u", "cpu_core/work/u"]));
    assert_eq!(all("metrics", "pmu"), json!(["cpu_atom"]));
}

#[test]
fn caches_and_clusters_add_up_the_cpus_that_share_them() {
    if !can_count("-C 0,1 -e cpu-clock") {
        return;
    }
    // The first CPU has no third level, and the second no cluster.
    let files = [
        ("cpu0/cache/index0/level", "2"),
        ("cpu0/cache/index0/shared_cpu_list", "0-1"),
        ("cpu0/topology/cluster_id", "8"),
        ("cpu1/cache/index0/level", "2"),
        ("cpu1/cache/index0/shared_cpu_list", "0-1"),
        ("cpu1/cache/index1/level", "3"),
        ("cpu1/cache/index1/shared_cpu_list", "1"),
        ("online", "0-1"),
    ];
    let files = files.map(|(name, text)| (format!("../../../devices/system/cpu/{name}"), text));
    let root = sysfs(&files.each_ref().map(|(name, text)| (name.as_str(), *text)));
    let scopes = |option: &str| {
        let mut command = stat(&format!("-a {option} -e cpu-clock -- true"));
        let samples = samples(command.env("SYSFS_PATH", root.path()));
        json!(Vec::from_iter(samples.iter().map(|it| [&it["scope"], &it["cpus"]])))
    };
    assert_eq!(scopes("--per-cache=L2"), json!([["S0-D0-L2-ID0", 2]]));
    assert_eq!(scopes("--per-cache=L3"), json!([["S0-D0-L3-ID-1", 1], ["S0-D0-L3-ID1", 1]]));
    assert_eq!(scopes("--per-cache"), json!([["S0-D0-L2-ID0", 1], ["S0-D0-L3-ID1", 1]]));
    assert_eq!(scopes("--per-cluster"), json!([["S0-D0-CLS-1", 1], ["S0-D0-CLS8", 1]]));
}

#[test]
fn a_cpu_term_counts_only_there_and_is_not_scaled_up() {
    if !can_count("-e page-faults:u") {
        return;
    }
    let root = sysfs(&[("soft/type", "1"), ("soft/format/event", "config:0-7")]);
    let online = Machine::this().online().clone();
    let each: String = online.iter().map(|cpu| format!(",soft/event=2,cpu={cpu}/u")).collect();
    let mut command = stat(&format!("-e page-faults:u{each} -- sh -c 'env true & env true; wait'"));
    let counts = samples(command.env("SYSFS_PATH", root.path()))[0]["counts"].clone();
    let mut values =
        counts.as_array().unwrap().iter().map(|row| row["value"].as_u64().unwrap_or(0));
    let whole = values.next().unwrap();
    assert!(whole > 0);
    assert_eq!(values.sum::<u64>(), whole);
}

/// The first two online CPUs, if they can be counted.
fn two_cpus() -> Option<[u32; 2]> {
    let cpus = Vec::from_iter(Machine::this().online().iter()).first_chunk().copied();
    if cpus.is_none() {
        skip("this needs two CPUs");
    }
    cpus.filter(|_| can_count("-a -e cpu-clock"))
}

#[test]
fn dies_and_nodes_add_up_their_own_cpus() {
    let Some([first, second]) = two_cpus() else { return };
    let root = sysfs(&[]);
    for (cpu, die) in [(first, "0"), (second, "1")] {
        let folder = root.path().join(format!("devices/system/cpu/cpu{cpu}"));
        for part in ["topology", "node3"] {
            fs::create_dir_all(folder.join(part)).unwrap();
        }
        fs::write(folder.join("topology/physical_package_id"), "2").unwrap();
        fs::write(folder.join("topology/die_id"), die).unwrap();
    }
    fs::write(root.path().join("devices/system/cpu/online"), format!("{first},{second}")).unwrap();
    let scopes = |option| {
        let args = format!(r"--cpu {first},{second} {option} --expr 'n=aggr_nr(cpu\-clock)' true");
        let samples = samples(stat(&args).env("SYSFS_PATH", root.path()));
        json!(Vec::from_iter(samples.iter().map(|it| [&it["scope"], &it["metrics"][0]["value"]])))
    };
    assert_eq!(scopes("--per-die"), json!([["S2-D0", 1.0], ["S2-D1", 1.0]]));
    assert_eq!(scopes("--per-node"), json!([["N3", 2.0]]));
}

#[test]
fn an_uncore_event_says_when_its_reader_is_left_out() {
    let Some([first, second]) = two_cpus() else { return };
    let root = sysfs(&[("uncore_imc/type", "1"), ("uncore_imc/cpumask", &first.to_string())]);
    let mut command = stat(&format!("-C {second} -e imc/config=0/ -- true"));
    let ran = command.env("SYSFS_PATH", root.path()).assert().code(3);
    ran.stdout(contains(format!("is read on CPU {first}, which -C leaves out")));
}

#[test]
fn formulas_take_lines_of_memory_and_joules() {
    if !can_count("-e page-faults:u") {
        return;
    }
    let root = sysfs(&[
        ("uncore_imc/type", "1"),
        ("uncore_imc/format/event", "config:0-7"),
        ("uncore_imc/events/cas_count_read", "event=2"),
        ("uncore_imc/events/cas_count_read.scale", "6.103515625e-5"),
        ("uncore_imc/events/cas_count_read.unit", "MiB"),
        ("uncore_imc/events/energy", "event=2"),
        ("uncore_imc/events/energy.scale", "2.3283064365386962890625e-10"),
        ("uncore_imc/events/energy.unit", "Joules"),
    ]);
    let formulas = [
        "UNC_M_READS:u",
        "imc@cas_count_read@u",
        "imc@energy@u",
        "imc@energy@u * 2.3283064365386963e-10",
        "imc@energy@u * 61",
    ];
    let metrics = formulas
        .iter()
        .zip(0..)
        .map(|(it, n)| json!({"MetricName": format!("m{n}"), "MetricExpr": it}));
    let event = json!({"EventName": "UNC_M_READS", "EventCode": "2", "Unit": "iMC", "ScaleUnit": "64Bytes"});
    let (_file, path) = file(json!(Vec::from_iter(metrics.chain([event]))).to_string());
    let mut command = stat(&format!("-e faults:u --catalog {path} -M all -- true"));
    let sample = &samples(command.env("SYSFS_PATH", root.path()))[0];
    let raw = sample["counts"][0]["value"].as_f64();
    let values = sample["metrics"].as_array().unwrap().iter().map(|it| it["value"].as_f64());
    let in_linuxs_unit = |joules: f64| (joules * 2_f64.powi(32)).round();
    let values = values.zip(0..).map(|(it, n)| if n < 2 { it } else { it.map(in_linuxs_unit) });
    assert!(raw.is_some() && values.eq([raw, raw, raw, raw, None]), "{sample}");
}

#[test]
fn arms_core_types_are_kept_apart() {
    let Some([first, second]) = two_cpus() else { return };
    let mut files = Vec::new();
    for (pmu, cpu) in [("armv8_cortex_a55", first), ("armv8_cortex_a76", second)] {
        let cpus = cpu.to_string();
        let contents = [("type", "1"), ("cpus", &cpus), ("format/event", "config:0-15")];
        let contents = contents.into_iter().chain([("events/work", "event=2")]);
        files.extend(contents.map(|(name, content)| (format!("{pmu}/{name}"), content.to_owned())));
    }
    let root = sysfs(&Vec::from_iter(files.iter().map(|(name, content)| (&**name, &**content))));
    let sample = &samples(stat("--expr m=work -- true").env("SYSFS_PATH", root.path()))[0];
    let pmus = sample["metrics"].as_array().unwrap().iter().map(|metric| &metric["pmu"]);
    assert!(pmus.eq(["armv8_cortex_a55", "armv8_cortex_a76"]), "{sample}");
}
