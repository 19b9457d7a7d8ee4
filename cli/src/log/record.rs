//! Logged requests, packed into flat buffers so that holding and moving them allocates nothing.

use floodweir_rules::Peer;

/// The parts of a request that have a fixed size.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Head {
    /// When the request arrived, in Unix nanoseconds.
    pub time: u64,
    /// How long it took, in nanoseconds; 0 if the log does not say.
    pub duration: u64,
    /// The line's number in its file, from 1.
    pub line: u64,
    /// The file's place on the command line, from 0.
    pub file: u32,
    /// The response's status.
    pub status: Option<u16>,
    /// The peer, where the log gives it as an address.
    pub peer: Peer,
    /// Whether the log has only the second in which the request came.
    pub whole_second: bool,
    /// Whether the log has no peer, so that the last hop of `X-Forwarded-For` stands for it.
    pub peer_is_hop: bool,
    /// Whether its user name was left out, since no status shows that the server accepted it.
    pub has_unverified_user: bool,
    /// How its `X-Forwarded-For` was found.
    pub forwarded: Forwarded,
    /// Its format's place in the list of formats.
    pub format: u8,
}

/// How the `X-Forwarded-For` of a request was found.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Forwarded {
    /// The format names its place, or has none.
    #[default]
    Named,
    /// It is the only one of the line's unnamed fields that holds addresses.
    Inferred,
    /// Several unnamed fields hold addresses, or one in an unusual form.
    Ambiguous,
}

/// What a piece of a request's text is. A `Value` follows each `Header`, `Attr` and `Role`, which are names.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Field {
    Method,
    Path,
    PeerName,
    User,
    ApiKey,
    Tenant,
    Plan,
    Route,
    Header,
    Attr,
    Role,
    Value,
}

impl Field {
    const ALL: [Field; 12] = {
        use Field::*;
        [Method, Path, PeerName, User, ApiKey, Tenant, Plan, Route, Header, Attr, Role, Value]
    };
}

/// A request being put together; reused from line to line.
#[derive(Debug, Default)]
pub struct Draft {
    /// The fixed parts.
    pub head: Head,
    text: Vec<u8>,
}

impl Draft {
    /// Forgets the previous request.
    pub fn clear(&mut self) {
        self.head = Head::default();
        self.text.clear();
    }

    /// Adds a field.
    #[inline]
    pub fn add(&mut self, field: Field, value: &[u8]) {
        // The line limit keeps a length within three bytes.
        let prefix = (value.len() as u32) << 8 | field as u32;
        self.text.extend_from_slice(&prefix.to_le_bytes());
        self.text.extend_from_slice(value);
    }

    /// Adds a header or an attribute.
    pub fn add_named(&mut self, kind: Field, name: &[u8], value: &[u8]) {
        self.add(kind, name);
        self.add(Field::Value, value);
    }

    /// The request as it stands.
    pub fn record(&self) -> Record<'_> {
        Record { head: self.head, text: &self.text }
    }
}

/// One request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    /// The fixed parts.
    pub head: Head,
    /// The fields, packed.
    pub text: &'a [u8],
}

impl<'a> Record<'a> {
    /// The fields, in the order in which they were added.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = (Field, &'a [u8])> + use<'a> {
        let mut rest = self.text;
        std::iter::from_fn(move || {
            let (prefix, tail) = rest.split_first_chunk()?;
            let value;
            (value, rest) = tail.split_at((u32::from_le_bytes(*prefix) >> 8) as usize);
            Some((Field::ALL[usize::from(prefix[0])], value))
        })
    }

    /// The values of a header or an attribute.
    #[inline]
    pub fn named(&self, kind: Field, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let mut wanted = false;
        self.fields().filter_map(move |(field, text)| {
            let is_name = field == kind
                && (text == name.as_bytes() || text.eq_ignore_ascii_case(name.as_bytes()));
            std::mem::replace(&mut wanted, is_name).then_some(text)
        })
    }

    /// The bytes that a [`Batch`] needs for it.
    pub fn size(&self) -> usize {
        size_of::<Entry>() + self.text.len()
    }
}

#[derive(Debug)]
struct Entry {
    head: Head,
    start: u32,
    end: u32,
}

/// A run of requests, of less than 4 GiB.
#[derive(Debug, Default)]
pub struct Batch {
    entries: Vec<Entry>,
    text: Vec<u8>,
}

impl Batch {
    /// Copies a request in.
    #[inline]
    pub fn push(&mut self, record: Record) {
        let start = self.text.len() as u32;
        self.text.extend_from_slice(record.text);
        self.entries.push(Entry { head: record.head, start, end: self.text.len() as u32 });
    }

    /// The requests.
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        self.entries.iter().map(|entry| Record {
            head: entry.head,
            text: &self.text[entry.start as usize..entry.end as usize],
        })
    }

    /// Puts the requests in order of time, ties in file order.
    pub fn sort(&mut self) {
        self.entries.sort_unstable_by_key(|Entry { head, .. }| (head.time, head.file, head.line));
    }

    /// The sum of the requests' sizes.
    pub fn size(&self) -> usize {
        size_of_val(&*self.entries) + self.text.len()
    }

    /// Empties the batch and keeps its room.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.text.clear();
    }
}
