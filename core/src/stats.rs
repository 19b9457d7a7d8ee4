/// What a [`Limiter`](crate::Limiter) has done and holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Calls that were allowed.
    pub allowed: u64,
    /// Calls that were denied or too costly.
    pub denied: u64,
    /// Keys in the table, with those that have recovered but whose room is not yet reused.
    pub keys: u64,
    /// The memory in use.
    pub bytes: u64,
    /// Keys that were dropped from a full table while their usage still counted.
    pub evicted: u64,
}
