//! The first try: copy every state, decide, and write if all the copies are still current.

use smallvec::SmallVec;

use super::{Charge, Now};
use crate::Algorithm;
use crate::algorithm::Rule;
use crate::operation::Context;
use crate::store::apply_in_slot;
use crate::table::{Hold, Seen};

struct Part<'a> {
    seen: Seen<'a>,
    rule: Rule,
    next: u128,
    hold: Option<Hold<'a>>,
}

/// Gives up, having changed nothing, on a new key, a log, two keys in one line, or a race.
pub(super) fn decide(parts: &mut [Charge<'_>], charges: bool) -> Option<()> {
    const MOST: usize = 8;
    if parts.len() > MOST {
        return None;
    }
    let mut copies: SmallVec<[Part<'_>; MOST]> = SmallVec::new();
    for part in &*parts {
        let store = &part.limiter.store;
        let version = store.published.version();
        let shape = version.shape().filter(|shape| shape.algorithm != Algorithm::SlidingLog)?;
        let seen = store.table.find(part.digest, shape.wide, false).ok()?;
        let rule = store.published.read(shape);
        if !store.published.is_current(version) {
            return None;
        }
        if copies.iter().any(|other| other.seen.slot.shares_line_with(&seen.slot)) {
            return None;
        }
        copies.push(Part { seen, rule, next: seen.state, hold: None });
    }

    let mut now = Now::default();
    let (mut charges, mut refused) = (charges, false);
    loop {
        for (part, copy) in parts.iter_mut().zip(&mut copies) {
            let store = &part.limiter.store;
            let at = Context { rule: &copy.rule, digest: part.digest, now: now.on(&store.clock) };
            let (decision, next) =
                apply_in_slot(copy.rule.algorithm, &part.check(charges), copy.seen.state, at);
            (part.decision, copy.next) = (decision, next.unwrap_or(copy.seen.state));
            refused |= !decision.is_allowed();
        }
        if !(charges && refused) {
            break;
        }
        // Once more, so that the parts that would have passed show uncharged figures.
        charges = false;
    }

    for copy in &mut copies {
        if charges || copy.seen.is_idle() {
            copy.hold = Some(copy.seen.try_hold()?);
        }
    }
    for copy in &copies {
        if let Some(hold) = &copy.hold {
            hold.write(&copy.seen.slot, copy.next);
        }
    }
    Some(())
}
