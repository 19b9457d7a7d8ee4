//! Several limits and keys in one call.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::time::Duration;

use floodweir::Charge;
use smallvec::SmallVec;

use crate::pointer::{array, bytes, output_array, required};
use crate::result::fence;
use crate::{floodweir_decision, floodweir_limiter, floodweir_result};

/// One part of an all-or-nothing check.
#[repr(C)]
pub struct floodweir_charge {
    /// The limiter to charge. The same limiter and key twice adds up.
    pub limiter: *const floodweir_limiter,
    /// The key's bytes.
    pub key: *const c_void,
    /// Their number.
    pub key_len: usize,
    /// What to charge.
    pub cost: u64,
    /// How far ahead a bucket may make a reservation, which shows in `delay_ns`. Usually 0.
    pub max_wait_ns: u64,
}

unsafe fn decide_all(
    (charges, count): (*const floodweir_charge, usize),
    decisions: *mut floodweir_decision,
    refused_by: Option<&mut MaybeUninit<usize>>,
    ask: impl FnOnce(&mut [Charge]) -> Option<usize>,
) -> floodweir_result {
    fence(|| {
        let refused_by = required(refused_by, "refused_by")?;
        // SAFETY: the header's contract for pointers.
        let decisions = unsafe { output_array(decisions, count, "decisions") }?;
        let mut all = SmallVec::<[Charge; 8]>::new();
        // SAFETY: as above.
        for charge in unsafe { array(charges, count, "charges") }? {
            // SAFETY: as above.
            let limiter = required(unsafe { charge.limiter.as_ref() }, "charges[].limiter")?;
            // SAFETY: as above.
            let key = unsafe { bytes(charge.key, charge.key_len, "charges[].key") }?;
            let max_wait = Duration::from_nanos(charge.max_wait_ns);
            all.push(Charge::new(&limiter.0, key, charge.cost).max_wait(max_wait));
        }
        refused_by.write(ask(&mut all).unwrap_or(count));
        for (decision, charge) in decisions.iter_mut().zip(&all) {
            decision.write(charge.decision().into());
        }
        Ok(())
    })
}

/// Makes all `count` charges or none, atomically, and writes `count` decisions. `refused_by` is
/// `count` if all passed, else the index of the refusal with the longest wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_check_all(
    charges: *const floodweir_charge,
    count: usize,
    decisions: *mut floodweir_decision,
    refused_by: Option<&mut MaybeUninit<usize>>,
) -> floodweir_result {
    let ask = floodweir::check_all;
    // SAFETY: the header's contract for pointers.
    unsafe { decide_all((charges, count), decisions, refused_by, ask) }
}

/// As floodweir_check_all, but changes and counts nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_peek_all(
    charges: *const floodweir_charge,
    count: usize,
    decisions: *mut floodweir_decision,
    refused_by: Option<&mut MaybeUninit<usize>>,
) -> floodweir_result {
    let ask = floodweir::peek_all;
    // SAFETY: the header's contract for pointers.
    unsafe { decide_all((charges, count), decisions, refused_by, ask) }
}
