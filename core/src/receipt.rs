use std::fmt;

/// Proof of one charge, for [`refund`](crate::Limiter::refund), [`settle`](crate::Limiter::settle)
/// or [`cancel`](crate::Limiter::cancel) on the limiter that issued it. Use it once.
///
/// It knows its key. The default receipt is empty: it stands for no charge, and does nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Receipt {
    pub(crate) digest: u64,
    /// The cost, and above it the limit's family.
    pub(crate) charge: u64,
    /// What a unit of cost was worth, so that scaling down does not inflate a refund.
    pub(crate) step: u64,
    pub(crate) charged_at: u64,
    /// When the key would recover if nothing more were charged.
    pub(crate) recovers_at: u64,
}

impl Receipt {
    pub(crate) const EMPTY: Self =
        Self { digest: 0, charge: 0, step: 0, charged_at: 0, recovers_at: 0 };

    /// Every cost that a limit admits is below 2^40.
    const COST_BITS: u32 = 40;

    #[inline]
    pub(crate) fn charge(cost: u64, family: u32) -> u64 {
        cost.min((1 << Self::COST_BITS) - 1) | u64::from(family) << Self::COST_BITS
    }

    /// What was charged.
    #[inline]
    pub fn cost(&self) -> u64 {
        self.charge & ((1 << Self::COST_BITS) - 1)
    }

    /// The receipt for a part of the charge.
    #[doc(hidden)]
    #[must_use]
    pub fn with_cost(self, cost: u64) -> Self {
        Self { charge: Self::charge(cost, self.family()), ..self }
    }

    /// The receipt as another limit would have issued it, whose charge counts until then.
    #[doc(hidden)]
    #[must_use]
    pub fn foreign(self, recovers_at: u64) -> Self {
        Self { charge: self.cost(), recovers_at, ..self }
    }

    /// The [family](crate::Limit::family) of the limit that issued it.
    #[doc(hidden)]
    pub fn family(&self) -> u32 {
        (self.charge >> Self::COST_BITS) as u32
    }

    /// Whether it is for permits of a `concurrent` limit.
    #[inline]
    pub fn is_permit(&self) -> bool {
        self.family() == crate::limit::PERMITS_FAMILY
    }

    /// The Unix time in nanoseconds at which the key would recover if nothing more were charged.
    #[doc(hidden)]
    pub fn recovers_at(&self) -> u64 {
        self.recovers_at
    }

    /// The key's digest in its table, or 0 if this stands for no charge.
    #[doc(hidden)]
    #[inline]
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// The receipt as plain words, to carry it through another language. They must stay in the
    /// process: they include the key's secret digest.
    #[inline]
    pub fn to_words(&self) -> [u64; 5] {
        [self.digest, self.charge, self.step, self.charged_at, self.recovers_at]
    }

    /// The inverse of [`to_words`](Self::to_words). All zeros make the empty receipt.
    #[inline]
    pub fn from_words([digest, charge, step, charged_at, recovers_at]: [u64; 5]) -> Self {
        Self { digest, charge, step, charged_at, recovers_at }
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("cost", &self.cost()).finish_non_exhaustive()
    }
}
