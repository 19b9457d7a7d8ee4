//! Bounded maps of what this node knows of a few keys.

use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dashmap::mapref::one::{Ref, RefMut};
use dashmap::{DashMap, Entry};
use floodweir::OnFull;
use floodweir::backend::{Allowance, ExpiringMap, Keyspace};

/// The I/O thread sweeps each map whole, which must take far less than a deadline.
const MOST_NOTES: usize = 100_000;
/// About what one note takes, with the room that a hash table keeps free beside it.
const NOTE_BYTES: usize = 640;
/// The budget is asked for this many notes at a time.
const BATCH: usize = 32;

/// What this backend keeps beside a keyspace.
pub(super) struct Beside {
    /// When each key was last heard of.
    pub heard: Arc<ExpiringMap>,
    quotas: [Arc<Quota>; 3],
}

impl Beside {
    #[inline]
    pub fn of(keyspace: &Keyspace) -> &Self {
        keyspace.attachment(|| {
            let quota = || {
                Arc::new(Quota { notes: 0.into(), memory: Allowance::for_notes(keyspace.budget()) })
            };
            Self { heard: keyspace.map_beside(OnFull::Evict), quotas: [quota(), quota(), quota()] }
        })
    }
}

/// Each kind of note has a bound of its own in each keyspace, so that no flood takes another's room.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Refusal,
    Lease,
    Unsent,
}

struct Quota {
    notes: AtomicUsize,
    memory: Allowance,
}

/// The room of one note.
struct Room(Arc<Quota>);

impl Room {
    fn take(quota: &Arc<Quota>, most: usize) -> Option<Self> {
        let add = |notes: usize| (notes < most).then_some(notes + 1);
        let before = quota.notes.fetch_update(Relaxed, Relaxed, add).ok()?;
        let room = Self(quota.clone());
        (before * NOTE_BYTES < quota.memory.taken() || quota.memory.try_take(BATCH * NOTE_BYTES))
            .then_some(room)
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let notes = self.0.notes.fetch_sub(1, Relaxed) - 1;
        self.0.memory.give_back_above(notes.next_multiple_of(BATCH) * NOTE_BYTES);
    }
}

pub(super) struct Note<V> {
    pub value: V,
    _room: Room,
}

/// When a keyspace has its fill of notes, it gets no more.
pub(super) struct Notes<V> {
    map: DashMap<u64, Box<Note<V>>, BuildHasherDefault<IdHasher>>,
    len: AtomicUsize,
    kind: Kind,
}

/// The id of a key's note for one keyspace, plan or ban. The note keeps that alive, so its address is its own.
#[inline]
pub(super) fn id_of<T>(owner: &Arc<T>, digest: u64) -> u64 {
    (digest ^ Arc::as_ptr(owner).addr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
}

impl<V> Notes<V> {
    pub fn new(kind: Kind) -> Self {
        Self {
            map: DashMap::with_hasher_and_shard_amount(Default::default(), 32),
            len: 0.into(),
            kind,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<Ref<'_, u64, Box<Note<V>>>> {
        if self.is_empty() { None } else { self.map.get(&id) }
    }

    #[inline]
    pub fn get_mut(&self, id: u64) -> Option<RefMut<'_, u64, Box<Note<V>>>> {
        if self.is_empty() { None } else { self.map.get_mut(&id) }
    }

    /// A key's note, which `make` makes if there is none and there is room.
    pub fn get_or_add(
        &self,
        keyspace: &Keyspace,
        id: u64,
        make: impl FnOnce() -> V,
    ) -> Option<RefMut<'_, u64, Box<Note<V>>>> {
        match self.map.entry(id) {
            Entry::Occupied(known) => Some(known.into_ref()),
            Entry::Vacant(new) => {
                let room = self.room_in(keyspace)?;
                self.len.fetch_add(1, Relaxed);
                Some(new.insert(Box::new(Note { value: make(), _room: room })))
            }
        }
    }

    fn room_in(&self, keyspace: &Keyspace) -> Option<Room> {
        let most = MOST_NOTES.min(keyspace.spec().max_keys as usize);
        Room::take(&Beside::of(keyspace).quotas[self.kind as usize], most)
    }

    pub fn has_room_in(&self, keyspace: &Keyspace) -> bool {
        self.room_in(keyspace).is_some()
    }

    pub fn remove(&self, id: u64) -> Option<V> {
        let (_, note) = (!self.is_empty()).then(|| self.map.remove(&id))??;
        self.len.fetch_sub(1, Relaxed);
        Some(note.value)
    }

    pub fn retain(&self, mut keep: impl FnMut(&mut V) -> bool) {
        if self.is_empty() {
            return;
        }
        self.map.retain(|_, note| {
            let kept = keep(&mut note.value);
            self.len.fetch_sub(usize::from(!kept), Relaxed);
            kept
        });
        if self.map.capacity() > 4 * self.len.load(Relaxed) + 1024 {
            self.map.shrink_to_fit();
        }
    }
}

/// An id is a keyed hash already.
#[derive(Default)]
pub(super) struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("only ids are hashed");
    }

    fn write_u64(&mut self, id: u64) {
        self.0 = id;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
