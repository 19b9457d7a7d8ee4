//! `Fleet` and `SharedLimiter`.

use std::ptr;
use std::time::Duration;

use floodweir_redis::{
    Answer, Event, Fleet, OnFailure, Options, Pending, Receipt, SharedLimiter, Source, Stats,
};
use floodweir_rules::Event as RulesEvent;
use serde_json::json;

use crate::boundary::{Bytes, Class, Failure, Handle, Jvm, Owned, optional};
use crate::callback::{Callback, Consumer};
use crate::frame::Frame;
use crate::reply::{self, Reply, put};
use crate::unload::{export_tracked, free_tracked};
use crate::{credentials, limit, limiter};

/// In the order of `OnFailure.java`.
const ON_FAILURE: [OnFailure; 3] = [OnFailure::Local, OnFailure::Open, OnFailure::Closed];

/// Returns the answer if it is there, and else null, and then hands it to `later`.
pub fn answer<T: Reply + Send + 'static>(
    jvm: Jvm,
    pending: Pending<T>,
    later: Consumer,
) -> Result<Bytes, Failure> {
    match pending.try_take() {
        Ok(value) => reply::send(jvm, &value),
        Err(pending) => {
            let later = Callback::new(jvm, later)?;
            pending.on_ready(move |value| later.call(&value));
            Ok(ptr::null_mut())
        }
    }
}

pub fn receipt(frame: &Frame) -> Receipt {
    Receipt::from_words(frame.read().numbers())
}

impl Reply for Answer {
    fn write(&self, out: &mut Vec<u8>) {
        let source = match self.source() {
            Source::Redis => 0,
            Source::Known => 1,
            Source::Local => 2,
            Source::FailedOpen => 3,
            Source::FailedClosed => 4,
        };
        let figures = limiter::figures(&self.decision());
        let origin = [
            source,
            self.is_degraded_refusal().into(),
            self.is_paused().into(),
            self.receipt().is_permit().into(),
        ];
        for word in figures.into_iter().chain(origin).chain(self.receipt().to_words()) {
            put!(out, word);
        }
    }
}

impl Reply for Stats {
    fn write(&self, out: &mut Vec<u8>) {
        let fields = json!({
            "breaker_open": self.breaker_open,
            "outage": self.outage,
            "nodes": self.nodes,
            "in_flight": self.in_flight,
            "calls": self.calls,
            "known_denials": self.known_denials,
            "leased": self.leased,
            "degraded": self.degraded,
            "errors": self.errors,
            "timeouts": self.timeouts,
            "shed": self.shed,
            "outages": self.outages,
            "p50": self.latency_p50.as_secs_f64(),
            "p95": self.latency_p95.as_secs_f64(),
            "p99": self.latency_p99.as_secs_f64(),
        });
        put!(out, fields);
    }
}

/// Java has one type for the events of a fleet and of rules.
impl Reply for Event {
    fn write(&self, out: &mut Vec<u8>) {
        let event = match self.clone() {
            Event::OutageStarted { cause } => RulesEvent::RedisDown { error: cause },
            Event::OutageEnded { lasted } => RulesEvent::RedisUp { after: lasted },
            other => RulesEvent::Warning { message: other.to_string() },
        };
        put!(out, reply::with_line(&event, self));
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_fleetNew(
    jvm: Jvm,
    _: Class,
    frame: Frame,
    events: Consumer,
    provider: Consumer,
) -> u64 {
    jvm.fence(|| {
        let mut input = frame.read();
        let mut options = Options::new(input.text())?;
        for _ in 0..input.number() {
            options.set(input.text(), input.text())?;
        }
        if let Some(provider) = credentials::provider(jvm, provider)? {
            options = options.credentials(provider);
        }
        let events = Callback::new(jvm, events)?;
        Ok(export_tracked(
            Fleet::builder(options).on_event(move |event| events.call(event)).connect()?,
        ))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_fleetStats(
    jvm: Jvm,
    _: Class,
    fleet: Handle<Fleet>,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &fleet.stats()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_fleetClose(jvm: Jvm, _: Class, fleet: Handle<Fleet>) {
    jvm.run(|| fleet.close())
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_fleetFree(jvm: Jvm, _: Class, fleet: Owned<Fleet>) {
    jvm.run(|| free_tracked(fleet))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedNew(
    jvm: Jvm,
    _: Class,
    fleet: Handle<Fleet>,
    frame: Frame,
    on_failure: u32,
    local_share: f64,
    max_keys: u64,
) -> u64 {
    jvm.fence(|| {
        let mut input = frame.read();
        let mut builder = fleet
            .limiter(input.text(), input.text().parse()?)
            .on_failure(ON_FAILURE[on_failure as usize]);
        if input.flag() {
            builder = builder.local_share(local_share);
        }
        if input.flag() {
            builder = builder.lease(input.flag());
        }
        if let Some(keys) = optional(max_keys) {
            builder = builder.max_keys(keys);
        }
        Ok(export_tracked(builder.build()?))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedCheck(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
    cost: u64,
    peek: bool,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| {
        let key = frame.read().bytes();
        let pending = if peek { limiter.peek(key, cost) } else { limiter.check_cost(key, cost) };
        answer(jvm, pending, later)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedReserve(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
    cost: u64,
    max_wait_ns: u64,
    later: Consumer,
) -> Bytes {
    let max_wait = Duration::from_nanos(max_wait_ns);
    jvm.fence(|| answer(jvm, limiter.reserve(frame.read().bytes(), cost, max_wait), later))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedCancel(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| answer(jvm, limiter.cancel(receipt(&frame)), later))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedRefund(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| answer(jvm, limiter.refund(receipt(&frame)), later))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedSettle(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
    actual_cost: u64,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| answer(jvm, limiter.settle(receipt(&frame), actual_cost), later))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedReset(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| answer(jvm, limiter.reset(frame.read().bytes()), later))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedLimit(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
) -> Bytes {
    jvm.fence(|| limit::send(jvm, limiter.limit()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedSetLimit(
    jvm: Jvm,
    _: Class,
    limiter: Handle<SharedLimiter>,
    frame: Frame,
) {
    jvm.fence(|| Ok(limiter.set_limit(limit::read(&frame)?)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_sharedFree(
    jvm: Jvm,
    _: Class,
    limiter: Owned<SharedLimiter>,
) {
    jvm.run(|| free_tracked(limiter))
}
