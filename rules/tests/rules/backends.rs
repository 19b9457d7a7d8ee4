//! What must be the same whether a rule's state is local or in Redis.

use std::time::Duration;

use floodweir_redis::testing::Server;
use floodweir_rules::*;

use crate::scene::*;
use crate::support::*;

fn passes(rules: &Rules, call: Call, tries: usize) -> usize {
    (0..tries).filter(|_| take(rules, call).verdict().is_allowed()).count()
}

fn own<'a>(key: &'a str, limit: &'a str) -> Call<'a> {
    Call { limit: limit.as_bytes(), ..Call::new(key) }
}

/// After how long a ticket may go ahead, if at all.
fn turn(ticket: &mut Ticket) -> Option<Duration> {
    match ticket.state() {
        State::Sleep(wait) => Some(wait),
        _ => ticket.verdict().is_allowed().then_some(Duration::ZERO),
    }
}

#[test]
fn a_raised_own_limit_gives_only_the_difference() {
    on_both(|scene| {
        let rules = scene.node("limit: 1/d");
        assert_eq!(["15/d", "16/d"].map(|limit| passes(&rules, own("a", limit), 20)), [15, 1]);
    });
}

#[test]
fn an_idle_own_limit_keeps_its_debt() {
    on_both(|scene| {
        let rules = scene.node("limit: 1/d");
        take(&rules, own("a", "10/m")).end(200, Some(600));
        scene.clock.advance(secs(125));
        assert_eq!(passes(&rules, own("b", "11/m"), 1), 1);
        assert_eq!(passes(&rules, own("a", "10/m"), 1), 0);
    });
}

#[test]
fn an_edit_unblocks_nobody() {
    on_both(|scene| {
        for (key, old, new, cost) in [("a", "1000/m", "999/m", 61_000), ("b", "2/h", "2/d", 2)] {
            let rules = scene.node(&format!("limit: {old}"));
            take(&rules, Call::new(key)).end(200, Some(cost));
            assert_eq!(passes(&rules, Call::new(key), 1), 0);
            rules.reload(scene.config(&format!("limit: {new}"))).unwrap();
            scene.clock.advance(secs(120));
            assert_eq!(passes(&rules, Call::new(key), 1), 0, "{new}");
        }
    });
}

#[test]
fn a_short_ban_always_asks_for_the_limit_s_longer_wait() {
    on_both(|scene| {
        let rules = scene.node("limit: 1/d, ban: {after: 1/h, for: 1m}");
        assert_eq!(passes(&rules, Call::new("a"), 3), 1);
        for _ in 0..3 {
            let verdict = take(&rules, Call::new("a")).verdict().clone();
            assert!(verdict.is_banned());
            assert_eq!(verdict.retry_after(), Some(secs(86_400)));
        }
    });
}

#[test]
fn a_refund_outlasts_a_change_of_algorithm() {
    on_both(|scene| {
        let rules = scene.node("limit: 5/h");
        let ticket = take(&rules, Call { cost: Some(5), ..Call::new("a") });
        rules.reload(scene.config("limit: fixed-window 5/h")).unwrap();
        assert_eq!(passes(&rules, Call::new("a"), 1), 0);
        assert!(ticket.refund());
        assert_eq!(passes(&rules, Call::new("a"), 9), 5);
    });
}

#[test]
fn turns_come_in_order_and_a_cancelled_one_is_given_to_nobody_twice() {
    on_both(|scene| {
        for limit in ["1/s", "fixed-window 1/s", "sliding-log 1/s"] {
            let rules = scene.node(&format!("limit: {limit}, max-wait: 3s"));
            let mut tickets = Vec::from([(); 3].map(|()| take(&rules, Call::new(limit))));
            drop(tickets.remove(1));
            tickets.extend([(); 2].map(|()| take(&rules, Call::new(limit))));
            let turns: Vec<_> = tickets.iter_mut().map(turn).collect();
            assert_eq!(turns, [Some(0), Some(2), Some(3), None].map(|s| s.map(secs)), "{limit}");
        }
    });
}

#[test]
fn a_node_that_has_not_seen_an_own_limit_peeks_at_it_and_resets_it() {
    let server = Server::start();
    let scene = on_redis(&server);
    let [a, b] = [(); 2].map(|()| scene.node("limit: 100/m"));
    assert_eq!(passes(&a, own("k", "3/d"), 3), 3);
    assert_eq!(remaining(&b, "r", "k"), 0);
    assert!(b.reset("r", "k").unwrap().wait());
    assert_eq!(passes(&a, own("k", "3/d"), 9), 3);
}
