//! Deciding without Redis.
//!
//! A node takes each call that it admits to stand for one on every node, and charges its copy of the key so. That
//! gives it an equal share of what was left and of what refills, and never less than one call that fitted.

use std::time::Duration;

use floodweir::backend::{
    Answer, Charge, ENFORCING, OnFailure, Origin, Record, Sharing, Status, Wants, local,
    with_ranges,
};
use smallvec::SmallVec;

use super::copies::Heard;
use super::permits::Permits;
use super::place::{Holder, place};
use super::unsent::{Unsent, copies};
use crate::node::Node;

/// When a client of a limit that fails closed should try again.
const UNAVAILABLE_FOR: Duration = Duration::from_secs(1);
/// The longest that a refusal by a share asks a client to wait.
const LONGEST_DEGRADED_WAIT: Duration = Duration::from_secs(5);

/// What a node decides from.
pub(super) struct Alone<'t> {
    pub node: &'t Node,
    pub unsent: &'t Unsent,
    pub permits: &'t Permits,
}

/// How many nodes each call that this one admits stands for.
#[inline]
pub(super) fn nodes_for(node: &Node, sharing: &Sharing) -> f64 {
    let share = sharing.local_share.or(node.options.local_share);
    share.map_or(node.peers().into(), |share| 1.0 / share)
}

/// The cost for the copy. Going by the running total keeps a share such as 0.4 from being rounded at each call.
#[inline]
fn scaled(admitted: u64, cost: u64, nodes: f64) -> u64 {
    if nodes.fract() == 0.0 {
        return cost.saturating_mul(nodes as u64);
    }
    let up_to = |total: u64| (total as f64 * nodes * (1.0 - f64::EPSILON)).ceil() as u64;
    up_to(admitted.saturating_add(cost)) - up_to(admitted)
}

/// Answers the charges that are undecided, all or nothing with the others. `tag` gives a charge's key in Redis, and
/// `is_in_doubt` says that Redis may have been sent the call.
#[inline]
pub(super) fn decide(
    Alone { node, unsent, permits }: Alone<'_>,
    charges: &[Charge<'_>],
    answers: &mut [Answer],
    tag: impl Fn(usize) -> u128,
    is_in_doubt: bool,
) {
    let mut shares: SmallVec<[Charge<'_>; 4]> = charges.into();
    // For each charge: whether it is decided here, and its copy from before if it has no note.
    let mut found = SmallVec::<[(bool, Option<Vec<Option<Record>>>); 4]>::new();
    for ((charge, range), share) in with_ranges(charges).zip(&mut shares) {
        let is_open =
            answers[range.clone()].iter().any(|answer| answer.status == Status::Undecided);
        let mut before = None;
        let sharing = charge.plan.spec().sharing.filter(|_| is_open);
        if let Some(sharing) = sharing
            .filter(|sharing| charge.plan.has_permits() && sharing.on_failure != OnFailure::Closed)
        {
            let terms = (sharing.on_failure, nodes_for(node, &sharing));
            answers[range.start] =
                permits.decide_alone(charge, tag(found.len()), terms, node.clock.now_ns());
        } else if let Some(sharing) = sharing {
            let admitted = unsent.admitted(charge.plan, charge.digest);
            before = admitted.is_none().then(|| copies(charge.plan, charge.digest));
            share.check.cost =
                scaled(admitted.unwrap_or(0), charge.check.cost, nodes_for(node, &sharing));
            decide_foregone(charge, sharing.on_failure, &mut answers[range], node.clock.now_ns());
        }
        found.push((is_open, before));
    }
    local::check(&shares, answers);

    let mut is_degraded = false;
    for (index, (charge, range)) in with_ranges(charges).enumerate() {
        let Some(sharing) = charge.plan.spec().sharing.filter(|_| found[index].0) else { continue };
        is_degraded = true;
        let passes = |group| {
            !with_ranges(charges).any(|(other, range)| {
                other.group == group && answers[range].iter().any(Answer::refuses)
            })
        };
        let is_admitted = charge.check.charges
            && !charge.only_if_known
            && passes(ENFORCING)
            && passes(charge.group);
        if range.is_empty() {
            continue;
        }
        if charge.plan.has_permits() {
            let answer = &mut answers[range.start];
            answer.origin = Origin::Fallback(sharing.on_failure);
            if !is_admitted && answer.receipt().is_some() {
                permits.release(charge.plan, (charge.digest, tag(index)), charge.check.cost);
                answer.uncharge();
            }
            continue;
        }
        let now = answers[range.start].decision.time_ns();
        let first = || {
            (
                tag(index),
                found[index].1.take().unwrap_or_else(|| copies(charge.plan, charge.digest)),
            )
        };
        let noted = is_admitted.then(|| unsent.admit(charge, first, is_in_doubt, now));
        if noted == Some(None) {
            // Its copy now says more than it used, which Redis must not be reminded of.
            Heard::forget(charge.plan, charge.digest);
        }
        let nodes = nodes_for(node, &sharing);
        for (limit, answer) in answers[range].iter_mut().enumerate() {
            answer.origin = Origin::Fallback(sharing.on_failure);
            if is_admitted {
                answer.set_cost(charge.check.cost);
                answer.place = place(Holder::Node, noted.flatten().unwrap_or_else(|| tag(index)));
            } else if answer.receipt().is_some() {
                answer.uncharge();
            }
            if charge.wants == Wants::Usage
                && let Some(usage) = unsent.measure(charge, limit, node.clock.now_ns())
            {
                answer.set_usage(usage);
                answer.set_remaining(usage.remaining);
            } else if sharing.on_failure == OnFailure::Local
                && nodes > 1.0
                && charge.wants != Wants::Usage
            {
                answer.set_remaining((answer.decision.remaining() as f64 / nodes).ceil() as u64);
                if answer.status == Status::Limited {
                    soften(unsent, charge, limit, answer, node.clock.now_ns());
                }
            }
        }
    }
    node.meters.degraded.add(is_degraded.into());
    local::strike(charges, answers, |index| found[index].0);
    for (charge, range) in
        with_ranges(charges).filter(|(charge, _)| charge.plan.spec().sharing.is_some())
    {
        if let Some(ban) = charge.ban.filter(|_| {
            answers[range].iter().any(|answer| answer.ban_began && answer.origin != Origin::Holder)
        }) {
            Heard::forget(ban.refusals(), charge.digest);
        }
    }
}

/// Answers a charge whose key's copy does not matter.
#[inline]
fn decide_foregone(charge: &Charge<'_>, on_failure: OnFailure, answers: &mut [Answer], now: u64) {
    for (answer, &limit) in answers.iter_mut().zip(charge.plan.limits()) {
        match on_failure {
            OnFailure::Local => {}
            OnFailure::Open => {
                *answer = Answer::new(
                    Record::new(limit).on_clock(&charge.plan.keyspace().spec().clock).check(
                        charge.check,
                        charge.digest,
                        now,
                    ),
                    Origin::Holder,
                );
            }
            OnFailure::Closed => answer.refuse(Status::Unavailable, UNAVAILABLE_FOR),
        }
    }
}

/// Tells a refusal that only the share caused from one that the whole limit would give.
fn soften(unsent: &Unsent, charge: &Charge<'_>, limit: usize, answer: &mut Answer, now: u64) {
    match unsent.judge(charge.plan, limit, charge.digest, charge.check, now) {
        Some(whole) if whole.is_allowed() => {
            let wait = answer.decision.retry_after().unwrap_or_default().min(LONGEST_DEGRADED_WAIT);
            answer.decision = floodweir::Decision::denied(0, wait, wait);
            answer.status = Status::Degraded;
        }
        Some(whole) => answer.decision = whole,
        None => {}
    }
}
