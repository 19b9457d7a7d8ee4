//! Makes an operation on one key atomic: first with no mutex, and under its shard's if that fails.
//!
//! The clock is read after the key's state, so a thread that is descheduled cannot judge a newer
//! state by an older time.

mod convert;
mod ledger;

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::sync::Arc;

use polymur_hash::PolymurHash;

use self::ledger::Books;
use crate::algorithm::{Bucket, FixedWindow, Log, Rule, SlidingCounter, SlidingLog};
use crate::logs::Logs;
use crate::operation::{Adjust, Check, Context, NewKey, Operation};
use crate::published::{Published, Shape, Version};
use crate::sync::Retries;
use crate::table::{self, Hold, LockedShard, Miss, Seen, Table};
use crate::thread::{last_call_wrote, note_call};
use crate::{Algorithm, Clock, Decision, OnFull};

/// A locked shard, with the rule that its states are written for.
pub(crate) type Shard<'s> = LockedShard<'s, Arc<Rule>>;

pub(crate) struct Store {
    hasher: PolymurHash,
    pub(crate) published: Published,
    pub(crate) clock: Clock,
    pub(crate) table: Table<Arc<Rule>>,
    pub(crate) logs: Logs,
}

impl Store {
    pub(crate) fn new(rule: &Rule, clock: Clock, table: Table<Arc<Rule>>, logs: Logs) -> Self {
        // Loom replays a run many times, and needs the same digests each time.
        let secret =
            |half: u64| if cfg!(floodweir_loom) { half } else { RandomState::new().hash_one(half) };
        let hasher = PolymurHash::from_u64x2_seed(secret(0), secret(1));
        let published = Published::default();
        published.publish(rule);
        Self { hasher, published, clock, table, logs }
    }

    #[inline(always)]
    pub(crate) fn digest(&self, key: &[u8]) -> u64 {
        // The hash has one short path for these lengths, and much more code for the others.
        let hash =
            if (8..50).contains(&key.len()) { self.hasher.hash(key) } else { self.hash_any(key) };
        table::digest_of(hash)
    }

    #[inline(never)]
    fn hash_any(&self, key: &[u8]) -> u64 {
        self.hasher.hash(key)
    }

    /// As [`run`](Self::run), with one try for a plain GCRA compiled into the caller.
    #[inline(always)]
    pub(crate) fn run_inline(&self, digest: u64, check: Check) -> Decision {
        let version = self.published.version();
        let miss = match version.is_plain() {
            true => match self.attempt(digest, &check, version, Shape::PLAIN) {
                Ok(decision) => return decision,
                Err(miss) => Some(miss),
            },
            false => None,
        };
        // Left to itself, the compiler merges the two results in memory, and so works out figures
        // above that the caller never reads.
        *black_box(&self.run_after(miss, digest, Check { ..check }))
    }

    #[inline(always)]
    pub(crate) fn run<O: Operation>(&self, digest: u64, operation: O) -> O::Output {
        self.run_after(None, digest, operation)
    }

    #[inline(never)]
    fn run_after<O: Operation>(
        &self,
        mut miss: Option<Miss>,
        digest: u64,
        operation: O,
    ) -> O::Output {
        let mut retries = Retries::default();
        while miss.is_none_or(|miss| miss == Miss::Busy && retries.give_way()) {
            let version = self.published.version();
            let Some(shape) = version.shape() else { break };
            macro_rules! attempt {
                ($algorithm:ident, $wide:expr) => {{
                    let shape = Shape { algorithm: Algorithm::$algorithm, wide: $wide, ..shape };
                    self.attempt(digest, &operation, version, shape)
                }};
            }
            let result = match shape.algorithm {
                Algorithm::Gcra => attempt!(Gcra, shape.wide),
                Algorithm::LeakyBucket => attempt!(LeakyBucket, shape.wide),
                Algorithm::FixedWindow => attempt!(FixedWindow, true),
                Algorithm::SlidingCounter => attempt!(SlidingCounter, true),
                Algorithm::SlidingLog => {
                    self.reclaim_logs();
                    attempt!(SlidingLog, true)
                }
            };
            match result {
                Ok(output) => return output,
                Err(missed) => miss = Some(missed),
            }
        }
        self.run_locked(digest, &operation)
    }

    #[inline(always)]
    fn attempt<O: Operation>(
        &self,
        digest: u64,
        operation: &O,
        version: Version,
        shape: Shape,
    ) -> Result<O::Output, Miss> {
        let seen = self.table.find(digest, shape.wide, last_call_wrote())?;
        if shape.algorithm == Algorithm::SlidingLog {
            Logs::prefetch(seen.state);
        }
        let now = self.clock.now_ns();
        let rule = self.published.read(shape);
        if !self.published.is_current(version) {
            return Err(Miss::Busy);
        }
        let at = Context { rule: &rule, digest, now };
        if shape.algorithm == Algorithm::SlidingLog {
            let hold = self.hold_log(&seen, version).ok_or(Miss::Busy)?;
            let (output, state) = self.logs.apply(operation, seen.state, at);
            hold.write(&seen.slot, state);
            return Ok(output);
        }
        let (output, state) = apply_in_slot(shape.algorithm, operation, seen.state, at);
        note_call(state.is_some());
        if let Some(state) = state {
            seen.try_hold().ok_or(Miss::Busy)?.write(&seen.slot, state);
        } else if seen.is_idle() {
            // The locked path records that the key has called.
            return Err(Miss::Absent);
        }
        Ok(output)
    }

    /// A log changes in place, so its line is held first. A sequence can come round again after 2^31
    /// writes, which must not pass for proof that the log's address is still good.
    #[inline(always)]
    pub(crate) fn hold_log<'s>(&self, seen: &Seen<'s>, version: Version) -> Option<Hold<'s>> {
        seen.try_hold()
            .filter(|_| seen.slot.state() == seen.state && self.published.is_current(version))
    }

    #[inline(never)]
    fn run_locked<O: Operation>(&self, digest: u64, operation: &O) -> O::Output {
        let mut shard = self.lock(digest);
        let rule = **shard.extra();
        let mut slot = shard.find(digest, rule.wide);
        if slot.is_none() {
            let new_key = operation.on_new_key(&rule);
            if self.needs_room(new_key)
                && let Err(retry_after) = self.make_room(&mut shard, 1)
            {
                return operation.turned_away(retry_after);
            }
            if new_key == NewKey::Stores {
                slot = shard.find_or_add(digest, rule.wide);
            }
        }
        let held = slot.map(|slot| (slot.hold(), slot));
        let at = Context { rule: &rule, digest, now: self.clock.now_ns() };
        let Some((hold, slot)) = held else { return apply_to_absent(operation, at) };
        let (output, state) = self.apply(operation, slot.state(), at);
        hold.write(&slot, state.unwrap_or(slot.state()));
        output
    }

    /// Runs an operation that may shorten a debt, which a table that refuses has to hear of.
    pub(crate) fn adjust(&self, digest: u64, adjust: Adjust) {
        self.run(digest, adjust);
        if self.table.on_full() == OnFull::Refuse {
            let mut shard = self.lock(digest);
            let wide = shard.extra().wide;
            shard.note_relief(wide);
        }
    }

    fn lock(&self, digest: u64) -> Shard<'_> {
        self.table.lock(self.table.shard_of(digest))
    }

    /// A peek evicts nobody, but has to learn whether its key would be turned away.
    pub(crate) fn needs_room(&self, new_key: NewKey) -> bool {
        new_key == NewKey::Stores
            || (new_key == NewKey::WouldStore && self.table.on_full() == OnFull::Refuse)
    }

    pub(crate) fn make_room(&self, shard: &mut Shard<'_>, newcomers: usize) -> Result<(), u64> {
        let rule = **shard.extra();
        if shard.has_room(newcomers, rule.wide) {
            return Ok(());
        }
        let books = self.books(&rule);
        shard.make_room(newcomers, rule.wide, &books, books.now)
    }

    #[inline(always)]
    pub(crate) fn reclaim_logs(&self) {
        if let Some(sweep) = self.logs.reclaim_due(|| self.clock.now_ns()) {
            self.sweep(sweep as usize % self.table.shards());
        }
    }

    fn books<'a>(&'a self, rule: &'a Rule) -> Books<'a> {
        Books { rule, logs: &self.logs, now: self.clock.now_ns() }
    }

    /// Returns the answer, and the new state if there is one. For a log, the key's line must be held.
    #[inline]
    pub(crate) fn apply<O: Operation>(
        &self,
        operation: &O,
        state: u128,
        at: Context<'_>,
    ) -> (O::Output, Option<u128>) {
        self.apply_as(at.rule.algorithm, operation, state, at)
    }

    #[inline(always)]
    pub(crate) fn apply_as<O: Operation>(
        &self,
        algorithm: Algorithm,
        operation: &O,
        state: u128,
        at: Context<'_>,
    ) -> (O::Output, Option<u128>) {
        match algorithm {
            Algorithm::SlidingLog => {
                let (output, state) = self.logs.apply(operation, state, at);
                (output, Some(state))
            }
            algorithm => apply_in_slot(algorithm, operation, state, at),
        }
    }
}

/// Applies an operation to a state that is whole in its slot, which a log's is not. The algorithm
/// comes apart from its rule so that a constant one leaves only its own code.
#[inline(always)]
fn apply_in_slot<O: Operation>(
    algorithm: Algorithm,
    operation: &O,
    state: u128,
    at: Context<'_>,
) -> (O::Output, Option<u128>) {
    let Context { rule, now, .. } = at;
    match algorithm {
        Algorithm::FixedWindow => operation.on(FixedWindow::open(rule, state, now), at),
        Algorithm::SlidingCounter => operation.on(SlidingCounter::open(rule, state, now), at),
        _ => operation.on(Bucket::open(rule, state, now), at),
    }
}

/// The answer for a key that the table does not hold, and that is not being added.
pub(crate) fn apply_to_absent<O: Operation>(operation: &O, at: Context<'_>) -> O::Output {
    match at.rule.algorithm {
        Algorithm::SlidingLog => {
            operation.apply(&mut SlidingLog::open(at.rule, &mut Log::default(), at.now), at).0
        }
        algorithm => apply_in_slot(algorithm, operation, 0, at).0,
    }
}
