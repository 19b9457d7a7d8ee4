//! The fixed window: a call passes if it and the current count fit in the amount.

use super::window::Window;
use super::{Meter, Packed, Rule, times};
use crate::Receipt;

pub(crate) struct FixedWindow<'r>(Window<'r>);

impl<'r> FixedWindow<'r> {
    #[inline(always)]
    pub(crate) fn open(rule: &'r Rule, state: u128, now: u64) -> Self {
        Self(Window::open(rule, state, now))
    }

    #[inline(always)]
    pub(crate) fn rank(&self) -> u64 {
        self.0.current
    }

    #[inline(always)]
    fn time_until_count(&self, count: u64) -> u64 {
        self.0.time_until(self.0.windows_until(count))
    }
}

impl Meter for FixedWindow<'_> {
    #[inline(always)]
    fn wait(&self, cost: u64) -> u64 {
        self.time_until_count(self.0.rule.share() - self.0.rule.need(cost) as u64)
    }

    #[inline(always)]
    fn charge(&mut self, cost: u64) {
        self.0.add(times(cost, self.0.rule.step));
    }

    fn refund(&mut self, receipt: &Receipt, cost: u64) {
        self.0.refund(receipt, cost);
    }

    fn restore(&mut self, remaining: u64, reset_after: u64) {
        let debt = if remaining == 0 { self.0.windows_beyond(reset_after) } else { 0 };
        self.0.set(0, self.0.rule.used_of_share(remaining), debt);
    }

    #[inline(always)]
    fn remaining(&self) -> u64 {
        self.0.rule.left_of_share(self.0.current)
    }

    #[inline(always)]
    fn reset_after(&self) -> u64 {
        self.time_until_count(0)
    }

    fn used(&self) -> (u64, u64) {
        self.0.used()
    }
}

impl Packed for FixedWindow<'_> {
    #[inline(always)]
    fn state(&self) -> u128 {
        self.0.state()
    }
}
