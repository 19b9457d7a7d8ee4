//! `--field PART=SOURCE`: where a log has a part of a request.

use std::fmt;
use std::str::FromStr;

use super::{Address, Binding, Check, Format, Role, Shape, Spelling};
use crate::log::json::Paths;
use crate::log::record::Field;
use crate::log::time::Unit;

/// It also bounds how deep a JSON object is followed.
const MAX_MAPPING: usize = 256;

/// One `--field`.
#[derive(Clone, Debug)]
pub struct Mapping {
    text: String,
    pub(super) role: Role,
    /// A path in a JSON object, or a variable of a pattern.
    source: String,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (part, source) = text
            .split_once('=')
            .map(|(part, source)| (part.trim(), source.trim()))
            .filter(|(_, source)| !source.is_empty())
            .ok_or(
                "write PART=FIELD, as in `peer=client.ip`; put a `$variable` in single quotes",
            )?;
        if text.len() > MAX_MAPPING {
            return Err(format!("this may have at most {MAX_MAPPING} bytes"));
        }
        let with_unit = source
            .rsplit_once(':')
            .and_then(|(source, unit)| Some((source, Some(Unit::parse(unit.as_bytes())?))));
        let (source, unit) = with_unit
            .filter(|_| matches!(part, "time" | "end" | "duration"))
            .unwrap_or((source, None));
        let spelling = Spelling::Usual(unit.unwrap_or(Unit::Seconds));
        let role = match part.split_once(':').unwrap_or((part, "")) {
            ("time", "") => Role::start(spelling),
            ("end", "") => Role::end(spelling),
            ("duration", "") => {
                Role::Duration(unit.ok_or(format!(
                    "give the unit, as in `duration={source}:ms`: s, ms, us or ns"
                ))?)
            }
            ("peer", "") => Role::Peer(Address::Any),
            ("request", "") => Role::Request,
            ("method", "") => Role::Method,
            ("path", "") => Role::Path,
            ("query", "") => Role::Query,
            ("status", "") => Role::Status,
            ("user", "") => Role::ClaimedUser,
            ("api-key", "") => Role::Verified(Field::ApiKey),
            ("tenant", "") => Role::Verified(Field::Tenant),
            ("plan", "") => Role::Verified(Field::Plan),
            ("route", "") => Role::Verified(Field::Route),
            ("roles", "") => Role::roles(),
            ("headers", "") => Role::Object(Field::Header),
            ("attrs", "") => Role::Object(Field::Attr),
            ("header", name) if !name.is_empty() => Role::header(name),
            ("attr", name) if !name.is_empty() => Role::Named(Field::Attr, name.into()),
            _ => {
                return Err(format!(
                    "`{part}` is not a part of a request; choose from time, end, duration, peer, request, method, path, query, \
                     status, user, api-key, tenant, plan, roles, route, header:NAME, attr:NAME, headers, attrs"
                ));
            }
        };
        let mapping = Mapping { text: text.into(), role, source: source.into() };
        match matches!(mapping.role, Role::Object(_)) && mapping.is_variable() {
            true => Err(format!("`{part}` takes a JSON object")),
            false => Ok(mapping),
        }
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl Mapping {
    pub(super) fn is_variable(&self) -> bool {
        self.source.starts_with(['$', '%'])
    }

    /// Whether its source is this variable of a pattern.
    pub(super) fn names(&self, variable: &str) -> bool {
        self.source == variable || variable.len() > 2 && self.source.eq_ignore_ascii_case(variable)
    }
}

/// Puts the mappings in the place of what a JSON format has for the same parts.
pub fn apply(mappings: &[Mapping], format: &mut Format, paths: &mut Paths) {
    let Shape::Json(required) = &mut format.shape else { return };
    let mut mapped = Vec::new();
    for (place, mapping) in
        mappings.iter().enumerate().filter(|(_, mapping)| !mapping.is_variable())
    {
        let (role, value) = (mapping.role.clone(), paths.add(&mapping.source));
        for replaced in format.bindings.extract_if(.., |binding| role.competes_with(&binding.role))
        {
            if let Role::Time(_) = role {
                required
                    .iter_mut()
                    .flatten()
                    .filter(|path| **path == replaced.value)
                    .for_each(|path| *path = value);
            }
        }
        // JSON Lines are the base for a format of the user's own, whose other lines are no requests.
        if format.name == super::JSON_LINES && matches!(role, Role::Request | Role::Path) {
            required.push(vec![value]);
        }
        mapped.push(Binding { role, value, mapping: 1 << place });
    }
    if format.check == Check::OtherFields && !mapped.is_empty() {
        format.name = "JSON with your fields";
    }
    format.bindings.splice(..0, mapped);
}
