use std::fmt;
use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use crate::bounds::check_max_keys;
use crate::clock::nanos;
use crate::operation::{Adjust, Check};
use crate::state_file::StateFile;
use crate::store::{Handle, Shape};
use crate::{Anchor, Decision, Error, Key, KeyCount, Limit, OnFull, Receipt, Stats, table};

/// What a limiter's state file says that it is for.
pub(crate) const STATE_KIND: &str = "a limiter";

/// One limit, kept for each of many keys. Share it between threads by reference or in an `Arc`.
///
/// A [`Key`] is text, bytes, a number, an address or a tuple. Only a 60-bit digest of each is kept, from a hash with a random secret.
pub struct Limiter(pub(crate) Handle);

impl Limiter {
    /// Decides a call of cost 1, and charges it if it is allowed.
    #[inline]
    pub fn check<M>(&self, key: impl Key<M>) -> Decision {
        self.check_cost(key, 1)
    }

    /// Decides a call, and charges it if it is allowed. Cost 0 stores nothing, and is allowed unless the key is paused.
    #[inline(always)]
    pub fn check_cost<M>(&self, key: impl Key<M>, cost: u64) -> Decision {
        self.decide([Some(Shape::GCRA), Some(Shape::SLIDING_COUNTER)], &key, (cost, None))
    }

    /// Decides a call and counts it. The code for two shapes of limit is compiled into the caller.
    #[inline(always)]
    pub(crate) fn decide<M>(
        &self,
        [usual, other]: [Option<Shape>; 2],
        key: &impl Key<M>,
        (cost, anchor): (u64, Option<Anchor>),
    ) -> Decision {
        let (store, check) = (&*self.0.store, Check::new(cost));
        let digest = store.digest(key);
        let decision = if let Some(shape) = usual
            && let Ok(decision) = self.0.try_as(shape, digest, &check)
        {
            decision
        } else if let Some(shape) = other
            && let Ok(decision) = self.0.try_as(shape, digest, &check)
        {
            decision
        } else {
            // Left to itself, the compiler merges the results in memory, and so works out figures
            // above that the caller never reads.
            *black_box(&self.0.ask_now(digest, cost, anchor))
        };
        store.count(|| key.key_name(), &decision);
        decision
    }

    /// Decides a call of cost 1 for each key, in order and each by itself, and puts the answers in `answers` in place of
    /// what it held. It is faster than single calls, and gives the same results.
    ///
    /// An answer is a [`Decision`], or a `bool` that says whether the call is allowed, which is faster.
    ///
    /// ```
    /// let limiter = floodweir::Limiter::new("2/h".parse()?);
    /// let mut allowed: Vec<bool> = Vec::new();
    /// limiter.check_many(&["ann", "ann", "bob", "ann"], &mut allowed);
    /// assert_eq!(allowed, [true, true, true, false]);
    /// # Ok::<(), floodweir::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If a call would take permits of a `concurrent` limit and the answers are `bool`s, which could not release them.
    #[inline]
    pub fn check_many<M, A: From<Decision>>(&self, keys: &[impl Key<M>], answers: &mut Vec<A>) {
        self.collect_many(keys.len(), |i| (&keys[i], 1), answers);
    }

    /// As [`check_many`](Self::check_many), with a cost for each key.
    ///
    /// # Panics
    ///
    /// Also if there are not as many costs as keys.
    #[inline]
    pub fn check_many_costs<M, A: From<Decision>>(
        &self,
        keys: &[impl Key<M>],
        costs: &[u64],
        answers: &mut Vec<A>,
    ) {
        assert_eq!(keys.len(), costs.len(), "each key needs one cost");
        self.collect_many(keys.len(), |i| (&keys[i], costs[i]), answers);
    }

    #[inline]
    fn collect_many<'k, M, K: Key<M> + 'k, A: From<Decision>>(
        &self,
        len: usize,
        call: impl Fn(usize) -> (&'k K, u64),
        answers: &mut Vec<A>,
    ) {
        answers.clear();
        let keeps_receipts = size_of::<A>() >= size_of::<Receipt>();
        let is_sound = self.decide_many(len, keeps_receipts, call, |i, made| put(answers, i, made));
        assert!(is_sound, "permits of `concurrent` need receipts, so collect `Decision`s");
    }

    /// A batch for a binding with arrays of its own. `answer` may get an index twice, and the later decision stands.
    ///
    /// Unless the caller `keeps_receipts`, any permits are released at once, and this then returns false.
    #[doc(hidden)]
    #[inline(always)]
    #[must_use]
    pub fn decide_many<'k, M, K: Key<M> + ?Sized + 'k>(
        &self,
        len: usize,
        keeps_receipts: bool,
        call: impl Fn(usize) -> (&'k K, u64),
        mut answer: impl FnMut(usize, Decision),
    ) -> bool {
        let mut is_sound = true;
        self.0.check_many(
            len,
            call,
            #[inline(always)]
            |i, decision| {
                if !keeps_receipts && decision.receipt.is_permit() {
                    self.release(decision.receipt);
                    is_sound = false;
                }
                answer(i, decision);
            },
        );
        is_sound
    }

    /// The outcome that a call would get, with `remaining` and `reset_after` as they stand. It
    /// charges and counts nothing.
    pub fn peek<M>(&self, key: impl Key<M>, cost: u64) -> Decision {
        self.0.ask(self.0.store.digest(&key), Check::new(cost).peek())
    }

    /// Gives a key its full quota again, drops its grant, and ends its pause. Permits stay with their calls.
    pub fn reset<M>(&self, key: impl Key<M>) {
        self.0.store.reset(self.0.store.digest(&key));
    }

    /// Gives a charge back, as far as it still counts: never past the capacity, nor into a later
    /// window. A leaky bucket takes it back only if no later call is queued. Permits are released.
    pub fn refund(&self, receipt: Receipt) {
        self.settle(receipt, 0);
    }

    /// Corrects a charge to the cost that the call turned out to have. A lower cost is refunded. A
    /// higher one is charged now, and what does not fit is debt that the key has to wait out.
    pub fn settle(&self, receipt: Receipt, actual_cost: u64) {
        if let Some(adjust) = Adjust::settling(receipt, actual_cost) {
            self.redeem(receipt, adjust);
        }
    }

    #[inline]
    pub(crate) fn redeem(&self, receipt: Receipt, adjust: Adjust) {
        // This turns away the empty receipt, and words that never were one.
        if table::digest_of(receipt.digest) == receipt.digest {
            self.0.adjust(receipt.digest, adjust);
            self.0.store.waiters.wake(receipt.digest);
        }
    }

    /// Sets a key's state from the figures of a decision that was made elsewhere for the same limit.
    ///
    /// A scaled limiter keeps its share of `remaining`. Two figures cannot describe a sliding counter
    /// or log in full, so those recover up to one period later than the original.
    pub fn set_state<M>(&self, key: impl Key<M>, remaining: u64, reset_after: Duration) {
        let restore = Adjust::Restore { remaining, reset_after: nanos(reset_after) };
        self.0.adjust(self.0.store.digest(&key), restore);
    }

    /// The limit in force, before scaling.
    pub fn limit(&self) -> Limit {
        self.0.settings().0
    }

    /// Changes the limit, to any algorithm, while calls go on. Each key keeps what it has used, but
    /// is not put in debt by a lower limit. It touches no key: each is converted at its next call.
    pub fn set_limit(&self, limit: Limit) {
        self.0.set_limit(limit);
    }

    /// The factor that the limit is scaled by: 1 unless set.
    pub fn scale(&self) -> f64 {
        self.0.settings().1
    }

    /// Scales the rate and the capacity by a factor from 0 to 1, without touching any key.
    ///
    /// A cost that the whole limit admits never becomes too costly: above the scaled capacity, it
    /// passes when its key has its full quota, and leaves a debt. At 0 every cost but 0 is denied.
    pub fn set_scale(&self, factor: f64) -> Result<(), Error> {
        if !(0.0..=1.0).contains(&factor) {
            return Err(Error::InvalidSetting(format!(
                "the scale must be from 0 to 1, not {factor}"
            )));
        }
        self.0.set_scale(factor);
        Ok(())
    }

    /// Changes `max_keys` and `on_full` while calls go on. A lower bound evicts keys and frees
    /// their memory before this returns. The table keeps its number of shards, so one that is raised a
    /// hundredfold pauses for longer as it grows than one that was built for that size.
    pub fn set_bounds(&self, max_keys: u64, on_full: OnFull) -> Result<(), Error> {
        check_max_keys(max_keys).map(|()| self.0.store.set_bounds(max_keys, on_full))
    }

    /// Writes every key's count, debt, grant and pause to a file, for [`Builder::load`](crate::Builder::load). Calls go on meanwhile.
    ///
    /// The file is replaced in one step, and only its owner can read it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let store = &self.0.store;
        StateFile::lock(path.as_ref())?
            .write(STATE_KIND, store.secret, &store.clock, |out| store.save("", out))
    }

    /// The counts so far, and the size now.
    pub fn stats(&self) -> Stats {
        self.0.store.stats()
    }

    /// Up to 64 of the keys that were denied most in the last 5 to 10 minutes, highest first, estimated from a sample.
    pub fn most_denied(&self) -> Vec<KeyCount> {
        self.0.store.denied.top()
    }
}

#[inline]
fn put<A: From<Decision>>(answers: &mut Vec<A>, index: usize, decision: Decision) {
    match answers.get_mut(index) {
        Some(earlier) => *earlier = decision.into(),
        None => answers.push(decision.into()),
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (limit, scale) = self.0.settings();
        f.debug_struct("Limiter")
            .field("limit", &format_args!("{limit}"))
            .field("scale", &scale)
            .finish_non_exhaustive()
    }
}
