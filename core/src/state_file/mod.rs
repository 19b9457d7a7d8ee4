//! The state file: its lock, and reading and replacing it whole. docs/quotas.md has the format.

mod read;
mod write;

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use fs4::{FileExt, TryLockError};

pub use self::read::Saved;
pub use self::write::StateWriter;
use crate::secret::Secret;
use crate::{Clock, Error};

/// The right to replace a state file, which one owner on a machine has at a time.
pub struct StateFile {
    path: PathBuf,
    /// The file itself is replaced, so the lock is on another beside it.
    _lock: File,
}

impl StateFile {
    /// Takes the file's lock, and checks that its folder can be written.
    pub fn lock(path: &Path) -> Result<Self, Error> {
        let failed = |error| cannot("write", path, &error);
        let path = resolve(path).map_err(failed)?;
        if path.is_dir() {
            return Err(failed(io::Error::other("it is a folder; add a file's name")));
        }
        let lock = private().create(true).open(beside(&path, "lock")).map_err(failed)?;
        FileExt::try_lock(&lock).map_err(|error| match error {
            TryLockError::WouldBlock => Error::StateFile(format!(
                "the state file {} is in use; give each process and each set of rules a file of its own",
                path.display()
            )),
            TryLockError::Error(error) => failed(error),
        })?;
        let file = Self { path, _lock: lock };
        file.create_draft().and_then(|(draft, _)| fs::remove_file(draft)).map_err(failed)?;
        Ok(file)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What a file of this kind holds, if there is one.
    pub fn read(path: &Path, kind: &str, clock: &Clock) -> Result<Option<Saved>, Error> {
        match fs::read(path) {
            Ok(bytes) => Saved::parse(path, bytes.into(), kind, clock).map(Some),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(cannot("read", path, &error)),
        }
    }

    /// Renames a damaged file, and returns its new path.
    pub fn set_aside(&self) -> Result<PathBuf, Error> {
        let paths = (1..).map(|number| beside(&self.path, &format!("damaged-{number}")));
        let aside = paths.into_iter().find(|path| !path.exists()).unwrap_or_default();
        fs::rename(&self.path, &aside)
            .map(|()| aside)
            .map_err(|error| cannot("set aside", &self.path, &error))
    }

    /// Replaces the file with the blocks that `fill` writes. After an error or a crash, it is as it was.
    pub fn write(
        &self,
        kind: &str,
        secret: Secret,
        clock: &Clock,
        fill: impl FnOnce(&mut StateWriter) -> io::Result<()>,
    ) -> Result<(), Error> {
        let failed = |error| cannot("write", &self.path, &error);
        let (draft, file) = self.create_draft().map_err(failed)?;
        let write = || {
            let mut out = StateWriter::new(file, kind, secret, clock)?;
            fill(&mut out)?;
            out.finish()?.sync_all()?;
            fs::rename(&draft, &self.path)?;
            #[cfg(unix)]
            self.path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())?;
            Ok(())
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft))).map_err(failed)
    }

    /// It always has the same name, so that crashes leave at most one.
    fn create_draft(&self) -> io::Result<(PathBuf, File)> {
        let draft = beside(&self.path, "new");
        let _ = fs::remove_file(&draft);
        private().create_new(true).open(&draft).map(|file| (draft, file))
    }
}

/// Follows links, also to a file that is not there yet. Replacing a link would leave what it points to behind.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    match (fs::canonicalize(path), fs::read_link(path)) {
        (Err(error), Ok(target)) if error.kind() == io::ErrorKind::NotFound => {
            resolve(&path.with_file_name(target))
        }
        (resolved, _) => resolved.or_else(|_| std::path::absolute(path)),
    }
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{suffix}"));
    name.into()
}

fn private() -> OpenOptions {
    let mut options = File::options();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

fn cannot(verb: &str, path: &Path, error: &io::Error) -> Error {
    Error::StateFile(format!("cannot {verb} the state file {}: {error}", path.display()))
}

const MAGIC: &[u8; 16] = b"floodweir state\n";
const VERSION: u32 = 1;

/// Bytes that no writer would have written.
pub(crate) struct Damaged;

impl From<bytes::TryGetError> for Damaged {
    fn from(_: bytes::TryGetError) -> Self {
        Self
    }
}

pub(crate) fn put_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.put_u16_le(text.len() as u16);
    bytes.put_slice(text.as_bytes());
}

pub(crate) fn get_text<'a>(bytes: &mut &'a [u8]) -> Result<&'a str, Damaged> {
    let length = usize::from(bytes.try_get_u16_le()?);
    bytes.split_off(..length).and_then(|text| str::from_utf8(text).ok()).ok_or(Damaged)
}

/// A shard's keys are saved in the order of its lines. Added in that order, they would crowd one end of a table that
/// has yet to grow.
pub(crate) fn spread<T>(keys: &[T]) -> impl Iterator<Item = &T> {
    let passes = keys.len().isqrt().max(1);
    (0..passes).flat_map(move |first| keys.iter().skip(first).step_by(passes))
}
