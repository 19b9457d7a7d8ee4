//! One cache line of keys, under a sequence lock.
//!
//! The sequence is odd while a writer holds the line, and moves on when it lets go. A reader copies
//! a slot, and trusts the copy if the sequence has not moved.
//!
//! **The usual write takes no lock.** It changes only the low word of a state, so it is one
//! compare-and-swap on that word, and a thread that is descheduled stops nobody. The word is stored
//! XORed with a hash of the rest of its slot, so the swap fails if the slot has a new key, label or
//! high word. A holder of the line *freezes* each word that it relies on, by inverting it, which
//! fails the swaps of those who read it earlier.

use std::hint::select_unpredictable;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sync::{AtomicU32, AtomicU64, Backoff, fence};

/// The low bits of a tag hold the key's age, and the rest its digest. An empty slot's tag is 0.
pub(super) const AGE: u64 = 0b111;

/// The low bits of the sequence.
const HELD: u32 = 1;
const WIDE: u32 = 2;
const ONE_WRITE: u32 = 4;

/// A narrow slot's state has this many bits, and its label the rest of 96.
pub(crate) const NARROW_STATE_BITS: u32 = 88;
pub(crate) const NARROW_LABELS: u32 = 1 << (96 - NARROW_STATE_BITS);

/// Three narrow slots of a tag, a state and a label or, if wide, two with a state of 128 bits and a
/// label of 32. All zeros is empty.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Line {
    sequence: AtomicU32,
    /// The labels, which in a narrow line lie above the top bits of the states.
    high: [AtomicU32; 3],
    /// The tags, then the low halves of the states. A wide line keeps its high halves in place of
    /// the third slot.
    words: [AtomicU64; 6],
}

#[inline]
pub(super) fn slots_per_line(wide: bool) -> usize {
    if wide { 2 } else { 3 }
}

/// What the low word of a state is XORed with. A digest is random, and so are its multiples.
#[inline]
fn mask(tag: u64, wide: bool, label: u32, high: u64) -> u64 {
    let digest = tag & !AGE;
    let mask = digest.wrapping_mul(u64::from(top(wide, label, high)) * 2 + 1);
    if wide { mask.wrapping_add(digest.swap_bytes().wrapping_mul(high)) } else { mask }
}

/// What a slot keeps in [`Line::high`].
#[inline]
fn top(wide: bool, label: u32, high: u64) -> u32 {
    if wide { label } else { label << (NARROW_STATE_BITS - 64) | high as u32 }
}

pub(super) enum Search {
    Found(usize),
    /// The key is not here, and the line has room, so no key has been pushed past it.
    Vacant(usize),
    Full,
}

impl Line {
    #[inline]
    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// The sequence that the line has if it is free and has this layout.
    #[inline]
    pub(super) fn sequence(&self, wide: bool) -> u32 {
        self.sequence.load(Acquire) & !(HELD | WIDE) | if wide { WIDE } else { 0 }
    }

    pub(super) fn is_wide(&self) -> bool {
        self.sequence.load(Relaxed) & WIDE != 0
    }

    #[inline]
    pub(super) fn tag(&self, slot: usize) -> u64 {
        self.words[slot].load(Relaxed)
    }

    #[inline]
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

    /// A slot's label, and the high word of its state.
    #[inline(always)]
    pub(super) fn head(&self, slot: usize, wide: bool) -> (u32, u64) {
        let (top, shift) = (self.high[slot].load(Relaxed), NARROW_STATE_BITS - 64);
        match wide {
            true => (top, self.words[2 + 3 * (slot & 1)].load(Relaxed)),
            false => (top >> shift, (top & ((1 << shift) - 1)).into()),
        }
    }

    /// The label and state of the slot that has this tag, unless it is frozen.
    #[inline(always)]
    pub(super) fn read(&self, slot: usize, wide: bool, tag: u64) -> (u32, u128) {
        let (label, high) = self.head(slot, wide);
        let low = self.words[3 + slot].load(Relaxed) ^ mask(tag, wide, label, high);
        (label, u128::from(high) << 64 | u128::from(low))
    }

    /// Replaces the low word of a state, if the slot is still as it was read.
    #[inline]
    pub(super) fn swap_low(
        &self,
        (slot, wide): (usize, bool),
        (tag, label, old): (u64, u32, u128),
        new: u64,
    ) -> bool {
        let mask = mask(tag, wide, label, (old >> 64) as u64);
        let word = &self.words[3 + slot];
        word.compare_exchange(old as u64 ^ mask, new ^ mask, AcqRel, Relaxed).is_ok()
    }

    /// Whether all that was read since `sequence` is whole.
    #[inline]
    pub(super) fn unchanged_since(&self, sequence: u32) -> bool {
        fence(Acquire);
        self.sequence.load(Relaxed) == sequence
    }

    /// Takes the line if it has not been written since `sequence`.
    #[inline]
    pub(super) fn try_hold(&self, sequence: u32) -> Option<HeldLine<'_>> {
        self.sequence.compare_exchange(sequence, sequence | HELD, Acquire, Relaxed).ok()?;
        // A reader that sees any write after this also sees the odd sequence.
        fence(Release);
        Some(HeldLine { line: self, sequence, frozen: 0 })
    }

    /// Takes the line, waiting for its holder. Only the holder of the shard's mutex may wait.
    pub(super) fn hold(&self) -> HeldLine<'_> {
        let (backoff, mut last) = (Backoff::new(), 0);
        loop {
            let sequence = self.sequence.load(Acquire);
            if let Some(held) = self.try_hold(sequence & !HELD) {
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
    /// A bit for each slot whose low word is inverted.
    frozen: u32,
}

impl HeldLine<'_> {
    #[inline]
    pub(super) fn is_wide(&self) -> bool {
        self.sequence & WIDE != 0
    }

    #[inline]
    pub(super) fn set_tag(&self, slot: usize, tag: u64) {
        self.line.words[slot].store(tag, Relaxed);
    }

    /// A slot's label and state, which stay as they are until it is written or the line is let go.
    #[inline(always)]
    pub(super) fn freeze(&mut self, slot: usize, wide: bool) -> (u32, u128) {
        if self.frozen & 1 << slot == 0 {
            self.line.words[3 + slot].fetch_xor(!0, AcqRel);
            self.frozen |= 1 << slot;
        }
        let (label, state) = self.line.read(slot, wide, self.line.tag(slot));
        (label, state ^ u128::from(u64::MAX))
    }

    #[cold]
    fn thaw(line: &Line, frozen: u32) {
        for (_, word) in (0..).zip(&line.words[3..]).filter(|(slot, _)| frozen & 1 << slot != 0) {
            word.store(!word.load(Relaxed), Release);
        }
    }

    /// The slot has its tag already.
    #[inline(always)]
    pub(super) fn write(&mut self, slot: usize, wide: bool, label: u32, state: u128) {
        debug_assert!(wide || state >> NARROW_STATE_BITS == 0 && label < NARROW_LABELS);
        let high = (state >> 64) as u64;
        let low = state as u64 ^ mask(self.line.tag(slot), wide, label, high);
        self.line.words[3 + slot].store(low, Release);
        self.frozen &= !(1 << slot);
        if wide {
            self.line.words[2 + 3 * (slot & 1)].store(high, Relaxed);
        }
        self.line.high[slot].store(top(wide, label, high), Relaxed);
    }

    /// Empties the line, and gives it a layout. What was frozen stays so.
    ///
    /// A line that was returned to the system starts again from 0. `seed` keeps it from repeating a
    /// sequence that a descheduled reader still knows.
    pub(super) fn clear(&mut self, wide: bool, seed: u32) {
        for slot in 0..3 {
            self.set_tag(slot, 0);
            self.line.high[slot].store(0, Relaxed);
        }
        self.frozen = 0;
        let writes = if self.sequence == 0 { seed } else { self.sequence };
        self.sequence = writes & !(HELD | WIDE) | if wide { WIDE } else { 0 };
    }
}

impl Drop for HeldLine<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.frozen != 0 {
            Self::thaw(self.line, self.frozen);
        }
        self.line.sequence.store(self.sequence.wrapping_add(ONE_WRITE), Release);
    }
}
