//! C and C++, through the shared library, beside Rust. `make bench-c` builds their loops from
//! `bench/c`, and names the result in `FLOODWEIR_C_LOOPS`. Arguments pick sections by name.

use std::ffi::{CString, c_char};
use std::hint::black_box;
use std::{env, slice};

use floodweir::Limiter;
use floodweir_bench::{Turn, calls, geometric_mean, key, race, table, turn, verdict, wanted};
use floodweir_rules::{Config, Identity, Peer, Request, Rules};
use libloading::Library;

#[allow(dead_code, reason = "only governor is raced here")]
#[path = "engine/rivals.rs"]
mod rivals;
use rivals::{Rival, SLOW, TunedGovernor, filled};

/// Calls in one crossing from this harness into a loop. Every count of calls is a multiple of it.
const BATCH: usize = 1024;
const MAX_KEYS: u64 = 2_000_000;
const PASSES: &str = "1000000/d burst 10000000000";

/// A `floodweir_str`. Both sides read their keys from these.
#[repr(C)]
struct Key(*const u8, usize);

// SAFETY: it stands for a `&[u8]`.
unsafe impl Sync for Key {}

impl Key {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the strings live for as long as their keys are in use.
        unsafe { slice::from_raw_parts(self.0, self.1) }
    }
}

fn borrowed(names: &[String]) -> Vec<Key> {
    names.iter().map(|name| Key(name.as_ptr(), name.len())).collect()
}

fn with_batches<T>(keys: u64, count: usize, body: impl FnOnce(&[&[Key]]) -> T) -> T {
    let names = calls(keys, count);
    body(&borrowed(&names).chunks(BATCH).collect::<Vec<_>>())
}

fn in_rust<'a>(
    threads: usize,
    batches: &'a [&[Key]],
    call: impl Fn(&[u8]) -> u64 + Sync + 'a,
) -> Turn<'a> {
    turn(threads, batches, move |batch| batch.iter().map(|key| call(key.bytes())).sum::<u64>())
}

struct Loops(Library);

impl Loops {
    fn make(&self, function: &str, text: &str, max_keys: u64) -> usize {
        // SAFETY: every maker in bench/c has this signature.
        let make = unsafe { self.0.get::<extern "C" fn(*const c_char, u64) -> usize>(function) };
        make.expect("a maker")(CString::new(text).expect("no NUL").as_ptr(), max_keys)
    }

    fn run(&self, function: &str, object: usize) -> impl Fn(&[Key]) -> u64 + Sync + use<'_> {
        // SAFETY: every loop in bench/c has this signature.
        let run = unsafe { self.0.get::<extern "C" fn(usize, *const Key, usize) -> u64>(function) };
        let run = *run.expect("a loop");
        move |keys| run(object, keys.as_ptr(), keys.len())
    }

    /// Makes an object from `text` with the function `make`, and times the loop `run` on it.
    fn turn<'a>(
        &'a self,
        (make, run): (&str, &str),
        text: &str,
        threads: usize,
        batches: &'a [&[Key]],
    ) -> Turn<'a> {
        let run = self.run(run, self.make(make, text, MAX_KEYS));
        turn(threads, batches, move |batch| run(batch))
    }
}

fn per_call<const N: usize>(turns: [Turn; N]) -> [f64; N] {
    race(turns).map(|batch| batch / BATCH as f64)
}

/// Rust inlines a check, and drops the figures that the caller does not read. C gets them all from
/// `check`, and none from `try_acquire`. So each is set against Rust that reads only `remaining`,
/// and `check` also against Rust that keeps the whole decision.
fn limiter(loops: &Loops) {
    table(
        "A check through the shared library, ns a call (target: within 5 ns of Rust)",
        &[
            "Case",
            "Threads",
            "Rust, `remaining`",
            "Rust, whole decision",
            "C `check`",
            "C++ `check`",
            "C `try_acquire`",
            "`check` - `remaining`",
            "`check` - whole",
            "`try_acquire` - `remaining`",
        ],
    );
    for (case, limit, keys, count) in [
        ("1 key, allowed", PASSES, 1, 1 << 20),
        ("1 key, denied", "1/d", 1, 1 << 20),
        ("10 k keys", PASSES, 10_000, 1 << 20),
        ("10 k keys, sliding counter", "sliding-counter 1000000/d", 10_000, 1 << 20),
        ("1 M keys", "1/h burst 1000", 1_000_000, 1 << 21),
    ] {
        with_batches(keys, count, |batches| {
            for threads in [1, 2] {
                let [lean, whole] = [(); 2].map(|()| {
                    let builder = Limiter::builder(limit.parse().expect("a limit"));
                    builder.max_keys(MAX_KEYS).build().expect("a limiter")
                });
                let times @ [lean, whole, check, _, acquire] = per_call([
                    in_rust(threads, batches, |key| lean.check(key).remaining()),
                    in_rust(threads, batches, |key| black_box(&whole.check(key)).remaining()),
                    loops.turn(("make_limiter", "check_keys"), limit, threads, batches),
                    loops.turn(("make_cpp_limiter", "check_cpp_keys"), limit, threads, batches),
                    loops.turn(("make_limiter", "acquire_keys"), limit, threads, batches),
                ]);
                let times = times.map(|time| format!("{time:.1}")).join(" | ");
                let gaps = [check - lean, check - whole, acquire - lean]
                    .map(|gap| format!("{gap:+.1} {}", verdict(gap <= 5.0)));
                println!("| {case} | {threads} | {times} | {} |", gaps.join(" | "));
            }
        });
    }
}

fn many_keys(loops: &Loops) {
    table(
        "C: ns a key, in batches of 64",
        &[
            "Keys",
            "Threads",
            "`try_acquire_many`",
            "`check_many`",
            "C++ `try_acquire_many`",
            "governor, foldhash",
            "Ratio",
        ],
    );
    let limit = format!("1/{}s burst {}", SLOW.interval.as_secs(), SLOW.burst);
    let mut ratios = Vec::new();
    for (name, keys) in [("10 k", 10_000), ("1 M", 1_000_000), ("10 M", 10_000_000)] {
        let [c, cpp] = [("make_limiter", "check_keys"), ("make_cpp_limiter", "check_cpp_keys")]
            .map(|(make, fill)| {
                let limiter = loops.make(make, &limit, keys.max(1_000_000));
                let fill = loops.run(fill, limiter);
                (0..keys).for_each(|number| assert!(fill(&borrowed(&[key(number)])) > 0));
                limiter
            });
        let peer = filled(TunedGovernor::of(SLOW, keys), keys);
        let names = calls(keys, 1 << 20);
        let views = borrowed(&names);
        let names: Vec<_> = names.chunks(BATCH).collect();
        let views: Vec<_> = views.chunks(BATCH).collect();
        for threads in [1, 2] {
            let ours = |function, limiter| {
                let run = loops.run(function, limiter);
                turn(threads, &views, move |batch| assert_eq!(run(batch), BATCH as u64))
            };
            let [brief, whole, cpp, peer] = per_call([
                ours("acquire_batches", c),
                ours("check_batches", c),
                ours("acquire_cpp_batches", cpp),
                turn(threads, &names, |batch| {
                    assert!(batch.iter().all(|name| Rival::check(&peer, name)))
                }),
            ]);
            let ratio = peer / brief;
            println!(
                "| {name} | {threads} | {brief:.1} | {whole:.1} | {cpp:.1} | {peer:.1} | {ratio:.2} |"
            );
            ratios.push(ratio);
        }
    }
    let mean = geometric_mean(&ratios);
    println!("\nGeometric mean {mean:.2}, target 5: {}.", verdict(mean >= 5.0));
}

/// `count` rules, of which three match the request.
fn rules_file(count: usize, user_limit: &str) -> String {
    let others = (3..count).map(|n| format!(", r{n}: {{match: /other{n}/**, limit: 10/s}}"));
    format!(
        "floodweir: {{rules: {{all: {{key: global, limit: {PASSES}}}, \
         address: {{match: /api/**, key: ip, limit: {PASSES}}}, \
         user: {{match: 'GET /api/orders/*', key: user, limit: {user_limit}}}{}}}}}",
        others.collect::<String>()
    )
}

/// What `check_requests` does in C: the peer arrives as text, and the whole response is made.
fn respond(rules: &Rules, user: &[u8]) -> u64 {
    let peer = Peer::parse(black_box("192.0.2.1"));
    let request = Request { method: b"GET", target: b"/api/orders/7", peer, ..Request::default() };
    let mut ticket = rules.check(&request, &Identity { user, ..Identity::default() });
    let verdict = ticket.wait();
    let mut sum = verdict.body().len();
    verdict.headers(|_, value| sum += value.len());
    ticket.end(200, None);
    sum as u64
}

fn rules(loops: &Loops) {
    table(
        "A request through the shared library: 3 rules match, 10 k users, headers included, ns",
        &["Case", "Rust", "C, one call", "C, ticket", "One call / Rust", "One call / a C check"],
    );
    with_batches(10_000, 1 << 17, |batches| {
        for (case, count, user_limit) in
            [("50 rules", 50, PASSES), ("500 rules", 500, PASSES), ("50 rules, refused", 50, "1/d")]
        {
            let yaml = rules_file(count, user_limit);
            let rules = Config::from_yaml(&yaml, "bench").and_then(Rules::new).expect("rules");
            let [rust, call, ticket, check] = per_call([
                in_rust(1, batches, |user| respond(&rules, user)),
                loops.turn(("make_rules", "check_requests"), &yaml, 1, batches),
                loops.turn(("make_rules", "run_tickets"), &yaml, 1, batches),
                loops.turn(("make_limiter", "check_keys"), PASSES, 1, batches),
            ]);
            let (to_rust, to_check) = (call / rust, call / check);
            println!(
                "| {case} | {rust:.0} | {call:.0} | {ticket:.0} | {to_rust:.2}x | {to_check:.1}x |"
            );
        }
    });
}

/// A whole request, from its start to its end, under each rule of `bench/features.tsv`.
fn features(loops: &Loops) {
    table(
        "A request under one rule, by feature, in ns",
        &["Rule", "Rust, 10 k users", "C", "Rust, in a flood", "C"],
    );
    for line in include_str!("../../../features.tsv").lines() {
        let (name, settings) = line.split_once('\t').expect("two columns");
        let yaml = format!(
            "floodweir: {{rules: {{api: {{match: /api/**, key: user, max-keys: 20000, {settings}}}}}}}"
        );
        let times = [10_000, 1_000_000].map(|users| {
            let rules = Config::from_yaml(&yaml, "bench").and_then(Rules::new).expect("rules");
            with_batches(users, 1 << 17, |batches| {
                per_call([
                    in_rust(1, batches, |user| respond(&rules, user)),
                    loops.turn(("make_rules", "run_tickets"), &yaml, 1, batches),
                ])
            })
        });
        let [[rust, c], [flooded_rust, flooded_c]] = times;
        println!("| {name} | {rust:.0} | {c:.0} | {flooded_rust:.0} | {flooded_c:.0} |");
    }
}

fn main() {
    let path = env::var_os("FLOODWEIR_C_LOOPS").expect("run this through `make bench-c`");
    // SAFETY: the library is built from bench/c, and runs nothing when it is loaded.
    let loops = Loops(unsafe { Library::new(path) }.expect("the loops"));
    if wanted("limiter") {
        limiter(&loops);
    }
    if wanted("batches") {
        many_keys(&loops);
    }
    if wanted("rules") {
        rules(&loops);
    }
    if wanted("features") {
        features(&loops);
    }
}
