//! One key's state under one limit, as a value apart from any table.
//!
//! A table uses it to move a key to another limit. A backend that keeps its state elsewhere decodes
//! that into a record, so that every figure comes from the engine's own arithmetic.

use smallvec::{SmallVec, smallvec};

use crate::algorithm::{
    Bucket, Counts, FixedWindow, Log, Meter, Packed, Params, SlidingCounter, SlidingLog,
};
use crate::clock::END_OF_TIME;
use crate::operation::{Adjust, Check, Context, Grant, Measure, Measured, Operation};
use crate::table::Contents;
use crate::{Algorithm, Anchor, Clock, Decision, Limit, Outcome};

/// What a key has used of a limit.
#[derive(Clone, Debug)]
pub struct Record {
    pub(crate) params: Params,
    pub(crate) body: Body,
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    Packed(u128),
    Log(SmallVec<[u32; Log::FIRST_WORDS]>),
}

/// A record's state in plain terms. Times are Unix nanoseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// Either bucket.
    Bucket {
        /// When it is full again, times the limit's amount, which makes that a whole number.
        scaled_full_at: u128,
    },
    /// A fixed or calendar window, or a sliding counter.
    Window(Counts),
    /// A sliding log's times and costs, oldest first.
    Log(SmallVec<[(u64, u64); 3]>),
    /// The permits that are held.
    Permits(u64),
}

impl State {
    /// The same state on a clock that is `ahead` by so many nanoseconds. A window moves by whole periods, so a
    /// long one keeps its number, and a small error cannot carry a count into the next. A calendar's keeps its dates.
    #[must_use]
    pub fn shifted(self, limit: Limit, ahead: i64) -> Self {
        match self {
            Self::Bucket { scaled_full_at: full_at @ 1.. } => {
                let shift = i128::from(ahead) * i128::from(limit.amount());
                Self::Bucket { scaled_full_at: full_at.saturating_add_signed(shift) }
            }
            Self::Window(counts) if limit.algorithm() != Algorithm::Calendar => {
                let periods = (ahead as f64 / limit.period().as_nanos() as f64).round() as i64;
                Self::Window(Counts {
                    number: counts.number.saturating_add_signed(periods),
                    ..counts
                })
            }
            Self::Log(entries) => Self::Log(
                entries
                    .iter()
                    .map(|&(time, cost)| (time.saturating_add_signed(ahead), cost))
                    .collect(),
            ),
            other => other,
        }
    }
}

/// How a key comes to another limit.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    /// Its limit was replaced at this time. What no longer fits is forgiven.
    Edit(u64),
    /// Its limit is still in use, as when a customer changes plan, so the key may come back.
    Switch,
}

/// What a check makes of a record that was written for another limit.
pub(crate) enum Move {
    /// It goes on from this record.
    To(Record),
    /// It gets this answer, and the key stays as it is.
    Stays(Decision),
}

impl Record {
    /// The record of a key that owes nothing.
    pub fn new(limit: Limit) -> Self {
        Self::empty(Params::new(limit, 1.0))
    }

    #[inline]
    pub(crate) fn empty(params: Params) -> Self {
        let body = match params.algorithm {
            Algorithm::SlidingLog => Body::Log(SmallVec::from_buf([0; Log::FIRST_WORDS])),
            _ => Body::Packed(0),
        };
        Self { params, body }
    }

    pub(crate) fn copy_of(params: Params, contents: Contents<'_>) -> Self {
        let body = match contents {
            Contents::State(state) => Body::Packed(state),
            Contents::Block(block) => Body::Log(SmallVec::from_slice(block)),
        };
        Self { params, body }
    }

    /// The same record, for times that are read from this clock.
    #[must_use]
    pub fn on_clock(mut self, clock: &Clock) -> Self {
        self.params.wall_offset = clock.wall_offset();
        self
    }

    /// The same record, for a key that may have its own anchor.
    #[must_use]
    pub fn with_anchor(mut self, anchor: Option<Anchor>) -> Self {
        self.params = self.params.with_anchor(anchor);
        self
    }

    /// Another record for the same `limit`. A state of another algorithm counts as none.
    #[must_use]
    pub fn with_state(&self, limit: Limit, state: &State) -> Self {
        let mut record = Self::empty(self.params);
        let (amount, params) = (u128::from(limit.amount()), record.params);
        match (state, params.algorithm) {
            (State::Bucket { scaled_full_at }, Algorithm::Gcra | Algorithm::LeakyBucket) => {
                let time = (scaled_full_at / amount).min(END_OF_TIME.into());
                let ticks = u128::from(params.ticks_per_ns);
                let part = (scaled_full_at % amount * ticks).div_ceil(amount);
                record.body = Body::Packed(time * ticks + part);
            }
            (
                State::Window(counts),
                Algorithm::FixedWindow | Algorithm::Calendar | Algorithm::SlidingCounter,
            ) => {
                record.body = Body::Packed(counts.clamped(&params).pack());
            }
            (&State::Permits(held), Algorithm::Concurrent) => {
                record.body = Body::Packed(held.into())
            }
            (State::Log(entries), Algorithm::SlidingLog) => {
                let mut block = smallvec![0; Log::words_for(entries.len().max(3) + 1)];
                for &(at, cost) in entries.iter().filter(|(_, cost)| *cost > 0) {
                    Log::new(&mut block).append(at.min(END_OF_TIME), cost);
                }
                record.body = Body::Log(block);
            }
            _ => {}
        }
        record
    }

    /// The state, for the `limit` that the record is for.
    pub fn state(&mut self, limit: Limit) -> State {
        match &mut self.body {
            Body::Log(block) => State::Log(Log::new(block).entries().collect()),
            Body::Packed(state) if self.params.algorithm.is_bucket() => {
                let (amount, ticks) =
                    (u128::from(limit.amount()), u128::from(self.params.ticks_per_ns));
                let part = (*state % ticks * amount).div_ceil(ticks);
                State::Bucket { scaled_full_at: *state / ticks * amount + part }
            }
            Body::Packed(held) if self.params.algorithm == Algorithm::Concurrent => {
                State::Permits(*held as u64)
            }
            Body::Packed(state) => State::Window(Counts::unpack(
                FixedWindow::without_hash(*state, self.params.algorithm),
                self.params.algorithm,
            )),
        }
    }

    pub(crate) fn apply<O: Operation>(
        &mut self,
        operation: &O,
        digest: u64,
        now: u64,
    ) -> O::Output {
        let at = Context { params: &self.params, digest, now };
        match &mut self.body {
            Body::Packed(state) => {
                let (output, next) = operation.on_state(at.params.algorithm, *state, at);
                *state = next.unwrap_or(*state);
                output
            }
            Body::Log(block) => {
                if let Some(words) = Log::new(block).better_size(at.params.capacity) {
                    let mut larger = smallvec![0; words];
                    Log::new(block).copy_to(&mut larger);
                    *block = larger;
                }
                operation.on_log(block, at)
            }
        }
    }

    /// Decides a call for the key with this digest, which its receipt then carries.
    pub fn check(&mut self, check: Check, digest: u64, now: u64) -> Decision {
        self.apply(&check, digest, now)
    }

    /// Changes the record.
    pub fn adjust(&mut self, adjust: Adjust, now: u64) {
        self.apply(&adjust, 0, now);
    }

    /// The cost that counts against the limit, and the debt beyond it.
    pub fn used(&mut self, now: u64) -> (u64, u64) {
        self.apply(&ReadUsed, 0, now)
    }

    /// What the key would have used under `limit`, by its own anchor if it has one.
    pub fn measure_under(&mut self, limit: Limit, anchor: Option<Anchor>, now: u64) -> Measured {
        let to = Params { wall_offset: self.params.wall_offset, ..Params::new(limit, 1.0) };
        self.convert(to, Change::Switch, anchor, now).measure(anchor, now)
    }

    pub(crate) fn measure(&mut self, anchor: Option<Anchor>, now: u64) -> Measured {
        self.apply(&Measure(anchor), 0, now)
    }

    /// The time until no more than `used` counts against the limit.
    pub fn time_until_used(&mut self, used: u64, now: u64) -> u64 {
        self.apply(&TimeUntilUsed(used), 0, now)
    }

    /// The answer of `limit` to a call that charges nothing, while the key stays under this record's.
    pub fn check_under(&mut self, limit: Limit, check: Check, digest: u64, now: u64) -> Decision {
        let mut moved = self.convert(Params::new(limit, 1.0), Change::Switch, check.anchor, now);
        self.check_as(&mut moved, check, digest, now)
    }

    /// Moves a key that owes something to another limit.
    ///
    /// A smaller bucket cannot hold what the key has used but as debt, and forgiving it would refill
    /// a key that switches back. So such a key recovers as it did until a call of it fits.
    pub(crate) fn move_to(&mut self, at: Context<'_>, change: Change, check: Check) -> Move {
        let (to, mut moved) = (at.params, self.convert(*at.params, change, check.anchor, at.now));
        if let Change::Switch = change
            && to.algorithm.is_bucket()
            && to.capacity < self.params.capacity
            && let decision = self.check_as(&mut moved, check, at.digest, at.now)
            && (!decision.is_allowed() || check.need == 0)
        {
            return Move::Stays(decision);
        }
        Move::To(moved)
    }

    /// The outcome that `moved` gives, with this record's times.
    fn check_as(&mut self, moved: &mut Self, check: Check, digest: u64, now: u64) -> Decision {
        let mut decision =
            moved.check(if check.cost == 0 { check } else { check.peek() }, digest, now);
        if decision.outcome == Outcome::Denied {
            let fits = moved.params.scaled_capacity().saturating_sub(check.need);
            decision.wait = self.time_until_used(fits, now).max(1);
        }
        decision.reset_after = self.time_until_used(0, now).max(decision.retry_after_ns());
        decision
    }

    /// The same usage under another limit, by the key's own anchor if it has one.
    pub(crate) fn convert(
        &mut self,
        to: Params,
        change: Change,
        anchor: Option<Anchor>,
        now: u64,
    ) -> Self {
        let [from, to] = [self.params, to].map(|params| params.with_anchor(anchor));
        let mut record = Self::empty(to);
        let (then, forgive) = match change {
            Change::Edit(then) => (then.min(now), true),
            Change::Switch => (now, false),
        };
        let same_counts = from.family == to.family && from.period == to.period;
        match (&self.body, to.algorithm) {
            (Body::Packed(state), Algorithm::Gcra | Algorithm::LeakyBucket)
                if same_counts && from.capacity == to.capacity && from.step == to.step =>
            {
                record.body = Body::Packed(*state);
            }
            (Body::Packed(state), Algorithm::Gcra | Algorithm::LeakyBucket)
                if from.algorithm.is_bucket() =>
            {
                let bucket = Bucket::open(&from, *state, then).convert(&to, then, forgive);
                record.body = Body::Packed(bucket.state());
            }
            _ if !same_counts
                && [from, to].iter().any(|params| params.algorithm == Algorithm::Concurrent) => {}
            (Body::Packed(_), Algorithm::Concurrent) => record.body = self.body.clone(),
            (Body::Packed(_), _)
                if same_counts
                    && (from.room, from.anchor) == (to.room, to.anchor)
                    && !to.algorithm.is_bucket() =>
            {
                record.body = self.body.clone();
            }
            (Body::Packed(state), Algorithm::SlidingCounter) if same_counts => {
                let counter = SlidingCounter::open(&from, *state, now).convert(&to, now);
                record.body = Body::Packed(counter.state());
            }
            (Body::Packed(state), Algorithm::FixedWindow) if same_counts => {
                record.body =
                    Body::Packed(FixedWindow::open(&from, *state, now).convert(&to).state());
            }
            (Body::Packed(state), Algorithm::Calendar) if same_counts => {
                let window = FixedWindow::open_calendar(&from, *state, now, None);
                record.body = Body::Packed(window.convert(&to).state());
            }
            (Body::Log(block), Algorithm::SlidingLog) => {
                let mut block = block.clone();
                SlidingLog::open(&from, &mut block, now);
                record.body = Body::Log(block);
            }
            (body, _) => {
                // A log has dropped what it held at an earlier time.
                let read_at = if matches!(body, Body::Log(_)) { now } else { then };
                let mut old = self.clone().with_anchor(anchor);
                let (used, debt) = old.used(read_at);
                let amount = old.measure(None, read_at).granted;
                let granted =
                    if record.apply(&Grant { amount, anchor: None }, 0, then) { amount } else { 0 };
                let used = if forgive { used.min(to.scaled_capacity() + granted) } else { used };
                record.apply(&SetUsed(used, debt), 0, then);
            }
        }
        record
    }
}

struct ReadUsed;

impl Operation for ReadUsed {
    type Output = (u64, u64);

    fn apply(&self, meter: &mut impl Meter, _: Context<'_>) -> ((u64, u64), bool) {
        (meter.used(), false)
    }
}

struct SetUsed(u64, u64);

impl Operation for SetUsed {
    type Output = ();

    fn apply(&self, meter: &mut impl Meter, _: Context<'_>) -> ((), bool) {
        (meter.set_used(self.0, self.1), true)
    }
}

struct TimeUntilUsed(u64);

impl Operation for TimeUntilUsed {
    type Output = u64;

    fn apply(&self, meter: &mut impl Meter, _: Context<'_>) -> (u64, bool) {
        (meter.time_until_used(self.0), false)
    }
}
