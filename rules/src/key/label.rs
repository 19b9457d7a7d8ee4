//! Keys as operators read and write them, such as `param:username=ann&ip=192.0.2.1`.

use std::borrow::Cow;
use std::fmt::Write;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use siphasher::sip::SipHasher24;

use super::{
    Alternative, FAILED_PREFLIGHTS, IPV4, IPV6, MAX_VALUE, Part, RAW, WRONG_PASSWORDS, part_name,
    write_address,
};
use crate::Peer;
use crate::address::Address;
use crate::buffer::Bytes;
use crate::routing::host_name;

const MAX_SHOWN: usize = 100;
/// A shorter secret could be guessed from its first characters.
pub(crate) const LONG_SECRET: usize = 16;

/// The key of the digests that stand for secrets. Without one, anyone could try every short secret against a log.
#[derive(Clone, Copy)]
pub(crate) struct Mask(pub [u8; 16]);

/// Shows the key of a [`Hit`](crate::Hit), such as `ip=192.0.2.1`, with secrets masked and control characters escaped.
///
/// A masked secret looks the same throughout the process. [`Rules::key_label`](crate::Rules::key_label) shows it as
/// the records of those rules do.
pub fn key_label(key: &[u8]) -> String {
    static MASK: LazyLock<Mask> = LazyLock::new(Mask::random);
    MASK.label(key)
}

impl Mask {
    pub fn random() -> Self {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).expect("the system has random numbers");
        Self(secret)
    }

    pub fn label(&self, mut key: &[u8]) -> String {
        let mut parts = Vec::new();
        while let Some((part, rest)) = self.show_part(key) {
            parts.push(part);
            key = rest;
        }
        parts.join("&")
    }

    fn show_part<'k>(&self, key: &'k [u8]) -> Option<(String, &'k [u8])> {
        let (&tag, rest) = key.split_first()?;
        Some(match tag {
            WRONG_PASSWORDS => ("wrong-passwords".into(), rest),
            FAILED_PREFLIGHTS => ("failed-preflights".into(), rest),
            // Only the caller knows what a limiter's key is, so it may be a secret.
            RAW => (
                self.show(rest, if is_address(rest) { Secrecy::None } else { Secrecy::Token }),
                &[],
            ),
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
                        format!("{name}={}", self.show(value, Secrecy::of(&name)))
                    },
                    rest,
                )
            }
        })
    }

    /// A secret keeps a short digest, and a long token its first characters: enough to tell two apart, and no more.
    fn show(&self, value: &[u8], secrecy: Secrecy) -> String {
        let kept = match secrecy {
            Secrecy::None => value.len().min(MAX_SHOWN),
            Secrecy::Token if value.len() >= LONG_SECRET => 4,
            Secrecy::Token | Secrecy::Personal => 0,
        };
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
            let digest = SipHasher24::new_with_key(&self.0).hash(value) as u16;
            let _ = write!(text, "***{digest:04x}");
        }
        text
    }
}

fn is_address(text: &[u8]) -> bool {
    let is_range = || str::from_utf8(text).is_ok_and(|text| text.parse::<ipnet::IpNet>().is_ok());
    Peer::parse(text) != Peer::None || is_range()
}

#[derive(Clone, Copy)]
enum Secrecy {
    None,
    /// Random, so that its first characters give nothing away.
    Token,
    /// A password or a card's data, of which every character helps a guess.
    Personal,
}

impl Secrecy {
    fn of(part: &str) -> Self {
        const PERSONAL: &str = "pass pw secret credential otp pin card cvv cvc csc iban ssn";
        const TOKENS: &str = "key token auth session sid cookie sig jwt code";
        let part = part.to_ascii_lowercase();
        let has = |hints: &str| hints.split(' ').any(|hint| part.contains(hint));
        match part.strip_prefix("header:") {
            Some("host" | "origin") => Self::None,
            _ if has(PERSONAL) => Self::Personal,
            header if header.is_some() || has(TOKENS) => Self::Token,
            _ => Self::None,
        }
    }
}

/// Whether a part's name says that its values are to be masked.
pub(crate) fn may_be_secret(part: &Part) -> bool {
    !matches!(Secrecy::of(&part.to_string()), Secrecy::None)
}

/// The parts of a key, with their values.
type Parts<'l> = Vec<(Part, Cow<'l, [u8]>)>;

/// Which of a key's counts a label names, and its parts. A bare value is one of the first alternative.
fn read_label<'l>(label: &'l str, alternatives: &[Alternative]) -> (Option<u8>, Parts<'l>) {
    let named = |piece| {
        let (name, value) = str::split_once(piece, '=').unwrap_or((piece, ""));
        let part =
            Part::parse(name).ok().filter(|part| (*part == Part::Global) == value.is_empty())?;
        Some((part, percent_encoding::percent_decode_str(value).into()))
    };
    let (count, label) = match label.split_once('&') {
        Some(("wrong-passwords", label)) => (Some(WRONG_PASSWORDS), label),
        Some(("failed-preflights", label)) => (Some(FAILED_PREFLIGHTS), label),
        _ => (None, label),
    };
    let parts: Option<Parts> = label.split('&').map(named).collect();
    let bare = || vec![(alternatives[0].0[0].clone(), label.as_bytes().into())];
    (count, parts.unwrap_or_else(bare))
}

/// Whether a request could have the key with this label. One that has no alternative may be counted by its address.
pub(crate) fn is_label_of(label: &str, alternatives: &[Alternative]) -> bool {
    let (_, parts) = read_label(label, alternatives);
    let has_parts = |wanted: &[Part]| parts.iter().map(|(part, _)| part).eq(wanted);
    parts.iter().all(|(part, value)| *part == Part::Global || !value.is_empty())
        && (has_parts(&[Part::Ip]) || alternatives.iter().any(|other| has_parts(&other.0)))
}

/// The key that an operator means by a label, or by a bare value for the first alternative.
pub(crate) fn from_label(label: &str, alternatives: &[Alternative], ipv6_prefix: u8) -> Bytes {
    let ((count, parts), mut key) = (read_label(label, alternatives), Bytes::default());
    key.append(count.as_slice());
    for (part, value) in parts {
        let value = &value[..value.len().min(MAX_VALUE)];
        match part {
            Part::Global => part.write(&[], &mut key),
            Part::Ip => {
                let address = value.split(|&b| b == b'/').next().unwrap_or_default();
                write_address(
                    Address::new(&Peer::parse(address)).unwrapped(),
                    value,
                    ipv6_prefix,
                    &mut key,
                );
            }
            Part::Param(_) | Part::Path(_) => {
                let mut text = Bytes::default();
                super::normalize(value, &mut text);
                part.write(&text[..text.len().min(MAX_VALUE)], &mut key);
            }
            Part::Host => part.write(&host_name(value).to_ascii_lowercase(), &mut key),
            Part::Plan => part.write(&value.to_ascii_lowercase(), &mut key),
            _ => part.write(value, &mut key),
        }
    }
    key
}
