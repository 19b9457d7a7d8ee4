//! From a method and a path to the rules that they meet.

mod path;
mod pattern;
mod router;

pub(crate) use path::{Reading, Target, fold};
pub(crate) use pattern::{Method, Pattern};
pub(crate) use router::{Matched, Router};
