//! What an integration says about a request and its caller.

use std::ffi::c_void;
use std::net::IpAddr;
use std::time::Duration;

use floodweir_rules::{Call, Identity, Peer, Request};

use crate::lists::{FieldList, RoleList};
use crate::pointer::{Growable, invalid, read_growable, required};
use crate::result::Fallible;
use crate::strings::{floodweir_field, floodweir_str};

/// A flag of a request: it carries a password, which is wrong unless it identifies the caller.
pub const FLOODWEIR_REQUEST_HAS_PASSWORD: usize = 1;

/// A request as it was sent. Zero it, then set `size` and what you have.
#[repr(C)]
#[derive(Default)]
pub struct floodweir_request {
    /// `sizeof(floodweir_request)`.
    pub size: usize,
    /// Such as "GET".
    pub method: floodweir_str,
    /// The path and query, not decoded.
    pub target: floodweir_str,
    /// The socket's peer: `192.0.2.1`, `[::1]:80`, `ipv4:192.0.2.1:80`, `/192.0.2.1:80` or `unix`.
    /// Never a forwarded address. Empty is unknown, and any other text is an error.
    pub peer: floodweir_str,
    /// The same as a `struct sockaddr *`, which is used instead if it is not NULL.
    pub peer_sockaddr: *const c_void,
    /// Every header line, in order. The case of names does not matter.
    pub headers: *const floodweir_field,
    /// Their number.
    pub header_count: usize,
    /// The decoded fields of a form in the body; see floodweir_rules_reads_form.
    pub form: *const floodweir_field,
    /// Their number.
    pub form_count: usize,
    /// 0 or FLOODWEIR_REQUEST_HAS_PASSWORD.
    pub flags: usize,
    /// For `route`: the template of the request's handler, such as "/orders/{id}". Never the path.
    pub route: floodweir_str,
}

/// Who the caller is, once the application has verified it; never straight from a header, or a
/// made-up key buys a fresh bucket. Zero it, then set `size` and what you have. Empty means absent.
#[repr(C)]
#[derive(Default)]
pub struct floodweir_identity {
    /// `sizeof(floodweir_identity)`.
    pub size: usize,
    /// For the key `user`.
    pub user: floodweir_str,
    /// For the key `api-key`.
    pub api_key: floodweir_str,
    /// For the key `tenant`.
    pub tenant: floodweir_str,
    /// Picks one of a rule's `plans`.
    pub plan: floodweir_str,
    /// For `attr:NAME` keys and costs. A cost is decimal digits.
    pub attrs: *const floodweir_field,
    /// Their number.
    pub attr_count: usize,
    /// The customer's custom limits: a rule's name, and such as "500/s, 10000/h" or "unlimited".
    pub limits: *const floodweir_field,
    /// Their number.
    pub limit_count: usize,
    /// The caller's roles, for conditions.
    pub roles: *const floodweir_str,
    /// Their number.
    pub role_count: usize,
}

/// A call to one of the file's `limiters`. Zero it, then set `size` and what you have.
#[repr(C)]
#[derive(Default)]
pub struct floodweir_call {
    /// `sizeof(floodweir_call)`.
    pub size: usize,
    /// Whom to charge.
    pub key: floodweir_str,
    /// Picks one of the limiter's `plans`.
    pub plan: floodweir_str,
    /// The customer's custom limit.
    pub limit: floodweir_str,
    /// NULL for the limiter's `cost`.
    pub cost: *const u64,
    /// NULL for the limiter's `max-wait`.
    pub max_wait_ns: *const u64,
    /// The customer's billing date, spelled as for floodweir_anchor_parse.
    pub anchor: floodweir_str,
}

// SAFETY: each holds integers and raw pointers of one size.
unsafe impl Growable for floodweir_request {
    const MIN_SIZE: usize = std::mem::offset_of!(Self, route);
}
// SAFETY: as above.
unsafe impl Growable for floodweir_identity {
    const MIN_SIZE: usize = std::mem::offset_of!(Self, roles);
}
// SAFETY: as above.
unsafe impl Growable for floodweir_call {
    const MIN_SIZE: usize = std::mem::offset_of!(Self, anchor);
}

#[inline]
fn text_peer(text: &[u8]) -> Fallible<Peer> {
    match Peer::parse(text) {
        Peer::None if !text.is_empty() => Err(invalid(
            "request.peer",
            "is not an IP address or `unix`: pass the socket's own address, or `peer_sockaddr`",
        )),
        peer => Ok(peer),
    }
}

unsafe fn socket_peer(address: *const c_void) -> Peer {
    use libc::{AF_INET, AF_INET6, AF_UNIX, sockaddr, sockaddr_in, sockaddr_in6};
    // SAFETY: every address starts with its family, which says which struct it is.
    unsafe {
        match i32::from((*address.cast::<sockaddr>()).sa_family) {
            AF_INET => {
                let octets = (*address.cast::<sockaddr_in>()).sin_addr.s_addr;
                IpAddr::from(octets.to_ne_bytes()).into()
            }
            AF_INET6 => IpAddr::from((*address.cast::<sockaddr_in6>()).sin6_addr.s6_addr).into(),
            AF_UNIX => Peer::Unix,
            _ => Peer::None,
        }
    }
}

/// Lends `body` the request and the identity, which is anonymous if NULL.
#[inline]
pub(crate) unsafe fn with_request<T>(
    request: *const floodweir_request,
    identity: *const floodweir_identity,
    body: impl FnOnce(&Request, &Identity) -> T,
) -> Fallible<T> {
    required((!request.is_null()).then_some(()), "request")?;
    // SAFETY: the header's contract for pointers.
    unsafe {
        let raw = read_growable(request, "request")?;
        if raw.flags & !FLOODWEIR_REQUEST_HAS_PASSWORD != 0 {
            return Err(invalid("request.flags", "has an unknown flag"));
        }
        let request = Request {
            method: raw.method.read("request.method")?,
            target: raw.target.read("request.target")?,
            peer: match raw.peer_sockaddr.is_null() {
                true => text_peer(raw.peer.read("request.peer")?)?,
                false => socket_peer(raw.peer_sockaddr),
            },
            headers: &FieldList::new(raw.headers, raw.header_count, "request.headers")?,
            form: &FieldList::new(raw.form, raw.form_count, "request.form")?,
            has_password: raw.flags & FLOODWEIR_REQUEST_HAS_PASSWORD != 0,
            route: raw.route.read("request.route")?,
            ..Request::default()
        };
        with_identity(identity, |identity| body(&request, identity))
    }
}

#[inline(always)]
pub(crate) unsafe fn with_identity<T>(
    identity: *const floodweir_identity,
    body: impl FnOnce(&Identity) -> T,
) -> Fallible<T> {
    // SAFETY: the header's contract for pointers.
    unsafe {
        let raw = read_growable(identity, "identity")?;
        let identity = Identity {
            user: raw.user.read("identity.user")?,
            api_key: raw.api_key.read("identity.api_key")?,
            tenant: raw.tenant.read("identity.tenant")?,
            plan: raw.plan.read("identity.plan")?,
            attrs: &FieldList::new(raw.attrs, raw.attr_count, "identity.attrs")?,
            limits: &FieldList::new(raw.limits, raw.limit_count, "identity.limits")?,
            roles: &RoleList::new(raw.roles, raw.role_count, "identity.roles")?,
        };
        Ok(body(&identity))
    }
}

pub(crate) unsafe fn read_call<'a>(
    call: *const floodweir_call,
    refundable: bool,
) -> Fallible<Call<'a>> {
    required((!call.is_null()).then_some(()), "call")?;
    // SAFETY: the header's contract for pointers.
    unsafe {
        let raw = read_growable(call, "call")?;
        Ok(Call {
            anchor: raw.anchor.read("call.anchor")?,
            key: raw.key.read("call.key")?,
            plan: raw.plan.read("call.plan")?,
            limit: raw.limit.read("call.limit")?,
            cost: raw.cost.as_ref().copied(),
            max_wait: raw.max_wait_ns.as_ref().copied().map(Duration::from_nanos),
            refundable,
        })
    }
}
