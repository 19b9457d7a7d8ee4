//! Time zones as small numbers that mean the same in every process.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{PoisonError, RwLock};

use jiff::tz::{self, Offset, TimeZone};

/// The codes below twice this are offsets from UTC in minutes, and the rest are hashes of names.
const UTC: i32 = 2048;

/// The named zones that have been used. There are about 600, and they are never freed.
static NAMED: RwLock<BTreeMap<u32, &'static TimeZone>> = RwLock::new(BTreeMap::new());

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Zone(pub(super) u32);

impl Zone {
    pub(super) const BITS: u32 = 29;
    pub(super) const UTC: Self = Self(UTC as u32);

    pub(super) fn fixed(offset: Offset) -> Result<Self, String> {
        match offset.seconds() % 60 {
            0 => Ok(Self((UTC + offset.seconds() / 60) as u32)),
            _ => Err(format!("the offset {offset} must be in whole minutes")),
        }
    }

    pub(super) fn named(name: &str) -> Result<Self, String> {
        if name.eq_ignore_ascii_case("utc") {
            return Ok(Self::UTC);
        }
        let zone = Self::code_of(name);
        let is_it =
            |rules: &TimeZone| rules.iana_name().is_some_and(|own| own.eq_ignore_ascii_case(name));
        match zone.known().or_else(|| zone.look_up(name)) {
            Some(rules) if is_it(rules) => Ok(zone),
            _ => Err(format!("`{name}` is not a time zone; use a name such as Europe/Paris")),
        }
    }

    /// The zone with this code, which may come from another process.
    pub(super) fn from_code(code: u32) -> Option<Self> {
        let zone = Self(code);
        if zone.offset().is_some() || zone.known().is_some() {
            return Some(zone);
        }
        let name = tz::db().available().find(|name| Self::code_of(name.as_str()) == zone)?;
        zone.look_up(name.as_str()).map(|_| zone)
    }

    fn code_of(name: &str) -> Self {
        let hash =
            crate::stable_hash::stable_hash(name.bytes().map(|byte| byte.to_ascii_lowercase()));
        Self((hash >> (32 - Self::BITS)).max(2 * UTC as u32))
    }

    fn known(self) -> Option<&'static TimeZone> {
        NAMED.read().unwrap_or_else(PoisonError::into_inner).get(&self.0).copied()
    }

    fn look_up(self, name: &str) -> Option<&'static TimeZone> {
        let rules = tz::db().get(name).ok()?;
        let mut named = NAMED.write().unwrap_or_else(PoisonError::into_inner);
        Some(named.entry(self.0).or_insert_with(|| Box::leak(Box::new(rules))))
    }

    pub(super) fn offset(self) -> Option<Offset> {
        let minutes = (self.0 < 2 * UTC as u32).then(|| self.0 as i32 - UTC)?;
        Offset::from_seconds(minutes * 60).ok()
    }

    pub(super) fn with_rules<T>(self, read: impl FnOnce(&TimeZone) -> T) -> T {
        match self.offset() {
            Some(offset) => read(&TimeZone::fixed(offset)),
            None => read(self.known().expect("a zone is made only once its rules are known")),
        }
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offset().map(|offset| offset.seconds() / 60) {
            Some(0) => f.write_str("UTC"),
            Some(minutes) => {
                let sign = if minutes < 0 { '-' } else { '+' };
                write!(f, "{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60)
            }
            None => f.write_str(self.known().and_then(TimeZone::iana_name).unwrap_or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bundled_zone_has_a_code_of_its_own() {
        let mut names = BTreeMap::new();
        for name in tz::TimeZoneDatabase::bundled().available() {
            assert_eq!(names.insert(Zone::code_of(name.as_str()).0, name.to_string()), None);
        }
        assert!(names.len() > 500);
    }
}
