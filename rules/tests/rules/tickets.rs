use std::time::{Duration, Instant};

use floodweir_rules::*;

use crate::support::*;

const TWO_STEPS: &str = "rules: {address: {key: ip, limit: 100/h}, api: {key: user, limit: 2/h}}";

fn with_password() -> Request<'static> {
    Request { has_password: true, ..request("/") }
}

fn identified(rules: &Rules, request: Request, name: &str) -> Verdict {
    let mut ticket = rules.begin(&request);
    ticket.wait();
    ticket.identify(&request, &user(name));
    ticket.wait().clone()
}

#[test]
fn a_refusal_at_identify_undoes_the_earlier_charges() {
    let (rules, _) = load(TWO_STEPS);
    let verdicts = [(); 3].map(|()| identified(&rules, request("/"), "ann"));
    assert_eq!(verdicts.each_ref().map(Verdict::rule), [None, None, Some("api")]);
    assert_eq!(verdicts[0].quota().unwrap().remaining, 1);
    assert_eq!(remaining(&rules, "address", "192.0.2.1"), 98);
    let metrics = rules.metrics();
    assert_eq!(
        (metrics.requests_allowed, metrics.requests_blocked, metrics.endpoints[0].allowed),
        (2, 1, 2)
    );
}

#[test]
fn a_request_with_nothing_left_to_do_is_closed_at_once() {
    assert!(!rule("key: ip, limit: 1/s").0.begin(&request("/")).is_open());
    assert!(!load(TWO_STEPS).0.check(&request("/"), &user("ann")).is_open());
}

#[test]
fn unidentified_requests_use_up_attempts_which_stop_only_passwords() {
    for attempt in [request("/"), with_password()] {
        let (rules, _) = load(TWO_STEPS);
        (0..2).for_each(|_| rules.begin(&attempt).end(401, None));
        assert_eq!(rules.begin(&with_password()).verdict().rule(), Some("api"));
        assert_eq!(remaining(&rules, "address", "192.0.2.1"), 98);
        assert!(identified(&rules, request("/"), "ann").is_allowed());
        assert!(
            identified(&rules, request("/"), "").is_allowed(),
            "attempts count apart from anonymous calls"
        );
        assert!(
            rules
                .begin(&Request { has_password: true, ..from("192.0.2.2") })
                .verdict()
                .is_allowed()
        );
        assert!(rules.reset("api", "ip=192.0.2.1").unwrap().wait());
        assert!(rules.begin(&with_password()).verdict().is_allowed());
    }
}

#[test]
fn parallel_guesses_cannot_race_past_and_good_passwords_cost_no_attempt() {
    let (rules, _) = load(TWO_STEPS);
    assert!(
        ["a", "b", "c", "d"]
            .iter()
            .all(|name| identified(&rules, with_password(), name).is_allowed())
    );
    let open = [(); 3].map(|()| rules.begin(&with_password()));
    assert_eq!(open.each_ref().map(|ticket| ticket.verdict().status()), [200, 200, 429]);
}

#[test]
fn attempts_honour_count_status() {
    let (rules, _) = rule("limit: 1/h, count-status: 401");
    for (attempt, status) in [(request("/"), 302), (with_password(), 302), (with_password(), 401)] {
        let ticket = rules.begin(&attempt);
        assert!(ticket.verdict().is_allowed());
        ticket.end(status, None);
    }
    assert_eq!(rules.begin(&with_password()).verdict().status(), 429);
}

#[test]
fn count_status_gives_back_only_its_own_rule() {
    let (rules, _) = load(
        "rules: {all: {key: ip, limit: 9/h}, bad: {key: ip, limit: 9/h, count-status: [4xx, 503]}}",
    );
    for status in [200, 404, 500, 503, 0] {
        rules.check(&request("/"), &user("")).end(status, None);
    }
    assert_eq!(["all", "bad"].map(|rule| remaining(&rules, rule, "192.0.2.1")), [4, 6]);
}

#[test]
fn an_actual_cost_settles_estimates_and_an_excess_is_debt() {
    let (rules, _) = load(
        "rules: {calls: {limit: 9/m}, in: {limit: 600/m, cost: attr:in}, out: {limit: 600/m, cost: attr:out}}",
    );
    let caller = Identity { attrs: &[("in", "100"), ("out", "99.5")], ..user("a") };
    let mut ticket = rules.check(&request("/"), &caller);
    ticket.settle("in", 30);
    ticket.end(200, Some(200));
    assert_eq!(["calls", "in", "out"].map(|rule| remaining(&rules, rule, "a")), [8, 570, 400]);
    rules.check(&request("/"), &caller).end(200, Some(1000));
    assert_eq!(rules.ask_as(request("/"), caller).retry_after(), Some(secs(70)));
    let huge = Identity { attrs: &[("in", "99999999999999999999999")], ..user("b") };
    assert_eq!(rules.ask_as(request("/"), huge).reason(), Reason::TooCostly);
}

#[test]
fn buckets_hand_out_turns_up_to_max_wait() {
    for fields in ["limit: 1/s, max-wait: 2s", "limit: leaky-bucket 1/s queue 2"] {
        let (rules, _) = rule(fields);
        let mut tickets = [(); 4].map(|()| rules.check(&request("/"), &user("a")));
        assert_eq!(
            tickets.each_mut().map(Ticket::state),
            [State::Done, State::Sleep(secs(1)), State::Sleep(secs(2)), State::Done]
        );
        assert_eq!(
            tickets.each_ref().map(|ticket| ticket.verdict().status()),
            [200, 503, 503, 429]
        );
        assert_eq!(rules.metrics().waiting, 2);
        let [_, mut second, third, _] = tickets;
        assert_eq!(
            (second.resume(), second.verdict().status(), second.verdict().waited()),
            (State::Done, 200, secs(1))
        );
        drop(third);
        assert_eq!(
            rules.check(&request("/"), &user("a")).state(),
            State::Sleep(secs(2)),
            "a dropped turn is free again"
        );
        assert_eq!(rules.metrics().waiting, 0);
    }
}

#[test]
fn windows_are_tried_again_while_max_wait_lasts() {
    let (rules, clock) = load(
        "rules: {all: {key: global, limit: 9/h}, r: {limit: fixed-window 1/s, max-wait: 1500ms}}",
    );
    let [_, mut second, mut third] = [(); 3].map(|()| rules.check(&request("/"), &user("a")));
    assert_eq!((second.state(), remaining(&rules, "all", "")), (State::Sleep(secs(1)), 8));
    clock.advance(secs(1));
    assert_eq!([second.resume(), third.resume()], [State::Done; 2]);
    assert_eq!([second.verdict().status(), third.verdict().status()], [200, 429]);
    assert_eq!(rules.metrics().requests_blocked, 1);
}

#[test]
fn waiting_really_sleeps() {
    let (rules, _) = rule("limit: leaky-bucket 20/s queue 5");
    let start = Instant::now();
    assert_eq!(rules.passes(3, user("a")), 3);
    assert!(start.elapsed() >= Duration::from_millis(150));
}

#[test]
fn a_named_limiter_has_costs_plans_waits_and_refunds() {
    let (rules, _) =
        load("rules: {sms: {limit: 1/h}}, limiters: {sms: {limit: 3/h, plans: {pro: 9/h}}}");
    let acquire = |call| rules.acquire("sms", &call).unwrap();
    let call = Call { cost: Some(3), ..Call::new("+4670") };
    acquire(Call { refundable: true, ..call }).refund();
    acquire(Call { refundable: true, ..call }).end(0, Some(1));
    assert_eq!(remaining(&rules, "limiters.sms", "+4670"), 2);
    assert_eq!(acquire(call).verdict().rule(), Some("sms"));
    assert_eq!(
        acquire(Call { max_wait: Some(secs(3600)), ..call }).state(),
        State::Sleep(secs(1200))
    );
    assert_eq!(acquire(Call { plan: b"pro", ..call }).verdict().quota().unwrap().remaining, 6);
    assert_eq!(acquire(Call { limit: b"50/s", ..call }).verdict().quota().unwrap().remaining, 47);
    assert_has(
        &rules.acquire("mms", &call).unwrap_err().to_string(),
        &["\"mms\"", "choose from sms"],
    );
    assert_eq!(rules.metrics().requests_allowed, 0);
}
