//! GCRA, which serves the token bucket and the leaky bucket.
//!
//! The state is the tick at which the key will owe nothing. Its distance from now is the debt, and
//! a call passes if the debt and its own steps fit in the room.

use super::{MAX_DEBT, Meter, Packed, Params, div_down, div_up, rank, times};
use crate::Receipt;

pub(crate) struct Bucket<'r> {
    params: &'r Params,
    now: u128,
    debt: u128,
}

impl<'r> Bucket<'r> {
    #[inline]
    pub(crate) fn open(params: &'r Params, state: u128, now: u64) -> Self {
        let now = times(now, params.ticks_per_ns);
        Self { params, now, debt: state.saturating_sub(now) }
    }

    #[inline]
    pub(crate) fn rank(&self) -> u64 {
        rank(self.debt, self.params.room)
    }

    /// The same usage under another bucket, where a part of a token is kept to the microsecond. With
    /// `forgive`, what no longer fits is dropped, unless it was an overdraft already.
    pub(crate) fn convert(&self, to: &'r Params, now: u64, forgive: bool) -> Self {
        let (step, microsecond) = (u128::from(self.params.step), times(1000, to.ticks_per_ns));
        let rescale = |ticks: u128| {
            let part = ticks % step * u128::from(to.step) / step;
            (ticks / step).saturating_mul(to.step.into()).saturating_add(part - part % microsecond)
        };
        let within = self.debt.min(self.params.room);
        let kept = if forgive { rescale(within).min(to.room) } else { rescale(within) };
        let mut bucket = Self::open(to, 0, now);
        bucket.owe(kept.saturating_add(rescale(self.debt - within)));
        bucket
    }

    #[inline]
    fn owe(&mut self, debt: u128) {
        self.debt = debt;
        if debt > self.params.room {
            self.debt = debt.min(times(MAX_DEBT, self.params.ticks_per_ns));
        }
    }
}

impl Meter for Bucket<'_> {
    #[inline(always)]
    fn wait(&self, cost: u64) -> u64 {
        let wanted = self.debt + self.params.need(cost);
        if wanted <= self.params.room {
            return 0;
        }
        // The `max` changes nothing, but lets the compiler drop the division if it goes unread.
        div_up(wanted - self.params.room, self.params.ticks_per_ns).max(1)
    }

    fn time_until_used(&self, used: u64) -> u64 {
        div_up(self.debt.saturating_sub(times(used, self.params.step)), self.params.ticks_per_ns)
    }

    #[inline]
    fn charge(&mut self, cost: u64) {
        self.owe(self.debt.saturating_add(times(cost, self.params.step)));
    }

    fn refund(&mut self, receipt: &Receipt, cost: u64) {
        // What has drained since is back in the bucket already, and may have been spent again.
        let undrained =
            times(receipt.recovers_at, self.params.ticks_per_ns).saturating_sub(self.now);
        let charged = times(cost, receipt.step.min(self.params.step));
        self.debt = self.debt.saturating_sub(charged.min(undrained));
    }

    fn take_back(&mut self, cost: u64) {
        self.debt = self.debt.saturating_sub(times(cost, self.params.step));
    }

    fn set_used(&mut self, used: u64, debt: u64) {
        self.charge(used.saturating_add(debt));
    }

    fn restore(&mut self, remaining: u64, reset_after: u64) {
        let whole_step = self.params.room / u128::from(self.params.capacity);
        let least = match self.params.capacity.saturating_sub(remaining) {
            0 => 0,
            used => u128::from(used - 1) * whole_step + 1,
        };
        self.owe(times(reset_after, self.params.ticks_per_ns).max(least));
    }

    #[inline(always)]
    fn remaining(&self) -> u64 {
        div_down(self.params.room.saturating_sub(self.debt), self.params.step)
    }

    #[inline(always)]
    fn reset_after(&self) -> u64 {
        div_up(self.debt, self.params.ticks_per_ns)
    }

    fn used(&self) -> (u64, u64) {
        let within = self.debt.min(self.params.room);
        (div_up(within, self.params.step), div_down(self.debt - within, self.params.step))
    }
}

impl Packed for Bucket<'_> {
    #[inline]
    fn state(&self) -> u128 {
        self.now + self.debt
    }
}
