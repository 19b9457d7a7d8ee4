//! Every line of a log is counted once and read as it would be alone, and requests come out in order of time.
#![no_main]

use std::cell::Cell;
use std::io::Read;
use std::time::Duration;

use floodweir_cli::log::Parser;
use floodweir_cli::log::merge::{Source, merge};
use floodweir_cli::log::record::{Field, Record};

fn parser() -> Parser {
    Parser::new(|_| true)
}

fn fields(record: &Record) -> Vec<(Field, Vec<u8>)> {
    record.fields().map(|(field, text)| (field, text.into())).collect()
}

fn lines(log: &[u8]) -> Vec<&[u8]> {
    let lines =
        log.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    lines.flat_map(|line| line.split(|&byte| byte == b'\r')).collect()
}

fn read_as_a_log(log: &[u8]) {
    let lines = lines(log);
    let (start, rest) = log.split_at(log.len() / 2);
    let sources = vec![Source::new("log".into(), start.chain(rest))];
    let (mut order, mut moved) = (Vec::new(), 0);
    let flaws = merge(sources, parser(), Duration::from_secs(300), &Cell::new(false), |record| {
        let (head, mut fresh) = (record.head, parser());
        let alone = fresh.parse(lines[head.line as usize - 1]).unwrap().unwrap();
        assert_eq!(
            (head.peer, head.status, fields(&record)),
            (alone.head.peer, alone.head.status, fields(&alone))
        );
        assert!(head.time >= alone.head.time);
        moved += u64::from(head.time > alone.head.time);
        order.push((head.time, head.line));
    })
    .unwrap();
    assert!(order.is_sorted_by(|a, b| a < b), "{order:?}");
    assert_eq!(moved, flaws.late);
    let skipped: u64 = flaws.skipped.values().map(|skipped| skipped.lines).sum();
    let with_text = lines.iter().filter(|line| parser().parse(line) != Ok(None)).count();
    assert_eq!(order.len() + skipped as usize, with_text);
}

/// Whatever a client sends, a server's escaping of it reads back whole and shifts no other field.
fn read_as_a_client_s_text(sent: &[u8]) {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\x{byte:02X}"),
    };
    let text: String = sent.iter().map(escape).collect();
    let line = format!(
        r#"::1 - u{text}u [02/Jan/2027:00:00:00 +0000] "GET /{text}/ HTTP/1.1" 401 5 "-" "a{text}""#
    );
    let mut parser = parser();
    let record = parser.parse(line.as_bytes()).unwrap().unwrap();
    assert_eq!(
        (record.head.time, record.head.status),
        (floodweir_fuzz::START.as_nanos() as u64, Some(401))
    );
    let texts: Vec<_> = record.fields().map(|(_, text)| text).collect();
    let [user, path, agent] = [["u", "u"], ["/", "/"], ["a", ""]]
        .map(|[start, end]| [start.as_bytes(), sent, end.as_bytes()].concat());
    assert_eq!(texts, [&user[..], b"GET", &path, b"user-agent", &agent]);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read_as_a_log(input);
    read_as_a_client_s_text(input);
});
