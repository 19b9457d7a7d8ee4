use floodweir_rules::*;

use crate::support::*;

#[test]
fn the_first_alternative_that_is_present_is_used_and_each_counts_apart() {
    let (rules, _) = rule("limit: 1/m, key: [user+tenant, api-key, attr:org]");
    let callers = [
        Identity { tenant: b"b", api_key: b"x", ..user("aa") },
        Identity { tenant: b"ab", ..user("a") },
        Identity { api_key: b"x", ..user("a") },
        Identity { attrs: &[("org", "x")], ..user("a") },
        Identity { attrs: &[("org", "")], ..user("a") },
    ];
    assert_eq!(callers.map(|caller| rules.passes(2, caller)), [1; 5]);
    assert_eq!(rules.status("/"), 429, "the last caller was counted by address");
}

#[test]
fn on_missing_can_skip_the_rule() {
    let (rules, _) = rule("limit: 1/m, key: tenant, on-missing: skip");
    assert_eq!(rules.passes(3, user("a")), 3);
    assert_has(&rules.explain(&request("/"), &user("a")).to_string(), &["rule r", "skipped"]);
}

#[test]
fn parameters_and_path_names_are_folded() {
    let (rules, _) = rule("limit: 1/m, match: ['/u/{id}', /login], key: [path:id, param:name]");
    for target in [
        "/login?name=ann+s",
        "/login?x&n%61me=%C2%A0%09ANN%20%C5%BF+",
        "/login?name=&name=Ann+S&name=ann+s",
    ] {
        assert_eq!(keys(&rules, request(target)), ["param:name=ann s"], "{target}");
    }
    assert_eq!(
        keys(&rules, Request { form: &[("name", " ÅSA ")], ..request("/login") }),
        ["param:name=asa"]
    );
    assert_eq!(keys(&rules, request("/u/%41nn;v=1?name=x")), ["path:id=ann"]);
    assert_eq!(keys(&rules, request("/login?name=a#b")), ["param:name=a#b", "param:name=a"]);
    assert!(rules.reads_form(b"POST", b"/LOGIN") && !rules.reads_form(b"POST", b"/other"));
}

#[test]
fn spellings_that_an_application_takes_for_one_value_are_one_key() {
    let (rules, _) = rule("limit: 1/m, match: ['/u/{id}', /], key: [path:id, param:id]");
    let uuid = "00000001-0002-0003-000a-000000000005";
    let spellings = [
        ("17", "017 %2B17 0x11 0X011 %2311 %2017 1%207 17%09 17.0 1.7e1 170E-1 %D9%A1%D9%A7 １７"),
        ("-17", "-017 -0x11 -%2311"),
        ("0", "00 -0 0x0 0.0"),
        ("100", "0100 1e2"),
        (uuid, "1-2-3-A-5 %2B1-02-3-a-5 100000001-10002-3-a-5 %201-2-3-a-5"),
        ("kim", "KIM ｋim kím ki%CC%81m k%E2%80%8Bim k%C2%ADim %E2%84%AAim kim%20 KİM"),
        ("soren strasse", "Søren%20Straße"),
        ("\u{fffd}", "%FE %C3"),
    ];
    for (plain, others) in spellings {
        for other in others.split(' ') {
            assert_eq!(keys(&rules, request(&format!("/u/{other}"))), [format!("path:id={plain}")]);
            assert_eq!(
                keys(&rules, request(&format!("/?id={other}"))),
                [format!("param:id={plain}")]
            );
        }
    }
    for kept in
        "70 1.5 abc 0abc 1e999 1-2-3 2027-01-02 a.b@c.example 山田 김민 иван - . x".split(' ')
    {
        assert_eq!(keys(&rules, request(&format!("/?id={kept}"))), [format!("param:id={kept}")]);
    }
    rules.status("/u/17");
    assert_eq!(remaining(&rules, "r", "path:id=0x11"), 0);
}

#[test]
fn an_endpoint_is_the_method_and_the_pattern() {
    let (rules, _) = rule("limit: 1/m, match: ['/a/{id}', /b], key: endpoint");
    let lines = ["/a/1", "HEAD /a/2", "POST /a/1", "/b", "FOO /b", "BAR /b"];
    assert_eq!(lines.map(|line| rules.status(line)), [200, 429, 200, 200, 200, 429]);
}

#[test]
fn each_repeated_value_is_charged_all_or_nothing() {
    let (rules, _) = rule("limit: 1/m, key: ip+param:a+header:Host");
    let status = |target, hosts: &[&str]| {
        let headers: Vec<_> = hosts.iter().map(|host| ("HOST", host)).collect();
        rules.ask(Request { headers: &headers, ..request(target) }).status()
    };
    assert_eq!(status("/?a=1&a=2", &["x", "y"]), 200);
    assert_eq!(
        [status("/?a=2", &["x"]), status("/?a=3&a=1", &["y"]), status("/?a=3", &["y"])],
        [429, 429, 200]
    );
    assert_eq!(status("/?a=4&a=5&a=6", &["x", "y", "z"]), 400);
    assert_eq!(rules.metrics().endpoints[0].allowed, 2);
}

#[test]
fn an_oversized_key_is_no_way_around_a_rule() {
    let (rules, _) =
        load("rules: {all: {key: global, limit: 9/m}, r: {limit: 1/m, key: [header:x, param:a]}}");
    let status =
        |value: &str| rules.ask(Request { headers: &[("x", value)], ..request("/") }).status();
    let long = "k".repeat((16 << 10) - 1);
    assert_eq!(
        ["a", "b", "a", "ab"].map(|end| status(&format!("{long}{end}"))),
        [200, 200, 429, 400]
    );
    assert_eq!(status(&"k".repeat(10 << 20)), 400);
    let many: String = (0..9).map(|i| format!("a={i}&")).collect();
    assert_eq!(rules.ask(request(&format!("/?{many}"))).rule(), Some("r"));
    assert_eq!(remaining(&rules, "all", ""), 7);
    assert_eq!(rule("limit: 1/m, key: param:a, mode: shadow").0.status(&format!("/?{many}")), 200);
}

#[test]
fn usage_follows_the_customer_through_plans_and_own_limits() {
    let (rules, _) = rule("limit: 2/m, plans: {pro: 3/m, anonymous: 1/m, top: unlimited}");
    let on = |plan: &'static str| Identity { plan: plan.as_bytes(), ..user("a") };
    assert_eq!(["", "other", "PRO", "top"].map(|plan| rules.passes(9, on(plan))), [2, 0, 1, 9]);
    assert_eq!(rules.passes(9, Identity::default()), 1);
    assert_eq!(rules.passes(9, Identity { plan: b"top", ..Identity::default() }), 9);
    let own = |limits| rules.passes(9, Identity { limits: &[("r", limits)], ..on("pro") });
    assert_eq!(["5/m", "5 / min", "9/s, 4/h", "unlimited", "lots"].map(own), [2, 0, 4, 9, 0]);
    assert!(
        rules
            .drain_events()
            .iter()
            .any(|event| event.to_string().contains("custom limits for rule/r are ignored"))
    );
}

#[test]
fn ten_thousand_own_limits_all_apply_within_max_memory() {
    let (rules, clock) = load("max-memory: 1MB, rules: {r: {limit: 1/m}}");
    let limit = |amount: u64| {
        let limits = [("r", format!("{amount}/m"))];
        let name = amount.to_string();
        let caller = Identity { limits: &limits, user: name.as_bytes(), ..Identity::default() };
        rules.ask_as(request("/"), caller).quota().unwrap().limit
    };
    assert!((2..10_002).all(|amount| limit(amount) == amount));
    assert!(rules.metrics().memory_bytes < 2 << 20);
    clock.advance(secs(600));
    assert_eq!(limit(5000), 5000);
}

#[test]
fn a_masked_secret_cannot_be_found_by_trying_every_value() {
    let block = "rules: {r: {limit: 1/m, key: param:otp}}";
    let labels = |rules: &Rules| -> Vec<_> {
        (400_000..400_008)
            .map(|code| keys(rules, request(&format!("/?otp={code}"))).remove(0))
            .collect()
    };
    let (rules, _) = load(block);
    let first = labels(&rules);
    assert!(first.iter().all(|label| label.starts_with("param:otp=***")), "{first:?}");
    assert_ne!(first, labels(&load(block).0), "each set of rules has its own secret");
    rules.reload(config(block)).unwrap();
    assert_eq!(first, labels(&rules));
    (0..2).for_each(|_| _ = rules.status("/?otp=400000"));
    assert_has(&rules.drain_events()[0].to_string(), &[&first[0]]);
}

#[test]
fn a_uuid_is_one_key_with_or_without_its_dashes_and_wrapping() {
    let (rules, _) = rule("limit: 1/m, key: param:id");
    let uuid = "123e4567-e89b-12d3-a456-426614174000";
    let bare = uuid.replace('-', "");
    for id in [
        bare.to_uppercase(),
        format!("{{{uuid}}}"),
        format!("({uuid})"),
        format!("{{{bare}}}"),
        format!("URN:uuid:{uuid}"),
        "123e-4567-e89b-12d3-a456-4266-1417-4000".into(),
    ] {
        assert_eq!(keys(&rules, request(&format!("/?id={id}"))), [format!("param:id={uuid}")]);
    }
    assert_eq!(keys(&rules, request(&format!("/?id={:032}", 7))), ["param:id=7"]);
    assert_eq!(keys(&rules, request("/?id={7}")), ["param:id={7}"]);
}

#[test]
fn passwords_and_card_data_show_none_of_their_characters() {
    for name in ["password", "pw", "client_secret", "cvv", "cvc", "card_number", "ssn"] {
        let (rules, _) = rule(&format!("limit: 1/m, key: param:{name}"));
        let label = keys(&rules, request(&format!("/?{name}=correct-horse-battery"))).remove(0);
        assert!(label.starts_with(&format!("param:{name}=***")), "{label}");
    }
}
