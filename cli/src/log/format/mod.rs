//! Log formats, as data: where a line has its values, and what each is to a request.

mod apache;
mod known;
mod mapping;
mod nginx;
mod text;
mod token;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use jiff::tz::TimeZone;

pub use self::mapping::Mapping;
use super::json::Paths;
use super::pattern::Pattern;
use super::record::Field;
use super::time::Unit;

/// The header from which a log without a peer has its addresses.
pub const FORWARDED_FOR: &str = "x-forwarded-for";
/// The name of Floodweir's own format.
pub const JSON_LINES: &str = "jsonl";
/// How often `--log-format` or `--field` may be given, so that sets of them fit a word.
const MAX_OPTIONS: usize = 32;

/// What a value is to a request. Of several values with one role, the first that a line has counts.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Role {
    Time(Stamp),
    /// A piece of a time, for which the format has a [`Spelling::Layout`].
    TimePiece,
    /// The part of a second that goes with a time in whole seconds.
    Fraction(Unit),
    Duration(Unit),
    Peer(Address),
    /// The method, the target and the protocol.
    Request,
    Method,
    Path,
    /// nginx's `$uri$is_args$args`, which ends in `-` if there is no query.
    PathAndArgs,
    Query,
    Status,
    /// The name that the client gave, which a 401 shows to be unverified.
    ClaimedUser,
    /// A user, API key, tenant, plan or route that the host vouches for.
    Verified(Field),
    /// One header or attribute, or the caller's roles.
    Named(Field, String),
    /// A JSON object of headers or attributes.
    Object(Field),
    /// The field between the peer and the user in a Common log.
    Ident,
    /// Fields that the format does not name, among which may be `X-Forwarded-For`.
    Unnamed(Unnamed),
    /// A wrapper's line within.
    Message,
    /// The container's output that the line went to, which ends in `out` or `err`.
    Stream,
    /// How many times that line was logged.
    Repeats,
}

/// How a time is written, and what it is the time of.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stamp {
    pub spelling: Spelling,
    /// Whether it is the request's end, so that its duration comes off.
    pub is_end: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Spelling {
    /// A date with its zone, or Unix time in this unit.
    Usual(Unit),
    /// A date that the server never gives a zone.
    Local,
    /// This value and any [`Role::TimePiece`] after it, joined by blanks, in this `strftime` layout.
    Layout(String),
}

/// How a peer is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Address {
    Plain,
    /// Always with a port, and perhaps without brackets around IPv6.
    WithPort,
    OrHostName,
    /// An address, a list of hops, or any other text.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unnamed {
    /// What follows a Common or Combined line.
    Tail,
    /// HAProxy's captured headers, between `|`.
    Captures,
}

impl Role {
    fn start(spelling: Spelling) -> Role {
        Role::Time(Stamp { spelling, is_end: false })
    }

    fn end(spelling: Spelling) -> Role {
        Role::Time(Stamp { spelling, is_end: true })
    }

    fn header(name: &str) -> Role {
        Role::Named(Field::Header, name.to_ascii_lowercase())
    }

    fn roles() -> Role {
        Role::Named(Field::Role, String::new())
    }

    /// Whether both give the same part of a request.
    fn competes_with(&self, other: &Role) -> bool {
        let user = Role::Verified(Field::User);
        match (self, other) {
            (Role::Verified(_) | Role::Named(..) | Role::Object(_), _) if self == other => true,
            (Role::ClaimedUser, Role::Verified(_)) => *other == user,
            (Role::Request, Role::Method | Role::Path) => true,
            (Role::Verified(_) | Role::Named(..) | Role::Object(_), _) => false,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

/// A role, and the number of the value that has it.
#[derive(Clone, Debug)]
pub(super) struct Binding {
    pub role: Role,
    pub value: usize,
    /// The bit of the `--field` that asked for it, or 0.
    pub mapping: u32,
}

/// Where a line has its values.
#[derive(Clone, Debug)]
pub(super) enum Shape {
    Text(Pattern),
    /// A JSON object, which must have one path of each set.
    Json(Vec<Vec<usize>>),
}

/// One layout of a log's lines. A server's default may take several.
#[derive(Clone, Debug)]
pub(super) struct Format {
    pub name: &'static str,
    pub shape: Shape,
    pub bindings: Vec<Binding>,
    pub check: Check,
}

/// What has to be checked of a format that another program's lines fit by chance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Check {
    None,
    /// That no other field has slipped in among the peer and the user.
    CommonLog,
    /// That the line starts with an address.
    HasPeer,
    /// That no field of another name holds what the request lacks.
    OtherFields,
}

impl Format {
    /// Whether a JSON object, whose values are at `places`, has the fields that mark this format.
    #[inline]
    pub fn has_required(&self, places: &[std::ops::Range<usize>]) -> bool {
        let Shape::Json(required) = &self.shape else { return false };
        required.iter().all(|any| any.iter().any(|&path| !places[path].is_empty()))
    }

    fn has(&self, role: impl Fn(&Role) -> bool) -> bool {
        self.bindings.iter().any(|binding| role(&binding.role))
    }
}

/// What a container runtime or syslog puts around each line.
#[derive(Clone, Debug)]
pub(super) struct Wrapper {
    pub format: Format,
    /// Whether the next line of the same stream goes on with this one's message.
    pub is_partial: bool,
}

/// What the command line says about the logs.
#[derive(Default)]
pub struct Options {
    /// Names of formats, or patterns. With none, every known format is tried.
    pub formats: Vec<String>,
    /// Where the lines have parts of a request.
    pub fields: Vec<Mapping>,
    /// The zone of times that have none.
    pub zone: Option<TimeZone>,
    /// The headers that the rules read, in lower case.
    pub headers: BTreeSet<String>,
}

/// The formats that lines may be in, the more particular first.
pub struct Formats {
    pub(super) formats: Vec<Format>,
    pub(super) wrappers: Vec<Wrapper>,
    pub(super) paths: Paths,
    pub(super) zone: Option<TimeZone>,
    pub(super) headers: BTreeSet<String>,
    pub(super) fields: Vec<Mapping>,
    /// Whether `--log-format` chose the formats.
    pub(super) are_given: bool,
}

impl Formats {
    /// Fails on a pattern or a field that cannot be used.
    pub fn new(options: Options) -> Result<Formats> {
        let Options { formats: given, fields, zone, mut headers } = options;
        ensure!(
            given.len().max(fields.len()) <= MAX_OPTIONS,
            "--log-format and --field may each be given at most {MAX_OPTIONS} times"
        );
        headers.insert(FORWARDED_FOR.into());
        let mut paths = Paths::default();
        let wrappers = known::wrappers(&mut paths);
        let known = known::formats(&headers, &mut paths);
        let mut formats = Vec::new();
        for text in given.iter().map(|text| text.trim()) {
            if text.contains(['$', '%']) {
                formats.push(text::user_format(text, &fields)?);
            } else if !known.iter().any(|format| is_named(format, text)) {
                let mut names: Vec<_> = known.iter().map(|format| format.name).collect();
                names.sort_unstable();
                names.dedup();
                bail!(
                    "--log-format: `{text}` is neither a pattern nor one of {}; put a pattern in single quotes, so that the shell leaves its `$` alone",
                    names.join(", ")
                );
            }
        }
        for mut format in known {
            if given.iter().any(|name| is_named(&format, name.trim())) {
                format.check =
                    if format.check == Check::OtherFields { Check::None } else { format.check };
            } else if !given.is_empty() {
                continue;
            }
            mapping::apply(&fields, &mut format, &mut paths);
            formats.push(format);
        }
        for (place, field) in fields.iter().enumerate() {
            let is_used = |binding: &Binding| binding.mapping == 1 << place;
            ensure!(
                formats.iter().any(|format| format.bindings.iter().any(is_used)),
                "--field {field}: {}",
                if field.is_variable() {
                    "no pattern of --log-format has this variable"
                } else {
                    "this is a JSON field, but --log-format is not JSON; name a variable of the pattern"
                }
            );
        }
        for format in &mut formats {
            format.bindings.retain(|binding| match &binding.role {
                Role::Named(Field::Header, name) => binding.mapping != 0 || headers.contains(name),
                _ => true,
            });
        }
        Ok(Formats {
            formats,
            wrappers,
            paths,
            zone,
            headers,
            fields,
            are_given: !given.is_empty(),
        })
    }
}

fn is_named(format: &Format, name: &str) -> bool {
    format.name.eq_ignore_ascii_case(if name == "common" { "combined" } else { name })
}
