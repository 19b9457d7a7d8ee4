//! The usual request skips most of an evaluation. A traced one never does, so the two can be compared.

use std::time::Duration;

use floodweir_rules::*;

use crate::support::*;

const SETTINGS: [&str; 16] = [
    "key: ip, limit: 9/s",
    "key: user, limit: [4/s, fixed-window 30/m]",
    "key: global, limit: sliding-counter 40/s",
    "key: user, limit: 5/s, plans: {pro: sliding-log 9/s, staff: unlimited}",
    "key: user, on-missing: skip, limit: 6/s, cost: 2",
    "key: path:id, limit: 4/s, match: '/api/{id}'",
    "key: header:x-team, limit: 50/month",
    "key: ip, limit: 3/s, mode: shadow",
    "key: user, limit: 3/s, mode: soft",
    "key: ip, limit: 5/s, ban: {after: 3/s, for: 1s}",
    "key: user, limit: 7/s, when: plan=pro",
    "key: ip, limit: 7/s, match: POST /api/**, exempt: 192.0.2.2",
    "key: ip, limit: 8/s, exclude: /api/b, costs: [{match: /api/a, cost: 3}, {match: /login, cost: 0}]",
    "key: endpoint, limit: 12/s, match: [/login, /api/**]",
    "key: user, limit: 9/s, count-status: 401",
    "key: ip, limit: concurrent 2",
];
const TARGETS: [&str; 9] =
    ["/", "/login", "/api/a", "/api/b?x=1", "/api/A", "/API/a", "/api/x/../a", "/health", "/off"];

fn everything(verdict: &Verdict) -> impl PartialEq + std::fmt::Debug + use<> {
    let mut headers = Vec::new();
    verdict.headers(|header, value| headers.push((header, value.to_owned())));
    (verdict.reason(), verdict.quota(), verdict.rule().map(String::from), headers)
}

#[test]
fn the_short_way_gives_the_verdicts_and_counts_of_the_whole_way() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rule = |n| format!("r{n}: {{{}}}", random.choice(SETTINGS).unwrap());
        let rules: Vec<_> = (0..1 + seed % 4).map(rule).collect();
        let block = format!("exclude: /off, rules: {{{}}}", rules.join(", "));
        let [(short, short_clock), (whole, whole_clock)] = [(); 2].map(|()| load(&block));
        for step in 0..200 {
            let teams = [("x-team", "a"), ("x-team", "b"), ("x-http-method-override", "GET")];
            let headers = &teams[..random.usize(..4)];
            let request = Request {
                method: random.choice(["GET", "POST"]).unwrap().as_bytes(),
                target: random.choice(TARGETS).unwrap().as_bytes(),
                peer: Peer::parse(random.choice(["192.0.2.1", "192.0.2.2"]).unwrap()),
                headers: &headers,
                ..Request::default()
            };
            let own = [("r0", if random.u8(..20) == 0 { "2/s" } else { "" })];
            let identity = Identity {
                plan: random.choice(["", "", "pro", "staff"]).unwrap().as_bytes(),
                limits: &own,
                ..user(random.choice(["", "ann", "bob"]).unwrap())
            };
            let expected = everything(whole.check_traced(&request, &identity, &mut |_| {}).wait());
            // A refusal keeps this thread's next call from the short way, so let one pass first.
            let warm = floodweir::Limiter::new("2/s".parse().unwrap());
            assert!(warm.check("").is_allowed() && warm.check("").is_allowed());
            let actual = everything(short.check(&request, &identity).wait());
            assert_eq!(actual, expected, "{block}: step {step}");
            if random.u8(..50) == 0 {
                for rules in [&short, &whole] {
                    let _ = rules.pause("r0", "user=ann", Duration::from_millis(200));
                }
            }
            let time = Duration::from_millis(random.u64(..150));
            short_clock.advance(time);
            whole_clock.advance(time);
        }
        let counts = |rules: &Rules| {
            let metrics = rules.metrics();
            (metrics.requests_allowed, metrics.requests_blocked, metrics.endpoints)
        };
        assert_eq!(counts(&short), counts(&whole), "{block}");
    }
}
