//! Shutting out a key that is refused too often, across the fleet.

use std::sync::Arc;
use std::time::Duration;

use floodweir::{Error, Limiter, MemoryBudget};

use crate::call::{Item, Verb};
use crate::known::{Table, Trip, Trust};
use crate::node::Key;
use crate::tier::{Settings, Tier};
use crate::{Fleet, Pending, invalid};

const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

/// A ban that the fleet shares. Attach it to charges with [`Charge::ban`](crate::Charge::ban).
#[derive(Clone)]
pub struct SharedBan {
    fleet: Fleet,
    pub(crate) tier: Arc<Tier>,
}

/// The settings of a [`SharedBan`], from [`Fleet::ban`].
#[must_use]
pub struct BanBuilder {
    pub(crate) fleet: Fleet,
    pub(crate) settings: Settings,
}

impl BanBuilder {
    /// Of how many keys this node remembers the refusals, for an outage. The default is 1,000,000. It remembers at
    /// most 100,000 bans.
    pub fn max_keys(mut self, max_keys: u64) -> Self {
        self.settings.max_keys = max_keys;
        self
    }

    /// Counts what this node remembers against a budget.
    pub fn memory_budget(mut self, budget: MemoryBudget) -> Self {
        self.settings.budget = Some(budget);
        self
    }

    /// Checks the settings. It does not talk to Redis.
    pub fn build(self) -> Result<SharedBan, Error> {
        Ok(SharedBan { tier: Tier::new(&self.fleet.node, self.settings)?, fleet: self.fleet })
    }
}

impl SharedBan {
    /// Lifts a key's ban, and forgets its refusals and earlier bans. True once Redis has.
    pub fn reset(&self, key: impl AsRef<[u8]>) -> Pending<bool> {
        let item = Item::for_key(&self.tier, key.as_ref());
        self.fleet.adjust(Verb::Reset, item)
    }
}

/// What this node knows of one key. Times are on the node's clock.
pub(crate) struct Standing {
    digest: u128,
    ends: u64,
    count: u64,
    trust: Trust,
    /// Refusals that Redis would count without banning.
    spare: u64,
    /// Refusals that this node gave from a known denial, and Redis has yet to hear of.
    owed: u64,
}

/// What Redis said of one key.
pub(crate) enum Heard {
    Banned { left: Duration, count: u64 },
    Clear { spare: u64 },
}

pub(crate) struct Bans {
    pub durations: Vec<Duration>,
    keys: Table<Standing>,
}

fn after(time: u64, duration: Duration) -> u64 {
    time.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}

impl Standing {
    fn left(&self, now: u64) -> Option<Duration> {
        (self.ends > now).then(|| Duration::from_nanos(self.ends - now))
    }
}

impl Bans {
    pub fn new(durations: Vec<Duration>, keys: Table<Standing>) -> Result<Self, Error> {
        let in_range = |duration| (Duration::from_millis(1)..=LONGEST).contains(duration);
        if (1..=64).contains(&durations.len()) && durations.iter().all(in_range) {
            return Ok(Self { durations, keys });
        }
        Err(invalid("a ban needs 1 to 64 durations, each from 1 ms to 100 years"))
    }

    /// What is left of a ban that Redis confirmed within the last second.
    pub fn known_ban(&self, id: u64, now: u64) -> Option<Duration> {
        let standing = self.standing(id)?;
        standing.left(now).filter(|_| standing.trust.spares_a_trip(now))
    }

    /// What is left of any ban that this node has seen or imposed.
    pub fn last_seen_ban(&self, id: u64, now: u64) -> Option<Duration> {
        self.standing(id)?.left(now)
    }

    fn standing(&self, id: u64) -> Option<impl std::ops::Deref<Target = Standing>> {
        if self.keys.is_empty() { None } else { self.keys.map.get(&id) }
    }

    pub fn owe_strike(&self, id: u64) -> bool {
        let Some(mut standing) =
            self.keys.map.get_mut(&id).filter(|standing| standing.owed < standing.spare)
        else {
            return false;
        };
        standing.owed += 1;
        true
    }

    /// The strikes to send with a call.
    pub fn take_owed(&self, id: u64) -> u64 {
        if self.keys.is_empty() {
            return 0;
        }
        self.keys.map.get_mut(&id).map_or(0, |mut standing| standing.take_owed())
    }

    /// Notes Redis's answer. A key that is clear gets an entry only if it was `refused`, and so may owe strikes soon.
    pub fn hear(&self, key: Key, heard: Heard, trip: Trip, refused: bool) {
        if !refused && matches!(heard, Heard::Clear { .. }) && self.standing(key.id).is_none() {
            return;
        }
        self.keys.put(key.id, |old| {
            let (ends, count, spare, owed) = match heard {
                Heard::Banned { left, count } => (after(trip.answered, left), count, 0, 0),
                Heard::Clear { spare } => old.map_or((0, 0, spare, 0), |old| {
                    (old.ends.min(trip.sent), old.count, spare, old.owed)
                }),
            };
            Standing { digest: key.digest, ends, count, trust: Trust::since(trip), spare, owed }
        });
    }

    /// Counts a refusal while Redis is away, and returns the length of the ban that it brings.
    pub fn strike_locally(&self, strikes: &Limiter, id: u64, now: u64) -> Option<Duration> {
        if strikes.check(id.to_le_bytes()).is_allowed() {
            return None;
        }
        strikes.reset(id.to_le_bytes());
        let mut length = None;
        self.keys.put(id, |old| {
            let count = old.filter(|old| self.remembers(old, now)).map_or(0, |old| old.count);
            let duration = self.durations[(count as usize).min(self.durations.len() - 1)];
            length = Some(duration);
            Standing {
                digest: 0,
                ends: after(now, duration),
                count: count + 1,
                trust: Trust::none(),
                spare: 0,
                owed: 0,
            }
        });
        length
    }

    fn remembers(&self, standing: &Standing, now: u64) -> bool {
        standing.count > 0 && now < after(standing.ends, self.durations[self.durations.len() - 1])
    }

    pub fn forget(&self, id: u64) {
        self.keys.remove(id);
    }

    /// Drops what is of no more use, and passes on the strikes of clients that have stopped calling.
    pub fn sweep(&self, now: u64, mut report: impl FnMut(Key, u64)) {
        // Bans in force matter more than knowing how long a key's next would be.
        let crowded = self.keys.is_crowded();
        self.keys.retain(|id, standing| {
            let stale = standing.trust.has_ended(now);
            if stale && standing.owed > 0 {
                report(Key { id, digest: standing.digest }, standing.take_owed());
            }
            !stale || standing.ends > now || (!crowded && self.remembers(standing, now))
        });
    }
}

impl Standing {
    fn take_owed(&mut self) -> u64 {
        self.spare = self.spare.saturating_sub(self.owed);
        std::mem::take(&mut self.owed)
    }
}
