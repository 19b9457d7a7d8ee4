//! The second try, which always decides: lock the shards in order, make room, hold the lines, write.

use smallvec::SmallVec;

use super::{Charge, Now};
use crate::Decision;
use crate::algorithm::Rule;
use crate::operation::{Check, Context, NewKey, Operation};
use crate::store::{Shard, Store, apply_to_absent};
use crate::table::{Hold, Slot};

type Few<T> = SmallVec<[T; 4]>;

/// One key of one limiter, with the costs of all its parts added up.
struct Key<'a> {
    store: &'a Store,
    digest: u64,
    check: Check,
    /// Its shard's place among the locked ones.
    shard: usize,
    rule: Rule,
    slot: Option<Slot<'a>>,
    turned_away_for: Option<u64>,
}

#[inline(never)]
pub(super) fn decide(parts: &mut [Charge<'_>], charges: bool) {
    let place = |part: &Charge<'_>| {
        let store = &part.limiter.store;
        (std::ptr::from_ref(store).addr(), store.table.shard_of(part.digest))
    };
    let mut order: Few<usize> = (0..parts.len()).collect();
    order.sort_unstable_by_key(|&index| (place(&parts[index]), parts[index].digest));
    parts.iter().for_each(|part| part.limiter.store.reclaim_logs());

    let mut shards: Few<Shard<'_>> = Few::new();
    let mut keys: Few<Key<'_>> = Few::new();
    let mut key_of_part: Few<usize> = SmallVec::from_elem(0, parts.len());
    for in_shard in order.chunk_by(|&a, &b| place(&parts[a]) == place(&parts[b])) {
        let first = &parts[in_shard[0]];
        let store = &first.limiter.store;
        let mut shard = store.table.lock(place(first).1);
        let rule = **shard.extra();
        for same in in_shard.chunk_by(|&a, &b| parts[a].digest == parts[b].digest) {
            same.iter().for_each(|&index| key_of_part[index] = keys.len());
            let mut sum = parts[same[0]].clone();
            for other in same[1..].iter().map(|&index| &parts[index]) {
                (sum.cost, sum.max_wait) =
                    (sum.cost.saturating_add(other.cost), sum.max_wait.min(other.max_wait));
            }
            let (digest, check, slot) =
                (sum.digest, sum.check(charges), shard.find(sum.digest, rule.wide));
            keys.push(Key {
                store,
                digest,
                check,
                shard: shards.len(),
                rule,
                slot,
                turned_away_for: None,
            });
        }
        shards.push(shard);
    }

    let decisions = decide_keys(&mut keys, &mut shards, charges);
    for (part, key) in parts.iter_mut().zip(key_of_part) {
        part.decision = decisions[key];
        part.decision.receipt.cost = part.decision.receipt.cost.min(part.cost);
    }
}

fn decide_keys<'a>(keys: &mut [Key<'a>], shards: &mut [Shard<'a>], charges: bool) -> Few<Decision> {
    if keys.iter().any(Key::needs_room) {
        // A call that is refused anyway must not push other keys out.
        let preview = run(keys, false);
        if !preview.iter().all(Decision::is_allowed) {
            return preview;
        }
        for in_shard in keys.chunk_by_mut(|a, b| a.shard == b.shard) {
            admit(in_shard, &mut shards[in_shard[0].shard]);
        }
    }
    run(keys, charges)
}

/// Gives slots to the new keys of one shard.
fn admit<'a>(keys: &mut [Key<'a>], shard: &mut Shard<'a>) {
    let (store, wide) = (keys[0].store, keys[0].rule.wide);
    let mut newcomers = 0;
    let mut turned_away_for = None;
    // A sweep may drop a key of this same call, which then needs room as well.
    while let missing = keys.iter().filter(|key| key.needs_room()).count()
        && missing > newcomers
    {
        newcomers = missing;
        turned_away_for = store.make_room(shard, newcomers).err();
        keys.iter_mut().for_each(|key| key.slot = shard.find(key.digest, wide));
    }
    for key in keys.iter_mut().filter(|key| key.needs_room()) {
        key.turned_away_for = turned_away_for;
        if turned_away_for.is_none() && key.check.on_new_key(&key.rule) == NewKey::Stores {
            key.slot = shard.find_or_add(key.digest, wide);
        }
    }
}

/// Holds every line, and charges all the keys if `charges` and each of them passes.
fn run(keys: &[Key<'_>], charges: bool) -> Few<Decision> {
    let mut holds: Few<(Slot<'_>, Hold<'_>)> = Few::new();
    let hold_of = |holds: &[(Slot<'_>, Hold<'_>)], slot: &Slot<'_>| {
        holds.iter().rposition(|(held, _)| held.shares_line_with(slot))
    };
    for slot in keys.iter().filter_map(|key| key.slot) {
        if hold_of(&holds, &slot).is_none() {
            holds.push((slot, slot.hold()));
        }
    }
    let mut now = Now::default();
    let mut pass = |charges: bool| -> Few<Decision> {
        let decide = |key: &Key<'_>| {
            let check = Check { charges, ..key.check };
            let at = Context { rule: &key.rule, digest: key.digest, now: now.on(&key.store.clock) };
            match (key.turned_away_for, key.slot) {
                (Some(retry_after), _) => check.turned_away(retry_after),
                (None, None) => apply_to_absent(&check, at),
                (None, Some(slot)) => {
                    let (decision, next) = key.store.apply(&check, slot.state(), at);
                    if let Some(index) = hold_of(&holds, &slot) {
                        holds[index].1.write(&slot, next.unwrap_or(slot.state()));
                    }
                    decision
                }
            }
        };
        keys.iter().map(decide).collect()
    };
    let preview = pass(false);
    if charges && preview.iter().all(Decision::is_allowed) { pass(true) } else { preview }
}

impl Key<'_> {
    fn needs_room(&self) -> bool {
        self.slot.is_none() && self.store.needs_room(self.check.on_new_key(&self.rule))
    }
}
