//! Turns access logs and JSON Lines into requests in order of time.

mod access;
mod json;
pub mod lines;
pub mod merge;
pub mod order;
pub mod record;
pub mod time;

use std::fmt;

use record::{Draft, Record};

/// The longest line that is read, in bytes.
pub const MAX_LINE: usize = 1 << 20;

/// Why a line was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Unreadable {
    Format,
    Peer,
    Request,
    Time,
    TimeRange,
    NoTime,
    Json,
    JsonField,
    TooLong,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Format => "neither `PEER - USER [TIME] \"REQUEST\"` nor a JSON object on one line",
            Self::Peer => "the line does not start with one address or host name; cut off any prefix",
            Self::Request => "the request is not a method and a path; a server turns such away before any rule",
            Self::Time => "the time is not like 17/May/2015:10:05:03 +0000, 2015-05-17T10:05:03Z or 1431857103; it needs its zone",
            Self::TimeRange => "the time is outside 1970 to 2199; Unix time must be in seconds, not milliseconds",
            Self::NoTime => "the JSON object has no `time`",
            Self::Json => "not one whole JSON object with each field once",
            Self::JsonField => "a JSON field has the wrong type: `status` is a number, `headers` and `attrs` are objects, the rest are strings",
            Self::TooLong => "the line is longer than 1 MiB",
        })
    }
}

fn is_method(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_alphabetic)
        && text.iter().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte))
}

/// Reads lines of either format, which may be mixed.
pub struct Parser {
    draft: Draft,
    clock: time::AccessClock,
    headers: usize,
}

impl Parser {
    /// `wanted` tells, by its lower-case name, whether a header matters. An access log's line is read no further than
    /// the last that does.
    pub fn new(wanted: impl Fn(&str) -> bool) -> Parser {
        let headers =
            access::HEADERS.iter().rposition(|name| wanted(name)).map_or(0, |last| last + 1);
        Parser { draft: Draft::default(), clock: time::AccessClock::default(), headers }
    }

    /// Reads a line of at most [`MAX_LINE`] bytes. A blank one holds no request and is no fault.
    #[inline]
    pub fn parse(&mut self, line: &[u8]) -> Result<Option<Record<'_>>, Unreadable> {
        // Joining files with `cat` leaves their byte order marks in the middle.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        self.draft.clear();
        match line.first() {
            None => return Ok(None),
            Some(b'{') => json::parse(line, &mut self.draft)?,
            Some(_) => access::parse(line, &mut self.clock, self.headers, &mut self.draft)?,
        }
        Ok(Some(self.draft.record()))
    }
}
