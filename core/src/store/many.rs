//! Many keys in one call, each decided by itself.
//!
//! The keys of a group are hashed and their lines fetched first, so that the cache misses overlap.
//! One clock reading then serves them all. It is older than the states, so it may refuse a call that
//! a later one would not. A second reading, after the group, shows which refusals need asking again.

use std::num::NonZeroU64;

use super::{Handle, Shape};
use crate::operation::{Check, Context};
use crate::table::Home;
use crate::thread::last_call_wrote;
use crate::{Decision, Key, Outcome};

const GROUP: usize = u64::BITS as usize;

impl Handle {
    #[inline]
    pub(crate) fn check_many<'k, M, K: Key<M> + ?Sized + 'k>(
        &self,
        len: usize,
        call: impl Fn(usize) -> (&'k K, u64),
        mut answer: impl FnMut(usize, Decision),
    ) {
        let store = &*self.store;
        let (mut keys, mut waits) = ([(0, Home::default()); GROUP], [0; GROUP]);
        for start in (0..len).step_by(GROUP) {
            let (size, to_write) = (GROUP.min(len - start), last_call_wrote());
            for (i, key) in keys[..size].iter_mut().enumerate() {
                key.0 = store.digest(call(start + i).0);
            }
            // Apart from the hashing, whose branches on a key's length would hold the fetches up.
            for (digest, home) in &mut keys[..size] {
                *home = store.table.home(*digest, to_write);
            }
            let (began, may_pause) = (store.clock.now_ns(), !store.pauses.is_empty());
            let (mut now, mut refused, version) = (began, 0u64, self.published.version());
            let params = self.published.read(version, Shape::GCRA, &store.clock);
            let params = params.filter(|_| version.is(Shape::GCRA) && !may_pause);
            for (i, &(digest, home)) in keys[..size].iter().enumerate() {
                let (cost, time) = (call(start + i).1, NonZeroU64::new(now));
                let decision = if let Some(params) = &params
                    && let Ok(seen) = store.table.find_from(home, digest, false)
                    && self.published.version() == version
                    && let Ok(decision) =
                        self.apply_to(seen, &Check::new(cost), Context { params, digest, now })
                {
                    decision
                } else {
                    let decision = match may_pause {
                        true => self.ask_now(digest, cost, None),
                        false => self.check_plain(digest, cost, None, time),
                    };
                    // A new key is charged at a later time, which its next call must not precede.
                    now = now.max(decision.time_ns());
                    decision
                };
                if !decision.is_allowed() {
                    refused |= 1 << i;
                    waits[i] =
                        if decision.outcome == Outcome::Denied { decision.wait } else { u64::MAX };
                }
                answer(start + i, decision);
            }
            store.allowed.add(size as u64 - u64::from(refused.count_ones()));
            let ended = if refused == 0 { now } else { store.clock.now_ns() };
            while refused != 0 {
                let i = refused.trailing_zeros() as usize;
                refused &= refused - 1;
                let (key, cost) = call(start + i);
                if waits[i] > ended.saturating_sub(began) {
                    store.denied.record(ended, move || key.key_name().text());
                } else {
                    let decision = self.ask_now(keys[i].0, cost, None);
                    store.count(|| key.key_name(), &decision);
                    answer(start + i, decision);
                }
            }
        }
    }
}
