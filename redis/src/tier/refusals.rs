//! Refusals and bans that Redis gave within the last second, which this node repeats without asking again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use floodweir::Algorithm;
use floodweir::backend::{
    Answer, Ban, Charge, Check, ENFORCING, Origin, Plan, Status, with_ranges,
};
use smallvec::SmallVec;

use super::notes::{Kind, Notes, id_of};
use crate::wire::{Item, LimitReport, Operation, Report};

/// How long Redis's word is taken, and how long while leases may come back.
const FRESH_FOR: u64 = 1_000_000_000;
const FRESH_BESIDE_LEASES: u64 = 20_000_000;

/// When a call left and its answer came, on this node's clock. Redis decided somewhere between.
#[derive(Clone, Copy)]
pub(super) struct Trip {
    pub sent: u64,
    pub answered: u64,
}

struct Freshness {
    until: u64,
    /// From this time one caller goes to ask again, so that the others need not all go at the end.
    refresh_at: u64,
    is_refreshing: AtomicBool,
}

impl Freshness {
    fn new(trip: Trip, lasts: u64) -> Self {
        Self {
            until: trip.sent + lasts,
            refresh_at: trip.sent + lasts / 10 * 9,
            is_refreshing: false.into(),
        }
    }

    fn is_fresh(&self, now: u64) -> bool {
        now < self.until
    }

    /// True for the one caller who is to ask again.
    fn claim_refresh(&self, now: u64) -> bool {
        now >= self.refresh_at && !self.is_refreshing.swap(true, Relaxed)
    }
}

struct Refusal {
    plan: Arc<Plan>,
    limits: SmallVec<[LimitReport; 1]>,
    need: u64,
    /// Redis's time of the records.
    now: u64,
    trip: Trip,
    freshness: Freshness,
}

/// How a key stands with a ban.
struct Standing {
    ban: Arc<Ban>,
    key: (u64, u128),
    freshness: Freshness,
    /// Refusals that Redis would count without banning.
    spare: u64,
    /// Refusals that this node has repeated, and Redis has yet to hear of.
    unreported: u64,
}

impl Standing {
    fn take_unreported(&mut self) -> u64 {
        self.spare = self.spare.saturating_sub(self.unreported);
        std::mem::take(&mut self.unreported)
    }
}

pub(super) struct Refusals {
    limits: Notes<Refusal>,
    bans: Notes<Standing>,
}

impl Refusals {
    pub fn new() -> Self {
        Self { limits: Notes::new(Kind::Refusal), bans: Notes::new(Kind::Refusal) }
    }

    /// Answers the enforcing charges that are known to refuse, and says whether there were any.
    #[inline]
    pub fn repeat(
        &self,
        charges: &[Charge<'_>],
        answers: &mut [Answer],
        now: impl Fn() -> u64,
    ) -> bool {
        if self.limits.is_empty() && self.bans.is_empty() {
            return false;
        }
        let (mut any, mut struck) = (false, SmallVec::<[u64; 2]>::new());
        for (charge, range) in with_ranges(charges) {
            let own = &mut answers[range];
            if charge.group != ENFORCING || !charge.check.charges || !self.answer(charge, own, &now)
            {
                continue;
            }
            any = true;
            let ban = charge.ban.map(|ban| id_of(ban, charge.digest));
            if let Some(id) = ban.filter(|id| {
                charge.strikes && own.iter().any(Answer::is_strike) && !struck.contains(id)
            }) {
                struck.push(id);
                // This refusal may be the one that bans, which Redis must hear of now.
                let Some(mut note) =
                    self.bans.get_mut(id).filter(|note| note.value.unreported < note.value.spare)
                else {
                    answers.fill(Answer::UNDECIDED);
                    return false;
                };
                note.value.unreported += 1;
            }
        }
        any
    }

    fn answer(&self, charge: &Charge<'_>, answers: &mut [Answer], now: &impl Fn() -> u64) -> bool {
        let left = charge.ban.and_then(|ban| {
            let (note, now) = (self.bans.get(id_of(ban, charge.digest))?, now());
            let freshness = &note.value.freshness;
            ban.left(charge.digest)
                .filter(|_| freshness.is_fresh(now) && !freshness.claim_refresh(now))
        });
        // A ban asks for the limit's own wait if that is longer.
        let limited = self.answer_by_limits(charge, answers, now, left.is_none());
        if let Some(left) = left {
            for answer in answers {
                answer.origin = Origin::Cache;
                answer.ban(left);
                answer.localize(now());
            }
            return true;
        }
        limited
    }

    fn answer_by_limits(
        &self,
        charge: &Charge<'_>,
        answers: &mut [Answer],
        now: &impl Fn() -> u64,
        may_refresh: bool,
    ) -> bool {
        let Some(note) = self.limits.get(id_of(charge.plan.keyspace(), charge.digest)) else {
            return false;
        };
        let (refusal, now) = (&note.value, now());
        // Of a log's entries, the reply told only those that mattered to its own cost.
        let is_log = |limit: &floodweir::Limit| limit.algorithm() == Algorithm::SlidingLog;
        let applies = refusal.need == charge.check.need || !charge.plan.limits().iter().any(is_log);
        if !applies || !Arc::ptr_eq(&refusal.plan, charge.plan) || !refusal.freshness.is_fresh(now)
        {
            return false;
        }
        // Time counts from the sending, so as never to refuse for too long. The advice must not be too short.
        let then = refusal.now + now.saturating_sub(refusal.trip.sent) / 1000 * 1000;
        let doubt = refusal.trip.answered.saturating_sub(refusal.trip.sent);
        for ((answer, report), &limit) in
            answers.iter_mut().zip(&refusal.limits).zip(charge.plan.limits())
        {
            *answer = report.clone().answer(limit, charge.check.peek(), 0, then, charge.wants);
            if answer.status == Status::Limited {
                answer.delay_retry(doubt);
            }
            answer.origin = Origin::Cache;
            answer.localize(now);
        }
        let refuses = answers.iter().any(Answer::refuses)
            && !(may_refresh && refusal.freshness.claim_refresh(now));
        if !refuses {
            answers.fill(Answer::UNDECIDED);
        }
        refuses
    }

    /// Notes a refusal from Redis.
    pub fn remember(&self, item: &Item, report: &Report, check: Check, trip: Trip) {
        let lasts = if report.leases_out { FRESH_BESIDE_LEASES } else { FRESH_FOR };
        let (keyspace, freshness) = (item.plan.keyspace(), Freshness::new(trip, lasts));
        let (plan, limits) = (item.plan.clone(), report.limits.clone());
        let mut refusal =
            Some(Refusal { plan, limits, need: check.need, now: report.now, trip, freshness });
        let note = self.limits.get_or_add(keyspace, id_of(keyspace, item.digest), || {
            refusal.take().expect("it is made once")
        });
        if let (Some(mut note), Some(refusal)) = (note, refusal) {
            note.value = refusal;
        }
    }

    #[inline]
    pub fn forget(&self, plan: &Plan, digest: u64) {
        self.limits.remove(id_of(plan.keyspace(), digest));
    }

    pub fn forget_ban(&self, ban: &Arc<Ban>, digest: u64) {
        self.bans.remove(id_of(ban, digest));
    }

    /// Notes Redis's answer on a ban. A key gets a note only if it `is_refused`, and so may be again soon.
    pub fn remember_ban(
        &self,
        ban: &Arc<Ban>,
        key: (u64, u128),
        spare: u64,
        trip: Trip,
        is_refused: bool,
    ) {
        let (id, freshness) = (id_of(ban, key.0), || Freshness::new(trip, FRESH_FOR));
        let new =
            || Standing { ban: ban.clone(), key, freshness: freshness(), spare, unreported: 0 };
        let note = if is_refused {
            self.bans.get_or_add(ban.refusals().keyspace(), id, new)
        } else {
            self.bans.get_mut(id)
        };
        if let Some(mut note) = note {
            (note.value.freshness, note.value.spare) = (freshness(), spare);
        }
    }

    /// The refusals to report with a call.
    pub fn take_unreported(&self, ban: &Arc<Ban>, digest: u64) -> u64 {
        self.bans.get_mut(id_of(ban, digest)).map_or(0, |mut note| note.value.take_unreported())
    }

    /// Drops what is stale, and reports the refusals of clients that have stopped calling.
    pub fn sweep(&self, now: u64, mut send: impl FnMut(Item)) {
        self.limits.retain(|refusal| refusal.freshness.is_fresh(now));
        self.bans.retain(|standing| {
            if !standing.freshness.is_fresh(now) && standing.unreported > 0 {
                let strikes = standing.take_unreported();
                send(Item::of_ban(&standing.ban, standing.key, Operation::Guard { strikes }));
            }
            standing.freshness.is_fresh(now)
        });
    }
}
