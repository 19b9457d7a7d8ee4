//! What is valid in the rules, and yet may not limit what its author means it to.

use crate::Config;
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
