//! Memory and pauses as a table grows, each in a process of its own, and a flood of one-off keys.

use std::process::Command;
use std::time::{Duration, Instant};

use floodweir::Limiter;
use floodweir_bench::{calls, key, race, table, turn, verdict};

use crate::rivals::{RateNet, Rival, SLOW, TunedGovernor, filled, limiter};

pub const CHILD_FLAG: &str = "--grow";

fn resident_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this benchmark needs Linux");
    let line =
        status.lines().find_map(|line| line.strip_prefix("RssAnon:")).expect("an RssAnon line");
    1024.0 * line.trim_end_matches("kB").trim().parse::<f64>().expect("a size")
}

/// Prints the resident bytes a key, and the slowest insert in milliseconds.
pub fn child(rival: &str, keys: u64) {
    fn grow<R: Rival>(make: impl FnOnce() -> R, keys: u64) {
        let before = resident_bytes();
        let rival = make();
        let insert = |number| {
            let (key, start) = (key(number), Instant::now());
            assert!(rival.check(&key));
            start.elapsed()
        };
        let slowest = (0..keys).map(insert).max().unwrap_or_default();
        println!("{} {}", (resident_bytes() - before) / keys as f64, slowest.as_secs_f64() * 1e3);
    }
    match rival {
        "governor" => grow(|| TunedGovernor::of(SLOW, keys), keys),
        "rate-net" => grow(|| RateNet::of(SLOW, keys), keys),
        "idle" => {
            let before = resident_bytes();
            let limiters: Vec<_> = (0..1000).map(|_| limiter("1/s", keys)).collect();
            println!("{} 0", (resident_bytes() - before) / limiters.len() as f64);
        }
        limit => grow(|| limiter(limit, keys), keys),
    }
}

fn in_child(rival: &str, keys: u64) -> (f64, f64) {
    let program = std::env::current_exe().expect("a path to this program");
    let output = Command::new(program)
        .args([CHILD_FLAG, rival, &keys.to_string()])
        .output()
        .expect("a child");
    let text = String::from_utf8_lossy(&output.stdout);
    let (bytes, slowest) = text.trim().split_once(' ').expect("two figures");
    (bytes.parse().expect("bytes"), slowest.parse().expect("a time"))
}

pub fn memory_and_pauses() {
    table("Rust: resident bytes a key", &["Limiter", "1 M keys", "10 M keys", "Target"]);
    let gcra = "1/h burst 100";
    let mut pauses = Vec::new();
    for (name, rival, target) in [
        ("Floodweir, GCRA", gcra, Some(40.0)),
        ("governor, foldhash", "governor", None),
        ("rate-net", "rate-net", None),
        ("Floodweir, leaky bucket", "leaky-bucket 1/h queue 5", Some(64.0)),
        ("Floodweir, fixed window", "fixed-window 100/366d", Some(64.0)),
        ("Floodweir, sliding counter", "sliding-counter 100/d", Some(64.0)),
        ("Floodweir, sliding log of one call", "sliding-log 100/d", None),
    ] {
        let (small, (large, pause)) = (in_child(rival, 1_000_000).0, in_child(rival, 10_000_000));
        let target = target
            .map_or(String::new(), |most| format!("{most}: {}", verdict(small.max(large) <= most)));
        println!("| {name} | {small:.1} | {large:.1} | {target} |");
        pauses.push(pause);
    }
    for keys in [1_000_000, 10_000_000] {
        let idle = in_child("idle", keys).0 / 1024.0;
        println!(
            "\nAn idle limiter for {keys} keys takes {idle:.1} KiB, target 64: {}.",
            verdict(idle <= 64.0)
        );
    }
    for _ in 0..2 {
        for (best, rival) in pauses.iter_mut().zip([gcra, "governor"]) {
            *best = best.min(in_child(rival, 10_000_000).1);
        }
    }
    let (ours, peer) = (pauses[0], pauses[1]);
    println!(
        "\nThe slowest call on the way to 10 M keys, best of three, takes {ours:.2} ms; governor's takes {peer:.0} ms. \
         Ratio {:.0}, target 100: {}.",
        peer / ours,
        verdict(peer / ours >= 100.0)
    );
}

pub fn flood() {
    const KEYS: u64 = 1_000_000;
    let columns = [
        "Flood key's cost",
        "MB after 2 M",
        "MB after 10 M",
        "Blocked keys freed",
        "Newcomers refused",
    ];
    let more = ["Regular's calls passed", "ns a call", "Usual ns", "Ratio", "Target 8"];
    table(
        "Rust: a flood of 10 M one-off keys on `20/d`, max_keys 1 M",
        &[&columns[..], &more[..]].concat(),
    );
    let usual = {
        let (limiter, inputs) = (filled(Limiter::of(SLOW, KEYS), KEYS), calls(KEYS, 1_000_000));
        race([turn(1, &inputs, |key| Rival::check(&limiter, key))])[0]
    };
    // At a cost of 19, every other key owes more than the regular client does at first.
    for cost in [1, 19] {
        let limiter = limiter("20/d", KEYS);
        let blocked: Vec<_> = (0..10_000).map(|number| format!("blocked-{number}")).collect();
        blocked.iter().for_each(|key| assert!(limiter.check_cost(key, 20).is_allowed()));
        let (mut refused, mut regular, mut spent, mut sizes) = (0, 0, Duration::ZERO, Vec::new());
        for thousand in 0..10 * KEYS / 1000 {
            let keys: Vec<_> = (thousand * 1000..(thousand + 1) * 1000).map(key).collect();
            let start = Instant::now();
            refused +=
                keys.iter().filter(|key| !limiter.check_cost(key, cost).is_allowed()).count();
            if thousand >= 2000 {
                spent += start.elapsed();
                regular += u64::from(limiter.check("regular").is_allowed());
            }
            if [1999, 9999].contains(&thousand) {
                sizes.push(limiter.stats().bytes as f64 / 1e6);
            }
        }
        let freed = blocked.iter().filter(|key| limiter.check(key).is_allowed()).count();
        let time = spent.as_nanos() as f64 / 8e6;
        let met = freed == 0
            && refused == 0
            && regular == 20
            && sizes[1] <= sizes[0]
            && time <= 8.0 * usual;
        println!(
            "| {cost} | {:.1} | {:.1} | {freed} | {refused} | {regular} of 8000 | {time:.0} | {usual:.0} | {:.1} | {} |",
            sizes[0],
            sizes[1],
            time / usual,
            verdict(met)
        );
    }
}
