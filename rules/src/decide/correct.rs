//! Refunds, and actual costs in place of estimates.

use floodweir::backend::Adjust;

use super::check::{Charged, KeyCheck, Kind};
use super::{Evaluation, Subject};
use crate::config::Cost;
use crate::state::RuleSet;

impl Evaluation {
    /// Corrects the charges of the `chosen` checks, each once.
    fn correct(
        &mut self,
        set: &RuleSet,
        chosen: impl Fn(&KeyCheck) -> bool,
        adjust: impl Fn(&KeyCheck, &Charged) -> Option<Adjust>,
    ) {
        for check in
            self.checks.iter_mut().filter(|check| !check.charged.is_empty() && chosen(check))
        {
            let mut has_grown = false;
            for charged in std::mem::take(&mut check.charged) {
                if let Some(adjust) = adjust(check, &charged) {
                    has_grown |= matches!(adjust, Adjust::Overdraw(_));
                    drop(set.backend().adjust(
                        &check.plan(set).rates,
                        charged.limit,
                        &charged.receipt,
                        adjust,
                    ));
                }
            }
            if let Some(warnings) =
                check.plan(set).warnings.as_ref().filter(|_| has_grown && check.kind == Kind::Plain)
            {
                warnings.observe_again(&self.keys[check.key.clone()], check.anchor);
            }
        }
    }

    /// A turn that has not come is given back only where that keeps the order.
    pub(crate) fn refund(&mut self, set: &RuleSet, chosen: impl Fn(&KeyCheck) -> bool) {
        self.correct(set, chosen, |_, Charged { receipt, waits, .. }| match waits {
            true => Some(Adjust::Cancel(receipt.charge)),
            false => Adjust::settling(receipt.charge, 0),
        });
    }

    pub(super) fn settle_at(
        &mut self,
        set: &RuleSet,
        chosen: impl Fn(&KeyCheck) -> bool,
        actual: u64,
    ) {
        self.correct(set, chosen, |_, charged| Adjust::settling(charged.receipt.charge, actual));
    }

    /// For checks that were charged 0 in place of their cost.
    pub(super) fn settle_at_cost(&mut self, set: &RuleSet, chosen: impl Fn(&KeyCheck) -> bool) {
        self.correct(set, chosen, |check, charged| {
            Adjust::settling(charged.receipt.charge, check.cost)
        });
    }

    /// Corrects the costs that came from `attr`, or with `None` all that were estimates.
    pub fn settle(&mut self, set: &RuleSet, attr: Option<&str>, actual: u64) {
        let is_call = self.subject != Subject::Request;
        let is_estimated = |check: &KeyCheck| match check.rule(set).spec.cost_at(check.cost_number)
        {
            Cost::Attr(name) => {
                check.is_charge() && attr.is_none_or(|attr| attr.eq_ignore_ascii_case(name))
            }
            Cost::Fixed(_) => is_call,
        };
        self.settle_at(set, is_estimated, actual);
    }
}
