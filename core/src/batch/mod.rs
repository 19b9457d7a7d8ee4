//! Several limits and keys in one call, all or nothing.
//!
//! Every key's line is held before any is written, so no other call sees a part of the charge. The
//! first try never waits, for a line or a mutex. The second locks shards in one global order.

mod locked;
mod optimistic;

use std::cmp::Reverse;
use std::time::Duration;

use self::optimistic::Failure;
use crate::clock::nanos;
use crate::operation::{Check, Patience};
use crate::sync::Retries;
use crate::thread::{last_call_wrote, note_call};

use crate::{Clock, Decision, Limiter, Outcome};

/// One part of a [`check_all`] call.
#[derive(Clone)]
pub struct Charge<'a> {
    limiter: &'a Limiter,
    key: &'a [u8],
    digest: u64,
    cost: u64,
    max_wait: u64,
    decision: Decision,
}

impl<'a> Charge<'a> {
    /// A cost for one key of one limiter.
    #[inline(always)]
    pub fn new(limiter: &'a Limiter, key: &'a (impl AsRef<[u8]> + ?Sized), cost: u64) -> Self {
        let key = key.as_ref();
        let (digest, decision) =
            (limiter.store.digest(key), Decision::new(Outcome::Denied, 0, 0, 0));
        Self { limiter, key, digest, cost, max_wait: 0, decision }
    }

    /// Lets a bucket that would deny the call grant it a turn within `max_wait`, which the decision
    /// gives as its delay.
    #[inline]
    #[must_use]
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait: nanos(max_wait), ..self }
    }

    /// This limit's own answer, after the call. If another limit refused, it may say allowed, though
    /// nothing was charged and its figures and receipt show that.
    #[inline]
    pub fn decision(&self) -> Decision {
        self.decision
    }

    #[inline(always)]
    fn check(&self, charges: bool) -> Check {
        Check { cost: self.cost, patience: Patience::QueueOr(self.max_wait), charges }
    }
}

impl std::fmt::Debug for Charge<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Charge")
            .field("cost", &self.cost)
            .field("decision", &self.decision)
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
    // Under attack most calls are refused, and looking first spares the lines that all calls share.
    let first_try = (last_call_wrote() && is_simple(parts))
        .then(|| optimistic::charge(parts, &mut Now::default()));
    let refuser = match first_try {
        Some(Ok(())) => None,
        failed => charge_with_care(parts, failed.and_then(Result::err)),
    };
    for part in parts.iter().filter(|part| refuser.is_none() || !part.decision.is_allowed()) {
        part.limiter.count(part.key, refuser.is_none());
    }
    refuser
}

/// What [`check_all`] would return. It charges and counts nothing.
#[must_use]
pub fn peek_all(parts: &mut [Charge<'_>]) -> Option<usize> {
    if is_simple(parts) {
        for part in parts.iter_mut() {
            part.decision = part.limiter.store.run_inline(part.digest, part.check(false));
        }
    } else {
        locked::decide(parts, false);
    }
    refuser(parts)
}

#[inline(never)]
fn charge_with_care(parts: &mut [Charge<'_>], mut failure: Option<Failure>) -> Option<usize> {
    if let [only] = parts {
        only.decision = only.limiter.store.run(only.digest, only.check(true));
        return refuser(parts);
    }
    let mut retries = Retries::default();
    while is_simple(parts) && failure != Some(Failure::NoRoom) {
        if failure == Some(Failure::Busy) {
            if !retries.give_way() {
                break;
            }
        } else if let Some(refuser) = peek_all(parts) {
            note_call(false);
            return Some(refuser);
        } else if failure.is_some() {
            // It was refused, and now is not: only holding every line will tell.
            break;
        }
        note_call(true);
        failure = Some(optimistic::charge(parts, &mut Now::default()).err()?);
    }
    locked::decide(parts, true);
    refuser(parts)
}

/// Whether the parts are few, and each has a key of its own.
#[inline(always)]
fn is_simple(parts: &[Charge<'_>]) -> bool {
    let repeats =
        |index: usize| parts[..index].iter().any(|part| part.digest == parts[index].digest);
    parts.len() <= 16 && !(1..parts.len()).any(repeats)
}

fn refuser(parts: &[Charge<'_>]) -> Option<usize> {
    let wait = |d: &Decision| if d.outcome == Outcome::TooCostly { u64::MAX } else { d.wait };
    let refusals = parts.iter().enumerate().filter(|(_, part)| !part.decision.is_allowed());
    refusals.min_by_key(|(_, part)| Reverse(wait(&part.decision))).map(|(index, _)| index)
}

/// Reads the system clock at most once for a whole call.
#[derive(Default)]
struct Now(Option<u64>);

impl Now {
    fn afresh(&mut self, clock: &Clock) -> u64 {
        self.0 = None;
        self.on(clock)
    }

    #[inline(always)]
    fn on(&mut self, clock: &Clock) -> u64 {
        match (clock, self.0) {
            (Clock::System, Some(now)) => now,
            (Clock::System, None) => *self.0.insert(clock.now_ns()),
            (Clock::Manual(_), _) => clock.now_ns(),
        }
    }
}
