//! The first try, which never waits: decide and hold each key on the way in, and write each on the way out.
//!
//! The clock is read before the states, which may only make a call look dearer than it is. So this
//! can admit a call, but cannot be trusted to refuse one.

use super::{Charge, Now};
use crate::Algorithm;
use crate::operation::Context;
use crate::published::{Shape, Version};
use crate::store::apply_to_absent;
use crate::table::Miss;

/// Why nothing was charged.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Failure {
    Refused,
    Busy,
    /// A new key needs a sweep, or a mutex that is taken.
    NoRoom,
}

/// Charges every part, or none. The first is held last and for least time, as callers tend to put
/// the limit that everyone shares there.
pub(super) fn charge(parts: &mut [Charge<'_>], now: &mut Now) -> Result<(), Failure> {
    let Some((part, rest)) = parts.split_last_mut() else { return Ok(()) };
    let version = part.limiter.store.published.version();
    if version.is_plain() {
        charge_as(Shape::PLAIN, version, part, rest, now)
    } else {
        charge_any(version, part, rest, now)
    }
}

#[inline(never)]
fn charge_any(
    version: Version,
    part: &mut Charge<'_>,
    rest: &mut [Charge<'_>],
    now: &mut Now,
) -> Result<(), Failure> {
    charge_as(version.shape().ok_or(Failure::Busy)?, version, part, rest, now)
}

#[inline(always)]
fn charge_as(
    shape: Shape,
    version: Version,
    part: &mut Charge<'_>,
    rest: &mut [Charge<'_>],
    now: &mut Now,
) -> Result<(), Failure> {
    let store = &part.limiter.store;
    let seen = match store.table.find(part.digest, shape.wide, true) {
        Ok(seen) => seen,
        Err(Miss::Busy) => return Err(Failure::Busy),
        Err(Miss::Absent) => return charge_new_key(part, rest, now),
    };
    let time = now.on(&store.clock);
    let is_log = shape.algorithm == Algorithm::SlidingLog;
    let hold = if is_log { store.hold_log(&seen, version) } else { seen.try_hold() };
    let hold = hold.ok_or(Failure::Busy)?;
    let rule = store.published.read(shape);
    if !store.published.is_current(version) {
        return Err(Failure::Busy);
    }
    let at = Context { rule: &rule, digest: part.digest, now: time };
    // Only the outcome is worked out on the way in, as the next hold would wait for the figures.
    if !store.apply_as(shape.algorithm, &part.check(false), seen.state, at).0.is_allowed() {
        return Err(Failure::Refused);
    }
    if !rest.is_empty() {
        charge(rest, now)?;
    }
    let (decision, next) = store.apply_as(shape.algorithm, &part.check(true), seen.state, at);
    hold.write(&seen.slot, next.unwrap_or(seen.state));
    part.decision = decision;
    Ok(())
}

#[inline(never)]
fn charge_new_key(
    part: &mut Charge<'_>,
    rest: &mut [Charge<'_>],
    now: &mut Now,
) -> Result<(), Failure> {
    let store = &part.limiter.store;
    let mut shard =
        store.table.try_lock(store.table.shard_of(part.digest)).ok_or(Failure::NoRoom)?;
    let rule = **shard.extra();
    let (slot, hold) = shard.try_claim(part.digest, rule.wide).ok_or(Failure::NoRoom)?;
    // A sweep may have dropped this key since the clock was read, and an older time would create quota.
    let at = Context { rule: &rule, digest: part.digest, now: now.afresh(&store.clock) };
    part.decision = apply_to_absent(&part.check(part.cost == 0), at);
    if !part.decision.is_allowed() {
        return Err(Failure::Refused);
    }
    charge(rest, now)?;
    if part.cost > 0 {
        let (decision, next) = store.apply(&part.check(true), 0, at);
        shard.occupy(&hold, &slot, part.digest, next.unwrap_or(0));
        part.decision = decision;
    }
    Ok(())
}
