//! Making a limiter, deciding with it, and changing it while it runs.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use floodweir::{Limiter, MemoryBudget, OnFull, Receipt};

use crate::pointer::{
    Growable, bytes, invalid, not_negative, read_growable, required, text, write_growable,
};
use crate::result::{Fallible, fence, release};
use crate::{floodweir_clock, floodweir_decision, floodweir_receipt, floodweir_result};
use floodweir_on_full::*;

/// One limit, applied to each key apart, in this process.
pub struct floodweir_limiter(pub(crate) Limiter);

impl floodweir_limiter {
    /// It is counted, so that a wait can outlive its handle.
    pub(crate) fn into_raw(limiter: Limiter) -> *mut Self {
        Arc::into_raw(Arc::new(Self(limiter))).cast_mut()
    }
}

/// What a limiter does with a new key when it holds `max_keys` keys whose usage still counts.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub enum floodweir_on_full {
    /// Forgets a key that has used little.
    FLOODWEIR_ON_FULL_EVICT = 0,
    /// Denies the newcomer.
    FLOODWEIR_ON_FULL_REFUSE = 1,
}

/// A limiter's settings. Start from floodweir_options_init: later versions add fields at the end.
#[repr(C)]
pub struct floodweir_options {
    /// Set by floodweir_options_init.
    pub size: usize,
    /// A manual clock. Default NULL: the system's.
    pub clock: *mut floodweir_clock,
    /// About how many keys to keep at most. Default 1,000,000.
    pub max_keys: u64,
    /// A bound on the table's memory, at which it acts as full. Default 0: only `max_keys`.
    pub max_bytes: u64,
    /// A floodweir_on_full. Default FLOODWEIR_ON_FULL_EVICT.
    pub on_full: u64,
}

impl Default for floodweir_options {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            clock: ptr::null_mut(),
            max_keys: floodweir::DEFAULT_MAX_KEYS,
            max_bytes: 0,
            on_full: FLOODWEIR_ON_FULL_EVICT as u64,
        }
    }
}

// SAFETY: integers and a raw pointer, with no padding.
unsafe impl Growable for floodweir_options {}

/// Fills `options` with the defaults. `size` is `sizeof(floodweir_options)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_options_init(
    options: *mut floodweir_options,
    size: usize,
) -> floodweir_result {
    let defaults = floodweir_options { size, ..Default::default() };
    // SAFETY: the header's contract for pointers.
    fence(|| unsafe { write_growable(defaults, options, size, "options") })
}

pub(crate) unsafe fn limiter_builder(
    limit: *const c_char,
    options: *const floodweir_options,
) -> Fallible<floodweir::Builder> {
    // SAFETY: the header's contract for pointers.
    let (limit, options) = unsafe { (text(limit, "limit")?, read_growable(options, "options")?) };
    // SAFETY: as above.
    let clock = unsafe { options.clock.as_ref() };
    let on_full = match options.on_full {
        n if n == FLOODWEIR_ON_FULL_EVICT as u64 => OnFull::Evict,
        n if n == FLOODWEIR_ON_FULL_REFUSE as u64 => OnFull::Refuse,
        _ => return Err(invalid("on_full", "is not a floodweir_on_full")),
    };
    let builder = Limiter::builder(limit.parse()?)
        .max_keys(options.max_keys)
        .on_full(on_full)
        .clock(floodweir_clock::or_system(clock));
    Ok(match options.max_bytes.try_into().unwrap_or(usize::MAX) {
        0 => builder,
        bytes => builder.memory_budget(MemoryBudget::new(bytes)),
    })
}

/// Makes a limiter. `limit` is `[algorithm] AMOUNT/PERIOD [burst B | queue Q]`, such as
/// "100/s burst 200" or "sliding-log 5/15m"; a calendar limit, such as "1000/month"; or
/// "concurrent N". `options` may be NULL, for the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_new(
    limit: *const c_char,
    options: *const floodweir_options,
    limiter: Option<&mut MaybeUninit<*mut floodweir_limiter>>,
) -> floodweir_result {
    fence(|| {
        let out = required(limiter, "limiter")?;
        // SAFETY: the header's contract for pointers.
        let builder = unsafe { limiter_builder(limit, options) }?;
        out.write(floodweir_limiter::into_raw(builder.build()?));
        Ok(())
    })
}

/// Frees a limiter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_free(limiter: *mut floodweir_limiter) {
    if !limiter.is_null() {
        // SAFETY: it came from `into_raw`, and the caller frees it once.
        release(unsafe { Arc::from_raw(limiter) });
    }
}

/// The body of every entry that asks a limiter about one key.
#[inline(always)]
pub(crate) unsafe fn decide<T>(
    limiter: Option<&floodweir_limiter>,
    (key, key_len): (*const c_void, usize),
    (out, name): (Option<&mut MaybeUninit<T>>, &str),
    ask: impl FnOnce(&Limiter, &[u8]) -> T,
) -> floodweir_result {
    fence(
        #[inline(always)]
        || {
            let limiter = &required(limiter, "limiter")?.0;
            // SAFETY: the header's contract for pointers.
            let key = unsafe { bytes(key, key_len, "key") }?;
            required(out, name)?.write(ask(limiter, key));
            Ok(())
        },
    )
}

/// Charges `cost` to a key if the limit allows it. Returns FLOODWEIR_OK for every outcome.
/// A key is any bytes, of any length. A call that is not allowed changes nothing.
/// Under `concurrent`, an allowed call holds `cost` permits until floodweir_limiter_release.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_check(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
    cost: u64,
    decision: Option<&mut MaybeUninit<floodweir_decision>>,
) -> floodweir_result {
    // SAFETY: the header's contract for pointers.
    unsafe {
        // The usual cost gets a copy of the check with its multiplications folded away.
        decide(limiter, (key, key_len), (decision, "decision"), |limiter, key| match cost {
            1 => limiter.check(key).into(),
            _ => limiter.check_cost(key, cost).into(),
        })
    }
}

/// floodweir_limiter_check for callers that need only yes or no, which is quicker to work out.
/// It gives no `delay_ns`, so a leaky bucket needs floodweir_limiter_check. It gives no receipt,
/// so a call that would take permits of `concurrent` is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_try_acquire(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
    cost: u64,
    allowed: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(
        #[inline(always)]
        || {
            let limiter = &required(limiter, "limiter")?.0;
            // SAFETY: the header's contract for pointers.
            let (key, out) =
                (unsafe { bytes(key, key_len, "key") }?, required(allowed, "allowed")?);
            let decision = limiter.check_cost(key, cost);
            if decision.receipt().is_permit() {
                limiter.release(decision.receipt());
                return Err(invalid("limiter", NEEDS_RECEIPT));
            }
            out.write(decision.is_allowed());
            Ok(())
        },
    )
}

const NEEDS_RECEIPT: &str = "is `concurrent`, whose permits need a receipt: use floodweir_limiter_check and floodweir_limiter_release";

/// The outcome that floodweir_limiter_check would give, with the key's figures as they stand.
/// Changes and counts nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_peek(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
    cost: u64,
    decision: Option<&mut MaybeUninit<floodweir_decision>>,
) -> floodweir_result {
    // SAFETY: the header's contract for pointers.
    unsafe {
        decide(limiter, (key, key_len), (decision, "decision"), |limiter, key| {
            limiter.peek(key, cost).into()
        })
    }
}

/// Gives a key its whole capacity back, drops its grant and ends its pause. Permits stay held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_reset(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let key = unsafe { bytes(key, key_len, "key") }?;
        required(limiter, "limiter")?.0.reset(key);
        Ok(())
    })
}

/// Gives a charge back, never past the capacity nor into a later window, and empties the receipt.
/// An empty receipt, or another limiter's, gives nothing.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_limiter_refund(
    limiter: Option<&floodweir_limiter>,
    receipt: Option<&mut floodweir_receipt>,
) -> floodweir_result {
    fence(|| {
        let limiter = &required(limiter, "limiter")?.0;
        limiter.refund(required(receipt, "receipt")?.take());
        Ok(())
    })
}

/// Releases the permits of a `concurrent` limit, and empties the receipt. Any other receipt, and
/// its charge, stay as they are.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_limiter_release(
    limiter: Option<&floodweir_limiter>,
    receipt: Option<&mut floodweir_receipt>,
) -> floodweir_result {
    fence(|| {
        let (limiter, receipt) = (&required(limiter, "limiter")?.0, required(receipt, "receipt")?);
        if Receipt::from_words(receipt.opaque).is_permit() {
            limiter.release(receipt.take());
        }
        Ok(())
    })
}

/// Corrects a charge to what the work really cost, and empties the receipt. Less is refunded.
/// More is charged now, and an overdraft becomes debt.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_limiter_settle(
    limiter: Option<&floodweir_limiter>,
    receipt: Option<&mut floodweir_receipt>,
    actual_cost: u64,
) -> floodweir_result {
    fence(|| {
        let limiter = &required(limiter, "limiter")?.0;
        let actual_cost = not_negative(actual_cost, "actual_cost")?;
        limiter.settle(required(receipt, "receipt")?.take(), actual_cost);
        Ok(())
    })
}

/// Sets a key's state from the figures of a decision made elsewhere. Errs toward refusing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_set_state(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
    remaining: u64,
    reset_after_ns: u64,
) -> floodweir_result {
    fence(|| {
        required(limiter, "limiter")?.0.set_state(
            // SAFETY: the header's contract for pointers.
            unsafe { bytes(key, key_len, "key") }?,
            not_negative(remaining, "remaining")?,
            Duration::from_nanos(not_negative(reset_after_ns, "reset_after_ns")?),
        );
        Ok(())
    })
}

/// Changes the limit, even to another algorithm, keeping what each key has used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_set_limit(
    limiter: Option<&floodweir_limiter>,
    limit: *const c_char,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let limit = unsafe { text(limit, "limit") }?.parse()?;
        required(limiter, "limiter")?.0.set_limit(limit);
        Ok(())
    })
}

/// Scales the limit by a factor from 0 to 1, at no cost per key. 0 denies every cost above 0.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_limiter_set_scale(
    limiter: Option<&floodweir_limiter>,
    scale: f64,
) -> floodweir_result {
    fence(|| Ok(required(limiter, "limiter")?.0.set_scale(scale)?))
}
