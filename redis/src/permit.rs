//! Permits of a shared `concurrent` limit, as guards that release them.

use floodweir::backend::Pending;

use crate::answer::{Answer, Receipt};
use crate::limiter::SharedLimiter;

/// Permits that are held, and renewed in Redis, until this is dropped.
#[derive(Debug)]
#[must_use = "dropping a permit releases it"]
pub struct SharedPermit {
    limiter: SharedLimiter,
    receipt: Receipt,
}

impl SharedLimiter {
    /// Takes so many permits of a `concurrent` limit, if they are free. Under any other limit, the call stays charged.
    ///
    /// Dropping the result releases them too.
    #[expect(clippy::result_large_err, reason = "a box would cost each refusal an allocation")]
    pub fn acquire(
        &self,
        key: impl AsRef<[u8]>,
        permits: u64,
    ) -> Pending<Result<SharedPermit, Answer>> {
        let limiter = self.clone();
        self.check_cost(key, permits).map(move |answer| match answer.is_allowed() {
            true => Ok(SharedPermit { limiter, receipt: answer.receipt() }),
            false => Err(answer),
        })
    }

    /// Releases the permits of a receipt, and does not wait for Redis. Any other charge stays.
    pub fn release(&self, receipt: Receipt) {
        if receipt.is_permit() {
            drop(self.refund(receipt));
        }
    }
}

impl Drop for SharedPermit {
    fn drop(&mut self) {
        self.limiter.release(self.receipt);
    }
}
