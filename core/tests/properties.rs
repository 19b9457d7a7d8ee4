//! Random sequences of calls, against the plain model.

mod common;
mod model;

use std::time::Duration;

use floodweir::{Algorithm, Charge, Limit, Limiter, ManualClock, check_all};
use model::Model;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn config() -> Config {
    Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn sizes(most: u64) -> impl Strategy<Value = u64> {
    prop_oneof![3 => 1..12u64, 1 => 1..100_000u64, 1 => 1..=most, 1 => Just(most)]
}

fn limits() -> impl Strategy<Value = Limit> {
    use Algorithm::*;
    let algorithms =
        prop::sample::select(vec![Gcra, LeakyBucket, FixedWindow, SlidingCounter, SlidingLog]);
    let periods = prop_oneof![1..5_000u64, 1..=366 * 86_400_000u64].prop_map(Duration::from_millis);
    let most = 1_000_000_000_000;
    (algorithms, sizes(most), periods, sizes(most)).prop_filter_map(
        "valid",
        |(algorithm, amount, period, capacity)| {
            let limit = Limit::new(algorithm, amount, period).ok()?;
            match algorithm {
                Gcra => limit.with_burst(capacity).ok(),
                LeakyBucket => limit.with_queue(capacity - 1).ok(),
                _ => Some(limit),
            }
        },
    )
}

/// A part of a whole that is not known yet: none, one, a fraction, all, or just over.
#[derive(Clone, Copy, Debug)]
struct Part(u8, f64);

impl Part {
    fn of(self, whole: u64) -> u64 {
        match self.0 {
            0 => 0,
            1 | 2 => 1,
            3 => whole,
            4 => whole + 1,
            _ => (whole as f64 * self.1 * self.1) as u64,
        }
    }
}

fn parts() -> impl Strategy<Value = Part> {
    (0..12u8, 0.0..1.0).prop_map(|(kind, fraction)| Part(kind, fraction))
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Wait(Part),
    Check(usize, Part),
    Peek(usize, Part),
    Settle(prop::sample::Index, Part),
    Reset(usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        6 => parts().prop_map(Step::Wait),
        12 => (0..2usize, parts()).prop_map(|(key, cost)| Step::Check(key, cost)),
        2 => (0..2usize, parts()).prop_map(|(key, cost)| Step::Peek(key, cost)),
        3 => (any::<prop::sample::Index>(), parts()).prop_map(|(which, cost)| Step::Settle(which, cost)),
        1 => (0..2usize).prop_map(Step::Reset),
    ];
    prop::collection::vec(step, 1..50)
}

fn on_clock(limit: Limit, clock: &ManualClock) -> Limiter {
    Limiter::builder(limit).clock(clock.clone()).build().unwrap()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_engine_agrees_with_the_model(limit in limits(), start in 0..2u64 << 60, steps in steps()) {
        let clock = ManualClock::new(Duration::from_nanos(start));
        let limiter = on_clock(limit, &clock);
        let mut models = [Model::new(limit), Model::new(limit)];
        let mut receipts = Vec::new();
        for step in steps {
            let now = clock.now().as_nanos() as u64;
            match step {
                Step::Wait(part) => clock.advance(Duration::from_nanos(part.of(limit.period().as_nanos() as u64))),
                Step::Check(key, cost) => {
                    let cost = cost.of(limit.capacity());
                    let decision = limiter.check_cost([key as u8], cost);
                    prop_assert_eq!(decision, models[key].check(now, cost));
                    if decision.is_allowed() {
                        receipts.push((key, decision.receipt(), models[key].receipt(now, cost)));
                    }
                }
                Step::Peek(key, cost) => {
                    let cost = cost.of(limit.capacity());
                    prop_assert_eq!(limiter.peek([key as u8], cost), models[key].peek(now, cost));
                }
                Step::Settle(which, cost) if !receipts.is_empty() => {
                    let (key, receipt, modelled) = receipts.swap_remove(which.index(receipts.len()));
                    let actual = cost.of(2 * limit.capacity().min(limit.amount()).min(100_000_000_000));
                    limiter.settle(receipt, actual);
                    models[key].settle(now, modelled, actual);
                }
                Step::Settle(..) => {}
                Step::Reset(key) => {
                    limiter.reset([key as u8]);
                    models[key].reset();
                }
            }
        }
    }

    #[test]
    fn a_denied_call_passes_at_its_retry_time_and_not_a_nanosecond_before(
        limit in limits(),
        scale in prop_oneof![Just(1.0), 0.05..1.0],
        calls in prop::collection::vec((parts(), parts()), 1..30),
    ) {
        let clock = ManualClock::new(common::START);
        let limiter = on_clock(limit, &clock);
        limiter.set_scale(scale).unwrap();
        for (pause, cost) in calls {
            clock.advance(Duration::from_nanos(pause.of(limit.period().as_nanos() as u64 / 8)));
            let cost = cost.of(limit.capacity());
            let Some(retry_after) = limiter.check_cost("k", cost).retry_after() else { continue };
            if (clock.now() + retry_after).as_nanos() >> 62 != 0 {
                break;
            }
            clock.advance(retry_after - Duration::from_nanos(1));
            prop_assert_eq!(limiter.check_cost("k", cost).retry_after(), Some(Duration::from_nanos(1)));
            clock.advance(Duration::from_nanos(1));
            prop_assert!(limiter.check_cost("k", cost).is_allowed());
        }
    }

    #[test]
    fn several_limits_agree_with_the_model(
        limits in prop::collection::vec(limits(), 3),
        calls in prop::collection::vec((parts(), prop::collection::vec((0..6usize, parts()), 0..11)), 1..12),
    ) {
        let clock = ManualClock::new(common::START);
        let limiters: Vec<_> = limits.iter().map(|&limit| on_clock(limit, &clock)).collect();
        let mut models: Vec<_> = (0..6).map(|key| Model::new(limits[key % 3])).collect();
        for (pause, parts) in calls {
            clock.advance(Duration::from_nanos(pause.of(limits[0].period().as_nanos() as u64)));
            let now = clock.now().as_nanos() as u64;
            let cost = |&(key, cost): &(usize, Part)| cost.of(limits[key % 3].capacity() / 3);
            let total = |key: usize| parts.iter().filter(|part| part.0 == key).map(cost).sum::<u64>();
            let name = |key: usize| ["a", "b"][key / 3];
            let mut charges: Vec<_> =
                parts.iter().map(|part| Charge::new(&limiters[part.0 % 3], name(part.0), cost(part))).collect();

            let refuser = check_all(&mut charges);
            let mut expected: Vec<_> = (0..6).map(|key| models[key].peek(now, total(key))).collect();
            prop_assert_eq!(refuser.is_none(), expected.iter().all(|decision| decision.is_allowed()));
            if refuser.is_none() {
                expected = (0..6).map(|key| models[key].check(now, total(key))).collect();
            }
            for (charge, part) in charges.iter().zip(&parts) {
                prop_assert_eq!(charge.decision(), expected[part.0]);
            }
        }
    }

    #[test]
    fn a_new_limit_keeps_what_was_used(from in limits(), to in limits(), cost in parts()) {
        let limiter = on_clock(from, &ManualClock::new(common::START));
        let used = cost.of(from.capacity()).min(from.capacity());
        prop_assert!(limiter.check_cost("k", used).is_allowed());
        limiter.set_limit(to);
        prop_assert_eq!(common::remaining(&limiter, "k"), to.capacity().saturating_sub(used));
    }

    #[test]
    fn a_copied_state_leaves_no_more_than_the_original(
        limit in limits(),
        calls in prop::collection::vec((parts(), parts()), 1..20),
    ) {
        let clock = ManualClock::new(common::START);
        let (original, copy) = (on_clock(limit, &clock), on_clock(limit, &clock));
        for (pause, cost) in calls {
            let decision = original.check_cost("k", cost.of(limit.capacity()));
            copy.set_state("k", decision.remaining(), decision.reset_after());
            prop_assert!(common::remaining(&copy, "k") <= decision.remaining());
            prop_assert_eq!(copy.peek("k", 0).reset_after(), decision.reset_after());
            clock.advance(Duration::from_nanos(pause.of(limit.period().as_nanos() as u64)));
        }
    }

    #[test]
    fn a_limit_prints_as_it_parses(limit in limits()) {
        prop_assert_eq!(limit.to_string().parse(), Ok(limit));
    }
}
