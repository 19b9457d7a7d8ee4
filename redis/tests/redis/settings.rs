//! URLs and settings, as people write them.

use std::time::Duration;

use floodweir::Limit;
use floodweir_redis::{Fleet, OnFailure, Options};

use crate::common::*;

#[test]
fn urls_are_shown_without_their_credentials() {
    for (url, shown) in [
        (" REDIS://cache\n", "redis://cache:6379"),
        ("rediss://app:s3cret@cache:6380/2", "rediss://cache:6380/2"),
        ("valkey://:s3c,r@et@[::1]/", "redis://[::1]:6379"),
        ("unix:///run/redis.sock?pass=s3cret", "unix:///run/redis.sock"),
        ("rediss+cluster://:s3cret@a:1, b", "rediss+cluster://a:1,b:6379"),
        (
            "redis+sentinel://app:s3cret@a,[::1],c:9/main/4",
            "redis+sentinel://a:26379,[::1]:26379,c:9/main/4",
        ),
    ] {
        let options = Options::new(url).unwrap().with("key-secret", "s3cret").unwrap();
        assert_eq!(options.address(), shown);
        assert!(!format!("{options:?}").contains("s3c"));
    }
}

#[test]
fn a_bad_url_is_refused_with_its_cause_and_is_not_quoted() {
    for (url, cause) in [
        ("s3cret@cache:6379", "no scheme"),
        ("http://:s3cret@cache", "unknown scheme"),
        ("redis://:s3cret@cache:port", "bad host, port"),
        ("redis://:s3cret@", "bad host, port"),
        ("redis://cache/-1", "database number"),
        ("redis://app:12/s3cret@cache", "unencoded password"),
        ("redis://:s3cret#1@cache", "unencoded password"),
        ("redis://:s3cret@a,b", "several hosts"),
        ("redis+sentinel://:s3cret@a,b", "master"),
        ("redis+cluster://a/1", "only 0"),
    ] {
        let message = Options::new(url).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("s3cret"), "{url}: {message}");
    }
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    let options = Options::new("redis://127.0.0.1").unwrap();
    for (name, value) in [
        ("timeout", "20"),
        ("timeout", "0ms"),
        ("startup-wait", "2h"),
        ("max-in-flight", "0"),
        ("prefix", "{tag}"),
        ("application", " "),
        ("local-share", "0"),
        ("local-share", "25"),
        ("local-share", "1/0"),
        ("tls-server-name", "cache:6379"),
        ("time-out", "20ms"),
    ] {
        assert!(
            options.clone().with(name, value).unwrap_err().to_string().contains(name),
            "{name}: {value}"
        );
    }
    assert_eq!(
        ["0.25", " 25 %", "1 / 4"].map(|share| Options::parse_share(share).unwrap()),
        [0.25; 3]
    );
    assert_eq!(" Closed ".parse(), Ok(OnFailure::Closed));
    assert!("allow".parse::<OnFailure>().is_err());
}

#[test]
fn a_login_for_sentinel_is_refused_where_there_is_no_sentinel() {
    let port = floodweir_redis::testing::free_port();
    for scheme in ["redis", "redis+cluster"] {
        for name in ["sentinel-username", "sentinel-password"] {
            let options = Options::new(&format!("{scheme}://127.0.0.1:{port}")).unwrap();
            let error =
                Fleet::connect(options.with(name, "s3cret").unwrap()).err().unwrap().to_string();
            assert!(error.contains("redis+sentinel") && !error.contains("s3cret"), "{error}");
        }
    }
}

#[test]
fn the_manual_lists_every_setting() {
    let manual = include_str!("../manual/redis.md");
    let options = Options::new("redis://127.0.0.1").unwrap();
    for name in Options::NAMES {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
        assert!(
            ["1", "1s", "on"].iter().any(|value| options.clone().with(name, value).is_ok()),
            "{name}"
        );
    }
}

#[test]
fn a_bad_limiter_or_ban_is_refused_when_built() {
    let (_server, fleet, _clock) = still();
    let limit: Limit = "1/s".parse().unwrap();
    assert!(fleet.limiter("", limit).build().is_err());
    assert!(fleet.limiter("api", limit).local_share(f64::NAN).build().is_err());
    assert!(fleet.ban("api", limit, &[]).build().is_err());
    assert!(fleet.ban("api", limit, &[Duration::ZERO]).build().is_err());
    let too_fine = Limit::gcra(1, Duration::from_nanos(1_000_001)).unwrap();
    assert!(
        fleet.limiter("api", too_fine).build().unwrap_err().to_string().contains("microseconds")
    );
}
