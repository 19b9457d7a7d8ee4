//! Rules that match a request and leave it out: as a preflight, a health probe or an excluded path.
//!
//! Authentication runs on such a request all the same, so it would be a place to guess freely. It gets a deferred check
//! under each of those rules, which charges nothing unless authentication fails.

use super::check::{KeyCheck, Kind, PlanRef};
use super::source::Source;
use super::{Evaluation, Stage};
use crate::router::{Matched, Waivers};
use crate::routing::Method;
use crate::state::RuleSet;

impl Evaluation {
    /// Adds those checks, after all others.
    #[inline]
    pub(super) fn watch_waived(&mut self, set: &RuleSet, source: &Source, is_excluded: bool) {
        let may_be_probe = || !set.config.probes.is_empty() && source.has_token();
        if !is_excluded && (self.is_preflight || may_be_probe()) {
            self.first_waived = Some(self.checks.len() as u32);
            self.add_waived(set, source, Waivers::Exclusions);
        }
        // A host cannot tell from the head of an OPTIONS request that it has a password, and says so later.
        if source.request.has_password || source.method == Method::OPTIONS {
            let first = self.checks.len();
            self.first_excluded = Some(first as u32);
            self.add_waived(set, source, Waivers::None);
            self.checks[first..].iter_mut().for_each(|check| check.kind = Kind::Skipped);
        }
    }

    fn add_waived(&mut self, set: &RuleSet, source: &Source, waivers: Waivers) {
        let mut meets_a_rule = false;
        set.router.route(source.method, source.request.target, waivers, |reading, matched, _| {
            meets_a_rule = true;
            let is_new = self.checks.iter().all(|check| check.rule != matched.rule);
            if is_new && set.rules[matched.rule as usize].needs_identity {
                self.apply(set, source, reading, matched, Stage::Begin, false);
            }
        });
        // A verified caller is no preflight under any rule, so the host has to be asked even if none needs an identity.
        if self.is_preflight && meets_a_rule && waivers != Waivers::None && !self.needs_identity() {
            let matched = Matched::first(set.config.rules.len() as u32);
            let (rule, start) = (&set.rules[matched.rule as usize], self.keys.len());
            source.address(&mut self.keys);
            let key = start..self.keys.len();
            self.checks.push(KeyCheck::new(Kind::Skipped, rule, matched, 0, PlanRef::DEFAULT, key));
        }
    }

    /// Keeps its password from counting as wrong under the rules that exclude the request.
    pub(super) fn spare_excluded(&mut self) {
        let first = self.first_excluded.map_or(usize::MAX, |first| first as usize);
        let excluded = self.checks.iter().skip(first).filter(|check| check.is_deferred());
        let rules: Vec<_> = excluded.map(|check| check.rule).collect();
        self.checks.retain(|check| check.kind != Kind::Password || !rules.contains(&check.rule));
    }

    /// Keeps the request from counting as an anonymous one under the rules that leave it out.
    pub(super) fn spare_waived(&mut self) {
        let first = self.first_waived.map_or(usize::MAX, |first| first as usize);
        let waived = self.checks.iter_mut().skip(first);
        waived.filter(|check| check.is_deferred()).for_each(|check| check.kind = Kind::Skipped);
    }
}
