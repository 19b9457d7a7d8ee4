//! Runs a test on local state, and then on Redis.

use floodweir_redis::testing::{Server, eventually};
use floodweir_rules::*;

use crate::support::*;

pub struct Scene {
    pub clock: ManualClock,
    pub redis: String,
}

impl Scene {
    pub fn config(&self, fields: &str) -> Config {
        config(&format!("{}limiters: {{r: {{{fields}}}}}", self.redis))
    }

    pub fn node(&self, fields: &str) -> Rules {
        self.start(self.config(fields))
    }

    /// A node with one rule, named `r`.
    pub fn rule(&self, fields: &str) -> Rules {
        self.start(config(&format!("{}rules: {{r: {{{fields}}}}}", self.redis)))
    }

    fn start(&self, config: Config) -> Rules {
        let clock = self.clock.clone().into();
        let options = Options { clock, redis_uses_clock: true, ..Options::default() };
        Rules::with_options(config, options).unwrap()
    }
}

pub fn on_both(test: impl Fn(&Scene)) {
    test(&Scene { clock: ManualClock::new(START), redis: String::new() });
    let server = Server::start();
    test(&on_redis(&server));
}

pub fn on_redis(server: &Server) -> Scene {
    let redis = format!("redis: {{url: '{}', timeout: 30s, startup-wait: 30s}}, ", server.url());
    Scene { clock: ManualClock::new(START), redis }
}

/// The ticket, once the backend has answered.
pub fn take(rules: &Rules, call: Call) -> Ticket {
    let mut ticket = rules.acquire("r", &Call { refundable: true, ..call }).unwrap();
    eventually("an answer", || ticket.state() != State::Pending);
    ticket
}
