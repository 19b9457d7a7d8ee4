//! Has the rules decide logged requests, on the log's own clock.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::Result;
use floodweir_rules::{Config, ManualClock, Rules, State, Ticket, Verdict};
use foldhash::HashMap;

use super::answers::Answers;
use super::hits::{Hits, Logged, Met, Tracer, USUAL_STATUS};
use super::permits::Permits;
use super::timeline::Timeline;
use crate::check;
use crate::log::record::Head;

/// Is told each verdict, with the number of its request in the order of arrival.
pub type Listener<'a> = &'a mut dyn FnMut(u64, &Head, &Verdict) -> io::Result<()>;

pub struct Player<'a> {
    rules: Rules,
    clock: ManualClock,
    tracer: Tracer,
    listener: Option<Listener<'a>>,
    answers: Answers,
    played: u64,
    now: u64,
    /// The open requests, by the time and kind of what next happens to them, and their number.
    agenda: BTreeMap<(u64, Event, u64), OpenRequest>,
    /// When each of those that wait for permits gives up, by its number.
    queued: HashMap<u64, u64>,
    /// Carries the numbers of those for which a permit may be free. Only this thread's releases send any.
    wake: Sender<u64>,
    woken: Receiver<u64>,
    permits: Permits,
}

/// Events of one instant come in this order, and before its arrivals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// Its duration is over. Dropping its ticket releases its permits.
    End,
    Turn,
    GiveUp,
}

struct OpenRequest {
    head: Head,
    ticket: Ticket,
    /// The hits under which it holds permits.
    permits: Vec<Met>,
}

impl<'a> Player<'a> {
    /// Starts the rules afresh. The refusals are added to `timeline`.
    pub fn new(
        config: &Config,
        tracer: &Tracer,
        timeline: Timeline,
        listener: Option<Listener<'a>>,
    ) -> Result<Self> {
        let clock = ManualClock::new(Duration::ZERO);
        let (wake, woken) = mpsc::channel();
        Ok(Player {
            rules: check::start_again(config.clone(), clock.clone().into())?,
            clock,
            tracer: tracer.clone(),
            listener,
            answers: Answers::new(tracer.rules.len(), timeline),
            played: 0,
            now: 0,
            agenda: BTreeMap::new(),
            queued: HashMap::default(),
            wake,
            woken,
            permits: Permits::default(),
        })
    }

    /// Decides a request, which is no earlier than the last, and returns what it met.
    pub fn play(&mut self, logged: &Logged) -> io::Result<&Hits> {
        let head = logged.head();
        self.run_until(head.time)?;
        self.set_time(head.time);
        self.answers.timeline.reach(head.time);
        let mut ticket = self.tracer.trace(logged, |request, identity, trace| {
            self.rules.check_traced(request, identity, trace)
        });
        self.played += 1;
        let state = ticket.state();
        self.go_on(self.played, head, ticket, state, Vec::new())?;
        Ok(&self.tracer.hits)
    }

    /// Lets the requests that still wait have their turn.
    pub fn finish(mut self) -> io::Result<Answers> {
        self.run_until(u64::MAX)?;
        let full = self.rules.metrics().policies.into_iter().filter(|policy| policy.evicted > 0);
        Ok(Answers {
            evicted: full.map(|policy| (policy.policy, policy.evicted)).collect(),
            peaks: self.permits.peaks,
            ..self.answers
        })
    }

    #[inline]
    fn set_time(&mut self, now: u64) {
        self.now = now;
        self.clock.set(Duration::from_nanos(now));
    }

    /// Does all that is due up to this time.
    #[inline]
    fn run_until(&mut self, until: u64) -> io::Result<()> {
        while !self.agenda.is_empty() {
            // A request whose time is up asks only once more, so every release of this instant comes first.
            let is_ending = self
                .agenda
                .keys()
                .next()
                .is_some_and(|&(time, event, _)| time <= self.now && event == Event::End);
            if !is_ending && let Ok(number) = self.woken.try_recv() {
                let due = self.queued.remove(&number).map(|time| (time, Event::GiveUp, number));
                if let Some(request) = due.and_then(|due| self.agenda.remove(&due)) {
                    self.step(number, request, Ticket::state)?;
                }
                continue;
            }
            let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= until) else {
                break;
            };
            let ((now, event, number), request) = next.remove_entry();
            self.set_time(now);
            match event {
                Event::End => self.permits.release(&request.permits),
                Event::Turn => self.step(number, request, Ticket::resume)?,
                Event::GiveUp => {
                    self.queued.remove(&number);
                    self.step(number, request, Ticket::state)?;
                }
            }
        }
        Ok(())
    }

    /// Has a request that waits ask again.
    fn step(
        &mut self,
        number: u64,
        request: OpenRequest,
        step: fn(&mut Ticket) -> State,
    ) -> io::Result<()> {
        let OpenRequest { head, mut ticket, permits } = request;
        let state = self.tracer.collect(&head, |trace| ticket.step_traced(step, trace));
        self.go_on(number, &head, ticket, state, permits)
    }

    /// Does what the ticket needs, for the request whose hits are at hand.
    #[inline(always)]
    fn go_on(
        &mut self,
        number: u64,
        head: &Head,
        mut ticket: Ticket,
        state: State,
        mut permits: Vec<Met>,
    ) -> io::Result<()> {
        if !permits.is_empty() || ticket.holds_permits() {
            self.permits.release(&permits);
            permits = if ticket.holds_permits() {
                self.permits.hold(&self.tracer.hits)
            } else {
                Vec::new()
            };
        }
        let (time, event) = match state {
            State::Sleep(delay) => {
                self.answers.slept_with_permits |= !permits.is_empty();
                (after(self.now, delay), Event::Turn)
            }
            State::Pending => {
                let (time, wake) =
                    (after(0, ticket.gives_up_at().unwrap_or_default()), self.wake.clone());
                ticket.on_ready(move || _ = wake.send(number));
                self.queued.insert(number, time);
                (time, Event::GiveUp)
            }
            State::Done => {
                self.count(number, head, ticket.verdict())?;
                // The status counts at once, as it does for a request without permits.
                ticket.note_status(head.status.unwrap_or(USUAL_STATUS));
                if permits.is_empty() {
                    return Ok(());
                }
                (self.now.saturating_add(head.duration), Event::End)
            }
        };
        self.agenda.insert((time, event, number), OpenRequest { head: *head, ticket, permits });
        Ok(())
    }

    #[inline(always)]
    fn count(&mut self, number: u64, head: &Head, verdict: &Verdict) -> io::Result<()> {
        if !verdict.is_allowed() {
            self.tracer
                .hits
                .blame(|met| verdict.rule() == Some(&self.tracer.rules[usize::from(met.rule)].0));
        }
        self.answers.add(head.time, verdict, &self.tracer.hits);
        self.listener.iter_mut().try_for_each(|listener| listener(number, head, verdict))
    }
}

fn after(time: u64, delay: Duration) -> u64 {
    time.saturating_add(delay.as_nanos() as u64)
}
