//! Key names, and the script's input and output.
//!
//! A run's one argument is packed little-endian, with `d` a double and `u` 32 bits:
//!
//! ```text
//! now: d (negative: ask the server)   specs: u
//! each spec:  kind: byte  queues: byte  amount: d  period: d  capacity: d  ban durations: u, then a d each
//! each call:  verb: byte  plain: byte  items: u
//! each item:  spec: u  key: u  log's entries key: u  ban: u  group: u  cost: d  wait or mark: d  mark's part: d
//! ```
//!
//! Indexes count from 1, and 0 is none. A ban's `ban` is its key, and a charge's is its ban's place in the call. The
//! reply is the time, and for each item a status byte, the cost that the call needs of its key, and the key's state:
//! amount, x, y and z. A ban in force gives instead its end, its number, and 1 if this call brought it.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use floodweir::{Algorithm, Limit};
use redis::{Cmd, Script};
use smallvec::SmallVec;

use crate::Options;
use crate::call::{Call, Item, Verb};
use crate::charge::ENFORCING;
use crate::snapshot::{Snapshot, micros};

const SOURCE: &str = concat!(
    include_str!("lua/numbers.lua"),
    include_str!("lua/bucket.lua"),
    include_str!("lua/window.lua"),
    include_str!("lua/log.lua"),
    include_str!("lua/store.lua"),
    include_str!("lua/ban.lua"),
    include_str!("lua/calls.lua"),
);
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

pub(crate) const SLOTS: u16 = 16_384;
/// Above every capacity, and low enough for sums to stay exact in a double.
const GREATEST_COST: u64 = 1 << 50;
const GREATEST_TIME: u64 = 9_000_000_000_000_000;
const LONGEST_WAIT: Duration = Duration::from_secs(366 * 86_400);
const REPORT_BYTES: usize = 41;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Fits,
    Charged,
    Refused,
    Banned,
}

/// What the script said of one item.
pub(crate) struct Report {
    pub status: Status,
    pub figure: u64,
    pub snapshot: Snapshot,
}

/// Hashes the script now. A fork while the I/O thread did so would leave the child waiting for it.
pub(crate) fn prepare() {
    LazyLock::force(&SCRIPT);
}

/// The first byte of a stored record.
pub(crate) fn kind_of(limit: Limit) -> u8 {
    match limit.algorithm() {
        Algorithm::Gcra | Algorithm::LeakyBucket => b'B',
        Algorithm::FixedWindow => b'F',
        Algorithm::SlidingCounter => b'C',
        Algorithm::SlidingLog => b'L',
    }
}

/// What every key starts with, up to its hash tag.
pub(crate) fn namespace(options: &Options) -> String {
    format!("{}:{}:v1:", options.prefix, options.application)
}

/// The hash tag of all of one client's keys. No text of the client's is in it, so none can choose a slot.
pub(crate) fn tag_of(digest: u128) -> [u8; 22] {
    let mut tag = [0; 22];
    URL_SAFE_NO_PAD
        .encode_slice(digest.to_be_bytes(), &mut tag)
        .expect("16 bytes make 22 characters");
    tag
}

pub(crate) fn slot_of(tag: &[u8]) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(tag) % SLOTS
}

/// The calls of one script run, as they are added.
pub(crate) struct Batch<'a> {
    namespace: &'a str,
    keys: HashMap<Vec<u8>, u32>,
    specs: HashMap<SmallVec<[u8; 32]>, u32>,
    calls: Vec<u8>,
}

/// An item in the script's terms.
struct Line<'a> {
    tag: &'a [u8],
    name: &'a str,
    limit: Limit,
    durations: &'a [Duration],
    guard: u32,
    group: u32,
    numbers: [u64; 3],
}

fn put_number(bytes: &mut impl Extend<u8>, number: u64) {
    bytes.extend((number as f64).to_le_bytes());
}

fn in_order<K>(numbered: HashMap<K, u32>) -> Vec<K> {
    let mut entries: Vec<(K, u32)> = numbered.into_iter().collect();
    entries.sort_unstable_by_key(|(_, number)| *number);
    entries.into_iter().map(|(entry, _)| entry).collect()
}

impl<'a> Batch<'a> {
    pub fn new(namespace: &'a str, calls: usize) -> Self {
        let (keys, specs) = (HashMap::with_capacity(calls), HashMap::new());
        Self { namespace, keys, specs, calls: Vec::with_capacity(calls * 50) }
    }

    /// Adds the items of a call that are in one slot.
    pub fn add(&mut self, call: &Call, slot: u16) {
        let items = || call.items.iter().filter(|item| item.slot == slot);
        let is_plain = |item: &Item| item.tier.bans.is_none() && item.group == ENFORCING;
        let count = items().count();
        self.header(call.verb, count == 1 && items().all(is_plain), count);
        for item in items() {
            let place =
                |guard| call.items[..=guard].iter().filter(|item| item.slot == slot).count() as u32;
            let [mark, part] = match call.verb {
                Verb::Refund => item.mark.map(|word| word.min(GREATEST_TIME)),
                _ => [micros(item.max_wait.min(LONGEST_WAIT)), 0],
            };
            self.line(&Line {
                tag: &tag_of(item.key.digest),
                name: &item.tier.name,
                limit: item.limit,
                durations: item.tier.bans.as_ref().map_or(&[], |bans| &bans.durations),
                guard: item.guard.map_or(0, place),
                group: item.group,
                numbers: [item.cost.min(GREATEST_COST), mark, part],
            });
        }
    }

    /// Adds a call that always writes, to prove that the server with this tag can decide.
    pub fn add_probe(&mut self, tag: &str) {
        let limit =
            Limit::gcra(1_000_000_000, Duration::from_secs(1)).expect("the limit is in range");
        self.header(Verb::Check, true, 1);
        let tag = tag.as_bytes();
        self.line(&Line {
            tag,
            name: "probe",
            limit,
            durations: &[],
            guard: 0,
            group: ENFORCING,
            numbers: [1, 0, 0],
        });
    }

    fn header(&mut self, verb: Verb, plain: bool, items: usize) {
        self.calls.extend([verb as u8, plain.into()]);
        self.calls.extend((items as u32).to_le_bytes());
    }

    fn line(&mut self, line: &Line<'_>) {
        let is_ban = !line.durations.is_empty();
        let role = if is_ban { "s" } else { "l" };
        let key = self.key(line, role);
        let entries = match line.limit.algorithm() {
            Algorithm::SlidingLog => {
                self.key(line, &format!("{role}{}", micros(line.limit.period())))
            }
            _ => 0,
        };
        let ban = if is_ban { self.key(line, "b") } else { line.guard };
        for index in [self.spec(line), key, entries, ban, line.group] {
            self.calls.extend(index.to_le_bytes());
        }
        for number in line.numbers {
            put_number(&mut self.calls, number);
        }
    }

    fn key(&mut self, line: &Line<'_>, role: &str) -> u32 {
        let key = [
            self.namespace.as_bytes(),
            b"{",
            line.tag,
            b"}:",
            role.as_bytes(),
            b":",
            line.name.as_bytes(),
        ];
        let next = self.keys.len() as u32 + 1;
        *self.keys.entry(key.concat()).or_insert(next)
    }

    fn spec(&mut self, Line { limit, durations, .. }: &Line<'_>) -> u32 {
        let mut spec = SmallVec::from_slice(&[
            kind_of(*limit),
            (limit.algorithm() == Algorithm::LeakyBucket).into(),
        ]);
        for number in [limit.amount(), micros(limit.period()), limit.capacity()] {
            put_number(&mut spec, number);
        }
        spec.extend((durations.len() as u32).to_le_bytes());
        for duration in *durations {
            put_number(&mut spec, micros(*duration));
        }
        let next = self.specs.len() as u32 + 1;
        *self.specs.entry(spec).or_insert(next)
    }

    /// `now` overrides the server's clock.
    pub fn seal(self, now: Option<Duration>) -> Run {
        let mut input = now.map_or(-1.0, |now| micros(now) as f64).to_le_bytes().to_vec();
        input.extend((self.specs.len() as u32).to_le_bytes());
        input.extend(in_order(self.specs).into_iter().flatten());
        input.extend(self.calls);
        Run { keys: in_order(self.keys), input }
    }
}

/// One run of the script.
pub(crate) struct Run {
    keys: Vec<Vec<u8>>,
    input: Vec<u8>,
}

impl Run {
    /// The command, `with_source` for a server that does not have the script.
    pub fn command(&self, with_source: bool) -> Cmd {
        let (name, script) =
            if with_source { ("EVAL", SOURCE) } else { ("EVALSHA", SCRIPT.get_hash()) };
        let bytes = script.len() + self.input.len() + self.keys.iter().map(Vec::len).sum::<usize>();
        let mut command = Cmd::with_capacity(self.keys.len() + 4, bytes + 32);
        command.arg(name).arg(script).arg(self.keys.len()).arg(&self.keys).arg(&self.input);
        command
    }
}

/// A run's reply.
pub(crate) struct Reports<'a> {
    now: u64,
    rest: &'a [u8],
}

fn numbers(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|double| (f64::from_le_bytes(*double) as u64).min(GREATEST_TIME))
}

impl<'a> Reports<'a> {
    pub fn new(reply: &'a [u8], items: usize) -> Option<Self> {
        let (now, rest) =
            reply.split_at_checked(8).filter(|(_, rest)| rest.len() == items * REPORT_BYTES)?;
        Some(Self { now: numbers(now).next()?, rest })
    }

    /// The reports of the next so many items.
    pub fn split_off(&mut self, items: usize) -> Self {
        let (first, rest) = self.rest.split_at(items * REPORT_BYTES);
        self.rest = rest;
        Self { now: self.now, rest: first }
    }

    pub fn next(&mut self, limit: Limit) -> Option<Report> {
        let (status, figures) = self.rest.split_off(..REPORT_BYTES)?.split_first()?;
        let status = *[Status::Fits, Status::Charged, Status::Refused, Status::Banned]
            .get(usize::from(*status))?;
        let mut numbers = numbers(figures);
        let [figure, amount, x, y, z] = std::array::from_fn(|_| numbers.next().unwrap_or_default());
        Some(Report {
            status,
            figure,
            snapshot: Snapshot { limit, now: self.now, amount, x, y, z },
        })
    }
}
