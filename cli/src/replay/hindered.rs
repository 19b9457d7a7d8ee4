//! Whose requests the trials have to decide.

use floodweir::Limit;
use foldhash::HashMap;

use super::clients::Clients;
use super::hits::is_concurrent;
use super::spool::{self, Entry};

/// The clients that a limit could refuse or delay.
#[derive(Default)]
pub struct Hindered {
    /// Each one's place in `limits`, by its tag.
    pub tiers: HashMap<u32, usize>,
    /// Each tier's rates, by which a request's time in its second is chosen.
    pub limits: Vec<Vec<Limit>>,
}

impl Hindered {
    pub fn new(clients: &Clients) -> Hindered {
        let mut hindered = Hindered::default();
        for (place, tier) in clients.rules.iter().flatten().enumerate() {
            hindered.tiers.extend(tier.hindered().map(|client| (spool::tag(client.digest), place)));
            let limits = tier.needs.iter().map(|needs| needs.shape.limit());
            hindered.limits.push(limits.filter(|limit| !is_concurrent(limit)).collect());
        }
        hindered
    }

    /// An entry without hits is that of a request that is too long for any rule.
    pub fn has(&self, entry: Entry) -> bool {
        entry.hits().len() == 0 || entry.hits().any(|(tag, _)| self.tiers.contains_key(&tag))
    }
}
