//! The keys whose calls are held for a while. A store that has none pays one load for this.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::Store;
use crate::expiring::{Expiring, ExpiringMap};
use crate::{Clock, OnFull};

/// A year, with its leap day.
const LONGEST: u64 = 366 * 86_400_000_000_000;

#[derive(Default)]
pub(crate) struct Pauses {
    /// When the last pause ends, or 0 once that has been noticed.
    pub(super) last_end: AtomicU64,
    pub(super) map: OnceLock<Arc<ExpiringMap>>,
}

pub(crate) struct Pause {
    pub(crate) left: u64,
    /// Whether a backend elsewhere has it too.
    pub(crate) is_copy: bool,
}

impl Pauses {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.last_end.load(Relaxed) == 0
    }

    #[inline]
    pub(crate) fn get(&self, digest: u64, clock: &Clock) -> Option<Pause> {
        if self.is_empty() { None } else { self.look_up(digest, clock) }
    }

    #[inline(never)]
    fn look_up(&self, digest: u64, clock: &Clock) -> Option<Pause> {
        let now = clock.now_ns();
        let _ = self.last_end.fetch_update(Relaxed, Relaxed, |end| (end <= now).then_some(0));
        let pause = self.map.get()?.get(digest, now)?;
        Some(Pause { left: pause.expires - now, is_copy: pause.count == 1 })
    }

    pub(crate) fn end(&self, digest: u64) {
        self.map.get().inspect(|map| map.remove(digest));
    }

    pub(super) fn bytes(&self) -> usize {
        self.map.get().map_or(0, |map| map.bytes())
    }
}

impl Store {
    pub(super) fn pause_map(&self) -> &ExpiringMap {
        let max_keys = || self.bounds.lock().max_keys.min(crate::DEFAULT_MAX_KEYS);
        self.pauses.map.get_or_init(|| {
            ExpiringMap::new(max_keys(), OnFull::Evict, self.table.memory.budget(), &self.clock)
        })
    }

    pub(crate) fn pause(&self, digest: u64, length: u64, is_copy: bool) {
        let now = self.clock.now_ns();
        let ends = now + length.min(LONGEST);
        self.pause_map().update(digest, now, |old| {
            let is_longest = old.is_none_or(|old| old.expires <= ends);
            is_longest.then_some(Expiring { expires: ends, value: ends, count: is_copy.into() })
        });
        self.pauses.last_end.fetch_max(ends, Relaxed);
    }

    /// The nanoseconds left of a key's pause.
    #[inline]
    pub(crate) fn paused_for(&self, digest: u64) -> Option<u64> {
        self.pauses.get(digest, &self.clock).map(|pause| pause.left)
    }
}
