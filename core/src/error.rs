use std::fmt;

/// A limit, setting or file that was refused. The message says what to change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A limit that is misspelled or out of range.
    InvalidLimit(String),
    /// Any other value that is misspelled or out of range.
    InvalidSetting(String),
    /// A state file that cannot be read or written, or is in use.
    StateFile(String),
    /// A state file that is not as it was written.
    DamagedState(String),
    /// A grant that was not made.
    NotGranted(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::InvalidLimit(message)
        | Self::InvalidSetting(message)
        | Self::StateFile(message)
        | Self::DamagedState(message)
        | Self::NotGranted(message)) = self;
        // It may quote a client's text, which must stay on one line of a log.
        Printable(message).fmt(f)
    }
}

impl std::error::Error for Error {}

/// Text with its control characters escaped, so that it stays on its line.
#[doc(hidden)]
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c.is_control() {
            true => write!(f, "{}", c.escape_default()),
            false => write!(f, "{c}"),
        })
    }
}
