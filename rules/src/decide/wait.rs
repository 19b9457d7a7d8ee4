//! Waiting for what cannot be promised in advance: a permit, or the end of a pause. Nothing is charged meanwhile.

use std::sync::Arc;
use std::time::Duration;

use floodweir::backend::{Answer, Answers, Charge, Check, Plan, QueuePlace, Status};
use smallvec::SmallVec;

use super::check::{CheckId, KeyCheck};
use super::{Awaited, Evaluation, Progress};
use crate::Mode;
use crate::state::RuleSet;

/// A request's place in the queue for one check's permits.
pub(super) struct Queued {
    check: CheckId,
    place: QueuePlace,
    /// When `waited` was last brought up to date, and when the time is up, on the rules' clock.
    since: Duration,
    until: Duration,
}

impl Evaluation {
    /// How much longer a check may wait.
    #[inline]
    pub(super) fn patience(&self, set: &RuleSet, check: &KeyCheck) -> Duration {
        match self.max_wait.unwrap_or(check.rule(set).spec.max_wait) {
            max_wait if max_wait.is_zero() || !check.is_charge() => Duration::ZERO,
            max_wait => max_wait.saturating_sub(self.waited),
        }
    }

    fn queued(&self) -> Option<&Queued> {
        self.rare.as_ref()?.queued.as_ref()
    }

    /// Whether others wait for a check's permits, and came first.
    pub(super) fn is_behind(&self, check: &KeyCheck, permits: &Charge<'_>) -> bool {
        match self.queued().filter(|queued| queued.check == check.id()) {
            Some(queued) => !queued.place.is_first(),
            None => {
                check.mode == Mode::Enforce
                    && permits
                        .plan
                        .keyspace()
                        .waiters()
                        .has_queue(permits.plan.pooled_digest(permits.digest))
            }
        }
    }

    /// How to wait, if the answers refuse, and only for reasons that may end in time.
    #[cold]
    pub(super) fn wait_for(&mut self, set: &RuleSet, mut answers: &[Answer]) -> Option<Progress> {
        let (mut pause, mut queue) = (Duration::ZERO, None::<(&KeyCheck, &Arc<Plan>)>);
        for check in self.checks.iter().filter(|check| check.is_due()) {
            let (permits, patience) =
                (check.permits(set, self.has_ended), self.patience(set, check));
            let rates = check.plan(set).rates.limits().len();
            let own = answers.split_off(..rates + usize::from(permits.is_some()))?;
            for (index, answer) in own
                .iter()
                .enumerate()
                .filter(|(_, answer)| check.mode == Mode::Enforce && answer.refuses())
            {
                let wait = answer.decision.retry_after()?;
                match answer.status {
                    Status::Paused if wait <= patience => pause = pause.max(wait),
                    Status::Limited | Status::Degraded if index == rates && !patience.is_zero() => {
                        let is_joined =
                            self.queued().is_some_and(|queued| queued.check == check.id());
                        queue = queue.filter(|_| !is_joined).or(Some((check, permits?)));
                    }
                    _ => return None,
                }
            }
        }
        if self.is_refused() {
            return None;
        }
        if !pause.is_zero() {
            self.leave_queue();
            self.undo(set, &self.checks_with_permits());
            return Some(Progress::Retry(pause));
        }
        let (check, plan) = queue?;
        let (id, patience, now) = (check.id(), self.patience(set, check), set.runtime.clock.now());
        if self.queued().is_none_or(|queued| queued.check != id) {
            let digest = plan.pooled_digest(plan.keyspace().digest(self.key(check)));
            let place = match set.runtime.is_simulated {
                true => plan.keyspace().waiters().join_unpolled(digest),
                false => plan.keyspace().waiters().join(digest, patience)?,
            };
            self.rare().queued =
                Some(Queued { check: id, place, since: now, until: now.saturating_add(patience) });
        }
        // With an earlier step's permits, one customer's queue would shut out everyone else.
        self.undo(set, &self.checks_with_permits());
        let woken = self.queued()?.place.woken().map(|()| Answers::new());
        Some(Progress::Pending(Awaited::Permit, Box::new(woken)))
    }

    /// Gives back what these checks took, so that they are asked again.
    fn undo(&mut self, set: &RuleSet, checks: &[CheckId]) {
        self.refund(set, |check| checks.contains(&check.id()));
        self.release_of(set, |check| checks.contains(&check));
        self.checks.iter_mut().for_each(|check| check.is_decided &= !checks.contains(&check.id()));
    }

    /// When a wait for a permit is over.
    pub fn gives_up_at(&self) -> Option<Duration> {
        self.queued().map(|queued| queued.until)
    }

    /// Asks again, now that a permit may be free.
    pub fn wake(&mut self, set: &RuleSet) -> Progress {
        if let Some(queued) = &mut self.rare().queued {
            let now = set.runtime.clock.now();
            let waited = now.saturating_sub(std::mem::replace(&mut queued.since, now));
            self.waited += waited;
        }
        self.charge(set)
    }

    #[inline]
    pub fn leave_queue(&mut self) {
        self.rare.iter_mut().for_each(|rare| rare.queued = None);
    }

    fn enforced(&self) -> impl Iterator<Item = &KeyCheck> {
        self.checks.iter().filter(|check| check.mode == Mode::Enforce && check.is_charge())
    }

    /// A key may have been paused while the request slept until its turn.
    pub fn look_for_pause(&mut self, set: &RuleSet) -> Progress {
        let look = |check| {
            Charge::new(
                &KeyCheck::plan(check, set).rates,
                self.key(check),
                Check { anchor: check.anchor, ..Check::new(0).peek() },
            )
        };
        let (looks, mut answers): (SmallVec<[_; 4]>, _) =
            (self.enforced().map(look).collect(), Answers::new());
        let pending = set.backend().decide(&looks, &mut answers);
        drop(looks);
        match pending {
            None => self.take_turn(set, &answers),
            Some(pending) => Progress::Pending(Awaited::Pause, Box::new(pending)),
        }
    }

    /// Goes on once the turn has come. A check whose key is paused gives its reservation back, and asks again.
    pub fn take_turn(&mut self, set: &RuleSet, mut answers: &[Answer]) -> Progress {
        let is_paused = |check: &&KeyCheck| {
            let own = answers.split_off(..check.plan(set).rates.limits().len()).unwrap_or_default();
            own.iter().any(|answer| answer.status == Status::Paused)
        };
        let paused: Vec<_> = self.enforced().filter(is_paused).map(KeyCheck::id).collect();
        if !paused.is_empty() {
            self.undo(set, &paused);
            return self.charge(set);
        }
        let keeps = self.needs_receipts(set) || self.holds_permits();
        for check in &mut self.checks {
            check.charged.retain_mut(|charged| {
                charged.waits = false;
                keeps
            });
        }
        Progress::Done
    }
}
