//! Records of refusals, outages and quota warnings, for the application's log.

use std::ffi::{c_char, c_void};
use std::fmt::Display;
use std::ptr;

use ::floodweir_rules::{Event, Mode, QuotaWarning, Refusal};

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
    /// The application passed something unusable, such as a misspelled custom limit.
    FLOODWEIR_EVENT_WARNING = 4,
    /// A key has used a share of its quota that `warn-at` names.
    FLOODWEIR_EVENT_QUOTA_WARNING = 5,
    /// The state file was damaged, or could not be saved.
    FLOODWEIR_EVENT_STATE_FILE_ERROR = 6,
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

/// The news that a key has used a share of its quota. It comes once for each window, on one node.
#[repr(C)]
pub struct floodweir_quota_warning {
    /// When, in Unix time.
    pub time_ns: u64,
    /// Such as "tenant=acme", with secrets masked.
    pub identity: *const c_char,
    /// The rule's or limiter's name.
    pub rule: *const c_char,
    /// The plan whose quota it is; empty unless that has a name.
    pub plan: *const c_char,
    /// The quota, such as "1000/month".
    pub limit: *const c_char,
    /// The share, as `warn-at` has it.
    pub percent: u64,
    /// What is left.
    pub remaining: u64,
    /// When the quota starts over, in Unix time.
    pub resets_at_ns: u64,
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
    /// NULL unless it is a quota warning.
    pub quota_warning: *const floodweir_quota_warning,
}

/// Receives one event. Like every callback here it runs on the calling thread before the function
/// returns, may call the library, and must not throw or longjmp.
pub type floodweir_event_visitor =
    Option<extern "C" fn(context: *mut c_void, event: &floodweir_event)>;

/// `details` is the event of the rules, if it is one.
pub(crate) fn show_event(
    (visit, context): (extern "C" fn(*mut c_void, &floodweir_event), *mut c_void),
    kind: floodweir_event_kind,
    line: impl Display,
    details: Option<&Event>,
) {
    let line = c_string(line);
    let event = floodweir_event {
        kind,
        line: line.as_ptr(),
        refusal: ptr::null(),
        quota_warning: ptr::null(),
    };
    match details {
        Some(Event::Refusal(refusal)) => {
            with_refusal(refusal, |refusal| visit(context, &floodweir_event { refusal, ..event }))
        }
        Some(Event::QuotaWarning(warning)) => with_warning(warning, |quota_warning| {
            visit(context, &floodweir_event { quota_warning, ..event })
        }),
        _ => visit(context, &event),
    }
}

fn with_warning(warning: &QuotaWarning, show: impl FnOnce(&floodweir_quota_warning)) {
    let (plan, limit) = (warning.plan.clone().unwrap_or_default(), warning.limit.to_string());
    let [identity, rule, plan, limit] =
        [&warning.identity, &warning.rule, &plan, &limit].map(c_string);
    show(&floodweir_quota_warning {
        time_ns: nanos(warning.time),
        identity: identity.as_ptr(),
        rule: rule.as_ptr(),
        plan: plan.as_ptr(),
        limit: limit.as_ptr(),
        percent: warning.percent.into(),
        remaining: warning.remaining,
        resets_at_ns: nanos(warning.resets_at),
    });
}

fn with_refusal(refusal: &Refusal, show: impl FnOnce(&floodweir_refusal)) {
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
    show(&refusal);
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
            let kind = match event {
                Event::Refusal(_) => FLOODWEIR_EVENT_REFUSAL,
                Event::RedisDown { .. } => FLOODWEIR_EVENT_REDIS_DOWN,
                Event::RedisUp { .. } => FLOODWEIR_EVENT_REDIS_UP,
                Event::QuotaWarning(_) => FLOODWEIR_EVENT_QUOTA_WARNING,
                Event::StateFileError { .. } => FLOODWEIR_EVENT_STATE_FILE_ERROR,
                _ => FLOODWEIR_EVENT_WARNING,
            };
            show_event(visitor, kind, &event, Some(&event));
        }
        Ok(())
    })
}
