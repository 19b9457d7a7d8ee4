package io.floodweir;

import java.time.Duration;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.locks.LockSupport;

/**
 * One caller's wait for a reservation or a permit. The engine takes the steps, and Java sleeps in
 * between.
 *
 * <p>The native wait borrows its limiter. So it is used only inside one of the limiter's frames,
 * and is in the limiter's set of open waits, which a close frees first.
 */
final class Wait {
  /** In place of the time to sleep: the engine will say when. */
  private static final long QUEUE = -1;

  private final Handle limiter;
  private final Set<Wait> open;

  private long address;
  private long sleepNanos;
  private long sleptNanos;
  private Later woken;
  private Decision decision;
  private volatile CompletableFuture<?> signal;

  Wait(Handle limiter, Set<Wait> open) {
    this.limiter = limiter;
    this.open = open;
  }

  Decision block(Key key, long cost, Duration maxWait) throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    try {
      for (begin(key, cost, maxWait); decision == null; step()) {
        if (sleepNanos == QUEUE) {
          woken.get();
        } else {
          sleep();
        }
      }
      return decision;
    } catch (ExecutionException e) {
      throw new AssertionError("signals never fail", e);
    } finally {
      if (decision == null) {
        abandon();
      }
    }
  }

  // Thread.sleep rounds to milliseconds before Java 21.
  private void sleep() throws InterruptedException {
    long end = System.nanoTime() + sleepNanos;
    for (long left = sleepNanos; left > 0; left = end - System.nanoTime()) {
      LockSupport.parkNanos(this, left);
      if (Thread.interrupted()) {
        throw new InterruptedException();
      }
    }
  }

  CompletableFuture<Decision> future(Key key, long cost, Duration maxWait) {
    begin(key, cost, maxWait);
    if (decision != null) {
      return CompletableFuture.completedFuture(decision);
    }
    CompletableFuture<Decision> result = new CompletableFuture<>();
    follow(result);
    result.whenComplete(
        (done, error) -> {
          abandon();
          signal.cancel(false);
        });
    return result;
  }

  private void follow(CompletableFuture<Decision> result) {
    CompletableFuture<?> next = sleepNanos == QUEUE ? woken : Async.timer(sleepNanos);
    signal = next;
    next.thenRunAsync(() -> wake(result), Async.POOL);
    if (result.isDone()) {
      next.cancel(false);
    }
  }

  private void wake(CompletableFuture<Decision> result) {
    try {
      if (!step()) {
        return;
      }
      if (decision == null) {
        follow(result);
      } else if (!result.complete(decision)) {
        try (Frame frame = limiter.enter()) {
          Native.cancel(limiter.address, decision.putReceipt(frame).address());
        }
      }
    } catch (RuntimeException e) {
      result.completeExceptionally(e);
    }
  }

  private void begin(Key key, long cost, Duration maxWait) {
    Arguments.cost(cost);
    long nanos = Arguments.nanos("maxWait", maxWait);
    try (Frame frame = limiter.enter()) {
      address = Native.waitBegin(limiter.address, key.putInto(frame).address(), cost, nanos);
      if (address == 0) {
        decision = new LocalDecision(limiter, frame);
      } else {
        open.add(this);
        prepareSleep(frame);
      }
    }
  }

  /** Returns false if the wait was abandoned. */
  private synchronized boolean step() {
    try (Frame frame = limiter.enter()) {
      if (address == 0) {
        return false;
      }
      if (Native.waitStep(address, frame.address())) {
        decision = LocalDecision.afterDelay(limiter, frame, sleptNanos);
        free();
      } else {
        prepareSleep(frame);
      }
      return true;
    }
  }

  private void prepareSleep(Frame frame) {
    sleepNanos = frame.word(0);
    if (sleepNanos == QUEUE) {
      woken = new Later();
      Native.waitOnWoken(address, woken);
    } else {
      sleptNanos += sleepNanos;
    }
  }

  /** Gives back the reservation, or the place in the queue. */
  private synchronized void abandon() {
    try (Frame frame = limiter.enterToRelease()) {
      if (frame != null) {
        free();
      }
    }
  }

  /** Call it inside a frame, or while the limiter closes. It wakes a caller in the queue. */
  void free() {
    long freed = address;
    if (freed != 0) {
      address = 0;
      open.remove(this);
      Native.waitFree(freed);
    }
  }
}
