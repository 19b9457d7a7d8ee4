//! A rules file is refused with its place, or makes rules that answer requests and keep their state over a reload.
#![no_main]

use floodweir_rules::{Config, Identity, Peer, Request};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let config = match Config::from_yaml(file, "rules.yml") {
        Ok(config) => config,
        Err(error) => {
            assert!(!error.problems().is_empty());
            for problem in error.problems() {
                assert!(
                    problem.origin.starts_with("rules.yml") && !problem.message.is_empty(),
                    "{error}"
                );
            }
            return;
        }
    };
    let description = config.describe();
    if file.iter().all(|byte| matches!(byte, b'\n' | b' '..=b'~')) {
        let from_windows =
            format!("\u{feff}{}", String::from_utf8_lossy(file).replace('\n', "\r\n"));
        assert_eq!(
            Config::from_yaml(from_windows, "rules.yml").unwrap().describe().to_string(),
            description.to_string()
        );
    }

    // One set of rules is reloaded between rounds of requests. Nobody may be able to tell.
    let (steady, reloaded) =
        (floodweir_fuzz::rules(config.clone()), floodweir_fuzz::rules(config.clone()));
    let routes = description
        .rules
        .iter()
        .flat_map(|rule| &rule.matches)
        .take(4)
        .map(String::as_str)
        .chain(["/"]);
    for _ in 0..3 {
        for route in routes.clone() {
            let (method, target) = route.split_once(' ').unwrap_or(("GET", route));
            let request = Request {
                method: method.as_bytes(),
                target: target.as_bytes(),
                peer: Peer::parse("192.0.2.1"),
                ..Request::default()
            };
            let identity = Identity { user: b"ann", plan: b"pro", ..Identity::default() };
            let [expected, answer] = [&steady, &reloaded].map(|rules| {
                let ticket = rules.check(&request, &identity);
                let verdict = ticket.verdict().clone();
                ticket.end(401, Some(3));
                verdict.headers(|_, value| {
                    assert!(value.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{value:?}")
                });
                assert_eq!(verdict.is_allowed(), verdict.body().is_empty());
                (
                    verdict.status(),
                    verdict.rule().map(String::from),
                    verdict.quota().map(|quota| (quota.limit, quota.remaining, quota.reset)),
                )
            });
            assert_eq!(answer, expected);
        }
        reloaded.reload(config.clone()).unwrap();
    }
    assert_eq!(
        steady.prometheus().lines().filter(|line| !line.starts_with('#')).count(),
        steady.metrics().samples().len()
    );
});
