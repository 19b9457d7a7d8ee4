//! The sliding log: each charge counts for exactly one period.

use super::{Log, MAX_DEBT, Meter, Params, div_down, div_up, rank, saturate, times};
use crate::Receipt;

pub(crate) struct SlidingLog<'a> {
    params: &'a Params,
    pub(crate) log: Log<'a>,
    now: u64,
}

impl<'a> SlidingLog<'a> {
    /// Opens a log, and drops the entries that no longer count.
    #[inline]
    pub(crate) fn open(params: &'a Params, block: &'a mut [u32], now: u64) -> Self {
        let mut log = Log::new(block);
        log.trim(params.period, now);
        Self { params, log, now }
    }

    pub(crate) fn rank(&self) -> u64 {
        rank(self.log.held().into(), self.params.room)
    }

    #[inline]
    fn time_until_held(&self, units: u64) -> u64 {
        match self.log.held().saturating_sub(units) {
            0 => 0,
            excess => self.log.time_of_unit(excess) + self.params.period - self.now,
        }
    }

    #[inline]
    fn units(&self, cost: u64) -> u64 {
        saturate(times(cost, self.params.step))
    }
}

impl Meter for SlidingLog<'_> {
    #[inline(always)]
    fn wait(&self, cost: u64) -> u64 {
        self.time_until_held(self.params.share() - self.params.need(cost) as u64)
    }

    fn time_until_used(&self, used: u64) -> u64 {
        self.time_until_held(self.units(used))
    }

    fn turn(&self, _cost: u64, wait: u64) -> Option<u64> {
        Some(wait.max(self.log.newest().saturating_sub(self.now)))
    }

    fn charge_turn(&mut self, _need: u64, cost: u64, turn: u64) {
        self.log.append(self.now + turn.min(MAX_DEBT), self.units(cost).min(self.params.capacity));
    }

    #[inline(always)]
    fn charge(&mut self, cost: u64) {
        let (units, mut at) = (self.units(cost), self.now.max(self.log.trimmed_at()));
        if units > self.remaining() {
            // An overdraft keeps its place for as long as the limit needs to pay it off.
            let excess = times(units - self.remaining(), self.params.period);
            let payoff = div_up(excess, self.params.share());
            at = self.log.newest().max(at).saturating_add(payoff).min(self.now + MAX_DEBT);
        }
        self.log.append(at, units.min(self.params.capacity));
    }

    fn refund(&mut self, receipt: &Receipt, cost: u64) {
        let units = saturate(times(cost, receipt.step.min(self.params.step)));
        self.log.take_off(receipt.recovers_at.saturating_sub(self.params.period), units);
    }

    fn take_back(&mut self, cost: u64) {
        let mut units = self.units(cost);
        while units > 0 && self.log.len() > 0 {
            units -= self.log.take_off(self.log.oldest(), units);
        }
    }

    fn set_used(&mut self, used: u64, debt: u64) {
        match (used, debt) {
            (0, 0) => {}
            (_, 0) => self.log.append(self.now, self.units(used)),
            _ => self.charge(used.min(self.params.scaled_capacity()).saturating_add(debt)),
        }
    }

    fn restore(&mut self, remaining: u64, reset_after: u64) {
        self.log.clear();
        let used = self.params.used_of_share(remaining);
        if used > 0 && reset_after > 0 {
            // The figures do not say when each charge ends, so all last as long as the newest.
            let at = (self.now + reset_after.min(MAX_DEBT)).saturating_sub(self.params.period);
            self.log.append(at, used);
        }
    }

    #[inline]
    fn remaining(&self) -> u64 {
        self.params.left_of_share(self.log.held())
    }

    #[inline]
    fn reset_after(&self) -> u64 {
        match self.log.len() {
            0 => 0,
            _ => (self.log.newest() + self.params.period).saturating_sub(self.now),
        }
    }

    fn used(&self) -> (u64, u64) {
        let Params { period, step, .. } = *self.params;
        match div_down(
            times(self.log.newest().saturating_sub(self.now), self.params.share()),
            period,
        ) {
            0 => (self.log.held().div_ceil(step), 0),
            debt => (self.log.held().min(self.params.share()).div_ceil(step), debt / step),
        }
    }
}
