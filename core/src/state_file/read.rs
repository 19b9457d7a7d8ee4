use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, Bytes};

use super::{Damaged, MAGIC, VERSION, get_text, spread};
use crate::expiring::{Expiring, ExpiringMap};
use crate::secret::Secret;
use crate::{Clock, Error, table};

/// A digest, two times and a count.
const TIMES_ENTRY: usize = 28;

/// One part of a state file that has been read and checked.
#[derive(Clone)]
pub struct Saved {
    contents: Arc<Contents>,
    part: String,
}

struct Contents {
    path: PathBuf,
    kind: String,
    secret: Secret,
    shift: i64,
    parts: HashMap<String, Vec<Bytes>>,
}

fn damaged(path: &Path, cause: &str) -> Error {
    Error::DamagedState(format!("the state file {} is damaged: {cause}", path.display()))
}

impl Saved {
    pub(super) fn parse(
        path: &Path,
        file: Bytes,
        kind: &str,
        clock: &Clock,
    ) -> Result<Self, Error> {
        let other =
            |what: String| Error::StateFile(format!("the state file {} {what}", path.display()));
        let (checked, checksum) = (file.split_last_chunk().filter(|_| file.starts_with(MAGIC)))
            .ok_or_else(|| damaged(path, "it does not begin as a state file does"))?;
        if crc32fast::hash(checked) != u32::from_le_bytes(*checksum) {
            return Err(damaged(path, "its checksum is wrong"));
        }
        let mut body = checked.get(MAGIC.len()..).unwrap_or_default();
        if let Ok(version) = body.try_get_u32_le()
            && version != VERSION
        {
            return Err(other(format!(
                "has format {version}, and this release reads {VERSION}; upgrade, or move it away"
            )));
        }
        let contents = Contents::parse(path, &file, body, clock)
            .map_err(|Damaged| damaged(path, "it is malformed"))?;
        if contents.kind != kind {
            return Err(other(format!(
                "was saved by {}, and not by {kind}; use another file",
                contents.kind
            )));
        }
        Ok(Self { contents: Arc::new(contents), part: String::new() })
    }

    /// The secret of the digests in it.
    pub fn secret(&self) -> Secret {
        self.contents.secret
    }

    /// The part whose name is this one's, followed by `name`.
    #[must_use]
    pub fn part(&self, name: &str) -> Self {
        Self { contents: self.contents.clone(), part: [&self.part, name].concat() }
    }

    /// The part's blocks, in the order of writing.
    pub fn blocks(&self) -> impl Iterator<Item = &[u8]> {
        self.contents.parts.get(&self.part).into_iter().flatten().map(|block| &**block)
    }

    /// What to add to a saved time, to get the same instant on this process's clock.
    pub(crate) fn shift(&self) -> i64 {
        self.contents.shift
    }

    pub(crate) fn malformed(&self) -> Error {
        damaged(&self.contents.path, &format!("its part {:?} is malformed", self.part))
    }

    /// Fills a map whose values are times, and returns the latest of them.
    pub(crate) fn load_times(&self, map: &ExpiringMap, clock: &Clock) -> Result<u64, Error> {
        let (now, mut latest) = (clock.now_ns(), 0);
        for block in self.blocks() {
            let (entries, []) = block.as_chunks::<TIMES_ENTRY>() else {
                return Err(self.malformed());
            };
            for mut entry in spread(entries).map(<[u8; TIMES_ENTRY]>::as_slice) {
                let digest = table::digest_of(entry.get_u64_le());
                let [expires, value] =
                    [(); 2].map(|()| entry.get_u64_le().saturating_add_signed(self.shift()));
                map.update(digest, now, |_| {
                    Some(Expiring { expires, value, count: entry.get_u32_le() })
                });
                latest = value.max(latest);
            }
        }
        Ok(latest)
    }
}

impl Contents {
    fn parse(path: &Path, file: &Bytes, mut body: &[u8], clock: &Clock) -> Result<Self, Damaged> {
        let kind = get_text(&mut body)?.into();
        let secret = Secret([body.try_get_u64_le()?, body.try_get_u64_le()?]);
        let (then, wall_then, now) =
            (body.try_get_u64_le()?, body.try_get_u64_le()?, clock.now_ns());
        // If the wall clock has gone back since, no time has passed.
        let downtime = clock.wall_ns(now).saturating_sub(wall_then);
        let shift = now.wrapping_sub(downtime).wrapping_sub(then) as i64;
        let mut parts = HashMap::<_, Vec<_>>::new();
        while !body.is_empty() {
            let (part, length) = (get_text(&mut body)?, body.try_get_u64_le()?);
            let block = usize::try_from(length)
                .ok()
                .and_then(|length| body.split_off(..length))
                .ok_or(Damaged)?;
            parts.entry(part.into()).or_default().push(file.slice_ref(block));
        }
        Ok(Self { path: path.into(), kind, secret, shift, parts })
    }
}
