//! Requests that authentication answers itself, and wrong passwords. Each test runs on local state and on Redis.

use floodweir_rules::*;

use crate::support::*;

const API: &str = "rules: {api: {limit: 3/h, plans: {top: unlimited}}}";

pub fn everywhere(block: &str, test: impl Fn(&Rules)) {
    test(&load(block).0);
    #[cfg(feature = "redis")]
    {
        let server = floodweir_redis::testing::Server::start();
        let redis = format!("redis: {{url: '{}', timeout: 10s, startup-wait: 30s}}", server.url());
        test(&Rules::new(config(&format!("{redis}, {block}"))).unwrap());
    }
}

pub fn token() -> Request<'static> {
    request("/")
}

pub fn password() -> Request<'static> {
    Request { has_password: true, ..request("/") }
}

pub fn begun(rules: &Rules, request: Request) -> Ticket {
    let mut ticket = rules.begin(&request);
    ticket.wait();
    ticket
}

/// What the client gets when authentication answers `status`, or 0 if it is refused before that.
pub fn answered(rules: &Rules, request: Request, status: u16) -> u16 {
    let mut ticket = begun(rules, request);
    if !ticket.verdict().is_allowed() {
        return 0;
    }
    ticket.unauthenticated(status);
    if ticket.wait().is_allowed() { status } else { ticket.verdict().status() }
}

pub fn identified(rules: &Rules, request: Request, caller: Identity) -> u16 {
    let mut ticket = begun(rules, request);
    ticket.identify(&request, &caller);
    ticket.wait().status()
}

#[test]
fn wrong_tokens_count_as_anonymous_requests_and_lock_nobody_out() {
    everywhere(API, |rules| {
        assert_eq!([(); 5].map(|()| answered(rules, token(), 401)), [401, 401, 401, 429, 429]);
        assert_eq!(identified(rules, token(), user("")), 429, "it is one count");
        assert_eq!(identified(rules, token(), user("ann")), 200);
        assert_eq!(identified(rules, password(), user("bob")), 200);
        assert_eq!(answered(rules, from("192.0.2.2"), 401), 401);
        let metrics = rules.metrics();
        assert_eq!((metrics.requests_allowed, metrics.requests_blocked), (6, 3));
        assert_eq!(metrics.endpoints[0].allowed, 6);
    });
}

#[test]
fn anonymous_requests_get_the_anonymous_plan_and_its_headers() {
    everywhere("rules: {api: {limit: 9/h, plans: {anonymous: 2/h}}}", |rules| {
        let mut ticket = begun(rules, password());
        assert_eq!(ticket.verdict().quota(), None);
        ticket.unauthenticated(401);
        let quota = ticket.wait().quota().unwrap();
        assert_eq!((quota.limit, quota.remaining, ticket.is_open()), (2, 1, false));
    });
}

#[test]
fn a_flood_of_wrong_tokens_leaves_a_shared_budget_alone() {
    everywhere("rules: {all: {key: global, limit: 2/h, cost: attr:n}}", |rules| {
        assert_eq!([(); 3].map(|()| answered(rules, token(), 401)), [401, 401, 429]);
        assert_eq!(identified(rules, token(), user("ann")), 200);
    });
}

#[test]
fn a_rule_that_skips_anonymous_requests_still_counts_wrong_passwords() {
    everywhere("rules: {api: {key: user, on-missing: skip, limit: 1/h}}", |rules| {
        assert_eq!([(); 2].map(|()| answered(rules, token(), 401)), [401, 401]);
        assert_eq!([(); 2].map(|()| answered(rules, password(), 401)), [401, 0]);
    });
}

#[test]
fn wrong_passwords_are_refused_before_the_check_however_the_host_reports_them() {
    let reports: [fn(&Rules); 4] = [
        |rules| _ = answered(rules, password(), 302),
        |rules| _ = identified(rules, password(), user("")),
        |rules| begun(rules, password()).end(401, None),
        |rules| drop(begun(rules, password())),
    ];
    for report in reports {
        everywhere(API, |rules| {
            for _ in 0..3 {
                assert_eq!(
                    identified(rules, password(), Identity { plan: b"top", ..user("a") }),
                    200
                );
                report(rules);
            }
            let refusal = begun(rules, password());
            assert_eq!(refusal.verdict().rule(), Some("api"));
            assert!((1100..=1200).contains(&refusal.verdict().retry_after_secs().unwrap()));
            assert_eq!(identified(rules, token(), user("ann")), 200);
            assert_eq!(answered(rules, token(), 401), 429, "they were anonymous requests too");
            assert_eq!(
                answered(rules, Request { has_password: true, ..from("192.0.2.2") }, 401),
                401
            );
            assert!(rules.reset("api", "ip=192.0.2.1").unwrap().wait());
            assert_eq!(identified(rules, password(), user("ann")), 200);
        });
    }
}

#[test]
fn wrong_passwords_count_when_the_anonymous_allowance_is_gone_already() {
    everywhere(API, |rules| {
        (0..3).for_each(|_| _ = answered(rules, token(), 401));
        assert_eq!([(); 4].map(|()| answered(rules, password(), 401)), [429, 429, 429, 0]);
    });
}

#[test]
fn parallel_right_passwords_all_pass() {
    everywhere(API, |rules| {
        for mut ticket in [(); 10].map(|()| begun(rules, password())) {
            ticket.identify(&password(), &Identity { plan: b"top", ..user("ann") });
            assert!(ticket.wait().is_allowed());
        }
    });
}

#[test]
fn parallel_guesses_become_debt_and_a_late_right_one_does_not_stand_out() {
    everywhere(API, |rules| {
        let mut right = begun(rules, password());
        [(); 9]
            .map(|()| begun(rules, password()))
            .into_iter()
            .for_each(|guess| guess.end(401, None));
        right.identify(&password(), &user("ann"));
        assert_eq!(right.wait().status(), 429);
        assert_eq!(remaining(rules, "api", "user=ann"), 3);
        let wait = begun(rules, password()).verdict().retry_after_secs().unwrap();
        assert!((7 * 1200 - 100..=7 * 1200).contains(&wait), "{wait}");
    });
}

#[test]
fn a_password_may_be_found_after_the_request_began() {
    everywhere("rules: {all: {key: global, limit: 9/366d}, api: {limit: 2/h}}", |rules| {
        let statuses = [(); 3].map(|()| {
            let mut ticket = begun(rules, token());
            for _ in 0..2 {
                ticket.found_password();
                ticket.wait();
            }
            ticket.unauthenticated(401);
            ticket.wait().status()
        });
        assert_eq!(statuses, [200, 200, 429]);
        assert_eq!(answered(rules, password(), 401), 0);
        assert_eq!(remaining(rules, "all", ""), 7);
    });
}

#[test]
fn a_429_in_place_of_a_401_keeps_the_charges_for_the_guess() {
    let rules = "rules: {failed: {key: ip, limit: 9/366d, count-status: 401}, \
        served: {key: ip, limit: 9/366d, count-status: 200}, api: {limit: 1/h}}";
    everywhere(rules, |rules| {
        assert_eq!([(); 3].map(|()| answered(rules, token(), 401)), [401, 429, 429]);
        assert_eq!(["failed", "served"].map(|rule| remaining(rules, rule, "192.0.2.1")), [6, 9]);
    });
}

#[test]
fn both_counts_honour_count_status() {
    everywhere("rules: {api: {limit: 1/h, count-status: 401}}", |rules| {
        let statuses = [302, 302, 401, 401].map(|status| answered(rules, password(), status));
        assert_eq!(statuses, [302, 302, 401, 0]);
        assert_eq!([302, 401].map(|status| answered(rules, token(), status)), [302, 429]);
    });
}

#[test]
fn soft_and_shadow_rules_refuse_neither() {
    everywhere("rules: {a: {limit: 1/h, mode: soft}, b: {limit: 1/h, mode: shadow}}", |rules| {
        assert_eq!([(); 3].map(|()| answered(rules, password(), 401)), [401; 3]);
        assert_eq!(identified(rules, password(), user("ann")), 200);
    });
}

#[test]
fn a_ticket_that_spans_a_reload_counts_in_the_new_rules() {
    let (rules, _) = load("rules: {api: {limit: 1/h}}");
    let mut ticket = begun(&rules, password());
    rules.reload(config("rules: {api: {limit: 1/h}, more: {limit: 9/h}}")).unwrap();
    ticket.unauthenticated(401);
    assert_eq!([token(), password()].map(|request| answered(&rules, request, 401)), [429, 0]);
}

#[test]
fn a_request_with_credentials_is_no_preflight() {
    let (rules, _) = load("preflight-limit: unlimited, rules: {api: {key: ip, limit: 1/h}}");
    rules.status("/");
    let status = |credential, has_password, caller| {
        let headers =
            [("Origin", "a"), ("Access-Control-Request-Method", "GET"), (credential, "x")];
        let request = Request { headers: &headers, has_password, ..request("OPTIONS /") };
        rules.ask_as(request, user(caller)).status()
    };
    let headers = ["Accept", "Authorization", "Cookie", "X-Api-Key"];
    assert_eq!(headers.map(|header| status(header, false, "")), [200, 429, 429, 429]);
    assert_eq!([status("Accept", true, ""), status("Accept", false, "ann")], [429, 429]);
    assert!(rules.needs().options_headers.contains(&"cookie".into()));
}

const PREFLIGHT: [(&str, &str); 2] = [("Origin", "a"), ("Access-Control-Request-Method", "GET")];

pub fn preflight() -> Request<'static> {
    Request { headers: &PREFLIGHT, ..request("OPTIONS /") }
}

#[test]
fn a_preflight_that_authentication_identifies_meets_every_rule() {
    for block in [API, "rules: {api: {key: ip, limit: 3/h}}"] {
        everywhere(block, |rules| {
            let statuses = [(); 4].map(|()| identified(rules, preflight(), user("ann")));
            assert_eq!(statuses, [200, 200, 200, 429]);
            assert_eq!([(); 5].map(|()| identified(rules, preflight(), user(""))), [200; 5]);
        });
    }
}

#[test]
fn a_preflight_counts_only_if_authentication_fails() {
    everywhere(API, |rules| {
        let guess = |status| {
            let mut ticket = begun(rules, preflight());
            ticket.found_password();
            let is_checked = ticket.wait().is_allowed();
            ticket.unauthenticated(status);
            ticket.wait();
            is_checked
        };
        assert_eq!([200; 5].map(guess), [true; 5]);
        assert_eq!([302; 4].map(guess), [true, true, true, false]);
        let statuses = [401, 401, 401, 401, 200].map(|status| answered(rules, preflight(), status));
        assert_eq!(statuses, [401, 401, 401, 429, 200]);
    });
}

/// What the client gets when the application answers a preflight with `status`.
fn ended(mut ticket: Ticket, status: u16) -> u16 {
    if !ticket.wait().is_allowed() {
        return ticket.verdict().status();
    }
    ticket.end(status, None);
    status
}

#[test]
fn failed_preflights_are_held_to_the_rules_and_real_ones_stay_free() {
    let ways: [fn(&Rules, u16) -> u16; 3] = [
        |rules, status| ended(rules.check(&preflight(), &user("")), status),
        |rules, status| {
            let mut ticket = begun(rules, preflight());
            ticket.identify(&preflight(), &user(""));
            ended(ticket, status)
        },
        |rules, status| {
            let mut ticket = begun(rules, preflight());
            ticket.unauthenticated(status);
            ended(ticket, status)
        },
    ];
    for ask in ways {
        everywhere("rules: {api: {key: ip, limit: 3/h}}", |rules| {
            assert_eq!(rules.passes(4, user("")), 3);
            assert_eq!([204; 5].map(|status| ask(rules, status)), [204; 5]);
            assert_eq!([0; 5].map(|status| ask(rules, status)), [0; 5], "an unknown status");
            let statuses = [401, 403, 302, 401, 200].map(|status| ask(rules, status));
            assert_eq!(statuses, [401, 403, 302, 429, 429]);
            let other = Request { peer: from("192.0.2.2").peer, ..preflight() };
            assert_eq!(ended(rules.check(&other, &user("")), 204), 204);
        });
    }
}

#[test]
fn a_failed_preflight_has_its_rules_cost_and_count_status_and_a_count_of_its_own() {
    everywhere("rules: {api: {limit: 10/h, cost: 5, count-status: 401}}", |rules| {
        let ask = |status| ended(rules.check(&preflight(), &user("")), status);
        assert_eq!([403, 403, 403, 401, 401, 401].map(ask), [403, 403, 403, 401, 401, 429]);
        let label = format!("failed-preflights&ip={}", rules.client_address(&preflight()));
        assert_eq!(remaining(rules, "api", &label), 0);
        assert_eq!(rules.status("/"), 200);
    });
}

#[test]
fn a_request_with_a_body_is_no_preflight() {
    let (rules, _) = rule("key: ip, limit: 1/h");
    rules.status("/");
    let bodies =
        [("Content-Length", "0"), ("Content-Length", "9"), ("Transfer-Encoding", "chunked")];
    let statuses = bodies.map(|body| {
        rules.ask(Request { headers: &[PREFLIGHT[0], PREFLIGHT[1], body], ..preflight() }).status()
    });
    assert_eq!(statuses, [200, 429, 429]);
}

#[test]
fn an_excluded_path_counts_wrong_passwords_and_nothing_else() {
    for block in [
        "exclude: /static/**, rules: {api: {limit: 3/h}}",
        "rules: {api: {limit: 3/h, exclude: /static/**}}",
    ] {
        everywhere(block, |rules| {
            let plain = request("/static/a.css");
            let guess = Request { has_password: true, ..plain };
            assert!(!begun(rules, plain).needs_identity());
            assert_eq!([(); 5].map(|()| identified(rules, guess, user("ann"))), [200; 5]);
            let unchecked = [(); 5].map(|()| identified(rules, guess, user("")));
            assert_eq!(unchecked, [200; 5], "authentication may skip the path");
            assert_eq!([(); 4].map(|()| answered(rules, guess, 401)), [401, 401, 401, 0]);
            assert_eq!(answered(rules, password(), 401), 0);
            assert_eq!(answered(rules, token(), 401), 401);
        });
    }
}

#[test]
fn wrong_tokens_on_a_probe_count_and_fail_no_health_check() {
    everywhere(&format!("probes: /health, {API}"), |rules| {
        let probe = Request { headers: &[("Authorization", "Bearer x")], ..request("/health") };
        assert_eq!([(); 4].map(|()| answered(rules, probe, 401)), [401, 401, 401, 429]);
        assert_eq!([(); 5].map(|()| identified(rules, probe, user("monitor"))), [200; 5]);
        assert!(!begun(rules, request("/health")).needs_identity());
        assert!(rules.needs().headers.contains(&"authorization".into()));
    });
}
