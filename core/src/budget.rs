//! One cap on the memory of several tables, shared fairly.
//!
//! Memory goes to whoever asks while there is any. Once there is none, a table still gets what it
//! asks for if another has clearly more. That overdraws the budget, and the calls that follow shrink
//! the largest table until it is met again. So each table can claim an equal part, whatever came first.
//!
//! There is no thread. Any call on any of the tables does a little of this upkeep for all of them.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;

/// How often the tables are asked whether they have memory to give back.
pub(crate) const UPKEEP_INTERVAL: u64 = 1_000_000_000;

/// One cap on the memory of several limiters. Its clones share one account.
///
/// Each limiter can claim an equal part of it, which is taken back from those that have more. A key
/// table that may not grow acts as full.
#[derive(Clone)]
pub struct MemoryBudget(Arc<Account>);

struct Account {
    limit: AtomicUsize,
    used: AtomicUsize,
    members: Mutex<Vec<Weak<Member>>>,
    upkeep_at: AtomicU64,
    /// The member at which to go on tidying.
    cursor: AtomicUsize,
    /// Set while no member has memory to give back, however overdrawn the budget is.
    exhausted: AtomicBool,
}

/// A table that can give memory back.
pub(crate) trait Reclaim: Send + Sync {
    /// Frees some memory that no key needs, if there may be any.
    fn tidy(&self) -> bool;

    /// Frees some memory at the price of keys, if it has any to spare.
    fn shrink(&self) -> bool;
}

/// Whether memory can be taken back from a member.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(crate) enum Tenure {
    Reclaimable,
    /// No: a table that forgets nobody. These share three quarters of the budget equally.
    Pinned,
    /// No: notes beside a table. Those in use share an eighth.
    Notes,
}

struct Member {
    taken: AtomicUsize,
    /// What it cannot give back.
    floor: usize,
    tenure: AtomicU8,
    table: OnceLock<Weak<dyn Reclaim>>,
}

impl Member {
    fn has(&self, tenure: Tenure) -> bool {
        self.tenure.load(Relaxed) == tenure as u8
    }
}

impl MemoryBudget {
    /// A budget of this many bytes.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Account {
            limit: bytes.into(),
            used: 0.into(),
            members: Mutex::default(),
            upkeep_at: 0.into(),
            cursor: 0.into(),
            exhausted: false.into(),
        }))
    }

    /// The cap.
    pub fn limit(&self) -> usize {
        self.0.limit.load(Relaxed)
    }

    /// Changes the cap. Below what is in use, the largest tables evict keys before this returns.
    pub fn set_limit(&self, bytes: usize) {
        self.0.limit.store(bytes, Relaxed);
        self.reclaim();
    }

    /// The bytes in use.
    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// Gives the system the memory of keys that have recovered. Calls on the limiters do this by
    /// themselves, a little at a time.
    pub fn reclaim(&self) {
        self.0.exhausted.store(false, Relaxed);
        for table in self.members().iter().filter_map(|member| member.table.get()?.upgrade()) {
            while table.tidy() {}
        }
        while self.shrink_largest() {}
    }

    /// Does one step of upkeep, and says whether there may be more.
    pub(crate) fn upkeep(&self, now: u64) -> bool {
        if self.shrink_largest() {
            return true;
        }
        if now < self.0.upkeep_at.load(Relaxed) {
            return false;
        }
        self.0.exhausted.store(false, Relaxed);
        let (members, cursor) = (self.members(), self.0.cursor.load(Relaxed));
        let tidies = |member: &Arc<Member>| {
            member.table.get().and_then(Weak::upgrade).is_some_and(|table| table.tidy())
        };
        let tidied = members.iter().skip(cursor).position(tidies);
        self.0.cursor.store(tidied.map_or(0, |index| cursor + index), Relaxed);
        if tidied.is_none() {
            self.0.upkeep_at.store(now + UPKEEP_INTERVAL, Relaxed);
        }
        tidied.is_some()
    }

    /// Whether memory may be spent on speed.
    pub(crate) fn has_plenty(&self) -> bool {
        self.used() < self.limit() / 2
    }

    pub(crate) fn is_overdrawn(&self) -> bool {
        self.used() > self.limit() && !self.0.exhausted.load(Relaxed)
    }

    fn shrink_largest(&self) -> bool {
        if !self.is_overdrawn() {
            return false;
        }
        let table = self.largest().and_then(|member| member.table.get()?.upgrade());
        let shrunk = table.is_some_and(|table| table.shrink());
        self.0.exhausted.store(!shrunk, Relaxed);
        shrunk
    }

    fn members(&self) -> SmallVec<[Arc<Member>; 64]> {
        let mut members = self.0.members.lock();
        members.retain(|member| member.strong_count() > 0);
        members.iter().filter_map(Weak::upgrade).collect()
    }

    /// The member with most memory that it could give back.
    fn largest(&self) -> Option<Arc<Member>> {
        let spare = |member: &Arc<Member>| {
            member.has(Tenure::Reclaimable) && member.taken.load(Relaxed) > member.floor
        };
        self.members().into_iter().filter(spare).max_by_key(|member| member.taken.load(Relaxed))
    }

    /// The most that a member may have, if its memory cannot be taken back.
    fn cap_of(&self, member: &Member) -> usize {
        let (members, limit) = (self.members(), self.limit());
        let count =
            |test: fn(&Member) -> bool| members.iter().filter(|member| test(member)).count();
        match member.has(Tenure::Notes) {
            true => limit / 8 / count(|m| m.has(Tenure::Notes) && m.taken.load(Relaxed) > 0).max(1),
            false if members.len() == 1 => limit,
            false => limit / 4 * 3 / count(|m| m.has(Tenure::Pinned)).max(1),
        }
    }
}

impl fmt::Debug for MemoryBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryBudget")
            .field("limit", &self.limit())
            .field("used", &self.used())
            .finish()
    }
}

/// What one owner has taken from a budget, which goes back when the owner is dropped.
pub struct Allowance {
    budget: MemoryBudget,
    member: Arc<Member>,
}

impl Allowance {
    pub(crate) fn new(budget: &MemoryBudget, floor: usize) -> Self {
        let tenure = (Tenure::Reclaimable as u8).into();
        let member = Arc::new(Member { taken: 0.into(), floor, tenure, table: OnceLock::new() });
        let mut members = budget.0.members.lock();
        if members.len() == members.capacity() {
            members.retain(|member| member.strong_count() > 0);
        }
        members.push(Arc::downgrade(&member));
        Self { budget: budget.clone(), member }
    }

    /// An allowance for notes that are kept beside a table, and cannot be taken back.
    pub fn for_notes(budget: &MemoryBudget) -> Self {
        let allowance = Self::new(budget, 0);
        allowance.set_tenure(Tenure::Notes);
        allowance
    }

    pub(crate) fn budget(&self) -> &MemoryBudget {
        &self.budget
    }

    pub(crate) fn set_tenure(&self, tenure: Tenure) {
        self.member.tenure.store(tenure as u8, Relaxed);
    }

    pub(crate) fn reclaim_through(&self, table: Weak<dyn Reclaim>) {
        let _ = self.member.table.set(table);
    }

    /// The bytes taken.
    pub fn taken(&self) -> usize {
        self.member.taken.load(Relaxed)
    }

    /// Takes `bytes` if they fit, or are within the owner's fair part.
    #[must_use]
    pub fn try_take(&self, bytes: usize) -> bool {
        let (budget, wanted) = (&self.budget, self.taken().saturating_add(bytes));
        let (total, limit) = (budget.used().saturating_add(bytes), budget.limit());
        // The margin keeps two large tables from passing the same memory to and fro.
        let is_due =
            || budget.largest().is_some_and(|most| most.taken.load(Relaxed) / 9 * 8 > wanted);
        let granted = (self.member.has(Tenure::Reclaimable)
            || wanted <= budget.cap_of(&self.member))
            && (total <= limit || total - limit <= limit / 8 && is_due());
        if granted {
            self.take(bytes);
        }
        granted
    }

    /// Takes what the owner cannot do without, even past the cap.
    pub fn take(&self, bytes: usize) {
        self.budget.0.used.fetch_add(bytes, Relaxed);
        self.member.taken.fetch_add(bytes, Relaxed);
        self.budget.0.exhausted.store(false, Relaxed);
    }

    /// Returns all that was taken beyond `bytes`.
    pub fn give_back_above(&self, bytes: usize) {
        self.budget
            .0
            .used
            .fetch_sub(self.member.taken.fetch_min(bytes, Relaxed).saturating_sub(bytes), Relaxed);
    }

    /// Returns bytes that were taken.
    pub fn give_back(&self, bytes: usize) {
        self.budget.0.used.fetch_sub(bytes, Relaxed);
        self.member.taken.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.give_back(self.taken());
    }
}
