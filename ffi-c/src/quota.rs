//! What a limiter offers for quotas: billing dates, usage, grants, pauses and the state file.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use floodweir::{Anchor, Usage};

use crate::clock::nanos;
use crate::limiter::{decide, limiter_builder};
use crate::pointer::{
    Growable, bytes, file_path, invalid, not_negative, required, text, write_growable,
};
use crate::result::{Fallible, fence};
use crate::{floodweir_decision, floodweir_limiter, floodweir_options, floodweir_result};

/// A customer's billing date, from floodweir_anchor_parse. It needs no freeing. Where a function
/// takes one, NULL or all zero means the limit's own dates.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct floodweir_anchor {
    /// Not for the caller to read.
    pub opaque: u64,
}

#[inline]
pub(crate) fn read_anchor(anchor: Option<&floodweir_anchor>) -> Fallible<Option<Anchor>> {
    let read = |anchor: &floodweir_anchor| {
        Anchor::from_bits(anchor.opaque)
            .ok_or_else(|| invalid("anchor", "did not come from floodweir_anchor_parse"))
    };
    anchor.filter(|anchor| anchor.opaque != 0).map(read).transpose()
}

/// Reads a billing date: "2027-01-31", or RFC 9557 as in "2027-01-31T09:00[Asia/Seoul]".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_anchor_parse(
    date: *const c_char,
    anchor: Option<&mut MaybeUninit<floodweir_anchor>>,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let date: Anchor = unsafe { text(date, "date") }?.parse()?;
        required(anchor, "anchor")?.write(floodweir_anchor { opaque: date.to_bits() });
        Ok(())
    })
}

/// Where a key stands with a limit. Later versions add fields at the end.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct floodweir_usage {
    /// The cost that counts against it, debt included. For `concurrent`, the permits that are held.
    pub used: u64,
    /// What has been added to the current window.
    pub granted: u64,
    /// The largest cost that would pass now.
    pub remaining: u64,
    /// When the whole capacity is back, in Unix time. For a calendar or fixed window, its end.
    pub resets_at_ns: u64,
    /// 1 if a shared limiter gave these figures without Redis; else 0.
    pub degraded: u64,
}

// SAFETY: integers of one size.
unsafe impl Growable for floodweir_usage {}

impl From<Usage> for floodweir_usage {
    fn from(Usage { used, granted, remaining, resets_at, degraded, .. }: Usage) -> Self {
        Self { used, granted, remaining, resets_at_ns: nanos(resets_at), degraded: degraded.into() }
    }
}

/// floodweir_limiter_check for a key with its own billing date, which replaces a calendar limit's
/// `from` and `in`. If the date has changed, the key keeps its count until its next boundary.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_check_anchored(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
    cost: u64,
    anchor: Option<&floodweir_anchor>,
    decision: Option<&mut MaybeUninit<floodweir_decision>>,
) -> floodweir_result {
    fence(|| {
        let (limiter, out) = (&required(limiter, "limiter")?.0, required(decision, "decision")?);
        // SAFETY: the header's contract for pointers.
        let key = unsafe { bytes(key, key_len, "key") }?;
        out.write(match read_anchor(anchor)? {
            Some(anchor) => limiter.check_anchored(key, cost, anchor).into(),
            None => limiter.check_cost(key, cost).into(),
        });
        Ok(())
    })
}

/// What a key has used. It charges nothing. `size` is `sizeof(floodweir_usage)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_usage(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
    anchor: Option<&floodweir_anchor>,
    usage: *mut floodweir_usage,
    size: usize,
) -> floodweir_result {
    fence(|| {
        let limiter = &required(limiter, "limiter")?.0;
        // SAFETY: the header's contract for pointers.
        unsafe {
            let now = limiter.usage(bytes(key, key_len, "key")?, read_anchor(anchor)?);
            write_growable(now.into(), usage, size, "usage")
        }
    })
}

/// Adds `amount` to a key's current calendar or fixed window, even past the capacity. It lapses
/// with the window. Under any other limit it is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_grant(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
    amount: u64,
    anchor: Option<&floodweir_anchor>,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let key = unsafe { bytes(key, key_len, "key") }?;
        Ok(required(limiter, "limiter")?.0.grant(key, amount, read_anchor(anchor)?)?)
    })
}

/// A length that was negative would otherwise be the longest pause.
pub(crate) fn pause_length(ns: u64) -> Fallible<Duration> {
    not_negative(ns, "length_ns").map(Duration::from_nanos)
}

/// Holds a key's calls, waiting ones included, for up to 366 days. Pauses overlap, and do not add up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_pause(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
    length_ns: u64,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let key = unsafe { bytes(key, key_len, "key") }?;
        required(limiter, "limiter")?.0.pause(key, pause_length(length_ns)?);
        Ok(())
    })
}

/// What is left of a key's pause; 0 if it has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_paused_for(
    limiter: Option<&floodweir_limiter>,
    key: *const c_void,
    key_len: usize,
    left_ns: Option<&mut MaybeUninit<u64>>,
) -> floodweir_result {
    // SAFETY: the header's contract for pointers.
    unsafe {
        decide(limiter, (key, key_len), (left_ns, "left_ns"), |limiter, key| {
            limiter.paused_for(key).map_or(0, nanos)
        })
    }
}

/// Writes every key's count, debt, grant and pause to a file, while calls go on. The file is
/// replaced in one step, and only its owner can read it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_save(
    limiter: Option<&floodweir_limiter>,
    path: *const c_char,
) -> floodweir_result {
    // SAFETY: the header's contract for pointers.
    fence(|| Ok(required(limiter, "limiter")?.0.save(unsafe { file_path(path) }?)?))
}

/// As floodweir_limiter_new, with the keys that floodweir_limiter_save wrote, or with none if there
/// is no file. Time has passed for them since. A damaged file is an error, and is left as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_load(
    limit: *const c_char,
    options: *const floodweir_options,
    path: *const c_char,
    limiter: Option<&mut MaybeUninit<*mut floodweir_limiter>>,
) -> floodweir_result {
    fence(|| {
        let out = required(limiter, "limiter")?;
        // SAFETY: the header's contract for pointers.
        let (builder, path) = unsafe { (limiter_builder(limit, options)?, file_path(path)?) };
        out.write(floodweir_limiter::into_raw(builder.load(path)?));
        Ok(())
    })
}
