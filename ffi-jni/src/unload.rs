//! Frees the objects that are still open when their class loader is collected, since no Java code is left to do it.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::panic::catch_unwind;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jni::sys;

use crate::boundary::{Owned, export};

/// How to free the object at each address.
type Open = BTreeMap<u64, unsafe fn(u64)>;

fn open() -> MutexGuard<'static, Open> {
    static OPEN: Mutex<Open> = Mutex::new(BTreeMap::new());
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// As [`export`], for an object that a Java `Handle` owns. Tickets are too many to take this lock.
pub fn export_tracked<T: Send + 'static>(object: T) -> u64 {
    let address = export(object);
    // SAFETY: the caller passes this address once, and `export` made it from a box of `T`.
    open().insert(address, |address| drop(unsafe { Box::from_raw(address as *mut T) }));
    address
}

/// Frees what [`export_tracked`] gave.
pub fn free_tracked<T>(object: Owned<T>) {
    open().remove(&object.address());
    drop(object.take());
}

#[unsafe(no_mangle)]
extern "system" fn JNI_OnUnload(_: *mut sys::JavaVM, _: *mut c_void) {
    let left = std::mem::take(&mut *open());
    for (address, free) in left {
        // SAFETY: Java has not freed it, and the classes that could use or free it are unreachable.
        let _ = catch_unwind(|| unsafe { free(address) });
    }
}
