//! The parts of the `floodweir` command. They are a library for its fuzz targets and tests, not a stable API.

mod check;
mod explain;
#[doc(hidden)]
pub mod log;
mod output;
mod replay;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Parser;

/// Checks rate-limit rules, and shows what they would do.
#[derive(Parser)]
#[command(name = "floodweir", version)]
enum Command {
    /// Validate rules files, and list what they hold
    Check(check::Args),
    /// Show which rules, keys and costs a request matches
    Explain(explain::Args),
    /// Show whom the rules would have blocked in access logs
    Replay(replay::Args),
}

/// Runs the command with this process's arguments.
pub fn main() -> ExitCode {
    let command = Command::parse();
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let result = match command {
        Command::Check(args) => check::run(&args, &mut out),
        Command::Explain(args) => explain::run(&args, &mut out),
        Command::Replay(args) => replay::run(&args, &mut out),
    };
    let flushed = out.flush();
    match result.and_then(|()| Ok(flushed?)) {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has all it wants.
        Err(error)
            if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::tell("error", &format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
