//! Vendors' files, given to a meter by their path.

use std::fs;

use truecount_linux::{Error, Machine, Meter, Sources};

use crate::support::{counts, touch};

const METRICS: &str = r#"[{"MetricName": "twice", "MetricExpr": "2 * faults:u"}]"#;

#[test]
fn a_meter_and_regions_take_a_file_or_a_folder() {
    if !counts("page-faults:u") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("metrics.json");
    fs::write(&file, METRICS).unwrap();
    let request = Meter::builder().events("faults:u").metrics("twice");
    assert!(request.clone().open().is_err());
    for path in [&file, folder.path()] {
        let mut meter = request.clone().catalog(path).open().unwrap();
        let (_, region) = meter.measure(|| touch(10)).unwrap();
        let faults = region.count("faults:u").unwrap().unwrap();
        assert!(
            faults >= 10 && region.metric("twice") == Some(Ok(2.0 * faults as f64)),
            "{region}"
        );
    }
    assert_eq!(request.catalog(file).regions().unwrap().plan().metrics().count(), 1);
}

#[test]
fn a_catalog_that_cannot_be_used_is_an_error() {
    let missing = Meter::builder().catalog("/no/such/catalog.json");
    assert!(missing.clone().open().unwrap_err().to_string().contains("/no/such/catalog.json"));
    let (machine, sources) = (Machine::this(), Sources::built_in(None).unwrap());
    assert!(matches!(missing.on(&machine, &sources).open(), Err(Error::Usage(_))));
}
