//! Counts what the rules did, by rule and by client. A client is one key of one rule and plan.

use std::hash::BuildHasher;
use std::hint::black_box;

use floodweir_rules::{Description, Limit, Mode, Reason, key_label};
use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::demand::{Demand, Shape};
use super::journal::{Answer, Arrival, Journal, Met};
use super::player::USUAL_STATUS;
use super::timeline::Timeline;
use crate::report;

/// The most clients that are followed, over all rules. Later ones are decided and counted, but not listed.
pub const MAX_CLIENTS: usize = 5_000_000;

#[derive(Default)]
pub struct Client {
    pub requests: u64,
    pub refused: u64,
    /// Made at the first refusal.
    pub name: Option<Box<str>>,
}

/// A rule's `limit`, or one of its plans.
#[derive(Default)]
pub struct Tier {
    pub plan: Option<String>,
    pub shapes: Vec<Shape>,
    pub clients: Vec<Client>,
    /// For each client, one for each shape.
    pub demands: Vec<Demand>,
    by_digest: HashMap<u64, u32>,
}

impl Tier {
    fn new(plan: Option<String>, limits: &[Limit]) -> Tier {
        Tier { plan, shapes: limits.iter().copied().map(Shape::new).collect(), ..Tier::default() }
    }

    #[inline]
    fn find_or_add(&mut self, digest: u64, followed: &mut usize) -> Option<usize> {
        if let Some(&index) = self.by_digest.get(&digest) {
            return Some(index as usize);
        }
        (*followed < MAX_CLIENTS).then(|| {
            *followed += 1;
            self.by_digest.insert(digest, self.clients.len() as u32);
            self.demands.extend(self.shapes.iter().map(Demand::new));
            self.clients.push(Client::default());
            self.clients.len() - 1
        })
    }
}

pub struct RuleTally {
    pub name: String,
    pub mode: Mode,
    pub count_status: Vec<u16>,
    pub matched: u64,
    pub refused: u64,
    pub banned: u64,
    pub tiers: Vec<Tier>,
}

impl RuleTally {
    fn new(name: String, mode: Mode, count_status: Vec<u16>, tiers: Vec<Tier>) -> RuleTally {
        RuleTally { name, mode, count_status, matched: 0, refused: 0, banned: 0, tiers }
    }
}

#[derive(Default)]
pub struct Tally {
    /// The file's rules, and then the preflight limit once a request has met it.
    pub rules: Vec<RuleTally>,
    pub timeline: Timeline,
    pub allowed: u64,
    pub blocked: u64,
    pub malformed: u64,
    pub delayed: u64,
    pub without_peer: u64,
    pub without_route: u64,
    pub without_status: u64,
    pub followed: usize,
    hasher: RandomState,
    /// The client of each hit in the journal at hand.
    found: Vec<Option<usize>>,
}

impl Tally {
    pub fn new(description: Description) -> Tally {
        let rules = description.rules.into_iter().map(|rule| {
            let plans = rule.plans.into_iter().map(|(plan, limits)| Tier::new(Some(plan), &limits));
            let tiers = std::iter::once(Tier::new(None, &rule.limits)).chain(plans).collect();
            RuleTally::new(rule.name, rule.mode, rule.count_status, tiers)
        });
        Tally { rules: rules.collect(), ..Tally::default() }
    }

    /// Counts the journal, and empties it.
    pub fn take(&mut self, journal: &mut Journal) {
        let found = self.find_clients(journal);
        let mut first = 0;
        for entry in journal.entries.drain(..) {
            let own = first..first + entry.hits;
            let (hits, clients) = (&journal.hits[own.clone()], &found[own]);
            first += entry.hits;
            if let Some(arrival) = entry.arrival {
                self.arrive(entry.time, arrival, hits, clients);
            }
            if let Some(answer) = entry.answer {
                self.answer(entry.time, answer, hits, clients);
            }
        }
        journal.hits.clear();
        self.found = found;
    }

    /// Short loops of their own let the cache misses of many clients overlap.
    fn find_clients(&mut self, journal: &Journal) -> Vec<Option<usize>> {
        let mut found = std::mem::take(&mut self.found);
        found.clear();
        for hit in &journal.hits {
            if hit.rule == self.rules.len() {
                let tiers = vec![Tier::new(None, &journal.preflight)];
                self.rules.push(RuleTally::new(
                    "preflight".into(),
                    Mode::Enforce,
                    Vec::new(),
                    tiers,
                ));
            }
            let digest = self.hasher.hash_one(&hit.key[..]);
            found
                .push(self.rules[hit.rule].tiers[hit.tier].find_or_add(digest, &mut self.followed));
        }
        for (hit, client) in journal.hits.iter().zip(&found) {
            let (tier, Some(client)) = (&self.rules[hit.rule].tiers[hit.tier], *client) else {
                continue;
            };
            let demand = tier.demands.get(client * tier.shapes.len());
            black_box((tier.clients[client].requests, demand.map(std::mem::discriminant)));
        }
        found
    }

    /// Counts what a request asks for. Requests arrive in order of time.
    fn arrive(&mut self, time: u64, arrival: Arrival, hits: &[Met], clients: &[Option<usize>]) {
        self.without_peer += u64::from(!arrival.has_peer);
        self.without_route += u64::from(!arrival.has_method_and_path);
        self.without_status += u64::from(arrival.status.is_none());
        self.timeline.reach(time);
        let status = arrival.status.unwrap_or(USUAL_STATUS);
        let mut last_rule = None;
        for (hit, client) in hits.iter().zip(clients) {
            let rule = &mut self.rules[hit.rule];
            // A repeated header or parameter meets a rule once for each value.
            rule.matched += u64::from(last_rule.replace(hit.rule) != Some(hit.rule));
            let kept = rule.count_status.is_empty() || rule.count_status.contains(&status);
            let (tier, Some(client)) = (&mut rule.tiers[hit.tier], *client) else { continue };
            tier.clients[client].requests += 1;
            for (demand, shape) in
                tier.demands[client * tier.shapes.len()..].iter_mut().zip(&tier.shapes)
            {
                demand.add(shape, time, hit.cost, kept);
            }
        }
    }

    /// Counts the answer to a request that arrived at `time`.
    fn answer(&mut self, time: u64, answer: Answer, hits: &[Met], clients: &[Option<usize>]) {
        if answer.reason == Reason::Allowed {
            self.allowed += 1;
            self.delayed += u64::from(answer.delayed);
            self.timeline.count(Timeline::ALLOWED, time);
        } else {
            self.blocked += 1;
            self.malformed += u64::from(answer.reason == Reason::Malformed);
            self.timeline.count(Timeline::BLOCKED, time);
        }
        let mut last_rule = None;
        for (hit, client) in hits.iter().zip(clients).filter(|(hit, _)| hit.refused) {
            let rule = &mut self.rules[hit.rule];
            if last_rule.replace(hit.rule) != Some(hit.rule) {
                rule.refused += 1;
                rule.banned += u64::from(hit.enforced && answer.reason == Reason::Banned);
                self.timeline.count(Timeline::RULES + hit.rule, time);
            }
            if let Some(client) = client.map(|client| &mut rule.tiers[hit.tier].clients[client]) {
                client.refused += 1;
                client.name.get_or_insert_with(|| report::printable(&key_label(&hit.key)).into());
            }
        }
    }
}
