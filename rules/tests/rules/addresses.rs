use floodweir_rules::*;

use crate::support::*;

fn client(rules: &Rules, peer: &str, name: &str, lines: &[&str]) -> String {
    let headers: Vec<_> = lines.iter().map(|line| (name, line)).collect();
    keys(rules, Request { headers: &headers, ..from(peer) }).remove(0)
}

fn behind(settings: &str) -> Rules {
    load(&format!("{settings}, rules: {{r: {{key: ip, limit: 1/m}}}}")).0
}

#[test]
fn the_client_is_the_rightmost_untrusted_hop() {
    let rules =
        behind("trusted-proxies: [10.0.0.0/8, 10.1.0.0/16, 'fd00::/8', '::ffff:172.16.0.1', unix]");
    let padded = format!("{}203.0.113.7", "1.1.1.1, ".repeat(100_000));
    let cases: &[(&str, &[&str], &str)] = &[
        ("10.200.0.1", &["1.1.1.1", "203.0.113.7, 10.0.0.2", "10.0.0.3"], "203.0.113.7"),
        ("10.0.0.1", &["10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        ("10.0.0.1", &["203.0.113.7, unknown, 10.0.0.2"], "10.0.0.2"),
        ("10.0.0.1", &[], "10.0.0.1"),
        ("10.0.0.1", &["203.0.113.7,, "], "203.0.113.7"),
        ("10.0.0.1", &[&padded], "203.0.113.7"),
        ("[::ffff:10.0.0.1]:80", &["::ffff:203.0.113.7"], "203.0.113.7"),
        ("172.16.0.1", &["[2001:db8::1]:443"], "2001:db8::/64"),
        ("fd00::1%eth0", &["203.0.113.7:9"], "203.0.113.7"),
        ("unix", &["203.0.113.7"], "203.0.113.7"),
        ("11.0.0.1", &["203.0.113.7"], "11.0.0.1"),
        ("", &["203.0.113.7"], "none"),
    ];
    for (peer, lines, expected) in cases {
        assert_eq!(
            client(&rules, peer, "X-Forwarded-For", lines),
            format!("ip={expected}"),
            "{peer}"
        );
    }
}

#[test]
fn only_the_named_header_is_read() {
    let rules = behind("trusted-proxies: 10.0.0.0/8, client-ip-header: Forwarded, ipv6-prefix: 48");
    let forwarded = |line| client(&rules, "10.0.0.1", "Forwarded", &[line]);
    assert_eq!(
        forwarded(r#"for=1.1.1.1, proto=https;For="[2001:db8:1:2::1]:4711", for=10.0.0.2"#),
        "ip=2001:db8:1::/48"
    );
    assert_eq!(forwarded(r#"for="1.1.1.1, for=203.0.113.7;by=x"#), "ip=203.0.113.7");
    assert_eq!(forwarded("for=1.1.1.1, for=_hidden"), "ip=10.0.0.1");
    assert_eq!(forwarded("for=1.1.1.1, proto=https"), "ip=10.0.0.1");
    assert_eq!(client(&rules, "10.0.0.1", "X-Forwarded-For", &["1.1.1.1"]), "ip=10.0.0.1");
    assert_eq!(rules.needs().headers, ["forwarded"]);
}

#[test]
fn the_hosts_default_applies_only_where_the_file_is_silent() {
    for (block, expected) in [("", "ip=203.0.113.7"), ("trusted-proxies: [],", "ip=192.168.0.1")] {
        let options = Options { trust_private_proxies: true, ..Options::default() };
        let rules =
            Rules::with_options(config(&format!("{block} rules: {{r: {{limit: 1/m}}}}")), options)
                .unwrap();
        assert_eq!(client(&rules, "192.168.0.1", "x-forwarded-for", &["203.0.113.7"]), expected);
    }
}

#[test]
fn exempt_ranges_go_by_the_client_and_not_its_claims() {
    let (rules, _) = load(
        "exempt: 198.51.100.0/24, rules: {a: {limit: 1/m, exempt: 192.0.2.9}, b: {limit: 2/m}}",
    );
    let claim = [("X-Forwarded-For", "198.51.100.1")];
    let passes = |peer| {
        (0..5).filter(|_| rules.ask(Request { headers: &claim, ..from(peer) }).is_allowed()).count()
    };
    assert_eq!(["198.51.100.7", "192.0.2.9", "192.0.2.1"].map(passes), [5, 2, 1]);
}

#[test]
fn a_name_stands_in_for_a_missing_address() {
    let rules = behind("enabled: true");
    let status =
        |name: &str| rules.ask(Request { peer_name: name.as_bytes(), ..from("") }).status();
    assert_eq!(
        ["a.example", "b.example", "a.example", "", ""].map(status),
        [200, 200, 429, 200, 429]
    );
}

#[test]
fn dotted_addresses_read_as_the_standard_library_reads_them() {
    let octets = ["0", "7", "10", "99", "100", "255", "256", "300", "007", "1000", "", "x", "1.1"];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let text = [(); 4].map(|()| octets[random.usize(..octets.len())]).join(".");
        assert_eq!(Peer::parse(&text), text.parse().map_or(Peer::None, Peer::Ip), "{text}");
    }
}
