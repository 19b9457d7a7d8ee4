//! The quotas and permits of `Limiter` and `SharedLimiter`. An anchor is its bits, or 0 for none.

use std::time::Duration;

use floodweir::{Anchor, Limiter, Usage};
use floodweir_redis::SharedLimiter;
use serde_json::json;

use crate::boundary::{Bytes, Class, Handle, Jvm};
use crate::callback::Consumer;
use crate::fleet::{self, answer};
use crate::frame::Frame;
use crate::limiter::{leave, receipt};
use crate::reply::{self, Reply, put};

impl Reply for Usage {
    fn write(&self, out: &mut Vec<u8>) {
        let fields = json!({
            "limit": self.limit.to_string(),
            "used": self.used,
            "granted": self.granted,
            "remaining": self.remaining,
            "resets_at": self.resets_at.as_secs_f64(),
            "degraded": self.degraded,
        });
        put!(out, fields);
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_checkAnchored(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    mut frame: Frame,
    cost: u64,
    anchor: u64,
) {
    jvm.run(|| {
        let anchor = Anchor::from_bits(anchor).expect("Java has only valid anchors");
        let decision = limiter.check_anchored(frame.read().bytes(), cost, anchor);
        leave(&mut frame, &decision);
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_usage(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
    anchor: u64,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &limiter.usage(frame.read().bytes(), Anchor::from_bits(anchor))))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_grant(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
    amount: u64,
    anchor: u64,
) {
    jvm.fence(|| Ok(limiter.grant(frame.read().bytes(), amount, Anchor::from_bits(anchor))?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_pause(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
    ns: u64,
) {
    jvm.run(|| limiter.pause(frame.read().bytes(), Duration::from_nanos(ns)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_pausedFor(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &limiter.paused_for(frame.read().bytes())))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_save(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
) -> Bytes {
    jvm.fence(|| {
        reply::send(jvm, &limiter.save(frame.read().text()).map_err(|error| error.to_string()))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_release(
    jvm: Jvm,
    _: Class,
    limiter: Handle<Limiter>,
    frame: Frame,
) {
    jvm.run(|| limiter.release(receipt(&frame)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedCheckAnchored(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        let (key, cost) = (input.bytes(), input.number());
        let anchor = Anchor::from_bits(input.number()).expect("Java has only valid anchors");
        answer(jvm, limiter.check_anchored(key, cost, anchor), later)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedUsage(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        answer(jvm, limiter.usage(input.bytes(), Anchor::from_bits(input.number())), later)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedGrant(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        let (key, [amount, anchor]) = (input.bytes(), input.numbers());
        answer(jvm, limiter.grant(key, amount, Anchor::from_bits(anchor))?, later)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedPause(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        answer(jvm, limiter.pause(input.bytes(), Duration::from_nanos(input.number())), later)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedRelease(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
) {
    jvm.run(|| limiter.release(fleet::receipt(&frame)))
}
