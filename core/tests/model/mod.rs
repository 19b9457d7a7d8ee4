//! A plain, slow and exact limiter for one key, to check the real one against.
//!
//! It knows only whether a cost fits at a time. Every figure of a decision comes from a search.

#![allow(dead_code)]

use std::collections::BTreeMap;
use std::time::Duration;

use floodweir::{Algorithm, Decision, Limit};

/// One key's history. Times are nanoseconds since the Unix epoch, and must not go back.
#[derive(Clone, Debug)]
pub struct Model {
    limit: Limit,
    /// Buckets: what was missing from the bucket at `updated`, in tokens times the period.
    missing: u128,
    updated: u128,
    /// Windows: the count by window number. Logs: the cost by the time that it counts from.
    counts: BTreeMap<u128, u128>,
}

/// What the model needs in order to refund or settle an allowed call.
#[derive(Clone, Copy, Debug)]
pub struct ModelReceipt {
    cost: u64,
    at: u128,
    recovers_at: u128,
}

/// The least number at which `test` turns true.
fn first(test: impl Fn(u128) -> bool) -> u128 {
    let (mut low, mut high) = (0, 1 << 63);
    while low < high {
        let middle = (low + high) / 2;
        if test(middle) { high = middle } else { low = middle + 1 }
    }
    low
}

fn duration(nanos: u128) -> Duration {
    Duration::from_nanos(nanos as u64)
}

impl Model {
    pub fn new(limit: Limit) -> Self {
        Self { limit, missing: 0, updated: 0, counts: BTreeMap::new() }
    }

    fn period(&self) -> u128 {
        self.limit.period().as_nanos()
    }

    fn amount(&self) -> u128 {
        self.limit.amount().into()
    }

    fn count(&self, window: Option<u128>) -> u128 {
        window.and_then(|window| self.counts.get(&window)).copied().unwrap_or(0)
    }

    /// What counts against the capacity at `time`, times the period.
    fn used(&self, time: u128) -> u128 {
        let (period, window) = (self.period(), time / self.period());
        match self.limit.algorithm() {
            Algorithm::Calendar | Algorithm::Concurrent => {
                unreachable!("these have tests of their own")
            }
            Algorithm::Gcra | Algorithm::LeakyBucket => {
                self.missing.saturating_sub((time - self.updated) * self.amount())
            }
            Algorithm::FixedWindow => self.count(Some(window)) * period,
            Algorithm::SlidingCounter => {
                self.count(window.checked_sub(1)) * (period - time % period)
                    + self.count(Some(window)) * period
            }
            Algorithm::SlidingLog => {
                let counting = self.counts.iter().filter(|(at, _)| *at + period > time);
                counting.map(|(_, cost)| cost * period).sum()
            }
        }
    }

    fn fits(&self, time: u128, cost: u128) -> bool {
        self.used(time) + cost * self.period() <= u128::from(self.limit.capacity()) * self.period()
    }

    fn reset_after(&self, now: u128) -> u128 {
        first(|wait| self.used(now + wait) == 0)
    }

    /// Adds a cost, whether or not it fits.
    fn charge(&mut self, now: u128, mut cost: u128) {
        let (period, amount) = (self.period(), self.amount());
        match self.limit.algorithm() {
            Algorithm::Calendar | Algorithm::Concurrent => {
                unreachable!("these have tests of their own")
            }
            Algorithm::Gcra | Algorithm::LeakyBucket => {
                (self.missing, self.updated) = (self.used(now) + cost * period, now);
            }
            Algorithm::FixedWindow | Algorithm::SlidingCounter => {
                let mut window = now / period;
                while cost > 0 {
                    let count = self.counts.entry(window).or_default();
                    let part = cost.min(amount - *count);
                    (*count, cost, window) = (*count + part, cost - part, window + 1);
                }
            }
            Algorithm::SlidingLog => {
                let newest = self.counts.keys().last().map_or(now, |&at| at.max(now));
                let excess = cost.saturating_sub(amount.saturating_sub(self.used(now) / period));
                let at = newest + (excess * period).div_ceil(amount);
                *self.counts.entry(at).or_default() += cost.min(amount);
            }
        }
    }

    fn decide(&mut self, now: u64, cost: u64, charges: bool) -> Decision {
        let (now, cost) = (u128::from(now), u128::from(cost));
        let allowed = cost == 0 || self.fits(now, cost);
        let queues = self.limit.algorithm() == Algorithm::LeakyBucket && cost > 0;
        let delay = if queues { self.reset_after(now) } else { 0 };
        if allowed && charges && cost > 0 {
            self.charge(now, cost);
        }
        let remaining = first(|cost| !self.fits(now, cost + 1)) as u64;
        let reset_after = duration(self.reset_after(now));
        if allowed {
            Decision::allowed(remaining, reset_after, duration(delay))
        } else if cost > self.limit.capacity().into() {
            Decision::too_costly(remaining, reset_after)
        } else {
            let retry_after = first(|wait| self.fits(now + wait, cost));
            Decision::denied(remaining, duration(retry_after), reset_after)
        }
    }

    pub fn check(&mut self, now: u64, cost: u64) -> Decision {
        self.decide(now, cost, true)
    }

    pub fn peek(&mut self, now: u64, cost: u64) -> Decision {
        self.decide(now, cost, false)
    }

    /// The receipt of the allowed call that was just made.
    pub fn receipt(&self, now: u64, cost: u64) -> ModelReceipt {
        let at = u128::from(now);
        ModelReceipt { cost, at, recovers_at: at + self.reset_after(at) }
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.limit);
    }

    /// Corrects a charge to `actual`. A refund is a correction to 0.
    pub fn settle(&mut self, now: u64, receipt: ModelReceipt, actual: u64) {
        let now = u128::from(now);
        if actual > receipt.cost {
            self.charge(now, (actual - receipt.cost).into());
        } else {
            self.refund(now, receipt, (receipt.cost - actual).into());
        }
    }

    fn refund(&mut self, now: u128, receipt: ModelReceipt, cost: u128) {
        let period = self.period();
        match self.limit.algorithm() {
            Algorithm::Calendar | Algorithm::Concurrent => {
                unreachable!("these have tests of their own")
            }
            Algorithm::LeakyBucket if now + self.reset_after(now) > receipt.recovers_at => {}
            Algorithm::Gcra | Algorithm::LeakyBucket => {
                let undrained = receipt.recovers_at.saturating_sub(now) * self.amount();
                self.missing = self.used(now).saturating_sub(undrained.min(cost * period));
                self.updated = now;
            }
            Algorithm::FixedWindow | Algorithm::SlidingCounter
                if receipt.at / period == now / period =>
            {
                // Any overdraft that was carried forward moves back into the room that this frees.
                let owed: u128 = self.counts.split_off(&(now / period)).values().sum();
                self.charge(now, owed.saturating_sub(cost));
            }
            Algorithm::FixedWindow | Algorithm::SlidingCounter => {
                self.take_off(receipt.at / period, cost)
            }
            Algorithm::SlidingLog => {
                self.take_off(receipt.recovers_at.saturating_sub(period), cost)
            }
        }
    }

    fn take_off(&mut self, place: u128, cost: u128) {
        if let Some(count) = self.counts.remove(&place).filter(|&count| count > cost) {
            self.counts.insert(place, count - cost);
        }
    }
}
