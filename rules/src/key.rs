//! Keys: whom a rule counts.
//!
//! A key is its parts in a row, each as a tag, a name if it has one, a length and a value. So equal text from different
//! parts gives different keys, a key can be shown again, and it means the same on every node. Redis stores digests of
//! these bytes, so the tags and the layout must not change.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::hash::BuildHasher;
use std::net::{Ipv4Addr, Ipv6Addr};

use crate::Peer;
use crate::address::{Address, is_ipv4};
use crate::buffer::Bytes;
use crate::config::{header_name, relaxed, suggest};
use crate::error::Printable;

/// The longest value of one part.
pub(crate) const MAX_VALUE: usize = 16 << 10;
const MAX_PARTS: usize = 8;
const MAX_SHOWN: usize = 100;

/// Starts the key of an address's attempts.
pub(crate) const ATTEMPTS: u8 = b'!';
/// Starts a named limiter's key, which follows as it is.
pub(crate) const RAW: u8 = b'=';
const IPV4: u8 = b'4';
const IPV6: u8 = b'6';

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Global,
    Ip,
    User,
    ApiKey,
    Tenant,
    Endpoint,
    Attr(String),
    Header(String),
    Path(String),
    Param(String),
}

const WORDS: [(u8, &str); 10] = [
    (b'g', "global"),
    (b'i', "ip"),
    (b'u', "user"),
    (b'k', "api-key"),
    (b't', "tenant"),
    (b'e', "endpoint"),
    (b'A', "attr"),
    (b'H', "header"),
    (b'P', "path"),
    (b'Q', "param"),
];

impl Part {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (word, name) =
            text.split_once(':').map_or((text, ""), |(word, name)| (word, name.trim()));
        if name.len() > 128
            || name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '=' || c == '&')
        {
            return Err(format!("the name in `{text}` must be one word of at most 128 bytes"));
        }
        Ok(match (&*relaxed(word.trim()), name) {
            ("global", "") => Self::Global,
            ("ip", "") => Self::Ip,
            ("user", "") => Self::User,
            ("apikey", "") => Self::ApiKey,
            ("tenant", "") => Self::Tenant,
            ("endpoint", "") => Self::Endpoint,
            ("useragent", "") => Self::Header("user-agent".into()),
            (word @ ("attr" | "header" | "path" | "param"), "") => {
                return Err(format!("write a name, as in `{word}:NAME`"));
            }
            ("attr", _) => Self::Attr(name.into()),
            ("header", _) => Self::Header(header_name(name)?),
            ("path", _) => Self::Path(name.into()),
            ("param", _) => Self::Param(name.into()),
            _ => {
                let known = "global ip user api-key tenant endpoint user-agent attr:NAME header:NAME path:NAME param:NAME";
                let fix = suggest(text, &known.split(' ').collect::<Vec<_>>());
                return Err(format!("`{text}` is not a part of a key; {fix}"));
            }
        })
    }

    /// Whether it comes from the host's authentication.
    pub fn is_verified(&self) -> bool {
        matches!(self, Self::User | Self::ApiKey | Self::Tenant | Self::Attr(_))
    }

    #[inline]
    fn tag(&self) -> (u8, &str) {
        let (index, name) = match self {
            Self::Global => (0, ""),
            Self::Ip => (1, ""),
            Self::User => (2, ""),
            Self::ApiKey => (3, ""),
            Self::Tenant => (4, ""),
            Self::Endpoint => (5, ""),
            Self::Attr(name) => (6, &**name),
            Self::Header(name) => (7, &**name),
            Self::Path(name) => (8, &**name),
            Self::Param(name) => (9, &**name),
        };
        (WORDS[index].0, name)
    }

    /// Appends this part. The value has at most [`MAX_VALUE`] bytes.
    #[inline(always)]
    pub fn write(&self, value: &[u8], key: &mut Bytes) {
        let (tag, name) = self.tag();
        key.append(&[tag]);
        if !name.is_empty() {
            key.append(&[name.len() as u8]);
            key.append(name.as_bytes());
        }
        key.append(&(value.len() as u16).to_le_bytes());
        key.append(value);
    }
}

/// Appends the `ip` part. `name` stands in for a missing address.
#[inline(always)]
pub(crate) fn write_address(client: Address, name: &[u8], ipv6_prefix: u8, key: &mut Bytes) {
    match client {
        Address::Ip(ip) if is_ipv4(ip) => {
            key.append(&[IPV4]);
            key.append(&(ip as u32).to_be_bytes());
        }
        Address::Ip(ip) => {
            key.append(&[IPV6, ipv6_prefix]);
            key.append(&(ip & u128::MAX << (128 - ipv6_prefix)).to_be_bytes());
        }
        Address::Unix => Part::Ip.write(b"unix", key),
        Address::None if name.is_empty() => Part::Ip.write(b"none", key),
        Address::None => Part::Ip.write(&name[..name.len().min(MAX_VALUE)], key),
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tag, name) = self.tag();
        f.write_str(&part_name(tag, name))
    }
}

fn part_name(tag: u8, name: &str) -> String {
    let word = WORDS.iter().find(|(own, _)| *own == tag).map_or("?", |(_, word)| word);
    match (word, name) {
        (_, "") => word.into(),
        ("header", "user-agent") => name.into(),
        _ => format!("{word}:{}", Printable(name)),
    }
}

/// Parts that are all needed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Alternative(pub Vec<Part>);

impl Alternative {
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.split('+').count() {
            ..=MAX_PARTS => text
                .split('+')
                .map(|part| Part::parse(part.trim()))
                .collect::<Result<_, _>>()
                .map(Self),
            _ => Err(format!("a key may join at most {MAX_PARTS} parts")),
        }
    }
}

impl fmt::Display for Alternative {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Part::to_string).collect::<Vec<_>>().join("+"))
    }
}

/// Shows the key of a [`Hit`](crate::Hit), such as `ip=192.0.2.1`, with secrets masked and control characters escaped.
pub fn key_label(mut key: &[u8]) -> String {
    let mut parts = Vec::new();
    while let Some((part, rest)) = show_part(key) {
        parts.push(part);
        key = rest;
    }
    parts.join("&")
}

fn show_part(key: &[u8]) -> Option<(String, &[u8])> {
    let (&tag, rest) = key.split_first()?;
    Some(match tag {
        ATTEMPTS => ("attempts".into(), rest),
        // Only the caller knows what a limiter's key is, so it may be a secret.
        RAW => (show(rest, !rest.is_empty() && Peer::parse(rest) == Peer::None), &[]),
        IPV4 => rest
            .split_first_chunk::<4>()
            .map(|(ip, rest)| (format!("ip={}", Ipv4Addr::from(*ip)), rest))?,
        IPV6 => {
            let (prefix, rest) = rest.split_first()?;
            let (ip, rest) = rest.split_first_chunk::<16>()?;
            (format!("ip={}/{prefix}", Ipv6Addr::from(*ip)), rest)
        }
        _ => {
            let (name, rest) = match tag.is_ascii_uppercase() {
                true => rest
                    .split_first()
                    .and_then(|(&length, rest)| rest.split_at_checked(length.into()))?,
                false => (&[][..], rest),
            };
            let (length, rest) = rest.split_first_chunk()?;
            let (value, rest) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
            let name = part_name(tag, &String::from_utf8_lossy(name));
            (
                if value.is_empty() {
                    name
                } else {
                    format!("{name}={}", show(value, is_secret(&name)))
                },
                rest,
            )
        }
    })
}

fn is_secret(part: &str) -> bool {
    const HINTS: &str =
        "key token secret pass pwd auth session sid cookie credential sig jwt code otp pin";
    let part = part.to_ascii_lowercase();
    match part.strip_prefix("header:") {
        Some(header) => !matches!(header, "host" | "origin"),
        None => HINTS.split(' ').any(|hint| part.contains(hint)),
    }
}

/// A secret keeps a few leading characters and a short digest: enough to tell two apart, and no more.
fn show(value: &[u8], secret: bool) -> String {
    let kept = if secret { (value.len() / 4).min(4) } else { value.len().min(MAX_SHOWN) };
    let mut text = String::new();
    for c in String::from_utf8_lossy(&value[..kept]).chars() {
        match c.is_control()
            || matches!(c, '&' | '%' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            true => text.extend(
                c.encode_utf8(&mut [0; 4]).bytes().map(percent_encoding::percent_encode_byte),
            ),
            false => text.push(c),
        }
    }
    if kept < value.len() {
        let digest = foldhash::quality::FixedState::default().hash_one(value) as u16;
        let _ = write!(text, "***{digest:04x}");
    }
    text
}

/// The key that an operator means by a label, or by a bare value for the first alternative.
pub(crate) fn from_label(label: &str, alternatives: &[Alternative], ipv6_prefix: u8) -> Bytes {
    let named = |piece| {
        let (name, value) = str::split_once(piece, '=').unwrap_or((piece, ""));
        let part =
            Part::parse(name).ok().filter(|part| (*part == Part::Global) == value.is_empty())?;
        Some((part, percent_encoding::percent_decode_str(value).into()))
    };
    let (attempts, label) =
        label.strip_prefix("attempts&").map_or((false, label), |label| (true, label));
    let parts: Option<Vec<(Part, Cow<[u8]>)>> = label.split('&').map(named).collect();
    let bare = || vec![(alternatives[0].0[0].clone(), label.as_bytes().into())];
    let mut key = Bytes::default();
    key.append(attempts.then_some(ATTEMPTS).as_slice());
    for (part, value) in parts.unwrap_or_else(bare) {
        let value = &value[..value.len().min(MAX_VALUE)];
        match part {
            Part::Global => part.write(&[], &mut key),
            Part::Ip => {
                let address = value.split(|&b| b == b'/').next().unwrap_or_default();
                write_address(Address::new(&Peer::parse(address)), value, ipv6_prefix, &mut key);
            }
            Part::Param(_) | Part::Path(_) => {
                let mut folded = Bytes::default();
                crate::routing::fold(value.trim_ascii(), &mut folded);
                part.write(&folded[..folded.len().min(MAX_VALUE)], &mut key);
            }
            _ => part.write(value, &mut key),
        }
    }
    key
}
