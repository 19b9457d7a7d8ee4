//! Leases: for a hot key that is far from its limit, this node pays Redis in advance and decides calls itself.
//!
//! A lease is for about 100 ms of demand, and is renewed in the background when it is half used. It runs from when it
//! was asked for, so it ends here before it does in Redis. lua/leases.lua keeps the fleet within the limit.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use floodweir::backend::{Answer, Charge, Check, Plan, Wants};
use floodweir::{Algorithm, Anchor, Limit};
use smallvec::SmallVec;

use super::notes::{Kind, Notes, id_of};
use super::refusals::Trip;
use crate::fork;
use crate::wire::{Item, Operation, Report};

const DEMAND_TIME: u64 = 100_000_000;
/// A key is hot once it has had this many calls within that time.
const HOT_CALLS: u32 = 6;
/// A lease for fewer calls saves nothing.
const LEAST_CALLS: u64 = 4;
const HEAT_CELLS: usize = 1 << 15;

struct Lease {
    plan: Arc<Plan>,
    key: (u64, u128),
    anchor: Option<Anchor>,
    id: u64,
    /// A forked child must not spend its parent's lease.
    process: u64,
    balance: AtomicU64,
    is_renewing: AtomicBool,
    /// The balance when it was last renewed, and when that was.
    granted: (u64, u64),
    ends: u64,
    /// How long to ask for.
    length: u64,
    /// False once Redis has had no more to give.
    is_renewable: bool,
    /// Each limit's figures with the whole lease spent.
    answers: SmallVec<[Answer; 1]>,
}

impl Lease {
    fn request(&self, left: u64, more: u64) -> Item {
        let operation = Operation::Renew { id: self.id, left, more, length: self.length / 1000 };
        Item { anchor: self.anchor, ..Item::new(&self.plan, self.key, operation) }
    }

    /// Asks for what the calls since the last renewal would need, if that is due.
    fn renewal(&self, left: u64, cost: u64, nodes: u32, now: u64) -> Option<Item> {
        let (granted, then) = self.granted;
        let is_due = left <= granted / 2 || now >= then + (self.ends.saturating_sub(then)) / 4 * 3;
        if !is_due || !self.is_renewable || self.is_renewing.load(Relaxed) {
            return None;
        }
        let demand = granted.saturating_sub(left) as f64 * self.length as f64
            / now.saturating_sub(then).max(1) as f64;
        let wanted = (demand as u64).min(most_for(&self.plan, nodes));
        (wanted >= LEAST_CALLS * cost && !self.is_renewing.swap(true, Relaxed))
            .then(|| self.request(left, wanted.saturating_sub(left).max(1)))
    }
}

/// One node's part of what a plan may lease. A leaky bucket spaces its calls, and permits come back, so those lease nothing.
fn most_for(plan: &Plan, nodes: u32) -> u64 {
    let most = |limit: &Limit| match limit.algorithm() {
        Algorithm::LeakyBucket | Algorithm::Concurrent => 0,
        Algorithm::Gcra => limit.capacity() / 40,
        _ => limit.capacity() / 20,
    };
    plan.limits().iter().map(most).min().unwrap_or(0) / u64::from(nodes)
}

pub(super) struct Leases {
    notes: Notes<Lease>,
    /// Recent calls by key: a part of its id, the number of the interval, and a count. Only the I/O thread writes.
    heat: OnceLock<Box<[AtomicU32]>>,
}

impl Leases {
    pub fn new() -> Self {
        Self { notes: Notes::new(Kind::Lease), heat: OnceLock::new() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.notes.is_empty()
    }

    /// Pays for a charge from its key's lease, if that has enough. It returns any renewal to send.
    #[inline]
    pub fn spend(
        &self,
        charge: &Charge<'_>,
        answers: &mut [Answer],
        nodes: u32,
        now: u64,
    ) -> Option<Item> {
        let note = self.notes.get(id_of(charge.plan, charge.digest))?;
        let (lease, cost) = (&note.value, charge.check.cost);
        if now >= lease.ends
            || lease.process != fork::generation()
            || lease.anchor != charge.check.anchor
        {
            return None;
        }
        let spent =
            lease.balance.fetch_update(Relaxed, Relaxed, |balance| balance.checked_sub(cost));
        let left = spent.map_or_else(|balance| balance, |balance| balance - cost);
        if spent.is_ok() {
            for (answer, figures) in answers.iter_mut().zip(&lease.answers) {
                *answer = *figures;
                answer.set_remaining(figures.decision.remaining() + left);
                answer.set_cost(cost);
            }
        }
        lease.renewal(left, cost, nodes, now)
    }

    /// Puts back what was spent on a call that another limit refused. False if it is too late for that.
    pub fn put_back(&self, charge: &Charge<'_>, spent_under: u64) -> bool {
        let note = self.notes.get(id_of(charge.plan, charge.digest));
        let same = note.filter(|note| {
            !note.value.is_renewing.load(Relaxed) && note.value.granted.1 == spent_under
        });
        same.map(|note| note.value.balance.fetch_add(charge.check.cost, Relaxed)).is_some()
    }

    /// Counts a call that Redis allowed, and asks for a lease if that makes its key hot.
    pub fn count(
        &self,
        item: &Item,
        cost: u64,
        answers: &[Answer],
        nodes: u32,
        trip: Trip,
    ) -> Option<Item> {
        let (id, most) = (id_of(&item.plan, item.digest), most_for(&item.plan, nodes));
        let is_far =
            |(answer, limit): (&Answer, &Limit)| answer.decision.remaining() > limit.capacity() / 4;
        if most < cost.saturating_mul(LEAST_CALLS)
            || !answers.iter().zip(item.plan.limits()).all(is_far)
            || !self.is_hot(id, trip.answered)
        {
            return None;
        }
        let mut request = None;
        self.notes.get_or_add(item.plan.keyspace(), id, || {
            let lease = Lease {
                plan: item.plan.clone(),
                key: (item.digest, item.tag),
                anchor: item.anchor,
                id: (id ^ trip.answered ^ u64::from(std::process::id()) << 30) & ((1 << 52) - 1),
                process: fork::generation(),
                balance: 0.into(),
                is_renewing: true.into(),
                granted: (0, 0),
                ends: 0,
                length: DEMAND_TIME + 2 * trip.answered.saturating_sub(trip.sent).min(DEMAND_TIME),
                is_renewable: true,
                answers: SmallVec::new(),
            };
            request = Some(lease.request(0, most.min(2 * u64::from(HOT_CALLS) * cost)));
            lease
        });
        request
    }

    /// Another key that meets this one's cell wears its count down before it takes the cell.
    fn is_hot(&self, id: u64, now: u64) -> bool {
        let cells = self.heat.get_or_init(|| (0..HEAT_CELLS).map(|_| 0.into()).collect());
        let cell = &cells[id as usize % HEAT_CELLS];
        let (own, old) = (
            ((id >> 48) as u32) << 16 | ((now / DEMAND_TIME) as u32 & 0xfff) << 4,
            cell.load(Relaxed),
        );
        let (is_recent, count) = ((old ^ own) & 0xfff0 == 0, old & 0xf);
        let new = match old & !0xf == own {
            true => own | (count + 1).min(0xf),
            false if is_recent && count > 1 => old - 1,
            false => own | 1,
        };
        cell.store(new, Relaxed);
        new == own | HOT_CALLS
    }

    /// Takes in the answer to a renewal, or the lack of one.
    pub fn renewed(&self, item: &Item, report: Option<&mut Report>, place: [u64; 3], trip: Trip) {
        let Operation::Renew { id, left, .. } = item.operation else { return };
        let note = self.notes.get_mut(id_of(&item.plan, item.digest));
        let Some(mut note) = note.filter(|note| note.value.id == id) else { return };
        let lease = &mut note.value;
        *lease.is_renewing.get_mut() = false;
        let Some(report) = report.filter(|report| report.lease.0 > 0) else {
            lease.is_renewable = false;
            return;
        };
        let ((more, length), now) = (report.lease, report.now);
        let balance = left.min(*lease.balance.get_mut()) + more;
        (lease.balance, lease.granted, lease.ends) =
            (balance.into(), (balance, trip.sent), trip.sent + length);
        let figures = |(report, &limit): (&mut crate::wire::LimitReport, _)| {
            let mut answer = Answer {
                place,
                ..report.answer(limit, Check::new(0), item.digest, now, Wants::MoreAfter)
            };
            answer.localize(trip.sent);
            answer
        };
        lease.answers = report.limits.iter_mut().zip(item.plan.limits()).map(figures).collect();
    }

    /// Ends a key's lease early, and returns the item that gives its balance back.
    pub fn end(&self, plan: &Arc<Plan>, digest: u64) -> Option<Item> {
        let mut note = self.notes.get_mut(id_of(plan, digest))?;
        let lease = &mut note.value;
        if lease.process != fork::generation() || lease.ends == 0 || *lease.is_renewing.get_mut() {
            return None;
        }
        let item = lease.request(lease.balance.swap(0, Relaxed), 0);
        drop(note);
        self.forget(plan, digest);
        Some(item)
    }

    pub fn forget(&self, plan: &Arc<Plan>, digest: u64) {
        self.notes.remove(id_of(plan, digest));
    }

    /// Returns the leases that have ended by `now`.
    pub fn sweep(&self, now: u64, mut send: impl FnMut(Item)) {
        self.notes.retain(|lease| {
            let is_own = lease.process == fork::generation();
            let has_ended = now >= lease.ends && !*lease.is_renewing.get_mut();
            if is_own && has_ended && lease.ends > 0 {
                send(lease.request(lease.balance.load(Relaxed), 0));
            }
            is_own && !has_ended
        });
    }
}
