//! The summary as tables, which the terminal and the page both show.

use crate::output::{number, percent};
use crate::replay::bounds::Bounds;
use crate::replay::summary::{Count, LimitSummary, RuleSummary, Summary};

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}
use Align::{Left, Right};

pub struct Table {
    pub title: &'static str,
    /// How to read it, for the page.
    pub note: &'static str,
    pub columns: &'static [(&'static str, Align)],
    pub rows: Vec<Vec<String>>,
}

/// `low to high`, or one figure if both are written alike.
fn range<T: Clone>(bounds: &Bounds<T>, show: impl Fn(T) -> String) -> String {
    let Bounds { min, max } = bounds.clone().map(show);
    if min == max { min } else { format!("{min} to {max}") }
}

fn count(count: Count) -> String {
    range(&count.bounds, number)
}

fn share(count: Count, whole: u64) -> String {
    range(&count.bounds, |part| percent(part, whole))
}

/// Lists what applies, with counts if there are several.
fn list(items: impl Iterator<Item = (String, u64)>) -> String {
    let items: Vec<_> = items.filter(|(_, requests)| *requests > 0).collect();
    let show = |(text, requests): &(String, u64)| match items.len() {
        1 => text.clone(),
        _ => format!("{text} ({})", number(*requests)),
    };
    items.iter().map(show).collect::<Vec<_>>().join("; ")
}

/// How the logs were read, as a name and a text.
pub fn reading(summary: &Summary) -> Vec<(&'static str, String)> {
    let formats = summary.formats.iter().map(|format| {
        let inside = format.inside.iter().map(|wrapper| format!(", inside {wrapper}"));
        let zone = format.zone.iter().map(|zone| format!(", with times taken as {zone}"));
        (format.format.to_owned() + &inside.chain(zone).collect::<String>(), format.requests)
    });
    let from = &summary.client_address;
    let sources = [
        ("the peer", from.peer),
        ("the forwarding header, behind trusted proxies", from.forwarded),
        ("the last hop of X-Forwarded-For", from.last_hop),
        ("none", from.none),
    ];
    let sources = sources.into_iter().map(|(text, requests)| (text.into(), requests));
    let mut reading = vec![("Format", list(formats)), ("Client address", list(sources))];
    reading.extend(
        summary.context_path.iter().map(|path| ("Context path", crate::output::printable(path))),
    );
    if summary.whole_seconds > 0 {
        reading.push((
            "Times",
            "in whole seconds, so a figure that depends on the fraction is a range".into(),
        ));
    }
    reading
}

/// The totals, as a name, a count and a remark.
pub fn totals(summary: &Summary) -> Vec<(&'static str, String, String)> {
    let mut totals = vec![
        ("Requests", number(summary.requests), String::new()),
        ("Allowed", count(summary.allowed), share(summary.allowed, summary.requests)),
        ("Blocked", count(summary.blocked), share(summary.blocked, summary.requests)),
    ];
    let rare = [
        ("Delayed", count(summary.delayed), "allowed after a wait"),
        ("Malformed", number(summary.malformed), "blocked for size or repeated values"),
        ("Outside", number(summary.outside), "left out, as not under the context path"),
        ("Skipped", number(summary.skipped), "unreadable lines"),
    ];
    totals.extend(
        rare.into_iter()
            .filter(|row| row.1 != "0")
            .map(|(name, count, remark)| (name, count, remark.into())),
    );
    totals
}

/// The tables that have rows.
pub fn tables(summary: &Summary) -> impl Iterator<Item = Table> {
    [by_rule(summary), clients(summary), permits(summary), limits(summary)]
        .into_iter()
        .filter(|table| !table.rows.is_empty())
}

fn by_rule(summary: &Summary) -> Table {
    let rows = summary.rules.iter().map(|rule| {
        vec![
            rule.name.clone(),
            rule.mode.into(),
            number(rule.matched),
            count(rule.refused),
            share(rule.refused, rule.matched),
            count(rule.banned),
            number(rule.clients),
            count(rule.clients_refused),
        ]
    });
    Table {
        title: "By rule",
        note: "A blocked request counts under the rule that its response names. Soft and shadow rules block nothing, \
               and count what they would have refused. Banned is the part of the refusals that fell under a ban.",
        columns: &[
            ("Rule", Left),
            ("Mode", Left),
            ("Matched", Right),
            ("Refused", Right),
            ("Share", Right),
            ("Banned", Right),
            ("Clients", Right),
            ("Clients refused", Right),
        ],
        rows: rows.collect(),
    }
}

fn clients(summary: &Summary) -> Table {
    let rows = summary.clients.iter().map(|client| {
        vec![
            rule_name(&client.rule, client.mode),
            number(client.requests),
            count(client.refused),
            share(client.refused, client.requests),
            client.client.clone(),
        ]
    });
    Table {
        title: "Clients hit hardest",
        note: "A client is one key of one rule.",
        // The client comes last, where letters of any width leave the columns straight.
        columns: &[
            ("Rule", Left),
            ("Requests", Right),
            ("Refused", Right),
            ("Share", Right),
            ("Client", Left),
        ],
        rows: rows.collect(),
    }
}

/// A rule's name, with the plan whose limit this is.
fn owner(rule: &RuleSummary, limit: &LimitSummary) -> String {
    limit.plan.as_ref().map_or(rule.name.clone(), |plan| {
        format!("{}, plan {}", rule.name, crate::output::printable(plan))
    })
}

fn permits(summary: &Summary) -> Table {
    let rows = summary.rules.iter().flat_map(|rule| {
        rule.limits.iter().filter_map(|limit| {
            let enough =
                limit.advice.as_ref().map(|advice| range(&advice.spares_all.bounds, String::from));
            Some(vec![
                owner(rule, limit),
                limit.limit.clone(),
                number(limit.peak_permits?),
                number(rule.peak_permits?),
                enough.unwrap_or_else(|| "unknown".into()),
            ])
        })
    });
    Table {
        title: "Permits",
        note: "The most permits that were held at once, by one client and by all of the rule's together, and the lowest \
               limit under which nobody would have been refused or waited for one.",
        columns: &[
            ("Rule", Left),
            ("Limit", Left),
            ("Peak of a client", Right),
            ("Peak of the rule", Right),
            ("Refuses nobody", Left),
        ],
        rows: rows.collect(),
    }
}

fn limits(summary: &Summary) -> Table {
    let rows = summary.rules.iter().flat_map(|rule| {
        rule.limits.iter().filter_map(|limit| {
            let advice = limit.advice.as_ref()?;
            Some(vec![
                owner(rule, limit),
                limit.limit.clone(),
                range(&advice.spares_99.bounds, String::from),
                range(&advice.spares_99_9.bounds, String::from),
                range(&advice.spares_all.bounds, String::from),
            ])
        })
    });
    Table {
        title: "Limits that would spare clients",
        note: "The lowest limit of the same kind that would never have refused that share of the rule's clients. \
               A bucket's rate and burst are raised or lowered together. Where whole seconds leave a range, less than \
               its first limit is too little, and its second is enough, whenever in their seconds the requests came.",
        columns: &[
            ("Rule", Left),
            ("Limit", Left),
            ("Spares 99%", Left),
            ("Spares 99.9%", Left),
            ("Spares all", Left),
        ],
        rows: rows.collect(),
    }
}

/// A rule's name, with its mode unless it enforces.
pub fn rule_name(name: &str, mode: &str) -> String {
    if mode == "enforce" { name.into() } else { format!("{name} ({mode})") }
}
