//! What operators do with running rules: feed them signals, watch them, and let a client back in.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use ::floodweir_rules::Signals;

use super::request::with_request;
use crate::clock::nanos;
use crate::pointer::{invalid, required, text};
use crate::result::fence;
use crate::text::{c_string, owned_string};
use crate::{floodweir_identity, floodweir_request, floodweir_result, floodweir_rules};

/// Gives `adaptive` rules their signals; call it about once a second. Each may be NULL, if
/// unknown. `cpu` goes from 0 to 1.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_rules_report(
    rules: Option<&floodweir_rules>,
    cpu: Option<&f64>,
    queue: Option<&f64>,
    in_flight: Option<&f64>,
) -> floodweir_result {
    let signal = |value: Option<&f64>, name| match value {
        Some(value) if !(0.0..).contains(value) => Err(invalid(name, "is negative or no number")),
        _ => Ok(value.copied()),
    };
    fence(|| {
        required(rules, "rules")?.0.report(Signals {
            cpu: signal(cpu, "cpu")?,
            queue: signal(queue, "queue")?,
            in_flight: signal(in_flight, "in_flight")?,
        });
        Ok(())
    })
}

/// This process's metrics, as Prometheus text. Free it with floodweir_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_rules_prometheus(
    rules: Option<&floodweir_rules>,
    text: Option<&mut MaybeUninit<*mut c_char>>,
) -> floodweir_result {
    fence(|| {
        required(text, "text")?.write(owned_string(required(rules, "rules")?.0.prometheus()));
        Ok(())
    })
}

/// Which rules, keys and costs a request would meet, as text for people. It charges nothing.
/// `identity` may be NULL. Free the text with floodweir_string_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_explain(
    rules: Option<&floodweir_rules>,
    request: *const floodweir_request,
    identity: *const floodweir_identity,
    text: Option<&mut MaybeUninit<*mut c_char>>,
) -> floodweir_result {
    fence(|| {
        let (rules, out) = (&required(rules, "rules")?.0, required(text, "text")?);
        // SAFETY: the header's contract for pointers.
        unsafe {
            with_request(request, identity, |request, identity| {
                out.write(owned_string(rules.explain(request, identity)));
            })
        }
    })
}

/// An identity that is often refused. It and its strings are valid only during the callback.
#[repr(C)]
pub struct floodweir_offender {
    /// The rule that refuses it.
    pub rule: *const c_char,
    /// Such as "user=ann", with secrets masked.
    pub identity: *const c_char,
    /// About how often, from a sample.
    pub count: u64,
}

/// Shows the identities that this process refuses most, highest first.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_rules_top_refused(
    rules: Option<&floodweir_rules>,
    visit: Option<extern "C" fn(context: *mut c_void, offender: &floodweir_offender)>,
    context: *mut c_void,
) -> floodweir_result {
    fence(|| {
        let visit = required(visit, "visit")?;
        for offender in required(rules, "rules")?.0.top_refused() {
            let (rule, identity) = (c_string(offender.rule), c_string(offender.identity));
            let offender = floodweir_offender {
                rule: rule.as_ptr(),
                identity: identity.as_ptr(),
                count: offender.count,
            };
            visit(context, &offender);
        }
        Ok(())
    })
}

/// Where a key stands with one limit. It and its string are valid only during the callback.
#[repr(C)]
pub struct floodweir_key_state {
    /// The limit.
    pub limit: *const c_char,
    /// The largest cost that it would pass now.
    pub remaining: u64,
    /// The wait until all of it is available again.
    pub reset_after_ns: u64,
    /// What is left of the key's ban; 0 if it has none.
    pub banned_for_ns: u64,
    /// Whether the figures come from Redis.
    pub shared: bool,
}

/// Shows where a key stands with each limit of a rule or limiter, and blocks while Redis answers.
/// `key` is as records show it ("ip=192.0.2.1"), or a limiter's key. `plan` may be "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_peek(
    rules: Option<&floodweir_rules>,
    name: *const c_char,
    key: *const c_char,
    plan: *const c_char,
    visit: Option<extern "C" fn(context: *mut c_void, state: &floodweir_key_state)>,
    context: *mut c_void,
) -> floodweir_result {
    fence(|| {
        let (rules, visit) = (&required(rules, "rules")?.0, required(visit, "visit")?);
        // SAFETY: the header's contract for pointers.
        let reply =
            unsafe { rules.peek(text(name, "name")?, text(key, "key")?, text(plan, "plan")?) };
        let key = reply?.wait();
        for state in key.limits {
            let limit = c_string(state.limit);
            let state = floodweir_key_state {
                limit: limit.as_ptr(),
                remaining: state.remaining,
                reset_after_ns: nanos(state.reset_after),
                banned_for_ns: key.banned_for.map_or(0, nanos),
                shared: key.shared,
            };
            visit(context, &state);
        }
        Ok(())
    })
}

/// Gives a key its whole capacity back under a rule or limiter, and lifts its ban. If `applied` is
/// not NULL, it blocks to say whether Redis confirmed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_reset(
    rules: Option<&floodweir_rules>,
    name: *const c_char,
    key: *const c_char,
    applied: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let (name, key) = unsafe { (text(name, "name")?, text(key, "key")?) };
        let reply = required(rules, "rules")?.0.reset(name, key)?;
        if let Some(applied) = applied {
            applied.write(reply.wait());
        }
        Ok(())
    })
}
