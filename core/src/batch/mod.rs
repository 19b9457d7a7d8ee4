//! Several limits and keys in one call, all or nothing.
//!
//! Every key's line is held before any is written, so no other call sees a part of the charge. The
//! first try never waits, for a line or a mutex. The second locks shards in one global order.

mod locked;
mod optimistic;
mod part;

use std::cmp::Reverse;
use std::time::Duration;

use smallvec::SmallVec;

use self::optimistic::Failure;
use self::part::Now;
pub(crate) use self::part::Part;
use crate::clock::nanos;
use crate::key::{Key, Name};
use crate::operation::{Check, MaxWait};
use crate::store::Shape;
use crate::sync::Retries;
use crate::table::Slot;
use crate::thread::{last_call_wrote, note_call};
use crate::{Decision, Limiter, Outcome};

/// One part of a [`check_all`] call.
#[derive(Clone)]
pub struct Charge<'a> {
    key: Name<'a>,
    part: Part<'a>,
}

impl<'a> AsMut<Part<'a>> for Charge<'a> {
    #[inline]
    fn as_mut(&mut self) -> &mut Part<'a> {
        &mut self.part
    }
}

impl<'a> Charge<'a> {
    /// A cost for one key of one limiter.
    #[inline]
    pub fn new<M>(limiter: &'a Limiter, key: &'a (impl Key<M> + ?Sized), cost: u64) -> Self {
        let (handle, digest) = (&limiter.0, limiter.0.store.digest(key));
        Self { key: key.key_name(), part: Part::new(handle, digest, Check::new(cost)) }
    }

    /// Lets a limit that would deny the call grant it a reservation within `max_wait`, which the decision
    /// gives as its delay.
    #[inline]
    #[must_use]
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.part.check.max_wait = MaxWait::QueueOr(nanos(max_wait));
        self
    }

    /// This limit's own answer, after the call. If another limit refused, it may say allowed, though
    /// nothing was charged and its figures and receipt show that.
    #[inline]
    pub fn decision(&self) -> Decision {
        self.part.decision
    }
}

impl std::fmt::Debug for Charge<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Charge")
            .field("cost", &self.part.check.cost)
            .field("decision", &self.part.decision)
            .finish_non_exhaustive()
    }
}

/// Charges every part or none, atomically.
///
/// It returns `None` if all were allowed. Otherwise it returns the index of the part that refused
/// with the longest wait, where too costly is longest and ties go to the first. Parts for the same
/// key of the same limiter add up.
///
/// ```
/// # use floodweir::{Charge, Limiter, check_all};
/// let everyone = Limiter::new("1000/s".parse()?);
/// let per_user = Limiter::new("10/m".parse()?);
/// let mut parts = [Charge::new(&everyone, "", 1), Charge::new(&per_user, "ann", 20)];
/// assert_eq!(check_all(&mut parts), Some(1));
/// assert_eq!(everyone.peek("", 1).remaining(), 1000);
/// # Ok::<(), floodweir::Error>(())
/// ```
#[must_use]
pub fn check_all(parts: &mut [Charge<'_>]) -> Option<usize> {
    let passed = !is_paused(parts) && charge(parts);
    for Charge { key, part } in parts.iter().filter(|c| passed || !c.part.decision.is_allowed()) {
        part.handle.store.count(|| *key, &part.decision);
    }
    if passed { None } else { refuser(parts) }
}

/// What [`check_all`] would return. It charges and counts nothing.
#[must_use]
pub fn peek_all(parts: &mut [Charge<'_>]) -> Option<usize> {
    if !is_paused(parts) {
        peek(parts);
    }
    refuser(parts)
}

/// Whether any key is paused. If so, it answers every part.
#[inline]
fn is_paused(parts: &mut [Charge<'_>]) -> bool {
    let left = |Charge { part, .. }: &Charge<'_>| part.handle.store.paused_for(part.digest);
    if parts.iter().all(|charge| left(charge).is_none()) {
        return false;
    }
    let pauses: Vec<_> = parts.iter().map(left).collect();
    if pauses.iter().all(Option::is_none) {
        return false;
    }
    peek(parts);
    for (Charge { part, .. }, left) in parts.iter_mut().zip(pauses) {
        part.decision = left.map_or(part.decision, |left| part.decision.held_back(left));
    }
    true
}

fn refuser(parts: &[Charge<'_>]) -> Option<usize> {
    let wait = |d: &Decision| if d.outcome == Outcome::TooCostly { u64::MAX } else { d.wait };
    let refusals = parts.iter().map(Charge::decision).enumerate().filter(|(_, d)| !d.is_allowed());
    refusals.min_by_key(|(_, decision)| Reverse(wait(decision))).map(|(index, _)| index)
}

/// Charges every part or none, and says whether it did.
#[inline(always)]
pub(crate) fn charge<'a>(parts: &mut [impl AsMut<Part<'a>>]) -> bool {
    // Under attack most calls are refused, and looking first spares the lines that all calls share.
    let first_try = (last_call_wrote() && parts.len() > 1 && is_simple(parts))
        .then(|| optimistic::charge(parts, &mut Now::default()));
    first_try == Some(Ok(())) || charge_with_care(parts, first_try.and_then(Result::err))
}

/// Answers every part, and says whether all would pass.
pub(crate) fn peek<'a>(parts: &mut [impl AsMut<Part<'a>>]) -> bool {
    if is_simple(parts) {
        for part in parts.iter_mut().map(AsMut::as_mut) {
            let (Part { handle, digest, .. }, check) = (*part, part.check.peek());
            part.decision = match handle.try_as(Shape::GCRA, digest, &check) {
                Ok(decision) => decision,
                Err(_) => handle.run(digest, check),
            };
        }
    } else {
        locked::decide(parts, false);
    }
    all_pass(parts)
}

fn all_pass<'a>(parts: &mut [impl AsMut<Part<'a>>]) -> bool {
    parts.iter_mut().all(|part| part.as_mut().decision.is_allowed())
}

#[inline(never)]
fn charge_with_care<'a>(parts: &mut [impl AsMut<Part<'a>>], mut failure: Option<Failure>) -> bool {
    if let [only] = parts {
        let only = only.as_mut();
        only.decision = only.handle.check(only.digest, only.check);
        return only.decision.is_allowed();
    }
    let mut retries = Retries::default();
    while is_simple(parts) && failure != Some(Failure::NeedsLock) {
        if failure == Some(Failure::Busy) {
            if share_a_line(parts) || !retries.give_way() {
                break;
            }
        } else if !parts
            .iter_mut()
            .map(AsMut::as_mut)
            .all(|part| part.handle.is_settled(part.digest))
        {
            // A refusal too moves a key to its new limit.
            break;
        } else if !peek(parts) {
            note_call(false);
            return false;
        } else if failure.is_some() {
            // It was refused, and now is not: only holding every line will tell.
            break;
        }
        note_call(true);
        failure = optimistic::charge(parts, &mut Now::default()).err();
        if failure.is_none() {
            return true;
        }
    }
    locked::decide(parts, true);
    all_pass(parts)
}

/// Whether the call is in its own way, as two limits of one key can be in a small table.
fn share_a_line<'a>(parts: &mut [impl AsMut<Part<'a>>]) -> bool {
    let mut slots = SmallVec::<[Slot<'_>; 16]>::new();
    parts.iter_mut().filter_map(|part| part.as_mut().slot()).any(|slot| {
        slots.push(slot);
        slots.iter().rev().skip(1).any(|other| other.shares_line_with(&slot))
    })
}

/// Whether the parts are few, and each has a key of its own.
#[inline]
fn is_simple<'a>(parts: &mut [impl AsMut<Part<'a>>]) -> bool {
    let len = parts.len();
    let mut repeats = |index: usize| {
        let digest = parts[index].as_mut().digest;
        parts[..index].iter_mut().any(|part| part.as_mut().digest == digest)
    };
    len <= 16 && !(1..len).any(&mut repeats)
}
