//! How values print.

use truecount_core::metric::{Compiler, Metric};
use truecount_core::{Absence, Count};

fn shown(scale_unit: &str, counts: [Count; 2]) -> String {
    let mut metric = Metric::new("m", "max(a / b, 0)");
    metric.scale_unit = scale_unit;
    let (metrics, mut memory, mut scratch) = ([metric], [0; 2048], [0; 256]);
    let program = Compiler::new(&metrics).compile("m", &mut memory).unwrap();
    program.evaluate(&counts, &mut scratch).unwrap().get(0).unwrap().to_string()
}

#[test]
fn a_value_prints_scaled_with_its_unit() {
    let eighth = [1, 8].map(Count::Measured);
    assert_eq!(shown("", eighth), "0.125");
    assert_eq!(shown("100%", eighth), "12.500%");
    assert_eq!(shown("8cycles", eighth), "1.000 cycles");
    assert_eq!(shown("1e-6/s", eighth), "1.250e-7/s");
    assert_eq!(shown(&"é".repeat(16), eighth), format!("0.125 {}…", "é".repeat(15)));
    assert_eq!(format!("{0:.1}|{0:7}", eighth[1] / Count::Measured(3)), "2.7|  2.667");
}

#[test]
fn an_undefined_value_prints_its_cause_and_no_number() {
    let (one, held) = (Count::Measured(1), Count::Absent(Absence::NoCounter));
    assert_eq!(shown("100%", [one, held]), "no counter is free");
    assert_eq!(format!("{:.2}", held / one), "no counter is free");
    assert_eq!((held / one).absence(), Some(Absence::NoCounter));
    assert_eq!((one / Count::Measured(0)).to_string(), "division by zero");
    assert_eq!((one / one).absence(), None);
}
