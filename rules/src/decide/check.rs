//! One rule applied to one key, and what came of it.

use std::ops::Range;
use std::sync::Arc;

use floodweir::backend::{Answer, Origin, Receipt, Status};
use floodweir::{Anchor, Clock, Limit};

use crate::router::Matched;
use crate::state::{Rule, RulePlan, RuleSet};
use crate::verdict::Figures;
use crate::{Mode, Reason};

#[derive(Clone)]
pub(crate) struct KeyCheck {
    pub rule: u32,
    pub pattern: u32,
    /// Which of the rule's costs applies.
    pub(super) cost_number: u32,
    pub(super) cost: u64,
    /// Where the key is in its evaluation's buffer.
    pub(super) key: Range<usize>,
    pub(super) plan: PlanRef,
    pub(super) anchor: Option<Anchor>,
    pub(super) mode: Mode,
    pub(super) kind: Kind,
    pub(super) is_decided: bool,
    pub(super) result: CheckResult,
    /// Its charges, if they may yet be corrected.
    pub(super) charged: Vec<Charged>,
}

/// Tells a check from the others of its evaluation, wherever it is in their list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct CheckId {
    pub rule: u32,
    key_start: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Plain,
    /// A plain check's key as Redis's format 1 spelled it. It counts only for as long as that still owes something.
    Former,
    /// The address's wrong passwords. It is charged 0, refuses if nothing is left, and is settled at 1 if the password is wrong.
    Password,
    /// A plain check's failed preflights. It is charged 0, refuses if nothing is left, and is settled at its cost if this one fails.
    Preflight,
    /// The address's anonymous requests, under a rule that waits for an identity. It is charged only if none comes.
    Anonymous,
    /// As `Anonymous`, for a rule that skips anonymous requests. It is never charged.
    Skipped,
}

#[derive(Clone)]
pub(super) enum PlanRef {
    /// One of the rule's `plans`.
    Listed {
        index: u16,
        is_customer: bool,
    },
    Own(Arc<RulePlan>),
}

impl PlanRef {
    pub const DEFAULT: Self = Self::Listed { index: 0, is_customer: false };
}

/// The charge that one limit made.
#[derive(Clone)]
pub(super) struct Charged {
    pub limit: usize,
    pub receipt: Receipt,
    /// Whether the limit gave the call a later turn.
    pub waits: bool,
}

/// The answer of a check's tightest limit. Times are nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct CheckResult {
    pub reason: Reason,
    /// Which of the plan's limits, if any has answered.
    pub limit: Option<u8>,
    pub is_degraded: bool,
    /// Whether that limit is `concurrent`, whose figures the client hears only if there are no others.
    pub is_permit: bool,
    pub remaining: u64,
    pub retry: u64,
    pub reset: u64,
    /// The Unix time that they count from, or 0 if it is not known.
    pub time: u64,
}

impl CheckResult {
    const NONE: Self = Self {
        reason: Reason::Allowed,
        limit: None,
        is_degraded: false,
        is_permit: false,
        remaining: 0,
        retry: 0,
        reset: 0,
        time: 0,
    };

    #[inline(always)]
    pub fn new(limit: usize, is_permit: bool, answer: &Answer) -> Self {
        let decision = &answer.decision;
        Self {
            reason: match answer.status {
                Status::Allowed => Reason::Allowed,
                Status::Limited => Reason::Limited,
                Status::TooCostly => Reason::TooCostly,
                Status::Banned => Reason::Banned,
                Status::Degraded => Reason::Degraded,
                Status::Paused => Reason::Paused,
                Status::Unavailable | Status::Undecided => Reason::Unavailable,
            },
            limit: Some(limit as u8),
            is_permit,
            is_degraded: matches!(answer.origin, Origin::Fallback(_)),
            remaining: decision.remaining(),
            retry: decision.retry_after_ns(),
            reset: decision.reset_after_ns(),
            time: decision.time_ns(),
        }
    }

    /// Orders results for the client: a refusal by its wait, and an admission by how little it leaves and then by its reset.
    #[inline]
    pub fn weight(&self) -> (u8, u64, u64) {
        match self.reason {
            Reason::Allowed if self.is_permit => (1, 0, !self.remaining),
            Reason::Allowed => (self.limit.is_some().into(), !self.remaining, self.reset),
            Reason::Unavailable => (2, 0, 0),
            Reason::Degraded => (3, self.retry, 0),
            Reason::Limited | Reason::Banned | Reason::Paused => (4, self.retry, 0),
            Reason::TooCostly => (5, 0, 0),
            Reason::Malformed => (6, 0, 0),
        }
    }

    /// Its time on the wall clock.
    #[inline]
    pub fn wall_time(&self, clock: &Clock) -> u64 {
        clock.wall_ns(if self.time == 0 { clock.now_ns() } else { self.time })
    }

    #[inline(always)]
    pub fn figures(&self, capacity: u64, clock: &Clock) -> Figures {
        Figures {
            capacity,
            remaining: self.remaining,
            reset_ns: self.reset,
            now: self.wall_time(clock),
        }
    }

    #[inline]
    pub fn refuses(&self) -> bool {
        self.reason != Reason::Allowed
    }
}

impl KeyCheck {
    /// The place for one.
    pub(super) const BLANK: Self = Self {
        rule: 0,
        pattern: 0,
        cost_number: 0,
        cost: 0,
        key: 0..0,
        plan: PlanRef::DEFAULT,
        anchor: None,
        mode: Mode::Enforce,
        kind: Kind::Skipped,
        is_decided: false,
        result: CheckResult::NONE,
        charged: Vec::new(),
    };

    #[inline(always)]
    pub(super) fn new(
        kind: Kind,
        rule: &Rule,
        matched: Matched,
        cost: u64,
        plan: PlanRef,
        key: Range<usize>,
    ) -> Self {
        Self {
            rule: matched.rule,
            pattern: matched.pattern,
            cost_number: matched.cost,
            cost,
            key,
            plan,
            mode: rule.spec.mode,
            kind,
            ..Self::BLANK
        }
    }

    /// The same check, to be asked again as another kind.
    pub(super) fn again_as(&self, kind: Kind) -> Self {
        Self {
            kind,
            is_decided: false,
            result: CheckResult::NONE,
            charged: Vec::new(),
            ..self.clone()
        }
    }

    pub(super) fn id(&self) -> CheckId {
        CheckId { rule: self.rule, key_start: self.key.start }
    }

    #[inline]
    pub fn rule<'s>(&self, set: &'s RuleSet) -> &'s Rule {
        &set.rules[self.rule as usize]
    }

    #[inline]
    pub(super) fn plan<'a>(&'a self, set: &'a RuleSet) -> &'a RulePlan {
        match &self.plan {
            PlanRef::Listed { index, is_customer } => {
                &self.rule(set).plans[usize::from(*index)][usize::from(*is_customer)]
            }
            PlanRef::Own(plan) => plan,
        }
    }

    /// The limit that its result is of.
    #[inline]
    pub(super) fn limit(&self, set: &RuleSet) -> Option<Limit> {
        self.result.limit.map(|limit| self.plan(set).limits[usize::from(limit)])
    }

    /// Whether it only stands in for a rule that waits for an identity.
    #[inline]
    pub(super) fn is_deferred(&self) -> bool {
        matches!(self.kind, Kind::Anonymous | Kind::Skipped)
    }

    /// Whether it is the request's own charge.
    #[inline]
    pub(super) fn is_charge(&self) -> bool {
        matches!(self.kind, Kind::Plain | Kind::Former)
    }

    /// Whether the backend has yet to answer it in the step in hand.
    #[inline]
    pub(super) fn is_due(&self) -> bool {
        !self.is_decided && !self.is_deferred()
    }

    #[inline]
    pub(super) fn blocks(&self) -> bool {
        self.mode == Mode::Enforce && self.result.refuses()
    }

    /// Whether it has a part in the headers and the metrics.
    #[inline]
    pub(super) fn is_reported(&self) -> bool {
        self.kind == Kind::Plain || self.result.refuses()
    }

    /// Whether its rule keeps its charge on this status. Status 0 is unknown, and counts.
    pub(super) fn counts(&self, set: &RuleSet, status: u16) -> bool {
        let statuses = &self.rule(set).spec.count_status;
        status == 0 || statuses.is_empty() || statuses.binary_search(&status).is_ok()
    }
}
