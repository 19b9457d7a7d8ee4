//! The spellings of single values.

use std::ops::RangeInclusive;
use std::time::Duration;

use floodweir::{Algorithm, Limit};

use crate::words::{relaxed, show_duration, suggest};

/// The most limits in one rule, plan or own limit.
pub(crate) const MAX_LIMITS: usize = 8;

pub(super) const BOOLEANS: &[(&str, bool)] =
    &[("true", true), ("false", false), ("on", true), ("off", false), ("yes", true), ("no", false)];

pub(super) fn word<T: Copy>(text: &str, words: &[(&str, T)]) -> Result<T, String> {
    let found = words.iter().find(|(word, _)| relaxed(word) == relaxed(text));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let known: Vec<_> = words.iter().map(|(word, _)| *word).collect();
        format!("`{text}` is not known; {}", suggest(text, &known))
    })
}

pub(super) fn integer(text: &str, range: RangeInclusive<u64>) -> Result<u64, String> {
    let number = text.replace('_', "").parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| {
        format!("`{text}` must be a whole number from {} to {}", range.start(), range.end())
    })
}

pub(super) fn fraction(text: &str) -> Result<f64, String> {
    let (above, below) = text
        .strip_suffix('%')
        .map(|percent| (percent, "100"))
        .or(text.split_once('/'))
        .unwrap_or((text, "1"));
    let number =
        above.trim().parse::<f64>().and_then(|above| Ok(above / below.trim().parse::<f64>()?));
    let number = number.ok().filter(|&number| number > 0.0 && number <= 1.0);
    number.ok_or_else(|| format!("`{text}` must be above 0 and at most 1, such as 0.8 or 80%"))
}

pub(super) fn percent(text: &str) -> Result<u8, String> {
    let percent = fraction(text).map_or(0.0, |share| share * 100.0);
    let is_whole = percent >= 0.5 && (percent - percent.round()).abs() < 1e-9;
    // `1` could be meant as 1% or as all.
    match is_whole && text != "1" {
        true => Ok(percent.round() as u8),
        false => Err(format!("`{text}` must be a whole percentage from 1% to 100%, such as 80%")),
    }
}

pub(super) fn duration(text: &str, range: RangeInclusive<Duration>) -> Result<Duration, String> {
    let duration = match text {
        "0" => Duration::ZERO,
        _ => floodweir::parse_duration(text).map_err(|error| error.to_string())?,
    };
    let (least, most) = (show_duration(*range.start()), show_duration(*range.end()));
    range
        .contains(&duration)
        .then_some(duration)
        .ok_or_else(|| format!("`{text}` must be from {least} to {most}"))
}

/// Sizes are binary, as in Spring: `1MB` is 1,048,576 bytes.
pub(super) fn size(text: &str) -> Result<usize, String> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale = match &*unit.trim().to_ascii_lowercase() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        _ => 0,
    };
    let bytes = number.parse::<usize>().ok().and_then(|number| number.checked_mul(scale));
    bytes
        .filter(|&bytes| bytes >= 1 << 20)
        .ok_or_else(|| format!("`{text}` must be a whole size of at least 1MB, such as 256MB"))
}

/// `None` is `unlimited`.
pub(super) fn limit(text: &str) -> Result<Option<Limit>, floodweir::Error> {
    match text.eq_ignore_ascii_case("unlimited") {
        true => Ok(None),
        false => text.parse().map(Some),
    }
}

/// The limits of one list; none is `unlimited`.
pub(super) fn limits(list: Vec<Option<Limit>>) -> Result<Vec<Limit>, String> {
    let limits: Vec<_> = list.iter().flatten().copied().collect();
    match (list.len(), limits.len()) {
        (0, _) => Err("write a limit such as `100/m`, or `unlimited`".into()),
        (1, _) => Ok(limits),
        (all, real) if all != real => {
            Err("`unlimited` cannot stand beside other limits; keep one or the other".into())
        }
        (all, _) if all > MAX_LIMITS => Err(format!("a list may have at most {MAX_LIMITS} limits")),
        _ if limits.iter().filter(|limit| limit.algorithm() == Algorithm::Concurrent).count()
            > 1 =>
        {
            Err("a list may have only one `concurrent`; keep the lowest".into())
        }
        _ => match (1..limits.len()).find(|&i| limits[..i].contains(&limits[i])) {
            Some(i) => Err(format!("`{}` is listed twice; keep one", limits[i])),
            None => Ok(limits),
        },
    }
}

/// A customer's custom limits, as a host supplies them.
pub(crate) fn own_limits(text: &str) -> Result<Vec<Limit>, String> {
    let list: Result<_, _> = text.split(',').map(|part| limit(part.trim())).collect();
    limits(list.map_err(|error| error.to_string())?)
}

pub(super) fn statuses(text: &str) -> Result<RangeInclusive<u16>, String> {
    match text.to_ascii_lowercase().as_bytes() {
        &[class @ b'1'..=b'5', b'x', b'x'] => {
            Some(u16::from(class - b'0') * 100).map(|first| first..=first + 99)
        }
        _ => text
            .parse()
            .ok()
            .filter(|status| (100..600).contains(status))
            .map(|status| status..=status),
    }
    .ok_or_else(|| format!("`{text}` must be a status such as 401, or a class such as 4xx"))
}
