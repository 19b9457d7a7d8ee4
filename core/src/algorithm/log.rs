//! The entries of one sliding log, oldest first, as a ring in a block of words.
//!
//! Entries hold running totals, so that no question needs a sum. The header repeats the times of the
//! two ends, so that the usual call reads no entry at all.

/// The most units that a log holds, overdrafts included, which keeps totals from lapping.
const MAX_HELD: u64 = 1 << 31;
const FIRST_ENTRIES: usize = 4;

/// Places in the header. A time takes two words.
const FRONT: usize = 0;
const LEN: usize = 1;
/// The totals of the last entry that expired, and of the newest.
const EXPIRED: usize = 2;
const TOTAL: usize = 3;
const OLDEST: usize = 4;
const NEWEST: usize = 6;
/// When entries last expired, so that an earlier clock reading cannot take their place early.
const TRIMMED: usize = 8;
const HEADER: usize = 10;

/// A time, and all that has been charged up to and including this entry, wrapping.
type Entry = [u32; 3];

#[inline]
fn time_in(words: &[u32]) -> u64 {
    u64::from(words[0]) | u64::from(words[1]) << 32
}

/// A view of a block. All zeros is an empty log, and it never grows by itself.
pub(crate) struct Log<'a> {
    header: &'a mut [u32; HEADER],
    ring: &'a mut [Entry],
}

impl<'a> Log<'a> {
    /// The size of a new log's block.
    pub(crate) const FIRST_WORDS: usize = Self::words_for(FIRST_ENTRIES);

    pub(crate) const fn words_for(entries: usize) -> usize {
        HEADER + 3 * entries
    }

    #[inline]
    pub(crate) fn new(block: &'a mut [u32]) -> Self {
        let (header, ring) = block.split_first_chunk_mut().expect("a block has a header");
        Self { header, ring: ring.as_chunks_mut().0 }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.header[LEN] as usize
    }

    /// The size to give the block, if it has no room for another entry or far too much.
    #[inline]
    pub(crate) fn better_size(&self, amount: u64) -> Option<usize> {
        let (len, room) = (self.len(), self.ring.len());
        (len == room || len + 16 < room / 4).then(|| self.roomy_size(amount))
    }

    pub(crate) fn roomy_size(&self, amount: u64) -> usize {
        // Only callers who wait, and a lowered limit, make more entries than the amount.
        let most = if self.len() as u64 <= amount { amount as usize + 1 } else { usize::MAX };
        Self::words_for((2 * self.len()).min(most).max(FIRST_ENTRIES))
    }

    /// Fills an empty block. If that is too small, the last entries are folded into one.
    pub(crate) fn copy_to(&self, block: &mut [u32]) {
        let mut copy = Log::new(block);
        copy.set_time(TRIMMED, self.trimmed_at());
        self.entries().for_each(|(at, units)| copy.append(at, units));
    }

    #[inline]
    fn set_time(&mut self, place: usize, time: u64) {
        (self.header[place], self.header[place + 1]) = (time as u32, (time >> 32) as u32);
    }

    #[inline]
    pub(super) fn oldest(&self) -> u64 {
        time_in(&self.header[OLDEST..])
    }

    /// 0 if there is none.
    #[inline]
    pub(super) fn newest(&self) -> u64 {
        if self.len() == 0 { 0 } else { time_in(&self.header[NEWEST..]) }
    }

    #[inline]
    pub(super) fn trimmed_at(&self) -> u64 {
        time_in(&self.header[TRIMMED..])
    }

    /// The units that count, as of the last trim.
    #[inline]
    pub(super) fn held(&self) -> u64 {
        self.header[TOTAL].wrapping_sub(self.header[EXPIRED]).into()
    }

    #[inline]
    fn place(&self, index: usize) -> usize {
        let place = self.header[FRONT] as usize + index;
        place.checked_sub(self.ring.len()).unwrap_or(place)
    }

    #[inline]
    fn time(&self, index: usize) -> u64 {
        time_in(&self.ring[self.place(index)])
    }

    /// The units in the first `count` entries.
    #[inline]
    fn held_in(&self, count: usize) -> u32 {
        let total = |index| self.ring[self.place(index)][2].wrapping_sub(self.header[EXPIRED]);
        count.checked_sub(1).map_or(0, total)
    }

    /// Each entry's time and units.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (u64, u64)> {
        (0..self.len()).map(|i| (self.time(i), (self.held_in(i + 1) - self.held_in(i)).into()))
    }

    /// How many entries at the front meet `test`. It is nearly always very few, so the search
    /// starts there.
    #[inline(always)]
    fn leading(&self, test: impl Fn(usize) -> bool) -> usize {
        const NEAR: usize = 8;
        let mut low = (0..self.len().min(NEAR)).take_while(|&index| test(index)).count();
        let mut high = if low == NEAR { self.len() } else { low };
        while low < high {
            let middle = low.midpoint(high);
            if test(middle) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The time of the entry with whose end `units`, from 1 to all that are held, have expired.
    #[inline(always)]
    pub(super) fn time_of_unit(&self, units: u64) -> u64 {
        match units {
            1 => self.oldest(),
            _ => self.time(self.leading(|index| u64::from(self.held_in(index + 1)) < units)),
        }
    }

    /// Drops the entries that no longer count.
    #[inline(always)]
    pub(super) fn trim(&mut self, period: u64, now: u64) {
        if self.oldest().saturating_add(period) > now || self.len() == 0 {
            return;
        }
        let count = self.leading(|index| self.time(index).saturating_add(period) <= now);
        self.set_time(TRIMMED, now);
        self.drop_front(count);
    }

    #[inline(always)]
    fn drop_front(&mut self, count: usize) {
        self.header[EXPIRED] = self.header[EXPIRED].wrapping_add(self.held_in(count));
        self.header[FRONT] = self.place(count) as u32;
        self.header[LEN] -= count as u32;
        self.set_time(OLDEST, self.time(0));
    }

    pub(super) fn clear(&mut self) {
        self.drop_front(self.len());
    }

    /// A full log folds the units into its newest entry, which then counts for longer than it
    /// should: short of memory, it errs toward refusing.
    #[inline(always)]
    pub(crate) fn append(&mut self, at: u64, units: u64) {
        let total = self.header[TOTAL].wrapping_add(units.min(MAX_HELD - self.held()) as u32);
        let (len, newest) = (self.len(), self.newest());
        let folds = len > 0 && (newest >= at || len == self.ring.len());
        let (index, at) = (len - usize::from(folds), at.max(newest));
        self.ring[self.place(index)] = [at as u32, (at >> 32) as u32, total];
        (self.header[LEN], self.header[TOTAL]) = (index as u32 + 1, total);
        self.set_time(NEWEST, at);
        if index == 0 {
            self.set_time(OLDEST, at);
        }
    }

    /// Takes up to `units` off the entry at this time, if it is still there, and returns how many.
    pub(super) fn take_off(&mut self, at: u64, units: u64) -> u64 {
        let (len, index) = (self.len(), self.leading(|index| self.time(index) < at));
        if index == len || self.time(index) != at {
            return 0;
        }
        let held = self.held_in(index + 1) - self.held_in(index);
        let taken = units.min(held.into()) as u32;
        let removed = usize::from(taken == held);
        for from in index + removed..len {
            let [low, high, total] = self.ring[self.place(from)];
            self.ring[self.place(from - removed)] = [low, high, total.wrapping_sub(taken)];
        }
        self.header[TOTAL] = self.header[TOTAL].wrapping_sub(taken);
        self.header[LEN] -= removed as u32;
        self.set_time(OLDEST, self.time(0));
        self.set_time(NEWEST, self.time(self.len().saturating_sub(1)));
        taken.into()
    }
}
