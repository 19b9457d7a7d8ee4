//! The key table: a map from digests to small states, where a hit costs one cache line and no mutex.
//!
//! **Shape.** A digest picks a shard and a home line in it. A key sits in the first line from there
//! that had room. The table does not know what a state means: it asks a [`Ledger`].
//!
//! **Invariant.** A digest is in at most one slot that is not held. Keys are added, moved and dropped
//! only under their shard's mutex, and moved or dropped only while every line of it is held. So a
//! hit that a line's sequence confirms is the truth, whatever else is going on. A miss proves
//! nothing, and is repeated under the mutex.
//!
//! **Locks.** Shard mutexes come before lines: whoever holds a line may only try for a mutex. Only the
//! holder of a shard's mutex waits for its lines; everyone else only tries.
//!
//! **Bound.** A shard that reaches 70% load is swept: recovered keys go, and it grows if the rest
//! would load it over 60%. At its quota it evicts a batch, or refuses. Each sweep makes room for a
//! fixed part of the shard, so an insert takes constant time on average.

mod arena;
mod eviction;
mod line;
mod shard;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use self::arena::Arena;
pub(crate) use self::arena::prefetch;
use self::line::{AGE, HeldLine, Line, Search};
pub(crate) use self::shard::LockedShard;
use self::shard::Shard;
use crate::OnFull;
use crate::budget::Allowance;
use crate::sync::Mutex;

/// A shard is for at least this many keys, which keeps shards even and sweeps short.
const SHARD_KEYS: u64 = 4096;
const MAX_SHARDS: u64 = 1024;
/// The age of a key that has called since the last sweep. A new one is 0, and sweeps count on from 2.
const JUST_CALLED: u64 = 1;

/// What the states mean, at one instant.
pub(crate) trait Ledger {
    /// Orders keys by how much of their capacity they have used; 0 if they have recovered.
    fn rank(&self, state: u128) -> u64;

    /// The nanoseconds until a key has recovered.
    fn recovers_in(&self, state: u128) -> u64;

    /// Learns that a key has left the table.
    fn forget(&self, digest: u64, state: u128);
}

/// A table whose shards each carry a `T` under their mutex.
pub(crate) struct Table<T> {
    arena: Arena,
    shards: Box<[Mutex<Shard<T>>]>,
    /// The most keys that a shard holds.
    quota: AtomicUsize,
    refuses: AtomicBool,
    memory: Allowance,
    evicted: AtomicU64,
}

/// Makes a hash fit to be a digest, which leaves room for the age and is never an empty tag.
#[inline(always)]
pub(crate) fn digest_of(hash: u64) -> u64 {
    // The bit above those that pick the shard.
    const NOT_EMPTY: u64 = MAX_SHARDS << 3;
    hash & !AGE | NOT_EMPTY
}

impl<T: Clone> Table<T> {
    pub(crate) fn new(max_keys: u64, on_full: OnFull, memory: Allowance, extra: T) -> Self {
        let shards = 1 << (max_keys / SHARD_KEYS).clamp(1, MAX_SHARDS).ilog2();
        Self {
            arena: Arena::new(shards as usize),
            shards: (0..shards).map(|_| Mutex::new(Shard::new(extra.clone()))).collect(),
            quota: eviction::quota(max_keys, shards, on_full).into(),
            refuses: (on_full == OnFull::Refuse).into(),
            memory,
            evicted: AtomicU64::new(0),
        }
    }
}

impl<T> Table<T> {
    #[inline(always)]
    pub(crate) fn shard_of(&self, digest: u64) -> usize {
        (digest >> 3) as usize & (self.arena.shards() - 1)
    }

    /// Looks for a key with no lock. It may miss one that is there, if it is being written or moved.
    #[inline(always)]
    pub(crate) fn find(&self, digest: u64, wide: bool, to_write: bool) -> Result<Seen<'_>, Miss> {
        let lines = self.arena.lines(self.shard_of(digest));
        let home = home(digest, lines.len());
        let (mut index, mut line) = (home, lines.get(home).ok_or(Miss::Absent)?);
        prefetch(line.address(), to_write);
        // That is nearly always the shard's next line.
        prefetch(line.address() + size_of::<Line>(), false);
        loop {
            let sequence = line.sequence();
            match line.search(digest, wide) {
                Search::Found(slot) => {
                    let (tag, state) = (line.tag(slot), line.state(slot, wide));
                    let seen = Seen { slot: Slot { line, slot, wide }, sequence, tag, state };
                    return if line.unchanged_since(sequence) { Ok(seen) } else { Err(Miss::Busy) };
                }
                Search::Vacant(_) => return Err(Miss::Absent),
                Search::Full => index = next(index, lines.len()),
            }
            line = lines.get(index).filter(|_| index != home).ok_or(Miss::Absent)?;
        }
    }

    pub(crate) fn lock(&self, shard: usize) -> LockedShard<'_, T> {
        LockedShard { table: self, index: shard, shard: self.shards[shard].lock() }
    }

    pub(crate) fn try_lock(&self, shard: usize) -> Option<LockedShard<'_, T>> {
        Some(LockedShard { table: self, index: shard, shard: self.shards[shard].try_lock()? })
    }

    /// Locks each shard in turn.
    pub(crate) fn each_shard(&self) -> impl Iterator<Item = LockedShard<'_, T>> {
        (0..self.shards.len()).map(|shard| self.lock(shard))
    }

    pub(crate) fn shards(&self) -> usize {
        self.shards.len()
    }

    pub(crate) fn on_full(&self) -> OnFull {
        if self.refuses.load(Relaxed) { OnFull::Refuse } else { OnFull::Evict }
    }

    fn quota(&self) -> usize {
        self.quota.load(Relaxed)
    }

    /// Changes the bounds. The number of shards stays.
    pub(crate) fn set_bounds(&self, max_keys: u64, on_full: OnFull) {
        // No sweep may see one bound without the other.
        let mut shards: Vec<_> = self.each_shard().collect();
        self.quota.store(eviction::quota(max_keys, shards.len() as u64, on_full), Relaxed);
        self.refuses.store(on_full == OnFull::Refuse, Relaxed);
        shards.iter_mut().for_each(LockedShard::forget_crowding);
    }

    /// How many keys have been dropped while they still owed.
    pub(crate) fn evicted(&self) -> u64 {
        self.evicted.load(Relaxed)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.memory.taken() + size_of_val(&*self.shards) + self.shards.len() * size_of::<u32>()
    }
}

/// The top of the digest picks the line, so lines keep their order as a shard grows.
#[inline(always)]
fn home(digest: u64, lines: usize) -> usize {
    (((digest >> 32) * lines as u64) >> 32) as usize
}

#[inline(always)]
fn next(index: usize, lines: usize) -> usize {
    if index + 1 == lines { 0 } else { index + 1 }
}

#[derive(Clone, Copy, PartialEq)]
// A whole word, so that a `Result` does not split its other variant into bytes to overlay it.
#[repr(u64)]
pub(crate) enum Miss {
    /// Only the shard's mutex can tell.
    Absent,
    /// Another thread got in the way.
    Busy,
}

/// Where a key is. It stays there while its shard is locked and not swept, or its line is unchanged.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'t> {
    line: &'t Line,
    slot: usize,
    wide: bool,
}

impl<'t> Slot<'t> {
    /// Holds the slot's line, waiting if need be. The caller has locked the shard.
    pub(crate) fn hold(&self) -> Hold<'t> {
        Hold(self.line.hold())
    }

    pub(crate) fn shares_line_with(&self, other: &Self) -> bool {
        std::ptr::eq(self.line, other.line)
    }

    /// The state, which is whole only while the line is held.
    #[inline(always)]
    pub(crate) fn state(&self) -> u128 {
        self.line.state(self.slot, self.wide)
    }
}

/// A true copy of a key's state.
#[derive(Clone, Copy)]
pub(crate) struct Seen<'t> {
    pub(crate) slot: Slot<'t>,
    sequence: u32,
    tag: u64,
    pub(crate) state: u128,
}

impl<'t> Seen<'t> {
    /// Holds the line, if the copy is still current.
    #[inline(always)]
    pub(crate) fn try_hold(&self) -> Option<Hold<'t>> {
        self.slot.line.try_hold(self.sequence).map(Hold)
    }

    /// Whether the key has not called since the last sweep, so that a call has to be recorded even
    /// if it changes nothing.
    #[inline(always)]
    pub(crate) fn is_idle(&self) -> bool {
        self.tag & AGE > JUST_CALLED
    }
}

/// The right to write the slots of one line.
pub(crate) struct Hold<'t>(HeldLine<'t>);

impl Hold<'_> {
    /// Stores a state in a slot of this line, and records that its key has called.
    #[inline(always)]
    pub(crate) fn write(&self, at: &Slot<'_>, state: u128) {
        debug_assert!(std::ptr::eq(self.0.line, at.line));
        let tag = at.line.tag(at.slot);
        if tag & AGE > JUST_CALLED {
            self.0.set_tag(at.slot, tag & !AGE | JUST_CALLED);
        }
        self.0.set_state(at.slot, at.wide, state);
    }
}
