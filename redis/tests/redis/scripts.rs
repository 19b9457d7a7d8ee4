//! The scripts' arithmetic, against the engine's own model and vectors.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::Duration;

use floodweir::{Algorithm, Decision, Limit, Outcome};
use floodweir_redis::{Answer, Charge, SharedLimiter, Source};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::common::*;
use crate::model::Model;

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    })
}

fn limits() -> impl Strategy<Value = Limit> {
    const MOST: u64 = 1_000_000_000_000;
    let size = || prop_oneof![3 => 1..12u64, 1 => 1..100_000u64, 1 => 1..=MOST, 1 => Just(MOST)];
    let period = prop_oneof![1..5_000u64, 1..=366 * 86_400_000u64];
    (0..5usize, size(), period, size()).prop_filter_map(
        "in range",
        |(algorithm, amount, period, capacity)| {
            let tail = [format!("burst {capacity}"), format!("queue {}", capacity - 1)];
            let tail = tail.get(algorithm).map_or("", String::as_str);
            format!("{} {amount}/{period}ms {tail}", ALGORITHMS[algorithm]).parse().ok()
        },
    )
}

/// Picks from nothing up to just over a whole, favouring the edges.
#[derive(Clone, Copy, Debug)]
struct Pick(u8, f64);

impl Pick {
    fn of(self, whole: u64) -> u64 {
        let edges = [0, 1, 1, whole, whole + 1];
        edges.get(usize::from(self.0)).copied().unwrap_or((whole as f64 * self.1.powi(2)) as u64)
    }

    fn of_period(self, limit: Limit) -> Duration {
        Duration::from_micros(self.of(limit.period().as_micros() as u64))
    }
}

fn picks() -> impl Strategy<Value = Pick> {
    (0..12u8, 0.0..1.0).prop_map(|(edge, fraction)| Pick(edge, fraction))
}

/// Redis keeps time in microseconds, and rounds every wait up to one.
fn in_micros(exact: Decision) -> Decision {
    let up = |time: Duration| Duration::from_micros(time.as_nanos().div_ceil(1000) as u64);
    let (remaining, reset_after) = (exact.remaining(), up(exact.reset_after()));
    match exact.outcome() {
        Outcome::Allowed => Decision::allowed(remaining, reset_after, up(exact.delay())),
        Outcome::Denied => {
            Decision::denied(remaining, up(exact.retry_after().unwrap()), reset_after)
        }
        Outcome::TooCostly => Decision::too_costly(remaining, reset_after),
    }
}

fn decision(answer: Answer) -> Decision {
    assert!(!answer.source().is_degraded());
    answer.decision()
}

#[test]
fn the_scripts_and_known_denials_agree_with_the_model() {
    let (_server, fleet, clock) = still();
    let (case, known) = (Cell::new(0), Cell::new(0));
    let steps = prop::collection::vec((0..24u8, picks(), any::<prop::sample::Index>()), 1..50);
    let result = runner(600).run(&(limits(), 0..1u64 << 51, steps), |(limit, start, steps)| {
        case.set(case.get() + 1);
        let limiter = fleet.limiter(&case.get().to_string(), limit).build().unwrap();
        clock.set(Duration::from_micros(start));
        let (mut model, mut receipts, mut charges) = (Model::new(limit), Vec::new(), 0);
        // The model rounds the end of a charge up to a nanosecond. That shows only in the refund of an earlier one.
        let rounds = matches!(limit.algorithm(), Algorithm::Gcra | Algorithm::LeakyBucket)
            && !limit.period().as_nanos().is_multiple_of(limit.amount().into());
        // A log's overdraft ends on a whole microsecond, so a second one adds up two roundings.
        let mut may_overdraw = true;
        for (step, pick, which) in steps {
            let (now, cost) = (clock.now().as_nanos() as u64, pick.of(limit.capacity()));
            match step {
                0..6 => clock.advance(pick.of_period(limit)),
                6..18 => {
                    let answer = limiter.check_cost("k", cost).wait();
                    prop_assert_eq!(
                        decision(answer),
                        in_micros(model.check(now, cost)),
                        "{:?}",
                        answer.source()
                    );
                    known.set(known.get() + u32::from(answer.source() == Source::Known));
                    if answer.is_allowed() {
                        charges += 1;
                        receipts.push((answer.receipt(), model.receipt(now, cost), charges));
                    }
                }
                18..20 => prop_assert_eq!(
                    decision(limiter.peek("k", cost).wait()),
                    in_micros(model.peek(now, cost))
                ),
                20..23 if !receipts.is_empty() => {
                    let (receipt, modelled, number) =
                        receipts.swap_remove(which.index(receipts.len()));
                    let actual =
                        pick.of(2 * limit.capacity().min(limit.amount()).min(100_000_000_000));
                    let overdraws = actual > receipt.cost();
                    let comparable =
                        if overdraws { may_overdraw } else { !rounds || number == charges };
                    if comparable {
                        may_overdraw &= !overdraws || limit.algorithm() != Algorithm::SlidingLog;
                        prop_assert!(limiter.settle(receipt, actual).wait());
                        model.settle(now, modelled, actual);
                        charges += 1;
                    }
                }
                20..23 => {}
                _ => {
                    prop_assert!(limiter.reset("k").wait());
                    model.reset();
                }
            }
        }
        Ok(())
    });
    result.unwrap();
    assert!(known.get() > 500, "only {} known denials were compared", known.get());
}

#[test]
fn several_limits_in_one_call_agree_with_the_model() {
    let (_server, fleet, clock) = still();
    let case = Cell::new(0);
    let call = (picks(), prop::collection::vec((0..6usize, picks()), 1..8));
    let input = (prop::collection::vec(limits(), 3), prop::collection::vec(call, 1..12));
    let result = runner(150).run(&input, |(limits, calls)| {
        case.set(case.get() + 1);
        clock.set(START);
        let build =
            |i: usize| fleet.limiter(&format!("{}/{i}", case.get()), limits[i]).build().unwrap();
        let mut models: Vec<_> = (0..6).map(|key| Model::new(limits[key % 3])).collect();
        for (pause, parts) in calls {
            // New limiters know no denial, so that Redis gives every figure.
            let limiters = [0, 1, 2].map(build);
            clock.advance(pause.of_period(limits[0]));
            let now = clock.now().as_nanos() as u64;
            let cost = |&(key, pick): &(usize, Pick)| pick.of(limits[key % 3].capacity() / 3);
            let total =
                |key: usize| parts.iter().filter(|part| part.0 == key).map(cost).sum::<u64>();
            let charge = |part: &(usize, Pick)| {
                Charge::new(&limiters[part.0 % 3], ["a", "b"][part.0 / 3], cost(part))
            };
            let verdict = fleet.check_all(&parts.iter().map(charge).collect::<Vec<_>>()).wait();

            let mut expected: Vec<_> =
                (0..6).map(|key| models[key].peek(now, total(key))).collect();
            prop_assert_eq!(verdict.refused().is_none(), expected.iter().all(Decision::is_allowed));
            if verdict.refused().is_none() {
                expected = (0..6).map(|key| models[key].check(now, total(key))).collect();
            }
            for (answer, part) in verdict.answers().iter().zip(&parts) {
                prop_assert_eq!(decision(*answer), in_micros(expected[part.0]));
            }
        }
        Ok(())
    });
    result.unwrap();
}

#[test]
fn the_vectors_in_whole_microseconds_pass() {
    let (_server, fleet, clock) = still();
    let vectors = std::fs::read_to_string("tests/vectors/decisions.tsv").unwrap();
    let rows: Vec<Vec<&str>> =
        vectors.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    let number = |text: &str| text.parse::<u64>().unwrap();
    let mut limiters: HashMap<&str, SharedLimiter> = HashMap::new();
    for case in rows.chunk_by(|a, b| a[0] == b[0]) {
        for row in case.iter().take_while(|row| number(row[2]).is_multiple_of(1000)) {
            clock.set(Duration::from_nanos(number(row[2])));
            let limiter = limiters.entry(row[0]).or_insert_with(|| limiter(&fleet, row[0], row[1]));
            let time = |column: usize| Duration::from_nanos(number(row[column]));
            let expected = match row[5] {
                "allowed" => Decision::allowed(number(row[6]), time(8), time(9)),
                "denied" => Decision::denied(number(row[6]), time(7), time(8)),
                _ => Decision::too_costly(number(row[6]), time(8)),
            };
            assert_eq!(
                decision(limiter.check_cost(row[3], number(row[4])).wait()),
                in_micros(expected),
                "{row:?}"
            );
        }
    }
    assert!(limiters.len() >= 13, "only {} cases ran", limiters.len());
}

#[test]
fn products_past_two_to_the_53_stay_exact() {
    let (_server, fleet, clock) = still();
    let monthly = limiter(&fleet, "monthly", "sliding-counter 10000000/30d");
    let period = monthly.limit().period();
    clock.set(period * 700);
    assert!(monthly.check_cost("k", 9_999_999).wait().is_allowed());
    clock.advance(period + period / 3);
    assert!(!monthly.check_cost("k", 3_333_335).wait().is_allowed());
    clock.set(period * 701 + period / 3 - Duration::from_micros(1));
    assert!(!monthly.peek("k", 3_333_334).wait().is_allowed());
    clock.advance(Duration::from_micros(1));
    assert!(monthly.peek("k", 3_333_334).wait().is_allowed());
}

#[test]
fn calls_in_one_microsecond_each_count() {
    let (_server, fleet, _clock) = still();
    assert_eq!(passes_at_once([&limiter(&fleet, "log", "sliding-log 3/m")], "k", 10), 3);
}

#[test]
fn a_server_clock_that_steps_back_creates_no_quota() {
    let (_server, fleet, clock) = still();
    for algorithm in ALGORITHMS {
        let mut passed = 0;
        for second in [10, 5, 10, 5, 10] {
            clock.set(START + seconds(second));
            passed += passes(&limiter(&fleet, algorithm, &spell(algorithm, 2, "2s")), "k", 1);
        }
        assert_eq!(passed, 2, "{algorithm}");
    }
}

#[test]
fn the_greatest_costs_and_waits_are_safe() {
    let (_server, fleet, _clock) = still();
    for algorithm in ALGORITHMS {
        let limiter = limiter(&fleet, algorithm, &spell(algorithm, 1, "366d"));
        let answer = limiter.reserve("k", u64::MAX, Duration::MAX).wait();
        assert_eq!(decision(answer).outcome(), Outcome::TooCostly);
        assert!(limiter.settle(limiter.check("k").wait().receipt(), u64::MAX).wait());
        let retry_after = decision(limiter.check("k").wait()).retry_after().unwrap();
        assert!(retry_after > limiter.limit().period() * 90, "{algorithm}");
    }
}

#[test]
fn a_long_log_expires_and_answers_across_many_entries() {
    let (_server, fleet, clock) = still();
    let log = limiter(&fleet, "log", "sliding-log 3000/h");
    for _ in 0..30 {
        assert_eq!(passes_at_once([&log], "k", 100), 100);
        clock.advance(seconds(1));
    }
    assert_eq!(decision(log.peek("k", 2501).wait()).retry_after(), Some(seconds(3600 + 25 - 30)));
    clock.set(START + seconds(3600 + 20));
    assert_eq!(remaining(&log, "k"), 2100);
}
