//! A shared limiter's answers and receipts, as plain C structs.

use std::mem;

use floodweir_redis::{Answer, Receipt, Source};

use crate::floodweir_outcome;
use floodweir_source::*;

/// Who decided a shared call.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum floodweir_source {
    /// Redis.
    FLOODWEIR_SOURCE_REDIS = 1,
    /// This process, repeating a denial that Redis gave in the last second.
    FLOODWEIR_SOURCE_KNOWN = 2,
    /// This process, on its share of the limit, because Redis failed.
    FLOODWEIR_SOURCE_LOCAL = 3,
    /// Nobody: Redis failed, and the limiter fails open.
    FLOODWEIR_SOURCE_FAILED_OPEN = 4,
    /// Nobody: Redis failed, and the limiter fails closed. Answer 503.
    FLOODWEIR_SOURCE_FAILED_CLOSED = 5,
}

/// As floodweir_receipt, for a shared limiter.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct floodweir_shared_receipt {
    /// Not for the caller to read.
    pub opaque: [u64; 8],
}

/// The layout of an answer is fixed, so a degraded refusal has this mark where it needs no receipt.
const DEGRADED_REFUSAL: [u64; 8] = [1, 0, 0, 0, 0, 0, 0, 0];
/// And the refusal of a paused key has this one.
const PAUSED: [u64; 8] = [2, 0, 0, 0, 0, 0, 0, 0];

impl floodweir_shared_receipt {
    pub(crate) fn take(&mut self) -> Receipt {
        if matches!(self.opaque, DEGRADED_REFUSAL | PAUSED) {
            return Receipt::default();
        }
        Receipt::from_words(mem::take(&mut self.opaque))
    }
}

/// A floodweir_decision of a shared limiter, and who made it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct floodweir_answer {
    /// Allowed, denied or too costly.
    pub outcome: floodweir_outcome,
    /// Who decided.
    pub source: floodweir_source,
    /// As in floodweir_decision.
    pub remaining: u64,
    /// As in floodweir_decision.
    pub retry_after_ns: u64,
    /// As in floodweir_decision.
    pub reset_after_ns: u64,
    /// As in floodweir_decision.
    pub delay_ns: u64,
    /// Empty unless the call was charged.
    pub receipt: floodweir_shared_receipt,
}

impl From<Answer> for floodweir_answer {
    fn from(answer: Answer) -> Self {
        let decision = crate::floodweir_decision::from(answer.decision());
        let opaque = match answer.is_degraded_refusal() {
            true => DEGRADED_REFUSAL,
            false if answer.is_paused() => PAUSED,
            false => answer.receipt().to_words(),
        };
        Self {
            outcome: decision.outcome,
            source: match answer.source() {
                Source::Redis => FLOODWEIR_SOURCE_REDIS,
                Source::Known => FLOODWEIR_SOURCE_KNOWN,
                Source::Local => FLOODWEIR_SOURCE_LOCAL,
                Source::FailedOpen => FLOODWEIR_SOURCE_FAILED_OPEN,
                Source::FailedClosed => FLOODWEIR_SOURCE_FAILED_CLOSED,
            },
            remaining: decision.remaining,
            retry_after_ns: decision.retry_after_ns,
            reset_after_ns: decision.reset_after_ns,
            delay_ns: decision.delay_ns,
            receipt: floodweir_shared_receipt { opaque },
        }
    }
}

/// Whether the call was refused only because Redis failed and this node's share is used up. It then
/// asks for a wait of at most 5 s. False for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_answer_is_degraded_refusal(answer: Option<&floodweir_answer>) -> bool {
    answer.is_some_and(|answer| answer.receipt.opaque == DEGRADED_REFUSAL)
}

/// Whether the call was refused because its key is paused. False for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_answer_is_paused(answer: Option<&floodweir_answer>) -> bool {
    answer.is_some_and(|answer| answer.receipt.opaque == PAUSED)
}
