//! The limiters of one plan, or of one customer's own limits.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dashmap::DashMap;
use floodweir::{Charge, Limit, Limiter, MemoryBudget, OnFull, Stats};
use parking_lot::Mutex;

use super::shared::{SharedMeter, SharedReceipt};
use super::{Ask, RuleSet, Site};
use crate::config::{RuleSpec, own_limits, show_duration};

/// The most spellings of own limits that one rule keeps at once.
const MAX_OWN: usize = 10_000;
const MAX_OWN_TEXT: usize = 1024;
/// About what a limiter takes before it has keys.
const IDLE_BYTES: usize = 6 << 10;

#[derive(Clone)]
pub(crate) enum Meter {
    Local(Arc<Limiter>),
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Shared(SharedMeter),
}

pub(crate) enum Receipt {
    Local(floodweir::Receipt),
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Shared(SharedReceipt),
}

impl Meter {
    fn new(
        name: &str,
        limit: Limit,
        spec: &RuleSpec,
        site: Site,
    ) -> Result<Self, floodweir::Error> {
        if let Some(link) = site.link {
            return link.meter(name, limit, spec, &site.ledger.budget).map(Self::Shared);
        }
        let builder = Limiter::builder(limit)
            .clock(site.ledger.clock.clone())
            .memory_budget(site.ledger.budget.clone());
        Ok(Self::Local(Arc::new(builder.max_keys(spec.max_keys).on_full(spec.on_full).build()?)))
    }

    /// A turn that is `queued` still is given back only where that keeps the order.
    pub fn refund(&self, receipt: Receipt, queued: bool) {
        match (self, receipt) {
            (Self::Local(limiter), Receipt::Local(receipt)) if queued => limiter.cancel(receipt),
            (Self::Local(limiter), Receipt::Local(receipt)) => limiter.refund(receipt),
            (Self::Shared(meter), Receipt::Shared(receipt)) => meter.refund(receipt),
            _ => {}
        }
    }

    pub fn settle(&self, receipt: Receipt, actual: u64) {
        match (self, receipt) {
            (Self::Local(limiter), Receipt::Local(receipt)) => limiter.settle(receipt, actual),
            (Self::Shared(meter), Receipt::Shared(receipt)) => meter.settle(receipt, actual),
            _ => {}
        }
    }

    pub fn stats(&self) -> Stats {
        match self {
            Self::Local(limiter) => limiter.stats(),
            Self::Shared(meter) => meter.stats(),
        }
    }

    /// What a key has left, as far as this node knows.
    pub fn available(&self, key: &[u8]) -> u64 {
        match self {
            Self::Local(limiter) => limiter.peek(key, 0).remaining(),
            Self::Shared(meter) => meter.available(key),
        }
    }

    pub fn local(&self) -> Option<&Limiter> {
        if let Self::Local(limiter) = self { Some(limiter) } else { None }
    }
}

/// Limits that must all pass. With none, it is unlimited.
pub(crate) struct Tier {
    pub limits: Vec<Limit>,
    pub meters: Vec<Meter>,
    /// For own limits, the second of their last use.
    used: AtomicU64,
}

impl Tier {
    /// Takes over the limiters of `old`, unchanged until [`take_effect`](Self::take_effect).
    pub fn new(
        id: &str,
        limits: &[Limit],
        spec: &RuleSpec,
        site: Site,
        old: Option<&Tier>,
    ) -> Result<Self, floodweir::Error> {
        let mut meters = vec![None; limits.len()];
        let mut spare: Vec<_> = old
            .iter()
            .flat_map(|old| old.names(id).into_iter().zip(&old.limits).zip(&old.meters))
            .collect();
        let names = names(id, limits);
        // A limit inherits from its twin, else from one of its period, else from any that is left. In Redis only the
        // name counts, as every node must choose alike.
        for round in if site.link.is_some() { 1..2 } else { 0..3 } {
            for (i, meter) in meters.iter_mut().enumerate().filter(|(_, meter)| meter.is_none()) {
                let heir = spare.iter().position(|((name, limit), _)| {
                    [**limit == limits[i], *name == names[i], true][round]
                });
                *meter = heir.map(|heir| spare.remove(heir).1.clone());
            }
        }
        let fill = |(i, meter): (usize, Option<Meter>)| {
            meter.map_or_else(|| Meter::new(&names[i], limits[i], spec, site), Ok)
        };
        let meters = meters.into_iter().enumerate().map(fill).collect::<Result<_, _>>()?;
        Ok(Self { limits: limits.into(), meters, used: AtomicU64::new(0) })
    }

    fn names(&self, id: &str) -> Vec<String> {
        names(id, &self.limits)
    }

    pub fn take_effect(&self, spec: &RuleSpec) {
        for (meter, &limit) in self.meters.iter().zip(&self.limits) {
            match meter {
                Meter::Local(limiter) => update(limiter, limit, spec.max_keys, spec.on_full),
                Meter::Shared(meter) => meter.update(limit, spec),
            }
        }
    }

    pub fn set_scale(&self, scale: f64) {
        for limiter in
            self.meters.iter().filter_map(Meter::local).filter(|limiter| limiter.scale() != scale)
        {
            limiter.set_scale(scale).expect("the scale is from the floor to 1");
        }
    }

    pub fn asks<'a>(&'a self, key: &'a [u8], cost: u64) -> Vec<Ask<'a>> {
        self.meters
            .iter()
            .map(|meter| Ask { meter, key, cost, max_wait: Duration::ZERO, ban: None, group: None })
            .collect()
    }

    /// Charges a key if it has room, with nobody waiting for the answer.
    pub fn charge_and_forget(&self, set: &RuleSet, key: &[u8], cost: u64) {
        match (&set.link, self.meters.first()) {
            (Some(link), Some(Meter::Shared(_))) => _ = link.check(&self.asks(key, cost)),
            _ => {
                let limiters = self.meters.iter().filter_map(Meter::local);
                _ = floodweir::check_all(
                    &mut limiters
                        .map(|limiter| Charge::new(limiter, key, cost))
                        .collect::<Vec<_>>(),
                );
            }
        }
    }

    /// Whether every key has had time to recover since the last use.
    fn is_idle(&self, now: u64) -> bool {
        let recovery = |limit: &Limit| {
            (limit.period().as_secs() + 1).saturating_mul(limit.capacity() / limit.amount() + 1)
        };
        now.saturating_sub(self.used.load(Relaxed))
            > self.limits.iter().map(recovery).max().unwrap_or(0)
    }
}

/// Gives a limiter the settings of a reload.
pub(super) fn update(limiter: &Limiter, limit: Limit, max_keys: u64, on_full: OnFull) {
    if limiter.limit() != limit {
        limiter.set_limit(limit);
    }
    limiter.set_bounds(max_keys, on_full).expect("`max-keys` is checked when it is read");
}

/// The names in Redis. They go by period, so that editing an amount, or adding or moving a limit, keeps what keys used.
fn names(id: &str, limits: &[Limit]) -> Vec<String> {
    let name = |(i, limit): (usize, &Limit)| {
        let twins = limits[..i].iter().filter(|other| other.period() == limit.period()).count();
        format!("{id}/{}{}", show_duration(limit.period()), "+".repeat(twins))
    };
    limits.iter().enumerate().map(name).collect()
}

/// One rule's tiers for customers' own limits, by their spelling.
pub(crate) struct OwnTiers {
    by_text: DashMap<Box<[u8]>, Arc<Tier>, foldhash::fast::RandomState>,
    /// Also guards additions.
    all: Mutex<Distinct>,
    budget: MemoryBudget,
}

#[derive(Default)]
struct Distinct {
    tiers: foldhash::HashMap<Vec<Limit>, Arc<Tier>>,
    swept: u64,
}

impl OwnTiers {
    pub fn new(budget: &MemoryBudget) -> Self {
        Self {
            by_text: DashMap::with_hasher_and_shard_amount(Default::default(), 8),
            all: Mutex::default(),
            budget: budget.clone(),
        }
    }

    pub fn get(
        &self,
        id: &str,
        text: &[u8],
        spec: &RuleSpec,
        site: Site,
        scale: f64,
    ) -> Result<Arc<Tier>, String> {
        let now = site.ledger.clock.now().as_secs();
        let known = self.by_text.get(text).map(|tier| tier.clone());
        let tier = known.map_or_else(
            || self.add(id, text, spec, site, now).inspect(|tier| tier.set_scale(scale)),
            Ok,
        )?;
        if tier.used.load(Relaxed) != now {
            tier.used.store(now, Relaxed);
        }
        Ok(tier)
    }

    fn add(
        &self,
        id: &str,
        text: &[u8],
        spec: &RuleSpec,
        site: Site,
        now: u64,
    ) -> Result<Arc<Tier>, String> {
        if text.len() > MAX_OWN_TEXT {
            return Err(format!("they may have at most {MAX_OWN_TEXT} bytes"));
        }
        let limits = own_limits(&String::from_utf8_lossy(text))?;
        let mut all = self.all.lock();
        if all.swept != now {
            all.swept = now;
            self.by_text.retain(|_, tier| !tier.is_idle(now));
            let idle = all.tiers.extract_if(|_, tier| Arc::strong_count(tier) == 1);
            idle.for_each(|(limits, _)| self.budget.give_back(limits.len() * IDLE_BYTES));
        }
        let full =
            || format!("the rule has {MAX_OWN} different ones in use, or `max-memory` is reached");
        if self.by_text.len() >= MAX_OWN {
            return Err(full());
        }
        if !all.tiers.contains_key(&limits) {
            let meter =
                |limit: &Limit| Meter::new(&format!("{id}/own/{limit}"), *limit, spec, site);
            let meters = limits
                .iter()
                .map(meter)
                .collect::<Result<_, _>>()
                .map_err(|error| error.to_string())?;
            self.budget.try_take(limits.len() * IDLE_BYTES).then_some(()).ok_or_else(full)?;
            all.tiers.insert(
                limits.clone(),
                Arc::new(Tier { limits: limits.clone(), meters, used: now.into() }),
            );
        }
        self.by_text.insert(text.into(), all.tiers[&limits].clone());
        Ok(all.tiers[&limits].clone())
    }

    pub fn all(&self) -> Vec<Arc<Tier>> {
        self.all.lock().tiers.values().cloned().collect()
    }
}

impl Drop for OwnTiers {
    fn drop(&mut self) {
        self.budget.give_back(
            self.all.get_mut().tiers.keys().map(|limits| limits.len() * IDLE_BYTES).sum(),
        );
    }
}
