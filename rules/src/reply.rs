//! An answer that may have to come from Redis, for hosts with or without an executor.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;

/// An answer on its way. It comes by the Redis deadline, and at once for a local rule.
#[must_use = "a reply has an answer"]
pub struct Reply<T> {
    future: Option<Pin<Box<dyn Future<Output = T> + Send>>>,
    value: Option<T>,
    /// The last to wait, whom `try_take` must not displace.
    waker: Waker,
}

impl<T> Unpin for Reply<T> {}

impl<T> Reply<T> {
    pub(crate) fn new(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self { future: Some(Box::pin(future)), value: None, waker: Waker::noop().clone() }
    }

    fn advance(&mut self, waker: Waker) -> bool {
        self.waker = waker;
        if let Some(future) = &mut self.future
            && let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&self.waker))
        {
            (self.future, self.value) = (None, Some(value));
        }
        self.future.is_none()
    }

    /// Blocks this thread until the answer is there.
    ///
    /// # Panics
    /// If [`try_take`](Self::try_take) has taken it.
    pub fn wait(mut self) -> T {
        block_on(|context| Pin::new(&mut self).poll(context))
    }

    /// The answer, once, if it is there.
    pub fn try_take(&mut self) -> Option<T> {
        self.advance(self.waker.clone());
        self.value.take()
    }

    /// Calls `signal` once, when the answer is there: at once, or later on the Redis thread. It must not block.
    pub fn on_ready(&mut self, signal: impl FnOnce() + Send + 'static) {
        when_ready(|context| self.advance(context.waker().clone()), signal);
    }
}

impl<T> Future for Reply<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        match self.advance(context.waker().clone()) {
            true => Poll::Ready(self.value.take().expect("the answer was taken already")),
            false => Poll::Pending,
        }
    }
}

struct Once<F>(Mutex<Option<F>>);

impl<F: FnOnce()> Wake for Once<F> {
    fn wake(self: Arc<Self>) {
        let signal = self.0.lock().take();
        if let Some(signal) = signal {
            signal();
        }
    }
}

/// Polls once, with a waker that calls `signal`.
pub(crate) fn when_ready(
    is_ready: impl FnOnce(&mut Context) -> bool,
    signal: impl FnOnce() + Send + 'static,
) {
    let waker = Waker::from(Arc::new(Once(Mutex::new(Some(signal)))));
    if is_ready(&mut Context::from_waker(&waker)) {
        waker.wake();
    }
}

pub(crate) fn block_on<T>(poll: impl FnMut(&mut Context) -> Poll<T>) -> T {
    pollster::block_on(std::future::poll_fn(poll))
}

impl Reply<bool> {
    /// Whether all are true. It wakes its caller just once, after the last.
    pub(crate) fn all(mut replies: Vec<Self>) -> Self {
        let waiting = Arc::new(Mutex::new((replies.len(), Waker::noop().clone())));
        for reply in &mut replies {
            let waiting = waiting.clone();
            reply.on_ready(move || {
                let mut waiting = waiting.lock();
                waiting.0 -= 1;
                let last = (waiting.0 == 0).then(|| waiting.1.clone());
                drop(waiting);
                last.into_iter().for_each(Waker::wake);
            });
        }
        Self::new(std::future::poll_fn(move |context| match &mut *waiting.lock() {
            (0, _) => Poll::Ready(replies.iter_mut().all(|reply| reply.try_take() == Some(true))),
            (_, waker) => {
                waker.clone_from(context.waker());
                Poll::Pending
            }
        }))
    }
}
