//! The memory of one shard's blocks: states that vary in size, and so lie beside their slots.
//!
//! Blocks are cut from one region and never freed alone. A sweep copies those that are in use into a
//! new region, so the memory of a flood goes back to the system whole.
//!
//! **Invariant.** A [`Block`] is the only way to its words. It is either a value in this module's
//! parent, or lies in a slot whose label has [`IN_BLOCK`], where the line's holder owns it. A shard
//! replaces its heap only while it holds all its lines, after moving every block out.

#![allow(unsafe_code)]

use std::ptr::{self, NonNull};

use memmap2::MmapMut;

use super::line::HeldLine;

/// The bit of a wide slot's label that says that its state is the address and length of a block.
pub(super) const IN_BLOCK: u32 = 1 << 31;
/// A smaller region comes from the allocator, as a mapping would take a whole page.
const LEAST_MAPPING: usize = 8 << 10;

pub(super) struct Heap {
    start: NonNull<u32>,
    len: usize,
    used: usize,
    /// What `start` points into.
    _region: Region,
}

#[expect(dead_code, reason = "it is held only to be dropped")]
enum Region {
    Allocated(Vec<u32>),
    Mapped(MmapMut),
}

// SAFETY: a heap is plain memory, and the invariant gives each block to one thread at a time.
unsafe impl Send for Heap {}

impl Heap {
    /// A heap of this many words, unless the system refuses the memory.
    pub(super) fn new(len: usize) -> Option<Self> {
        let bytes = len.checked_mul(size_of::<u32>())?;
        let (start, region) = if bytes < LEAST_MAPPING {
            let mut words = vec![0; len];
            (words.as_mut_ptr(), Region::Allocated(words))
        } else {
            let mut map = MmapMut::map_anon(bytes).ok()?;
            (map.as_mut_ptr().cast(), Region::Mapped(map))
        };
        Some(Self { start: NonNull::new(start)?, len, used: 0, _region: region })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn free(&self) -> usize {
        self.len - self.used
    }

    /// A block of zeros.
    pub(super) fn allocate(&mut self, len: usize) -> Option<Block> {
        (len <= self.free()).then(|| {
            self.used += len;
            // SAFETY: these `len` words are inside the region.
            Block { start: unsafe { self.start.as_ptr().add(self.used - len) }, len }
        })
    }
}

pub(super) struct Block {
    start: *mut u32,
    len: usize,
}

impl Block {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn words(&mut self) -> &mut [u32] {
        // SAFETY: by the invariant, the words are live and this is the only way to them.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl HeldLine<'_> {
    #[inline]
    pub(super) fn has_block(&self, slot: usize) -> bool {
        self.is_wide() && self.line.head(slot & 1, true).0 & IN_BLOCK != 0
    }

    /// Such a slot is never frozen, as only the line's holder writes it.
    #[inline(always)]
    fn block_in(&self, slot: usize) -> Option<Block> {
        let (_, state) = self.line.read(slot & 1, true, self.line.tag(slot & 1));
        let start = ptr::with_exposed_provenance_mut(state as usize);
        self.has_block(slot).then_some(Block { start, len: (state >> 64) as usize })
    }

    /// The words of a slot's block, if it has one, for as long as the line is held.
    #[inline]
    pub(super) fn block(&mut self, slot: usize) -> Option<&mut [u32]> {
        // SAFETY: the label says that the slot has a block, and this holds the slot's line.
        self.block_in(slot).map(|b| unsafe { std::slice::from_raw_parts_mut(b.start, b.len) })
    }

    pub(super) fn take_block(&mut self, slot: usize) -> Option<Block> {
        self.block_in(slot).inspect(|_| self.write(slot, true, 0, 0))
    }

    pub(super) fn put_block(&mut self, slot: usize, label: u32, block: Block) {
        assert!(self.is_wide(), "only a wide slot has room for a block");
        let state = (block.len as u128) << 64 | block.start.expose_provenance() as u128;
        self.write(slot, true, label | IN_BLOCK, state);
    }
}
