//! What can be done to one key, written once for every algorithm.

use crate::algorithm::{Meter, Packed, Rule};
use crate::{Algorithm, Decision, Outcome, Receipt};

/// Which key an operation meets, under which rule, and when.
#[derive(Clone, Copy)]
pub(crate) struct Context<'r> {
    pub(crate) rule: &'r Rule,
    pub(crate) digest: u64,
    pub(crate) now: u64,
}

pub(crate) trait Operation {
    type Output;

    /// Returns the answer, and whether the meter has changed. It may run more than once.
    fn apply(&self, meter: &mut impl Meter, at: Context<'_>) -> (Self::Output, bool);

    /// Returns the answer, and the state to store if there is a new one.
    #[inline(always)]
    fn on(&self, mut meter: impl Packed, at: Context<'_>) -> (Self::Output, Option<u128>) {
        let (output, changed) = self.apply(&mut meter, at);
        (output, changed.then(|| meter.state()))
    }

    /// What it does about a key that the table does not hold.
    fn on_new_key(&self, _rule: &Rule) -> NewKey {
        NewKey::Ignores
    }

    /// The answer when the table turns a new key away for this long.
    fn turned_away(&self, retry_after: u64) -> Self::Output;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NewKey {
    Ignores,
    /// It stores nothing, but answers as if it had to.
    WouldStore,
    Stores,
}

/// How long a call is willing to wait for a turn. Only buckets hand out turns.
#[derive(Clone, Copy)]
pub(crate) enum Patience {
    /// As long as a leaky bucket's queue takes, or else this long.
    QueueOr(u64),
    /// This long, even in a queue.
    Only(u64),
}

#[derive(Clone, Copy)]
pub(crate) struct Check {
    pub(crate) cost: u64,
    pub(crate) patience: Patience,
    /// False to only look.
    pub(crate) charges: bool,
}

impl Check {
    #[inline(always)]
    pub(crate) fn new(cost: u64) -> Self {
        Self { cost, patience: Patience::QueueOr(0), charges: true }
    }

    #[inline(always)]
    pub(crate) fn peek(self) -> Self {
        Self { charges: false, ..self }
    }

    /// The outcome, with the delay or the time to a retry.
    #[inline(always)]
    fn judge(&self, meter: &impl Meter, rule: &Rule) -> (Outcome, u64) {
        if self.cost == 0 {
            return (Outcome::Allowed, 0);
        }
        if self.cost > rule.capacity {
            return (Outcome::TooCostly, 0);
        }
        if rule.scale == 0.0 {
            return (Outcome::Denied, rule.period);
        }
        let wait = meter.wait(self.cost);
        let turn = match rule.algorithm {
            Algorithm::LeakyBucket => meter.reset_after(),
            _ => wait,
        };
        let in_time = |patience: u64| turn == 0 || (rule.algorithm.is_bucket() && turn <= patience);
        match self.patience {
            Patience::QueueOr(patience) if wait == 0 || in_time(patience) => {
                (Outcome::Allowed, turn)
            }
            Patience::QueueOr(_) => (Outcome::Denied, wait),
            Patience::Only(patience) if in_time(patience) => (Outcome::Allowed, turn),
            Patience::Only(_) => (Outcome::Denied, turn),
        }
    }
}

impl Operation for Check {
    type Output = Decision;

    #[inline(always)]
    fn apply(&self, meter: &mut impl Meter, at: Context<'_>) -> (Decision, bool) {
        let (outcome, wait) = self.judge(meter, at.rule);
        let admitted = outcome == Outcome::Allowed && self.charges;
        let changed = admitted && self.cost > 0;
        if changed {
            meter.charge(self.cost);
        }
        let remaining = if at.rule.scale == 0.0 { 0 } else { meter.remaining() };
        let mut decision = Decision::new(outcome, remaining, wait, meter.reset_after());
        decision.receipt = Receipt {
            digest: if admitted { at.digest } else { 0 },
            cost: self.cost,
            step: at.rule.step,
            charged_at: at.now,
            recovers_at: at.now.saturating_add(decision.reset_after),
        };
        (decision, changed)
    }

    fn on_new_key(&self, rule: &Rule) -> NewKey {
        match (1..=rule.capacity).contains(&self.cost) && rule.scale > 0.0 {
            false => NewKey::Ignores,
            true if self.charges => NewKey::Stores,
            true => NewKey::WouldStore,
        }
    }

    fn turned_away(&self, retry_after: u64) -> Decision {
        Decision::new(Outcome::Denied, 0, retry_after, retry_after)
    }
}

/// A change to a key that needs no answer.
pub(crate) enum Adjust {
    /// Gives back this much of a charge.
    Refund(Receipt, u64),
    /// Gives back a charge if no other has followed it.
    Cancel(Receipt),
    /// Charges this much, whether or not it fits.
    Overdraw(u64),
    Restore {
        remaining: u64,
        reset_after: u64,
    },
    Reset,
}

impl Operation for Adjust {
    type Output = ();

    #[inline]
    fn apply(&self, meter: &mut impl Meter, at: Context<'_>) -> ((), bool) {
        let is_last =
            |receipt: &Receipt| at.now.saturating_add(meter.reset_after()) <= receipt.recovers_at;
        // With a later call in the queue, the freed turn would be handed out a second time.
        let queues = at.rule.algorithm == Algorithm::LeakyBucket;
        match *self {
            Self::Refund(receipt, _) if queues && !is_last(&receipt) => return ((), false),
            Self::Cancel(receipt) if at.rule.algorithm.is_bucket() && !is_last(&receipt) => {
                return ((), false);
            }
            Self::Refund(receipt, cost) => meter.refund(&receipt, cost),
            Self::Cancel(receipt) => meter.refund(&receipt, receipt.cost),
            Self::Overdraw(0) => {}
            Self::Overdraw(cost) => meter.charge(cost),
            Self::Restore { remaining, reset_after } => meter.restore(remaining, reset_after),
            Self::Reset => meter.restore(at.rule.capacity, 0),
        }
        ((), true)
    }

    fn on_new_key(&self, rule: &Rule) -> NewKey {
        match *self {
            Self::Overdraw(_) => NewKey::Stores,
            Self::Restore { remaining, reset_after }
                if remaining < rule.capacity || reset_after > 0 =>
            {
                NewKey::Stores
            }
            _ => NewKey::Ignores,
        }
    }

    fn turned_away(&self, _retry_after: u64) {}
}

/// Reads what a key has used, and its debt beyond that.
pub(crate) struct ReadUse;

impl Operation for ReadUse {
    type Output = (u64, u64);

    fn apply(&self, meter: &mut impl Meter, _at: Context<'_>) -> ((u64, u64), bool) {
        (meter.used(), false)
    }

    fn turned_away(&self, _retry_after: u64) -> (u64, u64) {
        (0, 0)
    }
}
