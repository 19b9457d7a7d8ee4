//! What can go wrong: a bad rules file, or a name that is not in it.

use std::fmt;

use floodweir::Printable;

/// One mistake in the rules.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Problem {
    /// Where it was written, such as `rules.yml:12:5`.
    pub origin: String,
    /// The setting, such as `floodweir.rules.api.limit`.
    pub name: String,
    /// The cause and the fix.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for place in [&self.origin, &self.name] {
            if !place.is_empty() {
                write!(f, "{}: ", Printable(place))?;
            }
        }
        write!(f, "{}", Printable(&self.message))
    }
}

/// Why rules were refused. It shows one line for each problem.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(pub(crate) Vec<Problem>);

impl Error {
    pub(crate) fn new(origin: &str, name: &str, message: impl fmt::Display) -> Self {
        Self(vec![Problem {
            origin: origin.into(),
            name: name.into(),
            message: message.to_string(),
        }])
    }

    /// The mistakes that were found; at least one.
    pub fn problems(&self) -> &[Problem] {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

/// The same lines, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// A rule, limiter or plan that the rules do not have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownName(String);

impl UnknownName {
    pub(crate) fn new<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        let known: Vec<_> = known.collect();
        Self(match known.as_slice() {
            [] => format!("there is no {kind} named {name:?}, as none is configured"),
            known => format!("there is no {kind} named {name:?}; choose from {}", known.join(", ")),
        })
    }
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UnknownName {}
