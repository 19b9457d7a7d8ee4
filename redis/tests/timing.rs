//! What default settings promise on a slow network, in real time. They need an idle machine, so `make soak` runs them.

#![cfg(unix)]

#[allow(dead_code, reason = "only its Cluster is used")]
#[path = "redis/servers.rs"]
mod servers;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use floodweir_redis::testing::{Proxy, Server, eventually};
use floodweir_redis::{Charge, Fleet, Options, SharedLimiter, Source};

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn network() -> (Server, Proxy, Options) {
    let server = Server::start_with(&["--requirepass", "secret"]);
    let proxy = Proxy::start(&server);
    let options = Options::new(&proxy.url()).unwrap().with("password", "secret").unwrap();
    (server, proxy, options)
}

fn node(options: &Options) -> (Fleet, SharedLimiter) {
    let fleet = Fleet::connect(options.clone()).unwrap();
    let limit = "sliding-counter 1000000000/366d".parse().unwrap();
    let limiter = fleet.limiter("api", limit).build().unwrap();
    (fleet, limiter)
}

/// Has eight callers call for two seconds, each with a new key every time.
fn load(limiter: &SharedLimiter) {
    let end = Instant::now() + ms(2000);
    thread::scope(|scope| {
        for caller in 0..8 {
            scope.spawn(move || {
                for call in (0..).take_while(|_| Instant::now() < end) {
                    let _ = limiter.check(format!("{caller}:{call}")).wait();
                }
            });
        }
    });
}

fn assert_undisturbed(fleet: &Fleet) {
    let stats = fleet.stats();
    assert!(stats.calls > 0 && (stats.degraded, stats.outages) == (0, 0), "{stats:?}");
}

#[test]
#[ignore = "needs an idle machine"]
fn a_redis_that_answers_within_100_ms_decides_every_call_from_a_cold_start() {
    let faults: [fn(&Proxy); 4] = [
        |proxy| proxy.set_delay(ms(15)),
        |proxy| proxy.set_delay(ms(100)),
        |proxy| {
            proxy.set_delay(ms(20));
            proxy.set_jitter(ms(60));
        },
        |proxy| proxy.set_late_replies(0.001, ms(50)),
    ];
    for (fault, startup_wait) in faults.into_iter().flat_map(|fault| [(fault, "1s"), (fault, "0s")])
    {
        let (_server, proxy, options) = network();
        fault(&proxy);
        let (fleet, limiter) = node(&options.with("startup-wait", startup_wait).unwrap());
        load(&limiter);
        assert_undisturbed(&fleet);
    }
}

#[test]
#[ignore = "needs an idle machine"]
fn four_nodes_hold_a_quota_on_a_slow_network_even_with_short_timeouts() {
    let limits =
        ["1000/30d", "fixed-window 1000/30d", "sliding-counter 1000/30d", "sliding-log 1000/30d"];
    for (timeout, most) in [("240ms", 1000), ("20ms", 1100), ("5ms", 1100)] {
        for limit in limits {
            let (_server, proxy, options) = network();
            proxy.set_delay(ms(15));
            let options = options.with("timeout", timeout).unwrap();
            let fleets = [(); 4].map(|()| Fleet::connect(options.clone()).unwrap());
            let (admitted, end) = (AtomicU64::new(0), Instant::now() + ms(3000));
            thread::scope(|scope| {
                for fleet in &fleets {
                    let limiter = fleet.limiter("api", limit.parse().unwrap()).build().unwrap();
                    for limiter in vec![limiter; 8] {
                        let admitted = &admitted;
                        scope.spawn(move || {
                            while Instant::now() < end {
                                admitted.fetch_add(
                                    limiter.check("k").wait().is_allowed().into(),
                                    Relaxed,
                                );
                                thread::sleep(ms(1));
                            }
                        });
                    }
                }
            });
            let admitted = admitted.into_inner();
            println!("{limit}, timeout {timeout}: {admitted}");
            assert!((900..=most).contains(&admitted), "{limit}, timeout {timeout}: {admitted}");
            if timeout == "240ms" {
                assert_eq!(admitted, 1000, "{limit}");
                fleets.iter().for_each(assert_undisturbed);
            }
        }
    }
}

#[test]
#[ignore = "needs an idle machine"]
fn sixteen_spinning_threads_degrade_nothing() {
    let (_server, proxy, options) = network();
    proxy.set_delay(ms(15));
    let ((fleet, limiter), done) = (node(&options), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        load(&limiter);
        done.store(true, Relaxed);
    });
    assert_undisturbed(&fleet);
}

#[test]
#[ignore = "needs an idle machine"]
fn a_forked_worker_s_first_call_takes_one_round_trip() {
    let (_server, proxy, options) = network();
    proxy.set_delay(ms(150));
    let (_fleet, limiter) = node(&options);
    // SAFETY: the child uses only the fleet, which is made to survive a fork, and ends without unwinding.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::_exit((limiter.check("k").wait().source() != Source::Redis).into());
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
}

#[test]
#[ignore = "needs an idle machine"]
fn a_short_pause_is_no_outage_whatever_the_timeout() {
    for timeout in ["5ms", "20ms", "240ms"] {
        let (_server, proxy, options) = network();
        let (fleet, limiter) = node(&options.with("timeout", timeout).unwrap());
        thread::scope(|scope| {
            scope.spawn(|| load(&limiter));
            for pause in [30, 150] {
                thread::sleep(ms(300));
                proxy.pause_for(ms(pause));
            }
        });
        assert_eq!((fleet.stats().outages, proxy.connections()), (0, 1), "{timeout}");
    }
}

#[test]
#[ignore = "needs an idle machine"]
fn a_frozen_redis_holds_the_first_call_for_250_ms_and_later_ones_not_at_all() {
    let (server, proxy, options) = network();
    let (fleet, limiter) = node(&options);
    server.freeze();
    let (_, cold) = node(&options.with("startup-wait", "0s").unwrap());
    for limiter in [&limiter, &cold] {
        let started = Instant::now();
        assert_eq!(limiter.check("k").wait().source(), Source::Local);
        assert!(started.elapsed() <= ms(250), "{:?}", started.elapsed());
        assert!(limiter.check("k").is_ready());
    }
    server.thaw();
    assert!(fleet.wait_connected(ms(1000)), "the kept connection needs only the nodes' catch-up");

    proxy.black_hole();
    let _ = limiter.check("k").wait();
    thread::sleep(ms(3000));
    proxy.heal();
    assert!(fleet.wait_connected(ms(5000)));
}

#[test]
#[ignore = "needs an idle machine"]
fn a_reshard_and_a_planned_failover_under_load_degrade_nothing() {
    let mut cluster = servers::Cluster::start();
    cluster.add_replica(1);
    // With no leases, every call goes to Redis.
    let (fleet, limiter) =
        node(&Options::new(&cluster.0[0].url()).unwrap().with("lease", "off").unwrap());
    // Its keys do not exist, so calls are put off while their slot moves.
    let ban = fleet.ban("api", "5/m".parse().unwrap(), &[ms(60_000)]).build().unwrap();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for key in (0..60).cycle().take_while(|_| !done.load(Relaxed)) {
                    let _ = fleet
                        .check_all(&[Charge::new(&limiter, &key.to_string(), 1).ban(&ban)])
                        .wait();
                }
            });
        }
        let maintenance = scope.spawn(|| {
            thread::sleep(ms(500));
            cluster.keys_of(0).iter().for_each(|key| cluster.start_moving(key, 0, 2).finish());
            assert_eq!(cluster.0[3].command(&["CLUSTER", "FAILOVER"]), "OK");
            eventually("it takes over", || cluster.0[3].command(&["ROLE"]).starts_with("master"));
            thread::sleep(ms(1500));
        });
        let outcome = maintenance.join();
        done.store(true, Relaxed);
        outcome.unwrap();
    });
    assert_undisturbed(&fleet);
    let used =
        |key: u32| 1_000_000_000 - limiter.peek(key.to_string(), 0).wait().decision().remaining();
    let calls = fleet.stats().calls;
    assert_eq!((0..60).map(used).sum::<u64>(), calls);
}
