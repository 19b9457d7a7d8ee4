//! Plans with quotas: billing dates, usage, grants, pauses and warnings.

use floodweir_redis::testing::{Server, eventually};
use floodweir_rules::*;

use crate::scene::*;
use crate::support::*;

const PLANS: &str = "key: tenant, limit: [1000/s, 10/month], plans: {pro: [100/month, concurrent 5]}, anchor: 'attr:billing'";
const DAY: u64 = 86_400;

fn acme(plan: &str) -> Identity<'_> {
    Identity {
        tenant: b"a=c&me%41",
        plan: plan.as_bytes(),
        attrs: &[("billing", "2026-06-20")],
        ..Identity::default()
    }
}

fn month(rules: &Rules, account: &Account) -> (String, u64, u64, u64, u64) {
    let state = rules.usage("r", account).unwrap().wait();
    let month = state.limits.iter().find(|state| state.limit.anchor().is_some()).unwrap();
    (
        month.limit.to_string(),
        month.used,
        month.granted,
        month.remaining,
        (month.resets_at - START).as_secs() / DAY,
    )
}

fn warnings(rules: &Rules) -> Vec<(u8, u64)> {
    // A usage comes back after any claim that was sent before it.
    drop(rules.usage("r", &Account::new("k")).unwrap().wait());
    drop(rules.usage("r", &Account::new("k")).unwrap().wait());
    let warning = |event| match event {
        Event::QuotaWarning(warning) => Some((warning.percent, warning.remaining)),
        _ => None,
    };
    rules.drain_events().into_iter().filter_map(warning).collect()
}

#[test]
fn usage_and_a_top_up_follow_a_customer_through_an_upgrade() {
    on_both(|scene| {
        let rules = scene.rule(PLANS);
        let [free, pro] = ["", "pro"].map(|plan| rules.account("r", &acme(plan)).unwrap());
        assert_eq!(month(&rules, &free), ("10/month".into(), 0, 0, 10, 18));
        assert_eq!(rules.passes(12, acme("")), 10);
        assert!(rules.grant("r", &free, 5).unwrap().wait());
        assert_eq!(rules.passes(3, acme("")), 3);
        assert_eq!(month(&rules, &pro), ("100/month".into(), 13, 5, 92, 18));
        assert_eq!(rules.passes(1, acme("pro")), 1);
        // An operator knows neither the plan nor the date.
        assert!(rules.grant("r", &Account::new(&pro.key), 1).unwrap().wait());
        assert_eq!(month(&rules, &Account::new(&pro.key)), ("100/month".into(), 14, 6, 92, 18));
        scene.clock.advance(secs(18 * DAY));
        assert_eq!(month(&rules, &pro), ("100/month".into(), 0, 0, 100, 49));
    });
}

#[test]
fn any_node_finds_an_own_calendar_limit() {
    let server = Server::start();
    let scene = on_redis(&server);
    let own = "7/month from 2026-01-05T09:00 in America/Sao_Paulo";
    assert!(
        take(&scene.node("limit: 1/month"), Call { limit: own.as_bytes(), ..Call::new("k") })
            .verdict()
            .is_allowed()
    );
    let other = scene.node("limit: 1/month");
    assert!(other.grant("r", &Account::new("k"), 2).unwrap().wait());
    assert_eq!(month(&other, &Account::new("k")), (own.into(), 1, 2, 8, 3));
}

#[test]
fn a_bad_billing_date_is_reported_and_the_limits_own_applies() {
    let (rules, _) = rule(PLANS);
    let verdict =
        rules.ask_as(request("/"), Identity { attrs: &[("billing", "20 June")], ..acme("") });
    assert_eq!(verdict.quota().unwrap().reset_after, secs(30 * DAY));
    assert_has(&rules.drain_events()[0].to_string(), &["billing date", "20 June", "2027-01-31"]);
}

#[test]
fn an_account_leaves_out_what_a_request_ignores() {
    let (rules, _) = rule(PLANS);
    let caller =
        Identity { attrs: &[("billing", "20 June")], limits: &[("r", "9/moon")], ..acme("pro") };
    assert_eq!(rules.passes(2, caller), 2);
    let account = rules.account("r", &caller).unwrap();
    assert_eq!(month(&rules, &account), ("100/month".into(), 2, 0, 98, 30));
}

#[test]
fn a_key_that_the_rule_never_charges_has_no_account() {
    let (rules, _) = rule("key: [tenant+plan, user], limit: 10/month");
    for key in ["", "acme", "tenant=acme", "api-key=k", "plan=pro&tenant=acme", "global"] {
        let errors = [
            rules.grant("r", &Account::new(key), 1).unwrap_err(),
            rules.usage("r", &Account::new(key)).unwrap_err(),
        ];
        for error in errors {
            assert_has(&error.to_string(), &["tenant=...&plan=... or user=..."]);
        }
    }
    for key in ["tenant=acme&plan=pro", "user=ann", "ip=192.0.2.1"] {
        assert!(rules.grant("r", &Account::new(key), 1).unwrap().wait());
    }
    assert!(rule("key: user, limit: 10/month").0.grant("r", &Account::new(""), 1).is_err());
    assert!(rule("key: global, limit: 10/month").0.grant("r", &Account::new(""), 1).is_ok());
}

#[test]
fn a_grant_without_a_plan_reaches_a_customer_who_left_a_longer_window() {
    on_both(|scene| {
        let rules = scene.rule("key: tenant, limit: 10/month, plans: {yearly: 500/year}");
        assert_eq!(rules.passes(1, acme("yearly")), 1);
        assert_eq!(rules.passes(12, acme("")), 10);
        let key = rules.account("r", &acme("")).unwrap().key;
        assert!(rules.grant("r", &Account::new(key), 5).unwrap().wait());
        assert_eq!(rules.passes(12, acme("")), 5);
    });
}

#[test]
fn usage_in_an_outage_keeps_the_customers_date() {
    let mut server = Server::start();
    let rules = on_redis(&server).rule("key: tenant, limit: 10/month, anchor: 'attr:billing'");
    assert_eq!(rules.passes(2, acme("")), 2);
    server.kill();
    eventually("the outage", || rules.ask(request("/")).is_degraded());
    assert_eq!(rules.passes(1, acme("")), 1);
    let key = rules.account("r", &acme("")).unwrap().key;
    assert_eq!(month(&rules, &Account::new(key)), ("10/month".into(), 3, 0, 7, 18));
}

#[test]
fn what_cannot_take_effect_is_refused_with_the_fix() {
    for (fields, advice) in [
        ("limit: 10/30d, anchor: 'attr:b'", "only a calendar limit"),
        ("key: ip, limit: 10/month, anchor: 'attr:b'", "one customer's"),
        ("limit: 10/month, anchor: 2027-01-31", "use `from`"),
        ("limit: 10/30d, warn-at: 80%", "calendar or fixed window"),
        ("limit: 10/month, warn-at: 80", "such as 80%"),
        ("limit: 10/month, warn-at: 1", "such as 80%"),
        ("limit: 10/month, warn-at: 80%, adaptive: {cpu: 0.5}", "rule of its own"),
        ("limit: [concurrent 1, concurrent 2]", "only one `concurrent`"),
        ("limit: 1/s, ban: {after: 5/month, for: 1h}", "length of time"),
    ] {
        let error = Config::from_yaml(format!("floodweir.rules.r: {{{fields}}}"), "").unwrap_err();
        assert_has(&error.to_string(), &[advice]);
    }
    let (rules, _) = rule("key: tenant+route, limit: 10/s");
    let account = Account::new("tenant=a&route=/");
    assert_has(&rules.grant("r", &account, 1).unwrap_err().to_string(), &["has none"]);
    assert_has(&rules.account("r", &acme("")).unwrap_err().to_string(), &["give the key itself"]);
}

#[test]
fn each_warning_comes_once_a_window_whatever_crosses_it() {
    on_both(|scene| {
        let rules =
            scene.node("limit: 10/month, plans: {pro: 11/month}, warn-at: [50%, 80%, 100%]");
        let call = |cost, plan: &str| {
            take(&rules, Call { cost: Some(cost), plan: plan.as_bytes(), ..Call::new("k") })
        };
        call(4, "").end(200, None);
        assert_eq!(warnings(&rules), []);
        assert!(call(1, "").refund());
        assert_eq!(warnings(&rules), [(50, 5)]);
        call(1, "").end(200, Some(4));
        assert_eq!(warnings(&rules), [(80, 2)]);
        call(1, "pro").end(200, None);
        assert_eq!(warnings(&rules), []);

        scene.clock.advance(secs(31 * DAY));
        call(10, "").end(200, None);
        assert_eq!(warnings(&rules), [(50, 0), (80, 0), (100, 0)]);
        assert!(rules.reset("r", "k").unwrap().wait());
        call(5, "").end(200, None);
        assert_eq!(warnings(&rules), [(50, 5)]);
    });
}

#[test]
fn a_fleet_warns_once() {
    let server = Server::start();
    let scene = on_redis(&server);
    let nodes = [(); 4].map(|()| scene.node("limit: 400/month, warn-at: 50%"));
    std::thread::scope(|scope| {
        for node in &nodes {
            scope.spawn(|| {
                (0..100).for_each(|_| assert!(take(node, Call::new("k")).verdict().is_allowed()))
            });
        }
    });
    assert_eq!(nodes.iter().flat_map(warnings).count(), 1);
    assert!(nodes.iter().map(|node| node.metrics().redis.unwrap().calls).sum::<u64>() < 450);
}

#[test]
fn a_pause_holds_new_and_queued_calls_and_bans_nobody() {
    on_both(|scene| {
        let rules = scene.node("limit: 1/s, max-wait: 1m, ban: {after: 1/h, for: 1h}");
        assert!(take(&rules, Call::new("k")).verdict().is_allowed());
        let mut queued = take(&rules, Call::new("k"));
        assert!(rules.pause("r", "k", secs(30)).unwrap().wait());
        for _ in 0..3 {
            let hurried = take(&rules, Call { max_wait: Some(secs(10)), ..Call::new("k") });
            assert_eq!(
                (hurried.verdict().reason(), hurried.verdict().retry_after_secs()),
                (Reason::Paused, Some(30))
            );
        }
        let mut slept = Vec::new();
        loop {
            eventually("an answer", || queued.state() != State::Pending);
            let State::Sleep(time) = queued.state() else { break };
            scene.clock.advance(time);
            slept.push(time.as_secs());
            queued.resume();
        }
        assert!(queued.verdict().is_allowed());
        assert_eq!(slept, [1, 29]);
    });
}

#[test]
fn the_reset_header_follows_the_wall_clock() {
    let (rules, clock) =
        load("rules: {day: {match: /d, limit: fixed-window 9/d}, rate: {match: /r, limit: 1/m}}");
    clock.set_wall(START + secs(DAY + 100));
    let reset = |path| rules.ask(request(path)).quota().unwrap().reset - START.as_secs();
    assert_eq!((reset("/d"), reset("/r")), (2 * DAY, DAY + 160));
}

#[test]
fn the_ietf_fields_list_every_limit_of_the_rule() {
    let (rules, _) = load("headers: ietf, rules: {api: {limit: [concurrent 10, 50/s, 1/month]}}");
    let fields = |verdict: &Verdict| {
        ["RateLimit-Policy", "RateLimit"].map(|name| header(verdict, name).unwrap())
    };
    assert_eq!(
        fields(&rules.ask(request("/"))),
        [
            r#""api/1s";q=50;w=1, "api/month";q=1, "api/concurrent";q=10;qu="concurrent-requests""#,
            r#""api/1s";r=49;t=1, "api/month";r=0;t=2592000, "api/concurrent";r=9"#
        ]
    );
    assert_has(&rules.ask(request("/")).body(), &[r#""violated-policies":["api/month"]"#]);
}
