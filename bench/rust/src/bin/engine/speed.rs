//! One check, on keys of many numbers and shapes.

use std::time::Duration;

use floodweir::Limiter;
use floodweir_bench::{Turn, calls, geometric_mean, key, race, table, turn, verdict};

use crate::rivals::{Bucket, Governor, RateNet, Rival, SLOW, TunedGovernor, filled};

const COLUMNS: [&str; 7] = [
    "Keys",
    "Threads",
    "Floodweir",
    "governor, foldhash",
    "governor",
    "rate-net",
    "Ratio to governor, foldhash",
];

struct Field(Limiter, TunedGovernor, Governor, RateNet);

impl Field {
    fn new(bucket: Bucket, keys: u64) -> Self {
        fn one<R: Rival>(bucket: Bucket, keys: u64) -> R {
            filled(R::of(bucket, keys), keys)
        }
        Self(one(bucket, keys), one(bucket, keys), one(bucket, keys), one(bucket, keys))
    }

    /// Prints a row, and returns its ratio. Every call must have the expected outcome.
    fn row(&self, name: &str, threads: usize, inputs: &[String], allowed: bool) -> f64 {
        fn of<'a>(
            rival: &'a impl Rival,
            threads: usize,
            inputs: &'a [String],
            allowed: bool,
        ) -> Turn<'a> {
            turn(threads, inputs, move |key| assert!(rival.check(key) == allowed))
        }
        let [ours, tuned, governor, rate_net] = race([
            of(&self.0, threads, inputs, allowed),
            of(&self.1, threads, inputs, allowed),
            of(&self.2, threads, inputs, allowed),
            of(&self.3, threads, inputs, allowed),
        ]);
        let ratio = tuned / ours;
        println!(
            "| {name} | {threads} | {ours:.1} | {tuned:.1} | {governor:.1} | {rate_net:.1} | {ratio:.2} |"
        );
        ratio
    }
}

pub fn uniform_keys() {
    table("Rust: ns a check", &COLUMNS);
    let mut ratios = Vec::new();
    for (name, keys, bucket) in [
        ("1", 1, Bucket::DEEP),
        ("1, denied", 1, Bucket { burst: 1, ..SLOW }),
        ("10 k", 10_000, SLOW),
        ("1 M", 1_000_000, SLOW),
        ("10 M", 10_000_000, SLOW),
    ] {
        let (field, inputs) = (Field::new(bucket, keys), calls(keys, 1_000_000));
        ratios.extend([1, 2].map(|threads| field.row(name, threads, &inputs, bucket.burst > 1)));
    }
    let (mean, least) = (geometric_mean(&ratios), ratios.iter().copied().fold(f64::MAX, f64::min));
    println!("\nGeometric mean {mean:.2}, target 2: {}.", verdict(mean >= 2.0));
    println!("Lowest cell {least:.2}, target 0.95: {}.", verdict(least >= 0.95));
}

pub fn other_keys() {
    table("Rust: ns a check, other shapes of keys", &COLUMNS);
    let mut random = fastrand::Rng::with_seed(1);
    let mut draw = |shape: &dyn Fn(f64) -> String| {
        (0..500_000).map(|_| shape(random.f64())).collect::<Vec<_>>()
    };
    let of_10k = |x: f64| (x * 10_000.0) as u64;
    let mut shapes = vec![
        ("1 M, Zipf", draw(&|x| key(1e6f64.powf(x) as u64))),
        (
            "10 k IPv4 addresses",
            draw(&|x| format!("198.18.{}.{}", of_10k(x) / 256, of_10k(x) % 256)),
        ),
        ("10 k, not ASCII", draw(&|x| format!("пользователь-用户-{}", of_10k(x)))),
        ("10 k, 200 bytes", draw(&|x| format!("{:-<200}", key(of_10k(x))))),
    ];
    match std::fs::read_to_string("../shared/traces/nasa-1995-08-01.tsv") {
        Ok(trace) => {
            let clients = trace.lines().skip(1).filter_map(|line| line.split('\t').nth(1));
            shapes.push((
                "Clients of the NASA trace",
                clients.cycle().take(500_000).map(String::from).collect(),
            ));
        }
        Err(_) => eprintln!("skipped: ../shared/traces is not here"),
    }
    for (name, inputs) in shapes {
        let field = Field::new(Bucket { interval: Duration::from_secs(60), burst: 4_000_000 }, 0);
        field.row(name, 1, &inputs, true);
    }
}
