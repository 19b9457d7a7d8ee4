//! What the deciding thread tells the counting one.

use floodweir_rules::{Hit, Limit, Mode, Reason};
use smallvec::SmallVec;

#[derive(Default)]
pub struct Journal {
    pub entries: Vec<Entry>,
    /// The hits of each entry in turn.
    pub hits: Vec<Met>,
    /// The preflight limit, which the rules' description leaves out, once a request has met it.
    pub preflight: Vec<Limit>,
}

/// A request's arrival, its answer, or, as a rule, both.
pub struct Entry {
    pub time: u64,
    pub hits: usize,
    pub arrival: Option<Arrival>,
    pub answer: Option<Answer>,
}

#[derive(Clone, Copy)]
pub struct Arrival {
    pub status: Option<u16>,
    pub has_peer: bool,
    pub has_method_and_path: bool,
}

#[derive(Clone, Copy)]
pub struct Answer {
    pub reason: Reason,
    pub delayed: bool,
}

/// One rule and key that a request met.
#[derive(Clone)]
pub struct Met {
    pub rule: usize,
    pub tier: usize,
    pub key: SmallVec<[u8; 24]>,
    pub cost: u64,
    pub enforced: bool,
    pub refused: bool,
}

impl Journal {
    /// Adds a hit of the request whose hits start at `first`, and keeps those of one rule together.
    #[inline]
    pub fn add_hit(&mut self, first: usize, hit: &Hit) {
        let in_order = self.hits[first..].last().is_none_or(|last| last.rule <= hit.rule);
        self.hits.push(Met {
            rule: hit.rule,
            tier: hit.tier,
            key: SmallVec::from_slice(hit.key),
            cost: hit.cost,
            enforced: hit.mode == Mode::Enforce,
            refused: hit.reason != Reason::Allowed,
        });
        if !in_order {
            self.hits[first..].sort_by_key(|met| met.rule);
        }
        if hit.name == "preflight" {
            hit.limits.clone_into(&mut self.preflight);
        }
    }
}

/// Leaves, of a blocked request's enforced hits, only those of the rule that its response names as refused.
pub fn blame(hits: &mut [Met], named: impl Fn(usize) -> bool) {
    // A request that was refused after a wait had passed every rule at first.
    let at_once = hits.iter().any(|hit| hit.refused && named(hit.rule));
    for hit in hits.iter_mut().filter(|hit| hit.enforced) {
        hit.refused = named(hit.rule) && (hit.refused || !at_once);
    }
}
