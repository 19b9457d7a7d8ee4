//! `when` and `unless`: tests of a request that decide whether a rule applies.
//!
//! Doubt goes against the client, as it does for paths. A `when` holds if any value passes, in any spelling that an
//! application may take for the same. An `unless` holds only if every value passes as it is written.

mod escapes;
mod evaluate;
mod parse;

use std::fmt;
use std::sync::Arc;

pub(crate) use self::evaluate::Facts;
use crate::address::Ranges;
use crate::key::Part;

/// The most tests in one list.
pub(crate) const MAX_TESTS: usize = 256;

/// The list that a test is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clause {
    When,
    Unless,
}

/// `PART` or `PART=VALUE`. It shows itself with any secret masked.
#[derive(Clone)]
pub(crate) struct Test {
    pub part: Part,
    clause: Clause,
    expected: Expected,
    label: String,
}

#[derive(Clone)]
enum Expected {
    Present,
    Range(Ranges),
    Text(Text),
}

#[derive(Clone)]
struct Text {
    bytes: Box<[u8]>,
    /// As a key of this part would spell it, for comparisons that ignore spelling.
    normalized: Box<[u8]>,
    is_prefix: bool,
    is_secret: bool,
}

/// A rule's tests.
#[derive(Clone, Debug, Default)]
pub(crate) struct Conditions {
    pub when: Vec<Test>,
    pub unless: Vec<Test>,
    /// Those of the top-level `unless` that need an identity. The others are decided once, before any rule.
    pub inherited: Arc<[Test]>,
}

impl Conditions {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.when.len() | self.unless.len() | self.inherited.len() == 0
    }

    /// The rule's own tests.
    pub fn own(&self) -> impl Iterator<Item = &Test> {
        self.when.iter().chain(&self.unless)
    }

    pub fn need_identity(&self) -> bool {
        !self.inherited.is_empty() || self.own().any(|test| test.part.is_verified())
    }

    /// Whether `when` singles out a user, an API key or a tenant.
    pub fn name_callers(&self) -> bool {
        self.when.iter().any(|test| {
            matches!(test.part, Part::User | Part::ApiKey | Part::Tenant)
                && matches!(test.expected, Expected::Text(_))
        })
    }
}

impl Test {
    /// Says how it left a request out.
    pub fn outcome(&self) -> String {
        match self.clause {
            Clause::When => format!("`when: {self}` does not hold"),
            Clause::Unless => format!("`unless: {self}` holds"),
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

impl fmt::Debug for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}
