//! The primitives that the key table is built on, which loom replaces in order to check the real code.

#[cfg(not(floodweir_loom))]
pub(crate) use real::*;

#[cfg(floodweir_loom)]
pub(crate) use modelled::*;

#[cfg(not(floodweir_loom))]
mod real {
    pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64, fence};

    pub(crate) use crossbeam_utils::Backoff;
    pub(crate) use parking_lot::{Mutex, MutexGuard};

    /// Pauses after losing a race. A rival that gets a few calls in alone saves both threads more
    /// than the pause costs.
    #[cold]
    pub(crate) fn give_way(backoff: &Backoff) {
        (0..5).for_each(|_| backoff.snooze());
    }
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

    pub(crate) fn give_way(backoff: &Backoff) {
        backoff.0.set(true);
    }

    /// Gives up after one round, which keeps the number of interleavings small.
    pub(crate) struct Backoff(std::cell::Cell<bool>);

    impl Backoff {
        pub(crate) fn new() -> Self {
            Self(false.into())
        }

        pub(crate) fn snooze(&self) {
            self.0.set(true);
            loom::thread::yield_now();
        }

        pub(crate) fn is_completed(&self) -> bool {
            self.0.get()
        }
    }
}
