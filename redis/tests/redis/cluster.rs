//! Redis Cluster.

use floodweir_redis::testing::{Server, eventually, free_port, patient};
use floodweir_redis::{Charge, Options, Source};

use crate::common::*;
use crate::topologies::exercise;

struct Cluster(Vec<Server>);

impl Cluster {
    /// Three primaries. They never give each other up, so the rest keeps serving when one is down.
    fn start() -> Self {
        let mut cluster = Self(Vec::new());
        for (first, last) in [("0", "5000"), ("5001", "11000"), ("11001", "16383")] {
            assert_eq!(cluster.add().command(&["CLUSTER", "ADDSLOTSRANGE", first, last]), "OK");
        }
        cluster.settle();
        cluster
    }

    fn add(&mut self) -> &Server {
        let bus = free_port().to_string();
        let configuration = format!(
            "cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout 120000\nrepl-diskless-sync-delay 0"
        );
        let server = Server::start_program("redis-server", &configuration, &[]);
        for known in &self.0 {
            assert_eq!(
                known.command(&["CLUSTER", "MEET", "127.0.0.1", &server.port().to_string(), &bus]),
                "OK"
            );
        }
        self.0.push(server);
        self.0.last().unwrap()
    }

    fn settle(&self) {
        eventually("the cluster forms", || {
            self.0
                .iter()
                .all(|node| node.command(&["CLUSTER", "INFO"]).contains("cluster_state:ok"))
        });
    }

    fn options(&self) -> Options {
        patient(&format!(
            "redis+cluster://127.0.0.1:{},127.0.0.1:{}",
            free_port(),
            self.0[0].port()
        ))
    }

    fn keys_of(&self, node: usize) -> Vec<String> {
        self.0[node].command(&["KEYS", "*:l:api"]).lines().map(String::from).collect()
    }

    fn id(&self, node: usize) -> String {
        self.0[node].command(&["CLUSTER", "MYID"])
    }
}

#[test]
fn a_cluster_spreads_keys_limits_every_user_and_gives_back_across_slots() {
    let cluster = Cluster::start();
    exercise(cluster.options());
    exercise(cluster.0[1].options());

    let fleet = connect(cluster.options());
    let other = connect(cluster.0[2].options());
    eventually("the nodes meet", || [&fleet, &other].iter().all(|node| node.stats().nodes == 2));
    let (global, each) =
        (limiter(&fleet, "{global}", "1000/366d"), limiter(&fleet, "api", "2/366d"));
    let users = ["u", "}u", "{}"]
        .map(String::from)
        .into_iter()
        .chain((0..57).map(|user| format!("{{same}}{user}")));
    for user in users {
        let charges = [Charge::new(&global, "", 1), Charge::new(&each, &user, 1)];
        let verdicts = [(); 4].map(|()| fleet.check_all(&charges).wait());
        assert_eq!(
            verdicts.each_ref().map(|verdict| verdict.refused()),
            [None, None, Some(1), Some(1)],
            "{user}"
        );
        assert_eq!(verdicts[2].answers()[0].receipt().cost(), 0);
    }
    assert_eq!((remaining(&global, ""), fleet.stats().degraded), (1000 - 2 * 60, 0));
    assert!((0..3).all(|node| cluster.keys_of(node).len() > 10));
}

#[test]
fn a_cluster_s_slot_moves_with_no_call_lost_or_charged_twice() {
    let cluster = Cluster::start();
    let fleet = connect(cluster.options());
    let limiter = limiter(&fleet, "api", "10/d");
    assert_eq!(passes_at_once([&limiter], "k", 2), 2);
    let from = (0..3).find(|node| !cluster.keys_of(*node).is_empty()).unwrap();
    let (to, key) = ((from + 1) % 3, &cluster.keys_of(from)[0]);
    let (source, target) = (&cluster.0[from], &cluster.0[to]);
    let slot = source.command(&["CLUSTER", "KEYSLOT", key]);
    assert_eq!(
        target.command(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &cluster.id(from)]),
        "OK"
    );
    assert_eq!(source.command(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &cluster.id(to)]), "OK");
    assert_eq!(
        source.command(&["MIGRATE", "127.0.0.1", &target.port().to_string(), key, "0", "30000"]),
        "OK"
    );
    assert_eq!(passes_at_once([&limiter], "k", 2), 2);
    for node in [target, source] {
        assert_eq!(node.command(&["CLUSTER", "SETSLOT", &slot, "NODE", &cluster.id(to)]), "OK");
    }
    assert_eq!(passes_at_once([&limiter], "k", 9), 6);
}

#[test]
fn a_cluster_s_dead_primary_degrades_only_its_keys_until_its_replica_takes_over() {
    let mut cluster = Cluster::start();
    let primary = cluster.id(0);
    let replica = cluster.add();
    eventually("the replica follows", || {
        replica.command(&["CLUSTER", "REPLICATE", &primary]) == "OK"
    });
    cluster.settle();
    let fleet = connect(cluster.options());
    let limiter = limiter(&fleet, "api", "3/d");
    let keys: Vec<String> = (0..30).map(|key| key.to_string()).collect();
    let charges: Vec<_> = keys.iter().map(|key| Charge::new(&limiter, key, 1)).collect();
    assert_eq!(fleet.check_all(&charges).wait().refused(), None);
    let lost = cluster.keys_of(0).len();
    eventually("the replica has caught up", || cluster.keys_of(3).len() == lost);

    cluster.0[0].kill();
    let verdict = fleet.check_all(&charges).wait();
    assert_eq!(
        verdict.answers().iter().filter(|answer| answer.source() == Source::Local).count(),
        lost
    );
    assert!(
        verdict
            .answers()
            .iter()
            .all(|answer| answer.is_allowed() && answer.decision().remaining() == 1)
    );
    assert!(outage(&fleet).contains(&cluster.0[0].port().to_string()));

    assert_eq!(cluster.0[3].command(&["CLUSTER", "FAILOVER", "TAKEOVER"]), "OK");
    assert!(fleet.wait_connected(seconds(60)));
    eventually("Redis decides every key", || {
        fleet
            .peek_all(&charges)
            .wait()
            .answers()
            .iter()
            .all(|answer| answer.source() == Source::Redis)
    });
    assert_eq!(keys.iter().filter(|key| remaining(&limiter, key) == 2).count(), lost);
}

#[test]
fn one_address_that_has_slots_and_does_not_say_so_still_decides() {
    let mut cluster = Cluster(Vec::new());
    assert_eq!(cluster.add().command(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]), "OK");
    cluster.settle();
    cluster.0[0].command(&["ACL", "SETUSER", "app", "on", "nopass", "~*", "+@all", "-cluster"]);
    let fleet = connect(cluster.0[0].options().with("username", "app").unwrap());
    assert!(cluster.0[0].command(&["CLIENT", "LIST"]).contains("user=app"));
    let limiter = limiter(&fleet, "api", "1/d");
    let charges = ["a", "b", "c"].map(|key| Charge::new(&limiter, key, 1));
    assert_eq!(
        [(); 2].map(|()| fleet.check_all(&charges).wait().refused().is_some()),
        [false, true]
    );
    assert_eq!((fleet.stats().degraded, cluster.keys_of(0).len()), (0, 3));
}
