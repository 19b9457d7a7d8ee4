//! One primary: its connection, its circuit breaker, and the commands that it is sent.
//!
//! The breaker opens on any error, or when three calls in a row time out. Callers never test it. A probe closes it,
//! which must decide, write and answer within the deadline, since a full or demoted server still answers reads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{RedisResult, Value, cmd};

use super::connector::Connector;
use crate::target::Address;
use crate::wire::{Batch, Run};

pub(super) const BEAT: Duration = Duration::from_secs(1);
/// A node that has missed three beats is gone.
const ALIVE_MS: u64 = 3500;
const TIMEOUTS_TO_OPEN: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// A breaker that opens again sooner than this keeps its back-off, so that it does not flap.
const SETTLED: Duration = Duration::from_secs(10);

/// The items of one call that one script run decides.
pub(super) struct Part {
    pub call: u64,
    pub slot: u16,
    pub items: usize,
    pub redirects: u8,
    /// Sent to a node that is importing the slot.
    pub asking: bool,
}

pub(super) enum State {
    /// Calls queue until the first connection is made.
    Starting,
    Up(MultiplexedConnection),
    Down(String),
}

pub(super) struct Link {
    /// `None` for the stand-in that holds calls until the primaries are known.
    pub address: Option<Address>,
    pub state: State,
    /// Changes with the connection, so that news of an old one is ignored.
    pub epoch: u64,
    /// A hash tag of one of this primary's slots.
    pub tag: String,
    pub queue: Vec<Part>,
    pub runs_in_flight: usize,
    /// When to beat or probe next; `None` while one is under way.
    pub due: Option<Instant>,
    timeouts: u32,
    backoff: Duration,
    up_since: Option<Instant>,
    /// The last three counts of live nodes. The greatest is used, as the first after a restart of Redis is too low.
    peers: [u32; 3],
}

impl Link {
    pub fn new(address: Option<Address>, state: State, epoch: u64, peers: u32) -> Self {
        Self {
            address,
            state,
            epoch,
            tag: String::new(),
            queue: Vec::new(),
            runs_in_flight: 0,
            due: Some(Instant::now()),
            timeouts: 0,
            backoff: Duration::ZERO,
            up_since: None,
            peers: [peers; 3],
        }
    }

    pub fn cause(&self) -> Option<&String> {
        match &self.state {
            State::Down(cause) => Some(cause),
            State::Starting | State::Up(_) => None,
        }
    }

    pub fn peers(&self) -> u32 {
        self.peers.into_iter().max().unwrap_or(1)
    }

    pub fn answered_in_time(&mut self) {
        self.timeouts = 0;
    }

    /// Counts a call that timed out, and says whether the breaker should open.
    pub fn timed_out(&mut self) -> bool {
        self.timeouts += 1;
        self.timeouts >= TIMEOUTS_TO_OPEN && self.cause().is_none()
    }

    pub fn beat_answered(&mut self, connection: MultiplexedConnection, peers: u32) {
        if !matches!(self.state, State::Up(_)) {
            (self.state, self.timeouts, self.up_since) =
                (State::Up(connection), 0, Some(Instant::now()));
        }
        self.peers = [peers.max(1), self.peers[0], self.peers[1]];
        self.due = Some(Instant::now() + BEAT);
    }

    /// Opens the breaker, and returns the parts that were waiting to be sent.
    pub fn open(&mut self, cause: String, epoch: u64) -> Vec<Part> {
        if self.up_since.take().is_some_and(|since| since.elapsed() >= SETTLED) {
            self.backoff = Duration::ZERO;
        }
        (self.state, self.epoch, self.runs_in_flight) = (State::Down(cause), epoch, 0);
        self.due = Some(Instant::now() + self.backoff);
        self.backoff = (self.backoff * 2).clamp(FIRST_BACKOFF, BEAT);
        std::mem::take(&mut self.queue)
    }
}

/// Runs the script. NOSCRIPT means that nothing ran, so that alone is sent again.
pub(super) async fn run(
    connection: &mut MultiplexedConnection,
    run: &Run,
    asking: bool,
) -> RedisResult<Vec<u8>> {
    let mut with_source = false;
    loop {
        let command = run.command(with_source);
        let reply = if asking {
            let mut pipeline = redis::pipe();
            pipeline.cmd("ASKING").add_command(command);
            connection.send_packed_commands(&pipeline, 1, 1).await?.pop().unwrap_or(Value::Nil)
        } else {
            connection.send_packed_command(&command).await?
        };
        match reply {
            Value::ServerError(error) if error.code() == "NOSCRIPT" && !with_source => {
                with_source = true
            }
            Value::ServerError(error) => return Err(error.into()),
            reply => return Ok(redis::from_redis_value(reply)?),
        }
    }
}

/// This node's entry in one primary's list of live nodes.
pub(super) struct Presence {
    pub connector: Arc<Connector>,
    pub address: Address,
    pub namespace: Arc<str>,
    pub tag: String,
    pub node: Arc<str>,
}

impl Presence {
    fn key(&self) -> String {
        format!("{}{{{}}}:nodes", self.namespace, self.tag)
    }

    /// Says that this node is alive, and returns how many are.
    pub async fn beat(&self, connection: &mut MultiplexedConnection) -> Result<u32, String> {
        let mut command = cmd("EVAL");
        command
            .arg(include_str!("../lua/nodes.lua"))
            .arg(1)
            .arg(self.key())
            .arg(&*self.node)
            .arg(ALIVE_MS);
        self.connector.patiently(&self.address, command.query_async(connection)).await
    }

    /// Connects, and proves that the server can decide; if `strict`, within the deadline.
    pub async fn probe(&self, strict: bool) -> Result<(MultiplexedConnection, u32), String> {
        let (connector, options) = (&self.connector, &self.connector.options);
        let mut connection =
            connector.open(&self.address, &options.target.login, options.target.db).await?;
        let mut batch = Batch::new(&self.namespace, 1);
        batch.add_probe(&self.tag);
        connector.patiently(&self.address, run(&mut connection, &batch.seal(None), false)).await?;
        let started = Instant::now();
        let peers = self.beat(&mut connection).await?;
        if strict && started.elapsed() > options.timeout {
            return Err(connector
                .blame(&self.address, format_args!("no answer within {:?}", options.timeout)));
        }
        Ok((connection, peers))
    }

    /// If this fails, the entry expires.
    pub async fn leave(self, mut connection: MultiplexedConnection) {
        let _ = cmd("ZREM").arg(self.key()).arg(&*self.node).exec_async(&mut connection).await;
    }
}
