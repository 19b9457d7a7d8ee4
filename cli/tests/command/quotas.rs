//! Calendar limits, `concurrent` and the state file.

use serde_json::json;

use crate::*;

/// Requests as (milliseconds, client, duration in milliseconds).
fn log(requests: &[(u64, u8, u64)]) -> String {
    let line = |&(millis, client, duration): &(u64, u8, u64)| {
        let (time, duration) =
            (format!("{}.{:03}", START + millis / 1000, millis % 1000), duration as f64 / 1e3);
        format!("{{\"time\":{time},\"peer\":\"192.0.2.{client}\",\"duration\":{duration}}}\n")
    };
    requests.iter().map(line).collect()
}

fn traffic(seed: u64) -> Vec<(u64, u8, u64)> {
    let (mut random, mut now) = (fastrand::Rng::with_seed(seed), 0);
    let next = |_| {
        now += random.u64(..4) * 50;
        (now, random.u8(..3), random.u64(..40) * 50)
    };
    (0..600).map(next).collect()
}

/// Each request's wait for one of so many permits, in order of arrival, or `None` if it gives up.
fn waits(requests: &[(u64, u8, u64)], permits: usize, max_wait: u64) -> Vec<Option<u64>> {
    let mut free_at = [(); 3].map(|()| vec![0; permits]);
    let wait = |&(now, client, duration): &(u64, u8, u64)| {
        let first = free_at[usize::from(client)].iter_mut().min().unwrap();
        let wait = Some(u64::saturating_sub(*first, now)).filter(|&wait| wait <= max_wait)?;
        *first = now + wait + duration;
        Some(wait)
    };
    requests.iter().map(wait).collect()
}

#[test]
fn requests_get_permits_as_in_a_plain_queue() {
    for (seed, max_wait) in (0..6).zip([0, 300, 5000].into_iter().cycle()) {
        let requests = traffic(seed);
        let wait = if max_wait > 0 { format!(", max-wait: {max_wait}ms") } else { String::new() };
        let lines = Folder::with_rule(&format!("limit: concurrent 3{wait}")).each(log(&requests));
        let waited = |line: &Value| {
            (line["status"] == 200)
                .then(|| (line["waited"].as_f64().unwrap_or(0.0) * 1e3).round() as u64)
        };
        assert_eq!(
            Vec::from_iter(lines.iter().map(waited)),
            waits(&requests, 3, max_wait),
            "seed {seed}"
        );
    }
}

#[test]
fn the_report_has_the_peaks_and_the_least_that_refuses_nobody() {
    let folder = Folder::with_rule("limit: concurrent 2");
    let summary =
        folder.summary(log(&[(0, 1, 900), (1, 1, 900), (2, 1, 900), (3, 2, 5), (950, 2, 5)]));
    let (rule, limit) = (&summary["rules"][0], &summary["rules"][0]["limits"][0]);
    assert_eq!([&summary["blocked"], &rule["peak_permits"], &limit["peak_permits"]], [1, 3, 2]);
    assert_eq!((&limit["spares_all"], &summary["warnings"]), (&json!("concurrent 3"), &json!([])));
    let text = folder.replay(&["log"]).succeeds();
    assert!(
        text.split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .contains("r concurrent 2 2 3 concurrent 3"),
        "{text}"
    );

    for requests in (0..3).map(traffic) {
        let least = (1..)
            .find(|&permits| waits(&requests, permits, 0).iter().all(Option::is_some))
            .unwrap();
        let exact = folder.summary(log(&requests));
        assert_eq!(exact["rules"][0]["limits"][0]["spares_all"], format!("concurrent {least}"));

        let floored: Vec<_> =
            requests.iter().map(|&(now, client, took)| (now / 1000 * 1000, client, took)).collect();
        let coarse = folder.summary(log(&floored).replace(".000,", ","));
        let [min, max] = ["spares_all_min", "spares_all_max"].map(|bound| {
            coarse["rules"][0]["limits"][0][bound].as_str().unwrap()[11..].parse().unwrap()
        });
        assert!((min..=max).contains(&least), "{min} {least} {max}");
        assert_warns(&coarse, &["concurrent", "whole seconds"]);
    }
}

#[test]
fn a_shadow_rule_counts_a_request_that_had_to_wait() {
    let folder = Folder::new(
        "{rules: {a: {limit: concurrent 1, max-wait: 5s}, b: {limit: 1/h, mode: shadow}}}",
    );
    let summary = folder.summary(log(&[(0, 1, 900), (1, 1, 900), (2, 1, 900)]));
    assert_eq!([&summary["delayed"], &summary["rules"][1]["refused"]], [2, 2]);
}

#[test]
fn a_request_that_sleeps_for_its_turn_holds_its_permit_and_leaves_no_advice() {
    let folder = Folder::with_rule("limit: [leaky-bucket 1/s queue 9, concurrent 2]");
    let summary = folder.summary(log(&[(0, 1, 1), (10, 1, 1), (20, 1, 1), (30, 1, 1)]));
    assert_eq!([&summary["blocked"], &summary["rules"][0]["peak_permits"]], [1, 2]);
    assert!(summary["rules"][0]["limits"][1].get("spares_all").is_none());
}

#[test]
fn durations_come_from_a_server_s_log_and_their_lack_is_a_warning() {
    let folder = Folder::with_rule("limit: concurrent 1");
    let format = ["--log-format", r#"$remote_addr $msec "$request" $request_time"#];
    let line = |end| format!("192.0.2.1 {}.500 \"GET / HTTP/1.1\" 3.000\n", START + end);
    let summary = folder.summary_with(&format, [3, 5, 6].map(line).concat());
    assert_eq!((&summary["blocked"], &summary["warnings"]), (&json!(1), &json!([])));

    let summary = folder.summary(format!("{LINE}\n{LINE}\n"));
    assert_warns(&summary, &["rule r", "concurrent", "duration"]);
    assert!(
        summary["blocked"] == 0 && summary["rules"][0]["limits"][0].get("spares_all").is_none()
    );
}

#[test]
fn advice_follows_the_calendar_and_is_left_out_where_customers_have_their_own_dates() {
    // In Seoul, the last day of January and all of February, and then the first instant of March.
    let days = |day: u64| day * 86_400 - 9 * 3600;
    let log = at([days(29), days(30) - 1, days(30), days(45), days(58) - 1, days(58)]);
    let summary = Folder::with_rule("limit: 2/month in Asia/Seoul").summary(&log);
    assert_eq!((&summary["blocked"], summary.get("blocked_max")), (&json!(1), None));
    assert_eq!(summary["rules"][0]["limits"][0]["spares_all"], "3/month in Asia/Seoul");

    let log = log.replace('}', r#","user":"a","attrs":{"date":"2026-01-20"}}"#);
    let summary = Folder::with_rule("limit: 3/month in Asia/Seoul, key: user, anchor: 'attr:date'")
        .summary(log);
    assert_eq!(summary["blocked"], 1);
    assert!(summary["rules"][0]["limits"][0].get("spares_all").is_none());
}

#[test]
fn check_shows_when_a_calendar_limit_next_resets() {
    let folder = Folder::with_rule(
        "key: user, limit: 5/s, plans: {pro: 9/year in Asia/Seoul}, anchor: 'attr:d'",
    );
    let listed = folder.run(&["check", "--json", "rules.yml"]).json();
    let [reset] = &listed[0]["resets"].as_array().unwrap()[..] else { panic!("{listed:?}") };
    let at = reset["at"].as_str().unwrap();
    let ahead = at.parse::<jiff::Timestamp>().unwrap().duration_since(jiff::Timestamp::now());
    assert!(at.ends_with("-12-31T15:00:00Z") && (0..=366 * 24).contains(&ahead.as_hours()), "{at}");
    let line = format!("r, plan pro: 9/year in Asia/Seoul at {at}, or on a customer's own");
    assert!(folder.run(&["check", "rules.yml"]).succeeds().contains(&line));
}

#[test]
fn no_command_touches_a_state_file() {
    let folder = Folder::new("{state-file: state, rules: {r: {limit: 2/month}}}");
    folder.write("state", "damaged, so a server would set it aside");
    assert_eq!(numbers(&folder.each(at(0..3)), "status"), [200, 200, 429]);
    folder.replay(&["log"]).succeeds();
    folder.run(&["check", "rules.yml"]).succeeds();
    folder.run(&["explain", "--rules", "rules.yml", "/"]).succeeds();
    assert_eq!(folder.shell("ls; head -c 7 state").succeeds(), "log\nrules.yml\nstate\ndamaged");
}
