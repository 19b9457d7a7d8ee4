//! Reads the checks' results: what to tell the client, and what to count.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::check::{KeyCheck, Kind, PlanRef};
use super::{Evaluation, Subject};
use crate::ietf::{self, Standing};
use crate::state::RuleSet;
use crate::verdict::Detail;
use crate::{Hit, Mode, Reason, Refusal, Verdict};

impl KeyCheck {
    /// The wait to tell a refused client, or 0 if waiting cannot help.
    fn retry_ns(&self, set: &RuleSet) -> u64 {
        let jitter = set.config.retry_jitter.as_nanos() as u64;
        match self.result.reason {
            Reason::TooCostly | Reason::Malformed => 0,
            _ if jitter == 0 => self.result.retry.max(1),
            _ => self.result.retry.saturating_add(fastrand::u64(1..=jitter)),
        }
    }
}

impl Evaluation {
    /// The check that the client hears about: ties go to the first in the file.
    #[inline]
    fn decisive(&self) -> Option<&KeyCheck> {
        let rank = |check: &KeyCheck| (check.blocks(), check.result.weight(), Reverse(check.rule));
        let heard =
            self.checks.iter().filter(|check| check.mode != Mode::Shadow && check.is_reported());
        heard.reduce(|best, check| if rank(check) > rank(best) { check } else { best })
    }

    /// Gives the verdict of a finished step, and counts the request unless a second step is to come.
    #[inline(always)]
    pub fn conclude(&self, set: &RuleSet) -> Verdict {
        let decisive = self.decisive();
        let blocker = decisive.filter(|check| check.blocks());
        if !self.needs_identity() {
            self.count(set, blocker);
        }
        let Some(check) = decisive else { return Verdict::default() };
        let (result, retry_ns) = (&check.result, blocker.map_or(0, |check| check.retry_ns(set)));
        Verdict {
            reason: blocker.map_or(Reason::Allowed, |_| result.reason),
            legacy_headers: set.config.legacy_headers,
            degraded: self.checks.iter().any(|check| check.result.is_degraded),
            retry_ns,
            waited_ns: self.waited.as_nanos() as u64,
            figures: result
                .figures(check.limit(set).map_or(0, |limit| limit.capacity()), &set.runtime.clock),
            detail: (result.refuses() || set.config.ietf_headers)
                .then(|| self.detail(set, check, retry_ns)),
        }
    }

    fn detail(&self, set: &RuleSet, check: &KeyCheck, retry_ns: u64) -> Arc<Detail> {
        let plain = &check.rule(set).detail;
        if check.blocks() && !set.config.ietf_headers {
            return plain.clone();
        }
        let warns = |(i, soft): &(usize, &KeyCheck)| {
            soft.mode == Mode::Soft && soft.result.refuses() && !self.is_outweighed(*i)
        };
        let warned = self.checks.iter().enumerate().filter(warns).filter(|_| !check.blocks());
        let names: Vec<_> = warned.map(|(_, check)| &*check.rule(set).spec.name).collect();
        let own =
            self.rare.iter().flat_map(|rare| &rare.standings).filter(|(id, _)| *id == check.id());
        // The limit that sets `Retry-After` has the same jitter.
        let with_jitter = |&(_, standing): &(_, Standing)| match standing.refuses
            && standing.wait_ns == check.result.retry
        {
            true => Standing { wait_ns: retry_ns.max(standing.wait_ns), ..standing },
            false => standing,
        };
        let standings: Vec<_> = own.map(with_jitter).collect();
        Arc::new(Detail {
            rule: plain.rule.clone(),
            ietf: (!standings.is_empty()).then(|| ietf::Fields::new(&plain.rule, &standings)),
            warning: (!names.is_empty()).then(|| names.join(", ").into()),
        })
    }

    /// Whether another check is reported for the same rule, which counts once.
    #[inline]
    fn is_outweighed(&self, index: usize) -> bool {
        let rank = |i: usize| (self.checks[i].result.weight(), Reverse(i));
        let is_rival =
            |check: &KeyCheck| check.rule == self.checks[index].rule && check.is_reported();
        (0..self.checks.len())
            .any(|i| i != index && is_rival(&self.checks[i]) && rank(i) > rank(index))
    }

    #[inline(always)]
    pub(crate) fn count(&self, set: &RuleSet, blocker: Option<&KeyCheck>) {
        if self.subject == Subject::Request {
            set.runtime.count_request(blocker.is_none());
        }
        for (i, check) in self.checks.iter().enumerate() {
            if !check.is_reported() || self.checks.len() > 1 && self.is_outweighed(i) {
                continue;
            }
            if check.mode != Mode::Enforce && check.result.refuses() {
                self.record(set, check);
            } else if blocker.is_none() {
                check.rule(set).endpoints[check.pattern as usize].allowed.add(1);
            }
        }
        if let Some(check) = blocker {
            self.record(set, check);
        }
    }

    fn record(&self, set: &RuleSet, check: &KeyCheck) {
        let (rule, result, runtime) = (check.rule(set), &check.result, &set.runtime);
        let endpoint = &rule.endpoints[check.pattern as usize];
        endpoint.count_refusal(check.mode);
        if runtime.quiet {
            return;
        }
        if check.blocks()
            && !matches!(result.reason, Reason::Unavailable | Reason::Degraded | Reason::Paused)
        {
            runtime.offenders.record(result.time, || {
                format!("{} {}", rule.spec.name, runtime.mask.label(self.key(check)))
            });
        }
        let Some(suppressed) = set.admit_record() else { return };
        let limit = check.limit(set);
        runtime.events.emit(crate::Event::Refusal(Refusal {
            time: Duration::from_nanos(result.wall_time(&runtime.clock)),
            identity: runtime.mask.label(self.key(check)),
            rule: rule.spec.name.to_string(),
            endpoint: endpoint.label.clone(),
            limit,
            window: limit.map_or(Duration::ZERO, |limit| limit.period()),
            used: limit.map_or(0, |limit| limit.capacity().saturating_sub(result.remaining)),
            cost: check.cost,
            mode: check.mode,
            decision: result.reason,
            retry_after: (result.retry > 0).then(|| Duration::from_nanos(result.retry)),
            suppressed,
        }));
    }

    pub fn trace(&self, set: &RuleSet, visit: &mut dyn FnMut(&KeyCheck, &Hit)) {
        for check in
            self.checks.iter().filter(|check| !matches!(check.kind, Kind::Former | Kind::Preflight))
        {
            let spec = &check.rule(set).spec;
            let tier = if let PlanRef::Listed { index, .. } = check.plan {
                index.into()
            } else {
                usize::MAX
            };
            let hit = Hit {
                rule: check.rule as usize,
                name: &spec.name,
                mode: check.mode,
                key: self.key(check),
                tier,
                plan: spec.plans.get(tier.wrapping_sub(1)).map(|(plan, _)| &**plan),
                limits: &check.plan(set).limits,
                cost: check.cost,
                reason: check.result.reason,
            };
            visit(check, &hit);
        }
    }
}
