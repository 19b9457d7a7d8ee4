//! Finds the parts that conditions test and that no logged request has.

use std::collections::BTreeSet;

use floodweir_rules::Description;

use super::hits::Logged;
use crate::log::record::Field;

/// The tested parts that no request has had so far, each with its place in a record.
#[derive(Default)]
pub struct Untested(Vec<(String, Field, String)>);

impl Untested {
    pub fn new(description: &Description) -> Untested {
        let settings = description.rules.iter().flat_map(|rule| &rule.settings);
        let lists = settings.filter(|(name, _)| name == "when" || name == "unless");
        let tests = lists
            .flat_map(|(_, tests)| tests.split(", "))
            .chain(description.unless.iter().map(|test| &**test));
        let parts: BTreeSet<_> = tests.filter_map(|test| test.split('=').next()).collect();
        let place = |part: &str| {
            let (field, name) = match part.split_once(':').unwrap_or((part, "")) {
                ("user", _) => (Field::User, ""),
                ("api-key", _) => (Field::ApiKey, ""),
                ("tenant", _) => (Field::Tenant, ""),
                ("plan", _) => (Field::Plan, ""),
                ("route", _) => (Field::Route, ""),
                ("role", _) => (Field::Role, ""),
                ("attr", name) => (Field::Attr, name),
                ("header", name) | (name @ ("cookie" | "host" | "user-agent"), _) => {
                    (Field::Header, name)
                }
                _ => return None,
            };
            Some((part.into(), field, name.into()))
        };
        Untested(parts.into_iter().filter_map(place).collect())
    }

    #[inline]
    pub fn add(&mut self, logged: &Logged) {
        self.0.retain(|(_, field, name)| match field {
            Field::Header | Field::Attr | Field::Role => {
                logged.record.named(*field, name).next().is_none()
            }
            _ => logged.get(*field).is_empty(),
        });
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(part, ..)| {
            format!("a condition tests {part}, which no request in the log has; if the log leaves it out, the figures count the wrong requests, so name the field with --field")
        })
    }
}
