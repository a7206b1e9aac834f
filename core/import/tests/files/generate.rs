//! Which processors a generated table counts on, read back from the bytes that C gets.

use serde_json::json;
use truecount_core::catalog::Catalog;
use truecount_core::event::{Code, Raw};
use truecount_core::generated::packed::Table;
use truecount_core::schedule::Scheduler;
use truecount_core::{Absence, Count};
use truecount_import::generate::Build;

use crate::folder;

fn packed(build: &Build<'_>) -> Vec<u8> {
    build.compile(&mut |warning| panic!("{warning}")).unwrap().packed()
}

fn refusal(build: &Build<'_>) -> String {
    build.compile(&mut |_| {}).unwrap_err().to_string()
}

/// A core type, as in `alderlake/1`, or an identity that no catalog covers.
fn core(name: &str) -> Catalog {
    let (name, index) = name.split_once('/').map_or((name, 0), |it| (it.0, it.1.parse().unwrap()));
    name.parse()
        .map_or_else(|_| Catalog::named(name).nth(index).unwrap(), |id| Catalog::architectural(&id))
}

/// Each event's code on that core, or why it has no count there.
fn codes(table: &[u8], cpu: &str) -> Vec<Result<u64, Absence>> {
    let core = core(cpu);
    let events = Table::from_bytes(table).unwrap().events(core.processor());
    let code = |event| {
        Scheduler::new(&core).counters_for(&event).map(|_| core.raw(&event).unwrap().config)
    };
    events.map(|event| Ok(code(event)?)).collect()
}

/// Each metric as it prints, if every event that the core can count has counted 100.
fn values(table: &[u8], cpu: &str) -> Vec<String> {
    let counts = codes(table, cpu)
        .into_iter()
        .map(|it| it.map_or_else(Count::Absent, |_| Count::Measured(100)));
    let (counts, table) = (Vec::from_iter(counts), Table::from_bytes(table).unwrap());
    let formulas = table.formulas(&core(cpu).processor()).unwrap();
    let slots = 0..formulas.program.slots().len();
    let sample = Vec::from_iter(slots.map(|slot| counts[formulas.count_of(slot).unwrap()]));
    let mut scratch = vec![0; formulas.program.scratch_bytes()];
    let values = formulas.program.evaluate(&sample, &mut scratch).unwrap();
    let shown = |metric| formulas.output_of(metric).map(|at| values.get(at).unwrap().to_string());
    (0..table.metrics()).map(|metric| shown(metric).unwrap_or(OTHER.into())).collect()
}

const OTHER: &str = "not supported: generated for another processor";
const ABSENT: Result<u64, Absence> = Err(Absence::OtherProcessor);

#[test]
fn a_vendors_event_counts_only_on_the_processors_that_it_was_generated_for() {
    let table = packed(&Build::new().cpus("haswell").metrics("IPC,itlb_walk_cycle_percent"));
    assert_eq!(codes(&table, "haswell"), [Ok(0xc0), Ok(0x3c), Ok(0x1085)]);
    assert_eq!(values(&table, "haswell"), ["1.000", "100.000%"]);
    let others = Catalog::names().filter(|&name| name != "haswell");
    for other in others.chain(["alderlake/1", "GenuineIntel-6-FE-0"]) {
        assert_eq!(codes(&table, other)[2], ABSENT, "{other}");
        assert_eq!(values(&table, other), ["1.000", OTHER], "{other}");
    }
}

#[test]
fn one_table_has_the_codes_that_each_catalog_has() {
    let table = packed(&Build::new().cpus("all").events("ITLB_MISSES.WALK_COMPLETED,LLC-loads"));
    let table = Table::from_bytes(&table).unwrap();
    for core in Catalog::names().flat_map(Catalog::named) {
        let specs = ["ITLB_MISSES.WALK_COMPLETED", "LLC-loads"];
        for (spec, generated) in specs.into_iter().zip(table.events(core.processor())) {
            let own = core.event(spec).ok().and_then(|it| Some((core.raw(&it)?, it.counters)));
            let generated = core.raw(&generated).map(|raw| (raw, generated.counters));
            assert_eq!(generated, own, "{core:?} {spec}");
        }
    }
}

#[test]
fn each_processor_and_core_type_gets_its_own_formula() {
    let build =
        Build::new().cpus("haswell, alderlake,amdzen4").set("smt_on", 0.0).set("core_wide", 0.0);
    let table = packed(&build.metrics("IPC,tma_slots,itlb_walk_cycle_percent"));
    assert_eq!(values(&table, "haswell"), ["1.000", "400.000", "100.000%"]);
    assert_eq!(values(&table, "alderlake/0"), ["1.000", "100.000", "100.000%"]);
    assert_eq!(values(&table, "alderlake/1"), ["1.000", "500.000", OTHER]);
    assert_eq!(values(&table, "amdzen4"), ["1.000", "600.000", OTHER]);
    assert_eq!(values(&table, "skylake"), ["1.000", OTHER, OTHER]);
}

/// `evaluate` and `truecount_evaluate` see only the counts.
#[test]
fn a_formula_that_assumes_its_processor_lacks_a_count_on_another() {
    let build = Build::new().cpus("amdzen4").formula("half", "tma_slots / 2");
    assert_eq!(codes(&packed(&build), "amdzen4"), [Ok(0x76)]);
    assert_eq!(codes(&packed(&build), "amdzen5"), [ABSENT]);
    let build = Build::new().cpus("amdzen4").formula("half", "cycles / 2");
    assert_eq!(values(&packed(&build), "haswell"), ["50.000"]);
}

#[test]
fn with_no_cpu_generic_cache_and_architectural_events_work_wherever_they_exist() {
    let build =
        Build::new().events("branches:k,iTLB-misses,arch.topdown_slots,r1234").metrics("IPC");
    let table = packed(&build);
    let on = |cpu| codes(&table, cpu);
    assert_eq!(on("haswell"), [Ok(0xc4), Ok(0x185), ABSENT, Ok(0x1234), Ok(0xc0), Ok(0x3c)]);
    assert_eq!(on("sapphirerapids")[..3], [Ok(0xc4), Ok(0xe11), Ok(0x1a4)]);
    assert_eq!(on("amdzen4"), [Ok(0xc2), Ok(0xff85), ABSENT, Ok(0x1234), Ok(0xc0), Ok(0x76)]);
    assert_eq!(values(&table, "GenuineIntel-6-FE-0"), ["1.000"]);
    let table = packed(&Build::new().events("arch.branches_retired"));
    assert_eq!([codes(&table, "haswell"), codes(&table, "amdzen4")], [[Ok(0xc4)], [Ok(0xc2)]]);
}

#[test]
fn a_name_is_refused_only_if_every_processor_lacks_it() {
    let build = Build::new().cpus("haswell,amdzen4");
    let table = packed(&build.clone().formula("walks", "2 * itlb_walk_cycle_percent"));
    assert_eq!([values(&table, "haswell"), values(&table, "amdzen4")], [["2.000"], [OTHER]]);
    assert!(refusal(&build.clone().metrics("IPCC")).contains("unknown metric or group `IPCC`"));
    assert!(refusal(&build.clone().events("cycels")).contains("cycles"));
    assert!(refusal(&build.clone().formula("m", "1 / cycels")).contains("cycles"));
    assert!(refusal(&build.clone().events("cycles:G")).contains("no counter"));
    assert!(refusal(&build.cpus("haswel")).contains("unknown CPU `haswel`"));
}

#[test]
fn a_vendors_folder_gives_its_codes_to_its_own_processor_alone() {
    let event = json!([{"EventName": "NEW.THING", "EventCode": "0x77", "UMask": "0x01"}]);
    let files = folder(&[("haswell/new.json", event)]);
    let build = Build::new().catalog(files.path().join("haswell")).events("NEW.THING");
    for build in [build.clone(), build.clone().cpus("skylake,haswell")] {
        let table = packed(&build);
        assert_eq!([codes(&table, "haswell"), codes(&table, "skylake")], [[Ok(0x177)], [ABSENT]]);
    }
    for others in ["skylake", "skylake,amdzen4"] {
        assert!(refusal(&build.clone().cpus(others)).contains("is for another processor"));
    }
    let table = packed(&build.cpus("GenuineIntel-6-FE"));
    assert_eq!(codes(&table, "GenuineIntel-6-FE-3"), [Ok(0x177)]);
    assert_eq!(codes(&table, "GenuineIntel-6-FD-3"), [ABSENT]);
}

#[test]
fn a_damaged_table_gives_no_panic() {
    let whole = packed(&Build::new().cpus("haswell,amdzen4").metrics("IPC,TLB"));
    let processor = core("haswell").processor();
    let first = Table::from_bytes(&whole).unwrap().events(processor).last().unwrap();
    assert!(matches!(first.code, Code::Raw(Raw { config: 1.., .. })));
    for (at, byte) in (0..whole.len()).flat_map(|at| [(at, 0), (at, 0xff)]) {
        let mut bytes = whole.clone();
        bytes[at] = byte;
        let Some(table) = Table::from_bytes(&bytes) else { continue };
        assert!(table.events(processor).count() <= bytes.len());
        let _ = (table.metric(0), table.formulas(&processor).map(|it| it.output_of(0)));
    }
}

#[test]
fn the_order_of_the_processors_changes_no_value() {
    for cpus in ["amdzen3,haswell", "haswell,amdzen3"] {
        let build = Build::new().cpus(cpus).events("ref-cycles,UOPS_ISSUED.ANY:k");
        let table = packed(&build.formula("x", "UOPS_ISSUED.ANY:k"));
        assert_eq!([values(&table, "haswell"), values(&table, "amdzen3")], [["100.000"], [OTHER]]);
        assert_eq!(codes(&table, "skylake"), [Ok(0x300), ABSENT], "{cpus}");
        assert_eq!(codes(&table, "amdzen3")[0], Err(Absence::NotSupported), "{cpus}");
    }
}

#[test]
fn a_formula_that_asks_about_its_processor_has_no_value_on_another() {
    let build =
        Build::new().cpus("haswell").formula("x", "(5 if has_event(slots) else 4) * cycles");
    let table = packed(&build);
    assert_eq!([values(&table, "haswell"), values(&table, "icelake")], [["400.000"], [OTHER]]);
}

#[test]
fn processors_that_give_a_metric_in_different_units_do_not_share_it() {
    let metric = |unit| json!([{"MetricName": "m", "MetricExpr": "cycles", "ScaleUnit": unit}]);
    let files = folder(&[("amdzen3/a.json", metric("1clocks")), ("amdzen4/a.json", metric("2ns"))]);
    let build = Build::new().cpus("amdzen3,amdzen4").metrics("m");
    let [zen3, zen4] = ["amdzen3", "amdzen4"].map(|cpu| files.path().join(cpu));
    let table = packed(&build.catalog(zen3).catalog(zen4));
    assert_eq!(values(&table, "amdzen4"), [OTHER, "200.000 ns"]);
    let unit = |metric| Table::from_bytes(&table).unwrap().metric(metric).unwrap().unit();
    assert_eq!([unit(0), unit(1)], ["clocks", "ns"]);
}

#[test]
fn a_processor_that_has_no_catalog_gets_a_warning() {
    let (build, mut warnings) = (Build::new().cpus("haswell,GenuineIntel-6-FE"), Vec::new());
    build.metrics("IPC").compile(&mut |warning| warnings.push(warning.to_owned())).unwrap();
    assert!(matches!(&warnings[..], [only] if only.contains("GenuineIntel-6-FE")), "{warnings:?}");
}
