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
const SCALED: u64 = 1 << 4;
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

impl Version {
    /// Whether the rule is an unscaled GCRA with narrow state, the case that is worth inlining.
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.0 & FLAGS == 0
    }

    #[inline(always)]
    pub(crate) fn is_withdrawn(self) -> bool {
        self.0 & WITHDRAWN != 0
    }

    #[inline(always)]
    pub(crate) fn is_wide(self) -> bool {
        self.0 & WIDE != 0
    }

    #[inline(always)]
    pub(crate) fn algorithm(self) -> Algorithm {
        match self.0 & ALGORITHM {
            0 => Algorithm::Gcra,
            1 => Algorithm::LeakyBucket,
            2 => Algorithm::FixedWindow,
            3 => Algorithm::SlidingCounter,
            _ => Algorithm::SlidingLog,
        }
    }
}

impl Published {
    #[inline(always)]
    pub(crate) fn version(&self) -> Version {
        Version(self.version.load(Acquire))
    }

    /// The rule, if it is still that of `version`. Then so is any state that was seen before this call.
    /// The caller passes what it knows of the version, for the compiler's sake.
    #[inline(always)]
    pub(crate) fn read(
        &self,
        version: Version,
        algorithm: Algorithm,
        wide: bool,
        plain: bool,
    ) -> Option<Rule> {
        let word = |index: usize| self.words[index].load(Relaxed);
        let rule = Rule {
            algorithm,
            wide,
            scale: if plain { 1.0 } else { f64::from_bits(word(0)) },
            period: if plain { 0 } else { word(1) },
            capacity: word(2),
            // Never 0, and saying so lets the compiler drop a division whose result goes unread.
            ticks_per_ns: word(3).max(1),
            step: word(4).max(1),
            room: u128::from(word(5)) << 64 | u128::from(word(6)),
        };
        fence(Acquire);
        (self.version.load(Relaxed) == version.0).then_some(rule)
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
        let flags = rule.algorithm as u64 | flag(WIDE, rule.wide) | flag(SCALED, scale != 1.0);
        self.version.store(((self.version.load(Relaxed) | FLAGS) + 1) | flags, Release);
    }
}
