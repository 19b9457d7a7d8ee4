//! Everything that makes a replay's figures less than the whole truth.

use floodweir_rules::Description;

use super::args::Args;
use super::clients::MAX_CLIENTS;
use super::pipeline::Outcome;
use super::summary::{Count, RuleSummary, Summary};
use crate::output::{count_of, number, percent};

pub fn warnings(
    args: &Args,
    description: &Description,
    outcome: &Outcome,
    summary: &Summary,
) -> Vec<String> {
    let mut warnings = of_lines(args, outcome);
    warnings.extend(of_requests(args, description, outcome, summary));
    warnings.extend(outcome.arrivals.untested.warnings());
    warnings.extend(of_rules(description, outcome, summary));
    warnings
}

fn of_lines(args: &Args, outcome: &Outcome) -> Vec<String> {
    let skipped = outcome.report.skipped.values();
    let mut warnings: Vec<_> = skipped
        .map(|skipped| {
            format!("skipped {}, first at {}", count_of(skipped.lines, "line"), skipped.first)
        })
        .collect();
    let has = |local| outcome.report.usage.iter().any(|usage| usage.has_local_times == local);
    if args.zone.is_some() && !has(true) {
        warnings
            .push("--zone changed nothing, since every time in the logs has its own zone".into());
    }
    if args.zone.is_none() && has(true) && has(false) {
        warnings.push("some times have no zone and were merged with the others as UTC; if they are local, pass --zone".into());
    }
    warnings
}

fn of_requests(
    args: &Args,
    description: &Description,
    outcome: &Outcome,
    summary: &Summary,
) -> Vec<String> {
    let arrivals = &outcome.arrivals;
    let mut routes =
        description.rules.iter().flat_map(|rule| &rule.matches).chain(&description.exclude);
    let mut rules = description.rules.iter().zip(&arrivals.rules);
    // The summary shows every range. A wide one is worth a warning too.
    let is_wide = |count: Count, of: u64| (count.bounds.max - count.bounds.min) * 20 > of;
    let is_open = is_wide(summary.delayed, summary.requests)
        || summary.rules.iter().any(|rule| is_wide(rule.refused, rule.matched));
    // Without the trials, the limits that clients need are the only sign.
    let is_sensitive = |rule: &RuleSummary| {
        rule.limits.iter().flat_map(|limit| &limit.advice).any(|advice| advice.spares_all.is_wide)
    };
    let may_be_open = summary
        .rules
        .iter()
        .any(|rule| rule.refused.logged + summary.delayed.logged > 0 && is_sensitive(rule));
    let timing = format!(
        "had a time in whole seconds, and the result depends on when in the second they came; with all at its start, as in \
         --each and the plots, {} blocked; log milliseconds for one answer",
        match summary.blocked.logged {
            1 => "1 is".into(),
            blocked => format!("{} ({}) are", number(blocked), percent(blocked, summary.requests)),
        }
    );
    let all = [
        (
            summary.late,
            true,
            "came too far out of order and got a later time, which can overstate refusals; \
             name each log instead of joining them, or raise --disorder",
        ),
        (
            arrivals.without_route,
            routes.any(|route| route != "/**"),
            "had no `method` or no `path`, which were taken to be GET and /",
        ),
        (
            arrivals.without_status,
            rules.any(|(rule, arrivals)| arrivals.matched > 0 && !rule.count_status.is_empty()),
            "had no status; `count-status` took it to be 200",
        ),
        (
            arrivals.unverified_users,
            description.rules.iter().flat_map(|rule| &rule.key).any(|key| key.contains("user")),
            "had a user name but no status to show that the server accepted it, so the name was left out; log the status or \
             name it with `--field status=FIELD`, or pass `--field user=FIELD` if the names are verified",
        ),
        (
            arrivals.bare_options,
            arrivals.bare_options * 100 >= summary.requests,
            "had the method OPTIONS and no logged `Origin`, and so matched the rules that CORS preflights do not match",
        ),
        (summary.whole_seconds, is_open, &timing),
        (
            summary.whole_seconds,
            !args.has_summary() && may_be_open,
            "had a time in whole seconds, and came at its start here; the summary shows how much depends on that",
        ),
    ];
    let notable = all.into_iter().filter(|&(requests, matters, _)| requests > 0 && matters);
    notable.map(|(requests, _, text)| format!("{} {text}", count_of(requests, "request"))).collect()
}

fn of_rules(description: &Description, outcome: &Outcome, summary: &Summary) -> Vec<String> {
    let mut warnings = Vec::new();
    for (rule, arrivals) in description.rules.iter().zip(&outcome.arrivals.rules) {
        let (name, key, patterns) = (&rule.name, rule.key.join(", "), rule.matches.join(", "));
        let has = |name| rule.settings.iter().any(|(setting, _)| setting == name);
        if arrivals.matched == 0 {
            let cause = match (has("on-missing"), &summary.context_path) {
                _ if has("when") || has("unless") => " that meets its conditions".into(),
                (true, _) => format!(" that has its key ({key})"),
                (_, None) if patterns != "/**" => "; if the log's paths have a prefix that the patterns leave out, pass --context-path".into(),
                _ => String::new(),
            };
            warnings.push(format!("rule {name} ({patterns}) matched no request{cause}"));
        } else if arrivals.lacks_key {
            warnings.push(format!("rule {name} is keyed by {key}, which no request in the log has, so its figures are by address; name the field with --field"));
        }
        if arrivals.lacks_durations() {
            warnings.push(format!("rule {name} has `concurrent`, but no request of it has a duration, so each released its permits at once; log the request time, or name its field with --field"));
        } else if arrivals.with_permits_in_whole_seconds > 0 {
            warnings.push(format!("rule {name} has `concurrent`, and requests with a time in whole seconds overlap here more or less than they did; log milliseconds for exact figures"));
        }
    }
    if outcome.clients.followed >= MAX_CLIENTS {
        warnings.push(format!(
            "the figures about clients cover only the first {}",
            number(MAX_CLIENTS as u64)
        ));
    }
    for (name, keys) in &outcome.answers[0].evicted {
        let keys = count_of(*keys, "key");
        warnings.push(format!("rule {name} was full and forgot {keys}, as a server would; raise `max-keys` or `max-memory`"));
    }
    if outcome.needs.cpu || outcome.needs.queue || outcome.needs.in_flight {
        warnings.push("a log does not show load, so adaptive rules kept their whole limits".into());
    }
    warnings
}
