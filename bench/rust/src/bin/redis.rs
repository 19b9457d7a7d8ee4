//! Shared limits from Rust, beside the least that a limiter can ask of Redis: a script that counts and expires.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use floodweir::Limiter;
use floodweir_bench::{Turn, calls, median, race, table, turn, verdict, wanted};
use floodweir_redis::testing::{Server, eventually};
use floodweir_redis::{Charge, Fleet, Options, SharedLimiter, Source};
use futures_util::{StreamExt, stream};
use redis::io::tcp::TcpSettings;
use redis::{Client, IntoConnectionInfo, Script};
use tokio::runtime::{Builder, Runtime};

const COUNTER: &str = "local count = redis.call('INCR', KEYS[1]) \
    if count == 1 then redis.call('EXPIRE', KEYS[1], 60) end return count";

/// Enough for probes to be as far apart as they get.
const LONG_OUTAGE: Duration = Duration::from_secs(5);

struct Bench {
    server: Server,
    fleet: Fleet,
    runtime: Runtime,
}

impl Bench {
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

    fn row(&self, name: &str, callers: usize, keys: u64, call: impl AsyncFn(&String)) {
        self.server.command(&["FLUSHALL"]);
        let keys = calls(keys, if callers == 1 { 1500 } else { 12_000 });
        let info = self.server.url().into_connection_info().unwrap();
        let client =
            Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true))).unwrap();
        let connection = self.runtime.block_on(client.get_multiplexed_async_connection()).unwrap();
        let script = Script::new(COUNTER);
        let count = async |key: &String| {
            script.key(key).invoke_async::<()>(&mut connection.clone()).await.unwrap()
        };
        let cpu = [RefCell::default(), RefCell::default()];
        let [ours, theirs] = race([
            self.callers(callers, &keys, &cpu[0], call),
            self.callers(callers, &keys, &cpu[1], count),
        ]);
        let [our_cpu, their_cpu] = cpu.map(|nanos| median(nanos.into_inner()) / 1000.0);
        let (our_rate, their_rate) = (1e9 / ours, 1e9 / theirs);
        println!(
            "| {name} | {callers} | {our_rate:.0} | {our_cpu:.1} us | {their_rate:.0} | {their_cpu:.1} us | {:.2}x |",
            theirs / ours
        );
    }

    fn single(&self, limit: &str, callers: usize, keys: u64) {
        let limiter = self.limiter("single", limit);
        self.row(&format!("`{limit}`, {keys} keys"), callers, keys, async |key| {
            let answer = limiter.check(key).await;
            assert!(answer.is_allowed() && answer.source() == Source::Redis);
        });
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
        table("Shared decisions from Rust", &columns);
        for callers in [1, 32, 512] {
            self.single("1000/h", callers, 100_000);
        }
        self.single("1000000000/h", 32, 1);
        for algorithm in ["fixed-window", "sliding-counter", "sliding-log"] {
            self.single(&format!("{algorithm} 1000/h"), 32, 100_000);
        }
        let (fast, slow) =
            (self.limiter("fast", "1000/m"), self.limiter("slow", "sliding-counter 9000/h"));
        let ban = self
            .fleet
            .ban("ban", "20/m".parse().unwrap(), &[Duration::from_secs(60)])
            .build()
            .unwrap();
        self.row("two limits and a ban, 100000 keys", 32, 100_000, async |key| {
            let charges = [&fast, &slow].map(|limiter| Charge::new(limiter, key, 1).ban(&ban));
            assert!(self.fleet.check_all(&charges).await.refused().is_none());
        });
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
    let server = Server::start();
    let fleet = Fleet::connect(server.options()).unwrap();
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let mut bench = Bench { server, fleet, runtime };
    if wanted("redis-decisions") {
        bench.decisions();
    }
    if wanted("redis-at-once") {
        bench.without_a_trip();
    }
    if wanted("redis-recovery") {
        recovery();
    }
}
