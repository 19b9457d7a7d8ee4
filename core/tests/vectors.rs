//! The shared vectors, and real traffic with known results.

mod common;

use std::path::Path;
use std::time::Duration;

use common::limiter;
use floodweir::Decision;

fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    table.lines().skip(1).map(|line| line.split('\t').collect())
}

fn read(path: &str) -> std::io::Result<String> {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path))
}

#[test]
fn every_decision_vector_passes() {
    let table = read("tests/vectors/decisions.tsv").unwrap();
    let rows: Vec<_> = rows(&table).collect();
    assert!(rows.len() > 200);
    for case in rows.chunk_by(|a, b| a[0] == b[0]) {
        let (limiter, clock) = limiter(case[0][1]);
        for row in case {
            let number = |column: usize| row[column].parse::<u64>().unwrap();
            let time = |column| Duration::from_nanos(number(column));
            let expected = match row[5] {
                "allowed" => Decision::allowed(number(6), time(8), time(9)),
                "denied" => Decision::denied(number(6), time(7), time(8)),
                _ => Decision::too_costly(number(6), time(8)),
            };
            clock.set(time(2));
            assert_eq!(limiter.check_cost(row[3], number(4)), expected, "{row:?}");
        }
    }
}

fn refusals(
    trace: &str,
    limit: &str,
    call: impl Fn(&[&str]) -> (Duration, String, u64),
) -> Option<usize> {
    let Ok(table) = read(&format!("../../shared/traces/{trace}")) else {
        eprintln!("skipped: ../shared/traces/{trace} is not here");
        return None;
    };
    let (limiter, clock) = limiter(limit);
    let refused = rows(&table).filter(|row| {
        let (time, key, cost) = call(row);
        clock.set(time);
        !limiter.check_cost(key, cost).is_allowed()
    });
    Some(refused.count())
}

#[test]
fn a_day_of_web_traffic_gives_the_known_refusals() {
    let call = |row: &[&str]| (Duration::from_secs(row[0].parse().unwrap()), row[1].to_owned(), 1);
    for (limit, expected) in [
        ("10/m burst 5", 1832),
        ("sliding-counter 10/m", 883),
        ("fixed-window 10/m", 535),
        ("sliding-log 10/m", 1015),
    ] {
        if let Some(refused) = refusals("nasa-1995-08-01.tsv", limit, call) {
            assert_eq!(refused, expected, "{limit}");
        }
    }
}

#[test]
fn model_traffic_with_costs_gives_the_known_refusals() {
    let call = |row: &[&str]| {
        (Duration::from_micros(row[0].parse().unwrap()), String::new(), row[1].parse().unwrap())
    };
    if let Some(refused) = refusals("azure-llm-2023.tsv", "400000/m burst 50000", call) {
        assert_eq!(refused, 1488);
    }
}
