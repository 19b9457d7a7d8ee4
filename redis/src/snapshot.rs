//! A decision's figures, from the state that a script returned.
//!
//! The scripts only decide and store. The figures are worked out here, where integers are wide and time is not
//! Redis's, and where the same state can answer a refused client again. Times are Unix microseconds on Redis's clock.

use std::time::Duration;

use floodweir::{Algorithm, Decision, Limit};

/// A key's state, as the algorithm's Lua file describes it. For a log that refused, `y` is when that call fits.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot {
    pub limit: Limit,
    pub now: u64,
    pub amount: u64,
    pub x: u64,
    pub y: u64,
    pub z: u64,
}

pub(crate) fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

fn narrow(wide: u128) -> u64 {
    wide.try_into().unwrap_or(u64::MAX)
}

impl Snapshot {
    /// The same state, once time has passed with no calls.
    pub fn later(self, elapsed: u64) -> Self {
        Self { now: self.now.saturating_add(elapsed), ..self }
    }

    pub fn allowed(&self, delay: u64) -> Decision {
        Decision::allowed(self.remaining(), self.reset_after(), Duration::from_micros(delay))
    }

    /// The refusal of a cost that needs `wait` more microseconds.
    pub fn refused(&self, cost: u64, wait: u64) -> Decision {
        if cost > self.limit.capacity() {
            return Decision::too_costly(self.remaining(), self.reset_after());
        }
        let retry_after = Duration::from_micros(wait);
        Decision::denied(self.remaining(), retry_after, self.reset_after().max(retry_after))
    }

    /// How long a cost waits for its turn. If it is `charged`, this state has it already.
    pub fn delay(&self, cost: u64, charged: bool) -> u64 {
        let before = if charged { -i128::from(cost) } else { 0 };
        match self.limit.algorithm() {
            _ if cost == 0 => 0,
            Algorithm::LeakyBucket => self.drain_time(before),
            Algorithm::Gcra => {
                self.drain_time(before + i128::from(cost) - i128::from(self.limit.capacity()))
            }
            _ => 0,
        }
    }

    /// What tells the algorithm's refund which charge was the last one in this state.
    pub fn mark(&self) -> [u64; 2] {
        match self.limit.algorithm() {
            Algorithm::Gcra | Algorithm::LeakyBucket => [self.x, self.y],
            Algorithm::FixedWindow | Algorithm::SlidingCounter => [self.x, 0],
            Algorithm::SlidingLog => [self.z, 0],
        }
    }

    pub fn remaining(&self) -> u64 {
        let period = u128::from(self.period());
        let used = match self.limit.algorithm() {
            Algorithm::Gcra | Algorithm::LeakyBucket => narrow(self.debt().div_ceil(period)),
            Algorithm::FixedWindow | Algorithm::SlidingCounter => {
                let (start, count, previous) = self.window(self.windows_passed());
                let left = period - u128::from(self.now.saturating_sub(start));
                count + narrow((u128::from(previous) * left).div_ceil(period))
            }
            Algorithm::SlidingLog => self.x,
        };
        self.limit.capacity().saturating_sub(used)
    }

    pub fn reset_after(&self) -> Duration {
        Duration::from_micros(match self.limit.algorithm() {
            Algorithm::SlidingLog => self.z.saturating_sub(self.now),
            _ => self.wait(self.limit.capacity()),
        })
    }

    /// The shortest wait after which a cost within the capacity passes. A log knows only the cost that it refused.
    pub fn wait(&self, cost: u64) -> u64 {
        let spare = self.limit.capacity().saturating_sub(cost);
        let passes_at = match self.limit.algorithm() {
            Algorithm::Gcra | Algorithm::LeakyBucket => return self.drain_time(-i128::from(spare)),
            Algorithm::FixedWindow | Algorithm::SlidingCounter => {
                let windows = self.y.saturating_sub(spare).div_ceil(self.amount.max(1));
                let (start, count, previous) = self.window(windows);
                let (room, period) = (spare - count, self.period());
                if previous > room {
                    let still_counted =
                        u128::from(room) * u128::from(period) / u128::from(previous);
                    start.saturating_add(period - narrow(still_counted))
                } else if windows > 0 {
                    start
                } else {
                    0
                }
            }
            Algorithm::SlidingLog => self.y,
        };
        passes_at.saturating_sub(self.now)
    }

    fn period(&self) -> u64 {
        micros(self.limit.period())
    }

    /// What a bucket lacks, in tokens times the period.
    fn debt(&self) -> u128 {
        match self.x.checked_sub(self.now) {
            Some(whole) => u128::from(whole) * u128::from(self.limit.amount()) + u128::from(self.y),
            None => 0,
        }
    }

    /// How long until a bucket's debt, with `tokens` more, has drained.
    fn drain_time(&self, tokens: i128) -> u64 {
        let debt = self.debt().saturating_add_signed(tokens * i128::from(self.period()));
        narrow(debt.div_ceil(self.limit.amount().into()))
    }

    fn windows_passed(&self) -> u64 {
        self.now.saturating_sub(self.x) / self.period()
    }

    /// The start, the count and the previous count of the window that comes so many after the state's own.
    fn window(&self, later: u64) -> (u64, u64, u64) {
        if later == 0 {
            return (self.x, self.y, self.z);
        }
        let amount = self.amount.max(1);
        let count = self.y.saturating_sub((later - 1).saturating_mul(amount));
        let previous = count.min(amount);
        let slides = self.limit.algorithm() == Algorithm::SlidingCounter;
        let start = self.x.saturating_add(later.saturating_mul(self.period()));
        (start, count - previous, if slides { previous } else { 0 })
    }
}
