//! A limiter's parameters, where calls can read them with no lock and no reference count.
//!
//! This is a sequence lock whose sequence also says which code to run, and which label the limiter's
//! keys carry. Writers hold the store's registry.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::algorithm::Params;
use crate::sync::{AtomicU64, fence};
use crate::{Algorithm, Anchor, Clock, Receipt};

const ALGORITHM: u64 = 0b111;
const WIDE: u64 = 1 << 3;
/// Scaled, or with more room than 64 bits hold.
const UNUSUAL: u64 = 1 << 4;
/// Being written, or retired: calls go through their shards' mutexes.
const WITHDRAWN: u64 = 1 << 5;
const FLAGS: u64 = (1 << 6) - 1;
/// Above the flags lies the limit's id, and above that the number of the edition.
const ID_SHIFT: u32 = 8;

#[derive(Default)]
pub(crate) struct Published {
    version: AtomicU64,
    words: [AtomicU64; 8],
}

/// One edition of the parameters.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Version(u64);

/// What a version says of its limit. Code that is given a constant shape is compiled for it.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) algorithm: Algorithm,
    pub(crate) wide: bool,
    /// Whether the limit is known to be unscaled, and of ordinary size.
    pub(crate) plain: bool,
}

impl Shape {
    /// Those that are compiled into their callers.
    pub(crate) const GCRA: Self = Self { algorithm: Algorithm::Gcra, wide: false, plain: true };
    pub(crate) const SLIDING_COUNTER: Self =
        Self { algorithm: Algorithm::SlidingCounter, wide: true, plain: true };
    pub(crate) const PERMITS: Self = Self { algorithm: Algorithm::Concurrent, ..Self::GCRA };
}

impl Version {
    /// Whether the limit has this plain shape.
    #[inline]
    pub(crate) fn is(self, shape: Shape) -> bool {
        self.0 & FLAGS == shape.algorithm as u64 | if shape.wide { WIDE } else { 0 }
    }

    #[inline]
    pub(crate) fn is_wide(self) -> bool {
        self.0 & WIDE != 0
    }

    #[inline]
    pub(crate) fn id(self) -> u32 {
        self.0 as u32 >> ID_SHIFT
    }

    /// The limit's shape, unless it is withdrawn.
    #[inline]
    pub(crate) fn shape(self) -> Option<Shape> {
        let algorithm = *Algorithm::ALL.get((self.0 & (ALGORITHM | WITHDRAWN)) as usize)?;
        Some(Shape { algorithm, wide: self.is_wide(), plain: false })
    }
}

impl Published {
    #[inline]
    pub(crate) fn version(&self) -> Version {
        Version(self.version.load(Acquire))
    }

    /// The parameters, unless they have changed since `version`. Then neither does any state that was
    /// read since belong to them.
    #[inline]
    pub(crate) fn read(
        &self,
        version: Version,
        Shape { algorithm, plain, .. }: Shape,
        clock: &Clock,
    ) -> Option<Params> {
        let word = |index: usize| self.words[index].load(Relaxed);
        let largest = Receipt { charge: word(2), ..Receipt::default() };
        // The compiler keeps every atomic load, so those that a plain limit does not need are left out.
        let counts = plain && !algorithm.is_bucket();
        let params = Params {
            algorithm,
            id: version.id(),
            family: largest.family(),
            scale: if plain { 1.0 } else { f64::from_bits(word(0)) },
            period: if plain && (algorithm.is_bucket() || algorithm == Algorithm::Concurrent) {
                0
            } else {
                word(1)
            },
            capacity: largest.cost(),
            // Never 0, and saying so lets the compiler drop a division whose result goes unread.
            ticks_per_ns: if counts { 1 } else { word(3).max(1) },
            step: if counts { 1 } else { word(4).max(1) },
            room: match counts {
                true => largest.cost().into(),
                false => u128::from(if plain { 0 } else { word(5) }) << 64 | u128::from(word(6)),
            },
            anchor: if algorithm == Algorithm::Calendar {
                Anchor::from_known_bits(word(7))
            } else {
                Anchor::DEFAULT
            },
            wall_offset: if algorithm.is_quota() { clock.wall_offset() } else { 0 },
        };
        fence(Acquire);
        (self.version.load(Relaxed) == version.0).then_some(params)
    }

    pub(crate) fn publish(&self, params: &Params, wide: bool, retired: bool) {
        let Params { scale, period, capacity, family, ticks_per_ns, step, room, .. } = *params;
        let old = self.version.load(Relaxed);
        self.version.store(old | WITHDRAWN, Relaxed);
        fence(Release);
        let (largest, high) = (Receipt::charge(capacity, family), (room >> 64) as u64);
        let words = [
            scale.to_bits(),
            period,
            largest,
            ticks_per_ns,
            step,
            high,
            room as u64,
            params.anchor.to_bits(),
        ];
        for (cell, word) in self.words.iter().zip(words) {
            cell.store(word, Relaxed);
        }
        let flag = |flag: u64, on: bool| if on { flag } else { 0 };
        let flags = params.algorithm as u64
            | flag(WIDE, wide)
            | flag(UNUSUAL, scale != 1.0 || high != 0)
            | flag(WITHDRAWN, retired);
        let edition = (old | u64::from(u32::MAX)).wrapping_add(1);
        self.version.store(edition | u64::from(params.id) << ID_SHIFT | flags, Release);
    }
}
