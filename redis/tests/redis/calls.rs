//! Calls to a healthy Redis.

use std::sync::mpsc;
use std::thread;

use floodweir::{Clock, ManualClock};
use floodweir_redis::testing::{Proxy, Server};
use floodweir_redis::{Charge, Fleet, Receipt, Source};

use crate::common::*;

#[test]
fn racing_nodes_admit_exactly_one_limit() {
    let server = Server::start();
    let fleets = [(); 3].map(|()| connect(server.options()));
    for algorithm in ALGORITHMS {
        let limiters = fleets
            .each_ref()
            .map(|fleet| limiter(fleet, algorithm, &spell(algorithm, 500, "366d")));
        let passed: u64 = thread::scope(|scope| {
            let callers: Vec<_> = limiters
                .iter()
                .cycle()
                .take(12)
                .map(|own| scope.spawn(|| passes(own, "k", 100)))
                .collect();
            callers.into_iter().map(|caller| caller.join().unwrap()).sum()
        });
        assert_eq!(passed, 500, "{algorithm}");
    }
    assert!(fleets.iter().all(|fleet| fleet.stats().degraded == 0));
}

#[test]
fn calls_that_share_a_run_see_each_other_whichever_way_they_take() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    proxy.set_delay(millis(5));
    let (fleet, mut random) = (connect(proxy.options()), fastrand::Rng::with_seed(1));
    for algorithm in ["gcra", "fixed-window", "sliding-counter"] {
        let limiter = fleet.limiter(algorithm, spell(algorithm, 900, "366d").parse().unwrap());
        let limiter = limiter.lease(false).build().unwrap();
        let (mut left, mut sent) = ([900; 20], Vec::new());
        for _ in 0..2000 {
            let number = random.usize(..left.len());
            let key = number.to_string();
            // A check takes the script's short way until a peek has opened its value.
            let charges = random.u8(..8) > 0;
            left[number] -= u64::from(charges);
            sent.push((
                if charges { limiter.check(&key) } else { limiter.peek(&key, 1) },
                left[number],
            ));
        }
        for (answer, left) in sent {
            assert_eq!(answer.wait().decision().remaining(), left, "{algorithm}");
        }
    }
}

#[test]
fn node_clocks_that_disagree_do_not_matter() {
    let server = Server::start();
    let behind = ManualClock::new(Clock::default().now() - seconds(10 * 3600));
    let fleets = [
        connect(server.options()),
        Fleet::builder(server.options()).clock(behind).connect().unwrap(),
    ];
    let limiters = fleets.each_ref().map(|fleet| limiter(fleet, "api", "2/h burst 4"));
    assert_eq!(passes_at_once(&limiters, "k", 11), 4);
}

#[test]
fn a_refusal_charges_no_other_limit_and_names_the_longest_wait() {
    let (_server, fleet, _clock) = still();
    let [wide, short, long] = [("wide", "10/h"), ("short", "1/m"), ("long", "1/h")]
        .map(|(name, limit)| limiter(&fleet, name, limit));
    let charges = [&wide, &short, &long].map(|limiter| Charge::new(limiter, "k", 1));
    assert_eq!(fleet.peek_all(&charges).wait().refused(), None);
    assert_eq!(fleet.check_all(&charges).wait().refused(), None);
    for source in [Source::Redis, Source::Known] {
        let verdict = fleet.check_all(&charges).wait();
        assert_eq!((verdict.refused(), verdict.answers()[2].source()), (Some(2), source));
        assert_eq!(verdict.answers()[0].decision().remaining(), 9);
        assert_eq!(verdict.answers()[0].receipt(), Receipt::default());
    }
    assert_eq!(remaining(&wide, "k"), 9);
    assert_eq!(fleet.check_all(&[]).wait().refused(), None);
}

#[test]
fn an_advisory_group_refuses_nothing_and_is_charged_only_when_all_passes() {
    let (mut server, fleet, _clock) = still();
    for key in ["in Redis", "locally"] {
        let [hard, tight, loose, other] = [("a", "2/h"), ("b", "1/h"), ("c", "9/h"), ("d", "9/h")]
            .map(|(name, limit)| limiter(&fleet, name, limit));
        let charge = |limiter| Charge::new(limiter, key, 1);
        let charges = [
            charge(&tight).advisory(0),
            charge(&loose).advisory(0),
            charge(&other).advisory(1),
            charge(&hard),
        ];
        let refusers = [(); 3].map(|()| fleet.check_all(&charges).wait().refused());
        assert_eq!(refusers, [None, None, Some(3)]);
        let left = [&tight, &loose, &other]
            .map(|limiter| limiter.peek(key, 0).wait().decision().remaining());
        assert_eq!(left, [0, 8, 7], "{key}");
        server.kill();
    }
}

#[test]
fn thousands_of_charges_fit_in_one_call() {
    let (_server, fleet, _clock) = still();
    let limiter = limiter(&fleet, "api", "sliding-log 1/h");
    let keys: Vec<String> = (0..4100).map(|key| key.to_string()).collect();
    let charges: Vec<_> = keys.iter().map(|key| Charge::new(&limiter, key, 1)).collect();
    let verdict = fleet.check_all(&charges).wait();
    assert_eq!((verdict.refused(), verdict.answers()[4099].source()), (None, Source::Redis));
    assert_eq!(remaining(&limiter, "4099"), 0);
}

#[test]
fn a_bucket_reserves_turns_up_to_the_longest_wait() {
    let (_server, fleet, _clock) = still();
    let bucket = limiter(&fleet, "bucket", "1/s burst 1");
    let turns = [(); 4].map(|()| bucket.reserve("k", 1, seconds(2)).wait().decision());
    assert_eq!(
        turns.map(|turn| turn.is_allowed().then(|| turn.delay().as_secs())),
        [Some(0), Some(1), Some(2), None]
    );
    assert!(
        bucket.reserve("k", 1, seconds(3)).wait().is_allowed(),
        "a known denial must not refuse a longer wait"
    );

    let window = limiter(&fleet, "window", "fixed-window 1/s");
    assert!(window.reserve("k", 1, seconds(2)).wait().is_allowed());
    assert_eq!(window.reserve("k", 1, seconds(2)).wait().decision().delay(), seconds(1));
}

#[test]
fn a_refused_client_costs_redis_one_call_a_second() {
    let (_server, fleet, clock) = still();
    let limiter = limiter(&fleet, "api", "1/h");
    assert_eq!(passes(&limiter, "k", 2), 1);
    for _ in 0..5000 {
        clock.advance(millis(1));
        assert!(!limiter.check("k").wait().is_allowed());
    }
    let stats = fleet.stats();
    assert_eq!((stats.calls, stats.known_denials), (2 + 5, 5000 - 5));
    assert!(limiter.check("k").is_ready());
}

#[test]
fn a_reset_a_refund_and_a_raised_limit_show_at_once_here_and_within_a_second_elsewhere() {
    let (server, here, clock) = still();
    let there = on_clock(&server, &clock);
    for change in ["reset", "refund", "raise"] {
        let (near, far) = (
            limiter(&here, change, "fixed-window 2/h"),
            limiter(&there, change, "fixed-window 2/h"),
        );
        let receipt = near.check_cost("k", 2).wait().receipt();
        assert_eq!(passes(&near, "k", 2) + passes(&far, "k", 2), 0);
        match change {
            "reset" => drop(near.reset("k")),
            "refund" => drop(near.refund(Receipt::from_words(receipt.to_words()))),
            _ => [&near, &far]
                .iter()
                .for_each(|node| node.set_limit("fixed-window 4/h".parse().unwrap()).unwrap()),
        }
        assert_eq!(passes(&near, "k", 1), 1, "{change}");
        clock.advance(seconds(1));
        assert_eq!(passes(&far, "k", 2), 1, "{change}");
    }
}

#[test]
fn a_receipt_of_another_limiter_or_of_nonsense_does_nothing() {
    let (_server, fleet, _clock) = still();
    let (one, other) = (limiter(&fleet, "one", "5/h"), limiter(&fleet, "other", "5/h"));
    let receipt = one.check_cost("k", 3).wait().receipt();
    assert_eq!(passes(&other, "k", 3), 3);
    for receipt in [receipt, Receipt::default(), Receipt::from_words([u64::MAX; 8])] {
        assert!(!other.refund(receipt).wait());
    }
    assert_eq!((remaining(&one, "k"), remaining(&other, "k"), one.last_known("k")), (2, 2, 2));
}

#[test]
fn a_result_comes_by_future_and_by_callback() {
    let (_server, fleet, _clock) = still();
    let limiter = limiter(&fleet, "api", "3/h");
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(runtime.block_on(limiter.check("k")).decision().remaining(), 2);

    limiter.check("k").on_ready(|_| {});
    let (send, receive) = mpsc::channel();
    let again = limiter.clone();
    limiter.check("k").on_ready(move |first| {
        again
            .check("k")
            .on_ready(move |second| send.send((first.is_allowed(), second.is_allowed())).unwrap());
    });
    assert_eq!(receive.recv().unwrap(), (true, false));
}

#[test]
fn a_callback_that_panics_stops_nothing() {
    let (server, fleet, _clock) = still();
    let limiter = limiter(&fleet, "api", "3/h");
    server.freeze();
    limiter.check("k").on_ready(|_| panic!("on purpose"));
    server.thaw();
    assert_eq!(remaining(&limiter, "k"), 2);
}

#[test]
fn concurrent_calls_share_script_runs() {
    let server = Server::start();
    let fleet = connect(server.options());
    let limiter = limiter(&fleet, "api", "1/h");
    server.freeze();
    let pending: Vec<_> = (0..2000).map(|key: u32| limiter.check(key.to_be_bytes())).collect();
    server.thaw();
    assert!(pending.into_iter().all(|pending| pending.wait().source() == Source::Redis));
    let stats = server.command(&["INFO", "commandstats"]);
    let runs: u32 =
        stats.split_once("evalsha:calls=").unwrap().1.split(',').next().unwrap().parse().unwrap();
    assert!(runs <= 40, "{runs} runs");
    let stats = fleet.stats();
    assert!(
        !stats.latency_p50.is_zero()
            && stats.latency_p50 <= stats.latency_p95
            && stats.latency_p95 <= stats.latency_p99
    );
}

#[test]
fn closing_answers_what_is_pending_and_later_calls_fall_back() {
    let (_server, fleet, _clock) = still();
    let limiter = limiter(&fleet, "api", "100/h");
    let pending: Vec<_> = (0..100).map(|_| limiter.check("k")).collect();
    fleet.close();
    fleet.close();
    assert!(
        pending.into_iter().all(|pending| pending.try_take().unwrap().source() == Source::Redis)
    );
    let late = limiter.check("k").try_take().unwrap();
    assert_eq!((late.source(), late.is_allowed()), (Source::Local, false));
}

#[test]
fn a_leaky_bucket_gives_no_turn_past_the_caller_s_wait() {
    let (_server, fleet, _clock) = still();
    let limiter = limiter(&fleet, "api", "leaky-bucket 10/s queue 50");
    let turns = [(); 60].map(|()| limiter.reserve("k", 1, millis(200)).wait().decision());
    let delays = turns.iter().filter(|turn| turn.is_allowed()).map(|turn| turn.delay().as_millis());
    assert_eq!(delays.collect::<Vec<_>>(), [0, 100, 200]);
}
