//! This node's side of one shared limit: its name in Redis, its warm local state, and the denials that it knows.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use floodweir::{Error, Limit, Limiter, MemoryBudget, OnFull};

use crate::ban::Bans;
use crate::known::{Denial, Table};
use crate::node::Node;
use crate::options::check_share;
use crate::snapshot::Snapshot;
use crate::{OnFailure, invalid, lock};

/// What the builders of limiters and bans gather.
pub(crate) struct Settings {
    pub name: String,
    pub limit: Limit,
    pub on_failure: OnFailure,
    pub share: Option<f64>,
    pub max_keys: u64,
    pub on_full: OnFull,
    pub budget: Option<MemoryBudget>,
    /// For a ban, whose limit counts refusals.
    pub durations: Option<Vec<Duration>>,
}

impl Settings {
    pub fn new(name: &str, limit: Limit) -> Self {
        Self {
            name: name.into(),
            limit,
            on_failure: OnFailure::default(),
            share: None,
            max_keys: floodweir::DEFAULT_MAX_KEYS,
            on_full: OnFull::default(),
            budget: None,
            durations: None,
        }
    }
}

pub(crate) struct Tier {
    pub node: Arc<Node>,
    pub name: String,
    /// A hash of the name, which ties receipts to it.
    pub owner: u64,
    /// Keyed by ids. It follows Redis's answers, and decides when there are none.
    pub local: Limiter,
    pub denials: Table<Denial>,
    pub bans: Option<Bans>,
    on_failure: AtomicU8,
    share: Mutex<Option<f64>>,
}

impl Tier {
    pub fn new(node: &Arc<Node>, settings: Settings) -> Result<Arc<Self>, Error> {
        let Settings { name, limit, max_keys, budget, .. } = settings;
        if !(1..=512).contains(&name.len()) {
            return Err(invalid(format!(
                "a shared limit's name must be 1 to 512 bytes, not {}",
                name.len()
            )));
        }
        check_limit(limit)?;
        let mut local = Limiter::builder(limit)
            .clock(node.clock.clone())
            .max_keys(max_keys)
            .on_full(settings.on_full);
        if let Some(budget) = &budget {
            local = local.memory_budget(budget.clone());
        }
        let tier = Arc::new(Self {
            node: node.clone(),
            owner: node.id_of(name.as_bytes()),
            name,
            local: local.build()?,
            denials: Table::new(max_keys, budget.clone()),
            bans: settings
                .durations
                .map(|durations| Bans::new(durations, Table::new(max_keys, budget)))
                .transpose()?,
            on_failure: AtomicU8::new(settings.on_failure as u8),
            share: Mutex::new(settings.share.map(|share| check_share(share, share)).transpose()?),
        });
        node.register(&tier);
        Ok(tier)
    }

    #[inline]
    pub fn on_failure(&self) -> OnFailure {
        [OnFailure::Local, OnFailure::Open, OnFailure::Closed]
            [usize::from(self.on_failure.load(Relaxed))]
    }

    pub fn set_on_failure(&self, mode: OnFailure) {
        self.on_failure.store(mode as u8, Relaxed);
    }

    pub fn set_limit(&self, limit: Limit) -> Result<(), Error> {
        check_limit(limit)?;
        if limit != self.local.limit() {
            self.local.set_limit(limit);
            self.denials.retain(|_, _| false);
        }
        Ok(())
    }

    pub fn set_share(&self, share: Option<f64>) -> Result<(), Error> {
        *lock(&self.share) = share.map(|share| check_share(share, share)).transpose()?;
        self.rescale();
        Ok(())
    }

    /// Scales the local limit to this node's share. A ban's is left whole: a client that keeps to one node would
    /// otherwise be banned for a fraction of the refusals.
    pub fn rescale(&self) {
        let share = lock(&self.share);
        let equal_share = || 1.0 / f64::from(self.node.peers.load(Relaxed));
        let scale = share.or(self.node.options.local_share).unwrap_or_else(equal_share);
        if self.bans.is_none() && scale != self.local.scale() {
            self.local.set_scale(scale).expect("every share is checked to be within 0 and 1");
        }
    }

    /// Follows Redis, so that an outage starts from its last answer.
    pub fn warm(&self, id: u64, snapshot: &Snapshot) {
        self.local.set_state(id.to_le_bytes(), snapshot.remaining(), snapshot.reset_after());
    }
}

fn check_limit(limit: Limit) -> Result<(), Error> {
    if limit.period().subsec_nanos().is_multiple_of(1000) {
        return Ok(());
    }
    let message =
        format!("Redis keeps time in microseconds: round the period {:?} to them", limit.period());
    Err(Error::InvalidLimit(message))
}
