//! The permits that a request holds under `concurrent` limits.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use floodweir::backend::{Adjust, Plan, Receipt};

use super::Evaluation;
use super::check::{CheckId, KeyCheck, Kind};
use crate::state::RuleSet;

pub(super) struct HeldPermit {
    check: CheckId,
    plan: Arc<Plan>,
    receipt: Receipt,
}

impl HeldPermit {
    pub(super) fn new(set: &RuleSet, check: &KeyCheck, plan: &Arc<Plan>, receipt: Receipt) -> Self {
        check.rule(set).counts.permits.fetch_add(receipt.charge.cost(), Relaxed);
        Self { check: check.id(), plan: plan.clone(), receipt }
    }

    fn release(self, set: &RuleSet) {
        let Self { check, plan, receipt } = self;
        let (charge, counts) = (receipt.charge, &set.rules[check.rule as usize].counts);
        drop(set.backend().adjust(&plan, 0, &receipt, Adjust::Refund(charge, charge.cost())));
        counts.permits.fetch_sub(charge.cost(), Relaxed);
        plan.keyspace().waiters().wake(plan.pooled_digest(charge.digest()));
    }
}

/// Permits that have been taken out of their ticket. Dropping this releases them.
#[cfg(feature = "tower")]
pub(crate) struct DetachedPermits(Arc<RuleSet>, Vec<HeldPermit>);

#[cfg(feature = "tower")]
impl Drop for DetachedPermits {
    fn drop(&mut self) {
        self.1.drain(..).for_each(|held| held.release(&self.0));
    }
}

impl KeyCheck {
    /// The plan under which it takes permits. A request whose response is known takes none.
    #[inline]
    pub(super) fn permits<'a>(
        &'a self,
        set: &'a RuleSet,
        has_ended: bool,
    ) -> Option<&'a Arc<Plan>> {
        self.plan(set).permits.as_ref().filter(|_| self.kind == Kind::Plain && !has_ended)
    }
}

impl Evaluation {
    #[inline]
    pub fn holds_permits(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| !rare.permits.is_empty())
    }

    pub(super) fn checks_with_permits(&self) -> Vec<CheckId> {
        self.rare.iter().flat_map(|rare| &rare.permits).map(|held| held.check).collect()
    }

    /// A rule of it that has `concurrent`, whether or not it has the permits yet.
    pub fn takes_permits<'s>(&self, set: &'s RuleSet) -> Option<&'s str> {
        let check = self.checks.iter().find(|check| check.permits(set, false).is_some())?;
        Some(&check.rule(set).spec.name)
    }

    #[cfg(feature = "tower")]
    pub fn detach_permits(&mut self, set: &Arc<RuleSet>) -> DetachedPermits {
        DetachedPermits(set.clone(), std::mem::take(&mut self.rare().permits))
    }

    #[inline]
    pub fn release(&mut self, set: &RuleSet) {
        self.release_of(set, |_| true);
    }

    #[inline]
    pub(super) fn release_of(&mut self, set: &RuleSet, chosen: impl Fn(CheckId) -> bool) {
        if let Some(rare) = &mut self.rare {
            rare.permits
                .extract_if(.., |held| chosen(held.check))
                .for_each(|held| held.release(set));
        }
    }
}
