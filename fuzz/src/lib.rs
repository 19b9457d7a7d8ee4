//! What several fuzz targets share.

pub mod calls;
#[path = "../../core/tests/model/mod.rs"]
mod model;
mod subject;

use std::time::Duration;

use floodweir_rules::{Config, Identity, ManualClock, Options, Request, Rules};

/// 2027-01-02T00:00:00Z
pub const START: Duration = Duration::from_secs(1_798_848_000);

/// Rules without Redis, on a clock that stands still.
pub fn rules(config: Config) -> Rules {
    let options = Options {
        clock: ManualClock::new(START).into(),
        ignore_redis: true,
        ignore_state_file: true,
        is_simulated: true,
        ..Options::default()
    };
    Rules::with_options(config, options).expect("a valid file makes rules")
}

/// Rules from the value of `floodweir:`.
pub fn rules_from(block: &str) -> Rules {
    rules(
        Config::from_yaml(format!("floodweir: {block}"), "fuzz")
            .expect("the target's own rules are valid"),
    )
}

/// The name, key and cost of each rule that a request is charged to.
pub fn charges(rules: &Rules, request: &Request) -> Vec<(String, Vec<u8>, u64)> {
    let mut charges = Vec::new();
    _ = rules.check_traced(request, &Identity::default(), &mut |hit| {
        charges.push((hit.name.into(), hit.key.into(), hit.cost))
    });
    charges
}
