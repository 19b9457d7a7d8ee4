//! TLS: whom a node trusts, under which name, and what it says when it does not.

use std::fs;
use std::process::Command;

use floodweir_redis::testing::{Server, free_port, patient};
use floodweir_redis::{Fleet, Options};

use crate::common::*;
use crate::servers::Cluster;
use crate::topologies::exercise;

/// A private authority, `ca`, and a `client` certificate, in the folder of a server without TLS.
struct Authority(Server);

impl Authority {
    fn new() -> Self {
        let authority = Self(Server::start());
        authority.self_sign("ca");
        authority.issue("client", "DNS:client");
        authority
    }

    fn openssl(&self, words: &str) {
        let mut command = Command::new("openssl");
        let output = command.args(words.split(' ')).current_dir(self.0.folder()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn request(&self, name: &str, more: &str) {
        self.openssl(&format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {more}"
        ));
    }

    fn self_sign(&self, name: &str) {
        self.request(name, "-addext subjectAltName=DNS:localhost");
    }

    fn issue(&self, name: &str, hosts: &str) {
        let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
        self.request(name, &format!("{signed} -addext subjectAltName={hosts}"));
    }

    fn file(&self, name: &str) -> String {
        self.0.folder().join(name).display().to_string()
    }

    /// Lines that have a server show this certificate on this port.
    fn serving(&self, name: &str, port: u16) -> String {
        let [ca, name] = ["ca.pem", name].map(|name| self.file(name));
        format!(
            "tls-port {port}\ntls-ca-cert-file {ca}\ntls-cert-file {name}.pem\ntls-key-file {name}.key\n"
        )
    }

    /// A server that shows this certificate, and its port for TLS.
    fn server(&self, name: &str) -> (Server, u16) {
        let port = free_port();
        (Server::start_program("redis-server", &self.serving(name, port), &[]), port)
    }

    fn options(&self, url: &str) -> Options {
        self.options_with(url, ["ca.pem", "client.pem", "client.key"])
    }

    fn options_with(&self, url: &str, files: [&str; 3]) -> Options {
        let settings = ["tls-ca-file", "tls-cert-file", "tls-key-file"].into_iter().zip(files);
        settings.filter(|(_, file)| !file.is_empty()).fold(patient(url), |options, (name, file)| {
            options.with(name, &self.file(file)).unwrap()
        })
    }
}

#[test]
fn a_private_authority_and_a_client_certificate_come_from_files_or_text() {
    let authority = Authority::new();
    authority.issue("node", "IP:127.0.0.1");
    let (_server, port) = authority.server("node");
    let url = format!("rediss://127.0.0.1:{port}");
    exercise(authority.options(&url));

    let text = |name| fs::read_to_string(authority.file(name)).unwrap();
    let from_notepad = format!("\u{feff}{}", text("ca.pem").replace('\n', "\r\n"));
    fs::write(authority.file("saved.pem"), from_notepad).unwrap();
    exercise(authority.options_with(&url, ["saved.pem", "client.pem", "client.key"]));

    let mut options = patient(&url);
    for (name, file) in
        [("tls-ca", "ca.pem"), ("tls-cert", "client.pem"), ("tls-key", "client.key")]
    {
        options.set(name, &text(file)).unwrap();
    }
    exercise(options);
}

#[test]
fn files_that_cannot_be_used_are_refused_at_start() {
    let authority = Authority::new();
    for (scheme, files, cause) in [
        ("rediss", ["ca.key", "", ""], "tls-ca-file holds no PEM certificate"),
        ("rediss", ["absent", "", ""], "cannot read tls-ca-file"),
        ("rediss", ["ca.pem", "client.pem", ""], "both tls-cert-file and tls-key-file"),
        ("rediss", ["ca.pem", "client.pem", "client.pem"], "tls-key-file holds no PEM private key"),
        ("rediss", ["ca.pem", "client.pem", "ca.key"], "is not the key of"),
        ("redis", ["ca.pem", "", ""], "start it with rediss"),
    ] {
        let url = format!("{scheme}://127.0.0.1:{}", authority.0.port());
        let error = Fleet::connect(authority.options_with(&url, files)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_cluster_that_announces_addresses_is_verified_against_the_name_in_the_url() {
    let authority = Authority::new();
    authority.issue("node", "DNS:localhost");
    let mut port = 0;
    let _cluster = Cluster::with_shards(&[("0", "16383")], || {
        port = free_port();
        authority.serving("node", port) + "tls-cluster yes\ncluster-announce-ip 127.0.0.1"
    });
    exercise(authority.options(&format!("rediss+cluster://localhost:{port}")));
}

#[test]
fn sentinel_s_primary_is_verified_against_the_name_in_the_url_its_address_or_a_given_name() {
    let authority = Authority::new();
    authority.issue("sentinel", "DNS:localhost");
    for (hosts, name) in [("DNS:localhost", ""), ("IP:127.0.0.1", ""), ("DNS:db.test", "db.test")] {
        authority.issue("node", hosts);
        let ((_primary, primary), port) = (authority.server("node"), free_port());
        let configuration = authority.serving("sentinel", port)
            + &format!("tls-replication yes\nsentinel monitor limits 127.0.0.1 {primary} 2");
        let _sentinel = Server::start_program("redis-server", &configuration, &["--sentinel"]);
        let options = authority.options(&format!("rediss+sentinel://localhost:{port}/limits"));
        if name.is_empty() {
            exercise(options);
        } else {
            let cause = outage(&Fleet::connect(options.clone()).unwrap());
            assert!(cause.contains("is for db.test, not for 127.0.0.1 or localhost"), "{cause}");
            exercise(options.with("tls-server-name", name).unwrap());
        }
    }
}

#[test]
fn a_failed_handshake_is_explained() {
    let authority = Authority::new();
    authority.self_sign("stranger");
    authority.issue("node", "DNS:localhost");
    authority.issue("other", "DNS:other.test");
    authority.issue("old", "DNS:localhost");
    fs::write(authority.file("old.ext"), "subjectAltName=DNS:localhost").unwrap();
    authority.openssl("req -new -key old.key -subj /CN=old -out old.csr");
    authority.openssl(
        "x509 -req -in old.csr -CA ca.pem -CAkey ca.key -days 0 -extfile old.ext -out old.pem",
    );
    std::thread::sleep(millis(1100));
    let usual = ["ca.pem", "client.pem", "client.key"];
    for (shown, scheme, files, explanation) in [
        ("other", "rediss", usual, "is for other.test, not for localhost"),
        ("old", "rediss", usual, "has expired"),
        ("node", "rediss", ["stranger.pem", "", ""], "not signed by a trusted authority"),
        ("stranger", "rediss", ["stranger.pem", "", ""], "is an authority's own"),
        ("node", "rediss", ["ca.pem", "", ""], "client certificate"),
        ("node", "rediss", ["ca.pem", "stranger.pem", "stranger.key"], "client certificate"),
        ("node", "redis", ["", "", ""], "start the URL with rediss"),
    ] {
        let (_server, port) = authority.server(shown);
        let options = authority.options_with(&format!("{scheme}://localhost:{port}"), files);
        let cause = outage(&Fleet::connect(options).unwrap());
        assert!(cause.contains(explanation), "{shown} {files:?}: {cause}");
    }
    let plain = authority.options(&format!("rediss://localhost:{}", authority.0.port()));
    let cause = outage(&Fleet::connect(plain.clone().with("timeout", "2s").unwrap()).unwrap());
    assert!(cause.contains("may not use TLS"), "{cause}");

    // A call gives up before the handshake does, and only its cause is logged.
    let hasty = plain.with("timeout", "240ms").unwrap().with("startup-wait", "0s").unwrap();
    let fleet = Fleet::connect(hasty).unwrap();
    let _ = fleet.limiter("l", "1/s".parse().unwrap()).build().unwrap().check("k").wait();
    let cause = outage(&fleet);
    assert!(cause.contains("may not use TLS"), "{cause}");
}
