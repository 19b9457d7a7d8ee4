//! Carries buffers from one thread to the next, and the emptied ones back.

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

/// How many full buffers may wait.
const DEPTH: usize = 16;

pub struct Loader<T> {
    full: SyncSender<T>,
    empty: Receiver<T>,
}

pub struct Unloader<T> {
    full: Receiver<T>,
    empty: Sender<T>,
}

pub fn new<T>() -> (Loader<T>, Unloader<T>) {
    let (full, empty) = (mpsc::sync_channel(DEPTH), mpsc::channel());
    (Loader { full: full.0, empty: empty.1 }, Unloader { full: full.1, empty: empty.0 })
}

impl<T: Default> Loader<T> {
    /// Sends the buffer and leaves an empty one. Returns false if the other side has stopped, which it reports itself.
    pub fn send(&self, buffer: &mut T) -> bool {
        self.full.send(std::mem::replace(buffer, self.empty.try_recv().unwrap_or_default())).is_ok()
    }
}

impl<T> Unloader<T> {
    /// Hands each buffer to `empty`, until the other side ends or `empty` fails.
    pub fn drain<E>(self, mut empty: impl FnMut(&mut T) -> Result<(), E>) -> Result<(), E> {
        for mut buffer in self.full {
            empty(&mut buffer)?;
            self.empty.send(buffer).ok();
        }
        Ok(())
    }
}

/// What a thread returned. If it panicked, so does this one.
pub fn joined<T>(result: std::thread::Result<T>) -> T {
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
