//! A limit is refused with a reason, or is in range, prints as itself and admits exactly its capacity at once.
#![no_main]

use std::time::Duration;

use floodweir::{Algorithm, Anchor, Limit, Limiter, ManualClock, Outcome, parse_duration};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(duration) = parse_duration(text) {
        assert_eq!(parse_duration(&format!("{}ns", duration.as_nanos())).ok(), Some(duration));
    }
    if let Ok(anchor) = text.parse::<Anchor>() {
        assert_eq!(anchor.to_string().parse().ok(), Some(anchor));
        assert_eq!(Anchor::from_bits(anchor.to_bits()), Some(anchor));
    }
    let parsed = text.parse::<Limit>();
    // A capital M alone is refused as a unit, since it could mean minutes or months.
    let has_unit_m = text
        .split(|letter: char| !letter.is_alphabetic())
        .any(|word| word.eq_ignore_ascii_case("m"));
    if text.len() < 256 && !has_unit_m {
        let respelled = format!(" {} ", text.to_ascii_uppercase().replace(' ', "  "));
        assert_eq!(respelled.parse::<Limit>().ok().as_ref(), parsed.as_ref().ok());
    }
    let limit = match parsed {
        Ok(limit) => limit,
        Err(error) => return assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    };
    assert_eq!(limit.to_string().parse::<Limit>().ok(), Some(limit));
    let most =
        if limit.algorithm() == Algorithm::SlidingLog { 1_000_000 } else { 1_000_000_000_000 };
    assert!((1..=most).contains(&limit.amount()) && (1..=most).contains(&limit.capacity()));
    let periods = match limit.algorithm() {
        Algorithm::Concurrent => Duration::ZERO..=Duration::ZERO,
        _ => Duration::from_millis(1)..=Duration::from_secs(366 * 86_400),
    };
    assert!(periods.contains(&limit.period()));

    let clock = ManualClock::new(floodweir_fuzz::START);
    let limiter = Limiter::builder(limit).clock(clock.clone()).build().unwrap();
    assert_eq!(limiter.check_cost("key", limit.capacity() + 1).outcome(), Outcome::TooCostly);
    let all = limiter.check_cost("key", limit.capacity());
    assert!(all.is_allowed());
    let wait = limiter.check("key").retry_after().expect("the capacity is used up");
    if limit.algorithm() == Algorithm::Concurrent {
        clock.advance(Duration::from_secs(400 * 86_400));
        assert!(!limiter.check("key").is_allowed(), "time frees no permit");
        limiter.release(all.receipt());
        return assert!(limiter.check("key").is_allowed());
    }
    if let Some(window) = limit.calendar_window(clock.now(), None) {
        assert!(window.contains(&clock.now()) && window.end == clock.now() + wait);
    }
    clock.advance(wait - Duration::from_nanos(1));
    assert!(!limiter.check("key").is_allowed());
    clock.advance(Duration::from_nanos(1));
    assert!(limiter.check("key").is_allowed());
});
