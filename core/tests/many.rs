//! Many keys in one call.

mod common;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use common::*;
use floodweir::{Decision, Limiter, OnFull};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn limits() -> impl Strategy<Value = String> {
    let others = ["calendar 20/day", "concurrent 20", "4294967291/366d burst 20"].map(String::from);
    let limits = ALGORITHMS.map(|algorithm| spell(algorithm, 20, "s")).into_iter().chain(others);
    prop::sample::select(limits.collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_batch_has_the_results_and_counts_of_single_calls(
        limit in limits(),
        rounds in prop::collection::vec(
            (prop::collection::vec((0..12u64, prop_oneof![9 => 0..4u64, 1 => 19..23u64]), 0..200), 0..700u64, 0..12u8),
            1..8,
        ),
    ) {
        let (one, many) = (limiter(&limit), limiter(&limit));
        let mut answers = Vec::<Decision>::new();
        for (calls, pass, event) in rounds {
            let expected: Vec<_> = calls.iter().map(|&(key, cost)| one.0.check_cost(key, cost)).collect();
            let (keys, costs): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
            many.0.check_many_costs(&keys, &costs, &mut answers);
            prop_assert_eq!(&answers, &expected);
            for ((limiter, clock), decisions) in [(&one, &expected), (&many, &answers)] {
                match event {
                    0 => limiter.pause(3, millis(500)),
                    1 => limiter.set_scale(0.5).unwrap(),
                    2 => limiter.set_limit("fixed-window 15/s".parse().unwrap()),
                    3 | 4 => decisions.iter().step_by(2).for_each(|d| limiter.refund(d.receipt())),
                    _ => {}
                }
                clock.advance(millis(pass));
            }
        }
        let counts = |limiter: &Limiter| (limiter.stats().allowed, limiter.stats().denied);
        prop_assert_eq!(counts(&many.0), counts(&one.0));
    }
}

#[test]
fn a_new_key_that_repeats_gets_its_whole_burst_on_the_system_clock() {
    let (limiter, mut answers) = (Limiter::new("5/h".parse().unwrap()), Vec::<Decision>::new());
    for key in 0..1000 {
        limiter.check_many(&[key; 6], &mut answers);
        let seen: Vec<_> = answers.iter().map(|d| (d.is_allowed(), d.remaining())).collect();
        assert_eq!(seen, [(true, 4), (true, 3), (true, 2), (true, 1), (true, 0), (false, 0)]);
    }
}

#[test]
fn a_batch_that_is_descheduled_refuses_nobody_falsely() {
    let (limiter, clock) = limiter("10/s burst 2");
    assert!(limiter.check("a").is_allowed() && limiter.check("b").is_allowed());
    let mut allowed = [false; 2];
    _ = limiter.decide_many(
        2,
        true,
        |index| (["a", "b"][index], 1),
        |index, decision| {
            allowed[index] = decision.is_allowed();
            if index == 0 {
                clock.advance(millis(500));
                assert!(limiter.check("b").is_allowed());
            }
        },
    );
    assert_eq!(allowed, [true, true]);
    assert_eq!(limiter.stats().denied, 0);
}

#[test]
fn racing_batches_admit_exactly_the_limit_while_the_table_grows() {
    for algorithm in ALGORITHMS {
        let (limiter, _) = limiter(&spell(algorithm, 10, "h"));
        let passed = AtomicU64::new(0);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let mut allowed = Vec::<bool>::new();
                    for start in (0..20_000u64).step_by(25) {
                        let keys: Vec<_> = (0..100).map(|i| start + i % 25).collect();
                        limiter.check_many(&keys, &mut allowed);
                        passed.fetch_add(allowed.iter().filter(|&&a| a).count() as u64, Relaxed);
                    }
                });
            }
        });
        assert_eq!(passed.into_inner(), 200_000, "{algorithm}");
    }
}

#[test]
fn a_full_table_turns_away_only_the_new_keys_of_a_batch() {
    let (limiter, _) = limiter_with("5/h", |builder| builder.max_keys(10).on_full(OnFull::Refuse));
    let mut allowed = Vec::<bool>::new();
    limiter.check_many(&(0..100).chain(0..3).collect::<Vec<_>>(), &mut allowed);
    assert!(!allowed[99] && allowed[100..] == [true; 3]);
    assert!(!limiter.most_denied().is_empty());
}

#[test]
fn a_batch_of_bools_holds_no_permit_that_nobody_could_release() {
    let (limiter, _) = limiter("concurrent 2");
    let batch = || limiter.check_many(&["a", "a", "a"], &mut Vec::<bool>::new());
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(batch)).is_err());
    assert_eq!(limiter.usage("a", None).used, 0);
}

#[test]
#[should_panic = "each key needs one cost"]
fn a_batch_refuses_more_costs_than_keys() {
    limiter("5/h").0.check_many_costs(&["a"], &[1, 2], &mut Vec::<bool>::new());
}
