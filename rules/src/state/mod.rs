//! What the rules remember, and how it is carried over a reload.

mod adaptive;
mod connection;
mod own;
mod plan;
mod rule;
mod runtime;
mod warnings;

use std::sync::Arc;

use floodweir::Limiter;
use floodweir::backend::{Backend, Saved};
use foldhash::HashMap;

pub use self::adaptive::Signals;
pub(crate) use self::connection::Connection;
pub use self::connection::RedisMetrics;
pub(crate) use self::plan::RulePlan;
pub(crate) use self::rule::Rule;
pub(crate) use self::runtime::{MASK_PART, Runtime};
use crate::address::Ranges;
use crate::router::Router;
use crate::{Config, Error, Mode, Options};

/// One version of the rules. It never changes; a reload makes the next, on the same keyspaces.
pub(crate) struct RuleSet {
    pub config: Config,
    pub router: Router,
    /// The rules, then `preflight`, then the named limiters.
    pub rules: Vec<Rule>,
    pub limiters: HashMap<String, u32>,
    /// Whether any rule refuses.
    pub enforces: bool,
    /// Whether any request may take the short way.
    pub admits: bool,
    pub connection: Arc<Connection>,
    pub runtime: Arc<Runtime>,
    pub generation: u64,
    record_limiter: Option<Limiter>,
}

impl RuleSet {
    pub fn new(
        mut config: Config,
        options: &Options,
        runtime: Arc<Runtime>,
        (old, saved): (Option<&RuleSet>, Option<&Saved>),
    ) -> Result<Self, Error> {
        if options.trust_private_proxies {
            config.proxies.trusted.get_or_insert_with(Ranges::private);
        }
        let redis = config.redis.as_ref().filter(|_| config.enabled && !options.ignore_redis);
        let connection =
            Connection::open(redis, options, &runtime, old.map(|old| &old.connection))?;

        let previous: HashMap<_, _> =
            old.iter().flat_map(|old| &old.rules).map(|rule| (&rule.id, rule)).collect();
        let specs =
            config.rules.iter().map(|spec| ("rule", spec)).chain([("built-in", &config.preflight)]);
        let rules = specs.chain(config.limiters.iter().map(|spec| ("limiter", spec))).map(
            |(kind, spec)| {
                let id = format!("{kind}/{}", spec.name);
                let old = previous.get(&id).copied();
                Rule::new(id, spec, (&runtime, &connection), (old, saved))
                    .map_err(|error| Error::new("", &spec.name, error))
            },
        );
        let rules = rules.collect::<Result<Vec<_>, _>>()?;
        let record_limiter = config
            .refusal_log
            .map(|limit| Limiter::builder(limit).clock(runtime.clock.clone()).build());
        let record_limiter = record_limiter
            .transpose()
            .map_err(|error| Error::new("", "floodweir.refusal-log", error))?;

        // Nothing can fail from here on, so the state that the old rules still use may change.
        runtime.budget.set_limit(config.max_memory);
        rules.iter().for_each(|rule| rule.take_effect(previous.get(&rule.id).copied()));
        Ok(Self {
            router: Router::new(&config),
            limiters: config
                .limiters
                .iter()
                .map(|spec| spec.name.clone())
                .zip(config.rules.len() as u32 + 1..)
                .collect(),
            enforces: config.rules.iter().any(|rule| rule.mode == Mode::Enforce),
            admits: !config.ietf_headers
                && rules[..config.rules.len()].iter().any(|rule| rule.admits),
            generation: old.map_or(0, |old| old.generation + 1),
            rules,
            record_limiter,
            connection,
            runtime,
            config,
        })
    }

    #[inline]
    pub fn backend(&self) -> &dyn Backend {
        &*self.connection.backend
    }

    /// If a refusal may be recorded now, how many went unrecorded before it.
    pub fn admit_record(&self) -> Option<u64> {
        self.runtime.note_record(self.record_limiter.as_ref()?.check([]).is_allowed())
    }
}
