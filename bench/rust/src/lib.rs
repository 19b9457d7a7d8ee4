//! The harness of the Rust benchmarks: rivals take turns, and each gets its median.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

const ROUNDS: usize = 7;

/// One rival's turn, which returns its nanoseconds a call.
pub type Turn<'a> = Box<dyn FnMut() -> f64 + 'a>;

/// Runs the rivals in turn, after one round to warm up, and returns the median of each.
pub fn race<const N: usize>(mut rivals: [Turn<'_>; N]) -> [f64; N] {
    let rounds: Vec<[f64; N]> =
        (0..=ROUNDS).map(|_| rivals.each_mut().map(|turn| turn())).collect();
    std::array::from_fn(|rival| median(rounds[1..].iter().map(|round| round[rival]).collect()))
}

/// A turn that splits `inputs` between threads, and is timed as wall time over all the calls.
pub fn turn<'a, I: Sync, R>(
    threads: usize,
    inputs: &'a [I],
    call: impl Fn(&I) -> R + Sync + 'a,
) -> Turn<'a> {
    Box::new(move || {
        let cores = core_affinity::get_core_ids().expect("a list of cores");
        let ready = AtomicUsize::new(0);
        let run = |part: &[I], thread: usize| {
            // Left to the scheduler, the threads of a short turn may run one after the other.
            core_affinity::set_for_current(cores[thread % cores.len()]);
            ready.fetch_add(1, Ordering::AcqRel);
            while ready.load(Ordering::Acquire) < threads {
                std::hint::spin_loop();
            }
            let began = Instant::now();
            part.iter().for_each(|input| drop(black_box(call(input))));
            (began, Instant::now())
        };
        let spans: Vec<_> = std::thread::scope(|scope| {
            let parts = inputs.chunks(inputs.len().div_ceil(threads));
            let running: Vec<_> = parts
                .zip(0..)
                .map(|(part, thread)| scope.spawn(move || run(part, thread)))
                .collect();
            running
                .into_iter()
                .map(|thread| thread.join().expect("a benchmark thread failed"))
                .collect()
        });
        let began = spans.iter().map(|span| span.0).min().expect("at least one thread");
        let ended = spans.iter().map(|span| span.1).max().expect("at least one thread");
        (ended - began).as_nanos() as f64 / inputs.len() as f64
    })
}

/// The middle value.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The geometric mean.
pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

/// Whether the command line asks for this section. With no argument it asks for all.
pub fn wanted(section: &str) -> bool {
    std::env::args().len() == 1 || std::env::args().skip(1).any(|filter| section.contains(&filter))
}

/// Starts a Markdown table.
pub fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// The word for a target that was or was not reached.
pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "missed" }
}

/// The `number`th of 2^28 keys, which are 7 to 36 bytes long.
pub fn key(number: u64) -> String {
    let mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let tail = &"@accounts.eu-west.shop.example"[..(mixed >> 40) as usize % 30];
    format!("{:07x}{tail}", mixed & ((1 << 28) - 1))
}

/// `calls` keys, drawn evenly from the first `keys`. Each is a string of its own, laid out in the
/// order of the calls, as a key that has just arrived in a request is in the cache.
pub fn calls(keys: u64, calls: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(keys);
    (0..calls).map(|_| key(random.u64(..keys))).collect()
}

/// As [`calls`], but the nth key is 1/n as frequent as the first.
pub fn zipf_calls(keys: u64, calls: usize) -> Vec<String> {
    let mut total = 0.0;
    let add = |n| {
        total += 1.0 / n as f64;
        total
    };
    let up_to: Vec<f64> = (1..=keys).map(add).collect();
    let mut random = fastrand::Rng::with_seed(keys);
    let draws = (0..calls).map(|_| random.f64() * total);
    draws.map(|draw| key(up_to.partition_point(|&sum| sum < draw) as u64)).collect()
}
