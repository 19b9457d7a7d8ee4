//! One list of a rule's limits, as the backend's plans.

use std::sync::Arc;

use floodweir::Limit;
use floodweir::backend::Plan;

use super::warnings::Warnings;

/// Rates and permits are in separate keyspaces, so that no flood, reset or restart of the first touches the second.
#[derive(Clone)]
pub(crate) struct RulePlan {
    /// Those of `rates`, and then that of `permits`. A request's answers are in this order.
    pub limits: Arc<[Limit]>,
    /// Every limit but `concurrent`.
    pub rates: Arc<Plan>,
    pub permits: Option<Arc<Plan>>,
    pub warnings: Option<Arc<Warnings>>,
}

impl RulePlan {
    /// The plans that a request is charged under.
    pub fn charged(&self) -> impl Iterator<Item = &Arc<Plan>> {
        [&self.rates].into_iter().chain(&self.permits)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.charged().chain(self.warnings.iter().flat_map(|warnings| warnings.plans()))
    }

    /// The index of the limit that takes grants: its longest calendar or fixed window.
    pub fn quota(&self) -> Option<usize> {
        let quotas =
            self.limits.iter().enumerate().filter(|(_, limit)| limit.algorithm().is_quota());
        quotas.rev().max_by_key(|(_, limit)| limit.period()).map(|(index, _)| index)
    }
}
