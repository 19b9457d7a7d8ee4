//! The start of a call, on the caller's thread.

use std::sync::Arc;

use floodweir::backend::{
    Adjust, Answer, Answers, Backend, Ban, Charge, Check, ENFORCING, Grant, Local, MaxWait, Origin,
    Pending, Plan, Receipt, Status, local, promise, with_ranges,
};
use floodweir::{Clock, Limit};
use smallvec::SmallVec;

use super::call::{Call, Caller, OwnedCharge};
use super::{Outbox, Tier, fallback};
use crate::wire::{Item, Operation};

/// Redis's times are sums of a few such, and must stay exact.
const LONGEST_WAIT: u64 = 366 * 86_400_000_000_000;

#[inline]
fn is_shared(charge: &Charge<'_>) -> bool {
    charge.plan.spec().sharing.is_some()
}

#[inline]
fn is_undecided(answers: &[Answer]) -> bool {
    answers.iter().any(|answer| answer.status == Status::Undecided)
}

impl Tier {
    #[inline]
    pub fn decide(
        &self,
        charges: &[Charge<'_>],
        answers: &mut Answers,
        send: Outbox<'_>,
    ) -> Option<Pending<Answers>> {
        if !charges.iter().any(is_shared) {
            return Local.decide(charges, answers);
        }
        answers.resize(
            charges.iter().map(|charge| charge.plan.limits().len()).sum(),
            Answer::UNDECIDED,
        );
        if self.node.is_cut_off() {
            let tag = |index: usize| self.node.tag_of(charges[index].key);
            fallback::decide(self.alone(), charges, answers, tag, false);
            return None;
        }
        let is_paused = |charge: &Charge<'_>| {
            charge.group == ENFORCING && charge.plan.keyspace().is_paused_only_here(charge.digest)
        };
        if charges.iter().any(is_paused) {
            look_at_copies(charges, answers);
            return None;
        }
        if self.repeats_refusals
            && self.refusals.repeat(charges, answers, || self.node.clock.now_ns())
        {
            self.node.meters.known_denials.add(1);
            look_at_copies(charges, answers);
            return None;
        }
        if !charges.iter().all(is_shared) && !decide_unshared(charges, answers) {
            look_at_copies(charges, answers);
            return None;
        }
        if !self.leases.is_empty() {
            self.spend_leases(charges, answers, send);
        }
        if !is_undecided(answers) {
            self.undo_refused(charges, answers, send);
            return None;
        }
        let (promise, pending) = promise();
        send(self.deciding(charges, std::mem::take(answers), Caller::Deciding(promise)));
        Some(pending)
    }

    #[inline]
    pub(super) fn may_lease(&self, charge: &Charge<'_>) -> bool {
        let Check { cost, need, charges, .. } = charge.check;
        // A lease runs in real time.
        let is_on = charge
            .plan
            .spec()
            .sharing
            .is_some_and(|sharing| sharing.lease.unwrap_or(self.node.options.lease));
        is_on
            && charges
            && cost == need
            && cost > 0
            && !charge.only_if_known
            && matches!(self.node.clock, Clock::System)
    }

    #[inline]
    fn spend_leases(&self, charges: &[Charge<'_>], answers: &mut [Answer], send: Outbox<'_>) {
        let now = self.node.clock.now_ns();
        for (charge, range) in with_ranges(charges).filter(|(charge, _)| self.may_lease(charge)) {
            if charge.ban.is_none_or(|ban| ban.left(charge.digest).is_none())
                && charge.plan.keyspace().paused_for(charge.digest).is_none()
                && !is_repeated(charges, charge)
            {
                let renewal =
                    self.leases.spend(charge, &mut answers[range.clone()], self.node.peers(), now);
                self.node.meters.leased.add((!is_undecided(&answers[range])).into());
                renewal.into_iter().for_each(|item| send(self.call_for(item, Caller::Nobody)));
            }
        }
        // A peek must not take what this node holds for used.
        let peeks = charges.iter().filter(|charge| !charge.check.charges && is_shared(charge));
        for item in peeks.filter_map(|charge| self.leases.end(charge.plan, charge.digest)) {
            send(self.call_for(item, Caller::Nobody));
        }
    }

    /// The call that asks Redis about the charges that are undecided. Those on the same key and plan add up.
    fn deciding(&self, charges: &[Charge<'_>], answers: Answers, caller: Caller) -> Box<Call> {
        let (mut items, mut owned) =
            (SmallVec::<[Item; 1]>::new(), SmallVec::<[OwnedCharge; 1]>::new());
        for (index, (charge, range)) in with_ranges(charges).enumerate() {
            let twin = charges[..index].iter().position(|other| is_same(other, charge));
            let item = is_undecided(&answers[range]).then(|| {
                match twin.and_then(|twin| owned[twin].item) {
                    Some(item) => {
                        if let Operation::Check { check, .. } = &mut items[item].operation {
                            *check = check.and(in_microseconds(charge.check));
                        }
                        item
                    }
                    None => self.add_items(charge, &mut items),
                }
            });
            owned.push(OwnedCharge::new(charge, item));
        }
        items.iter_mut().for_each(|item| self.remind(item));
        let mut call = Call::new(items, caller, self.node.clock.now_ns());
        (call.charges, call.answers) = (owned, answers);
        call
    }

    /// Adds a charge's item, after that of its ban, and returns its index.
    fn add_items(&self, charge: &Charge<'_>, items: &mut SmallVec<[Item; 1]>) -> usize {
        let Charge { digest, group, strikes: may_strike, only_if_known, .. } = *charge;
        let known = items.iter().find(|item| item.digest == digest).map(|item| item.tag);
        let key = (digest, known.unwrap_or_else(|| self.node.tag_of(charge.key)));
        let guard = charge.ban.map(|ban| {
            let is_it = |item: &Item| {
                item.digest == digest && item.ban.as_ref().is_some_and(|own| Arc::ptr_eq(own, ban))
            };
            items.iter().position(is_it).unwrap_or_else(|| {
                let strikes = self.refusals.take_unreported(ban, digest);
                items.push(Item::of_ban(ban, key, Operation::Guard { strikes }));
                items.len() - 1
            })
        });
        let check = in_microseconds(charge.check);
        let operation = Operation::Check { check, group, guard, may_strike, only_if_known };
        items.push(Item { anchor: check.anchor, ..Item::new(charge.plan, key, operation) });
        items.len() - 1
    }

    pub fn adjust(
        &self,
        plan: &Arc<Plan>,
        limit: usize,
        receipt: &Receipt,
        adjust: Adjust,
        send: Outbox<'_>,
    ) -> Pending<bool> {
        self.correct(plan, limit, receipt, adjust)
            .map_or_else(|item| self.change([*item], send), Pending::ready)
    }

    pub fn reset(&self, plans: &[&Arc<Plan>], key: &[u8], send: Outbox<'_>) -> Pending<bool> {
        let done = Local.reset(plans, key);
        let Some(first) = plans.first().filter(|plan| plan.spec().sharing.is_some()) else {
            return done;
        };
        let key = (first.keyspace().digest(key), self.node.tag_of(key));
        self.refusals.forget(first, key.0);
        self.unsent.forget(first.keyspace(), key.0);
        plans.iter().for_each(|plan| self.leases.forget(plan, key.0));
        self.change(plans.iter().map(|plan| Item::new(plan, key, Operation::Reset)), send)
    }

    /// Without Redis, nothing is granted.
    pub fn grant(
        &self,
        plan: &Arc<Plan>,
        limit: usize,
        key: &[u8],
        grant: Grant,
        send: Outbox<'_>,
    ) -> Pending<bool> {
        if plan.spec().sharing.is_none() {
            return Local.grant(plan, limit, key, grant);
        }
        let (key, Grant { amount, anchor }) =
            ((plan.keyspace().digest(key), self.node.tag_of(key)), grant);
        self.change(
            [Item { anchor, ..Item::new(plan, key, Operation::Grant { limit, amount }) }],
            send,
        )
    }

    /// Without Redis, it holds on this node.
    pub fn pause(
        &self,
        plan: &Arc<Plan>,
        key: &[u8],
        length: u64,
        send: Outbox<'_>,
    ) -> Pending<bool> {
        let done = Local.pause(plan, key, length);
        if plan.spec().sharing.is_none() {
            return done;
        }
        let key = (plan.keyspace().digest(key), self.node.tag_of(key));
        self.change(
            [Item::new(plan, key, Operation::Pause(length.min(LONGEST_WAIT).div_ceil(1000)))],
            send,
        )
    }

    pub fn lift(&self, ban: &Arc<Ban>, key: &[u8], send: Outbox<'_>) -> Pending<bool> {
        let done = Local.lift(ban, key);
        if ban.refusals().spec().sharing.is_none() {
            return done;
        }
        let key = (ban.refusals().keyspace().digest(key), self.node.tag_of(key));
        self.refusals.forget_ban(ban, key.0);
        self.change([Item::of_ban(ban, key, Operation::Lift)], send)
    }

    fn change(&self, items: impl IntoIterator<Item = Item>, send: Outbox<'_>) -> Pending<bool> {
        let (mut items, (promise, pending)) =
            (items.into_iter().collect::<SmallVec<_>>(), promise());
        items.iter_mut().for_each(|item| self.remind(item));
        send(Call::new(items, Caller::Changing(promise), self.node.clock.now_ns()));
        pending
    }

    pub fn limits_in_use(
        &self,
        plan: &Arc<Plan>,
        key: &[u8],
        send: Outbox<'_>,
    ) -> Pending<Vec<(Option<u32>, Limit)>> {
        if plan.spec().sharing.is_none() || self.node.is_cut_off() {
            return Local.limits_in_use(plan, key);
        }
        let (key, (promise, pending)) =
            ((plan.keyspace().digest(key), self.node.tag_of(key)), promise());
        send(self.call_for(Item::new(plan, key, Operation::List), Caller::Listing(promise)));
        pending
    }
}

fn in_microseconds(check: Check) -> Check {
    let whole = |wait: u64| wait.min(LONGEST_WAIT) / 1000 * 1000;
    let max_wait = match check.max_wait {
        MaxWait::QueueOr(wait) => MaxWait::QueueOr(whole(wait)),
        MaxWait::Only(wait) => MaxWait::Only(whole(wait)),
    };
    Check { max_wait, ..check }
}

#[inline]
fn is_same(a: &Charge<'_>, b: &Charge<'_>) -> bool {
    a.digest == b.digest && a.group == b.group && Arc::ptr_eq(a.plan, b.plan)
}

#[inline]
fn is_repeated(charges: &[Charge<'_>], charge: &Charge<'_>) -> bool {
    charges.len() > 1 && charges.iter().filter(|other| is_same(other, charge)).count() > 1
}

/// Decides the charges that stay in this process, and says whether the enforcing ones passed.
fn decide_unshared(charges: &[Charge<'_>], answers: &mut [Answer]) -> bool {
    let mark = |answers: &mut [Answer], status| {
        let shared = with_ranges(charges).filter(|(charge, _)| is_shared(charge));
        shared.flat_map(|(_, range)| range).for_each(|at| answers[at].status = status);
    };
    mark(answers, Status::Allowed);
    if !local::check(charges, answers) {
        local::strike(charges, answers, |index| !is_shared(&charges[index]));
    }
    mark(answers, Status::Undecided);
    !with_ranges(charges).any(|(charge, range)| {
        charge.group == ENFORCING && answers[range].iter().any(Answer::refuses)
    })
}

/// Answers what is undecided of a call that is refused anyway. Shared limits only give their figures.
#[inline]
fn look_at_copies(charges: &[Charge<'_>], answers: &mut [Answer]) {
    if !is_undecided(answers) {
        return;
    }
    let (mut looks, mut is_open): (SmallVec<[Charge<'_>; 4]>, SmallVec<[bool; 8]>) =
        Default::default();
    for (charge, range) in with_ranges(charges) {
        looks.push(if is_shared(charge) {
            Charge {
                check: Check { anchor: charge.check.anchor, ..Check::new(0).peek() },
                ban: None,
                ..*charge
            }
        } else {
            *charge
        });
        is_open.push(is_undecided(&answers[range]));
    }
    local::check(&looks, answers);
    local::strike(&looks, answers, |index| is_open[index]);
    for (_, range) in with_ranges(charges).filter(|(charge, _)| is_shared(charge)) {
        answers[range].iter_mut().for_each(|answer| answer.origin = Origin::Cache);
    }
}
