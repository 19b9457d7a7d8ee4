//! `floodweir replay`. One thread reads the logs and puts them in order, a second decides, and a third counts.

mod belt;
mod demand;
mod each;
mod journal;
mod player;
pub mod summary;
mod tally;
pub mod timeline;

use std::cell::Cell;
use std::collections::HashSet;
use std::convert::Infallible;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use floodweir_rules::{Config, ManualClock};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::log::merge::{Flaws, Source, merge};
use crate::log::record::Batch;
use crate::log::{Parser, lines};
use crate::{check, report};
use each::Each;
use player::Player;
use summary::Summary;
use tally::Tally;

/// The bytes in a batch that is worth sending.
const BATCH: usize = 128 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// The rules file
    #[arg(long, value_name = "FILE")]
    rules: PathBuf,
    /// Access logs or JSON Lines, plain or gzip, in any order; `-` is standard input
    #[arg(value_name = "LOG", default_value = "-")]
    logs: Vec<PathBuf>,
    /// Print one JSON object for each request, and no summary
    #[arg(long, conflicts_with = "json")]
    each: bool,
    /// Print the summary as one JSON object
    #[arg(long)]
    json: bool,
    /// Also write the summary, with plots, to one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// How many of the clients hit hardest to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// How far out of order a log's lines may be
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = floodweir::parse_duration)]
    disorder: Duration,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let clock = ManualClock::new(Duration::ZERO);
    let rules = check::start(Config::from_file(&args.rules)?, clock.clone().into())?;
    if let Some(page) = &args.html {
        report::html::check_place(page)?;
    }
    check_logs(&args.logs)?;
    let progress = progress_bar(args)?;
    let names: Vec<_> = args.logs.iter().map(|log| name(log)).collect();
    let sources = args.logs.iter().zip(&names).map(|(log, name)| {
        let input = lines::open(log, &progress).with_context(|| format!("cannot read {name}"))?;
        Ok(Source::new(name.clone(), input))
    });
    let sources = sources.collect::<Result<_>>()?;
    let headers = rules.needs().headers;
    let parser = Parser::new(|name| headers.iter().any(|header| header == name));

    let (to_player, batches) = belt::new();
    let (to_tally, journals) = belt::new();
    let (disorder, description) = (args.disorder, rules.describe());
    let reader =
        thread::Builder::new().spawn(move || read(sources, parser, disorder, &to_player))?;
    let counter = thread::Builder::new().spawn(move || count(Tally::new(description), journals))?;
    let mut player =
        Player::new(&rules, clock, args.each.then(|| Each::new(&names, &mut *out)), to_tally);
    batches.drain(|batch: &mut Batch| {
        batch.iter().try_for_each(|record| player.play(record))?;
        batch.clear();
        io::Result::Ok(())
    })?;
    player.finish()?;
    let (flaws, tally) = (join(reader)?, join(counter));
    progress.finish_and_clear();

    let summary = Summary::new(&name(&args.rules), names.clone(), &rules, &tally, &flaws, args.top);
    if summary.requests == 0 {
        summary.warnings.iter().for_each(|warning| report::tell("warning", warning));
        bail!(
            "no request could be read from {}; replay reads Common and Combined logs and JSON Lines, plain or gzip",
            names.join(", ")
        );
    }
    if args.json {
        report::json(&summary, out)?;
    } else if !args.each {
        report::text::write(&summary, out)?;
    }
    let saved = args.html.iter().try_for_each(|page| {
        fs::write(page, report::html::page(&summary, &tally.timeline))
            .with_context(|| format!("cannot write {}", page.display()))
    });
    out.flush()?;
    summary.warnings.iter().for_each(|warning| report::tell("warning", warning));
    saved
}

fn is_stdin(log: &Path) -> bool {
    log == Path::new("-")
}

fn name(file: &Path) -> String {
    if is_stdin(file) { "stdin".into() } else { report::printable(&file.to_string_lossy()) }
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

fn read(
    sources: Vec<Source<impl io::Read>>,
    parser: Parser,
    disorder: Duration,
    to_player: &belt::Loader<Batch>,
) -> Result<Flaws> {
    let (mut batch, stop) = (Batch::default(), Cell::new(false));
    let flaws = merge(sources, parser, disorder, &stop, |record| {
        batch.push(record);
        if batch.size() >= BATCH {
            stop.set(!to_player.send(&mut batch));
        }
    });
    to_player.send(&mut batch);
    flaws
}

fn count(mut tally: Tally, journals: belt::Unloader<journal::Journal>) -> Tally {
    let Ok(()) = journals.drain::<Infallible>(|journal| {
        tally.take(journal);
        Ok(())
    });
    tally
}

fn join<T>(thread: thread::JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
