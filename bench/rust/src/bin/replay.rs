//! `floodweir replay` beside `awk` counting the same log's lines by client. It runs the command that is built beside it.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use floodweir_bench::{median, table, verdict, wanted};

const LINES: u64 = 10_000_000;
const ROUNDS: usize = 3;
const AWK: &str = "{ lines[$1]++ } END { for (client in lines) print lines[client], client }";

const ONE_RULE: &str = "floodweir: {rules: {each-address: {key: ip, limit: 60/m burst 20}}}";
const FIVE_RULES: &str = "
floodweir:
  exclude: [/static/**]
  rules:
    everyone: {key: global, limit: 10000/s}
    each-address: {key: ip, limit: 60/m burst 20}
    login: {match: POST /login, key: ip, limit: sliding-log 20/m, ban: {after: 20/m, for: [1m, 15m]}}
    api: {match: /api/**, limit: [20/s burst 50, sliding-counter 1000/h]}
    search-trial: {match: GET /api/search, limit: 30/m, mode: shadow}
";

/// Writes a Combined log of 120 requests a second, up to 3 seconds out of order. A client's share falls with its rank.
fn write_log(path: &Path, lines: u64, clients: u32) -> std::io::Result<()> {
    const AGENTS: [&str; 3] = [
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36",
        "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
        "okhttp/4.12.0",
    ];
    let mut random = fastrand::Rng::with_seed(clients.into());
    let mut log = BufWriter::with_capacity(1 << 20, File::create(path)?);
    for line in 0..lines {
        let rank = (100.0 * (f64::from(clients) / 100.0 + 1.0).powf(random.f64())) as u32 - 100;
        let peer = std::net::Ipv4Addr::from_bits(rank.wrapping_mul(2_654_435_761));
        let second = line / 120 + random.u64(..4);
        let (hour, minute, second, id) =
            (second / 3600, second / 60 % 60, second % 60, random.u32(..100_000));
        write!(log, "{peer} - - [02/Jan/2027:{hour:02}:{minute:02}:{second:02} +0000] \"")?;
        match random.u32(..100) {
            ..2 => write!(log, "POST /login"),
            2..10 => write!(log, "GET /api/search?q=item+{id}"),
            10..40 => write!(log, "GET /api/orders/{id}"),
            40..70 => write!(log, "GET /products/{id}/reviews"),
            _ => write!(log, "GET /static/assets/chunk-{id}.js"),
        }?;
        writeln!(
            log,
            " HTTP/1.1\" 200 {id} \"https://shop.example/\" \"{}\"",
            AGENTS[rank as usize % 3]
        )?;
    }
    log.into_inner()?.sync_all()
}

/// Runs a program to its end, and returns its wall and CPU seconds and its peak memory in MiB.
fn measure(command: &mut Command) -> [f64; 3] {
    let began = Instant::now();
    #[expect(clippy::zombie_processes, reason = "wait4 reaps it, and tells what it used")]
    let child =
        command.env("LC_ALL", "C").stdout(Stdio::null()).spawn().expect("the program starts");
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers, and both pointers are to live locals.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{command:?} failed");
    let cpu =
        [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6);
    let unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    [
        began.elapsed().as_secs_f64(),
        cpu[0] + cpu[1],
        usage.ru_maxrss as f64 * unit / f64::from(1 << 20),
    ]
}

fn main() -> std::io::Result<()> {
    let floodweir = std::env::current_exe()?.with_file_name("floodweir");
    let folder = tempfile::tempdir_in(floodweir.parent().expect("a program is in a folder"))?;
    let (log, rules) = (folder.path().join("access.log"), folder.path().join("rules.yml"));
    let replay = |text: &str| {
        fs::write(&rules, text).expect("the rules are written");
        measure(Command::new(&floodweir).args(["replay", "--rules"]).args([&rules, &log]))
    };
    // mawk is the fastest awk.
    let awk = if Command::new("mawk").arg("BEGIN {}").status().is_ok() { "mawk" } else { "awk" };

    if wanted("speed") {
        let title =
            format!("Replay of 10 M lines, in seconds, beside {awk} counting them by client");
        table(&title, &["Clients", "Rules", "Replay", "Its CPU time", awk, "Ratio", "Target 1x"]);
        for clients in [10_000, 1_000_000] {
            write_log(&log, LINES, clients)?;
            let round = |_| {
                [
                    replay(ONE_RULE),
                    replay(FIVE_RULES),
                    measure(Command::new(awk).arg(AWK).arg(&log)),
                ]
            };
            let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
            let middle = |rival: usize, figure: usize| {
                median(rounds.iter().map(|round| round[rival][figure]).collect())
            };
            for (rival, rules) in [1, 5].into_iter().enumerate() {
                let (ours, cpu, theirs) = (middle(rival, 0), middle(rival, 1), middle(2, 0));
                println!(
                    "| {clients} | {rules} | {ours:.2} | {cpu:.2} | {theirs:.2} | {:.2}x | {} |",
                    theirs / ours,
                    verdict(ours <= theirs)
                );
            }
        }
    }
    if wanted("memory") {
        table(
            "Replay's peak memory with 5 rules, in MiB",
            &["Clients", "1 M lines", "10 M lines", "Ratio", "Target: under 1.5x"],
        );
        for clients in [10_000, 100_000] {
            let [short, long] = [LINES / 10, LINES]
                .map(|lines| write_log(&log, lines, clients).map(|()| replay(FIVE_RULES)[2]));
            let (short, long) = (short?, long?);
            println!(
                "| {clients} | {short:.0} | {long:.0} | {:.2}x | {} |",
                long / short,
                verdict(long < 1.5 * short)
            );
        }
    }
    Ok(())
}
