//! The handle that owns a connection to Redis and its I/O thread.

use std::fmt;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use floodweir::backend::{
    Adjust, Answers, Backend, Ban, Charge, Grant, KeyspaceSpec, Pending, Plan, Receipt, Secret,
};
use floodweir::{Clock, Error, Limit, OnFull};

use crate::io::Thread;
use crate::node::{Health, Listener, Node};
use crate::options::Options;
use crate::stats::{Event, Stats};
use crate::tier::Tier;
use crate::{invalid, lock};

/// This node's membership of a fleet that shares limits through Redis.
///
/// It counts as one node, so make one a process and clone it. Its limiters keep it open, and dropping the last of
/// them and of its clones closes it. It may be made before a `fork`: each child connects at its first call.
#[derive(Clone)]
pub struct Fleet {
    node: Arc<Node>,
    secret: Secret,
    thread: Arc<Thread>,
}

/// The settings of a [`Fleet`] that are not text, from [`Fleet::builder`].
#[must_use]
pub struct FleetBuilder {
    options: Options,
    listener: Listener,
    clock: Clock,
    scripts_use_clock: bool,
    repeats_refusals: bool,
    previous: Option<Arc<Tier>>,
}

impl FleetBuilder {
    /// Receives events, on the I/O thread, in place of the `log` crate.
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.listener = Box::new(listener);
        self
    }

    /// The clock of the local state. Redis decides on its own clock, and deadlines are in real time.
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.clock = clock.into();
        self
    }

    /// For tests: Redis decides on the [`clock`](Self::clock) too.
    #[doc(hidden)]
    pub fn scripts_use_clock(mut self) -> Self {
        self.scripts_use_clock = true;
        self
    }

    /// For tests: no refusal is repeated without asking Redis.
    #[doc(hidden)]
    pub fn always_asks(mut self) -> Self {
        self.repeats_refusals = false;
        self
    }

    /// For a reload of the rules: takes over the unreported usage and the permits of a fleet that
    /// [has the same keys](Options::has_same_keys).
    #[doc(hidden)]
    pub fn continuing(mut self, previous: &Fleet) -> Self {
        self.previous = Some(previous.thread.tier.clone());
        self
    }

    /// Starts the I/O thread, and waits up to `startup-wait` for its first attempt to connect.
    ///
    /// Only bad settings are an error. If Redis is down, the fleet starts with its breaker open.
    pub fn connect(self) -> Result<Fleet, Error> {
        let node =
            Arc::new(Node::new(self.options, self.clock, self.scripts_use_clock, self.listener));
        let mut tier = Tier::new(node.clone(), self.repeats_refusals);
        if let Some(previous) = self.previous {
            tier = tier.continuing(&previous);
        }
        let fleet = Fleet {
            thread: Arc::new(Thread::start(Arc::new(tier))?),
            secret: Secret::default(),
            node,
        };
        fleet.wait_until(fleet.node.options.startup_wait, |health| *health != Health::Starting);
        Ok(fleet)
    }
}

impl Fleet {
    /// See [`FleetBuilder::connect`].
    pub fn connect(options: Options) -> Result<Self, Error> {
        Self::builder(options).connect()
    }

    /// For a fleet with a listener or a clock of your own.
    pub fn builder(options: Options) -> FleetBuilder {
        FleetBuilder {
            options,
            listener: Box::new(Event::log),
            clock: Clock::default(),
            scripts_use_clock: false,
            repeats_refusals: true,
            previous: None,
        }
    }

    /// The default settings of a limiter's or a ban's local state.
    pub(crate) fn keyspace(&self, name: &str) -> KeyspaceSpec {
        let (clock, secret, max_keys) =
            (self.node.clock.clone(), self.secret, floodweir::DEFAULT_MAX_KEYS);
        KeyspaceSpec {
            name: name.into(),
            clock,
            secret,
            budget: None,
            max_keys,
            on_full: OnFull::Evict,
            saved: None,
        }
    }

    pub(crate) fn validate_named(&self, name: &str, limit: Limit) -> Result<(), Error> {
        match name.len() {
            1..=512 => self.validate(limit),
            len => Err(invalid(format!("a shared limit's name must be 1 to 512 bytes, not {len}"))),
        }
    }

    /// Blocks until Redis is in use or the time is up, and says which. In a forked child it also starts connecting.
    pub fn wait_connected(&self, timeout: Duration) -> bool {
        self.thread.revive();
        self.wait_until(timeout, |health| *health == Health::Up)
    }

    fn wait_until(&self, timeout: Duration, reached: impl Fn(&Health) -> bool) -> bool {
        let waited =
            self.node
                .health_changed
                .wait_timeout_while(lock(&self.node.health), timeout, |now| !reached(now));
        reached(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    /// The metrics. It never waits for Redis.
    pub fn stats(&self) -> Stats {
        let outage = match &*lock(&self.node.health) {
            Health::Down(cause) => Some(cause.clone()),
            Health::Starting | Health::Up => None,
        };
        self.node.meters.read(self.node.peers(), outage)
    }

    /// Completes every pending call, leaves the fleet, and joins the I/O thread. Later calls are decided by on-failure.
    pub fn close(&self) {
        self.thread.close();
    }
}

#[doc(hidden)]
impl Backend for Fleet {
    fn validate(&self, limit: Limit) -> Result<(), Error> {
        if limit.period().subsec_nanos().is_multiple_of(1000) {
            return Ok(());
        }
        Err(Error::InvalidLimit(format!(
            "Redis keeps time in microseconds: round the period {:?} to them",
            limit.period()
        )))
    }

    #[inline]
    fn decide(&self, charges: &[Charge<'_>], answers: &mut Answers) -> Option<Pending<Answers>> {
        self.thread.tier.decide(charges, answers, &mut |call| self.thread.submit(call))
    }

    fn adjust(
        &self,
        plan: &Arc<Plan>,
        limit: usize,
        receipt: &Receipt,
        adjust: Adjust,
    ) -> Pending<bool> {
        self.thread.tier.adjust(plan, limit, receipt, adjust, &mut |call| self.thread.submit(call))
    }

    fn reset(&self, plans: &[&Arc<Plan>], key: &[u8]) -> Pending<bool> {
        self.thread.tier.reset(plans, key, &mut |call| self.thread.submit(call))
    }

    fn grant(&self, plan: &Arc<Plan>, limit: usize, key: &[u8], grant: Grant) -> Pending<bool> {
        self.thread.tier.grant(plan, limit, key, grant, &mut |call| self.thread.submit(call))
    }

    fn pause(&self, plan: &Arc<Plan>, key: &[u8], length: u64) -> Pending<bool> {
        self.thread.tier.pause(plan, key, length, &mut |call| self.thread.submit(call))
    }

    fn lift(&self, ban: &Arc<Ban>, key: &[u8]) -> Pending<bool> {
        self.thread.tier.lift(ban, key, &mut |call| self.thread.submit(call))
    }

    fn limits_in_use(&self, plan: &Arc<Plan>, key: &[u8]) -> Pending<Vec<(Option<u32>, Limit)>> {
        self.thread.tier.limits_in_use(plan, key, &mut |call| self.thread.submit(call))
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fleet").field(&self.node.options).finish()
    }
}
