//! `state-file`: restarts, edits, kills, damage and a full disk.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use floodweir_rules::*;
use tempfile::TempDir;

use crate::support::*;

/// The rules that wrote `tests/vectors/state-format-1.bin`, by [`use_everything`].
const EVERYTHING: &str = "limiters: {
    bucket: {limit: 10/d}, leaky: {limit: leaky-bucket 10/d queue 9, mode: soft}, window: {limit: fixed-window 10/d},
    counter: {limit: sliding-counter 10/d}, log: {limit: sliding-log 10/d},
    quota: {limit: [100/s, 10/month], plans: {pro: 20/month in Asia/Seoul}, warn-at: 50%},
    login: {limit: 1/s, ban: {after: 1/h, for: [1d, 7d]}}}";

fn folder() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("floodweir.state");
    (folder, path)
}

fn open(path: &Path, block: &str, now: Duration) -> Result<Rules, Error> {
    let options = Options { clock: ManualClock::new(now).into(), ..Options::default() };
    Rules::with_options(config(&format!("state-file: '{}', {block}", path.display())), options)
}

fn spend(rules: &Rules, name: &str, call: Call, actual: u64) -> Reason {
    let mut ticket = rules.acquire(name, &Call { refundable: true, ..call }).unwrap();
    let reason = ticket.wait().reason();
    ticket.end(200, Some(actual));
    reason
}

fn used(rules: &Rules, name: &str, key: &str) -> u64 {
    rules.usage(name, &Account::new(key)).unwrap().wait().limits.last().unwrap().used
}

fn use_everything(rules: &Rules) {
    for name in ["bucket", "leaky", "window", "counter", "log"] {
        spend(rules, name, Call::new("k"), 4);
        spend(rules, name, Call::new("debtor"), 25);
    }
    spend(rules, "quota", Call { plan: b"pro", anchor: b"2026-06-20", ..Call::new("k") }, 12);
    spend(rules, "quota", Call { limit: b"30/month", ..Call::new("own") }, 7);
    assert!(rules.grant("quota", &Account::new("k"), 5).unwrap().wait());
    assert!(rules.pause("bucket", "paused", secs(7200)).unwrap().wait());
    assert_eq!([(); 3].map(|()| spend(rules, "login", Call::new("k"), 1))[2], Reason::Banned);
}

/// An hour later.
fn assert_has_everything(rules: &Rules) {
    for name in ["bucket", "leaky", "window", "counter", "log"] {
        assert_eq!(used(rules, name, "k"), 4, "{name}");
        assert!(used(rules, name, "debtor") >= 24, "{name}");
    }
    let month = rules.usage("quota", &Account::new("k")).unwrap().wait().limits[0];
    assert_eq!(
        (month.used, month.granted, month.remaining, month.resets_at),
        (12, 5, 13, START + secs(18 * 86_400))
    );
    assert_eq!(used(rules, "quota", "own"), 7);
    assert_eq!(rules.peek("bucket", "paused", "").unwrap().wait().paused_for, Some(secs(3600)));
    assert_eq!(rules.peek("login", "k", "").unwrap().wait().banned_for, Some(secs(23 * 3600)));
    spend(rules, "quota", Call { plan: b"pro", anchor: b"2026-06-20", ..Call::new("k") }, 12);
    assert_eq!(rules.drain_events(), [], "it was warned already");
}

#[test]
fn everything_outlasts_two_restarts() {
    let (_folder, path) = folder();
    let first = open(&path, EVERYTHING, START).unwrap();
    use_everything(&first);
    let label = |rules: &Rules| {
        rules.peek("bucket", "a-secret-of-some-length", "").unwrap().wait().identity
    };
    let masked = label(&first);
    drop(first);
    open(&path, EVERYTHING, START + secs(1800)).unwrap().close();
    let third = open(&path, EVERYTHING, START + secs(3600)).unwrap();
    assert_has_everything(&third);
    assert_eq!(label(&third), masked);
}

#[test]
fn format_1_opens_whole() {
    let (_folder, path) = folder();
    std::fs::write(&path, include_bytes!("../vectors/state-format-1.bin")).unwrap();
    assert_has_everything(&open(&path, EVERYTHING, START + secs(3600)).unwrap());
}

#[test]
fn edited_rules_load_it_as_a_reload_would() {
    for edited in [
        "6/h",
        "[1/s, 20/d]",
        "sliding-log 9/d",
        "calendar 12/day",
        "[concurrent 1, fixed-window 5/d]",
    ] {
        let (_folder, path) = folder();
        let block = |limit| format!("limiters: {{r: {{limit: {limit}}}, gone: {{limit: 1/s}}}}");
        let (reloaded, _) = load(&block("10/d"));
        for rules in [&open(&path, &block("10/d"), START).unwrap(), &reloaded] {
            spend(rules, "r", Call::new("k"), 8);
        }
        let edited = block(edited).replace(", gone: {limit: 1/s}", "");
        reloaded.reload(config(&edited)).unwrap();
        let state = |rules: &Rules| rules.peek("r", "k", "any").unwrap().wait().limits;
        let restarted = state(&open(&path, &edited, START).unwrap());
        assert!(restarted.iter().any(|limit| limit.used >= 5), "{edited}");
        assert_eq!(restarted, state(&reloaded), "{edited}");
    }
}

#[test]
fn a_damaged_file_is_set_aside_and_the_rules_start() {
    let (folder, path) = folder();
    for number in 1..=2 {
        use_everything(&open(&path, EVERYTHING, START).unwrap());
        let bytes = std::fs::read(&path).unwrap();
        std::fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
        let rules = open(&path, EVERYTHING, START).unwrap();
        assert_has(
            &rules.drain_events()[0].to_string(),
            &["state-file-error", "checksum", &format!("damaged-{number}")],
        );
        assert_eq!(used(&rules, "bucket", "k"), 0);
    }
    assert!(folder.path().join("floodweir.state.damaged-1").exists());
}

#[test]
fn a_file_that_cannot_be_used_stops_the_start() {
    let (folder, path) = folder();
    let error = |path: &Path| open(path, EVERYTHING, START).unwrap_err().to_string();
    let running = open(&path, EVERYTHING, START).unwrap();
    assert_has(&error(&path), &["floodweir.state-file", "is in use"]);
    assert_has(&error(&folder.path().join("missing/state")), &["cannot write", "missing/state"]);
    assert_has(&error(folder.path()), &["is a folder"]);
    assert_has(&running.reload(config(EVERYTHING)).unwrap_err().to_string(), &["restart"]);
    running.close();
    drop(open(&path, EVERYTHING, START).unwrap());
    running.reopen().unwrap();
    assert_has(&error(&path), &["is in use"]);
    drop(running);

    floodweir::Limiter::new("1/s".parse().unwrap()).save(&path).unwrap();
    assert_has(&error(&path), &["saved by a limiter"]);
}

const BUSY: &str = "state-interval: 100ms, limiters: {r: {limit: 1000000000/year}}";

/// The process that the next tests start. It charges until its input ends, and prints what it knows to be saved.
#[test]
#[ignore = "it is run by other tests"]
fn busy_process() {
    let Ok(path) = std::env::var("STATE_FILE") else { return };
    let rules = open(path.as_ref(), BUSY, START).unwrap();
    std::thread::spawn(|| std::process::exit(std::io::stdin().lines().count() as i32));
    rules.on_event(|event| println!("{event}"));
    (0..20_000).for_each(|key| _ = spend(&rules, "r", Call::new(&key.to_string()), 1));
    loop {
        spend(&rules, "r", Call::new("k"), 1);
        let count = used(&rules, "r", "k");
        if std::env::var("ON_A_TIMER").is_ok() {
            std::thread::sleep(Duration::from_millis(5));
        } else if rules.save().is_ok() {
            println!("saved {count}");
        }
    }
}

fn spawn(path: &Path, setup: &str) -> (Child, impl Iterator<Item = String> + use<>) {
    let mut child = Command::new("sh")
        .args(["-c", &format!("{setup}; exec \"$0\" busy_process --ignored --nocapture")])
        .arg(std::env::current_exe().unwrap())
        .env("STATE_FILE", path)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    (child, lines)
}

fn kill(mut child: Child) {
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn a_kill_in_mid_save_never_loses_the_file() {
    let (folder, path) = folder();
    for round in 1..=6 {
        let (child, mut lines) = spawn(&path, "true");
        let saved: u64 = lines.find_map(|line| line.rsplit_once("saved ")?.1.parse().ok()).unwrap();
        assert_has(&open(&path, BUSY, START).unwrap_err().to_string(), &["is in use"]);
        std::thread::sleep(Duration::from_millis(7 * round));
        kill(child);
        let rules = open(&path, BUSY, START).unwrap();
        assert!(used(&rules, "r", "k") >= saved && used(&rules, "r", "19999") == round);
        assert_eq!(rules.drain_events(), []);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn the_timer_saves_with_nobody_asking() {
    let (folder, path) = folder();
    let (child, _lines) = spawn(&path, "export ON_A_TIMER=1");
    let copy = folder.path().join("copy");
    while std::fs::copy(&path, &copy).is_err()
        || used(&open(&copy, BUSY, START).unwrap(), "r", "k") == 0
    {
        std::thread::sleep(Duration::from_millis(50));
    }
    kill(child);
    assert!(used(&open(&path, BUSY, START).unwrap(), "r", "k") > 0);
}

/// A limit on the size of files fails a write halfway, as a full disk does, and needs no privilege.
#[test]
fn a_write_that_fails_is_reported_and_leaves_the_last_good_file() {
    let (_folder, path) = folder();
    spend(&open(&path, BUSY, START).unwrap(), "r", Call::new("early"), 3);
    let (child, mut lines) = spawn(&path, "trap '' XFSZ; ulimit -f 16; export ON_A_TIMER=1");
    assert_has(
        &lines.find(|line| line.contains("state-file-error")).unwrap(),
        &["cannot write", "floodweir.state"],
    );
    kill(child);
    assert_eq!(used(&open(&path, BUSY, START).unwrap(), "r", "early"), 3);
}

#[test]
fn a_flood_of_addresses_takes_no_customers_quota_or_warning() {
    for (limits, caller) in [
        ("limit: 2/month, warn-at: 50%", user("ann")),
        ("limit: 2/30d", user("ann")),
        ("limit: 1000/month, plans: {anonymous: 2/month}, warn-at: 1%", user("ann")),
        ("limit: 2/m", Identity { limits: &[("r", "fixed-window 1000/d")], ..user("ann") }),
    ] {
        let (_folder, path) = folder();
        let block = format!("refusal-log: off, rules: {{r: {{max-keys: 100, {limits}}}}}");
        let calls = if limits.contains("1%") { 10 } else { 1 };
        assert_eq!(open(&path, &block, START).unwrap().passes(calls, caller), calls);
        let rules = open(&path, &block, START).unwrap();
        for address in (0..3000u32).flat_map(|address| [0x0b00_0000 + address; 2]) {
            let peer = std::net::IpAddr::from(address.to_be_bytes()).into();
            assert!(rules.ask(Request { peer, ..request("/") }).is_allowed());
        }
        assert!(rules.metrics().policies[0].evicted > 0);
        assert_eq!(used(&rules, "r", "user=ann"), calls as u64, "{limits}");
        rules.drain_events();
        assert_eq!(rules.passes(1, caller), 1);
        assert_eq!(rules.drain_events(), [], "{limits}");
    }
}
