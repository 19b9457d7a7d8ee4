//! The record of a charge, as plain words that can cross a language boundary.

use crate::node::Key;

const LOCAL: u64 = 1;

/// What [`refund`](crate::SharedLimiter::refund) and [`settle`](crate::SharedLimiter::settle) need to find a charge.
///
/// Use each once. An empty one, or another limiter's, does nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Receipt([u64; 8]);

/// Where a charge is.
pub(crate) enum Charged {
    Locally(floodweir::Receipt),
    /// `kind` is the algorithm's stored kind, and `mark` says to it which charge this was.
    InRedis {
        key: Key,
        kind: u8,
        cost: u64,
        mark: [u64; 2],
    },
}

impl Receipt {
    pub(crate) fn new(owner: u64, charged: Charged) -> Self {
        Self(match charged {
            Charged::Locally(receipt) => {
                let [a, b, c, d, e] = receipt.to_words();
                [owner, LOCAL, 0, a, b, c, d, e]
            }
            Charged::InRedis { key, kind, cost, mark } => {
                let (high, low) = ((key.digest >> 64) as u64, key.digest as u64);
                [owner, kind.into(), key.id, high, low, cost, mark[0], mark[1]]
            }
        })
    }

    pub(crate) fn open(self, owner: u64) -> Option<Charged> {
        self.charged().filter(|_| self.0[0] == owner)
    }

    fn charged(self) -> Option<Charged> {
        match self.0 {
            [_, 0, ..] => None,
            [_, LOCAL, _, words @ ..] => {
                Some(Charged::Locally(floodweir::Receipt::from_words(words)))
            }
            [_, kind, id, high, low, cost, mark @ ..] => {
                let key = Key { id, digest: u128::from(high) << 64 | u128::from(low) };
                Some(Charged::InRedis { key, kind: kind.try_into().ok()?, cost, mark })
            }
        }
    }

    /// The cost that was charged.
    pub fn cost(self) -> u64 {
        match self.charged() {
            Some(Charged::Locally(receipt)) => receipt.cost(),
            Some(Charged::InRedis { cost, .. }) => cost,
            None => 0,
        }
    }

    /// The receipt as plain words, which mean something only to the fleet handle that issued it.
    pub fn to_words(self) -> [u64; 8] {
        self.0
    }

    /// The inverse of [`to_words`](Self::to_words). Any words are safe, and all zeros are the empty receipt.
    pub fn from_words(words: [u64; 8]) -> Self {
        Self(words)
    }
}
