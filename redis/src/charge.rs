//! Several shared limits in one call, all or nothing.

use std::time::Duration;

use floodweir::backend::{self, Answers, Backend, Check, ENFORCING, MaxWait, Pending};
use smallvec::SmallVec;

use crate::answer::{Answer, Verdict};
use crate::ban::SharedBan;
use crate::fleet::Fleet;
use crate::limiter::{SharedLimiter, nanos};

/// A cost to one key of one limiter, for [`Fleet::check_all`].
#[derive(Clone, Copy)]
pub struct Charge<'a> {
    limiter: &'a SharedLimiter,
    key: &'a [u8],
    check: Check,
    group: u32,
    ban: Option<&'a SharedBan>,
}

impl<'a> Charge<'a> {
    /// An enforcing charge that does not wait.
    #[inline]
    pub fn new(
        limiter: &'a SharedLimiter,
        key: &'a (impl AsRef<[u8]> + ?Sized),
        cost: u64,
    ) -> Self {
        Self { limiter, key: key.as_ref(), check: Check::new(cost), group: ENFORCING, ban: None }
    }

    /// Lets a limit that would deny the call grant it a reservation up to this far ahead, which the decision's delay
    /// gives.
    #[must_use]
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.check.max_wait = MaxWait::QueueOr(nanos(max_wait));
        self
    }

    /// Refuses while the key is banned, and counts a refusal toward a ban: once a call, however many charges share it.
    #[must_use]
    pub fn ban(self, ban: &'a SharedBan) -> Self {
        Self { ban: Some(ban), ..self }
    }

    /// Never refuses the call. It is charged only if all of its group and all enforcing charges pass.
    #[must_use]
    pub fn advisory(self, group: u32) -> Self {
        Self { group: group.saturating_add(1), ..self }
    }
}

impl Fleet {
    /// Makes all the charges or none, in one round trip. Their limiters and bans must be this fleet's.
    pub fn check_all(&self, charges: &[Charge<'_>]) -> Pending<Verdict> {
        self.decide_all(charges, true)
    }

    /// The verdict that [`check_all`](Self::check_all) would give, with the figures as they stand. It charges nothing.
    pub fn peek_all(&self, charges: &[Charge<'_>]) -> Pending<Verdict> {
        self.decide_all(charges, false)
    }

    fn decide_all(&self, charges: &[Charge<'_>], charging: bool) -> Pending<Verdict> {
        let plans: SmallVec<[_; 4]> = charges.iter().map(|charge| charge.limiter.plan()).collect();
        let parts: SmallVec<[_; 4]> = (charges.iter().zip(&plans))
            .map(|(charge, plan)| backend::Charge {
                ban: charge.ban.map(|ban| &ban.ban),
                group: charge.group,
                ..backend::Charge::new(
                    plan,
                    charge.key,
                    Check { charges: charging, ..charge.check },
                )
            })
            .collect();
        let owners: SmallVec<[_; 4]> =
            charges.iter().map(|c| (c.limiter.number(), c.group == ENFORCING)).collect();
        let verdict = move |answers: &Answers| {
            Verdict::new(
                answers
                    .iter()
                    .zip(&owners)
                    .map(|(&answer, &(owner, enforces))| (Answer::new(answer, owner), enforces)),
            )
        };
        let mut answers = Answers::new();
        match self.decide(&parts, &mut answers) {
            Some(pending) => pending.map(move |answers| verdict(&answers)),
            None => Pending::ready(verdict(&answers)),
        }
    }
}
