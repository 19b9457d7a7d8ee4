//! The handle that owns a connection to Redis and its I/O thread.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use floodweir::{Clock, Error, Limit};
use smallvec::{SmallVec, smallvec};

use crate::call::{Call, Item, Reply, Verb};
use crate::io::Thread;
use crate::node::{Health, Listener, Node};
use crate::pending::promise;
use crate::tier::Settings;
use crate::{
    BanBuilder, Charge, Event, LimiterBuilder, Options, Pending, Stats, Verdict, fallback, known,
    lock,
};

/// This node's membership of a fleet that shares limits through Redis.
///
/// It counts as one node, so make one a process and clone it. Its limiters keep it open, and dropping the last of
/// them and of its clones closes it. It may be made before a `fork`: each child connects at its first call.
#[derive(Clone)]
pub struct Fleet {
    pub(crate) node: Arc<Node>,
    thread: Arc<Thread>,
}

/// The settings of a [`Fleet`] that are not text, from [`Fleet::builder`].
#[must_use]
pub struct FleetBuilder {
    options: Options,
    listener: Listener,
    clock: Clock,
    scripts_use_clock: bool,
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
    pub fn scripts_use_clock(mut self) -> Self {
        self.scripts_use_clock = true;
        self
    }

    /// Starts the I/O thread, and waits up to `startup-wait` for its first attempt to connect.
    ///
    /// Only bad settings are an error. If Redis is down, the fleet starts with its breaker open.
    pub fn connect(self) -> Result<Fleet, Error> {
        let node =
            Arc::new(Node::new(self.options, self.clock, self.scripts_use_clock, self.listener));
        let fleet = Fleet { thread: Arc::new(Thread::start(&node)?), node };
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
        }
    }

    /// A limiter whose state has this name in Redis. The name is stored in clear, and the limit is no part of it.
    pub fn limiter(&self, name: &str, limit: Limit) -> LimiterBuilder {
        LimiterBuilder { fleet: self.clone(), settings: Settings::new(name, limit) }
    }

    /// A ban. The refusal that exceeds `after` shuts a key out for the next of `durations`; the last one repeats, and
    /// a key that has not been banned for that long starts over.
    pub fn ban(&self, name: &str, after: Limit, durations: &[Duration]) -> BanBuilder {
        let settings = Settings { durations: Some(durations.into()), ..Settings::new(name, after) };
        BanBuilder { fleet: self.clone(), settings }
    }

    /// Makes all the charges or none, in one round trip. Their limiters and bans must be this fleet's.
    pub fn check_all(&self, charges: &[Charge<'_>]) -> Pending<Verdict> {
        self.decide(charges, Verb::Check)
    }

    /// The verdict that [`check_all`](Self::check_all) would give, with the figures as they stand. It charges nothing.
    pub fn peek_all(&self, charges: &[Charge<'_>]) -> Pending<Verdict> {
        self.decide(charges, Verb::Peek)
    }

    fn decide(&self, charges: &[Charge<'_>], verb: Verb) -> Pending<Verdict> {
        let ready = |answers| {
            Pending::ready(Verdict::new(answers, charges.iter().map(|charge| charge.ask.group)))
        };
        let charging = verb == Verb::Check;
        if self.node.is_cut_off() || charges.is_empty() {
            if let [charge] = charges {
                return ready(smallvec![fallback::decide_one(&charge.ask, charging)]);
            }
            let asks: SmallVec<[_; 4]> = charges.iter().map(|charge| charge.ask).collect();
            let mut answers: SmallVec<[_; 4]> = smallvec![None; charges.len()];
            return ready(fallback::decide(&asks, &mut answers, charging));
        }
        if charging && let Some(answers) = known::refuse_all(charges) {
            self.node.meters.known_denials.add(1);
            return ready(answers);
        }
        let (promise, pending) = promise();
        self.submit(Call::deciding(verb, charges, Reply::All(promise)));
        pending
    }

    pub(crate) fn adjust(&self, verb: Verb, item: Item) -> Pending<bool> {
        // Later calls must follow this one to Redis, not be answered from what it is about to change.
        item.tier.denials.remove(item.key.id);
        let (promise, pending) = promise();
        let call = Call::new(verb, smallvec![item], Reply::Done(promise));
        if self.node.is_cut_off() {
            call.give_up();
        } else {
            self.submit(call);
        }
        pending
    }

    pub(crate) fn submit(&self, call: Call) {
        self.thread.submit(call);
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
        self.node.meters.read(self.node.peers.load(Relaxed), outage)
    }

    /// Completes every pending call, leaves the fleet, and joins the I/O thread. Later calls are decided by on-failure.
    pub fn close(&self) {
        self.thread.close();
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fleet").field(&self.node.options).finish()
    }
}
