use std::time::{Duration, Instant};

use floodweir_rules::*;

use crate::support::*;

const TWO_STEPS: &str = "rules: {address: {key: ip, limit: 100/h}, api: {key: user, limit: 2/h}}";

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
fn a_ticket_names_the_rule_or_limiter_that_waits_for_its_status() {
    let (rules, _) = load(
        "rules: {all: {limit: 9/h, cost: attr:n}, bad: {match: /in, limit: 9/h, count-status: 401}}, \
         limiters: {login: {limit: 1/h, count-status: 401}}",
    );
    assert_eq!(rules.check(&request("/"), &user("a")).needs_status(), None);
    assert_eq!(rules.check(&request("/in"), &user("a")).needs_status(), Some("bad"));
    let answers = [200, 200, 401, 200].map(|status| {
        let ticket = rules.acquire("login", &Call::new("ann")).unwrap();
        let needs_status = ticket.needs_status() == Some("login");
        let answer = (ticket.verdict().status(), needs_status);
        ticket.end(status, None);
        answer
    });
    assert_eq!(answers, [(200, true), (200, true), (200, true), (429, false)]);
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
fn windows_grant_turns_while_max_wait_lasts() {
    let (rules, clock) = load(
        "rules: {all: {key: global, limit: 9/h}, r: {limit: fixed-window 1/s, max-wait: 1500ms}}",
    );
    let [_, mut second, mut third] = [(); 3].map(|()| rules.check(&request("/"), &user("a")));
    assert_eq!((second.state(), remaining(&rules, "all", "")), (State::Sleep(secs(1)), 7));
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
    assert_eq!(acquire(Call { plan: b"pro", ..call }).verdict().quota().unwrap().remaining, 5);
    assert_eq!(acquire(Call { limit: b"50/s", ..call }).verdict().quota().unwrap().remaining, 47);
    assert_has(
        &rules.acquire("mms", &call).unwrap_err().to_string(),
        &["\"mms\"", "choose from sms"],
    );
    assert_eq!(rules.metrics().requests_allowed, 0);
}

#[test]
fn a_request_that_authentication_answers_holds_its_permit_until_it_ends() {
    let (rules, _) = load(
        "rules: {all: {key: global, limit: [5/h, concurrent 1], count-status: 401}, \
         each: {key: [user, ip], limit: 5/h, count-status: 401}}",
    );
    let mut ticket = rules.begin(&request("/"));
    ticket.unauthenticated(401);
    assert!(ticket.holds_permits());
    assert_eq!(rules.status("/"), 429);
    ticket.end(200, None);
    assert_eq!((held(&rules), remaining(&rules, "all", "")), (0, 4));
    assert_eq!(remaining(&rules, "each", "ip=192.0.2.1"), 4);
}
