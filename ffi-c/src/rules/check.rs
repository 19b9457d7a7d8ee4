//! The ways into the rules: one call that blocks, or a ticket that never does.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;

use super::request::{read_call, with_request};
use super::verdict::render;
use crate::pointer::{required, text};
use crate::result::fence;
use crate::{
    floodweir_call, floodweir_identity, floodweir_request, floodweir_result, floodweir_rules,
    floodweir_ticket, floodweir_verdict,
};

/// Decides a request in one call. `identity` may be NULL, for an anonymous caller. It blocks while
/// Redis answers, and while the request waits for its turn. `count-status` and settled costs need
/// a ticket instead: here every charge stays.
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
            with_request(request, identity, |request, identity| {
                out.write(render(rules.check(request, identity).wait()));
            })
        }
    })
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

/// Whether a rule with a `param:` key covers this method and target, and so needs `form`.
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

/// Charges one of the file's `limiters`, by name. It blocks as floodweir_rules_check does.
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
        out.write(render(rules.acquire(name, &call)?.wait()));
        Ok(())
    })
}

/// As floodweir_rules_acquire, with a ticket to refund or settle. Never blocks.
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
