//! An operation on a key that is in the table under this limit, with no mutex.
//!
//! The clock is read after the key's state, so a thread that is descheduled cannot judge a newer
//! state by an older time.

use std::num::NonZeroU64;

use super::{Access, Handle, Shape, Version};
use crate::algorithm::SlidingLog;
use crate::operation::{Check, Context, MaxWait};
use crate::sync::Retries;
use crate::table::{Contents, Miss, prefetch};
use crate::thread::{last_call_wrote, note_call};
use crate::{Algorithm, Anchor, Decision};

/// A reading of the clock from before the state is read, which may admit a call but not refuse one.
pub(crate) type Earlier = Option<NonZeroU64>;

impl Handle {
    /// Decides a call, unless its key is paused.
    #[inline(always)]
    pub(crate) fn ask(&self, digest: u64, check: Check) -> Decision {
        match self.store.pauses.is_empty() {
            true => self.check(digest, check),
            false => self.ask_unless_paused(digest, Check { ..check }),
        }
    }

    #[inline(never)]
    fn ask_unless_paused(&self, digest: u64, check: Check) -> Decision {
        match self.store.paused_for(digest) {
            Some(left) => self.run(digest, check.peek()).held_back(left),
            None => self.run(digest, check),
        }
    }

    /// As [`run`](Self::run), but faster for a check that does not wait.
    #[inline(always)]
    pub(crate) fn check(&self, digest: u64, check: Check) -> Decision {
        let Check { cost, need, max_wait, charges, anchor } = check;
        match need == cost && max_wait == MaxWait::QueueOr(0) {
            true if charges => self.check_plain::<true>(digest, cost, anchor, None),
            true => self.check_plain::<false>(digest, cost, anchor, None),
            false => self.run(digest, Check { ..check }),
        }
    }

    /// Has a copy of the check for each algorithm, in which the limit is known to be plain.
    #[inline(never)]
    pub(super) fn check_plain<const CHARGES: bool>(
        &self,
        digest: u64,
        cost: u64,
        anchor: Option<Anchor>,
        time: Earlier,
    ) -> Decision {
        let check = || Check { charges: CHARGES, anchor, ..Check::new(cost) };
        let version = self.published.version();
        let Some(shape) = version.plain_shape() else { return self.run(digest, check()) };
        macro_rules! attempt {
            ($algorithm:ident, $wide:expr) => {{
                let shape = Shape { algorithm: Algorithm::$algorithm, wide: $wide, plain: true };
                match self.attempt(digest, &check(), version, shape, time) {
                    Ok(decision) => return decision,
                    Err(miss) => miss,
                }
            }};
        }
        let miss = match shape.algorithm {
            Algorithm::Gcra => attempt!(Gcra, shape.wide),
            Algorithm::LeakyBucket => attempt!(LeakyBucket, shape.wide),
            Algorithm::FixedWindow => attempt!(FixedWindow, true),
            Algorithm::SlidingCounter => attempt!(SlidingCounter, true),
            Algorithm::SlidingLog => attempt!(SlidingLog, true),
            Algorithm::Calendar => attempt!(Calendar, true),
            Algorithm::Concurrent => attempt!(Concurrent, shape.wide),
        };
        self.run_after(Some(miss), digest, check())
    }

    /// One try, compiled into the caller, if the limit has this plain shape.
    #[inline(always)]
    pub(crate) fn try_as<O: Access>(
        &self,
        shape: Shape,
        digest: u64,
        operation: &O,
        time: Earlier,
    ) -> Option<O::Output> {
        let version = self.published.version();
        if !version.is(shape) {
            return None;
        }
        self.attempt(digest, operation, version, shape, time).ok()
    }

    /// One try, for any limit.
    #[inline(never)]
    pub(crate) fn try_any<O: Access>(
        &self,
        digest: u64,
        operation: &O,
        time: Earlier,
    ) -> Result<O::Output, Miss> {
        let version = self.published.version();
        self.attempt(digest, operation, version, version.shape().ok_or(Miss::Absent)?, time)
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
        loop {
            match miss {
                Some(Miss::Absent) => break,
                Some(Miss::Busy) if !retries.give_way() => break,
                // The mutex would not help, and its holder could be descheduled.
                Some(Miss::Raced) => _ = retries.give_way(),
                _ => {}
            }
            match self.try_any(digest, &operation, None) {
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
        time: Earlier,
    ) -> Result<O::Output, Miss> {
        let store = &*self.store;
        let seen = store.table.find(digest, shape.wide, last_call_wrote())?;
        if shape.algorithm == Algorithm::SlidingLog {
            prefetch(seen.state as usize, true);
            prefetch((seen.state as usize).wrapping_add(64), true);
        }
        let now = match time {
            _ if shape.algorithm == Algorithm::Concurrent => 0,
            Some(time) => time.get(),
            None => store.clock.now_ns(),
        };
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
            seen.commit(state)?;
        } else if seen.is_idle() {
            // The locked path records that the key has called.
            return Err(Miss::Absent);
        }
        Ok(output)
    }
}
