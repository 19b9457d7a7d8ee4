//! What a limiter says about itself.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use crate::clock::nanos;
use crate::pointer::{Growable, output_array, required, write_growable};
use crate::result::fence;
use crate::text::owned_string;
use crate::{floodweir_limiter, floodweir_result, floodweir_str};

/// The most keys that floodweir_limiter_most_denied reports.
pub const FLOODWEIR_MAX_DENIED_KEYS: usize = 64;
/// The length to which a reported key is cut.
pub const FLOODWEIR_MAX_KEY_NAME: usize = 128;

/// A limiter's counters. Later versions add fields at the end.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct floodweir_stats {
    /// Calls allowed.
    pub allowed: u64,
    /// Calls not allowed.
    pub denied: u64,
    /// Keys held.
    pub keys: u64,
    /// Memory held.
    pub bytes: u64,
    /// Keys dropped while their usage still counted.
    pub evicted: u64,
}

// SAFETY: integers of one size.
unsafe impl Growable for floodweir_stats {}

/// A key that is often denied.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct floodweir_key_count {
    /// About how often, from a sample.
    pub count: u64,
    /// How many bytes of `key` are set.
    pub key_len: usize,
    /// The start of the key. It is a client's text, with no NUL after it.
    pub key: [c_char; FLOODWEIR_MAX_KEY_NAME],
}

/// Reads the counters, without scanning the table. `size` is `sizeof(floodweir_stats)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_stats(
    limiter: Option<&floodweir_limiter>,
    stats: *mut floodweir_stats,
    size: usize,
) -> floodweir_result {
    fence(|| {
        let now = required(limiter, "limiter")?.0.stats();
        let now = floodweir_stats {
            allowed: now.allowed,
            denied: now.denied,
            keys: now.keys,
            bytes: now.bytes,
            evicted: now.evicted,
        };
        // SAFETY: the header's contract for pointers.
        unsafe { write_growable(now, stats, size, "stats") }
    })
}

/// Writes the most denied keys, highest first and at most `capacity`, and their `count`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_most_denied(
    limiter: Option<&floodweir_limiter>,
    keys: *mut floodweir_key_count,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> floodweir_result {
    fence(|| {
        let top = required(limiter, "limiter")?.0.most_denied();
        // SAFETY: the header's contract for pointers.
        let keys = unsafe { output_array(keys, capacity, "keys") }?;
        required(count, "count")?.write(top.len().min(capacity));
        for (slot, entry) in keys.iter_mut().zip(top) {
            slot.write(floodweir_key_count {
                count: entry.count,
                key_len: entry.key.len().min(FLOODWEIR_MAX_KEY_NAME),
                key: std::array::from_fn(|i| entry.key.get(i).map_or(0, |&byte| byte as c_char)),
            });
        }
        Ok(())
    })
}

/// A key that is often denied. It and its text are valid only during the callback.
#[repr(C)]
pub struct floodweir_denied_key {
    /// The start of the key. It is a client's text, with no NUL after it.
    pub key: floodweir_str,
    /// About how often in the last 5 to 10 minutes, from a sample.
    pub count: u64,
    /// When it was last seen in the sample, in Unix time.
    pub last_seen_ns: u64,
}

/// Shows the keys of floodweir_limiter_most_denied, and when each was last denied.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_limiter_visit_most_denied(
    limiter: Option<&floodweir_limiter>,
    visit: Option<extern "C" fn(context: *mut c_void, key: &floodweir_denied_key)>,
    context: *mut c_void,
) -> floodweir_result {
    fence(|| {
        let visit = required(visit, "visit")?;
        for entry in required(limiter, "limiter")?.0.most_denied() {
            let key = floodweir_str { data: entry.key.as_ptr().cast(), len: entry.key.len() };
            visit(
                context,
                &floodweir_denied_key {
                    key,
                    count: entry.count,
                    last_seen_ns: nanos(entry.last_seen),
                },
            );
        }
        Ok(())
    })
}

/// The current limit in its usual spelling. Free it with floodweir_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_limiter_limit(
    limiter: Option<&floodweir_limiter>,
    limit: Option<&mut MaybeUninit<*mut c_char>>,
) -> floodweir_result {
    fence(|| {
        required(limit, "limit")?.write(owned_string(required(limiter, "limiter")?.0.limit()));
        Ok(())
    })
}

/// The largest cost that the current limit can pass, as for an X-RateLimit-Limit header.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_limiter_capacity(
    limiter: Option<&floodweir_limiter>,
    capacity: Option<&mut MaybeUninit<u64>>,
) -> floodweir_result {
    fence(|| {
        required(capacity, "capacity")?.write(required(limiter, "limiter")?.0.limit().capacity());
        Ok(())
    })
}

/// The factor last given to floodweir_limiter_set_scale; 1 at first.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_limiter_scale(
    limiter: Option<&floodweir_limiter>,
    scale: Option<&mut MaybeUninit<f64>>,
) -> floodweir_result {
    fence(|| {
        required(scale, "scale")?.write(required(limiter, "limiter")?.0.scale());
        Ok(())
    })
}
