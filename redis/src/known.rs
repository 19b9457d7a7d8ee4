//! Refusals that Redis gave within the last second, which this node repeats without asking again.

use std::hash::{BuildHasherDefault, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use dashmap::{DashMap, Entry};
use floodweir::{Algorithm, Decision, MemoryBudget};

use crate::answer::Answers;
use crate::charge::{Ask, ENFORCING};
use crate::snapshot::{Snapshot, micros};
use crate::{Answer, Charge, Source};

/// How long Redis's word is trusted.
const TRUSTED_NS: u64 = 1_000_000_000;
/// When one caller goes to ask again, so that the others need not all go at once when the trust runs out.
const RECHECK_NS: u64 = 900_000_000;

/// The I/O thread sweeps each table whole, which must take far less than a deadline.
const MOST_ENTRIES: u64 = 100_000;

/// When a call left and its answer came, on this node's clock. Redis decided somewhere between.
#[derive(Clone, Copy)]
pub(crate) struct Trip {
    pub sent: u64,
    pub answered: u64,
}

pub(crate) struct Trust {
    until: u64,
    recheck_at: AtomicU64,
}

impl Trust {
    pub fn none() -> Self {
        Self { until: 0, recheck_at: 0.into() }
    }

    pub fn since(trip: Trip) -> Self {
        let recheck_at = trip.sent.saturating_add(RECHECK_NS).into();
        Self { until: trip.sent.saturating_add(TRUSTED_NS), recheck_at }
    }

    pub fn has_ended(&self, now: u64) -> bool {
        now >= self.until
    }

    /// False for the one caller who is to ask again, and for all once the trust has ended.
    pub fn spares_a_trip(&self, now: u64) -> bool {
        !self.has_ended(now)
            && (now < self.recheck_at.load(Relaxed)
                || now < self.recheck_at.swap(u64::MAX, Relaxed))
    }
}

pub(crate) struct Denial {
    pub snapshot: Snapshot,
    pub cost: u64,
    pub trip: Trip,
    pub trust: Trust,
}

impl Denial {
    /// The refusal of this ask, if nothing but a refund, a reset or another limit could let it pass.
    fn refuses(&self, ask: &Ask<'_>, now: u64) -> Option<Decision> {
        let state = self.snapshot.later(now.saturating_sub(self.trip.sent) / 1000);
        let limit = state.limit;
        let mut wait = 0;
        if ask.cost <= limit.capacity() {
            if ask.cost == 0
                || (limit.algorithm() == Algorithm::SlidingLog && ask.cost != self.cost)
            {
                return None;
            }
            wait = state.wait(ask.cost);
            if wait <= if limit.algorithm().is_bucket() { micros(ask.max_wait) } else { 0 } {
                return None;
            }
        }
        // Time was counted from the sending, so as never to refuse for too long. The advice must not be too short.
        let doubt = self.trip.answered.saturating_sub(self.trip.sent).div_ceil(1000);
        self.trust.spares_a_trip(now).then(|| state.refused(ask.cost, wait.saturating_add(doubt)))
    }
}

fn known_refusal(ask: &Ask<'_>) -> Option<Answer> {
    let (denials, bans) = (&ask.tier.denials, ask.ban.and_then(|ban| ban.bans.as_ref()));
    if ask.group != ENFORCING || (denials.is_empty() && bans.is_none()) {
        return None;
    }
    let now = ask.tier.node.clock.now_ns();
    if let Some(left) = bans.and_then(|bans| bans.known_ban(ask.id, now)) {
        return Some(Answer::banned(left, Source::Known));
    }
    let decision = denials.map.get(&ask.id)?.refuses(ask, now)?;
    Some(Answer::new(decision, Source::Known))
}

/// Counts a known refusal toward its ban. False if it may be the one that bans, which Redis must hear of now.
fn owe_strike(ask: &Ask<'_>, answer: &Answer) -> bool {
    let bans = ask.ban.and_then(|ban| ban.bans.as_ref());
    bans.is_none_or(|bans| {
        answer.banned || !ask.is_strike(&answer.decision) || bans.owe_strike(ask.id)
    })
}

#[inline]
pub(crate) fn refuse_one(ask: &Ask<'_>) -> Option<Answer> {
    known_refusal(ask).filter(|answer| owe_strike(ask, answer))
}

/// The answers to a call, if one of its enforcing charges is known to refuse.
pub(crate) fn refuse_all(charges: &[Charge<'_>]) -> Option<Answers> {
    let (first, refusal) = (charges.iter().enumerate())
        .find_map(|(i, charge)| Some((i, known_refusal(&charge.ask)?)))?;
    let mut answers = Answers::new();
    for (i, Charge { ask, .. }) in charges.iter().enumerate() {
        let known = if i == first { Some(refusal) } else { known_refusal(ask) };
        let Some(answer) = known else {
            let figures = ask.tier.local.peek(ask.id.to_le_bytes(), 0);
            let decision =
                Decision::allowed(figures.remaining(), figures.reset_after(), Duration::ZERO);
            answers.push(Answer::new(decision, Source::Known));
            continue;
        };
        let counted = (charges.iter().zip(&answers)).any(|(earlier, answer)| {
            earlier.ask.shares_ban_with(ask) && earlier.ask.is_strike(&answer.decision)
        });
        if !counted && !owe_strike(ask, &answer) {
            return None;
        }
        answers.push(answer);
    }
    Some(answers)
}

/// A map from key ids that is bounded by a count and a memory budget. When it is full it takes no new key.
pub(crate) struct Table<V> {
    pub map: DashMap<u64, V, BuildHasherDefault<IdHasher>>,
    len: AtomicU64,
    max_len: u64,
    budget: Option<MemoryBudget>,
}

impl<V> Table<V> {
    /// An entry, and the room that a hash table keeps free beside it.
    const ENTRY_BYTES: usize = 2 * size_of::<(u64, V)>();

    pub fn new(max_len: u64, budget: Option<MemoryBudget>) -> Self {
        let map = DashMap::with_hasher_and_shard_amount(BuildHasherDefault::default(), 8);
        Self { map, len: 0.into(), max_len: max_len.min(MOST_ENTRIES), budget }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    pub fn is_crowded(&self) -> bool {
        self.len.load(Relaxed) > self.max_len / 2
    }

    /// Stores what `update` makes of the old value.
    pub fn put(&self, id: u64, update: impl FnOnce(Option<&V>) -> V) {
        match self.map.entry(id) {
            Entry::Occupied(mut entry) => *entry.get_mut() = update(Some(entry.get())),
            Entry::Vacant(entry) => {
                let affordable = |budget: &MemoryBudget| budget.try_take(Self::ENTRY_BYTES);
                if self.len.load(Relaxed) < self.max_len
                    && self.budget.as_ref().is_none_or(affordable)
                {
                    self.len.fetch_add(1, Relaxed);
                    entry.insert(update(None));
                }
            }
        }
    }

    pub fn remove(&self, id: u64) {
        if !self.is_empty() && self.map.remove(&id).is_some() {
            self.release(1);
        }
    }

    pub fn retain(&self, mut keep: impl FnMut(u64, &mut V) -> bool) {
        if self.is_empty() {
            return;
        }
        let mut removed = 0;
        self.map.retain(|id, value| {
            let kept = keep(*id, value);
            removed += u64::from(!kept);
            kept
        });
        self.release(removed);
        if self.map.capacity() as u64 > 4 * self.len.load(Relaxed) {
            self.map.shrink_to_fit();
        }
    }

    fn release(&self, entries: u64) {
        self.len.fetch_sub(entries, Relaxed);
        if let Some(budget) = &self.budget {
            budget.give_back(entries as usize * Self::ENTRY_BYTES);
        }
    }
}

impl<V> Drop for Table<V> {
    fn drop(&mut self) {
        self.release(self.len.load(Relaxed));
    }
}

/// An id is a keyed hash already.
#[derive(Default)]
pub(crate) struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("only ids are hashed");
    }

    fn write_u64(&mut self, id: u64) {
        self.0 = id;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
