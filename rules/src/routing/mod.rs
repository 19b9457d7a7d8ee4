//! Paths, queries and headers, and the patterns that match them.

mod exclusions;
mod headers;
mod path;
mod pattern;
mod query;
mod trie;

pub(crate) use exclusions::Exclusions;
pub(crate) use headers::{cookie_value, each_cookie, each_host, host_name};
pub(crate) use path::{Reading, Target, fold};
pub(crate) use pattern::{Method, Pattern};
pub(crate) use query::each_param;
pub(crate) use trie::{Mark, Marks, Node, Role};
