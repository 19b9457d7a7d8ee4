//! A request against many rules, of which three match, with its headers formatted.

use std::hint::black_box;

use floodweir::Limiter;
use floodweir_bench::{calls, key, race, table, turn, verdict};
use floodweir_rules::{Call, Identity, Peer, Request, Rules, Ticket};

use crate::{AMPLE, CALLS, address, load};

const CLIENTS: u32 = 10_000;

struct Input {
    target: String,
    peer: Peer,
    forwarded: [(&'static str, String); 1],
    user: String,
}

impl Input {
    fn request(&self) -> Request<'_> {
        Request {
            method: b"GET",
            target: self.target.as_bytes(),
            peer: self.peer,
            headers: &self.forwarded,
            ..Request::default()
        }
    }

    fn identity(&self) -> Identity<'_> {
        Identity { user: self.user.as_bytes(), ..Identity::default() }
    }
}

/// Requests to the first 48 routes, which every set of rules here has.
fn inputs(clients: u32, tail: &str) -> Vec<Input> {
    let mut random = fastrand::Rng::with_seed(4);
    let input = |_| {
        let client = random.u32(..clients);
        Input {
            target: format!("/api/service{}/{}{tail}", random.u32(..48), random.u32(..100_000)),
            peer: Peer::Ip(address(client).into()),
            forwarded: [("x-forwarded-for", address(client + 1).to_string())],
            user: key(client.into()),
        }
    };
    (0..CALLS).map(input).collect()
}

/// One rule by address and one by user cover everything, and each route has one for all its callers.
fn rules(count: usize, top: &str, by_user: &str) -> Rules {
    let route = |i| {
        format!(
            "route-{i}: {{match: 'GET /api/service{i}/{{id}}/**', key: global, limit: {AMPLE}}}"
        )
    };
    let routes: Vec<_> = (0..count - 2).map(route).collect();
    let wide =
        format!("address: {{key: ip, limit: {AMPLE}}}, api: {{match: '/api/**', {by_user}}}");
    load(&format!(
        "{top} rules: {{{wide}, {}}}, limiters: {{sms: {{limit: {AMPLE}}}}}",
        routes.join(", ")
    ))
}

#[inline]
fn answer(ticket: &mut Ticket) {
    ticket.wait().headers(|header, value| _ = black_box((header, value)));
}

fn check(rules: &Rules, input: &Input) {
    answer(&mut rules.check(&input.request(), &input.identity()));
}

pub fn targets() {
    let columns = [
        "Threads",
        "Engine check",
        "50 rules",
        "Ratio",
        "At most 10x",
        "500 rules",
        "Ratio to 50",
        "At most 1.5x",
    ];
    table("A request that meets 3 rules, headers included, 10 k clients (ns)", &columns);
    let (keys, inputs) = (calls(CLIENTS.into(), CALLS), inputs(CLIENTS, ""));
    let limiter = Limiter::new(AMPLE.parse().expect("a valid limit"));
    let [few, many] = [50, 500].map(|count| rules(count, "", &format!("limit: {AMPLE}")));
    assert_eq!(many.explain(&inputs[0].request(), &inputs[0].identity()).rules.len(), 3);
    for threads in [1, 2] {
        let [engine, few, many] = race([
            turn(threads, &keys, |key| limiter.check(key).remaining()),
            turn(threads, &inputs, |input| check(&few, input)),
            turn(threads, &inputs, |input| check(&many, input)),
        ]);
        let (ratio, growth) = (few / engine, many / few);
        println!(
            "| {threads} | {engine:.1} | {few:.0} | {ratio:.1}x | {} | {many:.0} | {growth:.2}x | {} |",
            verdict(ratio <= 10.0),
            verdict(growth <= 1.5)
        );
    }
}

pub fn conditions() {
    table(
        "The same request, with three conditions on one of its rules (ns)",
        &["None", "Three", "Ratio", "At most 1.2x"],
    );
    let tests = "when: [user-agent=Shop/1.*, host=api.shop.example], unless: role=internal";
    let [none, three] = ["", tests].map(|tests| rules(50, "", &format!("limit: {AMPLE}, {tests}")));
    let inputs = inputs(CLIENTS, "");
    let headers = [("host", "api.shop.example"), ("user-agent", "Shop/1.4")];
    let check = |rules: &Rules, input: &Input| {
        let request = Request { headers: &headers, ..input.request() };
        answer(&mut rules.check(&request, &Identity { roles: &["staff"], ..input.identity() }));
    };
    let request = Request { headers: &headers, ..inputs[0].request() };
    assert_eq!(three.explain(&request, &inputs[0].identity()).rules.len(), 3);
    let [none, three] = race([
        turn(1, &inputs, |input| check(&none, input)),
        turn(1, &inputs, |input| check(&three, input)),
    ]);
    let ratio = three / none;
    println!("| {none:.0} | {three:.0} | {ratio:.2}x | {} |", verdict(ratio <= 1.2));
}

pub fn features() {
    table(
        "The same request against 50 rules, with one thing changed (ns)",
        &["Change", "Time", "Ratio to plain"],
    );
    let (plain_inputs, ample) = (inputs(CLIENTS, ""), format!("limit: {AMPLE}"));
    let plain = rules(50, "", &ample);
    let row = |name: &str, rules: &Rules, inputs: &[Input], call: fn(&Rules, &Input)| {
        let [base, time] = race([
            turn(1, &plain_inputs, |input| check(&plain, input)),
            turn(1, inputs, |input| call(rules, input)),
        ]);
        println!("| {name} | {time:.0} | {:.2}x |", time / base);
    };
    for (name, top, by_user) in [
        ("Refused", "", "limit: 1/d".into()),
        ("Banned", "", "limit: 1/d, ban: {after: 1/d, for: 1d}".into()),
        ("A shadow rule", "", format!("{ample}, mode: shadow")),
        (
            "Keyed by endpoint and a header",
            "",
            format!("{ample}, key: endpoint+header:x-forwarded-for"),
        ),
        ("Behind a proxy", "trusted-proxies: 0.0.0.0/0,", ample.clone()),
        ("IETF fields too", "headers: [x-ratelimit, ietf],", ample.clone()),
        ("`count-status`", "", format!("{ample}, count-status: 401")),
    ] {
        row(name, &rules(50, top, &by_user), &plain_inputs, check);
    }
    row("1 M clients", &rules(50, "", &ample), &inputs(1_000_000, ""), check);
    let long = "/segment".repeat(50);
    for (name, tail) in [
        ("A path with capitals", "/Items"),
        ("An escaped, non-ASCII path", "/r%C3%A4ka"),
        ("A 400-byte path", &long),
    ] {
        row(name, &plain, &inputs(CLIENTS, tail), check);
    }
    row("Two steps", &plain, &plain_inputs, |rules, input| {
        let mut ticket = rules.begin(&input.request());
        ticket.identify(&input.request(), &input.identity());
        answer(&mut ticket);
    });
    row("A named limiter instead", &plain, &plain_inputs, |rules, input| {
        black_box(
            rules
                .acquire("sms", &Call::new(&input.user))
                .expect("a known name")
                .wait()
                .is_allowed(),
        );
    });
}
