//! The steps of `Wait.java`. A wait is boxed for Java only if its first step is not its last.

use floodweir::backend::Pending;
use floodweir::{Limiter, Wait, WaitStep};
use smallvec::SmallVec;
use std::time::Duration;

use crate::boundary::{Class, Handle, Jvm, Owned, export};
use crate::callback::{Callback, Consumer};
use crate::frame::Frame;
use crate::limiter::leave;

/// In place of the nanoseconds to sleep: wait to be woken.
const QUEUE: u64 = u64::MAX;

struct Waiting {
    wait: Wait<&'static Limiter, SmallVec<[u8; 64]>>,
    woken: Option<Pending<()>>,
}

impl Waiting {
    /// Leaves the decision in the frame and returns true, or leaves how long to sleep.
    #[inline]
    fn step(&mut self, frame: &mut Frame) -> bool {
        let nanos = match self.wait.step() {
            WaitStep::Done(decision) => {
                leave(frame, &decision);
                return true;
            }
            WaitStep::Sleep(time) => time.as_nanos().min(i64::MAX as u128) as u64,
            WaitStep::Queue(woken) => {
                self.woken = Some(woken);
                QUEUE
            }
        };
        frame.write(0, [nanos]);
        false
    }
}

/// Returns the wait, or 0 if it is over.
#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_waitBegin(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    mut frame: Frame,
    cost: u64,
    max_wait_ns: u64,
) -> u64 {
    jvm.run(|| {
        // SAFETY: `Limiter.java` frees every wait before it frees their limiter.
        let limiter = unsafe { limiter.keep() };
        let key = SmallVec::from_slice(frame.read().bytes());
        let wait = Wait::new(limiter, key, cost, Duration::from_nanos(max_wait_ns));
        let mut waiting = Waiting { wait, woken: None };
        if waiting.step(&mut frame) { 0 } else { export(waiting) }
    })
}

/// Returns whether the wait is over.
#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_waitStep(
    jvm: Jvm,
    _: Class,
    mut waiting: Owned<Waiting>,
    mut frame: Frame,
) -> bool {
    jvm.run(|| waiting.get_mut().step(&mut frame))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_waitOnWoken(
    jvm: Jvm,
    _: Class,
    mut waiting: Owned<Waiting>,
    later: Consumer,
) {
    jvm.fence(|| {
        let later = Callback::new(jvm, later)?;
        waiting
            .get_mut()
            .woken
            .take()
            .expect("the last step queued")
            .on_ready(move |()| later.call(&()));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_waitFree(jvm: Jvm, _: Class, waiting: Owned<Waiting>) {
    jvm.run(|| drop(waiting.take()))
}
