//! One key's place in the table, and the right to change it.

use super::heap::IN_BLOCK;
use super::line::{AGE, HeldLine, Line};

/// The age of a key that has called since the last sweep. A new one is 0, and sweeps count on from 2.
pub(super) const JUST_CALLED: u64 = 1;
/// Every label is below this.
pub(crate) const LABELS: u32 = 1 << 24;

/// What a slot holds beside its label.
pub(crate) enum Contents<'a> {
    State(u128),
    Block(&'a mut [u32]),
}

/// Where a key is. It stays there while its shard is locked and not swept, or its line is unchanged.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'t> {
    pub(super) line: &'t Line,
    pub(super) index: usize,
    pub(super) wide: bool,
}

impl<'t> Slot<'t> {
    /// Holds the slot's line, waiting if need be. The caller has locked the shard.
    pub(crate) fn hold(&self) -> Hold<'t> {
        Hold(self.line.hold())
    }

    pub(crate) fn shares_line_with(&self, other: &Self) -> bool {
        std::ptr::eq(self.line, other.line)
    }

    pub(crate) fn digest(&self) -> u64 {
        self.line.tag(self.index) & !AGE
    }

    /// The label, which changes only under the shard's mutex.
    pub(crate) fn label(&self) -> u32 {
        self.line.head(self.index, self.wide).0 & !IN_BLOCK
    }
}

/// A true copy of a key's slot.
#[derive(Clone, Copy)]
pub(crate) struct Seen<'t> {
    pub(crate) slot: Slot<'t>,
    pub(super) sequence: u32,
    pub(super) tag: u64,
    pub(super) label: u32,
    /// For a block, its address, which must not be followed.
    pub(crate) state: u128,
}

impl<'t> Seen<'t> {
    #[inline]
    pub(crate) fn label(&self) -> u32 {
        self.label & !IN_BLOCK
    }

    /// Stores a new state under the same label, if the copy is still current.
    #[inline(always)]
    pub(crate) fn commit(&self, state: u128) -> Result<(), Miss> {
        let Slot { line, index, wide } = self.slot;
        if state >> 64 != self.state >> 64 || self.is_idle() {
            let mut hold = self.try_hold().ok_or(Miss::Busy)?;
            if hold.freeze(&self.slot) != self.state {
                return Err(Miss::Raced);
            }
            hold.write(&self.slot, self.label, state);
        } else if !line.swap_low((index, wide), (self.tag, self.label, self.state), state as u64) {
            return Err(Miss::Raced);
        }
        Ok(())
    }

    /// Holds the line, if the key is still in this slot under this label. Its state may be newer.
    #[inline]
    pub(crate) fn try_hold(&self) -> Option<Hold<'t>> {
        self.slot.line.try_hold(self.sequence).map(Hold)
    }

    /// Whether the key has not called since the last sweep, so that a call has to be recorded even
    /// if it changes nothing.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.tag & AGE > JUST_CALLED
    }
}

/// The right to change the slots of one line.
pub(crate) struct Hold<'t>(pub(super) HeldLine<'t>);

impl Hold<'_> {
    /// Records that the key in a slot of this line has called.
    #[inline(always)]
    pub(crate) fn touch(&self, at: &Slot<'_>) {
        debug_assert!(std::ptr::eq(self.0.line, at.line));
        let tag = self.0.line.tag(at.index);
        if tag & AGE > JUST_CALLED {
            self.0.set_tag(at.index, tag & !AGE | JUST_CALLED);
        }
    }

    /// Stores a state in a slot of this line, and records that its key has called.
    #[inline]
    pub(crate) fn write(&mut self, at: &Slot<'_>, label: u32, state: u128) {
        self.touch(at);
        self.0.write(at.index, at.wide, label & !IN_BLOCK, state);
    }

    /// The state in a slot of this line, which no other thread can then change.
    #[inline]
    pub(crate) fn freeze(&mut self, at: &Slot<'_>) -> u128 {
        self.0.freeze(at.index, at.wide).1
    }

    /// What a slot of this line holds, which no other thread can then change.
    #[inline(always)]
    pub(crate) fn contents(&mut self, at: &Slot<'_>) -> Contents<'_> {
        if self.0.has_block(at.index) {
            Contents::Block(self.0.block(at.index).unwrap_or_default())
        } else {
            Contents::State(self.freeze(at))
        }
    }
}

/// Why an operation with no mutex has to be repeated.
#[derive(Clone, Copy, PartialEq)]
// A whole word, so that a `Result` does not split its other variant into bytes to overlay it.
#[repr(u64)]
pub(crate) enum Miss {
    /// Only the shard's mutex can tell.
    Absent,
    /// Another thread holds the line.
    Busy,
    /// Another call on the key came first.
    Raced,
}
