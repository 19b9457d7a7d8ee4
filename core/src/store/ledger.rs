use crate::Algorithm;
use crate::algorithm::{Bucket, FixedWindow, Meter, Rule, SlidingCounter};
use crate::logs::Logs;
use crate::table::Ledger;

/// Tells a sweep what the stored states mean.
pub(super) struct Books<'a> {
    pub(super) rule: &'a Rule,
    pub(super) logs: &'a Logs,
    pub(super) now: u64,
}

impl Ledger for Books<'_> {
    #[inline(always)]
    fn rank(&self, state: u128) -> u64 {
        let Self { rule, now, .. } = *self;
        match rule.algorithm {
            Algorithm::Gcra | Algorithm::LeakyBucket => Bucket::open(rule, state, now).rank(),
            Algorithm::FixedWindow => FixedWindow::open(rule, state, now).rank(),
            Algorithm::SlidingCounter => SlidingCounter::open(rule, state, now).rank(),
            Algorithm::SlidingLog => Logs::rank(state, rule.period, now),
        }
    }

    fn recovers_in(&self, state: u128) -> u64 {
        let Self { rule, now, .. } = *self;
        match rule.algorithm {
            Algorithm::Gcra | Algorithm::LeakyBucket => {
                Bucket::open(rule, state, now).reset_after()
            }
            Algorithm::FixedWindow => FixedWindow::open(rule, state, now).reset_after(),
            Algorithm::SlidingCounter => SlidingCounter::open(rule, state, now).reset_after(),
            Algorithm::SlidingLog => Logs::recovers_in(state, rule.period, now),
        }
    }

    #[inline]
    fn forget(&self, digest: u64, state: u128) {
        if self.rule.algorithm == Algorithm::SlidingLog {
            self.logs.forget(digest, state);
        }
    }
}
