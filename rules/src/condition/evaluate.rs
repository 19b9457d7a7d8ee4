//! Applies tests to a request.

use subtle::ConstantTimeEq;

use super::{Clause, Conditions, Expected, Test, Text};
use crate::address::Address;
use crate::buffer::Bytes;
use crate::key::{MAX_VALUE, Part, normalize, trim};
use crate::routing::{Pattern, Reading, each_cookie, each_host, each_param, fold};
use crate::{Identity, Request};

/// What tests read.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub request: &'a Request<'a>,
    pub identity: &'a Identity<'a>,
    pub client: Address,
    /// The pattern that matched, and the reading that it matched.
    pub path: Option<(&'a Pattern, Reading<'a>)>,
}

impl Conditions {
    /// The first of the `chosen` tests that leaves the request out.
    #[inline]
    pub fn leaving_out(&self, facts: &Facts, chosen: impl Fn(&Test) -> bool) -> Option<&Test> {
        [&*self.when, &*self.unless, &*self.inherited]
            .into_iter()
            .find_map(|tests| tests.iter().find(|test| chosen(test) && test.leaves_out(facts)))
    }
}

impl Test {
    #[inline]
    pub fn leaves_out(&self, facts: &Facts) -> bool {
        self.holds(facts) == (self.clause == Clause::Unless)
    }

    fn holds(&self, facts: &Facts) -> bool {
        let Facts { request, identity, client, path } = *facts;
        let (mut any, mut all) = (false, true);
        let mut note = |passes: bool| (any, all) = (any | passes, all & passes);
        match &self.part {
            Part::Global | Part::Endpoint => return true,
            Part::Ip => {
                return match &self.expected {
                    Expected::Range(range) => range.contains(client),
                    _ => client != Address::None,
                };
            }
            Part::User => return self.passes(identity.user, Text::equals),
            Part::ApiKey => return self.passes(identity.api_key, Text::equals),
            Part::Tenant => return self.passes(identity.tenant, Text::equals),
            Part::Route => return self.passes(request.route, Text::equals),
            Part::Plan => {
                return match &self.expected {
                    Expected::Text(text) => text.equals_in_any_case(identity.plan_name()),
                    _ => !identity.plan.is_empty(),
                };
            }
            // The host vouches for each of these, so one is enough.
            Part::Role => {
                identity.roles.each(&mut |role| any |= self.passes(role, Text::equals_in_any_case));
            }
            Part::Attr(name) => {
                identity.attrs.each(name, &mut |value| any |= self.passes(value, Text::equals));
            }
            Part::Host => {
                each_host(request, &mut |host| note(self.passes(host, Text::equals_in_any_case)))
            }
            Part::Header(name) => {
                // A proxy may join repeated lines with commas. Those in a user agent are its own.
                let may_be_list = name != "user-agent";
                request.headers.each(name, &mut |value| {
                    note(self.passes_sent(value, may_be_list, Text::equals_in_any_case))
                });
            }
            Part::Cookie(name) => each_cookie(request, name, &mut |value| {
                note(self.passes_sent(value, false, Text::equals_in_any_case))
            }),
            Part::Param(name) => each_param(request, name, &mut |value| {
                note(self.passes_sent(value, true, Text::equals_in_any_spelling))
            }),
            Part::Path(name) => {
                let Some((pattern, reading)) = path else { return false };
                let value = pattern.position(name).map(|i| reading.segment(i)).unwrap_or_default();
                // A folded reading has lost its letter case. The reading as sent is tested as well.
                return match reading.folded {
                    true => self.passes(&value, Text::equals_in_any_spelling),
                    false => self.passes_sent(&value, true, Text::equals_in_any_spelling),
                };
            }
        }
        any && (all || self.clause == Clause::When)
    }

    #[inline(always)]
    fn passes(&self, value: &[u8], equals: impl Fn(&Text, &[u8]) -> bool) -> bool {
        match &self.expected {
            Expected::Text(text) => equals(text, value),
            _ => !value.is_empty(),
        }
    }

    /// For a value that the client chose. Only a `when` compares it `loosely`.
    #[inline(always)]
    fn passes_sent(
        &self,
        value: &[u8],
        may_be_list: bool,
        loosely: impl Fn(&Text, &[u8]) -> bool,
    ) -> bool {
        // An oversized value also stands for a form that could not be read.
        if value.len() > MAX_VALUE {
            return self.clause == Clause::When;
        }
        if self.clause == Clause::Unless {
            return self.passes(value.trim_ascii(), Text::equals);
        }
        let passes = |value: &[u8]| self.passes(value.trim_ascii(), &loosely);
        passes(value)
            || may_be_list && value.contains(&b',') && value.split(|&b| b == b',').any(passes)
    }
}

impl Text {
    #[inline(always)]
    fn equals(&self, value: &[u8]) -> bool {
        self.compare(&self.bytes, value)
    }

    #[inline(always)]
    fn equals_in_any_case(&self, value: &[u8]) -> bool {
        let value = self.start(&self.bytes, value);
        if self.is_secret {
            let mut folded = Bytes::default();
            fold(value, &mut folded);
            return self.compare(&self.normalized, &folded);
        }
        *value == *self.bytes || value.eq_ignore_ascii_case(&self.bytes)
    }

    fn equals_in_any_spelling(&self, value: &[u8]) -> bool {
        if value.len() > MAX_VALUE {
            return true;
        }
        let mut normalized = Bytes::default();
        normalize(value, &mut normalized);
        self.compare(&self.normalized, &normalized)
            || self.is_prefix && self.equals_in_any_case(trim(value))
    }

    #[inline(always)]
    fn compare(&self, expected: &[u8], value: &[u8]) -> bool {
        let value = self.start(expected, value);
        if self.is_secret { expected.ct_eq(value).into() } else { expected == value }
    }

    /// As much of the value as is compared.
    #[inline(always)]
    fn start<'v>(&self, expected: &[u8], value: &'v [u8]) -> &'v [u8] {
        if self.is_prefix { &value[..value.len().min(expected.len())] } else { value }
    }
}
