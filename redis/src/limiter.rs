//! One limit, shared by the fleet.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use floodweir::{Error, Limit, MemoryBudget, OnFull};

use crate::call::{Call, Item, Reply, Verb};
use crate::pending::promise;
use crate::receipt::Charged;
use crate::tier::{Settings, Tier};
use crate::{Answer, Charge, Fleet, OnFailure, Pending, Receipt, fallback, known};

/// A keyed limit whose state is in Redis. Limiters of the same name, prefix and application share it, on any node.
#[derive(Clone)]
pub struct SharedLimiter {
    fleet: Fleet,
    pub(crate) tier: Arc<Tier>,
}

/// The settings of a [`SharedLimiter`], from [`Fleet::limiter`].
#[must_use]
pub struct LimiterBuilder {
    pub(crate) fleet: Fleet,
    pub(crate) settings: Settings,
}

impl LimiterBuilder {
    /// What to do when Redis does not answer. The default is [`OnFailure::Local`].
    pub fn on_failure(mut self, mode: OnFailure) -> Self {
        self.settings.on_failure = mode;
        self
    }

    /// The part of the limit, above 0 and at most 1, that this node enforces when it decides locally.
    ///
    /// The default is the fleet's `local-share`, or else an equal share among the live nodes last seen.
    pub fn local_share(mut self, share: f64) -> Self {
        self.settings.share = Some(share);
        self
    }

    /// How many keys the local state holds. The default is 1,000,000.
    pub fn max_keys(mut self, max_keys: u64) -> Self {
        self.settings.max_keys = max_keys;
        self
    }

    /// What the local state does when it is full.
    pub fn on_full(mut self, on_full: OnFull) -> Self {
        self.settings.on_full = on_full;
        self
    }

    /// Counts the local state against a budget.
    pub fn memory_budget(mut self, budget: MemoryBudget) -> Self {
        self.settings.budget = Some(budget);
        self
    }

    /// Checks the settings. It does not talk to Redis.
    pub fn build(self) -> Result<SharedLimiter, Error> {
        Ok(SharedLimiter { tier: Tier::new(&self.fleet.node, self.settings)?, fleet: self.fleet })
    }
}

impl SharedLimiter {
    /// Charges 1 to a key, if it passes.
    #[inline]
    pub fn check(&self, key: impl AsRef<[u8]>) -> Pending<Answer> {
        self.check_cost(key, 1)
    }

    /// Charges a cost to a key, if it passes.
    #[inline]
    pub fn check_cost(&self, key: impl AsRef<[u8]>, cost: u64) -> Pending<Answer> {
        self.decide(Charge::new(self, &key, cost), Verb::Check)
    }

    /// As [`check_cost`](Self::check_cost), but a bucket may give a turn up to `max_wait` ahead: sleep the decision's
    /// delay, then go. Other algorithms deny: sleep the retry time, and ask again.
    pub fn reserve(&self, key: impl AsRef<[u8]>, cost: u64, max_wait: Duration) -> Pending<Answer> {
        self.decide(Charge::new(self, &key, cost).max_wait(max_wait), Verb::Check)
    }

    /// The outcome that a cost would have, with the key's figures as they stand. It charges nothing.
    pub fn peek(&self, key: impl AsRef<[u8]>, cost: u64) -> Pending<Answer> {
        self.decide(Charge::new(self, &key, cost), Verb::Peek)
    }

    #[inline]
    fn decide(&self, charge: Charge<'_>, verb: Verb) -> Pending<Answer> {
        let node = &self.tier.node;
        if node.is_cut_off() {
            return Pending::ready(fallback::decide_one(&charge.ask, verb == Verb::Check));
        }
        if verb == Verb::Check
            && let Some(answer) = known::refuse_one(&charge.ask)
        {
            node.meters.known_denials.add(1);
            return Pending::ready(answer);
        }
        let (promise, pending) = promise();
        self.fleet.submit(Call::deciding(verb, &[charge], Reply::One(promise)));
        pending
    }

    /// Gives back a charge, as far as it still counts. True once that is done; drop the result not to wait for it.
    pub fn refund(&self, receipt: Receipt) -> Pending<bool> {
        self.settle(receipt, 0)
    }

    /// Replaces a charge by its actual cost. A smaller cost is a part refund, and a greater one may become debt.
    pub fn settle(&self, receipt: Receipt, actual_cost: u64) -> Pending<bool> {
        let (key, kind, cost, mark) = match receipt.open(self.tier.owner) {
            None => return Pending::ready(false),
            Some(Charged::Locally(receipt)) => {
                self.tier.local.settle(receipt, actual_cost);
                return Pending::ready(true);
            }
            Some(Charged::InRedis { key, kind, cost, mark }) => (key, kind, cost, mark),
        };
        let item = Item { mark, ..Item::new(&self.tier, key, cost.abs_diff(actual_cost)) };
        match actual_cost.cmp(&cost) {
            Ordering::Equal => Pending::ready(true),
            Ordering::Greater => self.fleet.adjust(Verb::Overdraw, item),
            // A mark means nothing to another algorithm.
            Ordering::Less if kind != crate::wire::kind_of(item.limit) => Pending::ready(false),
            Ordering::Less => self.fleet.adjust(Verb::Refund, item),
        }
    }

    /// Forgets what a key has used. True once Redis has; other nodes follow within a second.
    pub fn reset(&self, key: impl AsRef<[u8]>) -> Pending<bool> {
        self.fleet.adjust(Verb::Reset, Item::for_key(&self.tier, key.as_ref()))
    }

    /// What a key has left of the whole limit, as far as this node knows. It does not ask Redis, and is an estimate.
    pub fn last_known(&self, key: impl AsRef<[u8]>) -> u64 {
        let (local, id) = (&self.tier.local, self.tier.node.id_of(key.as_ref()));
        let (share, capacity) = (local.peek(id.to_le_bytes(), 0), self.limit().capacity());
        if share.reset_after().is_zero() {
            return capacity;
        }
        capacity.min((share.remaining() as f64 / local.scale()) as u64)
    }

    /// The name of the state in Redis.
    pub fn name(&self) -> &str {
        &self.tier.name
    }

    /// The limit.
    pub fn limit(&self) -> Limit {
        self.tier.local.limit()
    }

    /// Changes the limit that this node applies. Keys keep what they have used.
    pub fn set_limit(&self, limit: Limit) -> Result<(), Error> {
        self.tier.set_limit(limit)
    }

    /// What happens when Redis does not answer.
    pub fn on_failure(&self) -> OnFailure {
        self.tier.on_failure()
    }

    /// Changes what happens when Redis does not answer.
    pub fn set_on_failure(&self, mode: OnFailure) {
        self.tier.set_on_failure(mode);
    }

    /// Changes the [local share](LimiterBuilder::local_share). `None` restores the default.
    pub fn set_local_share(&self, share: Option<f64>) -> Result<(), Error> {
        self.tier.set_share(share)
    }

    /// The statistics of the local state. Its allowed and denied calls are those decided without Redis.
    pub fn local_stats(&self) -> floodweir::Stats {
        self.tier.local.stats()
    }
}

impl fmt::Debug for SharedLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedLimiter({:?}, {})", self.name(), self.limit())
    }
}
