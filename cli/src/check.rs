//! `floodweir check`, and the loading of rules for every command.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use floodweir_rules::{Clock, Config, Options, Rules};

use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// A rules file, or an application.yml with a `floodweir:` block
    file: PathBuf,
    /// List the rules as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let config = Config::from_file(&args.file)?;
    // The file's own description tells which rules a server would share through Redis.
    let description = config.describe();
    config.warnings().iter().for_each(|warning| report::tell("warning", warning));
    start(config, Clock::default())?;
    if args.json {
        return report::json(&description, out);
    }
    let rules = report::count_of(description.rules.len() as u64, "rule");
    let limiters = report::count_of(description.limiters.len() as u64, "named limiter");
    report::lines(
        &format!("{} is valid: {rules}, {limiters}.\n\n{description}", args.file.display()),
        out,
    )
}

/// Makes rules that stay in this process, whatever the file says of Redis.
pub fn start(config: Config, clock: Clock) -> Result<Rules> {
    if !config.enabled() {
        report::tell("warning", "`enabled` is false, so these rules let every request pass");
    }
    start_again(config, clock)
}

/// The same, for rules that have been started before.
pub fn start_again(config: Config, clock: Clock) -> Result<Rules> {
    let options = Options {
        clock,
        ignore_redis: true,
        ignore_state_file: true,
        quiet: true,
        ..Options::default()
    };
    Ok(Rules::with_options(config, options)?)
}
