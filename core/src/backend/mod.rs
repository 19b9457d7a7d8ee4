//! The contract between the rules and whatever holds their state. It is for Floodweir's own crates.
//!
//! A [`Keyspace`] is the state of one rule: for each key, what it has used in each period. A [`Plan`]
//! is a list of limits on a keyspace, and a [`Ban`] shuts out keys that are refused too often. A
//! [`Backend`] takes [`Charge`]s and gives an [`Answer`] for each of their limits.
//!
//! Every backend gives the same answers. [`Local`] keeps the state in this process. A backend that
//! keeps it elsewhere uses the same tables as its copy, and [`Local`] to decide when it is cut off.

mod admission;
mod ban;
pub mod local;
mod plan;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

pub use self::admission::{Admission, Tightest};
pub use self::ban::{Ban, BanState};
pub use self::local::Local;
pub use self::plan::{Keyspace, KeyspaceSpec, OnFailure, Plan, PlanName, PlanSpec, Sharing, Slot};
pub use crate::algorithm::Counts;
pub use crate::background::spawn;
pub use crate::budget::Allowance;
pub use crate::expiring::{Expiring, ExpiringMap};
pub use crate::operation::{Adjust, Check, Grant, MaxWait, Measured};
pub use crate::pending::{Pending, Promise, contain_panic, promise};
pub use crate::record::{Record, State};
pub use crate::secret::Secret;
pub use crate::state_file::{Saved, StateFile, StateWriter};
pub use crate::waiters::{QueuePlace, Waiters};
use crate::{Decision, Error, Limit, Outcome};

/// The group of the charges that can refuse a call.
pub const ENFORCING: u32 = 0;

/// Holds the state of keyspaces, and decides calls on it.
pub trait Backend: Send + Sync {
    /// Refuses a limit that it cannot keep exactly.
    fn validate(&self, _limit: Limit) -> Result<(), Error> {
        Ok(())
    }

    /// Decides a call. The answers are put in `answers`, or else come later.
    ///
    /// The enforcing charges are made all or none. Those of each other group are too, and only if
    /// the enforcing ones pass. A refusal counts once toward each ban that it has.
    fn decide(&self, charges: &[Charge<'_>], answers: &mut Answers) -> Option<Pending<Answers>>;

    /// Decides a call of one charge.
    fn ask(&self, charge: Charge<'_>) -> Pending<Answers> {
        let mut answers = Answers::new();
        self.decide(&[charge], &mut answers).unwrap_or(Pending::ready(answers))
    }

    /// Corrects the charge that one of a plan's limits made. True once that is done.
    fn adjust(
        &self,
        plan: &Arc<Plan>,
        limit: usize,
        receipt: &Receipt,
        adjust: Adjust,
    ) -> Pending<bool>;

    /// Forgets all that a key has used in the keyspace of these plans, and its pause. True once that is done.
    fn reset(&self, plans: &[&Arc<Plan>], key: &[u8]) -> Pending<bool>;

    /// Adds to a key's current window under one of a plan's limits. True once that is done.
    fn grant(&self, plan: &Arc<Plan>, limit: usize, key: &[u8], grant: Grant) -> Pending<bool>;

    /// Holds a key's calls in a plan's keyspace for so many nanoseconds. True once that is done.
    fn pause(&self, plan: &Arc<Plan>, key: &[u8], length: u64) -> Pending<bool>;

    /// Lifts a key's ban, and forgets its refusals and earlier bans. True once that is done.
    fn lift(&self, ban: &Arc<Ban>, key: &[u8]) -> Pending<bool>;

    /// The limits under which a key owes something in this plan's keyspace, with their plans' ids.
    fn limits_in_use(&self, plan: &Arc<Plan>, key: &[u8]) -> Pending<Vec<(Option<u32>, Limit)>>;
}

/// A check of one key against each limit of a plan.
#[derive(Clone, Copy)]
pub struct Charge<'a> {
    /// The limits.
    pub plan: &'a Arc<Plan>,
    /// The ban that refusals count toward.
    pub ban: Option<&'a Arc<Ban>>,
    /// Whether a refusal counts toward it. If not, the ban only shuts out.
    pub strikes: bool,
    /// The key.
    pub key: &'a [u8],
    /// The key's digest in this process.
    pub digest: u64,
    /// The cost, and how long it may wait.
    pub check: Check,
    /// [`ENFORCING`], or the number of a group that never refuses the call.
    pub group: u32,
    /// What else its answers are to have.
    pub wants: Wants,
    /// Whether the charge is left out unless the key owes something already.
    pub only_if_known: bool,
}

/// Figures that few charges need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wants {
    /// None.
    Nothing,
    /// [`Answer::more_after`].
    MoreAfter,
    /// [`Answer::used`] and [`Answer::granted`], and a reset that is no sooner than the window's end.
    Usage,
}

impl<'a> Charge<'a> {
    /// An enforcing charge with no ban.
    #[inline]
    pub fn new(plan: &'a Arc<Plan>, key: &'a [u8], check: Check) -> Self {
        let digest = plan.keyspace().digest(key);
        let (ban, group) = (None, ENFORCING);
        Self {
            plan,
            ban,
            strikes: true,
            key,
            digest,
            check,
            group,
            wants: Wants::Nothing,
            only_if_known: false,
        }
    }
}

/// Pairs each charge with the place of its answers.
#[inline]
pub fn with_ranges<'c, 'a>(
    charges: &'c [Charge<'a>],
) -> impl Iterator<Item = (&'c Charge<'a>, Range<usize>)> + Clone {
    charges.iter().scan(0, |next, charge| {
        *next += charge.plan.limits().len();
        Some((charge, *next - charge.plan.limits().len()..*next))
    })
}

/// One answer for each limit of each charge, in order.
pub type Answers = SmallVec<[Answer; 4]>;

/// Why a limit passed a call or did not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It has not answered yet.
    Undecided,
    /// It passed.
    Allowed,
    /// It is used up for now.
    Limited,
    /// It can never hold the cost.
    TooCostly,
    /// The key is shut out.
    Banned,
    /// The key's calls are held for a while.
    Paused,
    /// Only this node's share of it is used up, while the backend cannot be reached.
    Degraded,
    /// The backend cannot be reached, and the limit fails closed.
    Unavailable,
}

/// Who answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Whoever holds the state.
    Holder,
    /// This node, from a refusal that the holder has just given.
    Cache,
    /// This node, because the holder did not.
    Fallback(OnFailure),
}

/// What undoes or corrects a charge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    /// The engine's receipt.
    pub charge: crate::Receipt,
    /// Where the backend has the charge, in its own terms.
    pub place: [u64; 3],
}

/// One limit's answer to one charge.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// The figures. If another limit refused, this may say allowed though nothing was charged.
    pub decision: Decision,
    /// The outcome.
    pub status: Status,
    /// Who gave it.
    pub origin: Origin,
    /// Whether this call brought the ban.
    pub ban_began: bool,
    /// The nanoseconds until more than `remaining` is available, if the charge wanted them.
    pub more_after: u64,
    /// As in [`Measured`], if the charge wanted it.
    pub used: u64,
    /// As in [`Measured`], if the charge wanted it.
    pub granted: u64,
    /// As in [`Receipt`].
    pub place: [u64; 3],
}

impl Answer {
    /// The place of an answer to come.
    pub const UNDECIDED: Self =
        Self { status: Status::Undecided, ..Self::new(Decision::turned_away(0), Origin::Holder) };

    /// The answer that a decision stands for.
    #[inline]
    pub const fn new(decision: Decision, origin: Origin) -> Self {
        let status = match decision.outcome {
            Outcome::Allowed => Status::Allowed,
            Outcome::Denied => Status::Limited,
            Outcome::TooCostly => Status::TooCostly,
        };
        Self {
            decision,
            status,
            origin,
            ban_began: false,
            more_after: 0,
            used: 0,
            granted: 0,
            place: [0; 3],
        }
    }

    /// Whether it has answered, and said no.
    #[inline]
    pub fn refuses(&self) -> bool {
        !matches!(self.status, Status::Allowed | Status::Undecided)
    }

    /// Whether it counts toward a ban.
    pub fn is_strike(&self) -> bool {
        matches!(self.status, Status::Limited | Status::TooCostly)
    }

    /// The receipt, if the call was charged.
    #[inline]
    pub fn receipt(&self) -> Option<Receipt> {
        (self.decision.receipt.digest != 0)
            .then_some(Receipt { charge: self.decision.receipt, place: self.place })
    }

    /// Turns it into a refusal that lasts for what is `left` of a ban, or for its own wait if longer.
    pub fn ban(&mut self, left: u64) {
        (self.decision, self.status) = (self.decision.held_back(left), Status::Banned);
    }

    /// As [`ban`](Self::ban), for a pause.
    pub fn pause(&mut self, left: u64) {
        (self.decision, self.status) = (self.decision.held_back(left), Status::Paused);
    }

    /// Takes on what [`Wants::Usage`] asks for.
    pub fn set_usage(&mut self, usage: Measured) {
        (self.used, self.granted) = (usage.used, usage.granted);
        self.decision.reset_after = self.decision.reset_after.max(usage.reset_after);
    }

    /// Turns it into a refusal that says to come back after `wait`.
    pub fn refuse(&mut self, status: Status, wait: Duration) {
        let reset_after = self.decision.reset_after().max(wait);
        (self.decision, self.status) = (Decision::denied(0, wait, reset_after), status);
    }

    /// Makes a refusal's wait longer.
    pub fn delay_retry(&mut self, more: u64) {
        self.decision.wait = self.decision.wait.saturating_add(more);
    }

    /// Changes what it says is left.
    pub fn set_remaining(&mut self, remaining: u64) {
        self.decision.remaining = remaining;
    }

    /// Changes what its receipt says was charged.
    pub fn set_cost(&mut self, cost: u64) {
        self.decision.receipt = self.decision.receipt.with_cost(cost);
    }

    /// Rounds its waits up to whole microseconds, and dates it by this node's clock.
    pub fn localize(&mut self, now: u64) {
        let Decision { wait, reset_after, receipt, .. } = &mut self.decision;
        for time in [wait, reset_after, &mut self.more_after] {
            *time = time.saturating_add(999) / 1000 * 1000;
        }
        receipt.charged_at = now;
    }

    /// Says that its charge is being undone.
    pub fn uncharge(&mut self) {
        self.decision.remaining += self.decision.receipt().cost();
        self.decision.receipt.digest = 0;
    }
}
