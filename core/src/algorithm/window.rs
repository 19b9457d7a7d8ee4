//! The counts of this window and the one before, which the fixed and calendar windows and the sliding counter share.
//!
//! Only an overdraft carries into later windows: a count that is above the limit because the limit
//! was lowered does not. Callers who wait for a later window are such an overdraft too.

use super::{MAX_DEBT, Params, saturate, times};
use crate::Algorithm;

const MAX_PREVIOUS: u64 = (1 << 40) - 1;
pub(super) const MAX_GRANTED: u64 = 1_000_000_000_000;
const MAX_CURRENT: u64 = (1 << 42) - 1;

/// The state of a fixed or calendar window, or of a sliding counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// How many periods lie between the Unix epoch and the window. For a calendar window, its last second.
    pub number: u64,
    /// The count of the window before, which only a sliding counter keeps.
    pub previous: u64,
    /// What was added to the window's amount, which a sliding counter does not allow.
    pub granted: u64,
    /// The count of the window.
    pub current: u64,
    /// Whether the part of `current` above the amount carries into later windows.
    pub overdrawn: bool,
    /// Whether callers have been promised turns in those windows.
    pub queued: bool,
}

impl Counts {
    #[inline]
    pub(crate) fn unpack(state: u128, algorithm: Algorithm) -> Self {
        let (either, slides) =
            ((state >> 44) as u64 & MAX_PREVIOUS, algorithm == Algorithm::SlidingCounter);
        Self {
            number: (state >> 84) as u64,
            previous: if slides { either } else { 0 },
            granted: if slides { 0 } else { either },
            current: (state >> 2) as u64 & MAX_CURRENT,
            queued: state & 2 != 0,
            overdrawn: state & 1 != 0,
        }
    }

    #[inline]
    pub(crate) fn pack(&self) -> u128 {
        u128::from(self.number) << 84
            | u128::from(self.previous | self.granted) << 44
            | u128::from(self.current) << 2
            | u128::from(self.queued) << 1
            | u128::from(self.overdrawn)
    }

    /// Cuts figures from outside down to what a state can hold.
    pub(crate) fn clamped(self, params: &Params) -> Self {
        Self {
            number: self.number.min(crate::clock::END_OF_TIME / params.window_tick()),
            granted: self.granted.min(MAX_GRANTED),
            previous: self.previous.min(MAX_PREVIOUS),
            current: self.current.min(MAX_CURRENT),
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Window<'r> {
    pub(super) params: &'r Params,
    /// The time until this window ends.
    pub(super) left: u64,
    pub(super) counts: Counts,
}

impl<'r> Window<'r> {
    #[inline(always)]
    pub(super) fn open(params: &'r Params, counts: Counts, now: u64) -> Self {
        // A clock reading from before the stored window counts toward that window.
        let left = ((counts.number + 1) * params.period).saturating_sub(now);
        let stored = Self { params, left, counts };
        if left > 0 {
            return stored;
        }
        let left = params.period - now % params.period;
        Self { left, ..stored.later(now / params.period - counts.number) }
    }

    /// What this window holds.
    #[inline]
    pub(super) fn room(&self) -> u64 {
        self.params.share() + self.counts.granted
    }

    /// The counts `windows` from now, if nothing more is charged.
    #[inline(always)]
    pub(super) fn later(&self, windows: u64) -> Self {
        if windows == 0 {
            return *self;
        }
        let (share, was) = (self.params.share(), &self.counts);
        let owed_after = |windows: u64| match windows {
            0 => was.current,
            _ if was.overdrawn => was
                .current
                .saturating_sub(was.granted)
                .saturating_sub(windows.saturating_mul(share)),
            _ => 0,
        };
        let slides = self.params.algorithm == Algorithm::SlidingCounter;
        let (previous, current) =
            (if slides { owed_after(windows - 1) } else { 0 }, owed_after(windows));
        let counts = Counts {
            number: was.number + windows,
            previous: previous.min(if was.overdrawn { share } else { MAX_PREVIOUS }),
            granted: 0,
            current,
            overdrawn: current > share,
            queued: was.queued && current > share,
        };
        let left = self.left.saturating_add(windows.saturating_mul(self.params.period));
        Self { params: self.params, left, counts }
    }

    /// How many windows must start before the current count, less any grant, is down to `count`.
    #[inline]
    pub(super) fn windows_until(&self, count: u64) -> u64 {
        self.windows_to_shed(
            self.counts.current.saturating_sub(count.saturating_add(self.counts.granted)),
        )
    }

    /// How many windows must start before a cost passes.
    #[inline(always)]
    pub(super) fn windows_until_fits(&self, cost: u64) -> u64 {
        self.windows_to_shed(
            (self.counts.current + self.params.need(cost) as u64).saturating_sub(self.room()),
        )
    }

    #[inline(always)]
    fn windows_to_shed(&self, excess: u64) -> u64 {
        if self.counts.overdrawn { excess.div_ceil(self.params.share()) } else { excess.min(1) }
    }

    /// The time until `windows` more have started.
    #[inline]
    pub(super) fn time_until(&self, windows: u64) -> u64 {
        match windows {
            0 => 0,
            _ => self
                .left
                .saturating_add((windows - 1).saturating_mul(self.params.period))
                .min(MAX_DEBT),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, units: u128) {
        let (room, counts) = (self.room(), &mut self.counts);
        counts.current = saturate(units.saturating_add(counts.current.into())).min(MAX_CURRENT);
        counts.overdrawn = counts.current > room;
    }

    /// Charges `cost` to the first window with room for `need`. The windows before it count as
    /// full, so that no part of the cost lands in them and nobody overtakes.
    #[inline(always)]
    pub(super) fn join_queue(&mut self, need: u64, cost: u64) {
        let skipped = self.windows_until_fits(need);
        if skipped > 0 {
            let carried = if self.counts.overdrawn { self.counts.current } else { 0 };
            let full =
                skipped.saturating_mul(self.params.share()).saturating_add(self.counts.granted);
            self.counts.current = carried.max(full);
            self.counts.queued = true;
        }
        self.add(times(cost, self.params.step));
    }

    pub(super) fn take_back(&mut self, cost: u64) {
        let units = saturate(times(cost, self.params.step));
        let rest = units.saturating_sub(self.counts.current);
        self.counts.previous = self.counts.previous.saturating_sub(rest);
        self.take_off(units);
    }

    pub(super) fn take_off(&mut self, units: u64) {
        let (room, counts) = (self.room(), &mut self.counts);
        counts.current = counts.current.saturating_sub(units);
        counts.overdrawn &= counts.current > room;
        counts.queued &= counts.overdrawn;
    }

    pub(super) fn set_used(&mut self, used: u64, debt: u64) {
        let used = saturate(times(used, self.params.step)).min(MAX_CURRENT);
        self.counts.current = if debt == 0 { used } else { used.min(self.room()) };
        if debt > 0 {
            self.add(times(debt, self.params.step));
        }
    }

    /// Sets the counts, with `full_windows` of debt on top of `current`.
    pub(super) fn set(&mut self, previous: u64, current: u64, full_windows: u64) {
        let previous = previous.min(MAX_PREVIOUS);
        self.counts = Counts { previous, current, granted: 0, queued: false, ..self.counts };
        self.add(times(full_windows, self.params.share()));
    }

    /// How many windows start between the end of this one and `time` from now. Rounding to the
    /// nearest absorbs the difference between two machines' clocks.
    pub(super) fn windows_beyond(&self, time: u64) -> u64 {
        (time + self.params.period / 2).saturating_sub(self.left) / self.params.period
    }

    /// The cost in the current count, and the debt beyond it.
    pub(super) fn used(&self) -> (u64, u64) {
        let Counts { current, overdrawn, .. } = self.counts;
        let debt = if overdrawn { current.saturating_sub(self.room()) } else { 0 };
        ((current - debt).div_ceil(self.params.step), debt / self.params.step)
    }
}
