//! A result that is ready now, or will be by the deadline.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

/// No lock here guards an invariant that a panic could break. These are std's, which survive a fork.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The result of a call: `.await` it on any executor, [`wait`](Self::wait) for it, or take it
/// [in a callback](Self::on_ready).
///
/// It always completes, by Redis's deadline, and at once for local state. Dropping it does not cancel
/// the call.
pub struct Pending<T>(Stage<T>);

enum Stage<T> {
    Ready(T),
    Waiting(Arc<Cell<T>>),
    Taken,
}

struct Cell<T> {
    content: Mutex<Content<T>>,
    filled: Condvar,
}

enum Content<T> {
    Empty,
    Blocked,
    Waker(Waker),
    Signal(Box<dyn FnOnce() + Send>),
    Callback(Box<dyn FnOnce(T) + Send>),
    Value(T),
}

/// The backend's end of a [`Pending`].
pub struct Promise<T>(Arc<Cell<T>>);

/// The two ends of a result to come.
pub fn promise<T>() -> (Promise<T>, Pending<T>) {
    let cell = Arc::new(Cell { content: Mutex::new(Content::Empty), filled: Condvar::new() });
    (Promise(cell.clone()), Pending(Stage::Waiting(cell)))
}

impl<T> Promise<T> {
    /// Gives the result, and wakes whoever waits for it.
    pub fn keep(self, value: T) {
        let mut content = lock(&self.0.content);
        let waiter = mem::replace(&mut *content, Content::Empty);
        if let Content::Callback(callback) = waiter {
            drop(content);
            return contain_panic(|| callback(value));
        }
        *content = Content::Value(value);
        drop(content);
        match waiter {
            Content::Blocked => self.0.filled.notify_one(),
            Content::Waker(waker) => contain_panic(|| waker.wake()),
            Content::Signal(signal) => contain_panic(signal),
            _ => {}
        }
    }
}

/// Runs the user's code. Its panic has been printed by the hook, and must not stop the I/O thread.
pub fn contain_panic(user_code: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(user_code));
}

impl<T> Cell<T> {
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
            Stage::Waiting(cell) => matches!(*lock(&cell.content), Content::Value(_)),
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
        let cell = match self.0 {
            Stage::Ready(value) => return value,
            Stage::Waiting(cell) => cell,
            Stage::Taken => panic!("{TAKEN}"),
        };
        let mut content = lock(&cell.content);
        loop {
            if let Content::Value(value) = mem::replace(&mut *content, Content::Blocked) {
                return value;
            }
            content = cell.filled.wait(content).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Calls `callback` with the value: here if it is ready, and otherwise on the I/O thread, so keep it short.
    pub fn on_ready(self, callback: impl FnOnce(T) + Send + 'static) {
        if let Stage::Waiting(cell) = &self.0 {
            let mut content = lock(&cell.content);
            if !matches!(*content, Content::Value(_)) {
                *content = Content::Callback(Box::new(callback));
                return;
            }
        }
        callback(self.wait());
    }

    /// As [`on_ready`](Self::on_ready), but leaves the value to be taken. It replaces an earlier signal.
    pub fn notify(&mut self, signal: impl FnOnce() + Send + 'static) {
        if let Stage::Waiting(cell) = &self.0 {
            let mut content = lock(&cell.content);
            if !matches!(*content, Content::Value(_)) {
                *content = Content::Signal(Box::new(signal));
                return;
            }
        }
        signal();
    }

    /// The result of `change` on the value, which runs as a callback does.
    #[inline]
    pub fn map<U: Send + 'static>(
        self,
        change: impl FnOnce(T) -> U + Send + 'static,
    ) -> Pending<U> {
        self.and_then(|value| Pending::ready(change(value)))
    }

    /// The result of the call that `next` makes with the value.
    #[inline]
    pub fn and_then<U: Send + 'static>(
        self,
        next: impl FnOnce(T) -> Pending<U> + Send + 'static,
    ) -> Pending<U> {
        if let Stage::Ready(value) = self.0 {
            return next(value);
        }
        let (promise, pending) = promise();
        self.on_ready(|value| next(value).on_ready(|value| promise.keep(value)));
        pending
    }
}

impl Pending<bool> {
    /// Whether both are true.
    pub fn and(self, other: Self) -> Self {
        self.and_then(|first| other.map(move |second| first && second))
    }
}

// The value is only ever moved, never pinned.
impl<T> Unpin for Pending<T> {}

impl<T> Future for Pending<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        match mem::replace(&mut self.0, Stage::Taken) {
            Stage::Ready(value) => Poll::Ready(value),
            Stage::Waiting(cell) => {
                match cell.take_or_leave(|| Content::Waker(context.waker().clone())) {
                    Some(value) => Poll::Ready(value),
                    None => {
                        self.0 = Stage::Waiting(cell);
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
