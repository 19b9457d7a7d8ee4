//! The sweep, which does all of a shard's upkeep: it drops recovered keys, resizes, and evicts.

use std::sync::atomic::Ordering::Relaxed;

use super::arena::{self, FIRST_LINES, SMALL_LINES};
use super::eviction::{self, Entry};
use super::heap::{Block, Heap, IN_BLOCK};
use super::line::{AGE, HeldLine, Line, slots_per_line};
use super::shard::FULL_LOAD;
use super::slot::JUST_CALLED;
use super::{Contents, LockedShard, Need, Ranking};
use crate::OnFull;

/// The load, in percent, that a shard is resized to.
const RESIZED_LOAD: usize = 60;
const LEAST_HEAP: usize = 256;
/// A heap of this many words is not worth shrinking.
const SMALL_HEAP: usize = 1024;
/// A shard that uses more than this can give some of it back.
pub(super) const SMALL_BYTES: usize =
    SMALL_LINES * size_of::<Line>() + SMALL_HEAP * size_of::<u32>();
const LEAST_TIDY_INTERVAL: u64 = 10_000_000_000;
/// How long a block that was refused more words goes without asking again.
const STARVED_FOR: u64 = 1_000_000_000;

/// What a sweep is for.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Room(Need),
    /// To give back the memory that the keys do not need.
    Tidy,
    /// To give back a quarter of the memory, evicting if need be.
    Shrink,
}

/// The keys that are out of their shard for a sweep. The state of one with a block is its index.
struct Keys {
    entries: Vec<Entry>,
    blocks: Vec<Option<Block>>,
}

impl Keys {
    fn recovers_in(&mut self, index: usize, ranking: &impl Ranking) -> u64 {
        let Entry { label, state, .. } = self.entries[index];
        let block = self.blocks.get_mut(state as usize).filter(|_| label & IN_BLOCK != 0);
        let block = block.and_then(Option::as_mut).map(Block::words);
        ranking
            .recovers_in(label & !IN_BLOCK, block.map_or(Contents::State(state), Contents::Block))
    }

    fn words(&self) -> usize {
        let with_blocks = self.entries.iter().filter(|entry| entry.label & IN_BLOCK != 0);
        with_blocks
            .filter_map(|entry| self.blocks[entry.state as usize].as_ref())
            .map(Block::len)
            .sum()
    }
}

impl<'t> LockedShard<'t> {
    pub(super) fn is_large(&self) -> bool {
        self.lines().len() > SMALL_LINES || self.heap_len() > SMALL_HEAP
    }

    fn heap_len(&self) -> usize {
        self.shard.heap.as_ref().map_or(0, |heap| heap.len())
    }

    /// Takes every key out, and puts back those that still owe and have a place.
    pub(crate) fn sweep(&mut self, goal: Goal, ranking: &impl Ranking) {
        let widened = self.is_too_narrow();
        self.shard.wide |= widened;
        let (mut held, mut keys) = self.take_keys(ranking);
        (self.shard.full_until, self.shard.reliefs) = (0, 0);

        self.resize(keys.entries.len(), goal, widened);
        held.extend(self.lines().iter().skip(held.len()).map(|line| self.hold_empty(line)));
        self.thin_out(&mut keys, goal, ranking);
        self.repack(&mut keys, goal, ranking);
        self.plan_tidying(&mut keys, ranking);

        let (lines, were) = (self.lines().len(), held.len());
        self.put_keys(keys, &mut held[..lines]);
        drop(held);
        if lines < were {
            self.shard.releases = self.shard.releases.wrapping_add(1);
            self.table.arena.release(self.index, lines..were);
        }
    }

    fn hold_empty(&self, line: &'t Line) -> HeldLine<'t> {
        let mut hold = line.hold();
        hold.clear(self.shard.wide, u32::from(self.shard.releases).wrapping_mul(0x9e37_79b9));
        hold
    }

    fn take_keys(&self, ranking: &impl Ranking) -> (Vec<HeldLine<'t>>, Keys) {
        let mut held = Vec::with_capacity(self.lines().len() * 5 / 4);
        let mut keys = Keys { entries: Vec::with_capacity(self.keys()), blocks: Vec::new() };
        for line in self.lines().iter() {
            let mut hold = line.hold();
            let wide = hold.is_wide();
            for slot in (0..slots_per_line(wide)).take_while(|&slot| line.tag(slot) != 0) {
                let (tag, label, state);
                (tag, label) = (line.tag(slot), line.head(slot, wide).0);
                let rank = if label & IN_BLOCK == 0 {
                    state = hold.freeze(slot, wide).1;
                    ranking.rank(label, Contents::State(state))
                } else {
                    state = keys.blocks.len() as u128;
                    let mut block = hold.take_block(slot);
                    let words = block.as_mut().map(|block| Contents::Block(block.words()));
                    let rank = words.map_or(0, |words| ranking.rank(label & !IN_BLOCK, words));
                    keys.blocks.push(block);
                    rank
                };
                if rank > 0 {
                    keys.entries.push(Entry { tag, rank, label, state });
                }
            }
            hold.clear(self.shard.wide, 0);
            held.push(hold);
        }
        (held, keys)
    }

    fn put_keys(&mut self, mut keys: Keys, held: &mut [HeldLine<'t>]) {
        let (wide, mut filled) = (self.shard.wide, vec![0u8; held.len()]);
        self.shard.keys = keys.entries.len() as u32;
        for Entry { tag, label, state, .. } in keys.entries {
            let mut at = arena::home(tag, held.len());
            while usize::from(filled[at]) == slots_per_line(wide) {
                at = arena::next(at, held.len());
            }
            let (slot, age) = (filled[at].into(), ((tag & AGE).max(JUST_CALLED) + 1).min(AGE));
            held[at].set_tag(slot, tag & !AGE | age);
            if label & IN_BLOCK == 0 {
                held[at].write(slot, wide, label, state);
            } else if let Some(block) = keys.blocks[state as usize].take() {
                held[at].put_block(slot, label, block);
            }
            filled[at] += 1;
        }
    }

    fn resize(&self, keys: usize, goal: Goal, widened: bool) {
        let (lines, slots) = (self.lines().len(), slots_per_line(self.shard.wide));
        let lines_for = |keys: usize, load: usize| (keys * 100).div_ceil(slots * load);
        let newcomers = if let Goal::Room(need) = goal { need.keys } else { 0 };
        let most = lines_for(self.table.quota(), FULL_LOAD);
        let wanted = lines_for(keys + newcomers.max(1), RESIZED_LOAD).min(most);
        // What the shard cannot work without is not the budget's to refuse.
        if widened && keys > 0 {
            self.grow(lines_for(keys + 1, FULL_LOAD), true);
        }
        match goal {
            Goal::Room(_) if keys + newcomers > 0 => {
                let least = lines_for(keys + newcomers, 90).min(lines + newcomers);
                if newcomers > 1 || self.slots() <= keys || lines == 0 {
                    self.grow(least.max(FIRST_LINES), true);
                }
                self.grow(wanted, false);
                // Keys that recover between their calls would be added anew each time.
                if keys < self.keys() && self.table.memory.budget().has_plenty() {
                    self.grow((lines + 1).min(SMALL_LINES).min(most), false);
                }
            }
            Goal::Tidy if !widened && (wanted < lines / 2 || most < lines) => {
                let forgets = self.table.on_full() == OnFull::Evict;
                let least = if forgets { 0 } else { lines_for(keys, FULL_LOAD) };
                self.shrink(arena::round_up(wanted.max(least)));
            }
            Goal::Shrink => self.shrink(arena::round_down((lines * 3 / 4).min(wanted + 63))),
            _ => {}
        }
    }

    fn grow(&self, lines: usize, past_budget: bool) {
        let (lines, memory) = (arena::round_up(lines), &self.table.memory);
        let bytes = lines.saturating_sub(self.lines().len()) * size_of::<Line>();
        if past_budget {
            memory.take(bytes);
        }
        let granted = bytes > 0 && (past_budget || memory.try_take(bytes));
        if granted && self.table.arena.resize(self.index, lines).is_none() {
            memory.give_back(bytes);
        }
    }

    fn shrink(&self, lines: usize) {
        let lines = lines.max(SMALL_LINES);
        if let Some(fewer) = self.lines().len().checked_sub(lines) {
            self.table.arena.resize(self.index, lines);
            self.table.memory.give_back(fewer * size_of::<Line>());
        }
    }

    fn evict(&self, keys: &mut Keys, room: usize, batch: usize, ranking: &impl Ranking) {
        let before = keys.entries.len();
        eviction::evict(&mut keys.entries, room, batch, ranking.now() ^ self.table.evicted());
        self.table.evicted.fetch_add((before - keys.entries.len()) as u64, Relaxed);
    }

    /// If too little room is left, evicts, or else works out when enough keys will have recovered.
    fn thin_out(&mut self, keys: &mut Keys, goal: Goal, ranking: &impl Ranking) {
        let (room, len) = (self.room(), keys.entries.len());
        let batch = if let Goal::Room(Need { keys: 1.., .. }) = goal { self.batch() } else { 0 };
        let forgets = self.table.on_full() == OnFull::Evict || matches!(goal, Goal::Shrink);
        if forgets || len > self.slots() {
            self.evict(keys, room, batch, ranking);
        } else if let Some(excess) = (len + batch).checked_sub(room + 1) {
            self.note_full(keys, excess, ranking);
        }
    }

    /// Notes that there is no room until more than `excess` keys have recovered.
    fn note_full(&mut self, keys: &mut Keys, excess: usize, ranking: &impl Ranking) {
        self.table.has_refused.store(true, Relaxed);
        let mut times: Vec<_> =
            (0..keys.entries.len()).map(|i| keys.recovers_in(i, ranking)).collect();
        if let Some(last) = times.len().checked_sub(1) {
            let wait = *times.select_nth_unstable(excess.min(last)).1;
            self.shard.full_until = ranking.now().saturating_add(wait);
        }
    }

    /// Moves the blocks to a new heap, if the goal needs that.
    fn repack(&mut self, keys: &mut Keys, goal: Goal, ranking: &impl Ranking) {
        let (len, memory) = (self.heap_len(), &self.table.memory);
        let roomy = |words: usize| (words + words / 4).max(LEAST_HEAP);
        let bytes = |words: usize| words * size_of::<u32>();
        let (mut size, wanted) = match goal {
            Goal::Room(need) if need.words + need.spare_words > self.free_words() => {
                let wanted = need.words + need.spare_words;
                // Blocks tend to grow together, and each that doubles takes twice its size.
                let grows = need.spare_words > 0 && memory.budget().has_plenty();
                let size = roomy((keys.words() + wanted) * if grows { 3 } else { 1 });
                if size <= len || memory.try_take(bytes(size - len)) {
                    (size.max(len), wanted)
                } else {
                    (len, self.do_without_growing(keys, need, ranking))
                }
            }
            Goal::Tidy if len > SMALL_HEAP && roomy(keys.words()) < len / 2 => {
                (roomy(keys.words()), 0)
            }
            Goal::Shrink if len > SMALL_HEAP => {
                let size = roomy(keys.words()).min(len * 3 / 4);
                self.evict_down_to(keys, size * 4 / 5, ranking);
                (size, 0)
            }
            _ => return,
        };
        memory.give_back(bytes(len.saturating_sub(size)));
        if let least @ 1.. = (keys.words() + wanted).max(LEAST_HEAP).saturating_sub(size) {
            memory.take(bytes(least));
            size += least;
        }
        let Some(mut heap) = Heap::new(size) else {
            memory.take(bytes(len));
            return memory.give_back(bytes(size));
        };
        for entry in keys.entries.iter().filter(|entry| entry.label & IN_BLOCK != 0) {
            let block = &mut keys.blocks[entry.state as usize];
            *block = block.take().and_then(|mut old| {
                let mut new = heap.allocate(old.len())?;
                new.words().copy_from_slice(old.words());
                Some(new)
            });
        }
        self.shard.heap = Some(Box::new(heap));
    }

    /// Makes room in a heap that may not grow, and returns how many words the call is to get.
    fn do_without_growing(&mut self, keys: &mut Keys, need: Need, ranking: &impl Ranking) -> usize {
        let (len, evicts) = (self.heap_len(), self.table.on_full() == OnFull::Evict);
        // One large block is not worth many keys.
        let spare = if evicts && need.spare_words <= len / 32 { need.spare_words } else { 0 };
        if spare < need.spare_words {
            self.shard.full_until = self.shard.full_until.max(ranking.now() + STARVED_FOR);
        }
        if evicts && need.words + spare > 0 {
            self.evict_down_to(keys, (len * 7 / 8).saturating_sub(need.words + spare), ranking);
        } else if !evicts && keys.words() + need.words > len * 31 / 32 {
            self.note_full(keys, keys.entries.len() / 32, ranking);
        }
        if evicts || need.known { need.words + spare } else { 0 }
    }

    fn evict_down_to(&self, keys: &mut Keys, most_words: usize, ranking: &impl Ranking) {
        while let words = keys.words()
            && words > most_words
        {
            let len = keys.entries.len();
            let kept = len * most_words / words;
            // The table was as full as it gets, so the usual part of it stays for the newest keys.
            let room = len.min(kept + kept / 7);
            self.evict(keys, room, room - kept, ranking);
        }
    }

    /// Sets the next sweep of a large shard for when half of a sample of its keys have recovered.
    fn plan_tidying(&mut self, keys: &mut Keys, ranking: &impl Ranking) {
        self.shard.tidy_at = u64::MAX;
        if self.is_large() {
            let len = keys.entries.len();
            let mut sample: [u64; 9] = std::array::from_fn(|i| match len {
                0 => 0,
                _ => keys.recovers_in(i * len / 9, ranking),
            });
            let median = *sample.select_nth_unstable(4).1;
            self.shard.tidy_at = ranking.now().saturating_add(median.max(LEAST_TIDY_INTERVAL));
            self.table.tidy_at.fetch_min(self.shard.tidy_at, Relaxed);
        }
    }
}
