//! Many keys in one call, and keys that need no formatting.

use std::cell::RefCell;
use std::hint::black_box;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU32;

use floodweir::{Decision, Limiter};
use floodweir_bench::{calls, geometric_mean, race, table, turn, verdict};
use governor::{Quota, RateLimiter};

use crate::rivals::{Bucket, Rival, SLOW, TunedGovernor, filled, limiter};

const BATCH: usize = 64;

thread_local! {
    pub static ALLOWED: RefCell<Vec<bool>> = const { RefCell::new(Vec::new()) };
    static DECISIONS: RefCell<Vec<Decision>> = const { RefCell::new(Vec::new()) };
}

pub fn batches() {
    let columns =
        ["Keys", "Threads", "Floodweir", "With every figure", "governor, foldhash", "Ratio"];
    table("Rust: ns a key, in batches of 64", &columns);
    let mut ratios = Vec::new();
    for (name, keys, bucket) in [
        ("10 k", 10_000, SLOW),
        ("10 k, denied", 10_000, Bucket { burst: 1, ..SLOW }),
        ("1 M", 1_000_000, SLOW),
        ("10 M", 10_000_000, SLOW),
    ] {
        let ours = filled(Limiter::of(bucket, keys), keys);
        let peer = filled(TunedGovernor::of(bucket, keys), keys);
        let (inputs, allowed) = (calls(keys, 1 << 20), bucket.burst > 1);
        let batches: Vec<_> = inputs.chunks(BATCH).collect();
        for threads in [1, 2] {
            let times = race([
                turn(threads, &batches, |batch| {
                    ALLOWED.with_borrow_mut(|answers| {
                        ours.check_many(batch, answers);
                        assert!(answers.iter().all(|&answer| answer == allowed));
                    })
                }),
                turn(threads, &batches, |batch| {
                    DECISIONS.with_borrow_mut(|answers| ours.check_many(batch, black_box(answers)))
                }),
                turn(threads, &batches, |batch| {
                    assert!(batch.iter().all(|key| Rival::check(&peer, key) == allowed))
                }),
            ]);
            let [ours, whole, peer] = times.map(|time| time / BATCH as f64);
            let ratio = peer / ours;
            println!("| {name} | {threads} | {ours:.1} | {whole:.1} | {peer:.1} | {ratio:.2} |");
            ratios.extend(allowed.then_some(ratio));
        }
    }
    let mean = geometric_mean(&ratios);
    println!("\nGeometric mean of the allowed rows {mean:.2}, target 5: {}.", verdict(mean >= 5.0));
}

pub fn typed_keys() {
    let columns = [
        "Keys",
        "`IpAddr`",
        "Formatted first",
        "In batches of 64",
        "`(IpAddr, &str)`",
        "governor, `IpAddr`",
        "Ratio",
    ];
    table("Rust: ns a check by address", &columns);
    for (name, keys) in [("10 k", 10_000), ("1 M", 1_000_000)] {
        let mut random = fastrand::Rng::with_seed(2);
        let address = |_| IpAddr::from(Ipv4Addr::from_bits(0x0a00_0000 + random.u32(..keys)));
        let inputs: Vec<_> = (0..1 << 20).map(address).collect();
        let batches: Vec<_> = inputs.chunks(BATCH).collect();
        let [typed, text, pairs] = [(); 3].map(|()| limiter("1/h burst 100000", keys.into()));
        let quota = Quota::with_period(SLOW.interval).expect("an interval above 0");
        let quota = quota.allow_burst(NonZeroU32::new(SLOW.burst).expect("a burst above 0"));
        let peer = RateLimiter::dashmap_with_hasher(quota, foldhash::fast::RandomState::default());
        let [typed, text, many, pairs, peer] = race([
            turn(1, &inputs, |address| typed.check(address).remaining()),
            turn(1, &inputs, |address| text.check(address.to_string()).remaining()),
            turn(1, &batches, |batch| {
                ALLOWED.with_borrow_mut(|answers| typed.check_many(batch, black_box(answers)))
            }),
            turn(1, &inputs, |address| pairs.check((address, black_box("/login"))).remaining()),
            turn(1, &inputs, |address| peer.check_key(address).is_ok()),
        ]);
        println!(
            "| {name} | {typed:.1} | {text:.1} | {:.1} | {pairs:.1} | {peer:.1} | {:.2} |",
            many / BATCH as f64,
            peer / typed
        );
    }
}
