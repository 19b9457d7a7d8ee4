//! The summary as tables, which the terminal and the page both show.

use super::{number, percent};
use crate::replay::summary::Summary;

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

/// The totals, as a name, a count and a remark.
pub fn totals(summary: &Summary) -> Vec<(&'static str, String, String)> {
    let share = |count| percent(count, summary.requests);
    let mut totals = vec![
        ("Requests", number(summary.requests), String::new()),
        ("Allowed", number(summary.allowed), share(summary.allowed)),
        ("Blocked", number(summary.blocked), share(summary.blocked)),
    ];
    let rare = [
        ("Delayed", summary.delayed, "allowed after a wait"),
        ("Malformed", summary.malformed, "blocked for size or repeated values"),
        ("Skipped", summary.skipped, "unreadable lines"),
    ];
    totals.extend(
        rare.into_iter()
            .filter(|row| row.1 > 0)
            .map(|(name, count, remark)| (name, number(count), remark.into())),
    );
    totals
}

/// The tables that have rows.
pub fn tables(summary: &Summary) -> impl Iterator<Item = Table> {
    [by_rule(summary), clients(summary), limits(summary)]
        .into_iter()
        .filter(|table| !table.rows.is_empty())
}

fn by_rule(summary: &Summary) -> Table {
    let rows = summary.rules.iter().map(|rule| {
        vec![
            rule.name.clone(),
            rule.mode.into(),
            number(rule.matched),
            number(rule.refused),
            percent(rule.refused, rule.matched),
            number(rule.banned),
            number(rule.clients),
            number(rule.clients_refused),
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
            number(client.refused),
            percent(client.refused, client.requests),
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

fn limits(summary: &Summary) -> Table {
    let rows = summary.rules.iter().flat_map(|rule| {
        rule.limits.iter().map(|limit| {
            vec![
                limit.plan.as_ref().map_or(rule.name.clone(), |plan| {
                    format!("{}, plan {}", rule.name, super::printable(plan))
                }),
                limit.limit.clone(),
                limit.spares_99.clone(),
                limit.spares_99_9.clone(),
                limit.spares_all.clone(),
            ]
        })
    });
    Table {
        title: "Limits that would spare clients",
        note: "The lowest limit of the same kind that would never have refused that share of the rule's clients. \
               A bucket's rate and burst are raised or lowered together.",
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
