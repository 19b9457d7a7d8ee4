//! This node's copy of what Redis last said of each key, kept in the keyspace's own table.
//!
//! An outage starts from it, and it goes back to Redis with each call in case Redis has lost the key.

use floodweir::backend::{Ban, BanState, Expiring, Plan, Record, State};
use smallvec::smallvec;

use super::notes::Beside;
use crate::wire::{Item, Memory, Report, fields_of};

/// One instant on two clocks, in nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct Heard {
    pub in_redis: u64,
    pub here: u64,
}

impl Heard {
    /// How far Redis's clock is ahead of this node's.
    pub fn offset(self) -> i64 {
        self.in_redis.wrapping_sub(self.here) as i64
    }

    /// The note lasts for a power of two, so that its expiry tells when it was made.
    pub fn note(self, plan: &Plan, digest: u64, lasts: u64) {
        let count = lasts.clamp(1, 1 << 62).next_power_of_two().ilog2();
        let note = Expiring { expires: self.here + (1 << count), value: self.in_redis, count };
        Beside::of(plan.keyspace())
            .heard
            .update(plan.pooled_digest(digest), self.here, |_| Some(note));
    }

    fn last(plan: &Plan, digest: u64) -> Option<Self> {
        let note = Beside::of(plan.keyspace()).heard.get(plan.pooled_digest(digest), 0)?;
        Some(Self { in_redis: note.value, here: note.expires - (1 << note.count) })
    }

    pub fn forget(plan: &Plan, digest: u64) {
        Beside::of(plan.keyspace()).heard.remove(plan.pooled_digest(digest));
    }

    /// A record from Redis, on this node's clock.
    pub fn localize(self, plan: &Plan, index: usize, record: &mut Record) -> Record {
        let limit = plan.limits()[index];
        let state = record.state(limit).shifted(limit, -offset_under(plan, index, self.offset()));
        record.with_state(limit, &state).on_clock(&plan.keyspace().spec().clock)
    }
}

/// How far Redis's clock is ahead of the one that a limit goes by here, which for a quota is the wall clock.
fn offset_under(plan: &Plan, index: usize, offset: i64) -> i64 {
    let is_quota = plan.limits()[index].algorithm().is_quota();
    offset.wrapping_sub(if is_quota { plan.keyspace().spec().clock.wall_offset() } else { 0 })
}

/// A record of this node's, on Redis's clock.
pub(super) fn state_for_redis(
    plan: &Plan,
    index: usize,
    record: &mut Record,
    offset: i64,
) -> State {
    let limit = plan.limits()[index];
    record.state(limit).shifted(limit, offset_under(plan, index, offset))
}

/// What to remind Redis of, given this node's record for each limit.
pub(super) fn memory(
    plan: &Plan,
    digest: u64,
    record: impl Fn(usize) -> Option<Record>,
) -> Option<Memory> {
    let heard = Heard::last(plan, digest)?;
    let fields = |(index, &limit)| {
        let state = record(index)
            .map(|mut record| state_for_redis(plan, index, &mut record, heard.offset()));
        state.map_or([0; 4], |state| fields_of(limit, &state))
    };
    let states: smallvec::SmallVec<_> = plan.limits().iter().enumerate().map(fields).collect();
    // Read again, as a reply may have changed the records meanwhile.
    let heard_at = Heard::last(plan, digest)?.in_redis / 1000;
    states.iter().any(|fields| *fields != [0; 4]).then_some(Memory { heard_at, states })
}

fn shift_ban(state: BanState, ahead: i64) -> BanState {
    let [ends, forgotten] =
        [state.ends, state.forgotten].map(|time| time.saturating_add_signed(ahead));
    BanState { ends, forgotten, ..state }
}

/// A ban to remind Redis of. One that this node imposed by itself is news, however old the value.
pub(super) fn ban_memory(ban: &Ban, digest: u64, offset: i64) -> Option<Memory> {
    let (state, heard) = (ban.state(digest)?, Heard::last(ban.refusals(), digest));
    let BanState { ends, count, forgotten } = shift_ban(state, heard.map_or(offset, Heard::offset));
    let heard_at = heard.map_or(0, |heard| heard.in_redis / 1000);
    Some(Memory { heard_at, states: smallvec![[ends / 1000, count.into(), forgotten / 1000, 0]] })
}

pub(super) fn copy_ban(ban: &Ban, digest: u64, state: Option<BanState>, heard: Heard) {
    ban.set_state(digest, state.map(|state| shift_ban(state, -heard.offset())));
    if let Some(state) = state {
        heard.note(ban.refusals(), digest, state.forgotten.saturating_sub(heard.in_redis));
    }
}

pub(super) fn copy_pause(item: &Item, report: &Report) {
    match report.pause {
        Some(left) => item.plan.keyspace().pause(item.digest, left, true),
        None => item.plan.keyspace().end_copied_pause(item.digest),
    }
}
