//! What the callers of one fleet handle share with its I/O thread.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, Weak};

use floodweir::Clock;
use polymur_hash::PolymurHash;
use ring::hmac;

use crate::stats::Meters;
use crate::tier::Tier;
use crate::{Event, Options, fork, lock};

/// A key's two names: `id` in this process's tables, and `digest` in Redis.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key {
    pub id: u64,
    pub digest: u128,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Health {
    Starting,
    Up,
    /// Redis, or a part of a Cluster, is not used, for this cause.
    Down(String),
}

pub(crate) type Listener = Box<dyn Fn(&Event) + Send + Sync>;

pub(crate) struct Node {
    pub options: Options,
    pub clock: Clock,
    pub scripts_use_clock: bool,
    pub listener: Listener,
    pub meters: Meters,
    pub health: Mutex<Health>,
    pub health_changed: Condvar,
    /// The number of live nodes last seen.
    pub peers: AtomicU32,
    /// The process in which no server is usable, or 0. A forked child does not inherit an open breaker, as only its
    /// own I/O thread could close it.
    cut_off_in: AtomicU64,
    tiers: Mutex<Vec<Weak<Tier>>>,
    hasher: PolymurHash,
    digester: hmac::Key,
}

impl Node {
    pub fn new(
        options: Options,
        clock: Clock,
        scripts_use_clock: bool,
        listener: Listener,
    ) -> Self {
        let random = RandomState::new();
        Self {
            hasher: PolymurHash::from_u64x2_seed(random.hash_one(0), random.hash_one(1)),
            digester: hmac::Key::new(hmac::HMAC_SHA256, options.key_secret.as_bytes()),
            options,
            clock,
            scripts_use_clock,
            listener,
            meters: Meters::new(),
            health: Mutex::new(Health::Starting),
            health_changed: Condvar::new(),
            peers: AtomicU32::new(1),
            cut_off_in: AtomicU64::new(0),
            tiers: Mutex::default(),
        }
    }

    #[inline]
    pub fn id_of(&self, key: &[u8]) -> u64 {
        self.hasher.hash(key)
    }

    pub fn key(&self, id: u64, key: &[u8]) -> Key {
        let mut digest = [0; 16];
        digest.copy_from_slice(&hmac::sign(&self.digester, key).as_ref()[..16]);
        Key { id, digest: u128::from_be_bytes(digest) }
    }

    #[inline]
    pub fn is_cut_off(&self) -> bool {
        self.cut_off_in.load(Relaxed) == fork::generation()
    }

    pub fn set_cut_off(&self, cut_off: bool) {
        self.cut_off_in.store(if cut_off { fork::generation() } else { 0 }, Relaxed);
    }

    pub fn set_health(&self, health: Health) {
        let _no_fork = fork::hold();
        *lock(&self.health) = health;
        self.health_changed.notify_all();
    }

    pub fn register(&self, tier: &Arc<Tier>) {
        let mut tiers = lock(&self.tiers);
        if tiers.len() == tiers.capacity() {
            tiers.retain(|tier| tier.strong_count() > 0);
        }
        tiers.push(Arc::downgrade(tier));
        tier.rescale();
    }

    pub fn tiers(&self) -> Vec<Arc<Tier>> {
        let mut tiers = lock(&self.tiers);
        tiers.retain(|tier| tier.strong_count() > 0);
        tiers.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn set_peers(&self, peers: u32) {
        if self.peers.swap(peers, Relaxed) != peers {
            let _no_fork = fork::hold();
            self.tiers().iter().for_each(|tier| tier.rescale());
        }
    }
}
