//! Text that the library hands to the caller.

use std::ffi::{CString, c_char};
use std::fmt::Display;

pub(crate) fn c_string(text: impl Display) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

/// A string for the caller to pass to `floodweir_string_free`.
pub(crate) fn owned_string(text: impl Display) -> *mut c_char {
    c_string(text).into_raw()
}

/// Frees a string that a function stored through a `char **`. Do not shorten it first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_string_free(string: *mut c_char) {
    if !string.is_null() {
        // SAFETY: it came from `owned_string`, and the caller frees it once.
        drop(unsafe { CString::from_raw(string) });
    }
}

/// The version of the library that is loaded; FLOODWEIR_VERSION is that of the header.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
