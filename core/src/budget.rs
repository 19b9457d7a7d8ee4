use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// One cap on the memory of several limiters. Its clones share one account.
///
/// A key table that the budget does not let grow acts as full. Each limiter still gets its
/// smallest table, so that the others cannot starve it altogether.
#[derive(Clone, Debug)]
pub struct MemoryBudget(Arc<Account>);

#[derive(Debug)]
struct Account {
    limit: AtomicUsize,
    used: AtomicUsize,
}

impl MemoryBudget {
    /// A budget of this many bytes.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Account { limit: bytes.into(), used: 0.into() }))
    }

    /// Changes the cap. Lowering it takes back nothing that is in use.
    pub fn set_limit(&self, bytes: usize) {
        self.0.limit.store(bytes, Relaxed);
    }

    /// The bytes in use.
    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// Takes `bytes` if they fit, for state that is kept beside the limiters.
    #[must_use]
    pub fn try_take(&self, bytes: usize) -> bool {
        let limit = self.0.limit.load(Relaxed);
        let take = |used: usize| used.checked_add(bytes).filter(|&total| total <= limit);
        self.0.used.fetch_update(Relaxed, Relaxed, take).is_ok()
    }

    /// Returns bytes that [`try_take`](Self::try_take) granted.
    pub fn give_back(&self, bytes: usize) {
        self.0.used.fetch_sub(bytes, Relaxed);
    }
}

/// What one owner has taken from a budget, which goes back when the owner is dropped.
pub(crate) struct Allowance {
    budget: MemoryBudget,
    taken: AtomicUsize,
}

impl Allowance {
    pub(crate) fn new(budget: MemoryBudget) -> Self {
        Self { budget, taken: 0.into() }
    }

    pub(crate) fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    pub(crate) fn try_take(&self, bytes: usize) -> bool {
        let granted = self.budget.try_take(bytes);
        if granted {
            self.taken.fetch_add(bytes, Relaxed);
        }
        granted
    }

    /// Takes what the owner cannot do without, even past the cap.
    pub(crate) fn take(&self, bytes: usize) {
        self.budget.0.used.fetch_add(bytes, Relaxed);
        self.taken.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn give_back(&self, bytes: usize) {
        self.budget.give_back(bytes);
        self.taken.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.budget.give_back(self.taken());
    }
}
