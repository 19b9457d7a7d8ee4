//! What outlives every reload: the clock, the memory budget, counts and events.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use floodweir::backend::{Saved, Secret};
use floodweir::{Clock, Counter, MemoryBudget, TopKeys};

use crate::events::Events;
use crate::key::Mask;
use crate::proxies::Forwarders;
use crate::{Event, Options};

/// The part of a state file that has the mask's secret. No rule's name is like it.
pub(crate) const MASK_PART: &str = "mask";

pub(crate) struct Runtime {
    pub clock: Clock,
    pub budget: MemoryBudget,
    pub secret: Secret,
    pub quiet: bool,
    pub is_simulated: bool,
    pub allowed: Counter,
    pub blocked: Counter,
    pub offenders: TopKeys,
    pub events: Arc<Events>,
    pub mask: Mask,
    pub forwarders: Forwarders,
    pub state_errors: AtomicU64,
    sleepers: AtomicI64,
    unrecorded: Counter,
    unrecorded_reported: AtomicU64,
    last_warning: AtomicU64,
}

impl Runtime {
    pub fn new(options: &Options, max_memory: usize, saved: Option<&Saved>) -> Self {
        let mask = saved.and_then(|saved| saved.part(MASK_PART).blocks().next()?.try_into().ok());
        Self {
            clock: options.clock.clone(),
            budget: MemoryBudget::new(max_memory),
            secret: saved.map(Saved::secret).unwrap_or_default(),
            quiet: options.quiet,
            is_simulated: options.is_simulated,
            allowed: Counter::new(),
            blocked: Counter::new(),
            offenders: TopKeys::new(options.clock.clone()),
            events: Arc::default(),
            mask: mask.map_or_else(Mask::random, Mask),
            state_errors: 0.into(),
            forwarders: Forwarders::default(),
            sleepers: AtomicI64::new(0),
            unrecorded: Counter::new(),
            unrecorded_reported: AtomicU64::new(0),
            last_warning: AtomicU64::new(u64::MAX),
        }
    }

    #[inline]
    pub fn count_request(&self, allowed: bool) {
        if allowed { &self.allowed } else { &self.blocked }.add(1);
    }

    pub fn count_sleepers(&self, change: i64) {
        if change != 0 {
            self.sleepers.fetch_add(change, Relaxed);
        }
    }

    pub fn sleepers(&self) -> u64 {
        self.sleepers.load(Relaxed).max(0) as u64
    }

    /// For a record that is made, returns how many were not since the last.
    pub fn note_record(&self, made: bool) -> Option<u64> {
        if !made {
            self.unrecorded.add(1);
            return None;
        }
        let total = self.unrecorded.get();
        Some(total.saturating_sub(self.unrecorded_reported.fetch_max(total, Relaxed)))
    }

    /// Warns of something that each request may meet again, at most once a second.
    pub fn warn(&self, message: impl FnOnce() -> String) {
        let second = self.clock.now().as_secs();
        if self.last_warning.swap(second, Relaxed) != second {
            self.events.emit(Event::Warning { message: message() });
        }
    }
}
