//! How high a limit would have had to be for one key never to be refused.
//!
//! A key that is never refused is charged for every request, so the answer follows from its requests alone, in one pass.
//!
//! - A window needs an AMOUNT of the key's highest count.
//! - A bucket of capacity B and rate R, both raised k times, passes all if every stretch of time from s to t holds a
//!   cost of at most k (B + R (t - s)). Plot the running total against time: k is the steepest slope from an earlier
//!   point to the total now, moved B / R to the right. Only points on the lower convex hull can give that slope, and
//!   as k never falls, those before the best one are dropped. A handful remain.

use std::collections::VecDeque;

use floodweir::{Algorithm, Limit};
use smallvec::SmallVec;

/// A sliding log with this many entries merges those within this fraction of its period, which errs high.
const LOG_ENTRIES: u64 = 1024;

/// A limit's figures, in the form that the arithmetic uses.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    limit: Limit,
    period: u64,
    /// The nanoseconds in which an empty bucket fills.
    refill: f64,
}

impl Shape {
    pub fn new(limit: Limit) -> Shape {
        let period = limit.period().as_nanos() as u64;
        Shape {
            limit,
            period,
            refill: limit.capacity() as f64 * period as f64 / limit.amount() as f64,
        }
    }

    pub fn limit(&self) -> Limit {
        self.limit
    }

    /// Spells the limit that has this need.
    pub fn spell(&self, need: Need) -> String {
        let Need { amount, capacity } = need;
        let (algorithm, period) = (self.limit.algorithm(), self.limit.period());
        let limit =
            Limit::new(algorithm, amount.max(1), period).and_then(|limit| match algorithm {
                Algorithm::Gcra => limit.with_burst(capacity.max(1)),
                Algorithm::LeakyBucket => limit.with_queue(capacity.saturating_sub(1)),
                _ => Ok(limit),
            });
        limit.map_or_else(
            |_| format!("{amount} a period, more than {algorithm} allows"),
            |limit| limit.to_string(),
        )
    }
}

/// The least AMOUNT and capacity that pass all of a key's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub amount: u64,
    pub capacity: u64,
}

/// What one key has asked of one limit.
#[derive(Debug)]
pub enum Demand {
    Bucket(Bucket),
    Window(Window),
    Log(Log),
}

impl Demand {
    pub fn new(shape: &Shape) -> Demand {
        match shape.limit.algorithm() {
            Algorithm::Gcra | Algorithm::LeakyBucket => Demand::Bucket(Bucket::default()),
            Algorithm::FixedWindow | Algorithm::SlidingCounter => Demand::Window(Window::default()),
            Algorithm::SlidingLog => Demand::Log(Log::default()),
        }
    }

    /// Adds a request, no earlier than the last. One that is not `kept` has to pass, but then gets its charge back.
    #[inline]
    pub fn add(&mut self, shape: &Shape, now: u64, cost: u64, kept: bool) {
        if cost == 0 {
            return;
        }
        match self {
            Demand::Bucket(bucket) => bucket.add(shape, now, cost, kept),
            Demand::Window(window) => window.add(shape, now, cost, kept),
            Demand::Log(log) => log.add(shape, now, cost, kept),
        }
    }

    pub fn need(&self, shape: &Shape) -> Need {
        match self {
            Demand::Bucket(bucket) => bucket.need(shape),
            Demand::Window(Window { peak, .. }) | Demand::Log(Log { peak, .. }) => {
                Need { amount: *peak, capacity: *peak }
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Point {
    time: u64,
    total: u64,
}

impl Point {
    /// The stretch from an earlier point to this one.
    fn since(self, earlier: Point) -> Point {
        Point { time: self.time - earlier.time, total: self.total - earlier.total }
    }

    /// Whether this stretch rises at least as fast as the other, with `extra` time added to both.
    fn as_steep_as(self, other: Point, extra: f64) -> bool {
        self.total as f64 * (other.time as f64 + extra)
            >= other.total as f64 * (self.time as f64 + extra)
    }
}

#[derive(Debug, Default)]
pub struct Bucket {
    total: u64,
    /// The totals just before requests.
    hull: SmallVec<[Point; 2]>,
    /// The stretch that needs the highest limit.
    worst: Point,
}

impl Bucket {
    #[inline]
    fn add(&mut self, shape: &Shape, now: u64, cost: u64, kept: bool) {
        let before = Point { time: now, total: self.total };
        let after = Point { time: now, total: self.total.saturating_add(cost) };
        if self.hull.last().is_none_or(|last| last.time < now) {
            while let [.., first, second] = self.hull[..]
                && second.since(first).as_steep_as(before.since(second), 0.0)
            {
                self.hull.pop();
            }
            self.hull.push(before);
        }
        // An edge flatter than the raised rate lets the bucket fill up, so what came before it no longer counts.
        loop {
            let stretch = after.since(self.hull[0]);
            if stretch.as_steep_as(self.worst, shape.refill) {
                self.worst = stretch;
            }
            let [first, second, ..] = self.hull[..] else { break };
            let edge = second.since(first);
            if edge.total as f64 * (self.worst.time as f64 + shape.refill)
                > self.worst.total as f64 * edge.time as f64
            {
                break;
            }
            self.hull.remove(0);
        }
        if kept {
            self.total = after.total;
        }
    }

    fn need(&self, shape: &Shape) -> Need {
        let (amount, capacity) =
            (u128::from(shape.limit.amount()), u128::from(shape.limit.capacity()));
        let (period, worst) = (u128::from(shape.period), self.worst);
        let allowed = capacity * period + amount * u128::from(worst.time);
        let raise = |figure: u128| {
            let raised =
                (u128::from(worst.total) * period).checked_mul(figure).map(|n| n.div_ceil(allowed));
            raised.and_then(|raised| u64::try_from(raised).ok()).unwrap_or(u64::MAX)
        };
        Need { amount: raise(amount), capacity: raise(capacity) }
    }
}

#[derive(Debug, Default)]
pub struct Window {
    start: u64,
    previous: u64,
    current: u64,
    peak: u64,
}

impl Window {
    #[inline]
    fn add(&mut self, shape: &Shape, now: u64, cost: u64, kept: bool) {
        let period = shape.period;
        if now - self.start >= period {
            self.previous = if now - self.start < 2 * period { self.current } else { 0 };
            (self.start, self.current) = (now - now % period, 0);
        }
        let current = self.current.saturating_add(cost);
        self.peak = self.peak.max(current);
        if shape.limit.algorithm() == Algorithm::SlidingCounter
            && current.saturating_add(self.previous) > self.peak
        {
            let left = u128::from(period - (now - self.start));
            let carried = (u128::from(self.previous) * left).div_ceil(period.into()) as u64;
            self.peak = self.peak.max(current.saturating_add(carried));
        }
        if kept {
            self.current = current;
        }
    }
}

#[derive(Debug, Default)]
pub struct Log {
    /// Each entry's time and cost.
    entries: VecDeque<(u64, u64)>,
    sum: u64,
    peak: u64,
}

impl Log {
    fn add(&mut self, shape: &Shape, now: u64, cost: u64, kept: bool) {
        while let Some(&(time, cost)) = self.entries.front()
            && now - time >= shape.period
        {
            self.sum -= cost;
            self.entries.pop_front();
        }
        let cost = cost.min(u64::MAX - self.sum);
        self.peak = self.peak.max(self.sum + cost);
        if !kept {
            return;
        }
        self.sum += cost;
        let grain =
            if self.entries.len() as u64 >= LOG_ENTRIES { shape.period / LOG_ENTRIES } else { 1 };
        match self.entries.back_mut() {
            Some(last) if last.0 / grain == now / grain => *last = (now, last.1 + cost),
            _ => self.entries.push_back((now, cost)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use floodweir::{Limiter, ManualClock};

    use super::*;

    const START: u64 = 1_800_000_000_000_000_000;

    /// Bursts and pauses of many sizes: (time, cost, kept).
    fn traffic(seed: u64) -> Vec<(u64, u64, bool)> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut now = START;
        let mut next = || {
            now += random.u64(..4) * 10u64.pow(random.u32(5..10));
            (now, random.u64(..5), seed.is_multiple_of(2) || random.bool())
        };
        (0..1 + seed % 150).map(|_| next()).collect()
    }

    fn passes_all(limit: &str, traffic: &[(u64, u64, bool)]) -> bool {
        let clock = ManualClock::new(Duration::from_nanos(START));
        let limiter =
            Limiter::builder(limit.parse().unwrap()).clock(clock.clone()).build().unwrap();
        traffic.iter().all(|&(now, cost, kept)| {
            clock.set(Duration::from_nanos(now));
            if kept { limiter.check_cost("k", cost) } else { limiter.peek("k", cost) }.is_allowed()
        })
    }

    #[test]
    fn the_engine_passes_everything_at_the_need_and_not_one_below_it() {
        for limit in [
            "3/s",
            "100/7s",
            "7/s burst 2",
            "2/s burst 30",
            "leaky-bucket 5/s queue 1",
            "fixed-window 5/2s",
            "sliding-counter 5/s",
            "sliding-log 5/3s",
        ] {
            let shape = Shape::new(limit.parse().unwrap());
            for seed in 0..150 {
                let traffic = traffic(seed);
                let mut demand = Demand::new(&shape);
                for &(now, cost, kept) in &traffic {
                    demand.add(&shape, now, cost, kept);
                }
                let need = demand.need(&shape);
                assert!(passes_all(&shape.spell(need), &traffic), "{limit}, seed {seed}: {need:?}");
                if need.amount > 1 && need.capacity > 1 {
                    let less = Need { amount: need.amount - 1, capacity: need.capacity - 1 };
                    assert!(
                        !passes_all(&shape.spell(less), &traffic),
                        "{limit}, seed {seed}: {less:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_busy_key_holds_little() {
        let (bucket, log) =
            (Shape::new("10/m".parse().unwrap()), Shape::new("sliding-log 10/m".parse().unwrap()));
        let (mut in_bucket, mut in_log) = (Bucket::default(), Log::default());
        for now in (0..200_000).map(|n| START + n * 1_000_000) {
            in_bucket.add(&bucket, now, 1, true);
            in_log.add(&log, now, 1, true);
            assert!(in_bucket.hull.len() <= 2 && in_log.entries.len() <= 2050);
        }
        assert!((60_000..=60_060).contains(&in_log.peak), "{}", in_log.peak);
    }
}
