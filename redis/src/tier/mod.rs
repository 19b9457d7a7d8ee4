//! The outage tier: how the state in Redis and this node's own tables together answer a call.
//!
//! [`start`] answers what it can on the caller's thread: from a refusal that Redis has just given ([`refusals`]), from
//! a lease ([`leases`]), or without Redis if that is down ([`fallback`]). The rest becomes a [`Call`]. [`finish`] takes
//! in what Redis said of it, in time or late, and keeps the node's copies ([`copies`]) and its usage to write back
//! ([`unsent`]) in step. A `concurrent` limit has no copy, as the node knows its own [`permits`].
//!
//! A call's charges may be decided in several places: this process, a lease, or the slots of a Cluster. So every call
//! ends the same way: the charges that the whole does not bear out are given back.

mod call;
mod copies;
mod fallback;
mod finish;
mod leases;
mod notes;
mod permits;
mod place;
mod refusals;
mod start;
mod unsent;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use floodweir::backend::{
    Adjust, Answer, Backend, Charge, ENFORCING, Local, Plan, Receipt, with_ranges,
};
use smallvec::smallvec;

pub(crate) use self::call::Call;
use self::call::Caller;
use self::leases::Leases;
use self::permits::Permits;
use self::place::{Holder, read_place};
use self::refusals::Refusals;
use self::unsent::{Sender, Unsent};
use crate::fork;
use crate::node::Node;
use crate::wire::{Item, Operation};

/// How often leases are returned and usage is written back, while there are any.
const BUSY_SWEEP: Duration = Duration::from_millis(20);
const IDLE_SWEEP: Duration = Duration::from_millis(500);
/// Write-backs leave room for callers' own calls.
const MOST_WRITE_BACKS: u64 = 2000;

/// Takes the calls that are to go to Redis.
pub(crate) type Outbox<'a> = &'a mut dyn FnMut(Box<Call>);

pub(crate) struct Tier {
    pub node: Arc<Node>,
    repeats_refusals: bool,
    refusals: Refusals,
    leases: Leases,
    unsent: Arc<Unsent>,
    permits: Arc<Permits>,
    /// How far Redis's clock was last ahead of this node's, in nanoseconds.
    offset: AtomicI64,
    /// With the process's id, it names this node.
    random: u64,
}

impl Tier {
    pub fn new(node: Arc<Node>, repeats_refusals: bool) -> Self {
        Self {
            node,
            repeats_refusals,
            refusals: Refusals::new(),
            leases: Leases::new(),
            unsent: Unsent::new().into(),
            permits: Permits::new().into(),
            offset: 0.into(),
            random: RandomState::new().hash_one(0),
        }
    }

    /// Goes on as the same node as `old`. The two share what Redis has yet to be told, and either may tell it.
    pub fn continuing(self, old: &Self) -> Self {
        self.node.set_peers(old.node.peers());
        Self {
            unsent: old.unsent.clone(),
            permits: old.permits.clone(),
            offset: old.offset.load(Relaxed).into(),
            random: old.random,
            ..self
        }
    }

    /// A call of one item, with what this node remembers of its key.
    fn call_for(&self, mut item: Item, caller: Caller) -> Box<Call> {
        self.remind(&mut item);
        Call::new(smallvec![item], caller, self.node.clock.now_ns())
    }

    fn alone(&self) -> fallback::Alone<'_> {
        fallback::Alone { node: &self.node, unsent: &self.unsent, permits: &self.permits }
    }

    fn name(&self) -> u64 {
        (self.random ^ u64::from(std::process::id())) & ((1 << 52) - 1)
    }

    fn remind(&self, item: &mut Item) {
        if item.plan.has_permits() {
            item.holding = Some(self.permits.start(item, self.name(), self.node.clock.now_ns()));
            return;
        }
        let Item { plan, digest, .. } = &*item;
        item.memory = match &item.ban {
            Some(ban) => copies::ban_memory(ban, *digest, self.offset.load(Relaxed)),
            None => {
                copies::memory(plan, *digest, |index| self.unsent.last_heard(plan, index, *digest))
            }
        };
    }

    /// Corrects a charge wherever it is. If that takes Redis, it returns the item to send.
    fn correct(
        &self,
        plan: &Arc<Plan>,
        limit: usize,
        receipt: &Receipt,
        adjust: Adjust,
    ) -> Result<bool, Box<Item>> {
        let Some(sharing) = plan.spec().sharing else {
            return Ok(Local.adjust(plan, limit, receipt, adjust).wait());
        };
        let Some((holder, tag)) = read_place(receipt.place) else { return Ok(false) };
        let (digest, mut adjust) = (receipt.charge.digest(), adjust);
        // Later calls must follow this one to Redis, not be answered from what it is about to change.
        self.refusals.forget(plan, digest);
        let refunded = match adjust {
            Adjust::Refund(_, cost) => Some(cost),
            Adjust::Cancel(receipt) => Some(receipt.cost()),
            _ => None,
        };
        if plan.has_permits() {
            let is_news =
                refunded.is_some_and(|permits| self.permits.release(plan, (digest, tag), permits));
            let report = || Box::new(Item::new(plan, (digest, tag), Operation::Report));
            return if is_news && !self.node.is_cut_off() { Err(report()) } else { Ok(true) };
        }
        if let Some(cost) = refunded.filter(|_| holder == Holder::Node) {
            let (charge, nodes) = (receipt.charge, fallback::nodes_for(&self.node, &sharing));
            Local
                .adjust(plan, limit, receipt, Adjust::Refund(charge, (cost as f64 * nodes) as u64))
                .wait();
            if self.unsent.refund(plan, limit, charge, cost, self.node.clock.now_ns()) {
                return Ok(true);
            }
            let until = charge.recovers_at().saturating_add_signed(self.offset.load(Relaxed));
            adjust = Adjust::Refund(charge.foreign(until), cost);
        }
        Err(Box::new(Item::new(plan, (digest, tag), Operation::Adjust { limit, adjust })))
    }

    /// Gives back the charges of the groups that have a refusal, and of all if an enforcing charge has.
    #[inline]
    fn undo_refused(&self, charges: &[Charge<'_>], answers: &mut [Answer], send: Outbox<'_>) {
        if !answers.iter().any(Answer::refuses) {
            return;
        }
        for (charge, range) in with_ranges(charges) {
            let counts = |other: &Charge<'_>| [ENFORCING, charge.group].contains(&other.group);
            if with_ranges(charges)
                .any(|(other, range)| counts(other) && answers[range].iter().any(Answer::refuses))
            {
                self.undo(charge, &mut answers[range], send);
            }
        }
    }

    fn undo(&self, charge: &Charge<'_>, answers: &mut [Answer], send: Outbox<'_>) {
        let is_leased = |answer: &&Answer| {
            answer.receipt().is_some() && answer.place[0] == Holder::Lease as u64
        };
        let put_back = answers
            .first()
            .filter(is_leased)
            .is_some_and(|answer| self.leases.put_back(charge, answer.decision.time_ns()));
        for (limit, answer) in answers.iter_mut().enumerate() {
            let Some(receipt) = answer.receipt() else { continue };
            let (own, cost) = (receipt.charge, receipt.charge.cost());
            let adjust = if answer.decision.delay_ns() > 0 {
                Adjust::Cancel(own)
            } else {
                Adjust::Refund(own, cost)
            };
            if cost > 0
                && !put_back
                && let Err(item) = self.correct(charge.plan, limit, &receipt, adjust)
            {
                send(self.call_for(*item, Caller::Nobody));
            }
            answer.uncharge();
        }
    }

    /// How long the I/O thread may leave it between sweeps.
    pub fn sweep_interval(&self) -> Duration {
        if self.leases.is_empty() && self.unsent.is_empty() && !self.permits.are_many() {
            IDLE_SWEEP
        } else {
            BUSY_SWEEP
        }
    }

    /// Drops stale refusals, and reports those that count toward bans.
    pub fn sweep_refusals(&self, send: Outbox<'_>) {
        let mut items = Vec::new();
        let no_fork = fork::hold();
        self.refusals.sweep(self.node.clock.now_ns(), |item| items.push(item));
        items.into_iter().for_each(|item| send(self.call_for(item, Caller::Nobody)));
        drop(no_fork);
    }

    /// Returns the leases that have ended, or all if `is_closing`. For the keys that Redis `is_reachable` for, it
    /// renews permits and writes back.
    pub fn sweep(&self, is_closing: bool, is_reachable: &dyn Fn(u128) -> bool, send: Outbox<'_>) {
        struct WriteBacks<'a> {
            items: Vec<Item>,
            most: usize,
            is_reachable: &'a dyn Fn(u128) -> bool,
        }
        impl Sender for WriteBacks<'_> {
            fn accepts(&self, tag: u128) -> bool {
                self.items.len() < self.most && (self.is_reachable)(tag)
            }

            fn send(&mut self, item: Item) {
                self.items.push(item);
            }
        }
        let (_no_fork, now) = (fork::hold(), self.node.clock.now_ns());
        let most = if is_closing {
            u64::MAX
        } else {
            MOST_WRITE_BACKS.saturating_sub(self.node.meters.in_flight.load(Relaxed))
        };
        let mut sender = WriteBacks { items: Vec::new(), most: most as usize, is_reachable };
        self.permits.sweep(now, &mut sender);
        self.unsent.sweep(
            self.name(),
            (now, self.offset.load(Relaxed)),
            !self.node.is_in_outage(),
            &mut sender,
        );
        self.leases.sweep(if is_closing { u64::MAX } else { now }, |item| sender.items.push(item));
        sender.items.into_iter().for_each(|item| send(self.call_for(item, Caller::Nobody)));
    }
}
