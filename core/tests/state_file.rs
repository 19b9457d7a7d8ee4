//! Saving and loading a bare limiter.

mod common;

use std::path::Path;
use std::time::Duration;

use common::*;
use floodweir::{Error, Limiter, ManualClock};

fn load(limit: &str, path: &Path, now: Duration) -> Result<Limiter, Error> {
    Limiter::builder(limit.parse().unwrap()).clock(ManualClock::new(now)).load(path)
}

fn limits() -> impl Iterator<Item = String> {
    ALGORITHMS.map(|algorithm| spell(algorithm, 10, "h")).into_iter().chain(["10/month".into()])
}

#[test]
fn a_loaded_limiter_answers_as_one_that_kept_running() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    for (limit, edited) in limits().flat_map(|limit| {
        [(limit.clone(), limit.clone()), (limit.clone(), limit.replace("10/", "7/"))]
    }) {
        let (running, clock) = limiter(&limit);
        for key in 0..3000u64 {
            clock.advance(millis(100));
            running.settle(running.check(key.to_le_bytes()).receipt(), key % 30);
            let _ = running.check((key / 2).to_le_bytes());
        }
        running.pause(5u64.to_le_bytes(), seconds(7200));
        let _ = running.grant(6u64.to_le_bytes(), 50, None);
        running.save(&path).unwrap();
        clock.advance(seconds(1000));
        let loaded = load(&edited, &path, clock.now()).unwrap();
        running.set_limit(edited.parse().unwrap());
        for key in (0..3100u64).map(u64::to_le_bytes) {
            assert_eq!(
                loaded.check_cost(key, 2),
                running.check_cost(key, 2),
                "{limit} as {edited}"
            );
        }
    }
}

#[test]
fn a_key_that_was_idle_since_an_edit_is_converted_as_of_the_edit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    for start in [Duration::ZERO, seconds(1_798_848_000)] {
        let clock = ManualClock::new(start);
        let running = Limiter::builder("100/d".parse().unwrap()).clock(clock.clone());
        let running = running.build().unwrap();
        assert!(running.check_cost("k", 80).is_allowed());
        running.set_limit("3/s".parse().unwrap());
        running.save(&path).unwrap();
        for remaining in [1, 3] {
            clock.advance(millis(530));
            let loaded = load("3/s", &path, clock.now()).unwrap();
            assert_eq!(loaded.usage("k", None), running.usage("k", None));
            assert_eq!(loaded.usage("k", None).remaining, remaining);
            loaded.save(&path).unwrap();
        }
    }
}

#[test]
fn the_wall_clock_says_how_long_the_limiter_was_down() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    let (limiter, clock) = limiter("10/h");
    clock.set_wall(START + seconds(86_400));
    passes(&limiter, "k", 10);
    limiter.save(&path).unwrap();
    let left = |now| remaining(&load("10/h", &path, now).unwrap(), "k");
    assert_eq!([left(START + seconds(86_400 + 1800)), left(START)], [5, 0]);
}

#[test]
fn keys_load_into_a_table_of_another_size_and_permits_do_not() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    let (large, _) = limiter("5/d");
    (0..50_000).for_each(|key| _ = large.check(key.to_string()));
    passes(&large, "blocked", 5);
    large.save(&path).unwrap();
    assert!(std::fs::metadata(&path).unwrap().len() <= 32 * 50_000);
    let small = Limiter::builder(large.limit())
        .clock(ManualClock::new(START))
        .max_keys(1000)
        .load(&path)
        .unwrap();
    assert!(small.stats().keys <= 1250 && remaining(&small, "blocked") == 0);

    let (permits, _) = limiter("concurrent 1");
    let _permit = permits.acquire("k").unwrap();
    permits.save(&path).unwrap();
    assert!(load("concurrent 1", &path, START).unwrap().acquire("k").is_ok());
}

#[test]
fn any_damage_is_an_error_and_never_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    for limit in ["10/h", "sliding-log 10/h", "10/month in Asia/Seoul"] {
        let (limiter, _) = limiter(limit);
        passes(&limiter, "k", 3);
        limiter.pause("p", seconds(9));
        limiter.save(&path).unwrap();
        let whole = std::fs::read(&path).unwrap();
        for index in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[index] ^= 0x81;
            for bytes in [&whole[..index], &flipped] {
                std::fs::write(&path, bytes).unwrap();
                assert!(matches!(load(limit, &path, START), Err(Error::DamagedState(_))));
            }
            // With a checksum that fits, it may load, and then has to work.
            let (body, checksum) = flipped.split_last_chunk_mut().unwrap();
            *checksum = crc32fast::hash(body).to_le_bytes();
            std::fs::write(&path, &flipped).unwrap();
            if let Ok(loaded) = load(limit, &path, START) {
                assert!(passes(&loaded, "k", 20) <= loaded.usage("k", None).granted + 10);
            }
        }
    }
}

#[cfg(unix)]
#[test]
fn only_its_owner_can_read_the_file_and_a_link_to_it_stays() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [path, link] = ["state", "link"].map(|name| folder.path().join(name));
    symlink("state", &link).unwrap();
    // At the first save, the link points to nothing.
    for _ in 0..2 {
        limiter("1/s").0.save(&link).unwrap();
        assert!(link.is_symlink());
    }
    assert_eq!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_file_holds_no_key_in_clear() {
    let folder = tempfile::tempdir().unwrap();
    let (path, key) = (folder.path().join("state"), "sk-live-0123456789");
    let (limiter, clock) = limiter("1/h");
    assert_eq!(passes(&limiter, key, 2), 1);
    limiter.pause(key, seconds(60));
    limiter.save(&path).unwrap();
    let bytes = std::fs::read(&path).unwrap();
    assert!(!bytes.windows(6).any(|part| key.as_bytes().windows(6).any(|own| own == part)));
    assert_eq!(remaining(&load("1/h", &path, clock.now()).unwrap(), key), 0);
}
