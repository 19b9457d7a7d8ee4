//! Sentinel, Unix sockets, passwords, ACLs and Valkey.

use floodweir_redis::testing::{Server, eventually, patient};
use floodweir_redis::{Charge, Fleet, Options};

use crate::common::*;
use crate::servers::Sentinels;

/// Every algorithm, a refund, a reset and a ban, all decided by Redis.
pub fn exercise(options: Options) {
    let fleet = connect(options);
    for algorithm in ALGORITHMS {
        let limiter = limiter(&fleet, algorithm, &spell(algorithm, 3, "366d"));
        assert!(limiter.refund(limiter.check_cost("k", 2).wait().receipt()).wait());
        assert_eq!(passes_at_once([&limiter], "k", 5), 3);
        let ban = fleet
            .ban(algorithm, "sliding-log 1/h".parse().unwrap(), &[seconds(3600)])
            .build()
            .unwrap();
        let banned = [(); 2].map(|()| {
            fleet.check_all(&[Charge::new(&limiter, "k", 1).ban(&ban)]).wait().answers()[0]
                .is_banned()
        });
        assert_eq!(banned, [false, true]);
        assert!(limiter.reset("k").wait() && ban.reset("k").wait());
        assert_eq!(remaining(&limiter, "k"), 3);
    }
    assert_eq!((fleet.stats().degraded, fleet.stats().errors), (0, 0));
}

#[test]
fn valkey() {
    exercise(Server::start_program("valkey-server", "", &[]).options());
}

#[test]
fn a_unix_socket_and_a_database() {
    let server = Server::start_with(&["--unixsocket", "redis.sock"]);
    let socket = server.folder().join("redis.sock");
    exercise(patient(&format!("unix://{}?db=3", socket.display())));
    let keyspace = server.command(&["INFO", "keyspace"]);
    assert!(keyspace.contains("db3:") && !keyspace.contains("db0:"), "{keyspace}");
}

#[test]
fn a_password_works_and_a_wrong_one_is_reported_without_being_shown() {
    let server = Server::start_with(&["--requirepass", "p@ss/word"]);
    exercise(patient(&format!("redis://:p%40ss%2Fword@127.0.0.1:{}", server.port())));
    exercise(server.options().with("password", "p@ss/word").unwrap());

    let without_auth = Server::start_with(&["--rename-command", "AUTH", ""]);
    for server in [server, without_auth] {
        let (fleet, events) = watched(server.options().with("password", "hunter2").unwrap());
        let shown = format!("{fleet:?} {:?} {}", fleet.stats(), events()[0]);
        assert!(
            ["WRONGPASS", "AUTH"].iter().any(|cause| shown.contains(cause))
                && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}

#[test]
fn the_acl_of_the_manual_is_enough_and_a_narrower_one_is_reported() {
    let server = Server::start();
    let manual = include_str!("../manual/redis.md");
    let acl: Vec<&str> =
        manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap().split(' ').collect();
    assert_eq!(server.command(&acl), "OK");
    let options = patient(&format!("redis://floodweir:PASSWORD@127.0.0.1:{}/1", server.port()));
    exercise(options.clone());
    assert_eq!(server.command(&["ACL", "LOG"]), "");

    server.command(&["ACL", "SETUSER", "floodweir", "-set"]);
    let cause = outage(&Fleet::connect(options).unwrap());
    assert!(cause.contains("can't run this command") || cause.contains("permission"), "{cause}");
}

#[test]
fn a_failover_with_sockets_open_ends_on_the_new_primary() {
    let servers = Sentinels::start();
    exercise(servers.options());
    let fleet = connect(servers.options());
    let limiter = limiter(&fleet, "api", "5/d");
    assert_eq!(passes(&limiter, "k", 2), 2);
    servers.replicate();
    servers.fail_over();
    eventually("the replica decides", || {
        let _ = limiter.peek("k", 0).wait();
        servers.replica.command(&["INFO", "commandstats"]).contains("cmdstat_evalsha")
    });
    until_redis_decides(&limiter);
    assert_eq!(passes_at_once([&limiter], "k", 9), 3);
}

#[test]
fn a_master_that_sentinel_does_not_know_is_reported() {
    let sentinel = Server::start_with(&["--sentinel"]);
    let fleet =
        Fleet::connect(patient(&format!("redis+sentinel://127.0.0.1:{}/typo", sentinel.port())))
            .unwrap();
    assert!(outage(&fleet).contains("no master named \"typo\""));
}
