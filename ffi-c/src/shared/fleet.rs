//! The connection to Redis, and its health.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_queue::ArrayQueue;
use floodweir_redis::{Event, Fleet, Options};

use crate::clock::nanos;
use crate::floodweir_event_kind::{FLOODWEIR_EVENT_REDIS_DOWN, FLOODWEIR_EVENT_REDIS_UP};
use crate::lists::FieldList;
use crate::pointer::{Growable, required, text, utf8, write_growable};
use crate::result::{fence, release};
use crate::rules::show_event;
use crate::{
    floodweir_credentials_provider, floodweir_event_visitor, floodweir_field, floodweir_result,
};

const KEPT_EVENTS: usize = 64;

/// A connection to Redis, with one I/O thread, for any number of shared limiters.
pub struct floodweir_fleet {
    pub(crate) fleet: Fleet,
    /// Has no lock that the I/O thread could hold during a fork.
    events: Arc<ArrayQueue<Event>>,
}

/// A fleet's health. Later versions add fields at the end.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct floodweir_fleet_stats {
    /// 1 while calls are decided without asking Redis; else 0.
    pub breaker_open: u64,
    /// Live nodes last seen, this one included.
    pub nodes: u64,
    /// Calls that are waiting for Redis.
    pub in_flight: u64,
    /// Calls sent to Redis.
    pub calls: u64,
    /// Denials repeated without asking it.
    pub known_denials: u64,
    /// Calls decided by `on_failure`.
    pub degraded: u64,
    /// Calls that failed or timed out.
    pub errors: u64,
    /// Those that timed out.
    pub timeouts: u64,
    /// Calls not sent because of `max-in-flight`.
    pub shed: u64,
    /// Times that the breaker opened.
    pub outages: u64,
    /// The median latency of recent calls.
    pub latency_p50_ns: u64,
    /// Its 95th percentile.
    pub latency_p95_ns: u64,
    /// Its 99th.
    pub latency_p99_ns: u64,
    /// Charges paid from a lease.
    pub leased: u64,
}

// SAFETY: integers of one size.
unsafe impl Growable for floodweir_fleet_stats {
    const MIN_SIZE: usize = std::mem::offset_of!(Self, leased);
}

/// Connects to Redis, and succeeds even if it is down. `url` and the settings are spelled as in the
/// `redis:` block of a rules file: "redis://localhost:6379", and such as `timeout` and "20ms".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_fleet_new(
    url: *const c_char,
    settings: *const floodweir_field,
    setting_count: usize,
    fleet: Option<&mut MaybeUninit<Box<floodweir_fleet>>>,
) -> floodweir_result {
    // SAFETY: the same contract.
    unsafe { floodweir_fleet_new_with_credentials(url, settings, setting_count, None, fleet) }
}

/// As floodweir_fleet_new, with a provider that is asked for each new connection. It may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_fleet_new_with_credentials(
    url: *const c_char,
    settings: *const floodweir_field,
    setting_count: usize,
    provider: Option<&floodweir_credentials_provider>,
    fleet: Option<&mut MaybeUninit<Box<floodweir_fleet>>>,
) -> floodweir_result {
    fence(|| {
        let out = required(fleet, "fleet")?;
        // SAFETY: the header's contract for pointers.
        let mut options = Options::new(unsafe { text(url, "url") }?)?;
        // SAFETY: as above.
        for (name, value) in unsafe { FieldList::new(settings, setting_count, "settings") }?.iter()
        {
            options.set(utf8(name, "settings")?, utf8(value, "settings")?)?;
        }
        if let Some(provider) = provider {
            options = options.credentials(provider.0.clone());
        }
        let events = Arc::new(ArrayQueue::new(KEPT_EVENTS));
        let sink = Arc::clone(&events);
        let fleet = Fleet::builder(options)
            .on_event(move |event| drop(sink.force_push(event.clone())))
            .connect()?;
        out.write(Box::new(floodweir_fleet { fleet, events }));
        Ok(())
    })
}

/// Blocks until Redis is in use, for at most `max_wait_ns`, and says whether it is.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_fleet_wait_connected(
    fleet: Option<&floodweir_fleet>,
    max_wait_ns: u64,
    connected: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        let fleet = &required(fleet, "fleet")?.fleet;
        let max_wait = Duration::from_nanos(max_wait_ns);
        required(connected, "connected")?.write(fleet.wait_connected(max_wait));
        Ok(())
    })
}

/// Reads the fleet's health, without asking Redis. `size` is `sizeof(floodweir_fleet_stats)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_fleet_health(
    fleet: Option<&floodweir_fleet>,
    stats: *mut floodweir_fleet_stats,
    size: usize,
) -> floodweir_result {
    fence(|| {
        let now = required(fleet, "fleet")?.fleet.stats();
        let now = floodweir_fleet_stats {
            breaker_open: now.breaker_open.into(),
            nodes: now.nodes.into(),
            in_flight: now.in_flight,
            calls: now.calls,
            known_denials: now.known_denials,
            degraded: now.degraded,
            errors: now.errors,
            timeouts: now.timeouts,
            shed: now.shed,
            outages: now.outages,
            latency_p50_ns: nanos(now.latency_p50),
            latency_p95_ns: nanos(now.latency_p95),
            latency_p99_ns: nanos(now.latency_p99),
            leased: now.leased,
        };
        // SAFETY: the header's contract for pointers.
        unsafe { write_growable(now, stats, size, "stats") }
    })
}

/// Hands over the starts and ends of outages since the last call. The latest 64 are kept.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_fleet_drain_events(
    fleet: Option<&floodweir_fleet>,
    visit: floodweir_event_visitor,
    context: *mut c_void,
) -> floodweir_result {
    fence(|| {
        let (fleet, visit) = (required(fleet, "fleet")?, required(visit, "visit")?);
        while let Some(event) = fleet.events.pop() {
            let kind = match event {
                Event::OutageEnded { .. } => FLOODWEIR_EVENT_REDIS_UP,
                _ => FLOODWEIR_EVENT_REDIS_DOWN,
            };
            show_event((visit, context), kind, event, None);
        }
        Ok(())
    })
}

/// Frees a fleet. Its thread is joined once its limiters are freed too.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_fleet_free(fleet: Option<Box<floodweir_fleet>>) {
    release(fleet);
}
