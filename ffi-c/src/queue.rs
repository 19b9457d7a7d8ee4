//! The descriptor by which an event loop learns that Redis has answered, or that a permit may be free.
//!
//! The socket holds a byte exactly while the list is not empty; both change under one lock. So a
//! batch of answers costs one wake-up. The list holds weak references, which drop out when their
//! ticket is freed: the application is never handed the context of a request that it has finished.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};
use std::{process, ptr};

use parking_lot::Mutex;

use crate::floodweir_result::{self, FLOODWEIR_FORKED, FLOODWEIR_SYSTEM_ERROR};
use crate::pointer::required;
use crate::result::{Fallible, fail, fence, release};

/// Tells an event loop which tickets, waits and pending calls can go on. Make one for each loop.
pub struct floodweir_queue(Arc<Queue>);

struct Queue {
    ready: Mutex<VecDeque<Weak<usize>>>,
    reader: UnixStream,
    writer: UnixStream,
    process: u32,
}

impl Queue {
    fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        Ok(Self { ready: Mutex::default(), reader, writer, process: process::id() })
    }

    /// A child shares the socket with its parent, and would take the parent's wake-ups.
    fn of(queue: Option<&floodweir_queue>) -> Fallible<&Arc<Self>> {
        let queue = &required(queue, "queue")?.0;
        if queue.process != process::id() {
            let message = "the queue was made before a fork: make one in each worker";
            return Err(fail(FLOODWEIR_FORKED, message));
        }
        Ok(queue)
    }

    fn push(&self, context: Weak<usize>) {
        let mut ready = self.ready.lock();
        if ready.is_empty() {
            // One byte always fits, and the other end is ours too.
            let _ = (&self.writer).write_all(&[1]);
        }
        ready.push_back(context);
    }

    fn pop(&self) -> Option<usize> {
        let mut ready = self.ready.lock();
        loop {
            let context = ready.pop_front()?;
            if ready.is_empty() {
                let _ = (&self.reader).read(&mut [0]);
            }
            if let Some(context) = context.upgrade() {
                return Some(*context);
            }
        }
    }
}

/// Weak, so that freeing the queue closes its descriptors at once.
struct Signal(Weak<Queue>, Weak<usize>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        if let Some(queue) = self.0.upgrade() {
            queue.push(self.1.clone());
        }
    }
}

/// An application's wish to be told. Dropping it withdraws the wish.
pub(crate) struct Watch {
    _context: Arc<usize>,
}

impl Watch {
    pub(crate) fn new(
        queue: Option<&floodweir_queue>,
        context: *mut c_void,
        is_ready: impl FnOnce(&mut Context) -> bool,
    ) -> Fallible<Self> {
        let queue = Arc::downgrade(Queue::of(queue)?);
        let context = required(ptr::NonNull::new(context), "context")?;
        let context = Arc::new(context.as_ptr().expose_provenance());
        let waker = Waker::from(Arc::new(Signal(queue, Arc::downgrade(&context))));
        if is_ready(&mut Context::from_waker(&waker)) {
            waker.wake();
        }
        Ok(Self { _context: context })
    }
}

/// Makes a queue.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_queue_new(
    queue: Option<&mut MaybeUninit<Box<floodweir_queue>>>,
) -> floodweir_result {
    fence(|| {
        let out = required(queue, "queue")?;
        let queue = Queue::new().map_err(|error| {
            let message = format_args!("cannot open the queue's descriptors: {error}");
            fail(FLOODWEIR_SYSTEM_ERROR, message)
        })?;
        out.write(Box::new(floodweir_queue(Arc::new(queue))));
        Ok(())
    })
}

/// A descriptor that is readable while the queue is not empty. Poll it; never read or close it.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_queue_fd(
    queue: Option<&floodweir_queue>,
    fd: Option<&mut MaybeUninit<c_int>>,
) -> floodweir_result {
    fence(|| {
        required(fd, "fd")?.write(Queue::of(queue)?.reader.as_raw_fd());
        Ok(())
    })
}

/// Takes the context of the next watch that has fired, or NULL if there is none. Never blocks.
/// Call it until NULL. The watch of a ticket or call that has been freed is skipped.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_queue_next(
    queue: Option<&floodweir_queue>,
    context: Option<&mut MaybeUninit<*mut c_void>>,
) -> floodweir_result {
    fence(|| {
        let out = required(context, "context")?;
        let address = Queue::of(queue)?.pop().unwrap_or(0);
        out.write(ptr::with_exposed_provenance_mut(address));
        Ok(())
    })
}

/// Frees a queue and closes its descriptor. Its watches never fire.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_queue_free(queue: Option<Box<floodweir_queue>>) {
    release(queue);
}
