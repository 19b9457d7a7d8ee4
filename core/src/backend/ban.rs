//! Shutting out a key that is refused too often.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::plan::{Keyspace, KeyspaceSpec, Plan, PlanName, PlanSpec, Sharing};
use crate::clock::nanos;
use crate::expiring::{Expiring, ExpiringMap};
use crate::operation::Check;
use crate::state_file::StateWriter;
use crate::{Algorithm, Error, Limit, OnFull};

const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);
/// The pool in which refusals are counted.
const REFUSALS: u32 = 1;
/// Its parts of a state file, after the rule's own name.
const REFUSALS_PART: &str = "/refusals";
const BANS_PART: &str = "/bans";

/// A key's latest ban. Times are Unix nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BanState {
    /// When it ends.
    pub ends: u64,
    /// How many bans in a row the key has had.
    pub count: u32,
    /// When that is forgotten.
    pub forgotten: u64,
}

/// The refusal that exceeds a limit shuts a key out for the next of some lengths. The last length
/// repeats, and a key that stays unbanned for that long starts over.
pub struct Ban {
    refusals: Arc<Plan>,
    lengths: Vec<Duration>,
    keys: Arc<Banned>,
}

struct Banned {
    /// When it is full it takes no new key, so a flood of bans frees nobody.
    map: Arc<ExpiringMap>,
    /// When the last ban ends. After that, no call needs a look-up.
    last_end: AtomicU64,
}

impl Ban {
    /// A ban that takes over the state of `old`. With [`PlanName::Default`] it is a rule's.
    pub fn new(
        keyspace: KeyspaceSpec,
        (name, sharing): (PlanName, Option<Sharing>),
        (after, lengths): (Limit, &[Duration]),
        old: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>, Error> {
        let in_range = |length| (Duration::from_millis(1)..=LONGEST).contains(length);
        if !(1..=64).contains(&lengths.len()) || !lengths.iter().all(in_range) {
            return Err(Error::InvalidSetting(
                "a ban needs 1 to 64 durations, each from 1 ms to 100 years".into(),
            ));
        }
        if matches!(after.algorithm(), Algorithm::Calendar | Algorithm::Concurrent) {
            return Err(Error::InvalidSetting(format!(
                "a ban counts refusals over a length of time, such as `20/m`, and not as `{after}`"
            )));
        }
        let spec = PlanSpec { name, limits: vec![after], pooled_with: None, sharing };
        let (keyspace, keys) = match old {
            Some(old) if *old.refusals.spec() == spec && old.lengths == lengths => {
                return Ok(old.clone());
            }
            Some(old) => (old.refusals.keyspace().clone(), old.keys.clone()),
            None => {
                let [saved, bans] = [REFUSALS_PART, BANS_PART]
                    .map(|part| keyspace.saved.as_ref().map(|saved| saved.part(part)));
                let keyspace =
                    Keyspace::new(KeyspaceSpec { on_full: OnFull::Evict, saved, ..keyspace })?;
                let map = keyspace.map_beside(OnFull::Refuse);
                let last_end = bans
                    .map_or(Ok(0), |bans| bans.load_times(&map, &keyspace.spec().clock))?
                    .into();
                (keyspace, Arc::new(Banned { map, last_end }))
            }
        };
        Ok(Arc::new(Self {
            refusals: Plan::in_pool(&keyspace, spec, REFUSALS),
            lengths: lengths.into(),
            keys,
        }))
    }

    /// The limit on a key's refusals.
    pub fn refusals(&self) -> &Arc<Plan> {
        &self.refusals
    }

    /// The lengths of a key's bans in a row.
    pub fn lengths(&self) -> &[Duration] {
        &self.lengths
    }

    /// Bounds the keys whose refusals are counted, and those that are banned.
    pub fn set_max_keys(&self, max_keys: u64) {
        self.refusals.keyspace().set_bounds(max_keys, 1, OnFull::Evict);
        self.keys.map.set_max_keys(max_keys);
    }

    /// Writes its state to a state file, below the part with this name.
    pub fn save(&self, part: &str, out: &mut StateWriter) -> std::io::Result<()> {
        self.refusals.keyspace().save(&[part, REFUSALS_PART].concat(), out)?;
        out.write_times(&[part, BANS_PART].concat(), &self.keys.map)
    }

    /// Its memory in this process.
    pub fn bytes(&self) -> u64 {
        self.refusals.keyspace().stats().bytes + self.keys.map.bytes() as u64
    }

    #[inline]
    fn now(&self) -> u64 {
        self.refusals.keyspace().spec().clock.now_ns()
    }

    /// The nanoseconds left of a key's ban in this process.
    #[inline]
    pub fn left(&self, digest: u64) -> Option<u64> {
        let last_end = self.keys.last_end.load(Relaxed);
        let now = (last_end > 0).then(|| self.now()).filter(|&now| now < last_end)?;
        self.state(digest)?.ends.checked_sub(now).filter(|&left| left > 0)
    }

    /// A key's latest ban in this process, until it is forgotten.
    pub fn state(&self, digest: u64) -> Option<BanState> {
        let found = (self.keys.last_end.load(Relaxed) > 0)
            .then(|| self.keys.map.get(digest, self.now()))??;
        Some(BanState { ends: found.value, count: found.count, forgotten: found.expires })
    }

    /// Takes on a key's ban from elsewhere, or the news that it has none.
    pub fn set_state(&self, digest: u64, state: Option<BanState>) {
        if self.state(digest) != state {
            let BanState { ends, count, forgotten } = state.unwrap_or_default();
            self.keys.last_end.fetch_max(ends, Relaxed);
            self.keys.map.update(digest, self.now(), |_| {
                Some(Expiring { expires: forgotten, value: ends, count })
            });
        }
    }

    /// Counts a refusal in this process, and returns the length of the ban that it brings.
    pub fn strike(&self, digest: u64) -> Option<u64> {
        let handle = &self.refusals.handles[0];
        let decision = handle.run(digest ^ handle.salt, Check::new(1));
        if decision.is_allowed() {
            return None;
        }
        let now = self.now();
        let length =
            |earlier: u32| nanos(self.lengths[(earlier as usize).min(self.lengths.len() - 1)]);
        let ban = self.keys.map.update(digest, now, |old| {
            let old = old.unwrap_or_default();
            let ends = now.saturating_add(length(old.count));
            let expires = ends.saturating_add(length(u32::MAX));
            (old.value <= now).then_some(Expiring { expires, value: ends, count: old.count + 1 })
        })?;
        self.keys.last_end.fetch_max(ban.value, Relaxed);
        self.refusals.keyspace().forget(digest);
        Some(ban.value - now)
    }

    /// Forgets a key's bans and refusals in this process.
    pub fn forget(&self, digest: u64) {
        self.refusals.keyspace().forget(digest);
        self.keys.map.remove(digest);
    }
}
