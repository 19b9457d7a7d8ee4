//! Chooses when in its second each request comes, where a log does not say.
//!
//! - **Best:** a request comes at the first instant of its second at which its limits would pass it.
//! - **Worst:** a client's requests come at the start of their second if some would then be refused. Otherwise they come
//!   at its end, which leaves the least time to recover before the next. Another timing can be worse still, so the
//!   refusals are then raised to their [ceilings](super::ceiling).
//!
//! The rules decide as ever. To choose a time, a copy of the client's limits is asked first, which charges nothing and
//! bans nobody.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use anyhow::Result;
use floodweir::{Decision, Limit, Limiter, ManualClock};
use foldhash::HashMap;

use super::answers::Answers;
use super::ceiling::Ceilings;
use super::hindered::Hindered;
use super::hits::Logged;
use super::player::Player;
use super::spool::{self, Entry};
use crate::log::record::Head;
use crate::log::time::SECOND;

#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Logged,
    Best,
    Worst,
}

pub fn second_of(entry: Entry) -> u64 {
    entry.time() / SECOND
}

/// The last instant at which a request may have come.
fn latest(head: &Head) -> u64 {
    if head.whole_second { head.time - head.time % SECOND + SECOND - 1 } else { head.time }
}

/// A replay under one timing.
pub struct Trial<'a> {
    player: Player<'static>,
    ceilings: Option<Ceilings<'a>>,
    copies: Copies<'a>,
}

/// The copies of the hindered clients' limits.
struct Copies<'a> {
    hindered: &'a Hindered,
    clock: ManualClock,
    limiters: Vec<Vec<Limiter>>,
}

impl Copies<'_> {
    fn of(&self, tag: u32) -> &[Limiter] {
        self.hindered.tiers.get(&tag).map_or(&[], |&tier| &self.limiters[tier])
    }

    fn peek(&self, tag: u32, cost: u64, now: u64) -> impl Iterator<Item = (Decision, Limit)> {
        self.clock.set(Duration::from_nanos(now));
        self.of(tag)
            .iter()
            .map(move |limiter| (limiter.peek(tag.to_le_bytes(), cost), limiter.limit()))
    }

    /// The client that holds a request up longest, and until when, if that is within the request's second.
    fn hold_up(&self, entry: Entry, now: u64) -> Option<(u64, u32)> {
        let waits = entry.hits().flat_map(|(tag, cost)| {
            self.peek(tag, cost, now)
                .map(move |(decision, _)| (decision.retry_after_ns().max(decision.delay_ns()), tag))
        });
        let (wait, tag) = waits.max().filter(|&(wait, _)| wait > 0)?;
        Some((now.saturating_add(wait), tag))
            .filter(|&(until, _)| until <= latest(&entry.record().head))
    }
}

impl<'a> Trial<'a> {
    pub fn new(
        player: Player<'static>,
        hindered: &'a Hindered,
        ceilings: Option<Ceilings<'a>>,
    ) -> Result<Self> {
        let clock = ManualClock::new(Duration::ZERO);
        let copy = |&limit: &Limit| Limiter::builder(limit).clock(clock.clone()).build();
        let limiters = hindered.limits.iter().map(|limits| limits.iter().map(copy).collect());
        let limiters = limiters.collect::<Result<_, _>>()?;
        Ok(Trial { player, ceilings, copies: Copies { hindered, clock, limiters } })
    }

    /// Decides the requests of one second.
    pub fn play_second(&mut self, timing: Timing, second: &[Entry]) -> Result<()> {
        match timing {
            Timing::Logged => second.iter().try_for_each(|entry| {
                Ok(self.player.play(&Logged::new(entry.record())).map(drop)?)
            }),
            Timing::Best => self.best(second),
            Timing::Worst => self.worst(second),
        }
    }

    pub fn finish(self) -> Result<Answers> {
        let mut answers = self.player.finish()?;
        if let Some(ceilings) = self.ceilings {
            ceilings.raise(&mut answers);
        }
        Ok(answers)
    }

    fn play(&mut self, entry: Entry, now: u64) -> Result<()> {
        let mut record = entry.record();
        record.head.time = now;
        let hits = self.player.play(&Logged::new(record))?;
        if let Some(ceilings) = &mut self.ceilings {
            ceilings.add(&record.head, hits);
        }
        if !hits.met.iter().any(|met| met.enforced && met.refused) {
            self.copies.clock.set(Duration::from_nanos(now));
            for met in hits.met.iter().filter(|met| met.kept && !met.refused) {
                let tag = spool::tag(met.digest);
                for limiter in self.copies.of(tag) {
                    let _ = limiter.check_cost(tag.to_le_bytes(), met.cost);
                }
            }
        }
        Ok(())
    }

    fn best(&mut self, second: &[Entry]) -> Result<()> {
        // The requests that one client holds up wait in one queue, so that its next turn wakes only the first.
        let mut queues = HashMap::<u32, VecDeque<Entry>>::default();
        let mut turns = BinaryHeap::<Reverse<(u64, u32)>>::new();
        let mut arrivals = second.iter().map(|&entry| (entry.time(), entry)).peekable();
        loop {
            let next_turn = turns.peek().map_or(u64::MAX, |Reverse((time, _))| *time);
            let (now, own, mut queue) = match arrivals.next_if(|&(time, _)| time < next_turn) {
                Some((now, entry)) => (now, None, VecDeque::from([entry])),
                None => {
                    let Some(Reverse((now, tag))) = turns.pop() else { return Ok(()) };
                    (now, Some(tag), queues.remove(&tag).unwrap_or_default())
                }
            };
            while let Some(entry) = queue.pop_front() {
                let Some((until, tag)) = self.copies.hold_up(entry, now) else {
                    self.play(entry, now)?;
                    continue;
                };
                let waiting = queues.entry(tag).or_insert_with(|| {
                    turns.push(Reverse((until, tag)));
                    VecDeque::new()
                });
                if own == Some(tag) {
                    *waiting = std::mem::take(&mut queue);
                    waiting.push_front(entry);
                } else {
                    waiting.push_back(entry);
                }
            }
        }
    }

    fn worst(&mut self, second: &[Entry]) -> Result<()> {
        let start = second_of(second[0]) * SECOND;
        let mut costs = HashMap::<u32, u64>::default();
        for (tag, cost) in second.iter().flat_map(|entry| entry.hits()) {
            *costs.entry(tag).or_default() += cost;
        }
        // A limit with its whole capacity gains nothing by the end of the second.
        costs.retain(|&tag, &mut cost| {
            let is_short =
                |(now, limit): (Decision, Limit)| now.remaining() < cost.min(limit.capacity());
            self.copies.peek(tag, 1, start).any(is_short)
        });
        let time = |entry: Entry| {
            let head = entry.record().head;
            if entry.hits().any(|(tag, _)| costs.contains_key(&tag)) {
                head.time
            } else {
                latest(&head)
            }
        };
        let mut timed: Vec<_> = second.iter().map(|&entry| (time(entry), entry)).collect();
        timed.sort_by_key(|&(time, _)| time);
        timed.into_iter().try_for_each(|(now, entry)| self.play(entry, now))
    }
}
