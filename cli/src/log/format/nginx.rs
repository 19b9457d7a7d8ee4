//! nginx's `log_format`, and its variables.

use anyhow::{Result, bail, ensure};

use super::token::{Token, Variable, quoted, unescape};
use super::{Address, Role, Spelling};
use crate::log::escape::Escapes;
use crate::log::pattern::Class;
use crate::log::time::Unit;

/// The variables that have a role, the most telling first. nginx writes a line, and its time, when the request ends.
pub fn variables() -> [(&'static str, Class, Role); 16] {
    let time = || Role::end(Spelling::Usual(Unit::Seconds));
    [
        ("msec", Class::Number, time()),
        ("time_iso8601", Class::Word, time()),
        ("time_local", Class::Date, time()),
        ("request_time", Class::Number, Role::Duration(Unit::Seconds)),
        ("remote_addr", Class::Word, Role::Peer(Address::Plain)),
        ("proxy_protocol_addr", Class::Word, Role::Peer(Address::Plain)),
        ("realip_remote_addr", Class::Word, Role::Peer(Address::Plain)),
        ("request_method", Class::Word, Role::Method),
        ("request_uri", Class::Text, Role::Path),
        ("request", Class::Text, Role::Request),
        ("uri", Class::Text, Role::Path),
        ("document_uri", Class::Text, Role::Path),
        ("args", Class::Text, Role::Query),
        ("query_string", Class::Text, Role::Query),
        ("status", Class::Number, Role::Status),
        ("remote_user", Class::Text, Role::ClaimedUser),
    ]
}

pub fn is_host(name: &str) -> bool {
    matches!(name, "$host" | "$http_host" | "$server_name" | "$server_port")
}

/// The class of a header's value.
pub fn header_class(name: &str) -> Class {
    let lists = ["x-forwarded-for", "x-real-ip", "cf-connecting-ip", "true-client-ip"];
    if lists.iter().any(|list| name.eq_ignore_ascii_case(list)) { Class::List } else { Class::Text }
}

/// Looks a variable up by its name without the `$`.
pub fn variable(name: &str) -> Variable {
    let name = name.to_ascii_lowercase();
    let known = variables().into_iter().enumerate().find(|(_, (known, ..))| *known == name);
    let (class, role, rank) =
        match (known, name.strip_prefix("http_").map(|name| name.replace('_', "-"))) {
            (Some((rank, (_, class, role))), _) => (class, Some(role), rank),
            (None, Some(header)) => (header_class(&header), Some(Role::header(&header)), 0),
            (None, None) => match &*name {
                "proxy_add_x_forwarded_for" => {
                    (Class::List, Some(Role::header(super::FORWARDED_FOR)), 1)
                }
                "host" => (Class::Word, Some(Role::header("host")), 1),
                "body_bytes_sent" | "bytes_sent" | "request_length" | "remote_port"
                | "server_port" => (Class::Number, None, 0),
                "scheme" | "server_protocol" | "server_name" | "server_addr" | "request_id" => {
                    (Class::Word, None, 0)
                }
                "upstream_addr"
                | "upstream_status"
                | "upstream_response_time"
                | "upstream_connect_time"
                | "upstream_header_time"
                | "upstream_response_length" => (Class::List, None, 0),
                _ => (Class::Text, None, 0),
            },
        };
    Variable { name: format!("${name}"), class, role, rank }
}

/// Reads a pattern, its quoted pieces, or `log_format NAME [escape=...] '...' '...';`.
pub fn directive(text: &str) -> Result<(Vec<Token>, Escapes)> {
    let mut escapes = Escapes::Backslash;
    let mut rest = text;
    if let Some(arguments) = text.strip_prefix("log_format") {
        let (words, pieces) = arguments.split_at(arguments.find(['\'', '"', '$']).unwrap_or(0));
        if words.contains("escape=none") {
            escapes = Escapes::None;
        }
        rest = pieces;
    } else if !text.starts_with('\'') {
        return Ok((tokens(&unescape(text), variable)?, escapes));
    }
    let mut pattern = String::new();
    while !(rest.is_empty() || rest.starts_with(';')) {
        if rest.starts_with('#') {
            rest = rest.split_once('\n').map_or("", |(_, rest)| rest);
        } else {
            ensure!(
                rest.starts_with(['\'', '"']),
                "`{rest:.40}` is outside the directive's quotes"
            );
            let piece;
            (piece, rest) = quoted(rest)?;
            pattern += &piece;
        }
        rest = rest.trim_start();
    }
    Ok((tokens(&pattern, variable)?, escapes))
}

/// Splits a pattern at each `$name` and `${name}`.
pub fn tokens(mut pattern: &str, look_up: impl Fn(&str) -> Variable) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    while let Some((fixed, rest)) = pattern.split_once('$') {
        let name;
        (name, pattern) = match rest.strip_prefix('{') {
            Some(braced) => braced.split_once('}').unwrap_or_default(),
            None => rest.split_at(
                rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()),
            ),
        };
        if name.is_empty() {
            bail!("`${rest:.20}` is not a variable");
        }
        tokens.extend([Token::Fixed(fixed.into()), Token::Variable(look_up(name))]);
    }
    tokens.push(Token::Fixed(pattern.into()));
    Ok(tokens)
}
