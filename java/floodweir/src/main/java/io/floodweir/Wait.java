package io.floodweir;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;

/** One caller's wait for its turn. The engine says how long to sleep, and Java sleeps. */
final class Wait {
  private final Handle limiter;
  private final Key key;
  private final long cost;
  private final long maxWaitNanos;
  private final long start = System.nanoTime();

  Wait(Handle limiter, Key key, long cost, Duration maxWait) {
    this.limiter = limiter;
    this.key = key;
    this.cost = Arguments.cost(cost);
    this.maxWaitNanos = Arguments.nanos("maxWait", maxWait);
  }

  /** Sleep, and then take the decision, or ask again if there is none. */
  private record Turn(long sleepNanos, Decision decision) {}

  Decision block() throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    for (Turn turn = reserve(maxWaitNanos); ; turn = reserve(timeLeft())) {
      long end = System.nanoTime() + turn.sleepNanos;
      for (long left = turn.sleepNanos; left > 0; left = end - System.nanoTime()) {
        LockSupport.parkNanos(this, left);
        if (Thread.interrupted()) {
          giveBack(turn);
          throw new InterruptedException();
        }
      }
      if (turn.decision != null) {
        return turn.decision;
      }
    }
  }

  CompletableFuture<Decision> future() {
    CompletableFuture<Decision> result = new CompletableFuture<>();
    follow(reserve(maxWaitNanos), result);
    return result;
  }

  private void follow(Turn turn, CompletableFuture<Decision> result) {
    if (turn.sleepNanos == 0) {
      wake(turn, result);
      return;
    }
    CompletableFuture<byte[]> timer = Async.timer(turn.sleepNanos);
    timer.thenRunAsync(() -> wake(turn, result), Async.POOL);
    result.whenComplete(
        (decision, error) -> {
          if (timer.cancel(false)) {
            giveBack(turn);
          }
        });
  }

  private void wake(Turn turn, CompletableFuture<Decision> result) {
    try {
      if (turn.decision != null) {
        if (!result.complete(turn.decision)) {
          giveBack(turn);
        }
      } else if (!result.isDone()) {
        follow(reserve(timeLeft()), result);
      }
    } catch (RuntimeException e) {
      result.completeExceptionally(e);
    }
  }

  private long timeLeft() {
    return Math.max(0, maxWaitNanos - (System.nanoTime() - start));
  }

  private Turn reserve(long waitNanos) {
    try (Frame frame = limiter.enter()) {
      long retry = Native.reserve(limiter.address, key.putInto(frame).address(), cost, waitNanos);
      if (retry >= 0) {
        return new Turn(retry, null);
      }
      Decision decision = new LocalDecision(limiter, frame);
      return new Turn(decision.delayNanos(), decision);
    }
  }

  private void giveBack(Turn turn) {
    if (turn.decision == null) {
      return;
    }
    try (Frame frame = limiter.enter()) {
      Native.cancel(limiter.address, turn.decision.putReceipt(frame).address());
    } catch (IllegalStateException closed) {
      // A closed limiter has no queue to leave.
    }
  }
}
