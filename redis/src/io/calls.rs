//! The calls that wait for Redis, and the parts of each that have yet to be answered.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::shard::{Part, Sending};
use crate::node::Node;
use crate::tier::{Call, Tier};
use crate::wire::{Batch, Reports, Run, namespace, slot_of, tag_of};

/// However a call is lost, its caller gets an answer.
pub(super) struct Submitted {
    tier: Arc<Tier>,
    call: Box<Call>,
    is_finished: bool,
}

impl Submitted {
    pub fn new(tier: Arc<Tier>, call: Box<Call>) -> Self {
        Self { tier, call, is_finished: false }
    }

    fn finish(&mut self, is_final: bool, follow_ups: &mut Vec<Submitted>) {
        self.is_finished = is_final;
        self.tier.finish(&mut self.call, is_final, &mut |call| {
            follow_ups.push(Self::new(self.tier.clone(), call))
        });
    }
}

impl Drop for Submitted {
    fn drop(&mut self) {
        if !self.is_finished {
            self.finish(true, &mut Vec::new());
        }
    }
}

impl Deref for Submitted {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

impl DerefMut for Submitted {
    fn deref_mut(&mut self) -> &mut Call {
        &mut self.call
    }
}

struct Waiting {
    call: Submitted,
    /// The slots of its parts that have not ended.
    parts: SmallVec<[Option<u16>; 4]>,
    /// How many of its parts are in runs that Redis has yet to answer.
    running: usize,
}

pub(super) struct Calls {
    node: Arc<Node>,
    namespace: String,
    /// Oldest first. The front is never `None`, and has the id `first_id`.
    waiting: VecDeque<Option<Waiting>>,
    first_id: u64,
    /// Calls that were answered without Redis while they were running, for their late replies to settle.
    late: HashMap<u64, Waiting>,
    /// The calls that finished calls gave rise to, for the worker to admit before the caller's next call.
    pub follow_ups: Vec<Submitted>,
}

impl Calls {
    pub fn new(node: Arc<Node>) -> Self {
        let (namespace, late) = (namespace(&node.options), HashMap::default());
        Self {
            node,
            namespace,
            waiting: VecDeque::new(),
            first_id: 0,
            late,
            follow_ups: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.follow_ups.is_empty()
    }

    /// Returns the call's id.
    pub fn add(&mut self, call: Submitted) -> u64 {
        self.node.meters.calls.fetch_add(1, Relaxed);
        self.waiting.push_back(Some(Waiting { call, parts: SmallVec::new(), running: 0 }));
        self.first_id + self.waiting.len() as u64 - 1
    }

    fn get(&self, id: u64) -> Option<&Waiting> {
        self.waiting.get(id.checked_sub(self.first_id)? as usize)?.as_ref()
    }

    fn get_mut(&mut self, id: u64) -> Option<&mut Waiting> {
        self.waiting.get_mut(id.checked_sub(self.first_id)? as usize)?.as_mut()
    }

    /// Whether a part may go to a shard that is catching up after an outage.
    pub fn is_background(&self, part: &Part) -> bool {
        self.get(part.call).is_some_and(|waiting| waiting.call.is_background())
    }

    /// The parts of a call that has not run: one for each slot, or one for the whole.
    pub fn split(&mut self, id: u64, by_slot: bool) -> SmallVec<[Part; 2]> {
        let mut parts: SmallVec<[Part; 2]> = SmallVec::new();
        let Some(waiting) = self.get_mut(id) else {
            return parts;
        };
        for item in &mut waiting.call.items {
            let slot = by_slot.then(|| slot_of(&tag_of(item.tag)));
            item.slot = slot.unwrap_or(0);
            if parts.iter().all(|part| part.slot != slot) {
                parts.push(Part { call: id, slot, retries: 0, sending: Sending::default() });
            }
        }
        waiting.parts = parts.iter().map(|part| part.slot).collect();
        parts
    }

    /// Whether a caller still waits for this part. If not, it must not be sent.
    pub fn awaits(&self, part: &Part) -> bool {
        self.get(part.call).is_some_and(|waiting| waiting.parts.contains(&part.slot))
    }

    /// The script run that decides these parts, which are all awaited.
    pub fn encode(&mut self, parts: &[Part]) -> Run {
        for part in parts {
            self.get_mut(part.call).into_iter().for_each(|waiting| waiting.running += 1);
        }
        let mut batch = Batch::new(&self.namespace, &self.node.clock, parts.len());
        for (part, waiting) in parts.iter().filter_map(|part| Some((part, self.get(part.call)?))) {
            batch.add(&waiting.call.items, part.slot.unwrap_or(0));
        }
        batch.seal(self.node.scripts_use_clock.then(|| self.node.clock.now()))
    }

    /// Notes that a run is over, and ends the parts that its reply answers. False if it does not answer them all.
    pub fn end_run(&mut self, parts: &[Part], reply: &[u8]) -> bool {
        let (mut reports, mut is_whole) = (Reports(reply), true);
        for part in parts {
            let mut late = self.late.remove(&part.call);
            let Some(waiting) = late.as_mut().or_else(|| self.get_mut(part.call)) else { continue };
            waiting.running -= 1;
            for item in
                waiting.call.items.iter_mut().filter(|item| item.slot == part.slot.unwrap_or(0))
            {
                item.report = is_whole.then(|| reports.next(item)).flatten();
                is_whole = item.report.is_some();
            }
            match late {
                Some(late) => self.settle(part.call, late),
                None if is_whole => self.end(part),
                None => {}
            }
        }
        is_whole
    }

    fn settle(&mut self, id: u64, mut waiting: Waiting) {
        waiting.call.finish(waiting.running == 0, &mut self.follow_ups);
        if waiting.running > 0 {
            self.late.insert(id, waiting);
        }
    }

    /// Stops waiting for a part, whether or not it was answered.
    pub fn end(&mut self, part: &Part) {
        self.end_parts(part.call, |slot| slot == part.slot);
    }

    /// Stops waiting for every part in these slots.
    pub fn end_all(&mut self, is_lost: impl Fn(Option<u16>) -> bool) {
        for id in self.first_id..self.first_id + self.waiting.len() as u64 {
            self.end_parts(id, &is_lost);
        }
    }

    fn end_parts(&mut self, id: u64, ends: impl Fn(Option<u16>) -> bool) {
        if let Some(waiting) = self.get_mut(id) {
            waiting.parts.retain(|slot| !ends(*slot));
            if waiting.parts.is_empty() {
                self.finish(id);
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        Some(self.get(self.first_id)?.call.started + self.node.options.timeout)
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        self.next_deadline().is_some_and(|deadline| deadline <= now)
    }

    pub fn expire(&mut self, now: Instant) {
        while self.is_overdue(now) {
            self.node.meters.timeouts.fetch_add(1, Relaxed);
            self.finish(self.first_id);
        }
    }

    fn finish(&mut self, id: u64) {
        let Some(waiting) = self.waiting[(id - self.first_id) as usize].take() else {
            return;
        };
        let Waiting { call, parts, .. } = &waiting;
        while let Some(None) = self.waiting.front() {
            self.waiting.pop_front();
            self.first_id += 1;
        }
        let meters = &self.node.meters;
        meters.in_flight.fetch_sub(1, Relaxed);
        if !call.is_answered() {
            meters.errors.fetch_add(1, Relaxed);
        }
        if call.is_answered() || !parts.is_empty() {
            meters.latency.record(call.started.elapsed());
        }
        self.settle(id, waiting);
    }
}
