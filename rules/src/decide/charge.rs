//! Turns checks into charges for the backend, and its answers into results.

use std::time::Duration;

use floodweir::Limit;
use floodweir::backend::{
    Answer, Answers, Charge, Check, ENFORCING, MaxWait, Pending, Status, Wants,
};
use smallvec::SmallVec;

use super::check::{Charged, CheckId, CheckResult, KeyCheck, Kind};
use super::permits::HeldPermit;
use super::{Awaited, Evaluation, Progress, Subject};
use crate::config::Cost;
use crate::ietf::Standing;
use crate::state::RuleSet;
use crate::{Mode, Reason};

/// What a caller is told who would overtake those that wait for a permit.
const QUEUE_RETRY: Duration = Duration::from_secs(1);

impl Evaluation {
    /// Puts the checks that are due to the backend.
    #[inline]
    pub fn charge(&mut self, set: &RuleSet) -> Progress {
        let mut answers = Answers::new();
        let pending = match &*self.checks {
            [] => return Progress::Done,
            [check] if check.is_due() && check.plan(set).permits.is_none() => {
                set.backend().decide(&[self.charge_of(set, check)], &mut answers)
            }
            _ => self.ask_all(set, &mut answers),
        };
        match pending {
            None => self.take_answers(set, &mut answers),
            Some(pending) => Progress::Pending(Awaited::Charges, Box::new(pending)),
        }
    }

    fn ask_all(&mut self, set: &RuleSet, answers: &mut Answers) -> Option<Pending<Answers>> {
        let (mut charges, mut behind) = (SmallVec::<[Charge; 4]>::new(), Vec::new());
        let is_again = self.gives_up_at().is_some();
        for check in self.checks.iter().filter(|check| check.is_due()) {
            let mut charge = self.charge_of(set, check);
            // A check that is malformed refuses its group without being asked.
            let stops = |other: &KeyCheck| other.mode == Mode::Enforce || other.rule == check.rule;
            charge.check.charges = !self
                .checks
                .iter()
                .any(|other| other.result.reason == Reason::Malformed && stops(other));
            // A rule that only watches must not count each look of a request that waits.
            charge.strikes = check.mode == Mode::Enforce || !is_again;
            let permits = check.permits(set, self.has_ended);
            if permits.is_none() || !charge.plan.limits().is_empty() {
                charges.push(charge);
            }
            if let Some(plan) = permits {
                let will_wait = check.mode == Mode::Enforce && !self.patience(set, check).is_zero();
                let permits = Charge {
                    plan,
                    strikes: charge.strikes && !will_wait,
                    wants: Wants::Nothing,
                    ..charge
                };
                behind.extend(self.is_behind(check, &permits).then(|| check.id()));
                charges.push(permits);
            }
        }
        if !behind.is_empty() {
            charges.iter_mut().for_each(|charge| charge.check.charges = false);
        }
        let pending = set.backend().decide(&charges, answers);
        drop(charges);
        if !behind.is_empty() || self.rare.is_some() {
            self.rare().behind = behind;
        }
        pending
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
        let max_wait =
            MaxWait::QueueOr(self.patience(set, check).as_nanos().try_into().unwrap_or(u64::MAX));
        let terms = Check { cost, need, max_wait, charges: true, anchor: check.anchor };
        Charge {
            ban: rule.ban.as_ref().filter(|_| check.is_charge()),
            group: if check.mode == Mode::Enforce { ENFORCING } else { check.rule + 1 },
            wants: if set.config.ietf_headers { Wants::MoreAfter } else { Wants::Nothing },
            only_if_known: check.kind == Kind::Former,
            ..Charge::new(&check.plan(set).rates, self.key(check), terms)
        }
    }

    /// Notes the backend's answers to the checks that were due, and says what follows.
    #[inline(always)]
    pub fn take_answers(&mut self, set: &RuleSet, answers: &mut [Answer]) -> Progress {
        if self.rare.is_some() {
            self.refuse_overtaking(set, answers);
        }
        let may_end = |answer: &Answer| {
            answer.status == Status::Paused
                || answer.refuses() && answer.decision.retry_after() <= Some(QUEUE_RETRY)
        };
        if answers.iter().any(may_end)
            && let Some(wait) = self.wait_for(set, answers)
        {
            return wait;
        }
        self.leave_queue();
        // A ticket that sleeps or holds permits stays open, so it can still be refunded.
        let stays_open = answers
            .iter()
            .any(|answer| answer.decision.delay_ns() > 0 || answer.decision.receipt().is_permit());
        let delay = self.note_answers(set, answers, stays_open || self.needs_receipts(set));
        if self.is_refused() {
            self.refund(set, |_| true);
            self.release(set);
        } else if delay > 0 {
            return Progress::Turn(Duration::from_nanos(delay));
        }
        Progress::Done
    }

    fn refuse_overtaking(&mut self, set: &RuleSet, answers: &mut [Answer]) {
        let (behind, mut end) = (std::mem::take(&mut self.rare().behind), 0);
        for check in self.checks.iter().filter(|check| check.is_due()) {
            end += check.plan(set).rates.limits().len()
                + usize::from(check.permits(set, self.has_ended).is_some());
            if behind.contains(&check.id()) && !answers[end - 1].refuses() {
                answers[end - 1].refuse(Status::Limited, QUEUE_RETRY);
            }
        }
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
            let (plan, permits) = (check.plan(set), check.permits(set, self.has_ended));
            let rates = plan.rates.limits().len();
            let own =
                answers.split_off(..rates + usize::from(permits.is_some())).unwrap_or_default();
            if let Some((plan, receipt)) = permits.zip(own.last().and_then(Answer::receipt)) {
                self.rare
                    .get_or_insert_default()
                    .permits
                    .push(HeldPermit::new(set, check, plan, receipt));
            }
            if let Some(warnings) = &plan.warnings
                && check.kind == Kind::Plain
                && own.first().is_some_and(|answer| answer.receipt().is_some())
            {
                warnings.observe(&self.keys[check.key.clone()], check.anchor, own);
            }
            if set.config.ietf_headers {
                note_standings(
                    &mut self.rare.get_or_insert_default().standings,
                    check.id(),
                    &plan.limits,
                    own,
                );
            }
            for (limit, answer) in own.iter().enumerate() {
                let result = CheckResult::new(limit, limit == rates, answer);
                if limit == 0 || result.weight() > check.result.weight() {
                    check.result = result;
                }
                let waits = answer.decision.delay_ns() > 0;
                if waits && check.mode == Mode::Enforce && check.is_charge() {
                    delay = answer.decision.delay_ns().max(delay);
                }
                if keeps_receipts && limit < rates {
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

    /// Gives back what the backend charged for a request that has gone.
    pub fn abandon(&mut self, set: &RuleSet, answers: &[Answer]) {
        self.note_answers(set, answers, true);
        self.refund(set, |_| true);
    }
}

fn note_standings(
    all: &mut Vec<(CheckId, Standing)>,
    check: CheckId,
    limits: &[Limit],
    answers: &[Answer],
) {
    all.retain(|(earlier, _)| *earlier != check);
    for (&limit, answer) in limits.iter().zip(answers) {
        let (decision, refuses) = (answer.decision, answer.refuses());
        let wait_ns =
            decision.retry_after().map_or(answer.more_after, |_| decision.retry_after_ns());
        all.push((check, Standing { limit, remaining: decision.remaining(), wait_ns, refuses }));
    }
}
