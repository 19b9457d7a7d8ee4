//! Records of refusals and outages, for the host's log.

use std::ffi::{c_char, c_void};
use std::fmt::Display;

use ::floodweir_rules::{Event, Mode, Refusal};

use crate::clock::nanos;
use crate::pointer::required;
use crate::result::fence;
use crate::text::c_string;
use crate::{floodweir_reason, floodweir_result, floodweir_rules};
use {floodweir_event_kind::*, floodweir_mode::*};

/// What an event is about. Later versions may add kinds.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum floodweir_event_kind {
    /// A rule refused a request, or would have.
    FLOODWEIR_EVENT_REFUSAL = 1,
    /// An outage of Redis began.
    FLOODWEIR_EVENT_REDIS_DOWN = 2,
    /// It ended.
    FLOODWEIR_EVENT_REDIS_UP = 3,
    /// The host passed something unusable, such as a misspelled own limit.
    FLOODWEIR_EVENT_WARNING = 4,
}

/// A rule's `mode`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum floodweir_mode {
    /// It refuses.
    FLOODWEIR_MODE_ENFORCE = 1,
    /// It warns the client.
    FLOODWEIR_MODE_SOFT = 2,
    /// It only counts.
    FLOODWEIR_MODE_SHADOW = 3,
}

/// The record of a refusal.
#[repr(C)]
pub struct floodweir_refusal {
    /// When, in Unix time.
    pub time_ns: u64,
    /// Such as "ip=192.0.2.1", with secrets masked.
    pub identity: *const c_char,
    /// The rule's name.
    pub rule: *const c_char,
    /// The pattern that matched.
    pub endpoint: *const c_char,
    /// The limit that refused; empty if none did.
    pub limit: *const c_char,
    /// Its period.
    pub window_ns: u64,
    /// How much of it the key had used.
    pub used: u64,
    /// What the request would have cost.
    pub cost: u64,
    /// As in a verdict.
    pub retry_after_ns: u64,
    /// How many records `refusal-log` dropped before this one.
    pub suppressed: u64,
    /// The rule's mode.
    pub mode: floodweir_mode,
    /// What the rule decided.
    pub decision: floodweir_reason,
}

/// Something to log. It and its strings are valid only during the callback.
#[repr(C)]
pub struct floodweir_event {
    /// What it is about.
    pub kind: floodweir_event_kind,
    /// All of it as one line, escaped and with no secrets.
    pub line: *const c_char,
    /// NULL unless it is a refusal.
    pub refusal: *const floodweir_refusal,
}

/// Receives one event. Like every callback here it runs on the calling thread before the function
/// returns, may call the library, and must not throw or longjmp.
pub type floodweir_event_visitor =
    Option<extern "C" fn(context: *mut c_void, event: &floodweir_event)>;

pub(crate) fn show_event(
    (visit, context): (extern "C" fn(*mut c_void, &floodweir_event), *mut c_void),
    kind: floodweir_event_kind,
    line: impl Display,
    refusal: Option<&Refusal>,
) {
    let line = c_string(line);
    let mut event = floodweir_event { kind, line: line.as_ptr(), refusal: std::ptr::null() };
    let Some(refusal) = refusal else {
        return visit(context, &event);
    };
    let limit = (refusal.limit.map(|limit| limit.to_string())).unwrap_or_default();
    let [identity, rule, endpoint, limit] =
        [&refusal.identity, &refusal.rule, &refusal.endpoint, &limit].map(c_string);
    let refusal = floodweir_refusal {
        time_ns: nanos(refusal.time),
        identity: identity.as_ptr(),
        rule: rule.as_ptr(),
        endpoint: endpoint.as_ptr(),
        limit: limit.as_ptr(),
        window_ns: nanos(refusal.window),
        used: refusal.used,
        cost: refusal.cost,
        retry_after_ns: refusal.retry_after.map_or(0, nanos),
        suppressed: refusal.suppressed,
        mode: match refusal.mode {
            Mode::Enforce => FLOODWEIR_MODE_ENFORCE,
            Mode::Soft => FLOODWEIR_MODE_SOFT,
            Mode::Shadow => FLOODWEIR_MODE_SHADOW,
        },
        decision: refusal.decision.into(),
    };
    event.refusal = &refusal;
    visit(context, &event);
}

/// Hands over the events since the last call, oldest first. At most 1,024 are kept, so call it
/// about once a second.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_rules_drain_events(
    rules: Option<&floodweir_rules>,
    visit: floodweir_event_visitor,
    context: *mut c_void,
) -> floodweir_result {
    fence(|| {
        let visitor = (required(visit, "visit")?, context);
        for event in required(rules, "rules")?.0.drain_events() {
            let (kind, refusal) = match &event {
                Event::Refusal(refusal) => (FLOODWEIR_EVENT_REFUSAL, Some(refusal)),
                Event::RedisDown { .. } => (FLOODWEIR_EVENT_REDIS_DOWN, None),
                Event::RedisUp { .. } => (FLOODWEIR_EVENT_REDIS_UP, None),
                _ => (FLOODWEIR_EVENT_WARNING, None),
            };
            show_event(visitor, kind, &event, refusal);
        }
        Ok(())
    })
}
