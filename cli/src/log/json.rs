//! JSON Lines: one object a request.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::record::{Draft, Field};
use super::{Unreadable, is_method, time};

/// Values stay raw, so that a number keeps every digit and a string is borrowed.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Line<'a> {
    #[serde(borrow)]
    time: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    path: Option<&'a RawValue>,
    peer: Option<&'a RawValue>,
    headers: Option<&'a RawValue>,
    user: Option<&'a RawValue>,
    #[serde(alias = "api_key", alias = "apiKey")]
    api_key: Option<&'a RawValue>,
    tenant: Option<&'a RawValue>,
    plan: Option<&'a RawValue>,
    attrs: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
}

/// Reads a line that starts with `{`.
pub fn parse(line: &[u8], draft: &mut Draft) -> Result<(), Unreadable> {
    // nginx copies a client's bytes into its JSON as they are, UTF-8 or not. The strict check is the faster.
    let line = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
    let line: Line = serde_json::from_str(&line).or(Err(Unreadable::Json))?;
    draft.head.time = time::parse(scalar(line.time.ok_or(Unreadable::NoTime)?)?.trim())?;
    if let Some(peer) = line.peer {
        draft.set_peer(scalar(peer)?.trim().as_bytes());
    }
    if let Some(status) = line.status {
        draft.head.status = match scalar(status)?.trim().trim_end_matches(".0") {
            "" | "-" => None,
            status => Some(status.parse().or(Err(Unreadable::JsonField))?),
        };
    }
    for (field, value) in [
        (Field::Method, line.method),
        (Field::Path, line.path),
        (Field::User, line.user),
        (Field::ApiKey, line.api_key),
        (Field::Tenant, line.tenant),
        (Field::Plan, line.plan),
    ] {
        let Some(value) = value.map(scalar).transpose()? else { continue };
        match value.as_bytes().trim_ascii() {
            // What servers log for nothing.
            b"" | b"-" => {}
            method if field == Field::Method && !is_method(method) => {
                return Err(Unreadable::Request);
            }
            text => draft.add(field, text),
        }
    }
    for (kind, object) in [(Field::Header, line.headers), (Field::Attr, line.attrs)] {
        if let Some(object) = object {
            let mut reader = serde_json::Deserializer::from_str(object.get());
            reader.deserialize_map(Named { kind, draft }).or(Err(Unreadable::JsonField))??;
        }
    }
    Ok(())
}

/// The text of a string, a number or a boolean.
fn scalar(value: &RawValue) -> Result<Cow<'_, str>, Unreadable> {
    let text = value.get();
    match text.as_bytes()[0] {
        b'"' if !text.contains('\\') => Ok(Cow::Borrowed(&text[1..text.len() - 1])),
        b'"' => serde_json::from_str(text).map(Cow::Owned).or(Err(Unreadable::Json)),
        b'{' | b'[' => Err(Unreadable::JsonField),
        _ => Ok(Cow::Borrowed(text)),
    }
}

/// Adds each member of an object to the draft, repeated names included.
struct Named<'d> {
    kind: Field,
    draft: &'d mut Draft,
}

impl Named<'_> {
    fn add(&mut self, name: &RawValue, value: &RawValue) -> Result<(), Unreadable> {
        let name = scalar(name)?;
        let list: Vec<&RawValue>;
        let values = if value.get().starts_with('[') {
            list = serde_json::from_str(value.get()).or(Err(Unreadable::Json))?;
            &list
        } else {
            std::slice::from_ref(&value)
        };
        for value in values.iter().filter(|value| value.get() != "null") {
            // A list repeats its name, so a short line could otherwise stand for a huge request.
            if self.draft.record().size() > 4 * super::MAX_LINE {
                return Err(Unreadable::TooLong);
            }
            self.draft.add_named(self.kind, name.as_bytes(), scalar(value)?.as_bytes());
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for Named<'_> {
    type Value = Result<(), Unreadable>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut result = Ok(());
        while let Some((name, value)) = map.next_entry()? {
            result = result.and_then(|()| self.add(name, value));
        }
        Ok(result)
    }
}
