#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod address;
mod buffer;
mod condition;
mod config;
mod decide;
mod error;
mod events;
mod ietf;
mod key;
mod ops;
mod options;
mod persist;
mod proxies;
mod request;
mod router;
mod routing;
mod rules;
#[cfg(feature = "serde")]
mod serialize;
mod state;
mod ticket;
#[cfg(feature = "tower")]
pub mod tower;
mod verdict;
mod words;

pub use floodweir::backend::Pending;
pub use floodweir::{Anchor, Clock, Limit, ManualClock, Outcome};
#[cfg(feature = "redis")]
pub use floodweir_redis::{Credentials, CredentialsProvider};

pub use address::Peer;
pub use config::{Config, Entry, Field, schema};
pub use decide::Hit;
pub use error::{Error, Problem, UnknownName};
pub use events::{Event, QuotaWarning, Refusal};
pub use key::key_label;
pub use ops::{
    Account, AccountError, ClientAddress, Description, EndpointMetrics, Explained, Explanation,
    KeyState, LeftOut, LimitState, Metrics, Needs, Offender, PolicyMetrics, RuleDescription,
    Sample,
};
pub use options::Options;
pub use request::{Call, Fields, Identity, Request, Roles};
pub use rules::Rules;
pub use state::{RedisMetrics, Signals};
pub use ticket::{State, Ticket};
pub use verdict::{Header, Mode, Quota, Reason, Verdict};

#[cfg(all(doctest, feature = "axum"))]
#[doc = include_str!("../tests/manual/rules.md")]
#[doc = include_str!("../tests/manual/tower.md")]
#[doc = include_str!("../tests/manual/quotas.md")]
#[doc = include_str!("../tests/manual/concurrency.md")]
#[doc = include_str!("../tests/manual/recipes.md")]
#[doc = include_str!("../tests/manual/migrating.md")]
struct Manual;
