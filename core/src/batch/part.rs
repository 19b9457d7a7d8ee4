//! What both tries work on.

use crate::operation::Check;
use crate::store::Handle;
use crate::table::Slot;
use crate::{Clock, Decision, Outcome};

/// One check of one key, and its answer.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub(super) handle: &'a Handle,
    pub(super) digest: u64,
    pub(super) check: Check,
    pub(crate) decision: Decision,
}

impl<'a> Part<'a> {
    #[inline]
    pub(crate) fn new(handle: &'a Handle, digest: u64, check: Check) -> Self {
        Self {
            handle,
            digest,
            check: Check { ..check },
            decision: Decision::new(Outcome::Denied, 0, 0, 0),
        }
    }

    /// Where its key seems to be.
    pub(super) fn slot(&self) -> Option<Slot<'a>> {
        let table = &self.handle.store.table;
        table.find(self.digest, table.is_wide(), true).ok().map(|seen| seen.slot)
    }
}

impl<'a> AsMut<Part<'a>> for Part<'a> {
    #[inline]
    fn as_mut(&mut self) -> &mut Part<'a> {
        self
    }
}

/// Reads the system clock at most once for a whole call.
#[derive(Default)]
pub(super) struct Now(Option<u64>);

impl Now {
    pub(super) fn afresh(&mut self, clock: &Clock) -> u64 {
        self.0 = None;
        self.on(clock)
    }

    #[inline]
    pub(super) fn on(&mut self, clock: &Clock) -> u64 {
        match (clock, self.0) {
            (Clock::System, Some(now)) => now,
            (Clock::System, None) => *self.0.insert(clock.now_ns()),
            (Clock::Manual(_), _) => clock.now_ns(),
        }
    }
}
