//! The answer to a request, with its headers and body.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use crate::ietf;

pub(crate) const PROBLEM_JSON: &str = "application/problem+json";

/// What a rule does about a request that is over its limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "kebab-case"))]
pub enum Mode {
    /// Refuses it.
    #[default]
    Enforce,
    /// Lets it through with a warning.
    Soft,
    /// Only counts and logs it.
    Shadow,
}

impl Mode {
    /// The word in a rules file.
    pub fn as_str(self) -> &'static str {
        ["enforce", "soft", "shadow"][self as usize]
    }
}

/// Why a request passed or did not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Reason {
    /// It passed.
    #[default]
    Allowed,
    /// It is over a limit for now.
    Limited,
    /// It costs more than a limit holds, so waiting cannot help.
    TooCostly,
    /// Its key is shut out.
    Banned,
    /// Redis is down, and the rule fails closed.
    Unavailable,
    /// It is past a stated limit of size.
    Malformed,
    /// Redis is down, and only this node's share of the limit is used up.
    Degraded,
    /// Its key's calls are held for a while.
    Paused,
}

impl Reason {
    /// The word in logs and response bodies.
    pub fn as_str(self) -> &'static str {
        [
            "allowed",
            "limited",
            "too-costly",
            "banned",
            "unavailable",
            "malformed",
            "degraded",
            "paused",
        ][self as usize]
    }
}

/// A response header that a verdict may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Header {
    /// `X-RateLimit-Limit`
    Limit,
    /// `X-RateLimit-Remaining`
    Remaining,
    /// `X-RateLimit-Reset`
    Reset,
    /// `X-RateLimit-Warning`
    Warning,
    /// `Retry-After`
    RetryAfter,
    /// `Cache-Control`
    CacheControl,
    /// `Content-Type`
    ContentType,
    /// `RateLimit`
    RateLimit,
    /// `RateLimit-Policy`
    RateLimitPolicy,
}

impl Header {
    /// Every header, each at the index `header as usize`.
    pub const ALL: [Self; 9] = [
        Self::Limit,
        Self::Remaining,
        Self::Reset,
        Self::Warning,
        Self::RetryAfter,
        Self::CacheControl,
        Self::ContentType,
        Self::RateLimit,
        Self::RateLimitPolicy,
    ];

    /// Its name, in the usual letter case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Limit => "X-RateLimit-Limit",
            Self::Remaining => "X-RateLimit-Remaining",
            Self::Reset => "X-RateLimit-Reset",
            Self::Warning => "X-RateLimit-Warning",
            Self::RetryAfter => "Retry-After",
            Self::CacheControl => "Cache-Control",
            Self::ContentType => "Content-Type",
            Self::RateLimit => "RateLimit",
            Self::RateLimitPolicy => "RateLimit-Policy",
        }
    }
}

/// The limit that refused a request, or else the one with least remaining.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// Its capacity.
    pub limit: u64,
    /// The largest cost that would pass now.
    pub remaining: u64,
    /// When the whole capacity is back, in Unix seconds, rounded up.
    pub reset: u64,
    /// The same, as an exact wait.
    pub reset_after: Duration,
}

/// A [`Quota`], before the arithmetic that not every host needs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Figures {
    /// 0 if no limit applied.
    pub capacity: u64,
    pub remaining: u64,
    pub reset_ns: u64,
    /// On the wall clock.
    pub now: u64,
}

/// What few verdicts need.
#[derive(Clone, Debug)]
pub(crate) struct Detail {
    pub rule: Arc<str>,
    pub ietf: Option<ietf::Fields>,
    pub warning: Option<Box<str>>,
}

/// The answer to a request. The default lets it pass, with no headers.
#[derive(Clone, Debug, Default)]
#[must_use = "a request that was refused must not go ahead"]
pub struct Verdict {
    pub(crate) reason: Reason,
    pub(crate) legacy_headers: bool,
    pub(crate) degraded: bool,
    /// 0 if waiting does not help.
    pub(crate) retry_ns: u64,
    pub(crate) waited_ns: u64,
    pub(crate) figures: Figures,
    pub(crate) detail: Option<Arc<Detail>>,
}

impl Verdict {
    /// Whether to pass the request on.
    #[inline]
    pub fn is_allowed(&self) -> bool {
        self.reason == Reason::Allowed
    }

    /// 200 to pass the request on, or else the status to answer with: 429, 503, 400 or 414.
    #[inline]
    pub fn status(&self) -> u16 {
        match self.reason {
            Reason::Allowed => 200,
            Reason::Limited
            | Reason::TooCostly
            | Reason::Banned
            | Reason::Degraded
            | Reason::Paused => 429,
            Reason::Unavailable => 503,
            Reason::Malformed if self.detail.is_some() => 400,
            Reason::Malformed => 414,
        }
    }

    /// Why.
    #[inline]
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The rule that refused.
    pub fn rule(&self) -> Option<&str> {
        self.detail.as_ref().filter(|_| !self.is_allowed()).map(|detail| &*detail.rule)
    }

    /// Whether the key is shut out, so that an application may answer with a challenge instead.
    pub fn is_banned(&self) -> bool {
        self.reason == Reason::Banned
    }

    /// Whether a shared rule had to decide without Redis.
    pub fn is_degraded(&self) -> bool {
        self.degraded
    }

    /// How long a refused client should wait, jitter included.
    pub fn retry_after(&self) -> Option<Duration> {
        (self.retry_ns > 0).then(|| Duration::from_nanos(self.retry_ns))
    }

    /// The value of `Retry-After`.
    pub fn retry_after_secs(&self) -> Option<u64> {
        (self.retry_ns > 0).then(|| self.retry_ns.div_ceil(1_000_000_000))
    }

    /// The figures of the quota headers, if a limit that the client may see applied.
    #[inline]
    pub fn quota(&self) -> Option<Quota> {
        let Figures { capacity, remaining, reset_ns, now, .. } = self.figures;
        (capacity > 0).then(|| Quota {
            limit: capacity,
            remaining,
            reset: now.saturating_add(reset_ns).div_ceil(1_000_000_000),
            reset_after: Duration::from_nanos(reset_ns),
        })
    }

    /// How long the request was told to sleep, in all.
    pub fn waited(&self) -> Duration {
        Duration::from_nanos(self.waited_ns)
    }

    /// The soft rules that would have refused.
    pub fn warning(&self) -> Option<&str> {
        self.detail.as_ref()?.warning.as_deref()
    }

    /// Whether the request passes with just the three `X-RateLimit-` headers of [`quota`](Self::quota), or with none
    /// if there is no quota. An integration can then format them itself.
    #[inline]
    pub fn has_only_quota(&self) -> bool {
        self.is_allowed()
            && self.detail.is_none()
            && (self.legacy_headers || self.quota().is_none())
    }

    /// Visits each header to set on the response, with its value.
    #[inline]
    pub fn headers(&self, mut visit: impl FnMut(Header, &str)) {
        let mut digits = itoa::Buffer::new();
        if let Some(quota) = self.quota().filter(|_| self.legacy_headers) {
            visit(Header::Limit, digits.format(quota.limit));
            visit(Header::Remaining, digits.format(quota.remaining));
            visit(Header::Reset, digits.format(quota.reset));
        }
        if let Some(detail) = &self.detail {
            self.detail_headers(detail, &mut visit);
        }
        if let Some(seconds) = self.retry_after_secs() {
            visit(Header::RetryAfter, digits.format(seconds));
        }
        if !self.is_allowed() {
            visit(Header::CacheControl, "no-store");
            visit(Header::ContentType, PROBLEM_JSON);
        }
    }

    fn detail_headers(&self, detail: &Detail, visit: &mut dyn FnMut(Header, &str)) {
        if let Some(warning) = &detail.warning {
            visit(Header::Warning, warning);
        }
        if let Some(fields) = &detail.ietf {
            visit(Header::RateLimitPolicy, &fields.policy);
            visit(Header::RateLimit, &fields.state);
        }
    }

    /// The RFC 9457 body of a refusal. It holds none of the client's text. Empty if the request passes.
    pub fn body(&self) -> String {
        const QUOTA: &str = "https://iana.org/assignments/http-problem-types#quota-exceeded";
        let (kind, title, detail) = match (self.status(), self.reason) {
            (200, _) => return String::new(),
            (429, Reason::Banned) => (
                QUOTA,
                "Too Many Requests",
                "Too many requests were refused, so all are for a while.",
            ),
            (429, Reason::TooCostly) => {
                (QUOTA, "Too Many Requests", "The request costs more than the limit ever allows.")
            }
            (429, Reason::Degraded) => (
                QUOTA,
                "Too Many Requests",
                "The rate limit cannot be checked in full at the moment.",
            ),
            (429, Reason::Paused) => {
                (QUOTA, "Too Many Requests", "Requests are paused for a while.")
            }
            (429, _) => (QUOTA, "Too Many Requests", "The rate limit is used up."),
            (503, _) => (
                "about:blank",
                "Service Unavailable",
                "The rate limit cannot be checked at the moment.",
            ),
            (400, _) => (
                "about:blank",
                "Bad Request",
                "A header or parameter has more than 8 values, or one of over 16 KiB.",
            ),
            _ => ("about:blank", "URI Too Long", "The path and query have more than 64 KiB."),
        };
        let (status, reason) = (self.status(), self.reason.as_str());
        let mut body = String::with_capacity(320);
        let _ = write!(
            body,
            r#"{{"type":"{kind}","title":"{title}","status":{status},"detail":"{detail}","reason":"{reason}""#
        );
        // A rule's name needs no escaping.
        if let Some(rule) = self.rule() {
            let _ = write!(body, r#","rule":"{rule}""#);
            if status == 429 {
                let listed = self.detail.as_ref().and_then(|detail| detail.ietf.as_ref());
                let names = listed.map_or(rule.into(), |fields| fields.violated.join("\",\""));
                let _ = write!(body, r#","violated-policies":["{names}"]"#);
            }
        }
        if let Some(seconds) = self.retry_after_secs() {
            let _ = write!(body, r#","retry-after":{seconds}"#);
        }
        body + "}"
    }
}
