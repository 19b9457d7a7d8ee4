use std::ops::Range;
use std::time::Duration;

use crate::calendar::Calendar;
use crate::{Anchor, CalendarUnit, Error};

const MAX_AMOUNT: u64 = 1_000_000_000_000;
const MAX_LOG_AMOUNT: u64 = 1_000_000;
const MIN_PERIOD: Duration = Duration::from_millis(1);
const MAX_PERIOD: Duration = Duration::from_secs(366 * 86_400);
/// A hundred years, with their leap days.
const MAX_REFILL: Duration = Duration::from_secs(36_525 * 86_400);

/// The [family](Limit::family) of every `concurrent` limit, and of no other.
pub(crate) const PERMITS_FAMILY: u32 = (1 << 24) - 1;

/// How a [`Limit`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    /// A token bucket that starts full and refills continuously.
    Gcra,
    /// A bucket whose decisions carry a delay that spaces calls evenly.
    LeakyBucket,
    /// A count that starts over at each multiple of the period since the Unix epoch.
    FixedWindow,
    /// This window's count, plus the part of the previous one that the last period covers.
    SlidingCounter,
    /// The exact costs of the last period.
    SlidingLog,
    /// A count that starts over at each boundary of a civil day, week, month or year.
    Calendar,
    /// A count of the calls that have begun and not ended.
    Concurrent,
}

impl Algorithm {
    pub(crate) const ALL: [Self; 7] = [
        Self::Gcra,
        Self::LeakyBucket,
        Self::FixedWindow,
        Self::SlidingCounter,
        Self::SlidingLog,
        Self::Calendar,
        Self::Concurrent,
    ];

    /// Whether it is a token or leaky bucket.
    #[inline]
    pub fn is_bucket(self) -> bool {
        matches!(self, Self::Gcra | Self::LeakyBucket)
    }

    /// Whether it is a fixed or calendar window. Those follow the wall clock, and take grants.
    #[inline]
    pub fn is_quota(self) -> bool {
        matches!(self, Self::FixedWindow | Self::Calendar)
    }
}

/// How much one key may spend in a period. Every value of this type is valid.
///
/// It parses from, and prints as, `[algorithm] AMOUNT/PERIOD [burst B | queue Q]`,
/// `calendar AMOUNT/UNIT [from DATE] [in ZONE]` or `concurrent N`.
///
/// ```
/// # use {floodweir::Limit, std::time::Duration};
/// let typed = Limit::gcra(100, Duration::from_secs(60))?.with_burst(20)?;
/// assert_eq!(typed, "100/m burst 20".parse()?);
/// # Ok::<(), floodweir::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limit {
    algorithm: Algorithm,
    amount: u64,
    period: Duration,
    capacity: u64,
    anchor: Option<Anchor>,
}

impl Limit {
    /// `amount` each `period`. The amount goes from 1 to 10^12 (10^6 for a sliding log), and the
    /// period from 1 ms to 366 days. A calendar's is the [mean length](CalendarUnit::mean_length) of
    /// its unit, and that of `concurrent` is zero.
    pub fn new(algorithm: Algorithm, amount: u64, period: Duration) -> Result<Self, Error> {
        if !(1..=MAX_AMOUNT).contains(&amount) {
            return invalid(format!("the amount must be from 1 to {MAX_AMOUNT}"));
        }
        if algorithm == Algorithm::SlidingLog && amount > MAX_LOG_AMOUNT {
            return invalid(format!(
                "a sliding-log's amount must be at most {MAX_LOG_AMOUNT}; use sliding-counter for more"
            ));
        }
        let (is_valid, rule) = match algorithm {
            Algorithm::Calendar => {
                (CalendarUnit::with_length(period).is_some(), "a day, week, month or year")
            }
            Algorithm::Concurrent => (period.is_zero(), "zero"),
            _ => ((MIN_PERIOD..=MAX_PERIOD).contains(&period), "from 1ms to 366d"),
        };
        if !is_valid {
            return invalid(format!("the period must be {rule}"));
        }
        let capacity = match algorithm {
            Algorithm::LeakyBucket => 1,
            _ => amount,
        };
        let anchor = (algorithm == Algorithm::Calendar).then_some(Anchor::DEFAULT);
        Ok(Self { algorithm, amount, period, capacity, anchor })
    }

    /// A token bucket that holds `amount`, unless [`with_burst`](Self::with_burst) says otherwise.
    pub fn gcra(amount: u64, period: Duration) -> Result<Self, Error> {
        Self::new(Algorithm::Gcra, amount, period)
    }

    /// A leaky bucket with no queue, unless [`with_queue`](Self::with_queue) gives it one.
    pub fn leaky_bucket(amount: u64, period: Duration) -> Result<Self, Error> {
        Self::new(Algorithm::LeakyBucket, amount, period)
    }

    /// A fixed window.
    pub fn fixed_window(amount: u64, period: Duration) -> Result<Self, Error> {
        Self::new(Algorithm::FixedWindow, amount, period)
    }

    /// A sliding-window counter.
    pub fn sliding_counter(amount: u64, period: Duration) -> Result<Self, Error> {
        Self::new(Algorithm::SlidingCounter, amount, period)
    }

    /// A sliding log.
    pub fn sliding_log(amount: u64, period: Duration) -> Result<Self, Error> {
        Self::new(Algorithm::SlidingLog, amount, period)
    }

    /// A calendar window, in UTC unless [`with_anchor`](Self::with_anchor) says otherwise.
    pub fn calendar(amount: u64, unit: CalendarUnit) -> Result<Self, Error> {
        Self::new(Algorithm::Calendar, amount, unit.mean_length())
    }

    /// At most this many permits held at once.
    pub fn concurrent(permits: u64) -> Result<Self, Error> {
        Self::new(Algorithm::Concurrent, permits, Duration::ZERO)
    }

    /// Sets the date and zone from which a calendar's windows are counted.
    pub fn with_anchor(self, anchor: Anchor) -> Result<Self, Error> {
        match self.algorithm {
            Algorithm::Calendar => Ok(Self { anchor: Some(anchor), ..self }),
            other => invalid(format!("a {other} has no date or zone; remove it, or use calendar")),
        }
    }

    /// Sets how much a token bucket holds. An empty one must refill within 100 years.
    pub fn with_burst(self, burst: u64) -> Result<Self, Error> {
        match self.algorithm {
            Algorithm::Gcra => self.with_capacity("burst", burst, 0),
            Algorithm::LeakyBucket => invalid("a leaky-bucket has no burst; write `queue`".into()),
            other => invalid(format!("a {other} has no burst; remove it, or use gcra")),
        }
    }

    /// Sets how much may wait in a leaky bucket, behind the call that is leaving.
    pub fn with_queue(self, queue: u64) -> Result<Self, Error> {
        match self.algorithm {
            Algorithm::LeakyBucket => self.with_capacity("queue", queue, 1),
            other => invalid(format!("a {other} has no queue; remove it, or use leaky-bucket")),
        }
    }

    fn with_capacity(self, name: &str, value: u64, implied: u64) -> Result<Self, Error> {
        let refills = MAX_REFILL.as_nanos() * u128::from(self.amount) / self.period.as_nanos();
        let capacity = value.saturating_add(implied);
        if !(1..=MAX_AMOUNT).contains(&capacity) {
            let (least, most) = (1 - implied, MAX_AMOUNT - implied);
            return invalid(format!("the {name} must be from {least} to {most}"));
        }
        if u128::from(capacity) > refills {
            let most = refills - u128::from(implied);
            return invalid(format!(
                "the bucket would take over 100 years to refill; lower the {name} to {most}, or raise the rate"
            ));
        }
        Ok(Self { capacity, ..self })
    }

    /// How this limit counts.
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// What a key may spend each period.
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// The period that the amount is for.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// Whether a customer could be billed on it: it is a calendar or fixed window, or its period is a day or more.
    #[doc(hidden)]
    pub fn is_long_term(&self) -> bool {
        match self.algorithm() {
            Algorithm::Concurrent => false,
            algorithm => algorithm.is_quota() || self.period() >= Duration::from_secs(86_400),
        }
    }

    /// The largest cost that can ever pass: the burst, the queue plus one, or else the amount.
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// A calendar's unit.
    pub fn calendar_unit(&self) -> Option<CalendarUnit> {
        self.anchor.and(CalendarUnit::with_length(self.period))
    }

    /// The date and zone from which a calendar's windows are counted.
    pub fn anchor(&self) -> Option<Anchor> {
        self.anchor
    }

    /// The start and end of a calendar's window at a time, all since the Unix epoch. `anchor` replaces the limit's.
    pub fn calendar_window(
        &self,
        time: Duration,
        anchor: Option<Anchor>,
    ) -> Option<Range<Duration>> {
        let calendar = Calendar { unit: self.calendar_unit()?, anchor: anchor.or(self.anchor)? };
        let (start, end) = calendar.window(crate::clock::nanos(time) / 1_000_000_000);
        Some(Duration::from_secs(start)..Duration::from_secs(end))
    }

    /// 24 bits that are equal for limits whose states mean the same. Redis stores them.
    #[doc(hidden)]
    pub fn family(&self) -> u32 {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let (algorithm, amount) = match self.algorithm {
            Algorithm::Gcra | Algorithm::LeakyBucket => (Algorithm::Gcra, self.amount),
            Algorithm::Concurrent => return PERMITS_FAMILY,
            other => (other, 0),
        };
        let mix = |hash: u64, word: u64| (hash.rotate_left(29) ^ word).wrapping_mul(ODD);
        let words = [algorithm as u64, self.period.as_nanos() as u64, amount, 0];
        ((words.into_iter().fold(ODD, mix) >> 40) as u32).min(PERMITS_FAMILY - 1)
    }
}

fn invalid(message: String) -> Result<Limit, Error> {
    Err(Error::InvalidLimit(message))
}
