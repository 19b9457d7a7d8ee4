//! Surviving `fork`, which copies the calling thread alone.
//!
//! A child must notice that it has no I/O thread, so forks are counted. And it must not inherit a lock that the I/O
//! thread held, so that thread takes [`hold`] around what it shares with callers, and a fork waits until it lets go.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

static GENERATION: AtomicU64 = AtomicU64::new(1);
static HOLDS: AtomicUsize = AtomicUsize::new(0);
static FORKS_WAITING: AtomicUsize = AtomicUsize::new(0);

const PAUSE: Duration = Duration::from_micros(50);

/// Never 0, and higher in a child than in its parent.
#[inline]
pub(crate) fn generation() -> u64 {
    GENERATION.load(Relaxed)
}

pub(crate) struct Hold(());

/// Delays forks until it is dropped. Do not nest it, or run the user's code under it.
pub(crate) fn hold() -> Hold {
    loop {
        HOLDS.fetch_add(1, SeqCst);
        if FORKS_WAITING.load(SeqCst) == 0 {
            return Hold(());
        }
        HOLDS.fetch_sub(1, SeqCst);
        std::thread::sleep(PAUSE);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        HOLDS.fetch_sub(1, SeqCst);
    }
}

#[cfg(unix)]
pub(crate) fn watch() {
    extern "C" fn before() {
        FORKS_WAITING.fetch_add(1, SeqCst);
        while HOLDS.load(SeqCst) > 0 {
            std::thread::sleep(PAUSE);
        }
    }
    extern "C" fn in_parent() {
        FORKS_WAITING.fetch_sub(1, SeqCst);
    }
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, SeqCst);
        HOLDS.store(0, SeqCst);
        FORKS_WAITING.store(0, SeqCst);
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handlers only use atomics and sleep, which is allowed around a fork.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    });
}

#[cfg(not(unix))]
pub(crate) fn watch() {}
