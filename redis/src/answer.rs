//! What a call on a shared limiter returns.

use floodweir::backend::{self, OnFailure, Origin, Status};
use floodweir::{Decision, Outcome};
use smallvec::SmallVec;

/// Who made a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Redis, for this call or for a lease that covers it.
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
    /// Whether the decision was made without Redis, by [`OnFailure`].
    pub fn is_degraded(self) -> bool {
        !matches!(self, Self::Redis | Self::Known)
    }
}

/// What [`refund`](crate::SharedLimiter::refund) and [`settle`](crate::SharedLimiter::settle) need to find a charge.
///
/// Use each once. An empty one, or another limiter's, does nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Receipt(backend::Receipt);

/// The first word of a receipt's place uses only these bits, and the rest name its limiter.
const HOLDER_BITS: u64 = 0b111;

impl Receipt {
    /// The backend's receipt, if the limiter with this number issued it.
    pub(crate) fn open(mut self, limiter: u64) -> Option<backend::Receipt> {
        self.0.place[0] ^= limiter & !HOLDER_BITS;
        (1..=HOLDER_BITS).contains(&self.0.place[0]).then_some(self.0)
    }

    /// The cost that was charged.
    pub fn cost(self) -> u64 {
        self.0.charge.cost()
    }

    /// Whether it is for permits of a `concurrent` limit.
    pub fn is_permit(self) -> bool {
        self.0.charge.is_permit()
    }

    /// The receipt as plain words, which mean something only to the fleet handle that issued it.
    pub fn to_words(self) -> [u64; 8] {
        let ([a, b, c, d, e], [f, g, h]) = (self.0.charge.to_words(), self.0.place);
        [a, b, c, d, e, f, g, h]
    }

    /// The inverse of [`to_words`](Self::to_words). Any words are safe, and all zeros are the empty receipt.
    pub fn from_words([a, b, c, d, e, place @ ..]: [u64; 8]) -> Self {
        Self(backend::Receipt { charge: floodweir::Receipt::from_words([a, b, c, d, e]), place })
    }
}

/// A shared limiter's decision, and where it came from.
#[derive(Clone, Copy, Debug)]
#[must_use = "a call that was refused must not go ahead"]
pub struct Answer(backend::Answer);

impl Answer {
    #[inline]
    pub(crate) fn new(mut answer: backend::Answer, limiter: u64) -> Self {
        answer.place[0] |= limiter & !HOLDER_BITS;
        Self(answer)
    }

    /// The outcome and its figures.
    pub fn decision(&self) -> Decision {
        self.0.decision
    }

    /// Whether the call may go ahead, after the decision's delay.
    pub fn is_allowed(&self) -> bool {
        self.0.decision.is_allowed()
    }

    /// Who decided.
    pub fn source(&self) -> Source {
        match self.0.origin {
            Origin::Holder => Source::Redis,
            Origin::Cache => Source::Known,
            Origin::Fallback(OnFailure::Local) => Source::Local,
            Origin::Fallback(OnFailure::Open) => Source::FailedOpen,
            Origin::Fallback(OnFailure::Closed) => Source::FailedClosed,
        }
    }

    /// Whether the key is banned. The decision is then a denial until the ban ends.
    pub fn is_banned(&self) -> bool {
        self.0.status == Status::Banned
    }

    /// Whether the key is paused. The decision is then a denial until the pause ends.
    pub fn is_paused(&self) -> bool {
        self.0.status == Status::Paused
    }

    /// Whether this call brought the ban.
    pub fn ban_began(&self) -> bool {
        self.0.ban_began
    }

    /// Whether the call was refused only because Redis did not answer and the limiter fails closed.
    pub fn is_unavailable(&self) -> bool {
        self.0.status == Status::Unavailable
    }

    /// Whether the call was refused only because Redis did not answer and this node's share is used up. It then
    /// asks for a wait of at most 5 s, and does not count toward a ban.
    pub fn is_degraded_refusal(&self) -> bool {
        self.0.status == Status::Degraded
    }

    /// What a refund or a settlement needs. It is empty unless the call was charged.
    pub fn receipt(&self) -> Receipt {
        Receipt(self.0.receipt().unwrap_or_default())
    }
}

/// The answers to several charges that pass or fail together.
#[derive(Clone, Debug)]
#[must_use = "a call that was refused must not go ahead"]
pub struct Verdict {
    answers: SmallVec<[Answer; 2]>,
    refused: Option<usize>,
}

impl Verdict {
    /// Takes each answer with whether its charge enforces.
    pub(crate) fn new(answers: impl Iterator<Item = (Answer, bool)> + Clone) -> Self {
        let severity = |answer: &Answer| {
            let too_costly = answer.decision().outcome() == Outcome::TooCostly;
            (
                !answer.is_unavailable(),
                !answer.is_degraded_refusal(),
                too_costly,
                answer.decision().retry_after_ns(),
            )
        };
        let refusals = answers
            .clone()
            .enumerate()
            .filter(|(_, (answer, enforces))| *enforces && !answer.is_allowed());
        let refused = refusals
            .min_by_key(|(_, (answer, _))| std::cmp::Reverse(severity(answer)))
            .map(|(index, _)| index);
        Self { answers: answers.map(|(answer, _)| answer).collect(), refused }
    }

    /// The enforcing charge that refused with the longest wait, or `None` if the call passed.
    ///
    /// Too costly is the longest wait, ties go to the first, and a real refusal comes before one that an outage caused.
    pub fn refused(&self) -> Option<usize> {
        self.refused
    }

    /// One answer for each charge, in order.
    pub fn answers(&self) -> &[Answer] {
        &self.answers
    }
}
