//! Many keys in one call, each decided by itself.
//!
//! The keys of a group are hashed and their lines fetched first, so that the cache misses overlap.
//! One clock reading then serves them all. It is older than the states, so it may refuse a call that
//! a later one would not. A second reading, after the group, shows which refusals need asking again.

use std::hint::black_box;
use std::num::NonZeroU64;

use super::{Handle, Shape};
use crate::operation::Check;
use crate::thread::last_call_wrote;
use crate::{Decision, Key, Outcome};

const GROUP: usize = u64::BITS as usize;

impl Handle {
    #[inline(always)]
    pub(crate) fn check_many<'k, M, K: Key<M> + ?Sized + 'k>(
        &self,
        len: usize,
        call: impl Fn(usize) -> (&'k K, u64),
        mut answer: impl FnMut(usize, Decision),
    ) {
        let store = &*self.store;
        let (mut digests, mut waits) = ([0; GROUP], [0; GROUP]);
        for start in (0..len).step_by(GROUP) {
            let (size, to_write) = (GROUP.min(len - start), last_call_wrote());
            for (i, digest) in digests[..size].iter_mut().enumerate() {
                *digest = store.digest(call(start + i).0);
                store.table.prefetch(*digest, to_write);
            }
            let (began, may_pause) = (store.clock.now_ns(), !store.pauses.is_empty());
            let (mut now, mut refused) = (began, 0u64);
            for (i, &digest) in digests[..size].iter().enumerate() {
                let (cost, time) = (call(start + i).1, NonZeroU64::new(now));
                let inline = match may_pause {
                    true => None,
                    false => self.try_as(Shape::GCRA, digest, &Check::new(cost), time),
                };
                // As for a single check, `black_box` keeps the usual result out of memory.
                let decision = inline.unwrap_or_else(|| {
                    let decision = *black_box(&match may_pause {
                        true => self.ask(digest, Check::new(cost)),
                        false => self.check_plain::<true>(digest, cost, None, time),
                    });
                    // A new key is charged at a later time, which its next call must not precede.
                    now = now.max(decision.time_ns());
                    decision
                });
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
                    store.denied.record(ended, || key.key_name().text());
                } else {
                    let decision = self.ask(digests[i], Check::new(cost));
                    store.count(key.key_name(), &decision);
                    answer(start + i, decision);
                }
            }
        }
    }
}
