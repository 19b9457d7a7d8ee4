//! The rules against one engine check, and the tower layer against tower_governor.

mod layer;
mod matching;

use std::net::Ipv4Addr;

use floodweir_bench::wanted;
use floodweir_rules::{Config, Rules};

const CALLS: usize = 200_000;

/// Every call passes, and no key recovers during a run.
const AMPLE: &str = "1/s burst 100000000";

fn main() {
    if wanted("matching") {
        matching::targets();
        matching::conditions();
    }
    if wanted("features") {
        matching::features();
    }
    if wanted("tower") {
        layer::run();
    }
}

fn load(rules: &str) -> Rules {
    let config = Config::from_yaml(format!("floodweir: {{{rules}}}"), "benchmark");
    Rules::new(config.expect("valid rules")).expect("local rules")
}

fn address(client: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(client.wrapping_mul(0x9e37_79b9))
}
