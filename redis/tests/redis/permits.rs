//! `concurrent` limits across nodes, and when Redis or a node fails.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use floodweir::ManualClock;
use floodweir_redis::testing::{Proxy, Server, eventually, patient};
use floodweir_redis::{Fleet, SharedLimiter, SharedPermit};

use crate::common::*;

fn take(limiter: &SharedLimiter, most: usize) -> Vec<SharedPermit> {
    (0..most).filter_map(|_| limiter.acquire("k", 1).wait().ok()).collect()
}

fn held(limiter: &SharedLimiter) -> u64 {
    limiter.usage("k", None).wait().used
}

#[test]
fn racing_nodes_never_hold_more_than_the_limit_and_leak_nothing() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    proxy.set_jitter(millis(2));
    let nodes = [(); 3].map(|()| limiter(&connect(proxy.options()), "c", "concurrent 4"));
    let (inside, most, passed) = (AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0));
    std::thread::scope(|scope| {
        for node in nodes.iter().cycle().take(12) {
            scope.spawn(|| {
                for _permit in (0..150).filter_map(|_| node.acquire("k", 1).wait().ok()) {
                    most.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
                    std::thread::sleep(millis(1));
                    inside.fetch_sub(1, SeqCst);
                    passed.fetch_add(1, SeqCst);
                }
            });
        }
    });
    assert!(most.into_inner() <= 4 && passed.into_inner() > 50);
    eventually("all permits return", || nodes.iter().all(|node| held(node) == 0));
}

#[test]
fn a_result_that_is_dropped_releases_its_permit() {
    let server = Server::start();
    let limiter = limiter(&connect(server.options()), "c", "concurrent 50");
    (0..40).for_each(|_| drop(limiter.acquire("k", 1)));
    eventually("all permits return", || held(&limiter) == 0);
}

#[test]
fn a_long_call_keeps_its_permit() {
    let (server, fleet, clock) = still();
    let [holder, other] =
        [&fleet, &on_clock(&server, &clock)].map(|node| limiter(node, "c", "concurrent 1"));
    let permit = take(&holder, 1);
    for _ in 0..3 {
        let calls = fleet.stats().calls;
        clock.advance(seconds(20));
        eventually("a renewal", || fleet.stats().calls > calls && fleet.stats().in_flight == 0);
        assert!(take(&other, 1).is_empty());
    }
    drop(permit);
    eventually("the permit returns", || take(&other, 1).len() == 1);
}

/// The node that the next test kills.
#[test]
#[ignore = "it is run by another test"]
fn node_that_holds_a_permit() {
    let Ok(url) = std::env::var("PERMIT_REDIS") else { return };
    let fleet = Fleet::builder(patient(&url)).clock(ManualClock::new(START)).scripts_use_clock();
    let permits = take(&limiter(&fleet.connect().unwrap(), "c", "concurrent 2"), 2);
    println!("holding {}", permits.len());
    let _ = std::io::stdin().read_line(&mut String::new());
}

#[test]
fn the_permits_of_a_killed_node_return_within_30_seconds() {
    let (server, fleet, clock) = still();
    let mut node = Command::new(std::env::current_exe().unwrap())
        .args(["node_that_holds_a_permit", "--ignored", "--nocapture"])
        .env("PERMIT_REDIS", server.url())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(node.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("holding 2")));
    node.kill().and_then(|()| node.wait()).unwrap();
    let limiter = limiter(&fleet, "c", "concurrent 2");
    assert_eq!(take(&limiter, 2).len(), 0);
    clock.advance(seconds(30));
    assert_eq!(take(&limiter, 3).len(), 2);
}

#[test]
fn an_outage_in_mid_call_loses_neither_a_permit_nor_a_release() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let fleet = connect(proxy.options().with("local-share", "1/2").unwrap());
    let [node, witness] =
        [&fleet, &connect(server.options())].map(|fleet| limiter(fleet, "c", "concurrent 10"));
    let mut early = take(&node, 3);
    proxy.cut();
    outage(&fleet);
    early.truncate(1);
    let mut late = take(&node, 10);
    assert_eq!(late.len(), 4);
    assert!(node.check("k").wait().is_degraded_refusal() && node.usage("k", None).wait().degraded);
    late.truncate(3);
    proxy.heal();
    eventually("Redis hears of them", || held(&witness) == 4);
    drop((early, late));
    eventually("they return", || held(&witness) == 0);
}

#[test]
fn late_and_lost_replies_leak_no_permit() {
    for fault in [Proxy::hold_replies, Proxy::drop_replies] {
        let server = Server::start();
        let proxy = Proxy::start(&server);
        let fleet = connect(proxy.options().with("timeout", "1s").unwrap());
        let [node, witness] =
            [&fleet, &connect(server.options())].map(|fleet| limiter(fleet, "c", "concurrent 10"));
        let early = take(&node, 1);
        fault(&proxy);
        let late = take(&node, 1);
        assert_eq!(late.len(), 1);
        proxy.heal();
        until_redis_decides(&node);
        eventually("each counts once", || held(&witness) == 2);
        drop((early, late));
        eventually("they return", || held(&witness) == 0);
    }
}

#[test]
fn a_redis_that_has_lost_its_data_learns_what_is_held() {
    let server = Server::start();
    let [node, witness] =
        [(); 2].map(|()| limiter(&connect(server.options()), "c", "concurrent 3"));
    let _permits = take(&node, 2);
    server.command(&["FLUSHALL"]);
    let more = take(&node, 3);
    assert_eq!((more.len(), held(&witness)), (1, 3));
    assert!(node.reset("k").wait() && held(&witness) == 3);
}
