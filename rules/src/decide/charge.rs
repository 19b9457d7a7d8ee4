//! Turns checks into charges for the backend, and its answers into results.

use std::time::Duration;

use floodweir::backend::{Adjust, Answer, Answers, Charge, Check, ENFORCING, MaxWait};
use smallvec::SmallVec;

use super::check::{Charged, CheckResult, KeyCheck, Kind};
use super::{Evaluation, Progress, Subject};
use crate::config::Cost;
use crate::state::RuleSet;
use crate::{Mode, Reason};

impl Evaluation {
    /// Puts the checks that are due to the backend.
    #[inline]
    pub fn charge(&mut self, set: &RuleSet) -> Progress {
        let mut answers = Answers::new();
        let pending = match &*self.checks {
            [] => return Progress::Done,
            [check] if check.is_due() => {
                set.backend().decide(&[self.charge_of(set, check)], &mut answers)
            }
            checks => {
                let mut charges = SmallVec::<[Charge; 4]>::new();
                for check in checks.iter().filter(|check| check.is_due()) {
                    let mut charge = self.charge_of(set, check);
                    // A check that is malformed refuses its group without being asked.
                    let stops =
                        |other: &KeyCheck| other.mode == Mode::Enforce || other.rule == check.rule;
                    charge.check.charges = !checks
                        .iter()
                        .any(|other| other.result.reason == Reason::Malformed && stops(other));
                    charges.push(charge);
                }
                set.backend().decide(&charges, &mut answers)
            }
        };
        match pending {
            None => self.take_answers(set, &answers),
            Some(pending) => Progress::Backend(Box::new(pending)),
        }
    }

    #[inline(always)]
    fn charge_of<'a>(&'a self, set: &'a RuleSet, check: &'a KeyCheck) -> Charge<'a> {
        let rule = check.rule(set);
        let cost = if check.kind == Kind::Preflight { 0 } else { check.cost };
        // What is 0 only for now must not pass a limit that is used up.
        let is_estimate = || {
            matches!(check.kind, Kind::Password | Kind::Preflight)
                || matches!(rule.spec.cost_at(check.cost_number), Cost::Attr(_))
        };
        let need = if cost == 0 && is_estimate() { 1 } else { cost };
        let max_wait = match self.max_wait.unwrap_or(rule.spec.max_wait) {
            max_wait if max_wait.is_zero() || !check.is_charge() => 0,
            max_wait => {
                max_wait.saturating_sub(self.waited).as_nanos().try_into().unwrap_or(u64::MAX)
            }
        };
        let terms = Check { cost, need, max_wait: MaxWait::QueueOr(max_wait), charges: true };
        Charge {
            ban: rule.ban.as_ref().filter(|_| check.is_charge()),
            group: if check.mode == Mode::Enforce { ENFORCING } else { check.rule + 1 },
            wants_more_after: set.config.ietf_headers,
            only_if_known: check.kind == Kind::Former,
            ..Charge::new(check.plan(set), self.key(check), terms)
        }
    }

    /// Notes the backend's answers to the checks that were due, and says what follows.
    #[inline(always)]
    pub fn take_answers(&mut self, set: &RuleSet, answers: &[Answer]) -> Progress {
        let waits = answers.iter().any(|answer| answer.decision.delay_ns() > 0);
        let delay = self.note_answers(set, answers, waits || self.needs_receipts(set));
        if self.is_refused() {
            self.refund(set, |_| true);
        } else if delay > 0 {
            return Progress::Turn(Duration::from_nanos(delay));
        }
        Progress::Done
    }

    /// Whether a later step may correct the charges.
    #[inline(always)]
    pub(super) fn needs_receipts(&self, set: &RuleSet) -> bool {
        let needs_more = |check: &KeyCheck| {
            check.is_deferred() || check.kind == Kind::Preflight || check.rule(set).needs_end
        };
        !self.has_ended
            && (self.subject == Subject::Call { is_refundable: true }
                || self.checks.iter().any(needs_more))
    }

    /// Returns the longest delay that an enforcing rule asks for.
    #[inline(always)]
    fn note_answers(&mut self, set: &RuleSet, mut answers: &[Answer], keeps_receipts: bool) -> u64 {
        let mut delay = 0;
        for check in self.checks.iter_mut().filter(|check| check.is_due()) {
            let own = answers.split_off(..check.plan(set).limits().len()).unwrap_or_default();
            for (limit, answer) in own.iter().enumerate() {
                let result = CheckResult::new(limit, answer);
                if limit == 0 || result.weight() > check.result.weight() {
                    check.result = result;
                }
                let waits = answer.decision.delay_ns() > 0;
                if waits && check.mode == Mode::Enforce && check.is_charge() {
                    delay = answer.decision.delay_ns().max(delay);
                }
                if keeps_receipts {
                    check.charged.extend(answer.receipt().map(|receipt| Charged {
                        limit,
                        receipt,
                        waits,
                    }));
                }
            }
            if own.first().is_some_and(|answer| answer.ban_began) {
                check.rule(set).counts.count_ban();
            }
            check.is_decided = true;
        }
        delay
    }

    /// Goes on once the turn has come.
    pub fn take_turn(&mut self, set: &RuleSet) {
        let keeps = self.needs_receipts(set);
        for check in &mut self.checks {
            check.charged.retain_mut(|charged| {
                charged.waits = false;
                keeps
            });
        }
    }

    /// Gives back what the backend charged for a request that has gone.
    pub fn abandon(&mut self, set: &RuleSet, answers: &[Answer]) {
        self.note_answers(set, answers, true);
        self.refund(set, |_| true);
    }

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
            for charged in std::mem::take(&mut check.charged) {
                if let Some(adjust) = adjust(check, &charged) {
                    drop(set.backend().adjust(
                        check.plan(set),
                        charged.limit,
                        &charged.receipt,
                        adjust,
                    ));
                }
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
