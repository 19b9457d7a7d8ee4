//! How many keys a table holds, and what it does about one more.

use crate::{Error, MemoryBudget};

/// The `max_keys` of a limiter that is not given another.
pub const DEFAULT_MAX_KEYS: u64 = 1_000_000;
pub(crate) const MOST_KEYS: u64 = if usize::BITS >= 64 { 100_000_000_000 } else { 100_000_000 };
/// With no budget of its own, a limiter may use this much, and this much more for each key. Only
/// sliding logs come near it.
const DEFAULT_BYTES: usize = 256 << 20;
const DEFAULT_BYTES_PER_KEY: usize = 320;

/// What a limiter does about a new key when its table is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum OnFull {
    /// Drop keys that have used least of their capacity, passing over the newest.
    #[default]
    Evict,
    /// Forget nobody, and deny new keys until others have recovered.
    Refuse,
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
