//! One Redis failing in each of its ways, and what a node does meanwhile.

use std::time::Instant;

use floodweir::{ManualClock, MemoryBudget, Outcome};
use floodweir_redis::testing::{Server, eventually, free_port};
use floodweir_redis::{Charge, Event, Fleet, OnFailure, Source};

use crate::common::*;

#[test]
fn a_service_starts_with_redis_down_and_uses_it_once_it_is_up() {
    let mut server = Server::start();
    server.kill();
    let (fleet, events) = watched(server.options());
    let limiter = limiter(&fleet, "api", "3/h");
    let first = limiter.check("k").try_take().unwrap();
    assert_eq!((first.source(), 1 + passes(&limiter, "k", 5)), (Source::Local, 3));
    assert!(!fleet.wait_connected(millis(300)));

    server.restart();
    until_redis_decides(&limiter);
    assert!(fleet.wait_connected(seconds(60)));
    assert!(
        matches!(&events()[..], [Event::OutageStarted { cause }, Event::OutageEnded { lasted }]
        if cause.contains("refused") && *lasted >= millis(300))
    );
    let stats = fleet.stats();
    assert_eq!((stats.breaker_open, stats.outages, stats.in_flight), (false, 1, 0));
    assert!(stats.degraded >= 6);
}

#[test]
fn a_blocked_client_stays_blocked_and_others_resume_where_they_were() {
    let (mut server, fleet, clock) = still();
    let limiters =
        ALGORITHMS.map(|algorithm| limiter(&fleet, algorithm, &spell(algorithm, 5, "h")));
    let other_node = on_clock(&server, &clock);
    for warm in &limiters {
        warm.set_local_share(Some(1.0)).unwrap();
        let elsewhere = other_node.limiter(warm.name(), warm.limit()).build().unwrap();
        assert_eq!(passes(&elsewhere, "blocked", 5) + passes(&elsewhere, "busy", 2), 7);
        assert_eq!((passes(warm, "blocked", 1), passes(warm, "busy", 1)), (0, 1));
    }
    server.kill();
    clock.advance(seconds(10));
    for warm in &limiters {
        assert_eq!(
            ["blocked", "busy", "new"].map(|key| passes(warm, key, 9)),
            [0, 2, 5],
            "{warm:?}"
        );
    }
}

#[test]
fn open_admits_all_and_closed_none_and_a_closed_rule_charges_no_other() {
    let (mut server, fleet, _clock) = still();
    let build = |mode: OnFailure| {
        fleet.limiter(&mode.to_string(), "2/h".parse().unwrap()).on_failure(mode).build().unwrap()
    };
    let [local, open, closed] = [OnFailure::Local, OnFailure::Open, OnFailure::Closed].map(build);
    server.kill();
    assert_eq!((passes(&open, "k", 9), open.check("k").wait().source()), (9, Source::FailedOpen));
    assert_eq!(open.check_cost("k", 3).wait().decision().outcome(), Outcome::TooCostly);

    let charges = [&local, &open, &closed].map(|limiter| Charge::new(limiter, "k", 1));
    let verdict = fleet.check_all(&charges).wait();
    assert_eq!(verdict.refused(), Some(2));
    assert!(verdict.answers()[2].is_unavailable());
    assert_eq!(verdict.answers()[2].decision().retry_after(), Some(seconds(1)));
    assert_eq!(passes(&local, "k", 9), 2);
    assert_eq!(fleet.check_all(&charges).wait().refused(), Some(0), "a real refusal comes first");
}

#[test]
fn refunds_debts_and_resets_apply_locally_in_an_outage() {
    let (mut server, fleet, _clock) = still();
    let limiter = limiter(&fleet, "tokens", "100/h");
    let before = limiter.check_cost("k", 10).wait().receipt();
    server.kill();
    assert!(!limiter.settle(before, 40).wait());
    let during = limiter.check_cost("k", 20).wait();
    assert_eq!((during.decision().remaining(), during.receipt().cost()), (40, 20));
    assert!(limiter.settle(during.receipt(), 5).wait());
    assert_eq!(limiter.last_known("k"), 55);
    assert!(!limiter.reset("k").wait());
    assert_eq!(limiter.last_known("k"), 100);
}

#[test]
fn eight_idle_nodes_find_each_other_and_each_enforces_a_share_that_never_blocks_for_ever() {
    let (mut server, clock) = (Server::start(), ManualClock::new(START));
    let mut nodes: Vec<Fleet> = (0..9).map(|_| on_clock(&server, &clock)).collect();
    eventually("nine are seen", || nodes.iter().all(|node| node.stats().nodes == 9));
    nodes.pop();
    eventually("one has left", || nodes.iter().all(|node| node.stats().nodes == 8));
    server.kill();

    let node = &nodes[0];
    assert_eq!(passes(&limiter(node, "even", "80/h"), "k", 80), 10);
    let overridden =
        node.limiter("half", "80/h".parse().unwrap()).local_share(0.5).build().unwrap();
    assert_eq!(passes(&overridden, "k", 80), 40);
    for (limit, cost, fleet_calls_an_hour) in
        [("5/m", 1, 300), ("fixed-window 5/m", 1, 300), ("20/m burst 50", 20, 60)]
    {
        let (limiter, mut passed) = (limiter(node, limit, limit), 0);
        for _ in 0..3600 {
            passed += u64::from(limiter.check_cost("k", cost).wait().is_allowed());
            clock.advance(seconds(1));
        }
        let share = fleet_calls_an_hour / 8;
        assert!((share * 3 / 4..=share + 2).contains(&passed), "{limit}: {passed} passed");
    }
}

#[test]
fn a_flushed_script_cache_degrades_nothing() {
    let server = Server::start();
    let fleet = connect(server.options());
    let limiter = limiter(&fleet, "api", "50/d");
    for _ in 0..5 {
        assert_eq!(server.command(&["SCRIPT", "FLUSH"]), "OK");
        assert_eq!(passes_at_once([&limiter], "k", 9), 9);
    }
    assert_eq!((remaining(&limiter, "k"), fleet.stats().errors, fleet.stats().outages), (5, 0, 0));
}

#[test]
fn a_full_or_demoted_server_degrades_is_reported_and_recovers() {
    let nobody = free_port().to_string();
    let faults = [
        ("OOM", vec!["CONFIG", "SET", "maxmemory", "1"], vec!["CONFIG", "SET", "maxmemory", "0"]),
        ("replica", vec!["REPLICAOF", "127.0.0.1", &nobody], vec!["REPLICAOF", "NO", "ONE"]),
    ];
    for (symptom, fault, cure) in faults {
        let server = Server::start();
        let (fleet, events) = watched(server.options());
        let limiter = limiter(&fleet, "api", "5/d");
        assert_eq!(passes(&limiter, "k", 2), 2);
        assert_eq!(server.command(&fault), "OK");
        assert_eq!(passes(&limiter, "k", 9), 3);
        assert!(outage(&fleet).contains(symptom), "{}", outage(&fleet));
        assert!(!fleet.wait_connected(millis(1500)), "reads still work, and prove nothing");

        assert_eq!(server.command(&cure), "OK");
        until_redis_decides(&limiter);
        eventually("the outage's usage counts", || remaining(&limiter, "k") == 0);
        assert!(fleet.wait_connected(seconds(60)));
        assert_eq!(events().len(), 2, "{:?}", events());
    }
}

#[test]
fn a_silent_redis_costs_the_first_calls_one_timeout_and_later_ones_nothing() {
    let server = Server::start();
    let (fleet, _) = watched(server.options().with("timeout", "1s").unwrap());
    let limiter = limiter(&fleet, "api", "100/d");
    until_redis_decides(&limiter);
    server.freeze();
    let started = Instant::now();
    let first = [(); 3].map(|()| limiter.check_cost("k", 10));
    assert!(first.into_iter().all(|pending| pending.wait().source() == Source::Local));
    assert!(started.elapsed() >= seconds(1));
    assert!(outage(&fleet).contains("no answer"));
    assert!((0..1000).all(|_| limiter.check("other").is_ready()));
    assert!(fleet.stats().timeouts >= 1);

    server.thaw();
    until_redis_decides(&limiter);
    assert!(remaining(&limiter, "k") >= 70, "a call that timed out is never sent twice");
}

#[test]
fn a_late_reply_answers_no_other_call() {
    let server = Server::start();
    let (fleet, _) = watched(server.options().with("timeout", "1s").unwrap());
    let limiter = limiter(&fleet, "api", "100/d");
    until_redis_decides(&limiter);
    server.freeze();
    assert_eq!(limiter.check_cost("late", 60).wait().source(), Source::Local);
    let next = limiter.check_cost("next", 7);
    server.thaw();
    assert_eq!(next.wait().decision().remaining(), 93);
    until_redis_decides(&limiter);
    assert_eq!(remaining(&limiter, "late"), 40, "it was charged once");
}

#[test]
fn a_redis_that_is_silent_from_the_start_holds_up_neither_start_nor_close() {
    let server = Server::start();
    server.freeze();
    let options =
        server.options().with("timeout", "50ms").unwrap().with("startup-wait", "50ms").unwrap();
    let (fleet, _) = watched(options);
    let limiter = limiter(&fleet, "api", "2/h");
    assert_eq!(passes(&limiter, "k", 3), 2);
    outage(&fleet);
    assert!(limiter.check("k").is_ready());
    fleet.close();
}

#[test]
fn calls_past_the_cap_in_flight_are_decided_at_once() {
    let server = Server::start();
    let fleet = connect(server.options().with("max-in-flight", "10").unwrap());
    let limiter = limiter(&fleet, "api", "100/d");
    server.freeze();
    let pending: Vec<_> = (0..25).map(|_| limiter.check("k")).collect();
    assert_eq!(pending.iter().position(|pending| pending.is_ready()), Some(10));
    let stats = fleet.stats();
    assert_eq!((stats.shed, stats.degraded, stats.breaker_open), (15, 15, false));
    // The write-back of what was shed may be on its way too.
    assert!((10..=11).contains(&stats.in_flight), "{stats:?}");
    server.thaw();
    assert_eq!(
        pending
            .into_iter()
            .map(|pending| pending.wait().source())
            .filter(|source| *source == Source::Redis)
            .count(),
        10
    );
}

#[test]
fn a_flood_of_refused_clients_stays_within_the_memory_budget_and_gives_it_back() {
    let (_server, fleet, clock) = still();
    let budget = MemoryBudget::new(200_000);
    let limiter =
        fleet.limiter("api", "1/h".parse().unwrap()).memory_budget(budget.clone()).build().unwrap();
    let idle = budget.used();
    let pending: Vec<_> =
        (0..5000).map(|key: u32| limiter.check_cost(key.to_be_bytes(), 2)).collect();
    assert!(pending.into_iter().all(|pending| pending.wait().source() == Source::Redis));
    let flooded = budget.used();
    assert!((idle + 10_000..=200_000).contains(&flooded), "{flooded}");
    clock.advance(seconds(1));
    eventually("the denials are swept", || budget.used() < flooded - 10_000);
}
