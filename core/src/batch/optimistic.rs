//! The first try, which never waits: decide and hold each key on the way in, and write each on the way out.
//!
//! The clock is read before the states, which may only make a call look dearer than it is. So this
//! can admit a call, but cannot be trusted to refuse one.

use super::part::{Now, Part};
use crate::Algorithm;
use crate::algorithm::SlidingLog;
use crate::operation::{Context, Operation};
use crate::record::Record;
use crate::store::{Locked, Shape, Version, apply_held};
use crate::table::{Contents, Miss};

/// Why nothing was charged.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Failure {
    Refused,
    Busy,
    /// A key has to be added or moved, and that needs a sweep or a mutex that is taken.
    NeedsLock,
}

/// Charges every part, or none. The first is held last and for least time, as callers tend to put
/// the limit that everyone shares there.
pub(super) fn charge<'a, P: AsMut<Part<'a>>>(
    parts: &mut [P],
    now: &mut Now,
) -> Result<(), Failure> {
    let Some((part, rest)) = parts.split_last_mut() else { return Ok(()) };
    let part = part.as_mut();
    let version = part.handle.published.version();
    if version.is(Shape::GCRA) {
        charge_as(Shape::GCRA, version, part, rest, now)
    } else {
        charge_any(version, part, rest, now)
    }
}

#[inline(never)]
fn charge_any<'a>(
    version: Version,
    part: &mut Part<'a>,
    rest: &mut [impl AsMut<Part<'a>>],
    now: &mut Now,
) -> Result<(), Failure> {
    charge_as(version.shape().ok_or(Failure::NeedsLock)?, version, part, rest, now)
}

#[inline(always)]
fn charge_as<'a>(
    shape: Shape,
    version: Version,
    part: &mut Part<'a>,
    rest: &mut [impl AsMut<Part<'a>>],
    now: &mut Now,
) -> Result<(), Failure> {
    let (store, check) = (&*part.handle.store, part.check);
    let seen = match store.table.find(part.digest, shape.wide, true) {
        Ok(seen) => seen,
        Err(Miss::Busy | Miss::Raced) => return Err(Failure::Busy),
        Err(Miss::Absent) => return charge_new_key(version, shape, part, rest, now),
    };
    let time = now.on(&store.clock);
    let mut hold = seen.try_hold().ok_or(Failure::Busy)?;
    let params = part.handle.published.read(version, shape, &store.clock).ok_or(Failure::Busy)?;
    if seen.label() != params.id || store.is_upkeep_due(time) {
        return Err(Failure::NeedsLock);
    }
    let at = Context { params: &params, digest: part.digest, now: time };
    let state = if shape.algorithm == Algorithm::SlidingLog { 0 } else { hold.freeze(&seen.slot) };
    // Only the outcome is worked out on the way in, as the next hold would wait for the figures.
    let passes = if shape.algorithm == Algorithm::SlidingLog {
        let Contents::Block(block) = hold.contents(&seen.slot) else {
            return Err(Failure::NeedsLock);
        };
        let mut meter = SlidingLog::open(&params, block, time);
        if meter.log.better_size(params.capacity).is_some() {
            return Err(Failure::NeedsLock);
        }
        check.peek().apply(&mut meter, at).0.is_allowed()
    } else {
        check.peek().on_state(shape.algorithm, state, at).0.is_allowed()
    };
    if !passes {
        return Err(Failure::Refused);
    }
    if !rest.is_empty() {
        charge(rest, now)?;
    }
    if shape.algorithm == Algorithm::SlidingLog {
        part.decision = apply_held(&check, &seen.slot, &mut hold, at);
    } else {
        let (decision, next) = check.on_state(shape.algorithm, state, at);
        hold.write(&seen.slot, params.id, next.unwrap_or(state));
        part.decision = decision;
    }
    Ok(())
}

#[inline(never)]
fn charge_new_key<'a>(
    version: Version,
    shape: Shape,
    part: &mut Part<'a>,
    rest: &mut [impl AsMut<Part<'a>>],
    now: &mut Now,
) -> Result<(), Failure> {
    let Part { handle, digest, check, .. } = *part;
    let table = &handle.store.table;
    let mut shard = table.try_lock(table.shard_of(digest)).ok_or(Failure::NeedsLock)?;
    // A sweep may have dropped this key since the clock was read, and an older time would create quota.
    let time = now.afresh(&handle.store.clock);
    let params = handle.published.read(version, shape, &handle.store.clock).ok_or(Failure::Busy)?;
    let key = Locked { handle, params, digest };
    let at = key.at(time);
    let is_simple = !handle.has_former_salts() && !handle.store.is_upkeep_due(at.now);
    let claim = is_simple && shard.has_room(key.need(None, check.on_new_key(&params)));
    let (slot, mut hold) =
        claim.then(|| shard.try_claim(digest)).flatten().ok_or(Failure::NeedsLock)?;
    let preview = if check.cost == 0 { check } else { check.peek() };
    part.decision = Record::empty(params).check(preview, digest, at.now);
    if !part.decision.is_allowed() {
        return Err(Failure::Refused);
    }
    charge(rest, now)?;
    if check.cost > 0 {
        shard.occupy(&hold, &slot, digest);
        key.start_empty(&mut shard, &slot, &mut hold);
        part.decision = apply_held(&check, &slot, &mut hold, at);
    }
    Ok(())
}
