//! Reads a test. No error quotes it, since a mistake can put a secret anywhere in it.

use floodweir::Printable;

use super::{Clause, Expected, Test, Text};
use crate::address::Ranges;
use crate::buffer::Bytes;
use crate::key::{LONG_SECRET, MAX_VALUE, Part, may_be_secret, normalize};
use crate::routing::{cookie_value, fold, host_name};
use crate::words::suggest;

#[rustfmt::skip]
const WORDS: [&str; 14] = [
    "ip", "user", "api-key", "tenant", "plan", "role", "route", "host", "user-agent",
    "attr:NAME", "header:NAME", "cookie:NAME", "path:NAME", "param:NAME",
];

impl Test {
    pub fn parse(text: &str, clause: Clause) -> Result<Self, String> {
        let (name, value) = match text.split_once('=') {
            Some((name, value)) => (name.trim(), Some(value.trim())),
            None => (text, None),
        };
        if name.ends_with(['!', '~']) || value.is_some_and(|value| value.starts_with('=')) {
            return Err(
                "a test has a plain `=`; for its opposite, move it between `when` and `unless`"
                    .into(),
            );
        }
        let part = read_part(name)?;
        if value.is_some_and(|value| has_another_test(&part, value)) {
            return Err("this has two tests; write them between commas. All of `when` must hold, and one of `unless` is enough".into());
        }
        let expected = match value {
            None | Some("*") => Expected::Present,
            Some("") => {
                return Err(format!(
                    "`{part}=` has no value; give it one, or write `{part}` to test that it is present"
                ));
            }
            Some(range) if part == Part::Ip => {
                Expected::Range([Ranges::parse_clients(range)?].into_iter().collect())
            }
            Some(value) => Expected::Text(Text::parse(&part, value)?),
        };
        let label = match (&expected, value) {
            (Expected::Text(Text { is_secret: true, .. }), _) => format!("{part}=***"),
            (Expected::Present, _) | (_, None) => part.to_string(),
            (_, Some(value)) => format!("{part}={}", Printable(value)),
        };
        Ok(Self { part, clause, expected, label })
    }

    /// Whether both test one part for one value.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.expected, &other.expected) {
            (Expected::Text(a), Expected::Text(b)) => {
                self.part == other.part && a.bytes == b.bytes && a.is_prefix == b.is_prefix
            }
            _ => self.label == other.label,
        }
    }

    /// Whether a request, which has one value of their part, cannot pass both tests.
    pub fn contradicts(&self, other: &Self) -> bool {
        use Part::{ApiKey, Host, Path, Plan, Route, Tenant, User};
        let has_one_value =
            matches!(self.part, User | ApiKey | Tenant | Plan | Route | Host | Path(_));
        match (&self.expected, &other.expected) {
            (Expected::Range(a), Expected::Range(b)) => !a.overlaps(b),
            (Expected::Text(a), Expected::Text(b)) if has_one_value && self.part == other.part => {
                let includes =
                    |a: &Text, b: &Text| a.is_prefix && b.normalized.starts_with(&a.normalized);
                a.normalized != b.normalized && !includes(a, b) && !includes(b, a)
            }
            _ => false,
        }
    }
}

/// As in `role=ops and plan=free`. A client's text may look like a test, so there it takes a joining word.
fn has_another_test(part: &Part, value: &str) -> bool {
    let words = value.split_whitespace();
    words.clone().zip(words.skip(1)).any(|(before, word)| {
        let is_joined = ["and", "or", "&&", "||"].iter().any(|w| before.eq_ignore_ascii_case(w));
        (is_joined || *part == Part::Host || !part.is_sent_by_client())
            && word.split_once('=').is_some_and(|(name, _)| Part::parse(name).is_ok())
    })
}

fn read_part(name: &str) -> Result<Part, String> {
    match Part::parse(name) {
        Ok(part @ (Part::Global | Part::Endpoint)) => {
            Err(format!("`{part}` cannot be tested; choose requests by `match` and `exclude`"))
        }
        Ok(part) => Ok(part),
        Err(_) if matches!(name, "method" | "path") => Err(
            "choose a method or path by `match` and `exclude`; `path:NAME=VALUE` tests a pattern's `{NAME}`"
                .into(),
        ),
        Err(_) => {
            let word = name.split([':', ' ']).next().unwrap_or_default();
            let named = format!("{word}:NAME");
            let fix = match WORDS.contains(&&*named) {
                true => format!("write `{named}=VALUE`, with one word for NAME"),
                false => suggest(if name.contains(':') { &named } else { word }, &WORDS),
            };
            Err(format!("a test is `PART` or `PART=VALUE`, and this starts with no part; {fix}"))
        }
    }
}

impl Text {
    fn parse(part: &Part, written: &str) -> Result<Self, String> {
        let (value, is_prefix) =
            written.strip_suffix('*').map_or((written, false), |prefix| (prefix, true));
        let is_secret = may_be_secret(part) || part.is_sent_by_client() && is_token(part, value);
        let is_quoted = |quote| written.starts_with(quote) && written.ends_with(quote);
        let mistake = match part {
            _ if value.len() > MAX_VALUE => "may have at most 16 KiB",
            _ if is_quoted('"') || is_quoted('\'') => {
                "is in quotes; put them around the whole test"
            }
            Part::Route => "",
            Part::Plan | Part::Role | Part::Host if value.contains('|') => {
                "is one name, and `|` does not mean \"or\"; write a test for each in `unless`, or a rule for each"
            }
            // A generated secret may have a `*` anywhere.
            _ if value.starts_with('*') || value.contains('*') && !is_secret => {
                "may have `*` only at its end, where it makes the value a prefix"
            }
            Part::Host
                if value.contains('/')
                    || host_name(value.as_bytes()).len() < value.trim_end_matches('.').len() =>
            {
                "is a name alone, with no scheme, port or path"
            }
            Part::Host if !value.is_ascii() => "must be as clients send it, in its `xn--` form",
            _ => "",
        };
        if !mistake.is_empty() {
            return Err(format!("the value of `{part}` {mistake}"));
        }
        let bytes: Box<[u8]> = match part {
            Part::Host if !is_prefix => host_name(value.as_bytes()).into(),
            Part::Cookie(_) => cookie_value(value.as_bytes()).into(),
            _ => value.as_bytes().into(),
        };
        let mut normalized = Bytes::default();
        match part {
            // The start of a number is not a number to respell.
            Part::Param(_) | Part::Path(_) if !(is_prefix && bytes.is_ascii()) => {
                normalize(&bytes, &mut normalized)
            }
            _ => fold(&bytes, &mut normalized),
        }
        Ok(Self { bytes, normalized: (*normalized).into(), is_prefix, is_secret })
    }
}

/// Whether it looks generated, whatever the name that it is sent under.
fn is_token(part: &Part, value: &str) -> bool {
    let is_generated = |word: &str| {
        word.len() >= LONG_SECRET
            && word.contains(|c: char| c.is_ascii_digit())
            && word.contains(|c: char| c.is_ascii_alphabetic())
    };
    *part != Part::Host && value.split([' ', '/', '.']).any(is_generated)
}
