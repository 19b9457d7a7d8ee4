//! A call on its way through the I/O thread.

use std::sync::Arc;
use std::time::Instant;

use floodweir::Limit;
use floodweir::backend::{Answers, Ban, Charge, Check, Plan, Promise, Wants};
use smallvec::{SmallVec, smallvec};

use crate::wire::Item;

/// A charge that has outlived its caller's borrow.
pub(super) struct OwnedCharge {
    plan: Arc<Plan>,
    ban: Option<Arc<Ban>>,
    strikes: bool,
    digest: u64,
    check: Check,
    group: u32,
    wants: Wants,
    only_if_known: bool,
    /// The item that asks Redis about it.
    pub item: Option<usize>,
}

impl OwnedCharge {
    pub fn new(charge: &Charge<'_>, item: Option<usize>) -> Self {
        let Charge { strikes, digest, check, group, wants, only_if_known, .. } = *charge;
        let (plan, ban) = (charge.plan.clone(), charge.ban.cloned());
        Self { plan, ban, strikes, digest, check, group, wants, only_if_known, item }
    }

    /// It has no key but its digest.
    pub fn borrow(&self) -> Charge<'_> {
        let Self { strikes, digest, check, group, wants, only_if_known, .. } = *self;
        Charge {
            plan: &self.plan,
            ban: self.ban.as_ref(),
            strikes,
            key: &[],
            digest,
            check,
            group,
            wants,
            only_if_known,
        }
    }
}

/// Who waits for a call.
pub(super) enum Caller {
    Nobody,
    Deciding(Promise<Answers>),
    Changing(Promise<bool>),
    Listing(Promise<Vec<(Option<u32>, Limit)>>),
}

pub(crate) struct Call {
    pub items: SmallVec<[Item; 1]>,
    pub started: Instant,
    /// On the node's clock.
    pub(super) sent: u64,
    pub(super) caller: Caller,
    /// For a decision: its charges, and their answers so far.
    pub(super) charges: SmallVec<[OwnedCharge; 1]>,
    pub(super) answers: Answers,
    /// The items whose reports have been dealt with.
    pub(super) is_done: SmallVec<[bool; 8]>,
    /// Whether it was answered without some of its reports.
    pub(super) is_late: bool,
}

impl Call {
    pub(super) fn new(items: SmallVec<[Item; 1]>, caller: Caller, sent: u64) -> Box<Self> {
        let (is_done, started) = (smallvec![false; items.len()], Instant::now());
        let (charges, answers) = (SmallVec::new(), Answers::new());
        Box::new(Self { items, started, sent, caller, charges, answers, is_done, is_late: false })
    }

    pub fn is_answered(&self) -> bool {
        self.items.iter().all(|item| item.report.is_some())
    }

    /// Whether it is this node's own business, which goes on while the node catches up after an outage.
    pub fn is_background(&self) -> bool {
        !matches!(self.caller, Caller::Deciding(_))
    }
}
