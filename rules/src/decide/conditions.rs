//! Conditions in a request's two steps.
//!
//! A test of the caller can only be decided in the second step, so its rule waits for that. A caller who never proves an
//! identity must not get round the rule by this, so the first step tests the request as an anonymous one.

use super::Stage;
use super::source::Source;
use crate::condition::{Conditions, Facts, Test};
use crate::routing::{Pattern, Reading};
use crate::state::{Rule, RuleSet};
use crate::{Config, Identity, Request};

/// Whom a rule's conditions let it apply to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Applies {
    /// This caller, who in the first step is an anonymous one.
    Yes,
    No,
    /// In the first step: not an anonymous caller, but perhaps the one that authentication finds.
    Perhaps,
}

impl<'a> Source<'a> {
    #[inline]
    fn facts(&self, path: Option<(&'a Pattern, Reading<'a>)>) -> Facts<'a> {
        Facts { request: self.request, identity: self.identity, client: self.client, path }
    }

    /// Whether a rule that matches has a part in this stage.
    #[inline(always)]
    pub(super) fn applies(
        &self,
        rule: &Rule,
        path: (&'a Pattern, Reading<'a>),
        stage: Stage,
    ) -> Applies {
        if stage == Stage::Identify && !rule.needs_identity
            || rule.spec.exempt.contains(self.client)
        {
            Applies::No
        } else if rule.spec.conditions.is_empty() {
            Applies::Yes
        } else {
            self.meets(&rule.spec.conditions, path, stage)
        }
    }

    fn meets(
        &self,
        conditions: &Conditions,
        path: (&'a Pattern, Reading<'a>),
        stage: Stage,
    ) -> Applies {
        let facts = self.facts(Some(path));
        let Some(test) = conditions.leaving_out(&facts, |_| true) else { return Applies::Yes };
        let is_sure = stage != Stage::Begin
            || !test.part.is_verified()
            || conditions.leaving_out(&facts, |test| !test.part.is_verified()).is_some();
        if is_sure { Applies::No } else { Applies::Perhaps }
    }

    /// A test of the top-level `unless` that holds whoever is calling.
    pub(super) fn spared_by<'c>(&self, config: &'c Config) -> Option<&'c Test> {
        let facts = self.facts(None);
        config.unless.iter().find(|test| !test.part.is_verified() && test.leaves_out(&facts))
    }
}

impl RuleSet {
    /// The test that leaves a request out of all rules, and each that leaves it out of a rule that matches it.
    pub fn tests_leaving_out(
        &self,
        request: &Request,
        identity: &Identity,
    ) -> (Option<&Test>, Vec<(u32, &Test)>) {
        let proxies = &self.config.proxies;
        let client = proxies.client(&request.peer, request.headers);
        let source = Source::new(request, identity, client, proxies);
        let mut tests = Vec::new();
        self.router.route_request(request, |_, reading, matched, _| {
            let spec = &self.rules[matched.rule as usize].spec;
            let facts = source.facts(Some((&spec.matches[matched.pattern as usize], reading)));
            tests.extend(
                spec.conditions.leaving_out(&facts, |_| true).map(|test| (matched.rule, test)),
            );
        });
        tests.sort_by_key(|(rule, _)| *rule);
        tests.dedup_by_key(|(rule, _)| *rule);
        (source.spared_by(&self.config), tests)
    }
}
