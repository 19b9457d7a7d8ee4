//! One line of an all-or-nothing call.

use std::sync::Arc;
use std::time::Duration;

use floodweir::{Decision, Outcome};

use crate::tier::Tier;
use crate::{SharedBan, SharedLimiter};

/// The group of the charges that can refuse a call.
pub(crate) const ENFORCING: u32 = 0;

/// A cost to one key of one limiter, for [`Fleet::check_all`](crate::Fleet::check_all).
#[derive(Clone, Copy)]
pub struct Charge<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) ask: Ask<'a>,
}

/// A charge without its key's text.
#[derive(Clone, Copy)]
pub(crate) struct Ask<'a> {
    pub tier: &'a Arc<Tier>,
    pub id: u64,
    pub cost: u64,
    pub max_wait: Duration,
    pub group: u32,
    pub ban: Option<&'a Arc<Tier>>,
}

impl<'a> Charge<'a> {
    /// An enforcing charge that does not wait.
    #[inline]
    pub fn new(
        limiter: &'a SharedLimiter,
        key: &'a (impl AsRef<[u8]> + ?Sized),
        cost: u64,
    ) -> Self {
        let (key, tier) = (key.as_ref(), &limiter.tier);
        let id = tier.node.id_of(key);
        Self {
            key,
            ask: Ask { tier, id, cost, max_wait: Duration::ZERO, group: ENFORCING, ban: None },
        }
    }

    /// Lets a bucket reserve a turn up to this far ahead, which the decision's delay then gives.
    ///
    /// Other algorithms deny, and the caller may come back after the decision's retry time.
    #[must_use]
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.ask.max_wait = max_wait;
        self
    }

    /// Refuses while the key is banned, and counts a refusal toward a ban: once a call, however many charges share it.
    #[must_use]
    pub fn ban(mut self, ban: &'a SharedBan) -> Self {
        self.ask.ban = Some(&ban.tier);
        self
    }

    /// Never refuses the call. It is charged only if all of its group and all enforcing charges pass.
    #[must_use]
    pub fn advisory(mut self, group: u32) -> Self {
        self.ask.group = group.saturating_add(1);
        self
    }
}

impl Ask<'_> {
    /// A denial that the caller will wait out is not a refusal yet.
    pub fn is_strike(&self, decision: &Decision) -> bool {
        decision.outcome() == Outcome::TooCostly
            || decision.retry_after().is_some_and(|wait| wait > self.max_wait)
    }

    pub fn shares_ban_with(&self, other: &Ask<'_>) -> bool {
        self.id == other.id && self.ban.zip(other.ban).is_some_and(|(a, b)| a.owner == b.owner)
    }
}
