//! An operation on a key that is in the table under this limit, with no mutex.
//!
//! The clock is read after the key's state, so a thread that is descheduled cannot judge a newer
//! state by an older time.

use std::hint::black_box;

use super::{Access, Handle, Shape, Version};
use crate::algorithm::SlidingLog;
use crate::operation::{Check, Context};
use crate::sync::Retries;
use crate::table::{Contents, Miss, prefetch};
use crate::thread::{last_call_wrote, note_call};
use crate::{Algorithm, Decision};

impl Handle {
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
    pub(crate) fn run<O: Access>(&self, digest: u64, operation: O) -> O::Output {
        self.run_after(None, digest, operation)
    }

    /// Whether the key seems to have no usage under another limit.
    #[inline]
    pub(crate) fn is_settled(&self, digest: u64) -> bool {
        let version = self.published.version();
        let wide = version
            .shape()
            .map(|shape| shape.wide)
            .filter(|&wide| wide == self.store.table.is_wide());
        wide.is_some_and(|wide| match self.store.table.find(digest, wide, false) {
            Ok(seen) => seen.label() == version.id(),
            Err(_) => !self.has_former_salts() && !self.store.table.may_be_narrow(digest, wide),
        })
    }

    #[inline(never)]
    fn run_after<O: Access>(&self, mut miss: Option<Miss>, digest: u64, operation: O) -> O::Output {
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
                Algorithm::SlidingLog => attempt!(SlidingLog, true),
                Algorithm::Calendar => attempt!(Calendar, true),
                Algorithm::Concurrent => attempt!(Concurrent, shape.wide),
            };
            match result {
                Ok(output) => return output,
                Err(missed) => miss = Some(missed),
            }
        }
        self.run_locked(digest, &operation)
    }

    #[inline(always)]
    fn attempt<O: Access>(
        &self,
        digest: u64,
        operation: &O,
        version: Version,
        shape: Shape,
    ) -> Result<O::Output, Miss> {
        let store = &*self.store;
        let seen = store.table.find(digest, shape.wide, last_call_wrote())?;
        if shape.algorithm == Algorithm::SlidingLog {
            prefetch(seen.state as usize, true);
            prefetch((seen.state as usize).wrapping_add(64), true);
        }
        let now = if shape.algorithm == Algorithm::Concurrent { 0 } else { store.clock.now_ns() };
        let params = self.published.read(version, shape, &store.clock).ok_or(Miss::Busy)?;
        if seen.label() != params.id || store.is_upkeep_due(now) {
            return Err(Miss::Absent);
        }
        let at = Context { params: &params, digest, now };
        if shape.algorithm == Algorithm::SlidingLog {
            // A log changes in place, so its line is held first.
            let mut hold = seen.try_hold().ok_or(Miss::Busy)?;
            hold.touch(&seen.slot);
            let Contents::Block(block) = hold.contents(&seen.slot) else {
                return Err(Miss::Absent);
            };
            let mut meter = SlidingLog::open(&params, block, now);
            return match meter.log.better_size(params.capacity) {
                None => Ok(operation.apply(&mut meter, at).0),
                Some(_) => Err(Miss::Absent),
            };
        }
        let (output, state) = operation.on_state(shape.algorithm, seen.state, at);
        note_call(state.is_some());
        if let Some(state) = state {
            seen.try_hold().ok_or(Miss::Busy)?.write(&seen.slot, params.id, state);
        } else if seen.is_idle() {
            // The locked path records that the key has called.
            return Err(Miss::Absent);
        }
        Ok(output)
    }
}
