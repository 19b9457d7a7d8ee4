//! The rules and keys that a logged request meets.

use std::hash::BuildHasher;

use floodweir::Algorithm;
use floodweir_rules::{Description, Fields, Hit, Identity, Limit, Mode, Reason, Request, Roles};
use foldhash::quality::RandomState;

use super::clients::salt;
use crate::log::format::FORWARDED_FOR;
use crate::log::record::{Field, Head, Record};

/// What a request is taken to have been answered, where the log does not say.
pub const USUAL_STATUS: u16 = 200;
pub const PREFLIGHT: &str = "preflight";

pub fn is_concurrent(limit: &Limit) -> bool {
    limit.algorithm() == Algorithm::Concurrent
}

/// One rule and key that a request met.
#[derive(Clone, Copy)]
pub struct Met {
    /// Stands for the client: the rule, the tier and the key.
    pub digest: u64,
    pub cost: u64,
    pub rule: u16,
    pub tier: u16,
    /// Where the key is in [`Hits::keys`].
    key: (u32, u32),
    /// Whether the request's status keeps its charge.
    pub kept: bool,
    pub enforced: bool,
    pub refused: bool,
    /// Whether its limits include `concurrent`.
    pub takes_permits: bool,
}

/// The rules and keys that one request met, with those of one rule together.
#[derive(Clone, Default)]
pub struct Hits {
    pub met: Vec<Met>,
    keys: Vec<u8>,
    /// Whether its target is too long for any rule to be looked for.
    pub is_too_long: bool,
}

impl Hits {
    pub fn key(&self, met: &Met) -> &[u8] {
        &self.keys[met.key.0 as usize..met.key.1 as usize]
    }

    /// Leaves, of a blocked request's enforced hits, only those of the rule that its response names as refused.
    pub fn blame(&mut self, is_named: impl Fn(&Met) -> bool) {
        // A request that was refused after a wait had passed every rule at first.
        let at_once = self.met.iter().any(|met| met.refused && is_named(met));
        for met in self.met.iter_mut().filter(|met| met.enforced) {
            met.refused = is_named(met) && (met.refused || !at_once);
        }
    }
}

/// Collects what the rules report of each request. Its clones give a client the same digest.
#[derive(Clone)]
pub struct Tracer {
    hasher: RandomState,
    /// Each rule's name and `count-status`, and then the preflight limit's.
    pub rules: Vec<(String, Vec<u16>)>,
    /// The preflight limit, which the rules' description leaves out, once a request has met it.
    pub preflight: Option<Vec<Limit>>,
    /// Those of the last request.
    pub hits: Hits,
}

impl Tracer {
    pub fn new(description: &Description) -> Tracer {
        let rules =
            description.rules.iter().map(|rule| (rule.name.clone(), rule.count_status.clone()));
        let rules = rules.chain([(PREFLIGHT.into(), Vec::new())]).collect();
        Tracer { hasher: RandomState::default(), rules, preflight: None, hits: Hits::default() }
    }

    /// Keeps the hits that `ask` reports for a request.
    #[inline(always)]
    pub fn trace<R>(
        &mut self,
        logged: &Logged,
        ask: impl FnOnce(&Request, &Identity, &mut dyn FnMut(&Hit)) -> R,
    ) -> R {
        self.collect(logged.head(), |trace| ask(&logged.request(), &logged.identity(), trace))
    }

    /// The same, for a request of which only the head is left.
    #[inline(always)]
    pub fn collect<R>(&mut self, head: &Head, ask: impl FnOnce(&mut dyn FnMut(&Hit)) -> R) -> R {
        let Tracer { hasher, rules, preflight, hits } = self;
        hits.met.clear();
        hits.keys.clear();
        let status = head.status.unwrap_or(USUAL_STATUS);
        let answer = ask(&mut |hit| {
            let (start, statuses) = (hits.keys.len() as u32, &rules[hit.rule].1);
            hits.keys.extend_from_slice(hit.key);
            hits.met.push(Met {
                digest: hasher.hash_one((hit.rule, hit.key)) ^ salt(hit.tier),
                cost: hit.cost,
                rule: hit.rule as u16,
                tier: hit.tier as u16,
                key: (start, hits.keys.len() as u32),
                kept: statuses.is_empty() || statuses.contains(&status),
                enforced: hit.mode == Mode::Enforce,
                refused: hit.reason != Reason::Allowed,
                takes_permits: hit.limits.iter().any(is_concurrent),
            });
            if hit.rule + 1 == rules.len() {
                preflight.get_or_insert_with(|| hit.limits.into());
            }
        });
        if !hits.met.is_sorted_by_key(|met| met.rule) {
            hits.met.sort_by_key(|met| met.rule);
        }
        answer
    }
}

/// A record, with its fields at hand. What it lacks is empty.
pub struct Logged<'a> {
    pub record: Record<'a>,
    /// By [`Field`], those that have no name.
    fields: [&'a [u8]; Field::Header as usize],
    /// The first line of `X-Forwarded-For`.
    pub forwarded_for: &'a [u8],
    headers: Named<'a>,
    attrs: Named<'a>,
    roles: Named<'a>,
}

impl<'a> Logged<'a> {
    #[inline(always)]
    pub fn new(record: Record<'a>) -> Logged<'a> {
        let (mut fields, mut forwarded_for, mut has_named) =
            ([&[][..]; Field::Header as usize], &[][..], false);
        let mut is_forwarded_for = false;
        for (field, text) in record.fields() {
            match fields.get_mut(field as usize) {
                Some(place) => *place = text,
                None if is_forwarded_for => (forwarded_for, is_forwarded_for) = (text, false),
                None => {
                    let is_it = || {
                        text == FORWARDED_FOR.as_bytes()
                            || text.eq_ignore_ascii_case(FORWARDED_FOR.as_bytes())
                    };
                    (has_named, is_forwarded_for) =
                        (true, field == Field::Header && forwarded_for.is_empty() && is_it());
                }
            }
        }
        let named = |kind| Named(kind, if has_named { record.text } else { &[] });
        Logged {
            record,
            fields,
            forwarded_for,
            headers: named(Field::Header),
            attrs: named(Field::Attr),
            roles: named(Field::Role),
        }
    }

    #[inline(always)]
    pub fn head(&self) -> &Head {
        &self.record.head
    }

    #[inline(always)]
    pub fn get(&self, field: Field) -> &'a [u8] {
        self.fields[field as usize]
    }

    #[inline(always)]
    pub fn request(&self) -> Request<'_> {
        let or = |field, usual: &'static [u8]| {
            Some(self.get(field)).filter(|text| !text.is_empty()).unwrap_or(usual)
        };
        Request {
            method: or(Field::Method, b"GET"),
            target: or(Field::Path, b"/"),
            peer: self.head().peer,
            peer_name: self.get(Field::PeerName),
            headers: &self.headers,
            route: self.get(Field::Route),
            ..Request::default()
        }
    }

    #[inline(always)]
    fn identity(&self) -> Identity<'_> {
        Identity {
            user: self.get(Field::User),
            api_key: self.get(Field::ApiKey),
            tenant: self.get(Field::Tenant),
            plan: self.get(Field::Plan),
            attrs: &self.attrs,
            roles: &self.roles,
            ..Identity::default()
        }
    }
}

/// The headers, attributes or roles among a record's fields.
struct Named<'a>(Field, &'a [u8]);

/// A text log has a caller's roles in one field, between commas.
impl Roles for Named<'_> {
    fn each(&self, visit: &mut dyn FnMut(&[u8])) {
        Fields::each(self, "", &mut |roles| {
            roles.split(|&b| b == b',').for_each(|role| visit(role.trim_ascii()))
        });
    }
}

impl Fields for Named<'_> {
    fn each<'s>(&'s self, name: &str, visit: &mut dyn FnMut(&'s [u8])) {
        Record { head: Head::default(), text: self.1 }.named(self.0, name).for_each(visit);
    }
}
