//! The current rule, where calls can read it with no lock and no reference count.
//!
//! This is a sequence lock whose sequence also says which code to run. While the rule is being
//! replaced it is withdrawn, and calls use the one that their shard holds under its mutex.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::Algorithm;
use crate::algorithm::Rule;
use crate::sync::{AtomicU64, fence};

const ALGORITHM: u64 = 0b111;
const WIDE: u64 = 1 << 3;
/// Scaled, or with more room than 64 bits hold.
const UNUSUAL: u64 = 1 << 4;
const WITHDRAWN: u64 = 1 << 5;
const FLAGS: u64 = (1 << 6) - 1;

#[derive(Default)]
pub(crate) struct Published {
    version: AtomicU64,
    words: [AtomicU64; 7],
}

/// One edition of the published rule.
#[derive(Clone, Copy)]
pub(crate) struct Version(u64);

/// What a version says of its rule. Code that is given a constant shape is compiled for it.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) algorithm: Algorithm,
    pub(crate) wide: bool,
    pub(crate) plain: bool,
}

impl Shape {
    /// An unscaled GCRA of ordinary size: the case that is worth inlining.
    pub(crate) const PLAIN: Self = Self { algorithm: Algorithm::Gcra, wide: false, plain: true };
}

impl Version {
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.0 & FLAGS == 0
    }

    /// The rule's shape, unless it is withdrawn.
    #[inline(always)]
    pub(crate) fn shape(self) -> Option<Shape> {
        let algorithm = match self.0 & (ALGORITHM | WITHDRAWN) {
            0 => Algorithm::Gcra,
            1 => Algorithm::LeakyBucket,
            2 => Algorithm::FixedWindow,
            3 => Algorithm::SlidingCounter,
            4 => Algorithm::SlidingLog,
            _ => return None,
        };
        Some(Shape { algorithm, wide: self.0 & WIDE != 0, plain: false })
    }
}

impl Published {
    #[inline(always)]
    pub(crate) fn version(&self) -> Version {
        Version(self.version.load(Acquire))
    }

    /// The rule, which may be torn until [`is_current`](Self::is_current) says otherwise.
    #[inline(always)]
    pub(crate) fn read(&self, Shape { algorithm, wide, plain }: Shape) -> Rule {
        let word = |index: usize| self.words[index].load(Relaxed);
        Rule {
            algorithm,
            wide,
            scale: if plain { 1.0 } else { f64::from_bits(word(0)) },
            period: if plain { 0 } else { word(1) },
            capacity: word(2),
            // Never 0, and saying so lets the compiler drop a division whose result goes unread.
            ticks_per_ns: word(3).max(1),
            step: word(4).max(1),
            room: u128::from(if plain { 0 } else { word(5) }) << 64 | u128::from(word(6)),
        }
    }

    /// Whether every rule and state that was read since `version` belongs to it.
    #[inline(always)]
    pub(crate) fn is_current(&self, version: Version) -> bool {
        fence(Acquire);
        self.version.load(Relaxed) == version.0
    }

    /// Sends calls to their shards' mutexes. One thread at a time may withdraw and then publish.
    pub(crate) fn withdraw(&self) {
        self.version.store(self.version.load(Relaxed) | WITHDRAWN, Relaxed);
        fence(Release);
    }

    pub(crate) fn publish(&self, rule: &Rule) {
        let Rule { scale, period, capacity, ticks_per_ns, step, room, .. } = *rule;
        let words = [
            scale.to_bits(),
            period,
            capacity,
            ticks_per_ns,
            step,
            (room >> 64) as u64,
            room as u64,
        ];
        for (cell, word) in self.words.iter().zip(words) {
            cell.store(word, Relaxed);
        }
        let flag = |flag: u64, on: bool| if on { flag } else { 0 };
        let flags = rule.algorithm as u64
            | flag(WIDE, rule.wide)
            | flag(UNUSUAL, scale != 1.0 || room >> 64 != 0);
        self.version.store(((self.version.load(Relaxed) | FLAGS) + 1) | flags, Release);
    }
}
