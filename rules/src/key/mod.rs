//! Keys: whom a rule counts.
//!
//! A key is its parts in a row, each as a tag, a name if it has one, a length and a value. So equal text from different
//! parts gives different keys, a key can be shown again, and it means the same on every node. Redis stores digests of
//! these bytes, so the tags and the layout must not change.

mod label;
mod normalize;

use std::fmt;

use floodweir::Printable;

pub use self::label::key_label;
pub(crate) use self::label::{LONG_SECRET, Mask, from_label, is_label_of, may_be_secret};
pub(crate) use self::normalize::{normalize, trim};
use crate::address::{Address, is_ipv4};
use crate::buffer::Bytes;
use crate::words::{header_name, relaxed, suggest};

/// The longest value of one part.
pub(crate) const MAX_VALUE: usize = 16 << 10;
const MAX_PARTS: usize = 8;

/// Starts the key of an address's wrong passwords.
pub(crate) const WRONG_PASSWORDS: u8 = b'!';
/// Starts the key of failed preflights, which the rule's own key follows.
pub(crate) const FAILED_PREFLIGHTS: u8 = b'?';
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
    Cookie(String),
    Host,
    Plan,
    Route,
    /// Only in conditions.
    Role,
}

const WORDS: [(u8, &str); 15] = [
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
    (b'C', "cookie"),
    (b'h', "host"),
    (b'p', "plan"),
    (b'r', "route"),
    (b'o', "role"),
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
            ("host", "") => Self::Host,
            ("plan", "") => Self::Plan,
            ("route", "") => Self::Route,
            ("role", "") => Self::Role,
            ("useragent", "") => Self::Header("user-agent".into()),
            (word @ ("attr" | "header" | "cookie" | "path" | "param"), "") => {
                return Err(format!("write a name, as in `{word}:NAME`"));
            }
            ("attr", _) => Self::Attr(name.into()),
            ("header", _) => Self::Header(header_name(name)?),
            ("cookie", _) if name.contains([':', ';', '"']) => {
                return Err(format!("`{name}` is not a cookie's name"));
            }
            ("cookie", _) => Self::Cookie(name.into()),
            ("path", _) => Self::Path(name.into()),
            ("param", _) => Self::Param(name.into()),
            _ => {
                let known = "global ip user api-key tenant plan endpoint route host user-agent attr:NAME header:NAME cookie:NAME path:NAME param:NAME";
                let fix = suggest(text, &known.split(' ').collect::<Vec<_>>());
                return Err(format!("`{text}` is not a part of a key; {fix}"));
            }
        })
    }

    /// Whether it comes from the host's authentication.
    pub fn is_verified(&self) -> bool {
        matches!(
            self,
            Self::User | Self::ApiKey | Self::Tenant | Self::Attr(_) | Self::Plan | Self::Role
        )
    }

    /// Whether the client writes it.
    pub fn is_sent_by_client(&self) -> bool {
        matches!(
            self,
            Self::Header(_) | Self::Cookie(_) | Self::Host | Self::Path(_) | Self::Param(_)
        )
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
            Self::Cookie(name) => (10, &**name),
            Self::Host => (11, ""),
            Self::Plan => (12, ""),
            Self::Route => (13, ""),
            Self::Role => (14, ""),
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

pub(crate) fn starts_with_address(key: &[u8]) -> bool {
    matches!(key, [IPV4 | IPV6 | b'i', ..])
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
                .map(|part| match Part::parse(part.trim())? {
                    Part::Role => Err("a caller may have several roles, so `role` cannot be a key; test it in `when` or `unless`".into()),
                    part => Ok(part),
                })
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

/// Whether a key has a part that the host has verified, or is a named limiter's. Its usage then follows it from plan to plan.
pub(crate) fn names_customer(mut key: &[u8]) -> bool {
    while let Some((&tag, rest)) = key.split_first() {
        let length = match (tag, rest) {
            (RAW | b'u' | b'k' | b't' | b'A', _) => return true,
            (IPV4, _) => 4,
            (IPV6, _) => 17,
            (b'H' | b'P' | b'Q' | b'C' | b'g' | b'i' | b'e' | b'h' | b'p' | b'r', [first, ..]) => {
                let name = if tag.is_ascii_uppercase() { 1 + usize::from(*first) } else { 0 };
                let value = rest
                    .get(name..)
                    .and_then(<[u8]>::first_chunk)
                    .map_or(0, |&length| u16::from_le_bytes(length));
                name + 2 + usize::from(value)
            }
            _ => return false,
        };
        key = rest.get(length..).unwrap_or_default();
    }
    false
}
