//! The first try: copy every state, decide, and write if all the copies are still current.

use super::{Charge, Now};

use crate::operation::Context;
use crate::published::{Shape, Version};
use crate::store::{apply_in_slot, last_call_wrote, note_call};
use crate::table::{Miss, Seen};

const MOST_PARTS: usize = 16;

/// What a part saw of its key, and what it will write.
#[derive(Clone, Copy)]
pub(super) struct Draft<'a> {
    seen: Seen<'a>,
    version: Version,
    next: u128,
}

/// Returns whether all were allowed. It gives up, having changed nothing, on a new or idle key, a
/// log, two keys in one line, or a race.
#[inline(always)]
pub(super) fn decide(parts: &mut [Charge<'_>], charges: bool) -> Result<bool, Miss> {
    if parts.len() > MOST_PARTS {
        return Err(Miss::Absent);
    }
    for index in 0..parts.len() {
        let (store, digest) = (&parts[index].limiter.store, parts[index].digest);
        let version = store.published.version();
        if version.is_log() || parts[..index].iter().any(|earlier| earlier.digest == digest) {
            return Err(Miss::Absent);
        }
        let seen = store.table.find(digest, version.is_wide(), last_call_wrote())?;
        parts[index].draft = Some(Draft { seen, version, next: 0 });
    }
    let mut now = Now::default();
    let allowed = judge_all(parts, charges, &mut now).ok_or(Miss::Absent)?;
    note_call(allowed && charges);
    if allowed && charges {
        return commit(parts).map(|()| true).ok_or(Miss::Busy);
    }
    refuse(parts, charges, &mut now).map(|()| allowed).ok_or(Miss::Absent)
}

#[inline(never)]
fn refuse(parts: &mut [Charge<'_>], charges: bool, now: &mut Now) -> Option<()> {
    if parts.iter().any(|part| part.draft.is_some_and(|draft| draft.seen.is_idle())) {
        return None;
    }
    // The parts that would have passed must show uncharged figures.
    if charges { judge_all(parts, false, now).map(drop) } else { Some(()) }
}

#[inline(always)]
fn judge_all(parts: &mut [Charge<'_>], charges: bool, now: &mut Now) -> Option<bool> {
    let mut allowed = true;
    for part in parts {
        let (version, now) = (part.draft.as_ref()?.version, now.on(&part.limiter.store.clock));
        allowed &= match version.is_plain() {
            true => judge(part, charges, now, Shape::PLAIN)?,
            false => judge_any(part, charges, now, version)?,
        };
    }
    Some(allowed)
}

#[inline(never)]
fn judge_any(part: &mut Charge<'_>, charges: bool, now: u64, version: Version) -> Option<bool> {
    judge(part, charges, now, version.shape()?)
}

#[inline(always)]
fn judge(part: &mut Charge<'_>, charges: bool, now: u64, shape: Shape) -> Option<bool> {
    let (check, published) = (part.check(charges), &part.limiter.store.published);
    let draft = part.draft.as_mut()?;
    let rule = published.read(shape);
    if !published.is_current(draft.version) {
        return None;
    }
    let at = Context { rule: &rule, digest: part.digest, now };
    let (decision, next) = apply_in_slot(shape.algorithm, &check, draft.seen.state, at);
    (part.decision, draft.next) = (decision, next.unwrap_or(draft.seen.state));
    Some(decision.is_allowed())
}

/// Holds each line on the way in, and writes each on the way out.
fn commit(parts: &[Charge<'_>]) -> Option<()> {
    let Some((first, rest)) = parts.split_first() else { return Some(()) };
    let draft = first.draft.as_ref()?;
    let hold = draft.seen.try_hold()?;
    if !rest.is_empty() {
        commit(rest)?;
    }
    hold.write(&draft.seen.slot, draft.next);
    Some(())
}
