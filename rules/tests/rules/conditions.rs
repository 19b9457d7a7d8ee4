//! `when` and `unless`, and the parts that came with them.

use floodweir_rules::*;

use crate::support::*;

const SECRET: &str = "9f86d081884c7d659a2f";

fn applies(rules: &Rules, request: Request, identity: Identity) -> bool {
    !rules.explain(&request, &identity).rules.is_empty()
}

/// Whether the test holds as a `when`, and as an `unless`.
fn holds_for(test: &str, request: Request, identity: Identity) -> (bool, bool) {
    let applies = |clause| {
        let fields = format!("match: ['/**'], limit: 1/m, {clause}: '{test}'");
        let fields =
            if test.starts_with("path:") { fields.replace("/**", "/{id}") } else { fields };
        applies(&rule(&fields).0, request, identity)
    };
    (applies("when"), !applies("unless"))
}

fn holds(test: &str, target: &str, headers: &[(&str, &str)]) -> (bool, bool) {
    holds_for(test, Request { headers: &headers, ..request(target) }, Identity::default())
}

const BOTH: (bool, bool) = (true, true);
const ONLY_WHEN: (bool, bool) = (true, false);
const NEITHER: (bool, bool) = (false, false);

#[test]
fn another_spelling_meets_a_when_and_earns_no_unless() {
    for (target, expected) in [
        ("/?type=export", BOTH),
        ("/?TYPE=%65xport", BOTH),
        ("/?type=EXPORT", ONLY_WHEN),
        ("/?type=%C3%A9xport", ONLY_WHEN),
        ("/?type=list,export", ONLY_WHEN),
        ("/?type=exports", NEITHER),
        ("/?other=export", NEITHER),
    ] {
        assert_eq!(holds("param:type=export", target, &[]), expected, "{target}");
    }
    assert_eq!(holds("param:id=17", "/?id=0x11", &[]), ONLY_WHEN);
    assert_eq!(holds("param:id=00*", "/?id=007", &[]), BOTH);
    assert_eq!(holds("param:id=00*", "/?id=07", &[]), NEITHER);
    assert_eq!(holds("path:id=Shop", "/Shop", &[]), BOTH);
    assert_eq!(holds("path:id=Shop", "/shop", &[]), ONLY_WHEN);
    assert_eq!(holds("path:id=7", "/007", &[]), ONLY_WHEN);
    assert_eq!(holds("header:x-tier=free", "/", &[("X-Tier", " FREE ")]), ONLY_WHEN);
    assert_eq!(holds("user-agent=Shop/1.*", "/", &[("User-Agent", "shop/1.4 (a, b)")]), ONLY_WHEN);
    assert_eq!(holds("user-agent=Shop/1.*", "/", &[("User-Agent", "Shop/1")]), NEITHER);
}

#[test]
fn of_repeated_values_a_when_needs_one_and_an_unless_all() {
    let tier = |values: &[&str]| {
        let headers: Vec<_> = values.iter().map(|value| ("X-Tier", *value)).collect();
        holds("header:x-tier=free", "/", &headers)
    };
    assert_eq!([tier(&[]), tier(&["free", "free"])], [NEITHER, BOTH]);
    assert_eq!([tier(&["pro", "free"]), tier(&["pro, free"]), tier(&["free", ""])], [ONLY_WHEN; 3]);
    assert_eq!(tier(&[&"x".repeat(17 << 10)]), ONLY_WHEN);
    assert_eq!(holds("param:dry", "/?dry=1&dry=", &[]), ONLY_WHEN);
    assert_eq!(holds("cookie:ab=on", "/", &[("Cookie", "x=1; ab=\"o%6e\"")]), BOTH);
    assert_eq!(holds("cookie:ab=on", "/", &[("Cookie", "ab=on"), ("Cookie", "ab=off")]), ONLY_WHEN);
    assert_eq!(holds("cookie:ab", "/", &[("Cookie", "cab=on; x=ab=on; ab")]), NEITHER);
    let in_form = Request { form: &[("mode", "full")], ..request("POST /?mode=dry") };
    assert_eq!(holds_for("param:mode=dry", in_form, Identity::default()), ONLY_WHEN);
}

#[test]
fn a_host_is_a_name_wherever_the_request_has_it() {
    let test = "host=API.example";
    for host in ["api.example", "Api.Example.:8443", "ann:x@api.example"] {
        assert_eq!(holds(test, "/", &[("Host", host)]), BOTH, "{host}");
    }
    assert_eq!(holds(test, "/", &[(":authority", "api.example")]), BOTH);
    assert_eq!(holds(test, "/", &[("Host", "api.example.evil")]), NEITHER);
    assert_eq!(holds(test, "http://api.example/", &[("Host", "other")]), ONLY_WHEN);
    assert_eq!(holds("host=[::1]", "/", &[("Host", "[::1]:80")]), BOTH);
    let over_http_2 = Request { authority: b"api.example:443", ..request("/") };
    assert_eq!(holds_for(test, over_http_2, Identity::default()), BOTH);
}

#[test]
fn tests_read_the_caller_and_the_address() {
    let ann = Identity {
        roles: &["staff", "INTERNAL"],
        plan: b"Pro",
        attrs: &[("org", "7")],
        ..user("ann")
    };
    let holds = |test, caller| holds_for(test, request("/"), caller);
    for test in [
        "user",
        "user=a*",
        "role",
        "role=internal",
        "plan",
        "plan=pro",
        "attr:org=7",
        "ip=192.0.2.0/24",
    ] {
        assert_eq!(holds(test, ann), BOTH, "{test}");
    }
    for test in
        ["user=Ann", "tenant", "api-key=k", "role=staf", "plan=anonymous", "ip=10.0.0.0/8", "route"]
    {
        assert_eq!(holds(test, ann), NEITHER, "{test}");
    }
    assert_eq!([holds("plan=anonymous", user("")), holds("plan", user(""))], [BOTH, NEITHER]);

    let (rules, _) =
        load("trusted-proxies: 192.0.2.1, unless: ip=10.1.0.0/16, rules: {r: {limit: 1/m}}");
    let via = |peer, hops| {
        applies(&rules, Request { headers: &[("X-Forwarded-For", hops)], ..from(peer) }, user(""))
    };
    assert!(!via("192.0.2.1", "10.1.0.9"));
    assert!(via("192.0.2.1", "10.1.0.9, 203.0.113.7") && via("203.0.113.7", "10.1.0.9"));
}

#[test]
fn the_new_parts_make_keys_that_can_be_looked_up() {
    let (rules, _) = rule("key: host+route+plan+cookie:cart, limit: 2/m");
    let sent = |host, cookie| {
        let headers = [("Host", host), ("Cookie", cookie)];
        rules
            .ask(Request { headers: &headers, route: b"/orders/{id}", ..request("/orders/1") })
            .status()
    };
    assert_eq!(sent("shop.example", "cart=abc"), 200);
    assert_eq!(
        remaining(
            &rules,
            "r",
            "host=SHOP.example&route=/orders/{id}&plan=anonymous&cookie:cart=abc"
        ),
        1
    );
    assert_eq!(sent("SHOP.example.:80", "a=b; cart=\"%61bc\""), 200);
    assert_eq!(sent("shop.example", "cart=new; cart=abc"), 429);
    assert_eq!(sent("other.example", "cart=abc"), 200);
}

#[test]
fn usage_follows_a_customer_whose_key_starts_with_a_route() {
    let (rules, _) = rule("key: route+host+user, limit: 2/h, plans: {pro: 3/h}");
    let request = Request { route: b"/a", authority: b"shop", ..request("/") };
    let passes = |caller| (0..5).filter(|_| rules.ask_as(request, caller).is_allowed()).count();
    assert_eq!([passes(user("ann")), passes(Identity { plan: b"pro", ..user("ann") })], [2, 1]);
}

#[test]
fn a_host_is_told_what_tests_read() {
    let (rules, _) = load(
        "unless: [cookie:a, param:top=1], rules: {r: {match: /a, limit: 1/m, when: [host=h, route=/a, param:p], \
         unless: [role=x, attr:n]}, s: {match: /b, key: ip, limit: 1/m}}",
    );
    let needs = rules.needs();
    assert_has(&needs.headers.join(" "), &["cookie", "host"]);
    assert_eq!((needs.params.join(" "), needs.attrs.join(" ")), ("p top".into(), "n".into()));
    assert!(needs.identity && needs.roles && needs.route);
    let reads = |path: &str, field| rules.reads_field(b"POST", path.as_bytes(), field);
    assert_eq!(
        [reads("/a", "p"), reads("/b", "p"), reads("/b", "top"), reads("/c", "top")],
        [true, false, true, false]
    );
    assert!(!rule("key: ip, limit: 1/m, when: host=h").0.needs().identity);
}

#[test]
fn a_host_that_gives_no_route_is_warned_once() {
    for (first_route, expected) in [(&b""[..], 1), (b"/a", 0)] {
        let (rules, _) = rule("key: route, limit: unlimited");
        let (sender, events) = std::sync::mpsc::channel();
        rules.on_event(move |event| sender.send(event.to_string()).unwrap());
        assert!(rules.ask(Request { route: first_route, ..request("/") }).is_allowed());
        rules.passes(100, user(""));
        assert_eq!(events.try_iter().filter(|text| text.contains("`route`")).count(), expected);
    }
}

#[test]
fn explain_names_the_test_and_no_output_has_a_secret() {
    let config = config(&format!(
        "unless: [header:x-bypass={SECRET}, role=admin], rules: {{old: {{limit: 1/m, when: [host=a, user-agent=Shop/1.*]}}, \
         api: {{limit: 1/m, unless: [param:t={SECRET}, api-key=k3y]}}}}"
    ));
    let mut shown = format!("{config:?} {} {:?}", config.describe(), config.warnings());
    let rules = Rules::new(config).unwrap();
    let mut explain = |request, identity, part| {
        let text = rules.explain(&request, &identity).to_string();
        assert_has(&text, &[part]);
        shown += &text;
    };
    let (target, bypass) = (format!("/?t={SECRET}"), [("X-Bypass", SECRET)]);
    let shop = Request { authority: b"a", ..request("/") };
    explain(shop, user(""), "rule old\n  left out: `when: user-agent=Shop/1.*` does not hold");
    explain(request(&target), user(""), "rule api\n  left out: `unless: param:t=***` holds");
    explain(
        shop,
        Identity { roles: &["admin"], ..user("a") },
        "rule api\n  left out: `unless: role=admin` holds",
    );
    explain(
        Request { headers: &bypass, ..shop },
        user(""),
        "the top-level `unless: header:x-bypass=***` holds",
    );
    assert!(!shown.contains(&SECRET[..4]) && !shown.contains("k3y"), "{shown}");
}

#[test]
fn a_mistake_is_named_and_its_text_is_not_quoted() {
    for (fields, cause) in [
        ("unless: 'header:x-bypass:S3CRET'", "`header:NAME=VALUE`"),
        ("unless: 'cookie:pass:S3CRET'", "`cookie:NAME=VALUE`"),
        ("unless: 'header:x-bypass=abc,S3CRET'", "commas separate"),
        ("unless: 'heder:x=S3CRET'", "did you mean `header:NAME`"),
        ("unless: 'header:x-bypass='", "no value"),
        ("unless: 'header:x!=S3CRET'", "its opposite"),
        ("unless: 'api-key=\"S3CRET\"'", "in quotes"),
        ("when: 'host=*.example'", "only at its end"),
        ("when: 'host=a.example:80'", "no scheme, port"),
        ("when: plan=free|trial", "one name"),
        ("when: ip=10.*", "a range such as"),
        ("when: endpoint=/a", "`match`"),
        ("when: 'path:id=1'", "`{id}`"),
        ("when: [plan=free, plan=trial]", "a rule for each"),
        ("when: [ip=10.0.0.0/8, ip=192.0.2.1]", "a rule for each"),
        ("when: 'header:x=S3CRET', unless: 'header:x=S3CRET'", "in `when` too"),
        ("when: 'header:x=S3CRET and plan=free'", "between commas"),
        ("unless: 'role=ops ip=10.0.0.0/8'", "between commas"),
        ("when: host=bücher.example", "`xn--`"),
        ("when: [api-key: S3CRET]", "not `PART: VALUE`"),
        ("when: {api-key: S3CRET}", "not `PART: VALUE`"),
        ("when: method=POST", "`match`"),
        ("unless: path=/health", "`exclude`"),
        ("key: role", "several roles"),
        ("key: route, ban: {after: 1/m, for: 1m}", "shut everyone out"),
        (&format!("unless: [{}]", "user=a, ".repeat(257)), "at most 256"),
    ] {
        let yaml = format!("floodweir: {{rules: {{r: {{limit: 1/m, {fields}}}}}}}");
        let error = Config::from_yaml(yaml, "test.yml").unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("S3CRET"), "{fields}: {error}");
    }
    assert!(Config::from_yaml("floodweir: {limiters: {l: {limit: 1/m, when: user}}}", "").is_err());
}

#[test]
fn warnings_point_out_ways_to_escape() {
    let warnings =
        |fields: &str| config(&format!("rules: {{r: {{limit: 1/m, {fields}}}}}")).warnings();
    for fields in [
        "when: user-agent=a*",
        "when: host=a",
        "unless: 'cookie:a'",
        "unless: 'header:x-token=short'",
    ] {
        assert_has(&warnings(fields).concat(), &["a client can escape rule r"]);
    }
    let safe = format!(
        "when: [plan=free, route=/a], unless: [ip=10.0.0.0/8, role=x, 'header:x={SECRET}']"
    );
    assert_eq!(warnings(&safe), [""; 0]);
    assert_has(&config("unless: 'param:debug'").warnings().concat(), &["escape every rule"]);
}

#[test]
fn warnings_point_out_a_rule_that_exclude_hides() {
    for (matches, top, own, is_hidden) in [
        ("POST /a/b", "/a/**", "", true),
        ("/a/**, /b", "/a/**", "/b", true),
        ("/a/**", "/a, /a/*/**", "", true),
        ("/img/a*.jpg", "", "/*/*.jpg", true),
        ("/a/**, /b", "/a/**", "", false),
        ("/a/**", "/a, /a/*", "", false),
        ("/a", "GET /a", "", false),
        ("/a/*", "/a/b*", "", false),
    ] {
        let block = format!(
            "exclude: '{top}', rules: {{r: {{limit: 1/m, match: '{matches}', exclude: '{own}'}}}}"
        );
        assert_eq!(
            config(&block).warnings().concat().contains("never applies"),
            is_hidden,
            "{block}"
        );
    }
}

#[test]
fn a_star_stands_for_part_of_a_segment() {
    let (rules, _) =
        load("exclude: /*.css, rules: {r: {match: [/Login*, /img/*.jpg, /a*b*b/c], limit: 1/m}}");
    let meets = |target| applies(&rules, request(target), user(""));
    for target in [
        "/login",
        "/LOGIN.json",
        "/login;.css",
        "/login#.css",
        "/img/.jpg",
        "/img/a%2Ejpg",
        "/abb/c",
        "/a-b-b/c",
    ] {
        assert!(meets(target), "{target}");
    }
    for target in ["/login/help", "/logi", "/Login.css", "/img/a/b.jpg", "/img/a.jpg2", "/ab/c"] {
        assert!(!meets(target), "{target}");
    }
}

#[test]
fn a_reload_changes_conditions_and_keeps_counts() {
    let (rules, _) = rule("key: global, limit: 2/m");
    let staff = Identity { roles: &["staff"], ..user("ann") };
    assert_eq!(rules.passes(3, staff), 2);
    rules.reload(config("rules: {r: {key: global, limit: 2/m, unless: role=staff}}")).unwrap();
    assert_eq!([rules.passes(3, staff), rules.passes(3, user("bob"))], [3, 0]);
}
