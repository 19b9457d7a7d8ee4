//! Finds patterns that `exclude` wholly hides.

use super::pattern::{Method, Pattern, Segment};
use super::trie::{Mark, Marks, Node, Role};

/// Stands for whatever a wildcard matches. No pattern spells it, since UTF-8 has no such byte.
const ANYTHING: u8 = 0xfe;

/// One `exclude` list.
pub(crate) struct Exclusions {
    root: Node,
    depth: usize,
}

impl Exclusions {
    pub fn new(patterns: &[Pattern]) -> Self {
        let mut root = Node::default();
        for pattern in patterns {
            root.insert(
                pattern,
                Mark { rule: 0, role: Role::Exclude, index: 0, names_a_path: false },
                false,
            );
        }
        Self {
            root,
            depth: patterns.iter().map(|pattern| pattern.segments.len()).max().unwrap_or(0),
        }
    }

    /// Whether the lists together have every request that the pattern matches.
    pub fn hide(lists: &[&Self], pattern: &Pattern) -> bool {
        let mut path = Vec::new();
        for segment in &pattern.segments {
            path.push(b'/');
            match segment {
                Segment::Literal(text) => path.extend(text),
                Segment::Any(_) => path.push(ANYTHING),
                Segment::Glob(glob) => path.extend(glob.0.join(&ANYTHING)),
            }
        }
        let deepest = lists.iter().map(|list| list.depth).max().unwrap_or(0);
        (0..=if pattern.open { deepest + 1 } else { 0 }).all(|_| {
            let mut marks = Marks::new();
            let method = pattern.method.unwrap_or(Method::OTHER);
            lists.iter().for_each(|list| list.root.walk(method, &path, &mut marks));
            path.extend([b'/', ANYTHING]);
            !marks.is_empty()
        })
    }
}
