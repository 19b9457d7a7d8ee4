//! Finds the rules, keys, plans and costs that a request meets.

use floodweir::Anchor;

use super::check::{KeyCheck, Kind, PlanRef};
use super::conditions::Applies;
use super::source::{Keys, Oversized, Source};
use super::{Evaluation, Stage};
use crate::config::Cost;
use crate::key::{RAW, names_customer};
use crate::router::Matched;
use crate::routing::Reading;
use crate::state::{Rule, RuleSet};
use crate::{Call, Identity, Reason, Request};

/// The longest path and query.
pub(crate) const MAX_TARGET: usize = 64 << 10;

/// Why a request meets none of the file's rules.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Skip {
    Disabled,
    Excluded,
    Exempt,
    Unless,
    Preflight,
    TooLong,
}

impl RuleSet {
    /// What the request's keys are taken from, unless it meets no rule whatever its path.
    #[inline(always)]
    pub(crate) fn source<'a>(
        &self,
        request: &'a Request,
        identity: &'a Identity,
        stage: Stage,
    ) -> Result<Source<'a>, Skip> {
        let config = &self.config;
        if !config.enabled {
            return Err(Skip::Disabled);
        }
        let client = config.proxies.client(&request.peer, request.headers);
        if stage != Stage::Identify
            && let Some(message) = self.runtime.forwarders.observe(&config.proxies, request)
        {
            self.runtime.events.emit(crate::Event::Warning { message });
        }
        if config.exempt.contains(client) {
            return Err(Skip::Exempt);
        }
        if request.target.len() > MAX_TARGET {
            return Err(Skip::TooLong);
        }
        let source = Source::new(request, identity, client, &config.proxies);
        if !config.unless.is_empty() && source.spared_by(config).is_some() {
            return Err(Skip::Unless);
        }
        if let Some(routes) = &self.router.missing_routes
            && matches!(stage, Stage::All | Stage::Begin)
            && let Some(message) = routes.observe(request)
        {
            self.runtime.events.emit(crate::Event::Warning { message });
        }
        Ok(source)
    }
}

impl Evaluation {
    pub fn select(
        &mut self,
        set: &RuleSet,
        request: &Request,
        identity: &Identity,
        stage: Stage,
    ) -> Option<Skip> {
        set.source(request, identity, stage)
            .map_or_else(Some, |source| self.select_from(set, &source, stage))
    }

    #[inline]
    pub fn select_from(&mut self, set: &RuleSet, source: &Source, stage: Stage) -> Option<Skip> {
        let (config, Source { request, identity, .. }) = (&set.config, *source);
        let (looks_like_preflight, first) = (source.looks_like_preflight(), self.checks.len());
        let preflight = looks_like_preflight && identity.is_anonymous();
        // The first step took it for a preflight, and so left every rule to this one.
        let is_unmasked = looks_like_preflight && !preflight && stage == Stage::Identify;
        let stage = if is_unmasked { Stage::All } else { stage };
        let excluded = set.router.route_request(request, |method, reading, matched, again| {
            if !preflight || matches!(stage, Stage::All | Stage::Begin) {
                self.apply(set, &Source { method, ..*source }, reading, matched, stage, again);
            }
        });
        if excluded {
            self.checks.truncate(first);
        } else if preflight {
            self.look_at_failed_preflights(set, first);
            let matched = Matched::first(config.rules.len() as u32);
            self.apply(set, source, Reading::ROOT, matched, stage, false);
        }
        if stage == Stage::Begin {
            self.is_preflight = preflight;
            self.watch_waived(set, source, excluded);
            if request.has_password {
                self.add_password_checks(set);
            }
        }
        if excluded {
            return Some(Skip::Excluded);
        }
        preflight.then_some(Skip::Preflight)
    }

    /// Adds one rule's checks. `again` says that an earlier reading may have added them already.
    #[inline]
    pub(super) fn apply(
        &mut self,
        set: &RuleSet,
        source: &Source,
        reading: Reading,
        matched: Matched,
        stage: Stage,
        again: bool,
    ) {
        let rule = &set.rules[matched.rule as usize];
        let spec = &rule.spec;
        let pattern = &spec.matches[matched.pattern as usize];
        let applies = source.applies(rule, (pattern, reading), stage);
        if applies == Applies::No {
            return;
        }
        let (identity, start) = (source.identity, self.keys.len());
        let cost = match spec.cost_at(matched.cost) {
            Cost::Fixed(cost) => *cost,
            Cost::Attr(name) => parse_cost(identity.attrs.first(name)),
        };
        let is_deferred = stage == Stage::Begin && rule.needs_identity;
        // A rule that waits only for its conditions counts failed authentication under its own keys, as it would without them.
        if is_deferred && (applies == Applies::Perhaps || spec.charges_by_identity()) {
            let skips = applies == Applies::Perhaps
                || spec.skip_missing
                    && matches!(
                        source.keys(spec, pattern, reading, &mut self.keys),
                        Ok(Keys::None)
                    );
            self.keys.truncate(start);
            source.address(&mut self.keys);
            let (kind, key) =
                (if skips { Kind::Skipped } else { Kind::Anonymous }, start..self.keys.len());
            let plan = choose_plan(set, rule, &[], b"anonymous", b"");
            return self.add(again, || KeyCheck::new(kind, rule, matched, cost.min(1), plan, key));
        }
        if is_deferred && spec.has_shared_key() {
            // Wrong passwords go by the address, or anyone could lock out the callers that `unless` spares.
            source.address(&mut self.keys);
            let key = start..self.keys.len();
            self.add(again, || {
                KeyCheck::new(Kind::Skipped, rule, matched, 0, PlanRef::DEFAULT, key)
            });
        }
        let start = self.keys.len();
        let (name, kind) =
            (identity.plan_name(), if is_deferred { Kind::Anonymous } else { Kind::Plain });
        let own = identity.limits.first(&spec.name);
        let anchor = spec
            .anchor
            .as_ref()
            .and_then(|name| read_anchor(set, rule, identity.attrs.first(name)));
        let add = |this: &mut Self, kind, key: std::ops::Range<usize>| {
            let plan = choose_plan(set, rule, &this.keys[key.clone()], name, own);
            let anchor = anchor.filter(|_| names_customer(&this.keys[key.clone()]));
            this.add(again, || KeyCheck {
                anchor,
                ..KeyCheck::new(kind, rule, matched, cost, plan, key)
            });
        };
        match source.keys(spec, pattern, reading, &mut self.keys) {
            Ok(Keys::One(key)) => add(self, kind, key),
            Ok(Keys::Many(keys)) => keys.into_iter().for_each(|key| add(self, kind, key)),
            Ok(Keys::None) if stage == Stage::Explain => add(self, Kind::Plain, 0..0),
            Ok(Keys::None) => {}
            Err(Oversized) => {
                self.keys.truncate(start);
                source.address(&mut self.keys);
                let mut check = KeyCheck::new(
                    Kind::Plain,
                    rule,
                    matched,
                    cost,
                    PlanRef::DEFAULT,
                    start..self.keys.len(),
                );
                (check.result.reason, check.is_decided) = (Reason::Malformed, true);
                self.checks.push(check);
            }
        }
        if rule.has_former_keys && !is_deferred {
            for (former, _) in source.format_1_keys(&set.config.proxies, spec, pattern, reading) {
                self.keys.append(&former);
                add(self, Kind::Former, self.keys.len() - former.len()..self.keys.len());
            }
        }
    }

    /// The check is made in its place, since copying one that was just written stalls the CPU.
    #[inline(always)]
    fn add(&mut self, again: bool, check: impl FnOnce() -> KeyCheck) {
        if again {
            return self.add_again(check());
        }
        self.checks.push(KeyCheck::BLANK);
        if let Some(place) = self.checks.last_mut() {
            *place = check();
        }
    }

    /// Charges a rule once for each distinct key, at the highest cost of any reading.
    fn add_again(&mut self, mut check: KeyCheck) {
        let mut known = false;
        let same = |other: &&mut KeyCheck| {
            other.rule == check.rule && other.kind != Kind::Password && !other.is_decided
        };
        for other in self.checks.iter_mut().filter(same) {
            let highest = (other.cost, other.cost_number).max((check.cost, check.cost_number));
            (other.cost, other.cost_number) = highest;
            (check.cost, check.cost_number) = highest;
            if self.keys[other.key.clone()] == self.keys[check.key.clone()] {
                known = true;
                // One reading that an anonymous caller meets is enough.
                if check.kind == Kind::Anonymous && other.kind == Kind::Skipped {
                    other.kind = Kind::Anonymous;
                }
            }
        }
        if !known {
            self.checks.push(check);
        } else if check.key.end == self.keys.len() {
            self.keys.truncate(check.key.start);
        }
    }

    #[inline]
    pub fn select_call(&mut self, set: &RuleSet, index: u32, call: &Call) {
        let rule = &set.rules[index as usize];
        (self.subject, self.max_wait) =
            (super::Subject::Call { is_refundable: call.refundable }, call.max_wait);
        if set.config.enabled {
            self.keys.append(&[RAW]);
            self.keys.append(call.key);
            let cost =
                call.cost.unwrap_or(if let Cost::Fixed(cost) = rule.spec.cost { cost } else { 1 });
            let (plan, key) =
                (choose_plan(set, rule, &[RAW], call.plan, call.limit), 0..self.keys.len());
            let anchor =
                (!call.anchor.is_empty()).then(|| read_anchor(set, rule, call.anchor)).flatten();
            self.add(false, || KeyCheck {
                anchor,
                ..KeyCheck::new(Kind::Plain, rule, Matched::first(index), cost, plan, key)
            });
        }
    }
}

#[inline(always)]
pub(super) fn choose_plan(
    set: &RuleSet,
    rule: &Rule,
    key: &[u8],
    name: &[u8],
    own: &[u8],
) -> PlanRef {
    if !own.is_empty() {
        match rule.own_plan(own, names_customer(key)) {
            Ok(plan) => return PlanRef::Own(plan),
            Err(error) => set.runtime.warn(|| {
                format!("a customer's custom limits for {} are ignored: {error}", rule.id)
            }),
        }
    }
    let is_customer = rule.has_customer_plans && names_customer(key);
    let index = if rule.plans.len() > 1 { rule.plan_index(name).unwrap_or(0) } else { 0 };
    PlanRef::Listed { index: index as u16, is_customer }
}

fn read_anchor(set: &RuleSet, rule: &Rule, text: &[u8]) -> Option<Anchor> {
    let warn = |error: &floodweir::Error| {
        set.runtime
            .warn(|| format!("a customer's billing date for {} is ignored: {error}", rule.id))
    };
    (!text.is_empty()).then(|| String::from_utf8_lossy(text).parse().inspect_err(warn).ok())?
}

/// A fraction rounds up, and a number too large for 64 bits is too costly. What is no cost at all counts as 1.
fn parse_cost(text: &[u8]) -> u64 {
    let number = str::from_utf8(text.trim_ascii()).ok().and_then(|text| text.parse::<f64>().ok());
    number.filter(|&number| number >= 0.0).map_or(1, |number| number.ceil() as u64)
}
