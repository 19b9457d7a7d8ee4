//! Looking at one key.

use std::time::Duration;

use floodweir::backend::{Answers, Charge, Check, Origin, Pending, Status, Wants};
use floodweir::{Limit, Usage};

use super::account::{Account, AccountError, InUse, Target};
use crate::state::RulePlan;
use crate::{Rules, UnknownName};

/// Where one key of a rule stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct KeyState {
    /// The rule or limiter.
    pub rule: String,
    /// The key as it was understood, with secrets masked.
    pub identity: String,
    /// Each limit of the plan.
    pub limits: Vec<LimitState>,
    /// What is left of its ban.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub banned_for: Option<Duration>,
    /// What is left of its pause.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub paused_for: Option<Duration>,
    /// Whether the figures came from Redis.
    pub shared: bool,
}

/// Where a key stands against one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct LimitState {
    /// The limit.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub limit: Limit,
    /// The cost that counts against it, debt included. For `concurrent`, the permits that are held.
    pub used: u64,
    /// What has been added to the current window.
    pub granted: u64,
    /// The largest cost that would pass now.
    pub remaining: u64,
    /// How long until the whole capacity is back. For a fixed or calendar window, that is its end.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub reset_after: Duration,
    /// When that is, since the Unix epoch.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub resets_at: Duration,
    /// Whether the limit is shared, and these figures are this node's as Redis did not answer.
    pub degraded: bool,
}

/// Looks at a key under some plans. A limit is left out if another plan's has the key's usage in that period.
fn look(target: &Target, plans: Vec<RulePlan>, in_use: InUse) -> Pending<KeyState> {
    let (set, rule) = (&target.set, target.rule());
    let permits = plans.iter().find_map(|plan| plan.permits.as_ref());
    let plans: Vec<_> = plans.iter().map(|plan| &plan.rates).chain(permits).collect();
    let limits = plans
        .iter()
        .flat_map(|plan| plan.limits().iter().map(|&limit| (plan.spec().name.id(), limit)));
    let is_shown = |(plan, limit): (Option<u32>, Limit)| {
        let mut holders =
            in_use.iter().filter(|(_, other)| other.period() == limit.period()).peekable();
        (limit, holders.peek().is_none() || holders.any(|(holder, _)| *holder == plan))
    };
    let limits: Vec<_> = limits.map(is_shown).collect();
    let check = Check { anchor: target.anchor, ..Check::new(0).peek() };
    let charge = |&plan| Charge {
        ban: rule.ban.as_ref(),
        wants: Wants::Usage,
        ..Charge::new(plan, &target.key, check)
    };
    // In one call, two plans' limits of the same period would be taken for one.
    let answers = plans
        .iter()
        .map(|plan| set.backend().ask(charge(plan)))
        .fold(Pending::ready(Answers::new()), |all, own| {
            all.and_then(|all| own.map(|own| all.into_iter().chain(own).collect()))
        });
    let (name, identity) = (rule.spec.name.clone(), set.runtime.mask.label(&target.key));
    let (is_shared, clock) = (rule.is_shared(), set.runtime.clock.clone());
    answers.map(move |answers| {
        let shown = limits.into_iter().zip(&answers).filter(|((_, is_shown), _)| *is_shown);
        let state = |((limit, _), answer)| {
            let Usage { used, granted, remaining, resets_at, degraded, .. } =
                Usage::of(limit, answer, &clock);
            LimitState {
                limit,
                used,
                granted,
                remaining,
                reset_after: answer.decision.reset_after(),
                resets_at,
                degraded,
            }
        };
        let left_of =
            |status| answers.iter().find(|answer| answer.status == status)?.decision.retry_after();
        KeyState {
            rule: name,
            identity,
            limits: shown.map(state).collect(),
            banned_for: left_of(Status::Banned),
            paused_for: left_of(Status::Paused),
            shared: is_shared && answers.iter().all(|answer| answer.origin == Origin::Holder),
        }
    })
}

impl Rules {
    /// What an account has used of each of its limits. It charges nothing.
    ///
    /// `name` is a rule, or else a limiter; `limiters.NAME` is always a limiter.
    pub fn usage(&self, name: &str, account: &Account) -> Result<Pending<KeyState>, AccountError> {
        Ok(Target::of(self, name, account)?.with_its_plans(look))
    }

    /// The [`usage`](Self::usage) of the [`Account`] that has this key and plan, and no billing date.
    pub fn peek(
        &self,
        name: &str,
        key: &str,
        plan: &str,
    ) -> Result<Pending<KeyState>, UnknownName> {
        let target = Target::new(self, name, key)?;
        let unknown = UnknownName::new(
            "plan",
            plan,
            target.rule().spec.plans.iter().map(|(plan, _)| &**plan),
        );
        Ok(target.with_plan(plan).map_err(|_| unknown)?.with_its_plans(look))
    }
}
