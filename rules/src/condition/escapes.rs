//! The tests that a client could use to escape a rule.

use super::{Clause, Expected, Test, Text};
use crate::key::{LONG_SECRET, Part};

impl Test {
    pub fn escape(&self, rules: &str) -> Option<String> {
        // Another value in the path is another resource.
        if !self.part.is_sent_by_client() || matches!(self.part, Part::Path(_)) {
            return None;
        }
        let how = match (self.clause, &self.expected) {
            (Clause::When, _) if self.part == Part::Host => {
                format!("`when: {self}` by sending another host, if the server answers to one")
            }
            (Clause::When, _) => {
                format!(
                    "`when: {self}` by changing that or leaving it out; back it with a rule that has no `when`"
                )
            }
            (_, Expected::Text(Text { is_secret: true, bytes, .. }))
                if bytes.len() >= LONG_SECRET =>
            {
                return None;
            }
            (Clause::Unless, _) => format!(
                "`unless: {self}` by sending that, if no proxy removes it; test `ip`, `role`, or a secret of {LONG_SECRET} bytes or more"
            ),
        };
        Some(format!("a client can escape {rules} through {how}"))
    }
}
