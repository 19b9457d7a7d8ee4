use std::cell::Cell;
use std::fmt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

/// A count that many threads add to without fighting over one cache line.
pub struct Counter {
    stripes: Box<[CachePadded<AtomicU64>]>,
}

impl Counter {
    /// A count of zero.
    pub fn new() -> Self {
        static STRIPES: LazyLock<usize> = LazyLock::new(|| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            cores.next_power_of_two().clamp(4, 64)
        });
        Self { stripes: (0..*STRIPES).map(|_| CachePadded::default()).collect() }
    }

    /// Adds to the count.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.add_to_stripe(amount);
    }

    /// Adds, and returns what this thread's stripe held before.
    #[inline(always)]
    pub(crate) fn add_to_stripe(&self, amount: u64) -> u64 {
        self.stripes[thread_number() & (self.stripes.len() - 1)].fetch_add(amount, Relaxed)
    }

    /// The count so far.
    pub fn get(&self) -> u64 {
        self.stripes.iter().fold(0, |sum, stripe| sum.wrapping_add(stripe.load(Relaxed)))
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

#[inline(always)]
fn thread_number() -> usize {
    // No destructor, so that a host can unload the library while its threads live on.
    thread_local!(static NUMBER: Cell<usize> = const { Cell::new(0) });
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    NUMBER.with(|number| {
        if number.get() == 0 {
            number.set(NEXT.fetch_add(1, Relaxed));
        }
        number.get()
    })
}
