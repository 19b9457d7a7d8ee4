//! The sliding log: each charge counts for exactly one period.
//!
//! Entries hold running totals, so that no question needs a sum. The state that goes in the key table
//! is only a summary, for reuse and eviction: when the log will be empty, and what it holds.

use std::collections::VecDeque;

use super::{MAX_DEBT, Meter, Rule, div_up, saturate, times};
use crate::Receipt;

#[derive(Clone, Copy)]
struct Entry {
    at: u64,
    /// All that has been charged up to and including this entry, wrapping.
    total: u64,
}

/// One key's charges, oldest first. It never grows by itself: see [`SlidingLog::charge`].
#[derive(Default)]
pub(crate) struct Log {
    entries: VecDeque<Entry>,
    /// The total of the last entry that expired.
    expired: u64,
    /// When entries last expired, so that an earlier clock reading cannot take their place early.
    trimmed_at: u64,
}

impl Log {
    pub(crate) const ENTRY_BYTES: usize = size_of::<Entry>();

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn capacity(&self) -> usize {
        self.entries.capacity()
    }

    pub(crate) fn set_capacity(&mut self, entries: usize) {
        self.entries.shrink_to(entries);
        self.entries.reserve_exact(entries.saturating_sub(self.len()));
    }

    /// Drops the entries that no longer count.
    #[inline]
    pub(crate) fn trim(&mut self, period: u64, now: u64) {
        let count = self.leading(|entry| entry.at + period <= now);
        if count > 0 {
            (self.expired, self.trimmed_at) = (self.entries[count - 1].total, now);
            self.entries.drain(..count);
        }
    }

    /// How many entries at the front meet `test`. It is nearly always none or one.
    #[inline]
    fn leading(&self, test: impl Fn(&Entry) -> bool) -> usize {
        (0..2)
            .find(|&index| !self.entries.get(index).is_some_and(&test))
            .unwrap_or_else(|| self.entries.partition_point(test))
    }

    #[inline]
    fn total(&self) -> u64 {
        self.entries.back().map_or(self.expired, |entry| entry.total)
    }

    #[inline]
    fn used(&self) -> u64 {
        self.total().wrapping_sub(self.expired)
    }
}

pub(crate) struct SlidingLog<'a> {
    rule: &'a Rule,
    log: &'a mut Log,
    now: u64,
}

impl<'a> SlidingLog<'a> {
    /// Opens a log that has been trimmed at `now`.
    #[inline]
    pub(crate) fn open(rule: &'a Rule, log: &'a mut Log, now: u64) -> Self {
        Self { rule, log, now }
    }

    /// The time until a stored log is empty, from its summary.
    pub(crate) fn recovers_in(state: u128, now: u64) -> u64 {
        ((state >> 32) as u64).saturating_sub(now)
    }

    /// Ranks a stored log by what it held when it was last called, and then by how lately that was.
    pub(crate) fn rank(state: u128, now: u64) -> u64 {
        match Self::recovers_in(state, now) {
            0 => 0,
            left => u64::from(state as u32) << 32 | (left >> 24).min(u32::MAX.into()),
        }
    }

    #[inline]
    fn time_until_gone(&self, entry: Option<&Entry>) -> u64 {
        entry.map_or(0, |entry| (entry.at + self.rule.period).saturating_sub(self.now))
    }

    #[inline]
    fn append(&mut self, at: u64, units: u64) {
        let full = self.log.len() == self.log.capacity();
        let total = self.log.total().wrapping_add(units);
        match self.log.entries.back_mut() {
            Some(last) if last.at >= at || full => *last = Entry { at: at.max(last.at), total },
            _ => self.log.entries.push_back(Entry { at, total }),
        }
    }
}

impl Meter for SlidingLog<'_> {
    #[inline]
    fn wait(&self, cost: u64) -> u64 {
        let excess =
            (self.log.used() + self.rule.need(cost) as u64).saturating_sub(self.rule.share());
        if excess == 0 {
            return 0;
        }
        let too_few = self.log.leading(|entry| entry.total.wrapping_sub(self.log.expired) < excess);
        self.time_until_gone(self.log.entries.get(too_few))
    }

    /// A log with no spare capacity folds the charge into its newest entry, which then counts for
    /// longer than it should: short of memory, it errs toward refusing.
    #[inline]
    fn charge(&mut self, cost: u64) {
        let (share, used) = (self.rule.share(), self.log.used());
        let units = saturate(times(cost, self.rule.step));
        let mut at = self.now.max(self.log.trimmed_at);
        if units > share.saturating_sub(used) {
            // An overdraft keeps its place for as long as the limit needs to pay it off.
            let excess = units - share.saturating_sub(used);
            let newest = self.log.entries.back().map_or(at, |entry| entry.at.max(at));
            let payoff = div_up(times(excess, self.rule.period), share);
            at = newest.saturating_add(payoff).min(self.now + MAX_DEBT);
        }
        self.append(at, units.min(self.rule.capacity));
    }

    fn refund(&mut self, receipt: &Receipt, cost: u64) {
        let at = receipt.recovers_at.saturating_sub(self.rule.period);
        let log = &mut *self.log;
        let Ok(index) = log.entries.binary_search_by_key(&at, |entry| entry.at) else { return };
        let before = index.checked_sub(1).map_or(log.expired, |i| log.entries[i].total);
        let held = log.entries[index].total.wrapping_sub(before);
        let units = saturate(times(cost, receipt.step.min(self.rule.step))).min(held);
        for entry in log.entries.range_mut(index..) {
            entry.total = entry.total.wrapping_sub(units);
        }
        if units == held {
            log.entries.remove(index);
        }
    }

    fn restore(&mut self, remaining: u64, reset_after: u64) {
        self.log.entries.clear();
        let used = self.rule.used_of_share(remaining);
        if used > 0 && reset_after > 0 {
            // The figures do not say when each charge ends, so all last as long as the newest.
            let at = (self.now + reset_after.min(MAX_DEBT)).saturating_sub(self.rule.period);
            self.append(at, used);
        }
    }

    #[inline]
    fn remaining(&self) -> u64 {
        self.rule.left_of_share(self.log.used())
    }

    #[inline]
    fn reset_after(&self) -> u64 {
        self.time_until_gone(self.log.entries.back())
    }

    fn used(&self) -> (u64, u64) {
        (self.log.used().div_ceil(self.rule.step), 0)
    }

    #[inline]
    fn state(&self) -> u128 {
        let used = self.log.used().min(u32::MAX.into());
        u128::from(self.now + self.reset_after()) << 32 | u128::from(used)
    }
}
