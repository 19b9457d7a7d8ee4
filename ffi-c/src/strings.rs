//! Strings with a length, and lists of named ones.

use std::ffi::c_char;

use floodweir_rules::{Fields, Roles};

use crate::pointer::{array, bytes};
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

/// The caller's fields, read in place.
pub(crate) struct FieldList<'a>(&'a [floodweir_field]);

impl<'a> FieldList<'a> {
    #[inline]
    pub(crate) unsafe fn new(
        fields: *const floodweir_field,
        count: usize,
        name: &str,
    ) -> Fallible<Self> {
        // SAFETY: the header's contract for pointers.
        let fields = unsafe { array(fields, count, name) }?;
        for field in fields {
            // SAFETY: as above.
            unsafe { field.name.read(name).and(field.value.read(name)) }?;
        }
        Ok(Self(fields))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        // SAFETY: `new` was promised that they are valid for 'a, and found that none fails.
        let read = |text: floodweir_str| unsafe { text.read("") }.unwrap_or_default();
        (self.0.iter()).map(move |field| (read(field.name), read(field.value)))
    }
}

impl Fields for FieldList<'_> {
    fn each<'s>(&'s self, wanted: &str, visit: &mut dyn FnMut(&'s [u8])) {
        for (name, value) in self.iter() {
            if name.eq_ignore_ascii_case(wanted.as_bytes()) {
                visit(value);
            }
        }
    }
}

/// The caller's roles, read in place.
pub(crate) struct RoleList<'a>(&'a [floodweir_str]);

impl RoleList<'_> {
    #[inline]
    pub(crate) unsafe fn new(
        roles: *const floodweir_str,
        count: usize,
        name: &str,
    ) -> Fallible<Self> {
        // SAFETY: the header's contract for pointers.
        let roles = unsafe { array(roles, count, name) }?;
        for role in roles {
            // SAFETY: as above.
            unsafe { role.read(name) }?;
        }
        Ok(Self(roles))
    }
}

impl Roles for RoleList<'_> {
    fn each(&self, visit: &mut dyn FnMut(&[u8])) {
        // SAFETY: `new` was promised that they are valid, and found that none fails.
        self.0.iter().for_each(|role| visit(unsafe { role.read("") }.unwrap_or_default()));
    }
}
