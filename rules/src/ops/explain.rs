//! Which rules, keys and costs a request matches.

use std::fmt;

use floodweir::{Limit, Printable};

use super::describe::show_limits;
use crate::decide::{Evaluation, Skip, Stage};
use crate::routing::Target;
use crate::{Identity, Mode, Reason, Request, Rules};

/// What would apply to a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Explanation {
    /// The client's address, behind any trusted proxies.
    pub client: String,
    /// The normalized forms of its path, one for each way that routers may read it.
    pub readings: Vec<String>,
    /// Why the file's rules do not apply, or why it is refused out of hand.
    pub skipped: Option<String>,
    /// The rules that apply.
    pub rules: Vec<Explained>,
    /// The rules that match, and that a condition keeps from applying.
    pub left_out: Vec<LeftOut>,
}

/// A rule that a condition keeps from applying.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct LeftOut {
    /// Its name.
    pub rule: String,
    /// The first test that left the request out, with any secret masked: `` `unless: role=internal` holds ``.
    pub reason: String,
}

/// One rule that applies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Explained {
    /// Its name.
    pub rule: String,
    /// The pattern that matched.
    pub endpoint: String,
    /// Its mode.
    pub mode: Mode,
    /// The keys that are charged, with secrets masked. None if `on-missing` skips the rule.
    pub keys: Vec<String>,
    /// The plan whose limits apply.
    pub plan: Option<String>,
    /// The limits; none if unlimited.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub limits: Vec<Limit>,
    /// The cost.
    pub cost: u64,
}

impl Rules {
    /// Says what would apply to a request, and charges nothing.
    pub fn explain(&self, request: &Request, identity: &Identity) -> Explanation {
        let set = self.current();
        let mut evaluation = Evaluation::default();
        let skip = evaluation.select(&set, request, identity, Stage::Explain);
        let (top, tests) = match skip {
            None | Some(Skip::Unless) => set.tests_leaving_out(request, identity),
            Some(_) => (None, Vec::new()),
        };
        let spared = top.map(|test| format!("left out: the top-level {}", test.outcome()));
        let mut skipped = skip.map(|skip| match skip {
            Skip::Unless => spared.as_deref().unwrap_or_default(),
            Skip::Disabled => "disabled: `enabled` is false",
            Skip::Excluded if request.has_password => "excluded: only a wrong password is counted",
            Skip::Excluded => "excluded: `exclude` has its path",
            Skip::Exempt => "exempt: `exempt` has its address",
            Skip::Preflight => "preflight: only `preflight-limit` applies",
            Skip::TooLong => "malformed: its path and query have more than 64 KiB",
        });
        evaluation.checks.sort_by_key(|check| check.rule);
        let applies =
            |rule| evaluation.checks.binary_search_by_key(&rule, |check| check.rule).is_ok();
        let left_out = tests.into_iter().filter(|(rule, _)| skip.is_none() && !applies(*rule));
        let left_out = left_out
            .map(|(rule, test)| LeftOut {
                rule: set.rules[rule as usize].spec.name.clone(),
                reason: test.outcome(),
            })
            .collect();
        let mut rules = Vec::<Explained>::new();
        evaluation.trace(&set, &mut |check, hit| {
            if hit.reason == Reason::Malformed {
                skipped = Some("malformed: a key has too many values, or one that is too long");
            }
            let key = (!hit.key.is_empty()).then(|| set.runtime.mask.label(hit.key));
            match rules.last_mut().filter(|last| last.rule == hit.name) {
                Some(last) => last.keys.extend(key),
                None => rules.push(Explained {
                    rule: hit.name.into(),
                    endpoint: check.rule(&set).endpoints[check.pattern as usize].label.clone(),
                    mode: hit.mode,
                    keys: key.into_iter().collect(),
                    plan: hit.plan.map(Into::into),
                    limits: hit.limits.into(),
                    cost: hit.cost,
                }),
            }
        });
        let mut readings = Vec::new();
        if skip != Some(Skip::TooLong) {
            Target::new(request.target).readings(false, &mut |reading| {
                let path = Printable(&reading.to_string()).to_string();
                if !readings.contains(&path) {
                    readings.push(path);
                }
            });
        }
        let client = set.config.proxies.client(&request.peer, request.headers).to_string();
        Explanation { client, readings, skipped: skipped.map(Into::into), rules, left_out }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "client: {}\npath: {}", self.client, self.readings.join(" or "))?;
        match &self.skipped {
            Some(why) => writeln!(f, "{why}")?,
            None if self.rules.is_empty() && self.left_out.is_empty() => {
                writeln!(f, "no rule matches")?
            }
            None => {}
        }
        for rule in &self.rules {
            writeln!(f, "rule {} ({})\n  match: {}", rule.rule, rule.mode.as_str(), rule.endpoint)?;
            if rule.keys.is_empty() {
                writeln!(f, "  skipped: the request has no alternative of its key")?;
                continue;
            }
            rule.keys.iter().try_for_each(|key| writeln!(f, "  key: {key}"))?;
            rule.plan.iter().try_for_each(|plan| writeln!(f, "  plan: {plan}"))?;
            writeln!(f, "  limit: {}\n  cost: {}", show_limits(&rule.limits), rule.cost)?;
        }
        self.left_out.iter().try_for_each(|LeftOut { rule, reason }| {
            writeln!(f, "rule {rule}\n  left out: {reason}")
        })
    }
}
