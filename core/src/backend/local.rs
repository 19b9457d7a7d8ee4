//! The backend whose state is in this process.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    Adjust, Answer, Answers, Backend, Ban, Charge, Check, ENFORCING, Grant, Origin, Pending, Plan,
    Receipt, Status, Wants, with_ranges,
};
use crate::batch::{self, Part};
use crate::operation::Measure;
use crate::{Decision, Limit, table};

/// Keeps every keyspace in this process. Its answers are always ready.
#[derive(Clone, Copy, Debug, Default)]
pub struct Local;

impl Backend for Local {
    #[inline]
    fn decide(&self, charges: &[Charge<'_>], answers: &mut Answers) -> Option<Pending<Answers>> {
        if let [charge @ Charge { ban: None, only_if_known: false, .. }] = charges
            && let [handle] = &*charge.plan.handles
            && handle.store.pauses.is_empty()
        {
            let decision = handle.check(charge.digest ^ handle.salt, charge.check);
            answers.push(answer_of(charge, 0, decision));
            return None;
        }
        answers.resize(
            charges.iter().map(|charge| charge.plan.handles.len()).sum(),
            Answer::UNDECIDED,
        );
        if !check(charges, answers) {
            strike(charges, answers, |_| true);
        }
        None
    }

    fn adjust(
        &self,
        plan: &Arc<Plan>,
        limit: usize,
        receipt: &Receipt,
        adjust: Adjust,
    ) -> Pending<bool> {
        let (handle, digest) = (&plan.handles[limit], receipt.charge.digest);
        // Words that never were a receipt have no such digest.
        let is_receipt = table::digest_of(digest) == digest;
        if is_receipt {
            handle.adjust(digest ^ handle.salt, adjust);
        }
        Pending::ready(is_receipt)
    }

    fn reset(&self, plans: &[&Arc<Plan>], key: &[u8]) -> Pending<bool> {
        plans.iter().take(1).for_each(|plan| plan.keyspace().forget(plan.keyspace().digest(key)));
        Pending::ready(true)
    }

    fn grant(&self, plan: &Arc<Plan>, limit: usize, key: &[u8], grant: Grant) -> Pending<bool> {
        let handle = &plan.handles[limit];
        Pending::ready(handle.run(plan.keyspace().digest(key) ^ handle.salt, grant))
    }

    fn pause(&self, plan: &Arc<Plan>, key: &[u8], length: u64) -> Pending<bool> {
        plan.keyspace().pause(plan.keyspace().digest(key), length, false);
        Pending::ready(true)
    }

    fn lift(&self, ban: &Arc<Ban>, key: &[u8]) -> Pending<bool> {
        ban.forget(ban.refusals().keyspace().digest(key));
        Pending::ready(true)
    }

    fn limits_in_use(&self, plan: &Arc<Plan>, key: &[u8]) -> Pending<Vec<(Option<u32>, Limit)>> {
        Pending::ready(plan.keyspace().store.limits_in_use(plan.keyspace().digest(key)))
    }
}

/// Answers the charges that are undecided, all or nothing with the others, and counts no refusal
/// toward a ban. It says whether all that it answered passed.
#[inline]
pub fn check(charges: &[Charge<'_>], answers: &mut [Answer]) -> bool {
    let mut passed = check_group(charges, answers, ENFORCING);
    for (charge, range) in with_ranges(charges).filter(|(charge, _)| charge.group != ENFORCING) {
        if answers[range].iter().any(|answer| answer.status == Status::Undecided) {
            passed &= check_group(charges, answers, charge.group);
        }
    }
    passed
}

#[inline]
fn check_group(charges: &[Charge<'_>], answers: &mut [Answer], group: u32) -> bool {
    // For each key that is paused or banned: where its answers start, and what is left of each.
    let (mut parts, mut held) = (
        SmallVec::<[Part<'_>; 6]>::new(),
        SmallVec::<[(usize, Option<u64>, Option<u64>); 2]>::new(),
    );
    let is_open = |charge: &Charge<'_>, answers: &[Answer]| {
        charge.group == group
            && answers.first().is_some_and(|answer| answer.status == Status::Undecided)
    };
    let mut charging = true;
    for (charge, range) in with_ranges(charges) {
        if is_open(charge, &answers[range.clone()]) {
            // Such a key is known only to a backend that outlives this process.
            let check = if charge.only_if_known { Check::new(0) } else { charge.check };
            charging &= charge.check.charges;
            let pause = charge.plan.keyspace().paused_for(charge.digest);
            let ban = charge.ban.and_then(|ban| ban.left(charge.digest));
            if pause.or(ban).is_some() {
                held.push((range.start, pause, ban));
            }
            for handle in &charge.plan.handles {
                parts.push(Part::new(handle, charge.digest ^ handle.salt, check));
            }
        } else if [ENFORCING, group].contains(&charge.group) {
            charging &= !answers[range].iter().any(Answer::refuses);
        }
    }
    let passed = match charging && held.is_empty() {
        _ if parts.is_empty() => return true,
        true => batch::charge(&mut parts),
        false => batch::peek(&mut parts) && held.is_empty(),
    };
    let mut parts = parts.iter();
    for (charge, range) in with_ranges(charges) {
        if is_open(charge, &answers[range.clone()]) {
            let hold = held.iter().find(|(start, ..)| *start == range.start);
            for ((answer, part), limit) in answers[range].iter_mut().zip(&mut parts).zip(0..) {
                *answer = answer_of(charge, limit, part.decision);
                if let Some(&(_, pause, ban)) = hold {
                    pause.into_iter().for_each(|left| answer.pause(left));
                    ban.into_iter().for_each(|left| answer.ban(left));
                }
            }
        }
    }
    passed
}

#[inline]
fn answer_of(charge: &Charge<'_>, limit: usize, mut decision: Decision) -> Answer {
    let handle = &charge.plan.handles[limit];
    // A receipt has the key's own digest, so that a limit with an edited period can use it.
    if decision.receipt.digest != 0 {
        decision.receipt.digest = charge.digest;
    }
    let mut answer = Answer::new(decision, Origin::Holder);
    let (digest, anchor) = (charge.digest ^ handle.salt, charge.check.anchor);
    match charge.wants {
        Wants::Nothing => {}
        Wants::MoreAfter => {
            let more = Check { anchor, ..Check::new(decision.remaining + 1).peek() };
            answer.more_after = handle.run(digest, more).retry_after_ns();
        }
        Wants::Usage => answer.set_usage(handle.run(digest, Measure(anchor))),
    }
    answer
}

/// Counts the refusals of the `chosen` charges toward their bans, once for each ban and key.
pub fn strike(charges: &[Charge<'_>], answers: &mut [Answer], chosen: impl Fn(usize) -> bool) {
    for (index, charge) in charges.iter().enumerate().filter(|&(index, _)| chosen(index)) {
        let Some(ban) = charge.ban.filter(|_| charge.check.charges) else { continue };
        let shares_ban = |other: &Charge<'_>| {
            other.digest == charge.digest && other.ban.is_some_and(|other| Arc::ptr_eq(other, ban))
        };
        let same = with_ranges(charges)
            .filter(|(other, _)| shares_ban(other))
            .flat_map(|(_, range)| range);
        if !charges[..index].iter().any(shares_ban)
            && with_ranges(charges).any(|(other, range)| {
                other.strikes && shares_ban(other) && answers[range].iter().any(Answer::is_strike)
            })
            && let Some(length) = ban.strike(charge.digest)
        {
            for at in same {
                answers[at].ban(length);
                answers[at].ban_began = true;
            }
        }
    }
}
