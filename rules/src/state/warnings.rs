//! `warn-at`: one event for each key, share and window, across the fleet.
//!
//! A call that finds a share used claims its warning under a limit of 1 with the quota's own windows. So the backend
//! decides who was first, and a refund, a lease or a debt that crosses the share neither repeats nor skips the event.

use std::sync::Arc;
use std::time::Duration;

use floodweir::backend::{
    Answer, Backend, Charge, Check, Keyspace, Local, OnFailure, Origin, Pending, Plan, PlanName,
    PlanSpec, Sharing,
};
use floodweir::{Anchor, Limit, Usage};

use super::{Connection, Runtime};
use crate::{Event, QuotaWarning};

pub(crate) struct Warnings {
    rule: String,
    percents: Vec<u8>,
    rates: Arc<Plan>,
    /// For each limit of `rates` that is a quota, the plan of its claims.
    claims: Vec<Option<Arc<Plan>>>,
    connection: Arc<Connection>,
    runtime: Arc<Runtime>,
}

impl Warnings {
    /// `None` if the plan has no quota.
    pub fn new(
        (rule, percents): (&str, &[u8]),
        rates: &Arc<Plan>,
        keyspace: &Arc<Keyspace>,
        (runtime, connection): (&Arc<Runtime>, &Arc<Connection>),
    ) -> Option<Arc<Self>> {
        let sharing = rates.spec().sharing.map(|_| Sharing {
            on_failure: OnFailure::Local,
            local_share: Some(1.0),
            lease: Some(false),
        });
        let claim = |limit: &Limit| {
            let once = Limit::new(limit.algorithm(), 1, limit.period())
                .ok()
                .filter(|_| limit.algorithm().is_quota())?;
            let limits =
                vec![limit.anchor().map_or(Ok(once), |anchor| once.with_anchor(anchor)).ok()?];
            // A customer's claims outlast a flood as its counts do.
            let pooled_with = rates.spec().pooled_with.as_ref().map(|_| Arc::default());
            Some(Plan::new(
                keyspace,
                PlanSpec { name: PlanName::Own, limits, pooled_with, sharing },
            ))
        };
        let claims: Vec<_> = rates.limits().iter().map(claim).collect();
        claims.iter().any(Option::is_some).then(|| {
            let (connection, runtime) = (connection.clone(), runtime.clone());
            Arc::new(Self {
                rule: rule.into(),
                percents: percents.into(),
                rates: rates.clone(),
                claims,
                connection,
                runtime,
            })
        })
    }

    pub fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.claims.iter().flatten()
    }

    /// Claims are apart wherever the counts are.
    fn claim_key(&self, key: &[u8], limit: usize, percent: u8) -> Vec<u8> {
        let slot = self.rates.slots()[limit];
        [&[percent, slot.twin], &slot.pool.to_le_bytes()[..], key].concat()
    }

    /// Looks at the answers of a call that was charged. Without Redis its figures are a share's, so it waits for Redis.
    #[inline]
    pub fn observe(self: &Arc<Self>, key: &[u8], anchor: Option<Anchor>, answers: &[Answer]) {
        for (index, (answer, limit)) in answers.iter().zip(self.rates.limits()).enumerate() {
            let is_reached = |percent: &&u8| {
                answer.decision.remaining() * 100 <= limit.amount() * u64::from(100 - **percent)
            };
            if answer.origin == Origin::Holder && !answer.refuses() {
                self.percents
                    .iter()
                    .take_while(is_reached)
                    .for_each(|&percent| self.claim(key, anchor, (index, answer), percent));
            }
        }
    }

    /// Looks at a key whose charge has been corrected upward.
    pub fn observe_again(self: &Arc<Self>, key: &[u8], anchor: Option<Anchor>) {
        let (this, key) = (self.clone(), key.to_vec());
        let look = self.connection.backend.ask(Charge::new(
            &self.rates,
            &key,
            Check { anchor, ..Check::new(0).peek() },
        ));
        look.on_ready(move |answers| this.observe(&key, anchor, &answers));
    }

    #[cold]
    fn claim(
        self: &Arc<Self>,
        key: &[u8],
        anchor: Option<Anchor>,
        (index, answer): (usize, &Answer),
        percent: u8,
    ) {
        let Some(plan) = &self.claims[index] else { return };
        let (claim_key, check) =
            (self.claim_key(key, index, percent), Check { anchor, ..Check::new(1) });
        // This node's copy spares Redis the calls that follow the first.
        if Local.ask(Charge::new(plan, &claim_key, check.peek())).wait()[0].refuses() {
            return;
        }
        let (limit, runtime) = (self.rates.limits()[index], self.runtime.clone());
        let warning = QuotaWarning {
            time: Duration::from_nanos(runtime.clock.wall_ns(runtime.clock.now_ns())),
            rule: self.rule.clone(),
            identity: runtime.mask.label(key),
            plan: if let PlanName::Named(plan) = &self.rates.spec().name {
                Some(plan.clone())
            } else {
                None
            },
            limit,
            percent,
            remaining: answer.decision.remaining(),
            resets_at: Usage::of(limit, answer, &runtime.clock).resets_at,
        };
        self.connection.backend.ask(Charge::new(plan, &claim_key, check)).on_ready(
            move |answers| {
                if !answers[0].refuses() {
                    runtime.events.emit(Event::QuotaWarning(warning));
                }
            },
        );
    }

    /// Lets a key that has been reset be warned again.
    pub fn forget(&self, key: &[u8]) -> Pending<bool> {
        let mut done = Pending::ready(true);
        for (index, plan) in
            self.claims.iter().enumerate().filter_map(|(index, plan)| Some((index, plan.as_ref()?)))
        {
            for &percent in &self.percents {
                done = done.and(
                    self.connection.backend.reset(&[plan], &self.claim_key(key, index, percent)),
                );
            }
        }
        done
    }
}
