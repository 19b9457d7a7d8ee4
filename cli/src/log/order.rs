//! Puts requests that are a little out of order in order.
//!
//! Requests wait in one batch for each second of log time, which is sorted when it is let go. So memory follows the
//! traffic of the last few minutes, and is capped besides.

use std::collections::BTreeMap;

use super::record::{Batch, Record};
use super::time::SECOND;

/// The most that may wait. Past it, the oldest second goes early.
pub const MAX_HELD: usize = 256 << 20;
/// What a second costs beyond its requests.
const OVERHEAD: usize = 512;
const MAX_REUSED: usize = 64 << 10;

/// Hands requests to `out` with times that never go back.
pub struct Sorter<F> {
    out: F,
    seconds: BTreeMap<u64, Batch>,
    spare: Batch,
    room: usize,
    held: usize,
    /// The time of the last request that went out, and the first second that has not begun to.
    now: u64,
    open_from: u64,
    late: u64,
}

impl<F: FnMut(Record)> Sorter<F> {
    /// A sorter that holds at most about `room` bytes.
    pub fn new(room: usize, out: F) -> Self {
        Sorter {
            out,
            seconds: BTreeMap::new(),
            spare: Batch::default(),
            room,
            held: 0,
            now: 0,
            open_from: 0,
            late: 0,
        }
    }

    /// Takes a request. One whose turn has passed goes out at once, with the time of the one before it.
    #[inline]
    pub fn push(&mut self, mut record: Record) {
        let second = record.head.time / SECOND;
        if second < self.open_from {
            self.late += u64::from(record.head.time < self.now);
            self.now = self.now.max(record.head.time);
            record.head.time = self.now;
            return (self.out)(record);
        }
        match self.seconds.last_entry() {
            Some(last) if *last.key() == second => last.into_mut(),
            _ => self.seconds.entry(second).or_insert_with(|| {
                self.held += OVERHEAD;
                std::mem::take(&mut self.spare)
            }),
        }
        .push(record);
        self.held += record.size();
        while self.held > self.room {
            self.release_first();
        }
    }

    /// Lets go of every second that ended by `time`.
    #[inline]
    pub fn release(&mut self, time: u64) {
        while self.seconds.first_key_value().is_some_and(|(&second, _)| second < time / SECOND) {
            self.release_first();
        }
    }

    /// Lets go of the rest, and returns how many requests came too late for their turn.
    pub fn finish(mut self) -> u64 {
        self.release(u64::MAX);
        self.late
    }

    fn release_first(&mut self) {
        let Some((second, mut batch)) = self.seconds.pop_first() else { return };
        batch.sort();
        for record in batch.iter() {
            self.now = record.head.time;
            (self.out)(record);
        }
        self.open_from = second + 1;
        self.held -= OVERHEAD + batch.size();
        if batch.size() <= MAX_REUSED {
            batch.clear();
            self.spare = batch;
        }
    }
}
