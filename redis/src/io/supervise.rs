//! The I/O thread's work on behalf of no caller: following the topology, beats and probes, outages, and sweeping.

use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use redis::aio::MultiplexedConnection;
use smallvec::smallvec;

use super::connector::Connector;
use super::discovery::{Discovery, Layout};
use super::link::{BEAT, Link, Presence, State};
use super::worker::{Step, Worker};
use crate::call::{Call, Item, Reply, Verb};
use crate::node::Health;
use crate::pending::contain;
use crate::target::{Address, Topology};
use crate::wire::{SLOTS, slot_of};
use crate::{Event, fork};

const ROUND: Duration = Duration::from_millis(100);
const SWEEP: Duration = Duration::from_millis(500);
const LATENCY_HALF: Duration = Duration::from_secs(30);
const LONGEST_GOODBYE: Duration = Duration::from_millis(250);

pub(super) enum News {
    Found(Discovery, Result<Layout, String>),
    Beat { epoch: u64, result: Result<(MultiplexedConnection, u32), String> },
}

pub(super) struct Supervisor {
    pub next_round: Instant,
    /// This node's name among the live ones.
    name: Arc<str>,
    epochs: u64,
    /// Whether one address has turned out to hide shards.
    sharded: bool,
    /// `None` while it is at work.
    discovery: Option<Discovery>,
    discovered: Option<Instant>,
    swept: Instant,
    latency_halved: Instant,
    health: Health,
    outage_began: Option<Instant>,
}

impl Supervisor {
    pub fn new(connector: &Arc<Connector>) -> Self {
        let now = Instant::now();
        Self {
            next_round: now,
            // Made on the I/O thread, whose random keys a forked child does not inherit.
            name: format!("{:016x}", RandomState::new().hash_one(std::process::id())).into(),
            epochs: 0,
            sharded: false,
            discovery: Some(Discovery::new(connector.clone())),
            discovered: None,
            swept: now,
            latency_halved: now,
            health: Health::Starting,
            outage_began: None,
        }
    }

    fn new_epoch(&mut self) -> u64 {
        self.epochs += 1;
        self.epochs
    }
}

impl Worker {
    pub fn supervise(&mut self) {
        let now = Instant::now();
        if now < self.supervisor.next_round {
            return;
        }
        self.supervisor.next_round = now + ROUND;
        self.discover(now);
        self.beat(now);
        if now - self.supervisor.swept >= SWEEP {
            self.supervisor.swept = now;
            self.sweep();
        }
        if now - self.supervisor.latency_halved >= LATENCY_HALF {
            self.supervisor.latency_halved = now;
            self.node.meters.latency.forget_older_half();
        }
    }

    fn discover(&mut self, now: Instant) {
        let failing = self.supervisor.outage_began.is_some();
        // A primary that Sentinel has replaced takes writes until it is told, so Sentinel is asked even when all is well.
        let may_change =
            !self.slots.is_empty() || self.node.options.target.topology != Topology::Detect;
        let interval = match (failing, may_change) {
            (true, _) => BEAT / 2,
            (false, true) if self.slots.is_empty() => BEAT,
            (false, true) => BEAT * 5,
            (false, false) => Duration::MAX,
        };
        if self.supervisor.discovered.is_none_or(|then| now - then >= interval)
            && let Some(mut discovery) = self.supervisor.discovery.take()
        {
            self.supervisor.discovered = Some(now);
            if failing {
                discovery.distrust();
            }
            self.steps.push(Box::pin(async move {
                let layout = discovery.find().await;
                Step::News(News::Found(discovery, layout))
            }));
        }
    }

    fn presence(&self, link: &Link) -> Option<Presence> {
        Some(Presence {
            connector: self.connector.clone(),
            address: link.address.clone()?,
            namespace: self.namespace.clone(),
            tag: link.tag.clone(),
            node: self.supervisor.name.clone(),
        })
    }

    fn beat(&mut self, now: Instant) {
        for index in 0..self.links.len() {
            let link = &self.links[index];
            let Some(presence) =
                link.due.filter(|due| *due <= now).and_then(|_| self.presence(link))
            else {
                continue;
            };
            let (epoch, strict) = (link.epoch, link.cause().is_some());
            let connection = if let State::Up(connection) = &link.state {
                Some(connection.clone())
            } else {
                None
            };
            self.links[index].due = None;
            self.steps.push(Box::pin(async move {
                let result = match connection {
                    Some(mut connection) => {
                        presence.beat(&mut connection).await.map(|peers| (connection, peers))
                    }
                    None => presence.probe(strict).await,
                };
                Step::News(News::Beat { epoch, result })
            }));
        }
    }

    fn sweep(&mut self) {
        let no_fork = fork::hold();
        let (now, mut strikes) = (self.node.clock.now_ns(), Vec::new());
        for tier in self.node.tiers() {
            tier.denials.retain(|_, denial| !denial.trust.has_ended(now));
            if let Some(bans) = &tier.bans {
                bans.sweep(now, |key, owed| strikes.push(Item::new(&tier, key, owed)));
            }
        }
        drop(no_fork);
        for item in strikes {
            self.admit_own(Call::new(Verb::Check, smallvec![item], Reply::Nobody));
        }
    }

    pub fn hear(&mut self, news: News) {
        match news {
            News::Found(discovery, layout) => {
                self.supervisor.discovery = Some(discovery);
                match layout {
                    Ok(layout) => self.adopt(layout),
                    Err(cause) if self.links[0].address.is_none() => self.open_breaker(0, cause),
                    // The primaries that are known may well be working.
                    Err(_) => {}
                }
            }
            News::Beat { epoch, result } => {
                match (self.links.iter().position(|link| link.epoch == epoch), result) {
                    (Some(link), Ok((connection, peers))) => {
                        self.links[link].beat_answered(connection, peers);
                        self.node.set_peers(self.links.iter().map(Link::peers).max().unwrap_or(1));
                        self.publish_health();
                    }
                    (Some(link), Err(cause)) => self.open_breaker(link, cause),
                    (None, _) => {}
                }
            }
        }
    }

    fn new_link(&mut self, address: Address) -> Link {
        // A new primary does not end an outage until it has passed a probe.
        let state = match &self.supervisor.health {
            Health::Down(cause) => State::Down(cause.clone()),
            Health::Starting | Health::Up => State::Starting,
        };
        Link::new(Some(address), state, self.supervisor.new_epoch(), self.node.peers.load(Relaxed))
    }

    fn adopt(&mut self, layout: Layout) {
        let mut old = std::mem::take(&mut self.links);
        let was_cluster = !self.slots.is_empty();
        let is_cluster = layout.is_cluster || self.supervisor.sharded;
        self.slots = vec![0; if is_cluster { SLOTS.into() } else { 0 }];
        for (range, address) in layout.ranges {
            let is_same = |link: &Link| link.address.as_ref() == Some(&address);
            let index = self.links.iter().position(is_same).unwrap_or_else(|| {
                let kept = old.iter().position(is_same).filter(|_| was_cluster == is_cluster);
                let link = kept
                    .map(|kept| old.swap_remove(kept))
                    .unwrap_or_else(|| self.new_link(address.clone()));
                self.links.push(link);
                self.links.len() - 1
            });
            if let Some(slots) =
                self.slots.get_mut(usize::from(*range.start())..=usize::from(*range.end()))
            {
                slots.fill(index as u16);
            }
        }
        self.choose_tags();
        self.publish_health();
        self.beat(Instant::now());
        for part in old.into_iter().flat_map(|link| link.queue) {
            if was_cluster { self.queue(part) } else { self.route(part.call) }
        }
    }

    /// For a server that has slots and did not say so, such as a proxy in front of shards.
    pub fn split_by_slot(&mut self) {
        self.supervisor.sharded = true;
        self.slots.resize(SLOTS.into(), 0);
    }

    /// Gives each link the least number that hashes to it, so that all nodes meet at the same keys.
    fn choose_tags(&mut self) {
        let mut tags = vec![None; self.links.len()];
        let mut missing = tags.len();
        // The numbers below this reach every slot.
        for tag in (0..110_000).map(|number: u32| number.to_string()) {
            let link = self
                .slots
                .get(usize::from(slot_of(tag.as_bytes())))
                .map_or(0, |link| usize::from(*link));
            if tags[link].is_none() {
                tags[link] = Some(tag);
                missing -= 1;
            }
            if missing == 0 {
                break;
            }
        }
        for (link, tag) in self.links.iter_mut().zip(tags) {
            link.tag = tag.unwrap_or_default();
        }
    }

    /// The link that a redirect names, if it is known. A move is noted at once, and the whole layout is read again.
    pub fn link_to(&mut self, address: &Address, slot: u16, asking: bool) -> Option<usize> {
        let link = self.links.iter().position(|link| link.address.as_ref() == Some(address));
        if !asking {
            (self.supervisor.discovered, self.supervisor.next_round) = (None, Instant::now());
            if let Some(link) = link {
                self.slots[usize::from(slot)] = link as u16;
            }
        }
        link
    }

    pub fn fail(&mut self, link: usize, error: impl Display) {
        let address =
            self.links[link].address.as_ref().unwrap_or(&self.node.options.target.seeds[0]);
        self.open_breaker(link, self.connector.blame(address, error));
    }

    fn open_breaker(&mut self, link: usize, cause: String) {
        let unsent = self.links[link].open(cause, self.supervisor.new_epoch());
        self.supervisor.next_round =
            self.supervisor.next_round.min(self.links[link].due.unwrap_or_else(Instant::now));
        self.publish_health();
        unsent.iter().for_each(|part| self.end_part(part));
    }

    fn publish_health(&mut self) {
        let (node, supervisor) = (&self.node, &mut self.supervisor);
        let starting = self.links.iter().any(|link| matches!(link.state, State::Starting));
        let health = match self.links.iter().find_map(Link::cause) {
            Some(cause) => Health::Down(cause.clone()),
            None if starting => supervisor.health.clone(),
            None => Health::Up,
        };
        node.set_cut_off(self.links.iter().all(|link| link.cause().is_some()));
        if health == supervisor.health {
            return;
        }
        let event = match (&health, supervisor.outage_began) {
            (Health::Down(cause), None) => {
                supervisor.outage_began = Some(Instant::now());
                node.meters.outages.fetch_add(1, Relaxed);
                Some(Event::OutageStarted { cause: cause.clone() })
            }
            (Health::Up, Some(began)) => {
                supervisor.outage_began = None;
                Some(Event::OutageEnded { lasted: began.elapsed() })
            }
            _ => None,
        };
        if let Some(event) = event {
            contain(|| (node.listener)(&event));
        }
        node.set_health(health.clone());
        supervisor.health = health;
    }

    /// Takes this node off the lists, so that the others' shares grow at once.
    pub async fn leave(self) {
        let goodbyes: Vec<_> = (self.links.iter())
            .filter_map(|link| match &link.state {
                State::Up(connection) => Some(self.presence(link)?.leave(connection.clone())),
                State::Starting | State::Down(_) => None,
            })
            .collect();
        let _ = tokio::time::timeout(LONGEST_GOODBYE, join_all(goodbyes)).await;
    }
}
