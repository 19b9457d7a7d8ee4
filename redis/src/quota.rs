//! What a shared limiter offers for quotas: billing dates, usage, grants and pauses.

use std::time::Duration;

use floodweir::backend::{Backend, Charge, Check, Grant, Pending, Wants};
use floodweir::{Anchor, Error, Usage};

use crate::answer::Answer;
use crate::limiter::{SharedLimiter, nanos};

impl SharedLimiter {
    /// As [`check_cost`](Self::check_cost), for a key with its own billing date. That replaces a calendar limit's
    /// `from` and `in`. If it has changed, the key keeps its count until the new date's next boundary.
    pub fn check_anchored(
        &self,
        key: impl AsRef<[u8]>,
        cost: u64,
        anchor: Anchor,
    ) -> Pending<Answer> {
        self.decide(key.as_ref(), Check { anchor: Some(anchor), ..Check::new(cost) })
    }

    /// What a key has used, by its own billing date if it has one. It charges nothing.
    pub fn usage(&self, key: impl AsRef<[u8]>, anchor: Option<Anchor>) -> Pending<Usage> {
        let plan = self.plan().clone();
        let look = Charge::new(&plan, key.as_ref(), Check { anchor, ..Check::new(0).peek() });
        let answers = self.fleet.ask(Charge { wants: Wants::Usage, ..look });
        answers.map(move |answers| {
            Usage::of(plan.limits()[0], &answers[0], &plan.keyspace().spec().clock)
        })
    }

    /// Adds an amount to a key's current calendar or fixed window, even past the capacity. It lapses with the window.
    ///
    /// True once Redis has added it. After false, a late reply may still show that it did: read the
    /// [`usage`](Self::usage) before you grant again.
    pub fn grant(
        &self,
        key: impl AsRef<[u8]>,
        amount: u64,
        anchor: Option<Anchor>,
    ) -> Result<Pending<bool>, Error> {
        let (plan, grant) = (self.plan(), Grant { amount, anchor });
        grant.validate(plan.limits()[0]).map(|()| self.fleet.grant(&plan, 0, key.as_ref(), grant))
    }

    /// Holds a key's calls on every node, for up to 366 days. Pauses overlap, and do not add up.
    ///
    /// True once Redis has it. After false, it may hold on this node alone.
    pub fn pause(&self, key: impl AsRef<[u8]>, length: Duration) -> Pending<bool> {
        self.fleet.pause(&self.plan(), key.as_ref(), nanos(length))
    }
}
