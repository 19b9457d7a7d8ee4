//! What a key asks of a window or a sliding log: an AMOUNT of its highest count.

use std::collections::VecDeque;
use std::time::Duration;

use floodweir::Algorithm;

use super::{Bounds, Demand, Need, Shape};

/// A sliding log with this many entries merges those within this fraction of its period, which errs high.
const LOG_ENTRIES: u64 = 1024;

/// A fixed window or a sliding counter. Each request's window is known.
#[derive(Debug, Default)]
pub struct Window {
    start: u64,
    previous: u64,
    current: u64,
    peak: Bounds<u64>,
}

impl Demand for Window {
    #[inline]
    fn add(&mut self, shape: &Shape, now: u64, cost: u64, kept: bool) {
        let period = shape.period;
        if now - self.start >= period {
            self.previous = if now - self.start < 2 * period { self.current } else { 0 };
            (self.start, self.current) = (now - now % period, 0);
        }
        let current = self.current.saturating_add(cost);
        let previous =
            if shape.limit.algorithm() == Algorithm::SlidingCounter { self.previous } else { 0 };
        let raise = |peak: &mut u64, left: u64| {
            *peak = current.max(*peak);
            if current.saturating_add(previous) > *peak {
                let carried = (u128::from(previous) * u128::from(left)).div_ceil(period.into());
                *peak = current.saturating_add(carried as u64).max(*peak);
            }
        };
        let left = period - (now - self.start);
        raise(&mut self.peak.min, left.saturating_sub(shape.slack.saturating_sub(1)));
        raise(&mut self.peak.max, left);
        if kept {
            self.current = current;
        }
    }

    fn need(&self, _: &Shape) -> Bounds<Need> {
        self.peak.map(Need::of_window)
    }
}

/// A calendar limit, on its own dates. Its windows begin on whole seconds, so a log's slack changes nothing.
#[derive(Debug, Default)]
pub struct CalendarWindow {
    end: Duration,
    current: u64,
    peak: u64,
}

impl Demand for CalendarWindow {
    fn add(&mut self, shape: &Shape, now: u64, cost: u64, kept: bool) {
        let now = Duration::from_nanos(now);
        if now >= self.end {
            (self.end, self.current) =
                (shape.limit.calendar_window(now, None).unwrap_or_default().end, 0);
        }
        let current = self.current.saturating_add(cost);
        self.peak = self.peak.max(current);
        if kept {
            self.current = current;
        }
    }

    fn need(&self, _: &Shape) -> Bounds<Need> {
        Bounds { min: self.peak, max: self.peak }.map(Need::of_window)
    }
}

/// A sliding log. It also bounds a window whose edges fall within seconds, when those are all that a log shows.
#[derive(Debug, Default)]
pub struct Log {
    /// Each entry's time and cost.
    entries: VecDeque<(u64, u64)>,
    /// How many of the oldest entries may have stopped counting.
    doubtful: usize,
    /// The cost of the entries that surely count, and of all.
    sum: Bounds<u64>,
    peak: Bounds<u64>,
}

impl Demand for Log {
    fn add(&mut self, shape: &Shape, now: u64, cost: u64, kept: bool) {
        while let Some(&(time, cost)) = self.entries.get(self.doubtful)
            && now - time >= shape.counts_for.min
        {
            (self.sum.min, self.doubtful) = (self.sum.min - cost, self.doubtful + 1);
        }
        while let Some(&(time, cost)) = self.entries.front()
            && now - time >= shape.counts_for.max
        {
            (self.sum.max, self.doubtful) = (self.sum.max - cost, self.doubtful - 1);
            self.entries.pop_front();
        }
        let cost = cost.min(u64::MAX - self.sum.max);
        self.peak.min = self.peak.min.max((self.sum.min + cost).div_ceil(shape.periods)).max(cost);
        self.peak.max = self.peak.max.max(self.sum.max + cost);
        if !kept {
            return;
        }
        self.sum = self.sum.map(|sum| sum + cost);
        let length = self.entries.len();
        let grain = if length as u64 >= LOG_ENTRIES { shape.period / LOG_ENTRIES } else { 1 };
        match self.entries.back_mut() {
            Some(last) if last.0 / grain == now / grain && self.doubtful < length => {
                *last = (now, last.1 + cost)
            }
            _ => self.entries.push_back((now, cost)),
        }
    }

    fn need(&self, _: &Shape) -> Bounds<Need> {
        self.peak.map(Need::of_window)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_key_holds_few_entries() {
        let (shape, mut log) = (Shape::new("sliding-log 10/m".parse().unwrap(), 0), Log::default());
        for millis in 1..200_000 {
            log.add(&shape, millis * 1_000_000, 1, true);
            assert!(log.entries.len() <= 2050);
        }
        assert!((60_000..=60_060).contains(&log.peak.max), "{:?}", log.peak);
    }
}
