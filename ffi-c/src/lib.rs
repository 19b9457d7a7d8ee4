//! The C ABI of Floodweir. `include/floodweir.h` is generated from this crate, and opens with the
//! conventions that every function follows.
//!
//! A pointer to one value arrives as an `Option` of a reference or a box, which has the same ABI.
//! Arrays and strings are read by `pointer`, and every entry runs inside `result::fence`.

#![allow(non_camel_case_types, reason = "these are the names in the header")]
#![allow(clippy::missing_safety_doc, reason = "the header states one contract for all pointers")]
#![cfg_attr(not(feature = "full"), allow(dead_code, reason = "some helpers serve only the rules"))]

mod pointer;
mod result;
mod text;

mod clock;
mod decision;
mod limiter;

mod charges;
mod many;
mod quota;
mod report;
mod turn;
mod wait;

mod progress;
mod queue;
mod strings;

#[cfg(feature = "full")]
mod confirm;
#[cfg(feature = "full")]
mod lists;
#[cfg(feature = "full")]
mod rules;
#[cfg(feature = "full")]
mod shared;

pub use charges::*;
pub use clock::*;
pub use decision::*;
pub use limiter::*;
pub use many::*;
pub use progress::*;
pub use queue::*;
pub use quota::*;
pub use report::*;
pub use result::*;
#[cfg(feature = "full")]
pub use rules::*;
#[cfg(feature = "full")]
pub use shared::*;
pub use strings::*;
pub use text::*;
pub use turn::*;
pub use wait::*;
