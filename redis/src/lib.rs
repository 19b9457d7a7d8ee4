#![doc = include_str!("../README.md")]

mod answer;
mod ban;
mod charge;
mod credentials;
mod fleet;
mod fork;
mod io;
mod limiter;
mod node;
mod options;
mod permit;
mod quota;
mod stats;
mod target;
#[cfg(all(feature = "testing", unix))]
pub mod testing;
mod tier;
mod wire;

pub use answer::{Answer, Receipt, Source, Verdict};
pub use ban::{BanBuilder, SharedBan};
pub use charge::Charge;
pub use credentials::{Credentials, CredentialsProvider};
pub use fleet::{Fleet, FleetBuilder};
pub use floodweir::backend::{OnFailure, Pending};
pub use limiter::{LimiterBuilder, SharedLimiter};
pub use options::Options;
pub use permit::SharedPermit;
pub use stats::{Event, Stats};

use std::sync::{Mutex, MutexGuard, PoisonError};

fn invalid(message: impl Into<String>) -> floodweir::Error {
    floodweir::Error::InvalidSetting(message.into())
}

/// No lock here guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(doctest)]
#[doc = include_str!("../tests/manual/redis.md")]
struct Manual;
