//! The entries of sliding logs, which vary in size and so live beside the key table.
//!
//! A map owns the logs. A key's slot has its log's address, which spares a call the map's locks and
//! two cache misses, and a summary, which spares a sweep most logs.
//!
//! **Invariant.** A state is passed to this module only by whoever holds the line that it is in, and
//! a log is forgotten only as its key's state is dropped or replaced, under that same hold. So an
//! address is always that of a live log, which no other thread is using.

#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use dashmap::DashMap;

use crate::algorithm::{Log, SlidingLog};
use crate::budget::Allowance;
use crate::operation::{Context, Operation};
use crate::table::prefetch;

/// Every key may have this many entries, whatever the budget says.
const FIRST_ENTRIES: usize = 4;
/// A log, the allocator's headers, and a place in a map that is half empty at worst.
const KEY_BYTES: usize = size_of::<Log>() + 32 + 2 * size_of::<(u64, Owned)>();
/// Enough that growing one of them is quick.
const MAP_SHARDS: usize = 128;
const RECLAIM_INTERVAL: u64 = 1_000_000;
/// The summary is the time at which the log is empty, with what it holds in place of these bits.
const HELD: u64 = (1 << 20) - 1;

pub(crate) struct Logs {
    map: OnceLock<DashMap<u64, Owned>>,
    memory: Allowance,
    /// Whether a log has been refused memory since the last reclaim.
    starved: AtomicBool,
    reclaimed_at: AtomicU64,
    reclaims: AtomicU64,
}

/// A box whose address may be used while the map moves it about.
struct Owned(NonNull<Log>);

// SAFETY: a log is plain data, and the invariant gives it to one thread at a time.
unsafe impl Send for Owned {}
// SAFETY: a shared `Owned` gives no access to its log.
unsafe impl Sync for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::leak`, and the invariant says that nobody is using it.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// Runs `work` on the log of a state, if it has one.
#[inline(always)]
fn with_log<T>(state: u128, work: impl FnOnce(&mut Log) -> T) -> Option<T> {
    // SAFETY: by the invariant, the address is 0 or that of a live log that is ours alone.
    unsafe { ptr::with_exposed_provenance_mut::<Log>(state as usize).as_mut() }.map(work)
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

    /// Applies an operation to a key's log, and returns the key's new state.
    #[inline(always)]
    pub(crate) fn apply<O: Operation>(
        &self,
        operation: &O,
        state: u128,
        at: Context<'_>,
    ) -> (O::Output, u128) {
        let address = if state == 0 { self.add(at.digest) } else { state as u64 };
        // SAFETY: the log is new or, by the invariant, live; either way it is ours alone.
        let log = unsafe { &mut *ptr::with_exposed_provenance_mut::<Log>(address as usize) };
        log.trim(at.rule.period, at.now);
        if log.len() == log.capacity() || log.len() + 16 < log.capacity() / 4 {
            self.resize(log, at.rule.capacity as usize);
        }
        let (output, _) = operation.apply(&mut SlidingLog::open(at.rule, log, at.now), at);
        let summary = log.empty_at(at.rule.period) & !HELD | log.held().min(HELD);
        (output, u128::from(summary) << 64 | u128::from(address))
    }

    /// Starts to fetch the log of a state, which need not be held or even current.
    #[inline(always)]
    pub(crate) fn prefetch(state: u128) {
        prefetch(state as usize, true);
        prefetch((state as usize).wrapping_add(size_of::<Log>() - 1), true);
    }

    #[cold]
    fn add(&self, digest: u64) -> u64 {
        let log = Box::leak(Box::<Log>::default());
        log.set_capacity(FIRST_ENTRIES);
        self.memory.take(bytes_of(log));
        let log = NonNull::from(log);
        self.map.get_or_init(|| DashMap::with_shard_amount(MAP_SHARDS)).insert(digest, Owned(log));
        log.as_ptr().expose_provenance() as u64
    }

    /// Leaves room for one more entry, and not for very many more.
    #[cold]
    fn resize(&self, log: &mut Log, most: usize) {
        let (len, capacity) = (log.len(), log.capacity());
        let wanted = (2 * len).min(most + 1).max(len).max(FIRST_ENTRIES);
        if wanted < capacity {
            self.memory.give_back((capacity - wanted) * Log::ENTRY_BYTES);
        } else if !self.memory.try_take((wanted - capacity) * Log::ENTRY_BYTES) {
            return self.starved.store(true, Relaxed);
        }
        log.set_capacity(wanted);
    }

    /// Frees the log of a state that is being dropped or replaced.
    pub(crate) fn forget(&self, digest: u64, state: u128) {
        if let (Some(bytes), Some(map)) = (with_log(state, |log| bytes_of(log)), self.map.get()) {
            map.remove(&digest);
            self.memory.give_back(bytes);
        }
    }

    /// The time until a log is empty.
    pub(crate) fn recovers_in(state: u128, period: u64, now: u64) -> u64 {
        with_log(state, |log| log.empty_at(period).saturating_sub(now)).unwrap_or(0)
    }

    /// Ranks a log by what it held when it was last called, and then by how lately that was.
    #[inline]
    pub(crate) fn rank(state: u128, period: u64, now: u64) -> u64 {
        let summary = (state >> 64) as u64;
        if summary & !HELD <= now && Self::recovers_in(state, period, now) == 0 {
            return 0;
        }
        summary.rotate_right(HELD.count_ones())
    }

    /// Idle keys may be sitting on the memory that a log was refused. If it is time to sweep a
    /// shard for them, this returns the number of that sweep.
    #[inline(always)]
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
