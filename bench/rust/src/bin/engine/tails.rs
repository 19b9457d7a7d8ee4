//! Latency with far more threads than cores, so that lock holders are descheduled.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use floodweir::Limiter;
use floodweir_bench::{calls, median, table};

use crate::rivals::{Bucket, Rival, TunedGovernor, filled};

const THREADS: usize = 200;
const QUANTILES: [f64; 5] = [0.5, 0.99, 0.999, 0.9999, 1.0];

/// The quantiles in microseconds, and then the wall time over all calls in nanoseconds.
fn run<R: Rival>(keys: u64, inputs: &[String]) -> Vec<f64> {
    let rival =
        filled(R::of(Bucket { interval: Duration::from_secs(60), burst: 50_000_000 }, keys), keys);
    let (start, began) = (Barrier::new(THREADS), Instant::now());
    let work = || {
        start.wait();
        let time = |key| {
            let began = Instant::now();
            assert!(rival.check(key));
            began.elapsed().as_nanos().min(u32::MAX.into()) as u32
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
    let (wall, last) = (began.elapsed().as_nanos() as f64 / times.len() as f64, times.len() - 1);
    let at = |quantile: f64| {
        f64::from(*times.select_nth_unstable((last as f64 * quantile) as usize).1) / 1e3
    };
    QUANTILES.into_iter().map(at).chain([wall]).collect()
}

pub fn crowded_cores() {
    let columns = ["Keys", "Limiter", "p50", "p99", "p99.9", "p99.99", "Slowest", "Wall ns a call"];
    table("Rust: µs a check on 200 threads, timer included", &columns);
    for (name, keys) in [("1", 1), ("10 k", 10_000)] {
        let inputs = calls(keys, 100_000);
        let rounds: Vec<_> = (0..3)
            .map(|_| [run::<Limiter>(keys, &inputs), run::<TunedGovernor>(keys, &inputs)])
            .collect();
        for (rival, label) in ["Floodweir", "governor, foldhash"].into_iter().enumerate() {
            let cell = |column: usize| {
                format!("{:.2}", median(rounds.iter().map(|round| round[rival][column]).collect()))
            };
            println!(
                "| {name} | {label} | {} |",
                (0..=QUANTILES.len()).map(cell).collect::<Vec<_>>().join(" | ")
            );
        }
    }
}
