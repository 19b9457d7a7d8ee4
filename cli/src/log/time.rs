//! The spellings of time in logs, read exactly into Unix nanoseconds.

use chrono::DateTime;

use super::Unreadable;

/// Nanoseconds in a second.
pub const SECOND: u64 = 1_000_000_000;
/// The start of the year 2200. A later time is nearly always a count of milliseconds.
const END_OF_TIME: u64 = 7_258_118_400 * SECOND;

/// Reads Unix seconds or RFC 3339.
pub fn parse(text: &str) -> Result<u64, Unreadable> {
    if !text.contains(':') {
        return from_seconds(text);
    }
    // The second reading is slower, and also takes a zone without its colon, as `strftime` writes it.
    from_date(
        DateTime::parse_from_rfc3339(text).or_else(|_| text.parse()).or(Err(Unreadable::Time))?,
    )
}

fn from_date(time: DateTime<chrono::FixedOffset>) -> Result<u64, Unreadable> {
    in_range(time.timestamp_nanos_opt().and_then(|ns| u64::try_from(ns).ok()))
}

fn in_range(ns: Option<u64>) -> Result<u64, Unreadable> {
    ns.filter(|&ns| ns < END_OF_TIME).ok_or(Unreadable::TimeRange)
}

/// Reads a decimal digit by digit, since a double holds today's time only to about 200 ns.
fn from_seconds(text: &str) -> Result<u64, Unreadable> {
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, exponent.parse::<i8>().or(Err(Unreadable::Time))?),
        None => (text, 0),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    if whole.is_empty() || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return Err(Unreadable::Time);
    }
    let places = (whole.len() + 9).saturating_add_signed(exponent.into());
    let mut digits = digits.chain(std::iter::repeat(b'0')).take(places);
    in_range(
        digits.try_fold(0u64, |ns, digit| ns.checked_mul(10)?.checked_add((digit - b'0').into())),
    )
}

/// Reads the time between an access log's brackets. It asks the calendar once for each hour of log.
#[derive(Default)]
pub struct AccessClock {
    /// The last time that was read in full, without its minutes and seconds, and the start of its hour.
    hour: Option<([u8; 15], [u8; 6], u64)>,
}

impl AccessClock {
    /// Reads `17/May/2015:10:05:03 +0000`, with or without a fraction, or what [`parse`] reads.
    #[inline]
    pub fn parse(&mut self, text: &[u8]) -> Result<u64, Unreadable> {
        let parts = split_hour(text);
        if let (Some((date, zone, into_hour)), Some(hour)) = (parts, &self.hour)
            && (*date, *zone) == (hour.0, hour.1)
        {
            return in_range(Some(hour.2 + into_hour));
        }
        let time = parse_in_full(text)?;
        self.hour = parts
            .and_then(|(date, zone, into_hour)| Some((*date, *zone, time.checked_sub(into_hour)?)));
        Ok(time)
    }
}

#[cold]
fn parse_in_full(text: &[u8]) -> Result<u64, Unreadable> {
    let text = str::from_utf8(text).or(Err(Unreadable::Time))?;
    DateTime::parse_from_str(text, "%d/%b/%Y:%H:%M:%S%.f %z")
        .map_or_else(|_| parse(text), from_date)
}

/// Splits the usual spelling into its date and hour, its zone, and the nanoseconds into the hour.
#[inline]
fn split_hour(text: &[u8]) -> Option<(&[u8; 15], &[u8; 6], u64)> {
    let (date @ [.., b':'], rest) = text.split_first_chunk::<15>()? else { return None };
    let (clock, zone @ [b' ', ..]) = rest.split_last_chunk::<6>()? else { return None };
    let [m @ b'0'..=b'5', mm @ b'0'..=b'9', b':', s @ b'0'..=b'5', ss @ b'0'..=b'9'] = *clock
    else {
        return None;
    };
    let number = |tens: u8, ones: u8| u64::from((tens - b'0') * 10 + (ones - b'0'));
    Some((date, zone, (number(m, mm) * 60 + number(s, ss)) * SECOND))
}

/// Writes a time as RFC 3339, in UTC.
pub fn format(ns: u64) -> String {
    DateTime::from_timestamp_nanos(ns as i64).to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true)
}
