//! A bounded map from digests to small values that expire, on the key table.

use std::sync::{Arc, Weak};

use crate::budget::Reclaim;
use crate::table::{Contents, Goal, LABELS, LockedShard, Need, Ranking, Slot, Table};
use crate::{Clock, MemoryBudget, OnFull};

/// A value of an [`ExpiringMap`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Expiring {
    /// When it is forgotten, in Unix nanoseconds.
    pub expires: u64,
    /// What it holds.
    pub value: u64,
    /// A small number more, below 2^24.
    pub count: u32,
}

impl Expiring {
    #[inline]
    fn new(count: u32, state: u128) -> Self {
        Self { expires: (state >> 64) as u64, value: state as u64, count }
    }
}

/// When memory is taken back from it, or it is full and may evict, the values that expire first go.
pub struct ExpiringMap {
    table: Table,
    clock: Clock,
}

struct ByExpiry(u64);

impl Ranking for ByExpiry {
    fn now(&self) -> u64 {
        self.0
    }

    #[inline]
    fn rank(&self, count: u32, contents: Contents<'_>) -> u64 {
        (self.recovers_in(count, contents) as f64).to_bits()
    }

    #[inline]
    fn recovers_in(&self, count: u32, contents: Contents<'_>) -> u64 {
        let Contents::State(state) = contents else { return 0 };
        Expiring::new(count, state).expires.saturating_sub(self.0)
    }
}

impl ExpiringMap {
    pub(crate) fn new(
        max_keys: u64,
        on_full: OnFull,
        budget: &MemoryBudget,
        clock: &Clock,
    ) -> Arc<Self> {
        let table = Table::new(max_keys, on_full, budget);
        table.widen();
        let map = Arc::new(Self { table, clock: clock.clone() });
        map.table.memory.reclaim_through(Arc::downgrade(&map) as Weak<dyn Reclaim>);
        map
    }

    fn ranking(&self) -> ByExpiry {
        ByExpiry(self.clock.now_ns())
    }

    pub(crate) fn set_max_keys(&self, max_keys: u64) {
        self.table.set_bounds(max_keys, self.table.on_full(), || self.ranking());
    }

    pub(crate) fn bytes(&self) -> usize {
        self.table.bytes()
    }

    /// A key's value, unless it has expired by `now`.
    pub fn get(&self, digest: u64, now: u64) -> Option<Expiring> {
        let found = match self.table.find(digest, true, false) {
            Ok(seen) => Some(Expiring::new(seen.label(), seen.state)),
            Err(_) => read(&self.table.lock(self.table.shard_of(digest)), digest),
        };
        found.filter(|found| found.expires > now)
    }

    /// Stores what `change` makes of a key's value, if it makes one, and returns it. A new key may find
    /// no room.
    pub fn update(
        &self,
        digest: u64,
        now: u64,
        change: impl FnOnce(Option<Expiring>) -> Option<Expiring>,
    ) -> Option<Expiring> {
        let mut shard = self.table.lock(self.table.shard_of(digest));
        if shard.is_too_narrow() {
            shard.sweep(Goal::Tidy, &self.ranking());
        }
        let old = read(&shard, digest);
        let new = change(old.filter(|old| old.expires > now))
            .filter(|new| old.is_some() || new.expires > now)?;
        let need = Need { keys: old.is_none().into(), ..Need::default() };
        if !shard.has_room(need) {
            shard.make_room(need, &self.ranking()).ok()?;
        }
        let (slot, mut hold) = shard.hold_or_add(digest)?;
        hold.write(
            &slot,
            new.count.min(LABELS - 1),
            u128::from(new.expires) << 64 | u128::from(new.value),
        );
        if new.expires <= now {
            shard.note_relief();
        }
        Some(new)
    }

    /// Visits the values that have not expired, a shard's at a time, with no lock held.
    pub(crate) fn each_batch<E>(
        &self,
        mut visit: impl FnMut(&[(u64, Expiring)]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut batch = Vec::new();
        for shard in self.table.each_shard() {
            let now = self.clock.now_ns();
            batch.clear();
            batch.extend(
                shard.each_slot().filter_map(|slot| Some((slot.digest(), value_in(&slot)?))),
            );
            drop(shard);
            batch.retain(|(_, value)| value.expires > now);
            visit(&batch)?;
        }
        Ok(())
    }

    /// Forgets a key.
    pub fn remove(&self, digest: u64) {
        self.update(digest, 0, |old| old.map(|_| Expiring::default()));
    }
}

fn read(shard: &LockedShard<'_>, digest: u64) -> Option<Expiring> {
    value_in(&shard.find(digest)?)
}

fn value_in(slot: &Slot<'_>) -> Option<Expiring> {
    let Contents::State(state) = slot.hold().contents(slot) else { return None };
    Some(Expiring::new(slot.label(), state))
}

impl Reclaim for ExpiringMap {
    fn tidy(&self) -> bool {
        self.table.tidy(self.clock.now_ns(), || self.ranking())
    }

    fn shrink(&self) -> bool {
        self.table.shrink(|| self.ranking())
    }
}
