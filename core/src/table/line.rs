//! One cache line of keys, under a sequence lock.
//!
//! The sequence is odd while a writer holds the line, and moves on with every write. A reader copies
//! a slot, and trusts the copy if the sequence has not moved. To write, it takes the line by a
//! compare-and-swap from that same sequence, which proves that its copy is still current.

use std::hint::select_unpredictable;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicU32, AtomicU64, Backoff, fence};

/// The low bits of a tag hold the key's age, and the rest its digest. An empty slot's tag is 0.
pub(super) const AGE: u64 = 0b111;

/// Three slots of a tag and 96 bits of state or, if wide, two with 128 bits. All zeros is empty.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Line {
    sequence: AtomicU32,
    high: [AtomicU32; 3],
    /// The tags, then the low halves of the states. A wide line keeps its high halves in place of
    /// the third slot.
    words: [AtomicU64; 6],
}

#[inline(always)]
pub(super) fn slots_per_line(wide: bool) -> usize {
    if wide { 2 } else { 3 }
}

pub(super) enum Search {
    Found(usize),
    /// The key is not here, and the line has room, so no key has been pushed past it.
    Vacant(usize),
    Full,
}

impl Line {
    #[inline(always)]
    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[inline(always)]
    pub(super) fn sequence(&self) -> u32 {
        self.sequence.load(Acquire)
    }

    #[inline(always)]
    pub(super) fn tag(&self, slot: usize) -> u64 {
        self.words[slot].load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn search(&self, digest: u64, wide: bool) -> Search {
        let tags = [self.tag(0), self.tag(1), if wide { !digest } else { self.tag(2) }];
        // Which slot holds the key is random, so a branch on it would often be mispredicted.
        let differences = tags.map(|tag| tag ^ digest);
        let slot = select_unpredictable(differences[1] <= AGE, 1, 0);
        let slot = select_unpredictable(differences[2] <= AGE, 2, slot);
        if self.tag(slot) ^ digest <= AGE {
            return Search::Found(slot);
        }
        match tags.iter().position(|&tag| tag == 0) {
            Some(slot) => Search::Vacant(slot),
            None => Search::Full,
        }
    }

    #[inline(always)]
    pub(super) fn state(&self, slot: usize, wide: bool) -> u128 {
        let high = match wide {
            true => self.words[2 + 3 * (slot & 1)].load(Relaxed),
            false => self.high[slot].load(Relaxed).into(),
        };
        u128::from(high) << 64 | u128::from(self.words[3 + slot].load(Relaxed))
    }

    /// Whether all that was read since `sequence` is whole.
    #[inline(always)]
    pub(super) fn unchanged_since(&self, sequence: u32) -> bool {
        fence(Acquire);
        self.sequence.load(Relaxed) == sequence & !1
    }

    /// Takes the line if it has not been written since the even `sequence`.
    #[inline(always)]
    pub(super) fn try_hold(&self, sequence: u32) -> Option<HeldLine<'_>> {
        self.sequence.compare_exchange(sequence, sequence | 1, Acquire, Relaxed).ok()?;
        // A reader that sees any write after this also sees the odd sequence.
        fence(Release);
        Some(HeldLine { line: self, sequence })
    }

    /// Takes the line, waiting for its holder. Only the holder of the shard's mutex may wait.
    pub(super) fn hold(&self) -> HeldLine<'_> {
        let (backoff, mut last) = (Backoff::new(), 0);
        loop {
            let sequence = self.sequence();
            if let Some(held) = self.try_hold(sequence & !1) {
                return held;
            }
            // Only a holder that makes no progress is worth yielding the core to.
            if std::mem::replace(&mut last, sequence) != sequence {
                backoff.reset();
            }
            backoff.snooze();
        }
    }
}

/// The right to write a line, until this is dropped.
pub(super) struct HeldLine<'t> {
    pub(super) line: &'t Line,
    sequence: u32,
}

impl HeldLine<'_> {
    #[inline(always)]
    pub(super) fn set_tag(&self, slot: usize, tag: u64) {
        self.line.words[slot].store(tag, Relaxed);
    }

    #[inline(always)]
    pub(super) fn set_state(&self, slot: usize, wide: bool, state: u128) {
        debug_assert!(wide || state >> 96 == 0);
        let high = (state >> 64) as u64;
        self.line.words[3 + slot].store(state as u64, Relaxed);
        match wide {
            true => self.line.words[2 + 3 * (slot & 1)].store(high, Relaxed),
            false => self.line.high[slot].store(high as u32, Relaxed),
        }
    }

    pub(super) fn clear(&self) {
        (0..3).for_each(|slot| self.set_tag(slot, 0));
    }
}

impl Drop for HeldLine<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.line.sequence.store(self.sequence.wrapping_add(2), Release);
    }
}
