use std::path::Path;
use std::sync::Arc;

use crate::secret::Secret;
use crate::state_file::StateFile;
use crate::store::{Handle, Place, Store};
use crate::{Clock, Error, Limit, Limiter, MemoryBudget};

/// The `max_keys` of a limiter that is not given another.
pub const DEFAULT_MAX_KEYS: u64 = 1_000_000;
pub(crate) const MOST_KEYS: u64 = if usize::BITS >= 64 { 100_000_000_000 } else { 100_000_000 };
/// With no budget of its own, a limiter may use this much, and this much more for each key. Only
/// sliding logs come near it.
const DEFAULT_BYTES: usize = 256 << 20;
const DEFAULT_BYTES_PER_KEY: usize = 320;

/// What a limiter's state file says that it is for.
pub(crate) const STATE_KIND: &str = "a limiter";

/// What a limiter does about a new key when its table is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum OnFull {
    /// Drop keys that have used least of their capacity, passing over the newest.
    #[default]
    Evict,
    /// Forget nobody, and deny new keys until others have recovered.
    Refuse,
}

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

    /// How many keys may owe at once before any is forgotten: 1,000,000 by default. Memory is taken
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

pub(crate) fn default_budget(max_keys: u64) -> MemoryBudget {
    MemoryBudget::new(
        DEFAULT_BYTES_PER_KEY.saturating_mul(max_keys as usize).saturating_add(DEFAULT_BYTES),
    )
}

pub(crate) fn check_max_keys(max_keys: u64) -> Result<(), Error> {
    if (1..=MOST_KEYS).contains(&max_keys) {
        return Ok(());
    }
    Err(Error::InvalidSetting(format!("max_keys must be from 1 to {MOST_KEYS}, not {max_keys}")))
}
