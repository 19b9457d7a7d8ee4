//! Calendar limits, the state file, and permits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use dashmap::DashMap;
use floodweir::{Anchor, Limiter};
use floodweir_bench::{calls, key, median, race, table, turn, verdict};
use pingora_limits::inflight::Inflight;
use tokio::sync::Semaphore;

use crate::features::SIZES;
use crate::rivals::{Rival, filled, limiter};

/// A customer's billing date, to the minute, in one of four zones.
fn date_of(key: &str) -> Anchor {
    let number = u64::from_str_radix(&key[..7], 16).expect("a key starts with hex");
    let zone = ["UTC", "Europe/Paris", "Asia/Seoul", "America/New_York"][number as usize % 4];
    let (day, hour, minute) = (number / 4 % 31 + 1, number / 128 % 24, number / 4096 % 60);
    format!("2026-01-{day:02}T{hour:02}:{minute:02}[{zone}]").parse().expect("a valid date")
}

pub fn calendars() {
    let columns = [
        "Keys",
        "Fixed window",
        "Calendar",
        "Ratio",
        "Target 1.1",
        "Own dates",
        "Ratio",
        "Target 1.5",
    ];
    table("Rust: ns a calendar check", &columns);
    for (name, keys) in SIZES {
        let [fixed, calendar] = ["fixed-window 50000000/30d", "50000000/month in Europe/Paris"]
            .map(|limit| filled(limiter(limit, keys), keys));
        let own = limiter("50000000/month", keys);
        (0..keys).map(key).for_each(|key| _ = own.check_anchored(&key, 1, date_of(&key)));
        let inputs: Vec<_> =
            calls(keys, 400_000).into_iter().map(|key| (date_of(&key), key)).collect();
        let [fixed, calendar, own] = race([
            turn(1, &inputs, |(_, key)| fixed.check(key).is_allowed()),
            turn(1, &inputs, |(_, key)| calendar.check(key).is_allowed()),
            turn(1, &inputs, |(date, key)| own.check_anchored(key, 1, *date).is_allowed()),
        ]);
        let (plain, dated) = (calendar / fixed, own / fixed);
        println!(
            "| {name} | {fixed:.1} | {calendar:.1} | {plain:.2} | {} | {own:.1} | {dated:.2} | {} |",
            verdict(plain <= 1.1),
            verdict(dated <= 1.5)
        );
    }
}

fn millis<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let (began, result) = (Instant::now(), work());
    (began.elapsed().as_secs_f64() * 1e3, result)
}

/// Runs `work` beside a thread that adds new keys, which take their shards' locks. Returns the slowest call, in ms.
fn slowest_call_during(limiter: &Limiter, work: impl FnOnce()) -> f64 {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let keys = (0..)
                .take_while(|_| !is_done.load(Relaxed))
                .map(|number| key(u64::MAX - number % 20_000));
            keys.map(|key| millis(|| limiter.peek(&key, 1)).0).fold(0.0, f64::max)
        });
        work();
        is_done.store(true, Relaxed);
        caller.join().expect("the caller failed")
    })
}

pub fn state_file() {
    const KEYS: u64 = 1_000_000;
    let columns = [
        "Limit",
        "Save, ms",
        "Bytes a key",
        "Slowest call, ms",
        "Load, ms",
        "Insert, ms",
        "Targets",
    ];
    table("Rust: the state file with 1 M keys", &columns);
    let folder = tempfile::tempdir().expect("a temporary folder");
    let (path, keys) = (folder.path().join("state"), (0..KEYS).map(key).collect::<Vec<_>>());
    for limit in ["10/d", "1000/month", "sliding-log 10/d"] {
        let round = |_| {
            let limiter = limiter(limit, KEYS);
            let (insert, ()) =
                millis(|| keys.iter().for_each(|key| _ = Rival::check(&limiter, key)));
            let (save, saved) = millis(|| limiter.save(&path));
            let slowest =
                slowest_call_during(&limiter, || saved.and(limiter.save(&path)).expect("it saves"));
            let (load, loaded) = millis(|| Limiter::builder(limiter.limit()).load(&path));
            assert_eq!(loaded.expect("it loads").stats().keys, KEYS);
            [save, slowest, load, insert]
        };
        let rounds: Vec<_> = (0..5).map(round).collect();
        let [save, slowest, load, insert] =
            std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect()));
        let bytes = path.metadata().expect("the file is there").len() as f64 / KEYS as f64;
        let is_met = save < 1000.0 && bytes <= 32.0 && slowest <= 5.0 && load <= insert;
        println!(
            "| `{limit}` | {save:.0} | {bytes:.1} | {slowest:.2} | {load:.0} | {insert:.0} | {} |",
            verdict(is_met)
        );
    }
}

pub fn permits() {
    let columns =
        ["Keys", "Threads", "Floodweir", "Semaphores", "Ratio", "Target 2", "pingora-limits"];
    table("Rust: ns to take and release a permit", &columns);
    for (name, keys) in SIZES {
        let ours = limiter("concurrent 100", keys);
        // A key stays only while it holds a permit, so one is held for each, as the map has an entry for each.
        let _held: Vec<_> = (0..keys).map(|number| ours.acquire(key(number))).collect();
        let semaphores: DashMap<_, _, foldhash::fast::RandomState> =
            (0..keys).map(|number| (key(number), Arc::new(Semaphore::new(100)))).collect();
        let (approximate, inputs) = (Inflight::new(), calls(keys, 400_000));
        for threads in [1, 2] {
            let [ours, semaphores, approximate] = race([
                turn(threads, &inputs, |key| ours.acquire(key).is_ok()),
                // The map's lock cannot be held for the length of a call.
                turn(threads, &inputs, |key| {
                    semaphores
                        .get(key)
                        .map(|entry| entry.clone())
                        .is_some_and(|semaphore| semaphore.try_acquire().is_ok())
                }),
                turn(threads, &inputs, |key| approximate.incr(key, 1).1 <= 100),
            ]);
            let ratio = semaphores / ours;
            println!(
                "| {name} | {threads} | {ours:.1} | {semaphores:.1} | {ratio:.2} | {} | {approximate:.1} |",
                verdict(ratio >= 2.0)
            );
        }
    }
}
