//! A rule's `anchor` and `warn-at`.

use floodweir::Algorithm;

use super::rule::RuleSpec;
use super::tree::Section;
use super::values;
use crate::Error;
use crate::key::Part;

const MAX_WARNINGS: usize = 8;

impl RuleSpec {
    /// The rule has its key and limits by now.
    pub(super) fn read_quota(&mut self, fields: &Section) -> Result<(), Error> {
        let has = |test: fn(Algorithm) -> bool| {
            self.tiers().flatten().any(|limit| test(limit.algorithm()))
        };
        let anchor = fields.parse("anchor", |text| match Part::parse(text) {
        Ok(Part::Attr(_)) if !has(|algorithm| algorithm == Algorithm::Calendar) => {
            Err("only a calendar limit has a billing date; give `limit` or a plan one, such as 1000/month")
        }
        Ok(Part::Attr(_)) if !self.parts().any(|part| part.is_verified() && *part != Part::Plan) => {
            Err("a billing date is one customer's; key the rule by user, api-key, tenant or attr:NAME")
        }
        Ok(Part::Attr(name)) => Ok(name),
        _ => Err("write `attr:NAME`; for one date for everyone, use `from` in the limit"),
    })?;
        let mut warn_at = fields.list("warn-at", values::percent)?;
        warn_at.sort_unstable();
        warn_at.dedup();
        if let Some(node) = fields.get("warn-at") {
            if !has(Algorithm::is_quota) {
                return Err(node.error("a warning comes once in each window; give `limit` or a plan a calendar or fixed window, such as 1000/month"));
            }
            if self.adaptive.is_some() {
                return Err(node.error("an adaptive limit changes with the load, so it has no share to warn of; put the quota in a rule of its own"));
            }
            if warn_at.len() > MAX_WARNINGS {
                return Err(node.error(format!("there may be at most {MAX_WARNINGS} shares")));
            }
            // What other nodes hold in leases counts as used, and would bring a warning early.
            if fields.get("lease").is_none() {
                self.sharing.lease = Some(false);
            }
        }
        (self.anchor, self.warn_at) = (anchor, warn_at);
        Ok(())
    }
}
