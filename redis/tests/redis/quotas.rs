//! Calendar limits, grants and pauses across nodes. The parity test compares their arithmetic.

use floodweir::{Anchor, ManualClock};
use floodweir_redis::Fleet;
use floodweir_redis::testing::{Proxy, Server, eventually};

use crate::common::*;

const DAY: u64 = 86_400;

fn date() -> Anchor {
    "2026-06-20T09:00[Asia/Seoul]".parse().unwrap()
}

#[test]
fn a_debt_and_a_billing_date_last_over_real_months() {
    let (_server, fleet, clock) = still();
    let limiter = limiter(&fleet, "q", "10/month");
    assert!(limiter.settle(limiter.check_anchored("k", 1, date()).wait().receipt(), 25).wait());
    // 20 February.
    let wait = limiter.check_anchored("k", 1, date()).wait().decision().retry_after();
    assert_eq!(wait, Some(seconds(49 * DAY)));
    clock.advance(seconds(49 * DAY));
    let usage = limiter.usage("k", Some(date())).wait();
    assert_eq!((usage.used, usage.resets_at), (5, START + seconds(77 * DAY)));
}

#[test]
fn a_node_whose_clock_is_a_window_behind_shares_the_count() {
    let server = Server::start();
    let now = floodweir::Clock::System.now();
    let far_from_now = format!(
        "calendar 5/day from {}",
        if now.as_secs() % DAY < DAY / 2 { "2020-01-01T18:00" } else { "2020-01-01T06:00" }
    );
    let node = |time| {
        limiter(
            &Fleet::builder(server.options()).clock(ManualClock::new(time)).connect().unwrap(),
            "q",
            &far_from_now,
        )
    };
    let passed =
        [now - seconds(DAY), now, now + seconds(DAY)].map(|time| passes(&node(time), "k", 2));
    assert_eq!(passed, [2, 2, 1]);
}

#[test]
fn a_grant_reaches_a_node_that_refuses_and_outlasts_a_loss_of_data() {
    let server = Server::start();
    let [first, second] = [(); 2].map(|()| limiter(&connect(server.options()), "q", "2/year"));
    assert_eq!(passes(&first, "k", 3), 2);
    assert!(second.grant("k", 5, None).unwrap().wait());
    eventually("the first node lets it pass", || passes(&first, "k", 1) == 1);
    server.command(&["FLUSHALL"]);
    let usage = first.usage("k", None).wait();
    assert_eq!((usage.used, usage.granted, usage.degraded), (3, 5, false));
}

#[test]
fn an_outage_grants_nothing_and_its_usage_keeps_the_billing_date() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let fleet = connect(proxy.options().with("local-share", "1/2").unwrap());
    let [node, witness] =
        [&fleet, &connect(server.options())].map(|fleet| limiter(fleet, "q", "100/year"));
    proxy.cut();
    outage(&fleet);
    assert!(node.check_anchored("k", 7, date()).wait().is_allowed());
    assert!(!node.grant("k", 5, Some(date())).unwrap().wait());
    let alone = node.usage("k", Some(date())).wait();
    assert_eq!((alone.used, alone.granted, alone.degraded), (7, 0, true));
    proxy.heal();
    eventually("the usage is reported", || witness.usage("k", None).wait().used == 7);
    assert_eq!(witness.usage("k", None).wait().resets_at, alone.resets_at);
}

#[test]
fn a_lease_keeps_the_billing_date_and_ends_with_a_pause() {
    let server = Server::start();
    let fleet = connect(server.options());
    let [node, witness] =
        [&fleet, &connect(server.options())].map(|fleet| limiter(fleet, "q", "100000000/year"));
    let call = || node.check_anchored("k", 1, date()).wait();
    eventually("calls are leased", || {
        (0..50).all(|_| call().is_allowed()) && fleet.stats().leased > 500
    });
    assert_eq!(
        witness.usage("k", None).wait().resets_at,
        witness.usage("new", Some(date())).wait().resets_at
    );
    assert!(witness.pause("k", seconds(3600)).wait());
    eventually("the pause holds there", || call().is_paused());
    assert!((0..100).all(|_| call().is_paused()));
    assert!(witness.reset("k").wait() && call().is_allowed());
}

#[test]
fn a_pause_holds_through_an_outage_and_one_made_then_holds_on_its_node() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let fleet = connect(proxy.options());
    let node = limiter(&fleet, "q", "100/s");
    assert!(node.pause("before", seconds(3600)).wait());
    proxy.cut();
    outage(&fleet);
    assert!(!node.pause("during", seconds(3600)).wait());
    let both_hold = || ["before", "during"].iter().all(|key| node.check(key).wait().is_paused());
    assert!(both_hold());
    proxy.heal();
    until_redis_decides(&node);
    assert!(both_hold());
}
