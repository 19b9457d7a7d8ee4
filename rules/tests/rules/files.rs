use floodweir_rules::*;

use crate::support::*;

const FILE: &str = "floodweir:
  exclude: [/a, /b]
  rules:
    api:
      match: /api/**
      limit: [20/s burst 50, sliding-counter 1000/h]
      max-wait: 1s
      costs:
        - {match: POST /api/pay, cost: 20}
";

fn read(text: impl AsRef<[u8]>) -> Description {
    Config::from_yaml(text, "rules.yml").unwrap_or_else(|error| panic!("{error}")).describe()
}

fn refusal(text: impl AsRef<[u8]>) -> String {
    Config::from_yaml(text, "rules.yml").unwrap_err().to_string()
}

#[test]
fn placeholders_are_filled_from_the_environment() {
    // Cargo sets this for a test.
    let file = FILE.replace("/a,", "'/${CARGO_PKG_NAME}',").replace("1s", "${FLOODWEIR_UNSET:1s}");
    assert_eq!(read(file), read(FILE.replace("/a,", "/floodweir-rules,")));
}

#[test]
fn files_as_people_save_them_read_the_same() {
    let utf16: Vec<u8> =
        format!("\u{feff}{FILE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let whole = format!(
        "server:\n  port: ${{PORT}}\n---\n{FILE}  spring:\n    x: ${{Y}}\n---\nlogging: [a]\n"
    );
    let merged = "base: &base {match: /api/**, max-wait: 9s}\nfloodweir.exclude: /a, /b\nfloodweir.rules.api:\n  <<: *base\n  \
        max-wait: 1s\n  limit: 20/S  Burst 50, sliding-counter 1000/hour\n  costs: {match: POST /api/pay, cost: '20'}";
    let variants = [
        format!("\u{feff}{}", FILE.replace('\n', "\r\n")).into_bytes(),
        [b"# r\xe8gles\n", FILE.replace('\n', "  # why\n\n").as_bytes()].concat(),
        FILE.replace(' ', "\u{a0}").into_bytes(),
        FILE.replace("max-wait", "maxWait").into_bytes(),
        utf16,
        whole.into_bytes(),
        merged.into(),
    ];
    for variant in variants {
        assert_eq!(read(variant), read(FILE));
    }
}

#[test]
fn flat_entries_read_the_same_and_errors_give_their_origin() {
    let entries = |wait: &str| {
        let pairs = [
            ("floodweir.exclude", "/a,/b"),
            ("floodweir.exempt", ""),
            ("floodweir.spring.anything", "x"),
            ("rules[api].limit[1]", "sliding-counter 1000/h"),
            ("rules.api.limit[0]", "20/s burst 50"),
            ("rules.api.match", "/api/**"),
            ("rules.api.MAX_WAIT", wait),
            ("rules.api.costs[0].match", "POST /api/pay"),
            ("rules.api.costs[0].cost", "20"),
        ];
        Config::from_entries(pairs.map(|(name, value)| Entry {
            name: name.into(),
            value: value.into(),
            origin: format!("<{name}>"),
        }))
    };
    assert_eq!(entries("1s").unwrap().describe(), read(FILE));
    assert_eq!(entries("soon").unwrap_err().problems()[0].origin, "<rules.api.MAX_WAIT>");
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    let typo = refusal(FILE.replace("limit:", "limt:"));
    assert_eq!(
        typo,
        "rules.yml:6:7: floodweir.rules.api.limt: there is no such setting here; did you mean `limit`?"
    );
    assert_has(
        &refusal(FILE.replace("cost: 20", "cost: 51")),
        &["rules.yml:9:", "costs[0].cost", "could never pass", "50"],
    );
    assert_has(&refusal(FILE.replace("1000/h", "1000/x")), &["rules.yml:6:30", "limit[1]"]);
    assert_has(&refusal(FILE.replace("1s", "${WAIT}")), &["rules.yml:7:", "WAIT is not set"]);
    assert_has(&refusal(format!("{FILE}---\n{FILE}")), &["rules.yml:11:", "second"]);
    assert_has(&refusal(format!("{FILE}    api:\n      key: ip")), &["rules.yml:10:", "twice"]);
    assert_has(&refusal(FILE.replace("    api", "\tapi")), &["rules.yml:4:", "indent with spaces"]);
    assert_has(&refusal(FILE.replace("      max", "\0     max")), &["rules.yml:7", "NUL"]);
    assert_has(&refusal("floodweir: x"), &["rules.yml:1:1"]);
    assert_has(&refusal(FILE.replace("  rules", "rules")), &["rules.yml:3:1", "indent it"]);
    assert_has(&refusal("rules: {}"), &["no top-level `floodweir:`"]);
    assert_has(
        &Config::from_file("missing.yml").unwrap_err().to_string(),
        &["missing.yml", "cannot read"],
    );
    assert_eq!(refusal("floodweir: {rules: {a: {}, b: {}}}").lines().count(), 2);
}

#[test]
fn each_mistake_names_its_fix() {
    let in_a_rule = [
        ("match: login", "`POST /login`"),
        ("match: PSOT /login", "did you mean `POST`"),
        ("match: 'GET,POST /a'", "one method"),
        ("match: '/a/**/b'", "only come last"),
        ("match: '/**.js'", "whole segment"),
        ("match: '/u/:id'", "`{name}`"),
        ("match: '/a?b=1'", "only the path"),
        ("match: []", "empty"),
        ("key: usr", "did you mean `user`"),
        ("key: [header: X]", "quotes"),
        ("key: path:id", "`{id}`"),
        ("key: global, ban: {after: 1/m, for: 1m}", "shut everyone out"),
        ("ban: {after: 1/m}", "`after` and"),
        ("mode: dry", "enforce, soft, shadow"),
        ("count-status: 99", "4xx"),
        ("cost: -1", "whole number"),
        ("adaptive: {cpu: 80}", "80%"),
        ("adaptive: {floor: 0.5}", "needs a target"),
        ("adaptive: {cpu: 0.5}, scope: shared", "cannot be shared"),
        ("plans: {pro: [unlimited, 1/s]}", "beside"),
        ("plans: {pro: }", "write a limit"),
        ("plans: {pro: '1,000/s'}", "commas separate"),
        ("max-wait: 1s, maxWait: 2s", "twice"),
    ];
    for (fields, fix) in in_a_rule {
        assert_has(
            &refusal(format!("floodweir: {{rules: {{r: {{limit: 9/s, {fields}}}}}}}")),
            &[fix],
        );
    }
    let at_the_top = [
        ("rules: {My_Rule: {limit: 1/s}}", "a-z, 0-9"),
        ("rules: [{limit: 1/s}]", "not a list"),
        ("limiters: {a: {limit: 1/s, match: /a}}", "no such setting"),
        ("trusted-proxies: 10.0.0.0/33", "such as 10.0.0.0/8"),
        ("max-memory: 256", "256MB"),
        ("redis: {uri: x}", "did you mean `url`"),
    ];
    for (block, fix) in at_the_top {
        assert_has(&refusal(format!("floodweir: {{{block}}}")), &[fix]);
    }
}

#[test]
fn oversized_files_are_refused() {
    assert_has(&refusal(format!("{FILE}#{}", "x".repeat(4 << 20))), &["4 MiB"]);
    assert_has(&refusal(format!("floodweir:\n{}x", "- ".repeat(100_000))), &["64 deep"]);
    let patterns = format!("[{}]", vec!["/a".repeat(64); 3200].join(", "));
    assert_has(&refusal(FILE.replace("[/a, /b]", &patterns)), &["200000 segments"]);
    let chain = |item: &dyn Fn(usize) -> String, last: usize| {
        let links: String = (1..=last).map(|i| format!("a{i}: &a{i} {}\n", item(i - 1))).collect();
        refusal(format!("a0: &a0 {{}}\n{links}floodweir: {{exclude: *a{last}}}"))
    };
    assert_has(&chain(&|i| format!("[*a{i}, *a{i}, *a{i}]"), 30), &["too large"]);
    assert_has(&chain(&|i| format!("{{<<: [*a{i}, *a{i}, *a{i}]}}"), 30), &["too large"]);
    assert_has(&chain(&|i| format!("[*a{i}]"), 10_000), &["64 deep"]);
}

#[test]
fn the_manuals_examples_load_and_it_names_every_setting_and_series() {
    let manual = include_str!("../manual/rules.md");
    for block in [
        manual,
        include_str!("../overview.md"),
        include_str!("../manual/conditions.md"),
        include_str!("../manual/quotas.md"),
        include_str!("../manual/concurrency.md"),
    ]
    .concat()
    .split("```yaml")
    .skip(1)
    {
        assert!(!read(block.split("```").next().unwrap()).rules.is_empty());
    }
    for field in schema() {
        assert_has(manual, &[&format!("`{}`", field.name.rsplit('.').next().unwrap())]);
    }
    let mut metrics = rule("key: global, limit: 1/s").0.metrics();
    metrics.redis = Some(RedisMetrics::default());
    let manual = include_str!("../manual/operations.md");
    metrics.samples().iter().for_each(|sample| assert_has(manual, &[sample.name]));
}

#[test]
fn a_capital_m_is_no_unit() {
    for fields in
        ["limit: 1000/M", "limit: 5/2 M burst 9", "limit: 1/m, ban: {after: 1/m, for: 1M}"]
    {
        let error = Config::from_yaml(format!("floodweir.rules.r: {{{fields}}}"), "").unwrap_err();
        assert_has(&error.to_string(), &["minutes or months"]);
    }
    assert_eq!("1000/MIN".parse::<Limit>().unwrap(), "1000/m".parse().unwrap());
}
