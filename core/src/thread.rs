//! What the engine remembers of the calling thread.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// How many numbers are handed on from thread to thread.
pub(crate) const LOW_NUMBERS: usize = 64;
pub(crate) const UNNUMBERED: usize = usize::MAX;

/// One variable, because in a shared library each costs a call to find. It has no destructor, so
/// that a host can unload the library while its threads live on.
struct Local {
    number: Cell<usize>,
    wrote: Cell<bool>,
}

thread_local!(static LOCAL: Local = const { Local { number: Cell::new(UNNUMBERED), wrote: Cell::new(true) } });

/// The best guess at whether this thread's next call will write, before its key is found.
#[inline]
pub(crate) fn last_call_wrote() -> bool {
    LOCAL.with(|local| local.wrote.get())
}

#[inline]
pub(crate) fn note_call(wrote: bool) {
    // A shared library's thread storage is on the heap, where two threads' can share a cache line.
    LOCAL.with(|local| {
        if local.wrote.get() != wrote {
            local.wrote.set(wrote)
        }
    });
}

/// A number that no other live thread has, once [`take_number`] has run.
#[inline]
pub(crate) fn number() -> usize {
    LOCAL.with(|local| local.number.get())
}

/// The low numbers go by the address of the thread's own storage, so that a thread which takes over
/// a dead one's storage takes over its number.
#[cold]
pub(crate) fn take_number() {
    static OWNERS: [AtomicUsize; LOW_NUMBERS] = [const { AtomicUsize::new(0) }; LOW_NUMBERS];
    static NEXT: AtomicUsize = AtomicUsize::new(LOW_NUMBERS);
    LOCAL.with(|local| {
        let address = std::ptr::from_ref(local).addr();
        let claim = |owner: &AtomicUsize| {
            owner
                .compare_exchange(0, address, Relaxed, Relaxed)
                .err()
                .is_none_or(|held| held == address)
        };
        local
            .number
            .set(OWNERS.iter().position(claim).unwrap_or_else(|| NEXT.fetch_add(1, Relaxed)));
    });
}
