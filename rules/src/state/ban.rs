//! Bans of a local rule.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use floodweir::{Limiter, MemoryBudget, OnFull};

use super::Ledger;
use super::tier::update;
use crate::config::BanSpec;

/// An entry, with the map's spare room.
const ENTRY_BYTES: usize = 64;
const SWEEP_NS: u64 = 10_000_000_000;

pub(crate) struct Bans {
    spec: BanSpec,
    max_keys: u64,
    table: Arc<Table>,
}

struct Table {
    refusals: Limiter,
    /// By the key's digest under a secret of this process.
    bans: DashMap<u64, Ban, foldhash::fast::RandomState>,
    hasher: RandomState,
    /// When the last ban ends. After that, no request needs a look-up.
    latest: AtomicU64,
    swept: AtomicU64,
    budget: MemoryBudget,
}

#[derive(Default)]
struct Ban {
    until: u64,
    /// How many bans in a row the key has had.
    count: usize,
}

impl Bans {
    pub fn new(
        spec: &BanSpec,
        max_keys: u64,
        ledger: &Ledger,
        old: Option<&Bans>,
    ) -> Result<Self, floodweir::Error> {
        let table = match old {
            Some(old) => old.table.clone(),
            None => {
                let refusals =
                    Limiter::builder(spec.after).max_keys(max_keys).clock(ledger.clock.clone());
                Arc::new(Table {
                    refusals: refusals.memory_budget(ledger.budget.clone()).build()?,
                    bans: DashMap::default(),
                    hasher: RandomState::new(),
                    latest: 0.into(),
                    swept: 0.into(),
                    budget: ledger.budget.clone(),
                })
            }
        };
        Ok(Self { spec: spec.clone(), max_keys, table })
    }

    pub fn take_effect(&self) {
        update(&self.table.refusals, self.spec.after, self.max_keys, OnFull::Evict);
    }

    /// The nanoseconds left of the key's ban.
    #[inline]
    pub fn left(&self, key: &[u8], now: u64) -> Option<u64> {
        if now >= self.table.latest.load(Relaxed) {
            return None;
        }
        let until = self.table.bans.get(&self.table.hasher.hash_one(key))?.until;
        (until > now).then(|| until - now)
    }

    /// Counts a refusal, and returns the length of the ban if that begins one.
    pub fn strike(&self, key: &[u8], now: u64) -> Option<u64> {
        let table = &*self.table;
        if table.refusals.check(key).is_allowed() {
            return None;
        }
        self.sweep(now);
        let room = (table.bans.len() as u64) < self.max_keys;
        let mut ban = match table.bans.entry(table.hasher.hash_one(key)) {
            dashmap::Entry::Occupied(known) => known.into_ref(),
            dashmap::Entry::Vacant(new) if room && table.budget.try_take(ENTRY_BYTES) => {
                new.insert(Ban::default())
            }
            // A full table frees nobody; the newcomer still has the rule's limit.
            dashmap::Entry::Vacant(_) => return None,
        };
        if ban.until > now {
            return None;
        }
        let count = if self.is_forgiven(&ban, now) { 0 } else { ban.count };
        let length = self.length(count);
        *ban = Ban { until: now.saturating_add(length), count: count + 1 };
        table.latest.fetch_max(ban.until, Relaxed);
        table.refusals.reset(key);
        Some(length)
    }

    pub fn lift(&self, key: &[u8]) {
        self.table.refusals.reset(key);
        if self.table.bans.remove(&self.table.hasher.hash_one(key)).is_some() {
            self.table.budget.give_back(ENTRY_BYTES);
        }
    }

    fn length(&self, earlier_bans: usize) -> u64 {
        self.spec.lengths[earlier_bans.min(self.spec.lengths.len() - 1)].as_nanos() as u64
    }

    fn is_forgiven(&self, ban: &Ban, now: u64) -> bool {
        now >= ban.until.saturating_add(self.length(usize::MAX))
    }

    fn sweep(&self, now: u64) {
        let due = |last: u64| (now >= last.saturating_add(SWEEP_NS)).then_some(now);
        if self.table.swept.fetch_update(Relaxed, Relaxed, due).is_ok() {
            let mut freed = 0;
            self.table.bans.retain(|_, ban| {
                let forgiven = self.is_forgiven(ban, now);
                freed += usize::from(forgiven);
                !forgiven
            });
            self.table.budget.give_back(freed * ENTRY_BYTES);
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.budget.give_back(self.bans.len() * ENTRY_BYTES);
    }
}
