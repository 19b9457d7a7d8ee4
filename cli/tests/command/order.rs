//! Lines out of order, and several logs at once.

use floodweir_cli::log::order::Sorter;
use floodweir_cli::log::record::{Draft, Record};
use floodweir_cli::log::time::SECOND;

use crate::*;

#[test]
fn five_minutes_of_disorder_are_put_right_with_ties_in_file_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let seconds: Vec<u64> = (0..5000).map(|line| line / 3 + random.u64(..=300)).collect();
    let mut expected: Vec<u64> = (1..=5000).collect();
    expected.sort_by_key(|&line| seconds[line as usize - 1]);
    assert_eq!(numbers(&Folder::with_rule("limit: 2/s").each(at(seconds)), "line"), expected);
}

#[test]
fn a_later_line_is_still_decided_and_is_reported() {
    let folder = Folder::with_rule("limit: 9/s");
    let log = at([100, 1000, 1000, 0]);
    assert_eq!(numbers(&folder.each(&log), "line"), [1, 4, 2, 3]);
    let summary = folder.summary(&log);
    assert_eq!(summary["late"], 1);
    assert!(summary["warnings"][0].as_str().unwrap().contains("--disorder"));
    assert_eq!(
        numbers(&folder.replay(&["--each", "--disorder", "1h", "log"]).json(), "line"),
        [4, 1, 2, 3]
    );
}

#[test]
fn one_wild_time_disturbs_no_other_line() {
    let lines = Folder::with_rule("limit: 9/s").each(at([5, 999_999_999, 3, 4]));
    assert_eq!(numbers(&lines, "line"), [3, 4, 1, 2]);
}

#[test]
fn rotated_and_overlapping_logs_merge_in_any_order() {
    let folder = Folder::with_rule("limit: 7/m");
    let expected = numbers(&folder.each(at(0..3000)), "status");
    folder
        .write("new", at((1000..3000).step_by(2)))
        .write("other", at((1001..3000).step_by(2)))
        .write("old", at(0..1000));
    let lines =
        folder.write("empty", "").replay(&["--each", "new", "empty", "other", "old"]).json();
    assert_eq!(numbers(&lines, "status"), expected);
    assert_eq!(
        [&lines[999]["file"], &lines[1000]["file"], &lines[1001]["file"]],
        ["old", "new", "other"]
    );
}

#[test]
fn a_full_sorter_lets_requests_go_early_and_loses_none() {
    let out = std::cell::RefCell::new(Vec::new());
    let mut sorter = Sorter::new(10_000, |record: Record| out.borrow_mut().push(record.head.line));
    let mut draft = Draft::default();
    for line in 0..10_000 {
        (draft.head.time, draft.head.line) = (line / 5000 * SECOND, line);
        sorter.push(draft.record());
        assert!(line < out.borrow().len() as u64 + 250);
    }
    assert_eq!(sorter.finish(), 0);
    assert!(out.into_inner().into_iter().eq(0..10_000));
}

#[test]
fn requests_that_wait_are_printed_in_the_order_of_arrival() {
    let folder = Folder::with_rule("limit: leaky-bucket 1/s queue 2");
    let lines = folder.each(at([0; 4]));
    assert_eq!(
        (numbers(&lines, "line"), numbers(&lines, "status")),
        (vec![1, 2, 3, 4], vec![200, 200, 200, 429])
    );
    assert_eq!(lines[2]["waited"], 2.0);
    assert_eq!(folder.summary(at([0; 4]))["delayed"], 2);
}

#[test]
fn a_request_that_waits_in_vain_counts_against_its_client() {
    let summary =
        Folder::with_rule("limit: fixed-window 1/10s, max-wait: 5s").summary(at([7, 8, 9]));
    assert_eq!(
        [&summary["delayed"], &summary["blocked"], &summary["clients"][0]["refused"]],
        [1, 1, 1]
    );
}
