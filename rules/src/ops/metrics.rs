//! Counts and gauges, as data and as Prometheus text.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;

use floodweir::backend::{Answers, Backend, Charge, Check, Local};

use crate::buffer::Bytes;
use crate::key::Part;
use crate::state::Rule;
use crate::{RedisMetrics, Rules};

/// This node's figures. Counts survive a reload.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Metrics {
    /// Whole requests that passed, whether or not they matched a rule.
    pub requests_allowed: u64,
    /// Whole requests that were refused.
    pub requests_blocked: u64,
    /// Requests and calls that wait for their reservation or for a permit.
    pub waiting: u64,
    /// What counts against `max-memory`.
    pub memory_bytes: u64,
    /// Saves of the state file that failed, if there is one.
    pub state_file_errors: Option<u64>,
    /// Counts by rule and pattern.
    pub endpoints: Vec<EndpointMetrics>,
    /// Figures by rule.
    pub policies: Vec<PolicyMetrics>,
    /// Figures of Redis, if it is in use.
    pub redis: Option<RedisMetrics>,
}

/// The counts of one pattern of one rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct EndpointMetrics {
    /// The rule or limiter. A limiter that has a rule's name is `limiters.NAME`.
    pub policy: String,
    /// The pattern; empty for a limiter.
    pub endpoint: String,
    /// Requests that matched the rule and passed.
    pub allowed: u64,
    /// Refusals that were reported under it.
    pub blocked: u64,
    /// What it would have refused while soft.
    pub soft: u64,
    /// What it would have refused while in shadow.
    pub shadow: u64,
}

/// The figures of one rule or limiter.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PolicyMetrics {
    /// Its name, as in [`EndpointMetrics::policy`].
    pub policy: String,
    /// Keys held, once for each limit.
    pub keys: u64,
    /// Their memory.
    pub bytes: u64,
    /// Keys dropped from a full table.
    pub evicted: u64,
    /// Bans imposed.
    pub bans: u64,
    /// The part of its limits that an adaptive rule allows; otherwise 1.
    pub scale: f64,
    /// What a global rule would let through now, as this node last knew.
    pub available: Option<u64>,
    /// The permits that calls on this node hold, if it has a `concurrent` limit.
    pub permits: Option<u64>,
}

/// One series and its value.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Sample {
    /// The name in Prometheus.
    pub name: &'static str,
    /// What it measures.
    pub help: &'static str,
    /// Whether it only grows. If not, it is a gauge.
    pub counter: bool,
    /// Label names and values.
    pub labels: Vec<(&'static str, String)>,
    /// The value.
    pub value: f64,
}

impl Metrics {
    /// Every series, with those of one name together. All integrations export these.
    #[rustfmt::skip]
    pub fn samples(&self) -> Vec<Sample> {
        let mut samples = Vec::new();
        let mut add = |name: &'static str, labels: &[(&'static str, &str)], value: f64, help| {
            let labels = labels.iter().map(|&(name, value)| (name, value.into())).collect();
            samples.push(Sample { name, help, counter: name.ends_with("_total"), labels, value });
        };
        for (outcome, count) in [("allowed", self.requests_allowed), ("blocked", self.requests_blocked)] {
            add("rate_limit_requests_total", &[("outcome", outcome)], count as f64, "Whole requests, by outcome.");
        }
        add("rate_limit_waiting", &[], self.waiting as f64, "Callers that wait for quota or for a permit.");
        add("rate_limit_memory_bytes", &[], self.memory_bytes as f64, "Native memory that holds keys.");
        if let Some(errors) = self.state_file_errors {
            add("rate_limit_state_file_errors_total", &[], errors as f64, "Saves of the state file that failed.");
        }
        for counts in &self.endpoints {
            let labels = [("policy", &*counts.policy), ("endpoint", &*counts.endpoint)];
            add("rate_limit_allowed_total", &labels, counts.allowed as f64, "Requests that matched the policy and passed.");
            add("rate_limit_blocked_total", &labels, counts.blocked as f64, "Requests that the policy refused.");
            for (mode, count) in [("soft", counts.soft), ("shadow", counts.shadow)] {
                let labels = [labels[0], labels[1], ("mode", mode)];
                add("rate_limit_would_block_total", &labels, count as f64, "Requests that enforcing would have refused.");
            }
        }
        for policy in &self.policies {
            let labels = [("policy", &*policy.policy)];
            add("rate_limit_keys", &labels, policy.keys as f64, "Keys held on this node.");
            add("rate_limit_evicted_total", &labels, policy.evicted as f64, "Keys dropped from a full table.");
            add("rate_limit_bans_total", &labels, policy.bans as f64, "Bans imposed.");
            add("rate_limit_scale", &labels, policy.scale, "The part of its limits that the policy allows under load.");
            if let Some(permits) = policy.permits {
                add("rate_limit_permits", &labels, permits as f64, "Permits that calls on this node hold.");
            }
            if let Some(available) = policy.available {
                add("rate_limit_available", &labels, available as f64, "What a global policy would let through now.");
            }
        }
        if let Some(redis) = &self.redis {
            add("rate_limit_redis_up", &[], redis.up.into(), "Whether Redis is deciding.");
            add("rate_limit_redis_breaker_open", &[], redis.breaker_open.into(), "Whether calls pass Redis by.");
            add("rate_limit_redis_nodes", &[], redis.nodes as f64, "Live nodes last seen.");
            add("rate_limit_redis_calls_total", &[], redis.calls as f64, "Calls sent to Redis.");
            add("rate_limit_redis_errors_total", &[], redis.errors as f64, "Calls that failed or timed out.");
            add("rate_limit_redis_degraded_total", &[], redis.degraded as f64, "Calls decided without Redis.");
            add("rate_limit_redis_leased_total", &[], redis.leased as f64, "Charges paid from a lease.");
            for (quantile, time) in [("0.5", redis.p50), ("0.95", redis.p95), ("0.99", redis.p99)] {
                add("rate_limit_redis_latency_seconds", &[("quantile", quantile)], time.as_secs_f64(), "Recent latency of Redis.");
            }
        }
        samples.sort_by_key(|sample| sample.name);
        samples
    }
}

fn policy_metrics(name: &str, rule: &Rule) -> PolicyMetrics {
    let (stats, mut key, mut answers) = (rule.keyspace.stats(), Bytes::default(), Answers::new());
    if rule.spec.is_global() {
        Part::Global.write(&[], &mut key);
        Local.decide(
            &[Charge::new(&rule.plans[0][0].rates, &key, Check::new(0).peek())],
            &mut answers,
        );
    }
    PolicyMetrics {
        policy: name.into(),
        keys: stats.keys,
        bytes: stats.bytes + rule.other_bytes(),
        permits: rule.has_permits().then(|| rule.counts.permits.load(Relaxed)),
        evicted: stats.evicted,
        bans: rule.counts.bans.load(Relaxed),
        scale: rule.scale(),
        available: answers.iter().map(|answer| answer.decision.remaining()).min(),
    }
}

impl Rules {
    /// This node's figures. It never waits for Redis.
    pub fn metrics(&self) -> Metrics {
        let set = self.current();
        set.runtime.budget.reclaim();
        let (mut endpoints, mut policies, mut names) = (Vec::new(), Vec::new(), BTreeMap::new());
        for rule in &set.rules {
            let name = match (names.insert(&rule.spec.name, ()), rule.spec.is_limiter) {
                (None, _) => rule.spec.name.clone(),
                (_, true) => format!("limiters.{}", rule.spec.name),
                (_, false) => "preflight.limit".into(),
            };
            let distinct: BTreeMap<_, _> =
                rule.endpoints.iter().map(|endpoint| (&endpoint.label, endpoint)).collect();
            endpoints.extend(distinct.into_values().map(|endpoint| EndpointMetrics {
                policy: name.clone(),
                endpoint: endpoint.label.clone(),
                allowed: endpoint.allowed.get(),
                blocked: endpoint.blocked.get(),
                soft: endpoint.soft.load(Relaxed),
                shadow: endpoint.shadow.load(Relaxed),
            }));
            policies.push(policy_metrics(&name, rule));
        }
        Metrics {
            requests_allowed: set.runtime.allowed.get(),
            requests_blocked: set.runtime.blocked.get(),
            waiting: set.runtime.sleepers(),
            memory_bytes: set.runtime.budget.used() as u64,
            state_file_errors: set
                .config
                .state_file
                .as_ref()
                .map(|_| set.runtime.state_errors.load(Relaxed)),
            endpoints,
            policies,
            redis: set.connection.metrics(),
        }
    }

    /// The metrics in Prometheus's text format.
    pub fn prometheus(&self) -> String {
        let mut text = String::new();
        for family in self.metrics().samples().chunk_by(|a, b| a.name == b.name) {
            let Sample { name, help, counter, .. } = family[0];
            let _ = writeln!(
                text,
                "# HELP {name} {help}\n# TYPE {name} {}",
                if counter { "counter" } else { "gauge" }
            );
            for Sample { labels, value, .. } in family {
                // A pattern has no backslash or line break.
                let labels: Vec<_> = labels
                    .iter()
                    .map(|(label, value)| format!("{label}=\"{}\"", value.replace('"', "\\\"")))
                    .collect();
                let _ = match labels.is_empty() {
                    true => writeln!(text, "{name} {value}"),
                    false => writeln!(text, "{name}{{{}}} {value}", labels.join(",")),
                };
            }
        }
        text
    }
}
