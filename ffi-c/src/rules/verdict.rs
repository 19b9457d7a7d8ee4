//! A verdict as one allocation: the struct that C reads, then the text that it points into.

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::LazyLock;

use arrayvec::ArrayVec;
use floodweir_rules::{Header, Reason, Verdict};
use smallvec::SmallVec;

use crate::clock::nanos;
use crate::result::release;
use crate::strings::{floodweir_field, floodweir_str};
use crate::text::c_string;
use floodweir_reason::*;

/// Why a request got its status.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum floodweir_reason {
    /// No enforcing rule refused it.
    FLOODWEIR_REASON_ALLOWED = 1,
    /// It is over a limit.
    FLOODWEIR_REASON_LIMITED = 2,
    /// Its cost is above a capacity.
    FLOODWEIR_REASON_TOO_COSTLY = 3,
    /// Its key is shut out; an application may answer with a challenge instead.
    FLOODWEIR_REASON_BANNED = 4,
    /// A rule that fails closed cannot reach Redis.
    FLOODWEIR_REASON_UNAVAILABLE = 5,
    /// It is past a limit of size, or repeats a value too often.
    FLOODWEIR_REASON_MALFORMED = 6,
    /// Redis is down, and only this node's share of the limit is used up.
    FLOODWEIR_REASON_DEGRADED = 7,
    /// Its key is paused.
    FLOODWEIR_REASON_PAUSED = 8,
}

impl From<Reason> for floodweir_reason {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Allowed => FLOODWEIR_REASON_ALLOWED,
            Reason::TooCostly => FLOODWEIR_REASON_TOO_COSTLY,
            Reason::Banned => FLOODWEIR_REASON_BANNED,
            Reason::Unavailable => FLOODWEIR_REASON_UNAVAILABLE,
            Reason::Malformed => FLOODWEIR_REASON_MALFORMED,
            Reason::Degraded => FLOODWEIR_REASON_DEGRADED,
            Reason::Paused => FLOODWEIR_REASON_PAUSED,
            _ => FLOODWEIR_REASON_LIMITED,
        }
    }
}

/// How to answer a request. Only the library makes these, so later versions may add fields. Every
/// string in it has a NUL after it, and lives until floodweir_verdict_free.
#[repr(C)]
pub struct floodweir_verdict {
    /// Whether to pass the request on.
    pub allowed: bool,
    /// Whether it was decided without Redis, which should have been asked.
    pub degraded: bool,
    /// 200 if allowed; else 429, 503, 400 or 414.
    pub status: u16,
    /// Why.
    pub reason: floodweir_reason,
    /// The headers to add to the response, allowed or not.
    pub headers: *const floodweir_field,
    /// Their number.
    pub header_count: usize,
    /// The RFC 9457 body of a refusal; else empty.
    pub body: floodweir_str,
    /// The rule that refused; else empty.
    pub rule: floodweir_str,
    /// The wait after which a refused request may pass; 0 if allowed, or if waiting cannot help.
    pub retry_after_ns: u64,
    /// The capacity of the limit that the headers describe; 0 if there is none.
    pub limit: u64,
    /// What is left of it.
    pub remaining: u64,
    /// The wait until all of it is available again.
    pub reset_after_ns: u64,
    /// How long the request was delayed.
    pub waited_ns: u64,
}

#[repr(C)]
struct Rendered {
    verdict: floodweir_verdict,
    headers: ArrayVec<floodweir_field, { Header::ALL.len() }>,
    text: Text,
}

/// Holds the header values of a request that passes.
type Text = SmallVec<[u8; 64]>;

static NAMES: LazyLock<[CString; Header::ALL.len()]> =
    LazyLock::new(|| Header::ALL.map(|header| c_string(header.name())));

fn borrowed(string: &'static CStr) -> floodweir_str {
    floodweir_str { data: string.as_ptr(), len: string.count_bytes() }
}

/// Appends a terminated string, and returns it with its offset in place of a pointer.
#[inline]
fn append(text: &mut Text, string: &str) -> floodweir_str {
    let data = ptr::without_provenance(text.len());
    text.extend_from_slice(string.as_bytes());
    text.push(0);
    floodweir_str { data, len: string.len() }
}

pub(crate) fn render(source: &Verdict) -> *mut floodweir_verdict {
    let quota = source.quota();
    let verdict = floodweir_verdict {
        allowed: source.is_allowed(),
        degraded: source.is_degraded(),
        status: source.status(),
        reason: source.reason().into(),
        headers: ptr::null(),
        header_count: 0,
        body: borrowed(c""),
        rule: borrowed(c""),
        retry_after_ns: source.retry_after().map_or(0, nanos),
        limit: quota.map_or(0, |quota| quota.limit),
        remaining: quota.map_or(0, |quota| quota.remaining),
        reset_after_ns: quota.map_or(0, |quota| nanos(quota.reset_after)),
        waited_ns: nanos(source.waited()),
    };
    let rendered = Box::into_raw(Box::write(
        Box::new_uninit(),
        Rendered { verdict, headers: ArrayVec::new(), text: Text::new() },
    ));
    // SAFETY: just allocated. It never moves again, so it may point into itself.
    let Rendered { verdict, headers, text } = unsafe { &mut *rendered };
    if !verdict.allowed {
        let body = source.body();
        text.reserve_exact(body.len() + 256);
        verdict.body = append(text, &body);
        verdict.rule = append(text, source.rule().unwrap_or_default());
    }
    source.headers(|header, value| {
        let name = borrowed(&NAMES[header as usize]);
        headers.push(floodweir_field { name, value: append(text, value) });
    });

    // Only now has the text stopped growing, and so moving.
    let start = text.as_ptr().cast::<c_char>();
    let anchor = |string: &mut floodweir_str| string.data = start.wrapping_add(string.data.addr());
    headers.iter_mut().for_each(|header| anchor(&mut header.value));
    if !verdict.allowed {
        anchor(&mut verdict.body);
        anchor(&mut verdict.rule);
    }
    (verdict.headers, verdict.header_count) = (headers.as_ptr(), headers.len());
    rendered.cast()
}

/// Frees a verdict.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_verdict_free(verdict: *mut floodweir_verdict) {
    if !verdict.is_null() {
        // SAFETY: it came from `render`, and the caller frees it once.
        release(unsafe { Box::from_raw(verdict.cast::<Rendered>()) });
    }
}
