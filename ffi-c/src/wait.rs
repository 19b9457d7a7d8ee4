//! A limiter's wait, for event loops. The engine takes each step, and this keeps what it asked for.

use std::ffi::c_void;
use std::mem::{self, MaybeUninit};
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use floodweir::{Limiter, Wait, WaitStep};

use crate::clock::nanos;
use crate::floodweir_state::*;
use crate::pointer::{bytes, invalid, required};
use crate::queue::{Watch, floodweir_queue};
use crate::result::{Fallible, fence, release};
use crate::{floodweir_decision, floodweir_limiter, floodweir_progress, floodweir_result};

/// A call that waits for its reservation or for permits. Only one thread may use it at a time.
pub struct floodweir_wait {
    watch: Option<Watch>,
    /// `None` once the decision, with its receipt, has been given out.
    step: Option<WaitStep>,
    wait: Wait<KeptLimiter, Box<[u8]>>,
    limiter: KeptLimiter,
}

#[derive(Clone)]
struct KeptLimiter(Arc<floodweir_limiter>);

impl Deref for KeptLimiter {
    type Target = Limiter;

    fn deref(&self) -> &Limiter {
        &self.0.0
    }
}

impl floodweir_wait {
    /// What it needs now, once it has gone on from any wake-up.
    fn current(&mut self) -> Fallible<&mut WaitStep> {
        let step = self
            .step
            .as_mut()
            .ok_or_else(|| invalid("wait", "has given its decision, and can only be freed"))?;
        while matches!(step, WaitStep::Queue(woken) if woken.is_ready()) {
            *step = self.wait.step();
        }
        Ok(step)
    }
}

impl Drop for floodweir_wait {
    fn drop(&mut self) {
        if let Some(WaitStep::Done(unread)) = self.step {
            match unread.receipt() {
                receipt if receipt.is_permit() => self.limiter.release(receipt),
                receipt => self.limiter.cancel(receipt),
            }
        }
    }
}

/// floodweir_limiter_wait for event loops: it never blocks. Drive the wait as a ticket, with
/// floodweir_wait_poll, and then take its decision.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_limiter_begin_wait(
    limiter: *const floodweir_limiter,
    key: *const c_void,
    key_len: usize,
    cost: u64,
    max_wait_ns: u64,
    wait: Option<&mut MaybeUninit<Box<floodweir_wait>>>,
) -> floodweir_result {
    fence(|| {
        required((!limiter.is_null()).then_some(()), "limiter")?;
        // SAFETY: the header's contract for pointers.
        let (key, out) = (unsafe { bytes(key, key_len, "key") }?, required(wait, "wait")?);
        // SAFETY: it came from `floodweir_limiter::into_raw`, and the caller's count stays the caller's.
        let handle = mem::ManuallyDrop::new(unsafe { Arc::from_raw(limiter) });
        let limiter = KeptLimiter(Arc::clone(&handle));
        let mut wait =
            Wait::new(limiter.clone(), key.into(), cost, Duration::from_nanos(max_wait_ns));
        out.write(Box::new(floodweir_wait { watch: None, step: Some(wait.step()), wait, limiter }));
        Ok(())
    })
}

/// As floodweir_ticket_poll. With FLOODWEIR_DONE, call floodweir_wait_decision.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_wait_poll(
    wait: Option<&mut floodweir_wait>,
    progress: Option<&mut MaybeUninit<floodweir_progress>>,
) -> floodweir_result {
    fence(|| {
        let (state, sleep_ns) = match required(wait, "wait")?.current()? {
            WaitStep::Done(_) => (FLOODWEIR_DONE, 0),
            WaitStep::Queue(_) => (FLOODWEIR_PENDING, 0),
            WaitStep::Sleep(time) => (FLOODWEIR_SLEEP, nanos(*time)),
        };
        required(progress, "progress")?.write(floodweir_progress { state, sleep_ns });
        Ok(())
    })
}

/// As floodweir_ticket_watch.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_wait_watch(
    wait: Option<&mut floodweir_wait>,
    queue: Option<&floodweir_queue>,
    context: *mut c_void,
) -> floodweir_result {
    fence(|| {
        let wait = required(wait, "wait")?;
        let step = wait.current()?;
        let watch = Watch::new(queue, context, |task| {
            let WaitStep::Queue(woken) = step else { return true };
            let is_woken = Pin::new(&mut *woken).poll(task).is_ready();
            if is_woken {
                *woken = floodweir::backend::Pending::ready(());
            }
            is_woken
        })?;
        wait.watch = Some(watch);
        Ok(())
    })
}

/// Says that the sleep which floodweir_wait_poll asked for is over.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_wait_resume(wait: Option<&mut floodweir_wait>) -> floodweir_result {
    fence(|| {
        let wait = required(wait, "wait")?;
        if matches!(wait.step, Some(WaitStep::Sleep(_))) {
            wait.step = Some(wait.wait.step());
        }
        wait.current().map(drop)
    })
}

/// Gives the decision of a wait that is done, once. Its delay has been served, and any permits are
/// now yours to release.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_wait_decision(
    wait: Option<&mut floodweir_wait>,
    decision: Option<&mut MaybeUninit<floodweir_decision>>,
) -> floodweir_result {
    fence(|| {
        let (wait, out) = (required(wait, "wait")?, required(decision, "decision")?);
        let WaitStep::Done(decision) = *wait.current()? else {
            return Err(invalid("wait", "is not done: poll it until it is"));
        };
        (wait.step, wait.watch) = (None, None);
        out.write(decision.into());
        Ok(())
    })
}

/// Frees a wait. Unless its decision was taken, it gives back its place, its reservation or its
/// permits.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_wait_free(wait: Option<Box<floodweir_wait>>) {
    release(wait);
}
