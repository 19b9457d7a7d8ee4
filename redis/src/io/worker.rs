//! The I/O thread's loop: calls in, script runs out, answers back by the deadline.
//!
//! Calls that arrive while Redis is busy gather, and go as one script run, which is what makes a decision cheap for
//! Redis.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use redis::RedisResult;
use smallvec::SmallVec;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep_until, timeout};

use super::connector::Connector;
use super::link::{self, Link, Part, State};
use super::supervise::{News, Supervisor};
use crate::call::Call;
use crate::node::Node;
use crate::wire::{Batch, namespace, slot_of, tag_of};

/// Script runs that one server is sent before it answers any. More would cut the wait on a slow network, and make
/// each run smaller.
const WINDOW: usize = 4;
/// The calls of one run, which keep Redis from all else for about a millisecond.
const BATCH: usize = 128;

pub(super) enum Step {
    /// No reply means that none came in time for anyone.
    Ran {
        epoch: u64,
        parts: Vec<Part>,
        reply: Option<RedisResult<Vec<u8>>>,
    },
    News(News),
}

pub(super) struct Worker {
    pub node: Arc<Node>,
    pub connector: Arc<Connector>,
    pub namespace: Arc<str>,
    pub links: Vec<Link>,
    /// Each slot's link. Empty unless Redis is a Cluster.
    pub slots: Vec<u16>,
    pub steps: FuturesUnordered<BoxFuture<'static, Step>>,
    pub supervisor: Supervisor,
    /// Unanswered calls, oldest first. The front is never `None`, and has the id `first_id`.
    calls: VecDeque<Option<Call>>,
    first_id: u64,
}

impl Worker {
    pub fn new(node: Arc<Node>, connector: Arc<Connector>) -> Self {
        Self {
            namespace: namespace(&node.options).into(),
            links: vec![Link::new(None, State::Starting, 0, 1)],
            slots: Vec::new(),
            steps: FuturesUnordered::new(),
            supervisor: Supervisor::new(&connector),
            calls: VecDeque::new(),
            first_id: 0,
            node,
            connector,
        }
    }

    /// Runs until the inbox is closed and every call is answered.
    pub async fn run(mut self, mut inbox: UnboundedReceiver<Call>) {
        let mut timer = Box::pin(sleep_until(Instant::now().into()));
        let mut open = true;
        while open || !self.calls.is_empty() {
            // While nothing could be sent, callers need not wake this thread.
            let listening = open && (self.calls.is_empty() || self.has_room(0));
            let mut timer_fired = false;
            tokio::select! {
                biased;
                () = &mut timer => timer_fired = true,
                Some(step) = self.steps.next() => self.take_step(step),
                call = inbox.recv(), if listening => match call {
                    Some(call) => self.admit(call),
                    None => open = false,
                },
            }
            if timer_fired {
                // If this thread was kept from running, the answers may be in the socket already.
                tokio::task::yield_now().await;
                tokio::task::yield_now().await;
            }
            while let Some(Some(step)) = self.steps.next().now_or_never() {
                self.take_step(step);
            }
            for _ in 0..inbox.len() {
                inbox.try_recv().into_iter().for_each(|call| self.admit(call));
            }
            if timer_fired {
                self.expire();
                self.supervise();
            }
            self.send();
            let wake = self
                .next_deadline()
                .into_iter()
                .fold(self.supervisor.next_round, Instant::min)
                .into();
            if timer_fired || wake < timer.deadline() {
                timer.as_mut().reset(wake);
            }
        }
        self.leave().await;
    }

    fn next_deadline(&self) -> Option<Instant> {
        Some(self.calls.front()?.as_ref()?.started + self.node.options.timeout)
    }

    /// A Cluster's runs hold one slot each, so waiting would gather nothing.
    fn has_room(&self, link: usize) -> bool {
        !self.slots.is_empty() || self.links[link].runs_in_flight < WINDOW
    }

    fn link_of(&self, slot: u16) -> usize {
        self.slots.get(usize::from(slot)).map_or(0, |link| usize::from(*link))
    }

    pub fn call(&mut self, id: u64) -> Option<&mut Call> {
        self.calls.get_mut(id.checked_sub(self.first_id)? as usize)?.as_mut()
    }

    /// Takes a call that this thread made itself.
    pub fn admit_own(&mut self, call: Call) {
        self.node.meters.in_flight.fetch_add(1, Relaxed);
        self.admit(call);
    }

    fn admit(&mut self, call: Call) {
        self.node.meters.calls.fetch_add(1, Relaxed);
        self.calls.push_back(Some(call));
        self.route(self.first_id + self.calls.len() as u64 - 1);
    }

    /// Splits a call that has not been sent by slot, and queues the parts.
    pub fn route(&mut self, id: u64) {
        let is_cluster = !self.slots.is_empty();
        let Some(call) = self.call(id) else {
            return;
        };
        let mut parts: SmallVec<[Part; 2]> = SmallVec::new();
        for item in &mut call.items {
            item.slot = if is_cluster { slot_of(&tag_of(item.key.digest)) } else { 0 };
            match parts.iter_mut().find(|part| part.slot == item.slot) {
                Some(part) => part.items += 1,
                None => parts.push(Part {
                    call: id,
                    slot: item.slot,
                    items: 1,
                    redirects: 0,
                    asking: false,
                }),
            }
        }
        call.runs_left = parts.len();
        parts.into_iter().for_each(|part| self.queue(part));
    }

    pub fn queue(&mut self, part: Part) {
        self.queue_on(self.link_of(part.slot), part);
    }

    pub fn queue_on(&mut self, link: usize, part: Part) {
        match self.links[link].state {
            State::Down(_) => self.end_part(&part),
            State::Starting | State::Up(_) => self.links[link].queue.push(part),
        }
    }

    /// Notes that a part has been answered or never will be.
    pub fn end_part(&mut self, part: &Part) {
        if let Some(call) = self.call(part.call) {
            call.runs_left -= 1;
            if call.runs_left == 0 {
                self.finish(part.call);
            }
        }
    }

    fn finish(&mut self, id: u64) {
        let Some(mut call) = self.calls[(id - self.first_id) as usize].take() else {
            return;
        };
        while let Some(None) = self.calls.front() {
            self.calls.pop_front();
            self.first_id += 1;
        }
        let meters = &self.node.meters;
        meters.in_flight.fetch_sub(1, Relaxed);
        if !call.is_answered() {
            meters.errors.fetch_add(1, Relaxed);
        }
        if call.is_answered() || call.runs_left > 0 {
            meters.latency.record(call.started.elapsed());
        }
        // They are queued before the caller's next call can be.
        let mut undos = Vec::new();
        call.finish(|undo| undos.push(undo));
        undos.into_iter().for_each(|undo| self.admit_own(undo));
    }

    fn expire(&mut self) {
        let now = Instant::now();
        while self.next_deadline().is_some_and(|deadline| deadline <= now) {
            let id = self.first_id;
            let items = self.calls[0].iter().flat_map(|call| &call.items);
            let mut silent: Vec<usize> = items
                .filter(|item| item.report.is_none())
                .map(|item| self.link_of(item.slot))
                .collect();
            silent.dedup();
            self.node.meters.timeouts.fetch_add(1, Relaxed);
            // The breaker opens first, so that this caller's next call finds it open.
            for link in silent {
                if self.links[link].timed_out() {
                    self.fail(
                        link,
                        format!("no answer within {:?}", self.connector.options.timeout),
                    );
                }
            }
            if self.first_id == id {
                self.finish(id);
            }
        }
    }

    fn send(&mut self) {
        for index in 0..self.links.len() {
            let link = &self.links[index];
            if link.queue.is_empty() || !(self.has_room(index) || link.queue.len() >= BATCH) {
                continue;
            }
            let State::Up(connection) = &link.state else {
                continue;
            };
            let (connection, epoch) = (connection.clone(), link.epoch);
            let mut queue = std::mem::take(&mut self.links[index].queue);
            queue.retain(|part| self.call(part.call).is_some());
            queue.sort_by_key(|part| (part.slot, part.asking));
            let mut queue = queue.into_iter().peekable();
            while let Some(&Part { slot, asking, .. }) = queue.peek() {
                let alike = std::iter::from_fn(|| {
                    queue.next_if(|part| (part.slot, part.asking) == (slot, asking))
                });
                let parts: Vec<Part> = alike.take(BATCH).collect();
                let mut batch = Batch::new(&self.namespace, parts.len());
                for call in parts
                    .iter()
                    .filter_map(|part| self.calls[(part.call - self.first_id) as usize].as_ref())
                {
                    batch.add(call, slot);
                }
                let run = batch.seal(self.node.scripts_use_clock.then(|| self.node.clock.now()));
                let (mut connection, patience) = (connection.clone(), self.connector.patience);
                self.links[index].runs_in_flight += 1;
                self.steps.push(Box::pin(async move {
                    let reply =
                        timeout(patience, link::run(&mut connection, &run, asking)).await.ok();
                    Step::Ran { epoch, parts, reply }
                }));
            }
        }
    }
}
