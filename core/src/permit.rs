//! Permits of a `concurrent` limit, as guards that release them.

use std::sync::Arc;

use crate::limit::PERMITS_FAMILY;
use crate::operation::Adjust;
use crate::store::Shape;
use crate::table::digest_of;
use crate::{Decision, Key, Limiter, Receipt};

/// Permits that are held until this is dropped.
#[derive(Debug)]
#[must_use = "dropping a permit releases it"]
pub struct Permit<'a> {
    limiter: &'a Limiter,
    receipt: Receipt,
}

/// A [`Permit`] that keeps its limiter, so that it can move into a task or a response body.
#[derive(Debug)]
#[must_use = "dropping a permit releases it"]
pub struct OwnedPermit {
    limiter: Arc<Limiter>,
    receipt: Receipt,
}

impl Limiter {
    /// Takes one permit of a `concurrent` limit, if one is free. Under any other limit, the call stays charged.
    ///
    /// ```
    /// let limiter = floodweir::Limiter::new("concurrent 1".parse()?);
    /// let permit = limiter.acquire("ann").unwrap();
    /// assert!(limiter.acquire("ann").is_err());
    /// drop(permit);
    /// assert!(limiter.acquire("ann").is_ok());
    /// # Ok::<(), floodweir::Error>(())
    /// ```
    #[inline]
    pub fn acquire<M>(&self, key: impl Key<M>) -> Result<Permit<'_>, Decision> {
        self.hold(self.decide([Some(Shape::PERMITS), None], &key, (1, None)))
    }

    /// The guard for the permits of one of this limiter's decisions, such as that of [`wait`](Self::wait) or
    /// [`check_cost`](Self::check_cost). A refusal comes back as the error.
    #[inline]
    pub fn hold(&self, decision: Decision) -> Result<Permit<'_>, Decision> {
        if decision.is_allowed() {
            Ok(Permit { limiter: self, receipt: decision.receipt })
        } else {
            Err(decision)
        }
    }

    /// As [`hold`](Self::hold), for a guard that borrows nothing.
    pub fn hold_owned(self: &Arc<Self>, decision: Decision) -> Result<OwnedPermit, Decision> {
        let receipt = decision.receipt;
        decision
            .is_allowed()
            .then(|| OwnedPermit { limiter: self.clone(), receipt })
            .ok_or(decision)
    }

    /// Releases the permits of a receipt. Any other charge stays.
    ///
    /// Call it once for each receipt. A second call would release the permits of the key's other calls.
    #[inline]
    pub fn release(&self, receipt: Receipt) {
        if receipt.is_permit() {
            self.release_permits(receipt.digest, receipt.cost());
        }
    }

    fn release_permits(&self, digest: u64, cost: u64) {
        let charge = Receipt::charge(cost, PERMITS_FAMILY);
        let (store, receipt) = (&self.0.store, Receipt { digest, charge, ..Receipt::EMPTY });
        let refund = || Adjust::Refund(receipt, cost);
        if digest_of(digest) == digest
            && !store.table.has_refused()
            && self.0.try_as(Shape::PERMITS, digest, &refund()).is_ok()
        {
            store.waiters.wake(digest);
        } else {
            self.redeem(receipt, refund());
        }
    }
}

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.limiter.release(self.receipt);
    }
}

impl Drop for OwnedPermit {
    fn drop(&mut self) {
        self.limiter.release(self.receipt);
    }
}
