//! A request from its start to its response.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use floodweir_rules::{State, Ticket};

use super::request::with_request;
use super::verdict::render;
use crate::clock::nanos;
use crate::floodweir_state::*;
use crate::pointer::{invalid, not_negative, required, text};
use crate::queue::{Watch, floodweir_queue};
use crate::result::{Fallible, fence, release};
use crate::{
    floodweir_identity, floodweir_progress, floodweir_request, floodweir_result, floodweir_verdict,
};

/// A request in progress. It may move between threads, but only one may use it at a time.
pub struct floodweir_ticket {
    /// `None` once it has ended.
    ticket: Option<Ticket>,
    watch: Option<Watch>,
}

impl floodweir_ticket {
    pub(crate) fn new(ticket: Ticket) -> Box<Self> {
        let (ticket, watch) = (Some(ticket), None);
        Box::new(Self { ticket, watch })
    }
}

fn ended() -> floodweir_result {
    invalid("ticket", "has ended, and can only be freed")
}

fn open(ticket: Option<&mut floodweir_ticket>) -> Fallible<&mut Ticket> {
    (required(ticket, "ticket")?.ticket.as_mut()).ok_or_else(ended)
}

fn close(ticket: Option<&mut floodweir_ticket>) -> Fallible<Ticket> {
    let ticket = required(ticket, "ticket")?;
    ticket.watch = None;
    ticket.ticket.take().ok_or_else(ended)
}

/// Blocks until the ticket has its verdict.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_ticket_wait(
    ticket: Option<&mut floodweir_ticket>,
    verdict: Option<&mut MaybeUninit<*mut floodweir_verdict>>,
) -> floodweir_result {
    fence(|| {
        required(verdict, "verdict")?.write(render(open(ticket)?.wait()));
        Ok(())
    })
}

/// Says what the ticket is waiting for. Never blocks.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_ticket_poll(
    ticket: Option<&mut floodweir_ticket>,
    progress: Option<&mut MaybeUninit<floodweir_progress>>,
) -> floodweir_result {
    fence(|| {
        let (state, sleep_ns) = match open(ticket)?.state() {
            State::Done => (FLOODWEIR_DONE, 0),
            State::Pending => (FLOODWEIR_PENDING, 0),
            State::Sleep(time) => (FLOODWEIR_SLEEP, nanos(time)),
        };
        required(progress, "progress")?.write(floodweir_progress { state, sleep_ns });
        Ok(())
    })
}

/// Puts `context` on the queue, once, when the ticket is worth polling again: at the latest when
/// Redis's timeout or `max-wait` ends, and at once if it is not pending. It replaces an earlier
/// watch.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_ticket_watch(
    ticket: Option<&mut floodweir_ticket>,
    queue: Option<&floodweir_queue>,
    context: *mut c_void,
) -> floodweir_result {
    fence(|| {
        let floodweir_ticket { ticket, watch } = required(ticket, "ticket")?;
        let ticket = ticket.as_mut().ok_or_else(ended)?;
        *watch = Some(Watch::new(queue, context, |task| ticket.poll(task).is_ready())?);
        Ok(())
    })
}

/// Says that the sleep which floodweir_ticket_poll asked for is over.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_ticket_resume(
    ticket: Option<&mut floodweir_ticket>,
) -> floodweir_result {
    fence(|| {
        open(ticket)?.resume();
        Ok(())
    })
}

/// Runs the rules that floodweir_rules_begin_unidentified left, once its verdict has allowed the
/// request. Pass the same request, and NULL for an anonymous caller. Then wait or poll again.
/// A refusal undoes the earlier charges.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_ticket_identify(
    ticket: Option<&mut floodweir_ticket>,
    request: *const floodweir_request,
    identity: *const floodweir_identity,
) -> floodweir_result {
    fence(|| {
        let ticket = open(ticket)?;
        // SAFETY: the header's contract for pointers.
        unsafe {
            with_request(request, identity, |request, identity| {
                ticket.identify(request, identity);
            })
        }
    })
}

/// In place of floodweir_ticket_identify, says that authentication answers the request itself with
/// `status`, and knows no caller. The request counts as an anonymous one from its address, and its
/// password, if it has one, as a wrong one. Then wait or poll again, and if the verdict refuses,
/// send that instead. Earlier charges stay, subject to `count-status`.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_ticket_unauthenticated(
    ticket: Option<&mut floodweir_ticket>,
    status: u16,
) -> floodweir_result {
    fence(|| {
        open(ticket)?.unauthenticated(status);
        Ok(())
    })
}

/// Corrects the charge of the rules whose cost is `attr:ATTR` to what the request really cost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_ticket_settle(
    ticket: Option<&mut floodweir_ticket>,
    attr: *const c_char,
    actual_cost: u64,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let attr = unsafe { text(attr, "attr") }?;
        open(ticket)?.settle(attr, not_negative(actual_cost, "actual_cost")?);
        Ok(())
    })
}

/// Whether the ticket holds permits of a `concurrent` limit. If so, end or free it only once the
/// response is complete or the client has gone.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_ticket_holds_permits(
    ticket: Option<&mut floodweir_ticket>,
    holds: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        let ticket = &required(ticket, "ticket")?.ticket;
        required(holds, "holds")?.write(ticket.as_ref().is_some_and(Ticket::holds_permits));
        Ok(())
    })
}

/// Releases the permits of a ticket that has its verdict, and leaves it open, as for a cost that is
/// known later. Ending, refunding and freeing release them too.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_ticket_release(
    ticket: Option<&mut floodweir_ticket>,
) -> floodweir_result {
    fence(|| open(ticket).map(Ticket::release))
}

/// Ends the request with its response's status, for `count-status`; 0 keeps every charge.
/// `actual_cost` may be NULL; else it settles a named limiter, or each cost that is an `attr:`.
/// Never blocks. The ticket must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_ticket_end(
    ticket: Option<&mut floodweir_ticket>,
    status: u16,
    actual_cost: Option<&u64>,
) -> floodweir_result {
    fence(|| {
        let actual_cost = actual_cost.map(|&cost| not_negative(cost, "actual_cost"));
        let actual_cost = actual_cost.transpose()?;
        close(ticket)?.end(status, actual_cost);
        Ok(())
    })
}

/// Ends the request and gives back the charges that the ticket holds. It must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_ticket_refund(
    ticket: Option<&mut floodweir_ticket>,
) -> floodweir_result {
    fence(|| {
        close(ticket)?.refund();
        Ok(())
    })
}

/// Frees a ticket, and releases its permits. Its charges stay, unless it was still waiting: then
/// its reservation is given back.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_ticket_free(ticket: Option<Box<floodweir_ticket>>) {
    release(ticket);
}
