//! Many keys of one `Limiter` in one call. The frame has room for the answers, and then the calls.

use floodweir::{Decision, Limiter};
use smallvec::SmallVec;

use crate::boundary::{Class, Handle, Jvm};
use crate::frame::{Frame, Reader};
use crate::limiter::{DECISION_WORDS, permit_needs_guard, write};

/// Reads what `ManyKeys.java` wrote: each key, with its cost if there are any.
#[inline(always)]
fn decide(
    limiter: &Limiter,
    mut input: Reader,
    count: usize,
    keeps_receipts: bool,
    answer: impl FnMut(usize, Decision),
) -> bool {
    let has_costs = input.flag();
    let mut read = SmallVec::<[(&[u8], u64); 64]>::with_capacity(count);
    read.extend((0..count).map(|_| (input.bytes(), if has_costs { input.number() } else { 1 })));
    let calls = read.as_slice();
    limiter.decide_many(count, keeps_receipts, |i| calls[i], answer)
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_checkMany(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    mut frame: Frame,
    count: u32,
) {
    jvm.run(|| {
        let (mut out, input) = frame.split(count as usize * DECISION_WORDS);
        decide(
            &limiter,
            input,
            count as usize,
            true,
            #[inline(always)]
            |i, decision| write(&mut out, i, &decision),
        );
    })
}

/// Leaves a word for each key, which is 1 if it is allowed.
#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_tryAcquireMany(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    mut frame: Frame,
    count: u32,
) {
    jvm.fence(|| {
        let (mut out, input) = frame.split(count as usize);
        let answer = |i, decision: Decision| out.write(i, [decision.is_allowed().into()]);
        decide(&limiter, input, count as usize, false, answer)
            .then_some(())
            .ok_or_else(permit_needs_guard)
    })
}
