//! The system clock: the kernel's monotonic time, with the CPU's counter to fill in between readings.
//!
//! The counter is quick but drifts, and on some machines differs between cores. So it is used only
//! where the kernel relies on it too, and only for a lease of 10 ms after each reading of the
//! kernel's clock. A new lease starts no earlier than the last one's end, so time does not step
//! back and drift cannot add up. The caller that finds the lease over renews it: there is no thread.
//!
//! The wall clock is read as often. Slewing moves it and the kernel's monotonic time alike, so they part only when it
//! is set, or the machine is suspended.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::time::{Instant, SystemTime};

use super::nanos;

const LEASE: u64 = 10_000_000;
/// The two clocks cannot be read at one instant, so a smaller difference is no step.
const LEAST_STEP: u64 = 2_000_000;
const KERNEL_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";

static SYSTEM: LazyLock<System> = LazyLock::new(System::new);
static WALL: Wall = Wall { offset: AtomicI64::new(0), next_look: AtomicU64::new(0) };

#[inline]
pub(super) fn wall_offset() -> i64 {
    WALL.offset.load(Ordering::Relaxed)
}

fn unix_time() -> u64 {
    nanos(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

#[inline]
pub(super) fn now() -> u64 {
    let system = &*SYSTEM;
    match &system.counter {
        Some(counter) => system.lease.now(|| counter.nanos(), || system.kernel()),
        None => system.kernel(),
    }
}

#[repr(align(128))]
struct System {
    counter: Option<CpuCounter>,
    lease: Lease,
    started: Instant,
    unix_at_start: u64,
}

impl System {
    fn new() -> Self {
        let trusted = std::fs::read_to_string(KERNEL_SOURCE)
            .is_ok_and(|source| matches!(source.trim(), "tsc" | "arch_sys_counter"));
        Self {
            counter: trusted.then(CpuCounter::new),
            lease: Lease::default(),
            unix_at_start: unix_time(),
            started: Instant::now(),
        }
    }

    #[inline(never)]
    fn kernel(&self) -> u64 {
        let monotonic = || self.unix_at_start + nanos(self.started.elapsed());
        let now = monotonic();
        WALL.follow(now, monotonic, unix_time);
        now
    }
}

#[derive(Default)]
struct Wall {
    offset: AtomicI64,
    next_look: AtomicU64,
}

impl Wall {
    fn follow(&self, now: u64, monotonic: impl Fn() -> u64, wall: impl Fn() -> u64) {
        if now < self.next_look.load(Ordering::Relaxed) {
            return;
        }
        let (wall, after) = (wall(), monotonic());
        // A thread that was descheduled between the readings has learned nothing.
        if after - now < LEAST_STEP / 2 {
            let offset = wall.wrapping_sub(now) as i64;
            if offset.abs_diff(self.offset.load(Ordering::Relaxed)) > LEAST_STEP {
                self.offset.store(offset | 1, Ordering::Relaxed);
            }
            self.next_look.store(now + LEASE / 2, Ordering::Relaxed);
        }
    }
}

struct CpuCounter {
    clock: quanta::Clock,
    /// Nanoseconds in 2^32 ticks.
    rate: u64,
}

impl CpuCounter {
    fn new() -> Self {
        let clock = quanta::Clock::new();
        Self { rate: clock.delta_as_nanos(0, 1 << 32), clock }
    }

    #[inline]
    fn nanos(&self) -> u64 {
        ((u128::from(self.clock.raw()) * u128::from(self.rate)) >> 32) as u64
    }
}

#[derive(Default)]
struct Lease {
    /// What to add to the counter.
    offset: AtomicU64,
    end: AtomicU64,
    renewing: AtomicBool,
}

impl Lease {
    #[inline]
    fn now(&self, counter: impl Fn() -> u64, kernel: impl Fn() -> u64) -> u64 {
        let end = self.end.load(Ordering::Acquire);
        let now = self.offset.load(Ordering::Relaxed).wrapping_add(counter());
        if in_lease(now, end) { now } else { self.renew(counter, kernel) }
    }

    #[cold]
    #[inline(never)]
    fn renew(&self, counter: impl Fn() -> u64, kernel: impl Fn() -> u64) -> u64 {
        let ended = self.end.load(Ordering::Acquire);
        let now = kernel();
        if now <= ended {
            // The counter ran fast, or another thread has just renewed.
            let counted = self.offset.load(Ordering::Relaxed).wrapping_add(counter());
            return if in_lease(counted, ended) { counted } else { ended };
        }
        if !self.renewing.swap(true, Ordering::Acquire) {
            if self.end.load(Ordering::Relaxed) == ended {
                self.offset.store(now.wrapping_sub(counter()), Ordering::Relaxed);
                self.end.store(now + LEASE, Ordering::Release);
            }
            self.renewing.store(false, Ordering::Release);
        }
        now
    }
}

/// Wrapping makes this catch a counter that has jumped back, too.
#[inline]
fn in_lease(now: u64, end: u64) -> bool {
    (1..=LEASE).contains(&end.wrapping_sub(now))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Follows a counter for two seconds of kernel time, and returns its worst error.
    fn worst_error(counter_at: impl Fn(u64) -> u64) -> u64 {
        let (lease, start) = (Lease::default(), 1_800_000_000_000_000_000);
        let (mut last, mut worst) = (0, 0);
        for elapsed in (0..2_000_000_000).step_by(1_700) {
            let now = lease.now(|| counter_at(elapsed), || start + elapsed);
            assert!(now >= last, "stepped back at {elapsed}");
            last = now;
            worst = worst.max(now.abs_diff(start + elapsed));
        }
        worst
    }

    #[test]
    fn a_drifting_counter_is_steered_back_without_a_step_back() {
        assert!(worst_error(|t| t + t / 1000) <= LEASE / 1000);
        assert!(worst_error(|t| t - t / 1000) <= LEASE / 1000 + 10);
    }

    #[test]
    fn a_counter_that_starts_over_is_noticed() {
        assert!(worst_error(|t| t % 700_000_000) <= LEASE);
    }

    #[test]
    fn a_step_of_the_wall_clock_is_followed_and_a_slow_reading_is_not() {
        const HOUR: u64 = 3_600_000_000_000;
        let wall = Wall::default();
        let follow = |now: u64, took: u64, shown: u64| {
            wall.follow(now, || now + took, || shown);
            wall.offset.load(Ordering::Relaxed)
        };
        assert_eq!(follow(2 * HOUR, 50, 2 * HOUR + 20), 0);
        assert_eq!(follow(3 * HOUR, HOUR, 4 * HOUR), 0);
        assert_eq!(follow(5 * HOUR, 50, 4 * HOUR), 1 - HOUR as i64);
        assert_eq!(follow(6 * HOUR, 50, 6 * HOUR), 1);
    }

    #[test]
    fn the_system_clock_tells_unix_time() {
        let wall = || nanos(SystemTime::UNIX_EPOCH.elapsed().unwrap());
        let (before, now, after) = (wall(), now(), wall());
        assert!((before - 5_000_000_000..after + 5_000_000_000).contains(&now));
    }
}
