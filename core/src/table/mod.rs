//! The key table: a map from digests to small states, where a hit costs one cache line and no mutex.
//!
//! **Shape.** A digest picks a shard and a home line in it. A key sits in the first line from there
//! that had room. Its slot has a label and a state, or the address of a larger state. The table does
//! not know what they mean: it asks a [`Ranking`].
//!
//! **Invariant.** A digest is in at most one slot that is not held. Keys are added, relabelled, moved
//! and dropped only under their shard's mutex, and moved or dropped only while every line of it is
//! held. So a hit that a line's sequence confirms is the truth, whatever else is going on. A miss
//! proves nothing, and is repeated under the mutex.
//!
//! **Locks.** Shard mutexes come before lines: whoever holds a line may only try for a mutex. Only the
//! holder of a shard's mutex waits for its lines; everyone else only tries.
//!
//! **Bound.** A shard that reaches 70% load is swept: recovered keys go, and it grows if the rest
//! would load it over 60%. At its quota it evicts a batch, or refuses. Each sweep makes room for a
//! fixed part of the shard, so an insert takes constant time on average. A large shard is swept
//! again when half its keys should have recovered, and then shrinks if it is mostly empty.

mod arena;
mod eviction;
mod heap;
mod line;
mod shard;
mod slot;
mod sweep;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use self::arena::Arena;
use self::line::{AGE, Line, Search};
pub(crate) use self::line::{NARROW_LABELS, NARROW_STATE_BITS};
use self::shard::Shard;
pub(crate) use self::shard::{LockedShard, Need};
pub(crate) use self::slot::{Contents, Hold, LABELS, Miss, Seen, Slot};
pub(crate) use self::sweep::Goal;
use crate::OnFull;
use crate::budget::{Allowance, MemoryBudget};
use crate::sync::Mutex;

/// A shard is for at least this many keys, which keeps shards even and sweeps short.
const SHARD_KEYS: u64 = 4096;
/// And for at least this much of the budget, since its first page is never returned.
const SHARD_BYTES: usize = 256 << 10;
const MAX_SHARDS: u64 = 1024;
/// The bits of a digest that hold the age and pick the shard, and the one that marks a tag in use.
const FIXED_BITS: u64 = (MAX_SHARDS << 4) - 1;

/// What the slots mean, at one instant.
pub(crate) trait Ranking {
    fn now(&self) -> u64;

    /// Orders keys by how much of their capacity they have used; 0 if they have recovered.
    fn rank(&self, label: u32, contents: Contents<'_>) -> u64;

    /// The nanoseconds until a key has recovered.
    fn recovers_in(&self, label: u32, contents: Contents<'_>) -> u64;
}

pub(crate) struct Table {
    arena: Arena,
    shards: Box<[Mutex<Shard>]>,
    /// The most keys that a shard holds.
    quota: AtomicUsize,
    refuses: AtomicBool,
    /// Whether a shard has ever been too full for a new key.
    has_refused: AtomicBool,
    /// Once set, each shard takes wide slots at its next sweep.
    wide: AtomicBool,
    pub(crate) memory: Allowance,
    evicted: AtomicU64,
    /// No shard is due to be tidied before this time.
    tidy_at: AtomicU64,
    /// Counts the shards that have been shrunk, so that they take turns.
    shrunk: AtomicUsize,
}

/// Where the search for a key starts, if its shard has any lines.
#[derive(Clone, Copy, Default)]
pub(crate) struct Home<'t>(Option<&'t Line>);

/// Makes a hash fit to be a digest, which leaves room for the age and is never an empty tag.
#[inline]
pub(crate) fn digest_of(hash: u64) -> u64 {
    hash & !AGE | MAX_SHARDS << 3
}

/// Makes a hash fit to be XORed into a digest, which then stays in its shard.
pub(crate) fn salt_of(hash: u64) -> u64 {
    hash & !FIXED_BITS
}

impl Table {
    pub(crate) fn new(max_keys: u64, on_full: OnFull, budget: &MemoryBudget) -> Self {
        let shards = (max_keys / SHARD_KEYS).min((budget.limit() / SHARD_BYTES) as u64);
        let shards = 1 << shards.clamp(1, MAX_SHARDS).ilog2();
        Self {
            arena: Arena::new(shards as usize),
            shards: (0..shards).map(|_| Mutex::new(Shard::default())).collect(),
            quota: eviction::quota(max_keys, shards, on_full).into(),
            refuses: (on_full == OnFull::Refuse).into(),
            has_refused: false.into(),
            wide: false.into(),
            memory: Allowance::new(budget, shards as usize * sweep::SMALL_BYTES),
            evicted: 0.into(),
            tidy_at: u64::MAX.into(),
            shrunk: 0.into(),
        }
    }

    #[inline]
    pub(crate) fn shard_of(&self, digest: u64) -> usize {
        (digest >> 3) as usize & (self.arena.shards() - 1)
    }

    /// Looks for a key with no lock. It may miss one that is there, if it is being written or moved,
    /// or its line has the other layout.
    #[inline]
    pub(crate) fn find(&self, digest: u64, wide: bool, to_write: bool) -> Result<Seen<'_>, Miss> {
        self.find_from(self.home(digest, to_write), digest, wide)
    }

    /// The line where the search for a key starts. It begins to fetch that line and the next.
    #[inline]
    pub(crate) fn home(&self, digest: u64, to_write: bool) -> Home<'_> {
        let lines = self.arena.lines(self.shard_of(digest));
        Home(lines.get(arena::home(digest, lines.len())).inspect(|line| line.prefetch(to_write)))
    }

    /// As [`find`](Self::find), from a home that may be out of date.
    #[inline(always)]
    pub(crate) fn find_from<'t>(
        &'t self,
        home: Home<'t>,
        digest: u64,
        wide: bool,
    ) -> Result<Seen<'t>, Miss> {
        let (mut line, mut steps) = (home.0.ok_or(Miss::Absent)?, 0);
        loop {
            let sequence = line.sequence(wide);
            match line.search(digest, wide) {
                Search::Found(index) => {
                    let tag = line.tag(index);
                    let (label, state) = line.read(index, wide, tag);
                    let seen =
                        Seen { slot: Slot { line, index, wide }, sequence, tag, label, state };
                    return match line.unchanged_since(sequence) {
                        true => Ok(seen),
                        false if line.is_wide() == wide => Err(Miss::Busy),
                        false => Err(Miss::Absent),
                    };
                }
                Search::Vacant(_) => return Err(Miss::Absent),
                Search::Full => steps += 1,
            }
            line = self.line_after_home(digest, steps).ok_or(Miss::Absent)?;
        }
    }

    #[inline]
    fn line_after_home(&self, digest: u64, steps: usize) -> Option<&Line> {
        let lines = self.arena.lines(self.shard_of(digest));
        let at = arena::home(digest, lines.len()) + steps;
        lines.get(at.checked_sub(lines.len()).unwrap_or(at)).filter(|_| steps < lines.len())
    }

    /// Whether a miss may be due to a shard that has yet to be widened.
    #[inline]
    pub(crate) fn may_be_narrow(&self, digest: u64, wide: bool) -> bool {
        self.arena.lines(self.shard_of(digest)).get(0).is_some_and(|line| line.is_wide() != wide)
    }

    pub(crate) fn lock(&self, shard: usize) -> LockedShard<'_> {
        LockedShard { table: self, index: shard, shard: self.shards[shard].lock() }
    }

    pub(crate) fn try_lock(&self, shard: usize) -> Option<LockedShard<'_>> {
        Some(LockedShard { table: self, index: shard, shard: self.shards[shard].try_lock()? })
    }

    /// Locks each shard in turn.
    pub(crate) fn each_shard(&self) -> impl Iterator<Item = LockedShard<'_>> {
        (0..self.shards.len()).map(|shard| self.lock(shard))
    }

    pub(crate) fn is_wide(&self) -> bool {
        self.wide.load(Relaxed)
    }

    pub(crate) fn widen(&self) {
        self.wide.store(true, Relaxed);
    }

    pub(crate) fn on_full(&self) -> OnFull {
        if self.refuses.load(Relaxed) { OnFull::Refuse } else { OnFull::Evict }
    }

    #[inline]
    pub(crate) fn has_refused(&self) -> bool {
        self.has_refused.load(Relaxed)
    }

    fn quota(&self) -> usize {
        self.quota.load(Relaxed)
    }

    /// Changes the bounds, and shrinks the shards to a lower one. The number of shards stays.
    pub(crate) fn set_bounds<R: Ranking>(
        &self,
        max_keys: u64,
        on_full: OnFull,
        ranking: impl Fn() -> R,
    ) {
        let (quota, was) =
            (eviction::quota(max_keys, self.shards.len() as u64, on_full), self.quota());
        if (quota, on_full) == (was, self.on_full()) {
            return;
        }
        // No sweep may see one bound without the other.
        let mut shards: Vec<_> = self.each_shard().collect();
        self.quota.store(quota, Relaxed);
        self.refuses.store(on_full == OnFull::Refuse, Relaxed);
        shards.iter_mut().for_each(|shard| shard.shard.full_until = 0);
        drop(shards);
        for mut shard in self.each_shard().filter(|shard| quota < was && shard.keys() > 0) {
            shard.sweep(Goal::Tidy, &ranking());
        }
    }

    /// Sweeps one shard that is due, if any is.
    pub(crate) fn tidy<R: Ranking>(&self, now: u64, ranking: impl Fn() -> R) -> bool {
        if now < self.tidy_at.load(Relaxed) {
            return false;
        }
        self.tidy_at.store(u64::MAX, Relaxed);
        for mut shard in self.each_shard() {
            self.tidy_at.fetch_min(shard.shard.tidy_at, Relaxed);
            if shard.shard.tidy_at <= now {
                shard.sweep(Goal::Tidy, &ranking());
                return true;
            }
        }
        false
    }

    /// Gives a part of one shard's memory back, evicting keys if it must. False if none has any to give.
    pub(crate) fn shrink<R: Ranking>(&self, ranking: impl Fn() -> R) -> bool {
        let next = |_| self.lock(self.shrunk.fetch_add(1, Relaxed) % self.shards.len());
        let large = (0..self.shards.len()).map(next).find(LockedShard::is_large);
        large.map(|mut shard| shard.sweep(Goal::Shrink, &ranking())).is_some()
    }

    /// How many keys have been dropped while their usage still counted.
    pub(crate) fn evicted(&self) -> u64 {
        self.evicted.load(Relaxed)
    }

    pub(crate) fn keys(&self) -> u64 {
        self.each_shard().map(|shard| shard.keys() as u64).sum()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.memory.taken() + size_of_val(&*self.shards) + self.shards.len() * size_of::<u32>()
    }
}
