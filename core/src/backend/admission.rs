//! The short way for the usual call: one that every limit passes at once, in this process.

use smallvec::SmallVec;

use super::{Ban, Check, Plan};
use crate::Decision;
use crate::batch::{self, Part};
use crate::store::{Handle, Shape};
use crate::thread::last_call_wrote;

const MOST_LIMITS: usize = 8;

/// Costs that are charged all or none, with no receipts. Where it gives up, nothing is charged, and the
/// call is for a [`Backend`](super::Backend) to decide.
pub struct Admission<'a> {
    len: usize,
    costs: [Option<Cost<'a>>; MOST_LIMITS],
}

#[derive(Clone, Copy)]
struct Cost<'a> {
    handle: &'a Handle,
    digest: u64,
    cost: u64,
    /// The limit's capacity, or 0 if its figures are not wanted.
    capacity: u64,
}

/// The figures of the limit that has least left, and then the latest reset. All are 0 if there is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tightest {
    /// The limit's capacity.
    pub capacity: u64,
    /// As in the decision.
    pub remaining: u64,
    /// As in the decision.
    pub reset_after_ns: u64,
    /// As in the decision.
    pub time_ns: u64,
}

impl Tightest {
    #[inline]
    fn of(capacity: u64, decision: &Decision) -> Self {
        let Decision { remaining, reset_after, .. } = *decision;
        Self { capacity, remaining, reset_after_ns: reset_after, time_ns: decision.time_ns() }
    }
}

impl<'a> Admission<'a> {
    /// One with no costs, unless this thread's last call was refused: under attack, so is the next.
    #[inline]
    pub fn if_likely() -> Option<Self> {
        last_call_wrote().then_some(Self { len: 0, costs: [None; MOST_LIMITS] })
    }

    /// Adds a cost for each of a plan's limits. It gives up if the plan is shared, or the key is shut out.
    #[inline]
    pub fn add(
        &mut self,
        plan: &'a Plan,
        ban: Option<&Ban>,
        digest: u64,
        cost: u64,
        is_heard: bool,
    ) -> Option<()> {
        if plan.spec().sharing.is_some()
            || plan.keyspace().paused_for(digest).is_some()
            || ban.is_some_and(|ban| ban.left(digest).is_some())
        {
            return None;
        }
        for (handle, limit) in plan.handles.iter().zip(plan.limits()) {
            let (digest, capacity) =
                (digest ^ handle.salt, if is_heard { limit.capacity() } else { 0 });
            *self.costs.get_mut(self.len)? = Some(Cost { handle, digest, cost, capacity });
            self.len += 1;
        }
        Some(())
    }

    /// Charges the costs, if all pass.
    #[inline]
    pub fn charge(&self) -> Option<Tightest> {
        let [Some(Cost { handle, digest, cost, capacity }), None, ..] = self.costs else {
            return self.charge_together();
        };
        let figures =
            |decision: &Decision| decision.is_allowed().then(|| Tightest::of(capacity, decision));
        match handle.try_as(Shape::GCRA, digest, &Check::new(cost)) {
            Ok(decision) => figures(&decision),
            Err(_) => figures(&handle.check(digest, Check::new(cost))),
        }
    }

    fn charge_together(&self) -> Option<Tightest> {
        let costs = self.costs.iter().map_while(Option::as_ref);
        let part = |cost: &Cost<'a>| Part::new(cost.handle, cost.digest, Check::new(cost.cost));
        let mut parts = SmallVec::<[Part<'_>; MOST_LIMITS]>::new();
        parts.extend(costs.clone().map(part));
        if !parts.is_empty() && !batch::charge(&mut parts) {
            return None;
        }
        let all = costs.zip(&parts).map(|(cost, part)| Tightest::of(cost.capacity, &part.decision));
        let heard = all.filter(|figures| figures.capacity > 0);
        Some(
            heard
                .min_by_key(|figures| (figures.remaining, !figures.reset_after_ns))
                .unwrap_or_default(),
        )
    }
}
