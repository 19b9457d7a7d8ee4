//! The rules, told back to an integration or an operator.

use std::collections::BTreeSet;
use std::fmt;

use floodweir::backend::OnFailure;
use floodweir::{Limit, OnFull};

use crate::config::{Cost, RuleSpec};
use crate::decide::{PREFLIGHT_HEADERS, TOKEN_HEADERS};
use crate::key::Part;
use crate::words::show_duration;
use crate::{Config, Mode, Rules};

/// What the current rules read, so that an integration gathers no more than that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Needs {
    /// Header names in lower case.
    pub headers: Vec<String>,
    /// Those and the further ones of a POST, which may override its method.
    pub post_headers: Vec<String>,
    /// Those and the further ones of an OPTIONS request, which tell whether it is a CORS preflight.
    pub options_headers: Vec<String>,
    /// The names of form fields.
    pub params: Vec<String>,
    /// The names of attributes.
    pub attrs: Vec<String>,
    /// Whether some rule needs the caller's identity.
    pub identity: bool,
    /// Whether some test reads the caller's roles.
    pub roles: bool,
    /// Whether some key or test reads the request's route.
    pub route: bool,
    /// Whether some rule needs the response's end, status or actual cost. A CORS preflight's ticket needs the status anyway.
    pub end: bool,
    /// Whether the file has a `concurrent` limit, whose tickets must stay open until the response is complete. A
    /// customer's custom limits can have one as well.
    pub permits: bool,
    /// Whether some rule adapts to CPU use.
    pub cpu: bool,
    /// Whether some rule adapts to the queue's length.
    pub queue: bool,
    /// Whether some rule adapts to the requests in flight.
    pub in_flight: bool,
    /// Whether Redis is in use.
    pub redis: bool,
    /// Whether the file makes some requests sleep. A customer's own leaky bucket, or a call's own wait, can as well.
    pub waits: bool,
}

/// The rules as they were understood. It has no secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Description {
    /// The rules, in the file's order.
    pub rules: Vec<RuleDescription>,
    /// The named limiters.
    pub limiters: Vec<RuleDescription>,
    /// The patterns that match no rule.
    pub exclude: Vec<String>,
    /// The patterns of health probes.
    pub probes: Vec<String>,
    /// The address ranges that match no rule.
    pub exempt: Vec<String>,
    /// The tests that take a request out of every rule.
    pub unless: Vec<String>,
    /// The trusted proxies.
    pub trusted_proxies: Vec<String>,
    /// Where Redis is.
    pub redis: Option<String>,
    /// The state file, and how often it is saved.
    pub state_file: Option<String>,
}

/// One rule or limiter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct RuleDescription {
    /// Its name.
    pub name: String,
    /// Its patterns.
    pub matches: Vec<String>,
    /// The alternatives of its key.
    pub key: Vec<String>,
    /// Its limits; none if unlimited.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub limits: Vec<Limit>,
    /// Each plan's limits.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::plain"))]
    pub plans: Vec<(String, Vec<Limit>)>,
    /// Its mode.
    pub mode: Mode,
    /// Whether it counts in Redis.
    pub shared: bool,
    /// Whether it waits for the caller's identity.
    pub needs_identity: bool,
    /// The statuses that keep their charge; none means all.
    pub count_status: Vec<u16>,
    /// Its other settings that are not at their default, as name and value.
    pub settings: Vec<(String, String)>,
}

fn texts<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

pub(super) fn show_limits(limits: &[Limit]) -> String {
    if limits.is_empty() { "unlimited".into() } else { texts(limits).join(", ") }
}

fn settings(spec: &RuleSpec, shared: bool) -> Vec<(String, String)> {
    let when = |holds: bool, text: &str| if holds { text.into() } else { String::new() };
    let ban = spec.ban.as_ref().map(|ban| {
        format!(
            "after {}, for {}",
            ban.after,
            texts(ban.lengths.iter().map(|&length| show_duration(length))).join(", ")
        )
    });
    let adaptive = spec.adaptive.map(|spec| {
        let all = [
            ("cpu", spec.cpu),
            ("queue", spec.queue),
            ("in-flight", spec.in_flight),
            ("floor", Some(spec.floor)),
        ];
        texts(all.into_iter().filter_map(|(name, target)| Some(format!("{name} {}", target?))))
            .join(", ")
    });
    let all = [
        ("exclude", texts(&spec.exclude).join(", ")),
        ("exempt", spec.exempt.list().join(", ")),
        ("when", texts(&spec.conditions.when).join(", ")),
        ("unless", texts(&spec.conditions.unless).join(", ")),
        ("on-missing", when(spec.skip_missing, "skip")),
        ("cost", when(spec.cost != Cost::default(), &spec.cost.to_string())),
        (
            "costs",
            texts(spec.costs.iter().map(|(pattern, cost)| format!("{pattern} = {cost}")))
                .join(", "),
        ),
        ("anchor", texts(spec.anchor.iter().map(|name| format!("attr:{name}"))).concat()),
        ("warn-at", texts(spec.warn_at.iter().map(|percent| format!("{percent}%"))).join(", ")),
        ("ban", ban.unwrap_or_default()),
        ("max-wait", when(!spec.max_wait.is_zero(), &show_duration(spec.max_wait))),
        ("adaptive", adaptive.unwrap_or_default()),
        ("scope", when(spec.local && spec.adaptive.is_none(), "local")),
        (
            "on-failure",
            when(
                shared && spec.sharing.on_failure != OnFailure::Local,
                &spec.sharing.on_failure.to_string(),
            ),
        ),
        ("local-share", texts(spec.sharing.local_share.filter(|_| shared)).concat()),
        ("lease", when(shared && spec.sharing.lease == Some(false), "off")),
        (
            "max-keys",
            when(spec.max_keys != floodweir::DEFAULT_MAX_KEYS, &spec.max_keys.to_string()),
        ),
        ("on-full", when(spec.on_full == OnFull::Refuse, "refuse")),
    ];
    all.into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (name.into(), value))
        .collect()
}

impl Config {
    /// Tells the rules back.
    pub fn describe(&self) -> Description {
        let describe = |spec: &RuleSpec| {
            let shared = self.redis.is_some() && !spec.local;
            RuleDescription {
                name: spec.name.clone(),
                matches: texts(&spec.matches),
                key: texts(&spec.key),
                limits: spec.limits.clone(),
                plans: spec.plans.clone(),
                mode: spec.mode,
                shared,
                needs_identity: spec.needs_identity(),
                count_status: spec.count_status.clone(),
                settings: settings(spec, shared),
            }
        };
        Description {
            rules: self.rules.iter().map(describe).collect(),
            limiters: self.limiters.iter().map(describe).collect(),
            exclude: texts(&self.exclude),
            probes: texts(&self.probes),
            exempt: self.exempt.list(),
            unless: texts(&self.unless),
            trusted_proxies: self
                .proxies
                .trusted
                .as_ref()
                .map(|trusted| trusted.list())
                .unwrap_or_default(),
            redis: self.redis.as_ref().map(|redis| redis.address()),
            state_file: (self.state_file.as_ref()).map(|path| {
                format!("{}, every {}", path.display(), show_duration(self.state_interval))
            }),
        }
    }
}

impl Rules {
    /// Tells the current rules back.
    pub fn describe(&self) -> Description {
        self.current().config.describe()
    }

    /// What the current rules read. It changes only with [`generation`](Self::generation).
    pub fn needs(&self) -> Needs {
        let set = self.current();
        let mut needs = Needs { redis: set.connection.is_shared(), ..Needs::default() };
        let [mut headers, mut params, mut attrs] = [const { BTreeSet::new() }; 3];
        headers.extend(set.config.proxies.headers());
        params.extend(set.router.override_field());
        for part in set.config.parts_read() {
            match part {
                Part::Header(name) => _ = headers.insert(&**name),
                Part::Cookie(_) => _ = headers.insert("cookie"),
                Part::Host => _ = headers.insert("host"),
                Part::Param(name) => _ = params.insert(&**name),
                Part::Attr(name) => _ = attrs.insert(&**name),
                Part::Role => needs.roles = true,
                Part::Route => needs.route = true,
                _ => {}
            }
        }
        for rule in &set.rules {
            let spec = &rule.spec;
            attrs.extend(spec.cost_attrs().chain(&spec.anchor).map(String::as_str));
            needs.identity |= rule.needs_identity && !spec.is_limiter;
            needs.permits |= spec.has_permits();
            needs.end |= (rule.needs_end || spec.has_permits()) && !spec.is_limiter;
            needs.waits |= spec.waits();
            if let Some(adaptive) = spec.adaptive {
                needs.cpu |= adaptive.cpu.is_some();
                needs.queue |= adaptive.queue.is_some();
                needs.in_flight |= adaptive.in_flight.is_some();
            }
        }
        if needs.identity && !set.config.probes.is_empty() {
            headers.extend(TOKEN_HEADERS);
        }
        let with = |more: &[&str]| texts(&headers | &more.iter().copied().collect());
        needs.post_headers = with(set.router.override_headers());
        needs.options_headers = with(&[&PREFLIGHT_HEADERS[..], &TOKEN_HEADERS].concat());
        Needs { headers: texts(headers), params: texts(params), attrs: texts(attrs), ..needs }
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (redis, state_file) = (texts(&self.redis), texts(&self.state_file));
        let lists = [
            ("trusted-proxies", &self.trusted_proxies),
            ("exclude", &self.exclude),
            ("probes", &self.probes),
            ("exempt", &self.exempt),
            ("unless", &self.unless),
            ("redis", &redis),
            ("state-file", &state_file),
        ];
        for (name, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
            writeln!(f, "{name}: {}", list.join(", "))?;
        }
        self.rules.iter().try_for_each(|rule| write!(f, "rule {rule}"))?;
        self.limiters.iter().try_for_each(|limiter| write!(f, "limiter {limiter}"))
    }
}

impl fmt::Display for RuleDescription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} ({}, {})",
            self.name,
            self.mode.as_str(),
            if self.shared { "shared" } else { "local" }
        )?;
        let mut row = |name: &str, value: &str| {
            if value.is_empty() { Ok(()) } else { writeln!(f, "  {name}: {value}") }
        };
        row("match", &self.matches.join(", "))?;
        row("key", &self.key.join(", "))?;
        row("limit", &show_limits(&self.limits))?;
        self.plans
            .iter()
            .try_for_each(|(plan, limits)| row(&format!("plan {plan}"), &show_limits(limits)))?;
        row("count-status", &texts(&self.count_status).join(", "))?;
        self.settings.iter().try_for_each(|(name, value)| row(name, value))
    }
}
