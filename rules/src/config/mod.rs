//! The rules as written: read from YAML or flat entries, and checked.

mod conditions;
mod placeholders;
mod quota;
mod redis;
mod rule;
mod schema;
mod tree;
mod values;
mod yaml;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use floodweir::Limit;

pub(crate) use self::redis::RedisSpec;
pub(crate) use self::rule::{AdaptiveSpec, Cost, RuleSpec};
pub use self::schema::{Field, schema};
use self::tree::{Node, Section};
pub(crate) use self::values::own_limits;
use crate::Error;
use crate::address::Ranges;
use crate::condition::{Clause, Test};
use crate::key::Part;
use crate::proxies::Proxies;
use crate::routing::Pattern;
use crate::words::header_name;

const MAX_RULES: usize = 10_000;
const MAX_LIMITS: usize = 50_000;
const MAX_SEGMENTS: usize = 200_000;
const MAX_PROBLEMS: usize = 20;
const DEFAULT_MAX_MEMORY: usize = 256 << 20;

/// One setting in flat form, as Spring has them.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    /// Such as `rules.api.limit[0]`. A leading `floodweir.` is optional.
    pub name: String,
    /// The value. Commas separate the items of a list.
    pub value: String,
    /// Where it was written, for error messages.
    pub origin: String,
}

/// Rules that have been read and checked, ready for [`Rules`](crate::Rules).
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) enabled: bool,
    pub(crate) proxies: Proxies,
    pub(crate) exclude: Vec<Pattern>,
    pub(crate) probes: Vec<Pattern>,
    pub(crate) exempt: Ranges,
    pub(crate) unless: Vec<Test>,
    pub(crate) max_memory: usize,
    pub(crate) legacy_headers: bool,
    pub(crate) ietf_headers: bool,
    pub(crate) retry_jitter: Duration,
    pub(crate) refusal_log: Option<Limit>,
    pub(crate) state_file: Option<PathBuf>,
    pub(crate) state_interval: Duration,
    pub(crate) redis: Option<RedisSpec>,
    pub(crate) rules: Vec<RuleSpec>,
    pub(crate) preflight: RuleSpec,
    pub(crate) limiters: Vec<RuleSpec>,
}

impl Config {
    /// Reads the `floodweir:` block of a YAML text, with each `${NAME}` taken from the environment. `origin` names
    /// the text in errors.
    pub fn from_yaml(text: impl AsRef<[u8]>, origin: &str) -> Result<Self, Error> {
        Self::from_entries(yaml::entries(text.as_ref(), origin)?)
    }

    /// Reads the `floodweir:` block of a YAML file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let origin = path.as_ref().display().to_string();
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::new(&origin, "", format!("cannot read the rules: {error}")))?;
        Self::from_yaml(bytes, &origin)
    }

    /// Reads flat entries. Rules take the order of their first entries.
    pub fn from_entries(entries: impl IntoIterator<Item = Entry>) -> Result<Self, Error> {
        let root = Node::root(entries)?;
        let fields = root.fields(schema::TOP)?;
        let mut config = Self::read_settings(&fields)?;
        let sharing = config.redis.as_ref().map(|redis| redis.sharing).unwrap_or_default();
        let mut problems = Vec::new();
        for (field, specs) in [("rules", &mut config.rules), ("limiters", &mut config.limiters)] {
            let Some(node) = fields.get(field) else { continue };
            let named = node.named()?;
            if named.len() > MAX_RULES {
                return Err(node.error(format!("there may be at most {MAX_RULES} {field}")));
            }
            for (name, node) in named {
                match RuleSpec::read(name, node, field == "limiters", sharing) {
                    Ok(spec) => specs.push(spec),
                    Err(error) => problems.extend(error.0),
                }
            }
        }
        let inherited: Arc<[Test]> =
            config.unless.iter().filter(|test| test.part.is_verified()).cloned().collect();
        config.rules.iter_mut().for_each(|rule| rule.conditions.inherited = inherited.clone());
        let specs = || config.rules.iter().chain(&config.limiters);
        let patterns = specs().flat_map(|spec| {
            spec.matches
                .iter()
                .chain(&spec.exclude)
                .chain(spec.costs.iter().map(|(pattern, _)| pattern))
        });
        let segments: usize = patterns
            .chain(&config.exclude)
            .chain(&config.probes)
            .map(|pattern| pattern.path.matches('/').count())
            .sum();
        if segments > MAX_SEGMENTS
            || specs().flat_map(RuleSpec::tiers).flatten().count() > MAX_LIMITS
        {
            return Err(root.error(format!("all rules together may have at most {MAX_LIMITS} limits, and {MAX_SEGMENTS} segments of patterns")));
        }
        problems.truncate(MAX_PROBLEMS);
        if problems.is_empty() { Ok(config) } else { Err(Error(problems)) }
    }

    /// Whether `floodweir.enabled` is on. If not, everything passes.
    pub fn enabled(&self) -> bool {
        self.enabled
    }

    /// Whether `max-memory`, or some rule's `max-keys` or `on-full`, is not at its default.
    pub fn sets_bounds(&self) -> bool {
        let sets_bounds = |rule: &RuleSpec| {
            rule.max_keys != floodweir::DEFAULT_MAX_KEYS
                || rule.on_full == floodweir::OnFull::Refuse
        };
        self.max_memory != DEFAULT_MAX_MEMORY || self.rules.iter().any(sets_bounds)
    }

    /// The parts of a request that any key or test has.
    pub(crate) fn parts_read(&self) -> impl Iterator<Item = &Part> {
        self.rules
            .iter()
            .flat_map(RuleSpec::parts_read)
            .chain(self.unless.iter().map(|test| &test.part))
    }

    fn read_settings(fields: &Section) -> Result<Self, Error> {
        let default = |text: &str| text.parse::<Limit>().expect("a valid default");
        let kinds =
            [("x-ratelimit", (true, false)), ("ietf", (false, true)), ("none", (false, false))];
        let headers = fields.list("headers", |text| values::word(text, &kinds))?;
        let trusted = fields
            .written("trusted-proxies")
            .map(|node| node.list(Ranges::parse_one))
            .transpose()?;
        let refusal_log =
            fields.parse("refusal-log", |text| match values::word(text, values::BOOLEANS) {
                Ok(false) => Ok(None),
                _ => text.parse().map(Some),
            })?;
        let preflight = fields.get("preflight-limit").map(rule::read_limits).transpose()?;
        let state_file = fields.parse("state-file", |text| match text.starts_with('~') {
            true => Err("`~` is not expanded; write the whole path, or ${HOME}"),
            false => Ok(PathBuf::from(text)),
        })?;
        if let Some(interval) = fields.get("state-interval").filter(|_| state_file.is_none()) {
            return Err(interval.error("this needs a `state-file` to save to"));
        }
        let intervals = Duration::from_millis(100)..=Duration::from_secs(86_400);
        let jitter = Duration::ZERO..=Duration::from_secs(3600);
        Ok(Self {
            enabled: fields.word("enabled", values::BOOLEANS)?.unwrap_or(true),
            proxies: Proxies {
                trusted: trusted.map(Ranges::from_iter),
                header: fields
                    .parse("client-ip-header", header_name)?
                    .unwrap_or_else(|| "x-forwarded-for".into()),
                ipv6_prefix: fields
                    .parse("ipv6-prefix", |text| values::integer(text, 1..=128))?
                    .unwrap_or(64) as u8,
            },
            exclude: fields.list("exclude", Pattern::parse)?,
            probes: fields.list("probes", Pattern::parse)?,
            exempt: fields.list("exempt", Ranges::parse_clients)?.into_iter().collect(),
            unless: conditions::read_tests(fields, Clause::Unless, &[])?,
            max_memory: fields.parse("max-memory", values::size)?.unwrap_or(DEFAULT_MAX_MEMORY),
            legacy_headers: headers.is_empty() || headers.iter().any(|kind| kind.0),
            ietf_headers: headers.iter().any(|kind| kind.1),
            retry_jitter: fields
                .parse("retry-jitter", |text| values::duration(text, jitter.clone()))?
                .unwrap_or_default(),
            refusal_log: refusal_log.unwrap_or_else(|| Some(default("10/s burst 100"))),
            state_file,
            state_interval: fields
                .parse("state-interval", |text| values::duration(text, intervals.clone()))?
                .unwrap_or(Duration::from_secs(10)),
            redis: fields.get("redis").map(RedisSpec::read).transpose()?.flatten(),
            rules: Vec::new(),
            preflight: RuleSpec::preflight(preflight.unwrap_or_else(|| vec![default("100/s")])),
            limiters: Vec::new(),
        })
    }
}
