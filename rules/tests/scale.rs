//! A million keys, in real memory and real time. `make soak` runs these one at a time, as they measure the process.

#![cfg(all(target_os = "linux", feature = "redis"))]

#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "rules/support.rs"]
mod support;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use floodweir_redis::testing::Server;
use floodweir_rules::*;
use support::*;

fn resident_mb() -> i64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<i64>().unwrap() / 1024
}

#[test]
#[ignore = "is slow, and measures the process"]
fn own_limits_stay_within_max_memory_and_give_it_back() {
    let spellings = ["N/h", "sliding-log N/h", "N/m, sliding-counter N/h, fixed-window N/2h"];
    let start = resident_mb();
    for (max_mb, spelling) in [32, 256].into_iter().flat_map(|mb| spellings.map(|s| (mb, s))) {
        let block =
            |more| format!("max-memory: {max_mb}MB, limiters: {{r: {{limit: 1/h, {more}}}}}");
        let (rules, clock) = load(&block(""));
        let call = |key: &str, limit: &str| {
            drop(rules.acquire("r", &Call { limit: limit.as_bytes(), ..Call::new(key) }).unwrap());
        };
        let flood = || {
            let customer = |customer: u32| {
                let limit = spelling.replace('N', &(customer + 10).to_string());
                (0..100).for_each(|key| call(&format!("{customer}:{key}"), &limit));
                resident_mb() - start
            };
            (0..10_000).map(customer).max().unwrap()
        };
        let settle = || {
            let limit = spelling.replace('N', "10");
            (0..500_000).for_each(|_| call("one", &limit));
            resident_mb() - start
        };
        let peak = flood();
        clock.advance(secs(86_400));
        let recovered = settle();
        let peak = peak.max(flood());
        rules.reload(config(&block("max-keys: 100"))).unwrap();
        let lowered = settle();
        let figures = format!(
            "{spelling} in {max_mb} MB: {peak} at most, {recovered} recovered, {lowered} lowered"
        );
        println!("{figures}");
        assert!(peak <= max_mb * 5 / 4, "{figures}");
        assert!(recovered.max(lowered) <= peak / 2, "{figures}");
    }
}

#[test]
#[ignore = "needs an idle machine"]
fn no_call_waits_for_the_reload_of_a_shared_limit_with_a_million_keys() {
    let server = Server::start();
    let redis = format!("redis: {{url: '{}', timeout: 30s, startup-wait: 30s}}", server.url());
    let block = |limit| config(&format!("{redis}, limiters: {{r: {{limit: {limit}}}}}"));
    let rules = Rules::new(block("2/d")).unwrap();
    let begin = |key: u32| rules.acquire("r", &Call::new(&key.to_string())).unwrap();
    for batch in 0..1000 {
        let tickets: Vec<_> = (0..1000).map(|key| begin(1000 * batch + key)).collect();
        assert!(tickets.into_iter().all(|mut ticket| ticket.wait().is_allowed()));
    }
    assert!(rules.metrics().policies.iter().any(|policy| policy.keys > 900_000));

    let done = AtomicBool::new(false);
    let longest = thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let time = |key| {
                let started = Instant::now();
                let mut ticket = begin(key);
                let took = started.elapsed();
                ticket.wait();
                took
            };
            (1..).take_while(|_| !done.load(Relaxed)).map(time).max()
        });
        let reloaded = ["3/d", "sliding-log 3/d", "fixed-window 3/366d"].map(|limit| {
            thread::sleep(Duration::from_millis(300));
            rules.reload(block(limit))
        });
        thread::sleep(Duration::from_millis(300));
        done.store(true, Relaxed);
        assert_eq!(reloaded, [Ok(()), Ok(()), Ok(())]);
        caller.join().unwrap().unwrap()
    });
    println!("the longest call took {longest:?}");
    assert!(longest < Duration::from_millis(50), "{longest:?}");
    assert_eq!(remaining(&rules, "r", "999999"), 2);
    assert!(rules.metrics().redis.unwrap().calls > 1_000_000);
}
