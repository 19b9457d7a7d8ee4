//! What is done under a shard's mutex: adding keys, and the sweep that reuses, grows and evicts.

use std::sync::atomic::Ordering::Relaxed;

use super::arena::{FIRST_LINES, Lines};
use super::eviction::{self, Entry};
use super::line::{AGE, HeldLine, Line, Search, slots_per_line};
use super::{Hold, JUST_CALLED, Ledger, Slot, Table, home, next, prefetch};
use crate::OnFull;
use crate::sync::MutexGuard;

/// The load, in percent, at which a shard is swept, and the load that it grows to.
const FULL_LOAD: usize = 70;
const GROWN_LOAD: usize = 60;
/// How long a newcomer is told to wait when the system has no memory to give.
const OUT_OF_MEMORY_RETRY: u64 = 1_000_000_000;

pub(super) struct Shard<T> {
    keys: u32,
    /// How many debts have been cut short since the last sweep.
    reliefs: u32,
    /// In a table that refuses: no sweep can free a batch before this time.
    crowded_until: u64,
    extra: T,
}

impl<T> Shard<T> {
    pub(super) fn new(extra: T) -> Self {
        Self { keys: 0, reliefs: 0, crowded_until: 0, extra }
    }
}

pub(crate) struct LockedShard<'t, T> {
    pub(super) table: &'t Table<T>,
    pub(super) index: usize,
    pub(super) shard: MutexGuard<'t, Shard<T>>,
}

impl<'t, T> LockedShard<'t, T> {
    pub(crate) fn extra(&mut self) -> &mut T {
        &mut self.shard.extra
    }

    pub(super) fn forget_crowding(&mut self) {
        self.shard.crowded_until = 0;
    }

    pub(crate) fn keys(&self) -> usize {
        self.shard.keys as usize
    }

    fn lines(&self) -> Lines<'t> {
        self.table.arena.lines(self.index)
    }

    fn slots(&self, wide: bool) -> usize {
        self.lines().len() * slots_per_line(wide)
    }

    /// How many keys the shard takes before its next sweep.
    fn room(&self, wide: bool) -> usize {
        (self.slots(wide) * FULL_LOAD / 100).min(self.table.quota())
    }

    fn batch(&self, wide: bool) -> usize {
        eviction::batch(self.room(wide), self.table.shards(), self.table.on_full())
    }

    /// The key's slot, or else the one that it would get.
    fn search(&self, digest: u64, wide: bool) -> Result<Slot<'t>, Option<Slot<'t>>> {
        let lines = self.lines();
        let mut index = home(digest, lines.len());
        for _ in 0..lines.len() {
            let line = lines.get(index).ok_or(None)?;
            match line.search(digest, wide) {
                Search::Found(slot) => return Ok(Slot { line, slot, wide }),
                Search::Vacant(slot) => return Err(Some(Slot { line, slot, wide })),
                Search::Full => index = next(index, lines.len()),
            }
        }
        Err(None)
    }

    pub(crate) fn find(&self, digest: u64, wide: bool) -> Option<Slot<'t>> {
        self.search(digest, wide).ok()
    }

    /// Finds a key, or adds it with a state of 0 where [`make_room`](Self::make_room) has made room.
    pub(crate) fn find_or_add(&mut self, digest: u64, wide: bool) -> Option<Slot<'t>> {
        let vacant = match self.search(digest, wide) {
            Ok(slot) => return Some(slot),
            Err(vacant) => vacant?,
        };
        self.occupy(&vacant.hold(), &vacant, digest, 0);
        Some(vacant)
    }

    /// Holds the slot that a new key would get, if that takes no sweep and no waiting.
    pub(crate) fn try_claim(&self, digest: u64, wide: bool) -> Option<(Slot<'t>, Hold<'t>)> {
        let vacant = self.search(digest, wide).err()?.filter(|_| self.has_room(1, wide))?;
        Some((vacant, Hold(vacant.line.try_hold(vacant.line.sequence() & !1)?)))
    }

    /// Puts a new key in its vacant slot.
    pub(crate) fn occupy(&mut self, hold: &Hold<'_>, vacant: &Slot<'_>, digest: u64, state: u128) {
        hold.0.set_tag(vacant.slot, digest);
        hold.0.set_state(vacant.slot, vacant.wide, state);
        self.shard.keys += 1;
    }

    pub(crate) fn has_room(&self, newcomers: usize, wide: bool) -> bool {
        self.keys() + newcomers <= self.room(wide)
    }

    /// Sweeps a shard that lacks room for `newcomers`, which moves its keys. If they have to be
    /// turned away, it says for how many nanoseconds.
    #[cold]
    pub(crate) fn make_room(
        &mut self,
        newcomers: usize,
        wide: bool,
        ledger: &impl Ledger,
        now: u64,
    ) -> Result<(), u64> {
        if now >= self.shard.crowded_until {
            self.sweep(newcomers, (wide, wide), |_, state| state, ledger, now);
        }
        let slots = self.slots(wide);
        match self.table.on_full() {
            _ if self.has_room(newcomers, wide) => Ok(()),
            OnFull::Refuse => Err(self.shard.crowded_until.saturating_sub(now).max(1)),
            OnFull::Evict if self.keys() + newcomers <= slots => Ok(()),
            OnFull::Evict => Err(OUT_OF_MEMORY_RETRY),
        }
    }

    /// Learns that a key may recover sooner than the last sweep thought.
    pub(crate) fn note_relief(&mut self, wide: bool) {
        self.shard.reliefs = self.shard.reliefs.saturating_add(1);
        if self.shard.reliefs as usize >= self.batch(wide) {
            self.shard.crowded_until = 0;
        }
    }

    /// Takes every key out, passes its state through `convert` from the first width to the second,
    /// and puts back those that still owe and have a place.
    pub(crate) fn sweep(
        &mut self,
        newcomers: usize,
        (was_wide, wide): (bool, bool),
        mut convert: impl FnMut(u64, u128) -> u128,
        ledger: &impl Ledger,
        now: u64,
    ) {
        let mut held: Vec<HeldLine<'t>> = Vec::with_capacity(self.lines().len() * 5 / 4);
        let mut entries = Vec::with_capacity(self.keys());
        for line in self.lines().iter() {
            // Each hold waits for its line, so the processor would not fetch ahead by itself.
            prefetch(line.address() + 16 * size_of::<Line>(), true);
            let hold = line.hold();
            for slot in (0..slots_per_line(was_wide)).take_while(|&slot| line.tag(slot) != 0) {
                let tag = line.tag(slot);
                let state = convert(tag & !AGE, line.state(slot, was_wide));
                match ledger.rank(state) {
                    0 => ledger.forget(tag & !AGE, state),
                    rank => entries.push(Entry { tag, rank, state }),
                }
            }
            hold.clear();
            held.push(hold);
        }

        if entries.len() + newcomers > 0 {
            self.grow_for(entries.len(), newcomers, wide, wide && !was_wide);
        }
        held.extend(self.lines().iter().skip(held.len()).map(Line::hold));
        self.thin_out(&mut entries, wide, ledger, now);
        self.shard.keys = entries.len() as u32;

        let mut filled = vec![0u8; held.len()];
        for entry in entries {
            let mut index = home(entry.tag, held.len());
            while usize::from(filled[index]) == slots_per_line(wide) {
                index = next(index, held.len());
            }
            let age = ((entry.tag & AGE).max(JUST_CALLED) + 1).min(AGE);
            held[index].set_tag(filled[index].into(), entry.tag & !AGE | age);
            held[index].set_state(filled[index].into(), wide, entry.state);
            filled[index] += 1;
        }
    }

    fn grow_for(&self, keys: usize, newcomers: usize, wide: bool, widened: bool) {
        let lines_for =
            |keys: usize, load: usize| (keys * 100).div_ceil(slots_per_line(wide) * load);
        let most = lines_for(self.table.quota(), FULL_LOAD);
        let wanted = lines_for(keys + newcomers.max(1), GROWN_LOAD).min(most);
        // What the shard cannot work without is not the budget's to refuse.
        let least = match widened {
            true => lines_for(keys + 1, FULL_LOAD),
            false => lines_for(keys + newcomers, 90).min(self.lines().len() + newcomers),
        };
        self.grow(least.max(FIRST_LINES), true);
        self.grow(wanted, false);
    }

    fn grow(&self, lines: usize, past_budget: bool) {
        let bytes = lines.saturating_sub(self.lines().len()) * size_of::<Line>();
        let memory = &self.table.memory;
        if past_budget {
            memory.take(bytes);
        }
        let granted = bytes > 0 && (past_budget || memory.try_take(bytes));
        if granted && self.table.arena.grow(self.index, lines).is_none() {
            memory.give_back(bytes);
        }
    }

    /// If too little room is left, evicts, or else works out when enough keys will have recovered.
    fn thin_out(&mut self, entries: &mut Vec<Entry>, wide: bool, ledger: &impl Ledger, now: u64) {
        let (room, slots) = (self.room(wide), self.slots(wide));
        let batch = self.batch(wide);
        (self.shard.crowded_until, self.shard.reliefs) = (0, 0);
        if self.table.on_full() == OnFull::Evict || entries.len() > slots {
            let before = entries.len();
            eviction::evict(entries, room, batch, |entry| {
                ledger.forget(entry.tag & !AGE, entry.state)
            });
            self.table.evicted.fetch_add((before - entries.len()) as u64, Relaxed);
        } else if !entries.is_empty()
            && let Some(excess) = (entries.len() + batch).checked_sub(room + 1)
        {
            let mut times: Vec<_> = entries.iter().map(|e| ledger.recovers_in(e.state)).collect();
            let nth = excess.min(times.len() - 1);
            self.shard.crowded_until = now.saturating_add(*times.select_nth_unstable(nth).1);
        }
    }
}
