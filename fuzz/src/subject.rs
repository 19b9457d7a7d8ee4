//! The calls that a script makes on a limiter.

use std::path::Path;

use floodweir::{Decision, Limit};

/// A receipt's words.
pub type Words = [u64; 5];

/// One limiter with its own manual clock, through some interface.
pub trait Subject {
    fn new(limit: Limit, now: u64) -> Self;
    fn set_time(&self, now: u64);
    fn check(&self, key: &[u8], cost: u64) -> (Decision, Words);
    /// Each call's decision. Without costs, each is 1.
    fn check_many(&self, keys: &[&[u8]], costs: Option<&[u64]>) -> Vec<(Decision, Words)>;
    fn peek(&self, key: &[u8], cost: u64) -> Decision;
    /// Each charge's decision, and whether all passed.
    fn check_all(charges: &[(&Self, &[u8], u64)]) -> (Vec<Decision>, bool);
    fn reset(&self, key: &[u8]);
    /// An actual cost of 0 is a refund.
    fn settle(&self, receipt: Words, actual: u64);
    fn set_limit(&self, limit: Limit);
    fn set_scale(&self, scale: f64) -> bool;
    fn set_state(&self, key: &[u8], remaining: u64, reset_after: u64);
    /// The delay and receipt of a turn that was granted.
    fn reserve(&self, key: &[u8], cost: u64, max_wait: u64) -> Option<(u64, Words)>;
    fn cancel(&self, receipt: Words);
    fn check_anchored(&self, key: &[u8], cost: u64, date: &str) -> Decision;
    /// What is used, granted and remaining.
    fn usage(&self, key: &[u8], date: Option<&str>) -> [u64; 3];
    fn grant(&self, key: &[u8], amount: u64, date: Option<&str>) -> bool;
    fn pause(&self, key: &[u8], length: u64);
    fn release(&self, receipt: Words);
    /// Takes the first step of a wait, and abandons it.
    fn abandon_wait(&self, key: &[u8], cost: u64, max_wait: u64);
    /// Saves the limiter, and goes on with one that is loaded from the file.
    fn restart(&mut self, limit: Limit, file: &Path);
}
