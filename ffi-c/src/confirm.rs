//! The optional output that says whether a change was applied.

use std::mem::MaybeUninit;

use floodweir::backend::Pending;

/// Blocks for the answer, if the caller wants it.
pub(crate) fn confirm(change: Pending<bool>, applied: Option<&mut MaybeUninit<bool>>) {
    if let Some(applied) = applied {
        applied.write(change.wait());
    }
}
