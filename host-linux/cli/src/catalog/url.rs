//! A git URL, with its credentials kept apart.

use std::cmp::Reverse;

use anyhow::{Result, ensure};

/// The URL of a repository. It displays without credentials.
#[derive(derive_more::Display)]
#[display("{public}")]
pub struct Url {
    whole: String,
    public: String,
    /// The parts that `public` lacks, longest first.
    secrets: Vec<String>,
}

const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];

impl Url {
    /// `SCHEME://...` or `[USER@]HOST:PATH`. `Ok(None)` for text that is neither.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let Some((before, after)) = text.split_once(':').filter(|it| !it.0.contains('/')) else {
            return Ok(None);
        };
        let Some(rest) = after.strip_prefix("//") else {
            // `NAME::ADDRESS` would have git run a helper of that name.
            ensure!(!after.starts_with(':'), "git's remote helpers are not used: give a URL");
            let host = before.rsplit('@').next().unwrap_or(before);
            ensure!(!text.starts_with('-') && !host.starts_with('-'), "a URL cannot start with -");
            // This form has no password, and what looks like one should not be printed.
            ensure!(!after.contains('@'), "a URL with a password needs its scheme, as in https://");
            return Ok(Some(Self { whole: text.into(), public: text.into(), secrets: Vec::new() }));
        };
        ensure!(SCHEMES.contains(&before), "a URL's scheme is one of {}", SCHEMES.join(", "));
        // People paste tokens without escaping them, so the last `@` ends the credentials.
        let credentials = rest.rsplit_once('@').filter(|_| !rest.starts_with('/'));
        let (user, rest) = credentials.unwrap_or(("", rest));
        let (place, query) =
            rest.split_once(['?', '#']).filter(|_| before != "file").unwrap_or((rest, ""));
        ensure!(!place.starts_with('-'), "a URL's host cannot start with -");
        // ssh's user name says which account to use, and is no secret.
        let (name, password) = user.split_once(':').unwrap_or((user, ""));
        let (account, token) = match before {
            "ssh" if !name.is_empty() => (format!("{name}@"), ""),
            _ => (String::new(), name),
        };
        let secret = if password.is_empty() { token } else { password };
        let mut secrets =
            Vec::from_iter([query, secret].into_iter().chain(secret.split(['/', '@'])));
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Ok(Some(Self {
            whole: text.into(),
            public: format!("{before}://{account}{place}"),
            secrets: secrets.into_iter().map(String::from).collect(),
        }))
    }

    /// The URL as it was given, if that differs from the one that is shown.
    pub fn with_credentials(&self) -> Option<&str> {
        Some(&*self.whole).filter(|whole| *whole != self.public)
    }

    /// A message of git's, without the credentials.
    pub fn redact(&self, message: &str) -> String {
        let message = message.replace(&self.whole, &self.public);
        self.secrets.iter().fold(message, |message, secret| message.replace(secret, "***"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_neither_shown_nor_left_in_a_message() {
        let cases = [
            ("https://me:s3cret@host.example/a.git", "https://host.example/a.git"),
            ("https://s3cret@host.example/a", "https://host.example/a"),
            ("https://me:s3cret/@x@host.example/a", "https://host.example/a"),
            ("https://host.example/a?token=s3cret", "https://host.example/a"),
            ("ssh://git:s3cret@host.example:22/a", "ssh://git@host.example:22/a"),
            ("git@host.example:a/b.git", "git@host.example:a/b.git"),
            ("file:///srv/me@work/a#1", "file:///srv/me@work/a#1"),
        ];
        for (given, shown) in cases {
            let url = Url::parse(given).unwrap().unwrap();
            assert_eq!(url.to_string(), shown);
            let message = format!("cannot reach {given} or {}/info", given.replace("://", " "));
            assert!(!url.redact(&message).contains("s3cret"), "{given}");
        }
    }

    #[test]
    fn what_git_or_ssh_would_take_for_an_option_or_a_program_is_refused() {
        for text in ["-u:a", "ssh://-oX/a", "me@-oX:a", "ext::a", "other://a", "me:s3cret@host/a"] {
            let error = Url::parse(text).err().unwrap_or_else(|| panic!("{text}"));
            assert!(!error.to_string().contains("s3cret"));
        }
        assert!(Url::parse("./a:b").unwrap().is_none());
    }
}
