//! What each client of a tier needs of one of its limits.
//!
//! Most clients of a large log are quiet, and cost one small slot. Only while a client's requests come close enough to
//! bear on each other is it *active*, with a whole demand. That is later folded into the need that it has shown, which
//! many clients share.

use std::hint::black_box;

use foldhash::HashMap;

use crate::replay::bounds::Bounds;
use crate::replay::demand::{Demands, Need, Shape};

/// With fewer active clients than this, none is folded.
const MIN_SWEEP: usize = if cfg!(test) { 4 } else { 1 << 15 };
/// The `cost` of an active client.
const ACTIVE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Slot {
    /// The time and cost of the client's last request, if `shown` leaves that out. If it is active, its place in `active`.
    last: u64,
    cost: u32,
    /// The number of the need that it has shown.
    shown: u32,
}

/// Bounds how many clients a server would have to remember at once, by counting them in spans of the limit's memory.
#[derive(Default)]
struct Crowd {
    start: u64,
    previous: u64,
    current: u64,
    peak: u64,
}

impl Crowd {
    /// Counts a client whose request before this one was at `last`.
    #[inline]
    fn add(&mut self, now: u64, last: u64, span: u64) {
        if now - self.start > span {
            (self.start, self.previous, self.current) = (now, self.current, 0);
        }
        self.current += u64::from(last < self.start);
        self.peak = self.peak.max(self.previous + self.current);
    }
}

pub struct Needs {
    pub shape: Shape,
    memory: u64,
    slots: Vec<Slot>,
    /// Each active client, and the time of its last request, or when its last permit is released.
    active: Vec<(u32, u64)>,
    /// One for each of those.
    demands: Box<dyn Demands>,
    next_sweep: usize,
    /// The distinct needs, and their numbers. Number 0 is that of no requests.
    distinct: Vec<Bounds<Need>>,
    numbers: HashMap<Bounds<Need>, u32>,
    crowd: Crowd,
}

impl Needs {
    pub fn new(shape: Shape) -> Needs {
        Needs {
            shape,
            memory: shape.memory(),
            slots: Vec::new(),
            active: Vec::new(),
            demands: shape.demands(),
            next_sweep: MIN_SWEEP,
            distinct: vec![Bounds::default()],
            numbers: HashMap::default(),
            crowd: Crowd::default(),
        }
    }

    /// Goes on with another shape of the limit, and returns the clients whose demands that cuts in two.
    pub(super) fn reshape(&mut self, shape: Shape) -> Vec<usize> {
        if shape.outlasts_slack() {
            (self.shape, self.memory) = (shape, shape.memory());
            return Vec::new();
        }
        let cut = self.active.iter().map(|&(client, _)| client as usize).collect();
        self.fold_idle(u64::MAX);
        (self.shape, self.memory, self.demands) = (shape, shape.memory(), shape.demands());
        cut
    }

    pub(super) fn add_client(&mut self) {
        self.slots.push(Slot::default());
    }

    /// Brings a client's slot into the cache.
    #[inline]
    pub(super) fn prefetch(&self, client: usize) {
        black_box(self.slots[client].cost);
    }

    /// Adds a request, no earlier than the last.
    #[inline]
    pub(super) fn add(&mut self, client: usize, now: u64, cost: u64, kept: bool) {
        let slot = &mut self.slots[client];
        if slot.cost != ACTIVE {
            self.crowd.add(now, if slot.cost == 0 { 0 } else { slot.last }, self.memory);
            // A request that stands alone needs no less than an earlier one of no higher cost.
            let stands_alone = slot.cost == 0 || now - slot.last > self.memory;
            if stands_alone && kept && (slot.cost.into()..ACTIVE.into()).contains(&cost) {
                (slot.last, slot.cost) = (now, cost as u32);
                return;
            }
            self.activate(client, now);
        }
        let place = self.slots[client].last as usize;
        self.crowd.add(now, std::mem::replace(&mut self.active[place].1, now), self.memory);
        self.demands.add(place, &self.shape, now, cost, kept);
    }

    /// As [`add`](Self::add), for a request that holds permits.
    pub(super) fn hold(&mut self, client: usize, now: u64, cost: u64, duration: u64) {
        if self.slots[client].cost != ACTIVE {
            self.activate(client, now);
        }
        let place = self.slots[client].last as usize;
        self.active[place].1 =
            self.active[place].1.max(now.saturating_add(duration).min(u64::MAX - 1));
        self.demands.hold(place, &self.shape, now, cost, duration);
    }

    fn activate(&mut self, client: usize, now: u64) {
        if self.active.len() >= self.next_sweep {
            self.fold_idle(now.saturating_sub(self.memory));
            self.next_sweep = (self.active.len() * 3 / 2).max(MIN_SWEEP);
        }
        let (slot, place) = (&mut self.slots[client], self.active.len());
        self.demands.resize(place + 1);
        self.demands.add(place, &self.shape, slot.last, slot.cost.into(), true);
        (slot.last, slot.cost) = (place as u64, ACTIVE);
        self.active.push((client as u32, now));
    }

    /// Folds the demands of the clients whose last request was before `time`.
    fn fold_idle(&mut self, time: u64) {
        let mut kept = 0;
        for place in 0..self.active.len() {
            let (client, last) = self.active[place];
            if last < time {
                let shown = self.fold(self.slots[client as usize].shown, place);
                self.slots[client as usize] = Slot { shown, ..Slot::default() };
            } else {
                self.demands.swap(kept, place);
                (self.active[kept], self.slots[client as usize].last) =
                    ((client, last), kept as u64);
                kept += 1;
            }
        }
        self.active.truncate(kept);
        self.demands.resize(kept);
    }

    /// The number of the need of a client that has shown one, and then made the demand at `place`.
    fn fold(&mut self, shown: u32, place: usize) -> u32 {
        let (past, need) = (self.distinct[shown as usize], self.demands.need(place, &self.shape));
        let need = Bounds { min: need.min.max(past.min), max: need.max.max(past.max) };
        *self.numbers.entry(need).or_insert_with(|| {
            self.distinct.push(need);
            self.distinct.len() as u32 - 1
        })
    }

    /// Folds all that each client has asked.
    pub(super) fn finish(&mut self) {
        self.fold_idle(u64::MAX);
        (self.active, self.demands) = (Vec::new(), self.shape.demands());
        let mut folded = HashMap::default();
        for client in 0..self.slots.len() {
            let Slot { last, cost, shown } = self.slots[client];
            self.slots[client].shown = *folded.entry((shown, cost)).or_insert_with(|| {
                self.demands.resize(0);
                self.demands.resize(1);
                self.demands.add(0, &self.shape, last, cost.into(), true);
                self.fold(shown, 0)
            });
        }
    }

    /// A client's need, once the counting has finished.
    pub fn of(&self, client: usize) -> Bounds<Need> {
        self.distinct[self.slots[client].shown as usize]
    }

    /// At least as many keys as the limit would have held at once.
    pub fn most_keys(&self) -> u64 {
        self.crowd.peak
    }

    /// For each of these shares of the clients, in thousandths, the least that would spare it.
    pub fn to_spare<const N: usize>(&self, shares: [usize; N]) -> [Bounds<Need>; N] {
        let mut counts = vec![0; self.distinct.len()];
        self.slots.iter().for_each(|slot| counts[slot.shown as usize] += 1);
        let ranked = |bound: fn(&Bounds<Need>) -> Need| {
            let mut needs: Vec<_> = self.distinct.iter().map(bound).zip(&counts).collect();
            needs.sort_unstable();
            shares.map(|share| {
                let mut left = (self.slots.len() * share).div_ceil(1000);
                let last = needs.iter().find(|(_, count)| {
                    left = left.saturating_sub(**count);
                    left == 0
                });
                last.map(|(need, _)| *need).unwrap_or_default()
            })
        };
        let (min, max) = (ranked(|need| need.min), ranked(|need| need.max));
        std::array::from_fn(|share| Bounds { min: min[share], max: max[share] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::time::SECOND;

    #[test]
    fn folding_a_client_s_demands_changes_none_of_its_needs() {
        let limits =
            ["3/s burst 6", "sliding-counter 5/2s", "sliding-log 4/3s", "fixed-window 9/s"];
        for (seed, limit) in (0..48).zip(limits.iter().cycle()) {
            let (slack, mut random) = (seed / 4 % 2 * SECOND, fastrand::Rng::with_seed(seed));
            let shape = Shape::new(limit.parse().unwrap(), slack);
            let (mut needs, mut whole) = (Needs::new(shape), shape.demands());
            (0..40).for_each(|_| needs.add_client());
            whole.resize(40);
            let mut time = 1_800_000_000 * SECOND;
            for _ in 0..600 {
                time += random.u64(..SECOND / 2);
                let (now, client) = (time - time % slack.max(1), random.usize(..40));
                let (cost, kept) = (random.u64(..3) + seed / 8 % 2, random.u8(..8) > 0);
                whole.add(client, &shape, now, cost, kept);
                needs.add(client, now, cost, kept);
            }
            assert!(needs.active.len() < 40);
            needs.finish();
            for client in 0..40 {
                assert_eq!(needs.of(client), whole.need(client, &shape), "{limit}, seed {seed}");
            }
        }
    }
}
