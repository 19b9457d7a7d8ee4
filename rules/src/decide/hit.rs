//! What a request's checks look like from outside.

use floodweir::Limit;

use crate::{Mode, Reason};

/// One rule applied to one key, as [`Rules::check_traced`](crate::Rules::check_traced) reports it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Hit<'a> {
    /// The rule's index in the file. One past the last is `preflight`.
    pub rule: usize,
    /// The rule's name.
    pub name: &'a str,
    /// The rule's mode.
    pub mode: Mode,
    /// The key, which [`Rules::key_label`](crate::Rules::key_label) shows.
    pub key: &'a [u8],
    /// 0 for the rule's `limit`, then its plans in order, and `usize::MAX` for a customer's custom limits.
    pub tier: usize,
    /// The plan whose limits apply.
    pub plan: Option<&'a str>,
    /// The limits that apply; none if unlimited.
    pub limits: &'a [Limit],
    /// What the request costs here.
    pub cost: u64,
    /// This rule's own answer, whatever the others said.
    pub reason: Reason,
}
