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

/// A limit and a reset time repeat from one response to the next, and so do small remainders. Sharing a value is much
/// cheaper than allocating it.
fn number(value: u64) -> HeaderValue {
    const SLOTS: usize = 1021;
    thread_local!(static KNOWN: RefCell<Vec<Option<(u64, HeaderValue)>>> = RefCell::new(vec![None; SLOTS]));
    KNOWN.with_borrow_mut(|known| match &mut known[(value % SLOTS as u64) as usize] {
        Some((own, text)) if *own == value => text.clone(),
        slot => slot.insert((value, value.into())).1.clone(),
    })
}

/// Sets all but the content type, which belongs to whoever made the body.
#[inline]
pub(super) fn write(verdict: &Verdict, headers: &mut HeaderMap) {
    let name = |header: Header| NAMES[header as usize].clone();
    if !verdict.has_only_quota() {
        verdict.headers(|header, value| {
            if header != Header::ContentType {
                headers.insert(
                    name(header),
                    value.try_into().expect("a verdict's headers are visible ASCII"),
                );
            }
        });
    } else if let Some(quota) = verdict.quota() {
        headers.insert(name(Header::Limit), number(quota.limit));
        headers.insert(name(Header::Remaining), number(quota.remaining));
        headers.insert(name(Header::Reset), number(quota.reset));
    }
}
