use std::fmt;

/// A limit or setting that was refused. The message says what to change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A limit that is misspelled or out of range.
    InvalidLimit(String),
    /// Any other value that is misspelled or out of range.
    InvalidSetting(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::InvalidLimit(message) | Self::InvalidSetting(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Error {}
