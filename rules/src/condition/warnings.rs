//! What is valid in the rules, and yet may not limit what its author means it to.

use super::{Clause, Expected, Test, Text};
use crate::Config;
use crate::key::{LONG_SECRET, Part};
use crate::routing::Exclusions;

impl Config {
    /// Points out each condition that a client could use to escape a rule, and each rule that `exclude` wholly hides.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> =
            self.unless.iter().filter_map(|test| test.escape("every rule")).collect();
        let top = Exclusions::new(&self.exclude);
        for rule in &self.rules {
            let name = format!("rule {}", rule.name);
            warnings.extend(rule.conditions.own().filter_map(|test| test.escape(&name)));
            let own = Exclusions::new(&rule.exclude);
            if rule.matches.iter().all(|pattern| Exclusions::hide(&[&top, &own], pattern)) {
                warnings.push(format!(
                    "{name} never applies, since `exclude` has every path that it matches"
                ));
            }
        }
        warnings
    }
}

impl Test {
    fn escape(&self, rules: &str) -> Option<String> {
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
