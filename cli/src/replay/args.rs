//! The options of `floodweir replay`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::tz::TimeZone;

use super::context::ContextPath;
use crate::log::format::Mapping;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The rules file
    #[arg(long, value_name = "FILE")]
    pub(super) rules: PathBuf,
    /// Access logs, plain, gzip or zstd, in any order; `-` is standard input
    #[arg(value_name = "LOG", default_value = "-")]
    pub(super) logs: Vec<PathBuf>,
    /// The server's own nginx log_format, or Apache or Tomcat pattern, or the name of a known format
    #[arg(long, value_name = "PATTERN")]
    pub(super) log_format: Vec<String>,
    /// Where the log has a part of a request, such as `user=auth.name` or `duration=took:ms`; may be repeated
    #[arg(long, value_name = "PART=FIELD")]
    pub(super) field: Vec<Mapping>,
    /// The zone of times that have none, such as Europe/Paris or +01:00
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = zone)]
    pub(super) zone: Option<TimeZone>,
    /// The start of every path, which the rules leave out; by default that of an application.yml
    #[arg(long, visible_alias = "base-path", value_name = "PATH", value_parser = ContextPath::new)]
    pub(super) context_path: Option<ContextPath>,
    /// Take the addresses for those of clients, even if they look like a proxy's
    #[arg(long)]
    pub(super) trust_addresses: bool,
    /// Print one JSON object for each request, and no summary
    #[arg(long, conflicts_with = "json")]
    pub(super) each: bool,
    /// Print the summary as one JSON object
    #[arg(long)]
    pub(super) json: bool,
    /// Also write the summary, with plots, to one self-contained page
    #[arg(long, value_name = "FILE")]
    pub(super) html: Option<PathBuf>,
    /// How many of the clients hit hardest to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub(super) top: usize,
    /// How far out of order a log's lines may be
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = floodweir::parse_duration)]
    pub(super) disorder: Duration,
}

impl Args {
    pub(super) fn has_summary(&self) -> bool {
        !self.each || self.html.is_some()
    }
}

fn zone(text: &str) -> Result<TimeZone, jiff::Error> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text)
}

pub fn is_stdin(log: &Path) -> bool {
    log == Path::new("-")
}

/// A file as messages name it.
pub fn name(file: &Path) -> String {
    if is_stdin(file) { "stdin".into() } else { output::printable(&file.to_string_lossy()) }
}
