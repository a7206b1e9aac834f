//! One JSON object of a vendor's file, whose values are loosely typed.

use serde_json::{Map, Value};

/// Why a record is left out.
pub(crate) type Broken = String;

#[derive(Clone, Copy)]
pub(crate) struct Record<'a>(pub &'a Map<String, Value>);

impl<'a> Record<'a> {
    pub fn new(value: &'a Value) -> Result<Self, Broken> {
        value.as_object().map(Self).ok_or_else(|| "it is not an object".into())
    }

    pub fn has(self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// A text field without surrounding blanks. It is empty where the field is missing.
    pub fn text(self, key: &str) -> Result<String, Broken> {
        match self.0.get(key) {
            None | Some(Value::Null) => Ok(String::new()),
            Some(Value::String(text)) => Ok(text.trim().into()),
            Some(Value::Number(number)) => Ok(number.to_string()),
            Some(other) => Err(format!("{key} should be text, but is {other}")),
        }
    }

    pub fn required(self, key: &str) -> Result<String, Broken> {
        Some(self.text(key)?).filter(|text| !text.is_empty()).ok_or(format!("it has no {key}"))
    }

    /// The numbers of a comma-separated field.
    pub fn numbers(self, key: &str) -> Result<Vec<u64>, Broken> {
        let text = self.text(key)?;
        let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let numbers: Option<_> = parts.map(parse_number).collect();
        numbers.ok_or_else(|| format!("{key} should be a number, but is `{text}`"))
    }

    /// A number that is 0 where the field is missing. Of a list, the first counts.
    pub fn number(self, key: &str) -> Result<u64, Broken> {
        Ok(self.numbers(key)?.first().copied().unwrap_or(0))
    }

    /// Likewise, but refused where it has more bits than its field.
    pub fn field(self, key: &str, bits: u32) -> Result<u64, Broken> {
        let value = self.number(key)?;
        if value >> bits == 0 {
            Ok(value)
        } else {
            Err(format!("{key} {value:#x} exceeds {bits} bits"))
        }
    }

    /// A mean number of cycles, if the field is there.
    pub fn cycles(self, key: &str) -> Result<Option<f64>, Broken> {
        let text = self.text(key)?;
        match text.parse::<f64>() {
            Ok(cycles) if (0.0..f64::INFINITY).contains(&cycles) => Ok(Some(cycles)),
            _ if text.is_empty() => Ok(None),
            _ => Err(format!("{key} should be a number, but is `{text}`")),
        }
    }

    /// Refuses a key that is within `edits` of one of these optional keys, which the record lacks.
    pub fn check_spelling(self, keys: &[&str], edits: usize) -> Result<(), Broken> {
        for key in keys.iter().filter(|key| !self.has(key)) {
            let is_near = |given: &&String| {
                given.len().abs_diff(key.len()) <= edits
                    && strsim::osa_distance(&given.to_lowercase(), &key.to_lowercase()) <= edits
            };
            if let Some(given) = self.0.keys().find(is_near) {
                return Err(format!("{given} should be spelt {key}"));
            }
        }
        Ok(())
    }

    /// The objects of a list field.
    pub fn records(self, key: &str) -> Result<Vec<Self>, Broken> {
        match self.0.get(key) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => items.iter().map(Self::new).collect(),
            Some(_) => Err(format!("{key} should be a list")),
        }
    }

    /// The texts of a list field.
    pub fn texts(self, key: &str) -> Result<Vec<String>, Broken> {
        let list = self.0.get(key).filter(|list| !list.is_null()).cloned();
        let texts = list.map(serde_json::from_value).transpose();
        Ok(texts.map_err(|_| format!("{key} should be a list of names"))?.unwrap_or_default())
    }

    /// The longer description, or else the brief one.
    pub fn description(self) -> Result<String, Broken> {
        let long = self.text("PublicDescription")?;
        if long.is_empty() { self.text("BriefDescription") } else { Ok(long) }
    }
}

pub(crate) fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
