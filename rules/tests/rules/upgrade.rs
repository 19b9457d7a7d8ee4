//! What release 0.1.0 left in Redis. `tests/vectors/README.md` describes the recording.

use floodweir_redis::testing::Server;
use floodweir_rules::*;
use serde_json::{Value, json};

use crate::support::*;
use crate::vectors::pairs;

/// Commands here take only text, so Redis itself decodes the bytes.
const STORE: &str = "
    local bytes = ARGV[1]:gsub('..', function(hex) return string.char(tonumber(hex, 16)) end)
    if ARGV[2] then return redis.call('ZADD', KEYS[1], ARGV[2], bytes) end
    return redis.call('SET', KEYS[1], bytes)";

fn restore(server: &Server, stored: &Value) {
    for (key, value) in stored.as_object().unwrap() {
        let store = |rest: &[&str]| server.command(&[&["EVAL", STORE, "1", key], rest].concat());
        match value.as_array() {
            None => assert_eq!(store(&[value.as_str().unwrap()]), "OK"),
            Some(members) => members.iter().for_each(|member| {
                assert_eq!(store(&[member[1].as_str().unwrap(), &member[0].to_string()]), "1");
            }),
        }
    }
}

fn send(rules: &Rules, call: &Value) -> Verdict {
    let text = |name: &str| call[name].as_str().unwrap_or_default().as_bytes();
    let [headers, attrs, limits] = ["headers", "attrs", "limits"].map(|name| pairs(&call[name]));
    let mut ticket = match call["limiter"].as_str() {
        Some(name) => {
            let call = Call { plan: text("plan"), limit: text("limit"), ..Call::new(text("user")) };
            rules.acquire(name, &call).unwrap()
        }
        None => rules.check(
            &Request {
                target: text("path"),
                peer: Peer::parse(text("peer")),
                headers: &headers,
                ..request("/")
            },
            &Identity {
                api_key: text("api-key"),
                tenant: text("tenant"),
                plan: text("plan"),
                attrs: &attrs,
                limits: &limits,
                ..user(call["user"].as_str().unwrap_or_default())
            },
        ),
    };
    loop {
        match ticket.state() {
            State::Pending => std::thread::yield_now(),
            State::Sleep(_) => _ = ticket.resume(),
            State::Done => break,
        }
    }
    let verdict = ticket.verdict().clone();
    ticket.end(200, None);
    verdict
}

#[test]
fn clients_go_on_as_they_would_have_under_release_0_1_0() {
    let recording: Value =
        serde_json::from_str(include_str!("../vectors/redis-format-1.json")).unwrap();
    let server = Server::start();
    restore(&server, &recording["stored"]);
    let file = json!({"floodweir": {
        "redis": {"url": server.url(), "timeout": "30s", "startup-wait": "30s", "application": "shop", "key-secret": "pepper"},
        "rules": recording["rules"],
        "limiters": recording["limiters"],
    }});
    let clock = ManualClock::new(START + secs(600)).into();
    let options = Options { clock, redis_uses_clock: true, ..Options::default() };
    let rules =
        Rules::with_options(Config::from_yaml(file.to_string(), "upgrade").unwrap(), options)
            .unwrap();

    let mut differences = Vec::new();
    for case in recording["cases"].as_array().unwrap() {
        let verdicts = std::iter::repeat_with(|| send(&rules, &case["request"])).take(100);
        let (mut passes, mut refusals) = (0, Vec::new());
        for verdict in verdicts {
            match verdict.retry_after_secs() {
                None => passes += 1,
                Some(wait) => refusals.push(format!("{} {wait}", verdict.reason().as_str())),
            }
            if refusals.len() == 4 {
                break;
            }
        }
        if case["passes"] != passes || case["then"] != json!(refusals) {
            differences.push(format!("{passes} passed, then {refusals:?}, in {case}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
