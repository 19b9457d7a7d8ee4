//! Makes the summary from what the passes over the logs found.

use std::cmp::Reverse;

use anyhow::Result;
use floodweir::Algorithm;
use floodweir_rules::{Description, Mode, key_label};
use foldhash::HashMap;

use super::addresses::Doubts;
use super::answers::Answers;
use super::args::{Args, name};
use super::context::ContextPath;
use super::demand::Shape;
use super::hits::{PREFLIGHT, is_concurrent};
use super::pipeline::Outcome;
use super::summary::{
    Advice, ClientSummary, Count, FormatSummary, LimitSummary, RuleSummary, Suggestion, Summary,
};
use super::warnings::warnings;
use crate::log::format::JSON_LINES;
use crate::log::time;
use crate::{check, output};

/// Fails if the addresses in the logs are not those of the clients.
pub fn summarize(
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
        true => {
            arrivals.addresses.judge(report.usage.iter().all(|usage| usage.format == JSON_LINES))?
        }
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
    let rules: Vec<_> =
        (0..outcome.clients.rules.len()).map(|place| rule(place, description, outcome)).collect();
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
        rules_file: name(&args.rules),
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
            client: output::printable(&key_label(&client.key)),
            rule: rule.name.clone(),
            mode: rule.mode,
            requests,
            refused,
        }
    });
    summaries.collect()
}
