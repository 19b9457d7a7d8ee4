//! The boundaries of calendar windows, in Unix seconds.
//!
//! Each is worked out from the anchor itself, so a month that is too short for the 31st moves no later one.

mod anchor;
mod zone;

use std::cell::Cell;
use std::time::Duration;

use jiff::Span;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

pub use self::anchor::Anchor;

/// The length of a calendar limit's window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CalendarUnit {
    /// From one midnight to the next.
    Day,
    /// From one Monday to the next.
    Week,
    /// From one 1st to the next.
    Month,
    /// From one 1 January to the next.
    Year,
}

impl CalendarUnit {
    pub(crate) const ALL: [Self; 4] = [Self::Day, Self::Week, Self::Month, Self::Year];

    /// Its mean length, which is a calendar limit's period.
    pub const fn mean_length(self) -> Duration {
        Duration::from_secs([86_400, 604_800, 2_629_746, 31_556_952][self as usize])
    }

    pub(crate) fn with_length(period: Duration) -> Option<Self> {
        Self::ALL.into_iter().find(|unit| unit.mean_length() == period)
    }

    /// Its word in a limit.
    pub fn as_str(self) -> &'static str {
        ["day", "week", "month", "year"][self as usize]
    }
}

/// A sequence of windows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Calendar {
    pub(crate) unit: CalendarUnit,
    pub(crate) anchor: Anchor,
}

thread_local! {
    /// The last window that was worked out, which new keys and sweeps ask for again and again.
    static LAST: Cell<Option<(Calendar, u64, u64)>> = const { Cell::new(None) };
}

impl Calendar {
    /// The start and end of the window that has this second.
    pub(crate) fn window(self, second: u64) -> (u64, u64) {
        match LAST.get() {
            Some((calendar, start, end)) if calendar == self && (start..end).contains(&second) => {
                (start, end)
            }
            _ => {
                let (_, start, end) = self.with_boundaries(|boundaries| boundaries.around(second));
                LAST.set(Some((self, start, end)));
                (start, end)
            }
        }
    }

    /// The end of the window that comes so many after the one that has this second.
    pub(crate) fn later_end(self, second: u64, windows: u64) -> u64 {
        self.with_boundaries(|boundaries| {
            boundaries.at(boundaries.around(second).0.saturating_add_unsigned(windows))
        })
    }

    fn with_boundaries<T>(self, read: impl FnOnce(Boundaries<'_>) -> T) -> T {
        let (unit, origin) = (self.unit, self.anchor.origin());
        self.anchor.zone().with_rules(|zone| read(Boundaries { unit, origin, zone }))
    }
}

struct Boundaries<'z> {
    unit: CalendarUnit,
    origin: DateTime,
    zone: &'z TimeZone,
}

impl Boundaries<'_> {
    /// The boundary so many units from the anchor. One past the year 9999 never comes.
    fn at(&self, index: i64) -> u64 {
        let span = match self.unit {
            CalendarUnit::Day => Span::new().try_days(index),
            CalendarUnit::Week => Span::new().try_weeks(index),
            CalendarUnit::Month => Span::new().try_months(index),
            CalendarUnit::Year => Span::new().try_years(index),
        };
        span.and_then(|span| self.origin.checked_add(span))
            .and_then(|local| self.zone.to_ambiguous_timestamp(local).compatible())
            .map_or(u64::MAX, |boundary| boundary.as_second().max(0) as u64)
    }

    /// The index of the first boundary after this second, the boundary before it, and that one.
    fn around(&self, second: u64) -> (i64, u64, u64) {
        let origin = Offset::UTC.to_timestamp(self.origin).map_or(0, |origin| origin.as_second());
        let mut index =
            (second as i64 - origin).div_euclid(self.unit.mean_length().as_secs() as i64) + 1;
        let (mut start, mut end) = (self.at(index - 1), self.at(index));
        while start > second {
            (index, start, end) = (index - 1, self.at(index - 2), start);
        }
        while end <= second {
            (index, start, end) = (index + 1, end, self.at(index + 1));
        }
        (index, start, end)
    }
}
