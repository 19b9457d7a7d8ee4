//! Reads several logs as one stream in order of time.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result};

use super::lines::Lines;
use super::order::{MAX_HELD, Sorter};
use super::record::Record;
use super::{Parser, Unreadable};

/// One log.
pub struct Source<R> {
    name: String,
    lines: Lines<R>,
    last_time: u64,
    /// How far the log has come: the earlier of its last two times, so that one wild time moves nothing.
    reached: u64,
}

impl<R: Read> Source<R> {
    /// `name` is for messages.
    pub fn new(name: String, input: R) -> Self {
        Source { name, lines: Lines::new(input), last_time: 0, reached: 0 }
    }
}

/// The lines that were unreadable for one reason.
#[derive(Debug)]
pub struct Skipped {
    /// How many.
    pub lines: u64,
    /// The first one, as `FILE:LINE`.
    pub first: String,
}

/// What was amiss in the logs.
#[derive(Debug, Default)]
pub struct Flaws {
    /// The unreadable lines.
    pub skipped: BTreeMap<Unreadable, Skipped>,
    /// The requests that were too far out of order to be put in their place.
    pub late: u64,
}

/// Hands every request to `out` in order of time, until the logs end or `stop` is set. A log's lines may be out of
/// order by `disorder`.
pub fn merge<R: Read>(
    mut sources: Vec<Source<R>>,
    mut parser: Parser,
    disorder: Duration,
    stop: &Cell<bool>,
    out: impl FnMut(Record),
) -> Result<Flaws> {
    let disorder = u64::try_from(disorder.as_nanos()).unwrap_or(u64::MAX);
    let mut sorter = Sorter::new(MAX_HELD, out);
    let mut skipped = BTreeMap::new();
    // Always reading the log that is furthest behind keeps the merged stream within the same disorder.
    let mut behind: BinaryHeap<_> = (0..sources.len()).map(|file| Reverse((0, file))).collect();
    while let Some(Reverse((_, file))) = behind.pop() {
        let others = behind.peek().map_or(u64::MAX, |Reverse((reached, _))| *reached);
        let Source { name, lines, last_time, reached } = &mut sources[file];
        while !stop.get() {
            let next = lines.number() + 1;
            let read =
                lines.next_line().with_context(|| format!("cannot read {name} at line {next}"))?;
            let Some((line, text)) = read else { break };
            match text.and_then(|text| parser.parse(text)) {
                Ok(None) => {}
                Ok(Some(mut record)) => {
                    (record.head.file, record.head.line) = (file as u32, line);
                    *reached = std::mem::replace(last_time, record.head.time).min(record.head.time);
                    sorter.push(record);
                    sorter.release(others.min(*reached).saturating_sub(disorder));
                }
                Err(reason) => {
                    let first = || Skipped { lines: 0, first: format!("{name}:{line}") };
                    skipped.entry(reason).or_insert_with(first).lines += 1;
                }
            }
            if *reached > others {
                behind.push(Reverse((*reached, file)));
                break;
            }
        }
    }
    Ok(Flaws { skipped, late: sorter.finish() })
}
