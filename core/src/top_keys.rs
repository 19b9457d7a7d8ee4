use std::cmp::Reverse;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::{Clock, Counter};

const PLACES: usize = 64;
pub(crate) const MAX_NAME: usize = 128;
/// So many events in each interval are recorded in full, so that a quiet service has an exact answer.
const UNSAMPLED: u64 = 1024;
const UNSAMPLED_INTERVAL: u64 = 8_000_000_000;
const ONE_IN: u64 = 128;
/// Events count in the period of this length that they fall in, and in the next.
const PERIOD: u64 = 300_000_000_000;

/// A key, and an estimate of how often it was seen.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyCount {
    /// The key, cut to 128 bytes. A typed key is given as text.
    pub key: Vec<u8>,
    /// The estimate.
    pub count: u64,
    /// When it was last seen, since the Unix epoch.
    pub last_seen: Duration,
}

/// The most frequent keys of the last 5 to 10 minutes of a stream, from a sample and in bounded memory.
///
/// This is the Space-Saving sketch with 64 places, once for each period: a key with more than 1/64 of
/// the sample is always among them.
#[derive(Debug)]
pub struct TopKeys {
    clock: Clock,
    events: Counter,
    /// How many more events are recorded in full, and when that is renewed.
    unsampled: AtomicU64,
    renews_at: AtomicU64,
    /// For even periods and odd ones: the period's number, and its places.
    sketches: Mutex<[(u64, Vec<Place>); 2]>,
}

#[derive(Debug, Default)]
struct Place {
    key: SmallVec<[u8; MAX_NAME]>,
    /// Includes `inherited`, which earlier holders of this place earned.
    count: u64,
    inherited: u64,
    last_seen: u64,
}

impl TopKeys {
    /// An empty sketch.
    pub fn new(clock: Clock) -> Self {
        // All the room at once, so that recording never allocates.
        let sketches = Mutex::new([(); 2].map(|()| (0, Vec::with_capacity(PLACES))));
        Self { clock, events: Counter::new(), unsampled: 0.into(), renews_at: 0.into(), sketches }
    }

    /// Counts one event, whose time is 0 if it is not known. `name` is called only if the event is sampled.
    #[inline]
    pub fn record<K: AsRef<[u8]>>(&self, time: u64, name: impl FnOnce() -> K) {
        let number = self.events.add_to_stripe(1);
        let now = if time == 0 { self.now() } else { time };
        let in_full = now >= self.renews_at.load(Relaxed) || self.unsampled.load(Relaxed) > 0;
        if in_full || scramble(number) < u64::MAX / ONE_IN {
            self.add(name, if in_full { 1 } else { ONE_IN }, now);
        }
    }

    #[inline(never)]
    fn now(&self) -> u64 {
        self.clock.now_ns()
    }

    /// An event that was sampled stands for `one_in`.
    #[cold]
    #[inline(never)]
    fn add<K: AsRef<[u8]>>(&self, name: impl FnOnce() -> K, one_in: u64, now: u64) {
        let name = name();
        let key = &name.as_ref()[..name.as_ref().len().min(MAX_NAME)];
        // A lost sample is better than a caller who waits.
        let Some(mut sketches) = self.sketches.try_lock() else { return };
        if now >= self.renews_at.load(Relaxed) {
            self.renews_at.store(now + UNSAMPLED_INTERVAL, Relaxed);
            self.unsampled.store(UNSAMPLED, Relaxed);
        }
        self.unsampled.store(self.unsampled.load(Relaxed).saturating_sub(1), Relaxed);
        let (period, places) = &mut sketches[(now / PERIOD % 2) as usize];
        if std::mem::replace(period, now / PERIOD) != now / PERIOD {
            places.clear();
        }
        let known = places.iter().position(|place| *place.key == *key);
        if known.is_none() && places.len() < PLACES {
            places.push(Place::default());
        }
        let least = || (0..places.len()).min_by_key(|&index| places[index].count);
        let Some(index) = known.or_else(least) else { return };
        let place = &mut places[index];
        if known.is_none() {
            (place.key, place.inherited) = (SmallVec::from_slice(key), place.count);
        }
        (place.count, place.last_seen) = (place.count + one_in, now);
    }

    /// How many events there have been, sampled or not.
    pub(crate) fn events(&self) -> u64 {
        self.events.get()
    }

    /// The most frequent keys, highest first.
    pub fn top(&self) -> Vec<KeyCount> {
        let (mut top, now) = (Vec::<KeyCount>::new(), self.now());
        let sketches = self.sketches.lock();
        for place in sketches
            .iter()
            .filter(|(period, _)| period + 1 >= now / PERIOD)
            .flat_map(|(_, places)| places)
        {
            let (count, last_seen) = (
                place.count - place.inherited,
                Duration::from_nanos(self.clock.wall_ns(place.last_seen)),
            );
            match top.iter_mut().find(|known| *known.key == *place.key) {
                Some(known) => {
                    (known.count, known.last_seen) =
                        (known.count + count, known.last_seen.max(last_seen))
                }
                None => top.push(KeyCount { key: place.key.to_vec(), count, last_seen }),
            }
        }
        top.sort_by_key(|entry| Reverse(entry.count));
        top.truncate(PLACES);
        top
    }
}

/// Keeps the sample from falling in step with clients that take turns.
#[inline]
fn scramble(number: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = number.wrapping_mul(ODD);
    (mixed ^ (mixed >> 32)).wrapping_mul(ODD)
}
