//! Finding the primaries: by asking a Sentinel, by asking a Cluster's node, or by being told the only one.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use redis::aio::MultiplexedConnection;
use redis::{RedisResult, Value, cmd, from_redis_value_ref};

use super::connector::Connector;
use crate::target::{Address, Topology};
use crate::wire::SLOTS;

/// Which primary holds which slots.
pub(super) struct Layout {
    pub is_cluster: bool,
    pub ranges: Vec<(RangeInclusive<u16>, Address)>,
}

impl Layout {
    fn single(address: Address) -> Self {
        Self { is_cluster: false, ranges: vec![(0..=SLOTS - 1, address)] }
    }
}

pub(super) struct Discovery {
    connector: Arc<Connector>,
    /// The servers to ask, the next first.
    informants: VecDeque<Address>,
    /// To the first of them.
    connection: Option<MultiplexedConnection>,
}

impl Discovery {
    pub fn new(connector: Arc<Connector>) -> Self {
        Self {
            informants: connector.options.target.seeds.iter().cloned().collect(),
            connector,
            connection: None,
        }
    }

    /// Turns to another informant, as this one may be cut off from the rest and telling old news.
    pub fn distrust(&mut self) {
        self.connection = None;
        self.informants.rotate_left(1);
    }

    pub async fn find(&mut self) -> Result<Layout, String> {
        let mut cause = String::new();
        for _ in 0..self.informants.len() {
            match self.ask().await {
                Ok(layout) => return Ok(layout),
                Err(error) => cause = error,
            }
            self.distrust();
        }
        Err(cause)
    }

    async fn ask(&mut self) -> Result<Layout, String> {
        let (connector, informant) = (self.connector.clone(), self.informants[0].clone());
        let (options, target) = (&connector.options, &connector.options.target);
        let is_sentinel = matches!(target.topology, Topology::Sentinel { .. });
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                connector
                    .open(
                        &informant,
                        if is_sentinel { &options.sentinel_login } else { &target.login },
                        0,
                    )
                    .await?
            }
        };
        let layout = if let Topology::Sentinel { master } = &target.topology {
            let mut question = cmd("SENTINEL");
            let answer =
                question.arg("GET-MASTER-ADDR-BY-NAME").arg(master).query_async(&mut connection);
            let primary: Option<(String, u16)> = connector.patiently(&informant, answer).await?;
            let unknown = || {
                connector
                    .blame(&informant, format_args!("Sentinel knows no master named {master:?}"))
            };
            primary
                .map(|(host, port)| Layout::single(Address::Tcp(host, port)))
                .ok_or_else(unknown)?
        } else {
            let may_be_single = target.topology == Topology::Detect;
            let Some(ranges) =
                connector.patiently(&informant, slots(&mut connection, may_be_single)).await?
            else {
                return Ok(Layout::single(informant));
            };
            let layout = cluster(&informant, &ranges)
                .ok_or_else(|| connector.blame(&informant, "the Cluster has no slots assigned"))?;
            self.informants.retain(|known| *known == informant || target.seeds.contains(known));
            for (_, primary) in &layout.ranges {
                if !self.informants.contains(primary) {
                    self.informants.push_back(primary.clone());
                }
            }
            layout
        };
        self.connection = Some(connection);
        Ok(layout)
    }
}

/// `None` from a server that is not in a Cluster, or will not say.
async fn slots(
    connection: &mut MultiplexedConnection,
    may_be_single: bool,
) -> RedisResult<Option<Vec<Vec<Value>>>> {
    match cmd("CLUSTER").arg("SLOTS").query_async(connection).await {
        Err(error) if may_be_single && matches!(error.code(), Some("ERR" | "NOPERM")) => Ok(None),
        result => result.map(Some),
    }
}

fn cluster(informant: &Address, ranges: &[Vec<Value>]) -> Option<Layout> {
    let range = |entry: &Vec<Value>| {
        let [first, last, Value::Array(primary), ..] = &entry[..] else {
            return None;
        };
        let slot = |value| from_redis_value_ref::<u16>(value).ok().filter(|slot| *slot < SLOTS);
        let host: Option<String> = from_redis_value_ref(primary.first()?).ok()?;
        let address = reached_from(
            informant,
            &host.unwrap_or_default(),
            from_redis_value_ref(primary.get(1)?).ok()?,
        );
        Some((slot(first)?..=slot(last)?, address))
    };
    let ranges: Vec<_> = ranges.iter().filter_map(range).collect();
    (!ranges.is_empty()).then_some(Layout { is_cluster: true, ranges })
}

/// A node that gives no host means the one by which it was reached.
pub(super) fn reached_from(informant: &Address, host: &str, port: u16) -> Address {
    match informant {
        Address::Tcp(own, _) if host.is_empty() => Address::Tcp(own.clone(), port),
        Address::Unix(_) if host.is_empty() => informant.clone(),
        _ => Address::Tcp(host.into(), port),
    }
}
