//! The memory of every shard's lines, and the only `unsafe` code in the table.
//!
//! Lines come in stages that double in size. A stage is one anonymous mapping with an equal run of
//! lines for each shard, and only the pages in use are resident. No line moves or is freed before
//! the arena is, so a reader needs no epoch or reference count to keep one alive.

#![allow(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::line::Line;
use crate::sync::AtomicU32;

/// The lines that each shard has in the first stage.
pub(super) const FIRST_LINES: usize = if cfg!(floodweir_loom) { 1 } else { 4 };
const STAGES: usize = 32;

pub(super) struct Arena {
    /// How many lines each shard has. Every stage that they reach into is mapped.
    sizes: Box<[AtomicU32]>,
    /// Where each stage starts. Stage `s` has 2^s lines a shard.
    starts: [AtomicPtr<Line>; STAGES],
    stages: Box<[OnceLock<Stage>; STAGES]>,
}

/// One shard's lines, as many as there were when this was made.
#[derive(Clone, Copy)]
pub(super) struct Lines<'t> {
    arena: &'t Arena,
    shard: usize,
    len: usize,
}

impl Arena {
    pub(super) fn new(shards: usize) -> Self {
        Self {
            sizes: (0..shards).map(|_| AtomicU32::new(0)).collect(),
            starts: Default::default(),
            stages: Box::default(),
        }
    }

    #[inline(always)]
    pub(super) fn shards(&self) -> usize {
        self.sizes.len()
    }

    #[inline(always)]
    pub(super) fn lines(&self, shard: usize) -> Lines<'_> {
        Lines { arena: self, shard, len: self.sizes[shard].load(Acquire) as usize }
    }

    /// Gives a shard `len` lines in all, unless the system refuses the memory.
    pub(super) fn grow(&self, shard: usize, len: usize) -> Option<()> {
        let size = i32::try_from(len).ok()?;
        for stage in FIRST_LINES.ilog2()..=(len + FIRST_LINES - 1).ilog2() {
            let cell = &self.stages[stage as usize];
            if cell.get().is_none() {
                let _ = cell.set(Stage::new(self.shards().checked_mul(1 << stage)?)?);
            }
            self.starts[stage as usize].store(cell.get()?.start(), Relaxed);
        }
        self.sizes[shard].store(size as u32, Release);
        Some(())
    }
}

impl<'t> Lines<'t> {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> Option<&'t Line> {
        if index >= self.len {
            return None;
        }
        let position = index + FIRST_LINES;
        let stage = position.ilog2() as usize % STAGES;
        let offset = (self.shard << stage) + position - (1 << stage);
        // SAFETY: `len` was read with `Acquire` from `sizes`, where `grow` stored it after mapping
        // this stage and recording its start. The stage has 2^stage lines for each shard, `shard`
        // is an index of `sizes`, and `position` is below 2^(stage + 1), so the line is inside it.
        // Zeroed pages are valid lines, page-aligned, and live as long as the arena. They are only
        // ever touched through atomics.
        Some(unsafe { &*self.arena.starts[stage].load(Relaxed).add(offset) })
    }

    pub(super) fn iter(self) -> impl Iterator<Item = &'t Line> {
        (0..self.len).filter_map(move |index| self.get(index))
    }
}

/// Starts to fetch the cache line at an address.
///
/// Asking for a line that is about to be written saves a second trip to the core that had it. Asking
/// for one that is only read takes it from every other reader.
#[inline(always)]
pub(crate) fn prefetch(_address: usize, _to_write: bool) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch is a hint that changes nothing and cannot fault, whatever the address.
    // Processors that lack `prefetchw` skip it.
    unsafe {
        use std::arch::asm;
        if _to_write {
            asm!("prefetchw [{}]", in(reg) _address, options(nostack, preserves_flags, readonly));
        } else {
            asm!("prefetcht0 [{}]", in(reg) _address, options(nostack, preserves_flags, readonly));
        }
    }
}

#[cfg(not(floodweir_loom))]
struct Stage(memmap2::MmapRaw);

#[cfg(not(floodweir_loom))]
impl Stage {
    fn new(lines: usize) -> Option<Self> {
        let bytes = lines.checked_mul(size_of::<Line>())?;
        let map = memmap2::MmapOptions::new().len(bytes).no_reserve_swap().map_anon().ok()?;
        // A huge page would make one call zero 2 MB, most of it for lines that are not yet in use.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::NoHugePage);
        Some(Self(map.into()))
    }

    fn start(&self) -> *mut Line {
        self.0.as_mut_ptr().cast()
    }
}

/// Loom's atomics cannot be made from zeroed memory.
#[cfg(floodweir_loom)]
struct Stage(Box<[Line]>);

#[cfg(floodweir_loom)]
impl Stage {
    fn new(lines: usize) -> Option<Self> {
        Some(Self((0..lines).map(|_| Line::default()).collect()))
    }

    fn start(&self) -> *mut Line {
        self.0.as_ptr().cast_mut()
    }
}
