//! Converts between the units that perf, the kernel and metric files write.

/// What a unit measures. A bare number is a `Number`, and so is a percentage.
#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Number,
    Time,
    Bytes,
    Energy,
    Power,
    Frequency,
    Voltage,
    Current,
    Celsius,
}

/// The names of each quantity's unit that take a prefix.
const NAMES: [(Quantity, &[&str]); 9] = [
    (Quantity::Number, &[""]),
    (Quantity::Time, &["s", "sec", "secs", "second", "seconds"]),
    (Quantity::Bytes, &["B", "byte", "bytes", "Byte", "Bytes"]),
    (Quantity::Energy, &["J", "joule", "joules", "Joule", "Joules"]),
    (Quantity::Power, &["W", "watt", "watts", "Watt", "Watts"]),
    (Quantity::Frequency, &["Hz", "hz"]),
    (Quantity::Voltage, &["V"]),
    (Quantity::Current, &["A"]),
    (Quantity::Celsius, &["C", "'C", "°C"]),
];

const PREFIXES: [(&str, f64); 18] = [
    ("", 1.0),
    ("n", 1e-9),
    ("nano", 1e-9),
    ("u", 1e-6),
    ("µ", 1e-6),
    ("μ", 1e-6),
    ("micro", 1e-6),
    ("m", 1e-3),
    ("milli", 1e-3),
    ("k", 1e3),
    ("K", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("Ki", (1_u64 << 10) as f64),
    ("Mi", (1_u64 << 20) as f64),
    ("Gi", (1_u64 << 30) as f64),
    ("Ti", (1_u64 << 40) as f64),
];

/// The quantity of a unit without a `/`, and how many of the plain unit it holds.
pub fn simple(unit: &str) -> Option<(Quantity, f64)> {
    match unit.trim() {
        "%" | "percent" => Some((Quantity::Number, 0.01)),
        "min" | "minutes" => Some((Quantity::Time, 60.0)),
        "h" | "hours" => Some((Quantity::Time, 3600.0)),
        unit => PREFIXES.iter().find_map(|&(prefix, size)| {
            let name = unit.strip_prefix(prefix)?;
            Some((NAMES.iter().find(|(_, names)| names.contains(&name))?.0, size))
        }),
    }
}

/// What a number in `from` is multiplied by to be in `to`. `None` if they measure different things.
pub fn factor(from: &str, to: &str) -> Option<f64> {
    if from == to {
        return Some(1.0);
    }
    if let (Some(from), Some(to)) = (from.split_once('/'), to.split_once('/')) {
        return Some(factor(from.0, to.0)? / factor(from.1, to.1)?);
    }
    let (from, to) = (simple(from)?, simple(to)?);
    (from.0 == to.0).then(|| from.1 / to.1)
}

/// Whether a value in this unit is a level or a rate, which does not add up over time.
pub fn is_level(unit: &str) -> bool {
    use Quantity::*;
    match unit.split_once('/') {
        Some((_, divisor)) => matches!(simple(divisor), Some((Time, _))),
        None if unit.eq_ignore_ascii_case("rpm") => true,
        None => matches!(simple(unit), Some((Power | Frequency | Voltage | Current | Celsius, _))),
    }
}

/// Whether a value in this unit is a share of something other than time.
pub fn is_ratio(unit: &str) -> bool {
    unit.starts_with('%') || unit.starts_with("percent") || unit.contains('/') && !is_level(unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_units_of_one_quantity_convert() {
        for (from, to, expected) in [
            ("sec", "msec", 1e3),
            ("ns", "µs", 1e-3),
            ("MiB", "Bytes", 1_048_576.0),
            ("GB/s", "MB/sec", 1e3),
            ("M/sec", "/s", 1e6),
            ("faults/ms", "faults/s", 1e3),
            ("", "%", 100.0),
            ("Joules", "mJ", 1e3),
            ("GHz", "MHz", 1e3),
        ] {
            assert!((factor(from, to).unwrap() / expected - 1.0).abs() < 1e-12, "{from} {to}");
        }
        for (from, to) in [("", "msec"), ("Joules", "Watts"), ("MB/s", "MB"), ("Mb", "MB")] {
            assert_eq!(factor(from, to), None, "{from} {to}");
        }
    }
}
