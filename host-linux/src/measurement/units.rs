//! The units in which Criterion shows an event.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use criterion::Throughput;

use crate::ResolvedEvent;

/// Prefixes with their factors, from the smallest.
type Prefixes = [(f64, &'static str)];

const DECIMAL: &Prefixes = &[(1.0, ""), (1e3, "K"), (1e6, "M"), (1e9, "G"), (1e12, "T")];
const BINARY: &Prefixes =
    &[(1.0, ""), (1024.0, "Ki"), (1_048_576.0, "Mi"), (1_073_741_824.0, "Gi")];
const FRACTIONS: &Prefixes = &[(1e-9, "n"), (1e-6, "µ"), (1e-3, "m")];
/// For values in nanoseconds.
const TIMES: &Prefixes = &[(1e-3, "ps"), (1.0, "ns"), (1e3, "µs"), (1e6, "ms"), (1e9, "s")];

#[derive(Debug)]
pub(super) struct Units {
    pub event: String,
    /// What a count is multiplied by to give a value.
    pub scale: f64,
    /// That of a value: `ns` for a clock, one such as `Joules`, or none.
    unit: String,
}

/// The largest prefix that leaves a value of at least 1, or else the smallest.
fn prefix_for(value: f64, prefixes: &Prefixes) -> (f64, &'static str) {
    *prefixes.iter().rfind(|(factor, _)| value >= *factor).unwrap_or(&prefixes[0])
}

/// Criterion wants units that live for ever, so each distinct one is leaked once.
fn leaked(words: [&str; 2]) -> &'static str {
    static UNITS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let (text, mut units) = (words.join(" "), UNITS.lock().unwrap_or_else(PoisonError::into_inner));
    units.get(text.trim()).copied().unwrap_or_else(|| {
        let unit = &*text.trim().to_owned().leak();
        units.insert(unit);
        unit
    })
}

impl Units {
    pub fn new(name: &str, event: &ResolvedEvent) -> Self {
        let (scale, unit) = match event.unit() {
            "msec" => (event.scale * 1e6, "ns"),
            unit => (event.scale, unit),
        };
        Self { event: name.into(), scale, unit: unit.into() }
    }

    fn is_time(&self) -> bool {
        self.unit == "ns"
    }

    pub fn unscaled(&self) -> &'static str {
        leaked([&self.unit, &self.event])
    }

    pub fn scale_values(&self, typical: f64, values: &mut [f64]) -> &'static str {
        let (factor, prefix) = match typical {
            _ if self.is_time() => prefix_for(typical, TIMES),
            0.0 | 0.1.. => prefix_for(typical, DECIMAL),
            _ => prefix_for(typical, FRACTIONS),
        };
        values.iter_mut().for_each(|value| *value /= factor);
        let unit = if self.is_time() { "" } else { &self.unit };
        leaked([&format!("{prefix}{unit}"), &self.event])
    }

    /// Work for each event, or each second of a clock. More must be better, since Criterion reports
    /// a change in throughput as the inverse of the change in the value.
    pub fn scale_throughputs(
        &self,
        typical: f64,
        throughput: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        let (amount, work, prefixes) = match *throughput {
            Throughput::Bits(bits) => (bits, "b", DECIMAL),
            Throughput::Bytes(bytes) => (bytes, "B", BINARY),
            Throughput::BytesDecimal(bytes) => (bytes, "B", DECIMAL),
            Throughput::Elements(elements) | Throughput::ElementsAndBytes { elements, .. } => {
                (elements, "elem", DECIMAL)
            }
        };
        // Criterion prints four decimals, so little work is shown for each thousand or million.
        let (each, per) = match self.is_time() {
            true => (1e9, "s".to_owned()),
            false => {
                let (each, prefix) = prefix_for(100.0 * typical / amount.max(1) as f64, DECIMAL);
                (each, format!("{prefix}{}", self.unit))
            }
        };
        let (factor, prefix) = prefix_for(amount as f64 * each / typical, prefixes);
        values.iter_mut().for_each(|value| *value = amount as f64 * each / *value / factor);
        leaked([&format!("{prefix}{work}/{}", format!("{per} {}", self.event).trim()), ""])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn units(event: &str, unit: &str) -> Units {
        Units { event: event.into(), scale: 1.0, unit: unit.into() }
    }

    #[test]
    fn values_get_a_prefix_and_clocks_a_unit_of_time() {
        for (event, unit, value, expected) in [
            ("cycles", "", 999.0, "999.000 cycles"),
            ("cycles", "", 16_385.0, "16.385 K cycles"),
            ("cycles", "", 2.5e6, "2.500 M cycles"),
            ("cycles", "", 3e9, "3.000 G cycles"),
            ("cycles", "", 0.5, "0.500 cycles"),
            ("cycles", "", 0.0, "0.000 cycles"),
            ("faults", "", 2e-5, "20.000 µ faults"),
            ("task-clock", "ns", 4.4e7, "44.000 ms task-clock"),
            ("task-clock", "ns", 0.25, "250.000 ps task-clock"),
            ("energy-pkg", "Joules", 0.003, "3.000 mJoules energy-pkg"),
        ] {
            let mut values = [value];
            let unit = units(event, unit).scale_values(value, &mut values);
            assert_eq!(format!("{:.3} {unit}", values[0]), expected);
        }
    }

    #[test]
    fn throughput_is_work_for_each_event_and_is_never_rounded_to_nothing() {
        for (event, unit, value, work, expected) in [
            ("faults", "", 16.0, Throughput::Bytes(65_536), "4.000 KiB/faults"),
            ("cycles", "", 400.0, Throughput::BytesDecimal(100), "0.250 B/cycles"),
            ("cycles", "", 5e6, Throughput::Elements(10), "2.000 elem/M cycles"),
            ("task-clock", "ns", 1e6, Throughput::Bits(3000), "3.000 Mb/s task-clock"),
        ] {
            let mut values = [value];
            let unit = units(event, unit).scale_throughputs(value, &work, &mut values);
            assert_eq!(format!("{:.3} {unit}", values[0]), expected);
        }
    }
}
