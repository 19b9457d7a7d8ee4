//! `concurrent` in rules: tickets, plans, reloads and queues.

use floodweir_redis::testing::{Server, eventually};
use floodweir_rules::*;

use crate::scene::*;
use crate::support::*;

fn start(rules: &Rules) -> Ticket {
    rules.acquire("r", &Call::new("k")).unwrap()
}

fn passing(rules: &Rules, call: Call, tries: usize) -> Vec<Ticket> {
    (0..tries).map(|_| take(rules, call)).filter(|ticket| ticket.verdict().is_allowed()).collect()
}

/// A ticket that has joined the queue.
fn queued(rules: &Rules) -> Ticket {
    let mut ticket = start(rules);
    eventually("it joins the queue", || {
        ticket.state() == State::Pending && ticket.gives_up_at().is_some()
    });
    ticket
}

#[test]
fn every_way_to_end_a_ticket_returns_its_permits_and_only_then() {
    on_both(|scene| {
        let rules = scene.node("limit: [concurrent 3, 1000/h], count-status: 401");
        let ends: [fn(Ticket); 4] =
            [drop, |t| t.end(200, Some(9)), |t| t.end(401, None), |t| assert!(t.refund())];
        for end in ends {
            let mut ticket = take(&rules, Call { cost: Some(3), ..Call::new("k") });
            ticket.settle("any", 1);
            assert!(rules.reset("r", "k").unwrap().wait());
            assert!(
                ticket.holds_permits()
                    && held(&rules) == 3
                    && passing(&rules, Call::new("k"), 1).is_empty()
            );
            end(ticket);
        }
        (0..20).for_each(|_| drop(start(&rules)));
        eventually("all return", || rules.peek("r", "k", "").unwrap().wait().limits[1].used == 0);
    });
}

#[test]
fn permits_follow_a_customer_through_plans_own_limits_and_reloads() {
    on_both(|scene| {
        let rules = scene.node("limit: concurrent 2, plans: {pro: concurrent 3}");
        let free = passing(&rules, Call::new("k"), 9);
        let pro = passing(&rules, Call { plan: b"pro", ..Call::new("k") }, 9);
        let own = passing(&rules, Call { limit: b"9/s, concurrent 5", ..Call::new("k") }, 9);
        rules.reload(scene.config("limit: concurrent 4")).unwrap();
        assert_eq!(
            [free.len(), pro.len(), own.len(), passing(&rules, Call::new("k"), 9).len()],
            [2, 1, 2, 0]
        );
        drop((free, pro));
        assert_eq!(passing(&rules, Call::new("k"), 9).len(), 2);
        drop(own);
        assert_eq!(passing(&rules, Call::new("k"), 9).len(), 4);
        assert_eq!(held(&rules), 0);
    });
}

#[test]
fn a_flood_of_other_keys_evicts_no_permit() {
    let (rules, _) = load("limiters: {r: {limit: [concurrent 1, 5/d], max-keys: 100}}");
    let _ticket = start(&rules);
    assert!(
        (0..10_000).all(|key| take(&rules, Call::new(&key.to_string())).verdict().is_allowed())
    );
    assert_eq!(start(&rules).wait().retry_after_secs(), Some(1));
}

#[test]
fn a_refusal_or_an_answer_by_authentication_returns_the_first_steps_permits() {
    let (rules, _) = load(
        "rules: {all: {key: global, limit: concurrent 9}, user: {limit: [1/h, concurrent 9]}}",
    );
    let identify = |mut ticket: Ticket| (ticket.identify(&request("/"), &user("ann")), ticket).1;
    let first = identify(rules.begin(&request("/")));
    let (second, mut third) = (identify(rules.begin(&request("/"))), rules.begin(&request("/")));
    assert_eq!((second.verdict().status(), held(&rules)), (429, 3));
    third.unauthenticated(401);
    assert_eq!(held(&rules), 3, "the answer has yet to be sent");
    drop(third);
    assert_eq!(held(&rules), 2);
    assert_eq!(header(first.verdict(), "X-RateLimit-Limit").unwrap(), "1");
}

#[test]
fn a_request_that_waits_in_the_second_step_gives_back_the_first_steps_permits() {
    let (rules, _) = load(
        "rules: {all: {key: global, limit: [9/h, concurrent 2]}, user: {limit: concurrent 1, max-wait: 1h}}",
    );
    let start = |name| {
        let mut ticket = rules.begin(&request("/"));
        ticket.identify(&request("/"), &user(name));
        ticket
    };
    let (holder, mut waiter) = (start("ann"), start("ann"));
    assert_eq!((waiter.state(), held(&rules)), (State::Pending, 2));
    assert!(start("bob").verdict().is_allowed());
    drop(holder);
    assert!(waiter.wait().is_allowed());
    assert_eq!((held(&rules), remaining(&rules, "all", "")), (2, 6));
    drop(waiter);
    assert_eq!(held(&rules), 0);
}

#[test]
fn waiters_get_permits_in_order_and_are_charged_once() {
    on_both(|scene| {
        let rules =
            scene.node("limit: [concurrent 1, 100/d], max-wait: 1h, ban: {after: 1/d, for: 1d}");
        let mut holder = take(&rules, Call::new("k"));
        let mut queue: Vec<_> = (0..4).map(|_| queued(&rules)).collect();
        drop(queue.remove(0));
        while !queue.is_empty() {
            holder.release();
            // The last is asked first, and must not overtake.
            eventually("one goes ahead", || {
                queue.iter_mut().rev().any(|ticket| ticket.state() == State::Done)
            });
            holder = queue.remove(0);
            assert!(holder.verdict().is_allowed() && holder.holds_permits());
        }
        assert_eq!((remaining(&rules, "r", "k"), rules.metrics().waiting), (96, 0));
    });
}

#[test]
fn nobody_overtakes_the_queue_and_a_wait_ends_with_its_time() {
    on_both(|scene| {
        let rules = scene.node("limit: concurrent 1, max-wait: 5s");
        let holder = take(&rules, Call::new("k"));
        let [mut first, mut second] = [queued(&rules), queued(&rules)];
        drop(holder);
        assert_eq!(
            take(&rules, Call { max_wait: Some(secs(0)), ..Call::new("k") }).verdict().status(),
            429
        );
        scene.clock.advance(secs(2));
        assert!(first.wait().is_allowed());
        scene.clock.advance(secs(3));
        assert_eq!(
            (second.wait().retry_after_secs(), second.verdict().waited()),
            (Some(1), secs(5))
        );
    });
}

#[test]
fn a_waiter_gets_the_permit_that_another_node_releases() {
    let server = Server::start();
    let scene = on_redis(&server);
    let [here, there] = [(); 2].map(|()| scene.node("limit: concurrent 1, max-wait: 1h"));
    let (holder, mut waiter) = (take(&there, Call::new("k")), queued(&here));
    drop(holder);
    assert!(waiter.wait().is_allowed());
}

#[test]
fn a_shadow_rule_counts_permits_and_a_ban_shuts_out_a_waiter() {
    on_both(|scene| {
        let rules = scene.node("limit: concurrent 1, mode: shadow, max-wait: 1h");
        let tickets = passing(&rules, Call::new("k"), 3);
        assert_eq!(
            (tickets.len(), held(&rules), rules.metrics().endpoints.last().unwrap().shadow),
            (3, 1, 2)
        );

        let rules = scene.node("limit: concurrent 1, ban: {after: 1/h, for: 1h}");
        drop(passing(&rules, Call::new("b"), 3));
        assert!(
            take(&rules, Call { max_wait: Some(secs(9)), ..Call::new("b") }).verdict().is_banned()
        );
    });
}
