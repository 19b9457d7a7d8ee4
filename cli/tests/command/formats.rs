//! Logs as servers write them and as people hand them over.

use std::io::Write;

use flate2::write::GzEncoder;
use floodweir_cli::log::record::Field;
use floodweir_cli::log::{MAX_LINE, Parser, Unreadable, time};
use floodweir_rules::Peer;

use crate::*;

const LINE: &str = r#"192.0.2.1 - - [02/Jan/2027:00:00:00 +0000] "GET / HTTP/1.1" 200 5"#;

/// A line's time, peer, status and fields, in one string.
fn read(line: impl AsRef<[u8]>) -> Result<String, Unreadable> {
    let mut parser = Parser::new(|_| true);
    let record = parser.parse(line.as_ref())?.unwrap();
    let mut parts = vec![time::format(record.head.time).replace("2027-01-02T", "")];
    parts.extend(if let Peer::Ip(address) = record.head.peer {
        Some(address.to_string())
    } else {
        None
    });
    parts.extend(record.head.status.map(|status| status.to_string()));
    parts.extend(record.fields().map(|(field, text)| match field {
        Field::Method | Field::Path | Field::Header | Field::Value => {
            String::from_utf8_lossy(text).into()
        }
        _ => format!("{field:?}={}", String::from_utf8_lossy(text)),
    }));
    Ok(parts.join("|"))
}

#[test]
fn access_logs_of_nginx_apache_and_tomcat_are_read() {
    for (line, expected) in [
        (
            r#"::1 - ann [T] "POST /a?b HTTP/2.0" 401 - "-" "curl" "203.0.113.7""#,
            "::1|401|User=ann|POST|/a?b|user-agent|curl|x-forwarded-for|203.0.113.7",
        ),
        (
            r#"192.0.2.1 - - [T] "GET /\x22\xC3\xA9 HTTP/1.1" 200 5 "r" "a \"b\" \\" 0.003"#,
            r#"192.0.2.1|200|GET|/"é|referer|r|user-agent|a "b" \"#,
        ),
        (r#"0:0:0:0:0:0:0:1 - - [T] "GET /\u00c3\u00a9 HTTP/1.1" 200 5"#, "::1|200|GET|/é"),
        (
            r#"shop.example:443 192.0.2.1 - Ann Lee [T] "GET /a b HTTP/1.1" 200 5"#,
            "192.0.2.1|200|User=Ann Lee|GET|/a b",
        ),
        (r#"192.0.2.1:5000 ident "" [T] "GET /a"b" 200 5"#, r#"192.0.2.1|200|GET|/a"b"#),
        (
            r#"192.0.2.1 - [01/Jan/1999:00:00:00 +0000] \x22 [T] "GET /" 401"#,
            r#"192.0.2.1|401|User=[01/Jan/1999:00:00:00 +0000] "|GET|/"#,
        ),
        (
            r#"client.example - - [T] "GET / HTTP/1.0" 200 5 "-" "cut sho"#,
            "200|PeerName=client.example|GET|/",
        ),
        (r#"unix: - - [T] "OPTIONS * HTTP/1.0""#, "OPTIONS|*"),
    ] {
        let line = line.replace("[T]", "[02/Jan/2027:01:30:05 +0130]");
        assert_eq!(read(&line), Ok(format!("00:00:05Z|{expected}")), "{line}");
    }
}

#[test]
fn json_fields_may_be_numbers_lists_or_null() {
    let line = r#"{"time":"1798848000.5","peer":"[2001:db8::1]:80","status":"401","user":42,"api-key":"k\u00e9","plan":null,
        "headers":{"A":["1","2"],"A":"3","B":null},"attrs":{"tokens":7},"other":[{}]}"#;
    assert_eq!(
        read(line).unwrap(),
        "00:00:00.500Z|2001:db8::1|401|User=42|ApiKey=ké|A|1|A|2|A|3|Attr=tokens|7"
    );
    assert_eq!(read(b"{\"time\":1798848000,\"path\":\"/\xff\"}").unwrap(), "00:00:00Z|/\u{fffd}");
}

#[test]
fn blanks_and_dashes_in_json_are_not_values() {
    let line =
        r#"{"time":1798848000,"method":" POST ","path":"","user":"-","peer":"-","status":"-"}"#;
    assert_eq!(read(line).unwrap(), "00:00:00Z|POST");
}

#[test]
fn a_missing_field_is_reported_where_a_rule_reads_it() {
    assert_eq!(Folder::with_rule("limit: 1/m").summary(at([0]))["warnings"], serde_json::json!([]));
    let summary = Folder::with_rule("limit: 1/m, match: GET /, count-status: 401").summary(at([0]));
    let warnings = summary["warnings"].to_string();
    assert!(warnings.contains("no `path`") && warnings.contains("no status"), "{warnings}");
}

#[test]
fn times_are_exact_to_the_nanosecond() {
    for (time, expected) in [
        ("1798848000.123456789", "00:00:00.123456789Z"),
        ("1798848000.1", "00:00:00.100Z"),
        ("1.7988480015E9", "00:00:01.500Z"),
        (r#""2027-01-01T19:00:00.000000001-05:00""#, "00:00:00.000000001Z"),
        (r#""2027-01-02T01:00:00+0100""#, "00:00:00Z"),
        (r#""2027-01-02 00:00:00z""#, "00:00:00Z"),
    ] {
        assert_eq!(read(format!("{{\"time\":{time}}}")).unwrap(), expected);
    }
    for time in ["02/Jan/2027:00:00:00.250 +0000", "2027-01-02T00:00:00.25+00:00"] {
        assert!(
            read(LINE.replace("02/Jan/2027:00:00:00 +0000", time))
                .unwrap()
                .starts_with("00:00:00.250Z")
        );
    }
}

#[test]
fn a_change_of_zone_within_a_log_is_followed() {
    let log = ["01:59:59 +0200", "01:00:00 +0100", "01:00:07 +0100"]
        .map(|time| LINE.replace("00:00:00 +0000", time));
    let lines = Folder::with_rule("limit: 9/s").each(log.join("\n"));
    let times: Vec<_> = lines.iter().map(|line| line["time"].as_str().unwrap()).collect();
    assert_eq!(times, ["2027-01-01T23:59:59Z", "2027-01-02T00:00:00Z", "2027-01-02T00:00:07Z"]);
}

#[test]
fn a_doubtful_line_is_skipped_for_its_own_reason() {
    for (line, reason) in [
        ("hello".into(), Unreadable::Format),
        (format!("Jan  2 00:00:00 web nginx: {LINE}"), Unreadable::Peer),
        (format!("access.log:{LINE}"), Unreadable::Peer),
        (format!("web-1 | {LINE}"), Unreadable::Peer),
        (format!("web-1 - {LINE}"), Unreadable::Peer),
        (format!("203.0.113.7, {LINE}"), Unreadable::Peer),
        (format!("203.0.113.7 {LINE}"), Unreadable::Peer),
        (LINE.replace("GET / HTTP/1.1", "-"), Unreadable::Request),
        (LINE.replace("GET / HTTP/1.1", r"\x16\x03\x01 \x02"), Unreadable::Request),
        (LINE[..50].into(), Unreadable::Request),
        (LINE.replace(" +0000", ""), Unreadable::Time),
        (LINE.replace("02/Jan", "30/Feb"), Unreadable::Time),
        (r#"{"time":"2027-01-02T00:00:00"}"#.into(), Unreadable::Time),
        (r#"{"time":1798848000000}"#.into(), Unreadable::TimeRange),
        (r#"{"timestamp":1798848000}"#.into(), Unreadable::NoTime),
        (r#"{"time":1,"method":"POST."}"#.into(), Unreadable::Request),
        (r#"{"time":1}{"time":2}"#.into(), Unreadable::Json),
        (r#"{"time":1,"headers":["a"]}"#.into(), Unreadable::JsonField),
        (
            format!(
                r#"{{"time":1,"attrs":{{"a":{}{}}}}}"#,
                "[".repeat(100_000),
                "]".repeat(100_000)
            ),
            Unreadable::JsonField,
        ),
        (
            format!(
                r#"{{"time":1,"headers":{{"{}":[{}1]}}}}"#,
                "a".repeat(400_000),
                "1,".repeat(200_000)
            ),
            Unreadable::TooLong,
        ),
    ] {
        assert_eq!(read(&line), Err(reason), "{line:.200}");
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_log_gives_the_same_result_however_it_was_saved() {
    let folder = Folder::with_rule("limit: 2/m");
    let log = format!("{LINE}\n\n{}{LINE}\n", at(0..3));
    let expected = folder.each(&log);
    assert_eq!(numbers(&expected, "line"), [1, 3, 6, 4, 5]);
    for saved in [
        log.replace('\n', "\r\n").into_bytes(),
        log.replace('\n', "\r").into_bytes(),
        log.replace('\n', " \n\u{feff}").into_bytes(),
        format!("\u{feff}{}", log.trim_end()).into_bytes(),
        format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [gzip(&log.as_bytes()[..20]), gzip(&log.as_bytes()[20..])].concat(),
    ] {
        assert_eq!(folder.each(saved), expected);
        assert_eq!(
            folder.shell("cat log | floodweir replay --rules rules.yml --each").json(),
            expected
        );
    }
}

#[test]
fn unreadable_lines_are_counted_and_placed() {
    let run = Folder::with_rule("limit: 2/m")
        .write("log", format!("{LINE}\nwhat\n\n\0\0\n{LINE}"))
        .replay(&["--json", "log"]);
    assert!(run.err.contains("skipped 2 lines, first at log:2: neither"), "{}", run.err);
    let summary = run.json();
    assert_eq!((numbers(&summary, "requests"), numbers(&summary, "skipped")), (vec![2], vec![2]));
}

#[test]
fn a_log_that_cannot_be_read_is_a_failure() {
    let folder = Folder::with_rule("limit: 2/m");
    folder
        .write("empty", "")
        .replay(&["empty"])
        .fails_with(&["no request could be read from empty"]);
    folder
        .write("ms", "{\"time\":1798848000000}")
        .replay(&["--each", "ms"])
        .fails_with(&["ms:1", "milliseconds"]);
    folder.replay(&["ms", "./ms"]).fails_with(&["./ms is named twice"]);
    folder.replay(&["absent"]).fails_with(&["cannot read absent"]);
    folder.replay(&["."]).fails_with(&["cannot read ."]);
    let whole = gzip(at(0..5000).as_bytes());
    folder
        .write("cut.gz", &whole[..whole.len() / 2])
        .replay(&["cut.gz"])
        .fails_with(&["cannot read cut.gz at line"]);
}

#[test]
fn a_line_at_the_limit_is_read_and_a_longer_one_is_skipped() {
    let padded = |length: usize| format!("{LINE} {}\r\n", "x".repeat(length - LINE.len() - 1));
    let log = [MAX_LINE, MAX_LINE + 1, 100, 5 * MAX_LINE, 100].map(padded).concat();
    assert_eq!(numbers(&Folder::with_rule("limit: 2/m").each(log), "line"), [1, 3, 5]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_line_larger_than_memory_is_passed_over() {
    let script = "(head -c 300M /dev/zero; echo; cat log) | (ulimit -d 200000; floodweir replay --rules rules.yml --json)";
    let summary = Folder::with_rule("limit: 2/m").write("log", LINE).shell(script).json();
    assert_eq!((numbers(&summary, "requests"), numbers(&summary, "skipped")), (vec![1], vec![1]));
}
