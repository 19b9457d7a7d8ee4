//! Results as `Reply.java` reads them: little-endian words, and texts and lists after their lengths.

use std::time::Duration;

use crate::boundary::{Bytes, Failure, Jvm};

/// A value that can be part of a result.
pub trait Reply {
    fn write(&self, out: &mut Vec<u8>);
}

/// Writes each value in turn.
macro_rules! put {
    ($out:expr, $($value:expr),+ $(,)?) => {{
        $($crate::reply::Reply::write(&$value, $out);)+
    }};
}
pub(crate) use put;

pub fn encode(value: &impl Reply) -> Vec<u8> {
    let mut out = Vec::with_capacity(1024);
    value.write(&mut out);
    out
}

pub fn send(jvm: Jvm, value: &impl Reply) -> Result<Bytes, Failure> {
    jvm.bytes(&encode(value))
}

/// Java reads these as unsigned. Anything above 584 years becomes that.
pub fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Reply for () {
    fn write(&self, _: &mut Vec<u8>) {}
}

impl Reply for u64 {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_le_bytes());
    }
}

impl Reply for u16 {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, u64::from(*self));
    }
}

impl Reply for bool {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, u64::from(*self));
    }
}

impl Reply for f64 {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, self.to_bits());
    }
}

impl Reply for Duration {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, nanos(*self));
    }
}

impl Reply for str {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.len() as u32).to_le_bytes());
        out.extend_from_slice(self.as_bytes());
    }
}

impl Reply for String {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, self.as_str());
    }
}

impl Reply for floodweir::Limit {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, self.to_string());
    }
}

impl<T: Reply + ?Sized> Reply for &T {
    fn write(&self, out: &mut Vec<u8>) {
        T::write(self, out);
    }
}

impl<T: Reply> Reply for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, self.is_some());
        if let Some(value) = self {
            put!(out, value);
        }
    }
}

impl<T: Reply, E: Reply> Reply for Result<T, E> {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Ok(value) => put!(out, true, value),
            Err(error) => put!(out, false, error),
        }
    }
}

impl<T: Reply> Reply for [T] {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, self.len() as u64);
        self.iter().for_each(|item| put!(out, item));
    }
}

impl<T: Reply> Reply for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, self.as_slice());
    }
}

impl<A: Reply, B: Reply> Reply for (A, B) {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, self.0, self.1);
    }
}
