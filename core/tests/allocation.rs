//! The engine's footprint on its host.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use common::*;
use floodweir::{Charge, Limiter, check_all};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes straight to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn threads() -> Option<usize> {
    std::fs::read_dir("/proc/self/task").ok().map(Iterator::count)
}

#[test]
fn the_engine_starts_no_thread_and_a_check_on_a_known_key_allocates_nothing() {
    let threads_before = threads();
    assert!(Limiter::new("1/s".parse().unwrap()).check("k").is_allowed());
    assert_eq!(threads(), threads_before);

    for algorithm in ALGORITHMS {
        let (limiter, _) = limiter(&spell(algorithm, 100, "h"));
        let keys: Vec<_> = (0..200).map(|key| "k".repeat(key)).collect();
        keys.iter().for_each(|key| assert!(limiter.check(key).is_allowed()));
        assert!(limiter.check((7, "k")).is_allowed());
        let mut answers = Vec::<bool>::with_capacity(200);
        let before = ALLOCATIONS.get();
        for pair in keys.chunks(2) {
            assert_eq!(
                check_all(&mut [
                    Charge::new(&limiter, &pair[0], 1),
                    Charge::new(&limiter, &pair[1], 1)
                ]),
                None
            );
            assert_eq!(passes(&limiter, &pair[0], 120), 98);
        }
        limiter.check_many(&keys, &mut answers);
        limiter.check_many(&[(7, "k"); 200], &mut answers);
        assert_eq!(answers.iter().filter(|&&allowed| allowed).count(), 99);
        assert_eq!(ALLOCATIONS.get(), before, "{algorithm}");
    }
}
