//! Latency with far more threads than cores, so that lock holders are descheduled.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use floodweir::Limiter;
use floodweir_bench::{calls, median, table, verdict};

use crate::rivals::{Bucket, Rival, TunedGovernor, filled};

const THREADS: usize = 200;
const QUANTILES: [f64; 2] = [0.999, 1.0];

/// The quantiles in microseconds.
fn run<R: Rival>(keys: u64, inputs: &[String], between: Duration) -> Vec<f64> {
    let rival =
        filled(R::of(Bucket { interval: Duration::from_secs(60), burst: 50_000_000 }, keys), keys);
    let start = Barrier::new(THREADS);
    let work = || {
        start.wait();
        let time = |key| {
            let began = Instant::now();
            assert!(rival.check(key));
            let took = began.elapsed();
            while !between.is_zero() && began.elapsed() < took + between {}
            took.as_nanos().min(u32::MAX.into()) as u32
        };
        inputs.iter().map(time).collect::<Vec<_>>()
    };
    let mut times: Vec<u32> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(work)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().expect("a benchmark thread failed"))
            .collect()
    });
    let last = times.len() - 1;
    let at = |quantile: f64| {
        f64::from(*times.select_nth_unstable((last as f64 * quantile) as usize).1) / 1e3
    };
    QUANTILES.into_iter().map(at).collect()
}

pub fn crowded_cores() {
    let columns = [
        "Keys",
        "µs between calls",
        "p99.9, µs",
        "governor's",
        "Slowest, ms",
        "governor's",
        "Times governor's",
        "At most 2",
    ];
    table("Rust: the slowest checks on 200 threads", &columns);
    for (name, keys, between, count) in
        [("1", 1, 0, 100_000), ("1", 1, 5, 4000), ("1", 1, 50, 400), ("10 k", 10_000, 0, 100_000)]
    {
        let (inputs, time) = (calls(keys, count), Duration::from_micros(between));
        let round =
            |_| [run::<Limiter>(keys, &inputs, time), run::<TunedGovernor>(keys, &inputs, time)];
        let rounds: Vec<_> = (0..3).map(round).collect();
        let [[usual, their_usual], [slowest, their_slowest]] = [0, 1].map(|column| {
            [0, 1].map(|rival| median(rounds.iter().map(|round| round[rival][column]).collect()))
        });
        let ratio = slowest / their_slowest;
        println!(
            "| {name} | {between} | {usual:.2} | {their_usual:.2} | {:.0} | {:.0} | {ratio:.2} | {} |",
            slowest / 1e3,
            their_slowest / 1e3,
            verdict(ratio <= 2.0)
        );
    }
}
