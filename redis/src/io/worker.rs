//! The I/O thread's loop: calls in, script runs out, answers back by the deadline.
//!
//! Calls that arrive while Redis is busy gather, and go as one script run, which is what makes a decision cheap for
//! Redis. A call is sent again only when Redis says that it did not run it.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, sleep_until};

use super::calls::{Calls, Submitted};
use super::failure::{Failure, Retry, within};
use super::shard::{LinkId, Part};
use super::supervisor::Supervisor;
use crate::node::Node;
use crate::tier::Tier;
use crate::wire::{slot_of, tag_of};

/// The calls of one run, which keep Redis from all else for about a millisecond.
const BATCH: usize = 128;
/// How long a run's reply is waited for, and its connection kept, whatever has become of its callers.
const LATEST_REPLY: Duration = Duration::from_secs(10);
/// Enough for a redirect and a missing script. After that, nodes disagree or a slot is moving, and that takes time.
const RETRIES_AT_ONCE: u32 = 3;
const RETRY_DELAY: Duration = Duration::from_millis(5);
/// A call is sent a little after it starts, so its deadline comes a little before the breaker's.
const SENDING_TIME: Duration = Duration::from_millis(10);
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const LATENCY_HALF: Duration = Duration::from_secs(30);

enum Step {
    Ran {
        link: LinkId,
        parts: Vec<Part>,
        reply: Result<Vec<u8>, Failure>,
    },
    /// Parts that were put off are due.
    Due(Vec<Part>),
}

pub(super) struct Worker {
    tier: Arc<Tier>,
    node: Arc<Node>,
    supervisor: Supervisor,
    calls: Calls,
    steps: FuturesUnordered<BoxFuture<'static, Step>>,
    next_sweep: Instant,
    /// When leases were last returned, and usage written back.
    settled: Instant,
    latency_halved: Instant,
}

impl Worker {
    pub fn new(tier: Arc<Tier>, supervisor: Supervisor) -> Self {
        let node = tier.node.clone();
        let (calls, now) = (Calls::new(node.clone()), Instant::now());
        let steps = FuturesUnordered::new();
        Self {
            tier,
            node,
            supervisor,
            calls,
            steps,
            next_sweep: now,
            settled: now,
            latency_halved: now,
        }
    }

    /// Runs until the inbox is closed and every call is answered.
    pub async fn run(mut self, mut inbox: UnboundedReceiver<Submitted>) {
        let mut timer = Box::pin(sleep_until(Instant::now().into()));
        let (mut open, mut gathering, mut is_settled) = (true, false, false);
        while !is_settled || !self.calls.is_empty() {
            let mut timer_fired = false;
            tokio::select! {
                biased;
                () = &mut timer => timer_fired = true,
                Some(step) = self.steps.next() => self.take_step(step),
                Some(news) = self.supervisor.next_news() => self.supervisor.handle(news),
                // While nothing would be sent, callers need not wake this thread.
                call = inbox.recv(), if open && !gathering => match call {
                    Some(call) => self.admit(call),
                    None => open = false,
                },
            }
            if timer_fired {
                // If this thread was kept from running, the answers may be in the socket already.
                tokio::task::yield_now().await;
                tokio::task::yield_now().await;
            }
            self.take_ready_steps();
            for _ in 0..inbox.len() {
                inbox.try_recv().into_iter().for_each(|call| self.admit(call));
            }
            let now = Instant::now();
            if timer_fired {
                self.expire(now);
                self.sweep(now);
                if now >= self.settled + self.tier.sweep_interval() {
                    self.settle(false);
                }
            }
            self.requeue();
            // Only now, as the last replies may have brought leases.
            if !open && !is_settled && self.calls.is_empty() {
                is_settled = true;
                self.settle(true);
                self.requeue();
            }
            // A new connection's probe goes first, as it loads the script.
            let next_work = self.supervisor.start_due_work(now);
            let gathers_until = self.send(now);
            gathering = gathers_until.is_some();
            let wake = [next_work, gathers_until, self.calls.next_deadline()]
                .into_iter()
                .chain(self.supervisor.shards.iter().map(|shard| shard.breaker.silence_deadline()))
                .flatten()
                .fold(self.next_sweep.min(self.settled + self.tier.sweep_interval()), Instant::min)
                .into();
            if timer_fired || wake < timer.deadline() {
                timer.as_mut().reset(wake);
            }
        }
        self.supervisor.leave().await;
    }

    fn take_ready_steps(&mut self) {
        while let Some(Some(step)) = self.steps.next().now_or_never() {
            self.take_step(step);
        }
        while let Some(Some(news)) = self.supervisor.next_news().now_or_never() {
            self.supervisor.handle(news);
        }
        self.requeue();
    }

    fn admit(&mut self, call: Submitted) {
        let id = self.calls.add(call);
        self.split_and_queue(id);
    }

    /// Takes a call that this thread made itself.
    fn admit_own(&mut self, call: Submitted) {
        self.node.meters.in_flight.fetch_add(1, Relaxed);
        self.admit(call);
    }

    fn split_and_queue(&mut self, id: u64) {
        let parts = self.calls.split(id, self.supervisor.shards.has_slots());
        parts.into_iter().for_each(|part| self.queue(part));
    }

    fn queue(&mut self, part: Part) {
        let shards = &self.supervisor.shards;
        if part.slot.is_none() && shards.has_slots() {
            return self.split_and_queue(part.call);
        }
        self.queue_on(shards.owner(part.slot), part);
    }

    fn queue_on(&mut self, shard: usize, part: Part) {
        let shard = &mut self.supervisor.shards[shard];
        let is_taken = !shard.breaker.is_open()
            || shard.breaker.is_catching_up() && self.calls.is_background(&part);
        if is_taken { shard.queue.push(part) } else { self.calls.end(&part) }
    }

    /// Deals with the parts whose shard has changed or failed, and with the calls that finished calls left.
    fn requeue(&mut self) {
        for part in mem::take(&mut self.supervisor.shards.displaced) {
            self.queue(part);
        }
        for shard in self.supervisor.shards.iter_mut().filter(|shard| !shard.breaker.is_reachable())
        {
            shard.queue.drain(..).for_each(|part| self.calls.end(&part));
        }
        while !self.calls.follow_ups.is_empty() {
            mem::take(&mut self.calls.follow_ups).into_iter().for_each(|call| self.admit_own(call));
        }
    }

    /// Sends what may be sent, and says until when new calls would only gather.
    fn send(&mut self, now: Instant) -> Option<Instant> {
        // A Cluster's runs hold one slot each, so waiting would gather nothing.
        let gathers = !self.supervisor.shards.has_slots();
        for index in 0..self.supervisor.shards.len() {
            let shard = &self.supervisor.shards[index];
            let waits = gathers && shard.queue.len() < BATCH && shard.gathers_until(now).is_some();
            if !waits && !shard.queue.is_empty() {
                self.send_queue(index, now);
            }
            let shard = &mut self.supervisor.shards[index];
            shard.breaker.set_calls_waiting(shard.is_busy(), now);
        }
        let shards = &self.supervisor.shards;
        shards[shards.owner(None)].gathers_until(now).filter(|_| gathers)
    }

    fn send_queue(&mut self, index: usize, now: Instant) {
        let shard = &mut self.supervisor.shards[index];
        let Some(connection) = shard.connection().cloned() else {
            return;
        };
        let mut queue = mem::take(&mut shard.queue);
        queue.retain(|part| self.calls.awaits(part));
        queue.sort_by_key(|part| (part.slot, part.call));
        let mut queue = queue.into_iter().peekable();
        while let Some(&Part { slot, sending, .. }) = queue.peek() {
            let alike = std::iter::from_fn(|| {
                queue.next_if(|part| (part.slot, part.sending) == (slot, sending))
            });
            let parts: Vec<Part> = alike.take(if sending.alone { 1 } else { BATCH }).collect();
            let command = self.calls.encode(&parts).command(sending.with_source);
            let reply = connection.send_asking(command, sending.asking);
            let (link, longest) = (shard.link_id, LATEST_REPLY.max(self.node.options.timeout * 2));
            shard.run_sent(now);
            self.steps.push(Box::pin(async move {
                Step::Ran { link, parts, reply: within(longest, reply).await }
            }));
        }
    }

    fn take_step(&mut self, step: Step) {
        let (link, parts, reply) = match step {
            Step::Ran { link, parts, reply } => (link, parts, reply),
            Step::Due(parts) => return parts.into_iter().for_each(|part| self.queue(part)),
        };
        // `None` if the connection has been replaced since. Its replies still count, and its failures no longer do.
        let shard = self.supervisor.shards.with_link(link);
        if let Some(shard) = shard.map(|index| &mut self.supervisor.shards[index]) {
            shard.run_ended();
            if matches!(reply, Ok(_) | Err(Failure::Retry(_))) {
                shard.breaker.end_silence();
            }
        }
        let is_answered = self.calls.end_run(&parts, reply.as_deref().unwrap_or_default());
        let failure = match reply {
            Ok(_) if is_answered => return,
            Ok(_) => Failure::Error("the script's reply is malformed".into()),
            Err(Failure::Retry(Retry::CrossSlot)) if parts[0].slot.is_some() => {
                Failure::Error("the server does not keep the keys of one hash tag together".into())
            }
            Err(Failure::Retry(retry)) => return self.retry(parts, &retry),
            Err(failure) => failure,
        };
        if let Some(shard) = shard {
            self.supervisor.handle_failure(shard, &failure);
        }
        for part in parts {
            if matches!(failure, Failure::ReadOnly) {
                self.queue(part)
            } else {
                self.calls.end(&part)
            }
        }
    }

    /// Sends again the parts of a run that Redis did not start.
    fn retry(&mut self, parts: Vec<Part>, retry: &Retry) {
        self.supervisor.handle_retry(retry);
        let mut later = Vec::new();
        for mut part in parts {
            if !self.calls.awaits(&part) {
                continue;
            }
            part.retries += 1;
            part.sending.asking = false;
            match retry {
                Retry::NoScript => part.sending.with_source = true,
                Retry::TryAgain => part.sending.alone = true,
                Retry::Ask(to) if part.slot.is_some() => {
                    part.sending.asking = true;
                    let importer = self.supervisor.shards.find_or_add(to);
                    self.queue_on(importer, part);
                    continue;
                }
                Retry::Ask(_) | Retry::Moved { .. } | Retry::CrossSlot => {}
            }
            if part.retries <= RETRIES_AT_ONCE { self.queue(part) } else { later.push(part) }
        }
        if !later.is_empty() {
            self.steps.push(Box::pin(sleep(RETRY_DELAY).map(|()| Step::Due(later))));
        }
    }

    fn expire(&mut self, now: Instant) {
        // The breaker opens first, so that the next call of a caller who has waited in vain finds it open.
        let by = if self.calls.is_overdue(now) { now + SENDING_TIME } else { now };
        let silent = self.supervisor.open_silent_breakers(by);
        self.calls.expire(now);
        if !silent.is_empty() {
            self.calls.end_all(|slot| silent.contains(&self.supervisor.shards.owner(slot)));
        }
    }

    /// Drops what has ended, and reports the refusals that this node has counted toward bans.
    fn sweep(&mut self, now: Instant) {
        if now < self.next_sweep {
            return;
        }
        self.next_sweep = now + SWEEP_INTERVAL;
        self.supervisor.shards.drop_spares(now);
        if now - self.latency_halved >= LATENCY_HALF {
            self.latency_halved = now;
            self.node.meters.latency.forget_older_half();
        }
        let (tier, follow_ups) = (&self.tier, &mut self.calls.follow_ups);
        tier.sweep_refusals(&mut |call| follow_ups.push(Submitted::new(tier.clone(), call)));
    }

    /// Returns the leases that have ended, and writes back what was admitted without Redis.
    fn settle(&mut self, is_closing: bool) {
        self.settled = Instant::now();
        let (tier, shards, follow_ups) =
            (&self.tier, &self.supervisor.shards, &mut self.calls.follow_ups);
        let is_reachable = |tag: u128| {
            shards[shards.owner(shards.has_slots().then(|| slot_of(&tag_of(tag))))]
                .breaker
                .is_reachable()
        };
        if shards.primaries().any(|shard| shard.breaker.is_reachable()) {
            tier.sweep(is_closing, &is_reachable, &mut |call| {
                follow_ups.push(Submitted::new(tier.clone(), call))
            });
        }
    }
}
