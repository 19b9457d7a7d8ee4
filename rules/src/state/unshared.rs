//! Stands in for `shared.rs` when the `redis` feature is off. No value of these types can exist.

use std::task::{Context, Poll};

use floodweir::{Error, Limit, MemoryBudget, Stats};

use super::{Ask, Ledger, Reply};
use crate::config::{BanSpec, RedisSpec, RuleSpec};
use crate::{Options, RedisMetrics};

#[derive(Clone)]
pub(crate) struct Never(std::convert::Infallible);

pub(crate) type Link = Never;
pub(crate) type SharedMeter = Never;
pub(crate) type SharedReceipt = Never;
pub(crate) type SharedBan = Never;
pub(crate) type Flight = Never;
pub(crate) type Replies = Never;

macro_rules! unreachable_methods {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        $(pub fn $name(&self, $(_: $argument),*) -> $result { match self.0 {} })*
    };
}

impl Never {
    pub fn connect(
        spec: &RedisSpec,
        _: &Options,
        _: &Ledger,
        _: Option<&Link>,
    ) -> Result<Self, crate::Error> {
        Err(spec.error("url", "this build has no Redis; turn on the `redis` feature of floodweir-rules, or remove this"))
    }

    pub fn poll(&mut self, _: &mut Context) -> Poll<Self> {
        match self.0 {}
    }

    unreachable_methods! {
        is(&Self) -> bool;
        meter(&str, Limit, &RuleSpec, &MemoryBudget) -> Result<Self, Error>;
        ban(&str, &BanSpec, u64, &MemoryBudget) -> Result<Self, Error>;
        check(&[Ask]) -> Self;
        peek(&[Ask]) -> Self;
        metrics() -> RedisMetrics;
        close() -> ();
        update(Limit, &RuleSpec) -> ();
        refund(Self) -> ();
        settle(Self, u64) -> ();
        reset(&[u8]) -> crate::Reply<bool>;
        stats() -> Stats;
        available(&[u8]) -> u64;
        lift(&[u8]) -> crate::Reply<bool>;
        is_ready() -> bool;
        try_take() -> Result<Self, Box<Self>>;
        then(impl FnOnce(Self)) -> ();
        iter() -> std::iter::Empty<Reply>;
    }
}
