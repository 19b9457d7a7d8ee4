//! Result codes, their messages, and the fence that keeps panics out of the application.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::text::c_string;
use floodweir_result::*;

/// Whether a call worked. The numbers never change; later versions may add more.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum floodweir_result {
    /// The call worked, whatever it decided.
    FLOODWEIR_OK = 0,
    /// A pointer that is required was NULL.
    FLOODWEIR_NULL_ARGUMENT = 1,
    /// An argument or an option is out of range.
    FLOODWEIR_INVALID_ARGUMENT = 2,
    /// A limit is misspelled or out of range.
    FLOODWEIR_INVALID_LIMIT = 3,
    /// The rules could not be read, or have a mistake.
    FLOODWEIR_INVALID_RULES = 4,
    /// The rules have no rule or limiter of that name.
    FLOODWEIR_UNKNOWN_NAME = 5,
    /// The operating system refused a descriptor.
    FLOODWEIR_SYSTEM_ERROR = 6,
    /// The queue was made before this process was forked.
    FLOODWEIR_FORKED = 7,
    /// A bug in Floodweir was caught before it reached the caller.
    FLOODWEIR_INTERNAL_ERROR = 8,
    /// A state file cannot be read or written, or another process has it.
    FLOODWEIR_STATE_FILE_ERROR = 9,
    /// A state file is not as it was written.
    FLOODWEIR_DAMAGED_STATE = 10,
}

/// An error's message is stored when it is made, so that only its code travels.
pub(crate) type Fallible<T = ()> = Result<T, floodweir_result>;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

#[cold]
#[inline(never)]
pub(crate) fn fail(code: floodweir_result, message: impl Display) -> floodweir_result {
    // A call from a thread's destructors finds no storage, and still gets its code.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(message)));
    code
}

impl From<floodweir::Error> for floodweir_result {
    fn from(error: floodweir::Error) -> Self {
        match error {
            floodweir::Error::InvalidLimit(_) => fail(FLOODWEIR_INVALID_LIMIT, error),
            floodweir::Error::StateFile(_) => fail(FLOODWEIR_STATE_FILE_ERROR, error),
            floodweir::Error::DamagedState(_) => fail(FLOODWEIR_DAMAGED_STATE, error),
            _ => fail(FLOODWEIR_INVALID_ARGUMENT, error),
        }
    }
}

#[inline(always)]
pub(crate) fn fence(body: impl FnOnce() -> Fallible) -> floodweir_result {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => FLOODWEIR_OK,
        Ok(Err(code)) => code,
        Err(panic) => caught(panic),
    }
}

#[cold]
fn caught(panic: Box<dyn Any + Send>) -> floodweir_result {
    let cause = (panic.downcast_ref::<&str>().copied())
        .or_else(|| panic.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("no message");
    fail(FLOODWEIR_INTERNAL_ERROR, format_args!("a bug in Floodweir: {cause}"))
}

pub(crate) fn release<T>(owned: T) {
    fence(|| {
        drop(owned);
        Ok(())
    });
}

/// The cause of this thread's latest failure, and what to change; empty if there was none.
/// Never NULL. Valid until another call fails on this thread, or the thread ends.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_last_error() -> *const c_char {
    (LAST_ERROR.try_with(|last| last.borrow().as_ptr())).unwrap_or(c"".as_ptr())
}

/// A few fixed words for a floodweir_result, or for any other number. Never NULL, never freed.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_result_message(result: u32) -> *const c_char {
    let messages = [
        (FLOODWEIR_OK, c"ok"),
        (FLOODWEIR_NULL_ARGUMENT, c"a required pointer is NULL"),
        (FLOODWEIR_INVALID_ARGUMENT, c"invalid argument"),
        (FLOODWEIR_INVALID_LIMIT, c"invalid limit"),
        (FLOODWEIR_INVALID_RULES, c"invalid rules"),
        (FLOODWEIR_UNKNOWN_NAME, c"unknown name"),
        (FLOODWEIR_SYSTEM_ERROR, c"operating system error"),
        (FLOODWEIR_FORKED, c"made before a fork"),
        (FLOODWEIR_INTERNAL_ERROR, c"internal error"),
        (FLOODWEIR_STATE_FILE_ERROR, c"state file error"),
        (FLOODWEIR_DAMAGED_STATE, c"damaged state file"),
    ];
    let known = messages.iter().find(|(code, _)| *code as u32 == result);
    known.map_or(c"unknown result", |entry| entry.1).as_ptr()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_result_with_its_message() {
        let slot = 7;
        assert_eq!(fence(|| panic!("slot {slot}")), FLOODWEIR_INTERNAL_ERROR);
        LAST_ERROR.with_borrow(|last| assert_eq!(&**last, c"a bug in Floodweir: slot 7"));
    }
}
