//! Rate limits that a fleet shares through Redis, and that keep deciding locally when Redis fails.
//!
//! ```no_run
//! use floodweir_redis::{Fleet, Options};
//!
//! let fleet = Fleet::connect(Options::new("redis://localhost:6379")?)?;
//! let limiter = fleet.limiter("api", "100/s burst 200".parse()?).build()?;
//! let answer = limiter.check("user:42").wait(); // or .await, on any executor
//! println!("{}", answer.is_allowed());
//! # Ok::<(), floodweir::Error>(())
//! ```
//!
//! A call is answered on the caller's thread when Redis has just refused the same key, has leased its calls to this node,
//! or is known to be down.
//! Otherwise it goes to the fleet's I/O thread, which runs the calls that have gathered as one script. Whatever Redis
//! has not answered by the deadline is decided by the limiter's [`OnFailure`].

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
#[doc = include_str!("../../docs/redis.md")]
struct Manual;
