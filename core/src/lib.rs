#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod algorithm;
#[doc(hidden)]
pub mod backend;
mod background;
mod batch;
mod bounds;
mod budget;
mod builder;
mod calendar;
mod clock;
mod counter;
mod decision;
mod error;
mod expiring;
pub mod key;
mod lateness;
mod limit;
mod limiter;
mod operation;
mod pending;
mod permit;
mod quota;
mod receipt;
mod record;
mod secret;
mod spelling;
mod stable_hash;
mod state_file;
mod stats;
mod store;
mod sync;
mod table;
mod thread;
#[cfg(feature = "stream")]
mod throttle;
mod top_keys;
mod wait;
mod waiters;

#[cfg(all(test, floodweir_loom))]
mod loom_tests;

pub use batch::{Charge, check_all, peek_all};
pub use bounds::{DEFAULT_MAX_KEYS, OnFull};
pub use budget::MemoryBudget;
pub use builder::Builder;
pub use calendar::{Anchor, CalendarUnit};
pub use clock::{Clock, ManualClock};
#[doc(hidden)]
pub use counter::Counter;
pub use decision::{Decision, Outcome};
pub use error::{Error, Printable};
pub use key::Key;
pub use limit::{Algorithm, Limit};
pub use limiter::Limiter;
pub use permit::{OwnedPermit, Permit};
pub use quota::Usage;
pub use receipt::Receipt;
pub use spelling::parse_duration;
pub use stats::Stats;
#[cfg(feature = "stream")]
pub use throttle::throttle;
pub use top_keys::KeyCount;
#[doc(hidden)]
pub use top_keys::TopKeys;
pub use wait::Turn;
#[doc(hidden)]
pub use wait::{Wait, WaitStep};

#[cfg(doctest)]
#[doc = include_str!("../tests/overview.md")]
#[doc = include_str!("../tests/manual/rust.md")]
struct Manual;
