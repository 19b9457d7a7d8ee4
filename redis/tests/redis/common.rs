use std::sync::{Arc, Mutex};
use std::time::Duration;

use floodweir::ManualClock;
use floodweir_redis::testing::{Server, eventually};
use floodweir_redis::{Answer, Event, Fleet, Options, SharedLimiter, Source};

/// A midnight, so that every usual window starts here.
pub const START: Duration = Duration::from_secs(1_798_848_000);

pub const ALGORITHMS: [&str; 5] =
    ["gcra", "leaky-bucket", "fixed-window", "sliding-counter", "sliding-log"];

/// `amount` a period, with `amount` as the capacity too.
pub fn spell(algorithm: &str, amount: u64, period: &str) -> String {
    match algorithm {
        "leaky-bucket" => format!("{algorithm} {amount}/{period} queue {}", amount - 1),
        _ => format!("{algorithm} {amount}/{period}"),
    }
}

pub fn connect(options: Options) -> Fleet {
    let fleet = Fleet::connect(options).unwrap();
    assert!(fleet.wait_connected(seconds(60)), "{:?}", fleet.stats().outage);
    fleet
}

/// A node on whose clock Redis decides too.
pub fn on_clock(server: &Server, clock: &ManualClock) -> Fleet {
    Fleet::builder(server.options()).clock(clock.clone()).scripts_use_clock().connect().unwrap()
}

pub fn still() -> (Server, Fleet, ManualClock) {
    let (server, clock) = (Server::start(), ManualClock::new(START));
    let fleet = on_clock(&server, &clock);
    (server, fleet, clock)
}

pub fn limiter(fleet: &Fleet, name: &str, limit: &str) -> SharedLimiter {
    fleet.limiter(name, limit.parse().unwrap()).build().unwrap()
}

/// How many of `calls` pass, one after another.
pub fn passes(limiter: &SharedLimiter, key: &str, calls: u64) -> u64 {
    (0..calls).filter(|_| limiter.check(key).wait().is_allowed()).count() as u64
}

/// How many of `calls` pass when made at once. Redis must decide them all.
pub fn passes_at_once<'a>(
    limiters: impl IntoIterator<Item = &'a SharedLimiter>,
    key: &str,
    calls: usize,
) -> usize {
    let limiters: Vec<_> = limiters.into_iter().collect();
    let pending: Vec<_> =
        limiters.iter().cycle().take(calls).map(|limiter| limiter.check(key)).collect();
    let answers: Vec<Answer> = pending.into_iter().map(|pending| pending.wait()).collect();
    assert!(answers.iter().all(|answer| !answer.source().is_degraded()));
    answers.iter().filter(|answer| answer.is_allowed()).count()
}

/// What Redis says that a key has left.
pub fn remaining(limiter: &SharedLimiter, key: &str) -> u64 {
    let answer = limiter.peek(key, 0).wait();
    assert_eq!(answer.source(), Source::Redis);
    answer.decision().remaining()
}

pub fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Waits until Redis decides this limiter's calls again.
pub fn until_redis_decides(limiter: &SharedLimiter) {
    eventually("Redis decides", || limiter.peek("any", 0).wait().source() == Source::Redis);
}

/// A node whose local clock stands still, and the events that it reports.
pub fn watched(options: Options) -> (Fleet, impl Fn() -> Vec<Event>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let log = events.clone();
    let fleet = Fleet::builder(options).clock(ManualClock::new(START));
    let fleet =
        fleet.on_event(move |event| log.lock().unwrap().push(event.clone())).connect().unwrap();
    (fleet, move || events.lock().unwrap().clone())
}

/// Waits for the breaker to open, and returns why it did.
pub fn outage(fleet: &Fleet) -> String {
    let mut cause = None;
    eventually("the breaker opens", || {
        cause = fleet.stats().outage;
        cause.is_some()
    });
    cause.unwrap()
}
