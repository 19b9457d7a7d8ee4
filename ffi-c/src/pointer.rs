//! Turns the caller's pointers into Rust values, or into an error that names the argument.
//!
//! Each unsafe function here asks the same as the header does: a pointer that is not NULL is valid
//! for its type and length until the entry returns.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

use crate::floodweir_result::{self, FLOODWEIR_INVALID_ARGUMENT, FLOODWEIR_NULL_ARGUMENT};
use crate::result::{Fallible, fail};

/// No struct of any version is larger, so a larger size is uninitialized memory.
const MAX_STRUCT_SIZE: usize = 4096;

#[cold]
#[inline(never)]
fn null(name: &str) -> floodweir_result {
    fail(FLOODWEIR_NULL_ARGUMENT, format_args!("`{name}` is NULL"))
}

#[cold]
#[inline(never)]
pub(crate) fn invalid(name: &str, problem: &str) -> floodweir_result {
    fail(FLOODWEIR_INVALID_ARGUMENT, format_args!("`{name}` {problem}"))
}

#[inline(always)]
pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Fallible<T> {
    argument.ok_or_else(|| null(name))
}

/// Refuses what was negative before C converted it, where it would otherwise become endless debt.
pub(crate) fn not_negative(number: u64, name: &str) -> Fallible<u64> {
    match i64::try_from(number) {
        Ok(_) => Ok(number),
        Err(_) => Err(invalid(name, "is negative, or above INT64_MAX")),
    }
}

#[inline(always)]
fn array_start<T>(start: *const T, len: usize, name: &str) -> Fallible<*const T> {
    if len > isize::MAX as usize / size_of::<T>() {
        Err(invalid(name, "has a negative or impossible length"))
    } else if !start.is_null() {
        Ok(start)
    } else if len == 0 {
        Ok(ptr::dangling())
    } else {
        Err(null(name))
    }
}

#[inline(always)]
pub(crate) unsafe fn array<'a, T>(start: *const T, len: usize, name: &str) -> Fallible<&'a [T]> {
    // SAFETY: not NULL, and the caller vouches for `len` items.
    Ok(unsafe { slice::from_raw_parts(array_start(start, len, name)?, len) })
}

pub(crate) unsafe fn output_array<'a, T>(
    start: *mut T,
    len: usize,
    name: &str,
) -> Fallible<&'a mut [MaybeUninit<T>]> {
    let start = array_start(start, len, name)?.cast_mut().cast();
    // SAFETY: not NULL, and the caller vouches for room for `len` items.
    Ok(unsafe { slice::from_raw_parts_mut(start, len) })
}

#[inline(always)]
pub(crate) unsafe fn bytes<'a>(start: *const c_void, len: usize, name: &str) -> Fallible<&'a [u8]> {
    // SAFETY: the same contract.
    unsafe { array(start.cast(), len, name) }
}

pub(crate) unsafe fn terminated<'a>(string: *const c_char, name: &str) -> Fallible<&'a [u8]> {
    if string.is_null() {
        return Err(null(name));
    }
    // SAFETY: not NULL, and the caller vouches for its terminator.
    Ok(unsafe { CStr::from_ptr(string) }.to_bytes())
}

pub(crate) unsafe fn text<'a>(string: *const c_char, name: &str) -> Fallible<&'a str> {
    // SAFETY: the same contract.
    utf8(unsafe { terminated(string, name) }?, name)
}

pub(crate) unsafe fn file_path<'a>(path: *const c_char) -> Fallible<&'a Path> {
    // SAFETY: the same contract.
    Ok(OsStr::from_bytes(unsafe { terminated(path, "path") }?).as_ref())
}

pub(crate) fn utf8<'a>(bytes: &'a [u8], name: &str) -> Fallible<&'a str> {
    str::from_utf8(bytes).map_err(|_| invalid(name, "is not UTF-8"))
}

/// A struct that later versions may lengthen. The caller says how long its version is.
///
/// # Safety
/// The type is `repr(C)` with no padding, and any bytes are a value of it.
pub(crate) unsafe trait Growable: Default {
    /// The size of its first version.
    const MIN_SIZE: usize = size_of::<Self>();
}

fn known_size<T: Growable>(size: usize, name: &str) -> Fallible<usize> {
    if !(T::MIN_SIZE..=MAX_STRUCT_SIZE).contains(&size) {
        let problem = "has a wrong size: pass its sizeof, to its init function if it has one";
        return Err(invalid(name, problem));
    }
    Ok(size.min(size_of::<T>()))
}

/// Writes the fields that both sides know, and zeroes those that only the caller does.
pub(crate) unsafe fn write_growable<T: Growable>(
    value: T,
    to: *mut T,
    size: usize,
    name: &str,
) -> Fallible {
    let known = known_size::<T>(size, name)?;
    // SAFETY: the caller vouches for `size` bytes, and `value` has at least `known`.
    unsafe {
        let to = output_array(to.cast::<u8>(), size, name)?;
        to.fill(MaybeUninit::new(0));
        ptr::copy_nonoverlapping((&raw const value).cast(), to.as_mut_ptr(), known);
    }
    Ok(())
}

/// Reads a struct whose first field is its size. NULL, and fields that it lacks, give defaults.
#[inline]
pub(crate) unsafe fn read_growable<T: Growable>(from: *const T, name: &str) -> Fallible<T> {
    let mut value = T::default();
    if from.is_null() {
        return Ok(value);
    }
    // SAFETY: every version starts with its size.
    let size = unsafe { from.cast::<usize>().read() };
    if size == size_of::<T>() {
        // SAFETY: it is this very version.
        return Ok(unsafe { from.read() });
    }
    let known = known_size::<T>(size, name)?;
    // SAFETY: the caller vouches for `size` bytes.
    let (ours, newer) = unsafe { bytes(from.cast(), size, name) }?.split_at(known);
    if newer.iter().any(|&byte| byte != 0) {
        let problem = "sets a field that this version of the library lacks: upgrade the library";
        return Err(invalid(name, problem));
    }
    // SAFETY: `known` is at most the size of `T`, of which any bytes are a value.
    unsafe { ptr::copy_nonoverlapping(ours.as_ptr(), (&raw mut value).cast(), known) };
    Ok(value)
}
