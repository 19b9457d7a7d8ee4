use std::cmp::Reverse;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::Counter;

const PLACES: usize = 64;
const MAX_NAME: usize = 128;
/// Each stripe records this many events in full, so that a quiet service still has an answer.
const UNSAMPLED: u64 = 1024;
const ONE_IN: u64 = 128;

/// A key, and an estimate of how often it was seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyCount {
    /// The key, cut to 128 bytes.
    pub key: Vec<u8>,
    /// The estimate.
    pub count: u64,
}

/// The most frequent keys of a stream, from a sample and in bounded memory.
///
/// This is the Space-Saving sketch with 64 places: a key with more than 1/64 of the sample is
/// always among them.
#[derive(Debug)]
pub struct TopKeys {
    events: Counter,
    places: Mutex<Vec<Place>>,
}

#[derive(Debug, Default)]
struct Place {
    key: SmallVec<[u8; MAX_NAME]>,
    /// Includes `inherited`, which earlier holders of this place earned.
    count: u64,
    inherited: u64,
}

impl TopKeys {
    /// An empty sketch.
    pub fn new() -> Self {
        // All the room at once, so that recording never allocates.
        Self { events: Counter::new(), places: Mutex::new(Vec::with_capacity(PLACES)) }
    }

    /// Counts one event. `name` is called only if the event is sampled.
    #[inline]
    pub fn record<K: AsRef<[u8]>>(&self, name: impl FnOnce() -> K) {
        let number = self.events.add_to_stripe(1);
        if number < UNSAMPLED {
            self.add(name().as_ref(), 1);
        } else if scramble(number) < u64::MAX / ONE_IN {
            self.add(name().as_ref(), ONE_IN);
        }
    }

    #[cold]
    #[inline(never)]
    fn add(&self, key: &[u8], weight: u64) {
        let key = &key[..key.len().min(MAX_NAME)];
        // A lost sample is better than a caller who waits.
        let Some(mut places) = self.places.try_lock() else { return };
        if let Some(place) = places.iter_mut().find(|place| *place.key == *key) {
            place.count += weight;
            return;
        }
        if places.len() < PLACES {
            places.push(Place::default());
        }
        if let Some(place) = places.iter_mut().min_by_key(|place| place.count) {
            place.key = SmallVec::from_slice(key);
            place.inherited = place.count;
            place.count += weight;
        }
    }

    /// How many events there have been, sampled or not.
    pub(crate) fn events(&self) -> u64 {
        self.events.get()
    }

    /// The most frequent keys, highest first.
    pub fn top(&self) -> Vec<KeyCount> {
        let own = |p: &Place| KeyCount { key: p.key.to_vec(), count: p.count - p.inherited };
        let mut top: Vec<_> = self.places.lock().iter().map(own).collect();
        top.sort_by_key(|entry| Reverse(entry.count));
        top
    }
}

impl Default for TopKeys {
    fn default() -> Self {
        Self::new()
    }
}

/// Keeps the sample from falling in step with clients that take turns.
#[inline(always)]
fn scramble(number: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = number.wrapping_mul(ODD);
    (mixed ^ (mixed >> 32)).wrapping_mul(ODD)
}
