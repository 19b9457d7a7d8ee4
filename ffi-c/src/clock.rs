//! The manual clock.

use std::mem::MaybeUninit;
use std::time::Duration;

use floodweir::{Clock, ManualClock};

use crate::floodweir_result;
use crate::pointer::required;
use crate::result::{fence, release};

/// A clock that moves only when told to, for tests and simulations.
pub struct floodweir_clock(ManualClock);

impl floodweir_clock {
    pub(crate) fn or_system(clock: Option<&Self>) -> Clock {
        clock.map_or(Clock::System, |clock| clock.0.clone().into())
    }
}

pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Makes a clock that stands at `unix_ns`. Never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_clock_new(unix_ns: u64) -> Box<floodweir_clock> {
    let clock = ManualClock::new(Duration::from_nanos(unix_ns));
    Box::new(floodweir_clock(clock))
}

/// Moves the clock to `unix_ns`, for all that were made with it.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_clock_set(
    clock: Option<&floodweir_clock>,
    unix_ns: u64,
) -> floodweir_result {
    fence(|| {
        let clock = &required(clock, "clock")?.0;
        clock.set(Duration::from_nanos(unix_ns));
        Ok(())
    })
}

/// Sets the wall clock to `unix_ns`, as an operator would. No time passes: only calendar and fixed
/// windows follow it.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_clock_set_wall(
    clock: Option<&floodweir_clock>,
    unix_ns: u64,
) -> floodweir_result {
    fence(|| {
        required(clock, "clock")?.0.set_wall(Duration::from_nanos(unix_ns));
        Ok(())
    })
}

/// Moves the clock forward by `ns`.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_clock_advance(
    clock: Option<&floodweir_clock>,
    ns: u64,
) -> floodweir_result {
    fence(|| {
        let clock = &required(clock, "clock")?.0;
        clock.advance(Duration::from_nanos(ns));
        Ok(())
    })
}

/// Reads the clock.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_clock_now(
    clock: Option<&floodweir_clock>,
    unix_ns: Option<&mut MaybeUninit<u64>>,
) -> floodweir_result {
    fence(|| {
        required(unix_ns, "unix_ns")?.write(nanos(required(clock, "clock")?.0.now()));
        Ok(())
    })
}

/// Frees a clock. What was made with it goes on, at the time that it last showed.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_clock_free(clock: Option<Box<floodweir_clock>>) {
    release(clock);
}
