//! What the key table promises about memory, reuse and floods.

mod common;

use common::*;
use floodweir::{Charge, Limiter, MemoryBudget, OnFull, check_all};

/// Charges one-off keys, and returns how many were refused.
fn flood(limiter: &Limiter, keys: std::ops::Range<u64>, cost: u64) -> usize {
    keys.filter(|key| !limiter.check_cost(key.to_le_bytes(), cost).is_allowed()).count()
}

#[test]
fn below_max_keys_no_key_is_forgotten() {
    for max_keys in [1, 2, 7, 100, 8191, 70_000] {
        for on_full in [OnFull::Evict, OnFull::Refuse] {
            let (limiter, _) = limiter_with("1/h", |b| b.max_keys(max_keys).on_full(on_full));
            assert_eq!(flood(&limiter, 0..max_keys, 1), 0);
            assert_eq!(flood(&limiter, 0..max_keys, 1), max_keys as usize);
        }
    }
}

#[test]
fn the_room_of_idle_keys_is_reused_unprompted() {
    for algorithm in ALGORITHMS {
        let (limiter, clock) = limiter(&spell(algorithm, 5, "s"));
        let sizes = [0, 1, 2, 3, 4].map(|round| {
            flood(&limiter, round * 20_000..(round + 1) * 20_000, 1);
            clock.advance(seconds(2));
            limiter.stats().bytes
        });
        assert!(sizes[4] < sizes[0] * 3 / 2, "{algorithm}: {sizes:?}");
        assert_eq!(limiter.stats().evicted, 0);
    }
}

#[test]
fn a_flood_frees_no_blocked_client_and_refuses_no_newcomer() {
    for algorithm in ALGORITHMS {
        for max_keys in [1, 2, 10, 1000, 9000] {
            let (limiter, _) = limiter_with(&spell(algorithm, 5, "h"), |b| b.max_keys(max_keys));
            // Every key that the table promises to hold is a blocked one.
            assert_eq!(flood(&limiter, 0..max_keys, 5), 0);
            assert_eq!(flood(&limiter, max_keys..3 * max_keys, 1), 0);
            let full = limiter.stats().bytes;
            assert_eq!(flood(&limiter, 3 * max_keys..11 * max_keys, 1), 0);
            assert_eq!(
                flood(&limiter, 0..max_keys, 1),
                max_keys as usize,
                "{algorithm} {max_keys}"
            );
            let stats = limiter.stats();
            assert!(stats.bytes <= full + full / 20 && stats.keys <= max_keys * 7 / 5 + 1);
            assert_eq!(stats.keys + stats.evicted, 11 * max_keys);
        }
    }
}

#[test]
fn a_default_table_holds_a_million_keys_and_a_larger_flood_frees_nobody() {
    let (limiter, _) = limiter("5/h");
    assert_eq!(flood(&limiter, 0..1000, 5) + flood(&limiter, 1000..1_000_000, 1), 0);
    assert_eq!((limiter.stats().keys, limiter.stats().evicted), (1_000_000, 0));
    assert_eq!(flood(&limiter, 1_000_000..2_000_000, 1), 0);
    assert!(limiter.stats().keys <= 1_400_000);
    assert_eq!(flood(&limiter, 0..1000, 1), 1000);
}

#[test]
fn a_flood_does_not_hide_a_client_that_keeps_calling() {
    for (algorithm, max_keys) in
        [("gcra", 10_000), ("sliding-counter", 10_000), ("sliding-log", 10_000), ("gcra", 66_000)]
    {
        let (limiter, _) = limiter_with(&spell(algorithm, 40, "h"), |b| b.max_keys(max_keys));
        // Every other key owes as much as the client ever can.
        flood(&limiter, 100_000..100_000 + max_keys * 3 / 2, 40);
        let passed: u64 = (0..70)
            .map(|thousand| {
                flood(&limiter, thousand * 1000..(thousand + 1) * 1000, 40);
                passes(&limiter, "regular", 1)
            })
            .sum();
        assert_eq!(passed, 40, "{algorithm}");
    }
}

#[test]
fn a_table_that_refuses_forgets_nobody_and_says_when_to_return() {
    for algorithm in ALGORITHMS {
        let (limiter, clock) =
            limiter_with(&spell(algorithm, 1, "m"), |b| b.max_keys(10).on_full(OnFull::Refuse));
        assert_eq!(flood(&limiter, 0..1000, 1), 990);
        assert_eq!(flood(&limiter, 0..10, 1), 10);
        assert_eq!(limiter.stats().evicted, 0);
        assert_eq!(limiter.peek("new", 1), limiter.check("new"));
        assert_eq!(
            check_all(&mut [Charge::new(&limiter, "a", 0), Charge::new(&limiter, "b", 1)]),
            Some(1)
        );

        limiter.reset(0u64.to_le_bytes());
        assert!(limiter.check("takes the freed place").is_allowed());
        clock.advance(limiter.check("new").retry_after().unwrap());
        assert!(limiter.check("new").is_allowed(), "{algorithm}");
    }
}

#[test]
fn one_call_may_bring_more_new_keys_than_the_table_holds() {
    let (limiter, _) = limiter_with("1/h", |b| b.max_keys(2));
    let keys: Vec<_> = (0..50).map(|key| format!("{key}")).collect();
    for _ in 0..2 {
        let mut parts: Vec<_> = keys.iter().map(|key| Charge::new(&limiter, key, 1)).collect();
        assert_eq!(check_all(&mut parts), None);
        assert!(keys.iter().all(|key| remaining(&limiter, key) == 0));
        keys.iter().for_each(|key| limiter.reset(key));
    }
}

#[test]
fn limiters_that_share_a_budget_act_as_full_within_it() {
    let budget = MemoryBudget::new(1 << 20);
    let limiters = ALGORITHMS.map(|algorithm| {
        limiter_with(&spell(algorithm, 5, "h"), |b| b.memory_budget(budget.clone())).0
    });
    for limiter in &limiters {
        assert_eq!(passes(limiter, "blocked", 9), 5);
        assert_eq!(flood(limiter, 0..50_000, 1), 0);
        assert_eq!(passes(limiter, "blocked", 1), 0);
        assert!(limiter.stats().evicted > 0);
    }
    assert!((1 << 19..3 << 19).contains(&budget.used()), "{}", budget.used());
    drop(limiters);
    assert_eq!(budget.used(), 0);
}

#[test]
fn a_log_that_is_short_of_memory_errs_toward_refusing_and_reclaims_idle_logs() {
    let budget = MemoryBudget::new(100_000);
    let (limiter, clock) =
        limiter_with("sliding-log 4000/m", |b| b.max_keys(100).memory_budget(budget.clone()));
    let spread = |key: &str, calls: u64| -> u64 {
        let call = |_| {
            clock.advance(millis(2));
            passes(&limiter, key, 1)
        };
        (0..calls).map(call).sum()
    };
    assert_eq!(["a", "b", "c", "d"].map(|key| spread(key, 5000)), [4000; 4]);
    assert!(budget.used() < 101_000);

    clock.advance(seconds(120));
    assert_eq!(spread("e", 4000), 4000);
    clock.advance(seconds(56));
    assert!(
        (1990..=2000).contains(&remaining(&limiter, "e")),
        "the older half has expired on time"
    );
}

#[test]
fn an_idle_limiter_is_small_whatever_its_max_keys() {
    let (limiter, _) = limiter_with("1/s", |b| b.max_keys(10_000_000_000));
    assert!(limiter.stats().bytes < 48 << 10);
    assert!(limiter.check("k").is_allowed());
}

#[test]
fn the_bounds_change_while_keys_keep_their_state() {
    let (limiter, _) = limiter_with("1/h", |b| b.max_keys(10).on_full(OnFull::Refuse));
    assert_eq!(flood(&limiter, 0..100, 1), 90);
    limiter.set_bounds(1000, OnFull::Refuse).unwrap();
    assert_eq!(flood(&limiter, 0..1000, 1), 10);
    limiter.set_bounds(100, OnFull::Evict).unwrap();
    assert_eq!(flood(&limiter, 1000..1100, 1), 0);
    assert!(limiter.stats().keys <= 125 && limiter.set_bounds(0, OnFull::Evict).is_err());
}
