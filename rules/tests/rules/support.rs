use std::time::Duration;

use floodweir_rules::*;

pub const START: Duration = Duration::from_secs(1_798_848_000);

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Reads the inside of a `floodweir:` block, in flow style.
pub fn config(block: &str) -> Config {
    Config::from_yaml(format!("floodweir: {{{block}}}"), "test.yml")
        .unwrap_or_else(|error| panic!("{error}"))
}

pub fn load(block: &str) -> (Rules, ManualClock) {
    let clock = ManualClock::new(START);
    let options = Options { clock: clock.clone().into(), ..Options::default() };
    (Rules::with_options(config(block), options).unwrap(), clock)
}

/// One rule, named `r`.
pub fn rule(fields: &str) -> (Rules, ManualClock) {
    load(&format!("rules: {{r: {{{fields}}}}}"))
}

/// `[METHOD] TARGET`, from 192.0.2.1.
pub fn request(line: &str) -> Request<'_> {
    let (method, target) = line.split_once(' ').unwrap_or(("GET", line));
    Request {
        method: method.as_bytes(),
        target: target.as_bytes(),
        peer: Peer::parse("192.0.2.1"),
        ..Request::default()
    }
}

pub fn from(peer: &str) -> Request<'static> {
    Request { peer: Peer::parse(peer), ..request("/") }
}

pub fn user(name: &str) -> Identity<'_> {
    Identity { user: name.as_bytes(), ..Identity::default() }
}

pub trait Ask {
    fn ask_as(&self, request: Request, identity: Identity) -> Verdict;

    fn ask(&self, request: Request) -> Verdict {
        self.ask_as(request, Identity::default())
    }

    fn status(&self, line: &str) -> u16 {
        self.ask(request(line)).status()
    }

    /// How many of `tries` pass.
    fn passes(&self, tries: usize, identity: Identity) -> usize {
        (0..tries).filter(|_| self.ask_as(request("/"), identity).is_allowed()).count()
    }
}

impl Ask for Rules {
    fn ask_as(&self, request: Request, identity: Identity) -> Verdict {
        self.check(&request, &identity).wait().clone()
    }
}

pub fn header(verdict: &Verdict, name: &str) -> Option<String> {
    let mut found = None;
    verdict.headers(|header, value| {
        if header.name() == name {
            assert!(found.replace(value.to_owned()).is_none(), "{name} came twice");
        }
    });
    found
}

/// The keys that the first rule would charge.
pub fn keys(rules: &Rules, request: Request) -> Vec<String> {
    rules.explain(&request, &Identity::default()).rules.remove(0).keys
}

pub fn remaining(rules: &Rules, rule: &str, key: &str) -> u64 {
    rules.peek(rule, key, "").unwrap().wait().limits[0].remaining
}

/// The permits that calls hold.
pub fn held(rules: &Rules) -> u64 {
    rules.metrics().policies.iter().filter_map(|policy| policy.permits).sum()
}

/// Waits for what a server's other tasks bring about.
#[cfg(any(feature = "axum", feature = "tonic"))]
pub async fn until(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(secs(60), wait).await.expect("it never came about");
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
