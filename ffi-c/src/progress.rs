//! What an event loop does next for a ticket or a wait.

/// What a ticket is waiting for.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum floodweir_state {
    /// Nothing: floodweir_ticket_wait gives the verdict at once.
    FLOODWEIR_DONE = 1,
    /// Redis, or a permit: call floodweir_ticket_watch, and poll again when that fires. It may then
    /// be pending again.
    FLOODWEIR_PENDING = 2,
    /// Its delay: after `sleep_ns`, call floodweir_ticket_resume, and poll again.
    FLOODWEIR_SLEEP = 3,
}

/// The answer of floodweir_ticket_poll.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct floodweir_progress {
    /// What to do next.
    pub state: floodweir_state,
    /// With FLOODWEIR_SLEEP, for how long; else 0.
    pub sleep_ns: u64,
}
