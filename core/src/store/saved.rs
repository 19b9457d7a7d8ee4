//! A store's keys in a state file: one block for each shard, which is locked only while it is copied.
//!
//! A block has the limits that no earlier one has defined, and then the keys. Permits are left out, as their calls end
//! with the process.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Buf, BufMut};

use super::registry::Entry;
use super::{Place, Store};
use crate::algorithm::{Log, Params};
use crate::record::{Body, Record, State};
use crate::state_file::{Damaged, Saved, StateWriter, get_text, put_text, spread};
use crate::table::{self, Contents, LockedShard, Ranking};
use crate::{Algorithm, Error, Limit};

const PAUSES_PART: &str = "/pauses";
/// In place of the time at which a limit was replaced.
const IN_FORCE: u64 = u64::MAX;

impl Store {
    pub(crate) fn save(&self, part: &str, out: &mut StateWriter) -> io::Result<()> {
        let (mut defined, mut limits, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        for shard in self.table.each_shard() {
            let mut is_used = self.copy_keys(&shard, &mut keys);
            let (mut registry, mut count) = (self.registry.lock(), 0u32);
            registry.mark_successors(&mut is_used);
            defined.resize(is_used.len(), 0);
            for id in (0..is_used.len()).filter(|&id| is_used[id]) {
                let entry = registry.entry(id as u32);
                if std::mem::replace(&mut defined[id], entry.serial) != entry.serial {
                    put_limit(&mut limits, id as u32, entry);
                    count += 1;
                }
            }
            drop((registry, shard));
            if !keys.is_empty() {
                out.write_block(part, &[&count.to_le_bytes(), &limits, &keys])?;
            }
            limits.clear();
            keys.clear();
        }
        self.pauses
            .map
            .get()
            .map_or(Ok(()), |map| out.write_times(&[part, PAUSES_PART].concat(), map))
    }

    /// Appends the keys that owe something, and says which ids they have.
    fn copy_keys(&self, shard: &LockedShard<'_>, keys: &mut Vec<u8>) -> Vec<bool> {
        let ranking = self.ranking();
        let mut is_used = vec![false; ranking.params.len()];
        for slot in shard.each_slot() {
            let (id, mut hold) = (slot.label(), slot.hold());
            if ranking.rank(id, hold.contents(&slot)) == 0
                || ranking.params[id as usize].algorithm == Algorithm::Concurrent
            {
                continue;
            }
            is_used[id as usize] = true;
            keys.put_u64_le(slot.digest());
            keys.put_u32_le(id);
            match hold.contents(&slot) {
                Contents::State(state) => keys.put_u128_le(state),
                Contents::Block(block) => {
                    let log = Log::new(block);
                    keys.put_u32_le(log.len() as u32);
                    for (time, cost) in log.entries() {
                        keys.put_u64_le(time);
                        keys.put_u32_le(cost as u32);
                    }
                }
            }
        }
        is_used
    }

    /// Fills a store that no limit uses yet. Its limits then take the keys over as they would after an edit.
    pub(crate) fn load(&self, saved: &Saved) -> Result<(), Error> {
        let mut limits = HashMap::new();
        for block in saved.blocks() {
            self.load_block(block, &mut limits, saved.shift())
                .map_err(|Damaged| saved.malformed())?;
        }
        let pauses = saved.part(PAUSES_PART);
        if pauses.blocks().next().is_some() {
            self.pauses.last_end.store(pauses.load_times(self.pause_map(), &self.clock)?, Relaxed);
        }
        Ok(())
    }

    fn load_block(
        &self,
        mut block: &[u8],
        limits: &mut HashMap<u32, (Limit, Params)>,
        shift: i64,
    ) -> Result<(), Damaged> {
        for _ in 0..block.try_get_u32_le()? {
            let (id, since) = (block.try_get_u32_le()?, block.try_get_u64_le()?);
            let retired_at = Some(block.try_get_u64_le()?).filter(|&at| at != IN_FORCE);
            let (limit, place) = get_limit(&mut block)?;
            let mut registry = self.registry.lock();
            let params = self.register(&mut registry, limit, 1.0, place);
            let shifted = |time: u64| time.saturating_add_signed(shift);
            registry.note_loaded(params.id, shifted(since), retired_at.map(shifted));
            limits.insert(id, (limit, params));
        }
        let (mut keys, mut last) = (Vec::new(), None);
        while !block.is_empty() {
            let (digest, id) = (block.try_get_u64_le()?, block.try_get_u32_le()?);
            last = last.filter(|(known, _)| *known == id).or_else(|| Some((id, limits.get(&id)?)));
            let (_, limit) = last.filter(|_| table::digest_of(digest) == digest).ok_or(Damaged)?;
            let length = match limit.1.algorithm {
                Algorithm::SlidingLog => block.try_get_u32_le()? as usize * 12,
                _ => 16,
            };
            keys.push((digest, limit, block.split_off(..length).ok_or(Damaged)?));
        }
        for &(digest, &(limit, params), state) in spread(&keys) {
            let mut record = record_in(state, limit, params, shift)?;
            let mut shard = self.lock(digest);
            if shard.is_too_narrow() {
                self.widen(&mut shard);
            }
            // A table that is full drops it, as it would a new key.
            let _ = self.put(&mut shard, digest, &mut record, false);
        }
        Ok(())
    }
}

/// A saved state, whose times are moved to this process's clock. Those of quotas are the wall clock's, and stay.
fn record_in(
    mut state: &[u8],
    limit: Limit,
    params: Params,
    shift: i64,
) -> Result<Record, Damaged> {
    let mut record = Record::empty(params);
    if params.algorithm == Algorithm::SlidingLog {
        let entry = |mut entry: &[u8]| {
            (entry.get_u64_le().saturating_add_signed(shift), entry.get_u32_le().into())
        };
        return Ok(
            record.with_state(limit, &State::Log(state.chunks_exact(12).map(entry).collect()))
        );
    }
    let packed = state.try_get_u128_le()?;
    record.body = Body::Packed(packed);
    if packed.checked_shr(params.state_bits()).is_some_and(|rest| rest != 0) {
        return Err(Damaged);
    }
    // Going through plain terms also cuts a window's figures down to what can be.
    if shift != 0 || !params.algorithm.is_bucket() {
        let state =
            record.state(limit).shifted(limit, if params.algorithm.is_quota() { 0 } else { shift });
        record = record.with_state(limit, &state);
    }
    Ok(record)
}

fn put_limit(bytes: &mut Vec<u8>, id: u32, Entry { limit, place, since, retired_at, .. }: &Entry) {
    bytes.put_u32_le(id);
    bytes.put_u64_le(*since);
    bytes.put_u64_le(retired_at.unwrap_or(IN_FORCE));
    put_text(bytes, &limit.to_string());
    let (plan, pool) = place.plan.unwrap_or_default();
    bytes.put_u8(place.is_customer.into());
    bytes.put_u8(place.plan.is_some().into());
    bytes.put_u32_le(plan);
    bytes.put_u32_le(pool);
    bytes.put_u8(place.index as u8);
    bytes.put_u8(place.salts.len() as u8);
    place.salts.iter().for_each(|&salt| bytes.put_u64_le(salt));
}

/// Reads what follows a limit's id and times.
fn get_limit(bytes: &mut &[u8]) -> Result<(Limit, Place), Damaged> {
    let limit = get_text(bytes)?.parse().map_err(|_| Damaged)?;
    let is_customer = bytes.try_get_u8()? == 1;
    let plan =
        (bytes.try_get_u8()? == 1).then_some((bytes.try_get_u32_le()?, bytes.try_get_u32_le()?));
    let (index, count) = (bytes.try_get_u8()?, bytes.try_get_u8()?);
    let salts = (0..count).map(|_| bytes.try_get_u64_le()).collect::<Result<_, _>>()?;
    let place = Place { plan, salts, index: index.into(), is_customer };
    (index < count).then_some((limit, place)).ok_or(Damaged)
}
