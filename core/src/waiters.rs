//! The callers who wait for a permit: one queue for each key, in which only the first asks.
//!
//! A release in this process wakes the first at once. A thread that runs only while somebody waits also wakes it at
//! short intervals, which finds the permits that other nodes have released, and ends the waits that are over. A caller
//! that does not come back once its time is up is passed over.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::pending::{Pending, Promise, promise};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The queues of one table's keys.
#[derive(Default)]
pub struct Waiters(Arc<Shared>);

#[derive(Default)]
struct Shared {
    len: AtomicUsize,
    queues: Mutex<Queues>,
}

#[derive(Default)]
struct Queues {
    /// By the key's digest, and then by arrival.
    waiters: BTreeMap<(u64, u64), Waiter>,
    arrivals: u64,
    /// The process in which the thread runs. A forked child has none.
    polled_in: Option<u32>,
}

struct Waiter {
    deadline: Option<Instant>,
    sleep: Option<Promise<()>>,
    /// Whether it was woken while it did not sleep.
    is_woken: bool,
    /// Whether its time is up, and it has not come back since it was woken.
    is_absent: bool,
}

impl Waiter {
    /// The promise is to be kept with no lock held, as that may run the caller's code.
    fn wake(&mut self) -> Option<Promise<()>> {
        self.is_woken = self.sleep.is_none();
        self.sleep.take()
    }
}

impl Queues {
    fn first(&mut self, digest: u64) -> Option<(&(u64, u64), &mut Waiter)> {
        self.waiters
            .range_mut((digest, 0)..=(digest, u64::MAX))
            .find(|(_, waiter)| !waiter.is_absent)
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    fn wake(&self, digest: u64) {
        let sleep = self.lock().first(digest).and_then(|(_, first)| first.wake());
        sleep.into_iter().for_each(|sleep| sleep.keep(()));
    }

    fn poll(&self) {
        loop {
            std::thread::sleep(POLL_INTERVAL);
            let (mut queues, now, mut last) = (self.lock(), Instant::now(), None);
            if queues.waiters.is_empty() {
                queues.polled_in = None;
                return;
            }
            let due = queues.waiters.iter_mut().filter_map(|(&(digest, _), waiter)| {
                let is_over = waiter.deadline.is_some_and(|deadline| deadline <= now);
                waiter.is_absent = is_over && waiter.sleep.is_none();
                let is_first = !waiter.is_absent && last.replace(digest) != Some(digest);
                (is_first || is_over).then(|| waiter.sleep.take())?
            });
            let due: Vec<_> = due.collect();
            drop(queues);
            due.into_iter().for_each(|sleep| sleep.keep(()));
        }
    }
}

impl Waiters {
    /// Whether anybody waits for this key.
    #[inline]
    pub fn has_queue(&self, digest: u64) -> bool {
        self.0.len.load(Relaxed) > 0 && self.0.lock().first(digest).is_some()
    }

    /// Says that one of the key's permits has been released.
    #[inline]
    pub fn wake(&self, digest: u64) {
        if self.0.len.load(Relaxed) > 0 {
            self.0.wake(digest);
        }
    }

    /// The last place in a key's queue, unless no thread can be started to end the wait.
    pub fn join(&self, digest: u64, max_wait: Duration) -> Option<QueuePlace> {
        let mut queues = self.0.lock();
        if queues.polled_in != Some(std::process::id()) {
            let shared = self.0.clone();
            crate::background::spawn("floodweir-queue", move || shared.poll()).ok()?;
            queues.polled_in = Some(std::process::id());
            // Any others are callers of the process that this one was forked from.
            queues.waiters.clear();
        }
        Some(self.add(queues, digest, Instant::now().checked_add(max_wait)))
    }

    /// As [`join`](Self::join) with no thread, for a simulation. Only a release in this process wakes the caller.
    pub fn join_unpolled(&self, digest: u64) -> QueuePlace {
        self.add(self.0.lock(), digest, None)
    }

    fn add(
        &self,
        mut queues: MutexGuard<Queues>,
        digest: u64,
        deadline: Option<Instant>,
    ) -> QueuePlace {
        queues.arrivals += 1;
        // A permit may have been released since the first asked, with nobody to wake.
        let (id, is_woken) = ((digest, queues.arrivals), queues.first(digest).is_none());
        queues.waiters.insert(id, Waiter { deadline, sleep: None, is_woken, is_absent: false });
        self.0.len.store(queues.waiters.len(), Relaxed);
        QueuePlace { shared: self.0.clone(), id }
    }
}

/// A caller's place in a queue, which it leaves when this is dropped.
pub struct QueuePlace {
    shared: Arc<Shared>,
    id: (u64, u64),
}

impl QueuePlace {
    /// Whether it may ask for a permit.
    pub fn is_first(&self) -> bool {
        self.shared.lock().first(self.id.0).is_none_or(|(id, _)| *id >= self.id)
    }

    /// Completes when a permit may be free for it, or its time may be up.
    pub fn woken(&self) -> Pending<()> {
        let mut queues = self.shared.lock();
        let Some(waiter) = queues.waiters.get_mut(&self.id) else { return Pending::ready(()) };
        waiter.is_absent = false;
        if std::mem::take(&mut waiter.is_woken) {
            return Pending::ready(());
        }
        let (sleep, woken) = promise();
        waiter.sleep = Some(sleep);
        woken
    }
}

impl Drop for QueuePlace {
    fn drop(&mut self) {
        let mut queues = self.shared.lock();
        let was_first = queues.first(self.id.0).is_some_and(|(id, _)| *id == self.id);
        let waiter = queues.waiters.remove(&self.id);
        self.shared.len.store(queues.waiters.len(), Relaxed);
        drop(queues);
        // A host that has asked to be told frees what it set up for that only then.
        waiter.and_then(|waiter| waiter.sleep).into_iter().for_each(|sleep| sleep.keep(()));
        if was_first {
            self.shared.wake(self.id.0);
        }
    }
}
