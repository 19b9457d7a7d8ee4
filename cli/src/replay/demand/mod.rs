//! How high a limit would have had to be for one key never to be refused.
//!
//! A key that is never refused is charged for every request, so the answer follows from its requests alone, in one pass.
//! Where a log has only whole seconds, the answer is two bounds: no timing within the seconds passes with less than the
//! first, and every timing passes with the second.

mod bucket;
mod overlap;
mod window;

use floodweir::{Algorithm, Limit};

use self::bucket::Bucket;
use self::overlap::Overlap;
use self::window::{CalendarWindow, Log, Window};
use super::bounds::Bounds;
use crate::log::time::SECOND;

/// A limit's figures, in the form that the arithmetic uses.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    limit: Limit,
    period: u64,
    /// How much later than its logged time a request may have come: 0 or a second.
    slack: u64,
    /// The nanoseconds in which an empty bucket fills.
    refill: f64,
    /// A request in a [`Log`] surely counts for less than the first logged time, and may for less than the second.
    counts_for: Bounds<u64>,
    /// Over how many periods the requests that surely count may have been spread.
    periods: u64,
}

impl Shape {
    pub fn new(limit: Limit, slack: u64) -> Shape {
        let period = limit.period().as_nanos() as u64;
        let (counts_for, periods) = match limit.algorithm() {
            Algorithm::Calendar | Algorithm::Concurrent => (Bounds::default(), 1),
            _ if slack == 0 => (Bounds { min: period, max: period }, 1),
            Algorithm::SlidingLog => (
                Bounds { min: (period - period % SECOND).max(1), max: period + slack },
                slack.div_ceil(period),
            ),
            algorithm => {
                let windows = if algorithm == Algorithm::SlidingCounter { 2 } else { 1 };
                let periods = slack.div_ceil(period) + u64::from(!slack.is_multiple_of(period));
                (Bounds { min: 1, max: windows * period + slack }, periods)
            }
        };
        let refill = limit.capacity() as f64 * period as f64 / limit.amount() as f64;
        Shape { limit, period, slack, refill, counts_for, periods }
    }

    pub fn limit(&self) -> Limit {
        self.limit
    }

    /// An empty list of demands of this limit.
    pub fn demands(&self) -> Box<dyn Demands> {
        match self.limit.algorithm() {
            Algorithm::Gcra | Algorithm::LeakyBucket => Box::new(Vec::<Bucket>::new()),
            Algorithm::Calendar => Box::new(Vec::<CalendarWindow>::new()),
            Algorithm::Concurrent => Box::new(Vec::<Overlap>::new()),
            Algorithm::FixedWindow | Algorithm::SlidingCounter
                if self.period.is_multiple_of(self.slack.max(1)) =>
            {
                Box::new(Vec::<Window>::new())
            }
            _ => Box::new(Vec::<Log>::new()),
        }
    }

    /// The pause after which a key's earlier requests no longer bear on its later ones.
    pub fn memory(&self) -> u64 {
        let memory = match self.limit.algorithm() {
            Algorithm::Gcra | Algorithm::LeakyBucket => self.refill.ceil() as u64,
            // A calendar's period is only the mean length of its windows.
            Algorithm::SlidingCounter | Algorithm::Calendar => 2 * self.period,
            _ => self.period,
        };
        memory.saturating_add(2 * self.slack)
    }

    /// Whether its demands keep their meaning when the slack changes.
    pub fn outlasts_slack(&self) -> bool {
        matches!(self.limit.algorithm(), Algorithm::Calendar | Algorithm::Concurrent)
    }

    /// Whether the limit may refuse or delay a key that has this need. If not, the rules are never asked about the key.
    pub fn may_hinder(&self, need: Need) -> bool {
        let at_once = match self.limit.algorithm() {
            // The need knows neither a customer's billing date, nor how long a request sleeps with its permits.
            Algorithm::Calendar | Algorithm::Concurrent => return true,
            Algorithm::LeakyBucket => 1,
            _ => self.limit.capacity(),
        };
        need.amount > self.limit.amount() || need.capacity > at_once
    }

    /// Spells the limit that has this need.
    pub fn spell(&self, need: Need) -> String {
        let Need { amount, capacity } = need;
        let (algorithm, period) = (self.limit.algorithm(), self.limit.period());
        let limit =
            Limit::new(algorithm, amount.max(1), period).and_then(|limit| match algorithm {
                Algorithm::Gcra => limit.with_burst(capacity.max(1)),
                Algorithm::LeakyBucket => limit.with_queue(capacity.saturating_sub(1)),
                _ => self.limit.anchor().map_or(Ok(limit), |anchor| limit.with_anchor(anchor)),
            });
        limit.map_or_else(
            |_| format!("{amount} a period, more than {algorithm} allows"),
            |limit| limit.to_string(),
        )
    }
}

/// The least AMOUNT and capacity that pass all of a key's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Need {
    pub amount: u64,
    pub capacity: u64,
}

impl Need {
    fn of_window(peak: u64) -> Need {
        Need { amount: peak, capacity: peak }
    }
}

/// What one key has asked of one limit.
trait Demand: Default + Send + Sync {
    /// Adds a request, no earlier than the last. One that is not `kept` has to pass, but then gets its charge back.
    fn add(&mut self, shape: &Shape, now: u64, cost: u64, kept: bool);

    /// Adds a request that lasts for a duration, which only permits depend on.
    fn hold(&mut self, shape: &Shape, now: u64, cost: u64, _duration: u64) {
        self.add(shape, now, cost, true);
    }

    fn need(&self, shape: &Shape) -> Bounds<Need>;
}

/// The [`Demand`] of each of some keys, by its place. Each takes only the room that its algorithm needs.
pub trait Demands: Send + Sync {
    /// Drops the last demands, or adds empty ones.
    fn resize(&mut self, length: usize);

    fn swap(&mut self, one: usize, other: usize);

    fn add(&mut self, place: usize, shape: &Shape, now: u64, cost: u64, kept: bool);

    fn hold(&mut self, place: usize, shape: &Shape, now: u64, cost: u64, duration: u64);

    fn need(&self, place: usize, shape: &Shape) -> Bounds<Need>;
}

impl<D: Demand> Demands for Vec<D> {
    fn resize(&mut self, length: usize) {
        self.resize_with(length, D::default);
    }

    fn swap(&mut self, one: usize, other: usize) {
        self[..].swap(one, other);
    }

    fn add(&mut self, place: usize, shape: &Shape, now: u64, cost: u64, kept: bool) {
        if cost > 0 {
            self[place].add(shape, now, cost, kept);
        }
    }

    fn hold(&mut self, place: usize, shape: &Shape, now: u64, cost: u64, duration: u64) {
        self[place].hold(shape, now, cost, duration);
    }

    fn need(&self, place: usize, shape: &Shape) -> Bounds<Need> {
        self[place].need(shape)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use floodweir::{Limiter, ManualClock};

    use super::*;

    const START: u64 = 1_800_000_000_000_000_000;

    const LIMITS: [&str; 14] = [
        "5/month from 2027-01-15T08:00:03",
        "3/s",
        "100/7s",
        "7/s burst 2",
        "2/s burst 30",
        "leaky-bucket 5/s queue 1",
        "fixed-window 5/2s",
        "fixed-window 5/300ms",
        "fixed-window 5/2500ms",
        "sliding-counter 5/s",
        "sliding-counter 5/500ms",
        "sliding-log 5/3s",
        "sliding-log 5/250ms",
        "sliding-log 5/1500ms",
    ];

    fn need_of(shape: &Shape, traffic: &[(u64, u64, bool)]) -> Bounds<Need> {
        let mut demands = shape.demands();
        demands.resize(1);
        traffic.iter().for_each(|&(now, cost, kept)| demands.add(0, shape, now, cost, kept));
        demands.need(0, shape)
    }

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
        for limit in LIMITS {
            let shape = Shape::new(limit.parse().unwrap(), 0);
            for seed in 0..150 {
                let traffic = traffic(seed);
                let Bounds { min, max: need } = need_of(&shape, &traffic);
                assert_eq!(min, need, "{limit}, seed {seed}");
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
    fn whole_seconds_give_bounds_around_the_true_need() {
        for limit in LIMITS {
            let [exact, coarse] =
                [0, SECOND].map(|slack| Shape::new(limit.parse().unwrap(), slack));
            for seed in 0..300 {
                let mut traffic = traffic(seed);
                let truth = need_of(&exact, &traffic).max;
                traffic.iter_mut().for_each(|(now, ..)| *now -= *now % SECOND);
                let Bounds { min, max } = need_of(&coarse, &traffic);
                assert!(
                    min <= truth && truth <= max,
                    "{limit}, seed {seed}: {min:?} {truth:?} {max:?}"
                );
            }
        }
    }

    #[test]
    fn the_bounds_of_a_steady_client_are_its_rate_and_two_seconds_at_once() {
        let shape = Shape::new("10/s burst 2".parse().unwrap(), SECOND);
        let traffic: Vec<_> = (0..480).map(|n| (START + n / 8 * SECOND, 1, true)).collect();
        let Bounds { min, max } = need_of(&shape, &traffic).map(|need| shape.spell(need));
        assert_eq!([min, max], ["8/s burst 2", "80/s burst 16"]);
    }
}
