//! Every operation of the contract gives the same answer on local state and in Redis.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use floodweir::backend::{
    Adjust, Answer, Answers, Backend, Ban, Charge, Check, Grant, Keyspace, KeyspaceSpec, Local,
    MaxWait, Origin, Pending, Plan, PlanName, PlanSpec, Receipt, Secret, Sharing, Wants,
};
use floodweir::{Algorithm, Anchor, CalendarUnit, Limit, ManualClock, OnFull};
use floodweir_redis::Fleet;
use floodweir_redis::testing::Server;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// A multiple of every period.
const WEEK: u64 = 604_800;
const RULES: usize = 2;
/// A rule's `limit`, a named plan, and a customer's own limits.
const PLANS: usize = 3;
/// The first names a customer, and the second does not.
const KEYS: [&str; 2] = ["customer", "address"];

#[derive(Clone, Debug)]
struct Ask {
    rule: usize,
    plan: usize,
    key: usize,
    cost: u64,
    is_estimate: bool,
    max_wait: MaxWait,
    is_shadow: bool,
    takes_permits: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Advance(Duration),
    Check(Vec<Ask>),
    Peek(Vec<Ask>),
    Usage(Vec<Ask>),
    Grant(Ask),
    Pause(Ask, u64),
    /// Gives the customer a billing date, at this second of the case.
    Anchor(u64),
    Settle(Index, u64),
    Cancel(Index),
    Reset(usize, usize),
    Lift(usize, usize),
    InUse(usize),
    Edit(usize, usize, Vec<Limit>),
    EditBan(usize, Limit),
}

/// A day that ends so many seconds after the start of a case, which is at midnight.
fn anchor(second: u64) -> Anchor {
    format!("2020-01-01T09:00:{second:02}+09:00").parse().unwrap()
}

fn limit() -> impl Strategy<Value = Limit> {
    let calendar = |(amount, second)| {
        Limit::calendar(amount, CalendarUnit::Day).unwrap().with_anchor(anchor(second)).unwrap()
    };
    prop_oneof![4 => rate(), 1 => (1..=7u64, select(vec![2, 2, 5])).prop_map(calendar)]
}

/// Periods are multiples of every amount in microseconds, or else of none.
fn rate() -> impl Strategy<Value = Limit> {
    let algorithms = vec![
        Algorithm::Gcra,
        Algorithm::LeakyBucket,
        Algorithm::FixedWindow,
        Algorithm::SlidingCounter,
        Algorithm::SlidingLog,
    ];
    (select(algorithms), 1..=7u64, select(vec![1000, 4200, 4200, 8400]), 0..8u64).prop_map(
        |(algorithm, amount, millis, extra)| {
            // A log's overdraft is rounded up to the clock's tick, and several would add up.
            let millis =
                if algorithm == Algorithm::SlidingLog && millis == 1000 { 420 } else { millis };
            let limit = Limit::new(algorithm, amount, Duration::from_millis(millis)).unwrap();
            match algorithm {
                Algorithm::Gcra if extra > 3 => limit.with_burst(2 * extra - 7).unwrap(),
                Algorithm::LeakyBucket => limit.with_queue(extra).unwrap(),
                _ => limit,
            }
        },
    )
}

fn ask() -> impl Strategy<Value = Ask> {
    let wait = || select(vec![100, 2000, 10_000]).prop_map(|millis: u64| millis * 1_000_000);
    let max_wait = prop_oneof![6 => Just(MaxWait::QueueOr(0)), 2 => wait().prop_map(MaxWait::QueueOr), 1 => wait().prop_map(MaxWait::Only)];
    let (plan, cost) = (select(vec![0, 0, 0, 1, 2]), select(vec![0, 1, 1, 1, 1, 2, 3, 9]));
    (
        0..RULES,
        plan,
        select(vec![0, 0, 1]),
        cost,
        any::<bool>(),
        max_wait,
        prop::bool::weighted(0.2),
        prop::bool::weighted(0.2),
    )
        .prop_map(
            |(rule, plan, key, cost, is_estimate, max_wait, is_shadow, takes_permits)| Ask {
                rule,
                plan,
                key,
                cost,
                is_estimate,
                max_wait,
                is_shadow,
                takes_permits,
            },
        )
}

/// A request meets a rule in one mode, and each of its keys under one plan.
fn asks() -> impl Strategy<Value = Vec<Ask>> {
    vec(ask(), 1..4).prop_map(|mut asks| {
        for i in 0..asks.len() {
            let first = asks.iter().find(|ask| ask.rule == asks[i].rule).unwrap().clone();
            (asks[i].plan, asks[i].is_shadow) = (first.plan, first.is_shadow);
        }
        asks
    })
}

fn step() -> impl Strategy<Value = Step> {
    let pause = prop_oneof![(1..50u64).prop_map(|n| n * 20_000), 1..3_000_000u64]
        .prop_map(Duration::from_micros);
    prop_oneof![
        5 => pause.prop_map(Step::Advance),
        14 => asks().prop_map(Step::Check),
        2 => asks().prop_map(Step::Peek),
        2 => asks().prop_map(Step::Usage),
        2 => prop_oneof![
            3 => ask().prop_map(Step::Grant),
            1 => (ask(), 1..900_000u64).prop_map(|(ask, micros)| Step::Pause(ask, micros * 1000)),
            1 => (1..9u64).prop_map(Step::Anchor),
        ],
        4 => (any::<Index>(), select(vec![0, 0, 0, 1, 2, 12])).prop_map(|(which, actual)| Step::Settle(which, actual)),
        2 => any::<Index>().prop_map(Step::Cancel),
        1 => prop_oneof![
            (0..RULES, 0..2usize).prop_map(|(rule, key)| Step::Reset(rule, key)),
            (0..RULES, 0..2usize).prop_map(|(rule, key)| Step::Lift(rule, key)),
            (0..RULES, rate()).prop_map(|(rule, after)| Step::EditBan(rule, after)),
        ],
        1 => (0..RULES).prop_map(Step::InUse),
        3 => (0..RULES, select(vec![0, 0, 1, 2]), vec(limit(), 1..3)).prop_map(|(rule, plan, limits)| Step::Edit(rule, plan, limits)),
    ]
}

struct Rule {
    keyspace: Arc<Keyspace>,
    /// By plan, and then by key.
    plans: Vec<[Arc<Plan>; 2]>,
    /// By plan.
    permits: Vec<Arc<Plan>>,
    ban: Arc<Ban>,
}

/// One backend, with its own copy of the rules.
struct World<'a> {
    backend: &'a dyn Backend,
    sharing: Option<Sharing>,
    rules: Vec<Rule>,
    receipts: Vec<(Arc<Plan>, usize, Receipt)>,
    anchor: Option<Anchor>,
}

const BAN_LENGTHS: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(2)];

impl<'a> World<'a> {
    fn new(
        backend: &'a dyn Backend,
        is_shared: bool,
        name: u64,
        clock: &ManualClock,
        limits: &[Vec<Limit>],
    ) -> Self {
        let (sharing, secret) = (is_shared.then(Sharing::default), Secret::default());
        let mut world =
            Self { backend, sharing, rules: Vec::new(), receipts: Vec::new(), anchor: None };
        for (rule, limits) in limits.chunks(PLANS).enumerate() {
            let spec = KeyspaceSpec {
                name: format!("{name}/{rule}"),
                clock: clock.clone().into(),
                secret,
                budget: None,
                max_keys: 100,
                on_full: OnFull::Evict,
                saved: None,
            };
            let keyspace = Keyspace::new(spec.clone()).unwrap();
            let plans =
                (0..PLANS).map(|plan| world.plans(&keyspace, plan, &limits[plan])).collect();
            let held = Keyspace::new(KeyspaceSpec {
                name: format!("{name}/{rule}/permits"),
                ..spec.clone()
            })
            .unwrap();
            let permits = (0..PLANS)
                .map(|plan| {
                    world.plans(&held, plan, &[Limit::concurrent(3 + 2 * plan as u64).unwrap()])[0]
                        .clone()
                })
                .collect();
            let ban = Ban::new(
                spec,
                (PlanName::Default, sharing),
                ("4/8s".parse().unwrap(), &BAN_LENGTHS),
                None,
            );
            world.rules.push(Rule { keyspace, plans, permits, ban: ban.unwrap() });
        }
        world
    }

    fn plans(&self, keyspace: &Arc<Keyspace>, plan: usize, limits: &[Limit]) -> [Arc<Plan>; 2] {
        let name = [PlanName::Default, PlanName::Named("pro".into()), PlanName::Own][plan].clone();
        [Some(Arc::from(["pro".to_string()])), None].map(|pooled_with| {
            Plan::new(
                keyspace,
                PlanSpec {
                    name: name.clone(),
                    limits: limits.into(),
                    pooled_with,
                    sharing: self.sharing,
                },
            )
        })
    }

    fn anchor_of(&self, ask: &Ask) -> Option<Anchor> {
        self.anchor.filter(|_| ask.key == 0)
    }

    fn decide(&mut self, asks: &[Ask], charges: bool, wants: Wants) -> Vec<String> {
        let charge = |ask: &Ask| {
            let (rule, need) = (&self.rules[ask.rule], ask.cost.max(ask.is_estimate.into()));
            let check = Check {
                cost: ask.cost,
                need,
                max_wait: ask.max_wait,
                charges,
                anchor: self.anchor_of(ask),
            };
            let plan = if ask.takes_permits {
                &rule.permits[ask.plan]
            } else {
                &rule.plans[ask.plan][ask.key]
            };
            Charge {
                ban: Some(&rule.ban),
                group: if ask.is_shadow { ask.rule as u32 + 1 } else { 0 },
                wants,
                ..Charge::new(plan, KEYS[ask.key].as_bytes(), check)
            }
        };
        let (parts, mut answers): (Vec<_>, _) = (asks.iter().map(charge).collect(), Answers::new());
        let answers = self.backend.decide(&parts, &mut answers).map_or(answers, Pending::wait);
        let limits = parts
            .iter()
            .flat_map(|part| (0..part.plan.limits().len()).map(|limit| (part.plan, limit)));
        let receipts: Vec<_> = limits
            .zip(&answers)
            .filter_map(|((plan, limit), answer)| Some((plan.clone(), limit, answer.receipt()?)))
            .collect();
        self.receipts.extend(receipts);
        answers.iter().map(show).collect()
    }

    fn adjust(&mut self, which: &Index, adjust: impl Fn(floodweir::Receipt) -> Option<Adjust>) {
        // Mostly a recent one.
        let recent = self.receipts.len().min(6);
        if recent > 0 {
            let (plan, limit, receipt) =
                self.receipts.remove(self.receipts.len() - 1 - which.index(recent));
            if let Some(adjust) = adjust(receipt.charge) {
                assert!(self.backend.adjust(&plan, limit, &receipt, adjust).wait());
            }
        }
    }

    fn run(&mut self, step: &Step) -> Vec<String> {
        match step {
            Step::Advance(_) => {}
            Step::Check(asks) => return self.decide(asks, true, Wants::MoreAfter),
            Step::Peek(asks) => return self.decide(asks, false, Wants::MoreAfter),
            Step::Usage(asks) => {
                let looks: Vec<_> = asks
                    .iter()
                    .map(|ask| Ask { cost: 0, is_estimate: false, ..ask.clone() })
                    .collect();
                return self.decide(&looks, false, Wants::Usage);
            }
            Step::Grant(ask) => {
                let (plan, grant) = (
                    &self.rules[ask.rule].plans[ask.plan][ask.key],
                    Grant { amount: ask.cost + 1, anchor: self.anchor_of(ask) },
                );
                if let Some(limit) =
                    plan.limits().iter().position(|limit| limit.algorithm().is_quota())
                {
                    assert!(
                        self.backend.grant(plan, limit, KEYS[ask.key].as_bytes(), grant).wait()
                    );
                }
            }
            Step::Pause(ask, length) => {
                let rule = &self.rules[ask.rule];
                let plan = if ask.takes_permits { &rule.permits[0] } else { &rule.plans[0][0] };
                assert!(self.backend.pause(plan, KEYS[ask.key].as_bytes(), *length).wait());
            }
            &Step::Anchor(second) => self.anchor = Some(anchor(second)),
            Step::Settle(which, actual) => {
                self.adjust(which, |receipt| Adjust::settling(receipt, *actual))
            }
            Step::Cancel(which) => self.adjust(which, |receipt| Some(Adjust::Cancel(receipt))),
            &Step::Reset(rule, key) => {
                let plans: Vec<_> =
                    self.rules[rule].plans[..2].iter().map(|plans| &plans[key]).collect();
                assert!(self.backend.reset(&plans, KEYS[key].as_bytes()).wait());
            }
            &Step::Lift(rule, key) => {
                assert!(self.backend.lift(&self.rules[rule].ban, KEYS[key].as_bytes()).wait())
            }
            &Step::InUse(rule) => {
                let in_use = self
                    .backend
                    .limits_in_use(&self.rules[rule].plans[0][0], KEYS[0].as_bytes())
                    .wait();
                let mut shown: Vec<_> =
                    in_use.iter().map(|(plan, limit)| format!("{plan:?} {limit}")).collect();
                shown.sort();
                return shown;
            }
            Step::Edit(rule, plan, limits) => {
                let new = self.plans(&self.rules[*rule].keyspace, *plan, limits);
                let old = std::mem::replace(&mut self.rules[*rule].plans[*plan], new);
                old.iter()
                    .filter(|old| old.spec().name != PlanName::Own)
                    .for_each(|old| old.retire());
            }
            &Step::EditBan(rule, after) => {
                let Rule { keyspace, ban, .. } = &mut self.rules[rule];
                let new = Ban::new(
                    keyspace.spec().clone(),
                    (PlanName::Default, self.sharing),
                    (after, &BAN_LENGTHS),
                    Some(ban),
                );
                let old = std::mem::replace(ban, new.unwrap());
                if !Arc::ptr_eq(&old, ban) {
                    old.refusals().retire();
                }
            }
        }
        Vec::new()
    }
}

fn show(answer: &Answer) -> String {
    assert_eq!(answer.origin, Origin::Holder);
    let (decision, cost) = (answer.decision, answer.receipt().map(|receipt| receipt.charge.cost()));
    let times = [decision.retry_after_ns(), decision.delay_ns(), decision.reset_after_ns()]
        .map(|time| time.div_ceil(1000));
    // The wait for more matters only while nothing is left.
    let more =
        (decision.is_allowed() && decision.remaining() == 0 && cost > Some(0) && times[1] == 0)
            .then(|| answer.more_after.div_ceil(1000));
    format!(
        "{:?} left {} in {times:?} more {more:?} charged {cost:?} began {} used {} granted {}",
        answer.status,
        decision.remaining(),
        answer.ban_began,
        answer.used,
        answer.granted
    )
}

fn start() -> (Server, Fleet, ManualClock) {
    let (server, clock) = (Server::start(), ManualClock::new(Duration::from_secs(1_798_848_000)));
    let fleet = Fleet::builder(server.options())
        .clock(clock.clone())
        .scripts_use_clock()
        .always_asks()
        .connect()
        .unwrap();
    (server, fleet, clock)
}

#[test]
fn a_late_debt_under_a_limit_that_was_taken_out_goes_to_the_same_place() {
    let (_server, fleet, clock) = start();
    let list = |text: &str| text.split(", ").map(|limit| limit.parse().unwrap()).collect();
    let limits = vec![list("3/4200ms, sliding-log 3/420ms"); RULES * PLANS];
    let ask = |cost| {
        let (is_estimate, is_shadow, takes_permits) = (false, false, false);
        let max_wait = MaxWait::QueueOr(0);
        vec![Ask {
            rule: 0,
            plan: 0,
            key: 1,
            cost,
            is_estimate,
            max_wait,
            is_shadow,
            takes_permits,
        }]
    };
    let mut worlds = [
        World::new(&Local, false, 0, &clock, &limits),
        World::new(&fleet, true, 0, &clock, &limits),
    ];
    for world in &mut worlds {
        for step in [Step::Check(ask(1)), Step::Edit(0, 0, list("2/10s")), Step::Check(ask(2))] {
            world.run(&step);
        }
    }
    clock.advance(Duration::from_secs(2));
    let [local, shared] = worlds.map(|mut world| {
        let (plan, limit, receipt) = world.receipts.remove(0);
        let debt = Adjust::settling(receipt.charge, 3).unwrap();
        assert!(world.backend.adjust(&plan, limit, &receipt, debt).wait());
        world.run(&Step::Usage(ask(0)))
    });
    assert_eq!(local, shared);
}

#[test]
fn local_state_and_redis_give_the_same_answers() {
    let (_server, fleet, clock) = start();
    let number =
        |name: &str, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (cases, rng_seed) =
        (number("PARITY_CASES", 400) as u32, RngSeed::Fixed(number("PARITY_SEED", 1)));
    let config = Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 4000,
        ..Config::default()
    };
    let names = AtomicU64::new(0);
    let result = TestRunner::new(config).run(
        &(vec(vec(limit(), 1..3), RULES * PLANS), vec(step(), 1..80)),
        |(limits, steps)| {
            // Windows fall alike in every case, so that a failure shrinks.
            clock.advance(
                Duration::from_secs(WEEK - clock.now().as_secs() % WEEK)
                    - Duration::from_nanos(clock.now().subsec_nanos().into()),
            );
            let name = names.fetch_add(1, Relaxed);
            let mut local = World::new(&Local, false, name, &clock, &limits);
            let mut shared = World::new(&fleet, true, name, &clock, &limits);
            for step in &steps {
                if let Step::Advance(pause) = step {
                    clock.advance(*pause);
                }
                prop_assert_eq!(local.run(step), shared.run(step), "{:?}", fleet.stats().outage);
            }
            Ok(())
        },
    );
    if let Err(proptest::test_runner::TestError::Fail(reason, (limits, steps))) = &result {
        let show = |limits: &[Limit]| limits.iter().map(Limit::to_string).collect::<Vec<_>>();
        let limits: Vec<_> = limits.iter().map(|limits| show(limits)).collect();
        let steps = steps.iter().map(|step| match step {
            Step::Edit(rule, plan, limits) => format!("Edit({rule}, {plan}, {:?})", show(limits)),
            other => format!("{other:?}"),
        });
        panic!("{reason}\n{limits:?}\n{}", steps.collect::<Vec<_>>().join("\n"));
    }
    result.unwrap();
}
