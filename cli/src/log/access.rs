//! Common and Combined access logs, as nginx, Apache and Tomcat write them:
//!
//! ```text
//! [HOST:PORT] PEER IDENT USER [TIME] "REQUEST" STATUS BYTES "REFERER" "USER-AGENT" "X-FORWARDED-FOR"
//! ```
//!
//! A line must be whole up to its request. Of the rest, whatever is there is used.

use std::borrow::Cow;

use floodweir_rules::Peer;
use memchr::{memchr, memchr_iter, memchr2};

use super::record::{Draft, Field};
use super::time::AccessClock;
use super::{Unreadable, is_method};

/// The headers in the quoted fields that follow the size. The last is in nginx's stock format.
pub const HEADERS: [&str; 3] = ["referer", "user-agent", "x-forwarded-for"];

/// Reads a line, and the first `headers` of [`HEADERS`].
pub fn parse(
    line: &[u8],
    clock: &mut AccessClock,
    headers: usize,
    draft: &mut Draft,
) -> Result<(), Unreadable> {
    let (who, time, rest) = split_at_time(line).ok_or(Unreadable::Format)?;
    draft.head.time = clock.parse(time)?;
    read_who(who, draft)?;
    let (request, rest) = quoted(rest).ok_or(Unreadable::Request)?;
    read_request(&request, draft)?;

    let (status, rest) = word(rest.trim_ascii_start());
    if let [hundreds @ b'1'..=b'9', tens @ b'0'..=b'9', ones @ b'0'..=b'9'] = *status {
        let digit = |digit: u8| u16::from(digit - b'0');
        draft.head.status = Some(digit(hundreds) * 100 + digit(tens) * 10 + digit(ones));
    }
    if headers > 0 {
        read_headers(word(rest).1, &HEADERS[..headers], draft);
    }
    Ok(())
}

/// Finds the time by the `] "` after it. The user's name comes first and the client chooses it,
/// but servers escape its quotes.
fn split_at_time(line: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let quote = memchr_iter(b'"', line).find(|&at| line[..at].trim_ascii_end().ends_with(b"]"))?;
    let before = line[..quote].trim_ascii_end().strip_suffix(b"]")?;
    let open = memchr::memrchr(b'[', before)?;
    Some((before[..open].trim_ascii_end(), &before[open + 1..], &line[quote..]))
}

fn read_who(who: &[u8], draft: &mut Draft) -> Result<(), Unreadable> {
    let (mut peer, rest) = word(who);
    let (mut ident, mut user) = word(rest);
    if ident != b"-" && (is_address(ident) || user.starts_with(b"- ")) {
        // In Apache's vhost_combined the first word is the server. Of two bare addresses, either could be the peer.
        let port = peer.rsplit(|&byte| byte == b':').next().filter(|port| port.len() < peer.len());
        if !port.is_some_and(|port| port.iter().all(u8::is_ascii_digit)) {
            return Err(Unreadable::Peer);
        }
        (peer, (ident, user)) = (ident, word(user));
    }
    if user.is_empty() {
        return Err(Unreadable::Format);
    }
    draft.set_peer(peer);
    // Any word could pass for a host name, so a line with a prefix must not get through as one.
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte);
    if draft.head.peer == Peer::None
        && !(ident == b"-" && peer.iter().all(plain) && !is_address(word(user).0))
    {
        return Err(Unreadable::Peer);
    }
    if !matches!(user, b"-" | b"\"\"") {
        draft.add(Field::User, &unescape(user));
    }
    Ok(())
}

fn is_address(text: &[u8]) -> bool {
    matches!(Peer::parse(text), Peer::Ip(_))
}

fn read_request(request: &[u8], draft: &mut Draft) -> Result<(), Unreadable> {
    let (method, rest) = word(request);
    let target = match rest.iter().rposition(|&byte| byte == b' ') {
        Some(space) if rest[space..].starts_with(b" HTTP/") => rest[..space].trim_ascii_end(),
        _ => rest,
    };
    if target.is_empty() || !is_method(method) {
        return Err(Unreadable::Request);
    }
    draft.add(Field::Method, method);
    draft.add(Field::Path, target);
    Ok(())
}

fn read_headers(mut rest: &[u8], names: &[&str], draft: &mut Draft) {
    for name in names {
        let Some((value, after)) = quoted(rest.trim_ascii_start()) else { return };
        if *value != *b"-" {
            draft.add_named(Field::Header, name.as_bytes(), &value);
        }
        rest = after;
    }
}

/// Splits off the first word, and the blanks after it.
#[inline]
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let end = text.iter().position(|byte| matches!(byte, b' ' | b'\t')).unwrap_or(text.len());
    (&text[..end], text[end..].trim_ascii_start())
}

/// Splits off a quoted field. Only a quote before a blank ends it, as old servers escaped none.
#[inline]
fn quoted(text: &[u8]) -> Option<(Cow<'_, [u8]>, &[u8])> {
    let text = text.strip_prefix(b"\"")?;
    let (mut at, mut escaped) = (0, false);
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'\\' {
            escaped = true;
            at += 1;
        } else if text.get(at + 1).is_none_or(u8::is_ascii_whitespace) {
            let value = if escaped { unescape(&text[..at]) } else { Cow::Borrowed(&text[..at]) };
            return Some((value, &text[at + 1..]));
        }
        at += 1;
    }
}

/// Undoes `\xHH` (nginx, Apache), `\uHHHH` (Tomcat), and the escapes of one letter.
fn unescape(mut text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'\\') {
        return Cow::Borrowed(text);
    }
    let mut plain = Vec::with_capacity(text.len());
    while let Some(at) = memchr(b'\\', text) {
        plain.extend_from_slice(&text[..at]);
        let (byte, length) = escape(&text[at + 1..]).unwrap_or((b'\\', 0));
        plain.push(byte);
        text = &text[at + 1 + length..];
    }
    plain.extend_from_slice(text);
    Cow::Owned(plain)
}

/// The byte that the text after a backslash stands for, and the length of that text.
fn escape(text: &[u8]) -> Option<(u8, usize)> {
    let hex = |high: u8, low: u8| {
        Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
    };
    Some(match *text {
        [b'x', high, low, ..] => (hex(high, low)?, 3),
        // Tomcat reads a request's bytes as Latin-1.
        [b'u', b'0', b'0', high, low, ..] => (hex(high, low)?, 5),
        [byte @ (b'"' | b'\\'), ..] => (byte, 1),
        [b'n', ..] => (b'\n', 1),
        [b'r', ..] => (b'\r', 1),
        [b't', ..] => (b'\t', 1),
        _ => return None,
    })
}
