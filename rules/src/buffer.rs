//! Bytes on the stack, or on the heap once they outgrow it.
//!
//! `SmallVec` appends through two calls to `memmove`, even for five bytes, and keys are built from such pieces.

use std::ops::{Deref, DerefMut};

const INLINE: usize = 128;

#[derive(Clone)]
pub(crate) struct Bytes {
    len: usize,
    inline: [u8; INLINE],
    /// Holds everything while `len` is above `INLINE`.
    heap: Vec<u8>,
}

impl Default for Bytes {
    #[inline]
    fn default() -> Self {
        Self { len: 0, inline: [0; INLINE], heap: Vec::new() }
    }
}

impl Bytes {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn append(&mut self, bytes: &[u8]) {
        match self.inline.get_mut(self.len..).and_then(|free| free.get_mut(..bytes.len())) {
            Some(room) => room.copy_from_slice(bytes),
            None => self.spill(bytes),
        }
        self.len += bytes.len();
    }

    #[cold]
    fn spill(&mut self, bytes: &[u8]) {
        if self.len <= INLINE {
            self.inline[..self.len].clone_into(&mut self.heap);
        }
        self.heap.extend_from_slice(bytes);
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        if self.len > INLINE {
            self.heap.truncate(len);
            if len <= INLINE {
                self.inline[..len].copy_from_slice(&self.heap);
            }
        }
        self.len = self.len.min(len);
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.inline.get(..self.len).unwrap_or(&self.heap)
    }
}

impl DerefMut for Bytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.inline.get_mut(..self.len).unwrap_or(&mut self.heap)
    }
}
