//! An operation on a key that is in the table under this limit, with no mutex.
//!
//! The clock is read after the key's state, so a thread that is descheduled cannot judge a newer
//! state by an older time.
//!
//! [`Handle::attempt`] is the one try. It is compiled three ways: into the caller for the commonest
//! limits, once for each algorithm for a check that does not wait, and once for everything else.

use std::num::NonZeroU64;

use super::{Access, Handle, Shape, Version};
use crate::algorithm::SlidingLog;
use crate::operation::{Check, Context, MaxWait};
use crate::sync::Retries;
use crate::table::{Contents, Miss, Seen};
use crate::thread::{last_call_wrote, note_call};
use crate::{Algorithm, Anchor, Decision};

/// A reading of the clock from before the state is read, which may admit a call but not refuse one.
pub(crate) type Earlier = Option<NonZeroU64>;

impl Handle {
    /// Decides a call, unless its key is paused.
    #[inline]
    pub(crate) fn ask(&self, digest: u64, check: Check) -> Decision {
        match self.store.paused_for(digest) {
            Some(left) => self.run(digest, check.peek()).held_back(left),
            None => self.check(digest, check),
        }
    }

    /// As [`ask`](Self::ask), for a check that does not wait.
    #[inline(never)]
    pub(crate) fn ask_now(&self, digest: u64, cost: u64, anchor: Option<Anchor>) -> Decision {
        self.ask(digest, Check { anchor, ..Check::new(cost) })
    }

    /// As [`run`](Self::run), but faster for a check that does not wait.
    #[inline]
    pub(crate) fn check(&self, digest: u64, check: Check) -> Decision {
        let Check { cost, need, max_wait, charges, anchor } = check;
        match need == cost && max_wait == MaxWait::QueueOr(0) && charges {
            true => self.check_plain(digest, cost, anchor, None),
            false => self.run(digest, Check { ..check }),
        }
    }

    /// Picks the copy of the check that is compiled for the limit's algorithm.
    #[inline]
    pub(super) fn check_plain(
        &self,
        digest: u64,
        cost: u64,
        anchor: Option<Anchor>,
        time: Earlier,
    ) -> Decision {
        type Compiled = fn(&Handle, u64, u64, Option<Anchor>, Earlier) -> Decision;
        const COPIES: [Compiled; Algorithm::ALL.len()] = [
            Handle::check_as::<0>,
            Handle::check_as::<1>,
            Handle::check_as::<2>,
            Handle::check_as::<3>,
            Handle::check_as::<4>,
            Handle::check_as::<5>,
            Handle::check_as::<6>,
        ];
        let algorithm =
            self.published.version().shape().map_or(0, |shape| shape.algorithm as usize);
        COPIES[algorithm](self, digest, cost, anchor, time)
    }

    fn check_as<const ALGORITHM: usize>(
        &self,
        digest: u64,
        cost: u64,
        anchor: Option<Anchor>,
        time: Earlier,
    ) -> Decision {
        let check = || Check { anchor, ..Check::new(cost) };
        let (version, algorithm) = (self.published.version(), Algorithm::ALL[ALGORITHM]);
        let may_be_narrow = algorithm.is_bucket() || algorithm == Algorithm::Concurrent;
        let shape = Shape { algorithm, wide: !may_be_narrow || version.is_wide(), plain: true };
        if !version.is(shape) {
            return self.run(digest, check());
        }
        match self.attempt(digest, &check(), version, shape, time) {
            Ok(decision) => decision,
            Err(miss) => self.run_after(Some(miss), digest, check()),
        }
    }

    /// One try, compiled into the caller, if the limit has this plain shape and no key is paused.
    #[inline(always)]
    pub(crate) fn try_as<O: Access>(
        &self,
        shape: Shape,
        digest: u64,
        operation: &O,
    ) -> Result<O::Output, Miss> {
        let version = self.published.version();
        if !version.is(shape) || O::IS_CALL && !self.store.pauses.is_empty() {
            return Err(Miss::Absent);
        }
        self.attempt(digest, operation, version, shape, None)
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

    #[inline]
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
        let now = match time {
            _ if shape.algorithm == Algorithm::Concurrent => 0,
            Some(time) => time.get(),
            None => store.clock.now_ns(),
        };
        let params = self.published.read(version, shape, &store.clock).ok_or(Miss::Busy)?;
        self.apply_to(seen, operation, Context { params: &params, digest, now })
    }

    /// The parameters have to be those of when the state was seen.
    #[inline(always)]
    pub(super) fn apply_to<O: Access>(
        &self,
        seen: Seen<'_>,
        operation: &O,
        at: Context<'_>,
    ) -> Result<O::Output, Miss> {
        let Context { params, now, .. } = at;
        if seen.label() != params.id || self.store.is_upkeep_due(now) {
            return Err(Miss::Absent);
        }
        if params.algorithm == Algorithm::SlidingLog {
            // A log changes in place, so its line is held first.
            let mut hold = seen.try_hold().ok_or(Miss::Busy)?;
            hold.touch(&seen.slot);
            let Contents::Block(block) = hold.contents(&seen.slot) else {
                return Err(Miss::Absent);
            };
            let mut meter = SlidingLog::open(params, block, now);
            return match meter.log.better_size(params.capacity) {
                None => Ok(operation.apply(&mut meter, at).0),
                Some(_) => Err(Miss::Absent),
            };
        }
        let (output, state) = operation.on_state(params.algorithm, seen.state, at);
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
