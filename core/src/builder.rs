use std::path::Path;
use std::sync::Arc;

use crate::bounds::{DEFAULT_MAX_KEYS, check_max_keys, default_budget};
use crate::limiter::STATE_KIND;
use crate::secret::Secret;
use crate::state_file::StateFile;
use crate::store::{Handle, Place, Store};
use crate::{Clock, Error, Limit, Limiter, MemoryBudget, OnFull};

/// The settings of a [`Limiter`], from [`Limiter::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    limit: Limit,
    max_keys: u64,
    clock: Clock,
    on_full: OnFull,
    budget: Option<MemoryBudget>,
}

impl Limiter {
    /// A limiter with the default settings.
    pub fn new(limit: Limit) -> Self {
        Builder::new(limit).assemble()
    }

    /// Starts a limiter with other settings.
    pub fn builder(limit: Limit) -> Builder {
        Builder::new(limit)
    }
}

impl Builder {
    pub(crate) fn new(limit: Limit) -> Self {
        Self {
            limit,
            max_keys: DEFAULT_MAX_KEYS,
            clock: Clock::System,
            on_full: OnFull::Evict,
            budget: None,
        }
    }

    /// How many keys may have usage that still counts before any is forgotten: 1,000,000 by default. Memory is taken
    /// only as keys arrive.
    pub fn max_keys(self, max_keys: u64) -> Self {
        Self { max_keys, ..self }
    }

    /// Where to read the time: the system clock by default.
    pub fn clock(self, clock: impl Into<Clock>) -> Self {
        Self { clock: clock.into(), ..self }
    }

    /// What to do about a new key when the table is full. A `concurrent` limit always refuses it.
    pub fn on_full(self, on_full: OnFull) -> Self {
        Self { on_full, ..self }
    }

    /// A cap on memory, which other limiters may share.
    pub fn memory_budget(self, budget: MemoryBudget) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Makes the limiter, unless a setting is out of range.
    pub fn build(self) -> Result<Limiter, Error> {
        check_max_keys(self.max_keys)?;
        Ok(self.assemble())
    }

    /// Makes the limiter with the keys that [`Limiter::save`] wrote to a file, or with none if there is no file.
    ///
    /// Time has passed for them since. If the limit is another now, they come to it as with
    /// [`set_limit`](Limiter::set_limit). A file that is damaged is an error, and is left as it is.
    pub fn load(self, path: impl AsRef<Path>) -> Result<Limiter, Error> {
        check_max_keys(self.max_keys)?;
        let Some(saved) = StateFile::read(path.as_ref(), STATE_KIND, &self.clock)? else {
            return Ok(self.assemble());
        };
        let store = self.store(saved.secret());
        store.load(&saved)?;
        Ok(Limiter(Handle::new(store, self.limit, Place::alone())))
    }

    pub(crate) fn assemble(self) -> Limiter {
        Limiter(Handle::new(self.store(Secret::default()), self.limit, Place::alone()))
    }

    fn store(&self, secret: Secret) -> Arc<Store> {
        let budget = self.budget.clone().unwrap_or_else(|| default_budget(self.max_keys));
        Store::new(secret, self.clock.clone(), self.max_keys, self.on_full, &budget)
    }
}
