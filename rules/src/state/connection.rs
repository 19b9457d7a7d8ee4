//! The backend that the rules use: Redis if their file names one, and else this process.

use std::sync::Arc;
use std::time::Duration;

use floodweir::backend::{Backend, Local};

use super::Runtime;
use crate::config::RedisSpec;
use crate::{Error, Options};

/// The figures of Redis, as this node sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct RedisMetrics {
    /// Whether Redis is deciding.
    pub up: bool,
    /// Whether calls pass it by.
    pub breaker_open: bool,
    /// The live nodes last seen.
    pub nodes: u64,
    /// Calls sent.
    pub calls: u64,
    /// Calls that failed or timed out.
    pub errors: u64,
    /// Calls decided by `on-failure`.
    pub degraded: u64,
    /// Charges paid from a lease.
    pub leased: u64,
    /// The median of recent latency.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub p50: Duration,
    /// Its 95th percentile.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub p95: Duration,
    /// Its 99th percentile.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub p99: Duration,
    /// The cause of the outage, while there is one.
    pub outage: Option<String>,
}

pub(crate) struct Connection {
    pub backend: Arc<dyn Backend>,
    redis: Option<redis::Link>,
}

impl Connection {
    /// Keeps the `old` connection if it is open and its settings are the same.
    pub fn open(
        spec: Option<&RedisSpec>,
        host: &Options,
        runtime: &Runtime,
        old: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>, Error> {
        let Some(spec) = spec else {
            let local = || Arc::new(Self { backend: Arc::new(Local), redis: None });
            return Ok(old.filter(|old| !old.is_shared()).map_or_else(local, Arc::clone));
        };
        match redis::Link::open(spec, host, runtime, old.and_then(|old| old.redis.as_ref()))? {
            Some((backend, link)) => Ok(Arc::new(Self { backend, redis: Some(link) })),
            None => Ok(old.expect("only an old link can be kept").clone()),
        }
    }

    pub fn is_shared(&self) -> bool {
        self.redis.is_some()
    }

    /// Whether what this node knows from `old` still holds.
    pub fn continues(&self, old: &Self) -> bool {
        self.redis.as_ref().zip(old.redis.as_ref()).is_some_and(|(new, old)| new.continues(old))
    }

    pub fn metrics(&self) -> Option<RedisMetrics> {
        self.redis.as_ref().map(redis::Link::metrics)
    }

    pub fn close(&self) {
        self.redis.iter().for_each(redis::Link::close);
    }
}

type Opened = Result<Option<(Arc<dyn Backend>, redis::Link)>, Error>;

#[cfg(feature = "redis")]
mod redis {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    use floodweir_redis::{Event as FleetEvent, Fleet};

    use super::*;
    use crate::Event;

    pub struct Link {
        fleet: Fleet,
        options: floodweir_redis::Options,
        /// The figures of the connections before it, so that a reload resets no counter.
        earlier: RedisMetrics,
        is_closed: AtomicBool,
    }

    impl Link {
        /// `None` if the `old` link will do.
        pub fn open(
            spec: &RedisSpec,
            host: &Options,
            runtime: &Runtime,
            old: Option<&Self>,
        ) -> Opened {
            let options = spec.options(host.application.as_deref())?;
            let options = host
                .credentials
                .iter()
                .cloned()
                .fold(options, floodweir_redis::Options::credentials);
            if old.is_some_and(|old| old.options == options && !old.is_closed.load(Relaxed)) {
                return Ok(None);
            }
            let events = runtime.events.clone();
            let mut builder = Fleet::builder(options.clone())
                .clock(runtime.clock.clone())
                .on_event(move |event| {
                    events.emit(match event {
                        FleetEvent::OutageStarted { cause } => {
                            Event::RedisDown { error: cause.clone() }
                        }
                        FleetEvent::OutageEnded { lasted } => Event::RedisUp { after: *lasted },
                        other => Event::Warning { message: other.to_string() },
                    });
                });
            if let Some(old) = old.filter(|old| old.can_pass_on_to(&options)) {
                builder = builder.continuing(&old.fleet);
            }
            if host.redis_uses_clock {
                builder = builder.scripts_use_clock();
            }
            let fleet = builder.connect().map_err(|error| spec.error("url", error))?;
            let earlier = old.map(Self::metrics).unwrap_or_default();
            Ok(Some((
                Arc::new(fleet.clone()),
                Self { fleet, options, earlier, is_closed: false.into() },
            )))
        }

        /// A closed link's process may be a snapshot, of which each copy must be a new node.
        fn can_pass_on_to(&self, options: &floodweir_redis::Options) -> bool {
            self.options.has_same_keys(options) && !self.is_closed.load(Relaxed)
        }

        pub fn continues(&self, old: &Self) -> bool {
            old.can_pass_on_to(&self.options)
        }

        pub fn metrics(&self) -> RedisMetrics {
            let stats = self.fleet.stats();
            RedisMetrics {
                up: !stats.breaker_open,
                breaker_open: stats.breaker_open,
                nodes: stats.nodes.into(),
                calls: self.earlier.calls + stats.calls,
                errors: self.earlier.errors + stats.errors,
                degraded: self.earlier.degraded + stats.degraded,
                leased: self.earlier.leased + stats.leased,
                p50: stats.latency_p50,
                p95: stats.latency_p95,
                p99: stats.latency_p99,
                outage: stats.outage,
            }
        }

        pub fn close(&self) {
            self.is_closed.store(true, Relaxed);
            self.fleet.close();
        }
    }
}

#[cfg(not(feature = "redis"))]
mod redis {
    use super::*;

    pub enum Link {}

    impl Link {
        pub fn open(spec: &RedisSpec, _: &Options, _: &Runtime, _: Option<&Self>) -> Opened {
            Err(spec.error("url", "this build has no Redis; turn on the `redis` feature of floodweir-rules, or remove this"))
        }

        pub fn continues(&self, _: &Self) -> bool {
            match *self {}
        }

        pub fn metrics(&self) -> RedisMetrics {
            match *self {}
        }

        pub fn close(&self) {
            match *self {}
        }
    }
}
