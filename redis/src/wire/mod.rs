//! What the script is asked, and what it answers.
//!
//! A run's first argument is packed little-endian, with `d` a double, `u` 32 bits and `b` a byte. Indexes count from 1.
//!
//! ```text
//! now: d (negative: ask the server)   values: u   plans: u
//! each plan:  age: d  limits: b  size of the rest: u  each limit, as stored  its names in format 1  a ban's lengths
//! each call:  verb: b  items: u
//! each item:  plan: u  key: u  guard: u  group: u  charges: b  only: b  if known: b  strikes: b
//!             cost: d  need: d  wait: d
//!             heard: d (negative: never)  size of the rest: u  each calendar's dates, or the node's permits
//!             what the node remembers  what the verb needs
//! ```
//!
//! An item's reply is its flags, its value's time, and for each limit a status byte and four doubles of state.
//! The end of a pause follows.

mod decode;
mod encode;
mod keys;
mod state;

use std::sync::Arc;

use floodweir::Anchor;
use floodweir::backend::{Adjust, Ban, Check, Plan};
use smallvec::SmallVec;

pub(crate) use self::decode::{LimitReport, Report, Reports};
pub(crate) use self::encode::{Batch, Run, prepare};
pub(crate) use self::keys::{SLOTS, namespace, slot_of, tag_of};
pub(crate) use self::state::{Fields, fields_of};

/// What a node last heard of a key, for Redis to take on if it has lost the key since.
#[derive(Clone)]
pub(crate) struct Memory {
    /// In Redis's microseconds.
    pub heard_at: u64,
    /// One for each limit, or a ban's.
    pub states: SmallVec<[Fields; 1]>,
}

/// What a node says of its permits for a key.
#[derive(Clone, Copy)]
pub(crate) struct Holding {
    pub node: u64,
    /// The version at which `seen` was last 0.
    pub epoch: u64,
    /// It grows with each report.
    pub version: u64,
    /// What the node has heard that Redis gave it.
    pub seen: u64,
    pub held: u64,
}

/// What is done to a key.
pub(crate) enum Operation {
    Check {
        check: Check,
        group: u32,
        /// The index of the item that has its ban.
        guard: Option<usize>,
        may_strike: bool,
        only_if_known: bool,
    },
    /// Guards the checks after it, and reports refusals that this node gave by itself.
    Guard {
        strikes: u64,
    },
    Adjust {
        limit: usize,
        adjust: Adjust,
    },
    Grant {
        limit: usize,
        amount: u64,
    },
    /// Holds the key's calls for so many microseconds.
    Pause(u64),
    /// Only reports the node's permits.
    Report,
    Reset,
    Lift,
    List,
    /// Adds what a node admitted without Redis. A number that is sent again counts once.
    WriteBack {
        node: u64,
        number: u64,
        states: SmallVec<[Fields; 1]>,
    },
    /// Returns what is `left` of a lease and, unless `more` is 0, leases that and more for `length` microseconds.
    Renew {
        id: u64,
        left: u64,
        more: u64,
        length: u64,
    },
}

/// One operation on one key.
pub(crate) struct Item {
    pub plan: Arc<Plan>,
    /// The ban whose refusals the plan counts.
    pub ban: Option<Arc<Ban>>,
    /// The key's digests in this process and in Redis.
    pub digest: u64,
    pub tag: u128,
    pub operation: Operation,
    /// The key's own.
    pub anchor: Option<Anchor>,
    pub memory: Option<Memory>,
    pub holding: Option<Holding>,
    pub slot: u16,
    pub report: Option<Report>,
}

impl Item {
    pub fn new(plan: &Arc<Plan>, (digest, tag): (u64, u128), operation: Operation) -> Self {
        Self {
            plan: plan.clone(),
            ban: None,
            digest,
            tag,
            operation,
            anchor: None,
            memory: None,
            holding: None,
            slot: 0,
            report: None,
        }
    }

    pub fn of_ban(ban: &Arc<Ban>, key: (u64, u128), operation: Operation) -> Self {
        Self { ban: Some(ban.clone()), ..Self::new(ban.refusals(), key, operation) }
    }
}
