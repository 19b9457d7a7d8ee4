//! Limits that hold across processes, on Redis, without the rules.

mod answer;
mod fleet;
mod limiter;
mod pending;

pub use answer::*;
pub use fleet::*;
pub use limiter::*;
pub use pending::*;
