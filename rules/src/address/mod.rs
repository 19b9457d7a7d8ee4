//! Addresses: how they are spelled, and which client they stand for.

mod ranges;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

pub(crate) use self::ranges::Ranges;

/// The other end of a socket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Peer {
    /// Unknown. All such requests share one key.
    #[default]
    None,
    /// A Unix socket.
    Unix,
    /// An IP address.
    Ip(IpAddr),
}

impl Peer {
    /// Reads an address, with or without a port, brackets or a zone, or `unix`. It may be spelled as gRPC or Java
    /// does: `ipv4:192.0.2.1:5000`, `/192.0.2.1:5000`. Anything else is [`Peer::None`].
    #[inline]
    pub fn parse(text: impl AsRef<[u8]>) -> Self {
        match text.as_ref().trim_ascii() {
            [b'u', b'n', b'i', b'x', rest @ ..]
                if rest.is_empty() || rest.starts_with(b":") || rest.starts_with(b"-abstract:") =>
            {
                Self::Unix
            }
            text => parse_dotted(text).or_else(|| parse_ip(text)).map_or(Self::None, Self::Ip),
        }
    }
}

impl From<IpAddr> for Peer {
    fn from(ip: IpAddr) -> Self {
        Self::Ip(ip)
    }
}

impl From<SocketAddr> for Peer {
    fn from(socket: SocketAddr) -> Self {
        Self::Ip(socket.ip())
    }
}

/// A [`Peer`] in whole words, which copy and compare faster. An IPv4 address is in its mapped form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Address {
    None,
    Unix,
    Ip(u128),
}

const MAPPED: u128 = 0xffff << 32;

impl Address {
    #[inline(always)]
    pub fn new(peer: &Peer) -> Self {
        match peer {
            Peer::None => Self::None,
            Peer::Unix => Self::Unix,
            Peer::Ip(ip) => Self::Ip(bits(ip)),
        }
    }

    /// The IPv4 client inside a NAT64, 6to4 or Teredo address, or else this address.
    #[inline(always)]
    pub fn unwrapped(self) -> Self {
        match self {
            Self::Ip(ip) if !is_ipv4(ip) => embedded_ipv4(ip).unwrap_or(self),
            _ => self,
        }
    }
}

fn embedded_ipv4(ip: u128) -> Option<Address> {
    let ipv4 = match Ipv6Addr::from_bits(ip).segments() {
        // The well-known NAT64 prefix, and a /96 of the one for local use.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] | [0x64, 0xff9b, 1, _, 0, 0, 0x100..=0xffff, _] => ip as u32,
        [0x2002, ..] => (ip >> 80) as u32,
        [0x2001, 0, ..] => !ip as u32,
        _ => return None,
    };
    // A private address has no place there, and could pass for one that is exempt.
    Some(Address::Ip(MAPPED | u128::from(ipv4))).filter(|address| !address.is_private())
}

#[inline(always)]
fn bits(ip: &IpAddr) -> u128 {
    match ip {
        IpAddr::V4(ip) => MAPPED | u128::from(ip.to_bits()),
        IpAddr::V6(ip) => ip.to_bits(),
    }
}

#[inline(always)]
pub(crate) fn is_ipv4(bits: u128) -> bool {
    bits >> 32 == MAPPED >> 32
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::None => f.write_str("none"),
            Self::Unix => f.write_str("unix"),
            Self::Ip(bits) => Ipv6Addr::from_bits(bits).to_canonical().fmt(f),
        }
    }
}

/// The usual address, much faster than the standard parser reads it.
#[inline]
fn parse_dotted(text: &[u8]) -> Option<IpAddr> {
    let (mut bits, mut rest) = (0, text);
    for octet in 0..4 {
        if octet > 0 {
            rest = rest.strip_prefix(b".")?;
        }
        let digit = |digit: u8| u32::from(digit - b'0');
        let value;
        (value, rest) = match *rest {
            [a @ b'1'..=b'2', b @ b'0'..=b'9', c @ b'0'..=b'9', ref rest @ ..] => {
                (digit(a) * 100 + digit(b) * 10 + digit(c), rest)
            }
            [a @ b'1'..=b'9', b @ b'0'..=b'9', ref rest @ ..] => (digit(a) * 10 + digit(b), rest),
            [a @ b'0'..=b'9', ref rest @ ..] => (digit(a), rest),
            _ => return None,
        };
        bits = bits << 8 | u32::from(u8::try_from(value).ok()?);
    }
    rest.is_empty().then(|| Ipv4Addr::from_bits(bits).into())
}

/// An address as it stands in a socket's or a proxy's own spelling.
fn parse_ip(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?;
    // gRPC writes `ipv4:ADDRESS` and escapes brackets, Java writes `NAME/ADDRESS`, and URLs `tcp://ADDRESS`.
    let text =
        ["ipv4:", "ipv6:"].iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or(text);
    let text = text.rsplit('/').next()?;
    let host = |host: &str| host.split('%').next()?.parse::<IpAddr>().ok();
    let bracketed = |(open, close)| text.strip_prefix(open)?.split_once(close);
    let ip = match [("[", "]"), ("%5B", "%5D")].into_iter().find_map(bracketed) {
        Some((inside, _)) => host(inside),
        None => host(text).or_else(|| host(text.rsplit_once(':')?.0)),
    };
    ip.map(|ip| ip.to_canonical())
}
