//! What nodes tell Redis after it was away, was late, or lost its data.

use floodweir_redis::testing::{Proxy, Server, eventually};
use floodweir_redis::{Charge, Source};

use crate::common::*;

#[test]
fn ten_outages_grant_no_second_allowance() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let nodes = [(); 8].map(|()| connect(proxy.options()));
    eventually("the nodes meet", || nodes.iter().all(|node| node.stats().nodes == 8));
    let limiters = nodes.each_ref().map(|node| limiter(node, "api", "fixed-window 1000/366d"));
    let spend = |calls| limiters.iter().map(|limiter| passes(limiter, "k", calls)).sum::<u64>();
    let mut passed = spend(1);
    for _ in 0..10 {
        proxy.cut();
        nodes.iter().for_each(|node| drop(outage(node)));
        passed += spend(200);
        proxy.heal();
        limiters.iter().for_each(until_redis_decides);
        eventually("the usage is reported", || {
            remaining(&limiters[0], "k") <= 1000u64.saturating_sub(passed)
        });
        passed += spend(20);
    }
    assert!((950..=1050).contains(&passed), "{passed}");
}

#[test]
fn a_call_whose_reply_is_late_is_admitted_and_counts_once() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let fleet =
        connect(proxy.options().with("timeout", "2s").unwrap().with("local-share", "1/8").unwrap());
    let limiter = limiter(&fleet, "api", "10/30d");
    assert_eq!(passes(&limiter, "k", 1), 1);
    proxy.hold_replies();
    let answer = limiter.check("k").wait();
    assert!(answer.is_allowed() && answer.source().is_degraded());
    proxy.heal();
    until_redis_decides(&limiter);
    assert_eq!(remaining(&limiter, "k"), 8);
}

#[test]
fn a_refusal_by_a_share_is_short_and_bans_nobody() {
    let mut server = Server::start();
    let fleet = connect(server.options().with("local-share", "1/4").unwrap());
    let limiter = limiter(&fleet, "api", "100/d");
    let ban = fleet.ban("api", "3/h".parse().unwrap(), &[seconds(3600)]).build().unwrap();
    server.kill();
    outage(&fleet);
    let call = || fleet.check_all(&[Charge::new(&limiter, "k", 1).ban(&ban)]).wait().answers()[0];
    let answers = [(); 50].map(|()| call());
    assert!(answers[..25].iter().all(|answer| answer.is_allowed()));
    for answer in &answers[25..] {
        assert!(answer.is_degraded_refusal() && !answer.is_banned());
        assert!(answer.decision().retry_after().unwrap() <= seconds(5));
    }
}

#[test]
fn a_blocked_client_stays_blocked_when_redis_loses_its_key() {
    let (server, fleet, clock) = still();
    for algorithm in ALGORITHMS {
        let limiter = limiter(&fleet, algorithm, &spell(algorithm, 3, "d"));
        assert_eq!(passes(&limiter, "k", 3), 3);
        server.command(&["FLUSHALL"]);
        clock.advance(seconds(5));
        let answer = limiter.check("k").wait();
        assert_eq!((answer.is_allowed(), answer.source()), (false, Source::Redis), "{algorithm}");
    }
}

#[test]
fn what_redis_lost_is_added_once_to_what_was_used_since() {
    let server = Server::start();
    let clock = floodweir::ManualClock::new(START);
    let nodes = [(); 3].map(|()| on_clock(&server, &clock));
    let limits = ALGORITHMS.map(|algorithm| spell(algorithm, 100, "366d"));
    for (number, limit) in limits.iter().map(String::as_str).chain(["100/month"]).enumerate() {
        for order in [[0, 1], [1, 0]] {
            let name = format!("api-{number}-{}", order[0]);
            let limiters = nodes.each_ref().map(|node| limiter(node, &name, limit));
            assert_eq!([passes(&limiters[0], "k", 20), passes(&limiters[1], "k", 40)], [20, 40]);
            server.command(&["FLUSHALL"]);
            clock.advance(seconds(1));
            assert_eq!(passes(&limiters[2], "k", 10), 10);
            order.iter().for_each(|&node| assert_eq!(passes(&limiters[node], "k", 1), 1));
            assert_eq!(remaining(&limiters[2], "k"), 28, "{limit}, {order:?}");
        }
    }
}

#[test]
fn a_grant_that_redis_lost_is_added_to_a_later_one() {
    let (server, fleet, clock) = still();
    let other = on_clock(&server, &clock);
    let limiters = [&fleet, &other].map(|node| limiter(node, "api", "100/month"));
    assert!(limiters[0].grant("k", 30, None).unwrap().wait());
    server.command(&["FLUSHALL"]);
    clock.advance(seconds(1));
    assert!(limiters[1].grant("k", 50, None).unwrap().wait());
    assert_eq!(remaining(&limiters[0], "k"), 180);
}

#[test]
fn after_a_step_of_redis_s_clock_clients_go_on_with_no_refill() {
    let server = Server::start();
    let clocks = [START + seconds(3600), START].map(floodweir::ManualClock::new);
    let nodes = clocks.each_ref().map(|clock| on_clock(&server, clock));
    let [before, after] = nodes.each_ref().map(|node| limiter(node, "api", "10/10s"));
    assert_eq!([passes(&before, "k", 10), passes(&after, "k", 1)], [10, 0]);
    clocks[1].advance(seconds(5));
    assert_eq!(passes(&after, "k", 10), 5);
}
