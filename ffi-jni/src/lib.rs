//! The native half of `io.floodweir`. `Native.java` declares every function here.
//!
//! Text comes in, and the numbers of hot calls go out, through a `Frame`: native memory that the
//! Java caller holds for the call. So a decision makes no call back into the JVM. Other results are
//! a `Reply`. No call waits for a turn or for Redis: a result that comes later goes to a `Callback`.
//!
//! The types `Jvm`, `Handle`, `Owned` and `Frame` are made only by the JVM, as arguments. The
//! `unsafe` code rests on what the Java side promises of each, which their docs state.

mod boundary;
mod callback;
mod credentials;
mod fleet;
mod frame;
mod limit;
mod limiter;
mod many;
mod operations;
mod quota;
mod reply;
mod rules;
mod ticket;
mod unload;
mod wait;
