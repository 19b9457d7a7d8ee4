//! Runs the example, and calls it over loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use ureq::Agent;
use ureq::http::Response;

struct Server {
    process: Child,
    url: String,
    agent: Agent,
}

impl Server {
    fn start() -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_floodweir-example-axum"));
        let mut process = command
            .arg("127.0.0.1:0")
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let agent = Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        Self { process, url, agent }
    }

    fn complete(&self, key: &str, words: usize) -> Response<String> {
        let request = self.agent.post(format!("{}/v1/complete", self.url)).header("X-Api-Key", key);
        request.send("word ".repeat(words)).unwrap().map(|mut body| body.read_to_string().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn a_tenants_keys_share_its_requests() {
    let server = Server::start();
    for (key, left) in ["acme-key", "acme-second-key"].iter().cycle().zip(["4", "3", "2", "1", "0"])
    {
        let response = server.complete(key, 1);
        assert_eq!(response.body(), "WORD ");
        assert_eq!(response.headers()["x-ratelimit-remaining"], left);
    }
    let refusal = server.complete("acme-key", 1);
    assert_eq!(refusal.status(), 429);
    assert_eq!(refusal.headers()["content-type"], "application/problem+json");
    assert!(refusal.body().contains(r#""rule":"requests""#));
    assert_eq!(server.complete("globex-key", 1).status(), 200);

    let metrics = server
        .agent
        .get(format!("{}/metrics", server.url))
        .call()
        .unwrap()
        .body_mut()
        .read_to_string()
        .unwrap();
    assert!(
        metrics.contains("rate_limit_blocked_total{policy=\"requests\",endpoint=\"/v1/**\"} 1\n"),
        "{metrics}"
    );
}

#[test]
fn tokens_above_the_estimate_become_debt() {
    let server = Server::start();
    assert_eq!(server.complete("acme-key", 1000).status(), 200);
    let refusal = server.complete("acme-key", 1);
    assert!(refusal.body().contains(r#""rule":"tokens""#));
    let wait: u64 = refusal.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((3600..=3960).contains(&wait), "{wait}");
}

#[test]
fn made_up_keys_share_their_address() {
    let server = Server::start();
    let statuses: Vec<_> =
        (0..6).map(|i| server.complete(&format!("guess-{i}"), 1).status()).collect();
    assert_eq!(statuses, [401, 401, 401, 401, 401, 429]);
}
