//! Counts what requests meet as they arrive, and what the log leaves out that the rules would have used.

use std::convert::identity;

use floodweir_rules::{ClientAddress, Description, Rules, key_label};

use super::addresses::Addresses;
use super::hits::{Hits, Logged};
use super::tested::Untested;
use super::timeline::Timeline;
use crate::log::record::Field;

#[derive(Default)]
pub struct Arrivals {
    pub requests: u64,
    pub timeline: Timeline,
    /// The file's rules, and then the preflight limit.
    pub rules: Vec<RuleArrivals>,
    pub addresses: Addresses,
    pub untested: Untested,
    pub in_whole_seconds: u64,
    pub too_long: u64,
    pub without_route: u64,
    pub without_status: u64,
    pub unverified_users: u64,
    /// OPTIONS requests that met a rule and have no `Origin`.
    pub bare_options: u64,
}

#[derive(Default)]
pub struct RuleArrivals {
    pub matched: u64,
    /// Whether the rule's key is the same for everyone.
    is_global: bool,
    /// Whether it counted a request under an address that is in doubt.
    counts_doubtful: bool,
    /// Whether it counted a request by address while the log had shown only one.
    counts_first_address: bool,
    /// Whether its key is more than the address, and every request has fallen back on that.
    pub lacks_key: bool,
    /// The requests that took permits, and those of them that had a duration, or a time in whole seconds.
    pub with_permits: u64,
    pub with_duration: u64,
    pub with_permits_in_whole_seconds: u64,
}

impl RuleArrivals {
    /// Whether it has `concurrent`, and the log does not say how long any of its requests took.
    pub fn lacks_durations(&self) -> bool {
        self.with_permits > 0 && self.with_duration == 0
    }
}

impl Arrivals {
    pub fn new(description: &Description) -> Arrivals {
        let rules = description.rules.iter().map(|rule| RuleArrivals {
            is_global: rule.key == ["global"],
            lacks_key: !rule.key.iter().any(|alternative| alternative == "ip"),
            ..RuleArrivals::default()
        });
        Arrivals {
            rules: rules.chain([RuleArrivals::default()]).collect(),
            untested: Untested::new(description),
            ..Arrivals::default()
        }
    }

    /// Whether a rule counted requests under an address that may not be their client's.
    pub fn is_in_doubt(&self, rule: &RuleArrivals) -> bool {
        rule.counts_doubtful || rule.counts_first_address && self.addresses.only().is_some()
    }

    #[inline]
    pub fn add(&mut self, logged: &Logged, client: ClientAddress, hits: &Hits, rules: &Rules) {
        let (head, method) = (logged.head(), logged.get(Field::Method));
        self.requests += 1;
        self.too_long += u64::from(hits.is_too_long);
        self.timeline.reach(head.time);
        self.timeline.count(Timeline::REQUESTS, head.time);
        self.addresses.count(logged, client);
        self.untested.add(logged);
        self.in_whole_seconds += u64::from(head.whole_second);
        self.without_status += u64::from(head.status.is_none());
        self.unverified_users += u64::from(head.has_unverified_user);
        self.without_route += u64::from(method.is_empty() || logged.get(Field::Path).is_empty());
        if hits.met.is_empty() {
            return;
        }
        self.bare_options += u64::from(
            method == b"OPTIONS" && logged.record.named(Field::Header, "origin").next().is_none(),
        );
        let is_doubtful = self.addresses.examine(logged, client, rules);
        let is_first = self.addresses.only().is_some();
        let mut last_rule = None;
        for met in &hits.met {
            let rule = &mut self.rules[usize::from(met.rule)];
            // A repeated header or parameter meets a rule once for each value.
            let is_new = last_rule.replace(met.rule) != Some(met.rule);
            rule.matched += u64::from(is_new);
            if is_new && met.takes_permits {
                rule.with_permits += 1;
                rule.with_duration += u64::from(head.duration > 0);
                rule.with_permits_in_whole_seconds += u64::from(head.whole_second);
            }
            // Spelling a key out is slow, and soon has nothing more to tell.
            let is_news =
                is_doubtful && !rule.counts_doubtful || is_first && !rule.counts_first_address;
            if rule.lacks_key || is_news && !rule.is_global {
                let label = key_label(hits.key(met));
                let are_addresses = || label.split('&').map(|part| part.starts_with("ip="));
                rule.lacks_key &= are_addresses().all(identity);
                rule.counts_doubtful |= is_doubtful && are_addresses().any(identity);
                rule.counts_first_address |= is_first && are_addresses().any(identity);
            }
        }
    }
}
