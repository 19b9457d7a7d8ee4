//! The ways in which routers may read one path.
//!
//! Routers agree on a plain path. They differ on `..`, escaped slashes, backslashes, `#` and letter case, and we do not
//! know which router comes after us, so each reading is matched.

use percent_encoding::percent_decode;
use smallvec::SmallVec;

use crate::buffer::Bytes;

/// Stands for an escaped slash that stays inside its segment. UTF-8 has no such byte.
pub(super) const INNER_SLASH: u8 = 0xff;

const CASED: u8 = 1;
const ODD: u8 = 2;
const DOT: u8 = 4;
const QUERY: u8 = 8;

/// Written without branches, so that a loop takes many bytes at a time.
#[inline(always)]
const fn class(b: u8) -> u8 {
    let odd = (b == b'%') | (b == b';') | (b == b'\\') | (b == b'#');
    ((b.is_ascii_uppercase() | !b.is_ascii()) as u8 * CASED)
        | (odd as u8 * ODD)
        | ((b == b'.') as u8 * DOT)
        | ((b == b'?') as u8 * QUERY)
}

#[inline(always)]
fn classes(text: &[u8]) -> u8 {
    const TABLE: [u8; 256] = {
        let (mut table, mut b) = ([0; 256], 0);
        while b < 256 {
            table[b] = class(b as u8);
            b += 1;
        }
        table
    };
    // A last block that overlaps the others saves a tail of single bytes.
    let block = |block: &[u8]| block.iter().fold(0, |all, &b| all | class(b));
    match text.last_chunk::<16>() {
        Some(last) => text.chunks_exact(16).fold(block(last), |all, chunk| all | block(chunk)),
        None => text.iter().fold(0, |all, &b| all | TABLE[usize::from(b)]),
    }
}

/// The path of a request's target.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    path: &'a [u8],

    classes: u8,
}

/// One reading: decoded segments between slashes, of which empty ones do not count.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    pub text: &'a [u8],
    /// Whether it is case-folded, for a router that ignores case.
    pub folded: bool,
}

impl<'a> Reading<'a> {
    pub const ROOT: Self = Self { text: &[], folded: false };

    pub fn segments(self) -> impl Iterator<Item = &'a [u8]> {
        self.text.split(|&b| b == b'/').filter(|segment| !segment.is_empty())
    }

    /// A segment as an application would see it.
    pub fn segment(self, position: usize) -> Bytes {
        let mut segment = Bytes::default();
        segment.append(self.segments().nth(position).unwrap_or_default());
        segment.iter_mut().filter(|b| **b == INNER_SLASH).for_each(|b| *b = b'/');
        segment
    }
}

/// What a router does about `.` and `..`.
#[derive(Clone, Copy)]
struct Dots {
    when_escaped: bool,
    /// Whether `..` after a doubled slash removes just that slash.
    count_empty: bool,
}

impl<'a> Target<'a> {
    #[inline(always)]
    pub fn new(target: &'a [u8]) -> Self {
        let target = if target.starts_with(b"/") { target } else { split_authority(target).1 };
        // For a short target, that is faster than to search for its query first.
        if target.len() <= 64
            && let classes = classes(target)
            && classes & QUERY == 0
        {
            return Self { path: target, classes };
        }
        let path = &target[..memchr::memchr(b'?', target).unwrap_or(target.len())];
        Self { path, classes: classes(path) }
    }

    /// Visits each distinct reading. `cased` says that some pattern has a capital in it.
    #[inline]
    pub fn readings(&self, cased: bool, visit: &mut impl FnMut(Reading)) {
        let dotted = || self.classes & DOT != 0 && self.path.split(|&b| b == b'/').any(is_dots);
        if self.classes & ODD != 0 || dotted() {
            self.odd_readings(cased, visit);
        } else {
            cases(self.path, self.classes, cased, visit);
        }
    }

    fn odd_readings(&self, cased: bool, visit: &mut impl FnMut(Reading)) {
        let (mut slashes, mut dots) = (self.path.contains(&b'\\'), self.classes & DOT != 0);
        for at in memchr::memchr_iter(b'%', self.path) {
            match self.path[at + 1..] {
                [b'2', b'f' | b'F', ..] | [b'5', b'c' | b'C', ..] => slashes = true,
                [b'2', b'e' | b'E', ..] => dots = true,
                _ => {}
            }
        }
        let resolving = [(true, false), (true, true), (false, false), (false, true)]
            .map(|(when_escaped, count_empty)| Some(Dots { when_escaped, count_empty }));
        let fragment = self.path.iter().position(|&b| b == b'#');
        let mut seen = SmallVec::<[Bytes; 2]>::new();
        for path in [Some(self.path), fragment.map(|end| &self.path[..end])].into_iter().flatten() {
            for &splits in &[false, true][..1 + usize::from(slashes)] {
                for dots in std::iter::once(None).chain(resolving.into_iter().filter(|_| dots)) {
                    let text = read(path, splits, dots);
                    if seen.iter().all(|other| **other != *text) {
                        cases(&text, classes(&text), cased, visit);
                        seen.push(text);
                    }
                }
            }
        }
    }
}

#[inline]
fn cases(text: &[u8], classes: u8, cased: bool, visit: &mut impl FnMut(Reading)) {
    visit(Reading { text, folded: false });
    if cased || classes & CASED != 0 {
        let mut folded = Bytes::default();
        fold(text, &mut folded);
        if cased || *folded != *text {
            visit(Reading { text: &folded, folded: true });
        }
    }
}

fn is_dots(segment: &[u8]) -> bool {
    matches!(segment, b"." | b"..")
}

/// The authority of `http://host/path?query`, and its path and query.
pub(super) fn split_authority(target: &[u8]) -> (Option<&[u8]>, &[u8]) {
    let scheme = target.iter().take_while(|b| b.is_ascii_alphabetic()).count();
    match target[scheme..].strip_prefix(b"://") {
        Some(rest) => {
            let (authority, rest) =
                rest.split_at(rest.iter().take_while(|b| !b"/?#\\".contains(b)).count());
            (Some(authority), rest)
        }
        None => (None, target),
    }
}

/// Decodes a path as one router would. With `splits`, escaped slashes and backslashes separate segments.
fn read(path: &[u8], splits: bool, dots: Option<Dots>) -> Bytes {
    let (mut text, mut decoded) = (Bytes::default(), Bytes::default());
    for raw in path.split(|&b| b == b'/' || splits && b == b'\\') {
        let raw = raw.split(|&b| b == b';').next().unwrap_or_default();
        let escaped = raw.contains(&b'%');
        if escaped {
            decoded.truncate(0);
            percent_decode(raw).for_each(|b| {
                decoded.append(&[if b == b'/' && !splits { INNER_SLASH } else { b }])
            });
        }
        let resolves = dots.is_some_and(|dots| dots.when_escaped || !escaped);
        for segment in
            if escaped { &decoded } else { raw }.split(|&b| splits && matches!(b, b'/' | b'\\'))
        {
            match segment {
                b"" if !dots.is_some_and(|dots| dots.count_empty) => {}
                b"." if resolves => {}
                b".." if resolves => {
                    text.truncate(text.iter().rposition(|&b| b == b'/').unwrap_or(0))
                }
                _ => {
                    text.append(b"/");
                    text.append(segment);
                }
            }
        }
    }
    text
}

/// Appends `text` without letter case. Going through capitals joins all that Java's `equalsIgnoreCase` does.
pub(crate) fn fold(text: &[u8], out: &mut Bytes) {
    if text.is_ascii() {
        let start = out.len();
        out.append(text);
        return out[start..].make_ascii_lowercase();
    }
    for chunk in text.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_ascii() {
                out.append(&[letter.to_ascii_lowercase() as u8]);
                continue;
            }
            let capitals = letter.to_lowercase().flat_map(char::to_uppercase);
            // The dotted capital I lowers to `i` and a combining dot.
            let plain = capitals.flat_map(char::to_lowercase).filter(|&letter| letter != '\u{307}');
            plain.for_each(|letter| out.append(letter.encode_utf8(&mut [0; 4]).as_bytes()));
        }
        out.append(chunk.invalid());
    }
}

impl std::fmt::Display for Reading<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let show = |segment: &[u8]| {
            segment
                .split(|&b| b == INNER_SLASH)
                .map(String::from_utf8_lossy)
                .collect::<Vec<_>>()
                .join("%2F")
        };
        write!(f, "/{}", self.segments().map(show).collect::<Vec<_>>().join("/"))
    }
}
