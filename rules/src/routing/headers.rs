//! A request's host and cookies.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use super::path::split_authority;
use crate::Request;

/// Visits each name that the request gives its server. Servers differ on which counts where there are several.
#[inline]
pub(crate) fn each_host(request: &Request, visit: &mut impl FnMut(&[u8])) {
    let mut is_found = false;
    let mut found = |authority: &[u8]| {
        is_found = true;
        visit(host_name(authority));
    };
    request.headers.each("host", &mut |value| found(value));
    if !request.authority.is_empty() {
        found(request.authority);
    }
    if !request.target.starts_with(b"/") {
        split_authority(request.target).0.into_iter().for_each(&mut found);
    }
    if !is_found {
        request.headers.each(":authority", &mut |value| visit(host_name(value)));
    }
}

/// An authority without its user, its port and any final dot.
#[inline]
pub(crate) fn host_name(authority: &[u8]) -> &[u8] {
    let mut host = authority.trim_ascii();
    if let Some(first) = memchr::memchr2(b':', b'@', host) {
        if host[first..].contains(&b'@') {
            host = host.rsplit(|&b| b == b'@').next().unwrap_or_default();
        }
        let end = match host {
            [b'[', ..] => memchr::memchr(b']', host).map(|bracket| bracket + 1),
            _ => memchr::memchr(b':', host),
        };
        host = &host[..end.unwrap_or(host.len())];
    }
    while let [rest @ .., b'.'] = host {
        host = rest;
    }
    host
}

/// Visits each value of a cookie. Some servers ignore the letter case and the escapes of its name.
pub(crate) fn each_cookie(request: &Request, name: &str, visit: &mut dyn FnMut(&[u8])) {
    request.headers.each("cookie", &mut |line| {
        for cookie in line.split(|&b| b == b';') {
            let Some(equals) = memchr::memchr(b'=', cookie) else { continue };
            let own = cookie[..equals].trim_ascii();
            let is_named = |own: &[u8]| own.eq_ignore_ascii_case(name.as_bytes());
            if is_named(own) || is_named(&Cow::from(percent_decode(own))) {
                visit(&cookie_value(&cookie[equals + 1..]));
            }
        }
    });
}

/// A cookie's value without the quotes and escapes that servers remove.
pub(crate) fn cookie_value(value: &[u8]) -> Cow<'_, [u8]> {
    match value.trim_ascii() {
        [b'"', inside @ .., b'"'] | inside => percent_decode(inside).into(),
    }
}
