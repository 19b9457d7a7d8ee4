//! What a key asks of `concurrent`: the highest cost of its requests that are in flight at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Bounds, Demand, Need, Shape};

#[derive(Debug, Default)]
struct InFlight {
    /// Each request's end and cost.
    requests: BinaryHeap<Reverse<(u64, u64)>>,
    cost: u128,
    peak: u64,
}

impl InFlight {
    fn end_until(&mut self, time: u64) {
        while let Some(&Reverse((_, cost))) = self.requests.peek().filter(|first| first.0.0 <= time)
        {
            self.requests.pop();
            self.cost -= u128::from(cost);
        }
    }

    fn begin(&mut self, end: u64, cost: u64) {
        self.requests.push(Reverse((end, cost)));
        self.cost += u128::from(cost);
        self.peak = self.peak.max(self.cost.try_into().unwrap_or(u64::MAX));
    }
}

/// With whole seconds, a request is surely in flight from the end of its second until its duration after the start, and
/// may be from the start until its duration after the end.
#[derive(Debug, Default)]
pub struct Overlap(Bounds<InFlight>);

impl Demand for Overlap {
    fn add(&mut self, shape: &Shape, now: u64, cost: u64, _: bool) {
        self.hold(shape, now, cost, 0);
    }

    fn hold(&mut self, shape: &Shape, now: u64, cost: u64, duration: u64) {
        let (Bounds { min, max }, end) = (&mut self.0, now.saturating_add(duration));
        min.end_until(now + shape.slack);
        if duration >= shape.slack {
            min.begin(end, cost);
        }
        min.peak = min.peak.max(cost);
        max.end_until(now);
        max.begin(end.saturating_add(shape.slack), cost);
    }

    fn need(&self, _: &Shape) -> Bounds<Need> {
        Bounds { min: self.0.min.peak, max: self.0.max.peak }.map(Need::of_window)
    }
}
