//! The sliding-window counter: the previous count weighs in by the part of this window that is left.
//!
//! Costs are whole numbers, so rounding that weight up gives the same answers as not rounding it.

use super::window::Window;
use super::{MAX_DEBT, Meter, Packed, Rule, div_down, div_up, rank, times};
use crate::Receipt;

pub(crate) struct SlidingCounter<'r>(Window<'r>);

impl<'r> SlidingCounter<'r> {
    #[inline(always)]
    pub(crate) fn open(rule: &'r Rule, state: u128, now: u64) -> Self {
        Self(Window::open(rule, state, now))
    }

    #[inline(always)]
    pub(crate) fn rank(&self) -> u64 {
        let period = self.0.rule.period;
        rank(self.overlap() + times(self.0.current, period), times(self.0.rule.capacity, period))
    }

    /// The weight of the previous count, times the period.
    #[inline(always)]
    fn overlap(&self) -> u128 {
        times(self.0.previous, self.0.left.min(self.0.rule.period))
    }

    #[inline(always)]
    fn weight(&self) -> u64 {
        div_up(self.overlap(), self.0.rule.period)
    }

    /// The time until the two counts weigh no more than `count`, which they now exceed.
    #[inline]
    fn time_until_count(&self, count: u64) -> u64 {
        let then = self.0.later(self.0.windows_until(count));
        let period = self.0.rule.period;
        // The most of that window that may be left for its previous count to fit.
        let spare = times(count - then.current, period);
        let left = div_down(spare, then.previous.max(1)).min(period);
        (then.left - left).min(MAX_DEBT)
    }
}

impl Meter for SlidingCounter<'_> {
    #[inline(always)]
    fn wait(&self, cost: u64) -> u64 {
        let count = self.0.rule.share() - self.0.rule.need(cost) as u64;
        if self.weight() + self.0.current <= count { 0 } else { self.time_until_count(count) }
    }

    #[inline(always)]
    fn charge(&mut self, cost: u64) {
        self.0.add(times(cost, self.0.rule.step));
    }

    fn refund(&mut self, receipt: &Receipt, cost: u64) {
        self.0.refund(receipt, cost);
    }

    fn restore(&mut self, remaining: u64, reset_after: u64) {
        let (used, period) = (self.0.rule.used_of_share(remaining), self.0.rule.period);
        match self.0.windows_beyond(reset_after) {
            0 => self.0.set(div_down(times(used, period), self.0.left.min(period)), 0, 0),
            // The figures do not tell the two counts apart, and the current one lasts longer.
            windows => self.0.set(0, used, if remaining == 0 { windows - 1 } else { 0 }),
        }
    }

    #[inline(always)]
    fn remaining(&self) -> u64 {
        self.0.rule.left_of_share(self.weight() + self.0.current)
    }

    #[inline(always)]
    fn reset_after(&self) -> u64 {
        if self.0.previous == 0 && self.0.current == 0 {
            return 0;
        }
        self.0.time_until(self.0.windows_until(0) + 1)
    }

    fn used(&self) -> (u64, u64) {
        let (used, debt) = self.0.used();
        (used + self.weight().div_ceil(self.0.rule.step), debt)
    }
}

impl Packed for SlidingCounter<'_> {
    #[inline(always)]
    fn state(&self) -> u128 {
        self.0.state()
    }
}
