//! Rules on a real Redis. Each `Rules` is a node.

use std::sync::mpsc;

use floodweir_redis::testing::{Server, eventually};
use floodweir_rules::*;

use crate::support::*;

/// The timeout is long, so that a busy machine causes no outage.
fn block(server: &Server, rest: &str) -> String {
    format!("redis: {{url: '{}', timeout: 10s, startup-wait: 30s}}, {rest}", server.url())
}

fn node(server: &Server, rest: &str) -> Rules {
    Rules::new(config(&block(server, rest))).unwrap()
}

fn fleet(rest: &str) -> (Server, Rules, Rules) {
    let server = Server::start();
    let (a, b) = (node(&server, rest), node(&server, rest));
    (server, a, b)
}

#[test]
fn the_shared_vectors_pass_through_redis() {
    let server = Server::start();
    let redis = |case: usize| {
        let settings = serde_json::json!({"url": server.url(), "timeout": "10s", "startup-wait": "30s", "application": case});
        Some(("redis", settings))
    };
    // Cases about outages and local tables are left out.
    crate::vectors::run(redis, |case| {
        !["redis", "max-keys"].iter().any(|name| case.to_string().contains(name))
    });
}

#[test]
fn racing_nodes_admit_exactly_one_limit_and_refusals_use_nothing() {
    let (_server, a, b) = fleet(
        "rules: {all: {key: global, limit: 500/366d, lease: off}, each: {limit: [9999/s, sliding-log 60/h]}, own: {key: global, limit: 500/366d, scope: local}}",
    );
    let passed: usize = std::thread::scope(|scope| {
        let callers = [(&a, "x"), (&b, "x"), (&a, "y"), (&b, "y")];
        callers
            .map(|(node, name)| scope.spawn(move || node.passes(200, user(name))))
            .map(|thread| thread.join().unwrap())
            .iter()
            .sum()
    });
    assert_eq!((passed, remaining(&a, "all", "")), (120, 380));
    assert_eq!(remaining(&a, "own", "") + remaining(&b, "own", ""), 880);
    assert!(a.metrics().policies[0].available.unwrap() < 500);
}

#[test]
fn plans_own_limits_and_limiters_are_shared_and_local_rules_are_not() {
    let rules = "rules: {r: {match: /, limit: 2/h, plans: {pro: 3/h}}, here: {match: /here, limit: 1/h, scope: local}, \
        load: {match: /load, limit: 1/h, adaptive: {cpu: 0.5}}}, limiters: {sms: {limit: unlimited}}";
    let (server, a, b) = fleet(rules);
    let key = Identity { api_key: b"sk-very-secret", ..Identity::default() };
    for (caller, limit) in [
        (key, 2),
        (Identity { plan: b"pro", api_key: b"sk-secret-2", ..key }, 3),
        (Identity { limits: &[("r", "4/h")], api_key: b"sk-secret-3", ..key }, 4),
    ] {
        assert_eq!([a.passes(1, caller), b.passes(9, caller)], [1, limit - 1]);
    }
    let sms = |node: &Rules| {
        node.acquire("sms", &Call { limit: b"1/h", ..Call::new("k") }).unwrap().wait().status()
    };
    assert_eq!([sms(&a), sms(&b)], [200, 429]);
    for line in ["/here", "/load"] {
        assert_eq!([a.status(line), b.status(line), b.status(line)], [200, 200, 429]);
    }
    assert!(!server.command(&["KEYS", "*"]).contains("secret"));
}

#[test]
fn a_ban_holds_on_every_node_until_it_is_reset() {
    let (_server, a, b) =
        fleet("rules: {r: {key: ip, limit: 1/h, ban: {after: 2/h, for: [2h, 9h]}}}");
    assert_eq!(a.status("/"), 200);
    eventually("the ban", || a.ask(request("/")).is_banned());
    let verdict = b.ask(request("/"));
    assert!(
        verdict.is_banned() && (7000..=7200).contains(&verdict.retry_after_secs().unwrap()),
        "{verdict:?}"
    );
    assert_eq!([&a, &b].map(|node| node.metrics().policies[0].bans), [1, 0]);
    let state = b.peek("r", "192.0.2.1", "").unwrap().wait();
    assert!(state.shared && state.banned_for.is_some(), "{state:?}");
    assert!(b.reset("r", "192.0.2.1").unwrap().wait());
    eventually("the reset", || a.status("/") == 200);
}

#[test]
fn tickets_refund_settle_and_count_anonymous_requests_in_redis() {
    let rules = "rules: {bad: {key: ip, limit: 9/366d, count-status: 401}, tokens: {key: user, limit: 100/366d, cost: attr:n}}";
    let (_server, a, b) = fleet(rules);
    let mut ticket = a.begin(&request("/"));
    ticket.wait();
    ticket.identify(&request("/"), &Identity { attrs: &[("n", "10")], ..user("ann") });
    assert_eq!(ticket.wait().quota().unwrap().remaining, 8);
    ticket.end(200, Some(70));
    eventually("the settlement", || {
        [remaining(&b, "bad", "192.0.2.1"), remaining(&b, "tokens", "ann")] == [9, 30]
    });
    let mut ticket = a.begin(&request("/"));
    ticket.wait();
    ticket.end(401, None);
    eventually("the charge", || remaining(&b, "tokens", "ip=192.0.2.1") == 99);
}

#[test]
fn soft_and_shadow_rules_are_shared_and_never_refuse() {
    let rules = "rules: {hard: {limit: 3/h}, soft: {limit: 1/h, mode: soft}, dark: {limit: 9/366d, mode: shadow}, \
        near: {limit: 9/366d, mode: shadow, scope: local}}";
    let (_server, a, b) = fleet(rules);
    let verdicts = [&a, &b, &a, &b].map(|node| node.ask_as(request("/"), user("ann")));
    let seen = verdicts.each_ref().map(|verdict| (verdict.status(), verdict.warning()));
    assert_eq!(seen, [(200, None), (200, Some("soft")), (200, Some("soft")), (429, None)]);
    assert_eq!([remaining(&b, "dark", "ann"), remaining(&b, "near", "ann")], [6, 8]);
}

#[test]
fn turns_are_handed_out_across_nodes() {
    let (_server, a, b) = fleet("rules: {r: {limit: 2/h burst 1, max-wait: 45m}}");
    assert_eq!(a.status("/"), 200);
    let mut second = b.check(&request("/"), &user(""));
    eventually("the turn", || matches!(second.state(), State::Sleep(wait) if wait > secs(1500)));
    assert_eq!(a.status("/"), 429);
}

#[test]
fn a_pending_ticket_signals_once_and_an_abandoned_one_gives_back() {
    let server = Server::start();
    let rules = node(&server, "rules: {r: {limit: 9/366d}, near: {limit: 9/366d, scope: local}}");
    assert_eq!(rules.passes(1, user("ann")), 1);
    server.freeze();
    let [mut kept, abandoned] = [(); 2].map(|()| rules.check(&request("/"), &user("ann")));
    let (signal, signals) = mpsc::channel();
    kept.on_ready(move || signal.send(()).unwrap());
    assert_eq!((kept.state(), kept.verdict().is_allowed()), (State::Pending, false));
    drop(abandoned);
    server.thaw();
    signals.recv_timeout(secs(60)).unwrap();
    assert_eq!(
        (kept.state(), kept.verdict().is_allowed(), kept.is_open()),
        (State::Done, true, false)
    );
    eventually("the refund", || {
        [remaining(&rules, "r", "ann"), remaining(&rules, "near", "ann")] == [7, 7]
    });
}

#[test]
fn an_outage_follows_each_rules_on_failure_and_is_reported() {
    let mut server = Server::start();
    let rules = "rules: {warm: {match: /warm, limit: 2/d}, half: {match: /, limit: 10/d, local-share: 50%}, \
        open: {match: /open, limit: 1/d, on-failure: open}, closed: {match: /closed, limit: 9/d, on-failure: closed}}";
    let rules = node(&server, rules);
    assert_eq!(["/warm", "/warm", "/open"].map(|line| rules.status(line)), [200; 3]);
    server.kill();
    eventually("the outage", || {
        rules.status("/closed") == 503 && !rules.metrics().redis.unwrap().up
    });
    assert_eq!(["/warm", "/open", "/open"].map(|line| rules.status(line)), [429, 200, 200]);
    assert_eq!(rules.passes(20, user("ann")), 5);
    let closed = rules.ask(request("/closed"));
    assert!(
        closed.is_degraded()
            && closed.rule() == Some("closed")
            && closed.retry_after_secs().is_some()
    );
    assert_has(
        &rules.prometheus(),
        &["rate_limit_redis_up 0\n", "rate_limit_redis_latency_seconds{quantile=\"0.99\"}"],
    );
    assert!(!rules.reset("warm", "ip=192.0.2.1").unwrap().wait());

    server.restart();
    eventually("the recovery", || rules.status("/closed") == 200);
    let mut log = String::new();
    eventually("both events", || {
        log.extend(rules.drain_events().iter().map(Event::to_string));
        log.contains("event=redis-down") && log.contains("event=redis-up")
    });
}

#[test]
fn rules_start_with_redis_down_and_show_no_password() {
    let mut server = Server::start();
    server.kill();
    let config = config(&format!(
        "redis: {{url: 'redis://u:hunter2@127.0.0.1:{}'}}, rules: {{r: {{limit: 2/h}}}}",
        server.port()
    ));
    let rules = Rules::new(config.clone()).unwrap();
    assert_eq!(rules.passes(5, user("ann")), 2);
    let bad = Config::from_yaml("floodweir: {redis: {url: 'http://u:hunter2@host'}}", "rules.yml")
        .unwrap_err();
    let shown =
        format!("{:?}", (config, rules.describe(), rules.metrics(), rules.drain_events(), &bad));
    assert!(
        !shown.contains("hunter2")
            && bad.to_string().starts_with("rules.yml:1:21: floodweir.redis.url"),
        "{shown}"
    );
}

#[test]
fn a_reload_keeps_shared_state_and_closing_joins_the_thread() {
    let (server, a, b) = fleet("rules: {r: {limit: sliding-log 100/h}}");
    assert_eq!(a.passes(5, user("ann")), 5);
    b.reload(config(&block(
        &server,
        "rules: {r: {limit: [999/s, sliding-log 8/h], on-failure: closed}}",
    )))
    .unwrap();
    assert_eq!(b.passes(9, user("ann")), 3);
    b.close();
    assert_eq!(b.ask_as(request("/"), user("bob")).status(), 503);
    a.reload(config("rules: {r: {limit: 1/h}}")).unwrap();
    assert_eq!((a.passes(2, user("ann")), a.metrics().redis), (1, None));
    eventually("the connections to close", || {
        server.command(&["CLIENT", "LIST"]).matches("addr=").count() <= 2
    });
}

#[test]
fn a_reload_needs_no_answer_from_redis_is_all_or_nothing_and_keeps_the_counters() {
    let server = Server::start();
    let edit = |a: &str, b: &str| format!("limiters: {{a: {{limit: {a}}}, b: {{limit: {b}}}}}");
    let rules = node(&server, &edit("2/d", "2/d"));
    let reload = |a, b| {
        let file = format!("floodweir: {{{}}}", block(&server, &edit(a, b)));
        Config::from_yaml(file, "test.yml").and_then(|config| rules.reload(config))
    };
    let begin = |key: u32| rules.acquire("a", &Call::new(&key.to_string())).unwrap();
    let tickets: Vec<_> = (0..2000).map(begin).collect();
    assert!(tickets.into_iter().all(|mut ticket| ticket.wait().is_allowed()));

    let error = reload("9/d", "2/1000000001ns").unwrap_err().to_string();
    assert_has(&error, &["b: ", "microseconds"]);
    assert_eq!((remaining(&rules, "a", "0"), rules.generation()), (1, 0));

    server.freeze();
    let mut before = begin(1);
    reload("sliding-log 3/d", "2/1000001us").unwrap();
    let mut after = begin(2);
    assert_eq!([before.state(), after.state()], [State::Pending; 2]);
    server.thaw();
    assert!(before.wait().is_allowed() && after.wait().is_allowed());
    assert_eq!(["0", "1", "2"].map(|key| remaining(&rules, "a", key)), [2, 1, 1]);
    let redis = rules.metrics().redis.unwrap();
    assert!(redis.calls > 2000 && redis.degraded == 0, "{redis:?}");
}

#[test]
fn replay_can_ignore_redis() {
    let server = Server::start();
    let options = Options { ignore_redis: true, ..Options::default() };
    let rules = Rules::with_options(
        config(&block(&server, "rules: {r: {limit: 1/h, on-failure: closed}}")),
        options,
    )
    .unwrap();
    assert_eq!((rules.passes(2, user("ann")), rules.needs().redis), (1, false));
}

#[test]
fn the_schema_has_every_option_of_the_connection() {
    let names: Vec<_> = schema().into_iter().map(|field| field.name).collect();
    assert!(
        floodweir_redis::Options::NAMES.iter().all(|name| names.contains(&format!("redis.{name}")))
    );
}

#[test]
fn closed_rules_reopen_with_their_shared_and_local_counts() {
    let server = Server::start();
    let rules = node(
        &server,
        "rules: {r: {match: /, limit: 3/h}, here: {match: /here, limit: 1/h, scope: local}}",
    );
    assert_eq!((rules.passes(2, user("a")), rules.status("/here")), (2, 200));
    rules.close();
    assert!(!rules.metrics().redis.unwrap().up);
    rules.reopen().unwrap();
    rules.reopen().unwrap();
    assert!(rules.metrics().redis.unwrap().up);
    assert_eq!(
        (rules.passes(3, user("a")), rules.status("/here"), rules.generation()),
        (1, 429, 0)
    );
}
