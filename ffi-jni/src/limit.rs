//! `Limit`, `Anchor` and `ManualClock`.

use std::time::Duration;

use floodweir::{Algorithm, Anchor, Clock, Limit, ManualClock};

use crate::boundary::{Bytes, Class, Failure, Handle, Jvm, Owned};
use crate::frame::Frame;
use crate::reply::{self, Reply, put};
use crate::unload::{export_tracked, free_tracked};

/// In the order of `Algorithm.java`.
const ALGORITHMS: [Algorithm; 7] = [
    Algorithm::Gcra,
    Algorithm::LeakyBucket,
    Algorithm::FixedWindow,
    Algorithm::SlidingCounter,
    Algorithm::SlidingLog,
    Algorithm::Calendar,
    Algorithm::Concurrent,
];

/// Java holds a limit as its spelling, which is the frame's only argument.
pub fn read(frame: &Frame) -> Result<Limit, floodweir::Error> {
    frame.read().text().parse()
}

pub fn send(jvm: Jvm, limit: Limit) -> Result<Bytes, Failure> {
    let algorithm = ALGORITHMS.iter().take_while(|&&each| each != limit.algorithm()).count();
    let mut out = Vec::new();
    put!(&mut out, limit, algorithm as u64, limit.amount(), limit.period(), limit.capacity());
    put!(&mut out, limit.anchor());
    jvm.bytes(&out)
}

impl Reply for Anchor {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, self.to_bits(), self.to_string());
    }
}

/// No handle means the system clock.
pub fn clock(handle: &Handle<ManualClock>) -> Clock {
    handle.get().cloned().map(Clock::from).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_limitParse(jvm: Jvm, _: Class, frame: Frame) -> Bytes {
    jvm.fence(|| send(jvm, read(&frame)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_limitNew(
    jvm: Jvm,
    _: Class,
    algorithm: u32,
    amount: u64,
    period_ns: u64,
) -> Bytes {
    let period = Duration::from_nanos(period_ns);
    jvm.fence(|| send(jvm, Limit::new(ALGORITHMS[algorithm as usize], amount, period)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_limitWithBurst(
    jvm: Jvm,
    _: Class,
    frame: Frame,
    burst: u64,
) -> Bytes {
    jvm.fence(|| send(jvm, read(&frame)?.with_burst(burst)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_limitWithQueue(
    jvm: Jvm,
    _: Class,
    frame: Frame,
    queue: u64,
) -> Bytes {
    jvm.fence(|| send(jvm, read(&frame)?.with_queue(queue)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_clockNew(jvm: Jvm, _: Class, ns: u64) -> u64 {
    jvm.run(|| export_tracked(ManualClock::new(Duration::from_nanos(ns))))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_clockSet(
    jvm: Jvm,
    _: Class,
    clock: Handle<ManualClock>,
    ns: u64,
) {
    jvm.run(|| clock.set(Duration::from_nanos(ns)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_clockAdvance(
    jvm: Jvm,
    _: Class,
    clock: Handle<ManualClock>,
    ns: u64,
) {
    jvm.run(|| clock.advance(Duration::from_nanos(ns)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_clockNow(
    jvm: Jvm,
    _: Class,
    clock: Handle<ManualClock>,
) -> u64 {
    jvm.run(|| reply::nanos(clock.now()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_clockFree(
    jvm: Jvm,
    _: Class,
    clock: Owned<ManualClock>,
) {
    jvm.run(|| free_tracked(clock))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_anchorParse(jvm: Jvm, _: Class, frame: Frame) -> Bytes {
    jvm.fence(|| reply::send(jvm, &frame.read().text().parse::<Anchor>()?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_limitWithAnchor(
    jvm: Jvm,
    _: Class,
    frame: Frame,
    anchor: u64,
) -> Bytes {
    jvm.fence(|| {
        send(
            jvm,
            read(&frame)?
                .with_anchor(Anchor::from_bits(anchor).expect("Java has only valid anchors"))?,
        )
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_clockSetWall(
    jvm: Jvm,
    _: Class,
    clock: Handle<ManualClock>,
    ns: u64,
) {
    jvm.run(|| clock.set_wall(Duration::from_nanos(ns)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_clockWall(
    jvm: Jvm,
    _: Class,
    clock: Handle<ManualClock>,
) -> u64 {
    jvm.run(|| self::clock(&clock).wall_ns(reply::nanos(clock.now())))
}
