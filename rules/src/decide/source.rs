//! Takes a rule's keys from a request.

use std::borrow::Cow;
use std::ops::Range;

use percent_encoding::percent_decode;
use smallvec::SmallVec;

use crate::address::Address;
use crate::buffer::Bytes;
use crate::config::RuleSpec;
use crate::key::{MAX_VALUE, Part, write_address};
use crate::routing::{Method, Pattern, Reading, fold};
use crate::{Identity, Request};

/// The most keys that repeated headers and parameters may give one rule.
const MAX_KEYS: usize = 8;

pub(super) struct Source<'a> {
    pub request: &'a Request<'a>,
    pub identity: &'a Identity<'a>,
    pub method: Method,

    pub client: Address,
    pub ipv6_prefix: u8,
}

/// The request has too many values for a key, or one that is too long.
pub(super) struct Oversized;

/// Where in the buffer a rule's keys are.
pub(super) enum Keys {
    None,
    One(Range<usize>),
    Many(Vec<Range<usize>>),
}

impl Source<'_> {
    #[inline(always)]
    pub fn address(&self, out: &mut Bytes) {
        write_address(self.client, self.request.peer_name, self.ipv6_prefix, out);
    }

    /// Appends the keys of the first alternative that the request has.
    #[inline(always)]
    pub fn keys(
        &self,
        rule: &RuleSpec,
        pattern: &Pattern,
        reading: Reading,
        out: &mut Bytes,
    ) -> Result<Keys, Oversized> {
        let start = out.len();
        'alternatives: for alternative in &rule.key {
            for (i, part) in alternative.0.iter().enumerate() {
                match self.part(part, pattern, reading, out)? {
                    Keys::One(_) => {}
                    Keys::None => {
                        out.truncate(start);
                        continue 'alternatives;
                    }
                    Keys::Many(values) => {
                        let rest = &alternative.0[i + 1..];
                        match self.combine(start, values, rest, (pattern, reading), out)? {
                            Keys::None => {
                                out.truncate(start);
                                continue 'alternatives;
                            }
                            keys => return Ok(keys),
                        }
                    }
                }
            }
            return Ok(Keys::One(start..out.len()));
        }
        if rule.skip_missing {
            return Ok(Keys::None);
        }
        self.address(out);
        Ok(Keys::One(start..out.len()))
    }

    /// Makes every combination, once a part has had several `values`. The parts before it begin at `start`.
    #[cold]
    fn combine(
        &self,
        start: usize,
        values: Vec<Range<usize>>,
        rest: &[Part],
        (pattern, reading): (&Pattern, Reading),
        out: &mut Bytes,
    ) -> Result<Keys, Oversized> {
        let mut keys: Vec<_> = values
            .iter()
            .map(|value| [&out[start..values[0].start], &out[value.clone()]].concat())
            .collect();
        for part in rest {
            let values = match self.part(part, pattern, reading, out)? {
                Keys::None => return Ok(Keys::None),
                Keys::One(value) => vec![value],
                Keys::Many(values) => values,
            };
            if keys.len() * values.len() > MAX_KEYS {
                return Err(Oversized);
            }
            keys = keys
                .iter()
                .flat_map(|key| values.iter().map(|value| [key, &out[value.clone()]].concat()))
                .collect();
        }
        out.truncate(start);
        let place = |key: &Vec<u8>| {
            out.append(key);
            out.len() - key.len()..out.len()
        };
        Ok(Keys::Many(keys.iter().map(place).collect()))
    }

    /// Appends each distinct value of one part.
    #[inline(always)]
    fn part(
        &self,
        part: &Part,
        pattern: &Pattern,
        reading: Reading,
        out: &mut Bytes,
    ) -> Result<Keys, Oversized> {
        let start = out.len();
        let value = match part {
            Part::Global => {
                part.write(&[], out);
                return Ok(Keys::One(start..out.len()));
            }
            Part::Ip => {
                self.address(out);
                return Ok(Keys::One(start..out.len()));
            }
            Part::User => self.identity.user,
            Part::ApiKey => self.identity.api_key,
            Part::Tenant => self.identity.tenant,
            _ => return self.looked_up(part, pattern, reading, out),
        };
        match value.len() {
            0 => return Ok(Keys::None),
            1..=MAX_VALUE => part.write(value, out),
            _ => return Err(Oversized),
        }
        Ok(Keys::One(start..out.len()))
    }

    fn looked_up(
        &self,
        part: &Part,
        pattern: &Pattern,
        reading: Reading,
        out: &mut Bytes,
    ) -> Result<Keys, Oversized> {
        let mut values = Values { part, out, found: SmallVec::new(), oversized: false };
        match part {
            Part::Attr(name) => self.identity.attrs.each(name, &mut |value| values.add(value)),
            Part::Header(name) => {
                self.request.headers.each(name, &mut |value| values.add(value.trim_ascii()))
            }
            Part::Path(name) => values.add_folded(
                &pattern.position(name).map(|i| reading.segment(i)).unwrap_or_default(),
            ),
            Part::Param(name) => {
                let query =
                    self.request.target.splitn(2, |&b| b == b'?').nth(1).unwrap_or_default();
                // Some servers end the query at a `#`, and some do not.
                let cut =
                    query.iter().position(|&b| b == b'#').map_or(&[][..], |end| &query[..end]);
                for pair in [query, cut].into_iter().flat_map(|query| query.split(|&b| b == b'&')) {
                    let (own, value) =
                        pair.split_at(pair.iter().position(|&b| b == b'=').unwrap_or(pair.len()));
                    if form_decode(own).eq_ignore_ascii_case(name.as_bytes()) {
                        values.add_folded(trim(&form_decode(value.get(1..).unwrap_or_default())));
                    }
                }
                self.request.form.each(name, &mut |value| values.add_folded(trim(value)));
            }
            _ => {
                let mut endpoint = Bytes::default();
                endpoint.append(self.method.name().as_bytes());
                endpoint.append(b" ");
                endpoint.append(pattern.path.as_bytes());
                values.add(&endpoint);
            }
        }
        match &*values.found {
            _ if values.oversized => Err(Oversized),
            [] => Ok(Keys::None),
            [one] => Ok(Keys::One(one.clone())),
            many => Ok(Keys::Many(many.to_vec())),
        }
    }
}

struct Values<'a> {
    part: &'a Part,
    out: &'a mut Bytes,
    found: SmallVec<[Range<usize>; 2]>,
    oversized: bool,
}

impl Values<'_> {
    fn add(&mut self, value: &[u8]) {
        self.oversized |= value.len() > MAX_VALUE;
        if self.oversized || value.is_empty() {
            return;
        }
        let start = self.out.len();
        self.part.write(value, self.out);
        if self.found.iter().any(|other| self.out[other.clone()] == self.out[start..]) {
            self.out.truncate(start);
        } else {
            self.found.push(start..self.out.len());
            self.oversized = self.found.len() > MAX_KEYS;
        }
    }

    fn add_folded(&mut self, value: &[u8]) {
        self.oversized |= value.len() > MAX_VALUE;
        if !self.oversized {
            let mut folded = Bytes::default();
            fold(value, &mut folded);
            self.add(&folded);
        }
    }
}

fn form_decode(text: &[u8]) -> Cow<'_, [u8]> {
    match text.contains(&b'+') {
        true => percent_decode(
            &text.iter().map(|&b| if b == b'+' { b' ' } else { b }).collect::<Vec<_>>(),
        )
        .collect(),
        false => percent_decode(text).into(),
    }
}

/// Drops all that either `trim` or `strip` drops in Java.
fn trim(value: &[u8]) -> &[u8] {
    match str::from_utf8(value) {
        Ok(text) => text.trim_matches(|c: char| c <= ' ' || c.is_whitespace()).as_bytes(),
        Err(_) => value.trim_ascii(),
    }
}
