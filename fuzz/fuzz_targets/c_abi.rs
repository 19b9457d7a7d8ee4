//! Sequences of calls through the C ABI. The sanitizer watches its pointers and its frees.
#![no_main]
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each pointer and length comes from a live slice or value"
)]

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::path::Path;
use std::time::Duration;

use floodweir::{Decision, Limit};
use floodweir_c::floodweir_outcome::*;
use floodweir_c::floodweir_result::*;
use floodweir_c::*;
use floodweir_fuzz::calls::{Script, Subject, Words};

struct Handles {
    limiter: *mut floodweir_limiter,
    clock: Option<Box<floodweir_clock>>,
}

#[track_caller]
fn ok(result: floodweir_result) {
    assert_eq!(result, FLOODWEIR_OK);
}

/// What a call that must succeed writes to its output.
#[track_caller]
fn output<T>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> floodweir_result) -> T {
    let mut out = MaybeUninit::uninit();
    ok(call(Some(&mut out)));
    unsafe { out.assume_init() }
}

fn decision(from_c: &floodweir_decision) -> Decision {
    let [retry_after, reset_after, delay] =
        [from_c.retry_after_ns, from_c.reset_after_ns, from_c.delay_ns].map(Duration::from_nanos);
    assert!(retry_after.is_zero() || from_c.outcome == FLOODWEIR_DENIED);
    match from_c.outcome {
        FLOODWEIR_ALLOWED => Decision::allowed(from_c.remaining, reset_after, delay),
        FLOODWEIR_DENIED => Decision::denied(from_c.remaining, retry_after, reset_after),
        FLOODWEIR_TOO_COSTLY => Decision::too_costly(from_c.remaining, reset_after),
    }
}

fn spell(limit: Limit) -> CString {
    CString::new(limit.to_string()).unwrap()
}

fn options(clock: &mut floodweir_clock) -> floodweir_options {
    let defaults: floodweir_options = output(|out| unsafe {
        floodweir_options_init(out.unwrap().as_mut_ptr(), size_of::<floodweir_options>())
    });
    floodweir_options { clock, ..defaults }
}

fn anchor(date: &str) -> floodweir_anchor {
    output(|out| unsafe { floodweir_anchor_parse(CString::new(date).unwrap().as_ptr(), out) })
}

impl Handles {
    fn limiter(&self) -> Option<&floodweir_limiter> {
        unsafe { self.limiter.as_ref() }
    }
}

impl Drop for Handles {
    fn drop(&mut self) {
        floodweir_clock_free(self.clock.take());
        // The limiter keeps its own hold on the clock.
        let _ = self.peek(b"after the clock", 1);
        unsafe { floodweir_limiter_free(self.limiter) };
    }
}

impl Subject for Handles {
    fn new(limit: Limit, now: u64) -> Self {
        let mut clock = floodweir_clock_new(now);
        let options = options(&mut clock);
        let limiter =
            output(|out| unsafe { floodweir_limiter_new(spell(limit).as_ptr(), &options, out) });
        Handles { limiter, clock: Some(clock) }
    }

    fn set_time(&self, now: u64) {
        ok(floodweir_clock_set(self.clock.as_deref(), now));
    }

    fn check(&self, key: &[u8], cost: u64) -> (Decision, Words) {
        // A call that fails must charge nothing.
        assert_eq!(
            unsafe {
                floodweir_limiter_check(self.limiter(), key.as_ptr().cast(), key.len(), cost, None)
            },
            FLOODWEIR_NULL_ARGUMENT
        );
        let made = output(|out| unsafe {
            floodweir_limiter_check(self.limiter(), key.as_ptr().cast(), key.len(), cost, out)
        });
        (decision(&made), made.receipt.opaque)
    }

    fn check_many(&self, keys: &[&[u8]], costs: Option<&[u64]>) -> Vec<(Decision, Words)> {
        let borrow = |key: &&[u8]| match key.len() {
            0 => floodweir_str::default(),
            len => floodweir_str { data: key.as_ptr().cast(), len },
        };
        let mut keys: Vec<_> = keys.iter().map(borrow).collect();
        let (limiter, count) = (self.limiter(), keys.len());
        let costs = costs.map_or(std::ptr::null(), <[u64]>::as_ptr);
        let (mut made, mut allowed) = (Vec::with_capacity(count), vec![false; count + 1]);
        // A last key that is NULL must leave the others uncharged, and so must costs of 0.
        keys.push(floodweir_str { data: std::ptr::null(), len: 1 });
        let (keys, allowed, free) = (keys.as_ptr(), allowed.as_mut_ptr(), vec![0; count]);
        unsafe {
            assert_eq!(
                floodweir_limiter_try_acquire_many(
                    limiter,
                    keys,
                    std::ptr::null(),
                    count + 1,
                    allowed
                ),
                FLOODWEIR_NULL_ARGUMENT
            );
            let brief =
                floodweir_limiter_try_acquire_many(limiter, keys, free.as_ptr(), count, allowed);
            // Under `concurrent`, it is refused as the single call is.
            let single = floodweir_limiter_try_acquire(
                limiter,
                std::ptr::null(),
                0,
                0,
                Some(&mut MaybeUninit::uninit()),
            );
            assert_eq!(brief, if count == 0 { FLOODWEIR_OK } else { single });
            ok(floodweir_limiter_check_many(limiter, keys, costs, count, made.as_mut_ptr()));
            made.set_len(count);
        }
        made.iter().map(|one| (decision(one), one.receipt.opaque)).collect()
    }

    fn peek(&self, key: &[u8], cost: u64) -> Decision {
        let start = if key.is_empty() { std::ptr::null() } else { key.as_ptr().cast() };
        decision(&output(|out| unsafe {
            floodweir_limiter_peek(self.limiter(), start, key.len(), cost, out)
        }))
    }

    fn check_all(charges: &[(&Self, &[u8], u64)]) -> (Vec<Decision>, bool) {
        let charge = |&(handles, key, cost): &(&Self, &[u8], u64)| floodweir_charge {
            limiter: handles.limiter().unwrap(),
            key: key.as_ptr().cast(),
            key_len: key.len(),
            cost,
            max_wait_ns: 0,
        };
        let charges: Vec<_> = charges.iter().map(charge).collect();
        let mut made = Vec::with_capacity(charges.len());
        let refused_by = output(|out| unsafe {
            floodweir_check_all(charges.as_ptr(), charges.len(), made.as_mut_ptr(), out)
        });
        unsafe { made.set_len(charges.len()) };
        (made.iter().map(decision).collect(), refused_by == charges.len())
    }

    fn reset(&self, key: &[u8]) {
        ok(unsafe { floodweir_limiter_reset(self.limiter(), key.as_ptr().cast(), key.len()) });
    }

    fn settle(&self, opaque: Words, actual: u64) {
        let mut receipt = floodweir_receipt { opaque };
        if actual > 0 {
            ok(floodweir_limiter_settle(self.limiter(), Some(&mut receipt), actual));
        }
        // A receipt is emptied by its first use.
        ok(floodweir_limiter_refund(self.limiter(), Some(&mut receipt)));
    }

    fn set_limit(&self, limit: Limit) {
        ok(unsafe { floodweir_limiter_set_limit(self.limiter(), spell(limit).as_ptr()) });
    }

    fn set_scale(&self, scale: f64) -> bool {
        floodweir_limiter_set_scale(self.limiter(), scale) == FLOODWEIR_OK
    }

    fn set_state(&self, key: &[u8], remaining: u64, reset_after: u64) {
        ok(unsafe {
            floodweir_limiter_set_state(
                self.limiter(),
                key.as_ptr().cast(),
                key.len(),
                remaining,
                reset_after,
            )
        });
    }

    fn reserve(&self, key: &[u8], cost: u64, max_wait: u64) -> Option<(u64, Words)> {
        let turn = output(|out| unsafe {
            floodweir_limiter_reserve(
                self.limiter(),
                key.as_ptr().cast(),
                key.len(),
                cost,
                max_wait,
                out,
            )
        });
        (turn.kind == floodweir_turn_kind::FLOODWEIR_TURN_GRANTED)
            .then_some((turn.decision.delay_ns, turn.decision.receipt.opaque))
    }

    fn cancel(&self, opaque: Words) {
        ok(floodweir_limiter_cancel(self.limiter(), Some(&mut floodweir_receipt { opaque })));
    }

    fn check_anchored(&self, key: &[u8], cost: u64, date: &str) -> Decision {
        let (start, date) = (key.as_ptr().cast(), anchor(date));
        decision(&output(|out| unsafe {
            floodweir_limiter_check_anchored(
                self.limiter(),
                start,
                key.len(),
                cost,
                Some(&date),
                out,
            )
        }))
    }

    fn usage(&self, key: &[u8], date: Option<&str>) -> [u64; 3] {
        let (start, date, mut usage) =
            (key.as_ptr().cast(), date.map(anchor), floodweir_usage::default());
        let size = size_of_val(&usage);
        ok(unsafe {
            floodweir_limiter_usage(
                self.limiter(),
                start,
                key.len(),
                date.as_ref(),
                &mut usage,
                size,
            )
        });
        [usage.used, usage.granted, usage.remaining]
    }

    fn grant(&self, key: &[u8], amount: u64, date: Option<&str>) -> bool {
        let (start, date) = (key.as_ptr().cast(), date.map(anchor));
        FLOODWEIR_OK
            == unsafe {
                floodweir_limiter_grant(self.limiter(), start, key.len(), amount, date.as_ref())
            }
    }

    fn pause(&self, key: &[u8], length: u64) {
        ok(unsafe {
            floodweir_limiter_pause(self.limiter(), key.as_ptr().cast(), key.len(), length)
        });
    }

    fn release(&self, opaque: Words) {
        ok(floodweir_limiter_release(self.limiter(), Some(&mut floodweir_receipt { opaque })));
    }

    fn abandon_wait(&self, key: &[u8], cost: u64, max_wait: u64) {
        let start = key.as_ptr().cast();
        let mut wait = output(|out| unsafe {
            floodweir_limiter_begin_wait(self.limiter, start, key.len(), cost, max_wait, out)
        });
        assert!(output(|out| floodweir_wait_poll(Some(&mut wait), out)).sleep_ns <= max_wait);
        floodweir_wait_free(Some(wait));
    }

    fn restart(&mut self, limit: Limit, file: &Path) {
        let (file, options) =
            (CString::new(file.to_str().unwrap()).unwrap(), options(self.clock.as_mut().unwrap()));
        ok(unsafe { floodweir_limiter_save(self.limiter(), file.as_ptr()) });
        unsafe { floodweir_limiter_free(self.limiter) };
        self.limiter = output(|out| unsafe {
            floodweir_limiter_load(spell(limit).as_ptr(), &options, file.as_ptr(), out)
        });
    }
}

libfuzzer_sys::fuzz_target!(|script: Script| script.run::<Handles>());
