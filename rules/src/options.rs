//! What an application decides when it starts the rules.

use floodweir::Clock;

/// What the application decides, not the rules file.
#[derive(Clone, Default)]
pub struct Options {
    /// The clock of all local state.
    pub clock: Clock,
    /// Keeps every rule local, whatever `redis` says.
    pub ignore_redis: bool,
    /// Neither loads nor saves, whatever `state-file` says.
    pub ignore_state_file: bool,
    /// Trusts the private ranges if `trusted-proxies` is unset.
    pub trust_private_proxies: bool,
    /// The default of `redis.application`.
    pub application: Option<String>,
    /// Gives the credentials for each new connection to Redis.
    #[cfg(feature = "redis")]
    pub credentials: Option<floodweir_redis::CredentialsProvider>,
    /// For tests: Redis decides on `clock` too.
    #[doc(hidden)]
    pub redis_uses_clock: bool,
    /// For a simulation: no thread wakes the tickets that wait for permits. A release does, on its own thread, and the
    /// integration asks each again at [`Ticket::gives_up_at`](crate::Ticket::gives_up_at).
    #[doc(hidden)]
    pub is_simulated: bool,
    /// Makes no records of refusals, and no list of the most refused.
    pub quiet: bool,
}
