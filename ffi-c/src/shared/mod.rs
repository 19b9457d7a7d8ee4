//! Limits that hold across processes, on Redis, without the rules.

mod answer;
mod credentials;
mod fleet;
mod limiter;
mod pending;
mod quota;

pub use answer::*;
pub use credentials::*;
pub use fleet::*;
pub use limiter::*;
pub use pending::*;
pub use quota::*;
