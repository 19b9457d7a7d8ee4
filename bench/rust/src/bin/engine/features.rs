//! The other algorithms and operations.

use std::hint::black_box;
use std::time::Duration;

use floodweir::{Charge, Limiter, Turn, check_all};
use floodweir_bench::{calls, geometric_mean, race, table, turn, verdict};

use crate::rivals::{Rival, filled, limiter, rate_net};

pub const SIZES: [(&str, u64); 3] = [("1", 1), ("10 k", 10_000), ("1 M", 1_000_000)];

fn checks<'a>(rival: &'a impl Rival, inputs: &'a [String]) -> floodweir_bench::Turn<'a> {
    turn(1, inputs, |key| rival.check(key))
}

pub fn algorithms() {
    let columns = [
        "Keys",
        "GCRA",
        "Leaky bucket",
        "Fixed window",
        "Sliding counter",
        "Worst ratio",
        "Target 1.3",
    ];
    table("Rust: ns a check, by algorithm", &columns);
    let limits = [
        "1/m burst 50000000",
        "leaky-bucket 1/m queue 50000000",
        "fixed-window 50000000/d",
        "sliding-counter 50000000/d",
    ];
    for (name, keys) in SIZES {
        let (limiters, inputs) =
            (limits.map(|limit| filled(limiter(limit, keys), keys)), calls(keys, 400_000));
        let [gcra, leaky, fixed, counter] =
            race(limiters.each_ref().map(|limiter| checks(limiter, &inputs)));
        let worst = leaky.max(fixed).max(counter) / gcra;
        println!(
            "| {name} | {gcra:.1} | {leaky:.1} | {fixed:.1} | {counter:.1} | {worst:.2} | {} |",
            verdict(worst <= 1.3)
        );
    }
}

pub fn sliding_counter() {
    table(
        "Rust: ns a sliding-counter check",
        &["Keys", "Threads", "Floodweir", "rate-net", "Ratio"],
    );
    let mut ratios = Vec::new();
    for (name, keys) in SIZES {
        let peer = rate_net(keys).algorithm(rate_net::Algorithm::SlidingWindowCounter);
        let peer = filled(peer.quota(50_000_000, Duration::from_secs(86_400)).build(), keys);
        let ours = filled(limiter("sliding-counter 50000000/d", keys), keys);
        let inputs = calls(keys, 400_000);
        for threads in [1, 2] {
            let [ours, peer] = race([
                turn(threads, &inputs, |key| assert!(Rival::check(&ours, key))),
                turn(threads, &inputs, |key| assert!(Rival::check(&peer, key))),
            ]);
            println!("| {name} | {threads} | {ours:.1} | {peer:.1} | {:.2} |", peer / ours);
            ratios.push(peer / ours);
        }
    }
    let mean = geometric_mean(&ratios);
    println!("\nGeometric mean {mean:.2}, target 2: {}.", verdict(mean >= 2.0));
}

pub fn sliding_log() {
    table(
        "Rust: ns a sliding-log check",
        &["Keys", "Limit", "Floodweir", "rate-net", "Ratio", "Target 2"],
    );
    for (name, keys, amount, millis) in [
        ("1, denied", 1, 100, 3_600_000),
        ("1, denied", 1, 1_000_000, 3_600_000),
        ("1", 1, 1_000_000, 1),
        ("1", 1, 1_000_000, 20),
        ("10 k", 10_000, 1_000, 60_000),
        ("10 k, denied", 10_000, 10, 60_000),
        ("1 M", 1_000_000, 100, 60_000),
    ] {
        let limit = format!("sliding-log {amount}/{millis}ms");
        let peer = rate_net(keys).algorithm(rate_net::Algorithm::SlidingWindowLog);
        let peer = filled(peer.quota(amount, Duration::from_millis(millis)).build(), keys);
        let (ours, inputs) = (filled(limiter(&limit, keys), keys), calls(keys, 400_000));
        let limit = ours.limit();
        let [ours, peer] = race([checks(&ours, &inputs), checks(&peer, &inputs)]);
        println!(
            "| {name} | `{limit}` | {ours:.1} | {peer:.1} | {:.2} | {} |",
            peer / ours,
            verdict(peer / ours >= 2.0)
        );
    }
}

pub fn several_limits() {
    let columns = ["Keys", "Threads", "One call", "Three calls", "Ratio", "Target 1"];
    table("Rust: ns for a global, an address and a user limit", &columns);
    for (name, keys) in SIZES {
        let [all, address, user] =
            [1, keys, keys].map(|keys| filled(limiter("1/m burst 50000000", keys), keys));
        let inputs = calls(keys, 300_000);
        for threads in [1, 2] {
            let together = |key: &String| {
                let mut parts = [
                    Charge::new(&all, "all", 1),
                    Charge::new(&address, key, 1),
                    Charge::new(&user, key, 1),
                ];
                assert!(check_all(&mut parts).is_none());
                parts.iter().map(|part| part.decision().remaining()).min()
            };
            let apart = |key: &String| {
                all.check("all")
                    .remaining()
                    .min(address.check(key).remaining())
                    .min(user.check(key).remaining())
            };
            let [one, three] =
                race([turn(threads, &inputs, together), turn(threads, &inputs, apart)]);
            println!(
                "| {name} | {threads} | {one:.1} | {three:.1} | {:.2} | {} |",
                three / one,
                verdict(one <= three)
            );
        }
    }
}

pub fn operations() {
    let columns =
        ["Keys", "Check", "Peek", "Check and refund", "Reserve", "Set state", "Check, scaled"];
    table("Rust: ns an operation", &columns);
    for (name, keys) in SIZES {
        let [plain, scaled] = [(); 2].map(|()| filled(limiter("1/m burst 50000000", keys), keys));
        scaled.set_scale(0.5).expect("a valid scale");
        let (inputs, hour) = (calls(keys, 300_000), Duration::from_secs(3600));
        let times = race([
            checks(&plain, &inputs),
            turn(1, &inputs, |key| plain.peek(key, 1).remaining()),
            turn(1, &inputs, |key| plain.refund(Limiter::check(&plain, key).receipt())),
            turn(1, &inputs, |key| {
                matches!(black_box(plain.reserve(key, 1, hour)), Turn::Granted(_))
            }),
            turn(1, &inputs, |key| plain.set_state(key, 49_999_940, hour)),
            checks(&scaled, &inputs),
        ]);
        println!("| {name} | {} |", times.map(|time| format!("{time:.1}")).join(" | "));
    }
}
