use std::time::Duration;

use super::{MAX_DEBT, SECOND, saturate, times};
use crate::calendar::Calendar;
use crate::clock::nanos;
use crate::{Algorithm, Anchor, CalendarUnit, Limit};

/// A bucket's step is at least this many ticks, so that scaling it is right to a part in a million.
const FINEST_STEP: u64 = 1_000_000;

/// A limit and its scale, worked out into the numbers that the algorithms use.
///
/// An account holds `room`, and each unit of cost takes `step` of it. Buckets count in ticks, a
/// fraction of a nanosecond that makes the step a whole number, and scale by a longer step. The
/// other algorithms count in units of cost and scale by less room, or a longer step once the room
/// is down to 1. So no stored state depends on the scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Params {
    pub(crate) algorithm: Algorithm,
    /// The limit's number in its store, which each of its keys carries.
    pub(crate) id: u32,
    /// Equal for limits that understand each other's receipts.
    pub(crate) family: u32,
    pub(crate) scale: f64,
    pub(crate) capacity: u64,
    pub(crate) period: u64,
    pub(crate) ticks_per_ns: u64,
    pub(crate) step: u64,
    pub(crate) room: u128,
    pub(crate) anchor: Anchor,
    /// As in [`Clock::wall_offset`](crate::Clock), when these were read.
    pub(crate) wall_offset: i64,
}

impl Params {
    pub(crate) fn new(limit: Limit, scale: f64) -> Self {
        let (algorithm, amount, capacity) = (limit.algorithm(), limit.amount(), limit.capacity());
        let period = nanos(limit.period());
        // At 0 nothing passes, so the whole limit's numbers serve for refunds and recovery.
        let factor = if scale == 0.0 { 1.0 } else { scale };
        let (ticks_per_ns, step, room);
        if algorithm.is_bucket() {
            let common = gcd(period, amount);
            let finer = FINEST_STEP.div_ceil(period / common).min(common);
            let whole_step = period / common * finer;
            ticks_per_ns = amount / common * finer;
            room = times(capacity, whole_step);
            let longest = saturate(times(MAX_DEBT, ticks_per_ns));
            let scaled = ((whole_step as f64 / factor).round() as u64).clamp(whole_step, longest);
            step = if factor == 1.0 { whole_step } else { scaled };
        } else {
            // The nudge keeps a product such as 49 * (1 / 49) from rounding down.
            let share = amount as f64 * factor * (1.0 + 4.0 * f64::EPSILON);
            ticks_per_ns = 1;
            room = (share as u128).max(1);
            // A permit returns as it was taken, whatever the scale by then.
            step = if algorithm == Algorithm::Concurrent { 1 } else { (1.0 / share).ceil() as u64 };
        }
        let (family, anchor, wall_offset) =
            (limit.family(), limit.anchor().unwrap_or(Anchor::DEFAULT), 0);
        Self {
            algorithm,
            id: 0,
            family,
            scale,
            capacity,
            period,
            ticks_per_ns,
            step,
            room,
            anchor,
            wall_offset,
        }
    }

    pub(crate) fn with_anchor(self, own: Option<Anchor>) -> Self {
        Self {
            anchor: own.filter(|_| self.algorithm == Algorithm::Calendar).unwrap_or(self.anchor),
            ..self
        }
    }

    /// What the wall clock shows at `now`.
    #[inline]
    pub(super) fn wall(&self, now: u64) -> u64 {
        now.saturating_add_signed(self.wall_offset)
    }

    /// The unit of a window's number.
    #[inline]
    pub(super) fn window_tick(&self) -> u64 {
        if self.algorithm == Algorithm::Calendar { SECOND } else { self.period }
    }

    /// A calendar limit's windows, from a key's own anchor if it has one.
    #[inline]
    pub(super) fn calendar(&self, own: Option<Anchor>) -> Calendar {
        let unit = CalendarUnit::with_length(Duration::from_nanos(self.period));
        Calendar { unit: unit.unwrap_or(CalendarUnit::Day), anchor: own.unwrap_or(self.anchor) }
    }

    /// How many bits a state takes.
    pub(crate) fn state_bits(&self) -> u32 {
        match self.algorithm {
            Algorithm::Gcra | Algorithm::LeakyBucket => 128 - self.ticks_per_ns.leading_zeros(),
            Algorithm::Concurrent => 64,
            _ => 128,
        }
    }

    /// The room that a call needs in order to pass. A cost above a scaled-down limit passes when
    /// the key owes nothing, and leaves a debt.
    #[inline]
    pub(super) fn need(&self, cost: u64) -> u128 {
        let need = times(cost, self.step);
        if self.scale == 1.0 { need } else { need.min(self.room) }
    }

    /// The capacity after scaling, and at least 1.
    pub(crate) fn scaled_capacity(&self) -> u64 {
        super::div_down(self.room, self.step).max(1)
    }

    /// The room of a window or log, in units of cost.
    #[inline]
    pub(super) fn share(&self) -> u64 {
        self.room as u64
    }

    /// What a window or log has used, if this is what remains of the whole limit.
    pub(super) fn used_of_share(&self, remaining: u64) -> u64 {
        let used = self.capacity.saturating_sub(remaining);
        super::div_up(times(used, self.share()), self.capacity)
    }

    /// What remains of a window or log that has used this much.
    #[inline]
    pub(super) fn left_of_share(&self, used: u64) -> u64 {
        self.share().saturating_sub(used)
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
