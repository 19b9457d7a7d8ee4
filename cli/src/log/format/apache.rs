//! Apache's `LogFormat`, and the `pattern` of Tomcat's access log, which follows it.

use anyhow::{Context, Result, bail};

use super::token::{Token, Variable, quoted, unescape};
use super::{Address, Role, Spelling, Stamp, nginx};
use crate::log::pattern::Class;
use crate::log::time::Unit;

/// Reads a pattern, `LogFormat "..." NAME`, `CustomLog FILE "..."`, or `pattern="..."`.
pub fn directive(text: &str) -> Result<Vec<Token>> {
    let before_pattern = &text[..text.find('%').unwrap_or(0)];
    let is_directive =
        ["LogFormat", "CustomLog", "pattern="].iter().any(|name| before_pattern.contains(name));
    let is_quote = |&(at, _): &(usize, &str)| !before_pattern[..at].ends_with('\\');
    let pattern = match before_pattern.rmatch_indices('"').find(is_quote) {
        // A directive may go on over several lines.
        Some((quote, _)) if is_directive => quoted(&text[quote..].replace("\\\n", ""))?.0,
        _ => unescape(text),
    };
    tokens(&pattern.replace("&quot;", "\""))
}

fn tokens(mut pattern: &str) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    while let Some(at) = pattern.find('%') {
        tokens.push(Token::Fixed(pattern[..at].into()));
        let whole = &pattern[at..];
        // Modifiers choose the statuses for which a value is logged, or the first or last of internal redirects.
        let is_modifier = |letter: char| letter.is_ascii_digit() || "!,<>".contains(letter);
        let rest = whole[1..].trim_start_matches(is_modifier);
        let (argument, rest) = match rest.strip_prefix('{') {
            Some(braced) => {
                braced.split_once('}').with_context(|| format!("`{whole:.20}` has no `}}`"))?
            }
            None => ("", rest),
        };
        let rest = rest.trim_start_matches(is_modifier);
        let letter;
        (letter, pattern) = rest
            .split_at_checked(if rest.starts_with('^') { 3 } else { 1 })
            .with_context(|| format!("`{whole:.20}` is not a variable"))?;
        let name = &whole[..whole.len() - pattern.len()];
        let mut push = |class, role, rank| {
            tokens.push(Token::Variable(Variable { name: name.into(), class, role, rank }));
        };
        match (letter, argument) {
            ("%", _) => tokens.push(Token::Fixed("%".into())),
            ("t", "") => {
                push(Class::Date, Some(Role::start(Spelling::Usual(Unit::Seconds))), 2);
                tokens.insert(tokens.len() - 1, Token::Fixed("[".into()));
                tokens.push(Token::Fixed("]".into()));
            }
            ("t", _) => {
                let (class, role, rank) =
                    time(argument).with_context(|| format!("cannot read `{name}`"))?;
                push(class, Some(role), rank);
            }
            _ => {
                let (class, role, rank) = variable(letter, argument)
                    .with_context(|| format!("`{name}` is not a variable of Apache or Tomcat"))?;
                push(class, role, rank);
            }
        }
    }
    tokens.push(Token::Fixed(pattern.into()));
    Ok(tokens)
}

fn variable(letter: &str, argument: &str) -> Option<(Class, Option<Role>, usize)> {
    let duration = |unit| (Class::Number, Some(Role::Duration(unit)), unit as usize);
    Some(match (letter, argument) {
        ("a", "" | "remote") => (Class::Word, Some(Role::Peer(Address::Plain)), 0),
        ("h", "") => (Class::Word, Some(Role::Peer(Address::OrHostName)), 1),
        ("a" | "h", _) => (Class::Word, Some(Role::Peer(Address::OrHostName)), 2),
        ("u", _) => (Class::Text, Some(Role::ClaimedUser), 0),
        ("r", "") => (Class::Text, Some(Role::Request), 0),
        ("m", _) => (Class::Word, Some(Role::Method), 1),
        ("U", _) => (Class::Text, Some(Role::Path), 1),
        ("q", _) => (Class::Text, Some(Role::Query), 1),
        ("s", "") => (Class::Number, Some(Role::Status), 0),
        ("i", _) => (nginx::header_class(argument), Some(Role::header(argument)), 0),
        ("D", _) => duration(Unit::Micros),
        ("T", "" | "fracsec") => duration(Unit::Seconds),
        ("T", _) => duration(Unit::parse(argument.as_bytes())?),
        ("b" | "B" | "O" | "p" | "k" | "F", _) => (Class::Number, None, 0),
        ("l" | "v" | "V" | "A" | "H" | "I" | "S" | "X" | "P" | "L", _) => (Class::Word, None, 0),
        ("C" | "c" | "e" | "f" | "n" | "o" | "r" | "R" | "s" | "x" | "^ti" | "^to" | "^FB", _) => {
            (Class::Text, None, 0)
        }
        _ => return None,
    })
}

/// Reads the argument of `%{...}t`.
fn time(argument: &str) -> Result<(Class, Role, usize)> {
    let (moment, layout) = match argument.split_once(':') {
        Some((moment @ ("begin" | "end"), layout)) => (Some(moment), layout),
        _ => (None, argument),
    };
    let stamp = |spelling| Role::Time(Stamp { spelling, is_end: moment == Some("end") });
    Ok(match layout {
        "usec" => (Class::Number, stamp(Spelling::Usual(Unit::Micros)), 0),
        "msec" => (Class::Number, stamp(Spelling::Usual(Unit::Millis)), 0),
        "sec" => (Class::Number, stamp(Spelling::Usual(Unit::Seconds)), 2),
        "usec_frac" => (Class::Number, Role::Fraction(Unit::Micros), 0),
        "msec_frac" => (Class::Number, Role::Fraction(Unit::Millis), 1),
        _ if layout.contains('%') => (Class::Short(0), stamp(Spelling::Layout(layout.into())), 1),
        // Only Tomcat has Java's layouts, and it logs a request's end unless told otherwise.
        _ => {
            let spelling = Spelling::Layout(java_layout(layout)?);
            (Class::Short(0), Role::Time(Stamp { spelling, is_end: moment != Some("begin") }), 1)
        }
    })
}

/// Turns a layout of Java's `SimpleDateFormat` into one of `strftime`.
fn java_layout(layout: &str) -> Result<String> {
    let mut translated = String::new();
    for (index, piece) in layout.split('\'').enumerate() {
        if index % 2 == 1 {
            translated += piece;
            continue;
        }
        let letters: Vec<char> = piece.chars().collect();
        for run in letters.chunk_by(|a, b| a == b) {
            let text = String::from_iter(run);
            translated += match (run[0], run.len()) {
                ('y', 2) => "%y",
                ('y', _) => "%Y",
                ('M', ..3) => "%m",
                ('M', 3) => "%b",
                ('M', _) => "%B",
                ('d', _) => "%d",
                ('E', ..4) => "%a",
                ('E', _) => "%A",
                ('H', _) => "%H",
                ('h', _) => "%I",
                ('a', _) => "%p",
                ('m', _) => "%M",
                ('s', _) => "%S",
                ('S', 3) => "%3f",
                ('Z', _) | ('X', 2) => "%z",
                ('X', 3) => "%:z",
                (letter, _) if letter.is_ascii_alphabetic() => {
                    bail!("`{text}` is not a part of a date that replay reads")
                }
                _ => &text,
            };
        }
    }
    Ok(translated)
}
