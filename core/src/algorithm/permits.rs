//! The limit on calls in flight: a count of the permits that are held, which time does not change.

use super::{Meter, Packed, Params, rank};
use crate::Receipt;

/// When a permit will be free is not known, so every wait is given as this.
pub(crate) const PERMIT_RETRY: u64 = 1_000_000_000;

pub(crate) struct Permits<'r> {
    params: &'r Params,
    held: u64,
}

impl<'r> Permits<'r> {
    #[inline]
    pub(crate) fn open(params: &'r Params, state: u128) -> Self {
        Self { params, held: state as u64 }
    }

    pub(crate) fn rank(&self) -> u64 {
        rank(self.held.into(), self.params.room)
    }
}

impl Meter for Permits<'_> {
    #[inline]
    fn wait(&self, cost: u64) -> u64 {
        self.time_until_used(self.params.share() - self.params.need(cost) as u64)
    }

    #[inline]
    fn time_until_used(&self, used: u64) -> u64 {
        if self.held > used { PERMIT_RETRY } else { 0 }
    }

    #[inline]
    fn turn(&self, _cost: u64, _wait: u64) -> Option<u64> {
        None
    }

    #[inline]
    fn charge(&mut self, cost: u64) {
        self.held = self.held.saturating_add(cost);
    }

    #[inline]
    fn refund(&mut self, _: &Receipt, cost: u64) {
        self.held = self.held.saturating_sub(cost);
    }

    // Permits come and go only with the calls that hold them.
    fn take_back(&mut self, _: u64) {}

    fn set_used(&mut self, _: u64, _: u64) {}

    fn restore(&mut self, _: u64, _: u64) {}

    #[inline]
    fn remaining(&self) -> u64 {
        self.params.left_of_share(self.held)
    }

    #[inline]
    fn reset_after(&self) -> u64 {
        self.time_until_used(0)
    }

    fn used(&self) -> (u64, u64) {
        (self.held, 0)
    }
}

impl Packed for Permits<'_> {
    #[inline]
    fn state(&self) -> u128 {
        self.held.into()
    }
}
