//! The entries of sliding logs, which vary in size and so live beside the key table.
//!
//! A log is touched only by whoever holds its key's line, and leaves when its key does. The map's
//! own locks are therefore the innermost, and no thread holds two.

use std::hash::{BuildHasherDefault, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use dashmap::DashMap;

use crate::algorithm::{Log, SlidingLog};
use crate::budget::Allowance;
use crate::operation::{Context, Operation};

/// Every key may have this many entries, whatever the budget says.
const FIRST_ENTRIES: usize = 4;
/// A key's place in the map, which is half empty at worst.
const KEY_BYTES: usize = 2 * size_of::<(u64, Log)>();
/// Enough that growing one of them is quick.
const MAP_SHARDS: usize = 128;
const RECLAIM_INTERVAL: u64 = 1_000_000;

pub(crate) struct Logs {
    map: OnceLock<DashMap<u64, Log, BuildHasherDefault<DigestHasher>>>,
    memory: Allowance,
    /// Whether a log has been refused memory since the last reclaim.
    starved: AtomicBool,
    reclaimed_at: AtomicU64,
    reclaims: AtomicU64,
}

impl Logs {
    pub(crate) fn new(memory: Allowance) -> Self {
        Self {
            map: OnceLock::new(),
            memory,
            starved: false.into(),
            reclaimed_at: 0.into(),
            reclaims: 0.into(),
        }
    }

    /// Applies an operation to a key's log, and returns the log's summary if it has changed.
    pub(crate) fn apply<O: Operation>(
        &self,
        operation: &O,
        at: Context<'_>,
    ) -> (O::Output, Option<u128>) {
        let map = self
            .map
            .get_or_init(|| DashMap::with_hasher_and_shard_amount(Default::default(), MAP_SHARDS));
        let mut log = map.entry(at.digest).or_insert_with(|| {
            let mut log = Log::default();
            log.set_capacity(FIRST_ENTRIES);
            self.memory.take(bytes_of(&log));
            log
        });
        log.trim(at.rule.period, at.now);
        self.fit(&mut log, at.rule.capacity as usize);
        operation.on(SlidingLog::open(at.rule, &mut log, at.now), at)
    }

    /// Leaves room for one more entry, and not for very many more.
    #[inline]
    fn fit(&self, log: &mut Log, most: usize) {
        let (len, capacity) = (log.len(), log.capacity());
        if len == capacity && len <= most {
            let wanted = (2 * len).min(most + 1);
            if self.memory.try_take((wanted - len) * Log::ENTRY_BYTES) {
                log.set_capacity(wanted);
            } else {
                self.starved.store(true, Relaxed);
            }
        } else if capacity > 16 * FIRST_ENTRIES && len < capacity / 4 {
            log.set_capacity((2 * len).max(FIRST_ENTRIES));
            self.memory.give_back((capacity - log.capacity()) * Log::ENTRY_BYTES);
        }
    }

    pub(crate) fn forget(&self, digest: u64) {
        if let Some((_, log)) = self.map.get().and_then(|map| map.remove(&digest)) {
            self.memory.give_back(bytes_of(&log));
        }
    }

    /// Idle keys may be sitting on the memory that a log was refused. If it is time to sweep a
    /// shard for them, this returns the number of that sweep.
    #[inline]
    pub(crate) fn reclaim_due(&self, now: impl FnOnce() -> u64) -> Option<u64> {
        if !self.starved.load(Relaxed) {
            return None;
        }
        let now = now();
        let due = |last: u64| (now >= last + RECLAIM_INTERVAL).then_some(now);
        self.reclaimed_at.fetch_update(Relaxed, Relaxed, due).ok()?;
        self.starved.store(false, Relaxed);
        Some(self.reclaims.fetch_add(1, Relaxed))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.memory.taken()
    }
}

fn bytes_of(log: &Log) -> usize {
    KEY_BYTES + log.capacity() * Log::ENTRY_BYTES
}

/// A digest is a good hash already, apart from its three low bits.
#[derive(Default)]
struct DigestHasher(u64);

impl Hasher for DigestHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| hash.rotate_left(8) ^ u64::from(byte));
    }

    fn write_u64(&mut self, digest: u64) {
        self.0 = digest.rotate_right(32);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
