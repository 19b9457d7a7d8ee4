//! An operation on one key under its shard's mutex, which always decides.

use std::sync::atomic::Ordering::Relaxed;

use super::{Handle, Store};
use crate::algorithm::{Log, Params};
use crate::operation::{Adjust, Check, Context, Grant, Measure, Measured, NewKey, Operation};
use crate::record::{Body, Record};
use crate::table::{Contents, Hold, LockedShard, Need, Slot};
use crate::{Algorithm, Decision, OnFull};

/// An operation that a table can run.
pub(crate) trait Access: Operation {
    /// Whether it is a call, and not a correction of one.
    const IS_CALL: bool;

    fn on_new_key(&self, params: &Params) -> NewKey;

    /// The answer when the table turns a new key away for this long.
    fn turned_away(retry_after: u64) -> Self::Output;

    /// Deals with any usage that the key has under another limit. With no answer yet, the operation
    /// then runs as usual.
    fn on_other_limit<'s>(
        &self,
        key: &Locked<'s>,
        shard: &mut LockedShard<'s>,
    ) -> Option<Self::Output>;
}

impl Access for Check {
    const IS_CALL: bool = true;

    #[inline]
    fn on_new_key(&self, params: &Params) -> NewKey {
        Check::on_new_key(self, params)
    }

    fn turned_away(retry_after: u64) -> Decision {
        Decision::turned_away(retry_after)
    }

    fn on_other_limit<'s>(
        &self,
        key: &Locked<'s>,
        shard: &mut LockedShard<'s>,
    ) -> Option<Decision> {
        key.move_for(*self, shard)
    }
}

impl Access for Adjust {
    const IS_CALL: bool = false;

    fn on_new_key(&self, params: &Params) -> NewKey {
        Adjust::on_new_key(self, params)
    }

    fn turned_away(_: u64) {}

    fn on_other_limit<'s>(&self, key: &Locked<'s>, shard: &mut LockedShard<'s>) -> Option<()> {
        key.adjust_where_it_is(*self, shard)
    }
}

impl Access for Grant {
    const IS_CALL: bool = true;

    fn on_new_key(&self, _: &Params) -> NewKey {
        NewKey::Stores
    }

    fn turned_away(_: u64) -> bool {
        false
    }

    fn on_other_limit<'s>(&self, key: &Locked<'s>, shard: &mut LockedShard<'s>) -> Option<bool> {
        key.move_for(Check::new(0), shard).map(|_| false)
    }
}

impl Access for Measure {
    const IS_CALL: bool = false;

    fn on_new_key(&self, _: &Params) -> NewKey {
        NewKey::Ignores
    }

    fn turned_away(_: u64) -> Measured {
        Measured::default()
    }

    fn on_other_limit<'s>(
        &self,
        key: &Locked<'s>,
        shard: &mut LockedShard<'s>,
    ) -> Option<Measured> {
        key.measure_moved(self.0, shard)
    }
}

/// One key of one limit, while its shard is locked.
#[derive(Clone, Copy)]
pub(crate) struct Locked<'s> {
    pub(crate) handle: &'s Handle,
    pub(crate) params: Params,
    pub(crate) digest: u64,
}

impl Handle {
    #[inline(never)]
    pub(super) fn run_locked<O: Access>(&self, digest: u64, operation: &O) -> O::Output {
        let mut shard = self.store.lock(digest);
        let key = self.locked(&mut shard, digest);
        let (output, now) = key.run(operation, &mut shard);
        drop(shard);
        self.store.upkeep(now);
        output
    }

    /// Reads the parameters. Under the mutex, no key gets an id after a collection has passed it.
    #[inline]
    pub(crate) fn locked<'s>(&'s self, shard: &mut LockedShard<'s>, digest: u64) -> Locked<'s> {
        let (version, wide) = (self.published.version(), self.store.table.is_wide());
        let shape = version.shape().filter(|shape| shape.wide == wide);
        if shape.is_none_or(|shape| shape.algorithm.is_quota()) {
            // A step of the wall clock is noticed only as the time is read.
            self.store.clock.now_ns();
        }
        let params = shape.and_then(|shape| self.published.read(version, shape, &self.store.clock));
        let params = params.unwrap_or_else(|| self.republish());
        if shard.is_too_narrow() {
            self.store.widen(shard);
        }
        Locked { handle: self, params, digest }
    }

    /// Another limit may have widened the table.
    #[cold]
    fn republish(&self) -> Params {
        let mut params = None;
        self.update(|registry, id| params.insert(registry.params()[id as usize]).id);
        Params {
            wall_offset: self.store.clock.wall_offset(),
            ..params.expect("`update` runs its closure")
        }
    }

    pub(crate) fn has_former_salts(&self) -> bool {
        !self.former_salts.is_empty()
    }

    /// Runs an operation that may shorten a debt, which a table that refuses has to hear of.
    #[inline]
    pub(crate) fn adjust(&self, digest: u64, adjust: Adjust) {
        self.run(digest, adjust);
        if self.store.table.has_refused() {
            self.store.lock(digest).note_relief();
        }
    }

    /// A copy of the key's state, if it owes something under this limit.
    pub(crate) fn record(&self, digest: u64) -> Option<Record> {
        let record = self.store.read(&self.store.lock(digest), digest);
        record.filter(|record| record.params.family == self.family())
    }

    pub(crate) fn has_permits(&self) -> bool {
        self.family() == crate::limit::PERMITS_FAMILY
    }

    pub(crate) fn is_bucket(&self) -> bool {
        self.published.version().shape().is_some_and(|shape| shape.algorithm.is_bucket())
    }

    fn family(&self) -> u32 {
        let version = self.published.version();
        let params = version
            .shape()
            .and_then(|shape| self.published.read(version, shape, &self.store.clock));
        params.unwrap_or_else(|| self.republish()).family
    }

    /// Replaces the key's state by a record of this limit.
    pub(crate) fn set_record(&self, digest: u64, record: &mut Record) {
        let mut shard = self.store.lock(digest);
        let key = self.locked(&mut shard, digest);
        let now = self.store.clock.now_ns();
        key.take_other(&shard);
        if record.time_until_used(0, now) > 0 || shard.find(digest).is_some() {
            record.params.id = key.params.id;
            let _ = self.store.put(&mut shard, digest, record, false);
        }
        drop(shard);
        self.store.upkeep(now);
    }
}

impl<'s> Locked<'s> {
    /// Returns the answer, and its time.
    #[inline]
    fn run<O: Access>(&self, operation: &O, shard: &mut LockedShard<'s>) -> (O::Output, u64) {
        let (store, new_key) = (&*self.handle.store, operation.on_new_key(&self.params));
        let mut slot = self.find(shard);
        let is_absent = slot.is_none() || !O::IS_CALL && self.is_left_over(shard);
        if is_absent && self.may_have_other_usage(shard) {
            if let Some(output) = operation.on_other_limit(self, shard) {
                return (output, 0);
            }
            slot = self.find(shard);
        }
        let need = self.need(slot, new_key);
        if !shard.has_room(need) {
            let room = store.make_room(shard, Need { keys: 1, ..need });
            slot = self.find(shard);
            if let (Err(retry_after), None) = (room, slot) {
                return (O::turned_away(retry_after), 0);
            }
        }
        // A debt on top of what a key owes does not change when that was charged.
        let is_charge =
            new_key == NewKey::Stores && (O::IS_CALL || store.read(shard, self.digest).is_none());
        let held = self.hold(shard, slot, new_key);
        let at = self.at(store.clock.now_ns());
        if is_charge {
            self.note_charge(at.now);
        }
        let output = match held {
            Some((slot, mut hold)) => apply_held(operation, &slot, &mut hold, at),
            None => Record::empty(self.params).apply(operation, self.digest, at.now),
        };
        (output, at.now)
    }

    #[inline]
    pub(crate) fn at(&self, now: u64) -> Context<'_> {
        Context { params: &self.params, digest: self.digest, now }
    }

    /// The key's slot, if it is under this limit.
    #[inline]
    pub(crate) fn find(&self, shard: &LockedShard<'s>) -> Option<Slot<'s>> {
        shard.find(self.digest).filter(|slot| slot.label() == self.params.id)
    }

    /// Whether the key has recovered under a retired limit. Its slot then says nothing of where its usage is.
    fn is_left_over(&self, shard: &LockedShard<'s>) -> bool {
        self.handle.published.version().shape().is_none()
            && self.handle.store.read(shard, self.digest).is_none()
    }

    fn is_log(&self) -> bool {
        self.params.algorithm == Algorithm::SlidingLog
    }

    /// The room that the operation takes. A peek evicts nobody, but has to learn whether its key would
    /// be turned away.
    #[inline]
    pub(crate) fn need(&self, slot: Option<Slot<'s>>, new_key: NewKey) -> Need {
        let refuses = || self.handle.store.table.on_full() == OnFull::Refuse;
        match slot {
            Some(slot) if self.is_log() => {
                let spare_words = self.better_size(&slot, &mut slot.hold()).unwrap_or(0);
                Need { spare_words, ..Need::default() }
            }
            None if new_key == NewKey::Stores || new_key == NewKey::WouldStore && refuses() => {
                Need {
                    keys: 1,
                    words: if self.is_log() { Log::FIRST_WORDS } else { 0 },
                    ..Need::default()
                }
            }
            _ => Need::default(),
        }
    }

    fn better_size(&self, slot: &Slot<'s>, hold: &mut Hold<'s>) -> Option<usize> {
        let Contents::Block(block) = hold.contents(slot) else { return None };
        let now = self.handle.store.clock.now_ns();
        crate::algorithm::SlidingLog::open(&self.params, block, now)
            .log
            .better_size(self.params.capacity)
    }

    /// Holds the key's slot, ready for the operation, as far as the shard has room.
    #[inline]
    pub(crate) fn hold(
        &self,
        shard: &mut LockedShard<'s>,
        slot: Option<Slot<'s>>,
        new_key: NewKey,
    ) -> Option<(Slot<'s>, Hold<'s>)> {
        let id = self.params.id;
        if let Some(slot) = slot {
            let mut hold = slot.hold();
            if let Some(words) = self.is_log().then(|| self.better_size(&slot, &mut hold)).flatten()
            {
                shard.give_block((&slot, &mut hold), id, words, |old, new| {
                    old.into_iter().for_each(|old| Log::new(old).copy_to(new));
                });
            }
            return Some((slot, hold));
        }
        let (slot, mut hold) =
            (new_key == NewKey::Stores).then(|| shard.hold_or_add(self.digest))??;
        self.start_empty(shard, &slot, &mut hold).then_some((slot, hold))
    }

    #[inline]
    pub(crate) fn start_empty(
        &self,
        shard: &mut LockedShard<'s>,
        slot: &Slot<'s>,
        hold: &mut Hold<'s>,
    ) -> bool {
        if self.is_log() {
            return shard.give_block((slot, hold), self.params.id, Log::FIRST_WORDS, |_, _| {});
        }
        hold.write(slot, self.params.id, 0);
        true
    }

    /// A retired limit has to know when it was last charged.
    #[inline]
    pub(crate) fn note_charge(&self, now: u64) {
        if self.handle.published.version().shape().is_none() {
            let mut registry = self.handle.store.registry.lock();
            registry.entry(self.params.id).retired_at.iter_mut().for_each(|at| *at = now.max(*at));
        }
    }
}

impl Store {
    /// Sweeps a shard that lacks room. A sweep may drop a key that has recovered, so `need` counts
    /// every key of the call.
    #[cold]
    pub(crate) fn make_room(&self, shard: &mut LockedShard<'_>, need: Need) -> Result<(), u64> {
        let words = need.words.max(need.spare_words.min(Log::FIRST_WORDS));
        let room = shard.make_room(Need { words, ..need }, &self.ranking());
        if self.table.memory.budget().is_overdrawn() {
            self.upkeep_at.store(0, Relaxed);
        }
        room
    }

    /// Stores a record under its own id. A key that is `known` is not turned away.
    pub(super) fn put(
        &self,
        shard: &mut LockedShard<'_>,
        digest: u64,
        record: &mut Record,
        known: bool,
    ) -> Result<(), u64> {
        let Params { id, capacity, .. } = record.params;
        let (least, wanted) = match &mut record.body {
            Body::Packed(_) => (0, 0),
            Body::Log(block) => (Log::FIRST_WORDS, Log::new(block).roomy_size(capacity)),
        };
        let keys = shard.find(digest).is_none().into();
        let need = Need { keys, words: least, spare_words: wanted - least, known };
        if !shard.has_room(need) {
            self.make_room(shard, Need { keys: 1, ..need })?;
        }
        let (slot, mut hold) = shard.hold_or_add(digest).ok_or(1u64)?;
        match &mut record.body {
            Body::Packed(state) => hold.write(&slot, id, *state),
            Body::Log(block) => {
                let mut give = |words| {
                    shard.give_block((&slot, &mut hold), id, words, |_, new| {
                        Log::new(block).copy_to(new)
                    })
                };
                let _ = give(wanted) || give(least);
            }
        }
        Ok(())
    }
}

/// Applies an operation to a key that is under the context's limit.
#[inline(always)]
pub(crate) fn apply_held<O: Operation>(
    operation: &O,
    slot: &Slot<'_>,
    hold: &mut Hold<'_>,
    at: Context<'_>,
) -> O::Output {
    hold.touch(slot);
    match hold.contents(slot) {
        Contents::Block(block) => operation.on_log(block, at),
        Contents::State(state) => {
            let (output, next) = operation.on_state(at.params.algorithm, state, at);
            next.into_iter().for_each(|next| hold.write(slot, at.params.id, next));
            output
        }
    }
}
