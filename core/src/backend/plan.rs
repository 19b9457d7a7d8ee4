//! A rule's state, and the lists of limits that apply to it.

use std::any::Any;
use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::bounds::{MOST_KEYS, check_max_keys, default_budget};
use crate::expiring::ExpiringMap;
use crate::record::Record;
use crate::secret::Secret;
use crate::stable_hash::stable_hash;
use crate::state_file::{Saved, StateWriter};
use crate::store::{Handle, Place, Store};
use crate::table::salt_of;
use crate::waiters::Waiters;
use crate::{Algorithm, Clock, Error, Limit, MemoryBudget, OnFull, Stats};

/// What a backend keeps beside a keyspace or a plan.
#[derive(Default)]
struct Attachment(OnceLock<Box<dyn Any + Send + Sync>>);

impl Attachment {
    #[inline]
    fn get<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        self.0
            .get_or_init(|| Box::new(make()))
            .downcast_ref()
            .expect("only one backend attaches to it")
    }
}

/// The settings of a [`Keyspace`].
#[derive(Clone)]
pub struct KeyspaceSpec {
    /// The same on every node.
    pub name: String,
    /// Where it reads the time.
    pub clock: Clock,
    /// The secret of its digests.
    pub secret: Secret,
    /// The cap on its memory.
    pub budget: Option<MemoryBudget>,
    /// How many keys it holds.
    pub max_keys: u64,
    /// What it does when it is full.
    pub on_full: OnFull,
    /// Its part of a state file. With one, it has no bound on its keys until it is given one.
    pub saved: Option<Saved>,
}

/// The state of one rule: for each key, what it has used in each period.
pub struct Keyspace {
    spec: KeyspaceSpec,
    pub(super) store: Arc<Store>,
    edited: AtomicBool,
    attachment: Attachment,
}

impl Keyspace {
    /// One with no keys but those that were saved.
    pub fn new(mut spec: KeyspaceSpec) -> Result<Arc<Self>, Error> {
        check_max_keys(spec.max_keys)?;
        let budget = spec.budget.get_or_insert_with(|| default_budget(spec.max_keys));
        let store =
            Store::new(spec.secret, spec.clock.clone(), spec.max_keys, spec.on_full, budget);
        if let Some(saved) = spec.saved.take() {
            store.set_bounds(MOST_KEYS, spec.on_full);
            store.load(&saved)?;
        }
        Ok(Arc::new(Self { spec, store, edited: false.into(), attachment: Attachment::default() }))
    }

    /// The settings that it was made with.
    pub fn spec(&self) -> &KeyspaceSpec {
        &self.spec
    }

    /// The budget that it draws on.
    pub fn budget(&self) -> &MemoryBudget {
        self.store.table.memory.budget()
    }

    /// A key's digest in this process.
    #[inline]
    pub fn digest(&self, key: &[u8]) -> u64 {
        self.store.digest(key)
    }

    /// Bounds it at `max_keys` keys, each with this many limits.
    pub fn set_bounds(&self, max_keys: u64, limits: usize, on_full: OnFull) {
        self.store.set_bounds(max_keys.saturating_mul(limits as u64).clamp(1, MOST_KEYS), on_full);
    }

    /// Whether any of its plans has been replaced in this process.
    pub fn was_edited(&self) -> bool {
        self.edited.load(Relaxed)
    }

    /// The size of its table.
    pub fn stats(&self) -> Stats {
        self.store.stats()
    }

    /// Forgets what a key has used in this process, and its pause.
    pub fn forget(&self, digest: u64) {
        self.store.reset(digest);
    }

    /// Holds a key's calls in this process for so many nanoseconds, unless they are held for longer. A pause that
    /// `is_copy` is one that the backend has too.
    pub fn pause(&self, digest: u64, length: u64, is_copy: bool) {
        self.store.pause(digest, length, is_copy);
    }

    /// The nanoseconds left of a key's pause in this process.
    #[inline]
    pub fn paused_for(&self, digest: u64) -> Option<u64> {
        self.store.paused_for(digest)
    }

    /// Whether a key has a pause that is no copy.
    #[inline]
    pub fn is_paused_only_here(&self, digest: u64) -> bool {
        self.store.pauses.get(digest, &self.store.clock).is_some_and(|pause| !pause.is_copy)
    }

    /// Ends a key's pause if it is a copy.
    #[inline]
    pub fn end_copied_pause(&self, digest: u64) {
        if self.store.pauses.get(digest, &self.store.clock).is_some_and(|pause| pause.is_copy) {
            self.store.pauses.end(digest);
        }
    }

    /// The callers who wait for its permits.
    #[inline]
    pub fn waiters(&self) -> &Waiters {
        &self.store.waiters
    }

    /// A map with the same clock, bound and budget.
    pub fn map_beside(&self, on_full: OnFull) -> Arc<ExpiringMap> {
        ExpiringMap::new(self.spec.max_keys, on_full, self.budget(), &self.spec.clock)
    }

    /// Writes its keys to a state file, as the part with this name.
    pub fn save(&self, part: &str, out: &mut StateWriter) -> std::io::Result<()> {
        self.store.save(part, out)
    }

    /// What its backend keeps beside it.
    #[inline]
    pub fn attachment<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        self.attachment.get(make)
    }
}

/// What a shared limit does with a call that its backend does not answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFailure {
    /// Decide on this node, against its share of the limit, starting from the last answer for the key.
    #[default]
    Local,
    /// Allow it.
    Open,
    /// Refuse it, as unavailable.
    Closed,
}

impl FromStr for OnFailure {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_it = |mode: &Self| mode.to_string().eq_ignore_ascii_case(text.trim());
        [Self::Local, Self::Open, Self::Closed].into_iter().find(is_it).ok_or_else(|| {
            Error::InvalidSetting(format!("on-failure must be local, open or closed, not {text:?}"))
        })
    }
}

impl fmt::Display for OnFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["local", "open", "closed"][*self as usize])
    }
}

/// How a plan's state is shared with other nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sharing {
    /// What happens when the backend does not answer.
    pub on_failure: OnFailure,
    /// This node's part of the limits then, unless it is the backend's default.
    pub local_share: Option<f64>,
    /// Whether a node may pay in advance for a hot key's calls, unless it is the backend's default.
    pub lease: Option<bool>,
}

/// Whose limits a plan has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlanName {
    /// A limiter's, which has no others.
    Sole,
    /// A rule's `limit`.
    Default,
    /// One of a rule's `plans`.
    Named(String),
    /// One customer's.
    Own,
}

impl PlanName {
    /// The same on every node. A customer's custom limits have none, as they are never edited.
    pub fn id(&self) -> Option<u32> {
        match self {
            Self::Sole | Self::Default => Some(0),
            Self::Named(name) => Some(stable_hash(name.bytes())),
            Self::Own => None,
        }
    }
}

/// The settings of a [`Plan`].
#[derive(Clone, Debug, PartialEq)]
pub struct PlanSpec {
    /// Whose limits they are.
    pub name: PlanName,
    /// The limits, which must all pass. With none, everything does.
    pub limits: Vec<Limit>,
    /// If the key names a customer, whose usage follows it from plan to plan: the rule's named plans.
    /// Otherwise the plan counts apart.
    pub pooled_with: Option<Arc<[String]>>,
    /// `None` keeps it in this process, whatever the backend.
    pub sharing: Option<Sharing>,
}

/// Where in a key's state one limit counts. Limits with the same pool, period and twin share usage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// 0 for a rule's `limit` and for all of a customer's plans, and 1 for refusals.
    pub pool: u32,
    /// How many of the plan's limits before it have the same period.
    pub twin: u8,
    /// Its place among the plan's limits, longest period first.
    pub rank: u8,
}

/// A list of limits on a keyspace. It never changes: an edit makes a new one.
pub struct Plan {
    keyspace: Arc<Keyspace>,
    spec: PlanSpec,
    slots: Vec<Slot>,
    pub(super) handles: Vec<Handle>,
    since: u64,
    retired: AtomicBool,
    attachment: Attachment,
}

impl Plan {
    /// A plan whose keys come to it, as they call, from whatever plan they were under.
    pub fn new(keyspace: &Arc<Keyspace>, spec: PlanSpec) -> Arc<Self> {
        let pool = match (&spec.pooled_with, spec.name.id()) {
            (Some(_), _) => 0,
            (None, Some(id)) => id,
            (None, None) => stable_hash(
                spec.limits.iter().map(|limit| format!("{limit},")).collect::<String>().bytes(),
            ),
        };
        Self::in_pool(keyspace, spec, pool)
    }

    pub(super) fn in_pool(keyspace: &Arc<Keyspace>, spec: PlanSpec, pool: u32) -> Arc<Self> {
        let limits = &spec.limits;
        let mut order: Vec<usize> = (0..limits.len()).collect();
        order.sort_by_key(|&index| Reverse(limits[index].period()));
        let slot = |index: usize| Slot {
            pool,
            twin: limits[..index]
                .iter()
                .filter(|other| other.period() == limits[index].period())
                .count() as u8,
            rank: order.iter().take_while(|&&other| other != index).count() as u8,
        };
        let slots: Vec<_> = (0..limits.len()).map(slot).collect();
        let salt = |&index: &usize| {
            let (name, period) = (&keyspace.spec.name, limits[index].period());
            salt_of(
                keyspace
                    .digest(format!("{name} {pool} {period:?} {}", slots[index].twin).as_bytes()),
            )
        };
        let (plan, salts) =
            (spec.name.id().map(|id| (id, pool)), order.iter().map(salt).collect::<Arc<[u64]>>());
        let handle = |(&limit, slot): (&Limit, &Slot)| {
            let is_customer = spec.pooled_with.is_some();
            let place = Place { plan, salts: salts.clone(), index: slot.rank.into(), is_customer };
            Handle::new(keyspace.store.clone(), limit, place)
        };
        let handles = limits.iter().zip(&slots).map(handle).collect();
        let (since, attachment) = (keyspace.spec.clock.now_ns(), Attachment::default());
        Arc::new(Self {
            keyspace: keyspace.clone(),
            spec,
            slots,
            handles,
            since,
            retired: false.into(),
            attachment,
        })
    }

    /// Its keyspace.
    #[inline]
    pub fn keyspace(&self) -> &Arc<Keyspace> {
        &self.keyspace
    }

    /// Its settings.
    #[inline]
    pub fn spec(&self) -> &PlanSpec {
        &self.spec
    }

    /// Its limits.
    #[inline]
    pub fn limits(&self) -> &[Limit] {
        &self.spec.limits
    }

    /// Whether its limit is `concurrent`, which then is its only one.
    #[inline]
    pub fn has_permits(&self) -> bool {
        self.limits().first().is_some_and(|limit| limit.algorithm() == Algorithm::Concurrent)
    }

    /// A key's digest, made different in each of the plans that count apart.
    #[inline]
    pub fn pooled_digest(&self, digest: u64) -> u64 {
        digest ^ u64::from(self.slots.first().map_or(0, |slot| slot.pool)) << 32
    }

    /// Where each limit counts.
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// The nanoseconds for which it has been in force, unless it is no longer.
    pub fn age(&self, now: u64) -> Option<u64> {
        (!self.retired.load(Relaxed)).then(|| now.saturating_sub(self.since))
    }

    /// Says that an edit has replaced it. Calls that still hold it go on working.
    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
        self.keyspace.edited.store(true, Relaxed);
        self.handles.iter().for_each(Handle::retire);
    }

    /// Scales its limits in this process by a factor from 0 to 1.
    pub fn set_scale(&self, scale: f64) {
        self.handles.iter().for_each(|handle| handle.set_scale(scale.clamp(0.0, 1.0)));
    }

    /// A copy of a key's state in this process, if it owes something under one of the limits.
    pub fn record(&self, limit: usize, digest: u64) -> Option<Record> {
        self.handles[limit].record(digest ^ self.handles[limit].salt)
    }

    /// Replaces a key's state in this process, under one of the limits.
    pub fn set_record(&self, limit: usize, digest: u64, record: &mut Record) {
        self.handles[limit].set_record(digest ^ self.handles[limit].salt, record);
    }

    /// What its backend keeps beside it.
    #[inline]
    pub fn attachment<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        self.attachment.get(make)
    }
}
