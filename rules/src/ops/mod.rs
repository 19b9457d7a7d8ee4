//! What operators see and do: metrics, events, descriptions, and one key's state.

mod account;
mod client;
mod describe;
mod events;
mod explain;
mod inspect;
mod metrics;
mod operate;
#[cfg(feature = "serde")]
mod serialize;

pub use account::{Account, AccountError};
pub use client::ClientAddress;
pub use describe::{Description, Needs, RuleDescription};
pub(crate) use events::Events;
pub use events::{Event, Offender, QuotaWarning, Refusal};
pub use explain::{Explained, Explanation, LeftOut};
pub use inspect::{KeyState, LimitState};
pub use metrics::{EndpointMetrics, Metrics, PolicyMetrics, RedisMetrics, Sample};
