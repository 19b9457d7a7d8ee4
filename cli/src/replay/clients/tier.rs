//! The clients of one rule and plan.

use floodweir_rules::Limit;
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;

use super::Visit;
use super::needs::Needs;
use crate::replay::demand::Shape;
use crate::replay::hits::is_concurrent;

pub struct Client {
    pub digest: u64,
    pub requests: u64,
}

/// A rule's `limit`, or one of its plans.
#[derive(Default)]
pub struct Tier {
    pub plan: Option<String>,
    /// In the order of their first requests.
    pub clients: Vec<Client>,
    by_digest: HashTable<u32>,
    /// One for each limit.
    pub needs: Vec<Needs>,
    /// The clients that may be refused whatever their needs say.
    pub(super) unsure: HashSet<usize>,
    /// The highest cost of each client that has one above 1.
    highest_costs: HashMap<usize, u64>,
}

impl Tier {
    pub(super) fn new(plan: Option<String>, limits: &[Limit], slack: u64) -> Tier {
        let needs = limits.iter().map(|&limit| Needs::new(Shape::new(limit, slack))).collect();
        Tier { plan, needs, ..Tier::default() }
    }

    pub(super) fn set_slack(&mut self, slack: u64) {
        for needs in &mut self.needs {
            self.unsure.extend(needs.reshape(Shape::new(needs.shape.limit(), slack)));
        }
    }

    #[inline]
    pub fn find(&self, digest: u64) -> Option<usize> {
        let found =
            self.by_digest.find(digest, |&index| self.clients[index as usize].digest == digest);
        found.map(|&index| index as usize)
    }

    pub(super) fn add_client(&mut self, digest: u64) -> usize {
        let index = self.clients.len();
        self.clients.push(Client { digest, requests: 0 });
        self.needs.iter_mut().for_each(Needs::add_client);
        self.by_digest
            .insert_unique(digest, index as u32, |&index| self.clients[index as usize].digest);
        index
    }

    #[inline]
    pub(super) fn add_visit(&mut self, client: usize, now: u64, visit: &Visit) {
        self.clients[client].requests += 1;
        if visit.cost > 1 {
            let highest = self.highest_costs.entry(client).or_default();
            *highest = visit.cost.max(*highest);
        }
        if visit.is_malformed {
            self.unsure.insert(client);
        }
        for needs in &mut self.needs {
            match is_concurrent(&needs.shape.limit()) {
                true => needs.hold(client, now, visit.cost, visit.duration),
                false => needs.add(client, now, visit.cost, visit.kept),
            }
        }
    }

    pub fn highest_cost(&self, client: usize) -> u64 {
        self.highest_costs.get(&client).copied().unwrap_or(1)
    }

    /// The clients that some timing of their requests would have had refused or delayed.
    pub fn hindered(&self) -> impl Iterator<Item = &Client> {
        let is_hindered = |&index: &usize| {
            self.unsure.contains(&index)
                || self.needs.iter().any(|needs| needs.shape.may_hinder(needs.of(index).max))
        };
        (0..self.clients.len()).filter(is_hindered).map(|index| &self.clients[index])
    }
}
