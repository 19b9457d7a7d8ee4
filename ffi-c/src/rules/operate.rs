//! What operators do with running rules: feed them signals, and watch them.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use ::floodweir_rules::Signals;

use super::request::with_request;
use crate::clock::nanos;
use crate::pointer::{invalid, required};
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

/// Which rules, keys and costs a request would match, as text for people. It charges nothing.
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
    /// When it was last refused, in Unix time.
    pub last_refused_ns: u64,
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
                last_refused_ns: nanos(offender.last_refused),
            };
            visit(context, &offender);
        }
        Ok(())
    })
}
