//! Limits as their spelling, and durations as seconds.

use std::time::Duration;

use floodweir::Limit;
use serde::{Serialize, Serializer};

pub(crate) trait Plain {
    fn plain(&self) -> impl Serialize;
}

pub(crate) fn plain<S: Serializer>(value: &impl Plain, serializer: S) -> Result<S::Ok, S::Error> {
    value.plain().serialize(serializer)
}

impl Plain for Limit {
    fn plain(&self) -> impl Serialize {
        self.to_string()
    }
}

impl Plain for Duration {
    fn plain(&self) -> impl Serialize {
        self.as_secs_f64()
    }
}

impl<T: Plain> Plain for Option<T> {
    fn plain(&self) -> impl Serialize {
        self.as_ref().map(T::plain)
    }
}

impl<T: Plain> Plain for Vec<T> {
    fn plain(&self) -> impl Serialize {
        self.iter().map(T::plain).collect::<Vec<_>>()
    }
}

impl<T: Plain> Plain for (String, T) {
    fn plain(&self) -> impl Serialize {
        (&self.0, self.1.plain())
    }
}
