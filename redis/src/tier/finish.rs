//! The end of a call: what Redis said of it becomes its answer, and this node's knowledge.
//!
//! A call that Redis has not answered by its deadline is answered without it. A reply that comes later still settles
//! it, so that it counts once if it was admitted and not at all if it was refused.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use floodweir::backend::{
    Adjust, Answer, Answers, Backend, Charge, Check, ENFORCING, Local, Receipt, Status, Wants,
    with_ranges,
};
use smallvec::SmallVec;

use super::call::{Call, Caller, OwnedCharge};
use super::copies::{Heard, copy_ban, copy_pause};
use super::place::{Holder, place};
use super::refusals::Trip;
use super::{Outbox, Tier, fallback};
use crate::fork;
use crate::wire::{Item, LimitReport, Operation, Report};

impl Tier {
    /// Takes in the reports that have come, and answers the caller if that is still to do. With `is_final`, no more
    /// will come.
    pub fn finish(&self, call: &mut Call, is_final: bool, send: Outbox<'_>) {
        let no_fork = fork::hold();
        let trip = Trip { sent: call.sent, answered: self.node.clock.now_ns() };
        let is_done = |item: &Item| {
            item.report.as_ref().is_some_and(|report| {
                report.charged || !matches!(item.operation, Operation::Grant { .. })
            })
        };
        let is_done = call.items.iter().all(is_done);
        if call.charges.is_empty() {
            self.finish_changes(call, is_final, trip);
        } else {
            self.finish_decision(call, is_final, trip, send);
        }
        drop(no_fork);
        match std::mem::replace(&mut call.caller, Caller::Nobody) {
            Caller::Nobody => {}
            Caller::Deciding(promise) if is_final => {
                promise.keep(std::mem::take(&mut call.answers))
            }
            Caller::Deciding(promise) => promise.keep(call.answers.clone()),
            Caller::Changing(promise) => promise.keep(is_done),
            Caller::Listing(promise) => {
                let report = call.items[0].report.as_mut();
                promise.keep(
                    report
                        .map(|report| std::mem::take(&mut report.limits_in_use))
                        .unwrap_or_default(),
                );
            }
        }
    }

    /// Finishes a call that decides nothing.
    fn finish_changes(&self, call: &mut Call, is_final: bool, trip: Trip) {
        for (item, is_done) in call.items.iter_mut().zip(&mut call.is_done) {
            if *is_done || item.report.is_none() && !is_final {
                continue;
            }
            *is_done = true;
            let mut report = item.report.take();
            self.permits.finish(item, report.as_ref().map(|_| 0));
            match (&item.operation, &mut report) {
                (Operation::Guard { .. }, Some(report)) => self.hear_ban(item, report, trip, false),
                (Operation::Renew { .. }, report) => {
                    self.leases.renewed(
                        item,
                        report.as_mut(),
                        place(Holder::Lease, item.tag),
                        trip,
                    );
                }
                (Operation::WriteBack { .. }, report) => {
                    self.unsent.written_back(item, report.is_some())
                }
                (&Operation::Adjust { limit, adjust: adjust @ Adjust::Overdraw(cost) }, None) => {
                    self.unsent.overdraw(item, limit, cost, trip.answered);
                    let charge = floodweir::Receipt::from_words([item.digest, 0, 0, 0, 0]);
                    Local
                        .adjust(&item.plan, limit, &Receipt { charge, place: [0; 3] }, adjust)
                        .wait();
                }
                // A reply to an earlier call may have brought the old state back.
                (Operation::Reset, Some(_)) => item.plan.keyspace().forget(item.digest),
                (Operation::Pause(_), Some(report)) => copy_pause(item, report),
                (Operation::Lift, Some(_)) => {
                    item.ban.iter().for_each(|ban| ban.forget(item.digest))
                }
                _ => {}
            }
            if let (Some(report), None) = (&mut report, &item.ban) {
                if matches!(
                    item.operation,
                    Operation::Adjust { .. } | Operation::Grant { .. } | Operation::Reset
                ) {
                    self.refusals.forget(&item.plan, item.digest);
                }
                self.hear(
                    item,
                    &mut report.limits,
                    Heard { in_redis: report.now, here: trip.answered },
                );
            }
            item.report = report;
        }
    }

    fn finish_decision(&self, call: &mut Call, is_final: bool, trip: Trip, send: Outbox<'_>) {
        let Call { items, charges: owned, answers, is_done, is_late, .. } = call;
        let charges: SmallVec<[Charge<'_>; 4]> = owned.iter().map(OwnedCharge::borrow).collect();
        let asked = || {
            with_ranges(&charges)
                .zip(&*owned)
                .filter_map(|((charge, range), owned)| Some((charge, range, owned.item?)))
        };
        // A check's ban comes before it, and is heard after it.
        for index in (0..items.len())
            .rev()
            .filter(|&index| !is_done[index] && items[index].report.is_some())
            .collect::<SmallVec<[_; 8]>>()
        {
            is_done[index] = true;
            let Operation::Check { guard, check, .. } = items[index].operation else {
                let is_refused = items
                    .iter()
                    .filter_map(|item| item.report.as_ref())
                    .any(|report| report.limits.iter().any(|limit| !limit.fits));
                let mut report = items[index].report.take();
                report
                    .iter_mut()
                    .for_each(|report| self.hear_ban(&items[index], report, trip, is_refused));
                items[index].report = report;
                continue;
            };
            let Some(mut report) = items[index].report.take() else { continue };
            let (item, ban) = (&items[index], guard.and_then(|guard| items[guard].report.as_ref()));
            self.permits.finish(item, Some(if report.charged { check.cost } else { 0 }));
            copy_pause(item, &report);
            let mut own = asked().filter(|&(.., item)| item == index).peekable();
            let Some(&(first, ..)) = own.peek() else { continue };
            let mut given = self.answers_from(item, &mut report, ban, first.wants, trip);
            for (charge, range, _) in own {
                given.iter_mut().for_each(|answer| answer.set_cost(charge.check.cost));
                if !*is_late {
                    answers[range].copy_from_slice(&given);
                } else if answers[range.start].receipt().is_some() && !item.plan.has_permits() {
                    self.unsent.resolve(item, charge.check.cost, report.charged, trip.answered);
                } else {
                    self.undo(charge, &mut given.clone(), send);
                }
            }
            self.hear(
                item,
                &mut report.limits,
                Heard { in_redis: report.now, here: trip.answered },
            );
            if report.charged && self.may_lease(first) {
                let lease =
                    self.leases.count(item, first.check.cost, &given, self.node.peers(), trip);
                lease.into_iter().for_each(|item| send(self.call_for(item, Caller::Nobody)));
            }
            items[index].report = Some(report);
        }
        if !*is_late {
            *is_late = is_done.contains(&false);
            if *is_late {
                let tag = |index: usize| owned[index].item.map_or(0, |item| items[item].tag);
                fallback::decide(self.alone(), &charges, answers, tag, true);
            }
            self.undo_refused(&charges, answers, send);
        }
        for (item, _) in items.iter().zip(&*is_done).filter(|(_, is_done)| is_final && !**is_done) {
            self.permits.finish(item, None);
        }
        // Redis may have run a call whose reply is lost. It then counts twice, which is better than not at all.
        for (charge, range, item) in asked().filter(|&(.., item)| is_final && !is_done[item]) {
            if answers[range.start].receipt().is_some() {
                self.unsent.resolve(&items[item], charge.check.cost, false, trip.answered);
            }
        }
    }

    /// The answers of an item's limits. Its report's records then have its charge.
    fn answers_from(
        &self,
        item: &Item,
        report: &mut Report,
        ban: Option<&Report>,
        wants: Wants,
        trip: Trip,
    ) -> Answers {
        let Operation::Check { check, group, only_if_known, .. } = item.operation else {
            return Answers::new();
        };
        let is_refused = report.limits.iter().any(|limit| !limit.fits);
        // A permit may be free at any moment, so that refusal is not repeated.
        if is_refused && check.charges && group == ENFORCING && !item.plan.has_permits() {
            self.refusals.remember(item, report, check, trip);
        } else if report.charged && check.cost > 0 {
            self.refusals.forget(&item.plan, item.digest);
        }
        let ban_left = ban.and_then(|ban| {
            Some((ban.ban?.ends.checked_sub(ban.now).filter(|&left| left > 0)?, ban.ban_began))
        });
        let (now, charged, pause) = (report.now, report.charged, report.pause);
        let answer = |(limit_report, &limit): (&mut LimitReport, _)| {
            let is_skipped =
                only_if_known && limit_report.record.time_until_used(0, now) == 0 && !charged;
            let check =
                if is_skipped { Check::new(0).peek() } else { Check { charges: charged, ..check } };
            let mut answer = limit_report.answer(limit, check, item.digest, now, wants);
            debug_assert!(
                is_skipped || limit_report.agrees_with(&answer),
                "the script and the engine differ on {limit}"
            );
            if !is_skipped && !limit_report.fits && !answer.refuses() {
                answer.refuse(Status::Limited, Duration::from_micros(1));
            }
            pause.into_iter().for_each(|left| answer.pause(left));
            if let Some((left, began)) = ban_left {
                answer.ban(left);
                answer.ban_began = began;
            }
            // Dated any later, a window's end would be rounded up past its second.
            answer.localize(trip.sent);
            Answer { place: place(Holder::Redis, item.tag), ..answer }
        };
        report.limits.iter_mut().zip(item.plan.limits()).map(answer).collect()
    }

    /// Brings this node's copy of a key into line with Redis's records.
    fn hear(&self, item: &Item, limits: &mut [LimitReport], heard: Heard) {
        self.offset.store(heard.offset(), Relaxed);
        if item.plan.has_permits() {
            return;
        }
        let nodes = item
            .plan
            .spec()
            .sharing
            .map_or(1.0, |sharing| fallback::nodes_for(&self.node, &sharing));
        let own = limits.iter_mut().filter(|limit| !limit.is_foreign);
        let lasts = own.map(|limit| limit.record.time_until_used(0, heard.in_redis)).max();
        // First, so that no call sends the new copy as one from before a loss, which Redis would add again.
        if let Some(lasts @ 1..) = lasts.filter(|_| item.ban.is_none()) {
            heard.note(&item.plan, item.digest, lasts);
        }
        for (index, LimitReport { record, .. }) in
            limits.iter_mut().enumerate().filter(|(_, limit)| !limit.is_foreign)
        {
            let copy = heard.localize(&item.plan, index, record);
            self.unsent.hear(item, index, copy, (nodes, self.node.is_in_outage()), heard.here);
        }
    }

    fn hear_ban(&self, item: &Item, report: &mut Report, trip: Trip, is_refused: bool) {
        let (Some(ban), heard) = (&item.ban, Heard { in_redis: report.now, here: trip.answered })
        else {
            return;
        };
        copy_ban(ban, item.digest, report.ban, heard);
        let spare = report.limits[0].record.check(Check::new(0), 0, report.now).remaining();
        let is_banned = report.ban.is_some_and(|state| state.ends > report.now);
        self.refusals.remember_ban(
            ban,
            (item.digest, item.tag),
            spare,
            trip,
            is_refused || is_banned,
        );
        self.hear(item, &mut report.limits, heard);
    }
}
