//! The permits that this node holds under shared `concurrent` limits.
//!
//! The node's own count is the truth, and goes to Redis with every item, as lua/permits.lua explains. A key has an
//! entry here only while the node holds or asks for its permits, or has yet to tell Redis of a change.

use std::hash::BuildHasherDefault;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use dashmap::DashMap;
use dashmap::mapref::one::RefMut;
use floodweir::backend::{
    Answer, Charge, Check, OnFailure, Origin, Plan, Record, State, Status, Wants,
};

use super::notes::{IdHasher, id_of};
use super::place::{Holder, place};
use super::unsent::Sender;
use crate::fork;
use crate::wire::{Holding, Item, Operation};

/// A fifth of the time for which Redis keeps a node's permits.
const RENEWAL_INTERVAL: u64 = 5_000_000_000;
/// How long a change that Redis has not confirmed waits before it is sent again.
const RESEND_AFTER: u64 = 100_000_000;

struct Entry {
    plan: Arc<Plan>,
    key: (u64, u128),
    /// A forked child holds none of its parent's permits.
    process: u64,
    held: u64,
    /// The items that are on their way.
    in_flight: u32,
    epoch: u64,
    /// What Redis is known to have given in this epoch.
    seen: u64,
    /// The version of a change that Redis has not confirmed, or 0.
    unconfirmed: u64,
    /// When the last item was sent, or `None` if Redis knows nothing of this entry.
    sent_at: Option<u64>,
}

impl Entry {
    fn is_needed(&self) -> bool {
        self.held > 0 || self.in_flight > 0 || self.unconfirmed > 0 && self.sent_at.is_some()
    }
}

pub(super) struct Permits {
    entries: DashMap<u64, Entry, BuildHasherDefault<IdHasher>>,
    versions: AtomicU64,
}

fn id(plan: &Plan, digest: u64) -> u64 {
    id_of(plan.keyspace(), plan.pooled_digest(digest))
}

impl Permits {
    pub fn new() -> Self {
        Self {
            entries: DashMap::with_hasher_and_shard_amount(Default::default(), 32),
            versions: 1.into(),
        }
    }

    fn next_version(&self) -> u64 {
        self.versions.fetch_add(1, Relaxed)
    }

    fn entry(&self, plan: &Arc<Plan>, key: (u64, u128)) -> RefMut<'_, u64, Entry> {
        let new = || Entry {
            plan: plan.clone(),
            key,
            process: fork::generation(),
            held: 0,
            in_flight: 0,
            epoch: 0,
            seen: 0,
            unconfirmed: 0,
            sent_at: None,
        };
        let mut entry = self.entries.entry(id(plan, key.0)).or_insert_with(new);
        if entry.process != fork::generation() {
            *entry = new();
        }
        entry
    }

    /// Runs `change` on a key's entry, which is then dropped unless it is needed.
    fn update<T>(
        &self,
        plan: &Arc<Plan>,
        key: (u64, u128),
        change: impl FnOnce(&mut Entry) -> T,
    ) -> T {
        let mut entry = self.entry(plan, key);
        let (result, is_needed) = (change(&mut entry), entry.is_needed());
        drop(entry);
        if !is_needed {
            self.entries.remove_if(&id(plan, key.0), |_, entry| !entry.is_needed());
        }
        result
    }

    /// What an item is to tell Redis. Each must come to [`finish`](Self::finish).
    pub fn start(&self, item: &Item, node: u64, now: u64) -> Holding {
        self.update(&item.plan, (item.digest, item.tag), |entry| {
            let version = self.next_version();
            if entry.in_flight == 0 {
                (entry.epoch, entry.seen) = (version, 0);
            }
            (entry.in_flight, entry.sent_at) = (entry.in_flight + 1, Some(now));
            Holding { node, epoch: entry.epoch, version, seen: entry.seen, held: entry.held }
        })
    }

    /// Takes in how many permits an item was given, or that no reply will come.
    pub fn finish(&self, item: &Item, given: Option<u64>) {
        let Some(told) = item.holding else { return };
        self.update(&item.plan, (item.digest, item.tag), |entry| {
            entry.in_flight = entry.in_flight.saturating_sub(1);
            entry.held += given.unwrap_or(0);
            match given {
                Some(given) if told.epoch == entry.epoch => {
                    entry.seen += given;
                    entry.unconfirmed *= u64::from(told.version < entry.unconfirmed);
                }
                Some(_) => entry.unconfirmed = self.next_version(),
                // Redis may have given permits that nobody holds.
                None => {
                    (entry.epoch, entry.seen, entry.unconfirmed) =
                        (self.next_version(), 0, self.next_version())
                }
            }
        });
    }

    /// Says whether Redis has to be told.
    pub fn release(&self, plan: &Arc<Plan>, key: (u64, u128), permits: u64) -> bool {
        self.update(plan, key, |entry| {
            (entry.held, entry.unconfirmed) =
                (entry.held.saturating_sub(permits), self.next_version());
            entry.sent_at.is_some()
        })
    }

    /// Answers a charge without Redis, from this node's part of the permits, which is at least one call's.
    pub fn decide_alone(
        &self,
        charge: &Charge<'_>,
        tag: u128,
        (on_failure, nodes): (OnFailure, f64),
        now: u64,
    ) -> Answer {
        let (limit, check) = (charge.plan.limits()[0], charge.check);
        let share = (limit.amount() as f64 / nodes) as u64;
        let pause = charge.plan.keyspace().paused_for(charge.digest);
        let ban = charge.ban.and_then(|ban| ban.left(charge.digest));
        let mut answer = self.update(charge.plan, (charge.digest, tag), |entry| {
            let counted = if on_failure == OnFailure::Open { 0 } else { entry.held };
            let is_in_share =
                counted == 0 || check.need == 0 || counted.saturating_add(check.need) <= share;
            let charges = check.charges && is_in_share && pause.or(ban).is_none();
            let mut record = Record::new(limit).with_state(limit, &State::Permits(counted));
            let decision = record.check(Check { charges, ..check }, charge.digest, now);
            let mut answer = Answer::new(decision, Origin::Fallback(on_failure));
            answer.used = if charge.wants == Wants::Usage { entry.held } else { 0 };
            if answer.receipt().is_some() {
                (entry.held, entry.unconfirmed) = (entry.held + check.cost, self.next_version());
            } else if !is_in_share && !answer.refuses() {
                answer.refuse(Status::Degraded, decision.reset_after());
            }
            Answer { place: place(Holder::Node, tag), ..answer }
        });
        pause.into_iter().for_each(|left| answer.pause(left));
        ban.into_iter().for_each(|left| answer.ban(left));
        answer
    }

    /// Whether renewals need frequent sweeps, each of which sends only so many.
    pub fn are_many(&self) -> bool {
        self.entries.len() > 1000
    }

    /// Renews the permits that are held, and tells Redis again of changes that it has not confirmed.
    pub fn sweep(&self, now: u64, sender: &mut impl Sender) {
        self.entries.retain(|_, entry| {
            let interval = if entry.unconfirmed > 0 { RESEND_AFTER } else { RENEWAL_INTERVAL };
            let is_due =
                entry.in_flight == 0 && entry.sent_at.is_none_or(|then| now >= then + interval);
            let is_own = entry.process == fork::generation();
            if is_own && is_due && sender.accepts(entry.key.1) {
                sender.send(Item::new(&entry.plan, entry.key, Operation::Report));
            }
            is_own
        });
        if self.entries.capacity() > 4 * self.entries.len() + 1024 {
            self.entries.shrink_to_fit();
        }
    }
}
