//! The second try, which always decides: lock the shards in order, make room, hold the lines, write.

use smallvec::SmallVec;

use super::part::{Now, Part};
use crate::Decision;
use crate::operation::{Check, NewKey};
use crate::record::Record;
use crate::store::{Locked, apply_held};
use crate::table::{Hold, LockedShard, Need, Slot};

type Few<T> = SmallVec<[T; 4]>;

/// One key of one limit, with the costs of all its parts added up.
struct Key<'a> {
    key: Locked<'a>,
    check: Check,
    /// Its shard's place among the locked ones.
    shard: usize,
    slot: Option<Slot<'a>>,
    /// Its answer, if that takes no look at its slot.
    decided: Option<Decision>,
}

#[inline(never)]
pub(super) fn decide<'a>(parts: &mut [impl AsMut<Part<'a>>], charges: bool) {
    let mut parts: Few<&mut Part<'a>> = parts.iter_mut().map(AsMut::as_mut).collect();
    let place = |part: &Part<'_>| {
        let store = &*part.handle.store;
        (std::ptr::from_ref(store).addr(), store.table.shard_of(part.digest))
    };
    parts.sort_unstable_by_key(|part| (place(part), part.digest));

    let mut shards: Few<LockedShard<'_>> = Few::new();
    let mut keys: Few<Key<'_>> = Few::new();
    for in_shard in parts.chunk_by(|a, b| place(a) == place(b)) {
        let mut shard = in_shard[0].handle.store.table.lock(place(in_shard[0]).1);
        let first = keys.len();
        for same in in_shard.chunk_by(|a, b| a.digest == b.digest) {
            let key = same[0].handle.locked(&mut shard, same[0].digest);
            let check = Check {
                charges,
                ..same[1..].iter().fold(same[0].check, |sum, part| sum.and(part.check))
            };
            let moves = key.find(&shard).is_none() && key.may_have_other_usage(&shard);
            let decided = moves.then(|| key.move_for(check, &mut shard)).flatten();
            keys.push(Key { key, check, shard: shards.len(), slot: None, decided });
        }
        keys[first..].iter_mut().for_each(|key| key.slot = key.key.find(&shard));
        shards.push(shard);
    }

    let decisions = decide_keys(&mut keys, &mut shards, charges);
    drop(shards);
    let same_key =
        |a: &&mut Part<'_>, b: &&mut Part<'_>| (place(a), a.digest) == (place(b), b.digest);
    for (same, decision) in parts.chunk_by_mut(same_key).zip(decisions) {
        same[0].handle.store.upkeep(decision.time_ns());
        for part in same {
            part.decision =
                Decision { receipt: decision.receipt.with_cost(part.check.cost), ..decision };
        }
    }
}

fn decide_keys<'a>(
    keys: &mut [Key<'a>],
    shards: &mut [LockedShard<'a>],
    charges: bool,
) -> Few<Decision> {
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

/// Gives slots to the new keys of one shard, and room to its logs.
fn admit<'a>(keys: &mut [Key<'a>], shard: &mut LockedShard<'a>) {
    let total = |keys: &[Key<'a>], need: fn(&Key<'a>) -> Need| keys.iter().map(need).sum::<Need>();
    let (need, mut turned_away_for) = (total(keys, Key::need), None);
    if !shard.has_room(need) {
        // A sweep may drop a key of this same call, which then needs room as well.
        let as_new = total(keys, |key| key.key.need(None, key.on_new_key()));
        let room = keys[0]
            .key
            .handle
            .store
            .make_room(shard, Need { spare_words: need.spare_words, ..as_new });
        keys.iter_mut().for_each(|key| key.slot = key.key.find(shard));
        turned_away_for = room
            .err()
            .filter(|_| !shard.has_room(Need { spare_words: 0, ..total(keys, Key::need) }));
    }
    // New keys go first, as they cannot do without their words.
    for new in [true, false] {
        for key in keys.iter_mut().filter(|key| key.slot.is_none() == new && key.needs_room()) {
            match turned_away_for.filter(|_| new) {
                Some(retry_after) => key.decided = Some(Decision::turned_away(retry_after)),
                None => {
                    key.slot = key.key.hold(shard, key.slot, key.on_new_key()).map(|(slot, _)| slot)
                }
            }
        }
    }
}

/// Holds every line, and charges all the keys if `charges` and each of them passes.
fn run<'a>(keys: &[Key<'a>], charges: bool) -> Few<Decision> {
    let mut holds: Few<(Slot<'_>, Hold<'_>)> = Few::new();
    for slot in keys.iter().filter_map(|key| key.slot) {
        if !holds.iter().rev().any(|(held, _)| held.shares_line_with(&slot)) {
            holds.push((slot, slot.hold()));
        }
    }
    let mut now = Now::default();
    let mut pass = |charges: bool| -> Few<Decision> {
        let decide = |Key { key, check, slot, decided, .. }: &Key<'a>| {
            let (check, at) =
                (Check { charges, ..*check }, key.at(now.on(&key.handle.store.clock)));
            let held = slot.and_then(|slot| {
                Some((slot, holds.iter_mut().rfind(|(held, _)| held.shares_line_with(&slot))?))
            });
            match (decided, held) {
                (Some(decision), _) => Decision {
                    receipt: crate::Receipt {
                        digest: if charges { decision.receipt.digest } else { 0 },
                        ..decision.receipt
                    },
                    ..*decision
                },
                (None, Some((slot, (_, hold)))) => apply_held(&check, &slot, hold, at),
                (None, None) => Record::empty(key.params).check(check, key.digest, at.now),
            }
        };
        keys.iter().map(decide).collect()
    };
    let preview = pass(false);
    if !charges || !preview.iter().all(Decision::is_allowed) {
        return preview;
    }
    let decisions = pass(true);
    drop(holds);
    keys.iter().zip(&decisions).for_each(|(key, decision)| key.key.note_charge(decision.time_ns()));
    decisions
}

impl Key<'_> {
    fn on_new_key(&self) -> NewKey {
        if self.decided.is_some() {
            NewKey::Ignores
        } else {
            self.check.on_new_key(&self.key.params)
        }
    }

    fn need(&self) -> Need {
        self.key.need(self.slot, self.on_new_key())
    }

    fn needs_room(&self) -> bool {
        let need = self.need();
        need.keys + need.spare_words > 0
    }
}
