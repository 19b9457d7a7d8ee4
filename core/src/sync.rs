//! The primitives that the key table is built on, which loom replaces in order to check the real code.

#[cfg(not(floodweir_loom))]
pub(crate) use real::*;

#[cfg(floodweir_loom)]
pub(crate) use modelled::*;

/// Counts the races that a call has lost.
#[derive(Default)]
pub(crate) struct Retries(usize);

impl Retries {
    /// Pauses before another try, and says whether one is better than to queue for a mutex.
    ///
    /// A rival that gets a few calls in alone saves both threads more than the pause costs. It never
    /// yields: on a crowded core, that costs every other thread's time slice.
    #[cold]
    pub(crate) fn give_way(&mut self) -> bool {
        (0..PAUSES[self.0 % PAUSES.len()]).for_each(|_| std::hint::spin_loop());
        self.0 += 1;
        self.0 <= PAUSES.len()
    }
}

#[cfg(not(floodweir_loom))]
mod real {
    pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64, fence};

    pub(crate) use crossbeam_utils::Backoff;
    pub(crate) use parking_lot::{Mutex, MutexGuard};

    /// How long to pause after each lost race, in spins.
    pub(super) const PAUSES: &[u32] = &[32, 64, 128, 128];
}

#[cfg(floodweir_loom)]
mod modelled {
    pub(crate) use loom::sync::MutexGuard;
    pub(crate) use loom::sync::atomic::{AtomicU32, AtomicU64, fence};

    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }

        pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock().ok()
        }
    }

    /// One retry keeps the number of interleavings small.
    pub(super) const PAUSES: &[u32] = &[0];

    pub(crate) struct Backoff;

    impl Backoff {
        pub(crate) fn new() -> Self {
            Self
        }

        pub(crate) fn reset(&self) {}

        pub(crate) fn snooze(&self) {
            loom::thread::yield_now();
        }
    }
}
