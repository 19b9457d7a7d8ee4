//! `Limiter`.

use std::time::Duration;

use floodweir::{
    Charge, Decision, Error, KeyCount, Limiter, ManualClock, MemoryBudget, OnFull, Outcome, Receipt,
};
use serde_json::{Value, json};
use smallvec::SmallVec;

use crate::boundary::{Bytes, Class, Failure, Handle, Jvm, Owned, optional};
use crate::frame::{Frame, Writer};
use crate::limit;
use crate::reply;
use crate::unload::{export_tracked, free_tracked};

pub const DECISION_WORDS: usize = 10;

/// What `Decision.java` holds.
#[inline]
pub fn figures(decision: &Decision) -> [u64; 5] {
    let outcome = match decision.outcome() {
        Outcome::Allowed => 0,
        Outcome::Denied => 1,
        Outcome::TooCostly => 2,
    };
    [
        outcome,
        decision.remaining(),
        decision.retry_after_ns(),
        decision.reset_after_ns(),
        decision.delay_ns(),
    ]
}

#[inline]
pub fn write(out: &mut Writer, index: usize, decision: &Decision) {
    out.write(index * DECISION_WORDS, figures(decision));
    out.write(index * DECISION_WORDS + 5, decision.receipt().to_words());
}

#[inline]
pub fn leave(frame: &mut Frame, decision: &Decision) {
    write(&mut frame.split(DECISION_WORDS).0, 0, decision);
}

#[cold]
pub fn permit_needs_guard() -> Failure {
    Failure::Argument("tryAcquire cannot release a concurrent limit's permit; use tryPermit, or checkMany and hold".into())
}

pub fn receipt(frame: &Frame) -> Receipt {
    Receipt::from_words(frame.read().numbers())
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_limiterNew(
    jvm: Jvm,
    _: Class,
    frame: Frame,
    max_keys: u64,
    max_memory: u64,
    refuse: bool,
    clock: Handle<ManualClock>,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        let mut builder = Limiter::builder(input.text().parse()?)
            .clock(limit::clock(&clock))
            .on_full(if refuse { OnFull::Refuse } else { OnFull::Evict });
        if let Some(keys) = optional(max_keys) {
            builder = builder.max_keys(keys);
        }
        if let Some(bytes) = optional(max_memory) {
            builder = builder.memory_budget(MemoryBudget::new(bytes.try_into()?));
        }
        let made = match if input.flag() { builder.load(input.text()) } else { builder.build() } {
            Ok(limiter) => Ok(export_tracked(limiter)),
            Err(Error::StateFile(message) | Error::DamagedState(message)) => Err(message),
            Err(error) => return Err(error.into()),
        };
        reply::send(jvm, &made)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_limiterFree(
    jvm: Jvm,
    _: Class,
    limiter: Owned<Limiter>,
) {
    jvm.run(|| free_tracked(limiter))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_tryAcquire(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
    cost: u64,
) -> bool {
    jvm.fence(|| {
        let decision = limiter.check_cost(frame.read().bytes(), cost);
        if decision.is_allowed() && decision.receipt().is_permit() {
            limiter.release(decision.receipt());
            return Err(permit_needs_guard());
        }
        Ok(decision.is_allowed())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_check(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    mut frame: Frame,
    cost: u64,
) {
    jvm.run(|| {
        let decision = limiter.check_cost(frame.read().bytes(), cost);
        leave(&mut frame, &decision);
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_peek(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    mut frame: Frame,
    cost: u64,
) {
    jvm.run(|| {
        let decision = limiter.peek(frame.read().bytes(), cost);
        leave(&mut frame, &decision);
    })
}

/// Returns the index of the charge that refused, or -1.
#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_checkAll(
    jvm: Jvm,
    _: Class,
    mut frame: Frame,
    count: u32,
    peek: bool,
) -> i32 {
    jvm.run(|| {
        let (mut out, mut input) = frame.split(count as usize * DECISION_WORDS);
        let mut charges = SmallVec::<[Charge; 4]>::new();
        for _ in 0..count {
            // SAFETY: `Charge.java` holds every one of these limiters open until the call returns.
            let limiter = unsafe { &*(input.number() as *const Limiter) };
            let charge = Charge::new(limiter, input.bytes(), input.number());
            charges.push(charge.max_wait(Duration::from_nanos(input.number())));
        }
        let decide = if peek { floodweir::peek_all } else { floodweir::check_all };
        let refuser = decide(&mut charges);
        for (index, charge) in charges.iter().enumerate() {
            write(&mut out, index, &charge.decision());
        }
        refuser.map_or(-1, |index| index as i32)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_cancel(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
) {
    jvm.run(|| limiter.cancel(receipt(&frame)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_refund(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
) {
    jvm.run(|| limiter.refund(receipt(&frame)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_settle(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
    actual_cost: u64,
) {
    jvm.run(|| limiter.settle(receipt(&frame), actual_cost))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_reset(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
) {
    jvm.run(|| limiter.reset(frame.read().bytes()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_setState(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
    remaining: u64,
    reset_after_ns: u64,
) {
    let reset_after = Duration::from_nanos(reset_after_ns);
    jvm.run(|| limiter.set_state(frame.read().bytes(), remaining, reset_after))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_limit(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
) -> Bytes {
    jvm.fence(|| limit::send(jvm, limiter.limit()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_setLimit(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
) {
    jvm.fence(|| {
        limiter.set_limit(limit::read(&frame)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_scale(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
) -> f64 {
    jvm.run(|| limiter.scale())
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_setScale(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    scale: f64,
) {
    jvm.fence(|| Ok(limiter.set_scale(scale)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_stats(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
) -> Bytes {
    jvm.fence(|| {
        let stats = limiter.stats();
        let fields = json!({
            "allowed": stats.allowed,
            "denied": stats.denied,
            "keys": stats.keys,
            "bytes": stats.bytes,
            "evicted": stats.evicted,
        });
        reply::send(jvm, &fields)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_mostDenied(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
) -> Bytes {
    let fields = |top: KeyCount| {
        let key = String::from_utf8_lossy(&top.key);
        json!({"key": key, "count": top.count, "last_seen": top.last_seen.as_secs_f64()})
    };
    jvm.fence(|| reply::send(jvm, &Value::from_iter(limiter.most_denied().into_iter().map(fields))))
}
