//! Changing one key: resetting it, granting it more, and pausing it.

use std::time::Duration;

use floodweir::backend::{Grant, Pending};

use super::account::{Account, AccountError, Target};
use crate::key::WRONG_PASSWORDS;
use crate::state::RulePlan;
use crate::{Rules, UnknownName};

impl Rules {
    /// Gives one key its whole capacity back under every plan and custom limit, drops its grant, and lifts its ban and
    /// its pause. An address's wrong passwords are forgotten too. Permits stay with their calls.
    ///
    /// The arguments are those of [`peek`](Self::peek). The answer is false if Redis did not confirm it.
    pub fn reset(&self, name: &str, key: &str) -> Result<Pending<bool>, UnknownName> {
        let target = Target::new(self, name, key)?;
        let (rule, backend, key) = (target.rule(), target.set.backend(), &target.key);
        let rates: Vec<_> = target.listed_plans().map(|plan| &plan.rates).collect();
        let mut steps = vec![backend.reset(&rates, key)];
        if rule.needs_identity && !target.is_customer() {
            steps.push(backend.reset(&rates, &[&[WRONG_PASSWORDS], &**key].concat()));
        }
        steps.extend(rule.any_permits().map(|permits| backend.reset(&[&permits], key)));
        steps.extend(
            target.listed_plans().filter_map(|plan| Some(plan.warnings.as_ref()?.forget(key))),
        );
        steps.extend(rule.ban.iter().map(|ban| backend.lift(ban, key)));
        Ok(steps.into_iter().fold(Pending::ready(true), Pending::and))
    }

    /// Adds an amount to the current window of an account's longest calendar or fixed window, even past the capacity.
    /// It follows a customer to another plan with the same period, and lapses with the window.
    ///
    /// The answer is false if it found no room, or Redis did not confirm it. A late reply may then still show that it
    /// was made, so read the [`usage`](Self::usage) before you grant again.
    pub fn grant(
        &self,
        name: &str,
        account: &Account,
        amount: u64,
    ) -> Result<Pending<bool>, AccountError> {
        let target = Target::of(self, name, account)?;
        let with_quota = |plan: &RulePlan| Some((plan.rates.clone(), plan.quota()?));
        let otherwise = match &target.plan {
            Some(plan) => with_quota(plan),
            None => target
                .listed_plans()
                .take(if target.is_customer() { usize::MAX } else { 1 })
                .find_map(with_quota),
        };
        let otherwise = otherwise.ok_or_else(|| {
            AccountError::Invalid(format!(
                "only a calendar or fixed window takes a grant, and this plan of {name} has none"
            ))
        })?;
        let grant = Grant { amount, anchor: target.anchor };
        grant.validate(otherwise.0.limits()[otherwise.1])?;
        Ok(target.with_its_plans(move |target, plans, in_use| {
            // A customer who has changed plan may have windows of several periods, and which is current is not known.
            let mut quotas: Vec<_> = plans.iter().filter_map(with_quota).collect();
            quotas.sort_by_key(|(plan, index)| {
                let limit = plan.limits()[*index];
                (limit.period(), !in_use.contains(&(plan.spec().name.id(), limit)))
            });
            quotas.dedup_by_key(|(plan, index)| plan.limits()[*index].period());
            if quotas.is_empty() {
                quotas.push(otherwise);
            }
            let add = |(plan, index)| target.set.backend().grant(&plan, index, &target.key, grant);
            quotas.into_iter().map(add).fold(Pending::ready(true), Pending::and)
        }))
    }

    /// Holds a key's calls, queued ones included, for up to 366 days. Pauses overlap, and do not add up. A call waits
    /// if its `max-wait` allows, and is refused otherwise.
    ///
    /// The arguments are those of [`peek`](Self::peek). After false, Redis did not confirm it, and it may hold on this
    /// node alone.
    pub fn pause(
        &self,
        name: &str,
        key: &str,
        length: Duration,
    ) -> Result<Pending<bool>, UnknownName> {
        let target = Target::new(self, name, key)?;
        let (rule, length) = (target.rule(), length.as_nanos().try_into().unwrap_or(u64::MAX));
        let plans = [rule.plans[0][0].rates.clone()].into_iter().chain(rule.any_permits());
        Ok(plans.fold(Pending::ready(true), |done, plan| {
            done.and(target.set.backend().pause(&plan, &target.key, length))
        }))
    }
}
