//! A request from its beginning to its end.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use floodweir::backend::{Answers, Pending};

use crate::decide::{AuthenticationStep, Awaited, Evaluation, Progress, Stage};
use crate::state::RuleSet;
use crate::{Hit, Identity, Reason, Request, Verdict};

/// What a ticket needs of the integration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Nothing: the verdict stands.
    Done,
    /// To wait for Redis, until its deadline at the latest, or for a permit, until `max-wait` is over.
    Pending,
    /// To sleep this long, and then call [`Ticket::resume`].
    Sleep(Duration),
}

/// One request's dealings with the rules. Its whole life cycle is here, and every integration only relays it.
///
/// Drive it until it is [`State::Done`], with [`wait`](Self::wait), [`ready`](Self::ready) or the steps that they are
/// made of, and then read its verdict. Dropping it is ending it with an unknown status. If it is dropped before it is
/// done, it gives back what it was charged. It holds any permits until it ends, so keep it until the response is complete.
#[must_use = "a ticket has a verdict"]
pub struct Ticket {
    verdict: Verdict,
    open: Option<Box<Open>>,
}

struct Open {
    set: Arc<RuleSet>,
    evaluation: Evaluation,
    progress: Progress,
    /// What the host has said while the ticket was not done.
    queued: VecDeque<AuthenticationStep>,
    /// Whether it must stay open until its checks have been reported.
    is_traced: bool,
}

impl Open {
    /// Changes what it waits for, keeping count of the sleepers.
    fn advance(&mut self, progress: Progress) -> Progress {
        let sleeps = |progress: &Progress| {
            i64::from(matches!(
                progress,
                Progress::Turn(_) | Progress::Retry(_) | Progress::Pending(Awaited::Permit, _)
            ))
        };
        self.set.runtime.count_sleepers(sleeps(&progress) - sleeps(&self.progress));
        mem::replace(&mut self.progress, progress)
    }

    fn take_answers(&mut self, mut answers: Answers) -> Progress {
        match self.advance(Progress::Done) {
            Progress::Pending(Awaited::Pause, _) => self.evaluation.take_turn(&self.set, &answers),
            Progress::Pending(Awaited::Permit, _) => self.evaluation.wake(&self.set),
            _ => self.evaluation.take_answers(&self.set, &mut answers),
        }
    }

    /// Whether its wait for a permit is over by the rules' clock, which need not be the one that wakes it.
    fn has_given_up(&self) -> bool {
        matches!(self.progress, Progress::Pending(Awaited::Permit, _))
            && self.evaluation.gives_up_at().is_some_and(|end| end <= self.set.runtime.clock.now())
    }

    fn needs_identity(&self) -> bool {
        self.evaluation.needs_identity()
            && self.queued.iter().all(|step| matches!(step, AuthenticationStep::FoundPassword))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.evaluation.release(&self.set);
    }
}

/// What a host reads if it asks too early: never an admission.
fn undecided() -> Verdict {
    Verdict { reason: Reason::Unavailable, retry_ns: 1, ..Verdict::default() }
}

impl Ticket {
    pub(crate) fn closed(verdict: Verdict) -> Self {
        Self { verdict, open: None }
    }

    #[inline(always)]
    pub(crate) fn new(set: &Arc<RuleSet>, evaluation: &mut Evaluation, progress: Progress) -> Self {
        match progress {
            Progress::Done if !evaluation.is_open(set) => Self::closed(evaluation.conclude(set)),
            _ => Self::opened(set, evaluation, progress),
        }
    }

    fn opened(set: &Arc<RuleSet>, evaluation: &mut Evaluation, progress: Progress) -> Self {
        let (set, evaluation) = (set.clone(), mem::take(evaluation));
        let open = Open {
            set,
            evaluation,
            progress: Progress::Done,
            queued: VecDeque::new(),
            is_traced: false,
        };
        let mut ticket = Self { verdict: Verdict::default(), open: Some(Box::new(open)) };
        ticket.step(|_| progress);
        ticket
    }

    fn step(&mut self, step: impl FnOnce(&mut Open) -> Progress) {
        let Some(open) = &mut self.open else { return };
        let mut progress = step(open);
        while matches!(progress, Progress::Done)
            && open.evaluation.needs_identity()
            && let Some(next) = open.queued.pop_front()
        {
            progress = open.evaluation.authenticate(&open.set, next);
        }
        open.advance(progress);
        if !matches!(open.progress, Progress::Done) {
            self.verdict = undecided();
            return;
        }
        self.verdict = open.evaluation.conclude(&open.set);
        if !open.evaluation.is_open(&open.set) && !open.is_traced {
            self.open = None;
        }
    }

    /// The backend's answers, if the ticket waits for them.
    #[inline]
    fn pending(&mut self) -> Option<&mut Pending<Answers>> {
        match &mut self.open.as_mut()?.progress {
            Progress::Pending(_, pending) => Some(pending),
            _ => None,
        }
    }

    /// Blocks until they have come, and takes them in.
    fn take_answers(&mut self) {
        let Some(pending) = self.pending() else { return };
        let answers = mem::replace(pending, Pending::ready(Answers::new())).wait();
        self.step(|open| open.take_answers(answers));
    }

    /// What the ticket needs now. It never blocks, and takes in Redis's answer if that has come.
    #[inline]
    pub fn state(&mut self) -> State {
        if self.open.as_ref().is_some_and(|open| open.has_given_up()) {
            self.step(|open| open.take_answers(Answers::new()));
        }
        while self.pending().is_some_and(|pending| pending.is_ready()) {
            self.take_answers();
        }
        match self.open.as_ref().map(|open| &open.progress) {
            None | Some(Progress::Done) => State::Done,
            Some(Progress::Turn(wait) | Progress::Retry(wait)) => State::Sleep(*wait),
            Some(Progress::Pending(..)) => State::Pending,
        }
    }

    /// Like [`state`](Self::state), but has the task woken in place of returning [`State::Pending`].
    #[inline]
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<State> {
        while let Some(pending) = self.pending() {
            let answers = std::task::ready!(Pin::new(pending).poll(context));
            self.step(|open| open.take_answers(answers));
        }
        Poll::Ready(self.state())
    }

    /// Calls `signal` once, when the ticket is worth asking for its [`state`](Self::state) again: at once, or later on
    /// another thread. It must be short, and must not block.
    pub fn on_ready(&mut self, signal: impl FnOnce() + Send + 'static) {
        match self.pending() {
            Some(pending) => pending.notify(signal),
            None => signal(),
        }
    }

    /// Goes on after [`State::Sleep`].
    pub fn resume(&mut self) -> State {
        if let State::Sleep(slept) = self.state() {
            self.step(|Open { set, evaluation, progress, .. }| {
                evaluation.waited += slept;
                if matches!(progress, Progress::Retry(_)) {
                    evaluation.charge(set)
                } else {
                    evaluation.look_for_pause(set)
                }
            });
        }
        self.state()
    }

    /// Blocks this thread until the verdict stands.
    #[inline]
    pub fn wait(&mut self) -> &Verdict {
        loop {
            match self.state() {
                State::Done => return &self.verdict,
                State::Pending => self.take_answers(),
                State::Sleep(time) => {
                    std::thread::sleep(time);
                    self.resume();
                }
            }
        }
    }

    /// Waits until the verdict stands, sleeping with a function such as `tokio::time::sleep`.
    pub async fn ready<F: Future>(&mut self, sleep: impl Fn(Duration) -> F) -> &Verdict {
        while let state @ (State::Sleep(_) | State::Pending) =
            std::future::poll_fn(|context| self.poll(context)).await
        {
            if let State::Sleep(time) = state {
                sleep(time).await;
                self.resume();
            }
        }
        &self.verdict
    }

    /// The verdict on the steps so far. Until the ticket is done, it is a 503.
    #[inline]
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// Whether anything is left to do with it. If not, an integration may keep the verdict alone.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Whether it holds permits of a `concurrent` limit.
    #[inline]
    pub fn holds_permits(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.evaluation.holds_permits())
    }

    /// Releases its permits ahead of [`end`](Self::end), for an integration that keeps it open after the response is
    /// complete.
    pub fn release(&mut self) {
        if let Some(open) =
            self.open.as_mut().filter(|open| matches!(open.progress, Progress::Done))
        {
            open.evaluation.release(&open.set);
        }
    }

    /// Takes its permits out, for a call that may outlive it.
    #[cfg(feature = "tower")]
    pub(crate) fn detach_permits(&mut self) -> Option<crate::decide::DetachedPermits> {
        self.open.as_mut().map(|open| open.evaluation.detach_permits(&open.set))
    }

    /// While it waits for a permit: when that is over, on the rules' clock. For an integration whose clock is manual.
    #[doc(hidden)]
    pub fn gives_up_at(&self) -> Option<Duration> {
        self.open.as_ref()?.evaluation.gives_up_at()
    }

    /// Takes a step of a ticket that waits, and then reports its rules as [`Rules::check_traced`](crate::Rules::check_traced)
    /// did. They answer only once it has left the queue for permits.
    #[doc(hidden)]
    pub fn step_traced(
        &mut self,
        step: fn(&mut Self) -> State,
        trace: &mut dyn FnMut(&Hit),
    ) -> State {
        self.open.iter_mut().for_each(|open| open.is_traced = true);
        let state = step(self);
        self.open.take_if(|open| {
            open.is_traced = false;
            open.evaluation.trace(&open.set, &mut |_, hit| trace(hit));
            state == State::Done && !open.evaluation.is_open(&open.set)
        });
        state
    }

    /// The name of a rule or limiter whose `concurrent` limit needs the ticket kept until the work is done.
    pub fn needs_release(&self) -> Option<&str> {
        self.open.as_ref().and_then(|open| open.evaluation.takes_permits(&open.set))
    }

    /// Whether some rule waits for [`identify`](Self::identify).
    #[inline]
    pub fn needs_identity(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.needs_identity())
    }

    /// The name of a rule or limiter whose `count-status` waits for [`end`](Self::end).
    pub fn needs_status(&self) -> Option<&str> {
        self.open.as_ref().and_then(|open| open.evaluation.counts_status(&open.set))
    }

    /// Applies the rules that [`Rules::begin`](crate::Rules::begin) left, to the same request. Call it for anonymous
    /// callers too: if the request [has a password](Request::has_password), that was then a wrong one, unless its
    /// path is excluded. A refusal undoes the earlier charges. If the ticket is not done yet, this takes effect once it
    /// is.
    pub fn identify(&mut self, request: &Request, identity: &Identity) -> State {
        self.identify_as(request, identity, false)
    }

    /// As [`identify`](Self::identify), for an integration that has checked any password, even on an excluded path.
    #[cfg(feature = "tower")]
    pub(crate) fn identify_checked(&mut self, request: &Request, identity: &Identity) -> State {
        self.identify_as(request, identity, true)
    }

    fn identify_as(&mut self, request: &Request, identity: &Identity, is_checked: bool) -> State {
        if let Some(Open { set, evaluation, progress: Progress::Done, .. }) = self.open.as_deref()
            && evaluation.needs_identity()
            && evaluation.is_all_deferred()
            && let Ok(source) = set.source(request, identity, Stage::Identify)
            && let Some(verdict) = set.admit(&source, Stage::Identify)
        {
            (self.verdict, self.open) = (verdict, None);
            return State::Done;
        }
        self.authenticate(|set| AuthenticationStep::identified(set, request, identity, is_checked))
    }

    /// Says that authentication answers the request itself with `status`, and knows no caller.
    ///
    /// The request counts as an anonymous one from its address, and its password, if it has one, as a wrong one. If the
    /// new verdict refuses, send that in place of the answer. Earlier charges stay, subject to `count-status`, and the
    /// ticket needs no [`end`](Self::end). It stays open only for its permits, so keep it while the answer is sent.
    pub fn unauthenticated(&mut self, status: u16) -> State {
        self.authenticate(|_| AuthenticationStep::Unauthenticated(status))
    }

    /// Says that the request has a password, for an integration that finds that out after `begin`. If the new verdict
    /// refuses, do not check the password.
    pub fn found_password(&mut self) -> State {
        self.authenticate(|_| AuthenticationStep::FoundPassword)
    }

    fn authenticate(&mut self, step: impl FnOnce(&RuleSet) -> AuthenticationStep) -> State {
        let is_done = self.state() == State::Done;
        match self.open.as_mut().filter(|open| open.needs_identity()) {
            Some(_) if is_done => {
                self.step(|open| open.evaluation.authenticate(&open.set, step(&open.set)))
            }
            Some(open) => open.queued.push_back(step(&open.set)),
            None => {}
        }
        self.state()
    }

    /// Gives the actual cost for the rules whose cost is `attr:NAME` with this name. It counts once.
    pub fn settle(&mut self, attr: &str, actual_cost: u64) {
        if let Some(open) =
            self.open.as_mut().filter(|open| matches!(open.progress, Progress::Done))
        {
            open.evaluation.settle(&open.set, Some(attr), actual_cost);
        }
    }

    /// Applies `count-status` ahead of [`end`](Self::end), so that a long response does not delay its refund.
    #[doc(hidden)]
    pub fn note_status(&mut self, status: u16) {
        if let Some(open) = &mut self.open {
            open.evaluation.end(&open.set, status);
        }
    }

    /// Ends the request, and never waits.
    ///
    /// `count-status` gives the charge back on other statuses; 0 is unknown, and keeps it. `actual_cost` replaces every
    /// cost that came from an attribute, and that of a refundable call. A ticket that still needs an identity is charged
    /// as by [`unauthenticated`](Self::unauthenticated).
    #[inline]
    pub fn end(mut self, status: u16, actual_cost: Option<u64>) {
        if let Some(open) = self.open.take() {
            close(open, Some(status), actual_cost);
        }
    }

    /// Gives back what the ticket holds, and says whether it was open. Only an open ticket holds anything.
    pub fn refund(mut self) -> bool {
        self.open.take().map(|open| close(open, None, None)).is_some()
    }
}

/// With no status, the request did not happen.
fn close(mut open: Box<Open>, status: Option<u16>, actual_cost: Option<u64>) {
    let progress = open.advance(Progress::Done);
    let Open { set, evaluation, .. } = &mut *open;
    evaluation.leave_queue();
    let is_unidentified = matches!(progress, Progress::Done) && evaluation.needs_identity();
    if is_unidentified {
        evaluation.count(set, None);
    }
    match (progress, status) {
        (Progress::Done, Some(status)) => {
            evaluation.end(set, status);
            actual_cost.into_iter().for_each(|actual| evaluation.settle(set, None, actual));
            if is_unidentified {
                evaluation.authenticate(set, AuthenticationStep::Unauthenticated(status));
            }
        }
        (Progress::Pending(Awaited::Charges, pending), _) => pending.on_ready(move |answers| {
            let Open { set, evaluation, .. } = &mut *open;
            evaluation.abandon(set, &answers);
        }),
        _ => evaluation.refund(set, |_| true),
    }
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        if let Some(open) = self.open.take() {
            close(open, Some(0), None);
        }
    }
}

impl std::fmt::Debug for Ticket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ticket")
            .field("verdict", &self.verdict)
            .field("open", &self.is_open())
            .finish()
    }
}
