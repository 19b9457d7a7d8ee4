//! The sliding-window counter: the previous count weighs in by the part of this window that is left.
//!
//! Costs are whole numbers, so rounding that weight up gives the same answers as not rounding it.

use super::window::{Counts, Window};
use super::{MAX_DEBT, Meter, Packed, Params, div_down, div_up, rank, saturate, times};
use crate::{Algorithm, Receipt};

pub(crate) struct SlidingCounter<'r>(Window<'r>);

impl<'r> SlidingCounter<'r> {
    #[inline(always)]
    pub(crate) fn open(params: &'r Params, state: u128, now: u64) -> Self {
        Self(Window::open(params, Counts::unpack(state, Algorithm::SlidingCounter), now))
    }

    #[inline]
    pub(crate) fn rank(&self) -> u64 {
        let period = self.0.params.period;
        rank(
            self.overlap() + times(self.0.counts.current, period),
            times(self.0.params.share(), period),
        )
    }

    /// The same counts under another amount for the same period.
    pub(crate) fn convert(&self, to: &'r Params, now: u64) -> Self {
        let (mut window, (used, debt)) = (Window::open(to, Counts::default(), now), self.0.used());
        window.counts.previous = self.0.counts.previous;
        window.set_used(used, debt);
        Self(window)
    }

    /// The weight of the previous count, times the period.
    #[inline]
    fn overlap(&self) -> u128 {
        times(self.0.counts.previous, self.0.left.min(self.0.params.period))
    }

    #[inline(always)]
    fn weight(&self) -> u64 {
        div_up(self.overlap(), self.0.params.period.max(1))
    }

    /// The time until the two counts weigh no more than `count`.
    #[inline(always)]
    fn time_until_count(&self, count: u64) -> u64 {
        let (period, current) = (self.0.params.period, self.0.counts.current);
        if current <= count && self.overlap() <= times(count - current, period) {
            return 0;
        }
        let then = self.0.later(self.0.windows_until(count));
        // The most of that window that may be left for its previous count to fit.
        let spare = times(count - then.counts.current, period);
        let left = div_down(spare, then.counts.previous.max(1)).min(period);
        (then.left - left).min(MAX_DEBT)
    }
}

impl Meter for SlidingCounter<'_> {
    #[inline(always)]
    fn wait(&self, cost: u64) -> u64 {
        self.time_until_count(self.0.params.share() - self.0.params.need(cost) as u64)
    }

    fn time_until_used(&self, used: u64) -> u64 {
        self.time_until_count(used.saturating_mul(self.0.params.step))
    }

    /// The windows that the call skips count as full, and so weigh more on the one that it gets.
    #[inline(always)]
    fn turn(&self, cost: u64, wait: u64) -> Option<u64> {
        let mut filled = Self(self.0);
        filled.0.join_queue(cost, 0);
        Some(filled.wait(cost).max(wait))
    }

    #[inline(always)]
    fn charge_turn(&mut self, need: u64, cost: u64, _turn: u64) {
        self.0.join_queue(need, cost);
    }

    #[inline]
    fn charge(&mut self, cost: u64) {
        self.0.add(times(cost, self.0.params.step));
    }

    fn refund(&mut self, receipt: &Receipt, cost: u64) {
        let Window { params, counts, .. } = self.0;
        let units = saturate(times(cost, receipt.step.min(params.step)));
        let charged_to = (receipt.recovers_at / params.period).saturating_sub(2);
        let last = counts.number + self.0.windows_until(0).saturating_sub(1);
        if charged_to + 1 == counts.number {
            self.0.counts.previous = counts.previous.saturating_sub(units);
        // Room that is freed ahead of a queue would be handed out behind it, in a window that is full.
        } else if charged_to >= if counts.queued { last } else { counts.number } {
            self.0.take_off(units);
        }
    }

    fn take_back(&mut self, cost: u64) {
        self.0.take_back(cost);
    }

    fn set_used(&mut self, used: u64, debt: u64) {
        self.0.set_used(used, debt);
    }

    fn restore(&mut self, remaining: u64, reset_after: u64) {
        let (used, period) = (self.0.params.used_of_share(remaining), self.0.params.period);
        match self.0.windows_beyond(reset_after) {
            0 => self.0.set(div_down(times(used, period), self.0.left.min(period)), 0, 0),
            // The figures do not tell the two counts apart, and the current one lasts longer.
            windows => self.0.set(0, used, if remaining == 0 { windows - 1 } else { 0 }),
        }
    }

    #[inline(always)]
    fn remaining(&self) -> u64 {
        self.0.params.left_of_share(self.weight() + self.0.counts.current)
    }

    #[inline(always)]
    fn reset_after(&self) -> u64 {
        if self.0.counts.previous == 0 && self.0.counts.current == 0 {
            return 0;
        }
        self.0.time_until(self.0.windows_until(0) + 1)
    }

    fn used(&self) -> (u64, u64) {
        let (used, debt) = self.0.used();
        (used + self.weight().div_ceil(self.0.params.step), debt)
    }
}

impl Packed for SlidingCounter<'_> {
    #[inline]
    fn state(&self) -> u128 {
        self.0.counts.pack()
    }
}
