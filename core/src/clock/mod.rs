mod system;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// Clocks stop here, in the year 2262, which leaves a `u64` room for any debt on top.
pub(crate) const END_OF_TIME: u64 = i64::MAX as u64;

/// A duration in nanoseconds, saturating.
#[inline]
pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().min(END_OF_TIME.into()) as u64
}

/// Where a limiter reads the time since the Unix epoch.
#[derive(Clone, Debug, Default)]
pub enum Clock {
    /// Monotonic time, anchored to Unix time when the process first reads it.
    #[default]
    System,
    /// Time that moves only when told to.
    Manual(ManualClock),
}

impl Clock {
    /// The time since the Unix epoch.
    #[inline]
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.now_ns())
    }

    /// The time since the Unix epoch, in nanoseconds.
    #[inline(always)]
    pub fn now_ns(&self) -> u64 {
        match self {
            Self::System => system::now(),
            Self::Manual(clock) => clock.0.load(Ordering::Acquire),
        }
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Self {
        Self::Manual(clock)
    }
}

/// A clock for tests and replays. Its clones share one time.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock that stands at this time since the Unix epoch.
    pub fn new(since_epoch: Duration) -> Self {
        Self(Arc::new(AtomicU64::new(nanos(since_epoch))))
    }

    /// Moves the clock to this time since the Unix epoch.
    pub fn set(&self, since_epoch: Duration) {
        self.0.store(nanos(since_epoch), Ordering::Release);
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        let later = |now: u64| Some((now + nanos(by)).min(END_OF_TIME));
        let _ = self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, later);
    }

    /// The time since the Unix epoch.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(Ordering::Acquire))
    }
}
