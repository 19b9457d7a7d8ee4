//! One rate-limit rules file, from HTTP request to 429, for every host of Floodweir.
//!
//! Read a [`Config`], start [`Rules`] from it, and show them each [`Request`]. The [`Ticket`] that comes back has a
//! [`Verdict`], with the status, headers and body to answer with.
//!
//! ```
//! use floodweir_rules::{Config, Identity, Peer, Request, Rules};
//!
//! let yaml = "floodweir: {rules: {login: {match: POST /login, key: ip, limit: 1/m}}}";
//! let rules = Rules::new(Config::from_yaml(yaml, "rules.yml")?)?;
//!
//! let request = Request { method: b"POST", target: b"/login", peer: Peer::parse("192.0.2.1"), ..Request::default() };
//! assert!(rules.check(&request, &Identity::default()).wait().is_allowed());
//! assert_eq!(rules.check(&request, &Identity::default()).wait().status(), 429);
//! # Ok::<(), floodweir_rules::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `redis` (default) | limits that are shared through Redis |
//! | `tower` | a tower layer |
//! | `axum` | the layer takes the peer and the route from axum |
//! | `tonic` | the layer takes the peer from tonic's server |
//! | `serde` | `Serialize` for metrics, events and descriptions |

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
#[doc = include_str!("../../docs/rules.md")]
#[doc = include_str!("../../docs/tower.md")]
#[doc = include_str!("../../docs/quotas.md")]
#[doc = include_str!("../../docs/concurrency.md")]
struct Manual;
