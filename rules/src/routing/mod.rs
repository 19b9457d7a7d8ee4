//! From a method and a path to the rules that they meet.

mod exclusions;
mod headers;
mod overrides;
mod path;
mod pattern;
mod query;
mod router;
mod trie;

pub(crate) use exclusions::Exclusions;
pub(crate) use headers::{cookie_value, each_cookie, each_host, host_name};
pub(crate) use path::{Reading, Target, fold};
pub(crate) use pattern::{Method, Pattern};
pub(crate) use query::each_param;
pub(crate) use router::{Matched, Router, Waivers};
