//! Many keys in one call, each decided by itself.

use std::mem::MaybeUninit;
use std::slice;

use floodweir::{Decision, Limiter};

use crate::pointer::{array, invalid, not_negative, output_array, required};
use crate::result::{Fallible, fence};
use crate::{floodweir_decision, floodweir_limiter, floodweir_result, floodweir_str};

/// The caller's keys and costs, all checked before any is charged.
struct Calls<'a> {
    keys: &'a [floodweir_str],
    /// Empty if each costs 1.
    costs: &'a [u64],
}

impl Calls<'_> {
    #[inline(always)]
    unsafe fn new(keys: *const floodweir_str, costs: *const u64, count: usize) -> Fallible<Self> {
        let cost_count = if costs.is_null() { 0 } else { count };
        // SAFETY: the header's contract for pointers.
        let (keys, costs) =
            unsafe { (array(keys, count, "keys")?, array(costs, cost_count, "costs")?) };
        // SAFETY: as above.
        let read = |key: &floodweir_str, name: &str| unsafe { key.read(name) }.map(drop);
        if let Some(i) = keys.iter().position(|key| read(key, "keys").is_err()) {
            read(&keys[i], &format!("keys[{i}]"))?;
        }
        if let Some(i) = costs.iter().position(|&cost| not_negative(cost, "costs").is_err()) {
            not_negative(costs[i], &format!("costs[{i}]"))?;
        }
        Ok(Self { keys, costs })
    }

    #[inline(always)]
    fn decide(
        &self,
        limiter: &Limiter,
        keeps_receipts: bool,
        answer: impl FnMut(usize, Decision),
    ) -> bool {
        let call = |i: usize| {
            let key: &[u8] = match self.keys[i] {
                floodweir_str { len: 0, .. } => &[],
                // SAFETY: `new` has read this key.
                floodweir_str { data, len } => unsafe { slice::from_raw_parts(data.cast(), len) },
            };
            (key, self.costs.get(i).copied().unwrap_or(1))
        };
        limiter.decide_many(self.keys.len(), keeps_receipts, call, answer)
    }
}

/// Decides `count` calls, in order and each by itself, and writes a decision for each. The results
/// are those of floodweir_limiter_check, also where a key repeats, in less time.
/// `costs` has `count` items, or is NULL for a cost of 1 each. A bad key or cost charges nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_check_many(
    limiter: Option<&floodweir_limiter>,
    keys: *const floodweir_str,
    costs: *const u64,
    count: usize,
    decisions: *mut floodweir_decision,
) -> floodweir_result {
    fence(|| {
        let limiter = &required(limiter, "limiter")?.0;
        // SAFETY: the header's contract for pointers.
        let (calls, out) = unsafe {
            (Calls::new(keys, costs, count)?, output_array(decisions, count, "decisions")?)
        };
        calls.decide(
            limiter,
            true,
            #[inline(always)]
            |i, decision| _ = out[i].write(decision.into()),
        );
        Ok(())
    })
}

/// floodweir_limiter_check_many for callers that need only yes or no, which is quicker to work out.
/// As with floodweir_limiter_try_acquire, a call that would take permits of `concurrent` is an
/// error. No permit is then held, and all of `allowed` is set to false.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_try_acquire_many(
    limiter: Option<&floodweir_limiter>,
    keys: *const floodweir_str,
    costs: *const u64,
    count: usize,
    allowed: *mut bool,
) -> floodweir_result {
    fence(|| {
        let limiter = &required(limiter, "limiter")?.0;
        // SAFETY: the header's contract for pointers.
        let (calls, out) =
            unsafe { (Calls::new(keys, costs, count)?, output_array(allowed, count, "allowed")?) };
        if !calls.decide(limiter, false, |i, decision| _ = out[i].write(decision.is_allowed())) {
            out.fill(MaybeUninit::new(false));
            return Err(invalid(
                "limiter",
                "is `concurrent`, whose permits need receipts: use check_many and release",
            ));
        }
        Ok(())
    })
}
