//! Keeping the shards usable: following the layout, connecting, sending heartbeats, and opening and closing breakers.
//!
//! Calls wait through what planned maintenance causes: a redirect, a closed connection, a primary that has just become a
//! replica. A breaker opens only once the layout and a new connection have shown that there is no better place for them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, join_all};
use futures_util::stream::FuturesUnordered;

use super::connection::Connection;
use super::connector::Connector;
use super::discovery::{Discovery, Layout};
use super::failure::{Failure, Retry};
use super::health::HealthReporter;
use super::heartbeat::{HEARTBEAT_INTERVAL, Heartbeats};
use super::shard::{Link, LinkId, Shard};
use super::shards::Shards;
use super::tls::MAY_BE_PLAIN;
use crate::node::Node;
use crate::target::Topology;
use crate::{fork, lock};

const LAYOUT_INTERVAL_OF_CLUSTER: Duration = Duration::from_secs(5);
/// A primary that Sentinel has replaced takes writes until it is told, so Sentinel is asked even when all is well.
const LAYOUT_INTERVAL_OF_SENTINEL: Duration = Duration::from_secs(1);
const LAYOUT_INTERVAL_IN_OUTAGE: Duration = Duration::from_millis(500);
/// The least time between two readings of the layout, and before a redirected heartbeat is sent again.
const SHORTLY: Duration = Duration::from_millis(50);
/// How long Sentinel or DNS may go on naming a primary that has become a replica.
const LONGEST_SWITCH: Duration = Duration::from_millis(200);
const LONGEST_GOODBYE: Duration = Duration::from_millis(250);

/// The layout last read. A forked child starts from it, which saves its first calls the round trips of discovery.
pub(super) type LastLayout = Arc<Mutex<Option<Layout>>>;

pub(super) enum News {
    Layout(Box<Discovery>, Result<(Layout, Option<Connection>), String>),
    Connected(LinkId, Result<Connection, Failure>),
    Heartbeat { link: LinkId, sent: Instant, nodes: Result<Option<u32>, Failure> },
}

pub(super) struct Supervisor {
    pub shards: Shards,
    node: Arc<Node>,
    connector: Connector,
    heartbeats: Heartbeats,
    health: HealthReporter,
    tasks: FuturesUnordered<BoxFuture<'static, News>>,
    links_made: LinkId,
    /// `None` while it is at work.
    discovery: Option<Box<Discovery>>,
    last_layout: LastLayout,
    has_layout: bool,
    layout_asked: Option<Instant>,
    layout_is_stale: bool,
}

impl Supervisor {
    pub fn new(node: Arc<Node>, connector: Connector, last_layout: LastLayout) -> Self {
        let inherited = {
            let _no_fork = fork::hold();
            lock(&last_layout).clone()
        };
        let mut supervisor = Self {
            shards: Shards::new(node.clone()),
            heartbeats: Heartbeats::new(connector.clone()),
            health: HealthReporter::new(node.clone()),
            tasks: FuturesUnordered::new(),
            links_made: 0,
            discovery: Some(Discovery::new(connector.clone(), inherited.as_ref()).into()),
            last_layout,
            has_layout: false,
            layout_asked: None,
            layout_is_stale: false,
            node,
            connector,
        };
        if let Some(layout) = inherited {
            supervisor.adopt(layout);
        }
        supervisor
    }

    /// `None` at once if nothing is under way.
    pub async fn next_news(&mut self) -> Option<News> {
        self.tasks.next().await
    }

    /// Starts whatever is due, and says when to be called again.
    pub fn start_due_work(&mut self, now: Instant) -> Option<Instant> {
        let shards = (0..self.shards.len()).filter_map(|index| self.tend(index, now)).min();
        shards.into_iter().chain(self.read_layout(now)).min()
    }

    fn tend(&mut self, index: usize, now: Instant) -> Option<Instant> {
        let shard = &mut self.shards[index];
        if shard.is_probed && shard.connection().is_some_and(Connection::is_closed) {
            shard.disconnect(Link::Disconnected, now);
        }
        let is_needed = shard.tag.is_some() || !shard.queue.is_empty();
        let due = shard.heartbeat_due.filter(|_| is_needed)?;
        match (&shard.link, &shard.tag) {
            (Link::AwaitingLayout | Link::Connecting, _) | (Link::Connected(_), None) => {}
            _ if now < due => return Some(due),
            (Link::Disconnected, _) => {
                self.links_made += 1;
                let (link, connector) = (self.links_made, self.connector.clone());
                let address = shard.address.clone();
                (shard.link, shard.link_id) = (Link::Connecting, link);
                self.tasks.push(Box::pin(async move {
                    News::Connected(link, connector.open_for_calls(&address).await)
                }));
            }
            (Link::Connected(connection), Some(tag)) => {
                let (link, reply) =
                    (shard.link_id, self.heartbeats.send(connection, tag, !shard.is_probed));
                shard.heartbeat_due = None;
                self.tasks.push(Box::pin(async move {
                    News::Heartbeat { link, sent: now, nodes: reply.await }
                }));
            }
        }
        None
    }

    fn layout_interval(&self) -> Option<Duration> {
        match self.node.options.target.topology {
            _ if self.layout_is_stale => Some(SHORTLY),
            _ if self.health.is_in_outage() => Some(LAYOUT_INTERVAL_IN_OUTAGE),
            Topology::Sentinel { .. } => Some(LAYOUT_INTERVAL_OF_SENTINEL),
            _ => self.shards.has_slots().then_some(LAYOUT_INTERVAL_OF_CLUSTER),
        }
    }

    fn read_layout(&mut self, now: Instant) -> Option<Instant> {
        self.discovery.as_ref()?;
        if let Some(asked) = self.layout_asked {
            let due = asked + self.layout_interval()?;
            if now < due {
                return Some(due);
            }
        }
        let mut discovery = self.discovery.take()?;
        (self.layout_asked, self.layout_is_stale) = (Some(now), false);
        if self.health.is_in_outage() {
            discovery.rotate();
        }
        self.tasks.push(Box::pin(async move {
            let layout = discovery.find().await;
            News::Layout(discovery, layout)
        }));
        None
    }

    pub fn handle(&mut self, news: News) {
        match news {
            News::Layout(discovery, layout) => {
                self.discovery = Some(discovery);
                self.handle_layout(layout);
            }
            News::Connected(link, connection) => match (self.shards.with_link(link), connection) {
                (Some(index), Ok(connection)) => {
                    self.shards[index].link = Link::Connected(connection);
                    self.shards[index].breaker.end_silence();
                }
                (Some(index), Err(failure)) => self.handle_failure(index, &failure),
                (None, _) => {}
            },
            News::Heartbeat { link, sent, nodes } => {
                if let Some(index) = self.shards.with_link(link) {
                    self.handle_heartbeat(index, sent, nodes);
                }
            }
        }
        self.health.report(&self.shards);
    }

    fn handle_layout(&mut self, layout: Result<(Layout, Option<Connection>), String>) {
        match layout {
            Ok((layout, connection)) => {
                self.adopt(layout);
                let index = self.shards.owner(None);
                let shard = &mut self.shards[index];
                if let (Some(connection), Link::Disconnected) = (connection, &shard.link)
                    && *connection.server() == shard.address
                {
                    self.links_made += 1;
                    (shard.link, shard.link_id) = (Link::Connected(connection), self.links_made);
                    shard.breaker.end_silence();
                }
            }
            // The primaries that are known may well be working.
            Err(_) if self.has_layout => self.stop_awaiting_layout(),
            Err(cause) => self.shards[0].breaker.open(cause, Instant::now()),
        }
    }

    fn adopt(&mut self, layout: Layout) {
        self.shards.adopt(&layout);
        self.has_layout = true;
        self.stop_awaiting_layout();
        let _no_fork = fork::hold();
        *lock(&self.last_layout) = Some(layout);
    }

    fn stop_awaiting_layout(&mut self) {
        for shard in self.shards.iter_mut() {
            if matches!(shard.link, Link::AwaitingLayout) {
                shard.link = Link::Disconnected;
            }
        }
    }

    fn handle_heartbeat(
        &mut self,
        index: usize,
        sent: Instant,
        nodes: Result<Option<u32>, Failure>,
    ) {
        let (shard, now) = (&mut self.shards[index], Instant::now());
        match nodes {
            Ok(nodes) => {
                nodes.into_iter().for_each(|nodes| shard.note_nodes(nodes));
                (shard.is_probed, shard.suspect_since) = (true, None);
                shard.breaker.end_silence();
                let catches_up_until = shard.breaker.catch_up(now, shard.nodes() > 1);
                shard.heartbeat_due = catches_up_until.or(Some(now + HEARTBEAT_INTERVAL));
                if catches_up_until.is_none() {
                    shard.breaker.close(now - sent, now);
                }
                self.node.set_peers(self.shards.primaries().map(Shard::nodes).max().unwrap_or(1));
            }
            Err(Failure::Retry(retry)) => {
                shard.heartbeat_due = Some(now + SHORTLY);
                shard.breaker.end_silence();
                self.handle_retry(&retry);
            }
            Err(failure) => self.handle_failure(index, &failure),
        }
    }

    /// Takes in what a reply shows of the layout.
    pub fn handle_retry(&mut self, retry: &Retry) {
        match retry {
            Retry::Moved { slot, to } => {
                self.shards.move_slot(*slot, to);
                self.layout_is_stale = true;
                self.health.report(&self.shards);
            }
            Retry::Ask(_) | Retry::CrossSlot => self.shards.require_slots(),
            Retry::TryAgain | Retry::NoScript => {}
        }
    }

    /// Gives up the shard's connection, and opens its breaker unless the fault may pass with no call the worse for it.
    pub fn handle_failure(&mut self, index: usize, failure: &Failure) {
        let may_be_replaced =
            self.shards.has_slots() || self.node.options.target.topology != Topology::Detect;
        let (shard, now) = (&mut self.shards[index], Instant::now());
        let awaits_layout = match (failure, shard.suspect_since) {
            _ if shard.breaker.is_open() => false,
            (Failure::ReadOnly, since) => since.is_none_or(|since| now - since < LONGEST_SWITCH),
            (Failure::Unreachable(_), None) => may_be_replaced,
            _ => false,
        };
        if awaits_layout {
            shard.suspect_since.get_or_insert(now);
            shard.disconnect(Link::AwaitingLayout, now);
            self.layout_is_stale = true;
        } else if matches!(failure, Failure::Closed(_))
            && shard.is_probed
            && !shard.breaker.is_open()
        {
            shard.disconnect(Link::Disconnected, now);
        } else {
            shard.breaker.open(failure.cause(&shard.address), now);
            let next_attempt = now + shard.breaker.next_backoff();
            shard.disconnect(Link::Disconnected, next_attempt);
            self.health.report(&self.shards);
        }
    }

    /// Opens the breakers whose silence is too long by this time, and returns their shards. Their connections are kept,
    /// and are sent a heartbeat, which closes the breaker as soon as the server answers again.
    pub fn open_silent_breakers(&mut self, by: Instant) -> Vec<usize> {
        let (mut opened, now) = (Vec::new(), Instant::now());
        for (index, shard) in self.shards.iter_mut().enumerate() {
            if shard.breaker.silence_deadline().is_some_and(|deadline| deadline <= by) {
                let silence = Failure::Silent(shard.breaker.longest_silence());
                let mut cause = silence.cause(&shard.address);
                // A plain Redis takes a handshake for the start of a command, and waits for the rest.
                if self.node.options.target.tls && shard.connection().is_none() {
                    cause = format!("{cause} while connecting: {MAY_BE_PLAIN}");
                }
                shard.breaker.open(cause, now);
                shard.heartbeat_due = shard.heartbeat_due.map(|_| now);
                opened.push(index);
            }
        }
        if !opened.is_empty() {
            self.health.report(&self.shards);
        }
        opened
    }

    /// Takes this node off the lists, so that the others' shares grow at once.
    pub async fn leave(self) {
        let Self { shards, heartbeats, .. } = self;
        let goodbyes: Vec<_> = (shards.iter().filter(|shard| !shard.breaker.is_open()))
            .filter_map(|shard| Some(heartbeats.leave(shard.connection()?, shard.tag.as_ref()?)))
            .collect();
        let _ = tokio::time::timeout(LONGEST_GOODBYE, join_all(goodbyes)).await;
    }
}
