//! Decisions and receipts, as plain C structs.

use std::mem;

use floodweir::{Decision, Outcome, Receipt};

use floodweir_outcome::*;

/// What was decided. None is 0, so a zeroed decision never reads as allowed.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum floodweir_outcome {
    /// The call may go ahead, after `delay_ns`.
    FLOODWEIR_ALLOWED = 1,
    /// The same call passes after `retry_after_ns`.
    FLOODWEIR_DENIED = 2,
    /// The cost is above the capacity, so waiting cannot help.
    FLOODWEIR_TOO_COSTLY = 3,
}

/// Proof of a charge, with which to refund or settle it. It needs no freeing. All zero is empty.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct floodweir_receipt {
    /// Not for the caller to read.
    pub opaque: [u64; 5],
}

impl floodweir_receipt {
    /// Leaves it empty, so that using it twice gives nothing back twice.
    pub(crate) fn take(&mut self) -> Receipt {
        Receipt::from_words(mem::take(&mut self.opaque))
    }
}

/// The answer to one call.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct floodweir_decision {
    /// Allowed, denied or too costly.
    pub outcome: floodweir_outcome,
    /// The largest cost that would pass right after this call.
    pub remaining: u64,
    /// When denied, the shortest wait after which the same call passes; else 0.
    pub retry_after_ns: u64,
    /// The wait until the whole capacity is available again.
    pub reset_after_ns: u64,
    /// How long to hold an allowed call: 0 but for a leaky bucket or a reservation.
    pub delay_ns: u64,
    /// Empty unless the call was charged.
    pub receipt: floodweir_receipt,
}

impl From<Decision> for floodweir_decision {
    #[inline(always)]
    fn from(decision: Decision) -> Self {
        Self {
            outcome: match decision.outcome() {
                Outcome::Allowed => FLOODWEIR_ALLOWED,
                Outcome::Denied => FLOODWEIR_DENIED,
                Outcome::TooCostly => FLOODWEIR_TOO_COSTLY,
            },
            remaining: decision.remaining(),
            retry_after_ns: decision.retry_after_ns(),
            reset_after_ns: decision.reset_after_ns(),
            delay_ns: decision.delay_ns(),
            receipt: floodweir_receipt { opaque: decision.receipt().to_words() },
        }
    }
}
