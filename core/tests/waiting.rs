//! Waiting for a turn.

mod common;

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use common::*;
use floodweir::{Charge, Decision, Limiter, ManualClock, Outcome, Turn, check_all};

fn granted(limiter: &Limiter) -> Decision {
    match limiter.reserve("k", 1, seconds(10)) {
        Turn::Granted(decision) => decision,
        other => panic!("{other:?}"),
    }
}

#[test]
fn buckets_serve_callers_in_order() {
    for limit in ["1/s", "leaky-bucket 1/s queue 1"] {
        let (limiter, _) = limiter(limit);
        assert_eq!(
            [(); 4].map(|()| granted(&limiter).delay()),
            [0, 1, 2, 3].map(seconds),
            "{limit}"
        );
        assert!(!limiter.check("k").is_allowed(), "a plain call must not jump the queue");
    }
}

#[test]
fn only_the_last_turn_can_be_given_back() {
    let (limiter, _) = limiter("1/s");
    let [_, second, third] = [(); 3].map(|()| granted(&limiter));
    limiter.cancel(second.receipt());
    assert_eq!(limiter.peek("k", 1).retry_after(), Some(seconds(3)));
    limiter.cancel(third.receipt());
    assert_eq!(granted(&limiter).delay(), seconds(2));
}

#[test]
fn a_hopeless_wait_fails_at_once_and_charges_nothing() {
    for limit in [
        "1/d",
        "leaky-bucket 1/d queue 5",
        "fixed-window 1/d",
        "sliding-counter 1/d",
        "sliding-log 1/d",
    ] {
        let (limiter, _) = limiter(limit);
        let first = limiter.check("k");
        // Either would hang the test if it slept.
        assert_eq!(limiter.wait("k", 1, seconds(80_000)).outcome(), Outcome::Denied, "{limit}");
        assert_eq!(limiter.wait("k", 7, Duration::MAX).outcome(), Outcome::TooCostly);
        assert_eq!(limiter.peek("k", 0).reset_after(), first.reset_after());
    }
}

#[test]
fn windows_grant_turns_in_order() {
    let (limiter, _frozen) = limiter("fixed-window 1/5s");
    assert_eq!([(); 2].map(|()| granted(&limiter).delay()), [Duration::ZERO, seconds(5)]);
    assert_eq!((limiter.stats().allowed, limiter.stats().denied), (2, 0));
}

#[test]
fn a_blocking_wait_sleeps_until_its_turn() {
    for limit in ["1/40ms", "sliding-log 1/40ms"] {
        let (limiter, start) = (Limiter::new(limit.parse().unwrap()), Instant::now());
        for _ in 0..3 {
            let decision = limiter.wait("k", 1, seconds(60));
            assert!(decision.is_allowed() && decision.delay().is_zero());
        }
        assert!(start.elapsed() >= millis(79), "{limit}");
    }
}

#[test]
fn a_wait_for_a_turn_past_its_deadline_is_refused() {
    let (limiter, _frozen) = limiter("sliding-log 1/10ms");
    let _ = limiter.check("k");
    assert_eq!(limiter.wait("k", 1, millis(5)).outcome(), Outcome::Denied);
}

#[tokio::test]
async fn an_async_wait_runs_on_the_hosts_timer() {
    let (limiter, start) = (Limiter::new("1/30ms".parse().unwrap()), Instant::now());
    let waits = async move {
        for _ in 0..3 {
            assert!(limiter.wait_async("k", 1, seconds(60), tokio::time::sleep).await.is_allowed());
        }
    };
    tokio::spawn(waits).await.unwrap();
    assert!(start.elapsed() >= millis(59));
}

#[test]
fn dropping_an_async_wait_gives_its_turn_back() {
    let (limiter, _) = limiter("1/s");
    let _ = limiter.check("k");
    {
        let wait = pin!(limiter.wait_async("k", 1, seconds(10), |_| std::future::pending::<()>()));
        assert!(wait.poll(&mut Context::from_waker(Waker::noop())).is_pending());
        assert_eq!(limiter.peek("k", 1).retry_after(), Some(seconds(2)));
    }
    assert_eq!(limiter.peek("k", 1).retry_after(), Some(seconds(1)));
}

#[test]
fn a_part_of_several_limits_may_wait() {
    let ((slow, _), (quick, _)) = (limiter("1/2s"), limiter("10/s"));
    let parts = || [Charge::new(&slow, "k", 1).max_wait(seconds(3)), Charge::new(&quick, "k", 1)];
    let [mut first, mut second, mut third] = [(); 3].map(|()| parts());
    assert_eq!(
        [check_all(&mut first), check_all(&mut second), check_all(&mut third)],
        [None, None, Some(0)]
    );
    assert_eq!((second[0].decision().delay(), remaining(&quick, "k")), (seconds(2), 8));
}

/// Sleeps on the manual clock as tokio does: to the next whole millisecond, and one more.
fn coarse_timer(clock: &ManualClock) -> impl Fn(Duration) -> std::future::Ready<()> + Clone {
    move |time| {
        let end = (clock.now() + time).as_nanos().div_ceil(1_000_000) + 1;
        clock.set(millis(end as u64));
        std::future::ready(())
    }
}

fn finish<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("nothing here waits"),
    }
}

#[test]
fn one_caller_reaches_a_fast_rate_on_a_coarse_timer_and_never_passes_it() {
    for limit in ["leaky-bucket 5000/s", "5000/s burst 1", "5000/s burst 3"] {
        let (limiter, clock) = limiter(limit);
        for call in 0..10_000u32 {
            let wait = limiter.wait_async("k", 1, seconds(1), coarse_timer(&clock));
            assert!(finish(wait).is_allowed());
            let earliest = Duration::from_micros(200) * call.saturating_sub(2);
            assert!(clock.now() - START >= earliest, "{limit}: call {call} was early");
        }
        assert!(clock.now() - START < millis(2050), "{limit}: {:?}", clock.now() - START);
    }
}

#[test]
fn turns_that_an_idle_caller_left_unused_are_not_made_up() {
    let (limiter, clock) = limiter("leaky-bucket 5000/s");
    let wait = || finish(limiter.wait_async("k", 1, seconds(1), coarse_timer(&clock)));
    (0..100).for_each(|_| assert!(wait().is_allowed()));
    clock.advance(seconds(1));
    let began = clock.now();
    assert!(wait().is_allowed() && wait().is_allowed());
    assert!(clock.now() > began);
}

#[cfg(feature = "stream")]
#[test]
fn a_stream_is_paced_by_its_costs_even_if_an_item_is_above_the_capacity() {
    use futures_util::{StreamExt, stream};
    let (limiter, clock) = limiter("1000/s burst 100");
    let chunks = stream::iter([100, 0, 250, 1000, 50]);
    let paced = floodweir::throttle(chunks, &limiter, 7, |&bytes| bytes, coarse_timer(&clock));
    let times = paced.map(|_| (clock.now() - START).as_millis()).collect::<Vec<_>>();
    for (time, earliest) in finish(times).into_iter().zip([0, 0, 250, 1250, 1300]) {
        assert!((earliest..earliest + 5).contains(&time), "{time} for {earliest}");
    }
}
