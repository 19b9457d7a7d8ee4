//! The memory through which `Frame.java` passes arguments and takes numbers back.

use std::alloc::{self, Layout};

use jni::sys;

use crate::boundary::{Bytes, Class, Failure, Jvm};
use crate::reply;

const WORD: usize = size_of::<u64>();

/// The address of a buffer that this call alone holds. Its first word is its capacity.
#[repr(transparent)]
pub struct Frame(u64);

impl Frame {
    #[inline]
    fn payload(&self) -> *mut [u8] {
        let start = self.0 as *mut u8;
        // SAFETY: Java passes only live buffers, and writes the capacity when it makes them.
        unsafe {
            let capacity = u64::from_le_bytes(start.cast::<[u8; WORD]>().read()) as usize;
            std::ptr::slice_from_raw_parts_mut(start.add(WORD), capacity - WORD)
        }
    }

    #[inline]
    pub fn read(&self) -> Reader<'_> {
        // SAFETY: the buffer is initialized, and changing it needs `&mut`.
        Reader(unsafe { &*self.payload() })
    }

    /// Room for this many numbers, and the arguments that Java put after it.
    #[inline]
    pub fn split(&mut self, words: usize) -> (Writer<'_>, Reader<'_>) {
        // SAFETY: this call alone holds the buffer, and `&mut` rules out another reader.
        let (room, arguments) = unsafe { &mut *self.payload() }.split_at_mut(words * WORD);
        (Writer(room), Reader(arguments))
    }

    /// Leaves numbers from that index on, in place of the arguments.
    #[inline]
    pub fn write<const N: usize>(&mut self, index: usize, words: [u64; N]) {
        self.split(index + N).0.write(index, words);
    }
}

/// Leaves numbers for `Frame.word`.
pub struct Writer<'a>(&'a mut [u8]);

impl Writer<'_> {
    #[inline]
    pub fn write<const N: usize>(&mut self, index: usize, words: [u64; N]) {
        for (bytes, word) in self.0[index * WORD..][..N * WORD].chunks_exact_mut(WORD).zip(words) {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
    }
}

/// Reads arguments in the order in which Java put them. It panics if the two disagree.
#[derive(Clone, Copy, Default)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn array<const N: usize>(&mut self) -> [u8; N] {
        let (head, rest) = self.0.split_first_chunk().expect("a short frame");
        self.0 = rest;
        *head
    }

    #[inline]
    pub fn number(&mut self) -> u64 {
        u64::from_le_bytes(self.array())
    }

    #[inline]
    pub fn numbers<const N: usize>(&mut self) -> [u64; N] {
        std::array::from_fn(|_| self.number())
    }

    #[inline]
    pub fn flag(&mut self) -> bool {
        self.number() != 0
    }

    #[inline]
    pub fn bytes(&mut self) -> &'a [u8] {
        let length = u32::from_le_bytes(self.array());
        let (bytes, rest) = self.0.split_at(length as usize);
        self.0 = rest;
        bytes
    }

    #[inline]
    pub fn text(&mut self) -> &'a str {
        str::from_utf8(self.bytes()).expect("Java writes strings as UTF-8")
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_version(jvm: Jvm, _: Class) -> Bytes {
    jvm.fence(|| reply::send(jvm, &env!("CARGO_PKG_VERSION")))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_bufferAddress(
    jvm: Jvm,
    _: Class,
    buffer: sys::jobject,
) -> u64 {
    // SAFETY: Java passes a direct buffer.
    unsafe { (jvm.functions().GetDirectBufferAddress)(jvm.raw(), buffer) as u64 }
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_bufferNew(
    jvm: Jvm,
    _: Class,
    capacity: u32,
) -> sys::jobject {
    jvm.fence(|| {
        let layout = Layout::array::<u8>(capacity as usize)?;
        // SAFETY: Java asks for more than a frame's usual capacity, so the size is not zero.
        let start = unsafe { alloc::alloc_zeroed(layout) };
        if start.is_null() {
            return Err(Failure::Argument(format!("no memory for {capacity} bytes of text")));
        }
        // SAFETY: the memory is that large, and lives until `bufferFree`.
        Ok(unsafe {
            (jvm.functions().NewDirectByteBuffer)(jvm.raw(), start.cast(), capacity.into())
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_bufferFree(
    jvm: Jvm,
    _: Class,
    address: u64,
    capacity: u32,
) {
    jvm.fence(|| {
        let layout = Layout::array::<u8>(capacity as usize)?;
        // SAFETY: `bufferNew` made it with this layout, and Java has dropped its view.
        unsafe { alloc::dealloc(address as *mut u8, layout) };
        Ok(())
    })
}
