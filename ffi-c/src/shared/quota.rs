//! What a shared limiter offers for quotas: billing dates, usage, grants and pauses.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::limiter::ask;
use crate::confirm::confirm;
use crate::pointer::{bytes, required, write_growable};
use crate::quota::{pause_length, read_anchor};
use crate::result::fence;
use crate::{
    floodweir_anchor, floodweir_answer, floodweir_result, floodweir_shared, floodweir_usage,
};

/// As floodweir_limiter_check_anchored. It blocks as floodweir_shared_check does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_shared_check_anchored(
    limiter: Option<&floodweir_shared>,
    key: *const c_void,
    key_len: usize,
    cost: u64,
    anchor: Option<&floodweir_anchor>,
    answer: Option<&mut MaybeUninit<floodweir_answer>>,
) -> floodweir_result {
    let anchor = match read_anchor(anchor) {
        Ok(anchor) => anchor,
        Err(code) => return code,
    };
    // SAFETY: the header's contract for pointers.
    unsafe {
        ask(limiter, (key, key_len), answer, |limiter, key| match anchor {
            Some(anchor) => limiter.check_anchored(key, cost, anchor),
            None => limiter.check_cost(key, cost),
        })
    }
}

/// As floodweir_limiter_usage. It blocks as floodweir_shared_check does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_shared_usage(
    limiter: Option<&floodweir_shared>,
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
            let now = limiter.usage(bytes(key, key_len, "key")?, read_anchor(anchor)?).wait();
            write_growable(now.into(), usage, size, "usage")
        }
    })
}

/// As floodweir_limiter_grant. If `applied` is not NULL, it blocks to say whether Redis confirmed.
/// After false the grant may still have been made, so read the usage before you try again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_shared_grant(
    limiter: Option<&floodweir_shared>,
    key: *const c_void,
    key_len: usize,
    amount: u64,
    anchor: Option<&floodweir_anchor>,
    applied: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let key = unsafe { bytes(key, key_len, "key") }?;
        confirm(required(limiter, "limiter")?.0.grant(key, amount, read_anchor(anchor)?)?, applied);
        Ok(())
    })
}

/// As floodweir_limiter_pause, on every node. If `applied` is not NULL, it blocks to say whether
/// Redis confirmed; if not, the pause may hold on this node alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_shared_pause(
    limiter: Option<&floodweir_shared>,
    key: *const c_void,
    key_len: usize,
    length_ns: u64,
    applied: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let key = unsafe { bytes(key, key_len, "key") }?;
        confirm(required(limiter, "limiter")?.0.pause(key, pause_length(length_ns)?), applied);
        Ok(())
    })
}
