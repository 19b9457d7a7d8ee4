//! What a replay found. `--json` prints this, and the text and the page are made from it.

use std::cmp::Reverse;

use anyhow::Result;
use floodweir::Algorithm;
use floodweir_rules::{Description, Mode, key_label};
use foldhash::HashMap;
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use super::Args;
use super::addresses::{Doubts, Sources};
use super::answers::Answers;
use super::bounds::Bounds;
use super::context::ContextPath;
use super::demand::{Need, Shape};
use super::hits::{PREFLIGHT, is_concurrent};
use super::pipeline::Outcome;
use super::warnings::warnings;
use crate::log::format::JSON_LINES;
use crate::log::time;
use crate::{check, report};

#[derive(Serialize)]
pub struct Summary {
    pub requests: u64,
    #[serde(flatten)]
    pub allowed: Count,
    #[serde(flatten)]
    pub blocked: Count,
    pub skipped: u64,
    #[serde(flatten)]
    pub delayed: Count,
    pub malformed: u64,
    pub late: u64,
    pub outside: u64,
    pub whole_seconds: u64,
    pub from: String,
    pub to: String,
    pub rules_file: String,
    pub logs: Vec<String>,
    pub formats: Vec<FormatSummary>,
    pub client_address: Sources,
    pub context_path: Option<String>,
    pub rules: Vec<RuleSummary>,
    pub clients: Vec<ClientSummary>,
    pub warnings: Vec<String>,
}

/// A count at the logged times, and its bounds over all timings. In JSON it is `NAME`, with `NAME_min` and
/// `NAME_max` if those differ.
#[derive(Clone, Copy)]
pub struct Count {
    name: &'static str,
    pub logged: u64,
    pub bounds: Bounds<u64>,
}

impl Count {
    fn new(name: &'static str, answers: &[Answers], count: impl Fn(&Answers) -> u64) -> Count {
        Count { name, logged: count(&answers[0]), bounds: Bounds::of(answers.iter().map(&count)) }
    }
}

impl Serialize for Count {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(self.name, &self.logged)?;
        serialize_bounds(&mut map, self.name, &self.bounds)?;
        map.end()
    }
}

#[derive(Serialize)]
pub struct FormatSummary {
    pub format: &'static str,
    pub inside: Vec<&'static str>,
    pub requests: u64,
    /// The zone that its times were taken to be in, if they have none.
    pub zone: Option<String>,
}

#[derive(Serialize)]
pub struct RuleSummary {
    pub name: String,
    pub mode: &'static str,
    pub matched: u64,
    #[serde(flatten)]
    pub refused: Count,
    #[serde(flatten)]
    pub banned: Count,
    pub clients: u64,
    #[serde(flatten)]
    pub clients_refused: Count,
    /// The most permits that all its clients held at once, if it has `concurrent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_permits: Option<u64>,
    pub limits: Vec<LimitSummary>,
}

/// A limit, and the least that it could be for a share of its clients never to be refused.
#[derive(Serialize)]
pub struct LimitSummary {
    pub plan: Option<String>,
    pub limit: String,
    pub clients: u64,
    /// For `concurrent`, the most permits that one client held at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_permits: Option<u64>,
    /// Left out where the log cannot tell.
    #[serde(flatten)]
    pub advice: Option<Advice>,
}

#[derive(Serialize)]
pub struct Advice {
    #[serde(flatten)]
    pub spares_99: Suggestion,
    #[serde(flatten)]
    pub spares_99_9: Suggestion,
    #[serde(flatten)]
    pub spares_all: Suggestion,
}

/// A limit that spares some clients. In JSON it is as a [`Count`], but `NAME` is null if the bounds are far apart.
pub struct Suggestion {
    name: &'static str,
    pub bounds: Bounds<String>,
    is_close: bool,
    /// Whether the upper bound is twice the lower, or more.
    pub is_wide: bool,
}

impl Suggestion {
    fn new(name: &'static str, shape: &Shape, need: Bounds<Need>) -> Suggestion {
        let is_close = |min: u64, max: u64| max.saturating_sub(min) <= (min / 10).max(1);
        let is_close = is_close(need.min.amount, need.max.amount)
            && is_close(need.min.capacity, need.max.capacity);
        Suggestion {
            name,
            bounds: need.map(|need| shape.spell(need)),
            is_close,
            is_wide: need.max.capacity >= 2 * need.min.capacity && !is_close,
        }
    }
}

impl Serialize for Suggestion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(self.name, &self.is_close.then_some(&self.bounds.max))?;
        serialize_bounds(&mut map, self.name, &self.bounds)?;
        map.end()
    }
}

fn serialize_bounds<M: SerializeMap, T: Serialize + PartialEq>(
    map: &mut M,
    name: &str,
    Bounds { min, max }: &Bounds<T>,
) -> Result<(), M::Error> {
    if min != max {
        map.serialize_entry(&format!("{name}_min"), min)?;
        map.serialize_entry(&format!("{name}_max"), max)?;
    }
    Ok(())
}

#[derive(Serialize)]
pub struct ClientSummary {
    pub client: String,
    pub rule: String,
    pub mode: &'static str,
    pub requests: u64,
    #[serde(flatten)]
    pub refused: Count,
}

impl Summary {
    /// Fails if the addresses in the logs are not those of the clients.
    pub(super) fn new(
        args: &Args,
        logs: Vec<String>,
        description: &Description,
        context: &ContextPath,
        outcome: &Outcome,
    ) -> Result<Summary> {
        let Outcome { report, arrivals, answers, .. } = outcome;
        let doubts = match !args.trust_addresses
            && arrivals.rules.iter().any(|rule| arrivals.is_in_doubt(rule))
        {
            true => arrivals
                .addresses
                .judge(report.usage.iter().all(|usage| usage.format == JSON_LINES))?,
            false => Doubts::default(),
        };
        let logged = &answers[0];
        let requests = arrivals.requests;

        let (from, to) = arrivals.timeline.span.unwrap_or_default();
        let zone = args.zone.as_ref().map_or("UTC".into(), |zone| {
            time::timestamp(from).to_zoned_datetime(zone.clone()).strftime("%:Q").to_string()
        });
        let formats = report.usage.iter().map(|usage| FormatSummary {
            format: usage.format,
            inside: usage.wrappers.clone(),
            requests: usage.requests,
            zone: usage.has_local_times.then(|| zone.clone()),
        });
        let rules: Vec<_> = (0..outcome.clients.rules.len())
            .map(|place| rule(place, description, outcome))
            .collect();
        let mut summary = Summary {
            requests,
            allowed: Count::new("allowed", answers, |answers| requests - answers.blocked),
            blocked: Count::new("blocked", answers, |answers| answers.blocked),
            skipped: report.skipped.values().map(|skipped| skipped.lines).sum(),
            delayed: Count::new("delayed", answers, |answers| answers.delayed),
            malformed: logged.malformed,
            late: report.late,
            outside: outcome.outside,
            whole_seconds: arrivals.in_whole_seconds,
            from: time::format(from),
            to: time::format(to),
            rules_file: super::name(&args.rules),
            logs,
            formats: formats.collect(),
            client_address: arrivals.addresses.sources.clone(),
            context_path: Some(context.path.clone()).filter(|path| !path.is_empty()),
            clients: hardest_hit(outcome, &rules, args.top),
            rules,
            warnings: doubts.warnings,
        };
        summary.warnings.extend(warnings(args, description, outcome, &summary));
        // A limit for all the clients of a proxy together would let any one of them through.
        for (rule, met) in summary.rules.iter_mut().zip(&arrivals.rules) {
            if doubts.are_merged && arrivals.is_in_doubt(met) {
                rule.limits.clear();
            }
        }
        Ok(summary)
    }
}

fn rule(place: usize, description: &Description, outcome: &Outcome) -> RuleSummary {
    let (name, mode) = description
        .rules
        .get(place)
        .map_or((PREFLIGHT, Mode::Enforce), |rule| (&rule.name, rule.mode));
    let (tiers, arrivals, answers) =
        (&outcome.clients.rules[place], &outcome.arrivals.rules[place], &outcome.answers);
    RuleSummary {
        name: name.into(),
        mode: mode.as_str(),
        matched: arrivals.matched,
        refused: Count::new("refused", answers, |answers| answers.rules[place].refused),
        banned: Count::new("banned", answers, |answers| answers.rules[place].banned),
        clients: tiers.iter().map(|tier| tier.clients.len() as u64).sum(),
        clients_refused: Count::new("clients_refused", answers, |answers| {
            answers.rules[place].clients_refused
        }),
        peak_permits: (arrivals.with_permits > 0)
            .then(|| answers[0].peaks.of_rules.get(&(place as u16)).copied().unwrap_or(0)),
        limits: limits(place, description, outcome),
    }
}

fn limits(rule: usize, description: &Description, outcome: &Outcome) -> Vec<LimitSummary> {
    let logged = &outcome.answers[0];
    let has_advice = |shape: &Shape| match shape.limit().algorithm() {
        Algorithm::Calendar => !description.rules.get(rule).is_some_and(check::has_anchor),
        Algorithm::Concurrent => {
            !outcome.arrivals.rules[rule].lacks_durations() && !logged.slept_with_permits
        }
        _ => true,
    };
    let mut limits = Vec::new();
    let tiers = outcome.clients.rules[rule].iter().enumerate();
    for (place, tier) in tiers.filter(|(_, tier)| !tier.clients.is_empty()) {
        let peak = logged.peaks.of_clients.get(&(rule as u16, place as u16)).copied().unwrap_or(0);
        limits.extend(tier.needs.iter().map(|needs| {
            let shape = &needs.shape;
            let [most, nearly_all, all] = needs.to_spare([990, 999, 1000]);
            LimitSummary {
                plan: tier.plan.clone(),
                limit: shape.limit().to_string(),
                clients: tier.clients.len() as u64,
                peak_permits: is_concurrent(&shape.limit()).then_some(peak),
                advice: has_advice(shape).then(|| Advice {
                    spares_99: Suggestion::new("spares_99", shape, most),
                    spares_99_9: Suggestion::new("spares_99_9", shape, nearly_all),
                    spares_all: Suggestion::new("spares_all", shape, all),
                }),
            }
        }));
    }
    limits
}

fn hardest_hit(outcome: &Outcome, rules: &[RuleSummary], top: usize) -> Vec<ClientSummary> {
    let ever: HashMap<_, _> = outcome.answers.iter().flat_map(|answers| &answers.refused).collect();
    let followed = ever.into_iter().filter_map(|(digest, client)| {
        let tier = &outcome.clients.rules[usize::from(client.rule)][usize::from(client.tier)];
        let count =
            |answers: &Answers| answers.refused.get(digest).map_or(0, |client| client.refused);
        let place = tier.find(*digest)?;
        Some((
            Count::new("refused", &outcome.answers, count),
            client,
            place,
            tier.clients[place].requests,
        ))
    });
    let mut refused: Vec<_> = followed.collect();
    // Ties go by the order of the rules, and then of first requests.
    refused.sort_unstable_by_key(|&(count, client, place, _)| {
        (Reverse((count.bounds.min, count.bounds.max)), client.rule, client.tier, place)
    });
    let summaries = refused.into_iter().take(top).map(|(refused, client, _, requests)| {
        let rule = &rules[usize::from(client.rule)];
        ClientSummary {
            client: report::printable(&key_label(&client.key)),
            rule: rule.name.clone(),
            mode: rule.mode,
            requests,
            refused,
        }
    });
    summaries.collect()
}
