//! `check`, `explain`, and the rules' answers in a replay.

use std::net::TcpListener;

use crate::*;

#[test]
fn the_request_vectors_pass() {
    let cases = ["requests", "bypasses", "conditions", "plans", "settings", "quotas", "permits"]
        .into_iter()
        .flat_map(|name| {
            let path = format!("{}/tests/vectors/{name}.json", env!("CARGO_MANIFEST_DIR"));
            serde_json::from_slice::<Vec<Value>>(&fs::read(path).unwrap()).unwrap()
        });
    for case in cases.filter(|case| case["floodweir"]["redis"].is_null()) {
        let requests = case["requests"].as_array().unwrap();
        let log: String = requests.iter().map(|request| format!("{request}\n")).collect();
        let lines = Folder::new(&case["floodweir"].to_string()).each(log);
        assert_eq!(lines.len(), requests.len());
        for (line, request) in lines.iter().zip(requests) {
            let (expect, place) = (&request["expect"], format!("{}: {line}", case["name"]));
            assert_eq!(line["status"], expect["status"], "{place}");
            assert!(expect["rule"].is_null() || line["rule"] == expect["rule"], "{place}");
            for (name, value) in expect["headers"].as_object().into_iter().flatten() {
                assert_eq!(line["headers"][name], *value, "{name} in {place}");
            }
        }
    }
}

#[test]
fn check_names_the_place_of_a_mistake() {
    let folder = Folder::new("\n  rules:\n    api:\n      limt: 5/m");
    folder.run(&["check", "rules.yml"]).fails_with(&["rules.yml:4", "limt", "limit"]);
    folder.write("log", at([0])).replay(&["log"]).fails_with(&["rules.yml:4"]);
    folder.run(&["check", "absent.yml"]).fails_with(&["absent.yml"]);
    folder
        .write("big.yml", "#".repeat(5 << 20))
        .run(&["check", "big.yml"])
        .fails_with(&["big.yml", "4 MiB"]);
}

#[test]
fn check_lists_the_rules_as_json() {
    let listed = Folder::with_rule("limit: 5/15m").run(&["check", "--json", "rules.yml"]).json();
    assert_eq!(listed[0]["rules"][0]["name"], "r");
}

#[test]
fn explain_shows_the_rule_key_plan_and_cost() {
    let folder = Folder::new(
        "{trusted-proxies: 10.0.0.0/8, rules: {other: {match: /other, limit: 1/s}, pay: {match: POST /pay, \
         key: tenant+ip+param:brand, limit: 20/m, plans: {pro: 100/m}, cost: 'attr:items'}}}",
    );
    let script = "floodweir explain --rules rules.yml --json --peer 10.0.0.1 -H 'X-Forwarded-For: 203.0.113.7' \
                  --user ann --tenant acme --plan pro --attr items=7 --form brand=visa";
    let explained = folder.shell(&format!("{script} post /pay")).json();
    assert_eq!(
        explained,
        folder.shell(&format!("{script} 'POST https://shop.example/pay?a'")).json()
    );
    let [rule] = &explained[0]["rules"].as_array().unwrap()[..] else { panic!("{explained:?}") };
    assert_eq!(
        (&rule["rule"], &rule["plan"], &rule["cost"]),
        (&"pay".into(), &"pro".into(), &7.into())
    );
    let key = rule["keys"][0].as_str().unwrap();
    assert!(["acme", "203.0.113.7", "visa"].iter().all(|part| key.contains(part)), "{key}");
}

#[test]
fn explain_knows_that_a_password_makes_no_probe() {
    let folder = Folder::new("{probes: /health, rules: {all: {limit: 1/s}}}");
    let met = |more: &str| {
        let script = format!("floodweir explain --rules rules.yml --json /health {more}");
        folder.shell(&script).json()[0]["rules"].as_array().unwrap().len()
    };
    assert_eq!(["", "-H 'Authorization: Basic YTpi'"].map(met), [0, 1]);
}

#[test]
fn explain_refuses_a_request_that_it_could_misread() {
    let folder = Folder::with_rule("limit: 5/m");
    folder.shell("floodweir explain --rules rules.yml POST").fails_with(&["not a path"]);
    folder.shell("floodweir explain --rules rules.yml / --peer 1.2.3").fails_with(&["IP address"]);
    folder.shell("floodweir explain --rules rules.yml / -H Name").fails_with(&["`:`"]);
}

#[test]
fn no_command_connects_to_redis() {
    let redis = TcpListener::bind("127.0.0.1:0").unwrap();
    redis.set_nonblocking(true).unwrap();
    let url = format!("redis://{}", redis.local_addr().unwrap());
    let folder = Folder::new(&format!(
        "{{redis: {{url: '{url}'}}, rules: {{r: {{limit: 2/m, on-failure: closed}}}}}}"
    ));
    assert_eq!(numbers(&folder.each(at(0..3)), "status"), [200, 200, 429]);
    folder.run(&["check", "rules.yml"]).succeeds();
    folder.run(&["explain", "--rules", "rules.yml", "/"]).succeeds();
    assert_eq!(redis.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn an_access_log_gives_the_user_the_agent_the_status_and_named_peers() {
    let log = |lines: [(&str, &str, u16, &str); 3]| {
        lines.map(|(peer, user, status, agent)| format!("{peer} - {user} [02/Jan/2027:00:00:00 +0000] \"GET / HTTP/1.1\" {status} 5 \"-\" \"{agent}\"\n")).concat()
    };
    for (rule, lines) in [
        (
            "key: user",
            [("::1", "ann", 200, "a"), ("::1", "bob", 200, "a"), ("192.0.2.1", "ann", 200, "b")],
        ),
        (
            "key: user-agent",
            [("::1", "-", 200, "a"), ("::1", "-", 200, "b"), ("192.0.2.1", "-", 200, "a")],
        ),
        (
            "key: ip",
            [
                ("a.example", "-", 200, "a"),
                ("b.example", "-", 200, "a"),
                ("a.example", "-", 200, "b"),
            ],
        ),
        (
            "count-status: 401",
            [("::1", "-", 200, "a"), ("::1", "-", 401, "a"), ("::1", "-", 200, "a")],
        ),
    ] {
        assert_eq!(
            numbers(&Folder::with_rule(&format!("limit: 1/m, {rule}")).each(log(lines)), "status"),
            [200, 200, 429],
            "{rule}"
        );
    }
}

/// A public trace, which the repository does not hold.
fn trace(name: &str) -> Option<String> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/traces").join(name);
    fs::read_to_string(&file)
        .inspect_err(|_| eprintln!("skipped: {} is absent", file.display()))
        .ok()
}

#[test]
fn a_real_apache_log_is_read_whole_and_in_order() {
    let Some(log) = trace("apache-combined.log") else { return };
    let mut per_minute = std::collections::HashMap::new();
    for line in log.lines() {
        *per_minute.entry(&line[..line.find(" +0000").unwrap() - 3]).or_insert(0u64) += 1;
    }
    let summary = Folder::with_rule("key: ip, limit: fixed-window 10/m").summary(&log);
    assert_eq!([&summary["requests"], &summary["skipped"], &summary["late"]], [10_000, 0, 0]);
    assert_eq!(
        summary["blocked"],
        per_minute.values().map(|count| count.saturating_sub(10)).sum::<u64>()
    );
}

#[test]
fn check_points_out_an_escape_and_a_hidden_rule() {
    let folder = Folder::new(
        "{exclude: /static/**, rules: {img: {match: /static/*.jpg, limit: 1/s}, \
         api: {limit: 1/s, unless: ['header:x-internal=s3cret', role=ops]}}}",
    );
    let run = folder.run(&["check", "rules.yml"]);
    for warning in
        ["rule img never applies", "escape rule api through `unless: header:x-internal=***`"]
    {
        assert!(run.err.contains(warning), "{}", run.err);
    }
    assert!(run.succeeds().contains("unless: header:x-internal=***, role=ops"));
}

#[test]
fn explain_says_which_condition_left_a_rule_out() {
    let folder = Folder::with_rule("limit: 1/s, key: route, when: host=shop, unless: role=ops");
    let explain = |more| {
        folder
            .shell(&format!("floodweir explain --rules rules.yml --route '/a/{{id}}' {more}"))
            .succeeds()
    };
    assert!(explain("http://shop/a/1").contains("key: route=/a/{id}"));
    assert!(explain("/a/1").contains("left out: `when: host=shop` does not hold"));
    assert!(explain("-H Host:shop --role a --role ops /a/1").contains("`unless: role=ops` holds"));
}

#[test]
fn advice_counts_only_the_requests_that_meet_the_conditions() {
    let folder =
        Folder::with_rule("limit: sliding-log 2/m, key: ip, unless: [role=ops, 'cookie:a']");
    let line =
        |roles| format!("{{\"time\":{START}.5,\"peer\":\"192.0.2.1\",\"groups\":{roles}}}\n");
    let log = line(r#"["a","ops"]"#).repeat(9) + &line(r#""a, ops""#) + &line("[]").repeat(3);
    let summary = folder.summary_with(&["--field", "roles=groups"], log);
    assert_eq!(summary["rules"][0]["matched"], 3);
    assert!(summary["rules"][0]["limits"][0]["spares_all"].to_string().contains("sliding-log 3/m"));
    assert_warns(&summary, &["tests cookie:a", "no request in the log has"]);
    assert!(!summary["warnings"].to_string().contains("tests role"));
}
