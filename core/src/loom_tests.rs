//! Loom runs the real table through the interleavings of a few calls: `make check-loom`.
//!
//! Under loom a shard starts with one line, so three keys are enough to make it grow or evict.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::{Charge, Limiter, ManualClock, check_all};

fn model(test: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.max_branches = 100_000;
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&runs);
    model.check(move || {
        counter.fetch_add(1, Ordering::Relaxed);
        test();
    });
    let runs = runs.load(Ordering::Relaxed);
    println!("{runs} interleavings");
    assert!(runs > 1, "the threads share nothing that loom can see");
}

fn limiter(limit: &str, max_keys: u64) -> (Arc<Limiter>, ManualClock) {
    let clock = ManualClock::new(Duration::from_secs(1_798_848_000));
    let builder = Limiter::builder(limit.parse().unwrap()).max_keys(max_keys).clock(clock.clone());
    (Arc::new(builder.build().unwrap()), clock)
}

/// Runs two closures at once, and adds up what they return.
fn race(
    limiter: &Arc<Limiter>,
    here: impl FnOnce(&Limiter) -> u64,
    there: impl FnOnce(&Limiter) -> u64 + Send + 'static,
) -> u64 {
    let shared = Arc::clone(limiter);
    let thread =
        loom::thread::Builder::new().stack_size(1 << 16).spawn(move || there(&shared)).unwrap();
    here(limiter) + thread.join().unwrap()
}

fn pass(limiter: &Limiter, key: &str) -> u64 {
    limiter.check(key).is_allowed().into()
}

fn remaining(limiter: &Limiter, key: &str) -> u64 {
    limiter.peek(key, 0).remaining()
}

#[test]
fn two_inserts_of_one_key_share_one_slot() {
    model(|| {
        let (limiter, _) = limiter("1/h", 8);
        assert_eq!(race(&limiter, |l| pass(l, "k"), |l| pass(l, "k")), 1);
        assert_eq!(limiter.stats().keys, 1);
    });
}

#[test]
fn racing_checks_never_tear_or_lose_a_state() {
    // The second limit's states differ in both of their words.
    for limit in ["3/h", "4294967291/366d burst 3", "sliding-counter 3/h", "sliding-log 3/h"] {
        model(move || {
            let (limiter, _) = limiter(limit, 8);
            pass(&limiter, "k");
            assert_eq!(race(&limiter, |l| pass(l, "k") + pass(l, "k"), |l| pass(l, "k")), 2);
        });
    }
}

#[test]
fn a_check_survives_growth() {
    model(|| {
        let (limiter, _) = limiter("2/h", 8);
        assert_eq!(pass(&limiter, "k") + pass(&limiter, "b"), 2);
        let before = limiter.stats().bytes;
        assert_eq!(race(&limiter, |l| pass(l, "k") + pass(l, "k"), |l| pass(l, "grows")), 2);
        assert!(limiter.stats().bytes > before);
        assert_eq!(["k", "b", "grows"].map(|key| remaining(&limiter, key)), [0, 1, 1]);
    });
}

#[test]
fn a_recovered_key_that_calls_is_not_lost_to_reuse() {
    // Upkeep would be due after a longer period, and send both calls through the mutex.
    for limit in ["1/ms", "sliding-log 1/ms"] {
        model(move || {
            let (limiter, clock) = limiter(limit, 8);
            assert_eq!(pass(&limiter, "k") + pass(&limiter, "b"), 2);
            clock.advance(Duration::from_millis(1));
            assert_eq!(race(&limiter, |l| pass(l, "k"), |l| pass(l, "reuses")), 2);
            assert_eq!(["k", "b", "reuses"].map(|key| remaining(&limiter, key)), [0, 1, 0]);
        });
    }
}

#[test]
fn eviction_judges_keys_by_their_latest_debt() {
    model(|| {
        let (limiter, _) = limiter("10/h", 1);
        let _ = limiter.check_cost("k", 1);
        let _ = limiter.check_cost("b", 2);
        race(&limiter, |l| l.check_cost("k", 5).remaining(), |l| pass(l, "evicts"));
        // The key was either charged first and kept, or evicted first and then charged afresh.
        let stats = limiter.stats();
        assert!([(4, 1), (5, 2)].contains(&(remaining(&limiter, "k"), stats.evicted)));
    });
}

#[test]
fn a_check_survives_a_change_of_layout() {
    model(|| {
        let (limiter, _) = limiter("2/h", 8);
        pass(&limiter, "k");
        let change = |l: &Limiter| {
            l.set_limit("fixed-window 2/h".parse().unwrap());
            0
        };
        assert_eq!(race(&limiter, |l| pass(l, "k") + pass(l, "k"), change), 1);
    });
}

#[test]
fn several_keys_are_charged_all_or_nothing() {
    fn both<'a>(a: Charge<'a>, b: Charge<'a>) -> u64 {
        check_all(&mut [a, b]).is_none().into()
    }
    // Under loom a key has one digest in all limiters, and parts with one digest take the mutexes.
    for key in ["k", "other"] {
        model(move || {
            let ((first, _), (second, _)) = (limiter("2/h", 8), limiter("3/h", 8));
            assert_eq!(pass(&first, "k") + pass(&second, key), 2);
            let other = Arc::clone(&second);
            let here = |l: &Limiter| both(Charge::new(l, "k", 1), Charge::new(&second, key, 1));
            let there =
                move |l: &Limiter| both(Charge::new(&other, key, 1), Charge::new(l, "k", 1));
            assert_eq!(race(&first, here, there), 1);
            assert_eq!((remaining(&first, "k"), remaining(&second, key)), (0, 1));
        });
    }
}

#[test]
fn a_check_with_no_lock_is_not_lost_to_a_holder_of_its_line() {
    for limit in ["2/h", "sliding-counter 2/h"] {
        model(move || {
            let (limiter, _) = limiter(limit, 8);
            assert_eq!(pass(&limiter, "k") + pass(&limiter, "b"), 2);
            let both = |l: &Limiter| {
                check_all(&mut [Charge::new(l, "k", 1), Charge::new(l, "b", 1)]).is_none().into()
            };
            assert_eq!(race(&limiter, |l| pass(l, "k"), both), 1);
            assert_eq!(remaining(&limiter, "k"), 0);
        });
    }
}

#[test]
fn a_check_with_no_lock_never_charges_the_key_that_took_its_slot() {
    model(|| {
        let (limiter, _) = limiter("3/h", 8);
        assert_eq!(pass(&limiter, "b") + pass(&limiter, "k"), 2);
        limiter.reset("b");
        // The sweep drops `b`, so `k` moves up, and the new key gets its slot with an equal state.
        assert_eq!(race(&limiter, |l| pass(l, "k"), |l| pass(l, "new")), 2);
        assert_eq!(["k", "new"].map(|key| remaining(&limiter, key)), [1, 2]);
    });
}

#[test]
fn a_permit_has_one_holder_and_always_returns() {
    model(|| {
        let (limiter, _) = limiter("concurrent 1", 8);
        let inside = Arc::new(loom::sync::atomic::AtomicU64::new(0));
        drop(limiter.acquire("k"));
        let call = move |l: &Limiter| {
            let Ok(_permit) = l.acquire("k") else { return 0 };
            assert_eq!(inside.fetch_add(1, std::sync::atomic::Ordering::Relaxed), 0);
            inside.fetch_sub(1, std::sync::atomic::Ordering::Relaxed)
        };
        assert!(race(&limiter, call.clone(), call) >= 1);
        assert_eq!(remaining(&limiter, "k"), 1);
    });
}

#[test]
fn a_release_survives_growth_and_an_edit() {
    let grow = |l: &Limiter| pass(l, "grows");
    let edit = |l: &Limiter| {
        l.set_limit("concurrent 3".parse().unwrap());
        u64::from(l.acquire("k").is_ok())
    };
    for other in [grow, edit] {
        model(move || {
            let (limiter, _) = limiter("concurrent 2", 8);
            assert_eq!(pass(&limiter, "k") + pass(&limiter, "b"), 2);
            let receipt = limiter.check("k").receipt();
            let release = |l: &Limiter| {
                l.release(receipt);
                0
            };
            assert_eq!(race(&limiter, release, other), 1);
            assert_eq!(limiter.usage("k", None).used, 1);
        });
    }
}
