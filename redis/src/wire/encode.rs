//! The script, and its input.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use floodweir::backend::{Adjust, Ban, ENFORCING, MaxWait, Plan, Record};
use floodweir::{Algorithm, Anchor, Clock, Limit};
use foldhash::HashMap;
use redis::{Cmd, Script};

use super::keys::{format_1_ban_names, format_1_names, format_1_namespace, tag_of};
use super::state::{put_limit, put_number};
use super::{Holding, Item, Operation};

const SOURCE: &str = concat!(
    include_str!("../lua/input.lua"),
    include_str!("../lua/stored.lua"),
    include_str!("../lua/bucket.lua"),
    include_str!("../lua/window.lua"),
    include_str!("../lua/log.lua"),
    include_str!("../lua/permits.lua"),
    include_str!("../lua/items.lua"),
    include_str!("../lua/format1_keys.lua"),
    include_str!("../lua/usual.lua"),
    include_str!("../lua/values.lua"),
    include_str!("../lua/format1.lua"),
    include_str!("../lua/moves.lua"),
    include_str!("../lua/leases.lua"),
    include_str!("../lua/recovery.lua"),
    include_str!("../lua/ban.lua"),
    include_str!("../lua/checks.lua"),
    include_str!("../lua/calls.lua"),
);
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

/// Above every capacity, and low enough for sums to stay exact in a double.
const GREATEST_COST: u64 = 1 << 50;
/// The group of an item that is a ban.
const IS_BAN: u32 = u32::MAX;

/// The numbers are the script's.
enum Verb {
    CheckOne = 1,
    CheckAll,
    Refund,
    Cancel,
    Overdraw,
    Reset,
    Lift,
    List,
    WriteBack,
    Renew,
    Grant,
    Pause,
    Report,
}

/// Hashes the script now. A fork while the I/O thread did so would leave the child waiting for it.
pub(crate) fn prepare() {
    LazyLock::force(&SCRIPT);
}

/// A plan as every run needs it.
pub(super) struct Encoded {
    bytes: Vec<u8>,
    has_log: bool,
    pub(super) empty_records: Vec<Record>,
}

pub(super) fn encoded<'p>(plan: &'p Plan, ban: Option<&Ban>) -> &'p Encoded {
    plan.attachment(|| {
        let limits = 0..plan.limits().len();
        let names = match ban {
            Some(_) => format_1_ban_names(plan).into(),
            None => limits
                .clone()
                .map(|index| format_1_names(plan, index))
                .chain([Vec::new()])
                .collect::<Vec<_>>(),
        };
        let mut rest = Vec::new();
        for list in names {
            rest.extend((list.len() as u16).to_le_bytes());
            for name in list {
                rest.extend((name.len() as u16).to_le_bytes().into_iter().chain(name.bytes()));
            }
        }
        let lengths = ban.map_or(&[][..], Ban::lengths);
        lengths.iter().for_each(|length| put_number(&mut rest, length.as_micros() as u64));
        rest.push(lengths.len() as u8);

        let mut bytes = vec![limits.len() as u8];
        bytes.extend((rest.len() as u32).to_le_bytes());
        limits.for_each(|index| put_limit(&mut bytes, plan, index));
        bytes.extend(rest);
        let has_log =
            plan.limits().iter().map(Limit::algorithm).any(|kind| kind == Algorithm::SlidingLog);
        Encoded {
            bytes,
            has_log,
            empty_records: plan.limits().iter().copied().map(Record::new).collect(),
        }
    })
}

/// The calls of one script run, as they are added.
pub(crate) struct Batch<'a> {
    namespace: &'a str,
    /// On this node's clock.
    now: u64,
    wall: Duration,
    /// The dates that were last worked out, and what for.
    dates: Option<(Limit, Option<Anchor>, [u64; 4])>,
    /// The values, by their tags and their keyspaces' names.
    values: HashMap<(u128, &'a str), u32>,
    /// Each value, and whether it may have a log.
    keys: Vec<(u128, &'a str, bool)>,
    plans: Vec<&'a Arc<Plan>>,
    plan_bytes: Vec<u8>,
    calls: Vec<u8>,
}

impl<'a> Batch<'a> {
    pub fn new(namespace: &'a str, clock: &Clock, calls: usize) -> Self {
        let now = clock.now_ns();
        Self {
            namespace,
            now,
            wall: Duration::from_nanos(clock.wall_ns(now)),
            dates: None,
            values: HashMap::with_capacity_and_hasher(calls, Default::default()),
            keys: Vec::with_capacity(calls),
            plans: Vec::new(),
            plan_bytes: Vec::new(),
            calls: Vec::with_capacity(calls * 100),
        }
    }

    /// Adds the items of a call that are in one slot.
    pub fn add(&mut self, items: &'a [Item], slot: u16) {
        let chosen = || items.iter().filter(|item| item.slot == slot);
        let Some(first) = chosen().next() else { return };
        let verb = match first.operation {
            Operation::Check { group: ENFORCING, .. } if chosen().count() == 1 => Verb::CheckOne,
            Operation::Check { .. } | Operation::Guard { .. } => Verb::CheckAll,
            Operation::Adjust { adjust: Adjust::Refund(..), .. } => Verb::Refund,
            Operation::Adjust { adjust: Adjust::Cancel(_), .. } => Verb::Cancel,
            Operation::Adjust { .. } => Verb::Overdraw,
            Operation::Reset => Verb::Reset,
            Operation::Lift => Verb::Lift,
            Operation::List => Verb::List,
            Operation::WriteBack { .. } => Verb::WriteBack,
            Operation::Renew { .. } => Verb::Renew,
            Operation::Grant { .. } => Verb::Grant,
            Operation::Pause(_) => Verb::Pause,
            Operation::Report => Verb::Report,
        };
        self.calls.push(verb as u8);
        self.calls.extend((chosen().count() as u32).to_le_bytes());
        let place =
            |guard: usize| items[..=guard].iter().filter(|item| item.slot == slot).count() as u32;
        chosen().for_each(|item| self.add_item(item, place));
    }

    fn add_item(&mut self, item: &'a Item, place: impl Fn(usize) -> u32) {
        let (mut guard, mut group, mut flags, mut own) =
            (0, 0, [false; 4], smallvec::SmallVec::<[u64; 4]>::new());
        let numbers = match item.operation {
            Operation::Check {
                check,
                group: own_group,
                guard: own_guard,
                may_strike,
                only_if_known,
            } => {
                let (MaxWait::QueueOr(wait) | MaxWait::Only(wait)) = check.max_wait;
                (guard, group) = (own_guard.map_or(0, place), own_group.min(IS_BAN - 1));
                flags = [
                    check.charges,
                    matches!(check.max_wait, MaxWait::Only(_)),
                    only_if_known,
                    may_strike,
                ];
                [check.cost.min(GREATEST_COST), check.need.min(GREATEST_COST), wait / 1000]
            }
            Operation::Guard { strikes } => {
                group = IS_BAN;
                [strikes, 0, 0]
            }
            Operation::Adjust { limit, adjust } => {
                guard = limit as u32 + 1;
                let (receipt, cost) = match adjust {
                    Adjust::Refund(receipt, cost) => (receipt, cost),
                    Adjust::Cancel(receipt) => (receipt, receipt.cost()),
                    Adjust::Overdraw(cost) => (Default::default(), cost.min(GREATEST_COST)),
                    Adjust::Restore { .. } => (Default::default(), 0),
                };
                group = receipt.family();
                [cost, receipt.recovers_at() % 1000, (receipt.recovers_at() / 1000).min(1 << 53)]
            }
            Operation::Grant { limit, amount } => {
                guard = limit as u32 + 1;
                [amount, 0, 0]
            }
            Operation::Pause(length) => [0, 0, length],
            Operation::Reset | Operation::Lift | Operation::List | Operation::Report => [0; 3],
            Operation::WriteBack { node, number, ref states } => {
                own.extend(states.iter().flatten().copied());
                [number, node, 0]
            }
            Operation::Renew { id, left, more, length } => {
                own.push(id);
                [more, left, length]
            }
        };
        for index in [self.plan(item), self.value(item), guard, group] {
            self.calls.extend(index.to_le_bytes());
        }
        self.calls.extend(flags.map(u8::from));
        numbers.into_iter().for_each(|number| put_number(&mut self.calls, number));
        self.calls.extend(
            item.memory.as_ref().map_or(-1.0, |memory| memory.heard_at as f64).to_le_bytes(),
        );
        let remembered =
            item.memory.as_ref().map_or(&[][..], |memory| memory.states.as_flattened());
        let mut first = smallvec::SmallVec::<[u64; 8]>::new();
        for &limit in item.plan.limits().iter().filter(|limit| limit.anchor().is_some()) {
            first.extend(self.dates(limit, item.anchor));
        }
        if let Some(Holding { node, epoch, version, seen, held }) = item.holding {
            first.extend([node, epoch, version, seen, held]);
        }
        self.calls.extend((8 * (first.len() + remembered.len() + own.len()) as u32).to_le_bytes());
        first
            .iter()
            .chain(remembered)
            .chain(&own)
            .for_each(|&number| put_number(&mut self.calls, number));
    }

    /// The script knows no calendar, and its clock may be in the window before this node's, or in the next. So it gets
    /// the ends of all three, and whether they are the key's own.
    fn dates(&mut self, limit: Limit, anchor: Option<Anchor>) -> [u64; 4] {
        let known = self.dates.filter(|known| (known.0, known.1) == (limit, anchor));
        let (.., dates) = *self.dates.insert(known.unwrap_or_else(|| {
            let window = |time| limit.calendar_window(time, anchor).unwrap_or_default();
            let current = window(self.wall);
            let [a, b, c] = [current.start, current.end, window(current.end).end]
                .map(|end| end.as_micros() as u64);
            (limit, anchor, [a, b, c, anchor.is_some().into()])
        }));
        dates
    }

    fn value(&mut self, item: &'a Item) -> u32 {
        let name = &*item.plan.keyspace().spec().name;
        let index = *self.values.entry((item.tag, name)).or_insert_with(|| {
            self.keys.push((item.tag, name, false));
            self.keys.len() as u32
        });
        self.keys[index as usize - 1].2 |= encoded(&item.plan, item.ban.as_deref()).has_log;
        index
    }

    fn plan(&mut self, item: &'a Item) -> u32 {
        let plan = &item.plan;
        let known = self.plans.iter().position(|other| Arc::ptr_eq(other, plan));
        known.unwrap_or_else(|| {
            // A charge in the microsecond of an edit on this node came before it. A retired plan edits nothing.
            let tie = if plan.keyspace().was_edited() { 0.5 } else { 0.0 };
            let age = plan.age(self.now).map_or(f64::INFINITY, |age| (age / 1000) as f64 - tie);
            self.plan_bytes.extend(age.to_le_bytes());
            self.plan_bytes.extend(&encoded(plan, item.ban.as_deref()).bytes);
            self.plans.push(plan);
            self.plans.len() - 1
        }) as u32
            + 1
    }

    /// `now` overrides the server's clock.
    pub fn seal(self, now: Option<Duration>) -> Run {
        let mut input = Vec::with_capacity(16 + self.plan_bytes.len() + self.calls.len());
        input.extend(now.map_or(-1.0, |now| now.as_micros() as f64).to_le_bytes());
        input.extend(
            [self.keys.len(), self.plans.len()]
                .map(|count| (count as u32).to_le_bytes())
                .as_flattened(),
        );
        input.extend(self.plan_bytes);
        input.extend(self.calls);
        let key = |&(tag, name, _): &(u128, &str, bool), suffix: &str| {
            [
                self.namespace.as_bytes(),
                b"{",
                &tag_of(tag),
                b"}:",
                name.as_bytes(),
                b":",
                suffix.as_bytes(),
            ]
            .concat()
        };
        // A log's entries are named only so that a Cluster keeps them with their value.
        let logs =
            self.keys.iter().filter(|(.., has_log)| *has_log).map(|value| key(value, "v:log"));
        let keys = self.keys.iter().map(|value| key(value, "v")).chain(logs).collect();
        Run { keys, input, format_1_namespace: format_1_namespace(self.namespace) }
    }
}

/// One run of the script.
pub(crate) struct Run {
    keys: Vec<Vec<u8>>,
    input: Vec<u8>,
    format_1_namespace: String,
}

impl Run {
    /// A run without calls, which writes one key with this hash tag. It loads the script, and shows that the server
    /// lets it run.
    pub fn probe(namespace: &str, tag: &str) -> Self {
        let input = [&(-1f64).to_le_bytes()[..], &1u32.to_le_bytes(), &0u32.to_le_bytes()].concat();
        Self {
            keys: vec![format!("{namespace}{{{tag}}}:probe").into()],
            input,
            format_1_namespace: String::new(),
        }
    }

    /// The command, `with_source` for a server that does not have the script.
    pub fn command(&self, with_source: bool) -> Cmd {
        let (name, script) =
            if with_source { ("EVAL", SOURCE) } else { ("EVALSHA", SCRIPT.get_hash()) };
        let bytes = script.len() + self.input.len() + self.keys.iter().map(Vec::len).sum::<usize>();
        let mut command = Cmd::with_capacity(self.keys.len() + 5, bytes + 300);
        command.arg(name).arg(script).arg(self.keys.len()).arg(&self.keys).arg(&self.input);
        command.arg(&self.format_1_namespace);
        command
    }
}
