//! Turns command lines into the words of a program.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};

/// Words that start a command only in a shell.
const BUILT_IN: [&str; 12] = [
    ".", ":", "cd", "command", "eval", "exec", "exit", "export", "set", "ulimit", "umask", "unset",
];

pub fn in_a_shell(line: &str) -> Vec<OsString> {
    ["/bin/sh", "-c", "--", line].map(OsString::from).into()
}

/// Each line's words, and whether a shell runs them.
///
/// A shell's own work would dilute every change, so there is none unless a line needs it. Then all
/// get one, since its cost must not pass for a difference between them.
pub fn split(lines: &[&str]) -> Result<(Vec<Vec<OsString>>, bool)> {
    ensure!(lines.iter().all(|line| !line.trim().is_empty()), "a command is empty");
    let words = |line: &&str| {
        let words = shlex::split(line).with_context(|| format!("a quote is not closed in: {line}"));
        Ok(Vec::from_iter(words?.into_iter().map(OsString::from)))
    };
    Ok(match lines.iter().any(|line| needs_a_shell(line)) {
        true => (lines.iter().map(|line| in_a_shell(line)).collect(), true),
        false => (lines.iter().map(words).collect::<Result<_>>()?, false),
    })
}

fn needs_a_shell(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or_default();
    let (mut quote, mut characters) = (None, line.trim().chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = characters.next(),
            (_, '$' | '`') => return true,
            (None, '\'' | '"') => quote = Some(character),
            (None, _) if "|&;<>()*?[~#\n".contains(character) => return true,
            _ => {}
        }
    }
    first.contains('=') || first == "!" || BUILT_IN.contains(&first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_a_shell_would_change_needs_one() {
        let plain = ["ls -l", "grep 'a|b$' \"c*\" --x=1", r"echo a\;b", "echo \"it's\" {}", "ls\n"];
        assert_eq!(plain.iter().find(|line| needs_a_shell(line)), None);
        let others = ["a | b", "a>f", "ls *.rs", "echo \"$x\"", "X=1 a", "exit 1", "~/a", "a\nb"];
        assert_eq!(others.iter().find(|line| !needs_a_shell(line)), None);
    }
}
