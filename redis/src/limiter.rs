//! One limit, shared by the fleet.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use floodweir::backend::{
    Adjust, Answers, Backend, Charge, Check, Keyspace, KeyspaceSpec, Local, MaxWait, OnFailure,
    Pending, Plan, PlanName, PlanSpec, Sharing,
};
use floodweir::{Algorithm, Error, Limit, MemoryBudget, OnFull};

use crate::answer::{Answer, Receipt};
use crate::fleet::Fleet;
use crate::lock;
use crate::options::check_share;

/// A keyed limit whose state is in Redis. Limiters of the same name, prefix and application share it, on any node.
#[derive(Clone)]
pub struct SharedLimiter {
    pub(crate) fleet: Fleet,
    inner: Arc<Inner>,
}

struct Inner {
    keyspace: Arc<Keyspace>,
    plan: ArcSwap<Plan>,
    /// A hash of the name, which ties receipts to it.
    number: u64,
    /// Lets one change through at a time.
    changing: Mutex<()>,
}

/// The settings of a [`SharedLimiter`], from [`Fleet::limiter`].
#[must_use]
pub struct LimiterBuilder {
    fleet: Fleet,
    keyspace: KeyspaceSpec,
    limit: Limit,
    sharing: Sharing,
}

pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Fleet {
    /// A limiter whose state has this name in Redis. The name is stored in clear, and the limit is no part of it.
    pub fn limiter(&self, name: &str, limit: Limit) -> LimiterBuilder {
        let sharing = Sharing { on_failure: OnFailure::Local, local_share: None, lease: None };
        LimiterBuilder { fleet: self.clone(), keyspace: self.keyspace(name), limit, sharing }
    }
}

impl LimiterBuilder {
    /// What to do when Redis does not answer. The default is [`OnFailure::Local`].
    pub fn on_failure(mut self, mode: OnFailure) -> Self {
        self.sharing.on_failure = mode;
        self
    }

    /// The part of the limit, above 0 and at most 1, that this node enforces when it decides locally.
    ///
    /// The default is the fleet's `local-share`, or else an equal share among the live nodes last seen.
    pub fn local_share(mut self, share: f64) -> Self {
        self.sharing.local_share = Some(share);
        self
    }

    /// Whether this node may pay in advance for a hot key's calls. The default is the fleet's `lease`.
    pub fn lease(mut self, lease: bool) -> Self {
        self.sharing.lease = Some(lease);
        self
    }

    /// How many keys the local state holds. The default is 1,000,000.
    pub fn max_keys(mut self, max_keys: u64) -> Self {
        self.keyspace.max_keys = max_keys;
        self
    }

    /// What the local state does when it is full.
    pub fn on_full(mut self, on_full: OnFull) -> Self {
        self.keyspace.on_full = on_full;
        self
    }

    /// Counts the local state against a budget.
    pub fn memory_budget(mut self, budget: MemoryBudget) -> Self {
        self.keyspace.budget = Some(budget);
        self
    }

    /// Checks the settings. It does not talk to Redis.
    pub fn build(self) -> Result<SharedLimiter, Error> {
        self.fleet.validate_named(&self.keyspace.name, self.limit)?;
        self.sharing.local_share.map(|share| check_share(share, share)).transpose()?;
        let keyspace = Keyspace::new(self.keyspace)?;
        let plan = Plan::new(&keyspace, plan_spec(self.limit, self.sharing)).into();
        let number = keyspace.digest(keyspace.spec().name.as_bytes());
        Ok(SharedLimiter {
            fleet: self.fleet,
            inner: Arc::new(Inner { keyspace, plan, number, changing: Mutex::new(()) }),
        })
    }
}

fn plan_spec(limit: Limit, sharing: Sharing) -> PlanSpec {
    PlanSpec {
        name: PlanName::Sole,
        limits: vec![limit],
        pooled_with: None,
        sharing: Some(sharing),
    }
}

impl SharedLimiter {
    #[inline]
    pub(crate) fn plan(&self) -> Guard<Arc<Plan>> {
        self.inner.plan.load()
    }

    pub(crate) fn number(&self) -> u64 {
        self.inner.number
    }

    /// Charges 1 to a key, if it passes.
    #[inline]
    pub fn check(&self, key: impl AsRef<[u8]>) -> Pending<Answer> {
        self.check_cost(key, 1)
    }

    /// Charges a cost to a key, if it passes.
    #[inline]
    pub fn check_cost(&self, key: impl AsRef<[u8]>, cost: u64) -> Pending<Answer> {
        self.decide(key.as_ref(), Check::new(cost))
    }

    /// As [`check_cost`](Self::check_cost), but the call may get a reservation up to `max_wait` ahead, and no later
    /// even in a leaky bucket's queue. Sleep the decision's delay, then go.
    pub fn reserve(&self, key: impl AsRef<[u8]>, cost: u64, max_wait: Duration) -> Pending<Answer> {
        self.decide(
            key.as_ref(),
            Check { max_wait: MaxWait::Only(nanos(max_wait)), ..Check::new(cost) },
        )
    }

    /// The outcome that a cost would have, with the key's figures as they stand. It charges nothing.
    pub fn peek(&self, key: impl AsRef<[u8]>, cost: u64) -> Pending<Answer> {
        self.decide(key.as_ref(), Check::new(cost).peek())
    }

    pub(crate) fn decide(&self, key: &[u8], check: Check) -> Pending<Answer> {
        let (mut answers, number) = (Answers::new(), self.number());
        match self.fleet.decide(&[Charge::new(&self.plan(), key, check)], &mut answers) {
            Some(pending) => pending.map(move |answers| Answer::new(answers[0], number)),
            None => Pending::ready(Answer::new(answers[0], number)),
        }
    }

    /// Gives back a charge, as far as it still counts. True once that is done; drop the result not to wait for it.
    pub fn refund(&self, receipt: Receipt) -> Pending<bool> {
        self.settle(receipt, 0)
    }

    /// Gives back a reservation that will not be used, if it is still among the last, so that no reservation is handed
    /// out twice.
    pub fn cancel(&self, receipt: Receipt) -> Pending<bool> {
        self.adjust(receipt, |charge| Some(Adjust::Cancel(charge)))
    }

    /// Replaces a charge by its actual cost. A smaller cost is a part refund, and a greater one may become debt.
    pub fn settle(&self, receipt: Receipt, actual_cost: u64) -> Pending<bool> {
        self.adjust(receipt, |charge| Adjust::settling(charge, actual_cost))
    }

    fn adjust(
        &self,
        receipt: Receipt,
        adjust: impl FnOnce(floodweir::Receipt) -> Option<Adjust>,
    ) -> Pending<bool> {
        let Some(receipt) = receipt.open(self.number()) else { return Pending::ready(false) };
        adjust(receipt.charge).map_or(Pending::ready(true), |adjust| {
            self.fleet.adjust(&self.plan(), 0, &receipt, adjust)
        })
    }

    /// Forgets what a key has used, its grant and its pause. True once Redis has; other nodes follow within a second.
    pub fn reset(&self, key: impl AsRef<[u8]>) -> Pending<bool> {
        self.fleet.reset(&[&self.plan()], key.as_ref())
    }

    /// What a key has left, as far as this node knows. It does not ask Redis, and is an estimate.
    pub fn last_known(&self, key: impl AsRef<[u8]>) -> u64 {
        let mut answers = Answers::new();
        Local
            .decide(&[Charge::new(&self.plan(), key.as_ref(), Check::new(0).peek())], &mut answers);
        answers[0].decision.remaining()
    }

    /// The name of the state in Redis.
    pub fn name(&self) -> &str {
        &self.inner.keyspace.spec().name
    }

    /// The limit.
    pub fn limit(&self) -> Limit {
        self.plan().limits()[0]
    }

    /// Changes the limit that this node applies. Keys keep what they have used. `concurrent` cannot take the place of
    /// a rate, nor a rate its place.
    pub fn set_limit(&self, limit: Limit) -> Result<(), Error> {
        if self.plan().has_permits() != (limit.algorithm() == Algorithm::Concurrent) {
            return Err(Error::InvalidLimit(format!(
                "`{}` cannot become `{limit}`; use a limiter with another name",
                self.limit()
            )));
        }
        self.fleet.validate(limit).map(|()| self.change(|spec| spec.limits[0] = limit))
    }

    /// What happens when Redis does not answer.
    pub fn on_failure(&self) -> OnFailure {
        self.plan().spec().sharing.map_or(OnFailure::Local, |sharing| sharing.on_failure)
    }

    /// Changes the [local share](LimiterBuilder::local_share). `None` restores the default.
    pub fn set_local_share(&self, share: Option<f64>) -> Result<(), Error> {
        let share = share.map(|share| check_share(share, share)).transpose()?;
        self.change(|spec| spec.sharing.iter_mut().for_each(|sharing| sharing.local_share = share));
        Ok(())
    }

    fn change(&self, edit: impl FnOnce(&mut PlanSpec)) {
        let _one_at_a_time = lock(&self.inner.changing);
        let mut spec = self.plan().spec().clone();
        edit(&mut spec);
        if spec != *self.plan().spec() {
            self.inner.plan.swap(Plan::new(&self.inner.keyspace, spec)).retire();
        }
    }
}

impl fmt::Debug for SharedLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedLimiter({:?}, {})", self.name(), self.limit())
    }
}
