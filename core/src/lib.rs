//! An exact, fast, memory-bounded keyed rate limiter.
