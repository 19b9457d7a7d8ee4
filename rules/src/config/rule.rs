//! One rule or named limiter, as written.

use std::fmt;
use std::time::Duration;

use floodweir::backend::{OnFailure, Sharing};
use floodweir::{Algorithm, DEFAULT_MAX_KEYS, Limit, OnFull};

use super::schema::{ADAPTIVE, BAN, COST, POLICY, RULE};
use super::tree::{Node, Section};
use super::values;
use crate::address::Ranges;
use crate::condition::Conditions;
use crate::key::{Alternative, Part};
use crate::routing::Pattern;
use crate::{Error, Mode};

const MAX_COST: u64 = 1_000_000_000_000;
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default)]
pub(crate) struct RuleSpec {
    pub name: String,
    /// Reached by name from code, and never by matching.
    pub is_limiter: bool,
    pub matches: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub exempt: Ranges,
    pub conditions: Conditions,
    pub key: Vec<Alternative>,
    pub skip_missing: bool,
    /// Empty is `unlimited`, here and in a plan.
    pub limits: Vec<Limit>,
    pub plans: Vec<(String, Vec<Limit>)>,
    /// The attribute that has a customer's billing date.
    pub anchor: Option<String>,
    /// Percentages, lowest first.
    pub warn_at: Vec<u8>,
    pub cost: Cost,
    pub costs: Vec<(Pattern, Cost)>,
    pub count_status: Vec<u16>,
    pub mode: Mode,
    pub ban: Option<BanSpec>,
    pub max_wait: Duration,
    pub adaptive: Option<AdaptiveSpec>,
    pub local: bool,
    pub sharing: Sharing,
    pub max_keys: u64,
    pub on_full: OnFull,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cost {
    Fixed(u64),
    Attr(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BanSpec {
    pub after: Limit,
    pub lengths: Vec<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AdaptiveSpec {
    pub cpu: Option<f64>,
    pub queue: Option<f64>,
    pub in_flight: Option<f64>,
    pub floor: f64,
}

/// Reads how a shared rule decides while Redis is down, and whether it leases.
pub(super) fn read_sharing(fields: &Section, default: Sharing) -> Result<Sharing, Error> {
    let modes =
        [("local", OnFailure::Local), ("open", OnFailure::Open), ("closed", OnFailure::Closed)];
    let switch = [("on", true), ("off", false), ("true", true), ("false", false)];
    Ok(Sharing {
        on_failure: fields.word("on-failure", &modes)?.unwrap_or(default.on_failure),
        local_share: fields.parse("local-share", values::fraction)?.or(default.local_share),
        lease: fields.word("lease", &switch)?.or(default.lease),
    })
}

impl Default for Cost {
    fn default() -> Self {
        Self::Fixed(1)
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(cost) => write!(f, "{cost}"),
            Self::Attr(name) => write!(f, "attr:{name}"),
        }
    }
}

impl RuleSpec {
    pub(super) fn read(
        name: &str,
        node: &Node,
        is_limiter: bool,
        sharing: Sharing,
    ) -> Result<Self, Error> {
        let plain = name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if !plain || !(1..=64).contains(&name.len()) {
            return Err(
                node.error("a name has 1 to 64 of a-z, 0-9 and `-`, such as `each-address`")
            );
        }
        let fields = node.fields(POLICY.iter().chain(RULE.iter().filter(|_| !is_limiter)))?;
        let limit = fields
            .get("limit")
            .ok_or_else(|| node.error("this needs a `limit`, such as `limit: 100/m`"))?;
        let modes = [Mode::Enforce, Mode::Soft, Mode::Shadow].map(|mode| (mode.as_str(), mode));
        let scope = fields.word("scope", &[("shared", false), ("local", true)])?;
        let mut rule = Self {
            name: name.into(),
            is_limiter,
            matches: fields.list("match", Pattern::parse)?,
            exclude: fields.list("exclude", Pattern::parse)?,
            exempt: fields.list("exempt", Ranges::parse_clients)?.into_iter().collect(),
            key: fields.list("key", Alternative::parse)?,
            skip_missing: fields
                .word("on-missing", &[("ip", false), ("skip", true)])?
                .unwrap_or(false),
            limits: read_limits(limit)?,
            plans: fields.get("plans").map_or(Ok(Vec::new()), read_plans)?,
            count_status: fields
                .list("count-status", values::statuses)?
                .into_iter()
                .flatten()
                .collect(),
            mode: fields.word("mode", &modes)?.unwrap_or_default(),
            ban: fields.get("ban").map(read_ban).transpose()?,
            max_wait: fields
                .parse("max-wait", |text| values::duration(text, Duration::ZERO..=HOUR))?
                .unwrap_or_default(),
            adaptive: fields.get("adaptive").map(read_adaptive).transpose()?,
            local: scope.unwrap_or(fields.get("adaptive").is_some()),
            sharing: read_sharing(&fields, sharing)?,
            max_keys: fields
                .parse("max-keys", |text| values::integer(text, 1..=1_000_000_000))?
                .unwrap_or(DEFAULT_MAX_KEYS),
            on_full: fields
                .word("on-full", &[("evict", OnFull::Evict), ("refuse", OnFull::Refuse)])?
                .unwrap_or_default(),
            ..Self::default()
        };
        rule.count_status.sort_unstable();
        rule.count_status.dedup();
        rule.read_costs(&fields)?;
        if !is_limiter {
            rule.complete(&fields)?;
        }
        rule.read_quota(&fields)?;
        match fields.get("scope") {
            Some(scope) if rule.adaptive.is_some() && !rule.local => {
                Err(scope.error("an adaptive rule follows its own node's load, so it cannot be shared; remove `scope`"))
            }
            _ => Ok(rule),
        }
    }

    /// The rule that `preflight-limit` stands for.
    pub(super) fn preflight(limits: Vec<Limit>) -> Self {
        Self {
            name: "preflight".into(),
            matches: vec![Pattern::everything()],
            key: vec![Alternative(vec![Part::Ip])],
            limits,
            local: true,
            max_keys: DEFAULT_MAX_KEYS,
            ..Self::default()
        }
    }

    /// Fills in a rule's defaults, and checks its parts against each other.
    fn complete(&mut self, fields: &Section) -> Result<(), Error> {
        for (name, empty) in [("match", self.matches.is_empty()), ("key", self.key.is_empty())] {
            if let Some(node) = fields.written(name).filter(|_| empty) {
                return Err(
                    node.error("this is empty; give it a value, or remove it to get the default")
                );
            }
        }
        if self.matches.is_empty() {
            self.matches.push(Pattern::everything());
        }
        self.conditions = super::conditions::read(fields, &self.matches)?;
        let Some(key) = fields.get("key") else {
            self.key =
                [Part::User, Part::ApiKey, Part::Ip].map(|part| Alternative(vec![part])).into();
            return Ok(());
        };
        for part in self.parts() {
            if let Part::Path(name) = part
                && !self.matches.iter().any(|pattern| pattern.position(name).is_some())
            {
                return Err(key.error(format!(
                    "`path:{name}` needs `{{{name}}}` in one of the rule's `match` patterns"
                )));
            }
        }
        match fields.get("ban") {
            Some(ban) if self.has_shared_key() => {
                Err(ban.error("a ban on a global key would shut everyone out; key the rule by ip or user, or remove the ban"))
            }
            _ => Ok(()),
        }
    }

    fn read_costs(&mut self, fields: &Section) -> Result<(), Error> {
        self.cost = fields.parse("cost", |text| self.parse_cost(text))?.unwrap_or_default();
        for node in fields.get("costs").map_or(Ok(Vec::new()), Node::items)? {
            let entry = node.fields(COST)?;
            let patterns = entry.list("match", Pattern::parse)?;
            let cost =
                entry.parse("cost", |text| self.parse_cost(text))?.filter(|_| !patterns.is_empty());
            let cost = cost.ok_or_else(|| {
                node.error("this needs both parts, as in `{match: POST /pay, cost: 20}`")
            })?;
            self.costs.extend(patterns.into_iter().map(|pattern| (pattern, cost.clone())));
        }
        Ok(())
    }

    fn parse_cost(&self, text: &str) -> Result<Cost, String> {
        match Part::parse(text) {
            Ok(Part::Attr(_)) if self.is_limiter => {
                return Err("a limiter's caller passes its cost; write a number".into());
            }
            Ok(Part::Attr(name)) => return Ok(Cost::Attr(name)),
            _ => {}
        }
        let cost = values::integer(text, 0..=MAX_COST)
            .map_err(|error| format!("{error}, or `attr:NAME`"))?;
        let room = |limits: &[Limit]| limits.iter().map(Limit::capacity).min().unwrap_or(u64::MAX);
        match self.tiers().map(room).max() {
            Some(most) if most < cost => Err(format!(
                "a cost of {cost} could never pass, as the limits hold at most {most} at once; lower it, or raise the limit or its burst"
            )),
            _ => Ok(Cost::Fixed(cost)),
        }
    }

    /// The limits of `limit`, and then of each plan.
    pub fn tiers(&self) -> impl Iterator<Item = &[Limit]> {
        std::iter::once(&*self.limits).chain(self.plans.iter().map(|(_, limits)| &**limits))
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.key.iter().flat_map(|alternative| &alternative.0)
    }

    /// The parts of its key and of its own tests.
    pub fn parts_read(&self) -> impl Iterator<Item = &Part> {
        self.parts().chain(self.conditions.own().map(|test| &test.part))
    }

    /// The rule's own cost is number 0, and those of `costs` follow.
    pub fn cost_at(&self, number: u32) -> &Cost {
        number.checked_sub(1).map_or(&self.cost, |i| &self.costs[i as usize].1)
    }

    pub fn cost_attrs(&self) -> impl Iterator<Item = &String> {
        (0..=self.costs.len() as u32).filter_map(|number| match self.cost_at(number) {
            Cost::Attr(name) => Some(name),
            Cost::Fixed(_) => None,
        })
    }

    pub fn needs_identity(&self) -> bool {
        self.charges_by_identity() || self.conditions.need_identity()
    }

    /// Whether the caller decides its key, limits or cost, and not just whether it applies.
    pub fn charges_by_identity(&self) -> bool {
        !self.plans.is_empty()
            || self.anchor.is_some()
            || self.cost_attrs().next().is_some()
            || self.parts().any(Part::is_verified)
    }

    pub fn has_permits(&self) -> bool {
        self.tiers().flatten().any(|limit| limit.algorithm() == Algorithm::Concurrent)
    }

    pub fn waits(&self) -> bool {
        !self.max_wait.is_zero()
            || self.tiers().flatten().any(|limit| limit.algorithm() == Algorithm::LeakyBucket)
    }

    /// Whether some alternative of its key does not tell clients apart.
    pub fn has_shared_key(&self) -> bool {
        let is_shared = |part: &Part| {
            matches!(part, Part::Global | Part::Endpoint | Part::Route | Part::Host | Part::Plan)
        };
        self.key.iter().any(|alternative| alternative.0.iter().all(is_shared))
    }

    pub fn is_global(&self) -> bool {
        self.key.first().is_some_and(|key| key.0 == [Part::Global])
    }
}

pub(super) fn read_limits(node: &Node) -> Result<Vec<Limit>, Error> {
    values::limits(node.list(values::limit)?).map_err(|message| node.error(message))
}

fn read_plans(node: &Node) -> Result<Vec<(String, Vec<Limit>)>, Error> {
    let mut plans: Vec<(String, _)> = Vec::new();
    for (name, node) in node.named()? {
        let name = name.to_ascii_lowercase();
        let plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_');
        if !plain || !(1..=64).contains(&name.len()) {
            return Err(node.error("a plan's name has 1 to 64 of a-z, 0-9, `-` and `_`"));
        }
        if plans.len() == 256 || plans.iter().any(|(other, _)| *other == name) {
            return Err(node.error(
                "a rule has at most 256 plans, whose names differ in more than letter case",
            ));
        }
        plans.push((name, read_limits(node)?));
    }
    Ok(plans)
}

fn read_ban(node: &Node) -> Result<BanSpec, Error> {
    let fields = node.fields(BAN)?;
    let lengths = fields
        .list("for", |text| values::duration(text, Duration::from_millis(1)..=HOUR * 24 * 366))?;
    match fields.parse("after", str::parse)? {
        Some(after)
            if matches!(Limit::algorithm(&after), Algorithm::Calendar | Algorithm::Concurrent) =>
        {
            Err(node.error(format!(
                "a ban counts refusals over a length of time, such as `20/m`, and not as `{after}`"
            )))
        }
        Some(after) if (1..=16).contains(&lengths.len()) => Ok(BanSpec { after, lengths }),
        _ => Err(node.error(
            "a ban needs `after` and 1 to 16 lengths, as in `{after: 20/m, for: [1m, 15m]}`",
        )),
    }
}

fn read_adaptive(node: &Node) -> Result<AdaptiveSpec, Error> {
    let fields = node.fields(ADAPTIVE)?;
    let count = |text: &str| values::integer(text, 1..=1_000_000_000).map(|count| count as f64);
    let spec = AdaptiveSpec {
        cpu: fields.parse("cpu", values::fraction)?,
        queue: fields.parse("queue", count)?,
        in_flight: fields.parse("in-flight", count)?,
        floor: fields.parse("floor", values::fraction)?.unwrap_or(0.1),
    };
    match spec.cpu.or(spec.queue).or(spec.in_flight) {
        None => Err(node.error("this needs a target: `cpu`, `queue` or `in-flight`")),
        Some(1.0) if spec.cpu.is_some() => {
            Err(node.error("CPU use never passes 1; choose a lower `cpu`, such as 0.8"))
        }
        Some(_) => Ok(spec),
    }
}
