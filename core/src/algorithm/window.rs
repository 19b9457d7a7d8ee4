//! The counts of this window and the one before, which the fixed window and the sliding counter share.
//!
//! The state is the window's number (45 bits), the previous count (40), the current count (42), and
//! whether the current count is an overdraft. Only an overdraft carries into later windows: a count
//! that is above the limit because the limit was lowered does not.

use super::{MAX_DEBT, Rule, saturate, times};
use crate::Receipt;

const MAX_PREVIOUS: u64 = (1 << 40) - 1;
const MAX_CURRENT: u64 = (1 << 42) - 1;

#[derive(Clone, Copy)]
pub(super) struct Window<'r> {
    pub(super) rule: &'r Rule,
    number: u64,
    /// The time until this window ends.
    pub(super) left: u64,
    pub(super) previous: u64,
    pub(super) current: u64,
    overdrawn: bool,
}

impl<'r> Window<'r> {
    #[inline(always)]
    pub(super) fn open(rule: &'r Rule, state: u128, now: u64) -> Self {
        let number = (state >> 83) as u64;
        let stored = Self {
            rule,
            number,
            // A clock reading from before the stored window counts toward that window.
            left: ((number + 1) * rule.period).saturating_sub(now),
            previous: (state >> 43) as u64 & MAX_PREVIOUS,
            current: (state >> 1) as u64 & MAX_CURRENT,
            overdrawn: state & 1 != 0,
        };
        if stored.left > 0 {
            return stored;
        }
        let left = rule.period - now % rule.period;
        Self { left, ..stored.later(now / rule.period - number) }
    }

    #[inline(always)]
    pub(super) fn state(&self) -> u128 {
        u128::from(self.number) << 83
            | u128::from(self.previous) << 43
            | u128::from(self.current) << 1
            | u128::from(self.overdrawn)
    }

    /// The counts `windows` from now, if nothing more is charged.
    #[inline]
    pub(super) fn later(&self, windows: u64) -> Self {
        if windows == 0 {
            return *self;
        }
        let share = self.rule.share();
        let owed_after = |windows: u64| match windows {
            0 => self.current,
            _ if self.overdrawn => self.current.saturating_sub(windows.saturating_mul(share)),
            _ => 0,
        };
        let (previous, current) = (owed_after(windows - 1), owed_after(windows));
        Self {
            rule: self.rule,
            number: self.number + windows,
            left: self.left.saturating_add(windows.saturating_mul(self.rule.period)),
            previous: previous.min(if self.overdrawn { share } else { MAX_PREVIOUS }),
            current,
            overdrawn: current > share,
        }
    }

    /// How many windows must start before the current count is down to `count`.
    #[inline(always)]
    pub(super) fn windows_until(&self, count: u64) -> u64 {
        match self.current.saturating_sub(count) {
            excess if self.overdrawn => excess.div_ceil(self.rule.share()),
            excess => excess.min(1),
        }
    }

    /// The time until `windows` more have started.
    #[inline(always)]
    pub(super) fn time_until(&self, windows: u64) -> u64 {
        match windows {
            0 => 0,
            _ => self
                .left
                .saturating_add((windows - 1).saturating_mul(self.rule.period))
                .min(MAX_DEBT),
        }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, units: u128) {
        self.current = saturate(units.saturating_add(self.current.into())).min(MAX_CURRENT);
        self.overdrawn = self.current > self.rule.share();
    }

    /// Takes `cost` off the window that it was charged to, if that is this one or the one before.
    pub(super) fn refund(&mut self, receipt: &Receipt, cost: u64) {
        let units = saturate(times(cost, receipt.step.min(self.rule.step)));
        match self.number.checked_sub(receipt.charged_at / self.rule.period) {
            Some(0) => self.current = self.current.saturating_sub(units),
            Some(1) => self.previous = self.previous.saturating_sub(units),
            _ => {}
        }
        self.overdrawn &= self.current > self.rule.share();
    }

    /// Sets the counts, with `full_windows` of debt on top of `current`.
    pub(super) fn set(&mut self, previous: u64, current: u64, full_windows: u64) {
        (self.previous, self.current) = (previous.min(MAX_PREVIOUS), current);
        self.add(times(full_windows, self.rule.share()));
    }

    /// How many windows start between the end of this one and `time` from now. Rounding to the
    /// nearest absorbs the difference between two machines' clocks.
    pub(super) fn windows_beyond(&self, time: u64) -> u64 {
        (time + self.rule.period / 2).saturating_sub(self.left) / self.rule.period
    }

    /// The cost in the current count, and the debt beyond it.
    pub(super) fn used(&self) -> (u64, u64) {
        let debt = if self.overdrawn { self.current.saturating_sub(self.rule.share()) } else { 0 };
        ((self.current - debt).div_ceil(self.rule.step), debt / self.rule.step)
    }
}
