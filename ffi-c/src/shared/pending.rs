//! Shared calls that do not block.

use std::ffi::c_void;
use std::mem::{self, MaybeUninit};
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use floodweir::Algorithm;
use floodweir_redis::{Charge, Fleet, Pending, SharedLimiter, Verdict};
use smallvec::SmallVec;

use crate::pointer::{array, bytes, invalid, output_array, required};
use crate::queue::{Watch, floodweir_queue};
use crate::result::{fence, release};
use crate::{floodweir_answer, floodweir_fleet, floodweir_result, floodweir_shared};

/// One part of an all-or-nothing shared check; its fields are those of floodweir_charge.
#[repr(C)]
pub struct floodweir_shared_charge {
    /// A limiter of the fleet that is asked.
    pub limiter: *const floodweir_shared,
    /// The key's bytes.
    pub key: *const c_void,
    /// Their number.
    pub key_len: usize,
    /// What to charge.
    pub cost: u64,
    /// How far ahead a bucket may make a reservation.
    pub max_wait_ns: u64,
}

/// A call on its way to Redis. Only one thread may use it at a time.
pub struct floodweir_pending {
    call: Call,
    count: usize,
    watch: Option<Watch>,
    /// The places and limiters of the charges that take permits.
    with_permits: Vec<(usize, SharedLimiter)>,
}

/// Nobody else has the receipts of answers that were not given out, so their permits would be held for ever.
impl Drop for floodweir_pending {
    fn drop(&mut self) {
        let limiters = mem::take(&mut self.with_permits);
        let unread = match mem::replace(&mut self.call, Call::Taken) {
            Call::Sent(sent) if !limiters.is_empty() => sent,
            Call::Answered(verdict) => Pending::ready(verdict),
            _ => return,
        };
        unread.on_ready(move |verdict| {
            for (place, limiter) in limiters {
                limiter.release(verdict.answers()[place].receipt());
            }
        });
    }
}

enum Call {
    Sent(Pending<Verdict>),
    Answered(Verdict),
    /// The answers hold receipts, so they are given out once.
    Taken,
}

unsafe fn send(
    fleet: Option<&floodweir_fleet>,
    (charges, count): (*const floodweir_shared_charge, usize),
    pending: Option<&mut MaybeUninit<Box<floodweir_pending>>>,
    ask: impl FnOnce(&Fleet, &[Charge]) -> Pending<Verdict>,
) -> floodweir_result {
    fence(|| {
        let (fleet, out) = (required(fleet, "fleet")?, required(pending, "pending")?);
        let (mut all, mut with_permits) = (SmallVec::<[Charge; 4]>::new(), Vec::new());
        // SAFETY: the header's contract for pointers.
        unsafe {
            for charge in array(charges, count, "charges")? {
                let limiter = required(charge.limiter.as_ref(), "charges[].limiter")?;
                let key = bytes(charge.key, charge.key_len, "charges[].key")?;
                let max_wait = Duration::from_nanos(charge.max_wait_ns);
                if limiter.0.limit().algorithm() == Algorithm::Concurrent {
                    with_permits.push((all.len(), limiter.0.clone()));
                }
                all.push(Charge::new(&limiter.0, key, charge.cost).max_wait(max_wait));
            }
        }
        let call = Call::Sent(ask(&fleet.fleet, &all));
        out.write(Box::new(floodweir_pending { call, count, watch: None, with_permits }));
        Ok(())
    })
}

/// Starts to make all `count` charges or none, in one round trip. Never blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_fleet_check_all(
    fleet: Option<&floodweir_fleet>,
    charges: *const floodweir_shared_charge,
    count: usize,
    pending: Option<&mut MaybeUninit<Box<floodweir_pending>>>,
) -> floodweir_result {
    // SAFETY: the header's contract for pointers.
    unsafe { send(fleet, (charges, count), pending, Fleet::check_all) }
}

/// As floodweir_fleet_check_all, but changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_fleet_peek_all(
    fleet: Option<&floodweir_fleet>,
    charges: *const floodweir_shared_charge,
    count: usize,
    pending: Option<&mut MaybeUninit<Box<floodweir_pending>>>,
) -> floodweir_result {
    // SAFETY: the header's contract for pointers.
    unsafe { send(fleet, (charges, count), pending, Fleet::peek_all) }
}

/// The number of charges in the call.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_pending_count(
    pending: Option<&mut floodweir_pending>,
    count: Option<&mut MaybeUninit<usize>>,
) -> floodweir_result {
    fence(|| {
        required(count, "count")?.write(required(pending, "pending")?.count);
        Ok(())
    })
}

/// Whether floodweir_pending_wait would return at once, as it does for a known denial.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_pending_is_ready(
    pending: Option<&mut floodweir_pending>,
    ready: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        required(ready, "ready")?.write(match &required(pending, "pending")?.call {
            Call::Sent(call) => call.is_ready(),
            _ => true,
        });
        Ok(())
    })
}

/// Puts `context` on the queue, once, when the call is ready: at the latest when the fleet's
/// timeout ends. It replaces an earlier watch.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_pending_watch(
    pending: Option<&mut floodweir_pending>,
    queue: Option<&floodweir_queue>,
    context: *mut c_void,
) -> floodweir_result {
    fence(|| {
        let floodweir_pending { call, watch, .. } = required(pending, "pending")?;
        *watch = Some(Watch::new(queue, context, |task| {
            if let Call::Sent(sent) = call
                && let Poll::Ready(verdict) = Pin::new(sent).poll(task)
            {
                *call = Call::Answered(verdict);
            }
            !matches!(call, Call::Sent(_))
        })?);
        Ok(())
    })
}

/// Blocks until the call is ready, and writes an answer for each of its `count` charges, once.
/// `refused_by` is `count` if all passed, else the index of the refusal with the longest wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_pending_wait(
    pending: Option<&mut floodweir_pending>,
    answers: *mut floodweir_answer,
    count: usize,
    refused_by: Option<&mut MaybeUninit<usize>>,
) -> floodweir_result {
    fence(|| {
        let pending = required(pending, "pending")?;
        if count != pending.count {
            return Err(invalid("count", "is not the number of charges"));
        }
        let refused_by = required(refused_by, "refused_by")?;
        // SAFETY: the header's contract for pointers.
        let answers = unsafe { output_array(answers, count, "answers") }?;
        let verdict = match mem::replace(&mut pending.call, Call::Taken) {
            Call::Sent(sent) => sent.wait(),
            Call::Answered(verdict) => verdict,
            Call::Taken => return Err(invalid("pending", "has given its answers already")),
        };
        refused_by.write(verdict.refused().unwrap_or(count));
        for (slot, &answer) in answers.iter_mut().zip(verdict.answers()) {
            slot.write(answer.into());
        }
        Ok(())
    })
}

/// Frees a call, ready or not. Its charges stay, but the permits of answers that were not read
/// are released.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_pending_free(pending: Option<Box<floodweir_pending>>) {
    release(pending);
}
