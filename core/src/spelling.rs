//! The spelling of a limit: `[algorithm] AMOUNT/PERIOD [burst B | queue Q]`,
//! `calendar AMOUNT/UNIT [from DATE] [in ZONE]` or `concurrent N`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{Algorithm, Anchor, CalendarUnit, Error, Limit};

const MAX_LENGTH: usize = 1024;
const SHAPE: &str = "write `[algorithm] AMOUNT/PERIOD [burst B | queue Q]`, as in `100/m burst 20`";
const SECOND: u64 = 1_000_000_000;

/// Nanoseconds and names, longest unit first. The two finest let every typed period print exactly.
const UNITS: [(u64, &[&str]); 7] = [
    (86_400 * SECOND, &["d", "day", "days"]),
    (3_600 * SECOND, &["h", "hr", "hrs", "hour", "hours"]),
    (60 * SECOND, &["m", "min", "mins", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1_000_000, &["ms", "msec", "msecs", "milli", "millis", "millisecond", "milliseconds"]),
    (1_000, &["us"]),
    (1, &["ns"]),
];

/// The names of each [`CalendarUnit`].
const CALENDAR_UNITS: [&[&str]; 4] = [
    UNITS[0].1,
    &["w", "wk", "week", "weeks"],
    &["mo", "month", "months"],
    &["y", "yr", "year", "years"],
];

/// Reads a duration that is spelled as a limit's period is: `20ms`, `15 min`, `h`.
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    read("duration", text, |words| {
        let duration = words.duration()?;
        words.end("write one whole number and one unit, as in `90s`")?;
        Ok(duration)
    })
    .map_err(Error::InvalidSetting)
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        read("limit", text, |words| words.limit()).map_err(Error::InvalidLimit)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(unit), Some(anchor)) = (self.calendar_unit(), self.anchor()) {
            let word = if unit == CalendarUnit::Day { "calendar " } else { "" };
            write!(f, "{word}{}/{}", self.amount(), unit.as_str())?;
            return anchor.write_words(f);
        }
        if self.algorithm() == Algorithm::Concurrent {
            return write!(f, "concurrent {}", self.amount());
        }
        if self.algorithm() != Algorithm::Gcra {
            write!(f, "{} ", self.algorithm())?;
        }
        write!(f, "{}/", self.amount())?;
        let period = self.period().as_nanos() as u64;
        if let Some((unit, names)) = UNITS.iter().find(|(unit, _)| period.is_multiple_of(*unit)) {
            if period != *unit {
                write!(f, "{}", period / unit)?;
            }
            f.write_str(names[0])?;
        }
        match (self.algorithm(), self.capacity()) {
            (Algorithm::Gcra, burst) if burst != self.amount() => write!(f, " burst {burst}"),
            (Algorithm::LeakyBucket, size) if size > 1 => write!(f, " queue {}", size - 1),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(name(*self))
    }
}

fn name(algorithm: Algorithm) -> &'static str {
    match algorithm {
        Algorithm::Gcra => "gcra",
        Algorithm::LeakyBucket => "leaky-bucket",
        Algorithm::FixedWindow => "fixed-window",
        Algorithm::SlidingCounter => "sliding-counter",
        Algorithm::SlidingLog => "sliding-log",
        Algorithm::Calendar => "calendar",
        Algorithm::Concurrent => "concurrent",
    }
}

fn read<T>(
    what: &str,
    text: &str,
    parse: impl FnOnce(&mut Words<'_>) -> Result<T, String>,
) -> Result<T, String> {
    if text.len() > MAX_LENGTH {
        return Err(format!("invalid {what}: it must be at most {MAX_LENGTH} bytes long"));
    }
    let period = text.split_once('/').map_or(text, |(_, period)| period);
    let has_capital_m = period.split(|c: char| !c.is_alphabetic()).any(|word| word == "M");
    match has_capital_m {
        true => {
            Err("`M` could mean minutes or months; write `m` or `min` for minutes, or `month`"
                .into())
        }
        false => parse(&mut Words(&text.to_ascii_lowercase())),
    }
    .map_err(|fix| format!("invalid {what} {text:?}: {fix}"))
}

/// The text that is still to be read.
struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    fn take(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let text = self.0.trim_start();
        let (word, rest) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
        self.0 = rest;
        word
    }

    fn word(&mut self) -> &'a str {
        self.take(|c| c.is_alphabetic() || c == '-' || c == '_')
    }

    /// A number too big for `u64` saturates, so that the range check can name the range.
    fn number(&mut self, what: &str) -> Result<Option<u64>, String> {
        match self.take(|c| c.is_ascii_digit() || matches!(c, '.' | ',' | '_' | '-' | '+')) {
            "" => Ok(None),
            digits if digits.bytes().all(|b| b.is_ascii_digit()) => {
                Ok(Some(digits.parse().unwrap_or(u64::MAX)))
            }
            other => Err(format!(
                "{what} must be a whole number with no sign or separator, not `{other}`; \
                 for a fraction use another unit, as in `30/m` or `1/1500ms`"
            )),
        }
    }

    fn duration(&mut self) -> Result<Duration, String> {
        const CHOICES: &str = "use ms, s, m, h or d";
        let count = self.number("a length of time")?.unwrap_or(1);
        let word = self.take(char::is_alphabetic);
        let (unit, _) = match UNITS.iter().find(|(_, names)| names.contains(&word)) {
            Some(unit) => unit,
            None if word.is_empty() => return Err(format!("the unit is missing; {CHOICES}")),
            None => return Err(format!("`{word}` is not a unit; {CHOICES}, as in `30d`")),
        };
        let nanos = count.checked_mul(*unit).ok_or("the time is too long; use at most 366d")?;
        Ok(Duration::from_nanos(nanos))
    }

    fn algorithm(&mut self) -> Result<Option<Algorithm>, String> {
        if !self.0.trim_start().starts_with(char::is_alphabetic) {
            return Ok(None);
        }
        match self.word() {
            "token-bucket" => Ok(Some(Algorithm::Gcra)),
            word => {
                Algorithm::ALL.into_iter().find(|a| name(*a) == word).map(Some).ok_or_else(|| {
                    let names = Algorithm::ALL.map(name).join(", ");
                    format!("`{word}` is not an algorithm; use token-bucket, {names}, or none")
                })
            }
        }
    }

    fn limit(&mut self) -> Result<Limit, String> {
        let algorithm = self.algorithm()?;
        if algorithm == Some(Algorithm::Concurrent) {
            const SHAPE: &str = "write `concurrent N` with no period, as in `concurrent 10`";
            let permits =
                self.number("the amount")?.ok_or(format!("the amount is missing; {SHAPE}"))?;
            return self
                .end(SHAPE)
                .and_then(|()| Limit::concurrent(permits).map_err(|e| e.to_string()));
        }
        let amount = self.amount()?;
        let mut ahead = Words(self.0);
        let (count, word) = (ahead.number("a length of time")?, ahead.take(char::is_alphabetic));
        let unit = CalendarUnit::ALL
            .into_iter()
            .find(|unit| CALENDAR_UNITS[*unit as usize].contains(&word));
        match (algorithm, unit) {
            (Some(Algorithm::Calendar), None) => {
                Err("a calendar's unit is day, week, month or year".into())
            }
            (Some(Algorithm::Calendar), Some(unit)) => ahead.calendar(amount, count, unit),
            (_, None | Some(CalendarUnit::Day)) => {
                self.rate(algorithm.unwrap_or(Algorithm::Gcra), amount)
            }
            (None, Some(unit)) => ahead.calendar(amount, count, unit),
            (Some(other), Some(_)) => Err(format!(
                "`{word}` is a unit of the calendar; remove `{other}`, or give it days, as in `7d` or `30d`"
            )),
        }
    }

    /// The amount, and the `/` after it.
    fn amount(&mut self) -> Result<u64, String> {
        let amount = self.number("the amount")?.ok_or(format!("the amount is missing; {SHAPE}"))?;
        let suffix = self.take(char::is_alphabetic);
        let bytes = |shift: u32| {
            let bytes = amount.saturating_mul(1 << shift);
            format!(
                "the amount has no unit; to count bytes, write {bytes} for it, and give each call its size as its cost"
            )
        };
        match (suffix, self.take(|c| c == '/')) {
            ("", "/") => Ok(amount),
            ("r" | "req" | "requests", "/") => {
                Err(format!("the amount has no unit; remove `{suffix}`"))
            }
            ("b", "/") => Err(bytes(0)),
            ("kb" | "kib", "/") => Err(bytes(10)),
            ("mb" | "mib", "/") => Err(bytes(20)),
            ("gb" | "gib", "/") => Err(bytes(30)),
            _ => Err(format!("a `/` must follow the amount; {SHAPE}")),
        }
    }

    fn rate(&mut self, algorithm: Algorithm, amount: u64) -> Result<Limit, String> {
        let limit = Limit::new(algorithm, amount, self.duration()?).map_err(|e| e.to_string())?;
        let before = self.0;
        let limit = match self.take(char::is_alphabetic) {
            word @ ("burst" | "queue") => {
                let size = self.number(&format!("the {word}"))?;
                let size = size.ok_or(format!("a number must follow `{word}`"))?;
                let resize = if word == "burst" { Limit::with_burst } else { Limit::with_queue };
                resize(limit, size).map_err(|e| e.to_string())?
            }
            word @ ("from" | "in") => {
                return Err(format!(
                    "only a calendar has `{word}`, as in `calendar 100/day in Asia/Seoul`"
                ));
            }
            _ => {
                self.0 = before;
                limit
            }
        };
        self.end(SHAPE)?;
        Ok(limit)
    }

    /// What follows a calendar's unit.
    fn calendar(
        &self,
        amount: u64,
        count: Option<u64>,
        unit: CalendarUnit,
    ) -> Result<Limit, String> {
        if count.is_some_and(|count| count != 1) {
            return Err(format!(
                "a calendar counts by one {}; for another length use days, as in `fixed-window {amount}/90d`",
                unit.as_str()
            ));
        }
        let (mut from, mut zone) = (None, None);
        let words: Vec<_> = self.0.split_whitespace().collect();
        for clause in words.chunk_by(|_, next| !["from", "in"].contains(next)) {
            match clause {
                ["from", date @ ..] if from.is_none() && !date.is_empty() => {
                    from = Some(date.join(" "))
                }
                ["in", name] if zone.is_none() => zone = Some(*name),
                _ => {
                    return Err(format!(
                        "{:?} is left over; write `calendar AMOUNT/UNIT [from DATE] [in ZONE]`, as in `1000/month from 2027-01-31 in Europe/Paris`",
                        clause.join(" ")
                    ));
                }
            }
        }
        let anchor = Anchor::from_words(from.as_deref(), zone)?;
        Limit::calendar(amount, unit)
            .and_then(|limit| limit.with_anchor(anchor))
            .map_err(|e| e.to_string())
    }

    fn end(&self, fix: &str) -> Result<(), String> {
        match self.0.trim() {
            "" => Ok(()),
            rest => Err(format!("{rest:?} is left over; {fix}")),
        }
    }
}
