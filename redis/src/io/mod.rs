//! The I/O thread: starting it, handing it calls, starting it again after a fork, and joining it.
//!
//! The `redis` crate carries the commands. Routing and reconnecting are done here, since its own cluster and
//! reconnecting clients send a command again after a time-out, which could charge twice, and stay on a demoted primary.
//!
//! Each file uses only those below it:
//!
//! | Files | Job |
//! |---|---|
//! | `worker`, `calls` | the loop that sends calls and answers them by their deadline |
//! | `supervisor`, `health` | keeping shards connected, and reporting outages |
//! | `shards`, `shard`, `breaker` | which primary has which slots, and the state of each |
//! | `discovery`, `heartbeat` | what is asked of servers on behalf of no caller |
//! | `connector`, `connection`, `tls`, `failure` | reaching one server, and what can go wrong |

mod breaker;
mod calls;
mod connection;
mod connector;
mod discovery;
mod failure;
mod health;
mod heartbeat;
mod shard;
mod shards;
mod supervisor;
mod tls;
mod worker;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use floodweir::Error;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use self::calls::Submitted;
use self::connector::Connector;
use self::supervisor::{LastLayout, Supervisor};
use self::worker::Worker;
use crate::node::{Health, Node};
use crate::tier::{Call, Tier};
use crate::{fork, invalid, lock, wire};

pub(crate) struct Thread {
    pub tier: Arc<Tier>,
    connector: Connector,
    last_layout: LastLayout,
    /// `None` once closed.
    running: Mutex<Option<Running>>,
}

struct Running {
    generation: u64,
    calls: UnboundedSender<Submitted>,
    thread: JoinHandle<()>,
}

impl Running {
    fn spawn(
        tier: &Arc<Tier>,
        connector: &Connector,
        last_layout: &LastLayout,
    ) -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("floodweir-aux")
            .thread_keep_alive(Duration::from_millis(100))
            .build()?;
        let (calls, inbox) = unbounded_channel();
        let (node, tier, connector, last_layout) =
            (tier.node.clone(), tier.clone(), connector.for_this_process(), last_layout.clone());
        let thread = floodweir::backend::spawn("floodweir-redis", move || {
            let supervisor = Supervisor::new(node.clone(), connector, last_layout);
            // As a task, the worker is woken by the connection's task with no system call.
            let worker = runtime.spawn(Worker::new(tier, supervisor).run(inbox));
            let cause =
                runtime.block_on(worker).map_or("its I/O thread failed", |()| "it was closed");
            stop_using_redis(&node, cause);
            // Only a name look-up or the credentials provider can still be running.
            runtime.shutdown_timeout(Duration::from_secs(1));
        })?;
        Ok(Self { generation: fork::generation(), calls, thread })
    }
}

fn stop_using_redis(node: &Node, cause: &str) {
    node.set_cut_off(true);
    node.set_health(Health::Down(format!("the fleet handle does not use Redis, as {cause}")));
}

impl Thread {
    pub fn start(tier: Arc<Tier>) -> Result<Self, Error> {
        fork::watch();
        wire::prepare();
        let connector = Connector::new(&tier.node.options).map_err(invalid)?;
        let last_layout = LastLayout::default();
        let running = Running::spawn(&tier, &connector, &last_layout)
            .map_err(|error| invalid(format!("could not start the Redis I/O thread: {error}")))?;
        Ok(Self { tier, connector, last_layout, running: Mutex::new(Some(running)) })
    }

    /// A call that cannot be sent is answered as it is dropped.
    pub fn submit(&self, call: Box<Call>) {
        let (node, call) = (&self.tier.node, Submitted::new(self.tier.clone(), call));
        let unsent = self.with_inbox(|inbox| {
            let Some(inbox) = inbox.filter(|_| !node.is_cut_off()) else {
                return Some(call);
            };
            if node.meters.in_flight.load(Relaxed) >= node.options.max_in_flight {
                node.meters.shed.fetch_add(1, Relaxed);
                return Some(call);
            }
            node.meters.in_flight.fetch_add(1, Relaxed);
            inbox.send(call).err().map(|unsent| unsent.0)
        });
        drop(unsent);
    }

    /// Starts the thread in a forked child.
    pub fn revive(&self) {
        self.with_inbox(|_| ());
    }

    fn with_inbox<T>(&self, action: impl FnOnce(Option<&UnboundedSender<Submitted>>) -> T) -> T {
        let mut running = lock(&self.running);
        if let Some(inherited) = running.take_if(|running| running.generation != fork::generation())
        {
            // Its thread is not in this process, and its descriptors are still the parent's too.
            std::mem::forget(inherited);
            self.tier.node.meters.in_flight.store(0, Relaxed);
            self.tier.node.set_health(Health::Starting);
            match Running::spawn(&self.tier, &self.connector, &self.last_layout) {
                Ok(own) => *running = Some(own),
                Err(error) => stop_using_redis(
                    &self.tier.node,
                    &format!("its I/O thread could not start: {error}"),
                ),
            }
        }
        action(running.as_ref().map(|running| &running.calls))
    }

    pub fn close(&self) {
        let Some(running) = lock(&self.running).take() else {
            return;
        };
        if running.generation != fork::generation() {
            return std::mem::forget(running);
        }
        drop(running.calls);
        // A callback may drop the last handle, and a thread cannot join itself.
        if running.thread.thread().id() != thread::current().id() {
            let _ = running.thread.join();
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.close();
    }
}
