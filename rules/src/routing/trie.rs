//! A trie of patterns, so that a request costs the same whatever their number.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::path::fold;
use super::pattern::{Glob, Method, Pattern, Segment};
use crate::buffer::Bytes;

/// What a pattern is for, in the order in which a rule's patterns are weighed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Exclude,
    Match,
    Cost,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark {
    pub rule: u32,
    pub role: Role,
    pub index: u32,
    pub names_a_path: bool,
}

pub(crate) type Marks = SmallVec<[Mark; 16]>;

#[derive(Default)]
pub(crate) struct Node {
    /// Children by their segment's text.
    literals: Vec<(Box<[u8]>, Node)>,
    /// Their places, which are looked up only where there are several.
    places: HashMap<Box<[u8]>, usize>,
    any: Option<Box<Node>>,
    /// Children whose segment has a `*` in it. They are tried one by one.
    globs: Vec<(Glob, Node)>,
    glob_places: HashMap<Glob, usize>,
    /// Patterns that end here.
    exact: Vec<(Option<Method>, Mark)>,
    /// Patterns that have `**` here.
    open: Vec<(Option<Method>, Mark)>,
}

impl Node {
    /// Returns whether folding changed the pattern.
    pub fn insert(&mut self, pattern: &Pattern, mark: Mark, folded: bool) -> bool {
        let mut changed = false;
        let mut spell = |text: &[u8]| {
            let mut plain = Bytes::default();
            fold(text, &mut plain);
            changed |= *plain != *text;
            if folded { plain.to_vec() } else { text.to_vec() }
        };
        let node = pattern.segments.iter().fold(self, |node, segment| match segment {
            Segment::Any(_) => node.any.get_or_insert_default(),
            Segment::Glob(glob) => {
                let glob = Glob(glob.0.iter().map(|piece| spell(piece)).collect());
                let place = *node.glob_places.entry(glob.clone()).or_insert(node.globs.len());
                if place == node.globs.len() {
                    node.globs.push((glob, Node::default()));
                }
                &mut node.globs[place].1
            }
            Segment::Literal(text) => {
                let text = &*spell(text);
                let place = *node.places.entry(text.into()).or_insert(node.literals.len());
                if place == node.literals.len() {
                    node.literals.push((text.into(), Node::default()));
                }
                &mut node.literals[place].1
            }
        });
        if pattern.open { &mut node.open } else { &mut node.exact }.push((pattern.method, mark));
        changed
    }

    /// Whether no pattern looks at the path.
    pub fn is_blind(&self) -> bool {
        self.literals.is_empty()
            && self.any.is_none()
            && self.globs.is_empty()
            && self.exact.is_empty()
    }

    #[inline(always)]
    fn literal(&self, segment: &[u8]) -> Option<&Node> {
        match self.literals.len() {
            ..=4 => self.literals.iter().find(|(text, _)| {
                text.len() == segment.len() && text.iter().zip(segment).all(|(a, b)| a == b)
            }),
            _ => self.places.get(segment).map(|&place| &self.literals[place]),
        }
        .map(|(_, node)| node)
    }

    #[inline]
    pub fn walk(&self, method: Method, mut rest: &[u8], marks: &mut Marks) {
        let take = |patterns: &[(Option<Method>, Mark)], marks: &mut Marks| {
            for &(wanted, mark) in patterns {
                if wanted.is_none_or(|wanted| wanted == method) {
                    marks.push(mark);
                }
            }
        };
        let mut node = self;
        loop {
            take(&node.open, marks);
            while let [b'/', after @ ..] = rest {
                rest = after;
            }
            if rest.is_empty() {
                return take(&node.exact, marks);
            }
            let segment;
            (segment, rest) =
                rest.split_at(rest.iter().position(|&b| b == b'/').unwrap_or(rest.len()));
            for (glob, next) in &node.globs {
                if glob.matches(segment) {
                    next.walk(method, rest, marks);
                }
            }
            node = match (node.literal(segment), node.any.as_deref()) {
                (Some(literal), Some(any)) => {
                    any.walk(method, rest, marks);
                    literal
                }
                (Some(next), None) | (None, Some(next)) => next,
                (None, None) => return,
            };
        }
    }
}
