//! Every line of a log is counted once and read as it would be alone, and requests come out in order of time.
#![no_main]

use std::cell::Cell;
use std::io::Read;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use floodweir_cli::log::Parser;
use floodweir_cli::log::format::{Formats, Options};
use floodweir_cli::log::merge::{Source, merge};
use floodweir_cli::log::record::{Field, Record};
use floodweir_rules::Peer;

static FORMATS: LazyLock<Arc<Formats>> = LazyLock::new(|| {
    let headers = ["referer", "user-agent"].map(String::from).into();
    Arc::new(Formats::new(Options { headers, ..Options::default() }).unwrap())
});

fn parser() -> Parser {
    Parser::new(FORMATS.clone())
}

fn lines(log: &[u8]) -> Vec<&[u8]> {
    let mut lines = Vec::new();
    for part in log.split(|&byte| byte == b'\n') {
        // NUL bytes before a line are ignored.
        lines.extend(
            part.split(|&byte| byte == b'\r')
                .map(|line| &line[line.iter().take_while(|&&byte| byte == 0).count()..]),
        );
        lines.pop_if(|last| last.is_empty() && part.contains(&b'\r'));
    }
    lines
}

fn read_as_a_log(log: &[u8]) {
    // What each line holds, and whether a container runtime split any, so that it cannot be read alone.
    let (mut in_turn, mut expected, mut unreadable, mut is_split) =
        (parser(), Vec::new(), 0, false);
    for (number, line) in (1..).zip(lines(log)) {
        match in_turn.parse(line) {
            Ok(Some((_, 100..))) => return,
            Ok(Some((record, repeats))) => {
                let mut fresh = parser();
                if !is_split {
                    // A line that fits two formats goes with the lines before it.
                    let (alone, _) = fresh.parse(line).unwrap().unwrap();
                    assert!(alone.head.format != record.head.format || alone == record);
                }
                expected
                    .extend((0..repeats).map(|_| (number, record.head.time, record.text.to_vec())));
            }
            Ok(None) => {}
            Err(_) => unreadable += 1,
        }
        is_split = in_turn.is_unfinished();
    }
    let (start, rest) = log.split_at(log.len() / 2);
    let sources = vec![Source::new("log".into(), start.chain(rest), FORMATS.clone())];
    let mut merged = Vec::new();
    let report = merge(sources, Duration::from_secs(300), &Cell::new(false), |record| {
        merged.push((record.head.line, record.head.time, record.text.to_vec()));
    });
    let skipped = unreadable + u64::from(is_split);
    let Ok(report) = report else { return assert!(skipped > expected.len() as u64) };
    assert_eq!(report.skipped.values().map(|skipped| skipped.lines).sum::<u64>(), skipped);
    assert!(merged.is_sorted_by_key(|(line, time, _)| (*time, *line)), "{merged:?}");
    merged.sort();
    assert_eq!(merged.len(), expected.len());
    let mut moved = 0;
    for ((line, time, text), (own_line, own_time, own_text)) in merged.iter().zip(&expected) {
        assert!((line, text) == (own_line, own_text) && time >= own_time);
        moved += u64::from(time > own_time);
    }
    assert_eq!(moved, report.late);
}

fn field<'a>(record: Record<'a>, wanted: Field) -> Option<&'a [u8]> {
    record.fields().find(|(field, _)| *field == wanted).map(|(_, text)| text)
}

/// Whatever a client sends, a server's escaping of it reads back whole and shifts no other field.
fn read_as_a_client_s_text(sent: &[u8]) {
    let escaped = |escape: &dyn Fn(u8) -> String, special: &[u8]| -> String {
        let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && !special.contains(&byte);
        sent.iter()
            .map(|&byte| if is_plain(byte) { char::from(byte).into() } else { escape(byte) })
            .collect()
    };
    let nginx = escaped(&|byte| format!("\\x{byte:02X}"), b"\"\\");
    let apache = nginx.replace("\\x22", "\\\"").replace("\\x5C", "\\\\");
    let haproxy = escaped(&|byte| format!("#{byte:02X}"), b"\"#{|}");
    // A Basic user's name has no colon.
    let combined = |text: &str| {
        let user = text.replace(':', "");
        format!(
            r#"::1 - u{user}u [02/Jan/2027:00:00:00 +0000] "GET /{text}/ HTTP/1.1" 401 5 "-" "a{text}""#
        )
    };
    let lines = [
        combined(&nginx),
        combined(&apache),
        format!("2027-01-02T00:00:01Z stdout F Jan  2 00:00:01 web nginx: {}", combined(&nginx)),
        format!(
            r#"h2 2027-01-02T00:00:00.000000Z app/a/1 ::1:4000 - -1 -1 -1 401 - 1 1 "GET https://a:443/{nginx}/ HTTP/2.0" "a{nginx}" - - - "-" "-" "-" 0 2027-01-02T00:00:00.000000Z "-""#
        ),
        format!(
            r#"::1:4000 [02/Jan/2027:00:00:00.000] a b/c 0/0/0/0/0 401 1 - - ---- 1/1/0/0/0 0/0 {{a{haproxy}}} "GET /{haproxy}/ HTTP/1.1""#
        ),
    ];
    for line in lines {
        let mut parser = parser();
        let (record, _) = parser.parse(line.as_bytes()).unwrap().unwrap();
        let head = record.head;
        assert_eq!(
            (head.time, head.status),
            (floodweir_fuzz::START.as_nanos() as u64, Some(401)),
            "{line}"
        );
        assert_eq!((head.peer, field(record, Field::User)), (Peer::parse("::1"), None), "{line}");
        assert_eq!(field(record, Field::Path), Some(&[b"/", sent, b"/"].concat()[..]), "{line}");
        let agent = [b"a", sent].concat();
        assert!(record.named(Field::Header, "user-agent").all(|read| read == agent), "{line}");
    }
}

/// Whatever a JSON parser takes, in a field that is passed over, is passed over whole; and any text reads back whole.
fn read_as_json(value: &[u8]) {
    let Ok(text) = str::from_utf8(value) else { return };
    let other = if serde_json::from_str::<serde_json::Value>(text).is_ok() { text } else { "0" };
    let path = format!("/{text}/");
    let line = format!(
        r#"{{"other": {other},"time":1,"peer":"::1","method":"GET","path":{} }}"#,
        serde_json::json!(path)
    );
    let docker = serde_json::json!({"log": format!("{line}\n"), "stream": "stdout", "time": "-"})
        .to_string();
    for line in [line, docker] {
        let mut parser = parser();
        let (record, _) = parser.parse(line.as_bytes()).unwrap().unwrap();
        assert_eq!(field(record, Field::Path), Some(path.as_bytes()), "{line}");
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read_as_json(input);
    read_as_a_log(input);
    read_as_a_client_s_text(input);
});
