use std::fmt;
use std::time::Duration;

use crate::Receipt;
use crate::clock::nanos;

/// Whether a call may go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// A whole word: copying the padding after a byte that was just written stalls the CPU.
#[repr(u64)]
pub enum Outcome {
    /// It may.
    Allowed,
    /// Not yet.
    Denied,
    /// Never: its cost is above the capacity, so waiting cannot help.
    TooCostly,
}

/// The answer to one call. A call that is not allowed has changed nothing.
///
/// Times are rounded up to a nanosecond. Equality ignores the receipt.
#[derive(Clone, Copy)]
#[must_use = "a call that was refused must not go ahead"]
pub struct Decision {
    pub(crate) outcome: Outcome,
    pub(crate) remaining: u64,
    /// The delay when allowed, and the time to a retry when denied.
    pub(crate) wait: u64,
    pub(crate) reset_after: u64,
    /// Stands for no charge if its digest is 0.
    pub(crate) receipt: Receipt,
}

impl Decision {
    #[inline]
    pub(crate) const fn new(outcome: Outcome, remaining: u64, wait: u64, reset_after: u64) -> Self {
        Self { outcome, remaining, wait, reset_after, receipt: Receipt::EMPTY }
    }

    /// The answer to a new key that a full table has no room for.
    pub(crate) const fn turned_away(retry_after: u64) -> Self {
        Self::new(Outcome::Denied, 0, retry_after, retry_after)
    }

    /// The refusal of a key that is shut out for this much longer, or for its own wait if that is longer.
    pub(crate) fn held_back(self, left: u64) -> Self {
        let receipt = Receipt { charged_at: self.receipt.charged_at, ..Receipt::EMPTY };
        let (wait, reset_after) = (left.max(self.retry_after_ns()), left.max(self.reset_after));
        Self { receipt, ..Self::new(Outcome::Denied, 0, wait, reset_after) }
    }

    /// An allowing decision that was made elsewhere. Its receipt is empty.
    pub fn allowed(remaining: u64, reset_after: Duration, delay: Duration) -> Self {
        Self::new(Outcome::Allowed, remaining, nanos(delay), nanos(reset_after))
    }

    /// A denial that was made elsewhere.
    pub fn denied(remaining: u64, retry_after: Duration, reset_after: Duration) -> Self {
        Self::new(Outcome::Denied, remaining, nanos(retry_after), nanos(reset_after))
    }

    /// A refusal of a cost above the capacity that was made elsewhere.
    pub fn too_costly(remaining: u64, reset_after: Duration) -> Self {
        Self::new(Outcome::TooCostly, remaining, 0, nanos(reset_after))
    }

    /// Whether the call may go ahead, after any [`delay`](Self::delay).
    #[inline]
    pub fn is_allowed(&self) -> bool {
        self.outcome == Outcome::Allowed
    }

    /// Allowed, denied or too costly.
    #[inline]
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The largest cost that would pass right after this call.
    #[inline]
    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// When denied, the shortest wait after which the same cost passes.
    #[inline]
    pub fn retry_after(&self) -> Option<Duration> {
        (self.outcome == Outcome::Denied).then(|| Duration::from_nanos(self.wait))
    }

    /// The shortest wait after which the whole capacity is available again.
    #[inline]
    pub fn reset_after(&self) -> Duration {
        Duration::from_nanos(self.reset_after)
    }

    /// How long an allowed call has to wait: zero, except from a leaky bucket or a
    /// reservation.
    #[inline]
    pub fn delay(&self) -> Duration {
        Duration::from_nanos(self.delay_ns())
    }

    /// [`retry_after`](Self::retry_after) in nanoseconds, or 0 unless denied.
    #[inline]
    pub fn retry_after_ns(&self) -> u64 {
        if self.outcome == Outcome::Denied { self.wait } else { 0 }
    }

    /// [`reset_after`](Self::reset_after) in nanoseconds.
    #[inline]
    pub fn reset_after_ns(&self) -> u64 {
        self.reset_after
    }

    /// [`delay`](Self::delay) in nanoseconds.
    #[inline]
    pub fn delay_ns(&self) -> u64 {
        if self.is_allowed() { self.wait } else { 0 }
    }

    /// Proof of the charge, which is empty unless the call was charged.
    #[inline]
    pub fn receipt(&self) -> Receipt {
        if self.receipt.digest == 0 { Receipt::default() } else { self.receipt }
    }

    /// The Unix time in nanoseconds that the figures count from, or 0 if no clock was read for them.
    #[inline]
    pub fn time_ns(&self) -> u64 {
        self.receipt.charged_at
    }
}

/// Whether the call is allowed.
impl From<Decision> for bool {
    #[inline]
    fn from(decision: Decision) -> Self {
        decision.is_allowed()
    }
}

impl PartialEq for Decision {
    fn eq(&self, other: &Self) -> bool {
        let figures = |d: &Self| (d.outcome, d.remaining, d.wait, d.reset_after);
        figures(self) == figures(other)
    }
}

impl Eq for Decision {}

impl fmt::Debug for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decision")
            .field("outcome", &self.outcome)
            .field("remaining", &self.remaining)
            .field("retry_after", &self.retry_after())
            .field("reset_after", &self.reset_after())
            .field("delay", &self.delay())
            .finish()
    }
}
