//! Makes a format from a pattern's fixed text and variables, whichever server's syntax they were in.

use anyhow::{Context, Result, bail, ensure};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use super::token::{Token, Variable};
use super::{
    Binding, Check, FORWARDED_FOR, Format, Mapping, Role, Shape, Spelling, Stamp, apache, nginx,
};
use crate::log::escape::Escapes;
use crate::log::pattern::{Class, Pattern, Step};
use crate::log::time;

/// The longest pattern, in bytes. It also bounds the depth of the search in a line.
const MAX_PATTERN: usize = 4096;

/// Reads a pattern, or the whole directive around it, from nginx's, Apache's or Tomcat's configuration.
pub fn user_format(text: &str, fields: &[Mapping]) -> Result<Format> {
    ensure!(
        text.len() <= MAX_PATTERN,
        "--log-format: a pattern may have at most {MAX_PATTERN} bytes"
    );
    let read = || {
        let (name, (tokens, escapes)) = match text.contains('$') {
            true => ("your nginx pattern", nginx::directive(text)?),
            false => {
                ("your Apache or Tomcat pattern", (apache::directive(text)?, Escapes::Backslash))
            }
        };
        let format = compile(name, tokens, escapes, fields)?;
        let has_line = format.has(|role| *role == Role::Request);
        let has_client =
            |role: &Role| matches!(role, Role::Peer(_)) || *role == Role::header(FORWARDED_FOR);
        for (is_there, what) in [
            (format.has(|role| matches!(role, Role::Time(_))), "time, such as $time_local or %t"),
            (
                has_line || format.has(|role| *role == Role::Method),
                "method, such as $request or %r",
            ),
            (
                has_line || format.has(|role| matches!(role, Role::Path | Role::PathAndArgs)),
                "path, such as $request or %r",
            ),
            (format.has(has_client), "client address, such as $remote_addr or %a"),
        ] {
            ensure!(
                is_there,
                "the pattern has no {what}; if another variable holds it, name that with --field"
            );
        }
        Ok(format)
    };
    read().context("--log-format")
}

pub fn compile(
    name: &'static str,
    tokens: Vec<Token>,
    escapes: Escapes,
    fields: &[Mapping],
) -> Result<Format> {
    let mut start = String::new();
    let mut variables = Vec::<(Variable, String)>::new();
    for token in tokens {
        match (token, variables.last_mut()) {
            (Token::Fixed(text), None) => start += &text,
            (Token::Fixed(text), Some((_, then))) => *then += &text,
            (Token::Variable(next), Some((last, then))) if then.is_empty() => join(last, next)?,
            (Token::Variable(variable), _) => variables.push((variable, String::new())),
        }
    }
    // Lines are read without the blanks around them.
    let (_, end) = variables.last_mut().context("the pattern has no variable")?;
    end.truncate(end.trim_end().len());

    let mut ranked = Vec::new();
    for (place, field) in fields.iter().enumerate() {
        if let Some(value) = variables.iter().position(|(variable, _)| field.names(&variable.name))
        {
            ranked.push((0, Binding { role: field.role.clone(), value, mapping: 1 << place }));
        }
    }
    let mapped = ranked.len();
    let mut steps = Vec::new();
    for (value, (variable, then)) in variables.into_iter().enumerate() {
        let mut class = if then.starts_with('"') { Class::Text } else { variable.class };
        if let Some(role) = variable.role {
            if let (Class::Short(_), Role::Time(Stamp { spelling: Spelling::Layout(layout), .. })) =
                (class, &role)
            {
                class = Class::Short(
                    sample(layout)?
                        .bytes()
                        .filter(|&byte| then.as_bytes().first() == Some(&byte))
                        .count(),
                );
            }
            if !ranked[..mapped].iter().any(|(_, field)| field.role.competes_with(&role)) {
                ranked.push((1 + variable.rank, Binding { role, value, mapping: 0 }));
            }
        }
        steps.push(Step::new(class, then.into_bytes(), escapes));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut bindings: Vec<_> = ranked.into_iter().map(|(_, binding)| binding).collect();
    join_layouts(&mut bindings);
    let pattern =
        Pattern { start: start.trim_start().into(), required: steps.len(), steps, escapes };
    Ok(Format { name, shape: Shape::Text(pattern), bindings, check: Check::None })
}

/// Makes one value of two variables with nothing between them.
fn join(first: &mut Variable, second: Variable) -> Result<()> {
    first.role = match (first.role.take(), second.role) {
        (None, None) => None,
        (Some(Role::Path), None) if second.name == "$is_args" => Some(Role::Path),
        (Some(Role::Path), Some(Role::Query)) if second.name.starts_with('$') => {
            Some(Role::PathAndArgs)
        }
        (Some(Role::Path), Some(Role::Query)) => Some(Role::Path),
        // A host before a path, as in `$scheme://$host$request_uri`, is cut off at the path's slash.
        (_, Some(Role::Path))
            if nginx::is_host(&first.name) || matches!(&*first.name, "%v" | "%V") =>
        {
            Some(Role::Path)
        }
        _ => bail!(
            "nothing separates {} from {}, so they cannot be told apart",
            first.name,
            second.name
        ),
    };
    (first.class, first.rank) = (Class::Text, first.rank.min(second.rank));
    first.name += &second.name;
    Ok(())
}

/// A time in this layout.
fn sample(layout: &str) -> Result<String> {
    let time = time::timestamp(1_798_000_000_123_456_789).to_zoned_datetime(TimeZone::UTC);
    strtime::format(layout, &time).with_context(|| format!("cannot read the time `{layout}`"))
}

/// Apache builds one time from several `%{...}t`. The first gets the layout of all.
fn join_layouts(bindings: &mut [Binding]) {
    let mut first: Option<&mut String> = None;
    for Binding { role, .. } in bindings {
        match (&mut first, role) {
            (None, Role::Time(Stamp { spelling: Spelling::Layout(layout), .. })) => {
                first = Some(layout)
            }
            (None, _) => {}
            (Some(whole), role) => {
                if let Role::Time(Stamp { spelling: Spelling::Layout(piece), .. }) = role {
                    **whole += &format!(" {piece}");
                    *role = Role::TimePiece;
                }
            }
        }
    }
}
