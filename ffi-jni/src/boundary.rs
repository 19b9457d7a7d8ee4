//! Pointers, exceptions and panics at the edge of the JVM.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jni::strings::JNIString;
use jni::sys;

/// The class on which a static method was called.
pub type Class = sys::jclass;

/// A Java `byte[]`, or null.
pub type Bytes = sys::jbyteArray;

/// Why a call throws.
pub enum Failure {
    /// An `IllegalArgumentException`.
    Argument(String),
    /// An `IllegalStateException`.
    Panic(Box<dyn Any + Send>),
    /// The JVM has thrown already.
    Thrown,
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Argument(error.to_string())
    }
}

/// The calling thread's `JNIEnv`. The raw pointer spares hot calls the `jni` crate's bookkeeping.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Jvm(*mut sys::JNIEnv);

impl Jvm {
    /// # Safety
    /// `env` must belong to this thread, which must stay attached while the result is in use.
    pub unsafe fn from_raw(env: *mut sys::JNIEnv) -> Self {
        Self(env)
    }

    pub fn raw(self) -> *mut sys::JNIEnv {
        self.0
    }

    pub fn functions(&self) -> &sys::JNINativeInterface__1_4 {
        // SAFETY: the environment is valid, and every supported JVM has JNI 1.4.
        unsafe { &(**self.0).v1_4 }
    }

    /// Runs a native method, and turns its failure or panic into an exception.
    #[inline]
    pub fn fence<T: Default>(self, method: impl FnOnce() -> Result<T, Failure>) -> T {
        match catch_unwind(AssertUnwindSafe(method)) {
            Ok(Ok(value)) => return value,
            Ok(Err(failure)) => self.throw(failure),
            Err(payload) => self.throw(Failure::Panic(payload)),
        }
        T::default()
    }

    /// A fence for a method that has no failure of its own.
    #[inline]
    pub fn run<T: Default>(self, method: impl FnOnce() -> T) -> T {
        self.fence(|| Ok(method()))
    }

    pub fn bytes(self, bytes: &[u8]) -> Result<Bytes, Failure> {
        let length = sys::jsize::try_from(bytes.len())?;
        // SAFETY: the array is checked for null, and is as long as the region that is copied.
        unsafe {
            let array = (self.functions().NewByteArray)(self.0, length);
            if array.is_null() {
                return Err(Failure::Thrown);
            }
            (self.functions().SetByteArrayRegion)(self.0, array, 0, length, bytes.as_ptr().cast());
            Ok(array)
        }
    }

    /// The jar's `jni-config.json` names these classes, for native images.
    #[cold]
    fn throw(self, failure: Failure) {
        let (class, message) = match failure {
            Failure::Thrown => return,
            Failure::Argument(message) => (c"java/lang/IllegalArgumentException", message),
            Failure::Panic(payload) => {
                let text = payload.downcast_ref::<String>().map(String::as_str);
                let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
                (c"java/lang/IllegalStateException", format!("A bug in Floodweir: {text}"))
            }
        };
        let (jni, message) = (self.functions(), JNIString::from(message));
        // SAFETY: both texts are C strings in modified UTF-8. A class that is not found has thrown already.
        unsafe {
            let class = (jni.FindClass)(self.0, class.as_ptr());
            if !class.is_null() {
                (jni.ThrowNew)(self.0, class, message.as_ptr());
            }
        }
    }
}

/// Gives Java an object to hold.
pub fn export<T: Send>(object: T) -> u64 {
    Box::into_raw(Box::new(object)) as u64
}

/// Lets Java use an object as a [`Handle`] until the callback that is given the address returns.
pub fn lend<T: Sync>(object: &T) -> u64 {
    std::ptr::from_ref(object) as u64
}

/// An exported or lent object that stays alive for this call, and that other threads may be using.
#[repr(transparent)]
pub struct Handle<T>(u64, PhantomData<T>);

impl<T: Sync> Handle<T> {
    /// For an argument that may be 0.
    pub fn get(&self) -> Option<&T> {
        // SAFETY: the address came from `export`, and `Handle.java` frees it only between calls; or
        // from `lend`, and the callback has not returned.
        unsafe { (self.0 as *const T).as_ref() }
    }

    /// For use after this call.
    ///
    /// # Safety
    /// The handle must not be 0, and Java must not free the object while the result is in use.
    pub unsafe fn keep(&self) -> &'static T {
        // SAFETY: as the caller promises.
        unsafe { &*(self.0 as *const T) }
    }
}

impl<T: Sync> Deref for Handle<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.get().expect("a null handle")
    }
}

/// An exported object that no other thread uses during this call.
#[repr(transparent)]
pub struct Owned<T>(u64, PhantomData<T>);

impl<T> Owned<T> {
    pub fn address(&self) -> u64 {
        self.0
    }

    pub fn get_mut(&mut self) -> &mut T {
        // SAFETY: the address came from `export`, and Java holds the object's lock.
        unsafe { &mut *(self.0 as *mut T) }
    }

    /// For a call after which Java forgets the address.
    pub fn take(self) -> T {
        // SAFETY: the address came from `export`, and Java gives it up once.
        *unsafe { Box::from_raw(self.0 as *mut T) }
    }
}

/// Reads a number for which Java passes -1 when it is not set.
pub fn optional(number: u64) -> Option<u64> {
    (number != u64::MAX).then_some(number)
}
