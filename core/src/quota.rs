//! What a limiter offers for quotas: billing dates, usage, grants and pauses.

use std::time::Duration;

use crate::clock::nanos;
use crate::operation::{Grant, Measure};
use crate::{Anchor, Decision, Error, Key, Limit, Limiter};

/// Where one key stands against one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The limit.
    pub limit: Limit,
    /// The cost that counts against it, debt included. For `concurrent`, the permits that are held.
    pub used: u64,
    /// What has been added to the current window.
    pub granted: u64,
    /// The largest cost that would pass now.
    pub remaining: u64,
    /// When the whole capacity is back, since the Unix epoch. For a fixed or calendar window, that is its end.
    pub resets_at: Duration,
    /// Whether a shared limit gave these figures without Redis.
    pub degraded: bool,
}

impl Usage {
    /// The usage in an answer that was asked for it.
    #[doc(hidden)]
    pub fn of(limit: Limit, answer: &crate::backend::Answer, clock: &crate::Clock) -> Self {
        let decision = answer.decision;
        let time =
            Some(decision.time_ns()).filter(|&time| time > 0).unwrap_or_else(|| clock.now_ns());
        Self {
            limit,
            used: answer.used,
            granted: answer.granted,
            remaining: decision.remaining(),
            resets_at: reset_time(
                limit,
                clock.wall_ns(time).saturating_add(decision.reset_after_ns()),
            ),
            degraded: matches!(answer.origin, crate::backend::Origin::Fallback(_)),
        }
    }
}

/// The time and the wait come from two readings of a clock, or from two clocks, so a window's end is rounded.
fn reset_time(limit: Limit, time: u64) -> Duration {
    let is_whole_seconds = limit.algorithm().is_quota() && limit.period().subsec_nanos() == 0;
    let time = Duration::from_nanos(time);
    if is_whole_seconds {
        Duration::from_secs((time + Duration::from_millis(500)).as_secs())
    } else {
        time
    }
}

impl Grant {
    /// Refuses a grant that this limit cannot take.
    pub fn validate(&self, limit: Limit) -> Result<(), Error> {
        if !limit.algorithm().is_quota() {
            return Err(Error::NotGranted(format!(
                "only a calendar or fixed window takes a grant, and not `{limit}`"
            )));
        }
        Limit::fixed_window(self.amount, limit.period())
            .map(drop)
            .map_err(|error| Error::NotGranted(error.to_string()))
    }
}

impl Limiter {
    /// As [`check_cost`](Self::check_cost), for a key with its own billing date. That replaces a calendar limit's
    /// `from` and `in`. If it has changed, the key keeps its count until the new date's next boundary.
    #[inline]
    pub fn check_anchored<M>(&self, key: impl Key<M>, cost: u64, anchor: Anchor) -> Decision {
        self.decide([None, None], &key, (cost, Some(anchor)))
    }

    /// What a key has used, by its own billing date if it has one. It charges nothing.
    pub fn usage<M>(&self, key: impl Key<M>, anchor: Option<Anchor>) -> Usage {
        let (store, limit) = (&self.0.store, self.limit());
        let digest = store.digest(&key);
        let (now, measured) = (store.clock.now_ns(), self.0.run(digest, Measure(anchor)));
        Usage {
            limit,
            used: measured.used,
            granted: measured.granted,
            remaining: if store.paused_for(digest).is_some() { 0 } else { measured.remaining },
            resets_at: reset_time(
                limit,
                store.clock.wall_ns(now).saturating_add(measured.reset_after),
            ),
            degraded: false,
        }
    }

    /// Adds an amount to a key's current calendar or fixed window, even past the capacity. It lapses with the window.
    pub fn grant<M>(
        &self,
        key: impl Key<M>,
        amount: u64,
        anchor: Option<Anchor>,
    ) -> Result<(), Error> {
        let grant = Grant { amount, anchor };
        grant.validate(self.limit())?;
        match self.0.run(self.0.store.digest(&key), grant) {
            true => Ok(()),
            false => Err(Error::NotGranted(
                "the table is full, or the key's grants would pass 10^12".into(),
            )),
        }
    }

    /// Holds a key's calls, queued ones included, for up to 366 days. Pauses overlap, and do not add up.
    pub fn pause<M>(&self, key: impl Key<M>, length: Duration) {
        self.0.store.pause(self.0.store.digest(&key), nanos(length), false);
    }

    /// What is left of a key's pause.
    pub fn paused_for<M>(&self, key: impl Key<M>) -> Option<Duration> {
        self.0.store.paused_for(self.0.store.digest(&key)).map(Duration::from_nanos)
    }
}
