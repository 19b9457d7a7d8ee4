//! The short way for the usual request: one that passes at once, and leaves nothing to do afterwards.
//!
//! It charges nothing unless every limit passes, so it can give up at any point. The request then takes the whole way,
//! through an [`Evaluation`](super::Evaluation).

use floodweir::backend::{Admission, Tightest};

use super::Stage;
use super::check::PlanRef;
use super::conditions::Applies;
use super::select::choose_plan;
use super::source::{Keys, Source};
use crate::buffer::Bytes;
use crate::config::Cost;
use crate::router::Matched;
use crate::routing::Reading;
use crate::state::RuleSet;
use crate::verdict::Figures;
use crate::{Mode, Verdict};

const MOST_RULES: usize = 6;

struct Met<'a> {
    admission: Admission<'a>,
    len: usize,
    /// Each with its key's digest.
    rules: [Option<(Matched, u64)>; MOST_RULES],
}

impl RuleSet {
    /// The verdict, if the request can take the short way.
    #[inline(always)]
    pub(crate) fn admit(&self, source: &Source, stage: Stage) -> Option<Verdict> {
        if !self.admits || source.looks_like_preflight() {
            return None;
        }
        let mut met = Met { admission: Admission::if_likely()?, len: 0, rules: [None; MOST_RULES] };
        let mut is_usual = true;
        let excluded =
            self.router.route_request(source.request, |method, reading, matched, again| {
                is_usual = is_usual
                    && method == source.method
                    && met.add(self, source, (reading, again), matched, stage).is_some();
            });
        if excluded || !is_usual {
            return None;
        }
        let Tightest { capacity, remaining, reset_after_ns, time_ns } = met.admission.charge()?;
        let now = self.runtime.clock.wall_ns(time_ns);
        let figures = Figures { capacity, remaining, reset_ns: reset_after_ns, now };
        self.runtime.count_request(true);
        for (Matched { rule, pattern, .. }, _) in met.rules[..met.len].iter().flatten() {
            self.rules[*rule as usize].endpoints[*pattern as usize].allowed.add(1);
        }
        Some(Verdict { legacy_headers: self.config.legacy_headers, figures, ..Verdict::default() })
    }
}

impl<'a> Met<'a> {
    #[inline(always)]
    fn add(
        &mut self,
        set: &'a RuleSet,
        source: &Source,
        (reading, again): (Reading, bool),
        matched: Matched,
        stage: Stage,
    ) -> Option<()> {
        let rule = &set.rules[matched.rule as usize];
        let (spec, identity) = (&rule.spec, source.identity);
        let (true, &Cost::Fixed(cost)) = (rule.admits, spec.cost_at(matched.cost)) else {
            return None;
        };
        let pattern = &spec.matches[matched.pattern as usize];
        if source.applies(rule, (pattern, reading), stage) == Applies::No {
            return Some(());
        }
        let mut key = Bytes::default();
        match source.keys(spec, pattern, reading, &mut key) {
            Ok(Keys::One(_)) if identity.limits.first(&spec.name).is_empty() => {}
            Ok(Keys::None) => return Some(()),
            _ => return None,
        }
        let digest = rule.keyspace.digest(&key);
        let PlanRef::Listed { index, is_customer } =
            choose_plan(set, rule, &key, identity.plan_name(), b"")
        else {
            return None;
        };
        if again {
            let mut known = self.rules[..self.len].iter().flatten();
            return known.any(|&known| known == (matched, digest)).then_some(());
        }
        let plan = &rule.plans[usize::from(index)][usize::from(is_customer)];
        *self.rules.get_mut(self.len)? = Some((matched, digest));
        self.len += 1;
        self.admission.add(
            &plan.rates,
            rule.ban.as_deref(),
            digest,
            cost,
            spec.mode != Mode::Shadow,
        )
    }
}
