//! The ways into the rules: one call that blocks, or a ticket that never does.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;

use ::floodweir_rules::Ticket;

use super::request::{read_call, with_request};
use super::verdict::render;
use crate::pointer::{invalid, required, text};
use crate::result::{Fallible, fence};
use crate::text::owned_string;
use crate::{
    floodweir_call, floodweir_identity, floodweir_request, floodweir_result, floodweir_rules,
    floodweir_ticket, floodweir_verdict,
};

/// Decides a request in one call. `identity` may be NULL, for an anonymous caller. It blocks while
/// Redis answers, and while the request waits out its delay. It never learns how or when the
/// request ends, so one that matches `count-status` or `concurrent` is an error: use
/// floodweir_rules_begin for those.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_check(
    rules: Option<&floodweir_rules>,
    request: *const floodweir_request,
    identity: *const floodweir_identity,
    verdict: Option<&mut MaybeUninit<*mut floodweir_verdict>>,
) -> floodweir_result {
    fence(|| {
        let (rules, out) = (&required(rules, "rules")?.0, required(verdict, "verdict")?);
        // SAFETY: the header's contract for pointers.
        unsafe {
            let ticket = with_request(request, identity, |request, who| rules.check(request, who))?;
            out.write(sole_verdict(ticket, "floodweir_rules_begin")?);
        }
        Ok(())
    })
}

/// Waits for the verdict of a ticket that nobody will end. `instead` is the function that gives one.
#[inline]
fn sole_verdict(mut ticket: Ticket, instead: &str) -> Fallible<*mut floodweir_verdict> {
    let need = match (ticket.needs_status(), ticket.needs_release()) {
        (Some(rule), _) => format!("`count-status` in `{rule}`, which needs the status"),
        (_, Some(rule)) => {
            format!("`concurrent` in `{rule}`, which holds permits until the work ends")
        }
        _ => return Ok(render(ticket.wait())),
    };
    let problem = format!("has {need}: use {instead} and floodweir_ticket_end");
    ticket.refund();
    Err(invalid("rules", &problem))
}

/// Begins a request whose caller is known, or anonymous if `identity` is NULL. Never blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_begin(
    rules: Option<&floodweir_rules>,
    request: *const floodweir_request,
    identity: *const floodweir_identity,
    ticket: Option<&mut MaybeUninit<Box<floodweir_ticket>>>,
) -> floodweir_result {
    fence(|| {
        let (rules, out) = (&required(rules, "rules")?.0, required(ticket, "ticket")?);
        // SAFETY: the header's contract for pointers.
        unsafe {
            with_request(request, identity, |request, identity| {
                out.write(floodweir_ticket::new(rules.check(request, identity)));
            })
        }
    })
}

/// Begins a request before authentication, with the rules that need no identity. The others run
/// at floodweir_ticket_identify. Never blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_begin_unidentified(
    rules: Option<&floodweir_rules>,
    request: *const floodweir_request,
    ticket: Option<&mut MaybeUninit<Box<floodweir_ticket>>>,
) -> floodweir_result {
    fence(|| {
        let (rules, out) = (&required(rules, "rules")?.0, required(ticket, "ticket")?);
        // SAFETY: the header's contract for pointers.
        unsafe {
            with_request(request, ptr::null(), |request, _| {
                out.write(floodweir_ticket::new(rules.begin(request)));
            })
        }
    })
}

/// Whether this method and target need `form`: for a `param:` key, or for the `_method` of a POST.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_reads_form(
    rules: Option<&floodweir_rules>,
    request: *const floodweir_request,
    reads: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        let (rules, out) = (&required(rules, "rules")?.0, required(reads, "reads")?);
        // SAFETY: the header's contract for pointers.
        unsafe {
            with_request(request, ptr::null(), |request, _| {
                out.write(rules.reads_form(request.method, request.target));
            })
        }
    })
}

/// The client behind any trusted proxies, as an `ip` key has it: `192.0.2.1` or `2001:db8::/64`.
/// It suits a named limiter's key. Free it with floodweir_string_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_client_address(
    rules: Option<&floodweir_rules>,
    request: *const floodweir_request,
    address: Option<&mut MaybeUninit<*mut c_char>>,
) -> floodweir_result {
    fence(|| {
        let (rules, out) = (&required(rules, "rules")?.0, required(address, "address")?);
        // SAFETY: the header's contract for pointers.
        unsafe {
            with_request(request, ptr::null(), |request, _| {
                out.write(owned_string(rules.client_address(request)));
            })
        }
    })
}

/// Charges one of the file's `limiters`, by name. It blocks, and refuses `count-status` and
/// `concurrent`, as floodweir_rules_check does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_acquire(
    rules: Option<&floodweir_rules>,
    name: *const c_char,
    call: *const floodweir_call,
    verdict: Option<&mut MaybeUninit<*mut floodweir_verdict>>,
) -> floodweir_result {
    fence(|| {
        let (rules, out) = (&required(rules, "rules")?.0, required(verdict, "verdict")?);
        // SAFETY: the header's contract for pointers.
        let (name, call) = unsafe { (text(name, "name")?, read_call(call, false)?) };
        out.write(sole_verdict(rules.acquire(name, &call)?, "floodweir_rules_begin_acquire")?);
        Ok(())
    })
}

/// As floodweir_rules_acquire, with a ticket to refund, settle or release. Never blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_begin_acquire(
    rules: Option<&floodweir_rules>,
    name: *const c_char,
    call: *const floodweir_call,
    ticket: Option<&mut MaybeUninit<Box<floodweir_ticket>>>,
) -> floodweir_result {
    fence(|| {
        let (rules, out) = (&required(rules, "rules")?.0, required(ticket, "ticket")?);
        // SAFETY: the header's contract for pointers.
        let (name, call) = unsafe { (text(name, "name")?, read_call(call, true)?) };
        out.write(floodweir_ticket::new(rules.acquire(name, &call)?));
        Ok(())
    })
}
