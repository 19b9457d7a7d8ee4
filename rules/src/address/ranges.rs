//! Sets of addresses, as `trusted-proxies` and `exempt` list them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::{Address, bits, embedded_ipv4, is_ipv4};

/// What Tomcat takes for internal proxies.
const PRIVATE_IPV4: [Ipv4Net; 6] = [
    Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10),
    Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 12),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), 16),
];
const PRIVATE_IPV6: [Ipv6Net; 3] = [
    Ipv6Net::new_assert(Ipv6Addr::LOCALHOST, 128),
    Ipv6Net::new_assert(Ipv6Addr::new(0xfc00, 0, 0, 0, 0, 0, 0, 0), 7),
    Ipv6Net::new_assert(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0), 10),
];

/// The prefixes of NAT64, 6to4 and Teredo.
const WRAPPERS: [Ipv6Net; 4] = [
    Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96),
    Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 1, 0, 0, 0, 0, 0), 48),
    Ipv6Net::new_assert(Ipv6Addr::new(0x2002, 0, 0, 0, 0, 0, 0, 0), 16),
    Ipv6Net::new_assert(Ipv6Addr::new(0x2001, 0, 0, 0, 0, 0, 0, 0), 32),
];

/// Address ranges, and perhaps the Unix socket.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranges {
    /// Sorted and disjoint, each with its first and last address.
    nets: Vec<(IpNet, RangeInclusive<u128>)>,
    pub unix: bool,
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

    /// As [`parse_one`](Self::parse_one), for a range of clients. They go by the IPv4 address inside an IPv6 one.
    pub fn parse_clients(text: &str) -> Result<Option<IpNet>, String> {
        let net = Self::parse_one(text)?;
        if let Some(IpNet::V6(net)) = net
            && WRAPPERS.iter().any(|wrapper| wrapper.contains(&net))
            && embedded_ipv4(net.broadcast().to_bits()).is_some()
        {
            return Err(format!(
                "`{text}` would have no effect: a NAT64, 6to4 or Teredo client goes by its IPv4 address, so list that"
            ));
        }
        Ok(net)
    }

    pub fn private() -> Self {
        let (ipv4, ipv6) = (PRIVATE_IPV4.map(IpNet::from), PRIVATE_IPV6.map(IpNet::from));
        ipv4.into_iter().chain(ipv6).map(Some).collect()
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

    pub fn overlaps(&self, other: &Self) -> bool {
        let meets = |a: &RangeInclusive<u128>| {
            other.nets.iter().any(|(_, b)| a.start() <= b.end() && b.start() <= a.end())
        };
        self.unix && other.unix || self.nets.iter().any(|(_, span)| meets(span))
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

impl Address {
    /// Whether it cannot be a client on the internet.
    #[inline]
    pub fn is_private(self) -> bool {
        match self {
            Self::Ip(ip) if is_ipv4(ip) => PRIVATE_IPV4
                .iter()
                .any(|net| (ip as u32 ^ net.addr().to_bits()) >> (32 - net.prefix_len()) == 0),
            Self::Ip(ip) => PRIVATE_IPV6
                .iter()
                .any(|net| (ip ^ net.addr().to_bits()) >> (128 - net.prefix_len()) == 0),
            _ => self == Self::Unix,
        }
    }
}
