//! The summary as one page, with no script and nothing to fetch. `maud` escapes all that goes into it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::plot::{self, Series};
use super::tables::{self, Align, Table};
use crate::output::count_of;
use crate::replay::summary::Summary;
use crate::replay::timeline::Timeline;

/// Marks a page as one that a later replay may replace.
const GENERATOR: &str = r#"<meta name="generator" content="floodweir replay">"#;

/// Fails before a long replay does, and keeps `--html access.log` from destroying the log.
pub fn check_place(page: &Path) -> Result<()> {
    let shown = page.display();
    if page.is_dir()
        || page.parent().is_some_and(|folder| folder != Path::new("") && !folder.is_dir())
    {
        bail!("cannot write {shown}: --html takes the name of a file in a folder that exists");
    }
    if page.is_file() {
        let mut start = Vec::new();
        File::open(page)
            .and_then(|file| file.take(256).read_to_end(&mut start))
            .with_context(|| format!("cannot tell whether replay wrote {shown}"))?;
        let is_own = start.starts_with(DOCTYPE.0.as_bytes())
            && memchr::memmem::find(&start, GENERATOR.as_bytes()).is_some();
        if !is_own && !start.is_empty() {
            bail!(
                "{shown} exists and is not a page that replay wrote, so it is left alone; --html takes the name of the file to write"
            );
        }
    }
    Ok(())
}

pub fn page(summary: &Summary, timeline: &Timeline) -> String {
    let per = plot::bin_name(timeline);
    let series = |name, index| Series { name, counts: timeline.series(index) };
    let blocked = series("blocked", Timeline::BLOCKED);
    let allowed: Vec<_> = timeline
        .series(Timeline::REQUESTS)
        .iter()
        .zip(blocked.counts)
        .map(|(all, blocked)| all.saturating_sub(*blocked))
        .collect();
    let refusing = summary.rules.iter().enumerate().filter(|(_, rule)| rule.refused.logged > 0);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                (PreEscaped(GENERATOR))
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Floodweir replay: " (summary.rules_file) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Floodweir replay" }
                p.note {
                    code { (summary.rules_file) } " against "
                    @if let [log] = &summary.logs[..] { code { (log) } } @else {
                        abbr title=(summary.logs.join("\n")) { (count_of(summary.logs.len() as u64, "log")) }
                    }
                    ", " (summary.from) " to " (summary.to)
                    @for (name, text) in tables::reading(summary) { br; (name) ": " (text) }
                }
                dl {
                    @for (name, count, remark) in tables::totals(summary) {
                        div { dt { (name) } dd { (count) " " small { (remark) } } }
                    }
                }
                @for warning in &summary.warnings { p.warning { (warning) } }
                h2 { "Requests per " (per) }
                p.note { span.key.allowed {} "allowed" span.key.blocked {} "blocked. Times are UTC. Point at a bar for its figures." }
                (plot::bars(timeline, &[blocked, Series { name: "allowed", counts: &allowed }], 200))
                @for table in tables::tables(summary) { (self::table(&table)) }
                @if refusing.clone().next().is_some() { h2 { "Refusals per " (per) ", by rule" } }
                @for (index, rule) in refusing {
                    h3 { (tables::rule_name(&rule.name, rule.mode)) }
                    (plot::bars(timeline, &[series(if rule.mode == "enforce" { "blocked" } else { "flagged" }, Timeline::RULES + index)], 80))
                }
            }
        }
    };
    page.into_string()
}

fn table(table: &Table) -> Markup {
    html! {
        h2 { (table.title) }
        p.note { (table.note) }
        div.scroll { table {
            thead { tr { @for (name, align) in table.columns { th.right[*align == Align::Right] { (name) } } } }
            tbody { @for row in &table.rows {
                tr { @for (cell, (_, align)) in row.iter().zip(table.columns) { td.right[*align == Align::Right] { bdi { (cell) } } } }
            } }
        } }
    }
}
