//! The prefixes that a build log, a journal or a mail puts on every line.

use std::sync::LazyLock;

use regex_lite::Regex;

/// No stamp is longer, and the limit keeps long lines fast.
const MAX_STAMP_BYTES: usize = 160;

/// One stamp. Its group, if it has one, names the source of the line.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d ";
    let time = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?";
    // GitLab and Kubernetes name the stream, and the journal names the host and the process.
    let origin = r" \d\d[OE]| std(?:out|err) F| (\S+ [^\s:]+\[\d+\]:)";
    let stamps = [
        &format!(r"(?:\[(?:{date})?{time}\]|(?:{date})?{time}):?(?:{origin})?"),
        r"\[ *\d+\.\d+s?\]",     // dmesg
        r"\d{10}\.\d+",          // ts %.s
        r"(#\d+) \d+\.\d+",      // docker build
        r"(\[[^\]]+\]):?",       // make, act, kubectl
        r"([\w.-]+[-_]\d+) +\|", // docker compose
    ];
    // A mail's quotes and the tag of `mpirun --tag-output` need no space after them.
    let unspaced = r">+ ?|(\[\d+,\d+\])<std(?:out|err)>:";
    let pattern = format!("^(?:(?:{})(?: |\t|$)|{unspaced})", stamps.join("|"));
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Brackets that hold a time or a measure of progress. `[job 2]` and `[2]` name a source.
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^\[(?:.*\d(?::\d\d|/\d| ?[mµun]?s\b| ?%)|(?: +\d+|\+?\d+\.\d+|\d{8,})\])";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Whether two stamps name the same job. Only the words count in one that shows progress.
pub fn is_same_source(a: &str, b: &str) -> bool {
    let words = |text: &str| text.replace(|c: char| !c.is_alphabetic(), "");
    a == b || (words(a) == words(b) && (PROGRESS.is_match(a) || PROGRESS.is_match(b)))
}

/// Takes the stamps of known tools off a line. Returns the source that they name, and the rest.
pub fn split_stamps(mut line: &str) -> (&str, &str) {
    let mut source = "";
    // `gh run view --log` puts the job and the step before the time.
    if let Some(rest) = line.splitn(3, '\t').nth(2)
        && rest.as_bytes().get(10) == Some(&b'T')
        && rest.starts_with("20")
    {
        (source, line) = line.split_at(line.len() - rest.len());
    }
    for _ in 0..4 {
        let end = (0..=MAX_STAMP_BYTES.min(line.len())).rfind(|&at| line.is_char_boundary(at));
        let start = &line[..end.unwrap_or(0)];
        let may_be = start.starts_with(['#', '[', '>'])
            || start.contains([':', '|'])
            || start.as_bytes().get(10) == Some(&b'.');
        let Some(found) = may_be.then(|| STAMP.captures(start)).flatten() else { break };
        source = found.iter().skip(1).flatten().next().map_or(source, |name| name.as_str());
        line = &line[found[0].len()..];
    }
    (source, line)
}

/// Any other prefix, as seen before a line that only perf prints.
#[derive(Clone, Debug, Default)]
pub struct Margin(String);

impl Margin {
    pub fn new(prefix: &str) -> Self {
        let prefix = prefix.trim_end();
        Self(if prefix.len() <= MAX_STAMP_BYTES { prefix.to_owned() } else { String::new() })
    }

    /// The line without the margin, in which the numbers and their padding may differ.
    #[inline]
    pub fn strip<'a>(&self, line: &'a str) -> &'a str {
        if self.0.is_empty() { line } else { self.strip_some(line) }
    }

    fn strip_some<'a>(&self, line: &'a str) -> &'a str {
        fn after_number(text: &[u8]) -> Option<&[u8]> {
            let text = text.trim_ascii_start();
            let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
            (digits > 0).then(|| &text[digits..])
        }
        let (mut margin, mut rest) = (self.0.as_bytes(), line.as_bytes());
        let mut is_in_name = false;
        while let Some((first, more)) = margin.split_first() {
            // The number in `host2` is part of its name.
            is_in_name = first.is_ascii_lowercase() || (is_in_name && first.is_ascii_digit());
            let next = match after_number(margin).filter(|_| !is_in_name) {
                Some(margin) => after_number(rest).map(|rest| (margin, rest)),
                None => rest.strip_prefix(&[*first]).map(|rest| (more, rest)),
            };
            let Some(next) = next else { return line };
            (margin, rest) = next;
        }
        // A margin that ends in a number must not take the start of a count.
        let ends_in_digit = self.0.ends_with(|c: char| c.is_ascii_digit());
        if ends_in_digit && rest.first().is_some_and(|byte| !byte.is_ascii_whitespace()) {
            return line;
        }
        line.get(line.len() - rest.len()..).unwrap_or(line)
    }
}

/// What is taken off each line of a file.
#[derive(Clone, Debug, Default)]
pub struct Prefix {
    pub has_stamps: bool,
    pub margin: Margin,
}

impl Prefix {
    /// The source that the line's stamps name, and its own text.
    #[inline]
    pub fn split<'a>(&self, line: &'a str) -> (&'a str, &'a str) {
        let (source, line) = if self.has_stamps { split_stamps(line) } else { ("", line) };
        (source, self.margin.strip(line))
    }
}
