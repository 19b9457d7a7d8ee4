//! The date and zone from which a calendar limit's windows are counted.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time, date};
use jiff::fmt::temporal::{DateTimeParser, Pieces, PiecesOffset, TimeZoneAnnotationKind};
use jiff::tz::{AmbiguousOffset, Offset};

use super::zone::Zone;
use crate::Error;

const MAX_LENGTH: usize = 128;
/// Dates are kept as seconds since the last second of 1899, which leaves 0 for none.
const BEFORE_1900: i64 = -2_208_988_801;
const SHAPE: &str = "write it as 2027-01-31, 2027-01-31T09:00 or 2027-01-31T09:00[Asia/Seoul]";

/// A billing date: the local time, in a zone, at which one window of a calendar limit begins.
///
/// It parses from a date, or from RFC 9557 with or without the offset. The default zone is UTC.
///
/// ```
/// let anchor: floodweir::Anchor = "2027-01-31T09:00+09:00[Asia/Seoul]".parse()?;
/// assert_eq!(anchor.to_string(), "2027-01-31T09:00[Asia/Seoul]");
/// # Ok::<(), floodweir::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Anchor(NonZeroU64);

impl Anchor {
    /// Midnight in UTC, on Mondays, on the 1st and on 1 January.
    pub(crate) const DEFAULT: Self = Self::pack(0, Zone::UTC);

    const fn pack(seconds: u64, zone: Zone) -> Self {
        Self(NonZeroU64::new(seconds << Zone::BITS | zone.0 as u64).expect("no zone's code is 0"))
    }

    fn new(origin: DateTime, zone: Zone) -> Result<Self, String> {
        let second = Offset::UTC.to_timestamp(origin).ok().map(Timestamp::as_second);
        let second = second.filter(|_| (1900..=2900).contains(&origin.year()));
        let second = second.ok_or("the year must be from 1900 to 2900")?;
        Ok(Self::pack((second - BEFORE_1900) as u64, zone))
    }

    /// What follows `from` and `in` in a limit.
    pub(crate) fn from_words(from: Option<&str>, zone: Option<&str>) -> Result<Self, String> {
        let zone = zone.map(|name| match name.starts_with(['+', '-']) {
            true => (DateTimeParser::new().parse_time_zone(name))
                .and_then(|zone| zone.to_fixed_offset())
                .map_err(|_| format!("`{name}` is not an offset, such as +09:00"))
                .and_then(Zone::fixed),
            false => Zone::named(name),
        });
        match (from.map(read).transpose()?, zone.transpose()?) {
            (Some((_, Some(_))), Some(_)) => Err("the date has a zone already; remove `in`".into()),
            (Some((origin, own)), zone) => Self::new(origin, own.or(zone).unwrap_or(Zone::UTC)),
            (None, zone) => Ok(Self::pack(0, zone.unwrap_or(Zone::UTC))),
        }
    }

    /// Writes ` from DATE in ZONE`, without the defaults.
    pub(crate) fn write_words(self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.seconds() > 0 {
            write!(f, " from {}", self.origin().strftime(self.format()))?;
        }
        if self.zone() == Zone::UTC { Ok(()) } else { write!(f, " in {}", self.zone()) }
    }

    /// The anchor as one number, which means the same in every process and is never 0.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0.get()
    }

    /// The inverse of [`to_bits`](Self::to_bits).
    pub fn from_bits(bits: u64) -> Option<Self> {
        let anchor = Self(NonZeroU64::new(bits)?);
        Zone::from_code(anchor.zone().0).map(|_| anchor)
    }

    /// For bits that were an anchor's in this process.
    #[inline]
    pub(crate) fn from_known_bits(bits: u64) -> Self {
        NonZeroU64::new(bits).map_or(Self::DEFAULT, Self)
    }

    fn seconds(self) -> u64 {
        self.0.get() >> Zone::BITS
    }

    pub(super) fn zone(self) -> Zone {
        Zone((self.0.get() & ((1 << Zone::BITS) - 1)) as u32)
    }

    pub(super) fn origin(self) -> DateTime {
        match Timestamp::from_second(BEFORE_1900 + self.seconds() as i64) {
            Ok(origin) if self.seconds() > 0 => Offset::UTC.to_datetime(origin),
            // A Monday.
            _ => date(2024, 1, 1).into(),
        }
    }

    fn format(self) -> &'static str {
        match self.origin().time() {
            time if time == Time::midnight() => "%F",
            time if time.second() == 0 => "%FT%R",
            _ => "%FT%T",
        }
    }
}

/// A local time, and its zone if the text has one.
fn read(text: &str) -> Result<(DateTime, Option<Zone>), String> {
    let pieces = Pieces::parse(text).map_err(|_| format!("{text:?} is not a date; {SHAPE}"))?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let zone = match pieces.time_zone_annotation().map(|annotation| annotation.kind()) {
        Some(TimeZoneAnnotationKind::Named(name)) => Zone::named(name.as_str())?,
        Some(TimeZoneAnnotationKind::Offset(offset)) => Zone::fixed(*offset)?,
        _ => return Ok((local, pieces.to_numeric_offset().map(Zone::fixed).transpose()?)),
    };
    let local = zone.with_rules(|rules| match pieces.offset() {
        None => Some(local),
        Some(PiecesOffset::Zulu) => {
            Offset::UTC.to_timestamp(local).ok().map(|at| rules.to_datetime(at))
        }
        Some(given) => match rules.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => [offset; 2],
            AmbiguousOffset::Gap { before, after } | AmbiguousOffset::Fold { before, after } => {
                [before, after]
            }
        }
        .contains(&given.to_numeric_offset())
        .then_some(local),
    });
    let local = local
        .ok_or_else(|| format!("{text:?} has an offset that {zone} has not then; leave it out"))?;
    Ok((local, Some(zone)))
}

impl FromStr for Anchor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.len() {
            ..=MAX_LENGTH => read(text.trim()),
            _ => Err(format!("it must be at most {MAX_LENGTH} bytes long")),
        }
        .and_then(|(origin, zone)| Self::new(origin, zone.unwrap_or(Zone::UTC)))
        .map_err(|fix| Error::InvalidSetting(format!("invalid anchor: {fix}")))
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.origin().strftime(self.format()))?;
        if self.zone() == Zone::UTC { Ok(()) } else { write!(f, "[{}]", self.zone()) }
    }
}

impl fmt::Debug for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Anchor({self})")
    }
}
