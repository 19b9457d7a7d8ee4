//! The summary, in text, JSON and HTML.

use serde_json::json;

use crate::*;

/// Requests at one instant, so many from each user.
fn from_users<'a>(users: impl IntoIterator<Item = (&'a str, usize)>) -> String {
    let line = |user| format!("{}\n", json!({"time": START, "peer": "192.0.2.1", "user": user}));
    users.into_iter().map(|(user, count)| line(user).repeat(count)).collect()
}

#[test]
fn each_mode_counts_its_own_refusals() {
    let folder = Folder::new(
        "{rules: {short: {limit: 4/m}, long: {limit: 4/h, ban: {after: 1/h, for: 1d}}, soft: {limit: 3/m, mode: soft}, \
         shadow: {limit: 1/m, mode: shadow}, idle: {match: /idle, limit: 1/m}}}",
    );
    let summary = folder.summary(from_users([("ann", 2), ("bob", 8)]));
    assert_eq!([&summary["requests"], &summary["allowed"], &summary["blocked"]], [10, 6, 4]);
    let rules = summary["rules"].as_array().unwrap();
    assert_eq!(numbers(rules, "matched"), [10, 10, 10, 10, 0]);
    assert_eq!(numbers(rules, "refused"), [0, 4, 5, 8, 0]);
    assert_eq!(numbers(rules, "banned"), [0, 3, 0, 0, 0]);
    assert_eq!(numbers(rules, "clients_refused"), [0, 1, 1, 2, 0]);
    assert_eq!(
        summary["clients"][0],
        json!({"client": "user=bob", "rule": "shadow", "mode": "shadow", "requests": 8, "refused": 7})
    );
    assert_eq!(numbers(summary["clients"].as_array().unwrap(), "refused"), [7, 5, 4, 1]);
}

#[test]
fn preflights_count_under_their_own_limit() {
    let line = json!({"time": START, "method": "OPTIONS", "headers": {"Origin": "o", "Access-Control-Request-Method": "PUT"}});
    let folder = Folder::new("{preflight-limit: 2/s, rules: {r: {limit: 1/m}}}");
    let log = format!("{line}\n").repeat(3);
    let summary = folder.summary_with(&["--trust-addresses"], &log);
    assert_eq!(numbers(summary["rules"].as_array().unwrap(), "refused"), [0, 1]);
    assert_eq!(summary["rules"][1]["limits"][0]["spares_all"], "3/s");
    assert_warns(&folder.summary(&log), &["no `peer`"]);
}

#[test]
fn the_suggested_limits_spare_their_share_of_clients_when_replayed() {
    let mut random = fastrand::Rng::with_seed(2);
    let log: String = (0..8000)
        .map(|n| (START + n / 20, if n < 2000 { n } else { (2000f64.powf(random.f64())) as u64 }))
        .map(|(time, user)| format!("{}\n", json!({"time": time, "peer": "::1", "user": user})))
        .collect();
    for limit in ["3/m", "sliding-counter 3/m", "sliding-log 3/m", "fixed-window 3/m"] {
        let refused = |limit: &str| {
            Folder::with_rule(&format!("limit: {limit}")).summary(&log)["rules"][0].take()
        };
        let found = refused(limit);
        assert_eq!(found["clients"], 2000);
        for (field, most) in [("spares_99", 20), ("spares_99_9", 2)] {
            let enough = found["limits"][0][field].as_str().unwrap();
            let amount = enough.parse::<floodweir::Limit>().unwrap().amount();
            assert!(refused(enough)["clients_refused"].as_u64().unwrap() <= most, "{enough}");
            let less = limit.replace('3', &(amount - 1).to_string());
            assert!(refused(&less)["clients_refused"].as_u64().unwrap() > most, "{less}");
        }
    }
}

#[test]
fn each_plan_and_limit_gets_its_own_figures() {
    let folder =
        Folder::with_rule("limit: [1/s, 5/h], plans: {pro: 10/m, top: unlimited}, cost: 1");
    let line = |plan: &str, count| {
        format!("{}\n", json!({"time": START, "user": plan, "plan": plan})).repeat(count)
    };
    let summary = folder.summary([line("free", 3), line("pro", 12), line("top", 50)].concat());
    let limits = summary["rules"][0]["limits"].as_array().unwrap();
    assert_eq!(
        limits.iter().map(|limit| &limit["spares_all"]).collect::<Vec<_>>(),
        ["3/s", "3/h", "12/m"]
    );
    assert_eq!(limits[2]["plan"], "pro");
}

#[test]
fn text_from_a_log_stays_text_in_the_terminal_and_the_page() {
    let name = "<script>alert(1)</script>\u{1b}[2J\u{9b}\u{202e}\nforged";
    let folder = Folder::with_rule("limit: 1/m");
    let log = "<img src=x>\u{1b}[1m\".log";
    let run =
        folder.write(log, from_users([(name, 2)]) + "junk").replay(&["--html", "page.html", log]);
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    let json = folder.replay(&["--json", log]).succeeds();
    for text in [&run.out, &run.err, &page, &json] {
        assert!(
            !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !text.contains("\nforged"),
            "{text}"
        );
    }
    assert!(
        run.out.contains("forged") && page.contains("&lt;script&gt;") && page.contains("&lt;img")
    );
    assert!(
        ["<script", "<img", "<link", "http:", "https:", "url("]
            .iter()
            .all(|text| !page.contains(text))
    );
}

#[test]
fn api_keys_are_masked() {
    let line = format!("{}\n", json!({"time": START, "api-key": "sk-live-0123456789abcdef"}));
    let summary = Folder::with_rule("limit: 1/m").summary(line.repeat(2));
    assert_eq!(summary["clients"][0]["refused"], 1);
    assert!(!summary.to_string().contains("0123456789"));
}

#[test]
fn the_page_plots_each_bin() {
    let folder = Folder::with_rule("limit: fixed-window 2/m");
    folder.write("log", at([0, 1, 2, 9000])).replay(&["--html", "page.html", "log"]).succeeds();
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    for text in [
        "Requests per minute",
        "2027-01-02 00:00:00, 1 blocked, 2 allowed",
        "2027-01-02 02:30:00, 0 blocked, 1 allowed",
    ] {
        assert!(page.contains(text), "{text}");
    }
}

#[test]
fn the_page_replaces_only_a_page() {
    let folder = Folder::with_rule("limit: 1/m");
    folder.write("log", at([0])).replay(&["--html", "log", "log"]).fails_with(&["left alone"]);
    folder.replay(&["--html", "absent/page.html", "log"]).fails_with(&["absent/page.html"]);
    for _ in 0..2 {
        folder.replay(&["--html", "page", "log"]).succeeds();
    }
}

#[test]
fn a_closed_pipe_ends_the_replay_quietly() {
    let script = "floodweir replay --rules rules.yml --each log | head -1; exit ${PIPESTATUS[1]}";
    let run = Folder::with_rule("limit: 1/m").write("log", at(0..50_000)).shell(script);
    assert_eq!(run.err, "");
    assert_eq!(run.json().len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn progress_shows_on_a_terminal_and_nowhere_else() {
    let folder = Folder::with_rule("limit: 1/m");
    assert_eq!(folder.write("log", at(0..5000)).replay(&["--trust-addresses", "log"]).err, "");
    let shown = folder
        .shell("TERM=xterm script -qec 'floodweir replay --rules rules.yml log' /dev/null")
        .succeeds();
    assert!(shown.contains("% of ") && shown.contains("Blocked"), "{shown}");
    folder
        .shell("script -qec 'floodweir replay --rules rules.yml' /dev/null >&2")
        .fails_with(&["name a log"]);
}

/// The summary decides only the requests of clients that a limit could hinder, and `--each` decides all.
#[test]
fn the_summary_has_the_answers_that_each_request_gets() {
    let rules = [
        "a: {key: ip, limit: [3/s, sliding-log 12/10s]}, b: {key: global, limit: 40/s}",
        "a: {key: user, limit: sliding-counter 4/2s, ban: {after: 2/m, for: 9s}}, b: {key: ip, limit: 2/s burst 5, mode: shadow}",
        "a: {key: ip, limit: fixed-window 2/700ms, count-status: 401}, b: {key: 'param:p', limit: 9/s, cost: 'attr:n'}",
        "a: {key: ip, limit: fixed-window 2/s, max-wait: 900ms}, b: {key: user, limit: 3/s}",
        "a: {key: ip, limit: leaky-bucket 2/s queue 3}, b: {key: user, limit: 4/s, count-status: 401}",
        "a: {key: ip, limit: 100/h, max-keys: 16, on-full: refuse}",
        "a: {key: ip, limit: [concurrent 2, 6/s]}, b: {key: user, limit: 3/s, count-status: 401}",
        "a: {key: ip, limit: concurrent 2, max-wait: 700ms}, b: {key: user, limit: [concurrent 3, 4/s], max-wait: 1s}",
        "a: {key: ip, limit: calendar 30/day from 2027-01-01T00:00:20}, b: {key: user, limit: 3/s}",
        "a: {key: user, limit: 25/month from 2027-01-02T00:00:24, anchor: 'attr:date'}, b: {key: ip, limit: concurrent 1, mode: shadow}",
    ];
    for (seed, rules) in (0..20).zip(rules.iter().cycle()) {
        let (mut random, mut millis) = (fastrand::Rng::with_seed(seed), 0);
        let line = |n: u32| {
            millis += random.u64(..120);
            let [peer, user] = [(); 2].map(|()| 200f64.powf(random.f64().powi(2)) as u8);
            let path = match n {
                7 => "/a".repeat(40_000),
                9 => (0..9).fold("/?".into(), |path, value| format!("{path}p={value}&")),
                _ => format!("/?p={user}"),
            };
            let time = if seed < 10 {
                json!(START as f64 + millis as f64 / 1e3)
            } else {
                json!(START + millis / 1000)
            };
            let (status, cost) = ([200, 401][random.usize(..2)], random.u8(..11));
            format!(
                "{}\n",
                json!({"time": time, "peer": format!("192.0.2.{peer}"), "user": user, "path": path, "status": status, "duration": f64::from(cost) / 4.0, "attrs": {"n": cost, "date": format!("2026-12-02T00:00:{:02}", user % 60)}})
            )
        };
        let log: String = (0..800).map(line).collect();
        let folder = Folder::new(&format!("{{rules: {{{rules}}}}}"));
        let (summary, lines) = (folder.summary(&log), folder.each(&log));
        let count =
            |holds: &dyn Fn(&Value) -> bool| lines.iter().filter(|line| holds(line)).count();
        assert!(count(&|line| line["rule"] == "a") > 5, "{rules}");
        assert_eq!(
            [
                &summary["blocked"],
                &summary["rules"][0]["refused"],
                &summary["malformed"],
                &summary["delayed"]
            ],
            [
                count(&|line| line["status"] != 200),
                count(&|line| line["status"] != 200 && line["rule"] == "a"),
                count(&|line| line["reason"] == "malformed"),
                count(&|line| line["status"] == 200 && line["waited"].is_number())
            ],
            "{rules}, seed {seed}"
        );
    }
}

#[test]
fn the_summary_counts_what_a_client_used_under_its_earlier_plan() {
    let folder = Folder::new("{rules: {a: {key: user, limit: 2/h, plans: {pro: 3/h}}}}");
    let line = |plan| {
        format!(
            "{}\n",
            json!({"time": START, "peer": "192.0.2.1", "user": "a", "path": "/", "plan": plan})
        )
    };
    assert_eq!(folder.summary(["", "", "pro", "pro"].map(line).concat())["blocked"], 1);
}

#[test]
fn a_page_replaces_only_one_that_replay_wrote() {
    let (folder, other) = (Folder::with_rule("limit: 5/m"), "<!DOCTYPE html><html><p>Mine");
    folder.write("log", LINE).write("index.html", other).write("empty", "");
    folder.replay(&["--html", "index.html", "log"]).fails_with(&["index.html", "left alone"]);
    assert_eq!(fs::read_to_string(folder.path().join("index.html")).unwrap(), other);
    for page in ["new.html", "new.html", "empty", "empty"] {
        folder.replay(&["--html", page, "log"]).succeeds();
    }
}
