//! The keys of one or more limiters, and how an operation on one key is made atomic.
//!
//! Each key carries the id of the limit that it was last charged under. So limiters can share a
//! store, as the plans of one rule do, and changing a limit touches no key: a key moves to another
//! limit when it next calls under it.
//!
//! An operation is tried with no mutex ([`unlocked`]), and under its shard's if that fails
//! ([`locked`]), which is where keys are added and moved ([`moves`]).

mod locked;
mod many;
mod moves;
mod pauses;
mod published;
mod ranking;
mod registry;
mod saved;
mod unlocked;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

pub(crate) use self::locked::{Access, Locked, apply_held};
pub(crate) use self::pauses::Pauses;
pub(crate) use self::published::{Published, Shape, Version};
use self::ranking::ByUsage;
pub(crate) use self::registry::Place;
use self::registry::Registry;
use crate::algorithm::Params;
use crate::budget::{Reclaim, Tenure, UPKEEP_INTERVAL};
use crate::key::{Hasher, Key, Name};
use crate::lateness::Lateness;
use crate::record::Record;
use crate::secret::Secret;
use crate::sync::Mutex;
use crate::table::{self, Goal, LockedShard, NARROW_LABELS, NARROW_STATE_BITS, Table};
use crate::waiters::Waiters;
use crate::{Algorithm, Clock, Counter, Decision, Limit, MemoryBudget, OnFull, Stats, TopKeys};

/// About what the registry takes for each limit.
const ENTRY_BYTES: usize = 320;
/// The first limits are part of a store's fixed size.
const FREE_ENTRIES: usize = 4;

pub(crate) struct Store {
    hasher: Hasher,
    pub(crate) clock: Clock,
    pub(crate) table: Table,
    /// From this time on, a call first does some of the budget's upkeep.
    upkeep_at: AtomicU64,
    registry: Mutex<Registry>,
    bounds: parking_lot::Mutex<Bounds>,
    pub(crate) secret: Secret,
    pub(crate) pauses: Pauses,
    pub(crate) waiters: Waiters,
    pub(crate) lateness: Lateness,
    pub(crate) allowed: Counter,
    pub(crate) denied: TopKeys,
}

struct Bounds {
    max_keys: u64,
    on_full: OnFull,
    /// Once it may hold permits, the table forgets nobody, whatever `on_full` says.
    has_permits: bool,
}

impl Store {
    pub(crate) fn new(
        secret: Secret,
        clock: Clock,
        max_keys: u64,
        on_full: OnFull,
        budget: &MemoryBudget,
    ) -> Arc<Self> {
        let store = Arc::new(Self {
            hasher: Hasher::new(secret),
            secret,
            denied: TopKeys::new(clock.clone()),
            // The system clock calibrates itself when first read, which is not for a request to wait on.
            upkeep_at: (clock.now_ns() + UPKEEP_INTERVAL).into(),
            clock,
            table: Table::new(max_keys, on_full, budget),
            registry: Mutex::new(Registry::new()),
            allowed: Counter::new(),
            bounds: Bounds { max_keys, on_full, has_permits: false }.into(),
            pauses: Pauses::default(),
            waiters: Waiters::default(),
            lateness: Lateness::default(),
        });
        store.table.memory.reclaim_through(Arc::downgrade(&store) as Weak<dyn Reclaim>);
        store.set_bounds(max_keys, on_full);
        store
    }

    #[inline(always)]
    pub(crate) fn digest<M>(&self, key: &(impl Key<M> + ?Sized)) -> u64 {
        table::digest_of(key.digest_with(&self.hasher))
    }

    #[inline]
    pub(crate) fn count<'k>(&self, key: impl FnOnce() -> Name<'k>, decision: &Decision) {
        if decision.is_allowed() {
            self.allowed.add(1)
        } else {
            self.denied.record(decision.time_ns(), move || key().text())
        }
    }

    pub(crate) fn set_bounds(&self, max_keys: u64, on_full: OnFull) {
        self.change_bounds(|bounds| (bounds.max_keys, bounds.on_full) = (max_keys, on_full));
    }

    /// Call it before a limit is registered, with no lock held.
    fn prepare_for(&self, limit: Limit) {
        self.collect_ids();
        if limit.algorithm() == Algorithm::Concurrent {
            self.change_bounds(|bounds| bounds.has_permits = true);
        }
    }

    fn change_bounds(&self, change: impl FnOnce(&mut Bounds)) {
        let mut bounds = self.bounds.lock();
        change(&mut bounds);
        let on_full = if bounds.has_permits { OnFull::Refuse } else { bounds.on_full };
        let tenure = if on_full == OnFull::Refuse { Tenure::Pinned } else { Tenure::Reclaimable };
        self.table.memory.set_tenure(tenure);
        self.table.set_bounds(bounds.max_keys, on_full, || self.ranking());
    }

    /// Call it with the shard locked, so that it knows every id there.
    fn ranking(&self) -> ByUsage {
        let registry = self.registry.lock();
        let (params, protected) = (registry.params().clone(), registry.protected().clone());
        drop(registry);
        ByUsage {
            params,
            protected,
            now: self.clock.now_ns(),
            wall_offset: self.clock.wall_offset(),
        }
    }

    fn params(&self, id: u32) -> Params {
        Params {
            wall_offset: self.clock.wall_offset(),
            ..self.registry.lock().params()[id as usize]
        }
    }

    /// Gives a limit an id. The table widens first if the limit's keys would not fit its slots.
    fn register(&self, registry: &mut Registry, limit: Limit, scale: f64, place: Place) -> Params {
        let before = registry.len();
        let params = registry.add(limit, scale, place, self.clock.now_ns());
        assert!(params.id < table::LABELS, "too many different limits are in use");
        if registry.len() > before.max(FREE_ENTRIES) {
            self.table.memory.take(ENTRY_BYTES);
        }
        if params.state_bits() > NARROW_STATE_BITS || params.id >= NARROW_LABELS {
            self.table.widen();
        }
        params
    }

    /// Frees the ids that nothing uses any more, if there may be many.
    fn collect_ids(&self) {
        let keys = self.table.memory.taken() / 32;
        let Some(mut unused) = self.registry.lock().collectable(keys) else { return };
        for shard in self.table.each_shard() {
            for slot in shard.each_slot() {
                if let Some(unused) = unused.get_mut(slot.label() as usize) {
                    *unused = false;
                }
            }
        }
        self.registry.lock().free(&unused);
    }

    #[inline]
    pub(crate) fn is_upkeep_due(&self, now: u64) -> bool {
        now >= self.upkeep_at.load(Relaxed)
    }

    /// Does a step of the budget's upkeep, if one is due. The caller holds no lock.
    #[inline]
    pub(crate) fn upkeep(&self, now: u64) {
        let next = |due: u64| (now >= due).then_some(now + UPKEEP_INTERVAL);
        if self.upkeep_at.fetch_update(Relaxed, Relaxed, next).is_ok()
            && self.table.memory.budget().upkeep(now)
        {
            self.upkeep_at.store(0, Relaxed);
        }
    }

    #[inline]
    fn lock(&self, digest: u64) -> LockedShard<'_> {
        self.table.lock(self.table.shard_of(digest))
    }

    /// Gives a shard the table's layout.
    #[cold]
    fn widen(&self, shard: &mut LockedShard<'_>) {
        shard.sweep(Goal::Tidy, &self.ranking());
    }

    /// Forgets all that a key has used, under every limit, and ends its pause. Permits stay with their calls.
    pub(crate) fn reset(&self, digest: u64) {
        self.pauses.end(digest);
        let mut shard = self.lock(digest);
        let salts = self.registry.lock().salts();
        for salt in salts {
            let is_rate = |slot: &table::Slot<'_>| {
                slot.label() == 0 || self.params(slot.label()).algorithm != Algorithm::Concurrent
            };
            if let Some(slot) = shard.find(digest ^ salt).filter(is_rate) {
                slot.hold().write(&slot, 0, 0);
                shard.note_relief();
            }
        }
    }

    /// The limits under which a key owes something, with their plans' ids.
    pub(crate) fn limits_in_use(&self, digest: u64) -> Vec<(Option<u32>, Limit)> {
        let shard = self.lock(digest);
        let salts = self.registry.lock().salts();
        let describe = |record: Record| {
            let mut registry = self.registry.lock();
            let entry = registry.entry(record.params.id);
            (entry.place.plan.map(|(id, _)| id), entry.limit)
        };
        salts
            .into_iter()
            .filter_map(|salt| self.read(&shard, digest ^ salt))
            .map(describe)
            .collect()
    }

    /// A copy of a slot, if its key owes something.
    fn read(&self, shard: &LockedShard<'_>, digest: u64) -> Option<Record> {
        let slot = shard.find(digest).filter(|slot| slot.label() != 0)?;
        let (now, params) = (self.clock.now_ns(), self.params(slot.label()));
        let mut record = Record::copy_of(params, slot.hold().contents(&slot));
        (record.time_until_used(0, now) > 0).then_some(record)
    }

    pub(crate) fn stats(&self) -> Stats {
        while self.tidy() {}
        Stats {
            allowed: self.allowed.get(),
            denied: self.denied.events(),
            keys: self.table.keys(),
            bytes: (size_of::<Self>() + self.table.bytes() + self.pauses.bytes()) as u64,
            evicted: self.table.evicted(),
        }
    }
}

impl Reclaim for Store {
    fn tidy(&self) -> bool {
        self.table.tidy(self.clock.now_ns(), || self.ranking())
    }

    fn shrink(&self) -> bool {
        self.table.shrink(|| self.ranking())
    }
}

/// One limit's use of a store.
pub(crate) struct Handle {
    pub(crate) store: Arc<Store>,
    pub(crate) published: Published,
    /// XORed into a key's digest.
    pub(crate) salt: u64,
    /// The salts that the limit had before its period was edited.
    former_salts: Box<[u64]>,
}

impl Handle {
    pub(crate) fn new(store: Arc<Store>, limit: Limit, place: Place) -> Self {
        store.prepare_for(limit);
        let mut registry = store.registry.lock();
        let (salt, former_salts) = (place.salt(), registry.former_salts(&place, false).into());
        let published = Published::default();
        let adopted = registry.adopt(limit, &place);
        published.publish(
            &adopted.unwrap_or_else(|| store.register(&mut registry, limit, 1.0, place)),
            store.table.is_wide(),
            false,
        );
        drop(registry);
        Self { store, published, salt, former_salts }
    }

    /// Runs `change` on the limit's id, and publishes the id that it returns.
    fn update(&self, change: impl FnOnce(&mut Registry, u32) -> u32) {
        let mut registry = self.store.registry.lock();
        let id = change(&mut registry, self.published.version().id());
        let retired = registry.entry(id).retired_at.is_some();
        self.published.publish(
            &registry.params()[id as usize],
            self.store.table.is_wide(),
            retired,
        );
    }

    /// The limit before scaling, and the scale.
    pub(crate) fn settings(&self) -> (Limit, f64) {
        let mut registry = self.store.registry.lock();
        let id = self.published.version().id();
        (registry.entry(id).limit, registry.params()[id as usize].scale)
    }

    pub(crate) fn set_limit(&self, limit: Limit) {
        self.store.prepare_for(limit);
        self.update(|registry, id| {
            let (scale, old) = (registry.params()[id as usize].scale, registry.entry(id));
            if old.limit == limit {
                return id;
            }
            (old.retired_at, old.held) = (Some(self.store.clock.now_ns()), false);
            let place = old.place.clone();
            self.store.register(registry, limit, scale, place).id
        });
    }

    pub(crate) fn set_scale(&self, scale: f64) {
        self.update(|registry, id| registry.set_scale(id, scale).id);
    }

    /// Marks the limit as replaced by a newer one of its plan. It goes on working, more slowly.
    pub(crate) fn retire(&self) {
        self.update(|registry, id| {
            registry.entry(id).retired_at = Some(self.store.clock.now_ns());
            id
        });
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.store.registry.lock().entry(self.published.version().id()).held = false;
    }
}
