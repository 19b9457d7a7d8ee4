//! The rules: from a request to a verdict.

mod load;
mod request;
mod verdict;

mod check;
mod ticket;

mod account;
mod event;
mod operate;

pub use account::*;
pub use check::*;
pub use event::*;
pub use load::*;
pub use operate::*;
pub use request::*;
pub use ticket::*;
pub use verdict::*;
