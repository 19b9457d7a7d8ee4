//! `concurrent` limits.

mod common;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use common::*;
use floodweir::{Charge, Limiter, Outcome, Wait, WaitStep, check_all};

fn held(limiter: &Limiter, key: &str) -> u64 {
    limiter.usage(key, None).used
}

#[test]
fn a_call_takes_its_cost_and_time_returns_nothing() {
    let (limiter, clock) = limiter("concurrent 5");
    let permit = limiter.hold(limiter.check_cost("k", 4)).unwrap();
    clock.advance(seconds(86_400));
    limiter.reset("k");
    assert_eq!(limiter.check_cost("k", 2).retry_after(), Some(seconds(1)));
    assert_eq!(limiter.check_cost("k", 6).outcome(), Outcome::TooCostly);
    drop(permit);
    limiter.settle(limiter.check("k").receipt(), 99);
    assert_eq!(held(&limiter, "k"), 0);
}

#[test]
fn a_guard_under_a_rate_refunds_nothing() {
    let (limiter, _) = limiter("2/d");
    assert_eq!((0..5).filter(|_| limiter.acquire("k").is_ok()).count(), 2);
}

#[test]
fn a_refusal_by_a_rate_takes_no_permit() {
    let ((permits, _), (rate, _)) = (limiter("concurrent 5"), limiter("1/d"));
    let call = || check_all(&mut [Charge::new(&permits, "k", 1), Charge::new(&rate, "k", 1)]);
    assert_eq!((call(), call(), held(&permits, "k")), (None, Some(1), 1));
}

#[test]
fn permits_outlast_a_flood_and_edits() {
    let (limiter, _) = limiter_with("concurrent 3", |builder| builder.max_keys(100));
    let mut permits: Vec<_> = (0..3).map(|_| limiter.acquire("k").unwrap()).collect();
    assert!((0..20_000).all(|key| limiter.acquire(key.to_string()).is_ok()));
    let crowd: Vec<_> = (0..2000).filter_map(|key| limiter.acquire(key.to_string()).ok()).collect();
    assert!((99..120).contains(&crowd.len()), "{}", crowd.len());
    drop(crowd);
    assert!(limiter.acquire("new").is_ok());

    limiter.set_limit("concurrent 2".parse().unwrap());
    limiter.set_scale(0.5).unwrap();
    permits.truncate(1);
    assert!(limiter.acquire("k").is_err());
    permits.clear();
    assert_eq!((held(&limiter, "k"), limiter.stats().evicted), (0, 0));
}

#[test]
fn a_rate_never_turns_into_permits() {
    let (limiter, _) = limiter("5/d");
    let charge = limiter.check_cost("k", 5);
    limiter.set_limit("concurrent 2".parse().unwrap());
    let permit = limiter.acquire("k").unwrap();
    limiter.refund(charge.receipt());
    assert_eq!(held(&limiter, "k"), 1);
    limiter.set_limit("5/d".parse().unwrap());
    assert_eq!(passes(&limiter, "k", 9), 5);
    drop(permit);
    assert_eq!(passes(&limiter, "k", 9), 0);
}

#[test]
fn racing_callers_never_hold_more_than_the_limit() {
    let (limiter, (inside, most)) =
        (Limiter::new("concurrent 3".parse().unwrap()), (AtomicU64::new(0), AtomicU64::new(0)));
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..300 {
                    let _permit = limiter.hold(limiter.wait("k", 1, seconds(600))).unwrap();
                    most.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
                    thread::yield_now();
                    inside.fetch_sub(1, SeqCst);
                }
            });
        }
    });
    assert!(most.into_inner() <= 3);
    assert_eq!(held(&limiter, "k"), 0);
}

#[test]
fn waiters_are_served_in_order_and_one_that_leaves_holds_nobody_up() {
    let (limiter, order) = (Limiter::new("concurrent 2".parse().unwrap()), Mutex::new(Vec::new()));
    let first = limiter.acquire("k").unwrap();
    // One permit is free, but the first in the queue needs both.
    let mut waits = [2, 2, 1, 2].map(|cost| Wait::new(&limiter, "k", cost, seconds(600)));
    assert!(waits.iter_mut().all(|wait| matches!(wait.step(), WaitStep::Queue(_))));
    let [gone, rest @ ..] = waits;
    thread::scope(|scope| {
        for (number, mut wait) in rest.into_iter().enumerate().rev() {
            let (limiter, order) = (&limiter, &order);
            scope.spawn(move || {
                loop {
                    match wait.step() {
                        WaitStep::Queue(woken) => woken.wait(),
                        WaitStep::Done(decision) => {
                            let _permit = limiter.hold(decision).unwrap();
                            break order.lock().unwrap().push(number);
                        }
                        WaitStep::Sleep(_) => unreachable!(),
                    }
                }
            });
        }
        drop((gone, first));
    });
    assert_eq!(order.into_inner().unwrap(), [0, 1, 2]);
}

#[test]
fn a_wait_for_a_permit_ends_with_its_time() {
    let limiter = Limiter::new("concurrent 1".parse().unwrap());
    let (_permit, started) = (limiter.acquire("k").unwrap(), std::time::Instant::now());
    assert!(!limiter.wait("k", 1, millis(30)).is_allowed());
    assert!(started.elapsed() >= millis(30));
    assert_eq!(limiter.stats().denied, 1);
}

#[test]
fn a_wait_that_nobody_drives_holds_nobody_up_past_its_time() {
    let limiter = Limiter::new("concurrent 1".parse().unwrap());
    let permit = limiter.acquire("k").unwrap();
    let mut forgotten = [(); 2].map(|()| Wait::new(&limiter, "k", 1, millis(30)));
    assert!(forgotten.iter_mut().all(|wait| matches!(wait.step(), WaitStep::Queue(_))));
    drop(permit);
    let started = std::time::Instant::now();
    drop(limiter.hold(limiter.wait("k", 1, seconds(20))).expect("the permit is free"));
    assert!(started.elapsed() < seconds(20));

    let _permit = limiter.acquire("k").expect("there is no queue");
    for mut late in forgotten {
        assert!(matches!(late.step(), WaitStep::Done(decision) if !decision.is_allowed()));
    }
}
