//! Waiting for a reservation.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::time::Duration;

use floodweir::{Decision, Turn};

use crate::limiter::decide;
use crate::pointer::required;
use crate::result::fence;
use crate::{floodweir_decision, floodweir_limiter, floodweir_receipt, floodweir_result};
use floodweir_turn_kind::*;

/// What to do with a floodweir_turn.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum floodweir_turn_kind {
    /// It is charged: sleep for `delay_ns`, then go ahead.
    FLOODWEIR_TURN_GRANTED = 1,
    /// The key is paused, its permits are taken, or a full table refuses newcomers: sleep for
    /// `retry_after_ns`, then ask with the wait that is left.
    FLOODWEIR_TURN_RETRY = 2,
    /// The reservation would come too late, or never.
    FLOODWEIR_TURN_REFUSED = 3,
}

/// The answer of floodweir_limiter_reserve.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct floodweir_turn {
    /// What to do.
    pub kind: floodweir_turn_kind,
    /// Its figures. With FLOODWEIR_TURN_RETRY it is a denial with only `retry_after_ns` set.
    pub decision: floodweir_decision,
}

impl From<Turn> for floodweir_turn {
    fn from(turn: Turn) -> Self {
        let (kind, decision) = match turn {
            Turn::Granted(decision) => (FLOODWEIR_TURN_GRANTED, decision),
            Turn::Retry(after) => {
                (FLOODWEIR_TURN_RETRY, Decision::denied(0, after, Duration::ZERO))
            }
            Turn::Refused(decision) => (FLOODWEIR_TURN_REFUSED, decision),
        };
        let decision = decision.into();
        Self { kind, decision }
    }
}

/// Blocks the thread until the call may go ahead. If that is more than `max_wait_ns` away, it
/// returns the refusal at once. Callers are served in order. Under `concurrent` it waits for
/// permits, and refuses once the time is up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_wait(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
    cost: u64,
    max_wait_ns: u64,
    decision: Option<&mut MaybeUninit<floodweir_decision>>,
) -> floodweir_result {
    // SAFETY: the header's contract for pointers.
    unsafe {
        decide(limiter, (key, key_len), (decision, "decision"), |limiter, key| {
            limiter.wait(key, cost, Duration::from_nanos(max_wait_ns)).into()
        })
    }
}

/// Asks for a reservation, and says how long to sleep for it. It takes no place in the queue for
/// permits, and sees no later pause: floodweir_limiter_begin_wait does both.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_reserve(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
    cost: u64,
    max_wait_ns: u64,
    turn: Option<&mut MaybeUninit<floodweir_turn>>,
) -> floodweir_result {
    // SAFETY: the header's contract for pointers.
    unsafe {
        decide(limiter, (key, key_len), (turn, "turn"), |limiter, key| {
            limiter.reserve(key, cost, Duration::from_nanos(max_wait_ns)).into()
        })
    }
}

/// Gives back a reservation if nobody has queued behind it, and empties the receipt.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_limiter_cancel(
    limiter: Option<&floodweir_limiter>,
    receipt: Option<&mut floodweir_receipt>,
) -> floodweir_result {
    fence(|| {
        let limiter = &required(limiter, "limiter")?.0;
        limiter.cancel(required(receipt, "receipt")?.take());
        Ok(())
    })
}
