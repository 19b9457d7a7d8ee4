#![allow(dead_code)]

use std::time::Duration;

use floodweir::{Builder, Limiter, ManualClock};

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

pub fn limiter(limit: &str) -> (Limiter, ManualClock) {
    limiter_with(limit, |builder| builder)
}

pub fn limiter_with(
    limit: &str,
    settings: impl FnOnce(Builder) -> Builder,
) -> (Limiter, ManualClock) {
    let clock = ManualClock::new(START);
    let builder = Limiter::builder(limit.parse().unwrap()).clock(clock.clone());
    (settings(builder).build().unwrap(), clock)
}

/// How many of `calls` pass.
pub fn passes(limiter: &Limiter, key: &str, calls: u64) -> u64 {
    (0..calls).filter(|_| limiter.check(key).is_allowed()).count() as u64
}

pub fn remaining(limiter: &Limiter, key: &str) -> u64 {
    limiter.peek(key, 0).remaining()
}

pub fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
