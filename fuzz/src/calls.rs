//! Sequences of calls on two limiters, checked against the plain model.
//!
//! The model knows nothing of scaling, new limits, adopted state, turns, calendars, permits, grants or pauses. After one of those, a limiter is held only
//! to what is true of every decision.

use std::time::Duration;

use arbitrary::Arbitrary;
use floodweir::{Algorithm, CalendarUnit, Decision, Limit, Outcome};

use crate::model::{Model, ModelReceipt};
pub use crate::subject::{Subject, Words};

const KEYS: [&[u8]; 4] = [b"", b"a", b"a\0", &[0xff; 200]];
const DATES: [&str; 3] =
    ["2027-01-31", "2024-02-29T02:30[America/New_York]", "1900-01-01T23:59:59+14:00"];
/// Keeps the clock, and the waits that are added to it, far from the end of time.
const LAST_TIME: u64 = 1 << 62;
const DAY: u64 = 86_400_000_000_000;

fn date_of(number: u8) -> &'static str {
    DATES[usize::from(number) % DATES.len()]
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
        use CalendarUnit::*;
        let amount = self.1.get().min(1_000_000_000_000);
        match self.0 {
            0xe0.. => return Limit::concurrent(amount).unwrap(),
            0xc0.. => {
                return Limit::calendar(amount, [Day, Week, Month, Year][usize::from(self.0) % 4])
                    .unwrap();
            }
            _ => {}
        }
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
    CheckAnchored(Place, Part, u8),
    Grant(Place, Part, Option<u8>),
    Pause(Place, Part),
    Release(u8),
    AbandonWait(Place, Part, Part),
    Restart(Place),
    CheckMany(Place, Vec<(Place, Part)>, bool),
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
    /// Whether a key may have a grant or a pause, which change what a cost above the capacity gets.
    is_altered: bool,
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
            is_altered: false,
            models: (!matches!(limit.algorithm(), Algorithm::Calendar | Algorithm::Concurrent))
                .then(|| KEYS.map(|_| Model::new(limit))),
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
            Step::CheckMany(side, ref parts, has_costs) => self.check_many(side, parts, has_costs),
            Step::CheckAll(ref parts) => self.check_all(&parts[..parts.len().min(12)]),
            Step::Settle(..) | Step::SettleElsewhere(_) | Step::Release(_)
                if self.receipts.is_empty() => {}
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
                let is_altered = self.side(place).is_altered;
                let (subject, key, capacity, period) = self.unmodelled(place);
                if let Some((delay, receipt)) =
                    subject.reserve(key, cost.of(capacity), max_wait.of(period))
                {
                    assert!(
                        delay <= max_wait.of(period)
                            && (cost.of(capacity) <= capacity || is_altered)
                    );
                    cancel.then(|| subject.cancel(receipt));
                }
            }
            Step::CheckAnchored(place, cost, date) => {
                let (subject, key, capacity, _) = self.unmodelled(place);
                let decision = subject.check_anchored(key, cost.of(capacity), date_of(date));
                assert_ne!(decision.retry_after(), Some(Duration::ZERO));
            }
            Step::Grant(place, amount, date) => {
                let is_quota = self.side(place).limit.algorithm().is_quota();
                self.side(place).is_altered = true;
                let ((subject, key, capacity, _), date) =
                    (self.unmodelled(place), date.map(date_of));
                let [_, granted, remaining] = subject.usage(key, date);
                let is_made = subject.grant(key, amount.of(capacity), date);
                let after = subject.usage(key, date);
                assert!(is_quota || !is_made);
                assert_eq!(after[1], granted + if is_made { amount.of(capacity) } else { 0 });
                assert!(after[2] >= remaining);
            }
            Step::Pause(place, length) => {
                self.side(place).is_altered = true;
                let (subject, key, _, period) = self.unmodelled(place);
                let length = length.of(period.min(DAY));
                subject.pause(key, length);
                assert!(length == 0 || subject.peek(key, 1).retry_after_ns() >= length);
            }
            Step::Release(which) => {
                let (place, receipt, _) =
                    self.receipts.swap_remove(usize::from(which) % self.receipts.len());
                // The model takes no notice, since only permits come back.
                self.side(place).subject.release(receipt);
            }
            Step::AbandonWait(place, cost, max_wait) => {
                let has_permits = self.side(place).limit.algorithm() == Algorithm::Concurrent;
                let (subject, key, capacity, period) = self.unmodelled(place);
                let [held, ..] = subject.usage(key, None);
                subject.abandon_wait(key, cost.of(capacity), max_wait.of(period));
                assert!(!has_permits || subject.usage(key, None)[0] == held);
            }
            Step::Restart(place) => {
                let (folder, side) = (tempfile::tempdir().unwrap(), self.side(place));
                let usage = |side: &Side<S>| KEYS.map(|key| side.subject.usage(key, None));
                let before = usage(side);
                side.subject.restart(side.limit, &folder.path().join("state"));
                // Neither permits nor a scale are saved.
                assert!(
                    side.scaled
                        || side.limit.algorithm() == Algorithm::Concurrent
                        || usage(side) == before
                );
                self.receipts.retain(|(other, ..)| other.get().0 != place.get().0);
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
        let (now, key, Side { subject, limit, scaled, is_altered, .. }) =
            (self.now, KEYS[place.get().1], &*self.side(place));
        let (cost, scaled) = (cost.of(limit.capacity()), *scaled);
        let before = subject.peek(key, cost);
        let (decision, receipt) = subject.check(key, cost);
        assert_eq!(decision.outcome(), before.outcome());
        let is_too_costly = decision.outcome() == Outcome::TooCostly;
        assert!(is_too_costly == (cost > limit.capacity()) || *is_altered && !is_too_costly);
        // A scaled limiter that has recovered also passes a cost above its share.
        let fits = cost <= before.remaining();
        assert!(
            decision.is_allowed() == fits || scaled && !fits || *is_altered && cost == 0,
            "{cost} of {before:?}"
        );
        assert_ne!(decision.retry_after(), Some(Duration::ZERO));
        if !decision.is_allowed() {
            assert_eq!(
                [decision, subject.peek(key, cost)],
                [before; 2],
                "a refusal changes nothing"
            );
        }
        if let Some(model) = self.model(place) {
            assert_eq!(before, model.peek(now, cost));
        }
        self.note_check(now, place, cost, decision, receipt);
    }

    fn check_many(&mut self, side: Place, parts: &[(Place, Part)], has_costs: bool) {
        let (now, Side { subject, limit, .. }) = (self.now, &*self.side(side));
        let places: Vec<_> = parts.iter().map(|part| Place(part.0.0 & !1 | side.0 & 1)).collect();
        let keys: Vec<_> = places.iter().map(|place| KEYS[place.get().1]).collect();
        let cost = |part: &(Place, Part)| if has_costs { part.1.of(limit.capacity()) } else { 1 };
        let costs: Vec<_> = parts.iter().map(cost).collect();
        let made = subject.check_many(&keys, has_costs.then_some(&costs));
        assert_eq!(made.len(), keys.len());
        for ((place, cost), (decision, receipt)) in places.into_iter().zip(costs).zip(made) {
            self.note_check(now, place, cost, decision, receipt);
        }
    }

    /// Holds a decision to the model's, and keeps its receipt.
    fn note_check(&mut self, now: u64, place: Place, cost: u64, made: Decision, receipt: Words) {
        let modelled = self.model(place).map(|model| {
            assert_eq!(made, model.check(now, cost));
            model.receipt(now, cost)
        });
        if made.is_allowed() {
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
