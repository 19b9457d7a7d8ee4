//! What operators see and do: metrics, events, descriptions, and one key's state.

mod account;
mod client;
mod describe;
mod events;
mod explain;
mod inspect;
mod metrics;
mod operate;
mod warnings;

pub use account::{Account, AccountError};
pub use client::ClientAddress;
pub use describe::{Description, Needs, RuleDescription};
pub use events::Offender;
pub use explain::{Explained, Explanation, LeftOut};
pub use inspect::{KeyState, LimitState};
pub use metrics::{EndpointMetrics, Metrics, PolicyMetrics, Sample};
