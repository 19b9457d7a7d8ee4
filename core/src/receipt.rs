use std::fmt;

/// Proof of one charge, for [`refund`](crate::Limiter::refund), [`settle`](crate::Limiter::settle)
/// or [`cancel`](crate::Limiter::cancel) on the limiter that issued it. Use it once.
///
/// It knows its key. The default receipt is empty: it stands for no charge, and does nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Receipt {
    pub(crate) digest: u64,
    pub(crate) cost: u64,
    /// What a unit of cost was worth, so that scaling down does not inflate a refund.
    pub(crate) step: u64,
    pub(crate) charged_at: u64,
    /// When the key would recover if nothing more were charged.
    pub(crate) recovers_at: u64,
}

impl Receipt {
    /// What was charged.
    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// The receipt as plain words, to carry it through another language. They must stay in the
    /// process: they include the key's secret digest.
    #[inline]
    pub fn to_words(&self) -> [u64; 5] {
        [self.digest, self.cost, self.step, self.charged_at, self.recovers_at]
    }

    /// The inverse of [`to_words`](Self::to_words). All zeros make the empty receipt.
    #[inline]
    pub fn from_words([digest, cost, step, charged_at, recovers_at]: [u64; 5]) -> Self {
        Self { digest, cost, step, charged_at, recovers_at }
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("cost", &self.cost).finish_non_exhaustive()
    }
}
