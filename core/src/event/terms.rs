//! Encodes an event spec's terms, as perf's `perf_pmu__config_terms` does.

use super::spec::parse_number;
use super::{Breakpoint, Code, Event, EventError, Problem, Spec, Term};
use crate::counter::set_bits;

/// Terms that perf accepts and that do not affect the count.
const LABELS_AND_SAMPLING: [&str; 7] =
    ["name", "metric-id", "percore", "period", "freq", "call-graph", "time"];

/// Intel's suffixes with a number, as in `:c1`, and the fields that they set.
const NUMBERED_SUFFIXES: [(&str, &str); 7] = [
    ("ocr_msr_val=", "offcore_rsp"),
    ("amt", "any"),
    ("eq", "eq"),
    ("c", "cmask"),
    ("e", "edge"),
    ("i", "inv"),
    ("u", "umask"),
];

/// Intel's other suffixes, and the equivalent modifier letters.
const WORD_SUFFIXES: [(&str, &str); 5] =
    [("SUP", "k"), ("USER", "u"), ("retire_latency", "R"), ("perf_metrics", ""), ("percore", "")];

/// Where a named event sets one of these, it replaces the value of an earlier term.
const OVERLAID_FIELDS: [&str; 8] =
    ["event", "umask", "cmask", "offcore_rsp", "offmodule_rsp", "snoop_rsp", "ldlat", "frontend"];

/// The bits of one `config` word that take a term's value, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// 0 for `config`, up to 3 for `config3`.
    pub word: usize,
    /// The bits.
    pub mask: u64,
}

/// A PMU's fields and named events: those of a built-in catalog, or those that sysfs lists.
pub trait Format {
    /// Whether `name`, in `name/terms/`, means this PMU.
    fn is_named(&self, name: &str) -> bool;
    /// Where a term's value goes.
    fn field(&self, name: &str) -> Option<Field>;
    /// The event of that name, or `None` if there is none.
    fn event(&self, name: &str) -> Result<Option<Event>, EventError>;
    /// An event's `config` words on this PMU, if it has any.
    fn config(&self, event: &Event) -> Option<[u64; 4]>;
    /// The event with other `config` words, or a new one that has them.
    fn with_config(&self, event: Option<Event>, config: [u64; 4]) -> Event;
    /// The event of a spec that names only the PMU, as `msr//` does, if the PMU has one.
    fn default_event(&self) -> Option<Event> {
        None
    }
    /// Whether the caller handles this term itself.
    fn skips(&self, _term: &str) -> bool {
        false
    }
}

impl Spec<'_> {
    /// The event that this spec names on a PMU. A later term replaces an earlier one.
    pub fn encode(&self, format: &impl Format) -> Result<Event, EventError> {
        let mut suffixes = self.suffixes().peekable();
        let mut encoder = Encoder { spec: self, format, event: None, is_named: false };
        match self.has_terms() {
            true if format.is_named(self.head()) => {}
            true => encoder.apply_name(self.head(), Problem::UnknownPmu)?,
            false if self.head() == "mem" => {
                let breakpoint = Breakpoint::parse(self, &mut suffixes)?;
                encoder.event = Some(Event::new(Code::Breakpoint(breakpoint)));
            }
            false => encoder.apply_name(self.head(), Problem::UnknownEvent)?,
        }
        self.terms().try_for_each(|term| encoder.apply_term(term))?;

        let mut modifiers = self.modifiers([])?;
        for suffix in suffixes {
            let letters = encoder.apply_intel_suffix(suffix)?.unwrap_or(suffix);
            modifiers.add(letters).map_err(|problem| self.error(problem, suffix))?;
        }
        let event = encoder.event.or_else(|| format.default_event());
        let event = event.ok_or_else(|| self.error(Problem::Missing, self.head()))?;
        Ok(Event { modifiers, ..event })
    }
}

struct Encoder<'a, F> {
    spec: &'a Spec<'a>,
    format: &'a F,
    /// The event as the terms so far describe it.
    event: Option<Event>,
    is_named: bool,
}

impl<F: Format> Encoder<'_, F> {
    fn apply_name(&mut self, name: &str, unknown: Problem) -> Result<(), EventError> {
        let fail = |problem| self.spec.error(problem, name);
        let found = self.format.event(name).map_err(|error| error.at(&fail(unknown)))?;
        let mut event = found.ok_or_else(|| fail(unknown))?;
        if self.is_named {
            return Err(fail(Problem::SecondName));
        }
        if let Some(mut config) = self.event.and_then(|earlier| self.format.config(&earlier)) {
            let named = self.format.config(&event).ok_or_else(|| fail(Problem::NoRawCode))?;
            let fields = OVERLAID_FIELDS.iter().filter_map(|name| self.format.field(name));
            for Field { word, mask } in fields {
                config[word % 4] &= if named[word % 4] & mask == 0 { u64::MAX } else { !mask };
            }
            config.iter_mut().zip(named).for_each(|(word, named)| *word |= named);
            event.code = self.format.with_config(None, config).code;
        }
        (self.event, self.is_named) = (Some(event), true);
        Ok(())
    }

    fn apply_term(&mut self, term: Term<'_>) -> Result<(), EventError> {
        if LABELS_AND_SAMPLING.contains(&term.name) || self.format.skips(term.name) {
            return Ok(());
        }
        let text = term.value.unwrap_or(term.name);
        match (self.format.field(term.name), term.number(), term.value) {
            (Some(field), Some(value), _) => self.set(field, term.name, value, text),
            // perf takes `event=NAME` for `NAME`.
            (Some(_), None, _) if term.name == "event" => {
                self.apply_name(text, Problem::NotANumber)
            }
            (Some(_), None, _) => Err(self.spec.error(Problem::NotANumber, text)),
            (None, _, None) => self.apply_name(term.name, Problem::UnknownEvent),
            (None, _, Some(_)) => Err(self.spec.error(Problem::UnknownTerm, term.name)),
        }
    }

    /// Gives the modifier letters that the suffix stands for, or `None` if it is not Intel's.
    fn apply_intel_suffix(&mut self, suffix: &str) -> Result<Option<&'static str>, EventError> {
        for (prefix, name) in NUMBERED_SUFFIXES {
            if let Some(number) = suffix.strip_prefix(prefix).and_then(parse_number) {
                let field = self.format.field(name);
                let field = field.ok_or_else(|| self.spec.error(Problem::UnknownTerm, suffix))?;
                return self.set(field, suffix, number, suffix).map(|()| Some(""));
            }
        }
        let word = WORD_SUFFIXES.into_iter().find(|(word, _)| word.eq_ignore_ascii_case(suffix));
        Ok(word.map(|(_, letters)| letters))
    }

    fn set(&mut self, field: Field, name: &str, value: u64, text: &str) -> Result<(), EventError> {
        let max = u64::MAX.checked_shr(field.mask.count_zeros()).unwrap_or(0);
        if value > max {
            return Err(self.spec.error(Problem::OutOfRange { max }, text));
        }
        let mut config = match &self.event {
            None => [0; 4],
            Some(event) => self.format.config(event).ok_or_else(|| match event.is_hardware() {
                true => self.spec.error(Problem::NoRawCode, self.spec.text()),
                false => self.spec.error(Problem::TakesNoTerms, name),
            })?,
        };
        let bits =
            set_bits(field.mask).zip(0..u64::BITS).map(|(to, from)| (value >> from & 1) << to);
        let word = &mut config[field.word % 4];
        *word = *word & !field.mask | bits.sum::<u64>();
        self.event = Some(self.format.with_config(self.event, config));
        Ok(())
    }
}
