//! Hot keys, which nodes decide from what they have paid in advance.

use std::thread;
use std::time::Duration;

use floodweir_redis::testing::{Proxy, Server, eventually};

use crate::common::*;

#[test]
fn nodes_that_lease_never_admit_more_than_the_limit() {
    const LIMIT: u64 = 20_000;
    let server = Server::start();
    let nodes = [(); 4].map(|()| connect(server.options()));
    for algorithm in ["gcra", "fixed-window", "sliding-counter", "sliding-log"] {
        let limiters =
            nodes.each_ref().map(|node| limiter(node, algorithm, &spell(algorithm, LIMIT, "366d")));
        let passed: u64 = thread::scope(|scope| {
            let callers =
                limiters.each_ref().map(|limiter| scope.spawn(|| passes(limiter, "k", LIMIT / 3)));
            callers.map(|caller| caller.join().unwrap()).iter().sum()
        });
        assert!((LIMIT - LIMIT / 20..=LIMIT).contains(&passed), "{algorithm}: {passed}");
    }
    assert!(nodes.iter().any(|node| node.stats().leased > 0));
}

#[test]
fn what_is_left_of_a_lease_goes_back() {
    let server = Server::start();
    let nodes = [(); 2].map(|()| connect(server.options()));
    let [busy, other] =
        nodes.each_ref().map(|node| limiter(node, "api", "fixed-window 1000000/366d"));
    let mut passed = 0;
    eventually("a lease", || {
        passed += passes(&busy, "k", 100);
        nodes[0].stats().leased > 0
    });
    eventually("its return", || remaining(&other, "k") == 1_000_000 - passed);
}

#[test]
fn a_lease_that_is_on_its_way_at_close_goes_back() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let nodes = [connect(proxy.options()), connect(server.options())];
    let [busy, other] =
        nodes.each_ref().map(|node| limiter(node, "api", "fixed-window 1000000/366d"));
    proxy.set_delay(Duration::from_millis(100));
    // The replies to these make the key hot, and the request for a lease takes another trip.
    let calls: Vec<_> = (0..50).map(|_| busy.check("k")).collect();
    assert!(calls.into_iter().all(|call| call.wait().is_allowed()));
    nodes[0].close();
    assert_eq!(remaining(&other, "k"), 1_000_000 - 50);
}

#[test]
fn a_small_limit_or_one_that_says_so_leases_nothing() {
    let server = Server::start();
    let fleet = connect(server.options());
    let exact =
        fleet.limiter("exact", "1000000/366d".parse().unwrap()).lease(false).build().unwrap();
    assert_eq!(
        [passes(&exact, "k", 200), passes(&limiter(&fleet, "small", "50/d"), "k", 200)],
        [200, 50]
    );
    assert_eq!(fleet.stats().leased, 0);
}
