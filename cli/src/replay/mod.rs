//! `floodweir replay`: opening its inputs, and what it does with the outcome.

mod addresses;
mod answers;
mod args;
mod arrivals;
mod belt;
mod bounds;
mod ceiling;
mod clients;
mod context;
mod demand;
mod each;
mod hindered;
mod hits;
mod permits;
mod pipeline;
mod player;
mod report;
mod spool;
mod summarize;
mod summary;
mod tested;
mod timeline;
mod timing;
mod trials;
mod warnings;

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use floodweir_rules::{Clock, Config, Rules, Verdict};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::log::format::{Formats, Options};
use crate::log::lines;
use crate::log::merge::Source;
use crate::log::record::Head;
use crate::{check, output};
pub use args::Args;
use args::{is_stdin, name};
use context::ContextPath;
use each::Each;
use pipeline::{Input, Outcome};
use player::Listener;
use summarize::summarize;

/// More than the rules allow their file, so that they refuse a longer one themselves.
const MAX_READ: u64 = 8 << 20;

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let (config, context) = read_rules(args)?;

    let rules = check::start(config.clone(), Clock::default())?;
    if let Some(page) = &args.html {
        report::html::check_place(page)?;
    }
    check_logs(&args.logs)?;
    let progress = progress_bar(args)?;
    let names: Vec<_> = args.logs.iter().map(|log| name(log)).collect();
    let sources = open_logs(args, &rules, &progress)?;
    let input = Input { sources, disorder: args.disorder, context: context.clone() };

    let mut each = Each::new(&names, &mut *out);
    let print: Listener =
        &mut |number, head: &Head, verdict: &Verdict| each.print(number, head, verdict);
    let outcome =
        pipeline::run(input, &config, &rules, args.each.then_some(print), args.has_summary())?;
    progress.finish_and_clear();

    check_outcome(args, &outcome, &context, &names)?;
    let summary = summarize(args, names, &config.describe(), &context, &outcome)?;
    if args.json {
        output::json(&summary, out)?;
    } else if !args.each {
        report::text::write(&summary, out)?;
    }
    let saved = args.html.iter().try_for_each(|page| {
        fs::write(page, report::html::page(&summary, &outcome.answers[0].timeline))
            .with_context(|| format!("cannot write {}", page.display()))
    });
    out.flush()?;
    summary.warnings.iter().for_each(|warning| output::tell("warning", warning));
    saved
}

/// Reads the file once, since it may be a pipe.
fn read_rules(args: &Args) -> Result<(Config, ContextPath)> {
    let (mut text, name) = (Vec::new(), args.rules.display().to_string());
    File::open(&args.rules)
        .and_then(|file| file.take(MAX_READ).read_to_end(&mut text))
        .with_context(|| format!("{name}: cannot read the rules"))?;
    let config = Config::from_yaml(&text, &name)?;
    Ok((
        config,
        args.context_path.clone().map_or_else(|| ContextPath::from_yaml(&text, &name), Ok)?,
    ))
}

fn open_logs(
    args: &Args,
    rules: &Rules,
    progress: &ProgressBar,
) -> Result<Vec<Source<Box<dyn Read + Send>>>> {
    let needs = rules.needs();
    let headers = BTreeSet::from_iter([needs.post_headers, needs.options_headers].concat());
    let (formats, fields) = (args.log_format.clone(), args.field.clone());
    let formats =
        Arc::new(Formats::new(Options { formats, fields, zone: args.zone.clone(), headers })?);
    // A load balancer writes hundreds of files a day. If the limit stays too low, opening one of them says so.
    rlimit::increase_nofile_limit(args.logs.len() as u64 + 64).ok();
    let open = |log: &PathBuf| {
        let input =
            lines::open(log, progress).with_context(|| format!("cannot read {}", name(log)))?;
        Ok(Source::new(name(log), input, formats.clone()))
    };
    args.logs.iter().map(open).collect()
}

/// Fails if there is nothing to report, or an option did not apply.
fn check_outcome(
    args: &Args,
    outcome: &Outcome,
    context: &ContextPath,
    names: &[String],
) -> Result<()> {
    let usage = &outcome.report.usage;
    ensure!(
        !usage.is_empty(),
        "no request could be read from {}: there is no text",
        names.join(", ")
    );
    for (place, field) in args.field.iter().enumerate() {
        let is_found = usage.iter().any(|usage| usage.mappings >> place & 1 == 1);
        ensure!(is_found, "--field {field}: no request in the logs has a value there");
    }
    ensure!(
        outcome.arrivals.requests > 0,
        "no request in the logs is under the context path {}; if a proxy had cut it off, or adds it later, pass `--context-path /`",
        context.path
    );
    Ok(())
}

fn check_logs(logs: &[PathBuf]) -> Result<()> {
    let mut seen = HashSet::new();
    for log in logs {
        if is_stdin(log) && io::stdin().is_terminal() {
            bail!("name a log, or pipe one in");
        }
        if !seen.insert(fs::canonicalize(log).unwrap_or_else(|_| log.clone())) {
            bail!("{} is named twice, which would double its requests", name(log));
        }
    }
    Ok(())
}

/// A bar over the logs' bytes. It draws only on a terminal, and not between the lines of `--each`.
fn progress_bar(args: &Args) -> Result<ProgressBar> {
    if args.each && io::stdout().is_terminal() {
        return Ok(ProgressBar::hidden());
    }
    let size = |log: &PathBuf| {
        fs::metadata(log)
            .ok()
            .filter(|file| file.is_file() && !is_stdin(log))
            .map(|file| file.len())
    };
    let (bar, template) = match args.logs.iter().map(size).sum() {
        Some(bytes) => {
            (ProgressBar::new(bytes), "{wide_bar} {percent:>3}% of {total_bytes}, {eta} left")
        }
        None => (ProgressBar::no_length(), "{bytes} read, {bytes_per_sec}"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}
