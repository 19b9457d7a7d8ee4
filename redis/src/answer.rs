//! What a call returns.

use std::time::Duration;

use floodweir::{Decision, Outcome};
use smallvec::SmallVec;

use crate::Receipt;
use crate::charge::ENFORCING;

/// Who made a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Redis, for this call.
    Redis,
    /// This node, from a denial or a ban that Redis gave within the last second.
    Known,
    /// This node, against its share of the limit, because Redis did not answer.
    Local,
    /// Nobody: Redis did not answer, and the limiter fails open.
    FailedOpen,
    /// Nobody: Redis did not answer, and the limiter fails closed.
    FailedClosed,
}

impl Source {
    /// Whether the decision was made without Redis, by [`OnFailure`](crate::OnFailure).
    pub fn is_degraded(self) -> bool {
        !matches!(self, Self::Redis | Self::Known)
    }
}

/// A shared limiter's decision, and where it came from.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    pub(crate) decision: Decision,
    pub(crate) source: Source,
    pub(crate) banned: bool,
    pub(crate) ban_began: bool,
    pub(crate) receipt: Receipt,
}

impl Answer {
    pub(crate) fn new(decision: Decision, source: Source) -> Self {
        Self { decision, source, banned: false, ban_began: false, receipt: Receipt::default() }
    }

    pub(crate) fn banned(left: Duration, source: Source) -> Self {
        Self { banned: true, ..Self::new(Decision::denied(0, left, left), source) }
    }

    /// The answer to the refusal that brought a ban.
    pub(crate) fn banning(length: Duration, refusal: &Decision, source: Source) -> Self {
        Self {
            ban_began: true,
            ..Self::banned(length.max(refusal.retry_after().unwrap_or_default()), source)
        }
    }

    /// The outcome and its figures.
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// Whether the call may go ahead, after the decision's delay.
    pub fn is_allowed(&self) -> bool {
        self.decision.is_allowed()
    }

    /// Who decided.
    pub fn source(&self) -> Source {
        self.source
    }

    /// Whether the key is banned. The decision is then a denial until the ban ends.
    pub fn is_banned(&self) -> bool {
        self.banned
    }

    /// Whether this call brought the ban.
    pub fn ban_began(&self) -> bool {
        self.ban_began
    }

    /// Whether the call was refused only because Redis did not answer and the limiter fails closed.
    pub fn is_unavailable(&self) -> bool {
        self.source == Source::FailedClosed
    }

    /// What a refund or a settlement needs. It is empty unless the call was charged.
    pub fn receipt(&self) -> Receipt {
        self.receipt
    }
}

pub(crate) type Answers = SmallVec<[Answer; 2]>;

/// The answers to several charges that pass or fail together.
#[derive(Clone, Debug)]
pub struct Verdict {
    answers: Answers,
    refused: Option<usize>,
}

impl Verdict {
    pub(crate) fn new(answers: Answers, groups: impl Iterator<Item = u32>) -> Self {
        let severity = |answer: &Answer| {
            let too_costly = answer.decision.outcome() == Outcome::TooCostly;
            (!answer.is_unavailable(), too_costly, answer.decision.retry_after_ns())
        };
        let refused = (answers.iter().zip(groups).enumerate())
            .filter(|(_, (answer, group))| *group == ENFORCING && !answer.is_allowed())
            .min_by_key(|(_, (answer, _))| std::cmp::Reverse(severity(answer)))
            .map(|(index, _)| index);
        Self { answers, refused }
    }

    /// The enforcing charge that refused with the longest wait, or `None` if the call passed.
    ///
    /// Too costly is the longest wait, ties go to the first, and a real refusal comes before an unavailable Redis.
    pub fn refused(&self) -> Option<usize> {
        self.refused
    }

    /// One answer for each charge, in order.
    pub fn answers(&self) -> &[Answer] {
        &self.answers
    }
}
