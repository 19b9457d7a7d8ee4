//! Follows each client's requests, to find the limits that it needs. A client is one key of one rule and plan.

mod needs;
mod tier;

use floodweir_rules::{Description, Limit};

use self::needs::Needs;
pub use self::tier::Tier;

use crate::log::time::SECOND;

/// The most clients that are followed, over all rules. Later ones are decided and counted, but not listed.
pub const MAX_CLIENTS: usize = 10_000_000;

/// What tells a key's digest in one tier from its digest in another.
pub fn salt(tier: usize) -> u64 {
    (tier as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// One request of one client.
#[derive(Clone, Copy)]
pub struct Visit {
    pub time: u64,
    pub digest: u64,
    pub cost: u64,
    pub duration: u64,
    pub rule: u16,
    pub tier: u16,
    /// Whether its status keeps its charge.
    pub kept: bool,
    pub whole_second: bool,
    /// Whether the rule refuses it whatever its limits say.
    pub is_malformed: bool,
}

/// The clients of every rule.
#[derive(Default)]
pub struct Clients {
    /// The tiers of the file's rules, and then that of the preflight limit once a request has met it.
    pub rules: Vec<Vec<Tier>>,
    pub followed: usize,
    /// A second, once any request has come with a time in whole seconds. All are then taken so.
    slack: u64,
    now: u64,
    /// The client of each visit at hand.
    found: Vec<Option<usize>>,
}

impl Clients {
    pub fn new(description: &Description) -> Clients {
        let rules = description.rules.iter().map(|rule| {
            let plans =
                rule.plans.iter().map(|(plan, limits)| Tier::new(Some(plan.clone()), limits, 0));
            std::iter::once(Tier::new(None, &rule.limits, 0)).chain(plans).collect()
        });
        Clients { rules: rules.collect(), ..Clients::default() }
    }

    pub fn add_preflight(&mut self, limits: &[Limit]) {
        self.rules.push(vec![Tier::new(None, limits, self.slack)]);
    }

    /// Counts visits, which come in order of time. A short loop of its own lets the cache misses of many clients overlap.
    pub fn add(&mut self, visits: &[Visit]) {
        let mut found = std::mem::take(&mut self.found);
        found.clear();
        found.extend(visits.iter().map(|visit| {
            let tier = &self.rules[usize::from(visit.rule)][usize::from(visit.tier)];
            tier.find(visit.digest)
                .inspect(|&client| tier.needs.iter().for_each(|needs| needs.prefetch(client)))
        }));
        for (visit, client) in visits.iter().zip(&found) {
            if visit.whole_second && self.slack == 0 {
                self.use_whole_seconds();
            }
            let is_floored = self.slack == 0 || visit.whole_second;
            self.now = self.now.max(if is_floored {
                visit.time
            } else {
                visit.time - visit.time % SECOND
            });
            let tier = &mut self.rules[usize::from(visit.rule)][usize::from(visit.tier)];
            let client = client.or_else(|| tier.find(visit.digest)).or_else(|| {
                (self.followed < MAX_CLIENTS).then(|| {
                    self.followed += 1;
                    tier.add_client(visit.digest)
                })
            });
            if let Some(client) = client {
                tier.add_visit(client, self.now, visit);
            }
        }
        self.found = found;
    }

    #[cold]
    fn use_whole_seconds(&mut self) {
        self.slack = SECOND;
        self.rules.iter_mut().flatten().for_each(|tier| tier.set_slack(SECOND));
    }

    /// At least as many keys as the rules' limits would have held at once.
    pub fn most_keys(&self) -> u64 {
        self.rules.iter().flatten().flat_map(|tier| &tier.needs).map(Needs::most_keys).sum()
    }

    /// Ends the counting, after which the tiers have their figures.
    pub fn finish(&mut self) {
        self.rules.iter_mut().flatten().flat_map(|tier| &mut tier.needs).for_each(Needs::finish);
        // Usage follows a key from plan to plan, so its needs in each say too little.
        for tiers in self.rules.iter_mut().filter(|tiers| tiers.len() > 1) {
            for own in 0..tiers.len() {
                let has_moved = |&client: &usize| {
                    let key = tiers[own].clients[client].digest ^ salt(own);
                    (0..tiers.len())
                        .any(|other| other != own && tiers[other].find(key ^ salt(other)).is_some())
                };
                let moved: Vec<_> = (0..tiers[own].clients.len()).filter(has_moved).collect();
                tiers[own].unsure.extend(moved);
            }
        }
    }
}
