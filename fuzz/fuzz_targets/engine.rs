//! Sequences of calls through the Rust API.
#![no_main]

use std::path::Path;
use std::time::Duration;

use floodweir::{Charge, Decision, Limit, Limiter, ManualClock, Receipt, Turn, Wait, WaitStep};
use floodweir_fuzz::calls::{Script, Subject, Words};

struct Engine(Limiter, ManualClock);

impl Subject for Engine {
    fn new(limit: Limit, now: u64) -> Self {
        let clock = ManualClock::new(Duration::from_nanos(now));
        Engine(Limiter::builder(limit).clock(clock.clone()).build().unwrap(), clock)
    }

    fn set_time(&self, now: u64) {
        self.1.set(Duration::from_nanos(now));
    }

    fn check(&self, key: &[u8], cost: u64) -> (Decision, Words) {
        let decision = self.0.check_cost(key, cost);
        (decision, decision.receipt().to_words())
    }

    fn check_many(&self, keys: &[&[u8]], costs: Option<&[u64]>) -> Vec<(Decision, Words)> {
        let mut made: Vec<Decision> = Vec::new();
        match costs {
            None => self.0.check_many(keys, &mut made),
            Some(costs) => self.0.check_many_costs(keys, costs, &mut made),
        }
        made.into_iter().map(|decision| (decision, decision.receipt().to_words())).collect()
    }

    fn peek(&self, key: &[u8], cost: u64) -> Decision {
        self.0.peek(key, cost)
    }

    fn check_all(charges: &[(&Self, &[u8], u64)]) -> (Vec<Decision>, bool) {
        let mut charges: Vec<_> =
            charges.iter().map(|&(engine, key, cost)| Charge::new(&engine.0, key, cost)).collect();
        let passed = floodweir::check_all(&mut charges).is_none();
        (charges.iter().map(Charge::decision).collect(), passed)
    }

    fn reset(&self, key: &[u8]) {
        self.0.reset(key);
    }

    fn settle(&self, receipt: Words, actual: u64) {
        match actual {
            0 => self.0.refund(Receipt::from_words(receipt)),
            _ => self.0.settle(Receipt::from_words(receipt), actual),
        }
    }

    fn set_limit(&self, limit: Limit) {
        self.0.set_limit(limit);
    }

    fn set_scale(&self, scale: f64) -> bool {
        self.0.set_scale(scale).is_ok()
    }

    fn set_state(&self, key: &[u8], remaining: u64, reset_after: u64) {
        self.0.set_state(key, remaining, Duration::from_nanos(reset_after));
    }

    fn reserve(&self, key: &[u8], cost: u64, max_wait: u64) -> Option<(u64, Words)> {
        let Turn::Granted(turn) = self.0.reserve(key, cost, Duration::from_nanos(max_wait)) else {
            return None;
        };
        Some((turn.delay_ns(), turn.receipt().to_words()))
    }

    fn cancel(&self, receipt: Words) {
        self.0.cancel(Receipt::from_words(receipt));
    }

    fn check_anchored(&self, key: &[u8], cost: u64, date: &str) -> Decision {
        self.0.check_anchored(key, cost, date.parse().unwrap())
    }

    fn usage(&self, key: &[u8], date: Option<&str>) -> [u64; 3] {
        let usage = self.0.usage(key, date.map(|date| date.parse().unwrap()));
        [usage.used, usage.granted, usage.remaining]
    }

    fn grant(&self, key: &[u8], amount: u64, date: Option<&str>) -> bool {
        self.0.grant(key, amount, date.map(|date| date.parse().unwrap())).is_ok()
    }

    fn pause(&self, key: &[u8], length: u64) {
        self.0.pause(key, Duration::from_nanos(length));
    }

    fn release(&self, receipt: Words) {
        self.0.release(Receipt::from_words(receipt));
    }

    fn abandon_wait(&self, key: &[u8], cost: u64, max_wait: u64) {
        if let WaitStep::Done(decision) =
            Wait::new(&self.0, key, cost, Duration::from_nanos(max_wait)).step()
        {
            self.0.release(decision.receipt());
        }
    }

    fn restart(&mut self, limit: Limit, file: &Path) {
        self.0.save(file).unwrap();
        self.0 = Limiter::builder(limit).clock(self.1.clone()).load(file).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(|script: Script| script.run::<Engine>());
