//! Spelling and refusing limits.

use std::time::Duration;

use floodweir::{Algorithm, Limit, Limiter, parse_duration};

fn parse(text: &str) -> Limit {
    text.parse().unwrap()
}

#[test]
fn case_spaces_and_unit_names_do_not_matter() {
    let expected = Limit::gcra(100, Duration::from_secs(60)).unwrap().with_burst(20).unwrap();
    for text in [
        "100/m burst 20",
        "  GCRA  100 / 1 Minute\tBURST 20 ",
        "token-bucket 100/60s burst 20",
        "100/min burst 20\r\n",
        "100/60000ms\u{a0}burst 20",
    ] {
        assert_eq!(parse(text), expected, "{text:?}");
    }
    assert_eq!(expected.to_string(), "100/m burst 20");
}

#[test]
fn capacity_follows_the_algorithm() {
    assert_eq!(parse("100/m").capacity(), 100);
    assert_eq!(parse("leaky-bucket 10/s").capacity(), 1);
    assert_eq!(parse("leaky-bucket 10/s queue 20").capacity(), 21);
    assert_eq!(parse("sliding-log 5/15m").algorithm(), Algorithm::SlidingLog);
    assert_eq!(parse("1000000000000/ms").amount(), 1_000_000_000_000);
    assert_eq!(parse("1/d burst 36525").capacity(), 36_525);
}

#[test]
fn a_bad_limit_is_refused_with_what_to_change() {
    for (text, advice) in [
        ("", "the amount is missing"),
        ("100", "a `/` must follow"),
        ("100 per minute", "a `/` must follow"),
        ("100/", "the unit is missing"),
        ("100/60", "the unit is missing"),
        ("100/fortnight", "use ms, s, m, h or d"),
        ("10r/s", "remove `r`"),
        ("10MB/s", "write 10485760"),
        ("100/3months", "counts by one month"),
        ("fixed-window 100/month", "remove `fixed-window`"),
        ("calendar 100/h", "day, week, month or year"),
        ("100/day in Asia/Seoul", "only a calendar has `in`"),
        ("100/month in Mars/Olympus", "not a time zone"),
        ("100/month from 2027-02-30", "not a date"),
        ("100/month from 31/01/2027", "write it as 2027-01-31"),
        ("100/month from 1850-01-01", "from 1900 to 2900"),
        ("100/month from 2027-01-31T09:00[Asia/Seoul] in UTC", "has a zone already"),
        ("100/month burst 5", "left over"),
        ("concurrent 10/s", "with no period"),
        ("concurrent", "the amount is missing"),
        ("concurrent 0", "from 1 to"),
        ("0/s", "from 1 to 1000000000000"),
        ("-1/s", "whole number"),
        ("0.5/s", "for a fraction use another unit"),
        ("1,000/s", "no sign or separator"),
        ("1/1.5s", "whole number"),
        ("99999999999999999999999/s", "from 1 to 1000000000000"),
        ("1/0s", "from 1ms to 366d"),
        ("1/367d", "from 1ms to 366d"),
        ("1/99999999999999999999d", "at most 366d"),
        ("1/s burst 0", "the burst must be from 1"),
        ("1/s burst", "a number must follow `burst`"),
        ("1/s burst 2 burst 3", "left over"),
        ("1/s brust 2", "left over"),
        ("1/s queue 2", "use leaky-bucket"),
        ("leaky-bucket 1/s burst 2", "write `queue`"),
        ("leaky-bucket 1/ms queue 1000000000000", "from 0 to 999999999999"),
        ("fixed-window 1/s burst 2", "has no burst"),
        ("sliding-window 1/s", "sliding-counter, sliding-log"),
        ("sliding-log 1000001/s", "use sliding-counter"),
        ("1/d burst 36526", "lower the burst to 36525"),
    ] {
        let message = text.parse::<Limit>().unwrap_err().to_string();
        assert!(message.contains(advice) && message.contains(&format!("{text:?}")), "{message}");
    }
}

#[test]
fn a_huge_spelling_is_refused_without_being_repeated() {
    let message = "1".repeat(1 << 20).parse::<Limit>().unwrap_err().to_string();
    assert_eq!(message, "invalid limit: it must be at most 1024 bytes long");
}

#[test]
fn durations_are_spelled_as_periods_are() {
    assert_eq!(parse_duration("20ms"), Ok(Duration::from_millis(20)));
    assert_eq!(parse_duration(" 15 Min"), Ok(Duration::from_secs(900)));
    assert_eq!(parse_duration("0s"), Ok(Duration::ZERO));
    assert!(parse_duration("20").is_err() && parse_duration("1h30m").is_err());
}

#[test]
fn bad_settings_are_refused() {
    let error = Limiter::builder(parse("1/s")).max_keys(0).build().unwrap_err();
    assert!(error.to_string().contains("max_keys must be from 1"));
    let limiter = Limiter::new(parse("1/s"));
    for scale in [-0.1, 1.1, f64::NAN] {
        assert!(limiter.set_scale(scale).is_err());
    }
    assert_eq!(limiter.scale(), 1.0);
}

#[test]
fn an_error_that_quotes_its_input_stays_on_one_line() {
    let limit = "100/month in Mars\u{1b}[2J".parse::<floodweir::Limit>().unwrap_err();
    let anchor = "2027-01-31[Mars\nERROR forged]".parse::<floodweir::Anchor>().unwrap_err();
    for message in [limit, anchor].map(|error| error.to_string()) {
        assert!(message.contains("Mars") && !message.contains(char::is_control), "{message:?}");
    }
}
