use std::time::Duration;

use floodweir_rules::*;
use serde_json::Value;

use crate::support::*;

pub fn read(name: &str) -> Vec<Value> {
    let path = format!("{}/tests/vectors/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// The cases that send requests.
pub fn cases() -> impl Iterator<Item = Value> {
    ["requests", "bypasses", "conditions", "quotas", "settings"].into_iter().flat_map(read)
}

fn limiter_cases() -> impl Iterator<Item = Value> {
    cases().filter(|case| case["also-as-limiter"] == true).map(|mut case| {
        let block = case["floodweir"].as_object_mut().unwrap();
        let rules = block.remove("rules").unwrap();
        block.insert("limiters".into(), rules);
        case
    })
}

/// Runs a case through a host, which gives a request's status, refusing rule and headers.
pub fn run_case(
    case: &Value,
    mut send: impl FnMut(&Rules, &Value) -> (u16, Option<String>, Vec<(String, String)>),
) {
    let clock = ManualClock::new(START);
    let options =
        Options { clock: clock.clone().into(), redis_uses_clock: true, ..Options::default() };
    let config = Config::from_yaml(case.to_string(), "vectors").unwrap();
    let rules = Rules::with_options(config, options).unwrap();
    for (i, call) in case["requests"].as_array().unwrap().iter().enumerate() {
        clock.set(Duration::from_secs_f64(call["time"].as_f64().unwrap()));
        let ((status, rule, headers), expect) = (send(&rules, call), &call["expect"]);
        let place = format!("{}, request {i}", case["name"]);
        assert_eq!(status, expect["status"], "{place}");
        assert!(expect["rule"].is_null() || rule.as_deref() == expect["rule"].as_str(), "{place}");
        for (name, value) in expect["headers"].as_object().into_iter().flatten() {
            let found = headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
            assert_eq!(found.map(|(_, value)| &**value), value.as_str(), "{place}: {name}");
        }
    }
}

pub fn headers(call: &Value) -> Vec<(&String, &str)> {
    pairs(&call["headers"])
}

pub fn pairs(object: &Value) -> Vec<(&String, &str)> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name, value.as_str().unwrap()))
        .collect()
}

fn send(
    rules: &Rules,
    call: &Value,
    in_flight: &mut Vec<(f64, Ticket)>,
) -> (u16, Option<String>, Vec<(String, String)>) {
    let time = call["time"].as_f64().unwrap();
    in_flight.retain(|(end, _)| *end > time);
    let text = |name: &str| call[name].as_str().unwrap_or_default().as_bytes();
    let request = Request {
        method: text("method"),
        target: text("path"),
        peer: Peer::parse(text("peer")),
        headers: &headers(call),
        route: text("route"),
        ..Request::default()
    };
    let roles: Vec<_> =
        call["roles"].as_array().into_iter().flatten().flat_map(Value::as_str).collect();
    let identity = Identity {
        roles: &roles,
        user: text("user"),
        api_key: text("api-key"),
        tenant: text("tenant"),
        attrs: &pairs(&call["attrs"]),
        plan: text("plan"),
        ..Identity::default()
    };
    let limited = Call { plan: text("plan"), ..Call::new(text("user")) };
    let mut ticket =
        rules.acquire("r", &limited).unwrap_or_else(|_| rules.check(&request, &identity));
    let verdict = loop {
        match ticket.state() {
            State::Pending => std::thread::yield_now(),
            State::Sleep(_) => _ = ticket.resume(),
            State::Done => break ticket.verdict().clone(),
        }
    };
    let waited = call["expect"]["waited"].as_f64();
    assert!(waited.is_none_or(|waited| waited == verdict.waited().as_secs_f64()), "{call}");
    let mut headers = Vec::new();
    verdict.headers(|header, value| headers.push((header.name().into(), value.into())));
    match call["duration"].as_f64() {
        Some(duration) => in_flight.push((time + duration, ticket)),
        None => ticket.end(call["status"].as_u64().unwrap_or(200) as u16, None),
    }
    (verdict.status(), verdict.rule().map(Into::into), headers)
}

/// Runs the shared vectors, with `extra` settings for each case.
pub fn run(extra: impl Fn(usize) -> Option<(&'static str, Value)>, only: impl Fn(&Value) -> bool) {
    for (number, mut case) in cases()
        .chain(read("plans"))
        .chain(read("permits"))
        .chain(limiter_cases())
        .enumerate()
        .filter(|(_, case)| only(case))
    {
        if let Some((name, value)) = extra(number) {
            case["floodweir"][name] = value;
        }
        let mut in_flight = Vec::new();
        run_case(&case, |rules, call| send(rules, call, &mut in_flight));
    }
}

#[test]
fn the_shared_vectors_pass() {
    run(|_| None, |_| true);
}

#[test]
fn every_setting_has_a_case_that_each_host_runs() {
    let mut covered = vec!["rules".to_owned(), "limiters".into()];
    for case in read("settings") {
        for name in case["name"].as_str().unwrap().split(", ") {
            let twin = name.strip_prefix("rules.").filter(|_| case["also-as-limiter"] == true);
            covered.extend(
                twin.map(|name| format!("limiters.{name}")).into_iter().chain([name.into()]),
            );
        }
    }
    // No response shows these. They take effect inside the rules, except `adaptive`, `warn-at` and the state file, which each host's own tests cover.
    let unseen = [
        "max-memory",
        "refusal-log",
        "state-",
        "rules.*.warn-at",
        "limiters.*.warn-at",
        "redis.",
        "rules.*.lease",
        "limiters.*.lease",
        "rules.*.adaptive",
        "limiters.*.adaptive",
    ];
    for Field { name, .. } in schema() {
        let is_unseen = unseen.iter().any(|start| name.starts_with(start));
        assert!(covered.contains(&name) || is_unseen, "settings.json has no case for `{name}`");
    }
}
