//! Sequences of calls on two limiters, checked against the plain model.
//!
//! The model knows nothing of scaling, new limits, adopted state or turns. After one of those, a limiter is held only
//! to what is true of every decision.

use std::time::Duration;

use arbitrary::Arbitrary;
use floodweir::{Algorithm, Decision, Limit, Outcome};

use crate::model::{Model, ModelReceipt};

const KEYS: [&[u8]; 4] = [b"", b"a", b"a\0", &[0xff; 200]];
/// Keeps the clock, and the waits that are added to it, far from the end of time.
const LAST_TIME: u64 = 1 << 62;

/// A receipt's words.
pub type Words = [u64; 5];

/// One limiter with its own manual clock, through some interface.
pub trait Subject {
    fn new(limit: Limit, now: u64) -> Self;
    fn set_time(&self, now: u64);
    fn check(&self, key: &[u8], cost: u64) -> (Decision, Words);
    fn peek(&self, key: &[u8], cost: u64) -> Decision;
    /// Each charge's decision, and whether all passed.
    fn check_all(charges: &[(&Self, &[u8], u64)]) -> (Vec<Decision>, bool);
    fn reset(&self, key: &[u8]);
    /// An actual cost of 0 is a refund.
    fn settle(&self, receipt: Words, actual: u64);
    fn set_limit(&self, limit: Limit);
    fn set_scale(&self, scale: f64) -> bool;
    fn set_state(&self, key: &[u8], remaining: u64, reset_after: u64);
    /// The delay and receipt of a turn that was granted.
    fn reserve(&self, key: &[u8], cost: u64, max_wait: u64) -> Option<(u64, Words)>;
    fn cancel(&self, receipt: Words);
}

/// A number of any size from two bytes.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Size(u8, u8);

impl Size {
    fn get(self) -> u64 {
        (u64::from(self.0) + 1) * 7u64.pow(u32::from(self.1 % 32).saturating_sub(18))
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
struct Spelling(u8, Size, Size, Size);

impl Spelling {
    fn limit(self) -> Limit {
        use Algorithm::*;
        let algorithm =
            [Gcra, LeakyBucket, FixedWindow, SlidingCounter, SlidingLog][usize::from(self.0) % 5];
        let limit = Limit::new(algorithm, self.1.get(), Duration::from_millis(self.2.get()))
            .and_then(|limit| match algorithm {
                Gcra => limit.with_burst(self.3.get()),
                LeakyBucket => limit.with_queue(self.3.get() - 1),
                _ => Ok(limit),
            });
        limit.unwrap_or_else(|_| Limit::new(algorithm, 3, Duration::from_secs(1)).unwrap())
    }
}

/// A number near 0, near some whole, or between the two.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Part(u8);

impl Part {
    fn of(self, whole: u64) -> u64 {
        match u64::from(self.0) {
            small @ ..4 => small,
            near @ ..7 => (whole + near).saturating_sub(5),
            share => whole / 240 * share + whole % 240 * share / 240,
        }
    }
}

/// One key of one limiter.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Place(u8);

impl Place {
    fn get(self) -> (usize, usize) {
        (usize::from(self.0) % 2, usize::from(self.0) / 2 % KEYS.len())
    }
}

#[derive(Arbitrary, Debug)]
enum Step {
    Wait(Place, Part),
    Check(Place, Part),
    CheckAll(Vec<(Place, Part)>),
    Settle(u8, Part),
    SettleElsewhere(u8),
    Reset(Place),
    Crowd(Place, u8),
    SetLimit(Place, Spelling),
    SetScale(Place, Part),
    SetState(Place, Part, Part),
    Reserve(Place, Part, Part, bool),
    Forge(Place, Words, Part),
}

/// The fuzzer's input.
#[derive(Arbitrary, Debug)]
pub struct Script {
    limits: [Spelling; 2],
    start: (u8, u8),
    steps: Vec<Step>,
}

struct Side<S> {
    subject: S,
    limit: Limit,
    scaled: bool,
    models: Option<[Model; KEYS.len()]>,
}

struct World<S> {
    sides: [Side<S>; 2],
    now: u64,
    receipts: Vec<(Place, Words, Option<ModelReceipt>)>,
}

impl Script {
    pub fn run<S: Subject>(&self) {
        let now = (u64::from(self.start.0) << 53) + u64::from(self.start.1);
        let sides = self.limits.map(Spelling::limit).map(|limit| Side {
            subject: S::new(limit, now),
            limit,
            scaled: false,
            models: Some(KEYS.map(|_| Model::new(limit))),
        });
        let mut world = World { sides, now, receipts: Vec::new() };
        self.steps.iter().take(64).for_each(|step| world.step(step));
    }
}

impl<S: Subject> World<S> {
    fn side(&mut self, place: Place) -> &mut Side<S> {
        &mut self.sides[place.get().0]
    }

    fn model(&mut self, place: Place) -> Option<&mut Model> {
        self.side(place).models.as_mut().map(|models| &mut models[place.get().1])
    }

    /// The limiter, key, capacity and period for a call that the model cannot follow.
    fn unmodelled(&mut self, place: Place) -> (&S, &'static [u8], u64, u64) {
        let side = self.side(place);
        side.models = None;
        (
            &side.subject,
            KEYS[place.get().1],
            side.limit.capacity(),
            side.limit.period().as_nanos() as u64,
        )
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Wait(place, part) => {
                self.now = LAST_TIME
                    .min(self.now + part.of(self.side(place).limit.period().as_nanos() as u64));
                self.sides.iter().for_each(|side| side.subject.set_time(self.now));
            }
            Step::Check(place, cost) => self.check(place, cost),
            Step::CheckAll(ref parts) => self.check_all(&parts[..parts.len().min(12)]),
            Step::Settle(..) | Step::SettleElsewhere(_) if self.receipts.is_empty() => {}
            Step::Settle(which, actual) => {
                let (place, receipt, modelled) =
                    self.receipts.swap_remove(usize::from(which) % self.receipts.len());
                let (now, side) = (self.now, self.side(place));
                let actual = actual.of(2 * side
                    .limit
                    .capacity()
                    .min(side.limit.amount())
                    .min(100_000_000_000));
                side.subject.settle(receipt, actual);
                if let Some((model, receipt)) = self.model(place).zip(modelled) {
                    model.settle(now, receipt, actual);
                }
            }
            Step::SettleElsewhere(which) => {
                let (place, receipt, _) = self.receipts[usize::from(which) % self.receipts.len()];
                self.side(Place(place.0 ^ 1)).subject.settle(receipt, 0);
            }
            Step::Reset(place) => {
                self.side(place).subject.reset(KEYS[place.get().1]);
                self.model(place).map(Model::reset);
            }
            Step::Crowd(place, count) => {
                let (now, subject) = (self.now, &self.side(place).subject);
                (0..count).for_each(|n| _ = subject.check(format!("{now} {n}").as_bytes(), 1));
            }
            Step::SetLimit(place, spelling) => {
                self.unmodelled(place).0.set_limit(spelling.limit());
                self.side(place).limit = spelling.limit();
            }
            Step::SetScale(place, part) => {
                let scale = part.of(1000) as f64 / 1000.0;
                assert_eq!(self.unmodelled(place).0.set_scale(scale), scale <= 1.0);
                self.side(place).scaled |= scale < 1.0;
            }
            Step::SetState(place, remaining, reset_after) => {
                let (subject, key, capacity, period) = self.unmodelled(place);
                subject.set_state(key, remaining.of(capacity), reset_after.of(2 * period));
            }
            Step::Reserve(place, cost, max_wait, cancel) => {
                let (subject, key, capacity, period) = self.unmodelled(place);
                if let Some((delay, receipt)) =
                    subject.reserve(key, cost.of(capacity), max_wait.of(period))
                {
                    assert!(delay <= max_wait.of(period) && cost.of(capacity) <= capacity);
                    cancel.then(|| subject.cancel(receipt));
                }
            }
            Step::Forge(place, noise, actual) => {
                let words = self
                    .receipts
                    .last()
                    .map_or(noise, |(_, real, _)| std::array::from_fn(|n| real[n] ^ noise[n]));
                self.unmodelled(place).0.settle(words, actual.of(1 << 62));
            }
        }
    }

    fn check(&mut self, place: Place, cost: Part) {
        let (now, key, Side { subject, limit, scaled, .. }) =
            (self.now, KEYS[place.get().1], &*self.side(place));
        let (cost, scaled) = (cost.of(limit.capacity()), *scaled);
        let before = subject.peek(key, cost);
        let (decision, receipt) = subject.check(key, cost);
        assert_eq!(decision.outcome(), before.outcome());
        assert_eq!(decision.outcome() == Outcome::TooCostly, cost > limit.capacity());
        // A scaled limiter that has recovered also passes a cost above its share.
        let fits = cost <= before.remaining();
        assert!(decision.is_allowed() == fits || scaled && !fits, "{cost} of {before:?}");
        assert_ne!(decision.retry_after(), Some(Duration::ZERO));
        if !decision.is_allowed() {
            assert_eq!(
                [decision, subject.peek(key, cost)],
                [before; 2],
                "a refusal changes nothing"
            );
        }
        let modelled = self.model(place).map(|model| {
            assert_eq!(before, model.peek(now, cost));
            assert_eq!(decision, model.check(now, cost));
            model.receipt(now, cost)
        });
        if decision.is_allowed() {
            self.receipts.push((place, receipt, modelled));
        }
    }

    fn check_all(&mut self, parts: &[(Place, Part)]) {
        let charge = |&(place, cost): &(Place, Part)| {
            let side = &self.sides[place.get().0];
            (&side.subject, KEYS[place.get().1], cost.of(side.limit.capacity() / 2))
        };
        let charges: Vec<_> = parts.iter().map(charge).collect();
        let total = |place: Place| {
            parts.iter().filter(|part| part.0.get() == place.get()).map(|part| charge(part).2).sum()
        };
        let totals: Vec<u64> = parts.iter().map(|part| total(part.0)).collect();
        let peek = || {
            charges
                .iter()
                .zip(&totals)
                .map(|((subject, key, _), &total)| subject.peek(key, total))
                .collect::<Vec<_>>()
        };

        let before = peek();
        let (decisions, passed) = S::check_all(&charges);
        assert_eq!(passed, before.iter().all(Decision::is_allowed));
        if !passed {
            return assert_eq!([&decisions, &peek()], [&before; 2], "all or nothing");
        }
        let now = self.now;
        for (n, &(place, _)) in parts.iter().enumerate() {
            match parts[..n].iter().position(|earlier| earlier.0.get() == place.get()) {
                Some(first) => assert_eq!(decisions[n], decisions[first]),
                None => self
                    .model(place)
                    .into_iter()
                    .for_each(|model| assert_eq!(decisions[n], model.check(now, totals[n]))),
            }
        }
    }
}
