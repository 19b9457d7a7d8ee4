//! Replacing the rule while calls go on, one shard at a time.

use std::sync::Arc;

use super::{Shard, Store};
use crate::Algorithm::{FixedWindow, SlidingCounter, SlidingLog};
use crate::algorithm::{Bucket, Packed, Rule};
use crate::operation::{Adjust, Context, ReadUse};

impl Store {
    /// Puts `rule` in force. The caller lets one thread at a time do this.
    pub(crate) fn replace_rule(&self, rule: Rule, rewrites_states: bool) {
        let shared = Arc::new(rule);
        self.published.withdraw();
        for mut shard in self.table.each_shard() {
            let old = std::mem::replace(shard.extra(), Arc::clone(&shared));
            if rewrites_states {
                self.convert(&mut shard, &old, &rule);
            }
        }
        self.published.publish(&rule);
    }

    /// Drops a shard's recovered keys.
    #[cold]
    pub(super) fn sweep(&self, shard: usize) {
        let mut shard = self.table.lock(shard);
        let rule = **shard.extra();
        self.convert(&mut shard, &rule, &rule);
    }

    /// Sweeps a shard, and rewrites its states for another rule.
    fn convert(&self, shard: &mut Shard<'_>, from: &Rule, to: &Rule) {
        let books = self.books(to);
        let convert = |digest: u64, state: u128| match from == to {
            true => state,
            false => self.convert_key(state, Context { rule: from, digest, now: books.now }, to),
        };
        shard.sweep(0, (from.wide, to.wide), convert, &books, books.now);
    }

    fn convert_key(&self, state: u128, old: Context<'_>, to: &Rule) -> u128 {
        let (from, new) = (old.rule, Context { rule: to, ..old });
        if from.algorithm.is_bucket() && to.algorithm.is_bucket() {
            return Bucket::open(from, state, old.now).convert(to, old.now).state();
        }
        // Charging nothing brings a state up to date, so that what has expired stays expired.
        let refresh =
            |state: u128, at| self.apply(&Adjust::Overdraw(0), state, at).1.unwrap_or(state);
        match (from.algorithm, to.algorithm) {
            (SlidingLog, SlidingLog) => refresh(refresh(state, old), new),
            (FixedWindow | SlidingCounter, FixedWindow | SlidingCounter)
                if from.period == to.period =>
            {
                refresh(state, old)
            }
            _ => {
                let ((used, debt), read) = self.apply(&ReadUse, state, old);
                if from.algorithm == SlidingLog {
                    self.logs.forget(old.digest, read.unwrap_or(state));
                }
                let carried = Adjust::Overdraw(used.min(to.scaled_capacity()).saturating_add(debt));
                self.apply(&carried, 0, new).1.unwrap_or(0)
            }
        }
    }
}
