//! A result that is ready now, or will be by the deadline.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use crate::lock;

/// The result of a call: `.await` it on any executor, [`wait`](Self::wait) for it, or take it
/// [in a callback](Self::on_ready).
///
/// It always completes, by the fleet's deadline. Dropping it does not cancel the call.
pub struct Pending<T>(Stage<T>);

enum Stage<T> {
    Ready(T),
    Waiting(Arc<Slot<T>>),
    Taken,
}

struct Slot<T> {
    content: Mutex<Content<T>>,
    filled: Condvar,
}

enum Content<T> {
    Empty,
    Blocked,
    Waker(Waker),
    Callback(Box<dyn FnOnce(T) + Send>),
    Value(T),
}

/// The I/O thread's end of a [`Pending`].
pub(crate) struct Promise<T>(Arc<Slot<T>>);

pub(crate) fn promise<T>() -> (Promise<T>, Pending<T>) {
    let slot = Arc::new(Slot { content: Mutex::new(Content::Empty), filled: Condvar::new() });
    (Promise(slot.clone()), Pending(Stage::Waiting(slot)))
}

impl<T> Promise<T> {
    pub fn keep(self, value: T) {
        let mut content = lock(&self.0.content);
        let waiter = mem::replace(&mut *content, Content::Empty);
        if let Content::Callback(callback) = waiter {
            drop(content);
            return contain(|| callback(value));
        }
        *content = Content::Value(value);
        drop(content);
        match waiter {
            Content::Blocked => self.0.filled.notify_one(),
            Content::Waker(waker) => contain(|| waker.wake()),
            _ => {}
        }
    }
}

/// Runs the user's code. Its panic has been printed by the hook, and must not stop the I/O thread.
pub(crate) fn contain(user_code: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(user_code));
}

impl<T> Slot<T> {
    fn take_or_leave(&self, waiter: impl FnOnce() -> Content<T>) -> Option<T> {
        let mut content = lock(&self.content);
        match mem::replace(&mut *content, Content::Empty) {
            Content::Value(value) => Some(value),
            _ => {
                *content = waiter();
                None
            }
        }
    }
}

const TAKEN: &str = "a Pending was used after it gave its value";

impl<T> Pending<T> {
    /// A result that needs no waiting.
    #[inline]
    pub fn ready(value: T) -> Self {
        Self(Stage::Ready(value))
    }

    /// Whether the value can be taken without waiting.
    #[inline]
    pub fn is_ready(&self) -> bool {
        match &self.0 {
            Stage::Ready(_) => true,
            Stage::Waiting(slot) => matches!(*lock(&slot.content), Content::Value(_)),
            Stage::Taken => false,
        }
    }

    /// The value if it is ready, and otherwise this again. Never blocks.
    #[inline]
    pub fn try_take(self) -> Result<T, Self> {
        if self.is_ready() { Ok(self.wait()) } else { Err(self) }
    }

    /// Blocks this thread until the value is ready. Do not call it on an event loop, or in a callback of this crate.
    #[inline]
    pub fn wait(self) -> T {
        let slot = match self.0 {
            Stage::Ready(value) => return value,
            Stage::Waiting(slot) => slot,
            Stage::Taken => panic!("{TAKEN}"),
        };
        let mut content = lock(&slot.content);
        loop {
            if let Content::Value(value) = mem::replace(&mut *content, Content::Blocked) {
                return value;
            }
            content = slot.filled.wait(content).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Calls `callback` with the value: here if it is ready, and otherwise on the I/O thread, so keep it short.
    pub fn on_ready(self, callback: impl FnOnce(T) + Send + 'static) {
        if let Stage::Waiting(slot) = &self.0 {
            let mut content = lock(&slot.content);
            if !matches!(*content, Content::Value(_)) {
                *content = Content::Callback(Box::new(callback));
                return;
            }
        }
        callback(self.wait());
    }
}

// The value is only ever moved, never pinned.
impl<T> Unpin for Pending<T> {}

impl<T> Future for Pending<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        match mem::replace(&mut self.0, Stage::Taken) {
            Stage::Ready(value) => Poll::Ready(value),
            Stage::Waiting(slot) => {
                match slot.take_or_leave(|| Content::Waker(context.waker().clone())) {
                    Some(value) => Poll::Ready(value),
                    None => {
                        self.0 = Stage::Waiting(slot);
                        Poll::Pending
                    }
                }
            }
            Stage::Taken => panic!("{TAKEN}"),
        }
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("ready", &self.is_ready()).finish()
    }
}
