//! What happens to a key that calls under another limit than it was last charged under.

use std::cmp::Reverse;

use super::Locked;
use crate::operation::{Adjust, Check, Measured};
use crate::record::{Move, Record};
use crate::table::{LockedShard, Slot};
use crate::{Anchor, Decision};

/// A key's usage under another limit, which has left its slot.
pub(super) struct Other {
    digest: u64,
    record: Record,
}

impl<'s> Locked<'s> {
    #[inline]
    pub(crate) fn may_have_other_usage(&self, shard: &LockedShard<'s>) -> bool {
        self.handle.has_former_salts()
            || self.handle.published.version().shape().is_none()
            || shard.find(self.digest).is_some()
    }

    /// The slots where the usage may be: the key's own, and those from before its period was edited, longest first.
    fn other_slots(&self, shard: &LockedShard<'s>) -> Vec<(u64, Slot<'s>)> {
        let (handle, id) = (self.handle, self.params.id);
        let find = |digest: u64| Some((digest, shard.find(digest)?));
        let is_other = |(_, slot): &(u64, Slot<'s>)| ![0, id].contains(&slot.label());
        let mut slots: Vec<_> = find(self.digest).into_iter().filter(is_other).collect();
        let place = || handle.store.registry.lock().entry(id).place.clone();
        // A retired limit also has to find the keys that have moved on to its successors.
        let later = handle.published.version().shape().is_none().then(|| {
            let place = place();
            handle.store.registry.lock().former_salts(&place, true)
        });
        let salts = later.as_deref().unwrap_or(&handle.former_salts).iter();
        let former =
            salts.filter_map(|salt| find(self.digest ^ handle.salt ^ salt)).filter(is_other);
        let mut former: Vec<_> = former.collect();
        if !former.is_empty() {
            let (place, mut registry) = (place(), handle.store.registry.lock());
            former.retain(|(_, slot)| {
                place.replaces(&registry.entry(slot.label()).place, later.is_some())
            });
            former.sort_by_key(|(_, slot)| {
                let limit = registry.entry(slot.label()).limit;
                Reverse((limit.period(), limit.amount(), limit.family()))
            });
        }
        slots.extend(former);
        slots
    }

    /// Takes the key's usage under another limit out of the table. Calls that look for it meanwhile
    /// miss, and wait for the mutex.
    pub(super) fn take_other(&self, shard: &LockedShard<'s>) -> Option<Other> {
        let store = &self.handle.store;
        self.other_slots(shard).into_iter().find_map(|(digest, slot)| {
            let params = store.params(slot.label());
            let mut hold = slot.hold();
            let mut record = Record::copy_of(params, hold.contents(&slot));
            hold.write(&slot, 0, 0);
            (record.time_until_used(0, store.clock.now_ns()) > 0)
                .then_some(Other { digest, record })
        })
    }

    fn put_back(&self, mut other: Other, shard: &mut LockedShard<'s>) {
        let _ = self.handle.store.put(shard, other.digest, &mut other.record, true);
    }

    /// Moves the key to this limit for a check, or else answers that. A peek moves nothing.
    pub(crate) fn move_for(&self, check: Check, shard: &mut LockedShard<'s>) -> Option<Decision> {
        let (store, mut other) = (&self.handle.store, self.take_other(shard)?);
        let now = store.clock.now_ns();
        let change = store.registry.lock().change(other.record.params.id, self.params.id);
        let decision = match other.record.move_to(self.at(now), change, check) {
            Move::To(mut record) if check.charges => {
                // What other limits of the plan had in its place must not come back later.
                while self.take_other(shard).is_some() {}
                self.note_charge(now);
                return store
                    .put(shard, self.digest, &mut record, true)
                    .err()
                    .map(Decision::turned_away);
            }
            Move::To(mut record) => record.check(check, self.digest, now),
            Move::Stays(decision) => decision,
        };
        self.put_back(other, shard);
        Some(decision)
    }

    /// What the key would have used if it moved to this limit.
    pub(super) fn measure_moved(
        &self,
        anchor: Option<Anchor>,
        shard: &mut LockedShard<'s>,
    ) -> Option<Measured> {
        let (store, mut other) = (&self.handle.store, self.take_other(shard)?);
        let now = store.clock.now_ns();
        let change = store.registry.lock().change(other.record.params.id, self.params.id);
        let measured = other.record.convert(self.params, change, anchor, now).measure(anchor, now);
        self.put_back(other, shard);
        Some(measured)
    }

    /// A refund or a debt applies under the limit that the key is under now.
    pub(super) fn adjust_where_it_is(
        &self,
        adjust: Adjust,
        shard: &mut LockedShard<'s>,
    ) -> Option<()> {
        let mut other = self.take_other(shard)?;
        if matches!(adjust, Adjust::Restore { .. }) {
            return None;
        }
        other.record.adjust(adjust, self.handle.store.clock.now_ns());
        self.put_back(other, shard);
        Some(())
    }
}
