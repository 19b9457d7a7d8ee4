//! Records of refusals and outages, for the application's log.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use floodweir::Limit;
use parking_lot::Mutex;

use crate::words::show_duration;
use crate::{Mode, Reason};

const MAX_QUEUED: usize = 1024;

/// Something to log. It shows as one line of `name=value` pairs, with no secrets.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(tag = "event", rename_all = "kebab-case")
)]
#[non_exhaustive]
pub enum Event {
    /// A rule refused a request, or would have.
    Refusal(Refusal),
    /// An outage of Redis began.
    RedisDown {
        /// The cause.
        error: String,
    },
    /// The outage ended.
    RedisUp {
        /// How long it lasted.
        #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
        after: Duration,
    },
    /// A key has used a share of its quota that `warn-at` names.
    QuotaWarning(QuotaWarning),
    /// The state file was damaged, or could not be saved.
    StateFileError {
        /// The cause, and what was done about it.
        error: String,
    },
    /// Something that an operator should put right.
    Warning {
        /// What it is.
        message: String,
    },
}

/// The record of one refusal.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Refusal {
    /// When, since the Unix epoch.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub time: Duration,
    /// The key, with secrets masked.
    pub identity: String,
    /// The rule or limiter.
    pub rule: String,
    /// The pattern that matched.
    pub endpoint: String,
    /// The limit that refused.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub limit: Option<Limit>,
    /// That limit's period.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub window: Duration,
    /// How much of its capacity the key had used.
    pub used: u64,
    /// What the request would have cost.
    pub cost: u64,
    /// The rule's mode. Only `enforce` really refused.
    pub mode: Mode,
    /// Why.
    pub decision: Reason,
    /// How long until the request would pass.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub retry_after: Option<Duration>,
    /// How many refusals since the last record got none.
    pub suppressed: u64,
}

/// The news that a key has used a share of its quota. It comes once for each window, on one node.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct QuotaWarning {
    /// When, since the Unix epoch.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub time: Duration,
    /// The rule or limiter.
    pub rule: String,
    /// The key, with secrets masked.
    pub identity: String,
    /// The plan whose quota it is, if that is a named one.
    pub plan: Option<String>,
    /// The quota.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub limit: Limit,
    /// The share, as `warn-at` has it.
    pub percent: u8,
    /// What is left.
    pub remaining: u64,
    /// When the quota starts over, since the Unix epoch.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub resets_at: Duration,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refusal(refusal) => write!(f, "event=refusal {refusal}"),
            Self::RedisDown { error } => write!(f, "event=redis-down error={error:?}"),
            Self::RedisUp { after } => write!(f, "event=redis-up after={}", show_duration(*after)),
            Self::QuotaWarning(QuotaWarning {
                rule,
                identity,
                limit,
                percent,
                remaining,
                resets_at,
                ..
            }) => write!(
                f,
                "event=quota-warning rule={rule} identity={identity:?} limit=\"{limit}\" percent={percent} remaining={remaining} resets_at={}",
                resets_at.as_secs()
            ),
            Self::StateFileError { error } => write!(f, "event=state-file-error error={error:?}"),
            Self::Warning { message } => write!(f, "event=warning message={message:?}"),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, identity, endpoint, used, cost, .. } = self;
        write!(f, "rule={rule} identity={identity:?} endpoint={endpoint:?}")?;
        if let Some(limit) = self.limit {
            write!(f, " limit=\"{limit}\" window={} used={used}", show_duration(self.window))?;
        }
        write!(f, " cost={cost} mode={} decision={}", self.mode.as_str(), self.decision.as_str())?;
        if let Some(wait) = self.retry_after {
            write!(f, " retry_after={}", show_duration(wait))?;
        }
        write!(f, " suppressed={}", self.suppressed)
    }
}

type Subscriber = Arc<dyn Fn(&Event) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Events(Mutex<(VecDeque<Event>, Option<Subscriber>)>);

impl Events {
    pub fn emit(&self, event: Event) {
        let subscriber = {
            let (queue, subscriber) = &mut *self.0.lock();
            if subscriber.is_none() {
                if queue.len() == MAX_QUEUED {
                    let oldest_refusal =
                        queue.iter().position(|event| matches!(event, Event::Refusal(_)));
                    queue.remove(oldest_refusal.unwrap_or(0));
                }
                queue.push_back(event.clone());
            }
            subscriber.clone()
        };
        match (subscriber, &event) {
            (Some(subscriber), _) => subscriber(&event),
            (None, Event::Refusal(_) | Event::QuotaWarning(_) | Event::RedisUp { .. }) => {
                log::info!(target: "floodweir", "{event}")
            }
            (None, Event::StateFileError { .. }) => log::error!(target: "floodweir", "{event}"),
            (None, _) => log::warn!(target: "floodweir", "{event}"),
        }
    }

    pub fn drain(&self) -> Vec<Event> {
        self.0.lock().0.drain(..).collect()
    }

    pub fn subscribe(&self, subscriber: Subscriber) {
        self.0.lock().1 = Some(subscriber.clone());
        self.drain().iter().for_each(&*subscriber);
    }
}
