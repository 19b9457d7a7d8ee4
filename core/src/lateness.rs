//! How much of a bucket's rate its waiters have lately lost to late timers.
//!
//! A caller who wakes after its key has recovered finds the turns in between gone. With a timer that
//! ticks each millisecond, one caller would never get more than two calls in a tick. So for a short
//! while after such a wake-up, a waiter may take a turn that has just gone unused.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Clock;

/// The most that is made up for, which bounds the burst that follows.
const MOST: u64 = 5_000_000;
/// How long a late wake-up is remembered.
const LASTS: u64 = 20_000_000;

#[derive(Default)]
pub(crate) struct Lateness {
    lost: AtomicU64,
    until: AtomicU64,
}

impl Lateness {
    /// The nanoseconds by which a turn may lie in the past.
    pub(crate) fn get(&self, clock: &Clock) -> u64 {
        match self.lost.load(Relaxed) {
            lost @ 1.. if clock.now_ns() < self.until.load(Relaxed) => lost,
            _ => 0,
        }
    }

    /// Notes that a caller has woken whose key was to recover at this time.
    pub(crate) fn note(&self, recovers_at: u64, clock: &Clock) {
        let now = clock.now_ns();
        let lost = now.saturating_sub(recovers_at).min(MOST);
        if lost > 0 && lost >= self.get(clock) {
            self.lost.store(lost, Relaxed);
            self.until.store(now + LASTS, Relaxed);
        }
    }
}
