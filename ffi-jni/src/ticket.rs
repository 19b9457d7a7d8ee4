//! A request's steps through `Rules`. A ticket is boxed for Java only if there is another to take.

use std::net::IpAddr;
use std::ptr;
use std::time::Duration;

use floodweir_rules::{
    Call, Fields, Identity, Peer, Reason, Request, Roles, Rules, State, Ticket, Verdict,
};

use crate::boundary::{Bytes, Class, Failure, Handle, Jvm, Owned, export, optional};
use crate::callback::{Callback, Consumer};
use crate::frame::{Frame, Reader};
use crate::reply::{self, Reply, put};

// The indexes of the words that `Step.java` reads.
const STATE: usize = 0;
const ADDRESS: usize = 1;
const SLEEP_NANOS: usize = 2;
const VERDICT: usize = 3;

/// Names and values, left where they are in the frame.
#[derive(Default)]
struct Pairs<'a> {
    count: u64,
    start: Reader<'a>,
    any_case: bool,
}

impl<'a> Pairs<'a> {
    fn read(input: &mut Reader<'a>) -> Self {
        let pairs = Self { count: input.number(), start: *input, any_case: false };
        for _ in 0..2 * pairs.count {
            input.bytes();
        }
        pairs
    }
}

impl Fields for Pairs<'_> {
    fn each<'s>(&'s self, wanted: &str, visit: &mut dyn FnMut(&'s [u8])) {
        let (mut input, wanted) = (self.start, wanted.as_bytes());
        for _ in 0..self.count {
            let (name, value) = (input.bytes(), input.bytes());
            if name == wanted || self.any_case && name.eq_ignore_ascii_case(wanted) {
                visit(value);
            }
        }
    }
}

/// The roles with which a frame ends, after their number.
struct RoleList<'a>(Reader<'a>);

impl Roles for RoleList<'_> {
    fn each(&self, visit: &mut dyn FnMut(&[u8])) {
        let mut input = self.0;
        (0..input.number()).for_each(|_| visit(input.bytes()));
    }
}

fn peer(input: &mut Reader) -> Peer {
    let (binary, bytes) = (input.flag(), input.bytes());
    if !binary {
        return Peer::parse(bytes);
    }
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).map_or(Peer::None, Peer::from)
}

/// Reads what `Request.java` wrote, and passes on the rest of the frame.
#[inline]
fn with_request<T>(mut input: Reader, step: impl FnOnce(&Request, Reader) -> T) -> T {
    let (method, target, peer) = (input.bytes(), input.bytes(), peer(&mut input));
    let headers = &Pairs { any_case: true, ..Pairs::read(&mut input) };
    let form = &Pairs { any_case: true, ..Pairs::read(&mut input) };
    let (has_password, route) = (input.flag(), input.bytes());
    step(
        &Request { method, target, peer, headers, form, has_password, route, ..Request::default() },
        input,
    )
}

/// Reads what `Request.java` and then `Identity.java` wrote.
#[inline]
pub fn with_caller<T>(input: Reader, step: impl FnOnce(&Request, &Identity) -> T) -> T {
    with_request(input, |request, input| with_identity(input, |identity| step(request, identity)))
}

/// Reads what `Identity.java` wrote, with which the frame ends.
#[inline]
pub fn with_identity<T>(mut input: Reader, step: impl FnOnce(&Identity) -> T) -> T {
    if !input.flag() {
        return step(&Identity::default());
    }
    let [user, api_key, tenant, plan] = std::array::from_fn(|_| input.bytes());
    let (attrs, limits) = (&Pairs::read(&mut input), &Pairs::read(&mut input));
    step(&Identity { user, api_key, tenant, plan, attrs, limits, roles: &RoleList(input) })
}

/// Leaves the ticket's state and figures in the frame. Returns the text of a verdict that has any,
/// and whether Java has further use for the ticket.
#[inline]
fn report(
    jvm: Jvm,
    frame: &mut Frame,
    ticket: &Ticket,
    state: State,
) -> Result<(Bytes, bool), Failure> {
    let code = match state {
        State::Done => 0,
        State::Sleep(sleep) => {
            frame.write(SLEEP_NANOS, [reply::nanos(sleep).min(i64::MAX as u64)]);
            1
        }
        State::Pending => 2,
    };
    let flags = u64::from(ticket.needs_identity()) << 2 | u64::from(ticket.holds_permits()) << 3;
    frame.write(STATE, [code | flags]);
    if state != State::Done {
        return Ok((ptr::null_mut(), true));
    }
    let verdict = ticket.verdict();
    let summary = u64::from(verdict.status()) << 16
        | ordinal(verdict.reason()) << 8
        | u64::from(verdict.is_degraded());
    let figures = verdict.quota().map_or([summary, 0, 0, 0, 0], |quota| {
        [summary | 2, quota.limit, quota.remaining, quota.reset, reply::nanos(quota.reset_after)]
    });
    frame.write(VERDICT, figures);
    let plain = verdict.has_only_quota() && verdict.waited().is_zero();
    let text = if plain { ptr::null_mut() } else { reply::send(jvm, verdict)? };
    Ok((text, ticket.is_open()))
}

#[inline]
fn first_step(jvm: Jvm, frame: &mut Frame, mut ticket: Ticket) -> Result<Bytes, Failure> {
    let state = ticket.state();
    let (text, keep) = report(jvm, frame, &ticket, state)?;
    frame.write(ADDRESS, [if keep { export(ticket) } else { 0 }]);
    Ok(text)
}

fn later_step(
    jvm: Jvm,
    frame: &mut Frame,
    mut ticket: Owned<Ticket>,
    state: State,
) -> Result<Bytes, Failure> {
    let (text, keep) = report(jvm, frame, ticket.get_mut(), state)?;
    frame.write(ADDRESS, [if keep { ticket.address() } else { 0 }]);
    if !keep {
        drop(ticket.take());
    }
    Ok(text)
}

impl Reply for Verdict {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, self.rule(), self.retry_after(), self.retry_after_secs(), self.waited());
        put!(out, self.warning(), self.body());
        self.headers(|header, value| put!(out, true, header.name(), value));
        put!(out, false);
    }
}

/// In the order of `Verdict.Reason`.
fn ordinal(reason: Reason) -> u64 {
    match reason {
        Reason::Allowed => 0,
        Reason::TooCostly => 2,
        Reason::Banned => 3,
        Reason::Unavailable => 4,
        Reason::Malformed => 5,
        Reason::Degraded => 6,
        Reason::Paused => 7,
        _ => 1,
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketCheck(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    mut frame: Frame,
) -> Bytes {
    jvm.fence(|| {
        let ticket = with_caller(frame.read(), |request, identity| rules.check(request, identity));
        first_step(jvm, &mut frame, ticket)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketBegin(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    mut frame: Frame,
) -> Bytes {
    jvm.fence(|| {
        let ticket = with_request(frame.read(), |request, _| rules.begin(request));
        first_step(jvm, &mut frame, ticket)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketAcquire(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    mut frame: Frame,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        let limiter = input.text();
        let call = Call {
            key: input.bytes(),
            cost: optional(input.number()),
            max_wait: optional(input.number()).map(Duration::from_nanos),
            plan: input.bytes(),
            limit: input.bytes(),
            anchor: input.bytes(),
            refundable: input.flag(),
        };
        let ticket = rules.acquire(limiter, &call)?;
        first_step(jvm, &mut frame, ticket)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketIdentify(
    jvm: Jvm,
    _: Class,
    mut ticket: Owned<Ticket>,
    mut frame: Frame,
) -> Bytes {
    jvm.fence(|| {
        let state =
            with_caller(frame.read(), |request, who| ticket.get_mut().identify(request, who));
        later_step(jvm, &mut frame, ticket, state)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketUnauthenticated(
    jvm: Jvm,
    _: Class,
    mut ticket: Owned<Ticket>,
    mut frame: Frame,
    status: i32,
) -> Bytes {
    jvm.fence(|| {
        let state = ticket.get_mut().unauthenticated(status.try_into().unwrap_or(0));
        later_step(jvm, &mut frame, ticket, state)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketFoundPassword(
    jvm: Jvm,
    _: Class,
    mut ticket: Owned<Ticket>,
    mut frame: Frame,
) -> Bytes {
    jvm.fence(|| {
        let state = ticket.get_mut().found_password();
        later_step(jvm, &mut frame, ticket, state)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesClientAddress(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    frame: Frame,
) -> Bytes {
    jvm.fence(|| {
        reply::send(jvm, &with_request(frame.read(), |request, _| rules.client_address(request)))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketAdvance(
    jvm: Jvm,
    _: Class,
    mut ticket: Owned<Ticket>,
    mut frame: Frame,
    slept: bool,
) -> Bytes {
    jvm.fence(|| {
        let state = if slept { ticket.get_mut().resume() } else { ticket.get_mut().state() };
        later_step(jvm, &mut frame, ticket, state)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketOnReady(
    jvm: Jvm,
    _: Class,
    mut ticket: Owned<Ticket>,
    later: Consumer,
) {
    jvm.fence(|| {
        let later = Callback::new(jvm, later)?;
        ticket.get_mut().on_ready(move || later.call(&()));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketSettle(
    jvm: Jvm,
    _: Class,
    mut ticket: Owned<Ticket>,
    frame: Frame,
    actual_cost: u64,
) {
    jvm.run(|| ticket.get_mut().settle(frame.read().text(), actual_cost))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketRelease(
    jvm: Jvm,
    _: Class,
    mut ticket: Owned<Ticket>,
) {
    jvm.run(|| ticket.get_mut().release())
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketEnd(
    jvm: Jvm,
    _: Class,
    ticket: Owned<Ticket>,
    status: i32,
    actual_cost: u64,
) {
    jvm.run(|| ticket.take().end(status.try_into().unwrap_or(0), optional(actual_cost)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketRefund(
    jvm: Jvm,
    _: Class,
    ticket: Owned<Ticket>,
) {
    jvm.run(|| _ = ticket.take().refund())
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_ticketFree(jvm: Jvm, _: Class, ticket: Owned<Ticket>) {
    jvm.run(|| drop(ticket.take()))
}
