//! The limits that a store's keys were charged under, by the id that each key carries as its label.

use std::sync::Arc;

use crate::Limit;
use crate::algorithm::Params;
use crate::record::Change;

/// Ids that are no longer in use are looked for once there are this many.
const FIRST_COLLECTION: usize = 128;

/// Where a limit stands among those of its store.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    /// The id and pool of the plan that has it. A new limit of the same plan is an edit. `None` is
    /// one customer's plan, which is never edited.
    pub(crate) plan: Option<(u32, u32)>,
    /// The salts of the plan's limits, longest period first. Limits with one salt share a key's usage.
    pub(crate) salts: Arc<[u64]>,
    pub(crate) index: usize,
    /// Whether its keys name customers, which a flood cannot make up.
    pub(crate) is_customer: bool,
}

impl Place {
    pub(crate) fn alone() -> Self {
        Self { plan: Some((0, 0)), salts: Arc::new([0]), index: 0, is_customer: false }
    }

    pub(crate) fn salt(&self) -> u64 {
        self.salts[self.index]
    }

    fn is_same_plan(&self, other: &Self) -> bool {
        self.plan.is_some() && self.plan == other.plan
    }

    /// Whether one is the other with its period edited. A limit that was taken out of its list has no
    /// successor, so `other` comes from a list that is no longer, unless this limit `is_retired`.
    pub(crate) fn replaces(&self, other: &Self, is_retired: bool) -> bool {
        self.is_same_plan(other)
            && self.index == other.index
            && (is_retired || self.salts.len() >= other.salts.len())
            && !self.salts.contains(&other.salt())
    }
}

pub(crate) struct Entry {
    pub(crate) limit: Limit,
    pub(crate) place: Place,
    /// When it came into force.
    pub(crate) since: u64,
    /// Tells it from the other limits that have had its id.
    pub(crate) serial: u64,
    /// Once the limit is replaced: a time after which nothing was charged under it.
    pub(crate) retired_at: Option<u64>,
    /// Whether a limiter still has this id.
    pub(crate) held: bool,
}

pub(crate) struct Registry {
    /// No limit has the id 0.
    entries: Vec<Option<Entry>>,
    /// By id. A sweep takes a reference, and so holds no lock.
    params: Arc<Vec<Params>>,
    /// By id: whether its keys hold customers' quotas, and so are evicted last.
    protected: Arc<Vec<bool>>,
    free: Vec<u32>,
    collect_at: usize,
    added: u64,
    /// The ids that came from a state file, and that no limiter has taken on.
    loaded: Vec<u32>,
}

impl Registry {
    pub(crate) fn new() -> Self {
        Self {
            entries: vec![None],
            params: Arc::default(),
            protected: Arc::default(),
            free: Vec::new(),
            collect_at: FIRST_COLLECTION,
            added: 0,
            loaded: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, limit: Limit, scale: f64, place: Place, since: u64) -> Params {
        let id = self.free.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as u32 - 1
        });
        self.added += 1;
        let protected = Arc::make_mut(&mut self.protected);
        protected.resize(self.entries.len(), false);
        protected[id as usize] = place.is_customer && limit.is_long_term();
        self.entries[id as usize] =
            Some(Entry { limit, place, since, serial: self.added, retired_at: None, held: true });
        self.set_scale(id, scale)
    }

    /// Notes that an id came from a state file, where it was in force from `since` unless it was `retired_at`.
    pub(crate) fn note_loaded(&mut self, id: u32, since: u64, retired_at: Option<u64>) {
        let entry = self.entry(id);
        (entry.held, entry.retired_at) = (false, retired_at.or(Some(entry.since)));
        entry.since = entry.since.min(since);
        if retired_at.is_none() && entry.place.plan.is_some() {
            self.loaded.push(id);
        }
    }

    /// Takes on the id that the same limit had in a state file, so that its keys need not move.
    pub(crate) fn adopt(&mut self, limit: Limit, place: &Place) -> Option<Params> {
        let is_same = |&id: &u32| {
            self.entries[id as usize]
                .as_ref()
                .is_some_and(|entry| entry.limit == limit && entry.place == *place)
        };
        let id = self.loaded.swap_remove(self.loaded.iter().position(is_same)?);
        (self.entry(id).held, self.entry(id).retired_at) = (true, None);
        Some(self.params[id as usize])
    }

    pub(crate) fn set_scale(&mut self, id: u32, scale: f64) -> Params {
        let params = Params { id, ..Params::new(self.entry(id).limit, scale) };
        let all = Arc::make_mut(&mut self.params);
        all.resize(self.entries.len(), params);
        all[id as usize] = params;
        params
    }

    pub(crate) fn entry(&mut self, id: u32) -> &mut Entry {
        self.entries[id as usize].as_mut().expect("an id is freed only when nothing carries it")
    }

    pub(crate) fn params(&self) -> &Arc<Vec<Params>> {
        &self.params
    }

    pub(crate) fn protected(&self) -> &Arc<Vec<bool>> {
        &self.protected
    }

    /// Adds the limits in force to those that keys carry, if any of those is retired. Such a key is converted as of the
    /// time when its limit's successor came into force.
    pub(crate) fn mark_successors(&self, is_used: &mut [bool]) {
        let is_retired = |entry: &Entry| entry.retired_at.is_some() && entry.place.plan.is_some();
        let entries = || self.entries.iter().map(Option::as_ref);
        if entries()
            .zip(&*is_used)
            .any(|(entry, &is_used)| is_used && entry.is_some_and(is_retired))
        {
            for (entry, is_used) in entries().zip(is_used) {
                *is_used |= entry.is_some_and(|entry| {
                    entry.held && entry.retired_at.is_none() && entry.place.plan.is_some()
                });
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    fn places(&self) -> impl Iterator<Item = &Place> {
        self.entries.iter().flatten().map(|entry| &entry.place)
    }

    /// Every salt under which a key may have usage.
    pub(crate) fn salts(&self) -> Vec<u64> {
        distinct(self.places())
    }

    /// The salts under which a key may have usage that belongs to `place`, but for its own.
    pub(crate) fn former_salts(&self, place: &Place, is_retired: bool) -> Vec<u64> {
        if place.plan.is_none() {
            Vec::new()
        } else {
            distinct(self.places().filter(|old| place.replaces(old, is_retired)))
        }
    }

    /// How a key comes from one limit to another.
    pub(crate) fn change(&mut self, from: u32, to: u32) -> Change {
        let (place, since) = (self.entry(to).place.clone(), self.entry(to).since);
        let from = self.entry(from);
        match from.retired_at {
            Some(retired_at) if place.is_same_plan(&from.place) => {
                Change::Edit(retired_at.max(since))
            }
            _ => Change::Switch,
        }
    }

    /// The ids that no limiter has, if it is time to see which of them no key carries either. That
    /// reads the whole table, so a large one waits for more of them.
    pub(crate) fn collectable(&mut self, keys: usize) -> Option<Vec<bool>> {
        let in_use = self.entries.len() - self.free.len();
        (in_use >= self.collect_at + keys / 8192).then(|| {
            self.collect_at = usize::MAX / 2;
            // An id that may be freed is not to be taken on.
            self.loaded.clear();
            self.entries
                .iter()
                .map(|entry| entry.as_ref().is_some_and(|entry| !entry.held))
                .collect()
        })
    }

    pub(crate) fn free(&mut self, unused: &[bool]) {
        for id in (0..unused.len()).filter(|&id| unused[id]) {
            self.entries[id] = None;
            self.free.push(id as u32);
        }
        self.collect_at = FIRST_COLLECTION.max(2 * (self.entries.len() - self.free.len()));
    }
}

fn distinct<'a>(places: impl Iterator<Item = &'a Place>) -> Vec<u64> {
    let mut salts: Vec<_> = places.map(Place::salt).collect();
    salts.sort_unstable();
    salts.dedup();
    salts
}
