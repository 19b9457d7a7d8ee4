use std::fs::File;
use std::io::{self, BufWriter, Write};

use bytes::BufMut;

use super::{MAGIC, VERSION, put_text};
use crate::Clock;
use crate::expiring::ExpiringMap;
use crate::secret::Secret;

/// A state file that is being written.
pub struct StateWriter {
    file: BufWriter<File>,
    checksum: crc32fast::Hasher,
}

impl StateWriter {
    pub(super) fn new(file: File, kind: &str, secret: Secret, clock: &Clock) -> io::Result<Self> {
        let (mut header, now) = (MAGIC.to_vec(), clock.now_ns());
        header.put_u32_le(VERSION);
        put_text(&mut header, kind);
        secret
            .0
            .into_iter()
            .chain([now, clock.wall_ns(now)])
            .for_each(|word| header.put_u64_le(word));
        let mut out = Self { file: BufWriter::new(file), checksum: crc32fast::Hasher::new() };
        out.write(&header).map(|()| out)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.file.write_all(bytes)
    }

    /// Adds a block, made of these pieces, to the part with this name.
    pub fn write_block(&mut self, part: &str, pieces: &[&[u8]]) -> io::Result<()> {
        let mut head = Vec::new();
        put_text(&mut head, part);
        head.put_u64_le(pieces.iter().map(|piece| piece.len() as u64).sum());
        self.write(&head)?;
        pieces.iter().try_for_each(|piece| self.write(piece))
    }

    /// Writes a map whose values are times.
    pub(crate) fn write_times(&mut self, part: &str, map: &ExpiringMap) -> io::Result<()> {
        map.each_batch(|batch| {
            let mut block = Vec::new();
            for (digest, entry) in batch {
                [*digest, entry.expires, entry.value]
                    .into_iter()
                    .for_each(|word| block.put_u64_le(word));
                block.put_u32_le(entry.count);
            }
            if block.is_empty() { Ok(()) } else { self.write_block(part, &[&block]) }
        })
    }

    pub(super) fn finish(mut self) -> io::Result<File> {
        self.file.write_all(&self.checksum.finalize().to_le_bytes())?;
        Ok(self.file.into_inner()?)
    }
}
