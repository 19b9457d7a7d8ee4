//! One running rule or named limiter.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use floodweir::backend::{
    Ban, Keyspace, KeyspaceSpec, Plan, PlanName, PlanSpec, Saved, Sharing, StateWriter,
};
use floodweir::{Algorithm, Counter, Error, Limit, OnFull};
use parking_lot::Mutex;

use super::adaptive::Controller;
use super::own::OwnPlans;
use super::plan::RulePlan;
use super::warnings::Warnings;
use super::{Connection, Runtime, Signals};
use crate::Mode;
use crate::config::{RuleSpec, own_limits};
use crate::key::Part;
use crate::verdict::Detail;

/// What follows a rule's id in the names of its other keyspaces.
const PERMITS: &str = "/permits";
const WARNINGS: &str = "/warnings";

pub(crate) struct Rule {
    /// The name, kept apart from those of other kinds.
    pub id: String,
    /// What a plain refusal by it has to say.
    pub detail: Arc<Detail>,
    pub spec: RuleSpec,
    pub keyspace: Arc<Keyspace>,
    /// It is made when it is first needed, which may be for a customer's custom limits.
    permits: Arc<OnceLock<Arc<Keyspace>>>,
    warnings: Option<Arc<Keyspace>>,
    /// That of `limit`, then one for each of `plans`. Each is for keys that do not name a customer, and for those that do.
    pub plans: Vec<[RulePlan; 2]>,
    own: Arc<OwnPlans>,
    pub ban: Option<Arc<Ban>>,
    /// One for each pattern.
    pub endpoints: Vec<Arc<Endpoint>>,
    pub counts: Arc<Counts>,
    pub needs_identity: bool,
    pub needs_end: bool,
    /// Whether customers have plans apart from other keys', to pool their usage or to keep it through a flood.
    pub has_customer_plans: bool,
    /// Whether a request that it passes is done with, and so may take the short way.
    pub admits: bool,
    /// Whether Redis may have its counts under the spelling that format 1 gave its keys.
    pub has_former_keys: bool,
    connection: Arc<Connection>,
    runtime: Arc<Runtime>,
    sharing: Option<Sharing>,
    plan_names: Arc<[String]>,
}

/// A rule's counts for one of its patterns.
pub(crate) struct Endpoint {
    pub label: String,
    pub allowed: Counter,
    pub blocked: Counter,
    pub soft: AtomicU64,
    pub shadow: AtomicU64,
}

impl Endpoint {
    fn new(label: String) -> Self {
        Self {
            label,
            allowed: Counter::new(),
            blocked: Counter::new(),
            soft: 0.into(),
            shadow: 0.into(),
        }
    }

    pub fn count_refusal(&self, mode: Mode) {
        match mode {
            Mode::Enforce => self.blocked.add(1),
            Mode::Soft => _ = self.soft.fetch_add(1, Relaxed),
            Mode::Shadow => _ = self.shadow.fetch_add(1, Relaxed),
        }
    }
}

/// What a rule keeps by name, whatever else changes.
#[derive(Default)]
pub(crate) struct Counts {
    pub bans: AtomicU64,
    /// Those that are held on this node.
    pub permits: AtomicU64,
    controller: Mutex<Controller>,
}

impl Counts {
    pub fn count_ban(&self) {
        self.bans.fetch_add(1, Relaxed);
    }
}

impl Rule {
    /// Takes over the state of `old`, which goes on unchanged until [`take_effect`](Self::take_effect).
    pub fn new(
        id: String,
        spec: &RuleSpec,
        (runtime, connection): (&Arc<Runtime>, &Arc<Connection>),
        (old, saved): (Option<&Rule>, Option<&Saved>),
    ) -> Result<Self, Error> {
        let sharing = (connection.is_shared() && !spec.local).then_some(spec.sharing);
        if sharing.is_some() {
            let mut limits = spec.tiers().flatten().chain(spec.ban.iter().map(|ban| &ban.after));
            limits.try_for_each(|&limit| connection.backend.validate(limit))?;
        }
        // A shared rule's tables are a copy of what its connection has heard.
        let kept = old.filter(|old| match (old.sharing, sharing) {
            (Some(_), Some(_)) => connection.continues(&old.connection),
            (old, new) => old == new,
        });
        let keyspace_spec = KeyspaceSpec {
            name: id.clone(),
            clock: runtime.clock.clone(),
            secret: runtime.secret,
            budget: Some(runtime.budget.clone()),
            max_keys: spec.max_keys,
            on_full: spec.on_full,
            saved: saved.filter(|_| sharing.is_none()).map(|saved| saved.part(&id)),
        };
        let warnings = (!spec.warn_at.is_empty()).then(|| {
            let saved = keyspace_spec.saved.as_ref().map(|saved| saved.part(WARNINGS));
            let new = KeyspaceSpec {
                name: id.clone() + WARNINGS,
                on_full: OnFull::Evict,
                saved,
                ..keyspace_spec.clone()
            };
            kept.and_then(|old| old.warnings.clone()).map_or_else(|| Keyspace::new(new), Ok)
        });
        let ban = spec.ban.as_ref().map(|ban| {
            let old = kept.and_then(|old| old.ban.as_ref());
            Ban::new(
                keyspace_spec.clone(),
                (PlanName::Default, sharing),
                (ban.after, &ban.lengths),
                old,
            )
        });
        let plan_names: Arc<[String]> = spec.plans.iter().map(|(name, _)| name.clone()).collect();
        let same_own = kept.filter(|old| {
            (old.sharing, &old.plan_names, &old.spec.warn_at)
                == (sharing, &plan_names, &spec.warn_at)
                // A plan's warnings hold their connection open.
                && (spec.warn_at.is_empty() || Arc::ptr_eq(&old.connection, connection))
        });
        let mut rule = Self {
            detail: Arc::new(Detail { rule: spec.name.as_str().into(), ietf: None, warning: None }),
            ban: ban.transpose()?,
            keyspace: kept
                .map_or_else(|| Keyspace::new(keyspace_spec), |old| Ok(old.keyspace.clone()))?,
            permits: kept.map(|old| old.permits.clone()).unwrap_or_default(),
            warnings: warnings.transpose()?,
            plans: Vec::new(),
            own: same_own
                .map_or_else(|| Arc::new(OwnPlans::new(&runtime.budget)), |old| old.own.clone()),
            endpoints: endpoints(spec, old),
            counts: old.map(|old| old.counts.clone()).unwrap_or_default(),
            needs_identity: spec.needs_identity(),
            needs_end: !spec.count_status.is_empty() || spec.cost_attrs().next().is_some(),
            has_customer_plans: spec.parts().any(Part::is_verified)
                && (!plan_names.is_empty() || spec.tiers().flatten().any(Limit::is_long_term)),
            admits: false,
            has_former_keys: sharing.is_some()
                && spec.parts().any(|part| matches!(part, Part::Path(_) | Part::Param(_))),
            spec: spec.clone(),
            connection: connection.clone(),
            runtime: runtime.clone(),
            id,
            sharing,
            plan_names,
        };
        let names = [PlanName::Default]
            .into_iter()
            .chain(rule.plan_names.iter().cloned().map(PlanName::Named));
        rule.plans = names
            .zip(spec.tiers())
            .map(|(name, limits)| rule.make_plans(name, limits, kept))
            .collect();
        let holds = |limit: &Limit| {
            matches!(limit.algorithm(), Algorithm::LeakyBucket | Algorithm::Concurrent)
        };
        rule.admits = !(rule.needs_end || rule.is_shared() || spec.tiers().flatten().any(holds))
            && spec.anchor.is_none()
            && spec.warn_at.is_empty();
        Ok(rule)
    }

    /// Keeps those of the backend's plans that `old` has already.
    fn make_plan(
        &self,
        name: PlanName,
        limits: &[Limit],
        is_customer: bool,
        old: Option<&Rule>,
    ) -> RulePlan {
        let plan_in = |keyspace: &Arc<Keyspace>, limits: Vec<Limit>| {
            let pooled_with = is_customer.then(|| self.plan_names.clone());
            let spec = PlanSpec { name: name.clone(), limits, pooled_with, sharing: self.sharing };
            let same = old.into_iter().flat_map(Self::all_plans).find(|old| *old.spec() == spec);
            same.cloned().unwrap_or_else(|| Plan::new(keyspace, spec))
        };
        let (permits, rates): (Vec<_>, Vec<_>) =
            limits.iter().partition(|limit| limit.algorithm() == Algorithm::Concurrent);
        let (limits, rates) = ([&*rates, &permits].concat().into(), plan_in(&self.keyspace, rates));
        let warnings = self.warnings.as_ref().and_then(|keyspace| {
            Warnings::new(
                (&self.spec.name, &self.spec.warn_at),
                &rates,
                keyspace,
                (&self.runtime, &self.connection),
            )
        });
        RulePlan {
            limits,
            permits: (!permits.is_empty()).then(|| plan_in(self.permits_keyspace(), permits)),
            rates,
            warnings,
        }
    }

    fn make_plans(&self, name: PlanName, limits: &[Limit], old: Option<&Rule>) -> [RulePlan; 2] {
        let first = self.make_plan(name.clone(), limits, self.spec.is_limiter, old);
        [
            first.clone(),
            if self.has_customer_plans { self.make_plan(name, limits, true, old) } else { first },
        ]
    }

    fn permits_keyspace(&self) -> &Arc<Keyspace> {
        self.permits.get_or_init(|| {
            let (name, max_keys) = (self.id.clone() + PERMITS, self.spec.max_keys);
            Keyspace::new(KeyspaceSpec { name, max_keys, ..self.keyspace.spec().clone() })
                .expect("it has the settings of another")
        })
    }

    pub fn has_permits(&self) -> bool {
        self.permits.get().is_some()
    }

    /// A plan in the keyspace of its permits, for an operation that concerns all of them.
    pub fn any_permits(&self) -> Option<Arc<Plan>> {
        let listed = self.plans.iter().find_map(|[plan, _]| plan.permits.clone());
        listed.or_else(|| {
            self.has_permits()
                .then(|| self.own_plan(b"concurrent 1", true).ok()?.permits.clone())?
        })
    }

    fn all_plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.plans.iter().flatten().flat_map(RulePlan::charged)
    }

    /// The memory of all but its rates.
    pub fn other_bytes(&self) -> u64 {
        let keyspaces = self.permits.get().into_iter().chain(&self.warnings);
        keyspaces
            .map(|keyspace| keyspace.stats().bytes)
            .chain(self.ban.iter().map(|ban| ban.bytes()))
            .sum()
    }

    /// Writes its state to the state file, unless that is in Redis.
    pub fn save(&self, out: &mut StateWriter) -> std::io::Result<()> {
        if self.is_shared() {
            return Ok(());
        }
        let mut keyspaces = [&self.keyspace].into_iter().chain(&self.warnings);
        keyspaces.try_for_each(|keyspace| keyspace.save(&keyspace.spec().name, out))?;
        self.ban.iter().try_for_each(|ban| ban.save(&self.id, out))
    }

    /// Gives the state its new settings, and retires what it has replaced in `old`.
    pub fn take_effect(&self, old: Option<&Rule>) {
        let most_limits = self.spec.tiers().map(<[Limit]>::len).max().unwrap_or(0).max(1);
        self.keyspace.set_bounds(self.spec.max_keys, most_limits, self.spec.on_full);
        self.permits
            .get()
            .inspect(|permits| permits.set_bounds(self.spec.max_keys, 1, OnFull::Refuse));
        self.warnings.as_ref().inspect(|warnings| {
            warnings.set_bounds(
                self.spec.max_keys,
                most_limits * self.spec.warn_at.len(),
                OnFull::Evict,
            )
        });
        self.ban.iter().for_each(|ban| ban.set_max_keys(self.spec.max_keys));
        let mut controller = self.counts.controller.lock();
        controller.configure(self.spec.adaptive.as_ref());
        if self.spec.adaptive.or(old.and_then(|old| old.spec.adaptive)).is_some() {
            self.set_scale(controller.scale());
        }
        let in_force: Vec<_> =
            self.all_plans().chain(self.ban.iter().map(|ban| ban.refusals())).collect();
        let before = old
            .into_iter()
            .flat_map(|old| old.all_plans().chain(old.ban.iter().map(|ban| ban.refusals())));
        before
            .filter(|old| !in_force.iter().any(|plan| Arc::ptr_eq(plan, old)))
            .for_each(|old| old.retire());
    }

    fn set_scale(&self, scale: f64) {
        self.all_plans().for_each(|plan| plan.set_scale(scale));
        self.own.each(|plan| plan.charged().for_each(|plan| plan.set_scale(scale)));
    }

    pub fn is_shared(&self) -> bool {
        self.sharing.is_some()
    }

    /// The index of a named plan in `plans`.
    #[inline]
    pub fn plan_index(&self, name: &[u8]) -> Option<usize> {
        self.plan_names
            .iter()
            .position(|plan| plan.as_bytes().eq_ignore_ascii_case(name))
            .map(|i| i + 1)
    }

    pub fn own_plan(&self, text: &[u8], is_customer: bool) -> Result<Arc<RulePlan>, String> {
        self.own.get(text, is_customer, |text| {
            let limits = own_limits(text)?;
            let mut shared = limits.iter().filter(|_| self.is_shared());
            shared
                .try_for_each(|&limit| self.connection.backend.validate(limit))
                .map_err(|error| error.to_string())?;
            let plan = self.make_plan(PlanName::Own, &limits, is_customer, None);
            if self.spec.adaptive.is_some() {
                plan.charged().for_each(|plan| plan.set_scale(self.scale()));
            }
            Ok(Arc::new(plan))
        })
    }

    /// Wrong passwords get `limit`, unless that has no rate.
    pub fn wrong_passwords_plan(&self) -> usize {
        self.plan_index(b"anonymous")
            .filter(|_| self.plans[0][0].rates.limits().is_empty())
            .unwrap_or(0)
    }

    pub fn scale(&self) -> f64 {
        self.spec.adaptive.map_or(1.0, |_| self.counts.controller.lock().scale())
    }

    pub fn adapt(&self, signals: &Signals, now: Duration) {
        if let Some(spec) = &self.spec.adaptive {
            let mut controller = self.counts.controller.lock();
            let before = controller.scale();
            controller.observe(spec, signals, now);
            if controller.scale() != before {
                self.set_scale(controller.scale());
            }
        }
    }
}

fn endpoints(spec: &RuleSpec, old: Option<&Rule>) -> Vec<Arc<Endpoint>> {
    let old = old.iter().flat_map(|old| &old.endpoints);
    let mut known: foldhash::HashMap<_, _> =
        old.map(|endpoint| (endpoint.label.clone(), endpoint.clone())).collect();
    let labels =
        spec.matches.iter().map(ToString::to_string).chain(spec.is_limiter.then(String::new));
    labels
        .map(|label| {
            known.entry(label.clone()).or_insert_with(|| Arc::new(Endpoint::new(label))).clone()
        })
        .collect()
}
