//! The caller's lists of fields and roles, as the rules read them.

use floodweir_rules::{Fields, Roles};

use crate::pointer::array;
use crate::result::Fallible;
use crate::{floodweir_field, floodweir_str};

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
