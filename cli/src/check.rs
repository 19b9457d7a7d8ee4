//! `floodweir check`, and the loading of rules for every command.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use floodweir_rules::{Clock, Config, Description, Limit, Options, RuleDescription, Rules};
use serde::Serialize;

use crate::log::time;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A rules file, or an application.yml with a `floodweir:` block
    file: PathBuf,
    /// List the rules as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listing<'a> {
    #[serde(flatten)]
    description: &'a Description,
    resets: &'a [Reset<'a>],
}

/// When a calendar limit next starts over.
#[derive(Serialize)]
struct Reset<'a> {
    rule: &'a str,
    plan: Option<&'a str>,
    limit: String,
    at: String,
    /// Whether a customer's billing date takes its place.
    anchored: bool,
}

impl Reset<'_> {
    fn line(&self) -> String {
        let Reset { rule, limit, at, .. } = self;
        let plan = self.plan.map(|plan| format!(", plan {plan}")).unwrap_or_default();
        let note = if self.anchored { ", or on a customer's own billing date" } else { "" };
        format!("  {rule}{plan}: {limit} at {at}{note}\n")
    }
}

/// Whether a rule takes each customer's billing date from an attribute.
pub fn has_anchor(rule: &RuleDescription) -> bool {
    rule.settings.iter().any(|(name, _)| name == "anchor")
}

fn resets(description: &Description, now: Duration) -> Vec<Reset<'_>> {
    let mut resets = Vec::new();
    for rule in description.rules.iter().chain(&description.limiters) {
        let plans = rule.plans.iter().map(|(plan, limits)| (Some(&**plan), limits));
        for (plan, limits) in [(None, &rule.limits)].into_iter().chain(plans) {
            resets.extend(limits.iter().filter_map(|limit: &Limit| {
                let at = time::format(limit.calendar_window(now, None)?.end.as_nanos() as u64);
                Some(Reset {
                    rule: &rule.name,
                    plan,
                    limit: limit.to_string(),
                    at,
                    anchored: has_anchor(rule),
                })
            }));
        }
    }
    resets
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let config = Config::from_file(&args.file)?;
    // The file's own description tells which rules a server would share through Redis.
    let description = config.describe();
    config.warnings().iter().for_each(|warning| output::tell("warning", warning));
    start(config, Clock::default())?;
    let resets = resets(&description, Clock::default().now());
    if args.json {
        return output::json(&Listing { description: &description, resets: &resets }, out);
    }
    let title = if resets.is_empty() { "" } else { "\nNext resets\n" };
    let resets: String = resets.iter().map(Reset::line).collect();
    let rules = output::count_of(description.rules.len() as u64, "rule");
    let limiters = output::count_of(description.limiters.len() as u64, "named limiter");
    output::lines(
        &format!(
            "{} is valid: {rules}, {limiters}.\n\n{description}{title}{resets}",
            args.file.display()
        ),
        out,
    )
}

/// Makes rules that stay in this process, whatever the file says of Redis and of a state file.
pub fn start(config: Config, clock: Clock) -> Result<Rules> {
    if !config.enabled() {
        output::tell("warning", "`enabled` is false, so these rules let every request pass");
    }
    start_again(config, clock)
}

/// The same, for rules that have been started before.
pub fn start_again(config: Config, clock: Clock) -> Result<Rules> {
    let options = Options {
        clock,
        ignore_redis: true,
        ignore_state_file: true,
        is_simulated: true,
        quiet: true,
        ..Options::default()
    };
    Ok(Rules::with_options(config, options)?)
}
