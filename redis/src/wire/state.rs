//! The engine's limits and states as the script has them.

use std::time::Duration;

use floodweir::backend::{Counts, Plan, State};
use floodweir::{Algorithm, Anchor, Limit};

/// The four numbers of a stored state. Times are Unix microseconds.
pub(crate) type Fields = [u64; 4];

pub(super) const LIMIT_BYTES: usize = 40;
/// The id that stands for a customer's custom limits.
const OWN: u32 = 1;
const KINDS: [(u8, Algorithm); 7] = [
    (b'B', Algorithm::Gcra),
    (b'Q', Algorithm::LeakyBucket),
    (b'F', Algorithm::FixedWindow),
    (b'C', Algorithm::SlidingCounter),
    (b'L', Algorithm::SlidingLog),
    (b'D', Algorithm::Calendar),
    (b'P', Algorithm::Concurrent),
];

pub(super) fn put_number(bytes: &mut Vec<u8>, number: u64) {
    bytes.extend_from_slice(&(number as f64).to_le_bytes());
}

pub(super) fn number_in(bytes: &[u8]) -> u64 {
    const GREATEST: u64 = 9_000_000_000_000_000;
    bytes.first_chunk().map_or(0, |double| (f64::from_le_bytes(*double) as u64).min(GREATEST))
}

/// Appends one of a plan's limits, as it is stored.
pub(super) fn put_limit(bytes: &mut Vec<u8>, plan: &Plan, index: usize) {
    let (limit, slot) = (plan.limits()[index], plan.slots()[index]);
    let kind = KINDS
        .iter()
        .find(|(_, algorithm)| *algorithm == limit.algorithm())
        .map_or(0, |(kind, _)| *kind);
    bytes.extend([kind, slot.twin]);
    bytes.extend(slot.pool.to_le_bytes());
    put_number(bytes, limit.period().as_micros() as u64);
    bytes.extend([slot.rank, plan.limits().len() as u8]);
    bytes.extend(plan.spec().name.id().unwrap_or(OWN).to_le_bytes());
    bytes.extend(limit.family().to_le_bytes());
    put_number(bytes, limit.amount());
    match limit.anchor() {
        Some(anchor) => bytes.extend(anchor.to_bits().to_le_bytes()),
        None => put_number(bytes, limit.capacity()),
    }
}

/// A stored limit, and the id of its plan.
pub(super) fn limit_in(bytes: &[u8; LIMIT_BYTES]) -> Option<(Option<u32>, Limit)> {
    let (_, algorithm) = *KINDS.iter().find(|(kind, _)| *kind == bytes[0])?;
    let (period, capacity) =
        (Duration::from_micros(number_in(&bytes[6..])), number_in(&bytes[32..]));
    let limit =
        Limit::new(algorithm, number_in(&bytes[24..]), period).and_then(|limit| match algorithm {
            Algorithm::Gcra => limit.with_burst(capacity),
            Algorithm::LeakyBucket => limit.with_queue(capacity.saturating_sub(1)),
            _ => Ok(limit),
        });
    let limit = match algorithm {
        Algorithm::Calendar => {
            limit.ok()?.with_anchor(Anchor::from_bits(u64::from_le_bytes(*bytes.last_chunk()?))?)
        }
        _ => limit,
    };
    let plan = u32::from_le_bytes(*bytes[16..].first_chunk()?);
    Some(((plan != OWN).then_some(plan), limit.ok()?))
}

/// The microseconds in one unit of a window's number.
fn window_tick(limit: Limit) -> u64 {
    if limit.algorithm() == Algorithm::Calendar {
        1_000_000
    } else {
        limit.period().as_micros() as u64
    }
}

/// A log's entries stay in Redis. Its reply says when no more than `level` will be left, and all else
/// is taken to count for as long as it could.
pub(super) fn state_of(limit: Limit, fields: Fields, level: u64) -> State {
    match limit.algorithm() {
        Algorithm::Gcra | Algorithm::LeakyBucket => {
            let [full_at, part, ..] = fields.map(u128::from);
            State::Bucket { scaled_full_at: (full_at * u128::from(limit.amount()) + part) * 1000 }
        }
        Algorithm::FixedWindow | Algorithm::Calendar | Algorithm::SlidingCounter => {
            let [start, current, either, carry] = fields;
            let number = ((start + limit.period().as_micros() as u64) / window_tick(limit))
                .saturating_sub(1);
            let (previous, granted) =
                if limit.algorithm().is_quota() { (0, either) } else { (either, 0) };
            State::Window(Counts {
                number,
                previous,
                granted,
                current,
                overdrawn: carry > 0,
                queued: carry > 1,
            })
        }
        Algorithm::Concurrent => State::Permits(fields[0]),
        Algorithm::SlidingLog => {
            let [held, oldest, newest, at_level] = fields;
            let (first, excess) = (held.min(1), held.saturating_sub(level).max(1).min(held));
            let entries = [(oldest, first), (at_level, excess - first), (newest, held - excess)];
            State::Log(entries.into_iter().map(|(time, cost)| (time * 1000, cost)).collect())
        }
    }
}

pub(crate) fn fields_of(limit: Limit, state: &State) -> Fields {
    match state {
        State::Bucket { scaled_full_at } => {
            let (scaled, amount) = (scaled_full_at / 1000, u128::from(limit.amount()));
            [(scaled / amount) as u64, (scaled % amount) as u64, 0, 0]
        }
        State::Window(Counts { number, previous, granted, current, overdrawn, queued }) => {
            let start = ((number + 1) * window_tick(limit))
                .saturating_sub(limit.period().as_micros() as u64);
            [start, *current, previous + granted, u64::from(*overdrawn) + u64::from(*queued)]
        }
        State::Permits(held) => [*held, 0, 0, 0],
        State::Log(entries) => {
            let newest = entries.last().map_or(0, |(time, _)| time / 1000);
            [entries.iter().map(|(_, cost)| cost).sum(), newest, newest, 0]
        }
    }
}
