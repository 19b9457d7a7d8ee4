//! Reads `when` and `unless`, and checks them against the rest of their rule.

use super::tree::Section;
use crate::Error;
use crate::condition::{Clause, Conditions, MAX_TESTS, Test};
use crate::key::Part;
use crate::routing::Pattern;

pub(super) fn read(fields: &Section, matches: &[Pattern]) -> Result<Conditions, Error> {
    let when = read_tests(fields, Clause::When, matches)?;
    for (i, test) in when.iter().enumerate() {
        if let (Some(other), Some(node)) =
            (when[..i].iter().find(|other| other.contradicts(test)), fields.get("when"))
        {
            return Err(node.error(format!(
                "all of these must hold, and no request has both `{other}` and `{test}`; write a rule for each"
            )));
        }
    }
    Ok(Conditions {
        when,
        unless: read_tests(fields, Clause::Unless, matches)?,
        ..Conditions::default()
    })
}

pub(super) fn read_tests(
    fields: &Section,
    clause: Clause,
    matches: &[Pattern],
) -> Result<Vec<Test>, Error> {
    let Some(node) = fields.get(if clause == Clause::When { "when" } else { "unless" }) else {
        return Ok(Vec::new());
    };
    let tests = node.list(|text| Test::parse(text, clause))?;
    if tests.len() > MAX_TESTS {
        return Err(node.error(format!(
            "a list may have at most {MAX_TESTS} tests; for many addresses, use `exempt`"
        )));
    }
    for test in &tests {
        if let Part::Path(name) = &test.part
            && !matches.iter().any(|pattern| pattern.position(name).is_some())
        {
            return Err(node.error(format!(
                "`path:{name}` needs a rule that has `{{{name}}}` in a `match` pattern"
            )));
        }
    }
    Ok(tests)
}
