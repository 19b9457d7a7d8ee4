//! The least that any limiter could take: probes with no tags, collisions, growth, bounds or figures.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use floodweir::{Clock, Limiter};
use floodweir_bench::{calls, race, table, turn};

use crate::rivals::{Bucket, Rival, SLOW, TunedGovernor, filled};

const BATCH: usize = 64;

/// A fast hash, a clock reading and a compare-and-swap on 16 bytes a key.
struct Probe {
    hasher: foldhash::fast::RandomState,
    slots: Vec<[AtomicU64; 2]>,
}

impl Probe {
    fn new(keys: u64) -> Self {
        let slots = (0..keys).map(|key| [key.into(), 0.into()]).collect();
        Self { hasher: Default::default(), slots }
    }

    fn slot(&self, key: &String) -> &AtomicU64 {
        let place = (u128::from(self.hasher.hash_one(key)) * self.slots.len() as u128) >> 64;
        &self.slots[place as usize][0]
    }

    fn check(&self, key: &String) -> bool {
        let slot = self.slot(key);
        let full_at = slot.load(Relaxed);
        charge(slot, full_at, Clock::System.now_ns())
    }

    fn check_many(&self, keys: &[String]) -> usize {
        let slots: [_; BATCH] = std::array::from_fn(|i| self.slot(&keys[i]));
        // These loads do not wait for each other, so their cache misses overlap.
        black_box(slots.iter().fold(0, |sum, slot| sum ^ slot.load(Relaxed)));
        let now = Clock::System.now_ns();
        slots.into_iter().filter(|slot| charge(slot, slot.load(Relaxed), now)).count()
    }
}

fn charge(slot: &AtomicU64, full_at: u64, now: u64) -> bool {
    slot.compare_exchange(full_at, full_at.max(now) + 1, Relaxed, Relaxed).is_ok()
}

pub fn probes() {
    let columns = [
        "Keys",
        "The clock",
        "Probe",
        "Floodweir",
        "Probe, in batches",
        "Floodweir, in batches",
        "governor, foldhash",
    ];
    table(
        "Rust: ns a key on one thread, beside a probe that only hashes, reads the clock and swaps",
        &columns,
    );
    for (name, keys) in [("1", 1), ("10 k", 10_000), ("1 M", 1_000_000), ("10 M", 10_000_000)] {
        let bucket = if keys == 1 { Bucket::DEEP } else { SLOW };
        let (probe, inputs) = (Probe::new(keys), calls(keys, 1 << 19));
        let ours = filled(Limiter::of(bucket, keys), keys);
        let peer = filled(TunedGovernor::of(bucket, keys), keys);
        let batches: Vec<_> = inputs.chunks(BATCH).collect();
        let mut times = race([
            turn(1, &inputs, |_| Clock::System.now_ns()),
            turn(1, &inputs, |key| probe.check(key)),
            turn(1, &inputs, |key| Rival::check(&ours, key)),
            turn(1, &batches, |batch| probe.check_many(batch)),
            turn(1, &batches, |batch| {
                crate::many::ALLOWED
                    .with_borrow_mut(|answers| ours.check_many(batch, black_box(answers)))
            }),
            turn(1, &inputs, |key| Rival::check(&peer, key)),
        ]);
        times[3..5].iter_mut().for_each(|time| *time /= BATCH as f64);
        println!("| {name} | {} |", times.map(|time| format!("{time:.1}")).join(" | "));
    }
}
