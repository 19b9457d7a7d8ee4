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
    let unless = read_tests(fields, Clause::Unless, matches)?;
    let in_both = unless.iter().find(|test| when.iter().any(|other| other.is_same_as(test)));
    if let (Some(test), Some(node)) = (in_both, fields.get("unless")) {
        return Err(node
            .error(format!("`{test}` is in `when` too, so the rule would never apply; keep one")));
    }
    Ok(Conditions { when, unless, ..Conditions::default() })
}

pub(super) fn read_tests(
    fields: &Section,
    clause: Clause,
    matches: &[Pattern],
) -> Result<Vec<Test>, Error> {
    let Some(node) = fields.get(if clause == Clause::When { "when" } else { "unless" }) else {
        return Ok(Vec::new());
    };
    if let Some(map) = node.items()?.into_iter().find(|item| item.raw().is_err()) {
        return Err(map.error(
            "a test is `PART=VALUE`, not `PART: VALUE`; if its value has `: ` or `{` in it, put the test in quotes",
        ));
    }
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
