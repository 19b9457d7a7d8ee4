//! Takes a rule's keys from a request.

use std::ops::Range;

use smallvec::SmallVec;

use crate::address::Address;
use crate::buffer::Bytes;
use crate::config::RuleSpec;
use crate::key::{MAX_VALUE, Part, normalize, trim, write_address};
use crate::proxies::Proxies;
use crate::routing::{Method, Pattern, Reading, each_cookie, each_host, each_param, fold};
use crate::{Identity, Request};

/// The most keys that repeated headers and parameters may give one rule.
const MAX_KEYS: usize = 8;

/// Where tokens usually are.
pub(crate) const TOKEN_HEADERS: [&str; 3] = ["authorization", "x-api-key", "api-key"];

/// What [`Source::looks_like_preflight`] reads, beside those.
pub(crate) const PREFLIGHT_HEADERS: [&str; 5] =
    ["origin", "access-control-request-method", "cookie", "transfer-encoding", "content-length"];

#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub request: &'a Request<'a>,
    pub identity: &'a Identity<'a>,
    pub method: Method,
    pub client: Address,
    pub ipv6_prefix: u8,
    pub spelling: Spelling,
}

/// How `path:` and `param:` values are written in a key.
#[derive(Clone, Copy)]
pub(crate) enum Spelling {
    Current,
    /// As in Redis's format 1, which dropped letter case alone.
    Format1,
}

/// The request has too many values for a key, or one that is too long.
pub(crate) struct Oversized;

/// Where in the buffer a rule's keys are.
pub(crate) enum Keys {
    None,
    One(Range<usize>),
    Many(Vec<Range<usize>>),
}

impl<'a> Source<'a> {
    #[inline(always)]
    pub fn new(
        request: &'a Request,
        identity: &'a Identity,
        client: Address,
        proxies: &Proxies,
    ) -> Self {
        let method = Method::new(request.method);
        Self {
            request,
            identity,
            method,
            client,
            ipv6_prefix: proxies.ipv6_prefix,
            spelling: Spelling::Current,
        }
    }

    /// Whether a browser could have sent it as a CORS preflight, which has no credentials and no body.
    ///
    /// Other headers prove nothing, since proxies add their own. Only authentication can tell if one holds a secret.
    #[inline(always)]
    pub fn looks_like_preflight(&self) -> bool {
        let value = |header| self.request.headers.first(header);
        let has = |header| !value(header).is_empty();
        let [origin, method, cookie, encoding, length] = PREFLIGHT_HEADERS;
        self.method == Method::OPTIONS
            && has(origin)
            && has(method)
            && !(has(cookie) || self.has_token() || self.request.has_password)
            && !has(encoding)
            && matches!(value(length), b"" | b"0")
    }

    pub fn has_token(&self) -> bool {
        TOKEN_HEADERS.iter().any(|header| !self.request.headers.first(header).is_empty())
    }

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

    /// The rule's keys that Redis's format 1 spelled differently for this request, as the old key and the new.
    ///
    /// It is empty too where repeated values that were distinct have become one.
    pub fn format_1_keys(
        &self,
        proxies: &Proxies,
        rule: &RuleSpec,
        pattern: &Pattern,
        reading: Reading,
    ) -> Vec<(Vec<u8>, Vec<u8>)> {
        let client = proxies.first_untrusted(&self.request.peer, self.request.headers);
        let [old, new] =
            [Self { client, spelling: Spelling::Format1, ..*self }, *self].map(|source| {
                let mut out = Bytes::default();
                let places = match source.keys(rule, pattern, reading, &mut out) {
                    Ok(Keys::One(place)) => vec![place],
                    Ok(Keys::Many(places)) => places,
                    Ok(Keys::None) | Err(Oversized) => Vec::new(),
                };
                places.into_iter().map(|place| out[place].to_vec()).collect::<Vec<_>>()
            });
        let paired = old.len() == new.len();
        old.into_iter().zip(new).filter(|(old, new)| paired && old != new).collect()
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
            Part::Route => self.request.route,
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
            Part::Cookie(name) => each_cookie(self.request, name, &mut |value| values.add(value)),
            Part::Host => each_host(self.request, &mut |host| values.add_lower_case(host)),
            Part::Plan => values.add_lower_case(self.identity.plan_name()),
            Part::Path(name) => values.add_normalized(
                &pattern.position(name).map(|i| reading.segment(i)).unwrap_or_default(),
                self.spelling,
            ),
            Part::Param(name) => each_param(self.request, name, &mut |value| {
                values.add_normalized(trim(value), self.spelling)
            }),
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

    fn add_lower_case(&mut self, value: &[u8]) {
        let mut text = Bytes::default();
        text.append(value);
        text.make_ascii_lowercase();
        self.add(&text);
    }

    fn add_normalized(&mut self, value: &[u8], spelling: Spelling) {
        self.oversized |= value.len() > MAX_VALUE;
        let mut text = Bytes::default();
        match spelling {
            _ if self.oversized => return,
            Spelling::Current => normalize(value, &mut text),
            Spelling::Format1 => fold(value, &mut text),
        }
        self.add(&text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Config, Peer, key_label};

    #[test]
    fn a_key_has_a_former_spelling_only_where_it_changed() {
        let yaml =
            "floodweir: {rules: {r: {match: '/{id}', key: path:id+param:name+ip, limit: 1/s}}}";
        let config = Config::from_yaml(yaml, "").unwrap();
        let former = |path: &str, name: &str, peer: &str| {
            let (form, identity) = ([("name", name)], Identity::default());
            let request = Request { peer: Peer::parse(peer), form: &form, ..Request::default() };
            let client = config.proxies.client(&request.peer, request.headers);
            let source = Source::new(&request, &identity, client, &config.proxies);
            let (rule, reading) =
                (&config.rules[0], Reading { text: path.as_bytes(), folded: false });
            let keys = source.format_1_keys(&config.proxies, rule, &rule.matches[0], reading);
            keys.iter().map(|(old, new)| [key_label(old), key_label(new)]).collect::<Vec<_>>()
        };
        assert!(former("/7", " Kim ", "2001:db8::1").is_empty());
        assert!(former("/123e4567-E89B-12d3-a456-426614174000", "+", "192.0.2.1").is_empty());
        assert_eq!(
            former("/07", "Kím", "64:ff9b::c633:6401"),
            [[
                "path:id=07&param:name=kím&ip=64:ff9b::/64",
                "path:id=7&param:name=kim&ip=198.51.100.1"
            ]]
        );
    }
}
