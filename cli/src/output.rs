//! Output for people and programs. Text from logs, files and arguments is made harmless on its way out.

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;

/// Escapes what could move a terminal's cursor, hide, or reorder the text around it.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        let hides = matches!(letter, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}');
        if letter.is_control() || hides {
            safe.extend(letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    safe
}

/// Prints text of several lines.
pub fn lines(text: &str, out: &mut impl Write) -> Result<()> {
    Ok(text.trim_end().lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?)
}

/// Prints each line of a message to standard error, after its kind.
pub fn tell(kind: &str, message: &str) {
    for line in message.lines() {
        // With standard error gone there is nowhere left to complain.
        writeln!(io::stderr(), "{kind}: {}", printable(line)).ok();
    }
}

/// Prints one JSON value.
pub fn json(value: &impl Serialize, out: &mut impl Write) -> Result<()> {
    Ok(writeln!(out, "{}", serde_json::to_string(value)?)?)
}

/// `1,234,567`
pub fn number(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// `1 line`, `2 lines`
pub fn count_of(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// A share that never rounds some to none, nor most to all.
pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        share if part > 0 && share < 0.1 => "<0.1%".into(),
        share if part < whole && share > 99.9 => ">99.9%".into(),
        share => format!("{share:.1}%"),
    }
}
