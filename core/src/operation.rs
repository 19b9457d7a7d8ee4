//! What can be done to one key, written once for every algorithm.

use crate::algorithm::{
    Bucket, FixedWindow, Meter, PERMIT_RETRY, Packed, Params, Permits, SlidingCounter, SlidingLog,
};
use crate::{Algorithm, Anchor, Decision, Outcome, Receipt};

/// Which key an operation meets, under which limit, and when.
#[derive(Clone, Copy)]
pub(crate) struct Context<'r> {
    pub(crate) params: &'r Params,
    pub(crate) digest: u64,
    pub(crate) now: u64,
}

pub(crate) trait Operation {
    type Output;

    /// Returns the answer, and whether the meter has changed. It may run more than once.
    fn apply(&self, meter: &mut impl Meter, at: Context<'_>) -> (Self::Output, bool);

    /// The key's own anchor, if the operation knows it.
    #[inline]
    fn anchor(&self) -> Option<Anchor> {
        None
    }

    /// Applies it to a state that is whole in its slot, and returns the new one if there is one. The
    /// algorithm comes apart from its parameters so that a constant one leaves only its own code.
    #[inline(always)]
    fn on_state(
        &self,
        algorithm: Algorithm,
        state: u128,
        at: Context<'_>,
    ) -> (Self::Output, Option<u128>) {
        let Context { params, now, .. } = at;
        match algorithm {
            Algorithm::FixedWindow => self.on_packed(FixedWindow::open(params, state, now), at),
            Algorithm::SlidingCounter => {
                self.on_packed(SlidingCounter::open(params, state, now), at)
            }
            Algorithm::Calendar => {
                self.on_packed(FixedWindow::open_calendar(params, state, now, self.anchor()), at)
            }
            Algorithm::Concurrent => self.on_packed(Permits::open(params, state), at),
            _ => self.on_packed(Bucket::open(params, state, now), at),
        }
    }

    #[inline(always)]
    fn on_packed(&self, mut meter: impl Packed, at: Context<'_>) -> (Self::Output, Option<u128>) {
        let (output, changed) = self.apply(&mut meter, at);
        (output, (changed || meter.is_redated()).then(|| meter.state()))
    }

    #[inline(always)]
    fn on_log(&self, block: &mut [u32], at: Context<'_>) -> Self::Output {
        self.apply(&mut SlidingLog::open(at.params, block, at.now), at).0
    }
}

/// What an operation does about a key that the table does not hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NewKey {
    Ignores,
    /// It stores nothing, but answers as if it had to.
    WouldStore,
    Stores,
}

/// How long a call is willing to wait for its turn, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxWait {
    /// As long as a leaky bucket's queue takes, or else this long.
    QueueOr(u64),
    /// This long, even in a queue.
    Only(u64),
}

/// The question whether a cost passes.
#[derive(Clone, Copy, Debug)]
pub struct Check {
    /// What is charged if it passes.
    pub cost: u64,
    /// What there must be room for, which is usually the cost.
    pub need: u64,
    /// How late its turn may be.
    pub max_wait: MaxWait,
    /// False to only look.
    pub charges: bool,
    /// The key's own, in place of a calendar limit's.
    pub anchor: Option<Anchor>,
}

impl Check {
    /// A check that charges, and does not wait.
    #[inline]
    pub fn new(cost: u64) -> Self {
        Self { cost, need: cost, max_wait: MaxWait::QueueOr(0), charges: true, anchor: None }
    }

    /// The same, only looking.
    #[inline]
    #[must_use]
    pub fn peek(self) -> Self {
        Self { charges: false, ..self }
    }

    /// Both checks as one.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        use MaxWait::{Only, QueueOr};
        let max_wait = match (self.max_wait, other.max_wait) {
            (QueueOr(a), QueueOr(b)) => QueueOr(a.min(b)),
            (QueueOr(a) | Only(a), QueueOr(b) | Only(b)) => Only(a.min(b)),
        };
        let (cost, need) =
            (self.cost.saturating_add(other.cost), self.need.saturating_add(other.need));
        Self { cost, need, max_wait, charges: self.charges && other.charges, ..self }
    }

    /// The outcome, with the delay or the time to a retry.
    #[inline(always)]
    fn judge(&self, meter: &impl Meter, params: &Params) -> (Outcome, u64) {
        if self.need == 0 {
            return (Outcome::Allowed, 0);
        }
        if self.need > params.capacity && (meter.granted() == 0 || self.need > meter.remaining()) {
            return (Outcome::TooCostly, 0);
        }
        if params.scale == 0.0 {
            return (
                Outcome::Denied,
                if params.period == 0 { PERMIT_RETRY } else { params.period },
            );
        }
        let wait = meter.wait(self.need);
        let (MaxWait::QueueOr(max_wait) | MaxWait::Only(max_wait)) = self.max_wait;
        let queues = params.algorithm == Algorithm::LeakyBucket;
        let turn = match wait {
            _ if queues => meter.reset_after(),
            1.. if wait <= max_wait => match meter.turn(self.need, wait) {
                Some(turn) => turn,
                None => return (Outcome::Denied, wait),
            },
            _ => wait,
        };
        match self.max_wait {
            _ if turn <= max_wait => (Outcome::Allowed, turn),
            MaxWait::QueueOr(_) if wait == 0 => (Outcome::Allowed, turn),
            MaxWait::Only(_) if queues => (Outcome::Denied, turn),
            _ => (Outcome::Denied, wait),
        }
    }

    pub(crate) fn on_new_key(&self, params: &Params) -> NewKey {
        match self.cost > 0 && self.need <= params.capacity && params.scale > 0.0 {
            false => NewKey::Ignores,
            true if self.charges => NewKey::Stores,
            true => NewKey::WouldStore,
        }
    }
}

impl Operation for Check {
    type Output = Decision;

    #[inline]
    fn anchor(&self) -> Option<Anchor> {
        self.anchor
    }

    #[inline(always)]
    fn apply(&self, meter: &mut impl Meter, at: Context<'_>) -> (Decision, bool) {
        let (outcome, wait) = self.judge(meter, at.params);
        let admitted = outcome == Outcome::Allowed && self.charges;
        let changed = admitted && self.cost > 0;
        if changed && wait > 0 {
            meter.charge_turn(self.need, self.cost, wait);
        } else if changed {
            meter.charge(self.cost);
        }
        let remaining = if at.params.scale == 0.0 { 0 } else { meter.remaining() };
        let mut decision = Decision::new(outcome, remaining, wait, meter.reset_after());
        decision.receipt = Receipt {
            digest: if admitted { at.digest } else { 0 },
            charge: Receipt::charge(self.cost, at.params.family),
            step: at.params.step,
            charged_at: at.now,
            recovers_at: at.now.saturating_add(decision.reset_after),
        };
        (decision, changed)
    }
}

/// A change to a key that needs no answer.
#[derive(Clone, Copy, Debug)]
pub enum Adjust {
    /// Gives back this much of a charge.
    Refund(Receipt, u64),
    /// Gives back a turn, unless that would let another caller overtake.
    Cancel(Receipt),
    /// Charges this much, whether or not it fits.
    Overdraw(u64),
    /// Takes on the figures of a decision that was made elsewhere.
    Restore {
        /// As in the decision.
        remaining: u64,
        /// As in the decision, in nanoseconds.
        reset_after: u64,
    },
}

impl Adjust {
    /// What makes a charge that of its `actual` cost, if it is not. Permits are returned, whatever the cost.
    pub fn settling(receipt: Receipt, actual: u64) -> Option<Self> {
        let actual = if receipt.is_permit() { 0 } else { actual };
        match actual.checked_sub(receipt.cost()) {
            Some(0) => None,
            Some(more) => Some(Self::Overdraw(more)),
            None => Some(Self::Refund(receipt, receipt.cost() - actual)),
        }
    }

    pub(crate) fn on_new_key(&self, params: &Params) -> NewKey {
        match *self {
            Self::Overdraw(_) => NewKey::Stores,
            Self::Restore { remaining, reset_after }
                if remaining < params.capacity || reset_after > 0 =>
            {
                NewKey::Stores
            }
            _ => NewKey::Ignores,
        }
    }
}

impl Operation for Adjust {
    type Output = ();

    #[inline(always)]
    fn apply(&self, meter: &mut impl Meter, at: Context<'_>) -> ((), bool) {
        let algorithm = at.params.algorithm;
        let (receipt, cost, keeps_order) = match *self {
            Self::Refund(receipt, cost) => (receipt, cost, algorithm == Algorithm::LeakyBucket),
            Self::Cancel(receipt) => (receipt, receipt.cost(), algorithm.is_bucket()),
            Self::Overdraw(cost) if cost == 0 || algorithm == Algorithm::Concurrent => {
                return ((), false);
            }
            Self::Overdraw(cost) => return (meter.charge(cost), true),
            Self::Restore { remaining, reset_after } => {
                return (meter.restore(remaining, reset_after), true);
            }
        };
        if receipt.family() != at.params.family {
            // The limit has changed, so where the charge lies is no longer known.
            if at.now < receipt.recovers_at && !receipt.is_permit() {
                meter.take_back(cost);
            }
        // With a later call in the queue, the freed turn would be handed out a second time.
        } else if !keeps_order || at.now.saturating_add(meter.reset_after()) <= receipt.recovers_at
        {
            meter.refund(&receipt, cost);
        }
        ((), true)
    }
}

/// Adds an amount to a key's current window. Its answer is whether that could be done.
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    /// What is added.
    pub amount: u64,
    /// As in [`Check`].
    pub anchor: Option<Anchor>,
}

impl Operation for Grant {
    type Output = bool;

    fn anchor(&self) -> Option<Anchor> {
        self.anchor
    }

    fn apply(&self, meter: &mut impl Meter, _: Context<'_>) -> (bool, bool) {
        let is_granted = meter.grant(self.amount);
        (is_granted, is_granted)
    }
}

/// Reads what a key has used, by its own anchor if it has one.
pub(crate) struct Measure(pub(crate) Option<Anchor>);

/// What a key has used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measured {
    /// The cost that counts against the limit, debt included.
    pub used: u64,
    /// What has been added to the current window.
    pub granted: u64,
    /// The largest cost that passes now.
    pub remaining: u64,
    /// The nanoseconds until the whole capacity is back, and at least until the current window ends.
    pub reset_after: u64,
}

impl Operation for Measure {
    type Output = Measured;

    fn anchor(&self) -> Option<Anchor> {
        self.0
    }

    fn apply(&self, meter: &mut impl Meter, at: Context<'_>) -> (Measured, bool) {
        let ((used, debt), reset_after) =
            (meter.used(), meter.reset_after().max(meter.window_left()));
        let remaining = if at.params.scale == 0.0 { 0 } else { meter.remaining() };
        (
            Measured {
                used: used.saturating_add(debt),
                granted: meter.granted(),
                remaining,
                reset_after,
            },
            false,
        )
    }
}
