//! Reads and writes the headers of the `http` crate.

use std::cell::RefCell;
use std::sync::LazyLock;

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::{Fields, Header, Verdict};

impl Fields for HeaderMap {
    fn each<'s>(&'s self, name: &str, visit: &mut dyn FnMut(&'s [u8])) {
        self.get_all(name).iter().for_each(|value| visit(value.as_bytes()));
    }
}

/// Static names, so that a clone copies two words.
static NAMES: LazyLock<[HeaderName; 9]> = LazyLock::new(|| {
    Header::ALL.map(|header| HeaderName::from_static(header.name().to_ascii_lowercase().leak()))
});

/// `0000` to `9999` in a row.
static DIGITS: LazyLock<String> =
    LazyLock::new(|| (0..10_000).map(|number| format!("{number:04}")).collect());

/// A number as a header's value, mostly with no allocation: small ones are static, and large ones that repeat, such as
/// a reset time, are shared.
#[inline]
fn number(value: u64) -> HeaderValue {
    const SLOTS: usize = 256;
    thread_local!(static SEEN: RefCell<Vec<(u64, Option<HeaderValue>)>> = RefCell::new(vec![(0, None); SLOTS]));
    if value < 10_000 {
        let end = 4 * value as usize + 4;
        return HeaderValue::from_static(
            &DIGITS[end - 1 - value.checked_ilog10().unwrap_or(0) as usize..end],
        );
    }
    let new = || {
        HeaderValue::from_str(itoa::Buffer::new().format(value)).expect("digits are visible ASCII")
    };
    SEEN.with_borrow_mut(|seen| {
        match &mut seen[(value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize] {
            (own, text) if *own == value => text.get_or_insert_with(new).clone(),
            slot => {
                *slot = (value, None);
                new()
            }
        }
    })
}

/// Sets all but the content type, which belongs to whoever made the body.
#[inline]
pub(super) fn write(verdict: &Verdict, headers: &mut HeaderMap) {
    if !verdict.has_only_quota() {
        verdict.headers(|header, value| {
            if header != Header::ContentType {
                headers.insert(
                    NAMES[header as usize].clone(),
                    value.try_into().expect("a verdict's headers are visible ASCII"),
                );
            }
        });
    } else if let Some(quota) = verdict.quota() {
        headers.insert(const { HeaderName::from_static("x-ratelimit-limit") }, number(quota.limit));
        headers.insert(
            const { HeaderName::from_static("x-ratelimit-remaining") },
            number(quota.remaining),
        );
        headers.insert(const { HeaderName::from_static("x-ratelimit-reset") }, number(quota.reset));
    }
}
