//! The sliding log: each charge counts for exactly one period.
//!
//! Entries hold running totals, so that no question needs a sum. The log repeats the figures of its
//! two ends, so that the usual call reads no entry at all.

use std::collections::VecDeque;

use super::{MAX_DEBT, Meter, Rule, div_up, saturate, times};
use crate::Receipt;

/// The most units that a log holds, overdrafts included, which keeps totals from lapping.
const MAX_HELD: u64 = 1 << 31;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Entry {
    at: u64,
    /// All that has been charged up to and including this entry, wrapping.
    total: u32,
}

/// One key's charges, oldest first. It never grows by itself: see [`SlidingLog::charge`].
#[derive(Default)]
pub(crate) struct Log {
    entries: VecDeque<Entry>,
    /// The totals of the last entry that expired, and of the newest.
    expired: u32,
    total: u32,
    /// The times of the first and last entries, if there are any.
    oldest: u64,
    newest: u64,
    /// When entries last expired, so that an earlier clock reading cannot take their place early.
    trimmed_at: u64,
}

impl Log {
    pub(crate) const ENTRY_BYTES: usize = size_of::<Entry>();

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    pub(crate) fn capacity(&self) -> usize {
        self.entries.capacity()
    }

    pub(crate) fn set_capacity(&mut self, entries: usize) {
        self.entries.shrink_to(entries);
        self.entries.reserve_exact(entries.saturating_sub(self.len()));
    }

    /// The units that count, as of the last trim.
    #[inline(always)]
    pub(crate) fn held(&self) -> u64 {
        self.total.wrapping_sub(self.expired).into()
    }

    /// When the last entry stops counting.
    #[inline(always)]
    pub(crate) fn empty_at(&self, period: u64) -> u64 {
        if self.entries.is_empty() { 0 } else { self.newest + period }
    }

    /// Drops the entries that no longer count.
    #[inline(always)]
    pub(crate) fn trim(&mut self, period: u64, now: u64) {
        if self.oldest + period > now || self.entries.is_empty() {
            return;
        }
        let count = self.leading(|entry| entry.at + period <= now);
        (self.expired, self.trimmed_at) = (self.entries[count - 1].total, now);
        if count == 1 {
            self.entries.pop_front();
        } else {
            self.entries.drain(..count);
        }
        self.oldest = self.entries.front().map_or(0, |entry| entry.at);
    }

    /// How many entries at the front meet `test`. It is nearly always very few, so the search
    /// starts there.
    #[inline(always)]
    fn leading(&self, test: impl Fn(&Entry) -> bool) -> usize {
        const NEAR: usize = 8;
        match self.entries.iter().take(NEAR).take_while(|entry| test(entry)).count() {
            NEAR => self.entries.partition_point(test),
            count => count,
        }
    }

    #[inline(always)]
    fn append(&mut self, at: u64, units: u64) {
        self.total = self.total.wrapping_add(units.min(MAX_HELD - self.held()) as u32);
        let first = self.entries.is_empty();
        if !first && (self.newest >= at || self.len() == self.capacity()) {
            self.entries.pop_back();
        }
        self.newest = if first { at } else { self.newest.max(at) };
        if self.entries.is_empty() {
            self.oldest = self.newest;
        }
        self.entries.push_back(Entry { at: self.newest, total: self.total });
    }

    /// Takes up to `units` off the entry at this time, if it is still there.
    fn take_off(&mut self, at: u64, units: u64) {
        let Ok(index) = self.entries.binary_search_by_key(&at, |entry| entry.at) else { return };
        let before = index.checked_sub(1).map_or(self.expired, |i| self.entries[i].total);
        let held = self.entries[index].total.wrapping_sub(before);
        let units = units.min(held.into()) as u32;
        self.total = self.total.wrapping_sub(units);
        for entry in self.entries.range_mut(index..) {
            entry.total = entry.total.wrapping_sub(units);
        }
        if units == held {
            self.entries.remove(index);
            self.oldest = self.entries.front().map_or(0, |entry| entry.at);
            self.newest = self.entries.back().map_or(0, |entry| entry.at);
        }
    }
}

pub(crate) struct SlidingLog<'a> {
    rule: &'a Rule,
    log: &'a mut Log,
    now: u64,
}

impl<'a> SlidingLog<'a> {
    /// Opens a log that has been trimmed at `now`.
    #[inline(always)]
    pub(crate) fn open(rule: &'a Rule, log: &'a mut Log, now: u64) -> Self {
        Self { rule, log, now }
    }
}

impl Meter for SlidingLog<'_> {
    #[inline(always)]
    fn wait(&self, cost: u64) -> u64 {
        let log = &*self.log;
        let last_to_go =
            match (log.held() + self.rule.need(cost) as u64).saturating_sub(self.rule.share()) {
                0 => return 0,
                1 => log.oldest,
                excess => {
                    let too_few =
                        |entry: &Entry| u64::from(entry.total.wrapping_sub(log.expired)) < excess;
                    log.entries[log.leading(too_few)].at
                }
            };
        last_to_go + self.rule.period - self.now
    }

    /// A log with no spare capacity folds the charge into its newest entry, which then counts for
    /// longer than it should: short of memory, it errs toward refusing.
    #[inline(always)]
    fn charge(&mut self, cost: u64) {
        let units = saturate(times(cost, self.rule.step));
        let mut at = self.now.max(self.log.trimmed_at);
        if units > self.remaining() {
            // An overdraft keeps its place for as long as the limit needs to pay it off.
            let payoff =
                div_up(times(units - self.remaining(), self.rule.period), self.rule.share());
            let newest = self.log.empty_at(0).max(at);
            at = newest.saturating_add(payoff).min(self.now + MAX_DEBT);
        }
        self.log.append(at, units.min(self.rule.capacity));
    }

    fn refund(&mut self, receipt: &Receipt, cost: u64) {
        let units = saturate(times(cost, receipt.step.min(self.rule.step)));
        self.log.take_off(receipt.recovers_at.saturating_sub(self.rule.period), units);
    }

    fn restore(&mut self, remaining: u64, reset_after: u64) {
        self.log.entries.clear();
        self.log.expired = self.log.total;
        let used = self.rule.used_of_share(remaining);
        if used > 0 && reset_after > 0 {
            // The figures do not say when each charge ends, so all last as long as the newest.
            let at = (self.now + reset_after.min(MAX_DEBT)).saturating_sub(self.rule.period);
            self.log.append(at, used);
        }
    }

    #[inline(always)]
    fn remaining(&self) -> u64 {
        self.rule.left_of_share(self.log.held())
    }

    #[inline(always)]
    fn reset_after(&self) -> u64 {
        self.log.empty_at(self.rule.period).saturating_sub(self.now)
    }

    fn used(&self) -> (u64, u64) {
        (self.log.held().div_ceil(self.rule.step), 0)
    }
}
