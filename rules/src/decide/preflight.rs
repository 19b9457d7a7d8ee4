//! Requests that look like CORS preflights, and that the application does not answer as such.
//!
//! Any header may hold credentials, so only the answer tells a browser's preflight from a guess that poses as one. Each
//! rule keeps a count of those that failed, beside its ordinary one. It must be a count of its own: a browser whose
//! ordinary requests are used up still needs its preflight, in order to read the 429.

use super::Evaluation;
use super::check::{KeyCheck, Kind};
use crate::key::FAILED_PREFLIGHTS;
use crate::state::RuleSet;

impl Evaluation {
    /// Turns the checks from `first` on, which are those of an ordinary request, into looks at the failed preflights.
    pub(super) fn look_at_failed_preflights(&mut self, set: &RuleSet, first: usize) {
        // A rule that waits only for its conditions counts them as it would without those.
        let is_ordinary = |check: &KeyCheck| match check.kind {
            Kind::Anonymous => !check.rule(set).spec.charges_by_identity(),
            kind => kind == Kind::Plain,
        };
        let ordinary: Vec<_> = self.checks.drain(first..).collect();
        for check in ordinary.into_iter().filter(|check| is_ordinary(check) && check.cost > 0) {
            let key = [&[FAILED_PREFLIGHTS], self.key(&check)].concat();
            let place = self.keys.len()..self.keys.len() + key.len();
            self.keys.append(&key);
            self.checks.push(KeyCheck { kind: Kind::Preflight, key: place, ..check });
        }
    }

    /// A browser accepts only a 2xx. An unknown status is no failure, or a host that gives none would count them all.
    pub(super) fn count_failed_preflight(&mut self, set: &RuleSet, status: u16) {
        if status != 0 && status / 100 != 2 {
            self.settle_at_cost(set, |check| {
                check.kind == Kind::Preflight && check.counts(set, status)
            });
        }
    }
}
