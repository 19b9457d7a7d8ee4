//! The algorithms, as pure functions of a key's state, the time and a cost.
//!
//! Each opens a stored state at one instant as a [`Meter`], answers questions about it, and packs
//! it again. A state of 0 is a key that owes nothing. Nothing here is atomic: the store sees to that.

mod bucket;
mod fixed_window;
mod log;
mod params;
mod permits;
mod sliding_counter;
mod sliding_log;
mod window;

pub(crate) use bucket::Bucket;
pub(crate) use fixed_window::FixedWindow;
pub(crate) use log::Log;
pub(crate) use params::Params;
pub(crate) use permits::{PERMIT_RETRY, Permits};
pub(crate) use sliding_counter::SlidingCounter;
pub(crate) use sliding_log::SlidingLog;
pub use window::Counts;

use crate::Receipt;

const SECOND: u64 = 1_000_000_000;
/// An overdraft keeps a key out for at most this long, about 146 years, so that times fit a `u64`.
const MAX_DEBT: u64 = 1 << 62;

/// One key's account at one instant. Times are nanoseconds from that instant, rounded up.
pub(crate) trait Meter {
    /// The time until `cost`, from 1 to the capacity, passes: 0 if it does now.
    fn wait(&self, cost: u64) -> u64;

    /// The time until no more than `used` counts against the limit.
    fn time_until_used(&self, used: u64) -> u64;

    /// The time until the turn of a call that has to `wait` for room, and comes after those that
    /// wait already. `None` if no turn can be promised.
    #[inline(always)]
    fn turn(&self, _cost: u64, wait: u64) -> Option<u64> {
        Some(wait)
    }

    /// Charges `cost` for a call that needs room for `need`, and goes ahead after `turn`.
    #[inline(always)]
    fn charge_turn(&mut self, _need: u64, cost: u64, _turn: u64) {
        self.charge(cost);
    }

    /// Adds `cost`, whether or not it fits. What does not fit is debt.
    fn charge(&mut self, cost: u64);

    /// Takes `cost` off the receipt's charge, as far as that charge still counts.
    fn refund(&mut self, receipt: &Receipt, cost: u64);

    /// Takes off a cost that was charged under another limit.
    fn take_back(&mut self, cost: u64);

    /// Gives a key that owes nothing what [`used`](Self::used) read under another limit.
    fn set_used(&mut self, used: u64, debt: u64);

    /// Takes on the figures of a decision that was made elsewhere, for the whole limit.
    fn restore(&mut self, remaining: u64, reset_after: u64);

    /// Adds to what the current window holds, and says whether it could.
    fn grant(&mut self, _amount: u64) -> bool {
        false
    }

    /// What has been added to the current window.
    #[inline]
    fn granted(&self) -> u64 {
        0
    }

    /// The time until the current window ends, for the algorithms that start over then.
    fn window_left(&self) -> u64 {
        0
    }

    /// The largest cost that passes now.
    fn remaining(&self) -> u64;

    /// The time until the key owes nothing.
    fn reset_after(&self) -> u64;

    /// The cost that counts against the limit now, and the debt beyond it.
    fn used(&self) -> (u64, u64);
}

/// A meter whose whole state fits in a slot of the key table.
pub(crate) trait Packed: Meter {
    fn state(&self) -> u128;

    /// Whether opening it moved its window's end, which has to be stored even if nothing is charged.
    #[inline]
    fn is_redated(&self) -> bool {
        false
    }
}

/// Division that rounds up and saturates, by the CPU's own instruction where the dividend allows.
#[inline(always)]
fn div_up(dividend: u128, divisor: u64) -> u64 {
    match u64::try_from(dividend) {
        // Most buckets tick once a nanosecond.
        Ok(small) if divisor == 1 => small,
        Ok(small) => small.div_ceil(divisor),
        Err(_) => saturate(dividend.div_ceil(divisor.into())),
    }
}

/// As [`div_up`], rounding down.
#[inline(always)]
fn div_down(dividend: u128, divisor: u64) -> u64 {
    match u64::try_from(dividend) {
        Ok(small) => small / divisor,
        Err(_) => saturate(dividend / u128::from(divisor)),
    }
}

#[inline]
fn times(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}

#[inline]
fn saturate(value: u128) -> u64 {
    value.try_into().unwrap_or(u64::MAX)
}

/// Orders keys by the `part` that they have used of a `whole`, whatever their limits; 0 only for 0.
#[inline]
fn rank(part: u128, whole: u128) -> u64 {
    let shift = 88u32.saturating_sub(whole.leading_zeros());
    let narrow = |value: u128| i64::try_from(value >> shift).unwrap_or(i64::MAX) as f64;
    (narrow(part) / narrow(whole)).to_bits().max((part != 0).into())
}
