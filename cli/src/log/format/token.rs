//! The pieces of a server's log pattern, and the quoting that servers' configuration files share.

use anyhow::{Result, bail};

use super::Role;
use crate::log::pattern::Class;

pub enum Token {
    Fixed(String),
    Variable(Variable),
}

pub struct Variable {
    /// As it is written in the pattern.
    pub name: String,
    pub class: Class,
    pub role: Option<Role>,
    /// Of several variables with one role, the lowest rank counts.
    pub rank: usize,
}

/// Reads the quoted string that `text` starts with as a server reads its configuration, and returns the rest too.
pub fn quoted(text: &str) -> Result<(String, &str)> {
    let mut letters = text.chars();
    let quote = letters.next();
    let mut plain = String::new();
    while let Some(letter) = letters.next() {
        match letter {
            _ if Some(letter) == quote => return Ok((unescape(&plain), letters.as_str())),
            '\\' => plain.extend([letter].into_iter().chain(letters.next())),
            _ => plain.push(letter),
        }
    }
    bail!("a quote is not closed")
}

/// Undoes the escapes of a configuration file.
pub fn unescape(text: &str) -> String {
    let pieces = text.split(r"\\").map(|piece| {
        piece.replace(r#"\""#, "\"").replace(r"\'", "'").replace(r"\t", "\t").replace(r"\n", "\n")
    });
    pieces.collect::<Vec<_>>().join(r"\")
}
