//! Entries as a tree, and typed reading from it with errors that name their place.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::Entry;
use super::schema::Setting;
use crate::Error;
use crate::words::{relaxed, suggest};

pub(super) const MAX_ENTRIES: usize = 200_000;
const MAX_NAME: usize = 256;
const MAX_VALUE: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Node {
    path: String,
    pub origin: String,
    order: usize,
    value: String,
    /// A list's items are named `[0]`, `[1]` and so on.
    children: BTreeMap<String, Node>,
}

pub(super) fn is_for_spring(name: &str) -> bool {
    segments(name).next().is_some_and(|top| top.eq_ignore_ascii_case("spring"))
}

/// Splits `floodweir.rules[api].limit[0]` into `rules`, `api`, `limit` and `[0]`.
fn segments(name: &str) -> impl Iterator<Item = &str> {
    let mut rest = name;
    let mut all = std::iter::from_fn(move || {
        rest = rest.trim_start_matches('.');
        let bracket = rest.find(']').filter(|_| rest.starts_with('['));
        let first = rest.chars().next()?.len_utf8();
        let plain = || rest[first..].find(['.', '[']).map_or(rest.len(), |end| end + first);
        let (segment, after) = rest.split_at(bracket.map_or_else(plain, |end| end + 1));
        rest = after;
        Some(match bracket {
            Some(end) if index(segment).is_none() => &segment[1..end],
            _ => segment,
        })
    })
    .peekable();
    all.next_if(|top| top.eq_ignore_ascii_case("floodweir"));
    all
}

fn index(segment: &str) -> Option<usize> {
    segment.strip_prefix('[')?.strip_suffix(']')?.parse().ok()
}

impl Node {
    pub fn root(entries: impl IntoIterator<Item = Entry>) -> Result<Node, Error> {
        let mut root = Node { path: "floodweir".into(), ..Node::default() };
        for (order, entry) in entries.into_iter().enumerate() {
            if is_for_spring(&entry.name) {
                continue;
            }
            // A system's authorities take some 200 KiB as PEM.
            let is_too_long =
                entry.value.len() > MAX_VALUE && !relaxed(&entry.name).ends_with("redis.tlsca");
            if order >= MAX_ENTRIES || entry.name.len() > MAX_NAME || is_too_long {
                let message = "rules may have at most 200,000 settings, with names of 256 bytes and values of 64 KiB";
                return Err(Error::new(&entry.origin, "", message));
            }
            if root.origin.is_empty() {
                root.origin.clone_from(&entry.origin);
            }
            let node = segments(&entry.name).fold(&mut root, |node, segment| {
                let dot = if index(segment).is_some() { "" } else { "." };
                node.children.entry(segment.into()).or_insert_with(|| Node {
                    path: format!("{}{dot}{segment}", node.path),
                    origin: entry.origin.clone(),
                    order,
                    ..Node::default()
                })
            });
            if node.value.is_empty() {
                node.value = entry.value;
            } else if !entry.value.is_empty() {
                return Err(Error::new(
                    &entry.origin,
                    &node.path,
                    "this is written twice; keep one",
                ));
            }
        }
        Ok(root)
    }

    pub fn error(&self, message: impl Display) -> Error {
        Error::new(&self.origin, &self.path, message)
    }

    fn own_text(&self) -> &str {
        self.value.trim()
    }

    pub fn is_empty(&self) -> bool {
        self.own_text().is_empty() && self.children.is_empty()
    }

    /// The value as written, for secrets, whose spaces count.
    pub fn raw(&self) -> Result<&str, Error> {
        match self.children.is_empty() {
            true => Ok(&self.value),
            false => Err(self.error(
                "this takes one plain value; if it has `: ` or `{` in it, put it in quotes",
            )),
        }
    }

    pub fn parse<T, E: Display>(&self, parse: impl Fn(&str) -> Result<T, E>) -> Result<T, Error> {
        parse(self.raw()?.trim()).map_err(|error| self.error(error))
    }

    /// The items of a list, or this node as the only one.
    pub fn items(&self) -> Result<Vec<&Node>, Error> {
        let mut items: Vec<_> =
            self.children.iter().filter_map(|(name, node)| Some((index(name)?, node))).collect();
        if items.is_empty() {
            return Ok(if self.is_empty() { vec![] } else { vec![self] });
        }
        if items.len() < self.children.len() || !self.own_text().is_empty() {
            return Err(self.error("this is given both as a list and as one value; keep one"));
        }
        items.sort_by_key(|(index, _)| *index);
        Ok(items.into_iter().map(|(_, node)| node).collect())
    }

    /// A list of plain values, each of which may hold several between commas.
    pub fn list<T, E: Display>(
        &self,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<T>, Error> {
        let mut values = Vec::new();
        for item in self.items()? {
            let text = item.raw()?;
            for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
                values.push(parse(part).map_err(|error| match text.contains(',') {
                    true => item.error(format!("{error} (commas separate the items of a list)")),
                    false => item.error(error),
                })?);
            }
        }
        Ok(values)
    }

    /// A map whose names the user chose, in the order written.
    pub fn named(&self) -> Result<Vec<(&str, &Node)>, Error> {
        if !self.own_text().is_empty() || self.children.keys().any(|name| index(name).is_some()) {
            return Err(self.error("this takes `name: value` pairs, not a list or one value; check for a missing space after a colon"));
        }
        let mut children: Vec<_> =
            self.children.iter().map(|(name, node)| (&**name, node)).collect();
        children.sort_by_key(|(_, node)| node.order);
        Ok(children)
    }

    /// A map whose names are those of `settings`.
    pub fn fields<'s>(
        &self,
        settings: impl IntoIterator<Item = &'s Setting>,
    ) -> Result<Section<'_>, Error> {
        let known: Vec<_> = settings.into_iter().map(|setting| setting.name).collect();
        let mut fields = BTreeMap::new();
        for (written, node) in self.named()? {
            let plain = relaxed(written);
            let Some(name) = known.iter().find(|name| relaxed(name) == plain) else {
                return Err(node.error(format!(
                    "there is no such setting here; {}",
                    suggest(written, &known)
                )));
            };
            if fields.insert(*name, node).is_some() {
                return Err(node.error("this is written twice, in two spellings; keep one"));
            }
        }
        Ok(Section(fields))
    }
}

pub(super) struct Section<'a>(BTreeMap<&'static str, &'a Node>);

impl<'a> Section<'a> {
    /// The field, even if it is empty.
    pub fn written(&self, name: &str) -> Option<&'a Node> {
        self.0.get(name).copied()
    }

    pub fn get(&self, name: &str) -> Option<&'a Node> {
        self.written(name).filter(|node| !node.is_empty())
    }

    pub fn parse<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Error> {
        self.get(name).map(|node| node.parse(parse)).transpose()
    }

    pub fn list<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<T>, Error> {
        self.get(name).map_or(Ok(Vec::new()), |node| node.list(parse))
    }

    pub fn word<T: Copy>(&self, name: &str, words: &[(&str, T)]) -> Result<Option<T>, Error> {
        self.parse(name, |text| super::values::word(text, words))
    }
}
