//! Strings with a length, and named ones.

use std::ffi::c_char;

use crate::pointer::bytes;
use crate::result::Fallible;

/// Borrowed bytes, which need no NUL after them. All zero is empty.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct floodweir_str {
    /// The first byte.
    pub data: *const c_char,
    /// The number of bytes.
    pub len: usize,
}

/// A header, form field, attribute or setting.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct floodweir_field {
    /// Its name.
    pub name: floodweir_str,
    /// Its value.
    pub value: floodweir_str,
}

/// Borrows a string that ends with a NUL. NULL gives an empty one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_cstr(string: *const c_char) -> floodweir_str {
    // SAFETY: the header's contract for pointers.
    let len = if string.is_null() { 0 } else { unsafe { libc::strlen(string) } };
    floodweir_str { data: string, len }
}

impl floodweir_str {
    #[inline]
    pub(crate) unsafe fn read<'a>(self, name: &str) -> Fallible<&'a [u8]> {
        // SAFETY: the header's contract for pointers.
        unsafe { bytes(self.data.cast(), self.len, name) }
    }
}
