mod system;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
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
    /// Monotonic time, anchored to Unix time when the process first reads it. Fixed and calendar
    /// windows follow the wall clock when that is set.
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
    #[inline]
    pub fn now_ns(&self) -> u64 {
        match self {
            Self::System => system::now(),
            Self::Manual(clock) => clock.0.now.load(Ordering::Acquire),
        }
    }

    /// How many nanoseconds the wall clock was ahead of [`now`](Self::now) when that was last read. It is 0
    /// until the wall clock is set or the machine is suspended, and never after.
    #[doc(hidden)]
    #[inline]
    pub fn wall_offset(&self) -> i64 {
        match self {
            Self::System => system::wall_offset(),
            Self::Manual(clock) => clock.0.wall_offset.load(Ordering::Relaxed),
        }
    }

    /// What the wall clock shows at a time of this clock, such as [`Decision::time_ns`](crate::Decision::time_ns).
    #[inline]
    pub fn wall_ns(&self, time_ns: u64) -> u64 {
        time_ns.saturating_add_signed(self.wall_offset())
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Self {
        Self::Manual(clock)
    }
}

/// A clock for tests and replays. Its clones share one time.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<Hands>);

#[derive(Debug, Default)]
struct Hands {
    now: AtomicU64,
    wall_offset: AtomicI64,
}

impl ManualClock {
    /// A clock that stands at this time since the Unix epoch.
    pub fn new(since_epoch: Duration) -> Self {
        Self(Arc::new(Hands { now: nanos(since_epoch).into(), wall_offset: 0.into() }))
    }

    /// Moves the clock to this time since the Unix epoch.
    pub fn set(&self, since_epoch: Duration) {
        self.0.now.store(nanos(since_epoch), Ordering::Release);
    }

    /// Sets the wall clock to this time since the Unix epoch, as an operator would. No time passes.
    pub fn set_wall(&self, since_epoch: Duration) {
        let offset = nanos(since_epoch) as i64 - nanos(self.now()) as i64;
        self.0.wall_offset.store(if offset == 0 { 1 } else { offset }, Ordering::Relaxed);
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        let later = |now: u64| Some((now + nanos(by)).min(END_OF_TIME));
        let _ = self.0.now.fetch_update(Ordering::AcqRel, Ordering::Acquire, later);
    }

    /// The time since the Unix epoch.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.0.now.load(Ordering::Acquire))
    }
}
