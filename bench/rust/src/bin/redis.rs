//! Shared limits from Rust, beside the least that a limiter can ask of Redis: a script that counts and expires.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use floodweir::Limiter;
use floodweir_bench::{Turn, calls, median, race, table, turn, verdict, wanted, zipf_calls};
use floodweir_redis::testing::{Proxy, Server, eventually, patient};
use floodweir_redis::{Answer, Charge, Fleet, Options, SharedLimiter, Source};
use futures_util::{StreamExt, stream};
use redis::io::tcp::TcpSettings;
use redis::{Client, IntoConnectionInfo, Script};
use tokio::runtime::{Builder, Runtime};

const COUNTER: &str = "local count = redis.call('INCR', KEYS[1]) \
    if count == 1 then redis.call('EXPIRE', KEYS[1], 60) end return count";

/// Enough for probes to be as far apart as they get.
const LONG_OUTAGE: Duration = Duration::from_secs(5);

struct Bench {
    /// Adds 1 ms to a round trip.
    proxy: Option<Proxy>,
    server: Server,
    url: String,
    fleet: Fleet,
    runtime: Runtime,
}

impl Bench {
    fn new(is_delayed: bool) -> Self {
        let server = Server::start();
        let proxy = is_delayed.then(|| Proxy::start(&server));
        proxy.iter().for_each(|proxy| proxy.set_delay(Duration::from_millis(1)));
        let url = proxy.as_ref().map_or(server.url(), Proxy::url);
        let fleet = Fleet::connect(patient(&url)).unwrap();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { proxy, server, url, fleet, runtime }
    }

    fn table(&self, title: &str, columns: &[&str]) {
        table(
            &format!("{title}{}", if self.proxy.is_some() { ", 1 ms away" } else { "" }),
            columns,
        );
    }

    fn limiter(&self, name: &str, limit: &str) -> SharedLimiter {
        self.fleet.limiter(name, limit.parse().unwrap()).build().unwrap()
    }

    fn redis_cpu_nanos(&self) -> f64 {
        let info = self.server.command(&["INFO", "cpu"]);
        let seconds = |name| {
            info.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse::<f64>().unwrap()
        };
        (seconds("used_cpu_sys:") + seconds("used_cpu_user:")) * 1e9
    }

    /// A turn of so many tasks, each with one call outstanding. It adds Redis's time a call to `cpu`.
    fn callers<'a>(
        &'a self,
        callers: usize,
        keys: &'a [String],
        cpu: &'a RefCell<Vec<f64>>,
        call: impl AsyncFn(&String) + 'a,
    ) -> Turn<'a> {
        Box::new(move || {
            let (cpu_before, began) = (self.redis_cpu_nanos(), Instant::now());
            self.runtime.block_on(stream::iter(keys).for_each_concurrent(callers, |key| call(key)));
            let nanos = began.elapsed().as_nanos() as f64;
            cpu.borrow_mut().push((self.redis_cpu_nanos() - cpu_before) / keys.len() as f64);
            nanos / keys.len() as f64
        })
    }

    /// Prints a row, and returns the nanoseconds a call of Floodweir and of the script.
    fn row(
        &self,
        name: &str,
        callers: usize,
        keys: &[String],
        call: impl AsyncFn(&String),
    ) -> [f64; 2] {
        self.server.command(&["FLUSHALL"]);
        let info = self.url.as_str().into_connection_info().unwrap();
        let client =
            Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true))).unwrap();
        let connection = self.runtime.block_on(client.get_multiplexed_async_connection()).unwrap();
        let script = Script::new(COUNTER);
        let count = async |key: &String| {
            script.key(key).invoke_async::<()>(&mut connection.clone()).await.unwrap()
        };
        let cpu = [RefCell::default(), RefCell::default()];
        let [ours, theirs] = race([
            self.callers(callers, keys, &cpu[0], call),
            self.callers(callers, keys, &cpu[1], count),
        ]);
        let [our_cpu, their_cpu] = cpu.map(|nanos| median(nanos.into_inner()) / 1000.0);
        let (our_rate, their_rate) = (1e9 / ours, 1e9 / theirs);
        println!(
            "| {name} | {callers} | {our_rate:.0} | {our_cpu:.1} us | {their_rate:.0} | {their_cpu:.1} us | {:.2}x |",
            theirs / ours
        );
        [ours, theirs]
    }

    fn single(&self, limit: &str, callers: usize, (name, keys): (&str, &[String])) -> [f64; 2] {
        let limiter = self.limiter("single", limit);
        self.row(&format!("`{limit}`, {name}"), callers, keys, async |key| {
            let answer = limiter.check(key).await;
            assert!(answer.is_allowed() && answer.source() == Source::Redis);
        })
    }

    fn decisions(&self) {
        let columns = [
            "Call",
            "Callers",
            "A second",
            "Redis CPU",
            "INCR script, a second",
            "Its Redis CPU",
            "Ratio",
        ];
        self.table("Shared decisions from Rust", &columns);
        let (few, many) = if self.proxy.is_some() { (150, 4000) } else { (1500, 12_000) };
        let keys = calls(100_000, many);
        let uniform = ("100 k keys", &keys[..]);
        let [alone, script] = self.single("1000/h", 1, (uniform.0, &keys[..few]));
        let [one_limit, _] = self.single("1000/h", 32, uniform);
        self.single("1000/h", 512, uniform);
        self.single("1000000/d", 32, ("100 k keys, Zipf", &zipf_calls(100_000, many)));
        self.single("1000000000/h", 32, ("one key", &calls(1, many)));
        if self.proxy.is_none() {
            for algorithm in ["fixed-window", "sliding-counter", "sliding-log"] {
                self.single(&format!("{algorithm} 1000/h"), 32, uniform);
            }
        }
        let (fast, slow) =
            (self.limiter("fast", "1000/m"), self.limiter("slow", "sliding-counter 9000/h"));
        let ban = self
            .fleet
            .ban("ban", "20/m".parse().unwrap(), &[Duration::from_secs(60)])
            .build()
            .unwrap();
        let [several, _] = self.row("two limits and a ban, 100 k keys", 32, &keys, async |key| {
            let charges = [&fast, &slow].map(|limiter| Charge::new(limiter, key, 1).ban(&ban));
            assert!(self.fleet.check_all(&charges).await.refused().is_none());
        });
        let (latency, rate) = (alone / script, one_limit / several);
        println!(
            "\nOne caller waits {latency:.2}x as long as for the script (at most 1.5x: {}). \
            Two limits and a ban have {rate:.2}x the rate of one limit (at least 0.7x: {}).",
            verdict(latency <= 1.5),
            verdict(rate >= 0.7)
        );
    }

    /// Four nodes offer one key exactly its limit, all of which should pass, and then as much again.
    fn accuracy(&self) {
        self.table(
            "At the limit on 4 nodes, from Rust",
            &["Limit", "Over-admits", "Wrongly refuses", "Paid from leases"],
        );
        for (algorithm, amount) in
            ["gcra", "fixed-window"].into_iter().flat_map(|a| [(a, 1600), (a, 32_000)])
        {
            let limit = format!("{algorithm} {amount}/366d");
            let nodes = [(); 4].map(|()| Fleet::connect(patient(&self.url)).unwrap());
            let limiters = nodes
                .each_ref()
                .map(|node| node.limiter(&limit, limit.parse().unwrap()).build().unwrap());
            let offer = || {
                let calls = stream::iter(limiters.iter().cycle().take(amount));
                let answers = calls.map(|limiter| limiter.check("k")).buffer_unordered(32);
                let count =
                    async |passed, answer: Answer| passed + usize::from(answer.is_allowed());
                self.runtime.block_on(answers.fold(0, count))
            };
            let (first, second) = (offer(), offer());
            let leased: u64 = nodes.iter().map(|node| node.stats().leased).sum();
            let [over, refused, leased] =
                [(first + second).saturating_sub(amount), amount - first, leased as usize]
                    .map(|calls| 100.0 * calls as f64 / amount as f64);
            println!("| `{limit}` | {over:.1}% | {refused:.1}% | {leased:.0}% |");
        }
    }

    fn without_a_trip(&mut self) {
        table(
            "Shared limiters that answer at once",
            &["Call", "Shared", "Local only", "Ratio", "Target"],
        );
        let compare = |name: &str, shared: SharedLimiter, keys: u64, target: Option<f64>| {
            let (local, keys) = (Limiter::new(shared.limit()), calls(keys, 500_000));
            let [ours, alone] = race([
                turn(1, &keys, |key| shared.check(key).wait()),
                turn(1, &keys, |key| local.check(key)),
            ]);
            let target =
                target.map(|most| format!("at most {most}x: {}", verdict(ours <= most * alone)));
            println!(
                "| {name} | {ours:.0} ns | {alone:.0} ns | {:.2}x | {} |",
                ours / alone,
                target.unwrap_or_default()
            );
        };
        compare("a known denial", self.limiter("refused", "1/h"), 1, None);
        self.server.kill();
        compare("breaker open, 10000 keys", self.limiter("outage", "1000000/s"), 10_000, Some(2.0));
    }
}

fn recovery() {
    table("Finding Redis and each other", &["Measure", "Time", "Target"]);
    let row = |name: &str, reached: &dyn Fn() -> bool| {
        let began = Instant::now();
        eventually(name, reached);
        let seconds = began.elapsed().as_secs_f64();
        println!("| {name} | {seconds:.1} s | at most 5 s: {} |", verdict(seconds <= 5.0));
    };
    let mut server = Server::start();
    let nodes = [(); 8].map(|()| Fleet::connect(Options::new(&server.url()).unwrap()).unwrap());
    let all_up = || nodes.iter().all(|node| !node.stats().breaker_open);
    row("eight idle nodes count each other", &|| nodes.iter().all(|node| node.stats().nodes == 8));
    server.kill();
    std::thread::sleep(LONG_OUTAGE);
    server.restart();
    row("all use a restarted Redis", &all_up);
    server.freeze();
    std::thread::sleep(LONG_OUTAGE);
    server.thaw();
    row("all use a thawed Redis", &all_up);
}

fn main() {
    for (network, is_delayed) in [("loopback", false), ("delayed", true)] {
        if wanted(&format!("redis-decisions-{network}")) {
            Bench::new(is_delayed).decisions();
        }
        if wanted(&format!("redis-accuracy-{network}")) {
            Bench::new(is_delayed).accuracy();
        }
    }
    if wanted("redis-at-once") {
        Bench::new(false).without_a_trip();
    }
    if wanted("redis-recovery") {
        recovery();
    }
}
