//! Counts the permits that the replayed requests hold, and their peaks.

use foldhash::HashMap;

use super::hits::{Hits, Met};

/// The most permits that were held at once.
#[derive(Default)]
pub struct Peaks {
    /// By rule, for all its clients together.
    pub of_rules: HashMap<u16, u64>,
    /// By rule and tier, for any one client.
    pub of_clients: HashMap<(u16, u16), u64>,
}

#[derive(Default)]
pub struct Permits {
    by_rule: HashMap<u16, u64>,
    /// By digest, those that hold any.
    by_client: HashMap<u64, u64>,
    pub peaks: Peaks,
}

impl Permits {
    /// Counts those of a request that has been given them, and returns what to [`release`](Self::release).
    pub fn hold(&mut self, hits: &Hits) -> Vec<Met> {
        let holds = |met: &&Met| met.takes_permits && !met.refused && met.cost > 0;
        let held: Vec<_> = hits.met.iter().filter(holds).copied().collect();
        for met in &held {
            let raise = |count: &mut u64, peak: &mut u64| {
                *count += met.cost;
                *peak = (*count).max(*peak);
            };
            raise(
                self.by_rule.entry(met.rule).or_default(),
                self.peaks.of_rules.entry(met.rule).or_default(),
            );
            raise(
                self.by_client.entry(met.digest).or_default(),
                self.peaks.of_clients.entry((met.rule, met.tier)).or_default(),
            );
        }
        held
    }

    pub fn release(&mut self, held: &[Met]) {
        for met in held {
            *self.by_rule.entry(met.rule).or_default() -= met.cost;
            let count = self.by_client.entry(met.digest).or_default();
            *count -= met.cost;
            if *count == 0 {
                self.by_client.remove(&met.digest);
            }
        }
    }
}
