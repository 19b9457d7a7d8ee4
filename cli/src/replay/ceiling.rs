//! The most requests that one limit can refuse a client, whenever in their seconds they came.
//!
//! No one timing is the worst for every log, so this is a bound and may not be reached. It is the lower of two:
//!
//! - A limit passes as many requests of equal cost as any choice among them could. So it passes at least those of a choice
//!   that fits under every timing, with each at the client's highest cost.
//! - A request surely passes if there is room for it even after every earlier request has been charged.

use std::collections::VecDeque;

use floodweir::{Algorithm, Limit};
use floodweir_rules::Description;
use foldhash::HashMap;

use super::answers::{Answers, RefusedClient};
use super::clients::Clients;
use super::hindered::Hindered;
use super::hits::{Hits, Met, is_concurrent};
use super::spool;
use crate::log::record::Head;
use crate::log::time::SECOND;

/// The bounds of the hindered clients.
pub struct Ceilings<'a> {
    clients: &'a Clients,
    hindered: &'a Hindered,
    /// By rule, whether a request may wait for its turn, which the bound leaves out.
    waits: Vec<bool>,
    /// By digest. A client on which several limits act, or `concurrent`, has `None`.
    ceilings: HashMap<u64, Option<Box<Ceiling>>>,
}

impl<'a> Ceilings<'a> {
    pub fn new(description: &Description, clients: &'a Clients, hindered: &'a Hindered) -> Self {
        let rules = description.rules.iter();
        let waits = rules.map(|rule| rule.settings.iter().any(|(name, _)| name == "max-wait"));
        Ceilings { clients, hindered, waits: waits.collect(), ceilings: HashMap::default() }
    }

    /// Adds a request, in no earlier second than the last.
    pub fn add(&mut self, head: &Head, hits: &Hits) {
        let Ceilings { clients, hindered, waits, ceilings } = self;
        let is_hindered = |met: &&Met| hindered.tiers.contains_key(&spool::tag(met.digest));
        let enforced = hits.met.iter().filter(is_hindered).filter(|met| met.enforced).count();
        for met in hits.met.iter().filter(is_hindered) {
            let ceiling = ceilings.entry(met.digest).or_insert_with(|| {
                let tier = clients.rules.get(usize::from(met.rule))?.get(usize::from(met.tier))?;
                let [needs] = &tier.needs[..] else { return None };
                let (limit, cost) =
                    (needs.shape.limit(), tier.highest_cost(tier.find(met.digest)?));
                let is_timeless =
                    limit.algorithm().is_quota() && limit.period().subsec_nanos() == 0;
                (!is_timeless
                    && !is_concurrent(&limit)
                    && waits.get(usize::from(met.rule)) != Some(&true))
                .then(|| Box::new(Ceiling::new(limit, cost, met, hits.key(met))))
            });
            if enforced > usize::from(met.enforced) {
                *ceiling = None;
            } else if let Some(ceiling) = ceiling {
                ceiling.add(head, met);
            }
        }
    }

    /// Raises each client's refusals to its bound, and the totals with them.
    pub fn raise(self, answers: &mut Answers) {
        for (digest, ceiling) in self.ceilings {
            let Some(mut ceiling) = ceiling.filter(|ceiling| ceiling.has_whole_seconds) else {
                continue;
            };
            ceiling.end_second();
            let most = ceiling.unchosen.min(ceiling.unsure) + ceiling.others;
            if most == 0 {
                continue;
            }
            let rule = &mut answers.rules[usize::from(ceiling.client.rule)];
            let client = answers.refused.entry(digest).or_insert(ceiling.client);
            let more = most.saturating_sub(client.refused);
            rule.clients_refused += u64::from(client.refused == 0);
            rule.refused += more;
            client.refused += more;
            answers.blocked += if ceiling.is_enforced { more } else { 0 };
        }
    }
}

/// One client's bound.
struct Ceiling {
    client: RefusedClient,
    is_enforced: bool,
    has_whole_seconds: bool,
    limit: Limit,
    highest_cost: u64,
    /// The start of the current second, and the requests in it.
    start: u64,
    pending: Pending,
    /// The charges of the requests that fit under every timing, and the count of the rest.
    chosen: Load,
    unchosen: u64,
    /// The charges of all requests, and the count of those that may not fit beside them.
    all: Load,
    unsure: u64,
    /// The requests that charge nothing and may be refused: too costly, or refunded for their status.
    others: u64,
}

#[derive(Default)]
struct Pending {
    kept: u64,
    kept_cost: u64,
    refunded: u64,
    highest_refund: u64,
}

impl Ceiling {
    fn new(limit: Limit, highest_cost: u64, met: &Met, key: &[u8]) -> Ceiling {
        Ceiling {
            client: RefusedClient { rule: met.rule, tier: met.tier, key: key.into(), refused: 0 },
            is_enforced: met.enforced,
            has_whole_seconds: false,
            limit,
            highest_cost: highest_cost.min(limit.capacity()),
            start: 0,
            pending: Pending::default(),
            chosen: Load::default(),
            unchosen: 0,
            all: Load::default(),
            unsure: 0,
            others: 0,
        }
    }

    fn add(&mut self, head: &Head, met: &Met) {
        let start = head.time - head.time % SECOND;
        if start > self.start {
            self.end_second();
            self.start = start;
        }
        self.has_whole_seconds |= head.whole_second;
        let pending = &mut self.pending;
        match met.cost {
            0 => {}
            cost if cost > self.limit.capacity() => self.others += 1,
            cost if met.kept => {
                pending.kept += 1;
                pending.kept_cost = pending.kept_cost.saturating_add(cost);
            }
            cost => {
                pending.refunded += 1;
                pending.highest_refund = pending.highest_refund.max(cost);
            }
        }
    }

    fn end_second(&mut self) {
        let Pending { kept, kept_cost, refunded, highest_refund } =
            std::mem::take(&mut self.pending);
        let (limit, start) = (&self.limit, self.start);
        let chosen = kept.min(self.chosen.room(limit, start) / self.highest_cost);
        self.chosen.charge(limit, start, chosen * self.highest_cost);
        self.unchosen += kept - chosen;

        let room = self.all.room(limit, start);
        self.all.charge(limit, start, kept_cost);
        if kept_cost > room {
            self.unsure += kept - kept.min(room / self.highest_cost);
        }
        if kept_cost.saturating_add(highest_refund) > room {
            self.others += refunded;
        }
    }
}

/// What earlier seconds can weigh on a limit: each is charged at its end, and the next is checked at its start.
#[derive(Default)]
struct Load {
    /// In cost times nanoseconds of the period: a bucket's level at `time`, or else the sum of `entries`.
    level: u128,
    time: u64,
    /// When each charge stops counting, and its cost.
    entries: VecDeque<(u64, u128)>,
}

impl Load {
    /// The cost that surely passes in the second from `start`.
    fn room(&mut self, limit: &Limit, start: u64) -> u64 {
        let period = limit.period().as_nanos();
        if limit.algorithm().is_bucket() {
            self.drain(limit, start);
        }
        while let Some(&(_, cost)) = self.entries.front().filter(|(end, _)| *end <= start) {
            self.entries.pop_front();
            self.level -= cost * period;
        }
        let mut level = self.level;
        if limit.algorithm() == Algorithm::SlidingCounter {
            let weigh = |&(end, cost): &(u64, u128)| cost * period.min((end - start).into());
            level = self.entries.iter().map(weigh).sum();
        }
        u128::from(limit.capacity()).saturating_sub(level.div_ceil(period)) as u64
    }

    fn charge(&mut self, limit: &Limit, start: u64, cost: u64) {
        let (period, cost) = (limit.period().as_nanos() as u64, u128::from(cost));
        let last = start + SECOND - 1;
        let end = match limit.algorithm() {
            Algorithm::Gcra | Algorithm::LeakyBucket => {
                self.drain(limit, start + SECOND);
                let full = u128::from(limit.capacity()) * u128::from(period);
                self.level = full.min(self.level + cost * u128::from(period));
                return;
            }
            _ if cost == 0 => return,
            Algorithm::SlidingLog => last + period,
            Algorithm::Calendar | Algorithm::Concurrent => {
                unreachable!("`{limit}` gets no ceiling")
            }
            Algorithm::FixedWindow => last - last % period + period,
            Algorithm::SlidingCounter => last - last % period + 2 * period,
        };
        self.level += cost * u128::from(period);
        match self.entries.back_mut() {
            Some((same, sum)) if *same == end => *sum += cost,
            _ => self.entries.push_back((end, cost)),
        }
    }

    fn drain(&mut self, limit: &Limit, now: u64) {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.time, now));
        self.level = self.level.saturating_sub(u128::from(elapsed) * u128::from(limit.amount()));
    }
}
