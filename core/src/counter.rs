use std::fmt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use crate::thread;

static STRIPES: LazyLock<usize> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (2 * cores).next_power_of_two().clamp(8, thread::LOW_NUMBERS)
});

/// A count that many threads add to without fighting over one cache line.
pub struct Counter {
    stripes: Box<[CachePadded<Stripe>]>,
}

#[derive(Default)]
struct Stripe {
    /// Written only by the thread whose number is the stripe's, so it needs no locked instruction.
    own: AtomicU64,
    /// For the threads whose numbers are past the last stripe.
    shared: AtomicU64,
}

impl Counter {
    /// A count of zero.
    pub fn new() -> Self {
        Self { stripes: (0..*STRIPES).map(|_| CachePadded::default()).collect() }
    }

    /// Adds to the count.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.add_to_stripe(amount);
    }

    /// Adds, and returns what this thread's stripe held before.
    #[inline]
    pub(crate) fn add_to_stripe(&self, amount: u64) -> u64 {
        let number = thread::number();
        let Some(stripe) = self.stripes.get(number) else { return self.add_shared(number, amount) };
        let before = stripe.own.load(Relaxed);
        stripe.own.store(before.wrapping_add(amount), Relaxed);
        before
    }

    #[inline(never)]
    fn add_shared(&self, number: usize, amount: u64) -> u64 {
        if number == thread::UNNUMBERED {
            thread::take_number();
        }
        self.stripes[number & (self.stripes.len() - 1)].shared.fetch_add(amount, Relaxed)
    }

    /// The count so far.
    pub fn get(&self) -> u64 {
        let parts = self.stripes.iter().flat_map(|stripe| [&stripe.own, &stripe.shared]);
        parts.fold(0, |sum, part| sum.wrapping_add(part.load(Relaxed)))
    }
}

impl Default for Counter {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Counter").field(&self.get()).finish()
    }
}
