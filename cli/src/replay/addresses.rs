//! Notices when the addresses that the rules count are not those of clients.
//!
//! A client can write `X-Forwarded-For` itself, so no single request proves a proxy. The share of such requests does.

use anyhow::{Result, bail};
use floodweir_rules::{ClientAddress, Peer, Request, Rules};
use serde::Serialize;

use super::hits::Logged;
use crate::log::record::{Field, Forwarded};
use crate::output::{count_of, number};

/// How many addresses of one finding are counted, and how many are named.
const COUNTED: usize = 16;
const NAMED: usize = 3;
/// A log with fewer requests may well have come from one place.
const FEW: u64 = 20;
const NO_ADVICE: &str = ", and no limit is suggested by address";
const DESCRIBE: &str = "describe the log with --log-format, or its JSON with --field";

/// How many requests had their client's address from where.
#[derive(Clone, Default, Serialize)]
pub struct Sources {
    pub peer: u64,
    /// The forwarding header, behind trusted proxies.
    pub forwarded: u64,
    /// The last hop of `X-Forwarded-For`, in a log that has no peer.
    pub last_hop: u64,
    pub none: u64,
}

/// The requests that are doubtful in one way.
#[derive(Default)]
struct Finding {
    requests: u64,
    /// The first few addresses that stood for their clients, with counts.
    addresses: Vec<(Peer, u64)>,
}

impl Finding {
    fn add(&mut self, address: Peer) {
        self.requests += 1;
        match self.addresses.iter().position(|(known, _)| *known == address) {
            Some(place) => self.addresses[place].1 += 1,
            None if self.addresses.len() < COUNTED => self.addresses.push((address, 1)),
            None => {}
        }
    }

    /// The commonest addresses.
    fn names(&self) -> Vec<String> {
        let mut addresses = self.addresses.clone();
        addresses.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let name = |(peer, _): &(Peer, u64)| {
            if let Peer::Ip(ip) = peer { ip.to_string() } else { "unix".into() }
        };
        addresses.iter().take(NAMED).map(name).collect()
    }

    fn came_from(&self, of: u64) -> String {
        let more = if self.addresses.len() > NAMED { " and others" } else { "" };
        format!(
            "{} of {} came from {}{more}",
            number(self.requests),
            count_of(of, "request"),
            self.names().join(", ")
        )
    }
}

#[derive(Default)]
pub struct Addresses {
    pub sources: Sources,
    /// The address of the first request, and whether a later one had another.
    first: Option<Peer>,
    are_several: bool,
    /// The requests that met a rule. The findings are of those.
    matched: u64,
    missing: u64,
    /// The client is a trusted proxy.
    proxies: Finding,
    /// The client is not trusted, and forwards for another address: from a private address, or a public one.
    private_relays: Finding,
    public_relays: Finding,
    /// The addresses that public clients forward for.
    relayed: Finding,
    /// The client is private, and forwards for nobody.
    private: Finding,
    /// The client is from a field that was taken to be `X-Forwarded-For`, or one of several that could be.
    inferred: Finding,
    ambiguous: u64,
}

/// What the addresses mean for the figures.
#[derive(Default)]
pub struct Doubts {
    pub warnings: Vec<String>,
    /// Whether many clients are not told apart, so that nothing can be said of the limits that they need.
    pub are_merged: bool,
}

impl Addresses {
    /// Counts where a request's address is from.
    #[inline]
    pub fn count(&mut self, logged: &Logged, client: ClientAddress) {
        let head = logged.head();
        *match client.address {
            Peer::None if logged.get(Field::PeerName).is_empty() => &mut self.sources.none,
            address if address != head.peer => &mut self.sources.forwarded,
            _ if head.peer_is_hop => &mut self.sources.last_hop,
            _ => &mut self.sources.peer,
        } += 1;
        self.are_several |= *self.first.get_or_insert(client.address) != client.address;
    }

    /// The address of all the requests so far, if they have just one.
    #[inline]
    pub fn only(&self) -> Option<Peer> {
        self.first.filter(|&first| !self.are_several && first != Peer::None)
    }

    /// Looks at a request that met a rule, and returns whether its address is in doubt.
    #[inline]
    pub fn examine(&mut self, logged: &Logged, client: ClientAddress, rules: &Rules) -> bool {
        let (head, address) = (logged.head(), client.address);
        self.matched += 1;
        let is_forwarded = address != head.peer;
        if head.forwarded != Forwarded::Named
            && (is_forwarded || client.is_trusted || client.is_private)
        {
            match head.forwarded {
                Forwarded::Ambiguous => self.ambiguous += 1,
                _ if is_forwarded => self.inferred.add(address),
                _ => {}
            }
        }
        let origin = || {
            let hops = Some(logged.forwarded_for).filter(|hops| !hops.is_empty())?;
            let first = match memchr::memchr(b',', hops) {
                Some(comma) => Peer::parse(&hops[..comma]),
                None if is_forwarded || head.peer_is_hop => return None,
                None => Peer::parse(hops),
            };
            Some(first).filter(|&first| first != address && first != Peer::None)
        };
        let is_private =
            |peer| rules.find_client(&Request { peer, ..Request::default() }).is_private;
        if address == Peer::None {
            let is_missing = logged.get(Field::PeerName).is_empty();
            self.missing += u64::from(is_missing);
            return is_missing;
        }
        if client.is_trusted {
            self.proxies.add(address);
            return true;
        }
        match origin() {
            Some(_) if client.is_private => self.private_relays.add(address),
            None if client.is_private => self.private.add(address),
            // An office's proxy forwards for private addresses, and is rightly one client.
            Some(origin) if !is_private(origin) => {
                self.relayed.add(origin);
                self.public_relays.add(address);
            }
            _ => return is_forwarded && head.forwarded != Forwarded::Named,
        }
        true
    }

    /// Fails if the figures of rules that count by address would be wrong. In JSON Lines, requests may leave the peer out.
    pub fn judge(&self, may_lack_peers: bool) -> Result<Doubts> {
        let mut doubts = Doubts::default();
        let percent = |requests: u64| 100 * requests / self.matched.max(1);
        let mut report = |requests: u64, stops: bool, message: String| {
            if stops {
                bail!(
                    "{message}\nif the addresses are those of the clients after all, pass --trust-addresses"
                );
            }
            doubts.warnings.extend((requests > 0).then_some(message));
            Ok(())
        };
        let mut are_merged = false;
        let mut merges = |is_many: bool| {
            are_merged |= is_many;
            if is_many { NO_ADVICE } else { "" }
        };
        report(
            self.missing,
            percent(self.missing) > 50 && !may_lack_peers,
            format!(
                "{} had no client address (no `peer`), so rules keyed by address count all such as one client{}; {DESCRIBE}",
                count_of(self.missing, "request"),
                merges(percent(self.missing) > 50)
            ),
        )?;
        report(
            self.ambiguous,
            percent(self.ambiguous) >= 10,
            format!(
                "in {}, it is not clear which field is X-Forwarded-For; {DESCRIBE}",
                count_of(self.ambiguous, "request")
            ),
        )?;
        let inferred = &self.inferred;
        if inferred.addresses.len() == 1 && inferred.requests > 1 && percent(inferred.requests) > 50
        {
            let message = format!(
                "the only unnamed field with an address always has {}, which may be the server's own; {DESCRIBE}",
                inferred.names()[0]
            );
            report(inferred.requests, true, message)?;
        }
        // A balancer's health checks may outnumber the requests that it forwards.
        let relays = &self.private_relays;
        let is_relay = |peer: &Peer| relays.addresses.iter().any(|(relay, _)| relay == peer);
        let own: u64 = self
            .private
            .addresses
            .iter()
            .filter(|(peer, _)| is_relay(peer))
            .map(|(_, count)| count)
            .sum();
        let message = format!(
            "{} with other addresses in X-Forwarded-For, so all the clients behind a proxy there count as one; \
             if those are your proxies, add them to the rules, as in `trusted-proxies: [{}]`",
            relays.came_from(self.matched),
            relays.names().join(", ")
        );
        report(
            relays.requests,
            relays.requests > 1 && percent(relays.requests + own) >= 10,
            message,
        )?;
        // A log cannot tell a CDN from clients that forge the header, so no public address is offered for trust.
        let relays = &self.public_relays;
        if self.relayed.addresses.len() > 1 && percent(relays.requests) >= 10 {
            let message = format!(
                "{} with other addresses in X-Forwarded-For, so each may stand for many clients{}; \
                 if you use a CDN or a public proxy, add the ranges that its operator publishes to `trusted-proxies`; \
                 if not, they are clients that forge the header, and must not be trusted",
                relays.came_from(self.matched),
                merges(true)
            );
            report(
                relays.requests,
                self.matched >= FEW && percent(relays.requests) >= 90,
                message,
            )?;
        }
        let message = format!(
            "{}, in `trusted-proxies`, with no client in the forwarding header, so the proxy itself counts as the client{}; \
             if the log has that header in another place, {DESCRIBE}",
            self.proxies.came_from(self.matched),
            merges(percent(self.proxies.requests) > 50)
        );
        report(self.proxies.requests, false, message)?;
        let only = self
            .only()
            .map(|only| Finding { requests: self.matched, addresses: vec![(only, self.matched)] });
        let private = Some(&self.private)
            .filter(|private| percent(private.requests) >= 90 && private.addresses.len() <= NAMED);
        if let Some(few) = private.or(only.as_ref()).filter(|_| self.matched >= FEW && !are_merged)
        {
            are_merged = true;
            let message = format!(
                "{}; if that is a proxy, all its clients count as one{NO_ADVICE}; log X-Forwarded-For and set `trusted-proxies`, \
                 or name the client's field with `--field peer=FIELD`; if it is a client, pass --trust-addresses",
                few.came_from(self.matched)
            );
            report(few.requests, false, message)?;
        }
        Ok(Doubts { are_merged, ..doubts })
    }
}
