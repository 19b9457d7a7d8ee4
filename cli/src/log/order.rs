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
const RECENT: usize = 512;
/// Emptied batches keep their room while they are this few and this small.
const MAX_IDLE: usize = 8;
const MAX_REUSED: usize = 64 << 10;

/// Hands requests to `out` with times that never go back.
pub struct Sorter<F> {
    out: F,
    /// Each waiting second's place in `batches`.
    seconds: BTreeMap<u64, usize>,
    /// The same for recent seconds, by their remainder, which spares most requests the search.
    recent: [(u64, usize); RECENT],
    batches: Vec<Batch>,
    unused: Vec<usize>,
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
            recent: [(u64::MAX, 0); RECENT],
            batches: Vec::new(),
            unused: Vec::new(),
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
        let recent = &mut self.recent[second as usize % RECENT];
        if recent.0 != second {
            let place = self.seconds.entry(second).or_insert_with(|| {
                self.held += OVERHEAD;
                self.unused.pop().unwrap_or_else(|| {
                    self.batches.push(Batch::default());
                    self.batches.len() - 1
                })
            });
            *recent = (second, *place);
        }
        self.batches[recent.1].push(record);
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
        let Some((second, place)) = self.seconds.pop_first() else { return };
        let batch = &mut self.batches[place];
        batch.sort();
        for record in batch.iter() {
            self.now = record.head.time;
            (self.out)(record);
        }
        self.open_from = second + 1;
        self.held -= OVERHEAD + batch.size();
        if batch.size() <= MAX_REUSED && self.unused.len() < MAX_IDLE {
            batch.clear()
        } else {
            *batch = Batch::default()
        }
        self.unused.push(place);
    }
}
