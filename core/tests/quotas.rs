//! Calendar limits, billing dates, the wall clock, grants and pauses.

mod common;

use std::time::Duration;

use common::*;
use floodweir::{Anchor, Charge, Limit, Limiter, ManualClock, Outcome, Turn, check_all};

fn at(time: &str) -> Duration {
    time.parse::<jiff::Timestamp>().unwrap().as_duration().unsigned_abs()
}

fn date(text: &str) -> Anchor {
    text.parse().unwrap()
}

/// The ends of the windows from a time on.
fn resets(limit: &str, from: &str, count: usize) -> Vec<String> {
    let (limiter, clock) = limiter(limit);
    clock.set(at(from));
    let next = |_| {
        let end = clock.now() + limiter.check("k").reset_after();
        clock.set(end - Duration::from_nanos(1));
        assert!(!limiter.check("k").is_allowed());
        clock.set(end);
        jiff::Timestamp::from_second(end.as_secs() as i64).unwrap().strftime("%F %R").to_string()
    };
    (0..count).map(next).collect()
}

#[test]
fn the_31st_comes_back_after_a_short_month() {
    assert_eq!(
        resets("1/month from 2027-01-31 in America/New_York", "2026-11-15T00:00Z", 6),
        [
            "2026-11-30 05:00",
            "2026-12-31 05:00",
            "2027-01-31 05:00",
            "2027-02-28 05:00",
            "2027-03-31 04:00",
            "2027-04-30 04:00"
        ]
    );
    assert_eq!(
        resets("1/year from 2024-02-29", "2027-01-01T00:00Z", 2),
        ["2027-02-28 00:00", "2028-02-29 00:00"]
    );
}

#[test]
fn a_skipped_time_moves_forward_and_a_repeated_one_is_the_earlier() {
    let daily = |time: &str, from| {
        resets(&format!("calendar 1/day from 2020-01-01T{time} in Europe/Paris"), from, 3)
    };
    assert_eq!(
        daily("02:30", "2027-03-27T00:00Z"),
        ["2027-03-27 01:30", "2027-03-28 01:30", "2027-03-29 00:30"]
    );
    assert_eq!(
        daily("02:30", "2027-10-30T00:00Z"),
        ["2027-10-30 00:30", "2027-10-31 00:30", "2027-11-01 01:30"]
    );
    // Samoa had no 30 December 2011.
    assert_eq!(
        resets("calendar 1/day in Pacific/Apia", "2011-12-29T12:00Z", 2),
        ["2011-12-30 10:00", "2011-12-31 10:00"]
    );
}

#[test]
fn a_calendar_limit_prints_as_it_parses() {
    for (text, printed) in [
        ("calendar 5/Month", "5/month"),
        ("5/1week in utc", "5/week"),
        ("calendar 5/d in asia/seoul", "calendar 5/day in Asia/Seoul"),
        ("5/year in -03:30 from 2027-01-15 09:00", "5/year from 2027-01-15T09:00 in -03:30"),
        (
            "5/mo from 2027-01-15T00:00:07Z[Asia/Seoul]",
            "5/month from 2027-01-15T09:00:07 in Asia/Seoul",
        ),
        ("Concurrent  7", "concurrent 7"),
    ] {
        let limit: Limit = text.parse().unwrap();
        assert_eq!((limit.to_string(), printed.parse()), (printed.into(), Ok(limit)));
    }
    let error = "2027-01-31T09:00+01:00[Asia/Seoul]".parse::<Anchor>().unwrap_err();
    assert!(error.to_string().contains("leave it out"), "{error}");
}

#[test]
fn customers_with_their_own_dates_share_one_table() {
    let (limiter, clock) = limiter("1/month");
    let dates: Vec<_> = (3..=28).map(|day| date(&format!("2020-05-{day:02}"))).collect();
    let passing = || {
        (0..2600)
            .filter(|&key| limiter.check_anchored(key.to_string(), 1, dates[key % 26]).is_allowed())
            .count()
    };
    assert_eq!((passing(), passing()), (2600, 0));
    for _ in 3..=28 {
        clock.advance(seconds(86_400));
        assert_eq!(passing(), 100);
    }
}

#[test]
fn a_changed_date_keeps_the_count_until_its_own_boundary() {
    let (limiter, clock) = limiter("2/month");
    assert!(limiter.check_anchored("k", 2, date("2026-06-20")).is_allowed());
    let refusal = limiter.check_anchored("k", 1, date("2026-06-10"));
    assert_eq!(refusal.retry_after(), Some(at("2027-01-10T00:00Z") - START));
    assert_eq!(limiter.usage("k", None).resets_at, at("2027-01-10T00:00Z"));
    clock.set(at("2027-01-10T00:00Z"));
    assert!(limiter.check_anchored("k", 2, date("2026-06-10")).is_allowed());
}

#[test]
fn a_wait_keeps_the_window_of_a_key_with_its_own_date() {
    for granted in [0, 1] {
        let ((limiter, clock), own) = (limiter("3/month"), date("2026-06-20"));
        let standing = |anchor| {
            let usage = limiter.usage("k", anchor);
            (usage.used, usage.resets_at)
        };
        clock.set(at("2027-01-25T00:00Z"));
        assert!(limiter.check_anchored("k", 1, own).is_allowed());
        (0..granted).for_each(|_| limiter.grant("k", 1, None).unwrap());
        assert!(limiter.wait("k", 1, seconds(1)).is_allowed());
        // The limit's own boundary has passed.
        clock.set(at("2027-02-19T23:59:50Z"));
        assert!(limiter.wait("k", 1 + granted, seconds(1)).is_allowed());
        assert!(!limiter.wait("k", 1, seconds(1)).is_allowed());
        assert_eq!(standing(None), (3 + granted, at("2027-02-20T00:00Z")));
        let Turn::Granted(turn) = limiter.reserve("k", 2, seconds(60)) else { panic!("no turn") };
        assert_eq!(turn.delay(), seconds(10));
        clock.set(at("2027-03-10T00:00Z"));
        assert_eq!(standing(Some(own)), (2, at("2027-03-20T00:00Z")));
    }
}

#[test]
fn a_debt_is_paid_off_over_months_of_their_real_length() {
    let (limiter, clock) = limiter("10/month");
    limiter.settle(limiter.check("k").receipt(), 25);
    assert_eq!(limiter.check("k").retry_after(), Some(at("2027-03-01T00:00Z") - START));
    clock.set(at("2027-03-01T00:00Z"));
    assert_eq!(passes(&limiter, "k", 10), 5);
}

#[test]
fn windows_follow_the_wall_clock_and_intervals_do_not() {
    for (limit, refilled) in [
        ("fixed-window 1/d", 1),
        ("calendar 1/day", 1),
        ("1/d", 0),
        ("sliding-counter 1/d", 0),
        ("sliding-log 1/d", 0),
    ] {
        let (limiter, clock) = limiter(limit);
        assert_eq!(passes(&limiter, "k", 2), 1);
        clock.set_wall(START + seconds(2 * 86_400 + 3600));
        assert_eq!(passes(&limiter, "k", 2), refilled, "{limit}");
        assert!(refilled == 0 || limiter.peek("k", 1).retry_after() == Some(seconds(23 * 3600)));
    }
}

#[test]
fn a_step_back_refills_nobody_and_shuts_nobody_out_for_long() {
    for limit in ["fixed-window 1/d", "calendar 1/day"] {
        let (limiter, clock) = limiter(limit);
        assert_eq!(passes(&limiter, "k", 1), 1);
        clock.set_wall(START - seconds(600));
        assert_eq!(passes(&limiter, "k", 1), 0);
        clock.advance(seconds(1200));
        assert_eq!(passes(&limiter, "k", 1), 0);

        clock.set_wall(START - seconds(100 * 86_400));
        assert_eq!(limiter.check("k").retry_after(), Some(seconds(2 * 86_400)), "{limit}");
        clock.advance(seconds(2 * 86_400));
        assert_eq!(passes(&limiter, "k", 2), 1);
    }
}

#[test]
fn a_grant_passes_the_capacity_and_lapses_with_the_window() {
    for limit in ["fixed-window 10/d", "calendar 10/day"] {
        let (limiter, clock) = limiter(limit);
        limiter.grant("k", 100, None).unwrap();
        assert_eq!(limiter.check_cost("k", 111).outcome(), Outcome::TooCostly);
        assert_eq!(limiter.check_cost("k", 60).remaining(), 50);
        let usage = limiter.usage("k", None);
        assert_eq!(
            (usage.used, usage.granted, usage.resets_at),
            (60, 100, START + seconds(86_400))
        );
        clock.advance(seconds(86_400));
        assert_eq!(passes(&limiter, "k", 20), 10);
    }
}

#[test]
fn a_grant_pays_off_debt_and_outlasts_an_edit_and_a_flood() {
    let (limiter, _) = limiter_with("10/month", |builder| builder.max_keys(100));
    limiter.settle(limiter.check("k").receipt(), 15);
    limiter.grant("k", 7, None).unwrap();
    limiter.grant("idle", 1, None).unwrap();
    limiter.set_limit("11/month".parse().unwrap());
    (0..5000).for_each(|key| _ = limiter.check_cost(key.to_string(), 11));
    assert_eq!((remaining(&limiter, "k"), remaining(&limiter, "idle")), (3, 12));
}

#[test]
fn a_grant_that_cannot_be_made_says_why() {
    let refusal =
        |limit, amount| limiter(limit).0.grant("k", amount, None).unwrap_err().to_string();
    assert!(refusal("10/d", 1).contains("only a calendar or fixed window"));
    assert!(refusal("10/month", 0).contains("from 1 to"));
    let (limiter, _) = limiter("10/month");
    limiter.grant("k", 1_000_000_000_000, None).unwrap();
    assert!(limiter.grant("k", 1, None).is_err());
}

#[test]
fn pauses_overlap_and_charge_nothing() {
    for algorithm in ALGORITHMS {
        let (limiter, clock) = limiter(&spell(algorithm, 2, "d"));
        limiter.pause("k", seconds(30));
        clock.advance(seconds(10));
        limiter.pause("k", seconds(5));
        assert_eq!(limiter.check("k").retry_after(), Some(seconds(20)));
        assert_eq!(limiter.reserve("k", 1, seconds(60)), Turn::Retry(seconds(20)));
        assert_eq!(
            check_all(&mut [Charge::new(&limiter, "other", 1), Charge::new(&limiter, "k", 1)]),
            Some(1)
        );
        clock.advance(seconds(20));
        assert_eq!((passes(&limiter, "k", 3), passes(&limiter, "other", 3)), (2, 2));
    }
}

#[tokio::test]
async fn a_pause_holds_a_call_that_has_its_turn_already() {
    let clock = ManualClock::new(START);
    let limiter = Limiter::builder("leaky-bucket 1/s queue 5".parse().unwrap())
        .clock(clock.clone())
        .build()
        .unwrap();
    assert!(limiter.check("k").is_allowed());
    let sleep = async |time| {
        if clock.now() == START {
            limiter.pause("k", seconds(30));
        }
        clock.advance(time);
    };
    assert!(limiter.wait_async("k", 1, seconds(60), &sleep).await.is_allowed());
    assert_eq!(clock.now(), START + seconds(30));
}

#[test]
fn the_most_denied_are_recent_and_say_when() {
    let (limiter, clock) = limiter("1/366d");
    passes(&limiter, "flood", 100_000);
    clock.advance(seconds(900));
    passes(&limiter, "now", 4);
    let top = limiter.most_denied();
    assert_eq!(
        (top.len(), &*top[0].key, top[0].count, top[0].last_seen),
        (1, &b"now"[..], 3, clock.now())
    );
}
