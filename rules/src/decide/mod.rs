//! One request's way through the rules.
//!
//! [`select`] turns a request into an [`Evaluation`], with one check for each rule and key. [`charge`] puts the checks
//! to the backend, and notes its answers. [`conclude`] reads them into a verdict and counts it. An evaluation that is
//! finished at once never leaves the stack; any other moves into its ticket. The usual request needs none: see [`admit`].

mod admit;
mod authenticate;
mod charge;
mod check;
mod conclude;
mod conditions;
mod correct;
mod hit;
mod permits;
mod preflight;
mod select;
mod source;
mod wait;
mod waived;

use std::time::Duration;

use floodweir::backend::{Answers, Pending};
use smallvec::SmallVec;

pub(crate) use self::authenticate::AuthenticationStep;
use self::check::{CheckId, KeyCheck, Kind};
pub use self::hit::Hit;
#[cfg(feature = "tower")]
pub(crate) use self::permits::DetachedPermits;
use self::permits::HeldPermit;
pub(crate) use self::select::{MAX_TARGET, Skip};
pub(crate) use self::source::{PREFLIGHT_HEADERS, Source, TOKEN_HEADERS};
use self::wait::Queued;
use crate::buffer::Bytes;
use crate::ietf::Standing;
use crate::state::RuleSet;

/// Which rules to take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    All,
    /// All, and with no key those that `on-missing` skips.
    Explain,
    /// Those that need no identity, and anonymous checks in place of the others.
    Begin,
    Identify,
}

/// What an evaluation waits for.
pub(crate) enum Progress {
    Done,
    Pending(Awaited, Box<Pending<Answers>>),
    /// It is charged, and waits for its turn.
    Turn(Duration),
    /// It is not charged, and asks again when a pause has ended.
    Retry(Duration),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaited {
    /// The answers to its charges.
    Charges,
    /// Its turn has come, and the answers say whether a key has been paused meanwhile.
    Pause,
    /// No answers, but the news that a permit may be free.
    Permit,
}

/// What few evaluations have.
#[derive(Default)]
struct Rare {
    permits: Vec<HeldPermit>,
    queued: Option<Queued>,
    /// The checks that only looked, as others wait for their permits.
    behind: Vec<CheckId>,
    /// Every limit's answer, for the IETF's fields.
    standings: Vec<(CheckId, Standing)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Subject {
    #[default]
    Request,
    /// A call on a named limiter.
    Call { is_refundable: bool },
}

#[derive(Default)]
pub(crate) struct Evaluation {
    keys: Bytes,
    pub checks: SmallVec<[KeyCheck; 3]>,
    subject: Subject,
    /// In place of each rule's `max-wait`.
    max_wait: Option<Duration>,
    /// Whether the response is known, so that no charge can change any more.
    has_ended: bool,
    /// Where the checks begin that stand for [`waived`] rules.
    first_waived: Option<u32>,
    /// Where, among those, the ones of rules that exclude the request begin.
    first_excluded: Option<u32>,
    /// Whether it began as a CORS preflight.
    is_preflight: bool,
    pub waited: Duration,
    rare: Option<Box<Rare>>,
}

impl Evaluation {
    #[inline]
    fn key(&self, check: &KeyCheck) -> &[u8] {
        &self.keys[check.key.clone()]
    }

    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    /// A rule of it that has `count-status`.
    pub fn counts_status<'s>(&self, set: &'s RuleSet) -> Option<&'s str> {
        let checks = self.checks.iter().filter(|check| check.kind != Kind::Preflight);
        let mut specs = checks.map(|check| &check.rule(set).spec);
        specs.find(|spec| !spec.count_status.is_empty()).map(|spec| &*spec.name)
    }

    #[inline]
    fn is_refused(&self) -> bool {
        self.checks.iter().any(KeyCheck::blocks)
    }

    #[inline]
    pub fn needs_identity(&self) -> bool {
        self.checks.iter().any(KeyCheck::is_deferred) && !self.is_refused()
    }

    /// Whether its first step has left everything to the second.
    #[inline]
    pub fn is_all_deferred(&self) -> bool {
        self.checks.iter().all(KeyCheck::is_deferred)
    }

    /// Whether anything can still happen to it.
    #[inline]
    pub fn is_open(&self, set: &RuleSet) -> bool {
        (self.needs_receipts(set) || self.holds_permits()) && !self.is_refused()
    }
}
