//! Making a shared limiter, and its calls that block.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use floodweir_redis::{Answer, OnFailure, Pending, Receipt, SharedLimiter};

use crate::confirm::confirm;
use crate::pointer::{Growable, bytes, invalid, not_negative, read_growable, required, text};
use crate::result::{fence, release};
use crate::{floodweir_answer, floodweir_fleet, floodweir_result, floodweir_shared_receipt};
use floodweir_lease::*;
use floodweir_on_failure::*;

/// One limit, applied to each key apart, across every process that uses its name.
pub struct floodweir_shared(pub(crate) SharedLimiter);

/// What a shared limiter does while Redis fails.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub enum floodweir_on_failure {
    /// Enforces this node's share of the limit, going on from Redis's last answers.
    FLOODWEIR_ON_FAILURE_LOCAL = 0,
    /// Allows every call.
    FLOODWEIR_ON_FAILURE_OPEN = 1,
    /// Denies every call.
    FLOODWEIR_ON_FAILURE_CLOSED = 2,
}

/// Whether this node may pay Redis in advance for a hot key's calls.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub enum floodweir_lease {
    /// As the fleet's `lease` setting says.
    FLOODWEIR_LEASE_DEFAULT = 0,
    /// It may.
    FLOODWEIR_LEASE_ON = 1,
    /// It asks Redis for every call.
    FLOODWEIR_LEASE_OFF = 2,
}

/// A shared limiter's settings. Zero it, then set `size`; 0 leaves a field at its default.
#[repr(C)]
#[derive(Default)]
pub struct floodweir_shared_options {
    /// `sizeof(floodweir_shared_options)`.
    pub size: usize,
    /// A floodweir_on_failure.
    pub on_failure: usize,
    /// This node's share of the limit while Redis fails, up to 1. By default, the fleet's.
    pub local_share: f64,
    /// About how many keys this process remembers, for outages and known denials.
    pub max_keys: u64,
    /// A floodweir_lease.
    pub lease: u64,
}

// SAFETY: numbers, with no padding.
unsafe impl Growable for floodweir_shared_options {
    const MIN_SIZE: usize = std::mem::offset_of!(Self, lease);
}

/// Makes a shared limiter, with no I/O. `name` identifies its state in Redis, so an edited `limit`
/// keeps what keys have used. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_shared_new(
    fleet: Option<&floodweir_fleet>,
    name: *const c_char,
    limit: *const c_char,
    options: *const floodweir_shared_options,
    limiter: Option<&mut MaybeUninit<Box<floodweir_shared>>>,
) -> floodweir_result {
    fence(|| {
        let (fleet, out) = (required(fleet, "fleet")?, required(limiter, "limiter")?);
        // SAFETY: the header's contract for pointers.
        let (name, limit) = unsafe { (text(name, "name")?, text(limit, "limit")?) };
        // SAFETY: as above.
        let options = unsafe { read_growable(options, "options") }?;
        let on_failure = match options.on_failure {
            n if n == FLOODWEIR_ON_FAILURE_LOCAL as usize => OnFailure::Local,
            n if n == FLOODWEIR_ON_FAILURE_OPEN as usize => OnFailure::Open,
            n if n == FLOODWEIR_ON_FAILURE_CLOSED as usize => OnFailure::Closed,
            _ => return Err(invalid("on_failure", "is not a floodweir_on_failure")),
        };
        let mut builder = (fleet.fleet.limiter(name, limit.parse()?)).on_failure(on_failure);
        if options.local_share != 0.0 {
            builder = builder.local_share(options.local_share);
        }
        if options.max_keys != 0 {
            builder = builder.max_keys(options.max_keys);
        }
        builder = match options.lease {
            n if n == FLOODWEIR_LEASE_DEFAULT as u64 => builder,
            n if n == FLOODWEIR_LEASE_ON as u64 => builder.lease(true),
            n if n == FLOODWEIR_LEASE_OFF as u64 => builder.lease(false),
            _ => return Err(invalid("lease", "is not a floodweir_lease")),
        };
        out.write(Box::new(floodweir_shared(builder.build()?)));
        Ok(())
    })
}

/// Frees a shared limiter. Its state stays in Redis until it expires.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_shared_free(limiter: Option<Box<floodweir_shared>>) {
    release(limiter);
}

pub(super) unsafe fn ask(
    limiter: Option<&floodweir_shared>,
    (key, key_len): (*const c_void, usize),
    answer: Option<&mut MaybeUninit<floodweir_answer>>,
    call: impl FnOnce(&SharedLimiter, &[u8]) -> Pending<Answer>,
) -> floodweir_result {
    fence(|| {
        let (limiter, out) = (required(limiter, "limiter")?, required(answer, "answer")?);
        // SAFETY: the header's contract for pointers.
        let key = unsafe { bytes(key, key_len, "key") }?;
        out.write(call(&limiter.0, key).wait().into());
        Ok(())
    })
}

/// As floodweir_limiter_check. It blocks for at most the fleet's timeout, and a failure of Redis
/// is no error: see the answer's `source`. Event loops use floodweir_fleet_check_all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_shared_check(
    limiter: Option<&floodweir_shared>,
    key: *const c_void,
    key_len: usize,
    cost: u64,
    answer: Option<&mut MaybeUninit<floodweir_answer>>,
) -> floodweir_result {
    // SAFETY: the header's contract for pointers.
    unsafe { ask(limiter, (key, key_len), answer, |limiter, key| limiter.check_cost(key, cost)) }
}

/// As floodweir_limiter_peek. It blocks as floodweir_shared_check does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_shared_peek(
    limiter: Option<&floodweir_shared>,
    key: *const c_void,
    key_len: usize,
    cost: u64,
    answer: Option<&mut MaybeUninit<floodweir_answer>>,
) -> floodweir_result {
    // SAFETY: the header's contract for pointers.
    unsafe { ask(limiter, (key, key_len), answer, |limiter, key| limiter.peek(key, cost)) }
}

/// As floodweir_shared_check, but the call may get a reservation up to `max_wait_ns` ahead, and no
/// later even in a leaky bucket's queue. If it is allowed, sleep for `delay_ns` and then go ahead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_shared_reserve(
    limiter: Option<&floodweir_shared>,
    key: *const c_void,
    key_len: usize,
    cost: u64,
    max_wait_ns: u64,
    answer: Option<&mut MaybeUninit<floodweir_answer>>,
) -> floodweir_result {
    let max_wait = Duration::from_nanos(max_wait_ns);
    // SAFETY: the header's contract for pointers.
    unsafe {
        ask(limiter, (key, key_len), answer, |limiter, key| limiter.reserve(key, cost, max_wait))
    }
}

/// As floodweir_limiter_cancel. If `applied` is not NULL, it blocks to say whether Redis was told.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_shared_cancel(
    limiter: Option<&floodweir_shared>,
    receipt: Option<&mut floodweir_shared_receipt>,
    applied: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        let limiter = &required(limiter, "limiter")?.0;
        let receipt = required(receipt, "receipt")?.take();
        confirm(limiter.cancel(receipt), applied);
        Ok(())
    })
}

/// As floodweir_limiter_refund. If `applied` is not NULL, it blocks to say whether that worked.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_shared_refund(
    limiter: Option<&floodweir_shared>,
    receipt: Option<&mut floodweir_shared_receipt>,
    applied: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        let limiter = &required(limiter, "limiter")?.0;
        let receipt = required(receipt, "receipt")?.take();
        confirm(limiter.refund(receipt), applied);
        Ok(())
    })
}

/// As floodweir_limiter_release. It never blocks. Until then, this node renews the permits in Redis.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_shared_release(
    limiter: Option<&floodweir_shared>,
    receipt: Option<&mut floodweir_shared_receipt>,
) -> floodweir_result {
    fence(|| {
        let (limiter, receipt) = (&required(limiter, "limiter")?.0, required(receipt, "receipt")?);
        if Receipt::from_words(receipt.opaque).is_permit() {
            limiter.release(receipt.take());
        }
        Ok(())
    })
}

/// As floodweir_limiter_settle. If `applied` is not NULL, it blocks to say whether that worked.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_shared_settle(
    limiter: Option<&floodweir_shared>,
    receipt: Option<&mut floodweir_shared_receipt>,
    actual_cost: u64,
    applied: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        let limiter = &required(limiter, "limiter")?.0;
        let actual_cost = not_negative(actual_cost, "actual_cost")?;
        let receipt = required(receipt, "receipt")?.take();
        confirm(limiter.settle(receipt, actual_cost), applied);
        Ok(())
    })
}

/// As floodweir_limiter_reset. If `applied` is not NULL, it blocks to say whether that worked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_shared_reset(
    limiter: Option<&floodweir_shared>,
    key: *const c_void,
    key_len: usize,
    applied: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let key = unsafe { bytes(key, key_len, "key") }?;
        confirm(required(limiter, "limiter")?.0.reset(key), applied);
        Ok(())
    })
}

/// Changes the limit that this process asks Redis to apply, keeping what each key has used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_shared_set_limit(
    limiter: Option<&floodweir_shared>,
    limit: *const c_char,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let limit = unsafe { text(limit, "limit") }?.parse()?;
        Ok(required(limiter, "limiter")?.0.set_limit(limit)?)
    })
}
