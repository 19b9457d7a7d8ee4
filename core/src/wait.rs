//! Waiting for a reservation. The engine only says how long; the caller's thread or runtime sleeps.

use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::ops::Deref;
use std::time::{Duration, Instant};

use crate::algorithm::PERMIT_RETRY;
use crate::clock::nanos;
use crate::key::Bytes;
use crate::operation::{Adjust, Check, MaxWait};
use crate::pending::Pending;
use crate::waiters::{POLL_INTERVAL, QueuePlace};
use crate::{Decision, Key, Limiter, Outcome, Receipt};

/// The answer to [`Limiter::reserve`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Turn {
    /// The call is charged. Sleep for the decision's [`delay`](Decision::delay), and go ahead.
    Granted(Decision),
    /// There may be room in time, though no reservation can be made: the key is paused, its permits are taken,
    /// or it is new to a full table. Sleep this long, and reserve again with the time that is left.
    Retry(Duration),
    /// The call cannot pass in time, and nothing is charged.
    Refused(Decision),
}

impl Limiter {
    /// Asks for a reservation within `max_wait`, and never sleeps.
    ///
    /// Reservations are granted in the order of asking.
    pub fn reserve<M>(&self, key: impl Key<M>, cost: u64, max_wait: Duration) -> Turn {
        self.reserve_late(&key, cost, max_wait, 0)
    }

    /// Takes a turn from up to `late` nanoseconds ago, if one has gone unused.
    fn reserve_late<M>(&self, key: &impl Key<M>, cost: u64, max_wait: Duration, late: u64) -> Turn {
        let (store, patience) = (&self.0.store, nanos(max_wait));
        let within = |patience| Check { max_wait: MaxWait::Only(patience), ..Check::new(cost) };
        let digest = store.digest(key);
        let missed = (late > 0 && store.pauses.is_empty())
            .then(|| NonZeroU64::new(store.clock.now_ns().saturating_sub(late)))
            .and_then(|time| self.0.try_any(digest, &within(late), time).ok());
        let decision = match missed.filter(Decision::is_allowed) {
            Some(missed) => Decision { wait: 0, ..missed },
            None => self.0.ask(digest, within(patience)),
        };
        if decision.outcome() == Outcome::Denied {
            let wait = if decision.receipt.is_permit() {
                POLL_INTERVAL
            } else {
                Duration::from_nanos(decision.wait)
            };
            if wait <= max_wait {
                return Turn::Retry(wait);
            }
        }
        store.count(|| key.key_name(), &decision);
        if decision.is_allowed() { Turn::Granted(decision) } else { Turn::Refused(decision) }
    }

    /// Gives back a reservation that will not be used. A bucket or a window takes it only if it is still
    /// among the last, so that no reservation is handed out twice.
    pub fn cancel(&self, receipt: Receipt) {
        self.redeem(receipt, Adjust::Cancel(receipt));
    }

    /// Blocks the thread until the call may go ahead, for at most `max_wait`. A call that cannot
    /// pass in that time is refused at once. The decision's delay has been served.
    pub fn wait<M>(&self, key: impl Key<M>, cost: u64, max_wait: Duration) -> Decision {
        let mut wait = Wait::new(self, key, cost, max_wait);
        loop {
            match wait.step() {
                WaitStep::Done(decision) => return decision,
                WaitStep::Sleep(time) => std::thread::sleep(time),
                WaitStep::Queue(woken) => woken.wait(),
            }
        }
    }

    /// As [`wait`](Self::wait), on any runtime: pass its timer, such as `tokio::time::sleep`.
    /// Dropping the future [cancels](Self::cancel) the reservation.
    pub async fn wait_async<M, Sleep: Future>(
        &self,
        key: impl Key<M>,
        cost: u64,
        max_wait: Duration,
        sleep: impl Fn(Duration) -> Sleep,
    ) -> Decision {
        let mut wait = Wait::new(self, key, cost, max_wait);
        loop {
            match wait.step() {
                WaitStep::Done(decision) => return decision,
                WaitStep::Sleep(time) => drop(sleep(time).await),
                WaitStep::Queue(woken) => woken.await,
            }
        }
    }
}

/// What a [`Wait`] needs next.
pub enum WaitStep {
    /// Nothing: this is the answer, and its delay has been served.
    Done(Decision),
    /// A sleep.
    Sleep(Duration),
    /// To be woken, when a permit may be free or the time is up.
    Queue(Pending<()>),
}

/// The steps of one wait, for an integration that does its own sleeping. Dropping it gives its reservation back.
pub struct Wait<L: Deref<Target = Limiter>, K, M = Bytes> {
    limiter: L,
    key: K,
    cost: u64,
    max_wait: Duration,
    /// When it first had to wait.
    started: Option<Instant>,
    /// The sleeps so far, which bound the wait even if the timer does not follow real time.
    slept: Duration,
    granted: Option<Decision>,
    place: Option<QueuePlace>,
    kind: PhantomData<fn(M)>,
}

impl<L: Deref<Target = Limiter>, K: Key<M>, M> Wait<L, K, M> {
    /// A wait that has not asked yet.
    pub fn new(limiter: L, key: K, cost: u64, max_wait: Duration) -> Self {
        Self {
            limiter,
            key,
            cost,
            max_wait,
            started: None,
            slept: Duration::ZERO,
            granted: None,
            place: None,
            kind: PhantomData,
        }
    }

    /// Goes on, once what the last step asked for is over.
    pub fn step(&mut self) -> WaitStep {
        let (limiter, key) = (&*self.limiter, &self.key);
        let (store, digest) = (&limiter.0.store, limiter.0.store.digest(key));
        if let Some(decision) = self.granted.take() {
            if store.paused_for(digest).is_none() {
                if limiter.0.is_bucket() {
                    store.lateness.note(decision.receipt.recovers_at, &store.clock);
                }
                return WaitStep::Done(Decision { wait: 0, ..decision });
            }
            limiter.cancel(decision.receipt());
        }
        let waited =
            self.started.map_or(Duration::ZERO, |started| started.elapsed().max(self.slept));
        let left = self.max_wait.saturating_sub(waited);
        let time = if limiter.0.has_permits() && store.paused_for(digest).is_none() {
            return self.take_permit(digest, left);
        } else {
            let late = if limiter.0.is_bucket() { store.lateness.get(&store.clock) } else { 0 };
            match limiter.reserve_late(key, self.cost, left, late) {
                Turn::Granted(decision) if decision.delay_ns() > 0 => {
                    self.granted.insert(decision).delay()
                }
                Turn::Granted(decision) | Turn::Refused(decision) => {
                    return WaitStep::Done(decision);
                }
                Turn::Retry(time) => time,
            }
        };
        self.started.get_or_insert_with(Instant::now);
        self.slept += time;
        WaitStep::Sleep(time)
    }

    fn take_permit(&mut self, digest: u64, left: Duration) -> WaitStep {
        let (limiter, check) = (&*self.limiter, Check::new(self.cost));
        let waiters = &limiter.0.store.waiters;
        let is_first =
            self.place.as_ref().map_or_else(|| !waiters.has_queue(digest), QueuePlace::is_first);
        let decision = match limiter.0.ask(digest, Check { charges: is_first, ..check }) {
            decision if decision.is_allowed() && !is_first => decision.held_back(PERMIT_RETRY),
            decision => decision,
        };
        if decision.outcome() == Outcome::Denied && !left.is_zero() {
            self.started.get_or_insert_with(Instant::now);
            self.place = self.place.take().or_else(|| waiters.join(digest, left));
            if let Some(place) = &self.place {
                return WaitStep::Queue(place.woken());
            }
        }
        self.place = None;
        limiter.0.store.count(|| self.key.key_name(), &decision);
        WaitStep::Done(decision)
    }
}

impl<L: Deref<Target = Limiter>, K, M> Drop for Wait<L, K, M> {
    fn drop(&mut self) {
        if let Some(decision) = self.granted {
            self.limiter.cancel(decision.receipt());
        }
    }
}
