//! Each limiter behind one call that says whether it allowed. Floodweir also has to work out what
//! remains, which the peers are spared.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::Duration;

use floodweir::Limiter;
use governor::clock::DefaultClock;
use governor::state::keyed::DashMapStateStore;

/// A token bucket that every rival can express.
#[derive(Clone, Copy)]
pub struct Bucket {
    pub interval: Duration,
    pub burst: u32,
}

impl Bucket {
    /// Enough for one key to take every call of a run.
    pub const DEEP: Self = Self { interval: Duration::from_secs(1), burst: 1_000_000_000 };
}

/// No key recovers during a run, and none of many is denied.
pub const SLOW: Bucket = Bucket { interval: Duration::from_secs(3600), burst: 100_000 };

pub trait Rival: Sync {
    fn of(bucket: Bucket, keys: u64) -> Self;

    // governor looks up by `&String`.
    #[allow(clippy::ptr_arg)]
    fn check(&self, key: &String) -> bool;
}

pub fn limiter(limit: &str, keys: u64) -> Limiter {
    let builder = Limiter::builder(limit.parse().expect("a valid limit"));
    builder.max_keys(keys.max(1_000_000)).build().expect("valid settings")
}

impl Rival for Limiter {
    fn of(bucket: Bucket, keys: u64) -> Self {
        limiter(&format!("1/{}ms burst {}", bucket.interval.as_millis(), bucket.burst), keys)
    }

    #[inline(always)]
    fn check(&self, key: &String) -> bool {
        let decision = Limiter::check(self, key);
        black_box(decision.remaining());
        decision.is_allowed()
    }
}

type Keyed<S> = governor::RateLimiter<String, DashMapStateStore<String, S>, DefaultClock>;
pub type Governor = Keyed<std::hash::RandomState>;
pub type TunedGovernor = Keyed<foldhash::fast::RandomState>;

impl<S: std::hash::BuildHasher + Default + Clone + Send + Sync> Rival for Keyed<S> {
    fn of(bucket: Bucket, _keys: u64) -> Self {
        let quota = governor::Quota::with_period(bucket.interval).expect("an interval above 0");
        let quota = quota.allow_burst(NonZeroU32::new(bucket.burst).expect("a burst above 0"));
        Self::dashmap_with_hasher(quota, S::default())
    }

    #[inline(always)]
    fn check(&self, key: &String) -> bool {
        self.check_key(key).is_ok()
    }
}

pub type RateNet = rate_net::RateLimiter;

pub fn rate_net(keys: u64) -> rate_net::Builder {
    RateNet::builder().eviction(rate_net::Eviction::capacity(2 * keys.max(1_000_000) as usize))
}

impl Rival for RateNet {
    fn of(bucket: Bucket, keys: u64) -> Self {
        rate_net(keys).quota(1, bucket.interval).burst(bucket.burst).build()
    }

    #[inline(always)]
    fn check(&self, key: &String) -> bool {
        self.check_bytes(key).is_allow()
    }
}

/// Makes each of the first `keys` keys known.
pub fn filled<R: Rival>(rival: R, keys: u64) -> R {
    (0..keys).for_each(|number| assert!(rival.check(&floodweir_bench::key(number))));
    rival
}
