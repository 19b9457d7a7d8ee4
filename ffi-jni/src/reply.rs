//! Results as `Reply.java` reads them: little-endian words, and texts after their lengths.
//!
//! What a request needs goes by position, with `put!`. Everything else is [`Named`].

use std::time::Duration;

use floodweir_rules::Event;
use serde::Serialize;
use serde_json::{Value, json};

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

impl Reply for bool {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, u64::from(*self));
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

/// A value that crosses with the names of its fields, for `Records.java` to bind.
pub struct Named<T>(pub T);

impl<T: Serialize> Reply for Named<T> {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, serde_json::to_value(&self.0).expect("only maps with odd keys fail"));
    }
}

/// An event's fields, and the `line` that each of Java's events has.
pub fn with_line(event: &Event, line: &impl ToString) -> Value {
    let mut fields = json!(event);
    fields["line"] = line.to_string().into();
    fields
}

/// A letter for the type, and then the value.
impl Reply for Value {
    fn write(&self, out: &mut Vec<u8>) {
        let letter = u64::from;
        match self {
            Value::Null => put!(out, letter('n')),
            Value::Bool(flag) => put!(out, letter('b'), flag),
            Value::String(text) => put!(out, letter('s'), text),
            Value::Number(number) => match number.as_u64().or(number.as_i64().map(|n| n as u64)) {
                Some(integer) => put!(out, letter('i'), integer),
                None => put!(out, letter('f'), number.as_f64().unwrap_or(f64::NAN).to_bits()),
            },
            Value::Array(items) => {
                put!(out, letter('['), items.len() as u64);
                items.iter().for_each(|item| put!(out, item));
            }
            Value::Object(fields) => {
                put!(out, letter('{'), fields.len() as u64);
                fields.iter().for_each(|(name, value)| put!(out, name, value));
            }
        }
    }
}
