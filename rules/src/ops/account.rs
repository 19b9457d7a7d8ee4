//! How an operator or an application names one key of a rule.

use std::fmt;
use std::sync::Arc;

use floodweir::backend::Pending;
use floodweir::{Anchor, Limit};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

use crate::key::{Alternative, Part, RAW, from_label, is_label_of, names_customer};
use crate::state::{Rule, RulePlan, RuleSet};
use crate::{Identity, Rules, UnknownName};

/// One key of a rule or limiter, and what the application knows of it. Empty means absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// A limiter's key as it is. A rule's is written as in a record, such as `tenant=acme` or
    /// `param:username=ann&ip=192.0.2.1`, or as a bare value of the first alternative.
    pub key: String,
    /// A plan's name, or a customer's custom limits. Without it, a customer is taken to have the limits that it was
    /// last charged under, and any other key the rule's `limit`.
    pub plan: String,
    /// A customer's billing date. Without it, a window that is in use keeps its end.
    pub anchor: String,
}

impl Account {
    /// An account of which only the key is known.
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: key.into(), ..Self::default() }
    }
}

/// Why an operation on an [`Account`] was not tried.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccountError {
    /// There is no such rule or limiter.
    UnknownName(UnknownName),
    /// An argument does not fit it. The message says what to change.
    Invalid(String),
}

impl From<UnknownName> for AccountError {
    fn from(error: UnknownName) -> Self {
        Self::UnknownName(error)
    }
}

impl From<floodweir::Error> for AccountError {
    fn from(error: floodweir::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl fmt::Display for AccountError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownName(error) => error.fmt(f),
            Self::Invalid(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for AccountError {}

fn find_rule(set: &RuleSet, name: &str) -> Result<usize, UnknownName> {
    let (wanted, only_limiters) =
        name.strip_prefix("limiters.").map_or((name, false), |name| (name, true));
    let specs = || set.rules.iter().map(|rule| &rule.spec);
    let index =
        specs().position(|spec| *spec.name == *wanted && (spec.is_limiter || !only_limiters));
    index.ok_or_else(|| UnknownName::new("rule or limiter", name, specs().map(|spec| &*spec.name)))
}

/// How the keys of an alternative are written.
fn form_of(alternative: &Alternative) -> String {
    let piece = |part: &Part| match part {
        Part::Global => part.to_string(),
        _ => format!("{part}=..."),
    };
    alternative.0.iter().map(piece).collect::<Vec<_>>().join("&")
}

/// The limits under which a key owes something, with their plans' ids.
pub(super) type InUse = Vec<(Option<u32>, Limit)>;

/// An account, as the running rules have it.
pub(super) struct Target {
    pub set: Arc<RuleSet>,
    rule: usize,
    pub key: Vec<u8>,
    pub plan: Option<RulePlan>,
    pub anchor: Option<Anchor>,
}

impl Target {
    pub fn new(rules: &Rules, name: &str, key: &str) -> Result<Self, UnknownName> {
        let set = Arc::clone(&rules.current());
        let rule = find_rule(&set, name)?;
        let key = match &set.rules[rule].spec {
            spec if spec.is_limiter => [RAW].into_iter().chain(key.bytes()).collect(),
            spec => from_label(key, &spec.key, set.config.proxies.ipv6_prefix).to_vec(),
        };
        Ok(Self { set, rule, key, plan: None, anchor: None })
    }

    pub fn with_plan(mut self, plan: &str) -> Result<Self, String> {
        let (rule, is_customer) = (self.rule(), self.is_customer());
        let listed = rule.plan_index(plan.as_bytes());
        self.plan = match listed {
            _ if plan.is_empty() => None,
            None if plan.contains(['/', ' ']) || plan.eq_ignore_ascii_case("unlimited") => {
                Some(RulePlan::clone(&*rule.own_plan(plan.as_bytes(), is_customer)?))
            }
            _ => Some(rule.plans[listed.unwrap_or(0)][usize::from(is_customer)].clone()),
        };
        Ok(self)
    }

    pub fn of(rules: &Rules, name: &str, account: &Account) -> Result<Self, AccountError> {
        let target = Self::new(rules, name, &account.key)?
            .with_plan(&account.plan)
            .map_err(AccountError::Invalid)?;
        let anchor = (!account.anchor.is_empty()).then(|| account.anchor.parse()).transpose()?;
        let spec = &target.rule().spec;
        if !spec.is_limiter && !is_label_of(&account.key, &spec.key) {
            let forms: Vec<_> = spec.key.iter().map(form_of).collect();
            return Err(AccountError::Invalid(format!(
                "{name} counts no such key; write it as {}",
                forms.join(" or ")
            )));
        }
        if anchor.is_some() && !(spec.is_limiter || spec.anchor.is_some() && target.is_customer()) {
            return Err(AccountError::Invalid(format!(
                "this key of {name} has no billing date of its own; leave the anchor out"
            )));
        }
        Ok(Self { anchor, ..target })
    }

    pub fn rule(&self) -> &Rule {
        &self.set.rules[self.rule]
    }

    pub fn is_customer(&self) -> bool {
        names_customer(&self.key)
    }

    /// The rule's `limit`, and then its plans.
    pub fn listed_plans(&self) -> impl Iterator<Item = &RulePlan> + Clone {
        self.rule().plans.iter().map(|plans| &plans[usize::from(self.is_customer())])
    }

    /// Goes on with the plans that the key is under, of which there is at least one.
    pub fn with_its_plans<T: Send + 'static>(
        self,
        next: impl FnOnce(&Self, Vec<RulePlan>, InUse) -> Pending<T> + Send + 'static,
    ) -> Pending<T> {
        let default = self.rule().plans[0][usize::from(self.is_customer())].clone();
        if self.plan.is_some() || !self.is_customer() {
            return next(&self, vec![self.plan.clone().unwrap_or(default)], InUse::new());
        }
        self.set.backend().limits_in_use(&default.rates, &self.key).and_then(move |mut in_use| {
            in_use.sort_by_key(|(_, limit)| limit.period());
            let is_in_use =
                |plan: &&RulePlan| in_use.iter().any(|(id, _)| *id == plan.rates.spec().name.id());
            let own: Vec<_> = in_use
                .iter()
                .filter(|(id, _)| id.is_none())
                .map(|(_, limit)| limit.to_string())
                .collect();
            let own = self.rule().own_plan(own.join(",").as_bytes(), true).ok();
            let plans: Vec<_> =
                self.listed_plans().filter(is_in_use).chain(own.as_deref()).cloned().collect();
            if plans.is_empty() {
                next(&self, vec![default], InUse::new())
            } else {
                next(&self, plans, in_use)
            }
        })
    }
}

impl Rules {
    /// The account that a rule charges for this caller, with its plan or custom limits and its billing date. Limits or
    /// a date that a request would ignore are left out.
    ///
    /// The rule's key must have an alternative that the caller alone fills, such as `tenant` or `user`.
    pub fn account(&self, rule: &str, identity: &Identity) -> Result<Account, AccountError> {
        let set = self.current();
        let running = &set.rules[find_rule(&set, rule)?];
        let spec = &running.spec;
        let piece = |part: &Part| {
            let value = match part {
                Part::User => identity.user,
                Part::ApiKey => identity.api_key,
                Part::Tenant => identity.tenant,
                Part::Attr(name) => identity.attrs.first(name),
                Part::Plan => identity.plan_name(),
                _ => b"",
            };
            (!value.is_empty())
                .then(|| format!("{part}={}", percent_encode(value, NON_ALPHANUMERIC)))
        };
        let label =
            |alternative: &Alternative| alternative.0.iter().map(piece).collect::<Option<Vec<_>>>();
        let key = spec.key.iter().find_map(label).ok_or_else(|| {
            AccountError::Invalid(format!(
                "this caller alone makes no key of {rule}; give the key itself"
            ))
        })?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let is_its =
            |(plan, _): &&(String, _)| plan.as_bytes().eq_ignore_ascii_case(identity.plan_name());
        let plan = match identity.limits.first(&spec.name) {
            own if !own.is_empty() && running.own_plan(own, true).is_ok() => text(own),
            // A name that no plan can have stands for the rule's `limit`.
            _ => spec.plans.iter().find(is_its).map_or("(default)", |(plan, _)| plan).into(),
        };
        let anchor = spec.anchor.as_ref().map(|name| text(identity.attrs.first(name)));
        let anchor = anchor.filter(|date| date.parse::<Anchor>().is_ok()).unwrap_or_default();
        Ok(Account { key: key.join("&"), plan, anchor })
    }
}
