//! The client's address, seen through trusted proxies.
//!
//! Each proxy appends to the forwarding header, and the client writes whatever comes before. So the header is read from
//! the right, and no further than the first hop that is not trusted.

use std::net::Ipv6Addr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use crate::address::{Address, Peer, Ranges, is_ipv4};
use crate::{Fields, Request};

const FORWARDED: &str = "forwarded";
const CLOUDFRONT: &str = "cloudfront-viewer-address";

#[derive(Clone, Debug)]
pub(crate) struct Proxies {
    /// `None` if unset, which leaves the default to the host.
    pub trusted: Option<Ranges>,
    pub header: String,
    pub ipv6_prefix: u8,
}

impl Proxies {
    /// The headers that are read: for the address, or to notice a proxy that is not trusted.
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = &str> {
        let has_proxies = self.trusted.as_ref().is_none_or(|trusted| !trusted.is_empty());
        [&self.header, FORWARDED].into_iter().filter(move |_| has_proxies)
    }

    #[inline(always)]
    pub fn client(&self, peer: &Peer, headers: &dyn Fields) -> Address {
        self.first_untrusted(peer, headers).unwrapped()
    }

    /// The client as text, with no more of an IPv6 address than makes one client.
    pub fn client_text(&self, request: &Request) -> String {
        match self.client(&request.peer, request.headers) {
            Address::Ip(ip) if !is_ipv4(ip) => {
                let network = Ipv6Addr::from_bits(ip & u128::MAX << (128 - self.ipv6_prefix));
                format!("{network}/{}", self.ipv6_prefix)
            }
            client => client.to_string(),
        }
    }

    /// Trust goes by the address as it is written, since anyone can wrap a proxy's in an IPv6 one.
    #[inline(always)]
    pub fn first_untrusted(&self, peer: &Peer, headers: &dyn Fields) -> Address {
        let peer = Address::new(peer);
        match &self.trusted {
            Some(trusted) if trusted.contains(peer) => self.walk(trusted, peer, headers),
            _ => peer,
        }
    }

    fn walk(&self, trusted: &Ranges, mut client: Address, headers: &dyn Fields) -> Address {
        let mut lines = SmallVec::<[&[u8]; 4]>::new();
        headers.each(&self.header, &mut |line| lines.push(line));
        let quotes = self.header == FORWARDED;
        let hops = lines.iter().rev().flat_map(|line| items_from_right(line, b',', quotes));
        for hop in hops.filter(|hop| !hop.is_empty()) {
            let hop = match &*self.header {
                FORWARDED => match forwarded_for(hop) {
                    Ok(hop) => hop,
                    // Not the proxy's address, which a client could then choose, and which may be exempt.
                    Err(Repeated) => return Address::None,
                },
                CLOUDFRONT => Some(without_port(hop)),
                _ => Some(hop),
            };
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

/// The items of a list, last first and trimmed. With `quotes`, a quoted string may hold the separator.
#[inline]
fn items_from_right(list: &[u8], separator: u8, quotes: bool) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(list);
    std::iter::from_fn(move || {
        let text = rest?;
        let mut quoted = false;
        let start = (0..text.len()).rev().find(|&at| {
            if quotes && text[at] == b'"' {
                // An opening quote follows `=`, so one after a backslash is still inside the string.
                quoted = !quoted || text[..at].ends_with(b"\\");
            }
            text[at] == separator && !quoted
        });
        rest = start.map(|at| &text[..at]);
        Some(text[start.map_or(0, |at| at + 1)..].trim_ascii())
    })
}

/// An element has `for` twice, as when a proxy copies `Host` without escaping it. Either may be the client's text.
struct Repeated;

/// The `for` of one element of RFC 7239's `Forwarded`.
fn forwarded_for(element: &[u8]) -> Result<Option<&[u8]>, Repeated> {
    let pairs = items_from_right(element, b';', true).filter_map(|pair| pair.split_at_checked(4));
    let mut values =
        pairs.filter(|(name, _)| name.eq_ignore_ascii_case(b"for=")).map(|(_, value)| {
            value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value)
        });
    let value = values.next();
    if values.next().is_some() { Err(Repeated) } else { Ok(value) }
}

/// CloudFront always adds the port, so in `2001:db8::1:4000` the last group is not part of the address.
fn without_port(hop: &[u8]) -> &[u8] {
    &hop[..memchr::memrchr(b':', hop).unwrap_or(hop.len())]
}

/// Counts requests in which a private peer that is not trusted sent a forwarding header.
#[derive(Default)]
pub(crate) struct Forwarders(AtomicU32);

impl Forwarders {
    /// Fewer may be someone's experiment.
    const ENOUGH: u32 = 10;

    /// Returns a warning, once.
    #[inline(always)]
    pub fn observe(&self, proxies: &Proxies, request: &Request) -> Option<String> {
        let peer = Address::new(&request.peer);
        let is_trusted = || proxies.trusted.as_ref().is_some_and(|trusted| trusted.contains(peer));
        let suspect = peer.is_private() && !is_trusted() && self.0.load(Relaxed) < Self::ENOUGH;
        if suspect { self.count(proxies, peer, request) } else { None }
    }

    fn count(&self, proxies: &Proxies, peer: Address, request: &Request) -> Option<String> {
        let header = proxies.headers().find(|name| !request.headers.first(name).is_empty())?;
        (self.0.fetch_add(1, Relaxed) + 1 == Self::ENOUGH).then(|| {
            let mut fix = "add it to `floodweir.trusted-proxies`".to_owned();
            if header != proxies.header {
                fix += &format!(", and set `floodweir.client-ip-header` to `{header}`");
            }
            format!("{peer} keeps sending `{header}` but is not trusted, so all clients behind it share one address; if it is your proxy, {fix}")
        })
    }
}
