//! GCRA, which serves the token bucket and the leaky bucket.
//!
//! The state is the tick at which the key will owe nothing. Its distance from now is the debt, and
//! a call passes if the debt and its own steps fit in the room.

use super::{MAX_DEBT, Meter, Packed, Rule, div_down, div_up, rank, times};
use crate::Receipt;

pub(crate) struct Bucket<'r> {
    rule: &'r Rule,
    now: u128,
    debt: u128,
}

impl<'r> Bucket<'r> {
    #[inline(always)]
    pub(crate) fn open(rule: &'r Rule, state: u128, now: u64) -> Self {
        let now = times(now, rule.ticks_per_ns);
        Self { rule, now, debt: state.saturating_sub(now) }
    }

    #[inline(always)]
    pub(crate) fn rank(&self) -> u64 {
        rank(self.debt, self.rule.room)
    }

    /// The same use, fractions included, under another limit. What no longer fits is forgiven,
    /// unless it was an overdraft already.
    pub(crate) fn convert(&self, to: &'r Rule, now: u64) -> Self {
        let rescale = |ticks: u128| {
            let (whole, part) =
                (ticks / u128::from(self.rule.step), ticks % u128::from(self.rule.step));
            let part = div_up(part * u128::from(to.step), self.rule.step);
            whole.saturating_mul(to.step.into()).saturating_add(part.into())
        };
        let within = self.debt.min(self.rule.room);
        let mut bucket = Self::open(to, 0, now);
        bucket.owe(rescale(within).min(to.room).saturating_add(rescale(self.debt - within)));
        bucket
    }

    #[inline(always)]
    fn owe(&mut self, debt: u128) {
        self.debt = debt;
        if debt > self.rule.room {
            self.debt = debt.min(times(MAX_DEBT, self.rule.ticks_per_ns));
        }
    }
}

impl Meter for Bucket<'_> {
    #[inline(always)]
    fn wait(&self, cost: u64) -> u64 {
        let wanted = self.debt + self.rule.need(cost);
        if wanted <= self.rule.room {
            return 0;
        }
        // The `max` changes nothing, but lets the compiler drop the division if it goes unread.
        div_up(wanted - self.rule.room, self.rule.ticks_per_ns).max(1)
    }

    #[inline(always)]
    fn charge(&mut self, cost: u64) {
        self.owe(self.debt.saturating_add(times(cost, self.rule.step)));
    }

    fn refund(&mut self, receipt: &Receipt, cost: u64) {
        // What has drained since is back in the bucket already, and may have been spent again.
        let undrained = times(receipt.recovers_at, self.rule.ticks_per_ns).saturating_sub(self.now);
        let charged = times(cost, receipt.step.min(self.rule.step));
        self.debt = self.debt.saturating_sub(charged.min(undrained));
    }

    fn restore(&mut self, remaining: u64, reset_after: u64) {
        let whole_step = self.rule.room / u128::from(self.rule.capacity);
        let least = match self.rule.capacity.saturating_sub(remaining) {
            0 => 0,
            used => u128::from(used - 1) * whole_step + 1,
        };
        self.owe(times(reset_after, self.rule.ticks_per_ns).max(least));
    }

    #[inline(always)]
    fn remaining(&self) -> u64 {
        div_down(self.rule.room.saturating_sub(self.debt), self.rule.step)
    }

    #[inline(always)]
    fn reset_after(&self) -> u64 {
        div_up(self.debt, self.rule.ticks_per_ns)
    }

    fn used(&self) -> (u64, u64) {
        let within = self.debt.min(self.rule.room);
        (div_up(within, self.rule.step), div_down(self.debt - within, self.rule.step))
    }
}

impl Packed for Bucket<'_> {
    #[inline(always)]
    fn state(&self) -> u128 {
        self.now + self.debt
    }
}
