//! The client's address, seen through trusted proxies.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;

use ipnet::IpNet;
use smallvec::SmallVec;

use crate::Fields;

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
    /// Reads an address, with or without a port, brackets or a zone, or `unix`. Anything else is [`Peer::None`].
    #[inline]
    pub fn parse(text: impl AsRef<[u8]>) -> Self {
        match text.as_ref().trim_ascii() {
            [b'u', b'n', b'i', b'x'] | [b'u', b'n', b'i', b'x', b':', ..] => Self::Unix,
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

fn parse_ip(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?;
    let ip = text.parse().ok().or_else(|| {
        let host = match (text.strip_prefix('['), text.split_once(':')) {
            (Some(bracketed), _) => bracketed.split_once(']')?.0,
            (None, Some((host, port))) if !port.contains(':') => host,
            _ => text,
        };
        host.split('%').next()?.parse().ok()
    });
    ip.map(|ip: IpAddr| ip.to_canonical())
}

/// Address ranges, and perhaps the Unix socket.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranges {
    /// Sorted and disjoint, each with its first and last address.
    nets: Vec<(IpNet, RangeInclusive<u128>)>,
    unix: bool,
}

impl Ranges {
    /// Reads an address or a range; `None` is `unix`.
    pub fn parse_one(text: &str) -> Result<Option<IpNet>, String> {
        if text.eq_ignore_ascii_case("unix") {
            return Ok(None);
        }
        let net = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        net.map(Some).map_err(|_| {
            format!("`{text}` must be an address, a range such as 10.0.0.0/8, or `unix`")
        })
    }

    /// What Tomcat takes for internal proxies.
    pub fn private() -> Self {
        let ranges = "10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 ::1/128 fc00::/7 fe80::/10";
        ranges.split(' ').map(|range| Some(range.parse().expect("a valid range"))).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.nets.is_empty() && !self.unix
    }

    #[inline]
    pub fn contains(&self, address: Address) -> bool {
        match address {
            Address::Ip(ip) if !self.nets.is_empty() => {
                let after = self.nets.partition_point(|(_, span)| *span.start() <= ip);
                self.nets[..after].last().is_some_and(|(_, span)| ip <= *span.end())
            }
            Address::Unix => self.unix,
            _ => false,
        }
    }

    pub fn list(&self) -> Vec<String> {
        self.nets
            .iter()
            .map(|(net, _)| net.to_string())
            .chain(self.unix.then(|| "unix".into()))
            .collect()
    }
}

impl FromIterator<Option<IpNet>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Option<IpNet>>>(ranges: I) -> Self {
        let ranges: Vec<_> = ranges.into_iter().collect();
        let span = |net: &IpNet| (net.trunc(), bits(&net.network())..=bits(&net.broadcast()));
        let mut nets: Vec<_> = ranges.iter().flatten().map(span).collect();
        nets.sort_by_key(|(_, span)| (*span.start(), !span.end()));
        nets.dedup_by(|inner, outer| inner.1.end() <= outer.1.end());
        Self { nets, unix: ranges.contains(&None) }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Proxies {
    /// `None` if unset, which leaves the default to the host.
    pub trusted: Option<Ranges>,
    pub header: String,
    pub ipv6_prefix: u8,
}

impl Proxies {
    #[inline(always)]
    pub fn client(&self, peer: &Peer, headers: &dyn Fields) -> Address {
        let peer = Address::new(peer);
        match &self.trusted {
            Some(trusted) if trusted.contains(peer) => self.walk(trusted, peer, headers),
            _ => peer,
        }
    }

    /// Reads from the right, where the proxies wrote, so that nothing a client puts in front can change the result.
    fn walk(&self, trusted: &Ranges, mut client: Address, headers: &dyn Fields) -> Address {
        let mut lines = SmallVec::<[&[u8]; 4]>::new();
        headers.each(&self.header, &mut |line| lines.push(line));
        let hops = lines.iter().rev().flat_map(|line| line.rsplit(|&b| b == b','));
        for hop in hops.map(<[u8]>::trim_ascii).filter(|hop| !hop.is_empty()) {
            let hop = if self.header == "forwarded" { forwarded_for(hop) } else { Some(hop) };
            match Address::new(&hop.map_or(Peer::None, Peer::parse)) {
                Address::Unix if trusted.unix => client = Address::Unix,
                Address::None | Address::Unix => break,
                hop if trusted.contains(hop) => client = hop,
                hop => return hop,
            }
        }
        client
    }
}

/// The `for` of one element of RFC 7239's `Forwarded`.
fn forwarded_for(element: &[u8]) -> Option<&[u8]> {
    let mut pairs =
        element.split(|&b| b == b';').filter_map(|pair| pair.trim_ascii().split_at_checked(4));
    let (_, value) = pairs.find(|(name, _)| name.eq_ignore_ascii_case(b"for="))?;
    Some(value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value))
}
