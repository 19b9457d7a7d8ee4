//! The memory of every shard's lines.
//!
//! Lines come in stages that double in size. A stage is one anonymous mapping with an equal run of
//! lines for each shard, and only the pages in use are resident. No line moves or is unmapped before
//! the arena is, so a reader needs no epoch or reference count to keep one alive. A shard that shrinks
//! hands its last pages back, and they then read as empty lines.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::line::Line;
use crate::sync::AtomicU32;

/// The lines that each shard has in the first stage.
pub(super) const FIRST_LINES: usize = if cfg!(floodweir_loom) { 1 } else { 4 };
const STAGES: usize = 32;
const PAGE_LINES: usize = 4096 / size_of::<Line>();
/// These lines share their pages with other shards, so they cannot be handed back.
pub(super) const SMALL_LINES: usize = PAGE_LINES - FIRST_LINES;

/// The most lines that take no more pages than `lines` do.
pub(super) fn round_up(lines: usize) -> usize {
    match lines + FIRST_LINES {
        _ if cfg!(floodweir_loom) => lines,
        end @ ..PAGE_LINES => end.next_power_of_two() - FIRST_LINES,
        end => end.next_multiple_of(PAGE_LINES) - FIRST_LINES,
    }
}

/// The lines that fill whole pages.
pub(super) fn round_down(lines: usize) -> usize {
    ((lines + FIRST_LINES) / PAGE_LINES * PAGE_LINES).saturating_sub(FIRST_LINES)
}

/// The top of the digest picks the line, so lines keep their order as a shard grows.
#[inline]
pub(super) fn home(digest: u64, lines: usize) -> usize {
    (((digest >> 32) * lines as u64) >> 32) as usize
}

#[inline]
pub(super) fn next(index: usize, lines: usize) -> usize {
    if index + 1 == lines { 0 } else { index + 1 }
}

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

    #[inline]
    pub(super) fn shards(&self) -> usize {
        self.sizes.len()
    }

    #[inline]
    pub(super) fn lines(&self, shard: usize) -> Lines<'_> {
        Lines { arena: self, shard, len: self.sizes[shard].load(Acquire) as usize }
    }

    /// Gives a shard `len` lines in all, unless the system refuses the memory.
    pub(super) fn resize(&self, shard: usize, len: usize) -> Option<()> {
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

    /// Returns to the system the whole pages among some empty lines that a shard no longer has.
    pub(super) fn release(&self, shard: usize, lines: Range<usize>) {
        let (from, to) = (lines.start + FIRST_LINES, lines.end + FIRST_LINES);
        for (stage, cell) in self.stages.iter().enumerate() {
            let [first, last] =
                [from, to].map(|end| end.clamp(1 << stage, 2 << stage) - (1 << stage));
            if let Some(mapped) = cell.get().filter(|_| first < last) {
                mapped.release((shard << stage) + first..(shard << stage) + last);
            }
        }
    }
}

impl<'t> Lines<'t> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&'t Line> {
        if index >= self.len {
            return None;
        }
        let position = index + FIRST_LINES;
        let stage = position.ilog2() as usize % STAGES;
        let offset = (self.shard << stage) + position - (1 << stage);
        // SAFETY: `len` was read with `Acquire` from `sizes`, where `resize` stored it after mapping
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

impl Line {
    /// Starts to fetch a key's home line and the next, which is nearly always its shard's next too.
    #[inline]
    pub(super) fn prefetch(&self, to_write: bool) {
        prefetch(self.address(), to_write);
        prefetch(self.address() + size_of::<Self>(), false);
    }
}

/// Starts to fetch the cache line at an address.
///
/// Asking for a line that is about to be written saves a second trip to the core that had it. Asking
/// for one that is only read takes it from every other reader.
#[inline]
fn prefetch(_address: usize, _to_write: bool) {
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
        let mut options = memmap2::MmapOptions::new();
        #[cfg(not(miri))]
        options.no_reserve_swap();
        let map = options.len(bytes).map_anon().ok()?;
        // A huge page would make one call zero 2 MB, most of it for lines that are not yet in use.
        #[cfg(all(target_os = "linux", not(miri)))]
        let _ = map.advise(memmap2::Advice::NoHugePage);
        Some(Self(map.into()))
    }

    fn start(&self) -> *mut Line {
        self.0.as_mut_ptr().cast()
    }

    fn release(&self, _lines: Range<usize>) {
        #[cfg(all(unix, not(miri)))]
        // SAFETY: `sysconf` has no precondition. The range is whole pages inside the mapping, whose
        // lines are empty and not held, and a racing reader finds them empty either way.
        unsafe {
            let (page, size) = (libc::sysconf(libc::_SC_PAGESIZE) as usize, size_of::<Line>());
            let (from, to) =
                ((_lines.start * size).next_multiple_of(page), _lines.end * size / page * page);
            if from < to {
                let _ = self.0.unchecked_advise_range(
                    memmap2::UncheckedAdvice::DontNeed,
                    from,
                    to - from,
                );
            }
        }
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

    fn release(&self, _: Range<usize>) {}
}
