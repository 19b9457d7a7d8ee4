//! The Rust node. fleet.rs describes its arguments and commands.

use std::error::Error;

use floodweir_redis::{Fleet, testing};
use floodweir_rules::{Call, Config, Rules};

const KEY: &str = "ключ🙂";
const CALLS: usize = 400;

fn spend(call: impl Fn() -> (bool, bool)) {
    let calls: Vec<_> = (0..CALLS).map(|_| call()).collect();
    let admitted = calls.iter().filter(|(allowed, _)| *allowed).count();
    println!("{admitted} {}", calls.iter().filter(|(_, degraded)| *degraded).count());
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let fleet = Fleet::connect(testing::patient(&arguments[1]))?;
    let rules = Rules::new(Config::from_file(&arguments[2])?)?;
    for line in std::io::stdin().lines() {
        match line?.split_once(' ') {
            Some(("alone", limit)) => {
                let limiter = fleet.limiter(limit, limit.parse()?).build()?;
                spend(|| {
                    let answer = limiter.check(KEY).wait();
                    (answer.is_allowed(), answer.source().is_degraded())
                });
            }
            Some(("named", name)) => spend(|| {
                let mut ticket = rules.acquire(name, &Call::new(KEY)).expect("the limiter exists");
                let verdict = ticket.wait();
                (verdict.is_allowed(), verdict.is_degraded())
            }),
            _ => println!("{} {}", fleet.stats().nodes, u8::from(fleet.stats().breaker_open)),
        }
    }
    Ok(())
}
