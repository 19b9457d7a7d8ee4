//! A Cluster, and a primary with a replica and a Sentinel.

use floodweir_redis::Options;
use floodweir_redis::testing::{Server, eventually, free_port, patient};

/// Its nodes never give each other up, so the rest keeps serving when one is down.
pub struct Cluster(pub Vec<Server>);

impl Cluster {
    /// Three primaries.
    pub fn start() -> Self {
        Self::with_shards(&[("0", "5000"), ("5001", "11000"), ("11001", "16383")], String::new)
    }

    pub fn of_one_shard() -> Self {
        Self::with_shards(&[("0", "16383")], String::new)
    }

    /// A primary for each range of slots, each with more lines of configuration.
    pub fn with_shards(ranges: &[(&str, &str)], mut more: impl FnMut() -> String) -> Self {
        let mut cluster = Self(Vec::new());
        for (first, last) in ranges {
            let node = cluster.add(&more());
            assert_eq!(node.command(&["CLUSTER", "ADDSLOTSRANGE", first, last]), "OK");
        }
        cluster.settle();
        cluster
    }

    pub fn add(&mut self, more: &str) -> &Server {
        let bus = free_port().to_string();
        let configuration = format!(
            "cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout 120000\n\
             cluster-allow-replica-migration no\nrepl-diskless-sync-delay 0\n{more}"
        );
        let server = Server::start_program("redis-server", &configuration, &[]);
        for known in &self.0 {
            let port = server.port().to_string();
            assert_eq!(known.command(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]), "OK");
        }
        self.0.push(server);
        self.0.last().unwrap()
    }

    pub fn add_replica(&mut self, of: usize) {
        let primary = self.id(of);
        let replica = self.add("");
        eventually("the replica follows", || {
            replica.command(&["CLUSTER", "REPLICATE", &primary]) == "OK"
        });
        eventually("it has synced", || replica.command(&["INFO"]).contains("link_status:up"));
        self.settle();
    }

    pub fn settle(&self) {
        eventually("the cluster forms", || {
            self.0.iter().all(|node| {
                let nodes = node.command(&["CLUSTER", "NODES"]);
                node.command(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
                    && nodes.lines().count() == self.0.len()
                    && !nodes.contains("handshake")
            })
        });
    }

    /// The first node in the URL is down.
    pub fn options(&self) -> Options {
        let (down, up) = (free_port(), self.0[0].port());
        patient(&format!("redis+cluster://127.0.0.1:{down},127.0.0.1:{up}"))
    }

    pub fn keys_of(&self, node: usize) -> Vec<String> {
        self.0[node].command(&["KEYS", "*:api:v"]).lines().map(String::from).collect()
    }

    pub fn id(&self, node: usize) -> String {
        self.0[node].command(&["CLUSTER", "MYID"])
    }

    /// Starts to move the slot of a key.
    pub fn start_moving(&self, key: &str, from: usize, to: usize) -> Migration<'_> {
        let (source, target) = (&self.0[from], &self.0[to]);
        let slot = source.command(&["CLUSTER", "KEYSLOT", key]);
        for (node, state, other) in [(target, "IMPORTING", from), (source, "MIGRATING", to)] {
            assert_eq!(node.command(&["CLUSTER", "SETSLOT", &slot, state, &self.id(other)]), "OK");
        }
        Migration { source, target, slot }
    }
}

pub struct Migration<'a> {
    source: &'a Server,
    target: &'a Server,
    slot: String,
}

impl Migration<'_> {
    pub fn move_keys(&self) {
        let port = self.target.port().to_string();
        for key in self.source.command(&["CLUSTER", "GETKEYSINSLOT", &self.slot, "99"]).lines() {
            self.source.command(&["MIGRATE", "127.0.0.1", &port, key, "0", "30000"]);
        }
    }

    pub fn finish(self) {
        self.move_keys();
        let owner = self.target.command(&["CLUSTER", "MYID"]);
        for node in [self.target, self.source] {
            assert_eq!(node.command(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &owner]), "OK");
        }
    }
}

pub struct Sentinels {
    pub primary: Server,
    pub replica: Server,
    pub sentinel: Server,
}

impl Sentinels {
    /// The Sentinel's quorum is out of reach, so it fails over only when told to.
    pub fn start() -> Self {
        let primary = Server::start_with(&["--repl-diskless-sync-delay", "0"]);
        let port = primary.port().to_string();
        let replica = Server::start_with(&["--replicaof", "127.0.0.1", &port]);
        eventually("the replica follows", || {
            replica.command(&["INFO"]).contains("master_link_status:up")
        });
        let configuration = format!("sentinel monitor limits 127.0.0.1 {port} 2");
        let sentinel = Server::start_program(
            "redis-server",
            &configuration,
            // Redis 7.0 takes whatever follows `--sentinel` for its value.
            &["--requirepass", "watch", "--sentinel"],
        );
        eventually("Sentinel knows it", || {
            sentinel.command(&["SENTINEL", "REPLICAS", "limits"]).contains("status\nok")
        });
        Self { primary, replica, sentinel }
    }

    /// The first Sentinel in the URL is down.
    pub fn options(&self) -> Options {
        let url = format!(
            "redis+sentinel://127.0.0.1:{},127.0.0.1:{}/limits",
            free_port(),
            self.sentinel.port()
        );
        patient(&url).with("sentinel-password", "watch").unwrap()
    }

    pub fn replicate(&self) {
        self.primary.command(&["SET", "replicated", "yes"]);
        eventually("the replica has caught up", || {
            self.replica.command(&["GET", "replicated"]) == "yes"
        });
    }

    pub fn fail_over(&self) {
        eventually("the failover starts", || {
            self.sentinel.command(&["SENTINEL", "FAILOVER", "limits"]) == "OK"
        });
    }
}
