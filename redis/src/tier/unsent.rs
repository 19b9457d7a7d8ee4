//! What this node admitted without Redis, until Redis has been told.
//!
//! Meanwhile the node's copy of a key is charged once for every node that may be doing the same. The note here has
//! what the copy would be without that, and so tells a refusal by the share from one by the limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use floodweir::backend::{Adjust, Charge, Check, Keyspace, Measured, Plan, Record};
use floodweir::{Algorithm, Anchor, Decision, Receipt};
use smallvec::SmallVec;

use super::copies::state_for_redis;
use super::notes::{Kind, Notes, id_of};
use crate::fork;
use crate::wire::{Item, Operation, fields_of};

/// One for each limit.
pub(super) type Records = SmallVec<[Record; 1]>;

struct Usage {
    plan: Arc<Plan>,
    key: (u64, u128),
    anchor: Option<Anchor>,
    /// A forked child must not report its parent's usage.
    process: u64,
    /// What Redis last said, if the key owed anything then.
    heard: Vec<Option<Record>>,
    /// It drains as the limit does, so only what still counts is ever sent.
    unsent: Records,
    write_back: Option<Box<WriteBack>>,
    /// The cost of calls that Redis may yet answer, and may have charged.
    in_doubt: u64,
    /// The cost of all that was admitted.
    admitted: u64,
}

struct WriteBack {
    number: u64,
    records: Records,
    is_in_flight: bool,
}

fn empty_records(plan: &Plan, anchor: Option<Anchor>) -> Records {
    let clock = &plan.keyspace().spec().clock;
    plan.limits()
        .iter()
        .map(|&limit| Record::new(limit).on_clock(clock).with_anchor(anchor))
        .collect()
}

fn total(record: &mut Record, now: u64) -> u64 {
    let (used, debt) = record.used(now);
    used.saturating_add(debt)
}

impl Usage {
    /// What Redis does not know of, under one limit.
    fn untold(&mut self, index: usize, now: u64) -> u64 {
        let sending =
            self.write_back.as_mut().map_or(0, |sending| total(&mut sending.records[index], now));
        total(&mut self.unsent[index], now).saturating_add(sending).saturating_add(self.in_doubt)
    }

    /// The key's record under one limit, with what Redis does not know of counted `nodes` times.
    fn with_untold(&mut self, index: usize, nodes: f64, now: u64) -> Record {
        let mut record = self.heard[index]
            .clone()
            .unwrap_or_else(|| empty_records(&self.plan, None).remove(index))
            .with_anchor(self.anchor);
        record
            .adjust(Adjust::Overdraw((self.untold(index, now) as f64 * nodes).ceil() as u64), now);
        record
    }

    /// What does not fit is dropped, so that a long outage makes no debt.
    fn add(&mut self, cost: u64, now: u64) {
        for (record, limit) in self.unsent.iter_mut().zip(self.plan.limits()) {
            // A log keeps few entries if their times are coarse.
            let step = if limit.algorithm() == Algorithm::SlidingLog {
                limit.period().as_nanos() as u64 / 16
            } else {
                1
            };
            let room = record.check(Check::new(0), 0, now).remaining();
            record.adjust(Adjust::Overdraw(cost.min(room)), now - now % step);
        }
    }
}

pub(super) struct Unsent {
    notes: Notes<Usage>,
    write_backs: AtomicU64,
}

impl Unsent {
    pub fn new() -> Self {
        Self { notes: Notes::new(Kind::Unsent), write_backs: 0.into() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.notes.is_empty()
    }

    /// The cost admitted so far, if the key has a note.
    #[inline]
    pub fn admitted(&self, plan: &Arc<Plan>, digest: u64) -> Option<u64> {
        Some(self.notes.get(id_of(plan, digest))?.value.admitted)
    }

    /// Runs `change` on a key's note. A new one gets its tag and what was `heard` from `first`.
    fn update(
        &self,
        plan: &Arc<Plan>,
        (digest, anchor): (u64, Option<Anchor>),
        first: impl FnOnce() -> (u128, Vec<Option<Record>>),
        change: impl FnOnce(&mut Usage),
    ) -> bool {
        let new = || {
            let ((tag, heard), process) = (first(), fork::generation());
            let (plan, key, unsent) = (plan.clone(), (digest, tag), empty_records(plan, anchor));
            Usage {
                plan,
                key,
                anchor,
                process,
                heard,
                unsent,
                write_back: None,
                in_doubt: 0,
                admitted: 0,
            }
        };
        self.notes
            .get_or_add(plan.keyspace(), id_of(plan, digest), new)
            .map(|mut note| change(&mut note.value))
            .is_some()
    }

    /// Notes a call that was admitted, and returns its key's tag. If it `is_in_doubt`, Redis was sent it too.
    #[inline]
    pub fn admit(
        &self,
        &Charge { plan, digest, check, .. }: &Charge<'_>,
        first: impl FnOnce() -> (u128, Vec<Option<Record>>),
        is_in_doubt: bool,
        now: u64,
    ) -> Option<u128> {
        let (mut tag, cost) = (None, check.cost);
        self.update(plan, (digest, check.anchor), first, |usage| {
            (tag, usage.admitted) = (Some(usage.key.1), usage.admitted.wrapping_add(cost));
            if is_in_doubt { usage.in_doubt += cost } else { usage.add(cost, now) }
        });
        tag
    }

    /// Ends the doubt about a call that was admitted.
    pub fn resolve(&self, item: &Item, cost: u64, was_charged: bool, now: u64) {
        if let Some(mut note) = self.notes.get_mut(id_of(&item.plan, item.digest)) {
            note.value.in_doubt = note.value.in_doubt.saturating_sub(cost);
            note.value.add(if was_charged { 0 } else { cost }, now);
        }
    }

    /// Notes a cost above an estimate that Redis did not hear of, and charges the copy with it.
    pub fn overdraw(&self, item: &Item, index: usize, cost: u64, now: u64) {
        let plan = &item.plan;
        let first = || (item.tag, copies(plan, item.digest));
        self.update(plan, (item.digest, item.anchor), first, |usage| {
            usage.unsent[index].adjust(Adjust::Overdraw(cost), now)
        });
    }

    /// Takes a refund off what has not been sent. False if that does not have it.
    pub fn refund(
        &self,
        plan: &Arc<Plan>,
        index: usize,
        receipt: Receipt,
        cost: u64,
        now: u64,
    ) -> bool {
        let Some(mut note) = self.notes.get_mut(id_of(plan, receipt.digest())) else {
            return false;
        };
        let record = &mut note.value.unsent[index];
        let has_it = total(record, now) >= cost;
        if has_it {
            record.adjust(Adjust::Refund(receipt.foreign(receipt.recovers_at()), cost), now);
        }
        has_it
    }

    /// What the whole limit says of a call, as far as this node knows. `None` if the copy says just that.
    pub fn judge(
        &self,
        plan: &Arc<Plan>,
        index: usize,
        digest: u64,
        check: Check,
        now: u64,
    ) -> Option<Decision> {
        match self.notes.get_mut(id_of(plan, digest)) {
            Some(mut note) => {
                Some(note.value.with_untold(index, 1.0, now).check(check.peek(), 0, now))
            }
            // The key may have found no room for a note.
            None if !self.notes.has_room_in(plan.keyspace()) => {
                Some(Record::new(plan.limits()[index]).check(check.peek(), 0, now))
            }
            None => None,
        }
    }

    /// What a key has used as far as this node knows. `None` if the copy says just that.
    pub fn measure(&self, charge: &Charge<'_>, index: usize, now: u64) -> Option<Measured> {
        let mut note = self.notes.get_mut(id_of(charge.plan, charge.digest))?;
        let anchor = charge.check.anchor.or(note.value.anchor);
        Some(note.value.with_untold(index, 1.0, now).measure_under(
            charge.plan.limits()[index],
            anchor,
            now,
        ))
    }

    /// What Redis last said of a key under one limit.
    #[inline]
    pub fn last_heard(&self, plan: &Arc<Plan>, index: usize, digest: u64) -> Option<Record> {
        match self.notes.get(id_of(plan, digest)) {
            Some(note) => note.value.heard[index].clone(),
            None => plan.record(index, digest),
        }
    }

    /// Brings a key's copy into line with a record from Redis. While other nodes may have yet to write back, it only
    /// gets stricter.
    #[inline]
    pub fn hear(
        &self,
        item: &Item,
        index: usize,
        mut record: Record,
        (nodes, only_stricter): (f64, bool),
        now: u64,
    ) {
        if let Some(mut note) = self.notes.get_mut(id_of(&item.plan, item.digest)) {
            note.value.heard[index] = Some(record);
            record = note.value.with_untold(index, nodes, now);
            let copy = only_stricter.then(|| item.plan.record(index, item.digest)).flatten();
            if copy.is_some_and(|mut copy| total(&mut copy, now) >= total(&mut record, now)) {
                return;
            }
        }
        item.plan.set_record(index, item.digest, &mut record);
    }

    pub fn forget(&self, keyspace: &Arc<Keyspace>, digest: u64) {
        self.notes
            .retain(|usage| usage.key.0 != digest || !Arc::ptr_eq(usage.plan.keyspace(), keyspace));
    }

    /// Takes in the fate of a write-back. One that may not have arrived is sent again under the same number.
    pub fn written_back(&self, item: &Item, arrived: bool) {
        if let Some(mut note) = self.notes.get_mut(id_of(&item.plan, item.digest)) {
            note.value.write_back.take_if(|sending| {
                sending.is_in_flight = false;
                arrived
            });
        }
    }

    /// Offers each key's usage to `send`, which may decline. Once `is_settled`, drops the notes with none.
    pub fn sweep(
        &self,
        node: u64,
        (now, offset): (u64, i64),
        is_settled: bool,
        sender: &mut impl Sender,
    ) {
        self.notes.retain(|usage| {
            if usage.process != fork::generation() {
                return false;
            }
            let has_unsent =
                |usage: &mut Usage| usage.unsent.iter_mut().any(|record| total(record, now) > 0);
            if usage.write_back.as_ref().is_some_and(|sending| sending.is_in_flight)
                || !sender.accepts(usage.key.1)
            {
                return true;
            }
            if usage.write_back.is_none() && has_unsent(usage) {
                let records =
                    std::mem::replace(&mut usage.unsent, empty_records(&usage.plan, usage.anchor));
                let number = self.write_backs.fetch_add(1, Relaxed);
                usage.write_back =
                    Some(Box::new(WriteBack { number, records, is_in_flight: false }));
            }
            if let Some(sending) = &mut usage.write_back {
                let fields = |(index, record): (usize, &mut Record)| {
                    record.used(now);
                    fields_of(
                        usage.plan.limits()[index],
                        &state_for_redis(&usage.plan, index, record, offset),
                    )
                };
                let states = sending.records.iter_mut().enumerate().map(fields).collect();
                let operation = Operation::WriteBack { node, number: sending.number, states };
                sender.send(Item {
                    anchor: usage.anchor,
                    ..Item::new(&usage.plan, usage.key, operation)
                });
                sending.is_in_flight = true;
            } else if is_settled && usage.in_doubt == 0 {
                for index in 0..usage.heard.len() {
                    let mut record = usage.with_untold(index, 1.0, now);
                    usage.plan.set_record(index, usage.key.0, &mut record);
                }
                return false;
            }
            true
        });
    }
}

/// A key's copy under each limit.
pub(super) fn copies(plan: &Plan, digest: u64) -> Vec<Option<Record>> {
    (0..plan.limits().len()).map(|index| plan.record(index, digest)).collect()
}

/// Takes write-backs.
pub(super) trait Sender {
    /// Whether a key with this tag can be sent now.
    fn accepts(&self, tag: u128) -> bool;

    fn send(&mut self, item: Item);
}
