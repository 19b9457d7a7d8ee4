//! The fixed window and the calendar window: a call passes if it and the count fit in the amount and what was granted.
//!
//! Both follow the wall clock. A calendar window's state has its own end, so a call within it needs no calendar. If
//! the key has its own anchor, the state also has a hash of that, which shows when it has changed.

use super::window::{Counts, MAX_GRANTED, Window};
use super::{MAX_DEBT, Meter, Packed, Params, SECOND, rank, saturate, times};
use crate::calendar::Calendar;
use crate::{Algorithm, Anchor, Receipt};

/// Set in a state whose place for a grant has the hash. A key with a grant consults the calendar instead.
const HAS_HASH: u128 = 1 << 127;
/// A clock reading may be this stale without the wall clock having been set back.
const STALEST_READING: u64 = 5 * SECOND;

pub(crate) struct FixedWindow<'r> {
    window: Window<'r>,
    now: u64,
    /// The key's own, if the call gave it.
    anchor: Option<Anchor>,
    /// Of the anchor that the window's end is known to be a boundary of, or 0.
    hash: u64,
    is_redated: bool,
}

#[inline]
fn hash_of(anchor: Anchor) -> u64 {
    anchor.to_bits().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24 | 1
}

impl<'r> FixedWindow<'r> {
    #[inline(always)]
    pub(crate) fn open(params: &'r Params, state: u128, now: u64) -> Self {
        let window =
            Window::open(params, Counts::unpack(state, Algorithm::FixedWindow), params.wall(now));
        let mut this = Self { window, now, anchor: None, hash: 0, is_redated: false };
        if this.is_far_ahead() {
            this.end_at((params.wall(now) / params.period + 2) * params.period);
        }
        this
    }

    #[inline(always)]
    pub(crate) fn open_calendar(
        params: &'r Params,
        state: u128,
        now: u64,
        anchor: Option<Anchor>,
    ) -> Self {
        let mut counts = Counts::unpack(state & !HAS_HASH, Algorithm::Calendar);
        let hash = if state & HAS_HASH == 0 { 0 } else { std::mem::take(&mut counts.granted) };
        let left = ((counts.number + 1) * SECOND).saturating_sub(params.wall(now));
        let this =
            Self { window: Window { params, left, counts }, now, anchor, hash, is_redated: false };
        let is_known = this.is_in_use()
            && !this.is_far_ahead()
            && anchor.is_none_or(|own| hash_of(own) == hash);
        if is_known {
            return this;
        }
        let (counts, left, hash, is_redated) =
            Self::consult_calendar(*params, counts, (now, left), anchor);
        Self { window: Window { params, left, counts }, hash, is_redated, ..this }
    }

    /// A state as plain [`Counts`].
    pub(crate) fn without_hash(state: u128, algorithm: Algorithm) -> u128 {
        if algorithm != Algorithm::Calendar || state & HAS_HASH == 0 {
            return state;
        }
        Counts { granted: 0, ..Counts::unpack(state & !HAS_HASH, algorithm) }.pack()
    }

    /// It takes and returns values, so that the usual path can stay in registers.
    #[cold]
    #[inline(never)]
    fn consult_calendar(
        params: Params,
        counts: Counts,
        (now, left): (u64, u64),
        anchor: Option<Anchor>,
    ) -> (Counts, u64, u64, bool) {
        let (window, hash) = (Window { params: &params, left, counts }, anchor.map_or(0, hash_of));
        let mut this = FixedWindow { window, now, anchor, hash, is_redated: false };
        let (calendar, last_second) = (this.calendar(), counts.number);
        let end = calendar.window(params.wall(now) / SECOND).1 * SECOND;
        if !this.is_in_use() {
            let windows = (end + params.period / 2).saturating_sub((last_second + 1) * SECOND)
                / params.period;
            this.window = window.later(windows.max(1));
            this.end_at(end);
            this.is_redated = false;
        } else if this.is_far_ahead() {
            this.end_at(calendar.window(end / SECOND).1 * SECOND);
        } else if calendar.window(last_second).1 != last_second + 1 {
            this.end_at(end);
        } else {
            // Only the hash is new, and it has no place beside a grant.
            this.is_redated = counts.granted == 0;
        }
        (this.window.counts, this.window.left, hash, this.is_redated)
    }

    fn calendar(&self) -> Calendar {
        self.window.params.calendar(self.anchor)
    }

    #[inline]
    fn is_in_use(&self) -> bool {
        self.window.left > 0 && self.window.counts.current | self.window.counts.granted != 0
    }

    /// Whether the wall clock was set back by more than a window. The count then lasts until the end of the
    /// next one, so that the key is neither refilled nor shut out until the clock has caught up.
    #[inline]
    fn is_far_ahead(&self) -> bool {
        let Window { params, left, .. } = self.window;
        params.wall_offset != 0 && left > 2 * params.period + STALEST_READING
    }

    /// Moves the window's end to a time on the wall clock.
    #[inline(always)]
    fn end_at(&mut self, end: u64) {
        let params = self.window.params;
        self.window.counts.number = end / params.window_tick() - 1;
        (self.window.left, self.is_redated) = (end - params.wall(self.now), true);
    }

    /// A key with a grant is kept before one that has only used up its limit.
    #[inline]
    pub(crate) fn rank(&self) -> u64 {
        let Window { params, counts, .. } = self.window;
        let worth = if counts.granted == 0 { 0 } else { self.window.room() };
        rank((counts.current + worth).into(), params.room)
    }

    /// The same count and grant under another limit of the same period.
    pub(crate) fn convert(&self, to: &'r Params) -> Self {
        let (from, (used, debt)) = (self.window, self.window.used());
        let counts = Counts {
            number: from.counts.number,
            granted: from.counts.granted,
            ..Counts::default()
        };
        let mut new = Self { window: Window { params: to, counts, ..from }, hash: 0, ..*self };
        if to.room == from.params.room {
            new.window.counts = from.counts;
        } else {
            new.window.set_used(used, debt);
        }
        if to.anchor != from.params.anchor {
            new.end_at(new.calendar().window(to.wall(self.now) / SECOND).1 * SECOND);
        }
        new
    }

    #[inline(always)]
    fn time_until(&self, windows: u64) -> u64 {
        let Window { params, counts, .. } = self.window;
        if windows <= 1 || params.algorithm != Algorithm::Calendar {
            return self.window.time_until(windows);
        }
        let end = params
            .calendar(self.anchor)
            .later_end(counts.number, windows - 1)
            .saturating_mul(SECOND);
        end.saturating_sub(params.wall(self.now)).min(MAX_DEBT)
    }
}

impl Meter for FixedWindow<'_> {
    #[inline(always)]
    fn wait(&self, cost: u64) -> u64 {
        self.time_until(self.window.windows_until_fits(cost))
    }

    fn time_until_used(&self, used: u64) -> u64 {
        match used {
            0 => self.reset_after(),
            _ => self.time_until(
                self.window.windows_until(used.saturating_mul(self.window.params.step)),
            ),
        }
    }

    /// Redis is told of one calendar window ahead, so no later one is promised.
    #[inline]
    fn turn(&self, _cost: u64, wait: u64) -> Option<u64> {
        (self.window.params.algorithm != Algorithm::Calendar || wait <= self.window.left)
            .then_some(wait)
    }

    #[inline(always)]
    fn charge_turn(&mut self, need: u64, cost: u64, _turn: u64) {
        self.window.join_queue(need, cost);
    }

    #[inline]
    fn charge(&mut self, cost: u64) {
        self.window.add(times(cost, self.window.params.step));
    }

    fn refund(&mut self, receipt: &Receipt, cost: u64) {
        let Window { params, left, counts } = self.window;
        // Room that is freed ahead of a queue would be handed out behind it, in a window that is full.
        let start = if counts.queued {
            self.now + self.time_until(self.window.windows_until(0) - 1) + params.period / 2
        } else {
            (self.now + left).saturating_sub(params.period).max(self.now)
        };
        if receipt.recovers_at > start {
            self.window.take_off(saturate(times(cost, receipt.step.min(params.step))));
        }
    }

    fn take_back(&mut self, cost: u64) {
        self.window.take_back(cost);
    }

    fn set_used(&mut self, used: u64, debt: u64) {
        self.window.set_used(used, debt);
    }

    fn restore(&mut self, remaining: u64, reset_after: u64) {
        let debt = if remaining == 0 { self.window.windows_beyond(reset_after) } else { 0 };
        self.window.set(0, self.window.params.used_of_share(remaining), debt);
    }

    fn grant(&mut self, amount: u64) -> bool {
        let granted = self.window.counts.granted.saturating_add(amount);
        if granted <= MAX_GRANTED {
            self.window.counts.granted = granted;
            self.window.take_off(0);
        }
        granted <= MAX_GRANTED
    }

    #[inline]
    fn granted(&self) -> u64 {
        self.window.counts.granted
    }

    #[inline]
    fn remaining(&self) -> u64 {
        self.window.room().saturating_sub(self.window.counts.current)
    }

    #[inline(always)]
    fn reset_after(&self) -> u64 {
        self.time_until(self.window.windows_until(0).max((self.granted() > 0).into()))
    }

    fn window_left(&self) -> u64 {
        self.window.left
    }

    fn used(&self) -> (u64, u64) {
        self.window.used()
    }
}

impl Packed for FixedWindow<'_> {
    #[inline(always)]
    fn state(&self) -> u128 {
        match self.window.counts {
            counts @ Counts { granted: 0, .. } if self.hash != 0 => {
                Counts { granted: self.hash, ..counts }.pack() | HAS_HASH
            }
            counts => counts.pack(),
        }
    }

    #[inline]
    fn is_redated(&self) -> bool {
        self.is_redated
    }
}
