//! Customers' custom limits for one rule, by their spelling.
//!
//! This is only a cache. What a customer has used is in the rule's keyspace, and does not depend on it.

use std::sync::Arc;

use dashmap::DashMap;
use floodweir::MemoryBudget;
use floodweir::backend::Allowance;

use super::plan::RulePlan;

const MAX_TEXT: usize = 1024;
/// About what a plan takes, and each of its limits.
const PLAN_BYTES: usize = 1024;
const LIMIT_BYTES: usize = 512;

pub(super) struct OwnPlans {
    /// For keys that do not name a customer, and for those that do.
    by_text: [DashMap<Box<[u8]>, Arc<RulePlan>, foldhash::fast::RandomState>; 2],
    memory: Allowance,
}

impl OwnPlans {
    pub fn new(budget: &MemoryBudget) -> Self {
        let map = || DashMap::with_hasher_and_shard_amount(Default::default(), 8);
        Self { by_text: [map(), map()], memory: Allowance::for_notes(budget) }
    }

    pub fn get(
        &self,
        text: &[u8],
        is_customer: bool,
        make: impl FnOnce(&str) -> Result<Arc<RulePlan>, String>,
    ) -> Result<Arc<RulePlan>, String> {
        let map = &self.by_text[usize::from(is_customer)];
        if let Some(known) = map.get(text) {
            return Ok(known.clone());
        }
        if text.len() > MAX_TEXT {
            return Err(format!("they may have at most {MAX_TEXT} bytes"));
        }
        let plan = make(&String::from_utf8_lossy(text))?;
        let bytes = text.len()
            + plan.all().map(|plan| PLAN_BYTES + LIMIT_BYTES * plan.limits().len()).sum::<usize>();
        if !self.memory.try_take(bytes) {
            self.by_text.iter().for_each(DashMap::clear);
            self.memory.give_back_above(0);
            self.memory.take(bytes);
        }
        Ok(map.entry(text.into()).or_insert(plan).clone())
    }

    pub fn each(&self, mut visit: impl FnMut(&Arc<RulePlan>)) {
        self.by_text.iter().flatten().for_each(|entry| visit(entry.value()));
    }
}
