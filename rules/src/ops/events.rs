//! Taking events, and the list of the most refused.

use std::sync::Arc;
use std::time::Duration;

use crate::{Event, Rules};

/// A key that this node has lately refused often.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Offender {
    /// The rule or limiter.
    pub rule: String,
    /// The key, with secrets masked.
    pub identity: String,
    /// An estimate of its refusals in the last 5 to 10 minutes.
    pub count: u64,
    /// When it was last refused, since the Unix epoch.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub last_refused: Duration,
}

impl Rules {
    /// Takes the events since the last call, at most 1,024. They also go to the `log` crate.
    pub fn drain_events(&self) -> Vec<Event> {
        self.current().runtime.events.drain()
    }

    /// Sends events to `subscriber` alone, starting with those that are queued.
    /// It runs on the thread that decides, or on the Redis thread, so it must not block.
    pub fn on_event(&self, subscriber: impl Fn(&Event) + Send + Sync + 'static) {
        self.current().runtime.events.subscribe(Arc::new(subscriber));
    }

    /// The keys that this node has refused most in the last 5 to 10 minutes, highest first.
    pub fn top_refused(&self) -> Vec<Offender> {
        let offender = |top: floodweir::KeyCount| {
            let name = String::from_utf8_lossy(&top.key);
            let (rule, identity) = name.split_once(' ').unwrap_or_default();
            Offender {
                rule: rule.into(),
                identity: identity.into(),
                count: top.count,
                last_refused: top.last_seen,
            }
        };
        self.current().runtime.offenders.top().into_iter().map(offender).collect()
    }
}
