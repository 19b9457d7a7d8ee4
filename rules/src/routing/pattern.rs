//! `[METHOD] PATTERN`, as written in `match`.

use std::fmt;

use percent_encoding::percent_decode_str;

use super::path::INNER_SLASH;
use crate::words::suggest;

const MAX_SEGMENTS: usize = 64;

#[rustfmt::skip]
const METHODS: [&str; 18] = [
    "GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "TRACE", "CONNECT", "QUERY",
    "PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH",
];

/// An HTTP method. HEAD is GET, and all unknown ones are one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Method(pub(crate) u8);

impl Method {
    pub const POST: Self = Self(1);
    pub const OPTIONS: Self = Self(5);
    pub(crate) const OTHER: Self = Self(METHODS.len() as u8);

    #[inline(always)]
    pub fn new(name: &[u8]) -> Self {
        match name {
            b"GET" => Self(0),
            b"POST" => Self::POST,
            _ => Self::look_up(name),
        }
    }

    fn look_up(name: &[u8]) -> Self {
        let name = if name.eq_ignore_ascii_case(b"HEAD") { b"GET" } else { name };
        let known = METHODS.iter().position(|known| name.eq_ignore_ascii_case(known.as_bytes()));
        known.map_or(Self::OTHER, |i| Self(i as u8))
    }

    pub fn name(self) -> &'static str {
        METHODS.get(usize::from(self.0)).unwrap_or(&"OTHER")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Segment {
    Literal(Vec<u8>),
    /// `{name}`, or `*` with no name.
    Any(String),
    Glob(Glob),
}

/// A segment with `*` for parts of it, as the two or more pieces of text around those.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Glob(pub Vec<Vec<u8>>);

impl Glob {
    /// The earliest place for each piece leaves most room for the next, so nothing is tried twice.
    pub fn matches(&self, segment: &[u8]) -> bool {
        let [first, inner @ .., last] = &*self.0 else { return false };
        let between = segment.strip_prefix(&**first).and_then(|rest| rest.strip_suffix(&**last));
        let after = |rest| {
            inner.iter().try_fold(rest, |rest: &[u8], piece| {
                memchr::memmem::find(rest, piece).map(|at| &rest[at + piece.len()..])
            })
        };
        between.and_then(after).is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pattern {
    pub(crate) method: Option<Method>,
    pub(crate) segments: Vec<Segment>,
    /// Whether it ends in `**`.
    pub(crate) open: bool,
    pub path: String,
}

impl Pattern {
    pub fn everything() -> Self {
        Self { method: None, segments: Vec::new(), open: true, path: "/**".into() }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let (method, path) = match *text.split_whitespace().collect::<Vec<_>>() {
            [path] | ["*", path] => (None, path),
            [method, path] if !method.starts_with('/') => match Method::new(method.as_bytes()) {
                Method::OTHER => {
                    return Err(format!(
                        "`{method}` is not an HTTP method; {}",
                        suggest(method, &METHODS)
                    ));
                }
                method => (Some(method), path),
            },
            _ => (None, ""),
        };
        if !path.starts_with('/') && path != "**" {
            return Err(format!(
                "`{text}` must be `[METHOD] /PATH` with one method, such as `POST /login` or `GET /api/**`"
            ));
        }
        let mut written: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        if written.len() > MAX_SEGMENTS {
            return Err(format!("a pattern may have at most {MAX_SEGMENTS} segments"));
        }
        let path = format!("/{}", written.join("/"));
        let open = written.pop_if(|last| *last == "**").is_some();
        let segments = written.into_iter().map(segment).collect::<Result<_, _>>();
        Ok(Self {
            method,
            segments: segments.map_err(|fix| format!("in `{text}`, {fix}"))?,
            open,
            path,
        })
    }

    /// Whether it has more than wildcards.
    pub(crate) fn names_a_path(&self) -> bool {
        self.segments.iter().any(|segment| !matches!(segment, Segment::Any(_)))
    }

    /// Which segment `{name}` is.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.segments.iter().position(|segment| matches!(segment, Segment::Any(own) if own == name))
    }
}

fn segment(text: &str) -> Result<Segment, &'static str> {
    let name = text.strip_prefix('{').and_then(|text| text.strip_suffix('}'));
    match (text, name) {
        ("*", _) => Ok(Segment::Any(String::new())),
        ("**", _) => Err("`**` may only come last; use `*` for one segment"),
        ("." | "..", _) => Err("`.` and `..` have no meaning; write the path that they lead to"),
        (_, Some(name))
            if !name.is_empty()
                && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-') =>
        {
            Ok(Segment::Any(name.into()))
        }
        _ if text.contains("**") => Err("`**` is a whole segment; use `*` for part of one"),
        _ if text.contains(['{', '}']) || text.starts_with(':') => Err(
            "a named wildcard is a whole segment, with no expression: write `{name}`, `*` or a final `**`",
        ),
        _ if text.contains(['?', ';', '#', '\\']) => {
            Err("only the path is matched; remove the `?`, `;`, `#` or `\\`")
        }
        _ if text.contains('*') => Ok(Segment::Glob(Glob(text.split('*').map(decode).collect()))),
        _ => Ok(Segment::Literal(decode(text))),
    }
}

fn decode(text: &str) -> Vec<u8> {
    percent_decode_str(text).map(|b| if b == b'/' { INNER_SLASH } else { b }).collect()
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.method {
            Some(method) => write!(f, "{} {}", method.name(), self.path),
            None => f.write_str(&self.path),
        }
    }
}
