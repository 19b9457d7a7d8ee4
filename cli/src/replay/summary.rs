//! What a replay found. `--json` prints this, and the text and the page are made from it.

use std::cmp::Reverse;

use floodweir_rules::Rules;
use serde::Serialize;

use super::tally::{MAX_CLIENTS, RuleTally, Tally, Tier};
use crate::log::merge::Flaws;
use crate::log::time;
use crate::report::{count_of, number};

#[derive(Serialize)]
pub struct Summary {
    pub requests: u64,
    pub allowed: u64,
    pub blocked: u64,
    pub skipped: u64,
    pub delayed: u64,
    pub malformed: u64,
    pub late: u64,
    pub from: String,
    pub to: String,
    pub rules_file: String,
    pub logs: Vec<String>,
    pub rules: Vec<RuleSummary>,
    pub clients: Vec<ClientSummary>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct RuleSummary {
    pub name: String,
    pub mode: &'static str,
    pub matched: u64,
    pub refused: u64,
    pub banned: u64,
    pub clients: u64,
    pub clients_refused: u64,
    pub limits: Vec<LimitSummary>,
}

/// A limit, and the least that it could be for a share of its clients never to be refused.
#[derive(Serialize)]
pub struct LimitSummary {
    pub plan: Option<String>,
    pub limit: String,
    pub clients: u64,
    pub spares_99: String,
    pub spares_99_9: String,
    pub spares_all: String,
}

#[derive(Serialize)]
pub struct ClientSummary {
    pub client: String,
    pub rule: String,
    pub mode: &'static str,
    pub requests: u64,
    pub refused: u64,
}

impl Summary {
    pub fn new(
        rules_file: &str,
        logs: Vec<String>,
        rules: &Rules,
        tally: &Tally,
        flaws: &Flaws,
        top: usize,
    ) -> Summary {
        let (from, to) = tally.timeline.span.unwrap_or_default();
        Summary {
            requests: tally.allowed + tally.blocked,
            allowed: tally.allowed,
            blocked: tally.blocked,
            skipped: flaws.skipped.values().map(|skipped| skipped.lines).sum(),
            delayed: tally.delayed,
            malformed: tally.malformed,
            late: flaws.late,
            from: time::format(from),
            to: time::format(to),
            rules_file: rules_file.into(),
            logs,
            rules: tally.rules.iter().map(rule).collect(),
            clients: hardest_hit(tally, top),
            warnings: warnings(rules, tally, flaws),
        }
    }
}

fn rule(rule: &RuleTally) -> RuleSummary {
    let clients = || rule.tiers.iter().flat_map(|tier| &tier.clients);
    RuleSummary {
        name: rule.name.clone(),
        mode: rule.mode.as_str(),
        matched: rule.matched,
        refused: rule.refused,
        banned: rule.banned,
        clients: clients().count() as u64,
        clients_refused: clients().filter(|client| client.refused > 0).count() as u64,
        limits: rule
            .tiers
            .iter()
            .filter(|tier| !tier.clients.is_empty())
            .flat_map(limits)
            .collect(),
    }
}

fn limits(tier: &Tier) -> impl Iterator<Item = LimitSummary> {
    tier.shapes.iter().enumerate().map(|(index, shape)| {
        let demands = tier.demands.iter().skip(index).step_by(tier.shapes.len());
        let mut needs: Vec<_> = demands.map(|demand| demand.need(shape)).collect();
        let mut spares = |per_mille: usize| {
            let rank = (needs.len() * per_mille).div_ceil(1000) - 1;
            shape.spell(*needs.select_nth_unstable(rank).1)
        };
        LimitSummary {
            plan: tier.plan.clone(),
            limit: shape.limit().to_string(),
            clients: tier.clients.len() as u64,
            spares_99: spares(990),
            spares_99_9: spares(999),
            spares_all: spares(1000),
        }
    })
}

fn hardest_hit(tally: &Tally, top: usize) -> Vec<ClientSummary> {
    let mut refused = Vec::new();
    for rule in &tally.rules {
        let clients = rule.tiers.iter().flat_map(|tier| &tier.clients);
        refused.extend(clients.filter(|client| client.refused > 0).map(|client| (rule, client)));
    }
    // The sort is stable, so ties stay in the order of the rules and then of first requests.
    refused.sort_by_key(|(_, client)| Reverse(client.refused));
    let summaries = refused.into_iter().take(top).map(|(rule, client)| ClientSummary {
        client: client.name.as_deref().unwrap_or_default().into(),
        rule: rule.name.clone(),
        mode: rule.mode.as_str(),
        requests: client.requests,
        refused: client.refused,
    });
    summaries.collect()
}

/// Everything that makes the figures less than the whole truth.
fn warnings(rules: &Rules, tally: &Tally, flaws: &Flaws) -> Vec<String> {
    let skipped = flaws.skipped.iter().map(|(reason, skipped)| {
        format!("skipped {}, first at {}: {reason}", count_of(skipped.lines, "line"), skipped.first)
    });
    let mut warnings: Vec<_> = skipped.collect();
    let mut warn = |requests: u64, text: &str| {
        if requests > 0 {
            warnings.push(format!("{} {text}", count_of(requests, "request")));
        }
    };
    warn(
        flaws.late,
        "came too far out of order and got a later time, which can overstate refusals; \
         name each log instead of joining them, or raise --disorder",
    );
    warn(tally.without_peer, "had no `peer`; rules keyed by address count all such as one client");
    let description = rules.describe();
    let mut routes =
        description.rules.iter().flat_map(|rule| &rule.matches).chain(&description.exclude);
    if routes.any(|route| route != "/**") {
        warn(tally.without_route, "had no `method` or no `path`, which were taken to be GET and /");
    }
    if tally.rules.iter().any(|rule| rule.matched > 0 && !rule.count_status.is_empty()) {
        warn(tally.without_status, "had no status; `count-status` took it to be 200");
    }
    if tally.followed >= MAX_CLIENTS {
        warnings.push(format!(
            "the figures about clients cover only the first {}",
            number(MAX_CLIENTS as u64)
        ));
    }
    for policy in rules.metrics().policies.iter().filter(|policy| policy.evicted > 0) {
        let (name, keys) = (&policy.policy, count_of(policy.evicted, "key"));
        warnings.push(format!("rule {name} was full and forgot {keys}, as a server would; raise `max-keys` or `max-memory`"));
    }
    let needs = rules.needs();
    if needs.cpu || needs.queue || needs.in_flight {
        warnings.push("a log does not show load, so adaptive rules kept their whole limits".into());
    }
    warnings
}
